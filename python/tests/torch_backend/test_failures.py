"""Mistakes and failures are exceptions on every rank that they concern."""

import contextlib
import os
import signal
import threading
import warnings
from datetime import timedelta
from unittest import mock

import pytest
import ranks
import torch
import torch.distributed as dist
from backend_jobs import RELEASE, assert_works, raises, start
from torch.distributed import ReduceOp

import goshmem
from goshmem import _job

SHORT = timedelta(seconds=0.3)


def disagree(async_op):
    def expect(odd_call, usual_call, *phrases, odd_kind=goshmem.MismatchError, odd_phrases=None):
        is_odd = dist.get_rank() == 1
        kind, phrases = (odd_kind, odd_phrases or phrases) if is_odd else (goshmem.MismatchError, phrases)
        with raises(kind, f"on rank {dist.get_rank()} in the default group", *phrases):
            work = (odd_call if is_odd else usual_call)()
            work.wait()
        assert_works()

    def reducing(count=4, dtype=torch.float32, op=ReduceOp.SUM):
        return lambda: dist.all_reduce(torch.ones(count, dtype=dtype), op, async_op=async_op)

    def broadcasting(root):
        return lambda: dist.broadcast(torch.ones(4), root, async_op=async_op)

    def gathering(count):
        return lambda: dist.all_gather_into_tensor(torch.empty(count), torch.ones(2), async_op=async_op)

    def exchanging(received):
        return lambda: dist.all_to_all_single(torch.empty(sum(received)), torch.ones(3), received, [1, 1, 1], async_op=async_op)

    expect(reducing(5), reducing(), "all_reduce(float32[", "rank 1 passed 5", "ranks 0,2 passed 4")
    expect(reducing(500_000), reducing(), "rank 1 passed 500000")
    expect(reducing(0), reducing(), "rank 1 passed 0")
    expect(reducing(dtype=torch.int32), reducing(), "rank 1 passed int32", "ranks 0,2 passed float32")
    expect(reducing(op=ReduceOp.MAX), reducing(), "rank 1 passed max", "ranks 0,2 passed sum")
    expect(broadcasting(0), reducing(), "rank 1 called broadcast", "ranks 0,2 called all_reduce")
    expect(broadcasting(1), broadcasting(2), "root", "rank 1 passed 1")
    expect(exchanging([2, 1, 1]), exchanging([1, 1, 1]), "all_to_all_single(", "counts differ")

    refused = {"odd_kind": goshmem.ArgumentError}
    told = "rank 1 had its arguments refused"
    expect(gathering(5), gathering(6), told, odd_phrases=["the output has 5 elements"], **refused)
    expect(reducing(op=ReduceOp.BAND), reducing(), told, odd_phrases=["BAND", "is for integers"], **refused)
    with raises(goshmem.ArgumentError, "the output has 5 elements"):
        gathering(5)()
    assert_works()


@pytest.mark.parametrize("transport", ["mapped", "tcp"])
@pytest.mark.parametrize("async_op", [False, True])
def test_ranks_that_disagree(job, transport, async_op):
    job(3, transport).run(disagree, async_op)


def disagree_in_a_subgroup():
    group = dist.new_group([1, 2])
    if dist.get_rank() != 0:
        with raises(goshmem.MismatchError, "rank 1 passed 1", "rank 2 passed 2"):
            dist.all_reduce(torch.ones(dist.get_rank()), group=group)
        dist.destroy_process_group(group)
        with raises(goshmem.ArgumentError, "destroyed"):
            group.allreduce([torch.ones(1)])
    assert_works()


def receive_another_size():
    group = dist.new_group([1, 2])
    cases = [(torch.ones(3), "3"), (torch.ones(5), "5"), (torch.ones(900_000), "900000"), (torch.ones(4, dtype=torch.int32), "int32")]
    for receive in (dist.recv, lambda *arguments: dist.irecv(*arguments).wait()):
        for sent, value in cases:
            if dist.get_rank() == 1:
                # A short message is on its way before there is a receive to compare it with.
                with raises(goshmem.MismatchError, "send(", value) if len(sent) > 5 else contextlib.nullcontext():
                    dist.send(sent, 2, group)
            elif dist.get_rank() == 2:
                with raises(goshmem.MismatchError, "recv(float32[4], from rank 1, tag 0) on rank 2", value):
                    receive(torch.ones(4), 1, group)
    with raises(goshmem.ArgumentError, "tag 4294967296"):
        dist.isend(torch.ones(1), 0, tag=2**32)
    assert_works()


@pytest.mark.parametrize("function", [disagree_in_a_subgroup, receive_another_size])
def test_mistakes_in_a_subgroup(job, function):
    job(3).run(function)


def time_out():
    calls = [
        lambda group: dist.all_reduce(torch.ones(1), group=group),
        lambda group: dist.recv(torch.ones(1), 1, group),
        lambda group: dist.barrier(group, async_op=True).wait(),
    ]
    groups = []
    for _ in calls:
        dist.barrier()
        groups.append(dist.new_group())
        groups[-1].set_timeout(SHORT)
    rank = dist.get_rank()
    if rank == 0:
        dist.recv(torch.ones(1), 1)
        # The report of a stuck job says what each rank does.
        with raises(goshmem.TimedOutError, "all_reduce(", "0.3", "ranks 1-2 have not arrived", "rank 1: in recv"):
            calls[0](groups[0])
        dist.send(torch.ones(1), 1)
    elif rank == 1:
        dist.send(torch.ones(1), 0)
        dist.recv(torch.ones(1), 0)
    else:
        for call, group in zip(calls[1:], groups[1:], strict=True):
            with raises(goshmem.TimedOutError, "0.3"):
                call(group)
    assert_works()
    for group in groups:
        dist.destroy_process_group(group)


def test_a_groups_time_out(job):
    job(3).run(time_out)


def stay_away():
    start()
    hasty = dist.new_group([dist.get_rank()], SHORT, use_local_synchronization=True)
    assert_works(hasty)
    patient = dist.new_group([0, 1])
    if dist.get_rank() == 0:
        with raises(goshmem.TimedOutError, "rank 1 has not arrived"):
            patient.monitored_barrier(SHORT)
        with raises(goshmem.TimedOutError, "new_group on rank 0"):
            dist.new_group([0, 1], SHORT, use_local_synchronization=True)
    assert_works()
    dist.destroy_process_group()


def test_a_rank_that_stays_away():
    ranks.run(2, stay_away)


def survive(path):
    rank, size = ranks.rank_and_size()
    store = dist.FileStore(path, -1)
    start(store=store, rank=rank, world_size=size)
    received = dist.irecv(torch.ones(1), 2) if rank == 0 else None
    dist.barrier()
    if rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    with raises(goshmem.PEFailedError, "rank 2"):
        dist.all_reduce(torch.ones(100_000), async_op=rank == 1).wait()
    if received:
        with pytest.raises(RuntimeError, match="rank 2"):
            received.get_future().wait()
    dist.destroy_process_group()
    os.environ["WORLD_SIZE"] = "2"
    start(store=store, rank=rank, world_size=2)
    assert_works()
    dist.destroy_process_group()


@pytest.mark.parametrize("transport", ["mapped", "tcp"])
def test_the_survivors_of_a_dead_rank_start_again(tmp_path, transport):
    results = ranks.run(3, survive, str(tmp_path / "store"), env=ranks.TRANSPORTS[transport], may_die=[2])
    assert results[:2] == [None, None]
    assert results[2].status == -signal.SIGKILL


def leave_early():
    rank, _ = start()
    if rank == 0:
        with raises(goshmem.Error, "rank 1"):
            dist.barrier()
        with raises(goshmem.Error, "barrier() on rank 0"):
            dist.barrier()
        with raises(goshmem.PEFailedError, "rank 1"):
            dist.recv(torch.ones(1), 1)
    dist.destroy_process_group()


def test_a_rank_that_destroys_the_group_early():
    ranks.run(2, leave_early)


def leave_with_work_under_way():
    rank, _ = start()
    tensor = torch.ones(500_000)
    if rank == 0:
        dist.recv(torch.ones(1), 1)
        dist.all_reduce(tensor)
    else:
        dist.all_reduce(tensor, async_op=True)
        dist.send(torch.ones(1), 0)
    dist.destroy_process_group()
    assert tensor.unique().tolist() == [2]


def test_destroying_finishes_the_collectives_under_way():
    ranks.run(2, leave_with_work_under_way)


def outlast(path):
    rank, size = ranks.rank_and_size()
    store = dist.FileStore(path, -1)
    start(store=store, rank=rank, world_size=size)
    dist.barrier()
    dist.group.WORLD.set_timeout(SHORT)
    if rank == 2:
        store.wait(["done"])
        return
    with raises(goshmem.TimedOutError):
        dist.barrier()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # of the first to give up on rank 2
        dist.destroy_process_group()
    os.environ["WORLD_SIZE"] = "2"
    start(store=store, rank=rank, world_size=2)
    assert_works()
    dist.destroy_process_group()
    store.set("done", "")


@pytest.mark.parametrize("kind", ["mapped", "tcp", "profiled"])
def test_starting_again_without_a_rank_that_hangs(tmp_path, kind):
    env = {"SHMEM_PROFILE": str(tmp_path / "profile")} if kind == "profiled" else ranks.TRANSPORTS[kind]
    ranks.run(3, outlast, str(tmp_path / "store"), env=env)


def abort_from_a_watchdog(path):
    def expect_abort(blocked, group):
        watchdog = threading.Timer(0.1, abort, [group])
        watchdog.start()
        with pytest.raises((goshmem.CancelledError, ValueError)) as caught:  # PyTorch's logger may find the group gone
            blocked()
        assert any(isinstance(error, goshmem.CancelledError) for error in (caught.value, caught.value.__context__))
        watchdog.join()

    def abort(group):
        if RELEASE >= (2, 7):
            dist.distributed_c10d._abort_process_group(group)
        else:  # where that function serves NCCL alone
            group.abort()

    rank, size = ranks.rank_and_size()
    store = dist.FileStore(path, -1)
    start(timedelta(days=1), store=store, rank=rank, world_size=size)
    reducing, receiving = (dist.new_group(timeout=timedelta(days=1)) for _ in range(2))
    if rank == 1:
        store.wait(["subgroups aborted"])
        assert_works()
        store.wait(["done"])
        return
    bystander = torch.ones(1)
    work = dist.all_reduce(bystander, async_op=True)
    expect_abort(lambda: dist.all_reduce(torch.ones(100_000), group=reducing), reducing)
    expect_abort(lambda: dist.recv(torch.ones(1), 1, receiving), receiving)
    store.set("subgroups aborted", "")
    work.wait()
    assert bystander.item() == 3
    expect_abort(dist.barrier, dist.group.WORLD)
    assert RELEASE < (2, 7) or not _job.running()
    store.set("done", "")


@pytest.mark.parametrize("transport", ["mapped", "tcp"])
def test_aborting_ends_another_threads_call(tmp_path, transport):
    ranks.run(2, abort_from_a_watchdog, str(tmp_path / "store"), env=ranks.TRANSPORTS[transport])


def meet_and_never_join(path):
    rank, size = ranks.rank_and_size()
    store = dist.FileStore(path, -1)
    options = {"store": store, "rank": rank, "world_size": size, "timeout": timedelta(seconds=1)}
    store.set(f"here {rank}", "")
    store.wait([f"here {1 - rank}"])
    if rank == 1:
        with mock.patch.object(_job, "join_unique_id", side_effect=ZeroDivisionError), pytest.raises(ZeroDivisionError):
            dist.init_process_group("goshmem", **options)
    else:
        with raises(goshmem.TimedOutError, "init_process_group on rank 0", "did not connect within 1 seconds"):
            dist.init_process_group("goshmem", **options)
    dist.distributed_c10d._world.group_count = 0
    start(store=store, rank=rank, world_size=size)
    assert_works()
    dist.destroy_process_group()


def test_the_time_out_covers_the_jobs_start(tmp_path):
    ranks.run(2, meet_and_never_join, str(tmp_path / "store"), env={"SHMEM_BOOTSTRAP_TIMEOUT": "0"})


def interrupt():
    rank, _ = start()
    group = dist.new_group()
    if rank == 0:
        future = dist.barrier(async_op=True).get_future()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # as Jupyter does for each cell
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            dist.barrier(group)
        dist.send(torch.ones(1), 1)
        future.wait()
    else:
        dist.recv(torch.ones(1), 0)
        dist.barrier()
    assert_works()
    dist.destroy_process_group()


def test_ctrl_c_ends_only_the_wait():
    ranks.run(2, interrupt)


def outlast_a_stop(path, async_op):
    rank, size = ranks.rank_and_size()
    store = dist.FileStore(path, -1)
    start(timedelta(days=1), store=store, rank=rank, world_size=size)
    group = dist.new_group(timeout=timedelta(days=1))
    tensor = torch.zeros(1 << 22)
    if rank == 1:
        store.set("pid", str(os.getpid()))
        with raises(goshmem.Error):
            while True:
                dist.all_reduce(tensor, group=group)
    else:
        stopped = int(store.get("pid"))
        dist.all_reduce(tensor, group=group)
        group._team.set_timeout(SHORT.total_seconds())
        threading.Timer(0.05, os.kill, [stopped, signal.SIGSTOP]).start()
        try:
            with raises(goshmem.TimedOutError, "time-out of 0.3 seconds"):
                while True:
                    if work := dist.all_reduce(tensor, group=group, async_op=async_op):
                        work.wait()
        finally:
            os.kill(stopped, signal.SIGCONT)
    assert_works()
    dist.destroy_process_group()


@pytest.mark.parametrize("async_op", [False, True])
def test_a_rank_that_is_stopped_in_a_transfer_times_out(tmp_path, async_op):
    ranks.run(2, outlast_a_stop, str(tmp_path / "store"), async_op, env=ranks.TRANSPORTS["tcp"])
