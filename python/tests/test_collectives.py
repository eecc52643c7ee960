import contextlib
import warnings

import numpy as np
import pytest
from shared_job import SIZE, on_every_pe, refused

import goshmem
from goshmem import TEAM_WORLD as WORLD
from goshmem import _request

torch = pytest.importorskip("torch")

PES = range(SIZE)


PLACES = {
    "private": lambda shape: np.zeros(shape, "int32"),
    "symmetric": lambda shape: np.asarray(goshmem.zeros(shape, "int32")),
    "strided": lambda shape: np.zeros((*shape, 2), "int32")[::-1, ..., 0],
}


def values(pe, *shape):
    return np.arange(np.prod(shape), dtype="int32").reshape(shape) + 100 * pe


def each_form():
    """Yields, for each kind of memory and both forms, a way to call a collective and one to make an array."""

    def blocking(name, *arguments, **keywords):
        assert getattr(goshmem, name)(WORLD, *arguments, **keywords) is None

    def nonblocking(name, *arguments, **keywords):
        getattr(goshmem, name + "_nb")(WORLD, *arguments, **keywords).wait()

    for make in PLACES.values():

        def array(contents, make=make):
            made = make(contents.shape)
            made[...] = contents
            return made

        yield blocking, array
        yield nonblocking, array


@on_every_pe
def test_reductions(me):
    total = sum(values(pe, SIZE, 2) for pe in PES)
    for run, array in each_form():
        source, dest = array(values(me, SIZE, 2)), array(values(9, SIZE, 2))
        run("reduce", dest if me == 1 else None, source, "max", root=1)
        np.testing.assert_array_equal(dest, values(SIZE - 1 if me == 1 else 9, SIZE, 2))
        run("reduce", dest, source)
        np.testing.assert_array_equal(dest, total)
        run("reducescatter", dest[0], source, "min")
        np.testing.assert_array_equal(dest[0], values(0, SIZE, 2)[me])
        run("reduce", source, source)
        np.testing.assert_array_equal(source, total)


@on_every_pe
def test_ops_and_dtypes(me):
    for op, expected in {"sum": 15, "prod": 105, "min": 3, "max": 7, "and": 1, "or": 7, "xor": 1, "avg": 5}.items():
        number = np.array(2 * me + 3)
        goshmem.reduce(WORLD, number, number, op)
        assert number == expected, op
    for dtype in (torch.bfloat16, torch.float16, torch.float64, torch.complex64, torch.int8):
        tensor = torch.full((2, 3), me + 1, dtype=dtype)
        goshmem.reduce(WORLD, tensor.T, tensor.T)
        assert tensor.tolist() == [[6] * 3] * 2
    large = torch.full((300_000,), float(me)) if me else goshmem.tensor(300_000)
    if me:
        goshmem.empty(300_000)
    goshmem.reduce(WORLD, large, large, "avg")
    assert bool((large == 1).all())


@on_every_pe
def test_exchanges_of_equal_blocks(me):
    for run, array in each_form():
        source, dest = array(values(me, SIZE, 2)), array(values(9, SIZE, 2))
        run("alltoall", dest, source)
        np.testing.assert_array_equal(dest, [values(pe, SIZE, 2)[me] for pe in PES])
        run("fcollect", dest, source[0])
        np.testing.assert_array_equal(dest, [values(pe, 2) for pe in PES])
        run("broadcast", dest, source, 2)
        np.testing.assert_array_equal(dest, values(2, SIZE, 2))
        run("gather", dest if me == 1 else None, source[0], 1)
        np.testing.assert_array_equal(dest, [values(pe, 2) for pe in PES] if me == 1 else values(2, SIZE, 2))
        run("scatter", dest[0], source if me == 1 else None, 1)
        np.testing.assert_array_equal(dest[0], values(1, SIZE, 2)[me])
        run("broadcast", source, root=1)
        np.testing.assert_array_equal(source, values(1, SIZE, 2))
        run("sync")


@on_every_pe
def test_exchanges_of_unequal_blocks(me):
    for run, array in each_form():
        source, dest = array(values(me, SIZE, 5)), array(-values(1, SIZE, 5))
        expected = dest.copy()
        run("collect", [dest[pe, :pe] for pe in PES], source[0, :me])
        for pe in PES:
            expected[pe, :pe] = values(pe, pe)
        np.testing.assert_array_equal(dest, expected)
        run("alltoallv", [dest[pe, : me + pe] for pe in PES], [source[pe, : me + pe] for pe in PES])
        for pe in PES:
            expected[pe, : me + pe] = values(pe, SIZE, 5)[me, : me + pe]
        np.testing.assert_array_equal(dest, expected)


@on_every_pe
def test_mistakes_in_collectives(me):
    six, four = np.zeros(6), np.zeros(4)
    for routine, arguments, text in [
        (goshmem.reduce, (six, four), "dst has the shape (6,), but src has (4,)"),
        (goshmem.reduce, (six, six, "mean"), "the op is 'mean'"),
        (goshmem.reduce, (six, six, "xor"), "shmemx_team_allreduce"),
        (goshmem.reduce_nb, (six, six, "xor"), "shmemx_team_allreduce_nb"),
        (goshmem.reduce, (six, six.astype("int64")), "src is int64, but dst is float64"),
        (goshmem.reducescatter, (four, six), "src has 6 elements, but needs dst's 4 for each of 3 members"),
        (goshmem.fcollect, (six, four), "dst has 6 elements, but needs src's 4 for each of 3 members"),
        (goshmem.alltoall, (four, four.copy()), "the same multiple of 3"),
        (goshmem.alltoallv, ([six] * 2, [six] * 3), "dsts has 2 arrays, but the team has 3 members"),
        (goshmem.collect, (None, six), "dsts is a NoneType"),
        (goshmem.collect, ([bytes(1)] * 3, bytes(1)), "dsts[0] is read-only"),
        (goshmem.broadcast, (six, None, SIZE), "the root is 3, outside 0..2"),
    ]:
        with refused(text):
            routine(WORLD, *arguments)
    with refused("the team is a ndarray"):
        goshmem.reduce(six, six, six)
    with refused("shmemx_team_allreduce", goshmem.MismatchError):
        goshmem.reduce(WORLD, six[me:], six[me:])
    request = goshmem.reduce_nb(WORLD, six, six, "sum" if me else "max")
    for _ in range(2):
        with refused("shmemx_team_allreduce", goshmem.MismatchError):
            request.wait()
    assert isinstance(request.error(), goshmem.MismatchError)


def members_of(team):
    members = np.empty(goshmem.team_n_pes(team), "int64")
    goshmem.fcollect(team, members, np.array(goshmem.my_pe()))
    return members.tolist()


@on_every_pe
def test_teams(me):
    evens = goshmem.team_split_strided(goshmem.Teams.TEAM_WORLD, 0, 2, 2)
    assert (evens is None) == (me == 1)
    row, column = goshmem.team_split_2d(WORLD, 2)
    assert members_of(row) == ([0, 1] if me < 2 else [2])
    assert members_of(column) == ([0, 2] if me != 1 else [1])
    if evens:
        assert (goshmem.team_my_pe(evens), members_of(evens)) == (me // 2, [0, 2])
        assert [goshmem.team_translate_pe(WORLD, pe, evens) for pe in PES] == [0, -1, 1]
        goshmem.barrier(evens)
        goshmem.team_destroy(evens)
        with refused("has been destroyed"):
            goshmem.sync(evens)
    if me:
        listed = goshmem.team_create(WORLD, [2, 1])
        assert members_of(listed) == [2, 1]
        goshmem.team_destroy(listed)
    else:
        with refused("shmemx_team_create"):
            goshmem.team_create(WORLD, [2, 1])
    goshmem.team_destroy(row)
    goshmem.team_destroy(column)
    with refused("shmem_team_split_strided"):
        goshmem.team_split_strided(WORLD, 0, 2, 3)
    goshmem.barrier(WORLD) if me else goshmem.barrier_all()
    goshmem.sync(WORLD) if me else goshmem.sync_all()


@on_every_pe
def test_chained_requests_see_each_others_results(me):
    whole, column, row = np.s_[:], np.s_[:, 0], np.s_[0]
    for keys in [(column, column), (whole, column), (column, whole), (column, row, column)]:
        for last_blocks in (False, True):
            matrix, expected = np.ones((4, 2)), np.ones((4, 2))
            requests = [goshmem.reduce_nb(WORLD, matrix[key], matrix[key]) for key in keys]
            if last_blocks:
                goshmem.reduce(WORLD, matrix, matrix)
                expected *= SIZE
            for request in reversed(requests):
                request.wait()
            for key in keys:
                expected[key] *= SIZE
            np.testing.assert_array_equal(matrix, expected)


@on_every_pe
def test_a_broadcasts_copy_keeps_its_turn(me):
    for reduces_source in (False, True):
        source, dest = np.ones(2), np.zeros(2)
        reduced = source if reduces_source else dest
        request = goshmem.broadcast_nb(WORLD, dest, source)
        goshmem.reduce(WORLD, reduced, reduced)
        request.wait()
        assert reduced.tolist() == [SIZE] * 2
        assert (dest if reduces_source else source).tolist() == [1] * 2


@on_every_pe
def test_requests_on_different_columns_do_not_wait(me):
    matrix = np.ones((4, 3))
    if me:
        goshmem.recv(bytearray(1), me - 1)
    requests = [goshmem.reduce_nb(WORLD, column, column) for column in matrix.T]
    if me < SIZE - 1:
        goshmem.send(b"x", me + 1)
    for request in requests:
        request.wait()
    assert (matrix == SIZE).all()


@on_every_pe
def test_min_and_max_keep_only_the_first_members_nan(me):
    for op in ("min", "max"):
        numbers = np.ones(SIZE)
        numbers[me] = np.nan
        goshmem.reduce(WORLD, numbers, numbers, op)
        np.testing.assert_array_equal(numbers, [np.nan, 1, 1])


@on_every_pe
def test_only_an_unseen_error_is_a_warning(me):
    def drop(look):
        numbers = np.ones(1 + me)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            look(goshmem.reduce_nb(WORLD, numbers, numbers))
            goshmem.barrier_all()
            _request.collect_ended()
        return [str(warning.message) for warning in caught]

    def wait(request):
        with contextlib.suppress(goshmem.MismatchError):
            request.wait()

    for look in (id, lambda request: request.done(None)):
        (text,) = drop(look)
        assert "dropped with its error unseen. MismatchError" in text and "shmemx_team_allreduce_nb" in text
    assert drop(wait) == []
    assert drop(lambda request: request.done(None) and request.error()) == []
