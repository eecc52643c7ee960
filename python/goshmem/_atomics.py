"""Atomics on one element of a PE's copy of a symmetric array. Those that return nothing are complete after quiet()."""

from typing import Any

from goshmem._arguments import integer, number
from goshmem._library import call_for_result, lib
from goshmem._operands import Operands
from goshmem._prototypes import ATOMIC_INTEGERS, ATOMIC_NUMBERS, C_TYPES


def atomic_fetch(var: object, remote_pe: int) -> Any:
    """Returns the element, an int or a float."""
    return _atomic("atomic_fetch", ATOMIC_NUMBERS, var, remote_pe)


def atomic_set(var: object, value: float, remote_pe: int) -> None:
    _atomic("atomic_set", ATOMIC_NUMBERS, var, remote_pe, value)


def atomic_swap(var: object, value: float, remote_pe: int) -> Any:
    """Sets the element, and returns its old value."""
    return _atomic("atomic_swap", ATOMIC_NUMBERS, var, remote_pe, value)


def atomic_compare_swap(var: object, expected: int, value: int, remote_pe: int) -> int:
    """Sets the element if it is as expected, and returns its old value either way."""
    return int(_atomic("atomic_compare_swap", ATOMIC_INTEGERS, var, remote_pe, expected, value))


def atomic_add(var: object, value: int, remote_pe: int) -> None:
    _atomic("atomic_add", ATOMIC_INTEGERS, var, remote_pe, value)


def atomic_fetch_add(var: object, value: int, remote_pe: int) -> int:
    """Is atomic_add that returns the old value."""
    return int(_atomic("atomic_fetch_add", ATOMIC_INTEGERS, var, remote_pe, value))


def atomic_and(var: object, value: int, remote_pe: int) -> None:
    _atomic("atomic_and", ATOMIC_INTEGERS, var, remote_pe, value)


def atomic_fetch_and(var: object, value: int, remote_pe: int) -> int:
    """Is atomic_and that returns the old value."""
    return int(_atomic("atomic_fetch_and", ATOMIC_INTEGERS, var, remote_pe, value))


def atomic_or(var: object, value: int, remote_pe: int) -> None:
    _atomic("atomic_or", ATOMIC_INTEGERS, var, remote_pe, value)


def atomic_fetch_or(var: object, value: int, remote_pe: int) -> int:
    """Is atomic_or that returns the old value."""
    return int(_atomic("atomic_fetch_or", ATOMIC_INTEGERS, var, remote_pe, value))


def atomic_xor(var: object, value: int, remote_pe: int) -> None:
    _atomic("atomic_xor", ATOMIC_INTEGERS, var, remote_pe, value)


def atomic_fetch_xor(var: object, value: int, remote_pe: int) -> int:
    """Is atomic_xor that returns the old value."""
    return int(_atomic("atomic_fetch_xor", ATOMIC_INTEGERS, var, remote_pe, value))


def _atomic(routine: str, dtypes: tuple[str, ...], var: object, pe: int, *values: float) -> Any:
    operands = Operands(routine)
    element = operands.word("var", var, dtypes, written=bool(values))
    numbers = [number(routine, "the value", value, element.dtype) for value in values]
    pe = integer(routine, "remote_pe", pe)
    operands.wait_for_stream()
    return call_for_result(getattr(lib, f"shmem_{C_TYPES[element.dtype.name][0]}_{routine}"), element.address, *numbers, pe)
