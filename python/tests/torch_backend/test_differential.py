"""Random sequences of operations give the same results on this backend, on Gloo, and by plain arithmetic."""

import os
import random
import warnings

import pytest
import torch
import torch.distributed as dist
from backend_jobs import LIMIT
from random_operations import draw_operation, widen

SEED = int(os.environ.get("GOSHMEM_TEST_SEED", "0"))
STEPS = int(os.environ.get("GOSHMEM_TEST_STEPS", "150"))


def laid_out(rng, values):
    """Returns a tensor with these values in one of the ways that memory can hold them."""
    layout = rng.choice(["plain", "plain", "plain", "offset", "strided", "lazy", "grad"])
    if layout == "offset":
        return values.new_empty(len(values) + 1)[1:].copy_(values)
    if layout == "strided":
        return values.new_empty(len(values), 2)[:, 1].copy_(values)
    if layout == "lazy" and values.dtype in (torch.float32, torch.float64, torch.int32):
        return torch._neg_view(-values)
    if layout == "grad" and values.is_floating_point():
        return values.clone().requires_grad_()
    return values.clone()


def assert_equal(label, tensors, expected):
    for index, (tensor, wanted) in enumerate(zip(tensors, expected, strict=True)):
        assert torch.equal(widen(tensor.detach()), widen(wanted)), f"{label}: tensor {index} is {tensor}, not {wanted}"


def finish(label, works, tensors, expected):
    for work in works if isinstance(works, list) else [works]:
        if work is not None:
            work.wait()
    assert_equal(label, tensors, expected)


def run_sequence(seed):
    warnings.simplefilter("ignore", FutureWarning)
    rank, size = dist.get_rank(), dist.get_world_size()
    shared = random.Random(seed)
    private = random.Random(f"{seed}/{rank}")  # ranks need not agree on layouts, nor on when they wait
    everyone = list(range(size))
    subsets = [sorted(shared.sample(everyone, count)) for count in (size, max(2, size - 1), size // 2)]
    groups = [(everyone, dist.group.WORLD)] * 2 + [(members, dist.new_group(members, LIMIT)) for members in subsets]
    twins = {tuple(members): dist.new_group(members, LIMIT, "gloo") for members in dict.fromkeys(map(tuple, subsets))}
    under_way = []
    compared = 0
    for step in range(STEPS):
        members, group = shared.choice(groups)
        step_seed = shared.getrandbits(32)
        if rank not in members:
            continue
        operation = draw_operation(random.Random(step_seed), members, members.index(rank))
        label = f"seed {seed}, step {step}, {operation.label}"
        tensors = [laid_out(private, values) for values in operation.given]
        works = operation.call(tensors, group=group, async_op=private.random() < 0.5)
        expected = operation.expected
        if operation.on_gloo:
            expected = [values.clone() for values in operation.given]
            operation.call(expected, group=twins[tuple(members)], async_op=False)
            assert_equal(f"Gloo, {label}", expected, operation.expected)
            compared += 1
        if works is None:
            assert_equal(label, tensors, expected)
        else:
            under_way.append((label, works, tensors, expected))
        while len(under_way) > private.randrange(6):
            finish(*under_way.pop(private.randrange(len(under_way))))
    for entry in under_way:
        finish(*entry)
    dist.barrier()
    for group in [group for _, group in groups[2:]] + list(twins.values()):
        dist.destroy_process_group(group)
    return compared


@pytest.mark.parametrize(("size", "transport"), [(2, "mapped"), (3, "mapped"), (4, "mapped"), (2, "tcp"), (3, "tcp"), (4, "tcp")])
def test_random_sequence(job, size, transport):
    compared = job(size, transport).run(run_sequence, f"{SEED}/{size}/{transport}")
    assert min(compared) > STEPS / 8
