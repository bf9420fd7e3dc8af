"""Where each heap and placement lies on a heap map. Row r is centred on y = r; x is in bytes."""

import heapq
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import check_choice
from dx12lab.heaps.fragmentation import padding_of
from dx12lab.heaps.groups import pools_of, segment_columns
from dx12lab.heaps.ranges import Ranges, gaps, heap_bases
from dx12lab.model.rows import Integers, Mask, column, distinct, live_at, positions, sum_by, take

SORTS = ("pool", "size", "free", "fill", "address", "source")
BAR = 0.84  # of a row's height
_LEAST_COMMITTED_ROWS = 12
_MOST_OVERHANG = 1.5  # times the length of a row, beyond which a committed resource wraps


class Spans:
    """Ranges in order of row and start, on one axis, so that a window is a few binary searches."""

    def __init__(self, row: Integers, start: Integers, end: Integers, row_size: Integers) -> None:
        self.row, self.start, self.end = row, start, end
        self.row_size, self.base = row_size, heap_bases(row_size)
        self.first = self.base[row] + start
        self.reach = np.maximum.accumulate(self.base[row] + end)

    def bounds(self, rows: Integers, left: float, right: float) -> tuple[Integers, Integers]:
        """For each row, the first span that may show between two offsets, and how many may."""
        size, base = self.row_size[rows], self.base[rows]
        first = np.searchsorted(self.reach, base + np.clip(int(left), 0, size))
        last = np.searchsorted(self.first, base + np.clip(int(right), 0, size), side="right")
        return first, (last - first).clip(0)

    def within(self, rows: Integers, left: float, right: float) -> Integers:
        first, count = self.bounds(rows, left, right)
        found = np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())
        return found[(self.end[found] >= left) & (self.start[found] <= right)]


class MapLayout:
    """One event of a Capture. Each heap has a row, and committed resources share rows.

    `blocks` are the boxes of the live placements, in map order. For each, `placement`, `resource`
    and `heap` give a position in the Capture's table. A committed resource that would dwarf the
    heaps wraps over several rows at the same scale, with a block in each: `leads` marks the first.

    Args:
        heaps: A mask of the heaps to show; by default, all.
        keep_rows: Keep a row for each explicit heap that is not live now, so that rows stay
            where they are from one event to the next.
    """

    def __init__(
        self,
        capture: xr.Dataset,
        event: int = 0,
        *,
        sort_by: str = "pool",
        heaps: Mask | None = None,
        keep_rows: bool = False,
    ) -> None:
        check_choice("order", sort_by, SORTS)
        self.capture, self.event = capture, event
        self.heap_is_live = live_at(capture, "heap", event)
        is_committed = column(capture, "heap_kind") == "committed"
        shown = self.heap_is_live | (keep_rows & ~is_committed)
        shown &= True if heaps is None else heaps
        placement = np.flatnonzero(live_at(capture, "placement", event))
        heap = positions(capture, "heap", column(capture, "placement_heap")[placement])
        is_shown = take(shown, heap, False)
        placement, heap = placement[is_shown], heap[is_shown]
        offset = column(capture, "placement_offset")[placement]
        size = column(capture, "placement_size")[placement]
        self._lay_out_rows(shown, is_committed, sum_by(heap, size, len(shown)), sort_by)

        row, start = self.heap_row[heap], self.heap_start[heap] + offset
        end = last = start + size
        leads = np.ones(len(row), bool)
        if self.row_part.any():
            at, part = _parts(self.row_parts[row])
            placement, heap, row, leads = placement[at], heap[at], row[at] + part, part == 0
            start, last = ((each[at] - part * self._length).clip(0) for each in (start, end))
            is_cut = part + 1 < self.row_parts[row]
            start, end = (np.where(is_cut, np.minimum(e, self._length), e) for e in (start, last))
        # What a faulty program placed past the end of a heap is drawn sticking out of it.
        extent = self.row_size.copy()
        np.maximum.at(extent, row, end)
        order = np.argsort(heap_bases(extent)[row] + start, kind="stable")
        self.placement, self.heap = placement[order], heap[order]
        self.leads, self._beyond = leads[order], (last - end)[order]
        self.resource = positions(
            capture, "resource", column(capture, "placement_resource")[self.placement]
        )
        self.blocks = Spans(row[order], start[order], end[order], extent)
        self.lane, self.lanes = _lanes(self.blocks)
        self.width = int(extent.max(initial=1))

    @property
    def rows(self) -> int:
        return len(self.row_size)

    @cached_property
    def free(self) -> Spans:
        """The gaps of each row."""
        blocks, size = self.blocks, self.row_size[self.blocks.row]
        used = Ranges(blocks.row, np.minimum(blocks.start, size), np.minimum(blocks.end, size))
        return Spans(*gaps(used, self.row_size), self.row_size)

    @cached_property
    def row_free(self) -> Integers:
        return sum_by(self.free.row, self.free.end - self.free.start, self.rows)

    @cached_property
    def padding(self) -> Integers:
        """For each placement of the Capture."""
        return padding_of(self.capture)

    def boxes(self, blocks: Integers) -> dict[str, NDArray[Any]]:
        """The left, right, top and bottom of these blocks. The top has the smaller y.

        `beyond` is the bytes of a wrapped resource that lie in later rows.
        """
        height = BAR / self.lanes[blocks]
        top = self.blocks.row[blocks] - BAR / 2 + self.lane[blocks] * height
        left, right = self.blocks.start[blocks], self.blocks.end[blocks]
        box = {"left": left * 1.0, "right": right * 1.0, "top": top, "bottom": top + height}
        return box | {"beyond": self._beyond[blocks] * 1.0}

    def blocks_of(self, ids: Any) -> Integers:
        """The blocks of the resources with these ids, in map order."""
        wanted = np.zeros(self.capture.sizes["resource"] + 1, bool)
        wanted[positions(self.capture, "resource", ids)] = True
        return np.flatnonzero(wanted[self.resource])

    def resource_ids(self, blocks: Any) -> list[int]:
        """The ids of these blocks' resources, each once."""
        ids = column(self.capture, "resource")[self.resource[blocks]]
        return list(dict.fromkeys(ids.tolist()))

    def block_at(self, x: float, y: float, slack: float = 0) -> int | None:
        """The block at a point. One narrower than `slack` bytes is also hit from nearby."""
        if not -0.5 < y < self.rows - 0.5:
            return None
        near = self.blocks.within(np.array([round(y)]), x - slack, x + slack)
        box = self.boxes(near)
        width = box["right"] - box["left"]
        off_x = np.maximum(box["left"] - x, x - box["right"]).clip(0)
        off_y = np.maximum(box["top"] - y, y - box["bottom"]).clip(0)
        best = np.lexsort((off_x, (width >= slack) | (off_x > slack / 3), off_y))
        best = best[(off_x[best] == 0) | (width[best] < slack)]
        return int(near[best[0]]) if len(best) else None

    def _lay_out_rows(self, shown: Mask, committed: Mask, used: Integers, sort_by: str) -> None:
        capture, size = self.capture, column(self.capture, "heap_size")
        segment, segments = segment_columns(capture)
        pools = pools_of(capture, segment)
        #: For each heap: its pool's name, its row or -1, and where in that row it starts.
        self.heap_pool = pools.name[pools.of_row]
        self.heap_row, self.heap_start = np.full(len(size), -1), np.zeros(len(size), np.int64)
        explicit = np.flatnonzero(shown & ~committed)
        self.heap_row[explicit] = np.arange(len(explicit))
        leaders = [explicit]
        # Committed resources fill rows as long as the largest heap, or longer if they are many.
        alone = np.flatnonzero(shown & committed)
        alone = alone[np.lexsort((-size[alone], pools.of_row[alone]))]
        most_rows = max(_LEAST_COMMITTED_ROWS, len(explicit) // 2)
        longest = size[explicit if len(explicit) else alone].max(initial=1)
        self._length = length = max(longest, -(-size[alone].sum() // most_rows), 1)
        ends = np.cumsum(size[alone])
        pool_ends = np.searchsorted(pools.of_row[alone], pools.of_row[alone], side="right")
        first = 0
        while first < len(alone):
            origin = ends[first] - size[alone[first]]
            last = min(np.searchsorted(ends, origin + length, side="right"), pool_ends[first])
            last = max(last, first + 1)
            members = alone[first:last]
            self.heap_row[members] = len(explicit) + len(leaders) - 1
            self.heap_start[members] = ends[first:last] - size[members] - origin
            leaders.append(members[:1])
            first = last

        leader = np.concatenate(leaders)
        total, filled = (sum_by(self.heap_row, each, len(leader)) for each in (size, used))
        is_system = (segments["kind"] != "video")[segment[leader]]
        keys = {
            "pool": (committed[leader], distinct(self.heap_pool[leader])[0], is_system),
            "size": (-total,),
            "free": (filled - total,),
            "fill": (filled / np.maximum(total, 1),),
            "address": (column(capture, "heap_address")[leader], committed[leader]),
            "source": (committed[leader],),
        }
        order = np.lexsort(keys[sort_by])
        leader, total = leader[order], total[order]
        parts = np.where(total > _MOST_OVERHANG * length, -(-total // length), 1)
        self.heap_row = take((np.cumsum(parts) - parts)[np.argsort(order)], self.heap_row)
        #: For each row: which part of a wrapped resource it is, and of how many; its (first) heap,
        #: its length, and the number of heaps that start in it.
        at, self.row_part = _parts(parts)
        self.row_parts, self.row_heap = parts[at], leader[at]
        is_last = self.row_part + 1 == self.row_parts
        self.row_size = np.where(is_last, total[at] - self.row_part * length, length)
        self.row_count = sum_by(self.heap_row, 1, len(at))
        self.row_is_committed = committed[self.row_heap]


def _parts(counts: Integers) -> tuple[Integers, Integers]:
    """Each position as often as its count says, and the number of each repeat."""
    at = np.repeat(np.arange(len(counts)), counts)
    return at, np.arange(len(at)) - (np.cumsum(counts) - counts)[at]


def _lanes(blocks: Spans) -> tuple[Integers, Integers]:
    """Each block's lane, and the number of lanes in its run of overlapping blocks."""
    lane, lanes = np.zeros(len(blocks.row), np.int64), np.ones(len(blocks.row), np.int64)
    overlaps = np.append(False, blocks.first[1:] < blocks.reach[:-1])[: len(lane)]
    if not overlaps.any():
        return lane, lanes
    run = np.cumsum(~overlaps) - 1
    stacked = np.flatnonzero(np.bincount(run)[run] > 1)
    busy: list[tuple[int, int]] = []
    idle: list[int] = []
    columns = (stacked, blocks.start[stacked], blocks.end[stacked], overlaps[stacked])
    for block, start, end, continues in zip(*(each.tolist() for each in columns), strict=True):
        if not continues:
            busy, idle = [], []
        while busy and busy[0][0] <= start:
            heapq.heappush(idle, heapq.heappop(busy)[1])
        lane[block] = chosen = heapq.heappop(idle) if idle else len(busy)
        heapq.heappush(busy, (end, chosen))
    deepest = np.zeros(run[-1] + 1, np.int64)
    np.maximum.at(deepest, run, lane)
    return lane, deepest[run] + 1
