"""The "rebuild" strategy: copy into new heaps that are just large enough, and release the old."""

import numpy as np

from dx12lab._units import align_up
from dx12lab.allocators.alignment import power_dividing
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT
from dx12lab.defrag.plan import Copies
from dx12lab.defrag.spaces import Space
from dx12lab.model.rows import Integers, Mask


def rebuild(spaces: list[Space], target: int | None) -> list[Copies]:
    """Rebuild every heap that would shrink or, for a `target`, only the emptiest."""
    fill = [_fill(space) for space in spaces]
    steps = np.unique(np.concatenate([[0.0], *fill]))
    steps = steps[steps < 1]

    def up_to(step: int) -> list[tuple[Copies, int]]:
        return [_rebuild(s, f <= steps[step]) for s, f in zip(spaces, fill, strict=True)]

    low, high = 0, len(steps) - 1
    while target is not None and low < high:
        middle = (low + high) // 2
        is_enough = sum(gain for _, gain in up_to(middle)) >= target
        low, high = (low, middle) if is_enough else (middle + 1, high)
    return [copies for copies, _ in up_to(high)]


def rebuilt_bound(space: Space, fixed: Mask) -> int:
    """Heaps that hold a fixed item stay whole, and the rest shrink to their live bytes at best."""
    return int(np.where(space.holding(fixed), space.capacity, space.live).sum())


def _granule(space: Space) -> int:
    return int(power_dividing(space.capacity, DEFAULT_ALIGNMENT).min())


def _fill(space: Space) -> np.ndarray:
    """How full each heap is, or 1 if it cannot shrink. No two are equal, unless empty."""
    stays = space.holding(space.fixed) | (space.capacity - space.live < _granule(space))
    return np.where(stays & (space.live > 0), 1, space.live / (space.capacity + space.heaps * 1e-6))


def _rebuild(space: Space, chosen: Mask) -> tuple[Copies, int]:
    """The copies, and the bytes released. Old heaps empty in turn, to keep the peak low."""
    item = np.flatnonzero(chosen[space.heap])
    item = item[np.argsort((space.live / space.capacity)[space.heap[item]], kind="stable")]
    stride = align_up(space.size[item], space.alignment[item])
    heap = _next_fit(stride, int(space.capacity.max()))
    # In order of falling alignment, nothing needs padding.
    order = np.lexsort((-space.alignment[item], heap))
    start = np.cumsum(stride[order]) - stride[order]
    offset = np.empty_like(start)
    offset[order] = start - start[np.searchsorted(heap, heap)]
    sizes = np.zeros(heap.max(initial=-1) + 1, np.int64)
    np.maximum.at(sizes, heap, align_up(offset + space.size[item], _granule(space)))

    already_empty = int(space.capacity[space.live == 0].sum())
    gain = int(space.capacity[chosen].sum() - sizes.sum())
    if gain <= already_empty:
        return Copies(item[:0], heap[:0], offset[:0]), already_empty
    return Copies(item, len(space.heaps) + heap, offset, sizes), gain


def _next_fit(sizes: Integers, capacity: int) -> Integers:
    ends = np.cumsum(sizes)
    heap = np.zeros(len(sizes), np.int64)
    first = 0
    while first < len(sizes):
        heap[first] = first > 0
        first = max(
            first + 1, int(np.searchsorted(ends, ends[first] - sizes[first] + capacity, "right"))
        )
    return np.cumsum(heap)
