"""Checks of numbers, which ctypes would cut to their C types in silence."""

import operator
from typing import Any, SupportsIndex

from goshmem._dtypes import DType
from goshmem._errors import ArgumentError

_INT_LIMIT = 2**31


def integer(routine: str, name: str, value: SupportsIndex, least: int = -_INT_LIMIT, most: int = _INT_LIMIT - 1) -> int:
    try:
        checked = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{routine}: {name} is {value!r}. Pass an integer") from None
    if not least <= checked <= most:
        raise ArgumentError(f"{routine}: {name} is {checked}, outside {least}..{most}. Check how it is computed")
    return checked


def number(routine: str, name: str, value: Any, dtype: DType) -> int | float:
    """Checks a value for an element of an integer or a real dtype."""
    if dtype.name.startswith("float"):
        if not hasattr(value, "__float__"):
            raise ArgumentError(f"{routine}: {name} is {value!r}. Pass a number")
        return float(value)
    values = 2 ** (8 * dtype.itemsize)
    least = 0 if dtype.name.startswith("uint") else -values // 2
    return integer(routine, name, value, least, least + values - 1)
