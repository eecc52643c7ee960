"""Whole programs, in interpreters of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import ranks

from goshmem._library import PREFIX

SHMEMRUN = [Path(PREFIX) / "bin" / "shmemrun", "-np", "2"]

RING = """
import goshmem
goshmem.init()
word = goshmem.zeros(1, "int64")
goshmem.atomic_set(word, goshmem.n_pes(), (goshmem.my_pe() + 1) % goshmem.n_pes())
goshmem.barrier_all()
print(f"PE {goshmem.my_pe()} of {memoryview(word)[0]}")
"""


def run(launcher, program, status=0, **env):
    command = [*launcher, sys.executable, "-c", program]
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=ranks.LIMIT_SECONDS)
    assert result.returncode == status, result.stderr
    return sorted(result.stdout.splitlines()), result.stderr


def test_importing_loads_and_starts_nothing():
    program = """
import os, sys
from goshmem import *
print(sorted({"numpy", "torch"} & set(sys.modules)), len(os.listdir("/proc/self/task")), "libshmem" in open("/proc/self/maps").read())
"""
    assert run([], program) == (["[] 1 False"], "")


def test_a_process_with_no_launcher_is_alone():
    assert run([], RING) == (["PE 0 of 1"], "")


def test_a_profile_under_shmemrun(tmp_path):
    lines, summary = run([*SHMEMRUN, "--profile", tmp_path], RING)
    assert lines == ["PE 0 of 2", "PE 1 of 2"]
    assert "shmem_barrier_all" in summary
    assert "shmem_int64_atomic_set" in json.dumps(json.loads((tmp_path / "profile.json").read_text()))


def test_a_stuck_job_reports_with_a_traceback():
    program = RING + "import time; goshmem.signal_wait(word, 5) if goshmem.my_pe() == 0 else time.sleep(60)"
    _, report = run(SHMEMRUN, program, status=1, SHMEM_TIMEOUT="1")
    assert "goshmem.TimedOutError" in report
    assert "line 8, in <module>" in report
    assert "PE 0: in shmem_signal_wait_until" in report
    assert "PE 1: in application code" in report


def test_an_exception_ends_the_job():
    _, report = run(SHMEMRUN, RING + "goshmem.signal_wait(word, 5) if goshmem.my_pe() == 0 else 1 / 0", status=1)
    assert "ZeroDivisionError" in report


def test_global_exit():
    lines, _ = run(SHMEMRUN, RING + "goshmem.signal_wait(word, 5) if goshmem.my_pe() == 0 else goshmem.global_exit(7)", status=7)
    assert "PE 1 of 2" in lines


@pytest.mark.parametrize("ending", ["", "goshmem.finalize()"])
def test_views_and_requests_last_to_the_interpreters_end(ending):
    program = f"""{RING}
import numpy, os
class Reader:
    def __del__(self, write=os.write):
        write(1, b"%d at exit\\n" % self.view[0])
cycle = Reader()
cycle.view, cycle.itself = numpy.from_dlpack(word), cycle
capsule = word.__dlpack__()
goshmem.recv_nb(bytearray(1))
del word
{ending}
"""
    lines, errors = run(SHMEMRUN, program)
    assert lines == ["2 at exit"] * 2 + ["PE 0 of 2", "PE 1 of 2"]
    assert errors.count("dropped with its error unseen. CancelledError") == 2 if ending else errors == ""


def test_mpi4py():
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    program = """
import sys, goshmem
from mpi4py import MPI
rank = MPI.COMM_WORLD.rank
goshmem.init()
whole = goshmem.my_pe(), goshmem.n_pes()
goshmem.finalize()
goshmem.init(mpi_comm=MPI.COMM_WORLD.Split(color=rank // 2, key=-rank))
goshmem.barrier_all()
sys.stdout.write(f"{rank} {whole} {goshmem.my_pe()} {goshmem.n_pes()}\\n")
goshmem.finalize()
"""
    lines, _ = run([mpiexec, "-n", "3"], program, SHMEM_UID_SOCK_IFNAME="lo", UCX_NET_DEVICES="lo", UCX_TLS="self,posix")
    assert lines == ["0 (0, 3) 1 2", "1 (1, 3) 0 2", "2 (2, 3) 0 1"]
