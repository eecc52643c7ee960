"""Lets the members of a new group exchange a note each through PyTorch's store.

A store may hold what earlier groups of the same name have left, also ones whose ranks died half-way. So the leader
names each meeting at random, and a member accepts only a result that has its own random token.
"""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

from torch._C._distributed_c10d import Store

from goshmem import TimedOutError
from goshmem.torch._errors import name_ranks

Note = dict[str, Any]
Amend = Callable[[list[Note]], Note]

_CURRENT = "goshmem/meeting"
_LONGEST_PAUSE = 0.05


def exchange(store: Store, rank: int, global_ranks: list[int], note: Note, seconds: float, amend: Amend) -> list[Note]:
    """Returns the notes of all members in the group's order, after the leader has amended its own in view of all."""
    note = {**note, "token": secrets.token_hex(8)}
    if rank == 0:
        return _lead(store, global_ranks, note, seconds, amend)
    return _attend(store, rank, global_ranks, note, seconds)


def _lead(store: Store, global_ranks: list[int], note: Note, seconds: float, amend: Amend) -> list[Note]:
    meeting = f"goshmem/{note['token']}"
    store.set(_CURRENT, meeting)
    keys = [f"{meeting}/{rank}" for rank in range(1, len(global_ranks))]
    for _ in _attempts(seconds):
        if not keys or store.check(keys):
            notes = [note, *(json.loads(store.get(key)) for key in keys)]
            note.update(amend(notes))
            store.set(f"{meeting}/all", json.dumps(notes))
            return notes
    absent = [rank for rank, key in zip(global_ranks[1:], keys, strict=True) if not store.check([key])]
    raise TimedOutError(f"{name_ranks(absent)} did not come within {seconds:g} seconds. Every member must create it")


def _attend(store: Store, rank: int, global_ranks: list[int], note: Note, seconds: float) -> list[Note]:
    answered = None
    for _ in _attempts(seconds):
        if not store.check([_CURRENT]):
            continue
        current = store.get(_CURRENT).decode()
        # The leader may have gone on to the next meeting since it ended ours.
        if answered and store.check([f"{answered}/all"]):
            notes: list[Note] = json.loads(store.get(f"{answered}/all"))
            if note in notes:
                return notes
        if current != answered:
            store.set(f"{current}/{rank}", json.dumps(note))
            answered = current
    raise TimedOutError(
        f"not all {len(global_ranks)} members came within {seconds:g} seconds. Rank {global_ranks[0]} names the others, if it came itself"
    )


def _attempts(seconds: float) -> Iterator[None]:
    """Yields at growing intervals until the time is up. Unlike a store's own waits, that yields to Ctrl-C."""
    start = time.monotonic()
    yield
    while (waited := time.monotonic() - start) < seconds:
        time.sleep(min(0.0005 + waited / 8, _LONGEST_PAUSE))
        yield
