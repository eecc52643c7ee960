"""The exceptions, one for each of the library's error codes."""

from goshmem import _constants


class Error(RuntimeError):
    """The base of this package's exceptions."""

    __module__ = "goshmem"


class ArgumentError(Error):
    """A mistake in the call. Nothing has happened."""

    __module__ = "goshmem"


class MismatchError(Error):
    """The members of a team made different calls. The team works on."""

    __module__ = "goshmem"


class TimedOutError(Error):
    """A wait outlasted its limit, or could never end."""

    __module__ = "goshmem"


class CancelledError(Error):
    """A wait or a request was cancelled."""

    __module__ = "goshmem"


class PEFailedError(Error):
    """A PE has died or cannot be reached."""

    __module__ = "goshmem"


class ResourceError(Error):
    """A resource is short, or the kernel, the network or a device has failed."""

    __module__ = "goshmem"


BY_CODE: dict[int, type[Error]] = {
    _constants.ERR_ARGUMENT: ArgumentError,
    _constants.ERR_MISMATCH: MismatchError,
    _constants.ERR_TIMEOUT: TimedOutError,
    _constants.ERR_CANCELLED: CancelledError,
    _constants.ERR_PE_FAILED: PEFailedError,
    _constants.ERR_SYSTEM: ResourceError,
}
