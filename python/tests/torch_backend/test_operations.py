"""What the random sequences do not reach: unusual tensors, objects, futures, and the lives of Work objects."""

import gc
import threading
import time
import warnings
import weakref
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from backend_jobs import RELEASE, assert_works, raises
from torch.distributed import ReduceOp

import goshmem

SIZE = 3
CASES = []


def case(function):
    CASES.append(function)
    return function


def own(*shape, dtype=torch.float32, rank=None):
    values = torch.arange(torch.Size(shape).numel()).view(shape)
    return (values + 100 * (dist.get_rank() if rank is None else rank)).to(dtype)


def total(*shape):
    return sum(own(*shape, rank=rank) for rank in range(SIZE))


@case
def transposed_on_one_rank(rank):
    tensor = own(3, 4)
    if rank == 1:
        tensor = tensor.t().contiguous().t()
    dist.all_reduce(tensor)
    assert torch.equal(tensor, total(3, 4))


@case
def scalars(rank):
    tensor = torch.tensor(rank + 1.0)
    gathered = torch.empty(SIZE)
    dist.all_gather_into_tensor(gathered, tensor)
    dist.all_reduce(tensor, ReduceOp.PRODUCT)
    assert (gathered.tolist(), tensor.item()) == ([1, 2, 3], 6)


@case
def conjugate_views(rank):
    tensor = torch.tensor([rank + 1j])
    if rank == 1:
        tensor = torch.tensor([rank - 1j]).conj()
    dist.reduce(tensor, 1)
    assert tensor.item() == (3 + 3j if rank == 1 else rank + 1j)


@case
def expanded(rank):
    tensor = own(1, 2).expand(4, 2)
    gathered = torch.empty(SIZE * 4, 2)
    dist.all_gather_into_tensor(gathered, tensor)
    assert torch.equal(gathered, torch.cat([own(1, 2, rank=peer).expand(4, 2) for peer in range(SIZE)]))
    dist.all_reduce(tensor)
    assert torch.equal(tensor, total(1, 2).expand(4, 2))
    if rank == 0:
        dist.broadcast(own(4, 2), 0)
    else:
        with raises(goshmem.ArgumentError, "broadcast(float32[4, 2]", "dimension 0", "expanded"):
            dist.broadcast(tensor, 0)


@case
def autograd_and_inference(rank):
    weight = own(2, 2).requires_grad_()
    loss = weight.square().sum()
    dist.all_reduce(weight.t())
    loss.backward()  # would refuse a saved tensor whose version has changed
    assert torch.equal(weight, total(2, 2))
    with torch.inference_mode():
        tensor = own(2, 2)
        work = dist.all_reduce(tensor.t(), async_op=True)
    work.get_future().wait()
    assert torch.equal(tensor, total(2, 2))


@case
def dtypes_without_arithmetic(rank):
    tensor = own(5, dtype=torch.int16)
    dist.broadcast(tensor.view(torch.bits16), 2)
    assert torch.equal(tensor, own(5, dtype=torch.int16, rank=2))
    with raises(goshmem.ArgumentError, "bits16 has no arithmetic"):
        dist.all_reduce(tensor.view(torch.bits16))
    with raises(goshmem.ArgumentError, "quantized"):
        dist.broadcast(torch.empty(2, dtype=torch.qint8), 0)


@case
def overlapping_inputs_and_outputs(rank):
    count = 50_000
    for block in range(SIZE):  # only the rank's own is in place
        whole = torch.zeros(SIZE, count)
        whole[block] = own(count)
        dist.all_gather_into_tensor(whole, whole[block])
        assert torch.equal(whole, torch.stack([own(count, rank=peer) for peer in range(SIZE)]))
        whole = own(SIZE, count)
        dist.reduce_scatter_tensor(whole[block], whole)
        assert torch.equal(whole[block], total(SIZE, count)[rank])
        whole = own(SIZE, count)
        dist.reduce_scatter(whole[block], list(whole))
        assert torch.equal(whole[block], total(SIZE, count)[rank])
    exchanged = torch.stack([own(SIZE, count, rank=peer)[rank] for peer in range(SIZE)])
    whole = own(SIZE, count)
    dist.all_to_all_single(whole, whole)
    assert torch.equal(whole, exchanged)
    whole = own(SIZE, count)
    dist.all_to_all(list(whole), list(whole))
    assert torch.equal(whole, exchanged)


@case
def premul_sum_by_a_tensor_of_each_rank(rank):
    tensor = torch.ones(2)
    dist.all_reduce(tensor, dist._make_nccl_premul_sum(torch.tensor([rank + 1.0])))
    assert tensor.tolist() == [6, 6]


@case
def sparse(rank):
    def of(rank):  # rank 0 has no entries, and rank 2 has one twice
        rows = [[], [1, 4], [4, 0, 4]][rank]
        return torch.sparse_coo_tensor(torch.tensor([rows], dtype=torch.int64), own(len(rows), 2, rank=rank), (5, 2))

    for async_op in (False, True):
        tensor = of(rank)
        work = dist.all_reduce(tensor, async_op=async_op)
        if async_op:
            assert work.get_future().wait()[0].is_sparse
        assert tensor.is_coalesced()
        assert torch.equal(tensor.to_dense(), sum(of(peer).to_dense() for peer in range(SIZE)))
    with raises(goshmem.MismatchError, "ranks 0,2 passed [5]", "rank 1 passed [6]"):
        dist.all_reduce(torch.ones(5 + rank % 2).to_sparse())
    with raises(goshmem.ArgumentError, "sparse_coo"):
        dist.broadcast(of(rank), 0)


@case
def objects(rank):
    things = [{"rank": peer, "text": "x" * 5000 * peer} for peer in range(SIZE)]
    gathered = [None] * SIZE
    dist.all_gather_object(gathered, things[rank])
    assert gathered == things
    gathered = [None] * SIZE if rank == 1 else None
    dist.gather_object(things[rank], gathered, 1)
    assert gathered == (things if rank == 1 else None)
    received = [None]
    dist.scatter_object_list(received, things if rank == 2 else None, 2)
    assert received == [things[rank]]
    dist.broadcast_object_list(received, 1)
    assert received == [things[1]]
    if rank == 0:
        dist.send_object_list(things, 2)
    elif rank == 2:
        received = [None] * SIZE
        assert dist.recv_object_list(received, 0) == 0
        assert received == things


@case
def any_source_and_tags(rank):
    if rank != 0:
        for work in [dist.isend(torch.tensor([10 * rank + tag]), 0, tag=tag) for tag in (1, 2)]:
            work.wait()
        return
    value = torch.tensor([0])
    for _ in range(SIZE - 1):
        source = dist.recv(value, tag=2)
        assert value.item() == 10 * source + 2
    for _ in range(SIZE - 1):
        work = dist.irecv(value, tag=1)
        work.wait()
        assert value.item() == 10 * work._source_rank() + 1


@case
def coalescing_manager(rank):
    for async_ops in (False, True):
        sums, gathered, parts = [own(2), own(3)], [torch.empty(SIZE * 2) for _ in range(2)], [torch.empty(2) for _ in range(2)]
        calls = [
            (sums, dist.all_reduce),
            (gathered, lambda output: dist.all_gather_into_tensor(output, own(2))),
            (parts, lambda output: dist.reduce_scatter_tensor(output, own(SIZE * 2))),
        ]
        for tensors, call in calls:
            with dist._coalescing_manager(device=torch.device("cpu") if async_ops else None, async_ops=async_ops) as manager:
                for tensor in tensors:
                    call(tensor)
            manager.wait()
        assert torch.equal(sums[1], total(3))
        assert torch.equal(gathered[1], torch.cat([own(2, rank=peer) for peer in range(SIZE)]))
        assert torch.equal(parts[1], total(SIZE, 2)[rank])


@case
def short_forms_of_the_groups_methods(rank):
    group = dist.group.WORLD
    tensor = own(2)
    group.allreduce(tensor, ReduceOp.MAX).wait()
    assert torch.equal(tensor, own(2, rank=2))
    tensor = own(2)
    group.reduce(tensor, 1, ReduceOp.SUM).wait()
    group.broadcast(tensor, root=1).wait()
    assert torch.equal(tensor, total(2))
    gathered = [torch.empty(2) for _ in range(SIZE)]
    group.allgather(gathered, own(2)).wait()
    group.scatter(tensor, gathered, 2).wait()
    assert torch.equal(tensor, own(2))
    group.barrier().wait()
    group.monitored_barrier(timedelta(seconds=60))
    assert (group.name(), group.rank(), group.size(), dist.get_backend()) == ("goshmem", rank, SIZE, "goshmem")
    if RELEASE >= (2, 14):
        whole = torch.empty(SIZE, 2)
        dist.gather_single(own(2), whole, 0)
        assert rank != 0 or torch.equal(whole, torch.stack(gathered))
        dist.monitored_barrier()


@case
def functional_collectives(rank):
    group = dist.group.WORLD
    summed = functional.all_reduce(own(4), "sum", group)
    several = functional.all_reduce_coalesced([own(2), own(3, dtype=torch.int64)], "max", group)
    gathered = functional.all_gather_tensor(own(2), 0, group)
    part = functional.reduce_scatter_tensor(own(SIZE * 2), "avg", 0, group)
    exchanged = functional.all_to_all_single(own(SIZE), None, None, group)
    gc.collect()  # only C++ holds their Work objects
    assert torch.equal(several[0], own(2, rank=2))
    assert torch.equal(several[1], own(3, dtype=torch.int64, rank=2))
    assert gathered.tolist() == [0, 1, 100, 101, 200, 201]
    assert torch.equal(part, own(SIZE, 2, rank=1)[rank])
    assert exchanged.tolist() == [rank, 100 + rank, 200 + rank]
    dist.all_reduce(summed)  # which is a wrapper without memory of its own
    assert torch.equal(summed, SIZE * total(4))
    with pytest.raises(RuntimeError, match="counts differ"):
        functional.all_reduce(own(4 + rank), "sum", group).wait()


@case
def futures_complete_without_a_wait(rank):
    def reduce_again(future):  # as PowerSGD's hook does
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    done = threading.Event()
    future = dist.all_reduce(own(4), async_op=True).get_future().then(reduce_again)
    future.add_done_callback(lambda _: done.set())
    assert done.wait(60)
    assert torch.equal(future.value(), SIZE * total(4))
    with pytest.raises(RuntimeError, match="counts differ"):
        dist.all_reduce(own(4 + rank), async_op=True).get_future().wait()


@case
def a_receive_does_not_delay_other_futures(rank):
    value = torch.zeros(1)
    received = dist.irecv(value, (rank - 1) % SIZE).get_future()
    dist.all_reduce(own(4), async_op=True).get_future().wait()
    dist.isend(torch.ones(1), (rank + 1) % SIZE).get_future().wait()
    assert received.wait()[0].item() == 1


@case
def a_wait_that_times_out_leaves_the_operation(rank):
    tensor = own(4)
    if rank == 0:
        work = dist.all_reduce(tensor, async_op=True)
        assert not work.is_completed()
        with raises(goshmem.TimedOutError, "all_reduce(float32[4], SUM) on rank 0", "0.01 seconds"):
            work.wait(timedelta(milliseconds=10))
        for peer in range(1, SIZE):
            dist.send(torch.zeros(1), peer)
    else:
        dist.recv(torch.zeros(1), 0)
        work = dist.all_reduce(tensor, async_op=True)
    work.wait()
    assert work.is_completed()
    assert torch.equal(work.result()[0], total(4))


@case
def dropped_works_keep_their_tensors(rank):
    count = 300_000
    gathered = torch.empty(SIZE, count)
    strided = own(4, 2)
    if rank != 0:
        dist.recv(torch.zeros(1), 0)
    dist.all_gather_into_tensor(gathered, own(count), async_op=True)
    dist.all_reduce(strided[:, 0], async_op=True)
    gc.collect()
    reuse = [torch.full((count,), -1.0) for _ in range(4)]
    if rank == 0:
        for peer in range(1, SIZE):
            dist.send(reuse[0][:1], peer)
    dist.barrier()
    assert torch.equal(gathered, torch.stack([own(count, rank=peer) for peer in range(SIZE)]))
    assert torch.equal(strided[:, 0], total(4, 2)[:, 0])


@case
def ended_works_release_their_tensors(rank):
    tensor = own(4)
    alive = weakref.ref(tensor)
    dist.all_reduce(tensor, async_op=True).wait()
    del tensor
    assert alive() is None


@case
def dropped_works_release_their_tensors(rank):
    unanswered = [weakref.ref(dist.irecv(torch.ones(1), (rank - 1) % SIZE, tag=7)) for _ in range(2)]
    for _ in range(3):
        tensor = own(4)
        alive = weakref.ref(tensor)
        dist.all_reduce(tensor, async_op=True)
        del tensor
        dist.barrier()
        assert alive() is None
    for _ in unanswered:
        dist.send(torch.ones(1), (rank + 1) % SIZE, tag=7)


@case
def an_unseen_error_is_a_warning(rank):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dist.all_reduce(own(4 + rank), async_op=True)
        kept = dist.all_reduce(own(14 + rank), async_op=True)
        seen = dist.all_reduce(own(24 + rank), async_op=True)
        dist.barrier()
        assert kept.is_completed() and not seen.is_success()
        del kept, seen
    texts = [str(warning.message) for warning in caught if warning.category is RuntimeWarning]
    assert len(texts) == 2
    for text, count in zip(texts, (4, 14), strict=True):
        assert f"all_reduce(float32[{count + rank}], SUM)" in text and "counts differ" in text


@case
def chained_collectives(rank):
    def reduce(tensor):
        return dist.all_reduce(tensor, async_op=True)

    def reduce_strided(tensor):
        return reduce(tensor.t())

    def reduce_coalesced(tensor):
        return dist.group.WORLD.allreduce_coalesced([tensor[0], tensor[1]])

    def reduce_blocking(tensor):
        dist.all_reduce(tensor)

    def exchange_in_place(tensor):  # equal rows, so that this only moves them
        return dist.all_to_all_single(tensor.view(-1), tensor.view(-1), async_op=True)

    starts = (reduce, reduce_strided, reduce_coalesced)
    for first in starts:
        for second in (*starts, reduce_blocking, exchange_in_place):
            tensor = torch.full((2, SIZE), rank + 1.0)
            if rank == 1:
                time.sleep(0.01)  # so that the others' first is still under way
            for work in filter(None, [first(tensor), second(tensor)][::-1]):
                work.wait()
            expected = 6 if second is exchange_in_place else 6 * SIZE
            assert tensor.unique().tolist() == [expected], (first.__name__, second.__name__)
    sparse = torch.ones(2).to_sparse()
    for work in [reduce(sparse), reduce(sparse)]:
        work.wait()
    assert sparse.to_dense().tolist() == [SIZE**2] * 2


@case
def collectives_on_other_columns_do_not_wait(rank):
    matrix = own(4, 3)
    if rank != 0:
        dist.recv(torch.zeros(1), 0)
    works = [dist.all_reduce(matrix[:, column], async_op=True) for column in range(3)]
    if rank == 0:
        for peer in range(1, SIZE):
            dist.send(torch.zeros(1), peer)
    for work in works:
        work.wait()
    assert torch.equal(matrix, total(4, 3))


@case
def a_future_that_cannot_be_fulfilled_fails_alone(rank):
    class Failing(torch.futures.Future):
        def set_result(self, result):
            if isinstance(result, list):
                raise MemoryError("no room for an event")
            super().set_result(result)

    if rank != 0:
        dist.recv(torch.zeros(1), 0)
    with mock.patch("goshmem.torch._work.Future", Failing):
        failing = dist.all_reduce(own(4), async_op=True).get_future()
    later = dist.all_reduce(own(4), async_op=True).get_future()
    if rank == 0:
        for peer in range(1, SIZE):
            dist.send(torch.zeros(1), peer)
    with pytest.raises(RuntimeError, match="no room for an event"):
        failing.wait()
    assert torch.equal(later.wait()[0], total(4))


@case
def sequence_numbers_and_options(rank):
    def observe(backend):
        group = dist.new_group(backend=backend, timeout=timedelta(seconds=50))
        before = group._get_sequence_number_for_group()
        dist.all_reduce(own(4), group=group)
        dist.broadcast(own(4), 0, group, async_op=True).wait()
        dist.barrier(group)
        options = group._get_backend(torch.device("cpu")).options
        assert options.backend == backend
        return before, group._get_sequence_number_for_group(), options._timeout

    assert observe("goshmem") == observe("gloo") == (0, 3, timedelta(seconds=50))


@case
def threads(rank):
    def reduce_often(group):
        for _ in range(50):
            assert_works(group)
        finished.append(group)

    finished = []
    groups = [dist.new_group(), *[dist.new_group()] * 2]  # two threads share one, with calls that match in any order
    threads = [threading.Thread(target=reduce_often, args=(group,)) for group in groups]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(finished) == 3


@case
def pytorchs_profiler_sees_the_calls(rank):
    with torch.autograd.profiler.profile() as profile:
        assert_works()
    assert "goshmem:all_reduce" in [event.name for event in profile.function_events]


def run_case(function):
    warnings.simplefilter("ignore", FutureWarning)
    function(dist.get_rank())
    assert_works()


@pytest.mark.parametrize("function", CASES)
def test_operation(job, function):
    job(SIZE).run(run_case, function)
