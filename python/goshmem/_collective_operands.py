"""Checks a collective's arguments against its team."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from goshmem import _constants, _request
from goshmem._arguments import integer
from goshmem._layout import Layout
from goshmem._library import call_for_result, lib
from goshmem._operands import Operands
from goshmem._operation import Operation
from goshmem._overlap import may_overlap
from goshmem._teams import Team, handle_of

_OPS = {
    "sum": _constants.OP_SUM,
    "prod": _constants.OP_PROD,
    "min": _constants.OP_MIN,
    "max": _constants.OP_MAX,
    "and": _constants.OP_AND,
    "or": _constants.OP_OR,
    "xor": _constants.OP_XOR,
    "avg": _constants.OP_AVG,
}


class Collective(Operands):
    """The library keeps a team's collectives in order. The copies that are made here, before and after them, need waits for that."""

    __slots__ = ("_read", "_written", "handle")

    def __init__(self, routine: str, team: Team, stream: object) -> None:
        super().__init__(routine, stream)
        self.handle = handle_of(routine, team)
        self._read: list[Layout] = []
        self._written: list[Layout] = []

    def read(self, name: str, operand: object) -> Layout:
        layout = self.source(name, operand)
        self._follow_earlier(layout, written=False)
        if layout.contiguous:
            self._read.append(layout)
        return self.contiguous(name, layout, written=False)

    def write(self, name: str, operand: object) -> Layout:
        layout = self.dest(name, operand)
        self._follow_earlier(layout, written=True)
        self._written.append(layout)
        return self.contiguous(name, layout, written=True)

    def _follow_earlier(self, layout: Layout, written: bool) -> None:
        """Waits for the team's requests that would use an operand out of turn. Their errors stay with them."""
        is_read_now = not written and not layout.contiguous
        for request, earlier in _request.under_way(only_with_finish=not is_read_now):
            if not (isinstance(earlier, Operation) and isinstance(earlier.operands, Collective) and earlier.operands.handle == self.handle):
                continue
            used = earlier.operands._written
            if written and earlier.then:
                used = used + earlier.operands._read
            if not request.done() and any(may_overlap(layout, other) for other in used):
                request.done(None)

    def members(self) -> int:
        return int(call_for_result(lib.shmem_team_n_pes, self.handle))

    def is_root(self, root: int) -> bool:
        root = integer(self.routine, "the root", root, 0, self.members() - 1)
        return bool(call_for_result(lib.shmem_team_my_pe, self.handle) == root)

    def op(self, name: str) -> int:
        if not isinstance(name, str) or name not in _OPS:
            raise self.refusal(f"the op is {name!r}. Use one of {', '.join(map(repr, _OPS))}")
        return _OPS[name]

    def check_blocks(self, whole_name: str, whole: Layout, block_name: str, block: Layout) -> None:
        if whole.size != self.members() * block.size:
            raise self.refusal(
                f"{whole_name} has {whole.size} elements, but needs {block_name}'s {block.size} for each of {self.members()} members. "
                "Slice one of them"
            )

    def parts(self, name: str, arrays: Any, take: Callable[[str, object], Layout]) -> list[Layout]:
        """Takes an array for each member: a list of them, or one array whose first axis has them."""
        try:
            count = len(arrays)
        except TypeError:
            raise self.refusal(f"{name} is a {type(arrays).__name__}. Pass a list with an array for each member") from None
        if count != self.members():
            raise self.refusal(f"{name} has {count} arrays, but the team has {self.members()} members. Pass one for each")
        if isinstance(arrays, list | tuple):
            return [take(f"{name}[{member}]", arrays[member]) for member in range(count)]
        whole = take(name, arrays)
        return [whole.index(member) for member in range(count)]

    def operation(self, c_routine: str, *arguments: object) -> Operation:
        return Operation(c_routine, (self.handle, *arguments), self)


def addresses_and_counts(parts: Sequence[Layout]) -> tuple[object, object]:
    if not parts:
        return None, None
    addresses = (ctypes.c_void_p * len(parts))(*(part.address for part in parts))
    counts = (ctypes.c_size_t * len(parts))(*(part.size for part in parts))
    return addresses, counts
