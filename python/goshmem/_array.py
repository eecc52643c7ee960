"""The package's own array."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from goshmem import _buffer, _device, _dlpack, _dtypes
from goshmem._device import HOST, Device
from goshmem._errors import ArgumentError
from goshmem._layout import Layout, Shape, parse_shape


class Array(_buffer.Exporter):
    """A view of symmetric memory, from empty(), zeros() or get_peer_array(). It has no arithmetic of its own.

    numpy.asarray, torch.from_dlpack and cupy.from_dlpack give their own arrays of the same memory.
    """

    __module__ = "goshmem"
    __slots__ = ("__weakref__", "_layout")

    def __init__(self, layout: Layout) -> None:
        if not isinstance(layout, Layout):
            raise TypeError("an Array is not made directly. Call goshmem.empty or goshmem.zeros")
        super().__init__(layout)
        self._layout = layout

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return self._layout.byte_strides()

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def dtype(self) -> str:
        return self._layout.dtype.name

    @property
    def device(self) -> str:
        return _device.name(self._layout.device)

    def data_ptr(self) -> int:
        """Returns the address of the first element, which keeps nothing alive."""
        return self._layout.address

    def reshape(self, *shape: Any) -> "Array":
        """Views a contiguous array with another shape, in which one length may be -1."""
        lengths: Sequence[int] = shape[0] if len(shape) == 1 else shape
        return Array(self._layout.reshape(parse_shape("reshape", lengths)))

    def view(self, dtype: object) -> "Array":
        """Views the same bytes as another dtype. One of another size changes the last axis of a contiguous array."""
        old = self._layout
        new = _dtypes.parse("view", dtype)
        if new.itemsize == old.dtype.itemsize:
            return Array(Layout(old.address, old.shape, old.strides, new, old.device, old.owner))
        *outer, last = old.shape or (1,)
        length, rest = divmod(last * old.dtype.itemsize, new.itemsize)
        if rest or old.address % new.itemsize or not old.contiguous:
            raise ArgumentError(f"view: {self!r} does not consist of aligned, contiguous elements of {new.name}. Slice it later")
        return Array(Layout(old.address, (*outer, length), None, new, old.device, old.owner))

    def tolist(self) -> Any:
        """Returns the values as nested lists, or as a number if there is no axis."""
        return self._numpy().tolist()

    def __getitem__(self, key: Any) -> "Array":
        """Takes integers, slices, ... and None. One element is a view too."""
        return Array(self._layout.index(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._numpy()[key] = value

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axis has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError("an Array is a view, and has no value. Use its tolist(), or numpy.asarray")

    def __eq__(self, other: object) -> bool:
        """Refuses, since flags[0] == 1 would otherwise always be False."""
        return bool(self)

    def __repr__(self) -> str:
        return f"goshmem.Array(shape={self.shape}, dtype={self.dtype!r}, device={self.device!r})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Array cannot be pickled or copied, since its memory belongs to the job. Use numpy.array(it)")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self._numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _device.cuda_array_interface(self._layout)

    def __dlpack_device__(self) -> Device:
        return self._layout.device

    def __dlpack__(
        self, *, stream: Any = None, max_version: tuple[int, int] | None = None, dl_device: Device | None = None, copy: bool | None = None
    ) -> Any:
        """The stream has nothing to wait for: an operation that has ended has left no work on any."""
        if copy or (dl_device is not None and tuple(dl_device) != self._layout.device):
            raise BufferError(f"{self!r} is only given as a view, on its own device. Copy that view")
        return _dlpack.export(self._layout, versioned=max_version is not None and max_version[0] >= 1)

    def _numpy(self) -> Any:
        if self._layout.device != HOST or self._layout.dtype.format is None:
            raise TypeError(f"NumPy cannot view {self!r}. Use torch.from_dlpack")
        import numpy

        return numpy.asarray(memoryview(self))
