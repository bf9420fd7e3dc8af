"""Each segment's heap bytes against its budget through time, and the peak."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._units import format_bytes
from dx12lab.heaps.groups import segment_columns, segment_title, verdict_order
from dx12lab.heaps.moments import describe_event
from dx12lab.model.rows import (
    Integers,
    column,
    is_recorded,
    only_requests,
    positions,
    running_total,
)

Grid = NDArray[np.int64]  # a row for each of `segment_columns`, and a column for each event

#: What a source states of a segment, for the table whose sizes it adds up.
STATED = {"heap": "stated_heap_bytes", "placement": "stated_allocation_bytes"}


def peak_event(capture: xr.Dataset) -> int:
    """Of the events with the most heap bytes, the first with the most placed bytes.

    Where there are only requests, the first at which the most bytes are asked for.
    """
    if only_requests(capture):
        return int(live_bytes(capture, "resource").argmax())
    heap_bytes, placed_bytes = live_bytes(capture, "heap"), live_bytes(capture, "placement")
    return int(np.argmax(np.where(heap_bytes == heap_bytes.max(), placed_bytes, -1)))


def live_bytes(capture: xr.Dataset, table: str, rows: Any = slice(None)) -> Integers:
    """The sizes of a table's live rows at each event; what the source states, if it has no map."""
    if not is_recorded(capture, "map"):
        return readings(capture, STATED[table]).clip(0).sum(axis=0)
    start, stop, size = (column(capture, f"{table}_{n}")[rows] for n in ("start", "stop", "size"))
    return running_total(start, stop, size.clip(0), capture.sizes["event"])


def bytes_by_segment(capture: xr.Dataset, table: str, rows: Any = slice(None)) -> Grid:
    """`live_bytes` of heaps or placements, for each segment."""
    if not is_recorded(capture, "map"):
        return readings(capture, STATED[table]).clip(0)
    segment, segments = segment_columns(capture)
    if table == "placement":
        segment = segment[positions(capture, "heap", column(capture, "placement_heap"))]
    start, stop, size = (column(capture, f"{table}_{n}")[rows] for n in ("start", "stop", "size"))
    shape = len(segments["id"]), capture.sizes["event"]
    return running_grid(segment[rows], start, stop, size, size, shape)


def running_grid(
    row: Any, start: Integers, stop: Integers, up: Integers, down: Integers, shape: tuple[int, ...]
) -> Grid:
    """Totals that rise by `up` at each `start` and fall by `down` at each `stop`."""
    steps = np.zeros((shape[0], shape[1] + 1), np.int64)
    origin = row * (shape[1] + 1)
    np.add.at(steps.reshape(-1), origin + start, up)
    np.subtract.at(steps.reshape(-1), origin + stop, down)
    return np.cumsum(steps, axis=1, out=steps)[:, :-1]


def readings(capture: xr.Dataset, figure: str) -> Grid:
    """A segment's figure through time. Each reading stands until the next, except a usage."""
    segments = segment_columns(capture)[1]
    shape = len(segments["id"]), capture.sizes["event"]
    values = column(capture, f"reading_{figure}") if "reading" in capture.dims else segments[figure]
    if (values < 0).all():
        return np.broadcast_to(np.int64(-1), shape)
    if "reading" not in capture.dims:
        if figure == "usage":
            return np.where(np.arange(shape[1]) == shape[1] - 1, values[:, None], -1)
        return np.broadcast_to(values[:, None], shape)
    order = np.argsort(column(capture, "reading_event"), kind="stable")
    segment = positions(capture, "segment", column(capture, "reading_segment"))[order]
    event, values = column(capture, "reading_event")[order], values[order]
    grid = np.full(shape, -1)
    for row, line in enumerate(grid):
        when, read = event[segment == row], values[segment == row]
        if figure == "usage":
            line[when] = read
        elif len(when):
            line[when[0] :] = np.repeat(read, np.diff(when, append=shape[1]))
    return grid


def last_reading(usage: Grid) -> Grid:
    """For each event, the last one so far that has a reading, or -1."""
    return np.maximum.accumulate(np.where(usage >= 0, np.arange(usage.shape[1]), -1), axis=1)


class Footprint:
    """What counts against each segment's budget at every event, as Grids; and its peaks."""

    def __init__(self, capture: xr.Dataset) -> None:
        self._capture = capture
        self._only_requests = only_requests(capture)
        self._segment_of_heap, self.segments = segment_columns(capture)
        self.heap_bytes = bytes_by_segment(capture, "heap")
        self.budget, self.usage = readings(capture, "budget"), readings(capture, "usage")

    @cached_property
    def resident_bytes(self) -> Grid:
        """Heap bytes, less those that are recorded as evicted."""
        capture = self._capture
        if "eviction" not in capture.dims:
            return self.heap_bytes
        heap = positions(capture, "heap", column(capture, "eviction_heap"))
        start, stop = (column(capture, f"eviction_{end}")[heap >= 0] for end in ("start", "stop"))
        heap = heap[heap >= 0]
        segment, size = self._segment_of_heap[heap], column(capture, "heap_size")[heap]
        return self.heap_bytes - running_grid(segment, start, stop, size, size, self.usage.shape)

    @cached_property
    def held(self) -> Grid:
        """Resident bytes, or what the source states if its map lacks some heaps."""
        stated = readings(self._capture, "stated_heap_bytes")
        if stated.max(initial=-1) < 0:
            return self.resident_bytes
        return np.maximum(self.resident_bytes, stated)

    @cached_property
    def held_when_read(self) -> Grid:
        """`held`, except in a snapshot, whose usage is the last reading before its moment."""
        then = self.segments["heap_bytes_at_usage"][:, None]
        return self.held if (then < 0).all() else np.where(then < 0, self.held, then)

    def moved_usage(self, read_at: Grid) -> Grid:
        """The usage read at these events, moved with the heaps since, as D3D12MA's figure is."""
        outside = np.take_along_axis(self.usage - self.held_when_read, read_at, axis=1)
        return (self.held + outside).clip(0)

    @cached_property
    def used(self) -> Grid:
        """All that counts against the budget: the process's usage once it is known, else heaps."""
        if self.usage.max(initial=-1) < 0:
            return self.held
        read_at = last_reading(self.usage)
        return np.where(read_at < 0, self.held, self.moved_usage(read_at))

    @cached_property
    def excess(self) -> Grid:
        """How far over budget it is, or 0; -1 where there is no budget."""
        if self.budget.max(initial=-1) < 0:
            return self.budget
        return np.where(self.budget < 0, -1, (self.used - self.budget).clip(0))

    def snapshot_columns(self, event: int) -> dict[str, Integers]:
        """What a snapshot at `event` keeps of the rest of the history, for each segment."""
        at_usage = np.full(len(self.usage), -1)
        for row, line in enumerate(self.usage):
            if len(read := np.flatnonzero(line[: event + 1] >= 0)):
                at_usage[row] = self.held[row, read[-1]]
        columns = {
            "segment_peak_heap_bytes": self._most_bytes,
            "segment_peak_over_budget": self._most_excess,
            "segment_heap_bytes_at_usage": at_usage,
        }
        return {name: each[: self._capture.sizes["segment"]] for name, each in columns.items()}

    def peaks(self) -> list[str]:
        """A sentence for each segment that is ever used, video memory first."""
        if self._only_requests:
            when = describe_event(self._capture, int(self._requested.argmax()))
            return [f"Requests peak at {when}, with {format_bytes(self._requested.max())}."]
        return [self._peak(row) for row in self._in_use()]

    def moment(self, event: int) -> str:
        """Sentences that name `event`, beside the main peak and any that is over budget."""
        if self._only_requests:
            is_peak = self._requested[event] == self._requested.max()
            others = [] if is_peak else self.peaks()
        else:
            in_use = self._in_use()
            is_peak = bool(in_use) and self._is_worst(in_use[0], event)
            shown = in_use[:1] + [row for row in in_use[1:] if self._most_excess[row] > 0]
            others = [self._peak(row) for row in shown if not self._is_worst(row, event)]
        when = describe_event(self._capture, event)
        if is_peak:
            what = "requests" if self._only_requests else "heaps"
            return " ".join([f"This is at {when}, when {what} are at their peak.", *others])
        is_end = event == self._capture.sizes["event"] - 1 and is_recorded(self._capture, "after")
        end = "the end, at" if is_end else "at"
        return " ".join([f"This is {end} {when}.", *others])

    @cached_property
    def _requested(self) -> Integers:
        return live_bytes(self._capture, "resource")

    @cached_property
    def _most_bytes(self) -> Integers:
        return self.heap_bytes.max(axis=1)

    @cached_property
    def _most_excess(self) -> Integers:
        return self.excess.max(axis=1)

    def _in_use(self) -> list[int]:
        order = verdict_order(self.segments["kind"], self._most_bytes)
        return [row for row in order if self._most_bytes[row] > 0 or self._most_excess[row] > 0]

    def _is_worst(self, row: int, event: int) -> bool:
        over, is_fullest = (
            self._most_excess[row],
            self.heap_bytes[row, event] == self._most_bytes[row],
        )
        return bool(is_fullest and (over <= 0 or self.excess[row, event] == over))

    def _peak(self, row: int) -> str:
        title = segment_title(self.segments["name"][row], self.segments["kind"][row])
        heap_bytes, most, over = self.heap_bytes[row], self._most_bytes[row], self._most_excess[row]
        sentence = f"{title} has {format_bytes(most)} of heaps"
        if len(heap_bytes) > 1:
            when = describe_event(self._capture, int(heap_bytes.argmax()))
            sentence = f"{title} peaks at {when}, with {format_bytes(most)} of heaps"
        if over <= 0:
            return f"{sentence}."
        worst, excess = int(self.excess[row].argmax()), f"{format_bytes(over)} over budget"
        when = describe_event(self._capture, worst)
        if self.usage[row, : worst + 1].max() >= 0:
            about = "" if self.usage[row, worst] >= 0 else "about "
            return f"{sentence}; the process is {about}{excess} at {when}."
        if worst == heap_bytes.argmax():
            return f"{sentence}, {excess}."
        return f"{sentence}; it is {excess} at {when}."
