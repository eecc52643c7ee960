"""The collectives of torch.distributed, each as the routines that perform it. Errors name these functions."""

import functools
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from goshmem import ArgumentError
from goshmem.torch import _sparse
from goshmem.torch._call import Call
from goshmem.torch._tensors import Reduction, arithmetic, c_array, element_type, store


def barrier(call: Call) -> None:
    call.add("shmemx_team_sync")
    # As on Gloo, the results of all earlier collectives are in place after a barrier.
    call.afterwards.extend(work.settle for work in call.team.still_copying())


def all_reduce(call: Call, tensors: Sequence[Tensor], op: Reduction) -> None:
    tensor = _only(tensors)
    if tensor.is_sparse:
        _sparse.all_reduce(call, tensor, op)
        return
    kind, operation, factor = arithmetic(tensor, op)
    source = call.source(tensor, factor)
    dest = call.dest(tensor, source)
    call.add("shmemx_team_allreduce", dest.data_ptr(), source.data_ptr(), dest.numel(), kind, operation)


def all_reduce_coalesced(call: Call, tensors: Sequence[Tensor], op: Reduction) -> None:
    alike: dict[tuple[torch.dtype, torch.device], list[Tensor]] = {}
    for tensor in tensors:
        alike.setdefault((tensor.dtype, tensor.device), []).append(tensor)
    call.turns = len(alike)
    for group in alike.values():
        kind, operation, factor = arithmetic(group[0], op)
        joined = call.source(torch.cat([call.source(call.up_to_date(tensor), factor).detach().view(-1) for tensor in group]))
        call.add("shmemx_team_allreduce", joined.data_ptr(), joined.data_ptr(), joined.numel(), kind, operation)
        for tensor, part in zip(group, torch.split(joined, [tensor.numel() for tensor in group]), strict=True):
            call.afterwards.append(functools.partial(store, tensor, part.view(tensor.shape)))
    call.outputs.extend(tensors)


def reduce(call: Call, tensors: Sequence[Tensor], root: int, op: Reduction) -> None:
    tensor = _only(tensors)
    kind, operation, factor = arithmetic(tensor, op)
    source = call.source(tensor, factor)
    dest = None
    if _is_root(call, root):
        dest = call.dest(tensor, source).data_ptr()
    else:
        call.outputs.append(tensor)
    call.add("shmemx_team_reduce", dest, source.data_ptr(), source.numel(), kind, operation, root)


def broadcast(call: Call, tensors: Sequence[Tensor], root: int) -> None:
    tensor = _only(tensors)
    if _is_root(call, root):
        buffer = call.source(tensor)
        call.outputs.append(tensor)
    else:
        buffer = call.dest(tensor)
    kind, width = element_type(tensor)
    call.add("shmemx_team_broadcast", buffer.data_ptr(), buffer.numel() * width, kind, root)


def all_gather(call: Call, outputs: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor]) -> None:
    call.turns = len(inputs)
    _check_pairs(outputs, inputs)
    for output, tensor in zip(outputs, inputs, strict=True):
        kind, width = element_type(tensor)
        dests = [call.dest(block) for block in _one_per_rank(call, output, tensor)]
        source = call.apart(call.source(tensor), dests, dests[call.team.rank].data_ptr())
        call.add("shmemx_team_allgatherv", *_blocks(dests, width), source.data_ptr(), source.numel() * width, kind)


def all_gather_coalesced(call: Call, outputs: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor]) -> None:
    """The outputs are listed by rank, and then by input."""
    call.turns = len(inputs)
    for of_rank in outputs:
        _check_pairs(of_rank, inputs)
    all_gather(call, [[of_rank[index] for of_rank in outputs] for index in range(len(inputs))], inputs)


def all_gather_into_tensor(call: Call, output: Tensor, tensor: Tensor) -> None:
    _check_multiple(call, "output", output, "input", tensor)
    kind, width = element_type(tensor)
    dest = call.dest(output)
    source = call.apart(call.source(tensor), [dest], dest.data_ptr() + call.team.rank * tensor.nbytes)
    call.add("shmemx_team_allgather", dest.data_ptr(), source.data_ptr(), source.numel() * width, kind)


def all_gather_into_tensor_coalesced(call: Call, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    call.turns = len(inputs)
    _check_pairs(outputs, inputs)
    for output, tensor in zip(outputs, inputs, strict=True):
        all_gather_into_tensor(call, output, tensor)


def gather(call: Call, outputs: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], root: int) -> None:
    tensor = _only(inputs)
    kind, width = element_type(tensor)
    source = call.source(tensor)
    blocks: tuple[object, object] = (None, None)
    if _is_root(call, root):
        dests = [call.dest(block) for block in _one_per_rank(call, outputs[0] if outputs else [], tensor)]
        source = call.apart(source, dests, dests[root].data_ptr())
        blocks = _blocks(dests, width)
    call.add("shmemx_team_gatherv", *blocks, source.data_ptr(), source.numel() * width, kind, root)


def gather_into_tensor(call: Call, output: Tensor, tensor: Tensor, root: int) -> None:
    kind, width = element_type(tensor)
    source = call.source(tensor)
    blocks: tuple[object, object] = (None, None)
    if _is_root(call, root):
        _check_multiple(call, "output", output, "input", tensor)
        dest = call.dest(output)
        source = call.apart(source, [dest], dest.data_ptr() + root * tensor.nbytes)
        blocks = _parts(dest, [tensor.numel()] * call.team.size, width)
    call.add("shmemx_team_gatherv", *blocks, source.data_ptr(), source.numel() * width, kind, root)


def scatter(call: Call, outputs: Sequence[Tensor], inputs: Sequence[Sequence[Tensor]], root: int) -> None:
    output = _only(outputs)
    kind, width = element_type(output)
    dest = call.dest(output)
    blocks: tuple[object, object] = (None, None)
    if _is_root(call, root):
        blocks = _blocks(_sources_for(call, dest, inputs[0] if inputs else [], None), width)
    call.add("shmemx_team_scatterv", dest.data_ptr(), dest.numel() * width, *blocks, kind, root)


def reduce_scatter(call: Call, outputs: Sequence[Tensor], inputs: Sequence[Sequence[Tensor]], op: Reduction) -> None:
    call.turns = len(outputs)
    _check_pairs(outputs, inputs)
    for output, blocks in zip(outputs, inputs, strict=True):
        kind, operation, factor = arithmetic(output, op)
        dest = call.dest(output)
        sources = _sources_for(call, dest, blocks, factor)
        own = sources[call.team.rank].numel()
        if own != dest.numel():
            raise ArgumentError(f"the output has {dest.numel()} elements, but this rank's entry in the list has {own}")
        call.add("shmemx_team_reduce_scatterv", dest.data_ptr(), *_blocks(sources, 1), kind, operation)


def reduce_scatter_tensor(call: Call, output: Tensor, tensor: Tensor, op: Reduction) -> None:
    _check_multiple(call, "input", tensor, "output", output)
    kind, operation, factor = arithmetic(tensor, op)
    dest = call.dest(output)
    source = call.apart(call.source(tensor, factor), [dest], dest.data_ptr() - call.team.rank * dest.nbytes)
    call.add("shmemx_team_reduce_scatter", dest.data_ptr(), source.data_ptr(), dest.numel(), kind, operation)


def reduce_scatter_tensor_coalesced(call: Call, outputs: Sequence[Tensor], inputs: Sequence[Tensor], op: Reduction) -> None:
    call.turns = len(inputs)
    _check_pairs(outputs, inputs)
    for output, tensor in zip(outputs, inputs, strict=True):
        reduce_scatter_tensor(call, output, tensor, op)


def all_to_all(call: Call, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    like = inputs[0] if inputs else torch.empty(0)
    kind, width = element_type(like)
    dests = [call.dest(block) for block in _one_per_rank(call, outputs, like)]
    sources = [call.source(block) for block in _one_per_rank(call, inputs, like)]
    written = {dest.untyped_storage().data_ptr() for dest in dests}
    for rank, source in enumerate(sources):
        if source.untyped_storage().data_ptr() in written:
            sources[rank] = call.apart(source, dests)
    call.add("shmemx_team_alltoallv", *_blocks(dests, width), *_blocks(sources, width), kind)


def all_to_all_single(call: Call, output: Tensor, tensor: Tensor, output_splits: Sequence[int], input_splits: Sequence[int]) -> None:
    # Always alltoallv: one rank may give its equal splits where another leaves them out.
    _check_dtype(output, tensor)
    kind, width = element_type(tensor)
    dest = call.dest(output)
    source = call.apart(call.source(tensor), [dest])
    dests = _parts(dest, _split_counts(call, "output", output, output_splits), width)
    sources = _parts(source, _split_counts(call, "input", tensor, input_splits), width)
    call.add("shmemx_team_alltoallv", *dests, *sources, kind)


def _sources_for(call: Call, dest: Tensor, blocks: Sequence[Tensor], factor: float | Tensor | None) -> list[Tensor]:
    """Returns a source for each rank, of which only this rank's may be the dest."""
    sources = []
    for rank, block in enumerate(_one_per_rank(call, blocks, dest)):
        in_place_at = dest.data_ptr() if rank == call.team.rank else None
        sources.append(call.apart(call.source(block, factor), [dest], in_place_at))
    return sources


def _blocks(tensors: Sequence[Tensor], width: int) -> tuple[object, object]:
    """Returns the arrays of addresses and of counts for flat tensors."""
    return c_array([tensor.data_ptr() for tensor in tensors]), c_array([tensor.numel() * width for tensor in tensors])


def _parts(tensor: Tensor, counts: list[int], width: int) -> tuple[object, object]:
    """Returns the same for consecutive parts of one flat tensor."""
    size = tensor.element_size()
    addresses = itertools.accumulate([count * size for count in counts[:-1]], initial=tensor.data_ptr())
    return c_array(list(addresses)), c_array([count * width for count in counts])


def _split_counts(call: Call, name: str, tensor: Tensor, splits: Sequence[int]) -> list[int]:
    ranks = call.team.size
    rows, *row = tensor.shape or (1,)
    if len(splits) == 0:
        if rows % ranks:
            raise ArgumentError(f"the {name} has {rows} rows, which do not divide among {ranks} ranks. Pass split sizes")
        return [tensor.numel() // ranks] * ranks
    sizes = [int(split) for split in splits]
    if len(sizes) != ranks or sum(sizes) != rows or min(sizes) < 0:
        raise ArgumentError(f"the {name}'s split sizes must be {ranks} counts that add up to its {rows} rows")
    row_size = math.prod(row)
    return [size * row_size for size in sizes]


def _is_root(call: Call, root: int) -> bool:
    if not 0 <= root < call.team.size:
        raise ArgumentError(f"the root {root} is outside the group's ranks 0..{call.team.size - 1}")
    return root == call.team.rank


def _only(tensors: Sequence[Tensor]) -> Tensor:
    if len(tensors) != 1:
        raise ArgumentError(f"it takes one tensor on each rank, not {len(tensors)}")
    return tensors[0]


def _one_per_rank(call: Call, tensors: Sequence[Tensor], like: Tensor) -> Sequence[Tensor]:
    if len(tensors) != call.team.size:
        raise ArgumentError(f"a list has {len(tensors)} tensors. Pass one for each of the group's {call.team.size} ranks")
    for tensor in tensors:
        _check_dtype(tensor, like)
    return tensors


def _check_pairs(outputs: Sequence[object], inputs: Sequence[object]) -> None:
    if len(outputs) != len(inputs):
        raise ArgumentError(f"there are {len(outputs)} outputs for {len(inputs)} inputs. Pass as many of each")


def _check_dtype(first: Tensor, second: Tensor) -> None:
    if first.dtype != second.dtype:
        raise ArgumentError(f"the tensors are of {first.dtype} and {second.dtype}. Give all the same dtype")


def _check_multiple(call: Call, whole_name: str, whole: Tensor, part_name: str, part: Tensor) -> None:
    _check_dtype(whole, part)
    if whole.numel() != part.numel() * call.team.size:
        raise ArgumentError(
            f"the {whole_name} has {whole.numel()} elements, and must have {call.team.size} times the {part_name}'s {part.numel()}"
        )
