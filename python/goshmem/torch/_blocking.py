"""The library's blocking routines, and the threads that are in them, which the job's end must not overtake."""

import contextlib
import time
from collections.abc import Iterator
from threading import get_ident

from goshmem import ArgumentError
from goshmem._interrupt import arm
from goshmem._library import call, lib
from goshmem.torch._team import Team

_PAUSE_SECONDS = 0.001

_threads: set[int] = set()


def call_on(team: Team, routine: str, *parameters: object) -> None:
    """Calls a routine with the team and the parameters."""
    thread = get_ident()
    try:
        _threads.add(thread)  # before the handle is read, which the team's end takes away first
        arm()
        call(getattr(lib, routine), team.handle, *parameters)
    finally:
        _threads.discard(thread)


def try_collective(team: Team, routine: str, *parameters: object) -> bool:
    """Returns False if the routine has refused the call, so that its non-blocking form should be tried.

    That form takes its turn behind another thread's collective, and refuses a real mistake again.
    """
    thread = get_ident()
    try:  # call_on, without the cost of one more call
        _threads.add(thread)
        arm()
        call(getattr(lib, routine), team.handle, *parameters)
    except ArgumentError:
        return False
    finally:
        _threads.discard(thread)
    return True


@contextlib.contextmanager
def counted() -> Iterator[None]:
    """Is for a blocking call that is made in another way."""
    try:
        _threads.add(get_ident())
        yield
    finally:
        _threads.discard(get_ident())


def await_other_threads() -> None:
    """Their groups have been destroyed, so their calls end, at the latest by a time-out."""
    while _threads - {get_ident()}:  # a signal's handler may run within this thread's own call
        time.sleep(_PAUSE_SECONDS)
