"""The lives of groups and of the job behind them."""

import importlib.metadata
import json
import os
import subprocess
import sys
from datetime import timedelta
from unittest import mock

import pytest
import ranks
import torch
import torch.distributed as dist
from backend_jobs import LIMIT, RELEASE, assert_works, raises, start

import goshmem
from goshmem import _job


def initialise_again(path):
    rank, size = ranks.rank_and_size()
    store = dist.FileStore(path, -1)
    if rank == 1:  # a failed attempt leaves its keys in the store
        with raises(goshmem.TimedOutError, "init_process_group on rank 0", "ranks 1,2 did not come"):
            dist.init_process_group("goshmem", store=store, rank=0, world_size=size, timeout=timedelta(seconds=0.05))
        dist.distributed_c10d._world.group_count = 0
        store.set("failed", "")
    store.wait(["failed"])
    for options in [{"store": store, "rank": rank, "world_size": size}] * 2 + [{}]:
        start(**options)
        group = dist.new_group()
        assert_works(group)
        unanswered = dist.irecv(torch.ones(1), (rank + 1) % size)
        dist.destroy_process_group()
        assert not _job.running()
        with raises(goshmem.Error, "recv("):
            unanswered.wait()


def test_initialising_again(tmp_path):
    ranks.run(3, initialise_again, str(tmp_path / "store"))


def start_on_two_networks():
    """Returns the hosts for which rank 0 has made ids. SHMEM_UID_SOCK_IFNAME keeps them on loopback all the same."""
    hosts = []
    rank, size = ranks.rank_and_size()
    store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]), size, rank == 0)
    for address, network in [("127.0.0.1", "one"), ("127.0.1.1", str(rank)), ("localhost", str(rank)), ("first.test", str(rank))]:
        os.environ["MASTER_ADDR"] = address
        with (
            mock.patch("goshmem.torch._membership._network", return_value=network),
            mock.patch.object(_job, "new_unique_id", wraps=_job.new_unique_id) as new_unique_id,
        ):
            start(store=store, rank=rank, world_size=size)
        hosts += [call.args[0] for call in new_unique_id.call_args_list]
        assert_works()
        dist.destroy_process_group()
    return hosts


def test_only_a_job_on_one_network_gets_a_local_id():
    assert ranks.run(2, start_on_two_networks) == [["localhost", None, None, "first.test"], []]


def subgroups():
    rank = dist.get_rank()
    for _ in range(20):
        group = dist.new_group([0, 2])
        if rank == 0:
            assert_works(group)
            dist.destroy_process_group(group)
            dist.send(torch.ones(1), 2)
        elif rank == 2:
            assert_works(group)
            dist.recv(torch.ones(1), 0)  # which comes only if rank 0 has not waited for this rank
            dist.destroy_process_group(group)
    if RELEASE >= (2, 14):
        group = dist.new_group([2, 0, 1], sort_ranks=False)
        gathered = torch.empty(3)
        dist.all_gather_single(gathered, torch.tensor([float(rank)]), group)
        assert gathered.tolist() == [2, 0, 1]
        dist.destroy_process_group(group)


def test_subgroups(job):
    job(3).run(subgroups)


def under_gloo(path):
    rank, size = ranks.rank_and_size()
    dist.init_process_group("gloo", f"file://{path}1", LIMIT, size, rank)
    pair = dist.new_group([1, 2], LIMIT, "goshmem")
    if rank != 0:
        assert_works(pair)
        with raises(goshmem.MismatchError, "rank 1 passed 1", "rank 2 passed 2"):  # which are PEs 0 and 1
            dist.all_reduce(torch.ones(rank), group=pair)
        dist.destroy_process_group(pair)
    with raises(goshmem.ArgumentError, f"new_group on rank {rank}", "rank 0 in none", "ranks 1,2 in one job"):
        dist.new_group(backend="goshmem", timeout=LIMIT)
    dist.destroy_process_group()

    dist.init_process_group("gloo", f"file://{path}2", LIMIT, size, rank)
    everyone = dist.new_group(backend="goshmem", timeout=LIMIT)
    ranks.assert_job()
    assert_works(everyone)
    dist.destroy_process_group(everyone)
    for members in ([0, 1], [0, 2]):
        pair = dist.new_group(members, LIMIT, "goshmem")
        if rank in members:
            assert_works(pair)
    dist.barrier()
    dist.destroy_process_group()


def test_subgroups_of_a_gloo_job(tmp_path):
    ranks.run(3, under_gloo, str(tmp_path / "store"))


def share_the_job(path):
    rank, size = ranks.rank_and_size()
    store = dist.FileStore(path, -1)
    if rank == 0:
        store.set("id", goshmem.get_unique_id().hex())
    goshmem.init(uid=bytes.fromhex(store.get("id").decode()), rank=size - 1 - rank, nranks=size)
    dist.init_process_group("goshmem", store=store, rank=rank, world_size=size, timeout=LIMIT)
    gathered = [None] * size
    dist.all_gather_object(gathered, goshmem.my_pe(), dist.new_group())
    assert gathered == [1, 0]
    dist.destroy_process_group()
    goshmem.barrier_all()
    goshmem.finalize()

    start(store=store, rank=rank, world_size=size)
    goshmem.init()
    symmetric = torch.from_dlpack(goshmem.zeros(100_000, "float32"))
    dist.all_reduce(symmetric.fill_(rank + 1))
    assert symmetric.unique().tolist() == [3]
    del symmetric
    goshmem.finalize()
    assert_works()
    dist.destroy_process_group()
    assert not _job.running()


def test_sharing_the_job_with_goshmem_init(tmp_path):
    ranks.run(2, share_the_job, str(tmp_path / "store"))


def backend_strings():
    for mixed in ("cpu:goshmem,cuda:gloo", "cpu:gloo,cuda:goshmem"):
        with raises(goshmem.ArgumentError, mixed, "new_group"):
            dist.init_process_group(mixed, store=dist.HashStore(), rank=0, world_size=1)
    for plain in ("cpu:goshmem", "cpu:goshmem,cuda:goshmem"):
        dist.init_process_group(plain, store=dist.HashStore(), rank=0, world_size=1)
        ranks.assert_job()
        assert_works()
        dist.destroy_process_group()


def test_backend_strings():
    ranks.run(1, backend_strings)


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        with raises(goshmem.ArgumentError, "forked"):
            dist.barrier()
        return index**2


def load_data():
    pending = dist.irecv(torch.ones(1), 1 - dist.get_rank()).get_future()
    for squares in torch.utils.data.DataLoader(Squares(), 2, num_workers=2, multiprocessing_context="fork"):
        dist.all_reduce(squares)
    assert squares.tolist() == [8, 18]
    dist.send(torch.ones(1), 1 - dist.get_rank())
    pending.wait()


def test_data_loader_workers(job):
    job(2).run(load_data)


def profiled():
    rank, _ = start()
    for async_op in (False, True):
        dist.all_reduce(torch.ones(1000), async_op=async_op)
    if rank == 0:
        dist.send(torch.ones(1000), 1)
    else:
        dist.recv(torch.ones(1000), 0)
    dist.destroy_process_group()


def test_the_profile(tmp_path):
    ranks.run(2, profiled, env={"SHMEM_PROFILE": str(tmp_path)})
    profile = json.dumps(json.loads((tmp_path / "profile.json").read_text()))
    for routine in ("shmemx_team_allreduce", "shmemx_team_allreduce_nb", "shmemx_send", "shmemx_recv"):
        assert f'"{routine}"' in profile


EXITS_WITH_WORK_UNDER_WAY = """
import sys, goshmem.torch, torch, torch.distributed as dist
assert "libshmem" not in open("/proc/self/maps").read() and "goshmem.torch._group" not in sys.modules
assert dist.Backend.default_device_backend_map["cpu"] == "gloo"
dist.init_process_group("goshmem", store=dist.HashStore(), rank=0, world_size=1)
dist.irecv(torch.ones(1), 0).get_future()
for _ in range(100):
    dist.all_reduce(torch.ones(8, 8).t(), async_op=True).get_future()
"""


def test_registering_loads_nothing_and_an_exit_needs_no_destroy():
    result = subprocess.run([sys.executable, "-c", EXITS_WITH_WORK_UNDER_WAY], capture_output=True, text=True, timeout=120, check=False)
    assert (result.returncode, result.stderr) == (0, "")


IMPORTS_ONLY_TORCH = """
import torch
assert "libshmem" not in open("/proc/self/maps").read()
torch.distributed.init_process_group("goshmem", store=torch.distributed.HashStore(), rank=0, world_size=1)
tensor = torch.ones(1)
torch.distributed.all_reduce(tensor)
print(torch.distributed.get_backend(), torch.distributed.get_world_size(), tensor.item())
torch.distributed.destroy_process_group()
"""


def test_the_entry_point():
    if not any(importlib.metadata.distributions(name="goshmem")):
        pytest.skip("could not import the package's metadata, which installing it or go test ./tests/python provides")
    result = subprocess.run([sys.executable, "-c", IMPORTS_ONLY_TORCH], capture_output=True, text=True, timeout=120, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "goshmem 1 1.0\n", "")
