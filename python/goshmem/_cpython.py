"""The parts of CPython's C interface that stand in for an extension module."""

import ctypes
from ctypes import c_char_p, c_int, c_ssize_t, c_void_p, py_object
from typing import Any


def function(name: str, result: Any, *parameters: Any) -> Any:
    """Binds a function afresh, since the attributes of ctypes.pythonapi are shared with other packages."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


class Buffer(ctypes.Structure):
    """Py_buffer"""

    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format", c_char_p),
        ("shape", ctypes.POINTER(c_ssize_t)),
        ("strides", ctypes.POINTER(c_ssize_t)),
        ("suboffsets", c_void_p),
        ("internal", c_void_p),
    )


# Keeps an object past the clearing of modules at exit, for what other threads or libraries may still use then.
keep_forever = function("Py_IncRef", None, py_object)
