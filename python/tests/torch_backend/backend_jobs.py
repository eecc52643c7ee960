"""What the backend's tests share."""

import contextlib
from datetime import timedelta

import pytest
import ranks
import torch
import torch._dynamo  # DDP and the optimisers import it, which takes each rank seconds
import torch.distributed as dist

import goshmem.torch  # noqa: F401

LIMIT = timedelta(seconds=ranks.LIMIT_SECONDS / 2)
RELEASE = tuple(int(part) for part in torch.__version__.split(".")[:2])


def start(timeout=LIMIT, **options):
    dist.init_process_group("goshmem", timeout=timeout, **options)
    ranks.assert_job()
    assert (dist.get_rank(), dist.get_world_size()) == ranks.rank_and_size()
    return ranks.rank_and_size()


def assert_works(group=None):
    members = dist.get_process_group_ranks(group or dist.group.WORLD)
    total = torch.tensor([dist.get_rank() + 1.0])
    dist.all_reduce(total, group=group)
    assert total.item() == sum(members) + len(members)


@contextlib.contextmanager
def raises(kind, *phrases):
    """Expects an exception that PyTorch's users and this package's both catch, with all phrases in its message."""
    with pytest.raises(kind) as caught:
        yield
    assert isinstance(caught.value, dist.DistBackendError)
    for phrase in phrases:
        assert phrase in str(caught.value), f"{phrase!r} is not in: {caught.value}"


class Jobs:
    def __init__(self):
        self._jobs = {}

    def get(self, size, transport="mapped"):
        job = self._jobs.get((size, transport))
        if job and job.failed:
            job.close()
        if not job or job.failed:
            job = self._jobs[size, transport] = ranks.Ranks(size, ranks.TRANSPORTS[transport])
            job.run(start)
        return job

    def close(self):
        for job in self._jobs.values():
            with job:
                if not job.failed:
                    job.run(dist.destroy_process_group)
