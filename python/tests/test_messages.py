import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from shared_job import SIZE, on_every_pe, refused

import goshmem
from goshmem import _request

torch = pytest.importorskip("torch")


@on_every_pe
def test_messages_round_a_ring(me):
    left, right = (me - 1) % SIZE, (me + 1) % SIZE
    for count in (0, 3, 200_000):
        sent = goshmem.send_nb(torch.arange(2 * count)[::2] + me, right, tag=count)
        room = np.full((count + 1, 2), -1)
        assert goshmem.recv(room[:, 0], left, count) == goshmem.Status(source=left, tag=count, size=count)
        sent.wait()
        np.testing.assert_array_equal(room[:count, 0], 2 * np.arange(count) + left)
        assert (room[:, 1] == -1).all() and room[count, 0] == -1


@on_every_pe
def test_receiving_from_any_member_of_a_team(me):
    team = goshmem.team_create(goshmem.TEAM_WORLD, [2, 1, 0])
    if me:
        goshmem.send(b"x" * me, 2, 10 + me, team=team)
    else:
        assert {goshmem.recv(bytearray(5), team=team) for _ in range(2)} == {(1, 11, 1), (0, 12, 2)}
    goshmem.team_destroy(team)


@on_every_pe
def test_mistakes_in_messages(me):
    with refused("dst is read-only"):
        goshmem.recv(b"x")
    with refused("the tag is 4294967296"):
        goshmem.send(b"x", 0, 2**32)
    with refused("shmemx_send_nb"):
        goshmem.send_nb(b"x", SIZE)
    sent = goshmem.send_nb(np.ones(3), (me + 1) % SIZE)
    room = np.zeros(3)
    with refused("shmemx_recv", goshmem.MismatchError):
        goshmem.recv(room[:2])
    assert sent.done(None) and room[2] == 0


@on_every_pe
def test_a_teams_time_out(me):
    team = goshmem.team_create(goshmem.TEAM_WORLD, range(SIZE))
    goshmem.team_set_timeout(team, 0.02)
    with refused("shmemx_recv", goshmem.TimedOutError):
        goshmem.recv(bytearray(1), team=team)
    goshmem.team_set_timeout(team, 0)
    goshmem.barrier_all()
    goshmem.team_destroy(team)


@on_every_pe
def test_a_request_outlasts_a_time_out_and_can_be_cancelled(me):
    request = goshmem.recv_nb(bytearray(1), tag=1)
    with refused("has not ended after 0.01 s", goshmem.TimedOutError):
        request.wait(0.01)
    assert not request.done() and request.error() is None
    with ThreadPoolExecutor(2) as pool:
        waits = [pool.submit(request.wait) for _ in range(2)]
        request.cancel()
    assert all(isinstance(wait.exception(), goshmem.CancelledError) for wait in waits)
    request.cancel()


@on_every_pe
def test_threads_share_requests(me):
    with ThreadPoolExecutor(3) as pool:
        for turn in range(10):
            room = np.zeros((2, 2), "int64")
            request = goshmem.recv_nb(room[:, 0], tag=turn)

            def wait(timeout, request=request, room=room):
                return request.wait(timeout).size, room.tolist()

            waits = [pool.submit(wait, timeout) for timeout in (None, None, 60)]
            goshmem.send(np.array([turn, turn]), (me + 1) % SIZE, turn)
            assert [wait.result() for wait in waits] == [(2, [[turn, 0], [turn, 0]])] * 3


@on_every_pe
def test_a_dropped_request_keeps_its_buffer_until_it_ends(me):
    room = np.zeros(4)
    alive = weakref.ref(room)
    goshmem.recv_nb(room, tag=0)
    del room
    gc.collect()
    assert alive() is not None
    goshmem.barrier_all()
    goshmem.send(np.ones(4), (me + 1) % SIZE, 0)
    while not alive().all():
        time.sleep(0.001)
    for _ in range(300):  # later requests sweep up the dropped ones, themselves included
        goshmem.recv_nb(bytearray(1), me, 1)
        goshmem.send(b"x", me, 1)
    assert alive() is None
    assert len(_request._pending) < 200
