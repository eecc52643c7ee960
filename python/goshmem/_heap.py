"""The symmetric blocks, and when they go back to the heap.

Every view of a block holds its Pin. Dropping a view is local. The PEs find out which blocks none of them can reach any
more in calls that are collective anyway, and free them there.
"""

import bisect
import ctypes
import struct
import threading
import weakref
from operator import attrgetter

from goshmem import _constants, _device, _dlpack, _job
from goshmem._device import HOST, Device
from goshmem._errors import ArgumentError, MismatchError, ResourceError
from goshmem._kept import KeptMappings
from goshmem._layout import Layout
from goshmem._library import call, call_for_result, lib

# A PE's vote starts with the slot that it frees and its complement, which both survive an AND only if all give the same.
# A bit for each slot follows, set if the PE has no view of that block.
_VOTE_HEAD = struct.Struct("ii")
_NO_SLOT = -1


class Pin:
    __slots__ = ("__weakref__", "mappings")

    def __init__(self) -> None:
        self.mappings: KeptMappings | None = None


class _PinReference(weakref.ref[Pin]):
    __slots__ = ("slot",)
    slot: int


class Block:
    __slots__ = ("address", "device", "end", "freed", "pin", "slot")

    def __init__(self, address: int, nbytes: int, device: Device, pin: Pin, slot: int) -> None:
        self.address = address
        self.end = address + nbytes
        self.device = device
        self.freed = False
        self.slot = slot
        self.pin = _PinReference(pin, _dropped.append)  # a callback in Python would swallow a KeyboardInterrupt
        self.pin.slot = slot


_lock = threading.Lock()
_blocks: dict[int, Block] = {}  # by slot, a small number that is the same on all PEs
_free_slots: list[int] = []
_dropped: list[_PinReference] = []  # since the last vote
_unviewed: set[int] = set()  # the slots of the blocks that this PE has no view of
_index_lock = threading.RLock()  # never held during a wait, unlike _lock
_by_address: list[Block] = []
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
        _add(Block(address, nbytes, device, pin, _free_slots.pop() if _free_slots else len(_blocks)))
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
    with _index_lock:
        after = bisect.bisect_right(_by_address, start, key=_address_of)
        block = _by_address[after - 1] if after else None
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
    held = sum(block.end - block.address for block in _blocks.values() if block.freed)
    if not held:
        return error
    return ResourceError(f"{error} {held} bytes have been freed but still have views on some PE; del those first.")


def _reclaim(routine: str, freed: Block | None) -> None:
    if not _blocks:
        return
    _dlpack.release_deleted()
    _note_dropped()
    slot = freed.slot if freed else _NO_SLOT
    head = _VOTE_HEAD.pack(slot, ~slot)
    agreed = _bits_that_all_set(routine, head + _unviewed_bits())
    if not agreed.startswith(head):
        raise MismatchError(f"{routine}: the PEs do not all free the same array. Every PE must allocate and free in the same order")
    if freed:
        freed.freed = True
    for slot in sorted(_unviewed):
        if agreed[len(head) + slot // 8] >> slot % 8 & 1:
            call_for_result(lib.shmem_free, _blocks[slot].address)
            _remove(_blocks[slot])


def _note_dropped() -> None:
    references = _dropped.copy()
    for reference in references:
        block = _blocks.get(reference.slot)
        if block and block.pin is reference:  # and not an earlier job's
            _unviewed.add(block.slot)
    del _dropped[: len(references)]


def _unviewed_bits() -> bytearray:
    slots = len(_blocks) + len(_free_slots)
    bits = bytearray((slots + 7) // 8)
    for slot in _unviewed:
        bits[slot // 8] |= 1 << slot % 8
    return bits


def _bits_that_all_set(routine: str, vote: bytes) -> bytes:
    bits = ctypes.create_string_buffer(vote, len(vote))
    try:
        call(lib.shmemx_team_allreduce, _constants.TEAM_WORLD, bits, bits, len(vote), _constants.TYPE_UINT8, _constants.OP_AND)
    except MismatchError as error:
        raise MismatchError(f"{routine}: all PEs must call it together, and it starts with this call. {error}") from None
    return bits.raw


def _add(block: Block) -> None:
    _blocks[block.slot] = block
    with _index_lock:
        bisect.insort(_by_address, block, key=_address_of)


def _remove(block: Block) -> None:
    _unviewed.remove(block.slot)
    del _blocks[block.slot]
    _free_slots.append(block.slot)
    with _index_lock:
        del _by_address[bisect.bisect_left(_by_address, block.address, key=_address_of)]


def _keep_viewed_blocks() -> None:
    """Has the blocks that this PE still has views of stay mapped after shmem_finalize."""
    _dlpack.release_deleted()
    viewed = [block for block in _blocks.values() if block.pin()]
    for device in {block.device for block in viewed}:
        start = min(block.address for block in viewed if block.device == device)
        end = max(block.end for block in viewed if block.device == device)
        for pe in viewed_pes | {lib.shmem_my_pe()}:
            address = call_for_result(lib.shmemx_keep_mapped, start, end - start, pe)
            if address and device == HOST:
                _kept_ranges.append((address, address + end - start))


def _forget_blocks() -> None:
    mappings = KeptMappings(_kept_ranges)
    for block in _blocks.values():
        if pin := block.pin():
            pin.mappings = mappings
    _kept_ranges.clear()
    viewed_pes.clear()
    _blocks.clear()
    _free_slots.clear()
    _dropped.clear()
    _unviewed.clear()
    with _index_lock:
        _by_address.clear()


_job.before_end.append(_keep_viewed_blocks)
_job.after_end.append(_forget_blocks)
