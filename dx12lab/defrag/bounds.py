"""Which heaps of a pool could be released at all, by tests that every layout must pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dx12lab.allocators.alignment import power_dividing
from dx12lab.defrag.spaces import Space
from dx12lab.heaps.ranges import Ranges, gaps
from dx12lab.model.rows import Integers, Mask, align_up

_MOST_THRESHOLDS = 32


@dataclass(frozen=True)
class Options:
    """Ways to release heaps that no test rules out: most bytes first, then cheapest first.

    An option says how many heaps of each size go; those with the fewest live bytes are meant.
    """

    released: Integers
    cost: Integers  # live bytes in those heaps, which is the least that must be copied
    keeps_empty: Mask  # it uses a heap that is empty now
    lower_bound: int  # on the bytes of the heaps that remain
    byte_bound: int  # the same, if resources could be poured like water
    _counts: Any
    _classes: list[Integers]
    _heaps: int

    def heaps_of(self, option: int) -> Mask:
        chosen = np.zeros(self._heaps, bool)
        for heaps, count in zip(self._classes, self._counts[option], strict=True):
            chosen[heaps[:count]] = True
        return chosen


def options(space: Space, fixed: Mask) -> Options:
    """The options of a pool in which the items `fixed` cannot move."""
    total, live = int(space.capacity.sum()), space.live
    free = np.flatnonzero(~space.holding(fixed))
    free = free[np.lexsort((live[free], space.capacity[free]))]
    cuts = np.flatnonzero(np.diff(space.capacity[free])) + 1
    classes = sorted(np.split(free, cuts), key=len) if len(free) else []
    sizes = np.array([space.capacity[heaps[0]] for heaps in classes], np.int64)
    spare = total - int(live.sum())
    counts, cost, is_complete = _combinations(classes, sizes, live, spare)
    released = counts @ sizes

    kept = np.array([len(heaps) for heaps in classes], np.int64) - counts
    bins = _bin_count_bound(space.size, int(space.capacity.max()))
    possible = (len(live) - counts.sum(1) >= bins) & _have_room(space, fixed, kept, sizes)
    possible |= cost == 0  # whatever the tests say of a misaligned state, it exists
    if is_complete:
        byte_bound, bound = total - released.max(), total - released[possible].max()
    else:
        unit = np.gcd.reduce(sizes)
        byte_bound = total - min(spare, space.capacity[free].sum()) // unit * unit
        bound = max(byte_bound, np.sort(space.capacity)[:bins].sum())
    empty = np.array([np.count_nonzero(live[heaps] == 0) for heaps in classes], np.int64)
    keeps_empty = (counts < empty).any(1)
    order = np.lexsort((cost, keeps_empty, -released))
    order = order[possible[order]]
    figures = (released[order], cost[order], keeps_empty[order], int(bound), int(byte_bound))
    return Options(*figures, counts[order], classes, len(live))


def _combinations(
    classes: list[Integers], sizes: Integers, live: Integers, spare: int
) -> tuple[Any, Integers, bool]:
    """Counts that release at most `spare` bytes, their cost, and whether none was left out."""
    most = max(256, 2_000_000 // max(len(classes), 1) ** 2)
    counts = np.zeros((1, len(classes)), np.int32)
    released, cost = np.zeros(1, np.int64), np.zeros(1, np.int64)
    is_complete = True
    for column, (heaps, size) in enumerate(zip(classes, sizes, strict=True)):
        choices = min(len(heaps), spare // size) + 1
        if len(cost) > (room := max(most // choices, 16)):
            # Keep the cheapest in each band of bytes released, and the best that copies nothing.
            band = np.where(cost == 0, -1, released // (released.max() // room + 1))
            order = np.lexsort((-released, cost, band))
            keep = order[np.unique(band[order], return_index=True)[1]]
            counts, released, cost, is_complete = counts[keep], released[keep], cost[keep], False
        row, count = np.nonzero(released[:, None] + size * np.arange(choices) <= spare)
        counts = counts[row]
        counts[:, column] = count
        released = released[row] + size * count
        cost = cost[row] + np.concatenate([[0], np.cumsum(live[heaps])])[count]
    return counts, cost, is_complete


def _have_room(space: Space, fixed: Mask, kept: Any, sizes: Integers) -> Any:
    """For each row of heaps kept, whether they pass tests that hold for any packing."""
    if fixed.all():
        return np.True_
    unit = int(power_dividing(space.offset[~fixed], space.alignment[~fixed]).min())
    items = align_up(space.size[~fixed], unit)
    held = Ranges(space.heap[fixed], space.offset[fixed], (space.offset + space.size)[fixed])
    between = gaps(held, space.capacity)
    between_fixed = align_up(between.end, unit) - align_up(between.start, unit)
    between_fixed, sizes = between_fixed[space.holding(fixed)[between.heap]], align_up(sizes, unit)
    steps = np.unique(items)
    spread = np.linspace(0, len(steps) - 1, _MOST_THRESHOLDS).astype(int)
    passed = np.ones(len(kept), bool)
    for step in np.unique(np.concatenate([steps[spread], steps[-_MOST_THRESHOLDS:]])):
        # A range has only so many whole steps, and is no use to an item that is longer than it.
        for item, fixed_room, room in (
            (items // step, between_fixed // step, sizes // step),
            tuple(each * (each >= step) for each in (items, between_fixed, sizes)),
        ):
            passed &= kept @ room >= item.sum() - fixed_room.sum()
    return passed


def _bin_count_bound(sizes: Integers, capacity: int) -> int:
    """Martello and Toth's bound L2 on the number of bins."""
    sizes = np.sort(sizes)
    below = np.concatenate([[0], np.cumsum(sizes)])
    half = int(np.searchsorted(sizes, capacity // 2, "right"))
    least = np.unique(np.append(sizes[:half], 0))
    # Each item over half has a bin. Those that leave room for `least` share it with smaller ones.
    sharing = np.searchsorted(sizes, capacity - least, "right")
    room = (sharing - half) * capacity - (below[sharing] - below[half])
    small = below[half] - below[np.searchsorted(sizes, least)]
    return len(sizes) - half + int(np.maximum(-((room - small) // capacity), 0).max())
