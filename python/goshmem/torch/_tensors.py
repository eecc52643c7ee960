"""How tensors and reductions look to the library."""

import ctypes
from collections.abc import Sequence

import torch
from torch import Tensor
from torch._C._distributed_c10d import ReduceOp

from goshmem import ArgumentError, _constants
from goshmem._device import HOST
from goshmem._dtypes import BY_NAME
from goshmem._layout import Layout
from goshmem._overlap import may_overlap

Reduction = ReduceOp | ReduceOp.RedOpType

_TYPE_NAMES = (
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"),
    *("float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"),
)
TYPES: dict[torch.dtype, int] = {
    getattr(torch, name): getattr(_constants, f"TYPE_{name.upper()}") for name in _TYPE_NAMES if hasattr(torch, name)
}

# By hash, which a ReduceOp shares with its RedOpType and which is the quickest way to tell what it is.
OPS = {
    hash(ReduceOp.SUM): _constants.OP_SUM,
    hash(ReduceOp.AVG): _constants.OP_AVG,
    hash(ReduceOp.PRODUCT): _constants.OP_PROD,
    hash(ReduceOp.MIN): _constants.OP_MIN,
    hash(ReduceOp.MAX): _constants.OP_MAX,
    hash(ReduceOp.BAND): _constants.OP_AND,
    hash(ReduceOp.BOR): _constants.OP_OR,
    hash(ReduceOp.BXOR): _constants.OP_XOR,
}
_PREMUL_SUM = hash(ReduceOp.RedOpType.PREMUL_SUM)  # type: ignore[attr-defined]

_NO_DISPATCH = Tensor.__torch_dispatch__
_STRIDED = torch.strided
_BYTE = BY_NAME["uint8"]


def is_flat(tensor: Tensor) -> bool:
    """Tells whether the tensor's values lie at data_ptr() one after another, as they are."""
    return (
        tensor.layout is _STRIDED
        and type(tensor).__torch_dispatch__ is _NO_DISPATCH  # a wrapper, such as a functional collective's result
        and tensor.is_contiguous()
        and not tensor.is_conj()
        and not tensor.is_neg()
    )


def blank_like(tensor: Tensor) -> Tensor:
    if tensor.layout is not _STRIDED or tensor.is_nested:
        raise ArgumentError(f"the tensor's layout is {tensor.layout}. Only all_reduce takes sparse ones, in COO form")
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)


def flat_copy(tensor: Tensor) -> Tensor:
    return blank_like(tensor).copy_(tensor.detach())


def store(tensor: Tensor, values: Tensor) -> None:
    """Writes a flat result into a tensor of any layout, unseen by autograd as every collective's result is."""
    with torch.inference_mode(tensor.is_inference()):
        target = tensor.data
        for dim, stride in enumerate(tensor.stride()):
            if stride == 0 and tensor.size(dim) > 1:
                target = target.narrow(dim, 0, 1)
                values = _one_of_equal_slices(values, dim)
        target.copy_(values)


def _one_of_equal_slices(values: Tensor, dim: int) -> Tensor:
    bits = values.unsqueeze(-1).view(torch.uint8)  # so that NaNs are equal
    if not torch.equal(bits, bits.narrow(dim, 0, 1).expand_as(bits)):
        raise ArgumentError(f"the result varies along dimension {dim}, in which the tensor is expanded. Pass a clone")
    return values.narrow(dim, 0, 1)


def overlap(first: Tensor, second: Tensor) -> bool:
    """Tells whether two flat tensors share memory."""
    distance = second.data_ptr() - first.data_ptr()
    return -second.nbytes < distance < first.nbytes


def may_share(tensor: Tensor, others: Sequence[Tensor]) -> bool:
    """Tells whether a tensor of any kind may have an element in common with one of the others. False is certain."""
    if not others:
        return False
    own = _plain_parts(tensor)
    theirs = [part for other in others for part in _plain_parts(other)]
    return any(_may_share_plain(first, second) for first in own for second in theirs)


def _plain_parts(tensor: Tensor) -> list[Tensor]:
    if not hasattr(tensor, "__tensor_flatten__"):
        return [tensor]
    inner = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
    return [part for wrapped in inner if isinstance(wrapped, Tensor) for part in _plain_parts(wrapped)]


def _may_share_plain(first: Tensor, second: Tensor) -> bool:
    if first is second:
        return True
    if not (_is_strided(first) and _is_strided(second)) or first.device != second.device:
        return False
    return may_overlap(_layout(first), _layout(second))


def _is_strided(tensor: Tensor) -> bool:
    return tensor.layout is _STRIDED and not tensor.is_nested and type(tensor).__torch_dispatch__ is _NO_DISPATCH


def _layout(tensor: Tensor) -> Layout:
    """Describes a tensor's bytes, since not every dtype is the package's."""
    size = tensor.element_size()
    strides = [stride * size for stride in tensor.stride()]
    return Layout(tensor.data_ptr(), (*tensor.shape, size), (*strides, 1), _BYTE, HOST, tensor)


def element_type(tensor: Tensor) -> tuple[int, int]:
    """Returns the type as which a tensor is moved, and how many of those make one of its elements."""
    known = TYPES.get(tensor.dtype)
    if known is not None:
        return known, 1
    if tensor.is_quantized:
        raise ArgumentError("a quantized tensor's scale is not among its elements. Pass its int_repr(), or dequantize it")
    return _constants.TYPE_UINT8, tensor.element_size()


def arithmetic(tensor: Tensor, op: Reduction) -> tuple[int, int, float | Tensor | None]:
    """Returns the type and operation of a reduction, and the factor of a PREMUL_SUM."""
    if tensor.dtype not in TYPES:
        raise ArgumentError(f"{tensor.dtype} has no arithmetic. Convert the tensor first")
    kind = hash(op)
    if kind in OPS:
        return TYPES[tensor.dtype], OPS[kind], None
    if kind != _PREMUL_SUM or type(op) is not ReduceOp:
        raise ArgumentError("the operation is no ReduceOp, or a PREMUL_SUM without its factor")
    if not (tensor.is_floating_point() or tensor.is_complex()):
        raise ArgumentError(f"PREMUL_SUM needs a floating-point tensor, not {tensor.dtype}")
    return TYPES[tensor.dtype], _constants.OP_SUM, op.__getstate__()[1]  # type: ignore[index]


def scaled(tensor: Tensor, factor: float | Tensor) -> Tensor:
    values = tensor.detach()
    if tensor.element_size() == 1:  # PyTorch does not multiply 8-bit floats
        values = values.float()
    if isinstance(factor, Tensor):
        factor = factor.detach().reshape(())
    return blank_like(tensor).copy_(values * factor)


def c_array(values: Sequence[int]) -> ctypes.Array[ctypes.c_size_t]:
    """Returns a C array of pointers or of counts."""
    return (ctypes.c_size_t * len(values))(*values)
