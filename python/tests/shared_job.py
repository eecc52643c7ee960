"""Runs many tests in one job for each transport."""

import gc
import re

import pytest
import ranks

import goshmem

SIZE = 3

_bodies = {}


def on_every_pe(body):
    """Makes a test of a function, which gets its PE's number."""
    name = f"{body.__module__}.{body.__name__}"
    _bodies[name] = body

    def test(job):
        job.run(name)

    test.__doc__ = body.__doc__
    return test


def refused(text, error=goshmem.ArgumentError):
    return pytest.raises(error, match=re.escape(text))


class Job:
    """Starts again after a failure, so that one test does not fail the next."""

    def __init__(self, transport):
        self._transport = transport
        self._ranks = None

    def run(self, name):
        if self._ranks is None:
            self._ranks = ranks.Ranks(SIZE, {**ranks.TRANSPORTS[self._transport], "SHMEM_TIMEOUT": "60"})
            self._ranks.run(_start, self._transport)
        try:
            self._ranks.run(_run, name)
        except BaseException:
            self._ranks.close()
            self._ranks = None
            raise

    def close(self):
        if self._ranks:
            with self._ranks:
                self._ranks.run(goshmem.finalize)


def is_mapped():
    return goshmem.team_n_pes(goshmem.TEAM_SHARED) == SIZE


def _start(transport):
    gc.freeze()  # or each collection would walk all of PyTorch
    goshmem.init()
    assert is_mapped() == (transport == "mapped")


def _run(name):
    ranks.assert_job()
    _bodies[name](goshmem.my_pe())
    gc.collect()
    goshmem.barrier_all()
    goshmem.reclaim()
    assert goshmem.heap_usage()[0] == 0, "a block has stayed"
