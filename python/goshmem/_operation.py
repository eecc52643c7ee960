"""Makes the blocking and the non-blocking form of a collective or a message from one description of it."""

import functools
from collections.abc import Callable
from typing import NamedTuple, ParamSpec

from goshmem import _interrupt, _request
from goshmem._library import call, lib
from goshmem._operands import Operands
from goshmem._request import Request

P = ParamSpec("P")


class Operation(NamedTuple):
    c_routine: str
    arguments: tuple[object, ...]
    operands: Operands
    then: Callable[[], object] | None = None  # after a success

    def run(self, *results: object) -> None:
        self.operands.wait_for_stream()
        _interrupt.arm()
        call(getattr(lib, self.c_routine), *self.arguments, *results)
        self._finish()

    def start(self) -> Request:
        routine = getattr(lib, self.c_routine + "_nb")
        finish = self._finish if self.copies_at_end() else None
        return _request.start(routine, *self.arguments, keep=self, stream=self.operands.stream_to_follow(), finish=finish, warns=True)

    def copies_at_end(self) -> bool:
        return bool(self.then or self.operands.to_unpack)

    def _finish(self, _status: object = None) -> None:
        if self.then:
            self.then()
        self.operands.finish()


def blocking(describe: Callable[P, Operation]) -> Callable[P, None]:
    def run(*arguments: P.args, **keywords: P.kwargs) -> None:
        describe(*arguments, **keywords).run()

    _name_after(run, describe, "")
    return run


def nonblocking(describe: Callable[P, Operation]) -> Callable[P, Request]:
    def start(*arguments: P.args, **keywords: P.kwargs) -> Request:
        return describe(*arguments, **keywords).start()

    _name_after(start, describe, "_nb")
    return start


def _name_after(form: Callable[..., object], describe: Callable[..., Operation], suffix: str) -> None:
    functools.update_wrapper(form, describe)
    form.__name__ = form.__qualname__ = describe.__name__.lstrip("_") + suffix
