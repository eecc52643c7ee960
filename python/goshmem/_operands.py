"""Checks the buffers of one call against each other, and readies them for the library."""

from goshmem import _constants, _device, _heap, _job, _strides
from goshmem._describe import layout_of
from goshmem._device import HOST, Device
from goshmem._errors import ArgumentError
from goshmem._layout import Layout
from goshmem._library import call, lib


class Operands:
    """The buffers of one call, which all have one dtype. While it lives, so does their memory."""

    __slots__ = ("_first", "_layouts", "_on_devices", "_stream", "routine", "to_unpack")

    def __init__(self, routine: str, stream: object = None) -> None:
        _job.require(routine)
        self.routine = routine
        self.to_unpack: list[tuple[Layout, Layout]] = []
        self._stream = stream
        self._first = ""
        self._layouts: list[Layout] = []
        self._on_devices: list[tuple[object, Device]] = []

    def refusal(self, text: str) -> ArgumentError:
        return ArgumentError(f"{self.routine}: {text}")

    def source(self, name: str, operand: object) -> Layout:
        layout = self.of_any_dtype(name, operand)
        if not self._layouts:
            self._first = name
        elif layout.dtype is not self._layouts[0].dtype:
            first = self._layouts[0].dtype.name
            raise self.refusal(f"{self._first} is {first}, but {name} is {layout.dtype.name}. Nothing is converted; make them alike")
        self._layouts.append(layout)
        return layout

    def dest(self, name: str, operand: object) -> Layout:
        layout = self.source(name, operand)
        self.check_writable(name, layout)
        return layout

    def of_any_dtype(self, name: str, operand: object) -> Layout:
        layout = layout_of(self.routine, name, operand)
        if layout.device != HOST:
            self._on_devices.append((layout.owner, _device.select(layout.device)))
        return layout

    def check_writable(self, name: str, layout: Layout) -> None:
        if layout.readonly:
            raise self.refusal(f"{name} is read-only. Pass a writable array; for one element of a NumPy array, slice it")
        if not layout.contiguous and any(stride == 0 for _, stride in _strides.squeezed(layout)):
            raise self.refusal(f"{name} is expanded, so that its elements share memory. Pass an array that is not")

    def check_symmetric(self, name: str, layout: Layout) -> None:
        if layout.size:
            _heap.block_of(self.routine, name, layout)

    def check_same_shape(self, dest: Layout, source: Layout) -> None:
        if dest.shape != source.shape and [n for n in dest.shape if n != 1] != [n for n in source.shape if n != 1]:
            raise self.refusal(f"dst has the shape {dest.shape}, but src has {source.shape}. Slice or reshape one of them")

    def word(self, name: str, operand: object, dtypes: tuple[str, ...], written: bool) -> Layout:
        """Checks the one symmetric element that a signal or an atomic is about. Its dtype is its own."""
        layout = self.of_any_dtype(name, operand)
        if layout.dtype.name not in dtypes:
            raise self.refusal(f"{name} is {layout.dtype.name}. Use one of {', '.join(dtypes)}")
        if layout.size != 1:
            raise self.refusal(f"{name} has {layout.size} elements. Slice one of them")
        self.check_symmetric(name, layout)
        if written:
            self.check_writable(name, layout)
        return layout

    def contiguous(self, name: str, layout: Layout, written: bool) -> Layout:
        """Returns the array, or a copy of it in C's order. If that is written, finish() copies it back."""
        if layout.contiguous:
            return layout
        if layout.device != HOST:
            raise self.refusal(f"{name} is in device memory, and not contiguous. Pass a contiguous copy")
        return self.copy(layout, written)

    def copy(self, layout: Layout, written: bool) -> Layout:
        """Is contiguous() for host memory that must be copied whatever its strides."""
        if self._stream is not None:
            self.wait_for_stream()  # which may be writing to pinned memory
        packed = _strides.pack(layout)
        self._layouts.append(packed)
        if written:
            self.to_unpack.append((layout, packed))
        return packed

    def read(self, name: str, operand: object) -> Layout:
        """Is source() for a routine that knows no strides."""
        return self.contiguous(name, self.source(name, operand), written=False)

    def write(self, name: str, operand: object) -> Layout:
        """Is dest() for a routine that knows no strides."""
        return self.contiguous(name, self.dest(name, operand), written=True)

    def finish(self) -> None:
        for layout, packed in self.to_unpack:
            _strides.unpack(layout, packed)

    def wait_for_stream(self) -> None:
        """Waits for the work that the program has enqueued for the buffers."""
        if self._stream is not None or self._on_devices:
            for stream in self._streams():
                call(lib.shmemx_device_synchronize, stream)

    def stream_to_follow(self) -> int:
        """Returns the stream that an _nb routine is to wait for, after waiting for any others."""
        if self._stream is None and not self._on_devices:
            return _constants.NO_STREAM
        last, *others = self._streams()
        for stream in others:
            call(lib.shmemx_device_synchronize, stream)
        return last

    def _streams(self) -> set[int]:
        if self._stream is not None:
            return {_device.stream_handle(self._stream)}
        return {_device.stream_of(owner, device) for owner, device in self._on_devices}
