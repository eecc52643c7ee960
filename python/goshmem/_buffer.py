"""The buffer protocol in both directions."""

import ctypes
import math
from _pickle import PickleBuffer
from ctypes import c_char_p, c_int, c_ssize_t, c_uint, c_void_p, py_object
from typing import TYPE_CHECKING, Any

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


_get_slot = _cpython.function("PyType_GetSlot", c_void_p, py_object, c_int)
_type_from_spec = _cpython.function("PyType_FromSpec", py_object, ctypes.POINTER(_Spec))


def _type_that_exports_like(model: type, name: bytes, basicsize: int) -> Any:
    slots = (_Slot * 2)(_Slot(_PY_BF_GETBUFFER, _get_slot(model, _PY_BF_GETBUFFER)))
    spec = _Spec(name, basicsize, 0, _PY_TPFLAGS_BASETYPE, slots)
    _cpython.keep_forever(spec)  # the type points to its name
    return _type_from_spec(spec)


if TYPE_CHECKING:

    class _Forwarder:
        def __buffer__(self, flags: int, /) -> memoryview: ...

    class _ViewFields: ...

else:
    # PickleBuffer's C function passes a request on to the object in its second field, so a type with that function and such a
    # field exports a buffer. __buffer__ needs Python 3.12, and leaves torch.frombuffer with no reference to the memory.
    _Forwarder = _type_that_exports_like(PickleBuffer, b"goshmem.Forwarder", 0)
    _ViewFields = _type_that_exports_like(memoryview, b"goshmem.ViewFields", memoryview.__basicsize__)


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


class _Memory(_ViewFields):
    """Exports in a memoryview's place, from a copy of its fields, and holds it and the memory's owner for the consumers.

    The memoryview must have no exports of its own: before Python 3.12.7 the collector crashes on one in a cycle that has.
    """

    __slots__ = ("_owner", "_view")

    def __init__(self, view: memoryview, owner: object) -> None:
        self._view = view
        self._owner = owner
        header = object.__basicsize__
        ctypes.memmove(id(self) + header, id(view) + header, memoryview.__basicsize__ - header)


def _export(layout: Layout) -> object:
    if layout.device != HOST:
        return ArrayOnDevice()
    if layout.dtype.format is None:
        return ArrayWithNoBufferFormat()
    buffer = describe(layout.address, layout.shape, layout.byte_strides(), layout.dtype.itemsize, layout.dtype.format)
    return _Memory(_memoryview_of(buffer), layout.owner)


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
