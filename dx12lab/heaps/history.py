"""Placements as rectangles of bytes by events, and where those rectangles cover one another."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._units import MAX_BYTES
from dx12lab.heaps.ranges import heap_bases, placed_ranges
from dx12lab.model.rows import Integers, Mask, positions
from dx12lab.model.validation import require

ONLY_REQUESTS = "These are requests, and their heaps are not recorded: replay or pack them first."


class Rectangles(NamedTuple):
    """Bytes `low` to `high`, on one axis for all heaps, from event `start` to `stop`."""

    heap: Integers
    low: Integers
    high: Integers
    start: Integers
    stop: Integers

    def select(self, rows: Any) -> "Rectangles":
        return Rectangles(*(column[rows] for column in self))

    @property
    def solid(self) -> Mask:
        return (self.low < self.high) & (self.start < self.stop)


def checked_history(capture: xr.Dataset) -> xr.Dataset:
    """A Capture whose numbers are safe to index with, without reading its text as `validate` does.

    Placements whose heap or resource was filtered away with `isel` go too, as in `snapshot`.
    """
    require(capture, "capture")
    orphans = [
        positions(capture, table, capture[f"placement_{table}"]) < 0
        for table in ("heap", "resource")
    ]
    if (orphan := orphans[0] | orphans[1]).any():
        capture = capture.isel(placement=~orphan)
    if not _in_bounds(capture):
        require(capture, "capture", thorough=True)
        raise InputError(
            "This capture is damaged: a row refers to an event that it does not have",
            source=capture.attrs.get("source", ""),
        )
    return capture


def only_requests(capture: xr.Dataset) -> bool:
    """Whether it has resources to place, but not where they went."""
    return not capture.sizes["heap"] and not capture["resource_reserved"].values.all()


def rectangles(capture: xr.Dataset) -> Rectangles:
    """One for each placement, cut at the end of its heap."""
    ranges = placed_ranges(capture)
    base = heap_bases(capture["heap_size"].values)[ranges.heap]
    start, stop = capture["placement_start"].values, capture["placement_stop"].values
    return Rectangles(ranges.heap, ranges.start + base, ranges.end + base, start, stop)


def contested(shapes: Rectangles) -> Integers:
    """The solid rows of heaps where two live placements ever share a byte, in order of `low`."""
    order = _order_of(shapes.low)
    if not (solid := shapes.solid).all():
        order = order[solid[order]]
    ordered = shapes.select(order)
    if (ordered.high[:-1] <= ordered.low[1:]).all():  # as in a dump, which so compiles nothing
        return order[:0]
    from dx12lab.heaps import overlap_kernels

    bounds, steps = _sweep(ordered)
    clashes = overlap_kernels.heaps_with_overlap(bounds, steps, ordered.low, ordered.high)
    return order[np.repeat(clashes, np.diff(bounds))]


def shared_bytes(shapes: Rectangles) -> tuple[Integers, Integers]:
    """For solid rectangles in order of `low`, the bytes under others as each appears and goes.

    Added at `start` and taken away at `stop`, they sum to placed minus occupied bytes.
    """
    if not len(shapes.low):
        return shapes.low, shapes.low
    from dx12lab.heaps import overlap_kernels

    shared = overlap_kernels.shared_bytes(*_sweep(shapes), *cells(shapes))
    return shared[1::2], shared[::2]


def cells(shapes: Rectangles) -> tuple[Integers, Integers, Integers]:
    """Cut the byte axis wherever a rectangle begins or ends: the cuts, and each one's two."""
    ends = np.concatenate([shapes.low, shapes.high])
    order = _order_of(ends)
    ends = ends[order]
    new = np.diff(ends, prepend=-1) > 0
    cell = np.empty_like(order)
    cell[order] = np.cumsum(new) - 1
    return ends[new], cell[: len(shapes.low)], cell[len(shapes.low) :]


def _sweep(shapes: Rectangles) -> tuple[Integers, Integers]:
    """The `bounds` and `steps` of the kernels. In one event, the rows that go are first."""
    bounds = np.append(np.flatnonzero(np.diff(shapes.heap, prepend=-1)), len(shapes.heap))
    origin = np.repeat(np.arange(len(bounds) - 1) * (shapes.stop.max() + 1), np.diff(bounds))
    moments = np.empty(2 * len(origin), np.int64)
    moments[::2], moments[1::2] = 2 * (origin + shapes.stop), 2 * (origin + shapes.start) + 1
    return bounds, _order_of(moments)


def _order_of(values: Integers) -> Integers:
    """A stable argsort. Sorting values with their positions in the low bits is much faster."""
    bits = len(values).bit_length()
    if int(values.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(values, kind="stable")
    packed = values << bits
    packed |= np.arange(len(values))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def _in_bounds(capture: xr.Dataset) -> bool:
    def within(name: str, top: int) -> bool:
        values = capture.variables[name].values if name in capture else np.zeros(0)
        return not len(values) or bool(values.min() >= 0 and values.max() <= top)

    events = capture.sizes["event"]
    lived = [name for name in ("heap", "resource", "placement", "eviction") if name in capture.dims]
    return (
        events > 0
        and (capture["event"].values[[0, -1]] == (0, events - 1)).all()
        and all(capture.indexes[name].is_unique for name in lived)
        and all(within(f"{name}_{end}", events) for name in lived for end in ("start", "stop"))
        and all(
            (capture[f"{name}_start"].values <= capture[f"{name}_stop"].values).all()
            for name in lived
        )
        and all(within(f"{name}_event", events - 1) for name in ("marker", "access", "reading"))
        and all(
            within(name, MAX_BYTES) for name in ("heap_size", "placement_offset", "placement_size")
        )
    )
