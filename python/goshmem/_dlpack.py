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

_PLACE_BYTES = max(ctypes.sizeof(_Plain), ctypes.sizeof(_Versioned))
_PLACES_IN_PAGE = 64
_WORD_BYTES = 8


class _Page:
    """Holds the structures of many exports, so that one comparison tells that none of them has been deleted."""

    __slots__ = ("address", "expected", "exports", "memory")

    def __init__(self) -> None:
        self.memory = bytearray(_PLACES_IN_PAGE * _PLACE_BYTES)
        self.expected = self.memory.copy()
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.exports: set[_Export] = set()


class _Export:
    __slots__ = ("capsule", "managed", "name", "offset", "owner", "page")

    def __init__(self, managed: _Plain | _Versioned, name: bytes, owner: object) -> None:
        self.managed = managed  # which holds the shape and the strides
        self.name = name
        self.owner = owner
        self.page, self.offset = _take_place()
        place = slice(self.offset, self.offset + ctypes.sizeof(managed))
        self.page.memory[place] = self.page.expected[place] = bytes(managed)
        self.capsule = _new_capsule(self.page.address + self.offset, name, None)

    def is_deleted(self) -> bool:
        word = slice(self.offset, self.offset + _WORD_BYTES)
        return self.page.memory[word] != self.page.expected[word]

    def release(self) -> None:
        _unconsumed.discard(self)
        try:
            self.page.exports.remove(self)
        except KeyError:  # another thread has done it
            return
        word = slice(self.offset, self.offset + _WORD_BYTES)
        self.page.expected[word] = self.page.memory[word]
        _vacant.append((self.page, self.offset))


_FIRST_SWEEP = 64
_next_sweep = _FIRST_SWEEP
_pages: list[_Page] = []
_vacant: list[tuple[_Page, int]] = []
_unconsumed: set[_Export] = set()  # when they were last looked at
_cpython.keep_forever(_pages)


def _take_place() -> tuple[_Page, int]:
    try:
        return _vacant.pop()
    except IndexError:
        page = _Page()
        _pages.append(page)
        _vacant.extend([(page, place * _PLACE_BYTES) for place in range(1, _PLACES_IN_PAGE)])
        return page, 0


def _count_exports() -> int:
    return len(_pages) * _PLACES_IN_PAGE - len(_vacant)


def export(layout: Layout, versioned: bool) -> Any:
    """Returns a capsule, which keeps the layout's owner alive."""
    dtype = layout.dtype
    strides = [stride // dtype.itemsize for stride in layout.byte_strides()]
    if dtype.dlpack_code is None:
        raise BufferError(f"DLPack has no {dtype.name}. Use numpy.asarray")
    if min(strides, default=0) < 0:
        raise BufferError("the array has a negative stride, on which PyTorch aborts. Use numpy.asarray, or reverse the view instead")
    if _count_exports() >= _next_sweep:
        release_deleted()
    sizes = c_int64 * len(strides)
    element = (dtype.dlpack_code, 8 * dtype.itemsize, 1)
    tensor = _Tensor(layout.address, *layout.device, len(strides), *element, sizes(*layout.shape), sizes(*strides))
    if versioned:
        exported = _Export(_Versioned(_VERSION, None, _DELETER, 0, tensor), _VERSIONED_NAME, layout.owner)
    else:
        exported = _Export(_Plain(tensor, None, _DELETER), _PLAIN_NAME, layout.owner)
    capsule = exported.capsule  # held before another thread can see the export
    exported.page.exports.add(exported)
    _unconsumed.add(exported)
    return capsule


def release_deleted() -> None:
    """Lets go of the owners of the exports that are no longer used."""
    global _next_sweep
    for exported in _unconsumed.copy():
        dropped = sys.getrefcount(exported.capsule) == 2  # the attribute, and the argument
        if not _capsule_is(exported.capsule, exported.name):  # a consumer renames it
            _unconsumed.discard(exported)
        elif dropped:
            exported.release()
    for page in _pages:
        if page.memory != page.expected:
            for exported in page.exports.copy():
                if exported.is_deleted():
                    exported.release()
    _next_sweep = _FIRST_SWEEP + 2 * _count_exports()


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
