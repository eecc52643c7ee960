"""Stands in for torch_npu: PyTorch's device "npu", with its memory and streams in the Ascend emulator.

The CPU cannot touch that memory, so operators compute on copies. They finish their stream first, and are synchronous.
"""

import contextlib
import sys
import threading
import types

import emulators
import torch
from torch.utils import _pytree, backend_registration

aten = torch.ops.aten
_CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
# These touch no element, so the CPU's kernels serve.
_VIEWS = ("as_strided", "view", "_reshape_alias", "view_as_real", "view_as_complex", "set_.source_Storage_storage_offset")
ND, FRACTAL_NZ = 2, 29


class Stream:
    def __init__(self, emulator):
        self.npu_stream = emulator.create_stream()


class Npu(backend_registration._DummyBackendModule):
    """Is torch.npu. A process can make only one."""

    def __init__(self, index):
        self.emulator = emulators.Ascend(index)
        self.device = torch.device("privateuseone", index)
        self._default_stream = Stream(self.emulator)
        self._thread = threading.local()
        backend_registration._setup_privateuseone_for_python_backend("npu", self)
        sys.modules["torch_npu"] = types.SimpleNamespace(get_npu_format=lambda tensor: getattr(tensor, "npu_format", ND))
        self._libraries = self._register_operators()

    def current_device(self):
        return self.device.index

    def current_stream(self, device=None):
        return getattr(self._thread, "stream", self._default_stream)

    @contextlib.contextmanager
    def new_stream(self):
        """Makes it the thread's current one."""
        self._thread.stream = Stream(self.emulator)
        try:
            yield self._thread.stream.npu_stream
        finally:
            del self._thread.stream

    def _register_operators(self):
        named = torch.library.Library("aten", "IMPL", "PrivateUse1")
        named.impl("empty.memory_format", self._empty)
        named.impl("empty_strided", self._empty_strided)
        named.impl("_copy_from", lambda source, dest, non_blocking=False: self._on_copies(aten.copy_.default, dest, source))
        for name in _VIEWS:
            packet, _, overload = name.partition(".")
            view = getattr(getattr(aten, packet), overload or "default")
            named.impl(name, lambda *arguments, view=view: view.redispatch(_CPU_KERNEL, *arguments))
        others = torch.library.Library("_", "IMPL")
        others.fallback(self._on_copies, "PrivateUse1")
        return named, others

    def _empty(self, size, dtype=None, **_):
        return self._empty_strided(size, torch.empty(size, device="meta").stride(), dtype)

    def _empty_strided(self, size, stride, dtype=None, **_):
        model = torch.empty_strided(size, stride, dtype=dtype, device="meta")
        nbytes = max(model.untyped_storage().nbytes(), model.element_size())
        self.emulator.enter()
        address = self.emulator.allocate(nbytes)
        flat = self.emulator.capsule(address, (nbytes // model.element_size(),), str(model.dtype).removeprefix("torch."))
        return torch.from_dlpack(flat).as_strided(size, stride).data

    def _on_copies(self, operator, *arguments, **named):
        self.emulator.enter()
        self.emulator.call("aclrtSynchronizeStream", self.current_stream().npu_stream)
        originals = {}

        def to_host(tensor):
            if tensor.is_cpu:
                return tensor
            storage = tensor.untyped_storage()
            copied = torch.UntypedStorage(storage.nbytes())
            self.emulator.copy(copied.data_ptr(), storage.data_ptr(), storage.nbytes())
            copy = torch.empty(0, dtype=tensor.dtype).set_(copied, tensor.storage_offset(), tensor.shape, tensor.stride())
            originals[id(copy)] = tensor
            return copy

        def to_device(result):
            if id(result) not in originals:
                return result if operator is aten.copy_.default else result.to(self.device)
            storage = originals[id(result)].untyped_storage()
            self.emulator.copy(storage.data_ptr(), result.untyped_storage().data_ptr(), storage.nbytes())
            return originals[id(result)]

        arguments, named = _pytree.tree_map_only(torch.Tensor, to_host, (arguments, named))
        return _pytree.tree_map_only(torch.Tensor, to_device, operator(*arguments, **named))
