"""Making a packing problem smaller without changing its best answer."""

import numpy as np

from dx12lab._units import align_up
from dx12lab.model.rows import Integers, running_total

_MOST_LAYERS = 64


def sections(start: Integers, stop: Integers) -> tuple[Integers, Integers]:
    """The same overlaps on the shortest time axis: a step for each largest set that is live."""
    stops = np.sort(stop)
    ends = np.unique(stops[np.searchsorted(stops, np.sort(start), side="right")])
    return np.searchsorted(ends, start, side="right"), np.searchsorted(ends, stop, side="right")


def peak_live(first: Integers, last: Integers, size: Integers) -> int:
    return int(running_total(first, last, size, int(last.max())).max())


def in_units(size: Integers, alignment: Integers) -> tuple[Integers, Integers, int]:
    """Sizes and alignments in the largest unit that every useful offset is a multiple of."""
    size = align_up(size, alignment.min())
    unit = int(np.gcd.reduce(size))
    if unit % alignment.max():
        unit &= -unit
    return size // unit, np.maximum(alignment // unit, 1), unit


def peel(
    first: Integers, last: Integers, size: Integers, alignment: Integers
) -> tuple[Integers, list[Integers]]:
    """Offsets, and the groups of items that are still to be placed, each above its offset.

    Items that no chain of overlaps joins are separate problems, such as the frames of a game. An
    item that meets all others of its group can go at the bottom, if that keeps them aligned.
    Without it, the group may fall apart in turn.
    """
    offset = np.zeros(len(size), np.int64)
    rest = np.argsort(first, kind="stable")
    for layer in range(_MOST_LAYERS + 1):
        is_head = np.append(True, first[rest[1:]] >= np.maximum.accumulate(last[rest])[:-1])
        heads, group = np.flatnonzero(is_head), np.cumsum(is_head) - 1
        under = (
            (first[rest] < np.minimum.reduceat(last[rest], heads)[group])
            & (last[rest] > np.maximum.reduceat(first[rest], heads)[group])
            & (size[rest] % np.maximum.reduceat(alignment[rest], heads)[group] == 0)
        )
        if layer == _MOST_LAYERS or not under.any():
            break
        taken = size[rest] * under
        below = np.cumsum(taken) - taken
        whole = np.add.reduceat(taken, heads)[group]
        offset[rest] += np.where(under, below - below[heads][group], whole)
        if not len(rest := rest[~under]):
            return offset, []
    return offset, np.split(rest, heads[1:])
