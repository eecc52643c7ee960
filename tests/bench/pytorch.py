"""Times torch.distributed on the goshmem backend and on Gloo, in turn.

Tensors are ordinary ones, ranks are unbound with one thread each, and every row checks its result. A figure is the best
round's median.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import geometric_mean, median
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch._C._distributed_c10d import GradBucket

import goshmem.torch

WORDS = 1 << 20  # 4 MiB of float32
BACKENDS = ("goshmem", "gloo")
# Rows with this in their name communicate nothing. They show how much of a training step is PyTorch's own.
BASELINE = "_no_"


class Row(NamedTuple):
    name: str
    run: Callable[[], object]
    is_right: Callable[[], bool] | None = None


def all_reduce_row(name: str, count: int, dtype: torch.dtype = torch.float32) -> Row:
    tensor = torch.zeros(count, dtype=dtype)

    def is_right() -> bool:
        dist.all_reduce(tensor.fill_(dist.get_rank() + 1))
        return bool((tensor == sum(range(dist.get_world_size() + 1))).all())

    return Row(f"all_reduce_{name}", lambda: dist.all_reduce(tensor), is_right)


def collective_rows() -> Iterator[Row]:
    rank, size = dist.get_rank(), dist.get_world_size()
    yield Row("barrier", dist.barrier)
    yield all_reduce_row("4", 1)
    yield all_reduce_row("64k", 1 << 14)
    yield all_reduce_row("4m", WORDS)
    yield all_reduce_row("64m", 16 * WORDS)
    yield all_reduce_row("bf16_4m", 2 * WORDS, torch.bfloat16)
    whole = torch.full((WORDS,), float(rank))
    part = torch.full((WORDS // size,), float(rank))
    result = torch.empty(WORDS)
    ranks = torch.arange(size).repeat_interleave(WORDS // size)
    yield Row("all_gather_4m", lambda: dist.all_gather_into_tensor(result, part), lambda: bool((result == ranks).all()))
    yield Row("reduce_scatter_4m", lambda: dist.reduce_scatter_tensor(part, whole), lambda: bool((part == sum(range(size))).all()))
    yield Row("all_to_all_4m", lambda: dist.all_to_all_single(result.zero_(), whole), lambda: bool((result == ranks).all()))
    yield Row("broadcast_4m", lambda: dist.broadcast(whole, size - 1), lambda: bool((whole == size - 1).all()))


def round_trip_row(name: str, count: int) -> Row:
    rank = dist.get_rank()
    message = torch.full((count,), float(rank))

    def round_trip() -> None:
        if rank == 0:
            dist.send(message, 1)
            dist.recv(message, 1)
        elif rank == 1:
            dist.recv(message, 0)
            dist.send(message, 0)

    return Row(f"send_recv_{name}", round_trip, lambda: rank > 1 or bool((message == 0).all()))


def same_everywhere(tensor: Tensor | None) -> bool:
    if tensor is None:
        return False
    copies = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(copies, tensor)
    return bool(tensor.any()) and all(torch.equal(copy, tensor) for copy in copies)


def only_divide(_: object, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """Is DDP's default hook without its all-reduce."""
    future = torch.futures.Future[Tensor]()
    future.set_result(bucket.buffer().div_(dist.get_world_size()))
    return future


def ddp_rows() -> Iterator[Row]:
    def new_model() -> nn.Module:
        return nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(1024, 1024), nn.ReLU())))

    def step(model: nn.Module) -> None:
        model.zero_grad(set_to_none=False)
        model(batch).square().mean().backward()

    torch.manual_seed(0)
    plain = new_model()
    batch = torch.randn(8, 1024) + dist.get_rank()
    yield Row("ddp_step_no_ddp", functools.partial(step, plain))
    silent = nn.parallel.DistributedDataParallel(new_model(), gradient_as_bucket_view=True)
    silent.register_comm_hook(None, only_divide)
    yield Row("ddp_step_no_all_reduce", functools.partial(step, silent))
    ddp = nn.parallel.DistributedDataParallel(plain, gradient_as_bucket_view=True)
    yield Row("ddp_step", functools.partial(step, ddp), lambda: same_everywhere(next(plain.parameters()).grad))


def tensor_parallel_rows() -> Iterator[Row]:
    torch.manual_seed(1 + dist.get_rank())
    blocks = [(torch.randn(512, 256) / 20, torch.randn(256, 512) / 20) for _ in range(24)]

    def token(reduce: Callable[[Tensor], object]) -> Tensor:
        state = torch.ones(1, 512)
        for up, down in blocks:
            partial = (state @ up).relu() @ down
            reduce(partial)
            state = (state + partial).tanh()
        return state

    yield Row("tensor_parallel_token_no_all_reduce", lambda: token(id))
    yield Row("tensor_parallel_token", lambda: token(dist.all_reduce), lambda: same_everywhere(token(dist.all_reduce)))


def rows() -> Iterator[Row]:
    yield from collective_rows()
    yield round_trip_row("4", 1)
    yield round_trip_row("4m", WORDS)
    yield from ddp_rows()
    yield from tensor_parallel_rows()


def median_seconds(run: Callable[[], object]) -> float:
    """Repeats a row until rank 0 has spent half a second in it."""
    times: list[float] = []
    goes_on = torch.ones(1)
    while goes_on.item():
        for _ in range(5):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        dist.broadcast(goes_on.fill_(sum(times) < 0.5), 0)
    return median(times)


def be_rank(backend: str, store: str, rank: int, size: int) -> None:
    goshmem.torch.register()
    dist.init_process_group(backend, init_method=f"file://{store}", rank=rank, world_size=size)
    for row in rows():
        seconds = median_seconds(row.run)
        if row.is_right and not row.is_right():
            sys.exit(f"{row.name} has a wrong result on {backend}")
        print(row.name, seconds, flush=True)
    dist.destroy_process_group()


def run_job(backend: str, size: int) -> dict[str, float]:
    """Returns rank 0's seconds by row."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "PYTHONWARNINGS": "ignore"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--ranks", str(size), "--as-rank", backend, f"{folder}/store"]
        ranks = [subprocess.Popen([*command, str(rank)], env=environment, stdout=subprocess.PIPE, text=True) for rank in range(size)]
        try:
            outputs = [rank.communicate(timeout=300)[0] for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()
    if any(rank.returncode for rank in ranks):
        sys.exit(f"a rank has failed on {backend}")
    return {name: float(seconds) for name, seconds in map(str.split, outputs[0].splitlines())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--ranks", type=int, default=2, choices=[2, 4, 8, 16])
    parser.add_argument("--as-rank", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_rank:
        backend, store, rank = arguments.as_rank
        be_rank(backend, store, int(rank), arguments.ranks)
        return
    rounds = [{backend: run_job(backend, arguments.ranks) for backend in BACKENDS} for _ in range(arguments.rounds)]
    ratios = []
    print(f"{'row':36}{'goshmem µs':>12}{'Gloo µs':>12}{'ratio':>8}")
    for name in rounds[0]["gloo"]:
        ours, gloo = (min(jobs[backend][name] for jobs in rounds) for backend in BACKENDS)
        line = f"{name:36}{ours * 1e6:12.1f}{gloo * 1e6:12.1f}"
        if BASELINE not in name:
            ratios.append(ours / gloo)
            line += f"{ours / gloo:8.3f}"
        print(line)
    print(f"{'geometric mean':60}{geometric_mean(ratios):8.3f}")


if __name__ == "__main__":
    main()
