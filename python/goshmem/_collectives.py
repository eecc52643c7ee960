"""Collectives, on buffers in any memory. All members of a team call them in the same order, blocking or not."""

import ctypes
import functools
from collections.abc import Callable

from goshmem import _job, _transfers
from goshmem._collective_operands import Collective, addresses_and_counts
from goshmem._device import HOST
from goshmem._layout import Layout
from goshmem._library import call_for_result, lib
from goshmem._operands import Operands
from goshmem._operation import Operation, blocking, nonblocking
from goshmem._teams import TEAM_WORLD, Team, handle_of


def _sync(team: Team, stream: object = None) -> Operation:
    """Waits for all members. It completes no put; barrier() does."""
    return Collective("sync", team, stream).operation("shmemx_team_sync")


def _reduce(team: Team, dst: object, src: object, op: str = "sum", stream: object = None, *, root: int | None = None) -> Operation:
    """Reduces every member's src into every member's dst, or only into the root's. Dst may be src."""
    collective = Collective("reduce", team, stream)
    source = collective.read("src", src)
    dest = None
    if root is None or collective.is_root(root):
        dest = collective.write("dst", dst)
        collective.check_same_shape(dest, source)
    arguments = (dest and dest.address, source.address, source.size, source.dtype.code, collective.op(op))
    if root is None:
        return collective.operation("shmemx_team_allreduce", *arguments)
    return collective.operation("shmemx_team_reduce", *arguments, int(root))


def _reducescatter(team: Team, dst: object, src: object, op: str = "sum", stream: object = None) -> Operation:
    """Gives member i the reduction of every member's block i of src."""
    collective = Collective("reducescatter", team, stream)
    dest = collective.write("dst", dst)
    source = collective.read("src", src)
    collective.check_blocks("src", source, "dst", dest)
    return collective.operation("shmemx_team_reduce_scatter", dest.address, source.address, dest.size, dest.dtype.code, collective.op(op))


def _fcollect(team: Team, dst: object, src: object, stream: object = None) -> Operation:
    """Joins the members' src, of equal sizes, in every member's dst."""
    collective = Collective("fcollect", team, stream)
    dest = collective.write("dst", dst)
    source = collective.read("src", src)
    collective.check_blocks("dst", dest, "src", source)
    return collective.operation("shmemx_team_allgather", dest.address, source.address, source.size, source.dtype.code)


def _collect(team: Team, dsts: object, src: object, stream: object = None) -> Operation:
    """Copies member i's src, of any size, into every member's dsts[i]."""
    collective = Collective("collect", team, stream)
    source = collective.read("src", src)
    dests = collective.parts("dsts", dsts, collective.write)
    return collective.operation("shmemx_team_allgatherv", *addresses_and_counts(dests), source.address, source.size, source.dtype.code)


def _gather(team: Team, dsts: object, src: object, root: int = 0, stream: object = None) -> Operation:
    """Copies member i's src into the root's dsts[i]. The others' dsts may be None."""
    collective = Collective("gather", team, stream)
    source = collective.read("src", src)
    dests = collective.parts("dsts", dsts, collective.write) if collective.is_root(root) else []
    return collective.operation(
        "shmemx_team_gatherv", *addresses_and_counts(dests), source.address, source.size, source.dtype.code, int(root)
    )


def _scatter(team: Team, dst: object, srcs: object, root: int = 0, stream: object = None) -> Operation:
    """Copies the root's srcs[i] into member i's dst. The others' srcs may be None."""
    collective = Collective("scatter", team, stream)
    dest = collective.write("dst", dst)
    sources = collective.parts("srcs", srcs, collective.read) if collective.is_root(root) else []
    return collective.operation("shmemx_team_scatterv", dest.address, dest.size, *addresses_and_counts(sources), dest.dtype.code, int(root))


def _alltoall(team: Team, dst: object, src: object, stream: object = None) -> Operation:
    """Copies member i's block j of src into member j's block i of dst."""
    collective = Collective("alltoall", team, stream)
    dest = collective.write("dst", dst)
    source = collective.read("src", src)
    count, rest = divmod(source.size, collective.members())
    if rest or dest.size != source.size:
        raise collective.refusal(
            f"dst has {dest.size} elements and src {source.size}. Give both the same multiple of {collective.members()} members"
        )
    return collective.operation("shmemx_team_alltoall", dest.address, source.address, count, source.dtype.code)


def _alltoallv(team: Team, dsts: object, srcs: object, stream: object = None) -> Operation:
    """Copies member i's srcs[j], of any size, into member j's dsts[i]."""
    collective = Collective("alltoallv", team, stream)
    dests = collective.parts("dsts", dsts, collective.write)
    sources = collective.parts("srcs", srcs, collective.read)
    return collective.operation("shmemx_team_alltoallv", *addresses_and_counts(dests), *addresses_and_counts(sources), dests[0].dtype.code)


def _broadcast(team: Team, dst: object, src: object = None, root: int = 0, stream: object = None) -> Operation:
    """Copies the root's src into every member's dst. Without src, the root's dst is the source."""
    collective = Collective("broadcast", team, stream)
    is_root = collective.is_root(root)
    if is_root and (src is None or src is dst):
        buffer = collective.read("dst", dst)
        return collective.operation("shmemx_team_broadcast", buffer.address, buffer.size, buffer.dtype.code, int(root))
    buffer = dest = collective.write("dst", dst)
    then = None
    if is_root:
        buffer = collective.read("src", src)
        collective.check_same_shape(dest, buffer)
        then = _local_copy(collective, dest, buffer)
    operation = collective.operation("shmemx_team_broadcast", buffer.address, buffer.size, buffer.dtype.code, int(root))
    return operation._replace(then=then)


def _local_copy(collective: Collective, dest: Layout, source: Layout) -> Callable[[], object] | None:
    if dest.address == source.address or not dest.size:
        return None
    if dest.device == source.device == HOST:
        return functools.partial(ctypes.memmove, dest.address, source.address, dest.nbytes)
    collective.check_symmetric("the root's dst, as it is not src and one of them is in device memory,", dest)

    def put_to_self() -> None:
        call_for_result(lib.shmem_putmem, dest.address, source.address, dest.nbytes, lib.shmem_my_pe())
        call_for_result(lib.shmem_quiet)

    return put_to_self


sync, sync_nb = blocking(_sync), nonblocking(_sync)
reduce, reduce_nb = blocking(_reduce), nonblocking(_reduce)
reducescatter, reducescatter_nb = blocking(_reducescatter), nonblocking(_reducescatter)
fcollect, fcollect_nb = blocking(_fcollect), nonblocking(_fcollect)
collect, collect_nb = blocking(_collect), nonblocking(_collect)
gather, gather_nb = blocking(_gather), nonblocking(_gather)
scatter, scatter_nb = blocking(_scatter), nonblocking(_scatter)
alltoall, alltoall_nb = blocking(_alltoall), nonblocking(_alltoall)
alltoallv, alltoallv_nb = blocking(_alltoallv), nonblocking(_alltoallv)
broadcast, broadcast_nb = blocking(_broadcast), nonblocking(_broadcast)


def barrier(team: Team, stream: object = None) -> None:
    """Is quiet(), and then sync()."""
    handle_of("barrier", team)
    if team is TEAM_WORLD:
        barrier_all(stream)  # so that the two match
        return
    _transfers.quiet(stream)
    sync(team)


def barrier_all(stream: object = None) -> None:
    """Completes this PE's transfers, and waits for all PEs to have done so."""
    _job.prepare_to_wait("barrier_all")
    Operands("barrier_all", stream).wait_for_stream()
    _transfers.complete_by(lib.shmem_barrier_all)


def sync_all(stream: object = None) -> None:
    """Is sync() of all PEs."""
    sync(TEAM_WORLD, stream)
