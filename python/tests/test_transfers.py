import array as stdlib_array
import gc
import random
import sys
import threading
import weakref

import numpy as np
import pytest
from shared_job import SIZE, is_mapped, on_every_pe, refused

import goshmem
from goshmem import ComparisonType, SignalOp, _strides
from goshmem._describe import layout_of
from goshmem._overlap import may_overlap

torch = pytest.importorskip("torch")


class OnlyDLPack:
    """Has what a CuPy array has, and no buffer protocol."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def neighbours(me):
    return (me - 1) % SIZE, (me + 1) % SIZE


def view_chooser(generator, shape):
    """Returns a function that takes a view of a shape, with random steps and axes, from an array of 7 x 7 x 7."""
    order = generator.sample(range(3), 3) if generator.random() < 0.3 else range(3)
    key = []
    for length in shape:
        step = generator.choice([1, 1, 2, -1, -2] if length <= 4 else [1, -1])
        span = (length - 1) * abs(step) + 1
        key.append((generator.randint(0, 7 - span), span, step))
    ranges = tuple(slice(start, start + span) for start, span, _ in key)
    steps = tuple(slice(None, None, step) for _, _, step in key)
    return lambda cube: cube.transpose(*order)[ranges][steps]


def cube_of(pe):
    return np.arange(343, dtype="int32").reshape(7, 7, 7) + 1000 * pe


@on_every_pe
def test_transfers_of_random_views_change_what_numpy_would(me):
    left, right = neighbours(me)
    symmetric = np.asarray(goshmem.empty((7, 7, 7), "int32"))
    generator = random.Random(1)
    for turn in range(40):
        shape = [generator.choice([1, 2, 3, 4, 7]) for _ in range(3)]
        remote, local = view_chooser(generator, shape), view_chooser(generator, shape)
        put, get = (goshmem.put, goshmem.get) if turn % 2 else (goshmem.put_nbi, goshmem.get_nbi)
        symmetric[...] = cube_of(me)
        goshmem.barrier_all()
        got, expected = -cube_of(me), -cube_of(me)
        get(local(got), remote(symmetric), right)
        goshmem.barrier_all()
        local(expected)[...] = remote(cube_of(right))
        np.testing.assert_array_equal(got, expected)
        put(remote(symmetric), local(-cube_of(me)), right)
        goshmem.barrier_all()
        expected = cube_of(me)
        remote(expected)[...] = local(-cube_of(left))
        np.testing.assert_array_equal(symmetric, expected)


@on_every_pe
def test_kinds_of_operands(me):
    left, right = neighbours(me)
    rows = goshmem.zeros((7, 3), "uint8")
    values = [me, me + 1, me + 2]
    goshmem.put(rows[0], bytes(values), right)
    goshmem.put(np.asarray(rows)[1], stdlib_array.array("B", values), right)
    goshmem.put(torch.from_dlpack(rows)[2:3], torch.tensor(values, dtype=torch.uint8), right)
    goshmem.put(memoryview(rows[3]), OnlyDLPack(np.repeat(np.array(values, "uint8"), 2)[::2]), right)
    goshmem.put(OnlyDLPack(rows[4]), OnlyDLPack(torch.tensor(values, dtype=torch.uint8)), right)
    goshmem.put(rows[5:], torch.tensor(values, dtype=torch.uint8).expand(2, 3), right)
    goshmem.put(rows[:0], np.empty((0, 3), "uint8"), right)
    goshmem.barrier_all()
    assert rows.tolist() == [[left, left + 1, left + 2]] * 7
    into = bytearray(7)
    goshmem.get(into, rows[:, 0], right)
    assert list(into) == [me] * 7
    weights = goshmem.tensor((2, 2), torch.bfloat16).fill_(me).requires_grad_()
    goshmem.barrier_all()
    theirs = torch.empty(2, 2, dtype=torch.bfloat16)
    goshmem.get(theirs.T, weights, right)
    assert theirs.tolist() == [[right] * 2] * 2


@on_every_pe
def test_mistakes_write_nothing(me):
    array = goshmem.zeros((2, 3))
    ones = np.ones((2, 3), "float32")
    view = np.asarray(array)
    frozen = view.view()
    frozen.flags.writeable = False
    shrunk = torch.ones(2, 3)
    shrunk.untyped_storage().resize_(8)
    for dst, src, text in [
        (array, ones.T, "dst has the shape (2, 3), but src has (3, 2)"),
        (array[0], ones, "dst has the shape (3,), but src has (2, 3)"),
        (array, ones.astype("int32"), "dst is float32, but src is int32"),
        (array, ones.astype(">f4"), "host's byte order"),
        (array, ones.astype(object), "the format 'O'"),
        (array, ones.tolist(), "src is no array"),
        (ones, ones, "dst is not in this job's symmetric memory"),
        (frozen, ones, "dst is read-only"),
        (view[0, 0], ones[0, 0], "slice it"),
        (np.lib.stride_tricks.as_strided(view, (2, 3), (16, 4)), ones, "runs 4 bytes past the end"),
        (torch.from_dlpack(array)[0].expand(2, 3), ones, "dst is expanded"),
        (array, torch.ones(2, 3).to_sparse(), "sparse"),
        (array, torch.empty(2, 3, device="meta"), "the device is"),
        (array, shrunk, "src has no memory for its elements"),
        (array[0, :2].view("complex64"), torch.ones(1, dtype=torch.complex64).conj(), "resolve_conj"),
    ]:
        with refused(text):
            goshmem.put(dst, src, (me + 1) % SIZE)
    for pe, text in [(SIZE, "target PE 3 is outside 0..2"), (-1, "target PE -1"), (2**32, "remote_pe is 4294967296"), (1.0, "an integer")]:
        with refused(text):
            goshmem.put(array, ones, pe)
    with refused("dst is read-only"):
        goshmem.get(bytes(24), array.view("uint8").reshape(-1), 0)
    with refused("src is not in this job's symmetric memory"):
        goshmem.get(array, ones, 0)
    with refused("signal_var is float32"):
        goshmem.put_signal(array, ones, array[0, 0], 1, SignalOp.SIGNAL_SET, 0)
    goshmem.barrier_all()
    assert not view.any()


@on_every_pe
def test_a_non_blocking_put_keeps_its_source_until_quiet(me):
    array = goshmem.zeros(4)
    source = np.ones(4, "float32")
    alive = weakref.ref(source)
    goshmem.put_nbi(array, source, (me + 1) % SIZE)
    del source
    gc.collect()
    assert alive() is not None
    goshmem.quiet()
    assert alive() is None


@on_every_pe
def test_signals_follow_their_data(me):
    left, right = neighbours(me)
    data = goshmem.zeros((1000, 2), "int64")
    signals = goshmem.tensor(2, torch.int64)
    column = np.arange(1000) + me
    goshmem.put_signal(data[:, 0], column, signals[0], 5, SignalOp.SIGNAL_SET, right)
    assert goshmem.signal_wait(signals[0], 0, ComparisonType.CMP_NE) == 5
    assert data[:, 0].tolist() == list(range(left, left + 1000))
    goshmem.put_signal(data[0, 1:], column[:1], signals[1], 2, SignalOp.SIGNAL_ADD, right)
    goshmem.put_signal(data[:0, 0], column[:0], signals[1], 3, SignalOp.SIGNAL_ADD, right)
    goshmem.signal_op(signals[1], 4, SignalOp.SIGNAL_ADD, right)
    assert goshmem.signal_wait(signals[1], 9) == goshmem.signal_fetch(signals[1]) == 9
    assert data[0, 1].tolist() == left
    with refused("signal_var has 2 elements"):
        goshmem.signal_wait(signals, 1)
    with refused("signal_val is -1"):
        goshmem.signal_op(signals[0], -1, SignalOp.SIGNAL_ADD, right)
    with refused("Pass SignalOp.SIGNAL_SET or"):
        goshmem.signal_op(signals[0], 1, ComparisonType.CMP_EQ, right)
    with refused("Pass one such as ComparisonType.CMP_GE"):
        goshmem.signal_wait(signals[0], 1, SignalOp.SIGNAL_SET)


@on_every_pe
def test_atomics(me):
    _, right = neighbours(me)
    for dtype in ("int32", "uint32", "int64", "uint64"):
        words = goshmem.zeros(3, dtype)
        limits = np.iinfo(dtype)
        tickets = np.empty(SIZE, "int64")
        goshmem.fcollect(goshmem.TEAM_WORLD, tickets, np.array(goshmem.atomic_fetch_add(words[0], 1, 0)))
        assert sorted(tickets) == list(range(SIZE))
        word = words[1]
        goshmem.atomic_set(word, limits.max, right)
        goshmem.fence()
        assert goshmem.atomic_swap(word, limits.min, right) == limits.max
        assert goshmem.atomic_compare_swap(word, 1, 2, right) == limits.min
        assert goshmem.atomic_compare_swap(word, limits.min, 0b1100, right) == limits.min
        assert goshmem.atomic_fetch_and(word, 0b0110, right) == 0b1100
        assert goshmem.atomic_fetch_or(word, 0b0101, right) == 0b0100
        assert goshmem.atomic_fetch_xor(word, 0b0011, right) == 0b0101
        for update, value in [(goshmem.atomic_add, 9), (goshmem.atomic_and, 13), (goshmem.atomic_or, 17), (goshmem.atomic_xor, 3)]:
            update(word, value, right)
            goshmem.fence()
        assert goshmem.atomic_fetch(word, right) == ((6 + 9) & 13 | 17) ^ 3
        assert words[2].tolist() == 0
        for value in (limits.min - 1, limits.max + 1, 0.5):
            with refused(f"the value is {value}"):
                goshmem.atomic_set(word, value, right)
    for dtype in ("float32", "float64"):
        real = goshmem.zeros(1, dtype)
        assert goshmem.atomic_swap(real, 1.5, right) == 0
        assert goshmem.atomic_fetch(real, right) == 1.5
        with refused(f"var is {dtype}. Use one of int32"):
            goshmem.atomic_add(real, 1, right)


@on_every_pe
def test_waits_see_only_their_elements(me):
    for dtype in ("int16", "uint32", "int64"):
        flags = goshmem.zeros((SIZE, 2), dtype)
        column = flags[::-1, 1]
        assert not goshmem.test_all(column, 1)
        flags[:, 0] = 7
        assert goshmem.test_any(column, 7) is None
        assert goshmem.wait_until_any(flags[:0], 1) is None
        goshmem.barrier_all()
        for pe in range(SIZE):
            goshmem.put(flags[me, 1], np.array(me + 1, dtype), pe)
        assert goshmem.wait_until_any(column, 1) == SIZE - 1
        goshmem.wait_until(column, 0, ComparisonType.CMP_GT)
        assert column.tolist() == [3, 2, 1]
        assert goshmem.test_all(column, 3, ComparisonType.CMP_LE)
        assert goshmem.test_any(flags, 2) == 3
    with refused("the array is float32"):
        goshmem.wait_until(goshmem.zeros(1), 0)


@on_every_pe
def test_a_wait_lets_other_threads_run(me):
    signal = goshmem.zeros((), "uint64")
    timer = threading.Timer(0.02, goshmem.signal_op, (signal, 1, SignalOp.SIGNAL_SET, me))
    timer.start()
    assert goshmem.signal_wait(signal, 1) == 1
    timer.join()


@on_every_pe
def test_overlapping_transfers_change_what_numpy_would(me):
    symmetric = np.asarray(goshmem.empty((7, 7, 7), "int32"))
    signal = goshmem.zeros(1, "uint64")

    def put_signal(dst, src, pe):
        goshmem.put_signal(dst, src, signal, 1, SignalOp.SIGNAL_SET, pe)

    generator = random.Random(2)
    pairs = [(lambda a: a[1:, :2], lambda a: a[:-1, :2]), (lambda a: a, np.transpose), (lambda a: a[1:], lambda a: a[:-1])]
    for _ in range(10):
        shape = [generator.choice([1, 3, 4, 7]) for _ in range(3)]
        pairs.append((view_chooser(generator, shape), view_chooser(generator, shape)))
    copies = [(me, symmetric)]
    if is_mapped():
        copies.append(((me + 1) % SIZE, np.asarray(goshmem.get_peer_array(symmetric, (me + 1) % SIZE))))
    for pe, memory in copies:
        for dest, source in pairs:
            expected = cube_of(me)
            dest(expected)[...] = source(cube_of(me))
            for routine in (goshmem.put, goshmem.put_nbi, put_signal, goshmem.get, goshmem.get_nbi):
                memory[...] = cube_of(me)
                written, read = (symmetric, memory) if "put" in routine.__name__ else (memory, symmetric)
                routine(dest(written), source(read), pe)
                goshmem.quiet()
                np.testing.assert_array_equal(memory, expected)
        goshmem.barrier_all()


def test_no_overlap_is_missed():
    cube = cube_of(0)
    generator = random.Random(3)
    for _ in range(1000):
        views = [view_chooser(generator, [generator.choice([1, 2, 3]) for _ in range(3)])(cube) for _ in range(2)]
        assert may_overlap(*(layout_of("test", "view", view) for view in views)) or not np.shares_memory(*views)
    assert not may_overlap(layout_of("test", "view", cube[:, :, :3]), layout_of("test", "view", cube[::-1, :, 3:]))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("has_numpy", [True, False])
def test_packing_a_large_array(dtype, has_numpy, monkeypatch):
    values = np.random.default_rng(1).integers(0, 256, (90, 1, 140)).astype(dtype)
    room = np.zeros_like(values)
    source, dest = (layout_of("test", "view", array.T[::-2]) for array in (values, room))
    with monkeypatch.context() as patch:
        if not has_numpy:
            patch.delitem(sys.modules, "numpy")
        packed = _strides.pack(source)
        _strides.unpack(dest, packed)
    assert bytes(packed.owner) == values.T[::-2].tobytes()
    values[..., ::2] = 0
    np.testing.assert_array_equal(room, values)
