"""Starts the ranks of a test's job by fork, so that NumPy and PyTorch are imported once.

The process that forks must never call the library itself, nor compute with PyTorch's thread pools.
"""

import contextlib
import multiprocessing
import os
import socket
import sys
import time
import traceback
from multiprocessing.connection import wait

# Only ends a test that hangs.
LIMIT_SECONDS = 120
# How long the others get to answer once a rank has failed.
GRACE_SECONDS = 2

TRANSPORTS = {"mapped": {"SHMEM_TRANSPORT": "auto"}, "tcp": {"SHMEM_TRANSPORT": "tcp"}}

_fork = multiprocessing.get_context("fork")


class Died:
    """The result of a rank that has ended without an answer."""

    def __init__(self, status):
        self.status = status

    def __repr__(self):
        return f"died with status {self.status}"


class Raised:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Ranks:
    """Processes with torchrun's variables, which run one function after another until they are closed."""

    def __init__(self, size, env=None):
        self.size = size
        self.failed = False
        shared = {
            "WORLD_SIZE": str(size),
            "LOCAL_WORLD_SIZE": str(size),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(free_port()),
            "GLOO_SOCKET_IFNAME": "lo",
            "SHMEM_UID_SOCK_IFNAME": "lo",
            "UCX_NET_DEVICES": "lo",
            **(env or {}),
        }
        self._pipes = []
        self._processes = []
        for rank in range(size):
            ours, theirs = _fork.Pipe()
            self._pipes.append(ours)
            variables = {**shared, "RANK": str(rank), "LOCAL_RANK": str(rank)}
            process = _fork.Process(target=_serve, args=(theirs, self._pipes, variables))
            process.start()
            theirs.close()
            self._processes.append(process)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def run(self, function, *arguments, may_die=()):
        """Calls a module's function on every rank, and returns the results. Those in may_die may give a Died."""
        for pipe in self._pipes:
            pipe.send((function, arguments))
        results = {}
        failures = {}
        deadline = time.monotonic() + LIMIT_SECONDS
        waiting = {pipe: rank for rank, pipe in enumerate(self._pipes)}
        while waiting and (ready := wait(list(waiting), deadline - time.monotonic())):
            for pipe in ready:
                rank = waiting.pop(pipe)
                result = self._receive(rank)
                results[rank] = result
                if isinstance(result, Raised) or (isinstance(result, Died) and rank not in may_die):
                    failures[rank] = result
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        failures.update(dict.fromkeys(waiting.values(), "did not answer"))
        if failures:
            self.failed = True
            raise AssertionError("\n".join(f"rank {rank} of {self.size}: {why}" for rank, why in failures.items()))
        assert len(results) == self.size
        return [results[rank] for rank in range(self.size)]

    def _receive(self, rank):
        try:
            return self._pipes[rank].recv()
        except (EOFError, ConnectionResetError):
            self._processes[rank].join()
            return Died(self._processes[rank].exitcode)

    def close(self):
        for pipe in self._pipes:
            with pipe, contextlib.suppress(OSError):
                pipe.send((None, ()))  # ranks of a later job have copies of the pipe, so closing it would not tell
        for process in self._processes:
            process.join(0 if self.failed else LIMIT_SECONDS)
            process.kill()
            process.join()


def _serve(pipe, parents_pipes, variables):
    for inherited in parents_pipes:
        inherited.close()
    os.environ.update(variables)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        if function is None:
            return
        try:
            result = function(*arguments)
        except BaseException:
            result = Raised(traceback.format_exc())
        pipe.send(result)


def run(size, function, *arguments, env=None, may_die=()):
    """Calls a module's function once in each of size new ranks, and returns the results."""
    with Ranks(size, env) as ranks:
        return ranks.run(function, *arguments, may_die=may_die)


def rank_and_size():
    """Returns what a rank was started as."""
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def assert_job():
    """Asserts in a rank that the library's job consists of all the ranks."""
    from goshmem._library import lib

    assert (lib.shmem_my_pe(), lib.shmem_n_pes()) == rank_and_size()
