"""Lets a PE that multiprocessing has forked end in good order.

Such a process ends by os._exit, which skips the library's exit handler, so the other PEs would take its success for a death.
"""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from goshmem._errors import Error


def on_success(leave: Callable[[], None]) -> None:
    """Has leave called if multiprocessing ends this process by os._exit(0)."""
    if "multiprocessing" not in sys.modules:
        return
    import multiprocessing.util

    if multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(None, _intercept_exit, args=(leave,), exitpriority=0)


def _intercept_exit(leave: Callable[[], None]) -> None:
    """No hook is told the status. This one runs after the process's target, so the program's own os._exit stays as it is."""
    real_exit = os._exit

    def leave_and_exit(status: int) -> NoReturn:
        try:
            if status == 0:
                with contextlib.suppress(Error):  # it no longer matters to a program that has succeeded
                    leave()
        finally:
            real_exit(status)

    os._exit = leave_and_exit
