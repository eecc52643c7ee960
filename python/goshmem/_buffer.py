"""The buffer protocol in both directions."""

import ctypes
import math
import weakref
from _pickle import PickleBuffer
from ctypes import c_char_p, c_int, c_ssize_t, c_uint, c_void_p, py_object
from typing import TYPE_CHECKING

from goshmem import _cpython
from goshmem._device import HOST
from goshmem._layout import Layout, Shape

_PYBUF_FULL_RO = 0x11C
_PY_BF_GETBUFFER = 1
_PY_TPFLAGS_BASETYPE = 1 << 10

_BUFFER = ctypes.POINTER(_cpython.Buffer)
_get_buffer = _cpython.function("PyObject_GetBuffer", c_int, py_object, _BUFFER, c_int)
_release_buffer = _cpython.function("PyBuffer_Release", None, _BUFFER)
_memoryview_of = _cpython.function("PyMemoryView_FromBuffer", py_object, _BUFFER)


class _Slot(ctypes.Structure):
    _fields_ = (("slot", c_int), ("function", c_void_p))


class _Spec(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("basicsize", c_int), ("itemsize", c_int), ("flags", c_uint), ("slots", ctypes.POINTER(_Slot)))


# PickleBuffer's C function passes a request on to the object in its second field, so a type with that function and such a
# field exports a buffer. __buffer__ needs Python 3.12, and leaves torch.frombuffer with no reference to the memory.
_forward_request = _cpython.function("PyType_GetSlot", c_void_p, py_object, c_int)(PickleBuffer, _PY_BF_GETBUFFER)
_spec = _Spec(b"goshmem.Forwarder", 0, 0, _PY_TPFLAGS_BASETYPE, (_Slot * 2)(_Slot(_PY_BF_GETBUFFER, _forward_request)))
_cpython.keep_forever(_spec)  # the type points to its name

if TYPE_CHECKING:

    class _Forwarder:
        def __buffer__(self, flags: int, /) -> memoryview: ...

else:
    _Forwarder = _cpython.function("PyType_FromSpec", py_object, ctypes.POINTER(_Spec))(_spec)


class Exporter(_Forwarder):
    """Gives its subclass the buffer protocol."""

    __slots__ = ("_field1", "_field2")

    def __init__(self, layout: Layout) -> None:
        self._field2 = _export(layout)


# Their names end up in the TypeError.
class ArrayOnDevice:
    pass


class ArrayWithNoBufferFormat:
    pass


class _Ownership(weakref.ref[memoryview]):
    """Holds the memory's owner while a memoryview lives, since one that is made from an address has no field for that."""

    __slots__ = ("owner",)
    __hash__ = object.__hash__  # a writable memoryview has none
    owner: object


_owners: set[_Ownership] = set()
_cpython.keep_forever(_owners)


def _export(layout: Layout) -> object:
    if layout.device != HOST:
        return ArrayOnDevice()
    if layout.dtype.format is None:
        return ArrayWithNoBufferFormat()
    buffer = describe(layout.address, layout.shape, layout.byte_strides(), layout.dtype.itemsize, layout.dtype.format)
    view: memoryview = _memoryview_of(buffer)
    ownership = _Ownership(view, _owners.discard)  # a callback in Python would swallow a KeyboardInterrupt
    ownership.owner = layout.owner
    _owners.add(ownership)
    return view


def describe(address: int, shape: Shape, strides: Shape, itemsize: int, format: bytes) -> _cpython.Buffer:
    sizes = c_ssize_t * len(shape)
    nbytes = itemsize * math.prod(shape)
    return _cpython.Buffer(address, None, nbytes, itemsize, 0, len(shape), format, sizes(*shape), sizes(*strides))


def address_of(view: memoryview) -> int:
    """Returns the address of the first element."""
    buffer = _cpython.Buffer()
    _get_buffer(view, buffer, _PYBUF_FULL_RO)
    address = buffer.buf or 0
    _release_buffer(buffer)
    return address
