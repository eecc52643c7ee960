"""Turns strided arrays into what the library moves: rows, and contiguous buffers."""

import ctypes
import itertools
import operator
import sys
from collections.abc import Iterator
from ctypes import c_char, c_int, c_ssize_t, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

from goshmem import _buffer, _cpython
from goshmem._device import HOST
from goshmem._layout import Layout

# From this size NumPy's copy is worth describing the arrays to it. It has loops for each element size, and CPython a call for each run.
_NUMPY_BYTES = 4096

_BUFFER = ctypes.POINTER(_cpython.Buffer)
_to_contiguous = _cpython.function("PyBuffer_ToContiguous", c_int, c_void_p, _BUFFER, c_ssize_t, c_char)
_from_contiguous = _cpython.function("PyBuffer_FromContiguous", c_int, _BUFFER, c_void_p, c_ssize_t, c_char)


class _Axis(NamedTuple):
    length: int
    dest_stride: int
    source_stride: int


class Rows(NamedTuple):
    """The arguments of shmemx_putmem_2d."""

    dest: int
    source: int
    rows: int
    row_bytes: int
    dest_pitch: int
    source_pitch: int


def squeezed(layout: Layout) -> list[tuple[int, int]]:
    """Returns the lengths and strides of the axes whose length is not 1."""
    return [axis for axis in zip(layout.shape, layout.byte_strides(), strict=True) if axis[0] != 1]


def ascending(remote: Layout, local: Layout) -> tuple[Layout, Layout]:
    """Pairs the same elements of two arrays of one shape, in an order in which the first has no negative stride."""
    remote_axes = squeezed(remote)
    key = tuple(slice(None, None, -1 if stride < 0 else 1) for _, stride in remote_axes)
    return _with_axes(remote, remote_axes).index(key), _with_axes(local, squeezed(local)).index(key)


def rows(dest: Layout, source: Layout) -> Iterator[Rows]:
    """Covers two arrays of one shape with few 2-D transfers."""
    axes, row_bytes = _merged_axes(dest, source)
    fitting = [axis for axis in axes if min(axis.dest_stride, axis.source_stride) >= row_bytes]
    row_axis = _Axis(1, row_bytes, row_bytes)
    if fitting:
        row_axis = max(fitting)
        axes.remove(row_axis)
    dest_strides = [axis.dest_stride for axis in axes]
    source_strides = [axis.source_stride for axis in axes]
    for position in itertools.product(*(range(axis.length) for axis in axes)):
        to = dest.address + sum(map(operator.mul, position, dest_strides))
        origin = source.address + sum(map(operator.mul, position, source_strides))
        yield Rows(to, origin, row_axis.length, row_bytes, row_axis.dest_stride, row_axis.source_stride)


def pack(layout: Layout) -> Layout:
    """Returns a contiguous copy of an array in host memory."""
    memory = memoryview(bytearray(layout.nbytes))
    packed = Layout(_buffer.address_of(memory), layout.shape, None, layout.dtype, HOST, memory)
    if not _copy_by_numpy(packed, layout):
        _to_contiguous(packed.address, _as_runs(layout, packed), layout.nbytes, b"C")
    return packed


def unpack(layout: Layout, packed: Layout) -> None:
    if not _copy_by_numpy(layout, packed):
        _from_contiguous(_as_runs(layout, packed), packed.address, layout.nbytes, b"C")


def _copy_by_numpy(dest: Layout, source: Layout) -> bool:
    """Copies a large array if the program has imported NumPy, and tells whether it has."""
    numpy = sys.modules.get("numpy")
    if numpy is None or dest.nbytes < _NUMPY_BYTES:
        return False
    numpy.copyto(_as_numpy(numpy, dest), _as_numpy(numpy, source))
    return True


def _as_numpy(numpy: Any, layout: Layout) -> Any:
    shape, strides = zip(*squeezed(layout), strict=True)
    interface = {"version": 3, "data": (layout.address, False), "shape": shape, "strides": strides, "typestr": f"V{layout.dtype.itemsize}"}
    return numpy.asarray(SimpleNamespace(__array_interface__=interface))


def _with_axes(layout: Layout, axes: list[tuple[int, int]]) -> Layout:
    return layout.view(layout.address, tuple(length for length, _ in axes), tuple(stride for _, stride in axes))


def _merged_axes(dest: Layout, source: Layout) -> tuple[list[_Axis], int]:
    """Returns the fewest axes, outermost first, and the bytes within them that are contiguous in both arrays."""
    itemsize = dest.dtype.itemsize
    merged = [_Axis(itemsize, 1, 1)]
    for (length, dest_stride), (_, source_stride) in zip(reversed(squeezed(dest)), reversed(squeezed(source)), strict=True):
        inner = merged[-1]
        if dest_stride == inner.length * inner.dest_stride and source_stride == inner.length * inner.source_stride:
            merged[-1] = inner._replace(length=length * inner.length)
        else:
            merged.append(_Axis(length, dest_stride, source_stride))
    return merged[:0:-1], merged[0].length


def _as_runs(layout: Layout, packed: Layout) -> _cpython.Buffer:
    """Describes each contiguous run as one item, since CPython copies item by item."""
    axes, run_bytes = _merged_axes(layout, packed)
    shape = tuple(axis.length for axis in axes)
    strides = tuple(axis.dest_stride for axis in axes)
    return _buffer.describe(layout.address, shape, strides, run_bytes, b"%ds" % run_bytes)
