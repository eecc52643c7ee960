"""The backend's path for device tensors, with real tensors of PyTorch in the memory of the Ascend emulator."""

import pytest
import ranks

torch = pytest.importorskip("torch", minversion="2.14")

import emulated_npu  # noqa: E402
import torch.distributed as dist  # noqa: E402

import goshmem  # noqa: E402
from goshmem.torch import _work  # noqa: E402

SIZE = 3
npu = None


def start():
    global npu
    npu = emulated_npu.Npu(0)
    # A future that knows its devices needs streams and events in C++, which a device defined in Python cannot have.
    _work.Future = lambda devices=(): torch.futures.Future()
    dist.init_process_group("goshmem")
    ranks.assert_job()


@pytest.fixture(scope="module")
def job():
    with ranks.Ranks(SIZE, {"SHMEM_DEVICE_HEAP_SIZE": "16m"}) as started:
        started.run(start)
        yield started
        if not started.failed:
            started.run(dist.destroy_process_group)


def pattern(rank, count=600):
    return torch.arange(count, dtype=torch.float32) + 1000 * rank


def total(count=600):
    return sum(pattern(rank, count) for rank in range(SIZE))


def mine(count=600):
    return pattern(dist.get_rank(), count).to(npu.device)


def check(tensor, wanted):
    assert tensor.device == npu.device
    assert torch.equal(tensor.cpu(), wanted)


def first_tensor_on_two_ranks():
    pair = dist.new_group([0, 2])
    if dist.get_rank() != 1:
        tensor = mine()
        dist.all_reduce(tensor, group=pair)
        check(tensor, pattern(0) + pattern(2))


def collectives():
    rank = dist.get_rank()
    for count in (3, 150_000):
        tensor = mine(count)
        dist.all_reduce(tensor, dist.ReduceOp.AVG)
        check(tensor, total(count) / SIZE)
        tensor = mine(count)
        dist.broadcast(tensor, 1)
        check(tensor, pattern(1, count))
        parts = [torch.empty_like(tensor) for _ in range(SIZE)]
        dist.all_gather(parts, mine(count))
        for source, part in enumerate(parts):
            check(part, pattern(source, count))
        dist.all_to_all_single(tensor, mine(count))
        check(tensor, torch.cat([pattern(source, count).chunk(SIZE)[rank] for source in range(SIZE)]))
        share = tensor[: count // SIZE]
        dist.reduce_scatter(share, list(mine(count).chunk(SIZE)))
        check(share, total(count).chunk(SIZE)[rank])


def one_rank_on_the_cpu():
    tensor = mine() if dist.get_rank() else pattern(0)
    dist.all_reduce(tensor)
    assert torch.equal(tensor.cpu(), total())


def strided_tensors():
    for async_op in (False, True):
        tensor = mine()
        work = dist.all_reduce(tensor[::2], async_op=async_op)
        if async_op:
            work.wait()
        wanted = pattern(dist.get_rank())
        wanted[::2] = total()[::2]
        check(tensor, wanted)


def messages():
    rank = dist.get_rank()
    received = torch.empty_like(mine())
    operations = [dist.P2POp(dist.isend, mine(), (rank + 1) % SIZE), dist.P2POp(dist.irecv, received, (rank - 1) % SIZE)]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    check(received, pattern((rank - 1) % SIZE))


def the_current_stream_comes_first():
    produced, tensor = mine(), torch.zeros(600).to(npu.device)
    with npu.new_stream() as stream, npu.emulator.holding(stream):
        npu.emulator.copy_on(stream, tensor.data_ptr(), produced.data_ptr(), tensor.nbytes)
        work = dist.all_reduce(tensor, async_op=True)
        assert not work.is_completed()
    work.wait()
    check(tensor, total())


def futures():
    future = dist.all_reduce(mine(), async_op=True).get_future()
    check(future.wait()[0], total())


def data_parallel_training():
    def gradient(model, rank):
        model(pattern(rank, 8).view(2, 4).to(next(model.parameters()).device)).sum().backward()
        return next(model.parameters()).grad

    torch.manual_seed(dist.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 3).to(npu.device))
    wanted = sum(gradient(torch.nn.Linear(4, 3), rank) for rank in range(SIZE)) / SIZE
    torch.testing.assert_close(gradient(model, dist.get_rank()).cpu(), wanted)


def symmetric_tensors():
    goshmem.init()
    rank = dist.get_rank()
    tensor = goshmem.tensor(600, device="npu")
    goshmem.put(tensor, mine(), (rank + 1) % SIZE)
    goshmem.barrier_all()
    check(tensor, pattern((rank - 1) % SIZE))
    dist.all_reduce(tensor)
    check(tensor, total())
    goshmem.finalize()


def an_internal_format_is_refused():
    tensor = mine()
    tensor.npu_format = emulated_npu.FRACTAL_NZ
    with pytest.raises(goshmem.ArgumentError, match="internal format 29"):
        dist.all_reduce(tensor)
    one_rank_on_the_cpu()


@pytest.mark.parametrize(
    "case",
    [
        first_tensor_on_two_ranks,
        collectives,
        one_rank_on_the_cpu,
        strided_tensors,
        messages,
        the_current_stream_comes_first,
        symmetric_tensors,
        an_internal_format_is_refused,
        futures,
        data_parallel_training,
    ],
)
def test_on_the_emulator(job, case):
    job.run(case)
