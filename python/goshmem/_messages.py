"""Tagged messages between two members of a team, in any memory. Those from one PE with one tag keep their order."""

import ctypes

from goshmem._arguments import integer
from goshmem._constants import ANY_SOURCE, ANY_TAG
from goshmem._operands import Operands
from goshmem._operation import Operation
from goshmem._prototypes import CStatus
from goshmem._request import Request, Status
from goshmem._teams import TEAM_WORLD, Team, handle_of


def send(src: object, remote_pe: int, tag: int = 0, *, team: Team = TEAM_WORLD, stream: object = None) -> None:
    """Returns when src may be reused, which for a long message is when the receiver has asked for it."""
    _operation("send", src, remote_pe, tag, team, stream).run()


def send_nb(src: object, remote_pe: int, tag: int = 0, *, team: Team = TEAM_WORLD, stream: object = None) -> Request:
    """Starts a send()."""
    return _operation("send", src, remote_pe, tag, team, stream).start()


def recv(dst: object, remote_pe: int = ANY_SOURCE, tag: int = ANY_TAG, *, team: Team = TEAM_WORLD, stream: object = None) -> Status:
    """Receives a message of dst's dtype into its first elements."""
    status = CStatus()
    _operation("recv", dst, remote_pe, tag, team, stream).run(ctypes.byref(status))
    return Status(status.source, status.tag, status.count)


def recv_nb(dst: object, remote_pe: int = ANY_SOURCE, tag: int = ANY_TAG, *, team: Team = TEAM_WORLD, stream: object = None) -> Request:
    """Starts a recv(), whose result the request's wait() returns."""
    return _operation("recv", dst, remote_pe, tag, team, stream).start()


def _operation(routine: str, array: object, pe: int, tag: int, team: Team, stream: object) -> Operation:
    operands = Operands(routine, stream)
    handle = handle_of(routine, team)
    buffer = operands.read("src", array) if routine == "send" else operands.write("dst", array)
    envelope = (integer(routine, "remote_pe", pe), integer(routine, "the tag", tag))
    return Operation(f"shmemx_{routine}", (handle, buffer.address, buffer.size, buffer.dtype.code, *envelope), operands)
