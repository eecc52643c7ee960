"""Arrays in device memory, on the emulators. Small stand-ins take the place of the frameworks' arrays and streams."""

import sys
import types

import emulators
import numpy
import pytest
import ranks
from emulators import DeviceArray
from numpy.testing import assert_array_equal

import goshmem
from goshmem import _device, _dlpack

SIZE = 2
emulator = None


def start(kind):
    global emulator
    emulator = kind(ranks.rank_and_size()[0] + 1)
    goshmem.init()
    ranks.assert_job()


@pytest.fixture(scope="module", params=[emulators.Cuda, emulators.Ascend])
def job(request):
    with ranks.Ranks(SIZE, {"SHMEM_DEVICE_HEAP_SIZE": "16m"}) as started:
        started.run(start, request.param)
        yield started
        if not started.failed:
            started.run(goshmem.finalize)


def me_and_other():
    return goshmem.my_pe(), 1 - goshmem.my_pe()


def pattern(pe, count=1000):
    return numpy.arange(count, dtype="float32") + 10000 * pe


def seen_by_dlpack(array):
    """Reads an array as a consumer on its device would."""
    layout = _dlpack.layout_of(array)
    assert layout.device == emulator.device
    return emulator.read(layout.address, layout.shape, layout.dtype.name)


def allocation():
    array = goshmem.zeros((3, 5), "int32", device=emulator.kind)
    assert array.device == emulator.name
    assert array.__dlpack_device__() == emulator.device
    assert_array_equal(seen_by_dlpack(array), numpy.zeros((3, 5)))
    with pytest.raises(TypeError, match="NumPy cannot view"):
        numpy.asarray(array)
    goshmem.free(array)


def mistakes():
    goshmem.empty(1, device=emulator.name)
    with pytest.raises(goshmem.ArgumentError, match="the device is 'mps'"):
        goshmem.empty(1, device="mps")
    with pytest.raises(goshmem.ArgumentError, match=r"already, and cannot also use \w+ device 7"):
        goshmem.empty(1, device=f"{emulator.kind}:7")
    with pytest.raises(goshmem.ResourceError, match=r"SHMEM_DEVICE_HEAP_SIZE|ask for less"):
        goshmem.empty(2**42, device=emulator.name)
    for stream in ("default", -1, 2**64, True):
        with pytest.raises(goshmem.ArgumentError, match="the stream is"):
            goshmem.quiet(stream=stream)


def cuda_array_interface():
    array = goshmem.empty((4, 6), "float16", device=emulator.name)
    assert not hasattr(goshmem.empty(1), "__cuda_array_interface__")
    assert not hasattr(goshmem.empty(1, "bfloat16", device=emulator.name), "__cuda_array_interface__")
    if emulator.kind != "cuda":
        assert not hasattr(array, "__cuda_array_interface__")
        return
    address = _dlpack.layout_of(array).address
    whole = {"version": 3, "data": (address, False), "shape": (4, 6), "strides": None, "typestr": "<f2", "stream": None}
    assert array.__cuda_array_interface__ == whole
    assert array[1:, ::2].__cuda_array_interface__ == {**whole, "data": (address + 12, False), "shape": (3, 3), "strides": (12, 4)}
    for name in ("bool", "uint8", "int64", "complex64"):
        assert numpy.dtype(goshmem.empty(1, name, device="cuda").__cuda_array_interface__["typestr"]) == name


def transfers():
    me, other = me_and_other()
    array = goshmem.zeros(1000, device=emulator.name)
    words = goshmem.zeros(2, "uint64", device=emulator.name)
    goshmem.atomic_add(words[1:], 3, 0)
    goshmem.put_signal(array, DeviceArray(emulator, pattern(me)), words[:1], 1, goshmem.SignalOp.SIGNAL_SET, other)
    goshmem.signal_wait(words[:1], 1)
    assert_array_equal(seen_by_dlpack(array), pattern(other))
    goshmem.barrier_all()
    assert goshmem.atomic_fetch(words[1:], 0) == 3 * SIZE
    on_host = numpy.empty(100, "float32")
    goshmem.get(on_host, array[::10], other)
    assert_array_equal(on_host, pattern(me)[::10])
    with pytest.raises(goshmem.ArgumentError, match="overlap in device memory"):
        goshmem.put(array[1:], array[:-1], me)
    assert goshmem.peer_is_mapped(array, other)
    goshmem.barrier_all()


def collectives_and_messages():
    me, other = me_and_other()
    total = goshmem.empty(1000, device=emulator.name)
    mine = DeviceArray(emulator, pattern(me)) if me else pattern(me)
    goshmem.reduce(goshmem.TEAM_WORLD, total, mine, "avg")
    assert_array_equal(seen_by_dlpack(total), (pattern(0) + pattern(1)) / 2)
    received = DeviceArray(emulator, pattern(9))
    request = goshmem.recv_nb(received, other)
    goshmem.send(mine, other)
    request.wait()
    assert_array_equal(received.read(), pattern(other))


def sums_after(stream, /, **named):
    """The stream produces the input only after the call."""
    me, _ = me_and_other()
    produced = DeviceArray(emulator, pattern(me))
    array = goshmem.zeros(1000, device=emulator.name)
    with emulator.holding(stream):
        emulator.copy_on(stream, _dlpack.layout_of(array).address, produced.address, produced.nbytes)
        request = goshmem.reduce_nb(goshmem.TEAM_WORLD, array, array, **named)
        assert not request.done(0.01)
    request.wait()
    assert_array_equal(seen_by_dlpack(array), pattern(0) + pattern(1))


def named_streams():
    stream = emulator.create_stream()
    sums_after(stream, stream=stream)
    for attribute in ("cuda_stream", "npu_stream", "ptr"):
        sums_after(stream, stream=types.SimpleNamespace(**{attribute: stream}))
    sums_after(stream, stream=types.SimpleNamespace(__cuda_stream__=lambda: (0, stream)))


def current_streams():
    sums_after(0)
    stream = emulator.create_stream()
    streams = {emulator.device[1]: types.SimpleNamespace(**{f"{emulator.kind}_stream": stream})}
    module = types.SimpleNamespace(is_initialized=lambda: True, current_stream=streams.get)
    frameworks = {"torch": types.SimpleNamespace(Tensor=(), **{emulator.kind: module})}
    if emulator.kind == "cuda":
        frameworks["cupy"] = types.SimpleNamespace(cuda=types.SimpleNamespace(get_current_stream=streams.get))
    for name, framework in frameworks.items():
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, name, framework)
            sums_after(stream)


def views_outlive_the_job():
    me, other = me_and_other()
    array = goshmem.zeros(1000, device=emulator.name)
    goshmem.put(array, pattern(me), me)
    goshmem.barrier_all()
    view = goshmem.get_peer_array(array, other) if me == 0 else None
    del array
    goshmem.finalize()
    goshmem.init()
    ranks.assert_job()
    fresh = goshmem.zeros(1000, device=emulator.name)
    if view is not None:
        emulator.copy_on(0, _dlpack.layout_of(fresh).address, _dlpack.layout_of(view).address, view.nbytes)
        goshmem.quiet(stream=0)
        assert_array_equal(seen_by_dlpack(fresh), pattern(other))
    goshmem.barrier_all()


@pytest.mark.parametrize(
    "case",
    [
        allocation,
        mistakes,
        cuda_array_interface,
        transfers,
        collectives_and_messages,
        named_streams,
        current_streams,
        views_outlive_the_job,
    ],
)
def test_on_an_emulator(job, case):
    job.run(case)


def test_names():
    for name in ("cpu", "cuda:0", "npu:15"):
        assert _device.name(_device.parse(name)) == name
    for name in ("", "cuda:", "cuda:-1", "cuda:4294967296", "CUDA", 0, None):
        with pytest.raises(goshmem.ArgumentError, match="the device is"):
            _device.parse(name)
