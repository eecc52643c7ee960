"""Where an array's elements lie, whichever library made it."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from goshmem._device import Device
from goshmem._dtypes import DType
from goshmem._errors import ArgumentError

Shape = tuple[int, ...]

MAX_AXES = 64  # as in NumPy and the buffer protocol


class Layout:
    """Strides count bytes. The owner keeps the memory alive."""

    __slots__ = ("address", "contiguous", "device", "dtype", "owner", "readonly", "shape", "size", "strides")

    def __init__(
        self, address: int, shape: Shape, strides: Shape | None, dtype: DType, device: Device, owner: object, readonly: bool = False
    ) -> None:
        self.address = address
        self.shape = shape
        self.size = math.prod(shape)
        self.strides = strides  # None stands for C's order
        self.contiguous = strides is None or self.size == 0 or _is_c_order(shape, strides, dtype.itemsize)
        self.dtype = dtype
        self.device = device
        self.owner = owner
        self.readonly = readonly

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def byte_strides(self) -> Shape:
        if self.strides is not None:
            return self.strides
        return tuple(self.dtype.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def bounds(self) -> tuple[int, int]:
        """Returns the address of the first byte, and that after the last."""
        if self.contiguous:
            return self.address, self.address + self.nbytes
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.byte_strides(), strict=True)]
        below = sum(reach for reach in reaches if reach < 0)
        above = sum(reach for reach in reaches if reach > 0)
        return self.address + below, self.address + above + self.dtype.itemsize

    def view(self, address: int, shape: Shape, strides: Shape | None) -> "Layout":
        return Layout(address, shape, strides, self.dtype, self.device, self.owner, self.readonly)

    def index(self, key: Any) -> "Layout":
        """Selects as NumPy's basic indexing does."""
        keys = _spell_out(key if isinstance(key, tuple) else (key,), len(self.shape))
        axes = zip(self.shape, self.byte_strides(), strict=True)
        address = self.address
        shape = []
        strides = []
        for item in keys:
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            length, stride = next(axes)
            if isinstance(item, slice):
                chosen = range(length)[item]
                address += chosen.start * stride if chosen else 0
                shape.append(len(chosen))
                strides.append(chosen.step * stride if len(chosen) > 1 else stride)
            else:
                address += _position(item, length) * stride
        return self.view(address, tuple(shape), tuple(strides))

    def reshape(self, shape: Shape) -> "Layout":
        if not self.contiguous:
            raise ArgumentError("reshape: the array is not contiguous. Reshape the whole array, and then slice it")
        known = -math.prod(shape)
        lengths = shape
        if shape.count(-1) == 1 and known > 0:
            lengths = tuple(self.size // known if length == -1 else length for length in shape)
        if math.prod(lengths) != self.size or min(lengths, default=0) < 0:
            raise ArgumentError(f"reshape: {self.size} elements do not have the shape {shape}. Keep their number")
        return self.view(self.address, lengths, None)


def parse_shape(routine: str, shape: int | Sequence[int]) -> Shape:
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    except TypeError:
        raise ArgumentError(f"{routine}: the shape is {shape!r}. Pass an integer or a tuple of integers") from None
    if len(lengths) > MAX_AXES or math.prod(abs(length) or 1 for length in lengths) >= 2**58:
        raise ArgumentError(f"{routine}: the shape {lengths} is too large. Look for an overflow")
    return lengths


def _is_c_order(shape: Shape, strides: Shape, itemsize: int) -> bool:
    expected = itemsize
    for axis in reversed(range(len(shape))):
        if strides[axis] != expected and shape[axis] != 1:
            return False
        expected *= shape[axis]
    return True


def _spell_out(keys: tuple[Any, ...], axes: int) -> list[Any]:
    """Replaces the ellipsis, which is at the end unless it is given, by slices."""
    ellipses = [position for position, item in enumerate(keys) if item is ...]
    new_axes = sum(item is None for item in keys)
    missing = axes - (len(keys) - len(ellipses) - new_axes)
    if missing < 0 or len(ellipses) > 1 or axes + new_axes > MAX_AXES:
        raise IndexError(f"too many indices for an array of {axes} axes")
    at = ellipses[0] if ellipses else len(keys)
    return [*keys[:at], *[slice(None)] * missing, *keys[at + 1 :]]


def _position(item: Any, length: int) -> int:
    if isinstance(item, bool) or not hasattr(item, "__index__"):
        raise IndexError(f"a {type(item).__name__} selects no view. Use integers, slices, ... and None")
    position = operator.index(item)
    if not -length <= position < length:
        raise IndexError(f"the index {position} is outside an axis of length {length}")
    return position % length
