"""Gaps at every event, which needs each heap's ranges to be followed through time."""

import numpy as np

from dx12lab._kernels import kernel
from dx12lab.model.rows import Integers


@kernel()
def add_gap_changes(
    size: int, low: Integers, high: Integers, start: Integers, stop: Integers, changes: Integers
) -> None:
    """For one heap, add to `changes[0]` how its gap bytes change at each event, and to
    `changes[1]` how its largest gap does. Ranges are in order of start, and then of offset.
    """
    live, merged = np.empty(len(low), np.int64), np.empty(len(low), np.int64)
    count = arrived = free_before = largest_before = 0
    for event in np.unique(np.concatenate((start, stop))):
        old = kept = reach = free = largest = 0
        while True:  # merge the ranges that were live with those that start now
            has_new = arrived < len(low) and start[arrived] == event
            if has_new and (old == count or low[arrived] < low[live[old]]):
                each, arrived = arrived, arrived + 1
            elif old < count:
                each, old = live[old], old + 1
            else:
                break
            if stop[each] > event:
                merged[kept], kept = each, kept + 1
                gap = max(low[each] - reach, 0)
                free, largest, reach = free + gap, max(largest, gap), max(reach, high[each])
        if kept:  # an empty heap has no gaps
            free, largest = free + size - reach, max(largest, size - reach)
        changes[0, event] += free - free_before
        changes[1, event] += largest - largest_before
        live, merged, count, free_before, largest_before = merged, live, kept, free, largest
