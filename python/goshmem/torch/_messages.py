"""Send and receive."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from goshmem import ArgumentError, Error, MismatchError, _constants, _request
from goshmem._library import lib
from goshmem._prototypes import CStatus
from goshmem.torch import _blocking, _errors, _work
from goshmem.torch._call import Call
from goshmem.torch._team import Team
from goshmem.torch._tensors import element_type
from goshmem.torch._work import FINISHED, Finished, Work

_LARGEST_TAG = 2**31 - 1


def send(team: Team, waits: bool, tensors: Sequence[Tensor], rank: int, tag: int) -> Any:
    describe = functools.partial(_describe, team, "send", tensors, rank, tag)
    try:
        plan = _begin(team, tensors, rank, tag)
        source = plan.source(tensors[0])
        kind, width = element_type(source)
        arguments = (source.data_ptr(), source.numel() * width, kind, rank, tag)
        if waits and plan.device is None:
            _blocking.call_on(team, "shmemx_send", *arguments)
            return FINISHED
        request = _request.start(lib.shmemx_send_nb, team.handle, *arguments, keep=source, stream=plan.stream())
    except Error as error:
        raise _errors.translate(error, describe()) from None
    return team.batched(Work([request], list(tensors), None, describe, None))


def recv(team: Team, waits: bool, tensors: Sequence[Tensor], rank: int | None, tag: int) -> Any:
    """Receives from any rank if that is None."""
    describe = functools.partial(_describe, team, "recv", tensors, rank, tag)
    try:
        plan = _begin(team, tensors, rank, tag)
        dest = plan.dest(tensors[0])
        kind, width = element_type(dest)
        count = dest.numel() * width
        arguments = (dest.data_ptr(), count, kind, _constants.ANY_SOURCE if rank is None else rank, tag)
        if waits and plan.device is None:
            status = CStatus()
            _blocking.call_on(team, "shmemx_recv", *arguments, ctypes.byref(status))
            if status.count != count:
                raise _too_short(team, status.source, status.count // width, dest)
            plan.finish()
            return Finished(status.source) if rank is None else FINISHED
        request = _request.start(lib.shmemx_recv_nb, team.handle, *arguments, keep=dest, stream=plan.stream())
    except Error as error:
        raise _errors.translate(error, describe()) from None

    def finish() -> None:
        received = request.wait()
        if received.size != count:
            raise _too_short(team, received.source, received.size // width, dest)
        plan.finish()

    work = Work([request], plan.outputs, finish, describe, None)
    if plan.afterwards:
        work.complete_unattended()
    return team.batched(work)


def _begin(team: Team, tensors: Sequence[Tensor], rank: int | None, tag: int) -> Call:
    _check(team, tensors, rank, tag)
    team.operations += 1
    if _work.dropped:
        _work.release_dropped()
    return Call(team)


def _check(team: Team, tensors: Sequence[Tensor], rank: int | None, tag: int) -> None:
    team.check_open()
    if len(tensors) != 1:
        raise ArgumentError(f"it takes one tensor, not {len(tensors)}")
    if rank is not None and not 0 <= rank < team.size:
        raise ArgumentError(f"the peer {rank} is outside the group's ranks 0..{team.size - 1}")
    if not 0 <= tag <= _LARGEST_TAG:
        raise ArgumentError(f"the tag {tag} is outside 0..{_LARGEST_TAG}")


def _too_short(team: Team, source: int, elements: int, dest: Tensor) -> MismatchError:
    """The library takes a shorter message, but dist.recv has no way to say that the tensor's end is stale."""
    return MismatchError(
        f"counts differ: rank {team.global_ranks[source]} sent {elements} elements, but rank {team.global_ranks[team.rank]} "
        f"receives {dest.numel()}. Both must pass the same size"
    )


def _describe(team: Team, operation: str, tensors: Sequence[Tensor], rank: int | None, tag: int) -> str:
    peer = "any rank"
    if rank is not None:
        peer = f"rank {team.global_ranks[rank] if 0 <= rank < team.size else rank}"
    return team.describe(operation, (tensors, f"{'to' if operation == 'send' else 'from'} {peer}", f"tag {tag}"))
