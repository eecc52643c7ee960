"""Lets Ctrl-C end the library's waits."""

import _signal  # type: ignore[import-not-found]  # signal.getsignal takes a microsecond more, to look for an enum

from goshmem._library import call, lib


def arm() -> None:
    """Has SIGINT cancel the waits, if it is going to raise KeyboardInterrupt.

    A program with a handler of its own may mean to go on, and a cancelled collective revokes its team. Each
    signal.signal() undoes this, also one that puts the default handler back, as asyncio and Jupyter do.
    """
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        call(lib.shmemx_cancel_on_signal, _signal.SIGINT)
