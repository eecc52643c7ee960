"""Waits for, and tests of, this PE's own symmetric integers."""

import ctypes
from enum import IntEnum
from typing import Any

from goshmem import _constants, _interrupt, _strides
from goshmem._arguments import number
from goshmem._layout import Layout
from goshmem._library import call_for_result, lib
from goshmem._operands import Operands
from goshmem._prototypes import C_TYPES, WAITABLE

_NONE = ctypes.c_size_t(-1).value


class ComparisonType(IntEnum):
    CMP_EQ = _constants.CMP_EQ
    CMP_NE = _constants.CMP_NE
    CMP_GT = _constants.CMP_GT
    CMP_GE = _constants.CMP_GE
    CMP_LT = _constants.CMP_LT
    CMP_LE = _constants.CMP_LE


def wait_until(array: object, value: int, comparison: ComparisonType = ComparisonType.CMP_EQ) -> None:
    """Waits until every element compares so with a value."""
    _compare("wait_until", "wait_until_all", array, value, comparison)


def wait_until_any(array: object, value: int, comparison: ComparisonType = ComparisonType.CMP_EQ) -> int | None:
    """Waits until an element compares so with a value, and returns its flat index. An empty array gives None."""
    return _index(*_compare("wait_until_any", "wait_until_any", array, value, comparison))


def test_all(array: object, value: int, comparison: ComparisonType = ComparisonType.CMP_EQ) -> bool:
    """Tells whether wait_until would return."""
    result, _ = _compare("test_all", "test_all", array, value, comparison)
    return bool(result)


def test_any(array: object, value: int, comparison: ComparisonType = ComparisonType.CMP_EQ) -> int | None:
    """Is wait_until_any that returns None rather than wait."""
    return _index(*_compare("test_any", "test_any", array, value, comparison))


def check_comparison(operands: Operands, comparison: ComparisonType) -> int:
    if not isinstance(comparison, ComparisonType):
        raise operands.refusal(f"the comparison is {comparison!r}. Pass one such as ComparisonType.CMP_GE")
    return comparison


def _compare(routine: str, c_routine: str, array: object, value: int, comparison: ComparisonType) -> tuple[Any, list[int] | None]:
    """Returns the C routine's result and, for a strided array, the positions of its elements among those that C was given."""
    operands = Operands(routine)
    layout = operands.source("the array", array)
    if layout.dtype.name not in WAITABLE:
        raise operands.refusal(f"the array is {layout.dtype.name}. Use one of {', '.join(WAITABLE)}")
    operands.check_symmetric("the array", layout)
    condition = (check_comparison(operands, comparison), number(routine, "the value", value, layout.dtype))
    start, end = layout.bounds()
    count = (end - start) // layout.dtype.itemsize
    positions = None if layout.contiguous else _positions(operands, layout, start)
    operands.wait_for_stream()
    _interrupt.arm()
    compare = getattr(lib, f"shmem_{C_TYPES[layout.dtype.name][0]}_{c_routine}")
    return call_for_result(compare, start, count, _exclude_others(positions, count), *condition), positions


def _positions(operands: Operands, layout: Layout, start: int) -> list[int]:
    itemsize = layout.dtype.itemsize
    positions = [(layout.address - start) // itemsize]
    for length, stride in _strides.squeezed(layout):
        if stride % itemsize:
            raise operands.refusal(f"the stride {stride} is no multiple of the element's size. Pass aligned elements")
        positions = [position + step * stride // itemsize for position in positions for step in range(length)]
    return positions


def _exclude_others(positions: list[int] | None, count: int) -> Any:
    if positions is None:
        return None
    status = (ctypes.c_int * count)()
    ctypes.memset(status, 1, ctypes.sizeof(status))
    for position in positions:
        status[position] = 0
    return status


def _index(position: int, positions: list[int] | None) -> int | None:
    if position == _NONE:
        return None
    return position if positions is None else positions.index(position)
