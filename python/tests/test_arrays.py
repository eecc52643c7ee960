import gc
import hashlib
import pickle
import random
import threading

import numpy as np
import pytest
from shared_job import SIZE, is_mapped, on_every_pe, refused

import goshmem
from goshmem import _dtypes

torch = pytest.importorskip("torch")


def allocated():
    goshmem.reclaim()
    return goshmem.heap_usage()[0]


@on_every_pe
def test_views_share_the_memory(me):
    array = goshmem.zeros((2, 3), "int32")
    assert (array.shape, array.strides, array.dtype, array.device) == ((2, 3), (12, 4), "int32", "cpu")
    assert (array.size, array.nbytes, array.ndim, len(array)) == (6, 24, 2, 2)
    np.asarray(array)[0, 0] = 1
    np.from_dlpack(array)[0, 1] = 2
    torch.from_dlpack(array)[0, 2] = 3
    memoryview(array)[1, 0] = 4
    torch.frombuffer(array, dtype=torch.int32)[4] = 5
    array[1, 2] = 6
    assert array.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert torch.from_dlpack(array[:, 1]).tolist() == [2, 5]
    assert [row.tolist() for row in array.reshape(3, -1)] == [[1, 2], [3, 4], [5, 6]]
    assert array.view("uint8").shape == (2, 12)
    assert hashlib.sha256(array[1]).digest() == hashlib.sha256(np.array([4, 5, 6], "int32")).digest()
    assert not np.shares_memory(np.array(array), np.asarray(array))


@on_every_pe
def test_every_dtype_is_seen_as_itself(me):
    for name, dtype in _dtypes.BY_NAME.items():
        array = goshmem.zeros(2, name)
        if dtype.format:
            assert np.asarray(array).dtype == np.dtype(name)
            assert array.view(np.dtype(name)).dtype == array.view(np.dtype(name).type).dtype == name
        else:
            with refused("Use torch.from_dlpack", TypeError):
                np.asarray(array)
            with pytest.raises(TypeError):
                memoryview(array)
        if name == "float128" or (name.startswith("float8") and torch.__version__ < "2.9"):  # not in their DLPack
            continue
        assert torch.from_dlpack(array).dtype == getattr(torch, name)
        assert array.view(getattr(torch, name)).dtype == name
    assert [goshmem.empty((), dtype).dtype for dtype in (int, float, bool)] == ["int64", "float64", "bool"]


@on_every_pe
def test_indexing_is_numpys(me):
    array = goshmem.empty((4, 5, 6), "int16")
    reference = np.arange(120, dtype="int16").reshape(4, 5, 6)
    array[...] = reference
    generator = random.Random(me)

    def item():
        bounds = [generator.choice([None, generator.randint(-7, 7)]) for _ in range(2)]
        return generator.choice([None, generator.randint(-4, 3), *[slice(*bounds, generator.choice([None, 2, -1, -3, 2**70]))] * 3])

    for _ in range(200):
        key = [item() for _ in range(generator.randint(0, 3))]
        key.insert(generator.randint(0, len(key)), ...)
        view, expected = array[tuple(key)], reference[tuple(key)]
        assert (view.shape, view.tolist()) == (expected.shape, expected.tolist()), key
    for key in (4, -5, (0, 0, 0, 0), (..., ...), [0, 1], True, 1.0):
        with pytest.raises(IndexError):
            array[key]


@on_every_pe
def test_mistakes_with_arrays(me):
    array = goshmem.zeros((2, 3))
    with refused("negative length"):
        goshmem.empty((2, -1))
    with refused("too large"):
        goshmem.empty((2**40, 2**40))
    with refused("Pass an integer or a tuple"):
        goshmem.empty(2.0)
    with refused("the dtype 'float33' is not supported"):
        goshmem.empty(1, "float33")
    with refused("is not supported"):
        goshmem.empty(1, np.dtype(">i4"))
    with refused("Use 'cpu', 'cuda' or 'npu'"):
        goshmem.empty(1, device="gpu")
    with refused("do not have the shape (4, -1)"):
        array.reshape(4, -1)
    with refused("not contiguous"):
        array[:, :2].reshape(4)
    with refused("aligned, contiguous"):
        array.view("float64")
    with refused("negative stride", BufferError):
        torch.from_dlpack(array[::-1])
    with refused("has no value", TypeError):
        assert array[0, 0] == 0
    with refused("cannot be pickled", TypeError):
        pickle.dumps(array)
    with refused("sizes differ", goshmem.MismatchError):
        goshmem.empty(me)
    with refused("host's memory", goshmem.ResourceError):
        goshmem.empty(2**50, "uint8")
    with refused("shmem_barrier_all", goshmem.MismatchError):
        goshmem.empty(1) if me == 0 else goshmem.barrier_all()


VIEWS = {
    "slice": lambda array: array[1:],
    "memoryview": lambda array: memoryview(array)[1:],
    "asarray": lambda array: np.asarray(array)[1:],
    "frombuffer": lambda array: np.frombuffer(array, "int64")[1:],
    "ndarray": lambda array: np.ndarray(3, "int64", buffer=array),
    "numpy by DLPack": lambda array: np.from_dlpack(array)[1:],
    "torch by DLPack": lambda array: torch.from_dlpack(array)[1:],
    "torch by capsule": lambda array: torch.from_dlpack(array.__dlpack__())[1:],
    "torch by buffer": lambda array: torch.frombuffer(array, dtype=torch.int64)[1:],
    "numpy of torch": lambda array: torch.from_dlpack(array).numpy()[1:],
}


@on_every_pe
def test_one_view_on_one_pe_keeps_a_block(me):
    for turn, (name, make_view) in enumerate(VIEWS.items()):
        array = goshmem.empty(4, "int64")
        array[:] = 7
        view = make_view(array) if me == turn % SIZE else None
        if turn % 2:
            goshmem.free(array)
        del array
        later = goshmem.zeros(4, "int64")
        assert view is None or view.tolist() == [7, 7, 7], name
        both = allocated()
        del view
        assert allocated() == both // 2, name
        del later


@on_every_pe
def test_a_capsule_keeps_a_block_until_it_is_dropped(me):
    for max_version in (None, (1, 0)):
        capsule = goshmem.empty(4).__dlpack__(max_version=max_version)
        assert allocated() > 0
        del capsule
        assert allocated() == 0


@on_every_pe
def test_dropping_views_is_local_on_any_thread(me):
    tensors = [goshmem.tensor(4) for _ in range(3)]
    before = allocated()
    if me == 1:
        thread = threading.Thread(target=tensors.clear)
        thread.start()
        thread.join()
        gc.collect()
    goshmem.barrier_all()  # which a collective call of PE 1 would not match
    assert allocated() == before


@on_every_pe
def test_allocating_in_a_loop_reuses_the_heap(me):
    addresses = set()
    for _ in range(10):
        tensor = goshmem.tensor(1000)
        addresses.add(tensor.data_ptr())
    assert len(addresses) == 2


@on_every_pe
def test_free(me):
    first, second = goshmem.zeros(4), goshmem.tensor(4)
    with refused("do not all free the same array", goshmem.MismatchError):
        goshmem.free(first if me else second)
    with refused("do not all free the same array", goshmem.MismatchError):
        goshmem.free(first) if me else goshmem.empty(1)
    goshmem.free(second[1:])
    with refused("dst has been freed"):
        goshmem.put(second, first, 0)
    with refused("has been freed"):
        goshmem.free(second)
    with refused("not in this job's symmetric memory"):
        goshmem.free(np.zeros(4))
    with refused("16 bytes have been freed but still have views", goshmem.ResourceError):
        goshmem.empty(2**50)
    goshmem.get(second, first, 0)
    goshmem.free(goshmem.empty(0))
    goshmem.free(goshmem.tensor((3, 0)))


@on_every_pe
def test_a_peers_array(me):
    array = goshmem.zeros((SIZE, 2), "int32")
    peer = (me + 1) % SIZE
    assert goshmem.peer_is_mapped(array, me)
    assert goshmem.peer_is_mapped(array, peer) == is_mapped()
    with refused("outside 0..2"):
        goshmem.get_peer_array(array, SIZE)
    if not is_mapped():
        with refused(f"the memory of PE {peer} is not mapped"):
            goshmem.get_peer_array(array, peer)
        return
    column = goshmem.get_peer_array(np.asarray(array)[:, 0], peer)
    column[:] = me + 1
    goshmem.get_peer_tensor(torch.from_dlpack(array)[me], peer)[1] = 9
    goshmem.barrier_all()
    writer = (me - 1) % SIZE
    assert array.tolist() == [[writer + 1, 9 * (row == writer)] for row in range(SIZE)]
    with refused("not in this job's symmetric memory"):
        goshmem.put(column, column, peer)
    del array
    goshmem.zeros((SIZE, 2), "int32")
    assert column.tolist() == [me + 1] * SIZE


@on_every_pe
def test_a_memoryview_in_a_cycle_is_collected(me):
    cycle = [memoryview(goshmem.zeros(4))]
    cycle.append(cycle)
    assert not isinstance(cycle[0].obj, memoryview)  # on which older Pythons crash
    gc.collect()
    assert allocated() > 0 and cycle[0].tolist() == [0] * 4
    del cycle
    gc.collect()
    assert allocated() == 0


@on_every_pe
def test_many_blocks_go_when_their_last_views_do(me):
    shared, own = random.Random(1), random.Random(me)
    tensors = {}
    size = None
    for turn in range(3):
        for number in range(50 * turn, 50 * turn + 50):
            tensors[number] = goshmem.tensor(16, "int32").fill_(number)
            size = size or allocated()
        doomed = shared.sample(sorted(tensors), 15)
        own.shuffle(doomed)
        for number in doomed:
            del tensors[number]
            goshmem.reclaim()
        assert allocated() == size * len(tensors)
        for number, tensor in tensors.items():
            assert tensor.tolist() == [number] * 16 and goshmem.peer_is_mapped(tensor, me)
        del tensor
