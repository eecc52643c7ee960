"""A PE is a guest in the interpreter, and its end does not end the others."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import pytest
import ranks

from goshmem import PEFailedError, _constants, _job
from goshmem._library import call, call_for_result, lib

fork = multiprocessing.get_context("fork")


def join_alone():
    _job.acquire(lambda: _job.join_unique_id(_job.new_unique_id("localhost"), 0, 1))
    ranks.assert_job()


def signal_state():
    """Leaves out the signals from 32 on, some of which glibc takes when the first thread starts."""
    with open("/proc/thread-self/status") as status:
        fields = dict(line.split(":", 1) for line in status)
    return {name: int(fields[name], 16) % 2**31 for name in ("SigBlk", "SigIgn", "SigCgt")}


def read_mappings():
    with open("/proc/self/maps") as maps:
        return maps.read()


def read_environment_of_child():
    return subprocess.run(["env"], check=True, capture_output=True, text=True).stdout


def compare_interpreter():
    signals = signal_state()
    environment = read_environment_of_child()
    join_alone()
    assert signal_state() == signals
    assert read_environment_of_child() == environment
    assert "shmem-globals" not in read_mappings()
    with fork.Pool(2) as pool:
        assert pool.map(abs, [-1, -2, -3]) == [1, 2, 3]
    call_for_result(lib.shmem_barrier_all)
    _job.release()


def test_interpreter_is_left_as_it_was():
    ranks.run(1, compare_interpreter)


def test_loading_into_a_single_thread_moves_nothing():
    script = """
import os
from goshmem._library import lib
assert len(os.listdir("/proc/self/task")) == 1
lib.shmem_my_pe
print(open("/proc/self/maps").read())
"""
    mappings = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert "libshmem.so" in mappings
    assert "shmem-globals" not in mappings


def end_first_rank(rank, ids, ending):
    """Rank 0 ends while a worker of its own lives on. Ranks 1 and 2 then use a team without it."""
    os.environ.update(RANK=str(rank), WORLD_SIZE="3")
    if rank == 0:
        unique_id = _job.new_unique_id("localhost")
        ids.put(unique_id)
        ids.put(unique_id)
    else:
        unique_id = ids.get()
    _job.acquire(lambda: _job.join_unique_id(unique_id, rank, 3))
    ranks.assert_job()
    rest = ctypes.c_void_p()
    call(lib.shmem_team_split_strided, _constants.TEAM_WORLD, 1, 1, 2, None, 0, ctypes.byref(rest))
    if rank == 0:
        if os.fork() == 0:
            ids.get()
            os._exit(0)
        ending()
        return
    with pytest.raises(PEFailedError, match="PE 0 has exited" if ending is succeed else "PE 0 has died"):
        call_for_result(lib.shmem_barrier_all)
    if ending is succeed:
        time.sleep(0.3 * (rank - 1))  # a death would have failed the other's wait by then
        call_for_result(lib.shmem_team_destroy, rest)


def succeed():
    pass


def fail():
    sys.exit(3)


def be_killed():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(("ending", "status"), [(succeed, 0), (fail, 3), (be_killed, -signal.SIGKILL)])
def test_end_of_a_multiprocessing_rank(ending, status):
    ids = fork.SimpleQueue()
    processes = [fork.Process(target=end_first_rank, args=(rank, ids, ending)) for rank in range(3)]
    for process in processes:
        process.start()
    for process in processes[1:]:
        process.join(ranks.LIMIT_SECONDS)
    ids.put("the worker may end")
    processes[0].join(ranks.LIMIT_SECONDS)
    statuses = [process.exitcode for process in processes]
    for process in processes:
        process.kill()
    assert statuses == [status, 0, 0]
