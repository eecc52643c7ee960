"""How init() finds the other PEs."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from goshmem import _job
from goshmem._arguments import integer
from goshmem._errors import ArgumentError, Error


class Way(NamedTuple):
    join: Callable[[], None]
    place: tuple[int, int] | None = None  # the PE's number and the job's size, if the program has chosen them


def choose_way(method: str, uid: bytes | None, rank: int | None, nranks: int | None, mpi_comm: Any) -> Way:
    distributed = _initialised_torch()
    given = {"uid": (uid, rank, nranks) != (None, None, None), "mpi": mpi_comm is not None}
    method = {"emulated_mpi": "mpi"}.get(method, method)
    method = method or next((name for name in given if given[name]), "torch" if distributed else "launcher")
    if method not in ("uid", "mpi", "torch", "launcher"):
        raise ArgumentError(f"init: initializer_method is {method!r}. Use 'uid', 'mpi', 'torch' or 'launcher', or leave it out")
    if any(given[name] != (name == method) for name in given):
        raise ArgumentError("init: the arguments describe no one way to start. Pass uid, rank and nranks, or mpi_comm, or none of them")
    if method == "uid":
        return _by_unique_id(uid, rank, nranks)
    if method == "mpi":
        return _by_mpi(mpi_comm)
    if method == "torch":
        return _by_torch(distributed)
    return Way(_job.join_launcher)


def _by_unique_id(uid: bytes | None, rank: int | None, nranks: int | None) -> Way:
    if not isinstance(uid, bytes | bytearray) or rank is None or nranks is None:
        raise ArgumentError("init: a start by unique id needs the bytes of get_unique_id() as uid, and rank and nranks. Pass all three")
    size = integer("init", "nranks", nranks, least=1)
    place = (integer("init", "rank", rank, 0, size - 1), size)
    return Way(functools.partial(_job.join_unique_id, bytes(uid), *place), place)


def _by_mpi(comm: Any) -> Way:
    if not hasattr(comm, "Get_rank") or not comm or comm.Is_inter():
        raise ArgumentError(f"init: mpi_comm is {comm!r}. Pass an intracommunicator of mpi4py that this process is in")
    rank = comm.Get_rank()
    size = comm.Get_size()

    def join() -> None:
        outcome: bytes | Error | None = None
        if rank == 0:
            try:
                outcome = _job.new_unique_id()
            except Error as error:
                outcome = error  # or the others would wait for it
        outcome = comm.bcast(outcome, root=0)
        if isinstance(outcome, Error):
            raise outcome
        _job.join_unique_id(cast(bytes, outcome), rank, size)

    return Way(join, (rank, size))


def _initialised_torch() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def _by_torch(distributed: Any) -> Way:
    if distributed is None:
        raise ArgumentError("init: torch.distributed is not initialised. Call its init_process_group first")
    place = (distributed.get_rank(), distributed.get_world_size())
    if distributed.get_backend() == "mpi":  # which has no store
        return Way(_job.join_launcher, place)
    # Through the store, since a broadcast would have NCCL set itself up on whatever GPU is current.
    store = distributed.PrefixStore("goshmem.init", distributed.distributed_c10d._get_default_store())
    return Way(functools.partial(_job.join_store, store, *place), place)
