"""Placing items in a given order, each at the lowest offset that is free for its lifetime."""

from typing import Any

import numpy as np

from dx12lab._kernels import kernel
from dx12lab.model.rows import Integers

_TAKEN = np.dtype([(name, np.int64) for name in ("first", "last", "bottom", "top")])
_BATCH = 1024


def first_fit(items: Any, order: Integers, bar: Any) -> tuple[Integers, int]:
    """The offsets, and the work done, which `bar` is told of too."""
    offset, taken, work = np.zeros(len(items), np.int64), np.zeros(0, _TAKEN), 0
    earliest = np.minimum.accumulate(items["first"][order][::-1])[::-1]
    for at in range(0, len(order), _BATCH):
        batch = order[at : at + _BATCH]
        taken = taken[taken["last"] > earliest[at]]  # the rest can meet nothing that is to come
        taken = np.concatenate([taken, np.zeros(len(batch), _TAKEN)])
        _place_batch(items, batch, taken, offset)
        work += (cost := 2 * len(batch) * len(taken))
        bar.update(cost)
    return offset, work


@kernel()
def _place_batch(items: Any, batch: Any, taken: Any, offset: Any) -> None:
    """`taken` is in order of offset, and has room for the batch at its end."""
    count = len(taken) - len(batch)
    for index in batch:
        item, bottom = items[index], 0
        for at in range(count):
            other = taken[at]
            if (other.first < item.last) & (other.last > item.first):
                if other.bottom >= bottom + item.size:
                    break
                bottom = max(bottom, (other.top + item.alignment - 1) & -item.alignment)
        at = count
        while at and taken[at - 1].bottom > bottom:
            taken[at] = taken[at - 1]
            at -= 1
        new = taken[at]
        new.first, new.last, new.bottom, new.top = item.first, item.last, bottom, bottom + item.size
        offset[index] = bottom
        count += 1
