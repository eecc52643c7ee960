"""Accelerators: their names, their memory, and the streams that operations wait for."""

import ctypes
import re
import sys
from typing import TYPE_CHECKING, Any, Final

from goshmem import _constants, _job
from goshmem._errors import ArgumentError
from goshmem._library import call, call_for_result, lib

if TYPE_CHECKING:
    from goshmem._layout import Layout

# DLPack's type of device, and an index.
Device = tuple[int, int]

HOST: Final[Device] = (1, 0)
CUDA: Final = 2
NPU: Final = 12  # DLPack's type for extensions, which PyTorch takes for the device that torch_npu adds
_CUDA_MANAGED: Final = 13

_TYPES = {"cuda": CUDA, "npu": NPU}
_NAMES = {CUDA: "cuda", NPU: "npu", _CUDA_MANAGED: "cuda"}
_KINDS = {"cuda": _constants.DEVICE_CUDA, "npu": _constants.DEVICE_ASCEND}
_DEFAULT_STREAM = 0
# NumPy's letter for each of DLPack's codes.
_TYPE_KINDS: dict[int | None, str] = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
# NCHW, NHWC, ND and NCDHW. In any other, the bytes of a tensor of torch_npu are not where its strides say.
_PLAIN_NPU_FORMATS = (0, 1, 2, 30)

# What select has returned in this job, by its argument.
_selected: dict[Device, Device] = {}
_job.after_end.append(_selected.clear)


def parse(device: object) -> Device:
    """Reads "cpu", "cuda", "npu:1" or a torch.device. An index that is left out is DEVICE_CURRENT."""
    found = re.fullmatch(r"(cpu|cuda|npu)(?::([0-9]{1,6}))?", str(device))
    if found is None:
        raise ArgumentError(f"the device is {device!r}. Use 'cpu', 'cuda' or 'npu', with an index as in 'cuda:1' or not")
    if found[1] == "cpu":
        return HOST
    return _TYPES[found[1]], int(found[2] or _constants.DEVICE_CURRENT)


def name(device: Device) -> str:
    """Undoes parse."""
    return "cpu" if device == HOST else f"{_name_of_type(device)}:{device[1]}"


def _name_of_type(device: Device) -> str:
    if device[0] not in _NAMES:
        raise ArgumentError(f"the array is on a device of DLPack's type {device[0]}. Move it to the CPU, CUDA or an NPU")
    return _NAMES[device[0]]


def select(device: Device) -> Device:
    """Lets the library use the device's memory and streams, and returns the device with its real index."""
    if device == HOST:
        return HOST
    if device not in _selected:
        _selected[device] = _select(device)
    return _selected[device]


def _select(device: Device) -> Device:
    type_name = _name_of_type(device)
    index = device[1]
    if index == _constants.DEVICE_CURRENT and not _selected and (module := _torch_module(type_name)):
        index = module.current_device()  # PyTorch may not have told the driver yet
    call(lib.shmemx_device_select, _KINDS[type_name], index)
    kind, real_index = ctypes.c_int(), ctypes.c_int()
    call(lib.shmemx_device_query, ctypes.byref(kind), ctypes.byref(real_index))
    return device[0], real_index.value


def select_for_tensor(tensor: Any) -> Device:
    """Is select for a tensor of PyTorch. It refuses one whose memory the library would misread."""
    device = parse(tensor.device)
    if device[0] == CUDA and sys.modules["torch"].version.hip:
        raise ArgumentError("the tensor is on an AMD GPU, which PyTorch calls cuda too. Move it to the CPU")
    if device[0] == NPU:
        layout = int(sys.modules["torch_npu"].get_npu_format(tensor))
        if layout not in _PLAIN_NPU_FORMATS:
            raise ArgumentError(f"the tensor has the NPU's internal format {layout}. Convert it with torch_npu.npu_format_cast(tensor, 2)")
    return select(device)


def allocate(device: Device, nbytes: int, zeroed: bool) -> int:
    """Returns the address of a symmetric block, on all PEs together."""
    select(device)
    if zeroed:
        return int(call_for_result(lib.shmemx_device_calloc, nbytes, 1))
    return int(call_for_result(lib.shmemx_device_malloc, nbytes))


def stream_handle(stream: Any) -> int:
    """Reads an integer, or a stream of PyTorch, torch_npu, CuPy or cuda.core."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for attribute in ("npu_stream", "cuda_stream", "ptr"):
        # torch_npu launches from a queue of its own, which reading npu_stream drains. So no handle may be kept.
        if (handle := getattr(stream, attribute, None)) is not None:
            return int(handle)
    if type(stream) is not int or not 0 <= stream < 2**63:
        raise ArgumentError(f"the stream is {stream!r}. Pass one of PyTorch, CuPy or cuda.core, or a handle as an integer")
    return stream


def _torch_module(type_name: str) -> Any:
    """Returns torch.cuda or torch.npu if the program has begun to use it, and otherwise None."""
    module = getattr(sys.modules.get("torch"), type_name, None)
    return module if module is not None and module.is_initialized() else None


def current_stream(device: Device) -> int:
    """Returns the calling thread's stream in PyTorch or else in CuPy, if the program uses one, or else the default."""
    type_name = _name_of_type(device)
    if module := _torch_module(type_name):
        return stream_handle(module.current_stream(device[1]))
    if type_name == "cuda" and (cupy := sys.modules.get("cupy")):
        return stream_handle(cupy.cuda.get_current_stream(device[1]))
    return _DEFAULT_STREAM


def stream_of(owner: object, device: Device, stream: object = None) -> int:
    """Returns the stream that an operation on the owner's memory has to wait for. The device must be selected."""
    if stream is not None:
        return stream_handle(stream)
    if device == HOST:
        return _constants.NO_STREAM
    if device[0] != NPU and type(owner).__name__ == "PyCapsule":
        return _DEFAULT_STREAM  # DLPack has made that one wait for the producer's
    return current_stream(device)


def synchronize(owner: object, device: Device, stream: object = None) -> None:
    """Waits for that stream, before a routine that takes none."""
    handle = stream_of(owner, device, stream)
    if handle != _constants.NO_STREAM:
        call(lib.shmemx_device_synchronize, handle)


def cuda_array_interface(layout: "Layout") -> dict[str, Any]:
    """Describes an array on a GPU. It names no stream, since an operation that has ended has left no work on any."""
    kind = _TYPE_KINDS.get(layout.dtype.dlpack_code)
    if layout.device[0] != CUDA or kind is None or layout.dtype.format is None:
        raise AttributeError("__cuda_array_interface__ is for arrays on a GPU whose dtype NumPy has. Use DLPack")
    return {
        "version": 3,
        "data": (layout.address if layout.size else 0, False),
        "shape": layout.shape,
        "strides": None if layout.contiguous else layout.strides,
        "typestr": f"<{kind}{layout.dtype.itemsize}",
        "stream": None,
    }
