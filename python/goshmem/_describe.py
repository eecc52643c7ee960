"""Finds the layout of anything that a program passes as a buffer."""

import sys
from typing import Any

from goshmem import _buffer, _device, _dlpack, _dtypes
from goshmem._array import Array
from goshmem._device import HOST
from goshmem._errors import ArgumentError
from goshmem._layout import Layout


def layout_of(routine: str, name: str, operand: Any) -> Layout:
    if isinstance(operand, Array):
        return operand._layout
    torch = sys.modules.get("torch")
    if torch and isinstance(operand, torch.Tensor):
        return _of_tensor(routine, name, operand, torch)
    try:
        view = memoryview(operand)
    except (TypeError, ValueError, BufferError) as error:
        return _of_dlpack(routine, name, operand, error)
    dtype = _dtypes.of_buffer(view)
    if dtype is None or view.suboffsets:
        raise ArgumentError(f"{routine}: {name} has elements of the format {view.format!r}. Pass numbers in the host's byte order")
    strides = None if view.c_contiguous else view.strides
    return Layout(_buffer.address_of(view), view.shape or (), strides, dtype, HOST, view, view.readonly)


def _of_dlpack(routine: str, name: str, operand: Any, why_no_buffer: Exception) -> Layout:
    if not hasattr(operand, "__dlpack__"):
        raise ArgumentError(f"{routine}: {name} is no array: {why_no_buffer}. Pass an object with the buffer protocol or DLPack") from None
    try:
        layout = _dlpack.layout_of(operand)
    except BufferError as error:
        raise ArgumentError(f"{routine}: {name} does not share its memory: {error}") from None
    if layout is None:
        raise ArgumentError(f"{routine}: {name} has a dtype that is not supported. View it as uint8")
    return layout


def _of_tensor(routine: str, name: str, tensor: Any, torch: Any) -> Layout:
    dtype = _dtypes.parse(routine, tensor.dtype)
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise ArgumentError(f"{routine}: {name} is a sparse or nested tensor. Pass a dense one")
    if tensor.is_conj() or tensor.is_neg():
        raise ArgumentError(f"{routine}: the memory of {name} does not hold its values. Call resolve_conj() and resolve_neg() first")
    device = HOST if tensor.is_cpu else _device.select_for_tensor(tensor)
    storage = tensor.untyped_storage()
    strides = None if tensor.is_contiguous() else tuple(stride * dtype.itemsize for stride in tensor.stride())
    try:
        start = storage.data_ptr()
    except RuntimeError:  # a subclass that wraps other tensors
        start = 0
    address = start + tensor.storage_offset() * dtype.itemsize
    layout = Layout(address, tuple(tensor.shape), strides, dtype, device, storage)
    if layout.size and (not start or layout.bounds()[1] > start + storage.nbytes()):
        raise ArgumentError(f"{routine}: {name} has no memory for its elements. Pass a plain tensor, such as a DTensor's to_local()")
    return layout
