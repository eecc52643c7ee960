"""The emulators of CUDA's driver and of ACL, as a program that brings its own memory and streams uses them."""

import contextlib
import ctypes
import os
from ctypes import byref, c_size_t, c_void_p

import numpy

from goshmem import _device, _dlpack, _dtypes
from goshmem._layout import Layout
from goshmem._library import PREFIX

_libc = ctypes.CDLL(None)


class Emulator:
    """One device, set on the calling thread. Make it in a rank."""

    def __init__(self, path, index):
        self.library = ctypes.CDLL(os.path.join(PREFIX, "lib", "goshmem", path))
        self.name = f"{self.kind}:{index}"
        self.device = _device.parse(self.name)

    def call(self, function, *arguments):
        """Passes each int as 64 bits."""
        status = self.library[function](*(c_size_t(a) if isinstance(a, int) else a for a in arguments))
        assert status == 0, f"{function} has returned {status}"

    def create(self, function, *arguments):
        created = c_void_p()
        self.call(function, byref(created), *arguments)
        return created.value

    def read(self, address, shape, dtype):
        values = numpy.empty(shape, dtype)
        self.copy(values.ctypes.data, address, values.nbytes)
        return values

    def write(self, address, values):
        values = numpy.ascontiguousarray(values)
        self.copy(address, values.ctypes.data, values.nbytes)

    def capsule(self, address, shape, dtype_name):
        return _dlpack.export(Layout(address, shape, None, _dtypes.BY_NAME[dtype_name], self.device, None), versioned=False)

    @contextlib.contextmanager
    def holding(self, stream):
        """Holds the stream's later tasks back until the block ends."""
        semaphore = c_void_p(self.allocate_host(64))
        _libc.sem_init(semaphore, 0, 0)
        self.call(self.launch_host_function, stream, _libc.sem_wait, semaphore)
        try:
            yield
        finally:
            _libc.sem_post(semaphore)


class Cuda(Emulator):
    kind = "cuda"
    launch_host_function = "cuLaunchHostFunc"

    def __init__(self, index):
        super().__init__("gpu-emulator/lib/libcuda.so.1", index)
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", index))
        self._copying = self.create_stream()

    def allocate(self, nbytes):
        return self.create("cuMemAlloc_v2", nbytes)

    def allocate_host(self, nbytes):
        return self.create("cuMemHostAlloc", nbytes, 0)

    def create_stream(self):
        non_blocking = 1
        return self.create("cuStreamCreateWithPriority", non_blocking, 0)

    def copy_on(self, stream, dest, source, nbytes):
        self.call("cuMemcpyAsync", dest, source, nbytes, stream)

    def copy(self, dest, source, nbytes):
        self.copy_on(self._copying, dest, source, nbytes)
        self.call("cuStreamSynchronize", self._copying)


class Ascend(Emulator):
    kind = "npu"
    launch_host_function = "aclrtLaunchHostFunc"

    def __init__(self, index):
        super().__init__("emulator/lib64/libacl_rt.so", index)
        self.call("aclInit", None)
        self.call("aclrtSetDevice", index)
        self._context = self.create("aclrtGetCurrentContext")

    def enter(self):
        """Gives the device to a thread."""
        self.call("aclrtSetCurrentContext", self._context)

    def allocate(self, nbytes):
        return self.create("aclrtMalloc", nbytes, 0)

    def allocate_host(self, nbytes):
        return self.create("aclrtMallocHost", nbytes)

    def create_stream(self):
        return self.create("aclrtCreateStream")

    def copy_on(self, stream, dest, source, nbytes):
        device_to_device = 3
        self.call("aclrtMemcpyAsync", dest, nbytes, source, nbytes, device_to_device, stream)

    def copy(self, dest, source, nbytes):
        by_address = 4
        self.call("aclrtMemcpy", dest, nbytes, source, nbytes, by_address)


class DeviceArray:
    """A private array of another library, which shares it by DLPack."""

    def __init__(self, emulator, values):
        self.emulator = emulator
        self.shape, self.dtype, self.nbytes = values.shape, values.dtype, values.nbytes
        self.address = emulator.allocate(values.nbytes)
        emulator.write(self.address, values)

    def __dlpack__(self):
        return self.emulator.capsule(self.address, self.shape, self.dtype.name)

    def read(self):
        return self.emulator.read(self.address, self.shape, self.dtype)
