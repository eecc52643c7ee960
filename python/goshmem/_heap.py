"""The symmetric blocks, and when they go back to the heap.

Every view of a block holds its Pin. Dropping a view is local. The PEs find out which blocks none of them can reach any
more in calls that are collective anyway, and free them there.
"""

import bisect
import ctypes
import threading
import weakref
from operator import attrgetter

from goshmem import _constants, _device, _dlpack, _job
from goshmem._device import HOST, Device
from goshmem._errors import ArgumentError, MismatchError, ResourceError
from goshmem._kept import KeptMappings
from goshmem._layout import Layout
from goshmem._library import call, call_for_result, lib

# The bits of a PE's vote on a block. The last entry of a vote is about the call itself.
_UNREACHABLE = 1
_FREED_NOW = 2
_IN_OTHER_CALL = 4


class Pin:
    __slots__ = ("__weakref__", "mappings")

    def __init__(self) -> None:
        self.mappings: KeptMappings | None = None


class Block:
    __slots__ = ("address", "device", "end", "freed", "pin")

    def __init__(self, address: int, nbytes: int, device: Device, pin: Pin) -> None:
        self.address = address
        self.end = address + nbytes
        self.device = device
        self.freed = False
        self.pin = weakref.ref(pin)


_lock = threading.Lock()
_blocks: list[Block] = []  # in the order of allocation, which all PEs share
_by_address: list[Block] = []  # replaced and never changed, since readers take no lock
_address_of = attrgetter("address")
viewed_pes: set[int] = set()  # those whose blocks this PE has made views of
_kept_ranges: list[tuple[int, int]] = []


def allocate(routine: str, nbytes: int, device: Device, zeroed: bool) -> tuple[int, Pin]:
    nbytes = max(nbytes, 1)  # the library would not wait for the other PEs, nor compare their sizes
    with _lock:
        _reclaim(routine, None)
        try:
            address = _allocate(nbytes, device, zeroed)
        except ResourceError as error:
            raise _with_freed_bytes(error) from None
        pin = Pin()
        _blocks.append(Block(address, nbytes, device, pin))
        _index()
    return address, pin


def free(routine: str, block: Block) -> None:
    with _lock:
        _reclaim(routine, block)


def reclaim(routine: str) -> None:
    with _lock:
        _reclaim(routine, None)


def block_of(routine: str, name: str, layout: Layout) -> Block:
    """Returns the block that holds all of an operand."""
    start, end = layout.bounds()
    blocks = _by_address
    after = bisect.bisect_right(blocks, start, key=_address_of)
    block = blocks[after - 1] if after else None
    if block is None or start >= block.end:
        raise ArgumentError(
            f"{routine}: {name} is not in this job's symmetric memory. "
            "Pass a view of what goshmem.empty or goshmem.zeros gave, and no copy; for one element of a NumPy array, slice it"
        )
    if end > block.end:
        raise ArgumentError(f"{routine}: {name} runs {end - block.end} bytes past the end of its allocation. Check its strides")
    if block.freed:
        raise ArgumentError(f"{routine}: {name} has been freed. Move goshmem.free after its last use")
    return block


def _allocate(nbytes: int, device: Device, zeroed: bool) -> int:
    address: int
    if device != HOST:
        address = _device.allocate(device, nbytes, zeroed)
    elif zeroed:
        address = call_for_result(lib.shmem_calloc, 1, nbytes)
    else:
        address = call_for_result(lib.shmem_malloc, nbytes)
    return address


def _with_freed_bytes(error: ResourceError) -> ResourceError:
    held = sum(block.end - block.address for block in _blocks if block.freed)
    if not held:
        return error
    return ResourceError(f"{error} {held} bytes have been freed but still have views on some PE; del those first.")


def _reclaim(routine: str, freed: Block | None) -> None:
    if not _blocks:
        return
    _dlpack.release_deleted()
    vote = [(_UNREACHABLE if block.pin() is None else 0) | (_FREED_NOW if block is freed else 0) for block in _blocks]
    vote.append(_FREED_NOW if freed else _IN_OTHER_CALL)
    agreed = _bits_that_all_set(routine, vote)
    if not agreed[-1] or (freed and not agreed[_blocks.index(freed)] & _FREED_NOW):
        raise MismatchError(f"{routine}: the PEs do not all free the same array. Every PE must allocate and free in the same order")
    if freed:
        freed.freed = True
    unreachable = [block for block, bits in zip(_blocks, agreed[:-1], strict=True) if bits & _UNREACHABLE]
    try:
        for block in unreachable:
            call_for_result(lib.shmem_free, block.address)
            _blocks.remove(block)
    finally:
        _index()


def _bits_that_all_set(routine: str, vote: list[int]) -> bytes:
    bits = ctypes.create_string_buffer(bytes(vote), len(vote))
    try:
        call(lib.shmemx_team_allreduce, _constants.TEAM_WORLD, bits, bits, len(vote), _constants.TYPE_UINT8, _constants.OP_AND)
    except MismatchError as error:
        raise MismatchError(f"{routine}: all PEs must call it together, and it starts with this call. {error}") from None
    return bits.raw


def _index() -> None:
    global _by_address
    _by_address = sorted(_blocks, key=_address_of)


def _keep_viewed_blocks() -> None:
    """Has the blocks that this PE still has views of stay mapped after shmem_finalize."""
    _dlpack.release_deleted()
    viewed = [block for block in _blocks if block.pin()]
    for device in {block.device for block in viewed}:
        start = min(block.address for block in viewed if block.device == device)
        end = max(block.end for block in viewed if block.device == device)
        for pe in viewed_pes | {lib.shmem_my_pe()}:
            address = call_for_result(lib.shmemx_keep_mapped, start, end - start, pe)
            if address and device == HOST:
                _kept_ranges.append((address, address + end - start))


def _forget_blocks() -> None:
    mappings = KeptMappings(_kept_ranges)
    for block in _blocks:
        if pin := block.pin():
            pin.mappings = mappings
    _kept_ranges.clear()
    viewed_pes.clear()
    _blocks.clear()
    _index()


_job.before_end.append(_keep_viewed_blocks)
_job.after_end.append(_forget_blocks)
