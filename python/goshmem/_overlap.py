"""Whether two arrays share memory."""

from goshmem._layout import Layout


def may_overlap(first: Layout, second: Layout) -> bool:
    """False is certain. It is also the answer for different columns, or blocks of columns, of one array."""
    if not (first.size and second.size):
        return False
    first_start, first_end = first.bounds()
    second_start, second_end = second.bounds()
    if first_end <= second_start or second_end <= first_start:
        return False
    periods = {abs(stride) for layout in (first, second) for stride in layout.byte_strides() if stride}
    return not any(_interleave(first, second, period) for period in periods)


def _interleave(first: Layout, second: Layout, period: int) -> bool:
    """Tells whether the arrays keep to different parts of every period of that many bytes."""
    first_start, first_bytes = _part_of_period(first, period)
    second_start, second_bytes = _part_of_period(second, period)
    return first_bytes <= (second_start - first_start) % period <= period - second_bytes


def _part_of_period(layout: Layout, period: int) -> tuple[int, int]:
    """Returns the start and length of an array without the axes that step by whole periods."""
    strides = tuple(stride if stride % period else 0 for stride in layout.byte_strides())
    start, end = layout.view(layout.address, layout.shape, strides).bounds()
    return start, end - start
