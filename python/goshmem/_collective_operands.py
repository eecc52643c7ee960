"""Checks a collective's arguments against its team."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from goshmem import _constants
from goshmem._arguments import integer
from goshmem._layout import Layout
from goshmem._library import call_for_result, lib
from goshmem._operands import Operands
from goshmem._operation import Operation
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
    __slots__ = ("handle",)

    def __init__(self, routine: str, team: Team, stream: object) -> None:
        super().__init__(routine, stream)
        self.handle = handle_of(routine, team)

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
