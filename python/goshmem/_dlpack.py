"""DLPack in both directions."""

import ctypes
import sys
from ctypes import c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from typing import Any

from goshmem import _cpython
from goshmem._device import HOST
from goshmem._dtypes import BY_DLPACK_CODE_AND_BITS
from goshmem._layout import Layout

_VERSION = (1, 1)
_READ_ONLY = 1
_PINNED_HOST = 3
_PLAIN_NAME = b"dltensor"
_VERSIONED_NAME = b"dltensor_versioned"


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Plain(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("context", c_void_p), ("deleter", c_void_p))


class _Versioned(ctypes.Structure):
    _fields_ = (("version", c_uint32 * 2), ("context", c_void_p), ("deleter", c_void_p), ("flags", c_uint64), ("tensor", _Tensor))


_new_capsule = _cpython.function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_capsule_is = _cpython.function("PyCapsule_IsValid", c_int, py_object, c_char_p)
_capsule_pointer = _cpython.function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)

# The deleter runs on any thread, with any locks held, and maybe after the interpreter has gone, so it cannot be Python's.
# time(2) overwrites the first word of the structure that it is given, which is all that release_deleted needs.
_DELETER = ctypes.cast(ctypes.CDLL(None).time, c_void_p)


class _Export:
    __slots__ = ("capsule", "first_word", "managed", "name", "original_word", "owner")

    def __init__(self, managed: _Plain | _Versioned, name: bytes, owner: object) -> None:
        self.managed = managed
        self.name = name
        self.owner = owner
        self.first_word = c_uint64.from_buffer(managed)
        self.original_word = self.first_word.value
        self.capsule = _new_capsule(ctypes.addressof(managed), name, None)

    def is_deleted(self) -> bool:
        if self.first_word.value != self.original_word:
            return True
        dropped = sys.getrefcount(self.capsule) == 2  # the attribute, and the argument
        return dropped and _capsule_is(self.capsule, self.name)  # a consumer renames it


_FIRST_SWEEP = 64
_next_sweep = _FIRST_SWEEP
_exports: set[_Export] = set()
_cpython.keep_forever(_exports)


def export(layout: Layout, versioned: bool) -> Any:
    """Returns a capsule, which keeps the layout's owner alive."""
    dtype = layout.dtype
    strides = [stride // dtype.itemsize for stride in layout.byte_strides()]
    if dtype.dlpack_code is None:
        raise BufferError(f"DLPack has no {dtype.name}. Use numpy.asarray")
    if min(strides, default=0) < 0:
        raise BufferError("the array has a negative stride, on which PyTorch aborts. Use numpy.asarray, or reverse the view instead")
    if len(_exports) >= _next_sweep:
        release_deleted()
    sizes = c_int64 * len(strides)
    element = (dtype.dlpack_code, 8 * dtype.itemsize, 1)
    tensor = _Tensor(layout.address, *layout.device, len(strides), *element, sizes(*layout.shape), sizes(*strides))
    if versioned:
        exported = _Export(_Versioned(_VERSION, None, _DELETER, 0, tensor), _VERSIONED_NAME, layout.owner)
    else:
        exported = _Export(_Plain(tensor, None, _DELETER), _PLAIN_NAME, layout.owner)
    capsule = exported.capsule  # held before another thread can see the export
    _exports.add(exported)
    return capsule


def release_deleted() -> None:
    """Lets go of the owners of the exports that are no longer used."""
    global _next_sweep
    _exports.difference_update([exported for exported in _exports.copy() if exported.is_deleted()])
    _next_sweep = _FIRST_SWEEP + 2 * len(_exports)


def layout_of(array: Any) -> Layout | None:
    """Describes another library's array, unless its dtype is unknown. The capsule stays unconsumed, and owns the memory."""
    try:
        capsule = array.__dlpack__(max_version=_VERSION)
    except TypeError:  # from before DLPack 1.0
        capsule = array.__dlpack__()
    readonly = False
    if _capsule_is(capsule, _VERSIONED_NAME):
        managed = _Versioned.from_address(_capsule_pointer(capsule, _VERSIONED_NAME))
        tensor = managed.tensor
        readonly = bool(managed.flags & _READ_ONLY)
    else:
        tensor = _Tensor.from_address(_capsule_pointer(capsule, _PLAIN_NAME))
    dtype = BY_DLPACK_CODE_AND_BITS.get((tensor.code, tensor.bits))
    if dtype is None or tensor.lanes != 1:
        return None
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim]) if tensor.strides else None
    device = HOST if tensor.device_type in (HOST[0], _PINNED_HOST) else (tensor.device_type, tensor.device_id)
    return Layout((tensor.data or 0) + tensor.byte_offset, shape, strides, dtype, device, capsule, readonly)
