"""Carries out one operation of torch.distributed: stages its tensors, and calls the library's routines."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.autograd import profiler

from goshmem import ArgumentError, Error, _constants, _device, _request
from goshmem._library import lib
from goshmem.torch import _blocking, _errors, _tensors, _work
from goshmem.torch._team import Team
from goshmem.torch._work import FINISHED, Work


class Call:
    """What an operation's function fills in. Nothing reaches the library before that has accepted all arguments."""

    __slots__ = ("afterwards", "buffers", "device", "outputs", "routines", "team", "turns", "written")

    def __init__(self, team: Team) -> None:
        self.team = team
        self.routines: list[tuple[str, tuple[object, ...]]] = []
        self.buffers: list[Tensor] = []
        self.outputs: list[Tensor] = []
        # The program's tensors that the library itself writes to.
        self.written: list[Tensor] = []
        self.afterwards: list[Callable[[], None]] = []
        self.device: _device.Device | None = None
        # How many collectives the other ranks expect of this one.
        self.turns = 1

    def add(self, routine: str, *arguments: object) -> None:
        """Adds a call of a routine, with the arguments that follow the team."""
        self.routines.append((routine, arguments))

    def source(self, tensor: Tensor, factor: float | Tensor | None = None) -> Tensor:
        """Returns a flat tensor with the values to send."""
        self._note_device(tensor)
        if factor is not None:
            tensor = _tensors.scaled(self.up_to_date(tensor), factor)
        elif not _tensors.is_flat(tensor):
            tensor = _tensors.flat_copy(self.up_to_date(tensor))
        elif self.team.copying:
            self._await_stores(tensor)
        self.buffers.append(tensor)
        return tensor

    def dest(self, tensor: Tensor, staged: Tensor | None = None) -> Tensor:
        """Returns a flat tensor whose contents become this one's: itself if possible, else staged or a new one."""
        self._note_device(tensor)
        self.outputs.append(tensor)
        if self.team.copying:
            self._await_stores(tensor)
        flat = tensor
        if _tensors.is_flat(tensor):
            self.written.append(tensor)
        else:
            flat = _tensors.blank_like(tensor) if staged is None else staged
            self.afterwards.append(functools.partial(_tensors.store, tensor, flat))
        self.buffers.append(flat)
        return flat

    def apart(self, source: Tensor, dests: Sequence[Tensor], in_place_at: int | None = None) -> Tensor:
        """Returns the source, or a copy if it overlaps a dest other than by starting at that address."""
        if source.data_ptr() != in_place_at:
            for dest in dests:
                if _tensors.overlap(source, dest):
                    return self.source(_tensors.flat_copy(self.up_to_date(source)))
        return source

    def up_to_date(self, tensor: Tensor) -> Tensor:
        """Returns a tensor that is to be read now, once the group's earlier collectives have written to it.

        The library keeps collectives in order, but not the copies that are made here. Errors stay with those collectives.
        """
        self._await_stores(tensor)
        for request, earlier in _request.under_way(only_with_finish=False):
            if isinstance(earlier, Call) and earlier.team is self.team and _tensors.may_share(tensor, earlier.written):
                request.done(None)
        return tensor

    def _await_stores(self, tensor: Tensor) -> None:
        for work in self.team.still_copying():
            if _tensors.may_share(tensor, work.outputs):
                work.settle()

    def _note_device(self, tensor: Tensor) -> None:
        if tensor.is_cpu:
            return
        self.device = _device.select_for_tensor(tensor)  # which refuses a second one

    def stream(self) -> int:
        """Returns the stream whose earlier tasks the routines wait for."""
        if self.device is None:
            return _constants.NO_STREAM
        return _device.current_stream(self.device)

    def finish(self) -> None:
        for step in self.afterwards:
            step()
        if self.afterwards and self.device is not None:
            _device.synchronize(None, self.device)  # this may not be the thread that uses the result


def run(team: Team, waits: bool, seconds: float, operation: Callable[..., None], *arguments: object) -> Any:
    """Performs an operation, whose function takes a Call and the arguments, and returns its Work.

    Seconds, unless 0, replaces the group's time-out.
    """
    try:
        if seconds or profiler._is_profiler_enabled:
            with contextlib.ExitStack() as stack:
                stack.enter_context(profiler.record_function(f"goshmem:{operation.__name__}"))
                if seconds and team.handle:
                    stack.enter_context(team.timeout_of(seconds))
                return _run(team, waits, operation, arguments)
        return _run(team, waits, operation, arguments)
    except _errors.BackendError:
        raise
    except Error as error:
        raise _errors.translate(error, team.describe(operation.__name__, arguments)) from None


def _run(team: Team, waits: bool, operation: Callable[..., None], arguments: tuple[object, ...]) -> Any:
    team.check_open()
    plan = Call(team)
    requests: list[_request.Request] = []
    try:
        operation(plan, *arguments)
        if not (waits and _perform(plan)):
            _start(plan, requests)
    except Exception as error:
        if isinstance(error, ArgumentError) or not isinstance(error, Error):
            team.refuse(plan.turns - len(requests))
        raise
    team.operations += 1
    if _work.dropped:
        _work.release_dropped()
    if not requests:
        plan.finish()
        return FINISHED
    describe = functools.partial(team.describe, operation.__name__, arguments)
    work = Work(requests, plan.outputs, plan.finish if plan.afterwards else None, describe, team.completer)
    if waits:
        work.wait()
        _work.release_dropped()
    elif plan.afterwards:
        team.copying.add(weakref.ref(work, team.copying.discard))
        work.complete_unattended()
    return team.batched(work)


def _perform(plan: Call) -> bool:
    # Of several routines all must be called even if one fails, as they are on a rank that does not wait.
    if plan.device is not None or len(plan.routines) != 1:
        return False
    routine, parameters = plan.routines[0]
    return _blocking.try_collective(plan.team, routine, *parameters)


def _start(plan: Call, requests: list[_request.Request]) -> None:
    stream = plan.stream()
    for routine, parameters in plan.routines:
        nonblocking = getattr(lib, f"{routine}_nb")
        requests.append(_request.start(nonblocking, plan.team.handle, *parameters, keep=plan, stream=stream))
        plan.team.last_request = requests[-1]
