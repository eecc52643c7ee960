"""Signals: 64-bit words that tell a PE that data has arrived."""

from enum import IntEnum

from goshmem import _constants, _interrupt
from goshmem._arguments import integer
from goshmem._library import call_for_result, lib
from goshmem._operands import Operands
from goshmem._transfers import Transfer
from goshmem._waits import ComparisonType, check_comparison

_DTYPES = ("uint64", "int64")  # PyTorch does little with the first


class SignalOp(IntEnum):
    SIGNAL_SET = _constants.SIGNAL_SET
    SIGNAL_ADD = _constants.SIGNAL_ADD


def put_signal(
    dst: object, src: object, signal_var: object, signal_val: int, signal_op: SignalOp, remote_pe: int, stream: object = None
) -> None:
    """Is put(), and then an update of that PE's signal, which it sees only after the data."""
    transfer = Transfer("put_signal", dst, src, remote_pe, stream, is_put=True)
    update = _Update(transfer.operands, signal_var, signal_val, signal_op)
    dest, source = transfer.dest, transfer.source
    if transfer.is_contiguous():
        call_for_result(lib.shmem_putmem_signal, dest.address, source.address, dest.nbytes, *update.arguments(), transfer.pe)
        return
    transfer.run(lib.shmem_putmem, lib.shmemx_putmem_2d)
    call_for_result(lib.shmem_fence)
    update.send(transfer.pe)


def signal_op(signal_var: object, signal_val: int, signal_op: SignalOp, remote_pe: int, stream: object = None) -> None:
    """Sets a PE's signal, or adds to it. Only a fence() puts it after earlier puts."""
    operands = Operands("signal_op", stream)
    update = _Update(operands, signal_var, signal_val, signal_op)
    operands.wait_for_stream()
    update.send(integer("signal_op", "remote_pe", remote_pe))


def signal_wait(signal_var: object, signal_val: int, signal_op: ComparisonType = ComparisonType.CMP_EQ, stream: object = None) -> int:
    """Waits until this PE's signal compares so with a value, and returns the signal."""
    operands = Operands("signal_wait", stream)
    signal = operands.word("signal_var", signal_var, _DTYPES, written=False)
    value = _value(operands, signal_val)
    comparison = check_comparison(operands, signal_op)
    operands.wait_for_stream()
    _interrupt.arm()
    return int(call_for_result(lib.shmem_signal_wait_until, signal.address, comparison, value))


def signal_fetch(signal_var: object) -> int:
    """Returns this PE's signal."""
    operands = Operands("signal_fetch")
    signal = operands.word("signal_var", signal_var, _DTYPES, written=False)
    operands.wait_for_stream()
    return int(call_for_result(lib.shmem_signal_fetch, signal.address))


def _value(operands: Operands, value: int) -> int:
    return integer(operands.routine, "signal_val", value, 0, 2**64 - 1)


class _Update:
    __slots__ = ("operation", "signal", "value")

    def __init__(self, operands: Operands, signal_var: object, value: int, operation: SignalOp) -> None:
        if not isinstance(operation, SignalOp):
            raise operands.refusal(f"signal_op is {operation!r}. Pass SignalOp.SIGNAL_SET or SignalOp.SIGNAL_ADD")
        self.signal = operands.word("signal_var", signal_var, _DTYPES, written=True)
        self.value = _value(operands, value)
        self.operation = operation

    def arguments(self) -> tuple[int, int, int]:
        return self.signal.address, self.value, self.operation

    def send(self, pe: int) -> None:
        routine = lib.shmem_signal_add if self.operation is SignalOp.SIGNAL_ADD else lib.shmem_signal_set
        call_for_result(routine, self.signal.address, self.value, pe)
