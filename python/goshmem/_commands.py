"""The commands that pip puts on PATH. Each becomes the program of that name in the package's prefix."""

import os
import signal
import sys
from typing import NoReturn

from goshmem._library import PREFIX


def _become(program: str, name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)  # every PE would inherit that
    path = os.path.join(PREFIX, "bin", program)
    try:
        os.execv(path, [name, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{name}: cannot run {path}: {error.strerror}. Install the package again")


def shmemrun() -> NoReturn:
    _become("shmemrun", "shmemrun")


def shmemcc() -> NoReturn:
    _become("shmemcc", "shmemcc")


def shmemcxx() -> NoReturn:
    _become("shmemcc", "shmemc++")


def shmem_info() -> NoReturn:
    _become("shmem-info", "shmem-info")
