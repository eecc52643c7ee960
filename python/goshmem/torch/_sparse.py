"""The all-reduce of sparse tensors, as DDP needs it for sparse gradients: all ranks gather all entries and add them."""

import torch
from torch import Tensor

from goshmem import ArgumentError, MismatchError, _constants, _request
from goshmem._library import lib
from goshmem.torch import _errors
from goshmem.torch._call import Call
from goshmem.torch._tensors import Reduction, arithmetic, c_array


def all_reduce(call: Call, tensor: Tensor, op: Reduction) -> None:
    kind, operation, factor = arithmetic(tensor, op)
    if operation != _constants.OP_SUM or factor is not None:
        raise ArgumentError("sparse tensors can only be summed. Pass ReduceOp.SUM, or a dense tensor")
    own = call.up_to_date(tensor).detach().coalesce()
    own_indices = call.source(own.indices().t())
    own_values = call.source(own.values())
    entries = _exchange_counts(call, own)
    call.turns = 2
    indices = _gather_rows(call, own_indices, entries, _constants.TYPE_INT64)
    values = _gather_rows(call, own_values, entries, kind)

    def add_entries() -> None:
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            total = torch.sparse_coo_tensor(indices.t(), values, tensor.shape, check_invariants=False)
            tensor.copy_(total.coalesce())

    call.afterwards.append(add_entries)
    call.outputs.append(tensor)


def _exchange_counts(call: Call, own: Tensor) -> list[int]:
    """Returns each rank's number of entries. This step waits for all ranks, also in an asynchronous call."""
    team = call.team
    mine = c_array([own._nnz(), own.sparse_dim(), *own.shape])
    width = len(mine)
    everyones = c_array([0] * (width * team.size))
    _request.start(lib.shmemx_team_allgather_nb, team.handle, everyones, mine, width, _constants.TYPE_UINT64, keep=(everyones, mine)).wait()
    rows = [everyones[start : start + width] for start in range(0, len(everyones), width)]
    forms: dict[str, list[int]] = {}
    for rank, (_, sparse_dims, *shape) in zip(team.global_ranks, rows, strict=True):
        forms.setdefault(f"{shape} with {sparse_dims} sparse dimensions", []).append(rank)
    if len(forms) > 1:
        passed = ", ".join(f"{_errors.name_ranks(ranks)} passed {form}" for form, ranks in forms.items())
        raise MismatchError(f"shapes differ: {passed}. Every rank must pass the same shape")
    return [row[0] for row in rows]


def _gather_rows(call: Call, own: Tensor, rows: list[int], kind: int) -> Tensor:
    gathered = call.source(own.new_empty(sum(rows), *own.shape[1:]))
    blocks = torch.split(gathered, rows)
    addresses = c_array([block.data_ptr() for block in blocks])
    counts = c_array([block.numel() for block in blocks])
    call.add("shmemx_team_allgatherv", addresses, counts, own.data_ptr(), own.numel(), kind)
    return gathered
