"""The types of elements, and their names in the library, the buffer protocol and DLPack."""

import ctypes
import sys
from typing import NamedTuple

from goshmem import _constants
from goshmem._errors import ArgumentError


class DType(NamedTuple):
    name: str  # as in NumPy and PyTorch
    itemsize: int
    code: int  # shmemx_type_t
    format: bytes | None  # in the buffer protocol
    dlpack_code: int | None


_ALL = (
    DType("int8", 1, _constants.TYPE_INT8, b"b", 0),
    DType("int16", 2, _constants.TYPE_INT16, b"h", 0),
    DType("int32", 4, _constants.TYPE_INT32, b"i", 0),
    DType("int64", 8, _constants.TYPE_INT64, b"l", 0),
    DType("uint8", 1, _constants.TYPE_UINT8, b"B", 1),
    DType("uint16", 2, _constants.TYPE_UINT16, b"H", 1),
    DType("uint32", 4, _constants.TYPE_UINT32, b"I", 1),
    DType("uint64", 8, _constants.TYPE_UINT64, b"L", 1),
    DType("float16", 2, _constants.TYPE_FLOAT16, b"e", 2),
    DType("float32", 4, _constants.TYPE_FLOAT32, b"f", 2),
    DType("float64", 8, _constants.TYPE_FLOAT64, b"d", 2),
    DType("float128", ctypes.sizeof(ctypes.c_longdouble), _constants.TYPE_LONG_DOUBLE, b"g", None),
    DType("bfloat16", 2, _constants.TYPE_BFLOAT16, None, 4),
    DType("complex32", 4, _constants.TYPE_COMPLEX32, None, 5),
    DType("complex64", 8, _constants.TYPE_COMPLEX64, b"Zf", 5),
    DType("complex128", 16, _constants.TYPE_COMPLEX128, b"Zd", 5),
    DType("bool", 1, _constants.TYPE_BOOL, b"?", 6),
    DType("float8_e4m3fn", 1, _constants.TYPE_FLOAT8_E4M3FN, None, 10),
    DType("float8_e4m3fnuz", 1, _constants.TYPE_FLOAT8_E4M3FNUZ, None, 11),
    DType("float8_e5m2", 1, _constants.TYPE_FLOAT8_E5M2, None, 12),
    DType("float8_e5m2fnuz", 1, _constants.TYPE_FLOAT8_E5M2FNUZ, None, 13),
    DType("float8_e8m0fnu", 1, _constants.TYPE_FLOAT8_E8M0FNU, None, 14),
)

BY_NAME = {dtype.name: dtype for dtype in _ALL}
BY_DLPACK_CODE_AND_BITS = {(dtype.dlpack_code, 8 * dtype.itemsize): dtype for dtype in _ALL}
_BY_FORMAT = {dtype.format.decode(): dtype for dtype in _ALL if dtype.format}
_PYTHON_TYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def parse(routine: str, dtype: object) -> DType:
    """Takes a name, a dtype of PyTorch or NumPy, or a scalar type of Python or NumPy."""
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        numpy = sys.modules.get("numpy")
        name = _PYTHON_TYPES.get(dtype) or (str(numpy.dtype(dtype)) if numpy else name)
    if name not in BY_NAME:
        raise ArgumentError(f"{routine}: the dtype {dtype!r} is not supported. Use one of {', '.join(BY_NAME)}")
    return BY_NAME[name]


def of_buffer(view: memoryview) -> DType | None:
    letters = view.format.lstrip("@=<")  # the library's hosts are all little-endian
    if letters in ("l", "q", "n"):
        return BY_NAME[f"int{8 * view.itemsize}"]
    if letters in ("L", "Q", "N", "c"):
        return BY_NAME[f"uint{8 * view.itemsize}"]
    return _BY_FORMAT.get(letters)
