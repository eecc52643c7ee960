"""How a job starts and ends, and what it does to the process."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ranks
from shared_job import refused

import goshmem
from goshmem import _job

torch = pytest.importorskip("torch")
dist = pytest.importorskip("torch.distributed")
backend = pytest.importorskip("goshmem.torch")

ones = np.ones(1)


@pytest.fixture(scope="module")
def two():
    """Ranks in which each test starts and ends its own jobs."""
    with ranks.Ranks(2) as started:
        yield started


def count_pes():
    count = np.ones(1)
    goshmem.reduce(goshmem.TEAM_WORLD, count, count)
    return int(count[0])


def before_and_between_jobs():
    for routine, arguments in [(goshmem.my_pe, ()), (goshmem.zeros, (1,)), (goshmem.put, (ones, ones, 0)), (goshmem.finalize, ())]:
        with refused(f"{routine.__name__}: no job is running"):
            routine(*arguments)
    for keywords, text in [
        ({"uid": b"x" * 128}, "needs the bytes of get_unique_id() as uid, and rank and nranks"),
        ({"uid": b"x", "rank": 0, "nranks": 1}, "the unique id has 1 bytes"),
        ({"uid": b"x" * 128, "rank": 0, "nranks": 1}, "shmemx_init_flags"),
        ({"uid": b"x" * 128, "rank": 2, "nranks": 2}, "rank is 2, outside 0..1"),
        ({"rank": 0, "mpi_comm": object()}, "no one way to start"),
        ({"mpi_comm": object()}, "Pass an intracommunicator"),
        ({"initializer_method": "mpi"}, "no one way to start"),
        ({"initializer_method": "torch"}, "torch.distributed is not initialised"),
        ({"initializer_method": "pmi"}, "initializer_method is 'pmi'"),
        ({"device": "gpu"}, "the device is 'gpu'"),
    ]:
        with refused(text):
            goshmem.init(**keywords)
    assert not goshmem.is_initialized()


def test_mistakes_without_a_job(two):
    two.run(before_and_between_jobs)


def start_in_reverse(uid):
    rank, size = ranks.rank_and_size()
    goshmem.init(uid=uid, rank=size - 1 - rank, nranks=size)
    with refused("already"):
        goshmem.init(uid=uid, rank=rank, nranks=size)
    goshmem.init()
    goshmem.finalize()
    result = goshmem.my_pe(), count_pes()
    goshmem.finalize()
    assert not goshmem.is_initialized()
    return result


def test_a_start_by_unique_id(two):
    uid, _ = two.run(goshmem.get_unique_id, "localhost")
    assert two.run(start_in_reverse, uid) == [(1, 2), (0, 2)]


def init_process_group(name, path):
    rank, size = ranks.rank_and_size()
    dist.init_process_group(name, store=dist.FileStore(str(path), size), rank=size - 1 - rank, world_size=size)


def join_gloo(path):
    init_process_group("gloo", path)
    for _ in range(2):
        goshmem.init()
        assert (goshmem.my_pe(), count_pes()) == (dist.get_rank(), 2)
        goshmem.finalize()
    dist.destroy_process_group()


def test_joining_a_job_of_gloo(two, tmp_path):
    two.run(join_gloo, tmp_path / "store")


def share_with_the_backend(path, package_starts, package_ends):
    backend.register()
    if package_starts:
        goshmem.init()
    init_process_group("goshmem", path)
    if not package_starts:
        with refused("the job is torch.distributed's"):
            goshmem.finalize()
        goshmem.init()
    tensor = goshmem.tensor(3).fill_(1)
    dist.all_reduce(tensor)
    if package_ends:
        dist.destroy_process_group()
        assert count_pes() == 2
        goshmem.finalize()
    else:
        goshmem.finalize()
        dist.barrier()
        dist.destroy_process_group()
    assert not goshmem.is_initialized()
    assert tensor.tolist() == [2] * 3


@pytest.mark.parametrize("package_starts", [False, True])
@pytest.mark.parametrize("package_ends", [False, True])
def test_the_backend_shares_the_job(two, tmp_path, package_starts, package_ends):
    two.run(share_with_the_backend, tmp_path / "store", package_starts, package_ends)


def heap_mappings():
    with open("/proc/self/maps") as maps:
        return maps.read().count("shmem-heap")


def in_child(function):
    """Tells whether a function succeeds in a forked child."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode == 0


def outlive_the_job():
    goshmem.init()
    ranks.assert_job()
    me = goshmem.my_pe()
    array = goshmem.zeros(100_000, "int64")
    array[:] = me + 1
    own = torch.from_dlpack(array)[-2:]
    peers = np.asarray(goshmem.get_peer_array(array, 1 - me))
    team = goshmem.team_split_strided(goshmem.TEAM_WORLD, 0, 1, 2)
    request = goshmem.recv_nb(bytearray(1))
    del array
    goshmem.finalize()
    with pytest.raises(goshmem.CancelledError):
        request.wait()

    goshmem.init()
    goshmem.zeros(100_000, "int64")[:] = -1
    goshmem.barrier_all()
    assert own.tolist() == [me + 1] * 2
    assert (peers == 2 - me).all()
    assert in_child(own.tolist)
    with refused("not in this job's symmetric memory"):
        goshmem.put(own, own, 0)
    with refused("from an earlier job"):
        goshmem.sync(team)
    goshmem.finalize()
    return own, peers


def outlive_the_job_and_go():
    own, peers = outlive_the_job()
    assert heap_mappings() > 0
    del own, peers
    goshmem.init()
    goshmem.finalize()
    assert heap_mappings() == 0


def test_views_outlive_their_job():
    ranks.run(2, outlive_the_job_and_go)


def finalize_too_early():
    goshmem.init()
    ranks.assert_job()
    array = goshmem.zeros(1)
    with pytest.raises(goshmem.MismatchError):
        goshmem.finalize() if goshmem.my_pe() else goshmem.barrier_all()
    goshmem.put(array, np.ones(1, "float32"), 1 - goshmem.my_pe())
    goshmem.finalize()
    assert array.tolist() == [1]


def test_a_finalize_that_does_not_match_leaves_the_job_running(two):
    two.run(finalize_too_early)


def fork_children():
    goshmem.init()
    ranks.assert_job()
    tensor = goshmem.tensor(4).copy_(torch.arange(4))
    request = goshmem.recv_nb(bytearray(1))

    def call_the_library():
        assert not goshmem.is_initialized()
        for routine in (goshmem.my_pe, goshmem.init, goshmem.finalize, goshmem.barrier_all, goshmem.get_unique_id, request.wait):
            with refused("forked from a PE"):
                routine()
        tensor.zero_()

    assert in_child(call_the_library)
    loader = torch.utils.data.DataLoader(tensor, batch_size=2, num_workers=1, multiprocessing_context="fork")
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]
    assert count_pes() == 2
    goshmem.finalize()


def test_forked_children_read_but_do_not_call(two):
    two.run(fork_children)


def press_ctrl_c_until(done, delay):
    """A press in the instant between Python and the library cancels nothing, so it is repeated."""
    while not done.wait(delay):
        os.kill(os.getpid(), signal.SIGINT)
        done.wait(5)


def interrupt(wait, delay=0.03):
    done = threading.Event()
    presser = threading.Thread(target=press_ctrl_c_until, args=(done, delay))
    with pytest.raises(KeyboardInterrupt):
        presser.start()
        wait()
    done.set()
    presser.join()


def interrupt_waits():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    goshmem.init()
    ranks.assert_job()
    word = goshmem.zeros(1, "int64")
    team = goshmem.team_create(goshmem.TEAM_WORLD, [0, 1])
    request = goshmem.recv_nb(bytearray(1), tag=1)
    waits = [lambda: goshmem.signal_wait(word, 1), lambda: goshmem.wait_until(word, 1), lambda: goshmem.recv(word, tag=2), request.wait]
    for wait in waits:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # as asyncio and Jupyter do
        interrupt(wait)
        goshmem.fence()  # which would raise an error that the wait had left behind
    goshmem.barrier_all()  # or the message might end the other PE's last wait
    goshmem.send(b"x", 1 - goshmem.my_pe(), 1)
    assert request.wait().size == 1
    if goshmem.my_pe() == 0:
        interrupt(lambda: goshmem.sync(team))
        goshmem.fence()
    goshmem.finalize()


def test_ctrl_c_interrupts_waits(two):
    two.run(interrupt_waits)


def interrupt_anywhere():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    goshmem.init()
    ranks.assert_job()
    array = goshmem.zeros((2, 2))
    me = goshmem.my_pe()
    requests = []

    def poll():
        while True:
            for request in requests[-3:]:
                torch.from_dlpack(array[:, 0])
                request.done()

    for turn in range(40):
        requests.append(goshmem.recv_nb(bytearray(1), me, turn))
        goshmem.send_nb(b"x", me, turn)
        interrupt(poll, delay=0.001)
    with ThreadPoolExecutor(1) as other_thread:
        assert [status.tag for status in other_thread.map(goshmem.Request.wait, requests)] == list(range(40))
    goshmem.finalize()


def test_ctrl_c_spoils_no_request(two):
    two.run(interrupt_anywhere)


def wait_with_a_handler():
    goshmem.init()
    ranks.assert_job()
    word = goshmem.zeros(1, "int64")
    handled = []
    previous = signal.signal(signal.SIGINT, lambda *_: handled.append(True))

    def press_and_then_signal():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.05)  # in which a cancellation would end the wait
        goshmem.atomic_set(word, 1, goshmem.my_pe())

    ender = threading.Timer(0.02, press_and_then_signal)
    ender.start()
    assert goshmem.signal_wait(word, 1) == 1
    ender.join()
    signal.signal(signal.SIGINT, previous)
    assert handled
    goshmem.finalize()


def test_a_programs_own_handler_cancels_nothing(two):
    two.run(wait_with_a_handler)


def lose_a_pe(uid):
    rank, size = ranks.rank_and_size()
    goshmem.init(uid=uid, rank=rank, nranks=size)
    ranks.assert_job()
    word = goshmem.zeros(1, "int64")
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with refused("PE 1", goshmem.PEFailedError):
        goshmem.signal_wait(word, 1)
    goshmem.finalize()
    assert not goshmem.is_initialized()
    goshmem.init(uid=goshmem.get_unique_id("localhost"), rank=0, nranks=1)
    goshmem.finalize()
    return word.tolist()


def test_a_dead_pe_is_an_exception():
    with ranks.Ranks(2) as started:
        uid, _ = started.run(goshmem.get_unique_id, "localhost")
        assert started.run(lose_a_pe, uid, may_die=[1])[0] == [0]


def start(uid):
    rank, size = ranks.rank_and_size()
    goshmem.init(uid=uid, rank=rank, nranks=size) if uid else goshmem.init()
    ranks.assert_job()
    return rank


def work_late(uid):
    me = start(uid)
    word = goshmem.zeros(1, "int64")
    whole, column = np.ones(4), np.ones((4, 2))[:, 0]
    time.sleep(0.05 * me)
    sums = [goshmem.reduce_nb(goshmem.TEAM_WORLD, array, array) for array in (whole, column)]
    unanswered = goshmem.recv_nb(bytearray(1))
    numbers = np.ones(1 + me)
    goshmem.reduce_nb(goshmem.TEAM_WORLD, numbers, numbers)
    time.sleep(0.05 * me)
    goshmem.put_nbi(word, np.array([7]), 1 - me)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        goshmem.finalize()
    assert word.tolist() == [7]
    assert [request.error() for request in sums] == [None, None]
    assert whole.tolist() == column.tolist() == [2] * 4
    assert isinstance(unanswered.error(), goshmem.CancelledError)
    assert ["MismatchError" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("by_id", [False, True])
def test_finalize_completes_puts_and_the_worlds_requests(two, by_id):
    uid = two.run(goshmem.get_unique_id, "localhost")[0] if by_id else None
    two.run(work_late, uid)


def leave_in_turn(uid):
    me = start(uid)
    word = goshmem.zeros(1, "int64")
    if me == 0:
        _job.release()  # as destroy_process_group does
        return None
    if me == 2:
        with refused("PE 0", goshmem.PEFailedError):
            goshmem.recv(bytearray(1), 0)
        time.sleep(0.1)
        goshmem.put(word, np.array([7]), 1)
    goshmem.finalize()
    return word.tolist()


@pytest.mark.parametrize("transport", ranks.TRANSPORTS)
def test_finalize_waits_for_those_that_have_not_left(transport):
    with ranks.Ranks(3, ranks.TRANSPORTS[transport]) as started:
        uid = started.run(goshmem.get_unique_id, "localhost")[0]
        assert started.run(leave_in_turn, uid) == [None, [7], [0]]


def die_during_finalize(uid):
    if start(uid) == 0:
        time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
    goshmem.finalize()
    return goshmem.is_initialized()


def test_a_death_ends_the_wait_in_finalize():
    with ranks.Ranks(2) as started:
        uid, _ = started.run(goshmem.get_unique_id, "localhost")
        assert started.run(die_during_finalize, uid, may_die=[0])[1] is False


def finalize_alone(uid):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if start(uid) == 0:
        interrupt(goshmem.finalize)
    return goshmem.is_initialized()


def finalize_if_running():
    if goshmem.is_initialized():
        goshmem.finalize()


def test_ctrl_c_ends_the_wait_in_finalize(two):
    uid, _ = two.run(goshmem.get_unique_id, "localhost")
    assert two.run(finalize_alone, uid) == [False, True]
    two.run(finalize_if_running)
