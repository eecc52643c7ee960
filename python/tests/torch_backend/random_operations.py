"""Random operations of torch.distributed, each with its result worked out by plain tensor arithmetic.

All ranks draw the same numbers, so each knows the inputs of all.
"""

import functools
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from backend_jobs import RELEASE
from torch.distributed import ReduceOp

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
RARE = [torch.bool, torch.complex64, torch.complex128, torch.float8_e4m3fn, torch.float8_e5m2, torch.uint16, torch.uint32, torch.uint64]
ON_GLOO = {*INTEGERS, *FLOATS} - {torch.int16}

# Bytes around the library's changes of algorithm: what a round's message holds, a chunk, and several chunks.
SMALL_SIZES = [0, 1, 8, 24, 500, 1016, 1024, 2040, 2048, 4064, 4080, 4096, 10_000]
LARGE_SIZES = [32_768, 65_528, 65_536, 65_544, 131_080, 262_152, 1_100_000]


@dataclass
class Operation:
    """One rank's part. Call takes the tensors, which start as given and must end as expected, a group and async_op."""

    call: Any
    given: list
    expected: list
    on_gloo: bool = True
    label: str = ""


class Draw:
    def __init__(self, rng, members, rank):
        self.rng = rng
        self.members = members
        self.size = len(members)
        self.rank = rank
        self.dtype = rng.choice(rng.choice([INTEGERS, FLOATS, FLOATS, RARE]))
        nbytes = rng.choice(LARGE_SIZES if rng.random() < 0.15 else SMALL_SIZES)
        self.count = -(-nbytes // self.dtype.itemsize)
        self.root = rng.randrange(self.size)
        self.op = ReduceOp.SUM

    def values(self, count=None):
        """Small whole numbers, whose sums and products are exact in any order."""
        count = self.count if count is None else count
        generator = torch.Generator().manual_seed(self.rng.getrandbits(32))
        low = -2 if self.dtype.is_signed and self.dtype.itemsize > 1 else 0
        period = torch.randint(low, 3, (2, 1009), generator=generator).float()
        period = torch.complex(period[0], period[1]) if self.dtype.is_complex else period[0]
        return period.to(self.dtype).repeat(count // 1009 + 1)[:count].clone()

    def of_each_rank(self, count=None):
        return [self.values(count) for _ in range(self.size)]

    def counts(self):
        """One for each rank, which are equal half of the time."""
        if self.rng.random() < 0.5:
            return [self.count] * self.size
        return [self.rng.choice([0, 1, self.count // 2, self.count]) for _ in range(self.size)]

    def choose_op(self):
        ops = [ReduceOp.SUM]
        if not self.dtype.is_complex:
            ops += [ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
        if self.dtype != torch.bool:
            ops += [ReduceOp.AVG]
        if self.dtype.is_floating_point or self.dtype.is_complex:
            ops += [dist._make_nccl_premul_sum(0.5)]
        else:
            ops += [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
        self.op = self.rng.choice(ops)
        return self.op

    def reduced(self, tensors):
        wide = [widen(tensor) for tensor in tensors]
        folds = [
            (ReduceOp.PRODUCT, torch.mul),
            (ReduceOp.MIN, torch.minimum),
            (ReduceOp.MAX, torch.maximum),
            (ReduceOp.BAND, torch.bitwise_and),
            (ReduceOp.BOR, torch.bitwise_or),
            (ReduceOp.BXOR, torch.bitwise_xor),
        ]
        result = functools.reduce(next((fold for op, fold in folds if self.op == op), torch.add), wide)
        if self.op == ReduceOp.AVG:
            # PyTorch divides a complex number by multiplying it, which rounds twice.
            result = torch.complex(result.real / self.size, result.imag / self.size) if result.is_complex() else result / self.size
        elif type(self.op) is ReduceOp:  # the PREMUL_SUM
            result = result * 0.5
        return result.to(self.dtype)


def widen(tensor):
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.to(torch.float64 if tensor.is_floating_point() else torch.int64)


def all_reduce(draw):
    op = draw.choose_op()
    inputs = draw.of_each_rank()
    return Operation(lambda t, **how: dist.all_reduce(t[0], op, **how), [inputs[draw.rank]], [draw.reduced(inputs)])


def all_reduce_coalesced(draw):
    op = draw.choose_op()
    inputs = [draw.of_each_rank(count) for count in (draw.count, 3, 0)]
    given = [of_ranks[draw.rank] for of_ranks in inputs]
    return Operation(lambda t, **how: dist.all_reduce_coalesced(t, op, **how), given, [draw.reduced(of_ranks) for of_ranks in inputs])


def reduce(draw):
    op = draw.choose_op()
    inputs = draw.of_each_rank()

    def call(t, group, async_op):
        # Gloo leaves partial results on the other ranks.
        is_scratch = draw.rank != draw.root and dist.get_backend(group) == "gloo"
        return dist.reduce(t[0].clone() if is_scratch else t[0], draw.members[draw.root], op, group, async_op)

    return Operation(call, [inputs[draw.rank]], [draw.reduced(inputs) if draw.rank == draw.root else inputs[draw.rank]])


def broadcast(draw):
    inputs = draw.of_each_rank()
    return Operation(lambda t, **how: dist.broadcast(t[0], draw.members[draw.root], **how), [inputs[draw.rank]], [inputs[draw.root]])


def all_gather(draw):
    counts = draw.counts()
    inputs = [draw.values(count) for count in counts]
    own = inputs[draw.rank]
    given = [own, *(draw.values(count) for count in counts)]
    return Operation(lambda t, **how: dist.all_gather(t[1:], t[0], **how), given, [own, *inputs], len(set(counts)) == 1)


def all_gather_into_tensor(draw):
    inputs = draw.of_each_rank()
    own = inputs[draw.rank]
    given = [draw.values(draw.count * draw.size), own]
    return Operation(lambda t, **how: dist.all_gather_into_tensor(*t, **how), given, [torch.cat(inputs), own])


def all_gather_coalesced(draw):
    first, second = draw.of_each_rank(), draw.of_each_rank(3)
    own = [first[draw.rank], second[draw.rank]]
    gathered = [tensor for pair in zip(first, second, strict=True) for tensor in pair]

    def call(t, **how):
        return dist.all_gather_coalesced([t[index : index + 2] for index in range(2, len(t), 2)], t[:2], **how)

    return Operation(call, own + [draw.values(len(tensor)) for tensor in gathered], own + gathered)


def gather(draw):
    inputs = draw.of_each_rank()
    outputs = draw.of_each_rank()
    if draw.rank != draw.root:
        outputs = []
    own = inputs[draw.rank]
    root = draw.members[draw.root]
    return Operation(lambda t, **how: dist.gather(t[0], t[1:], root, **how), [own, *outputs], [own, *inputs[: len(outputs)]])


def scatter(draw):
    inputs = draw.of_each_rank()
    listed = inputs if draw.rank == draw.root else []
    root = draw.members[draw.root]
    return Operation(lambda t, **how: dist.scatter(t[0], t[1:], root, **how), [draw.values(), *listed], [inputs[draw.rank], *listed])


def reduce_scatter(draw):
    op = draw.choose_op()
    counts = draw.counts()
    blocks = [draw.of_each_rank(count) for count in counts]
    outputs = [draw.values(count) for count in counts]
    own = [of_ranks[draw.rank] for of_ranks in blocks]
    return Operation(
        lambda t, **how: dist.reduce_scatter(t[0], t[1:], op, **how),
        [outputs[draw.rank], *own],
        [draw.reduced(blocks[draw.rank]), *own],
        RELEASE >= (2, 14) and len(set(counts)) == 1,
    )


def reduce_scatter_tensor(draw):
    op = draw.choose_op()
    inputs = draw.of_each_rank(draw.count * draw.size)
    own = inputs[draw.rank]
    result = draw.reduced([tensor.view(draw.size, draw.count)[draw.rank] for tensor in inputs])
    on_gloo = RELEASE >= (2, 14) or op == ReduceOp.SUM  # an older one sums, whatever the operation
    return Operation(lambda t, **how: dist.reduce_scatter_tensor(*t, op, **how), [draw.values(), own], [result, own], on_gloo)


def _exchange(draw):
    counts = [draw.counts() for _ in range(draw.size)]
    blocks = [[draw.values(count) for count in row] for row in counts]
    return blocks[draw.rank], [row[draw.rank] for row in blocks]


def all_to_all(draw):
    sent, received = _exchange(draw)
    given = [torch.zeros_like(block) for block in received] + sent
    return Operation(lambda t, **how: dist.all_to_all(t[: draw.size], t[draw.size :], **how), given, received + sent, False)


def all_to_all_single(draw):
    sent, received = _exchange(draw)
    # Equal splits are left out, on those ranks that have them.
    splits = [[len(block) for block in blocks] for blocks in (received, sent)]
    if len({*splits[0], *splits[1]}) == 1:
        splits = []

    def call(t, group, async_op):
        on_gloo = dist.get_backend(group) == "gloo"  # where all ranks must give them, or none
        given = [[len(block) for block in blocks] for blocks in (received, sent)] if on_gloo else splits
        return dist.all_to_all_single(*t, *given, group=group, async_op=async_op)

    result = torch.cat(received)
    return Operation(call, [torch.zeros_like(result), torch.cat(sent)], [result, torch.cat(sent)])


def ring(draw):
    inputs = draw.of_each_rank()
    tag = draw.rng.choice([0, 1, 2**31 - 1])
    before = (draw.rank - 1) % draw.size
    after = (draw.rank + 1) % draw.size

    def call(t, group, async_op):
        if async_op:
            sending = dist.P2POp(dist.isend, t[0], draw.members[after], group, tag)
            receiving = dist.P2POp(dist.irecv, t[1], draw.members[before], group, tag)
            return dist.batch_isend_irecv([sending, receiving])
        if draw.rank == 0:
            dist.send(t[0], draw.members[after], group, tag)
        assert dist.recv(t[1], draw.members[before], group, tag) == draw.members[before]
        if draw.rank != 0:
            dist.send(t[0], draw.members[after], group, tag)
        return None

    if draw.size == 1:
        return barrier(draw)
    own = inputs[draw.rank]
    return Operation(call, [own, draw.values()], [own, inputs[before]])


def barrier(draw):
    return Operation(lambda t, **how: dist.barrier(**how), [], [])


KINDS = [
    *(all_reduce, all_reduce, all_reduce_coalesced, reduce, broadcast, all_gather, all_gather_into_tensor, all_gather_coalesced),
    *(gather, scatter, reduce_scatter, reduce_scatter_tensor, all_to_all, all_to_all_single, ring, barrier),
]


def draw_operation(rng, members, rank):
    draw = Draw(rng, members, rank)
    kind = rng.choice(KINDS)
    operation = kind(draw)
    gloo_has_op = type(draw.op) is not ReduceOp
    if draw.op == ReduceOp.AVG:
        gloo_has_op = RELEASE >= (2, 14) and draw.dtype in FLOATS and kind in (all_reduce, reduce_scatter_tensor)
    operation.on_gloo = operation.on_gloo and draw.dtype in ON_GLOO and gloo_has_op and draw.count > 0
    operation.label = f"{kind.__name__} of {draw.count} {draw.dtype}, {getattr(draw.op, 'op', draw.op)}, root {draw.root} of {members}"
    return operation
