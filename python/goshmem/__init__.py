"""OpenSHMEM for Python: symmetric arrays, one-sided transfers, collectives and messages."""

from goshmem._errors import (
    ArgumentError,
    CancelledError,
    Error,
    MismatchError,
    PEFailedError,
    ResourceError,
    TimedOutError,
)

__all__ = [
    "ArgumentError",
    "CancelledError",
    "Error",
    "MismatchError",
    "PEFailedError",
    "ResourceError",
    "TimedOutError",
]
