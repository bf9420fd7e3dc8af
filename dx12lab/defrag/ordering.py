"""From a final layout to a sequence of copies, each into memory that is free at the time."""

import numpy as np

from dx12lab._units import align_up
from dx12lab.defrag.plan import Copies
from dx12lab.defrag.spaces import Space
from dx12lab.heaps.ranges import Ranges, gaps
from dx12lab.model.rows import Integers

_AT_HOME, _PARKED, _DONE = range(3)


def order_copies(space: Space, heap: Integers, offset: Integers) -> Copies | None:
    """Copies that bring each item to its `heap` and `offset`, emptying the lightest heaps first.

    An item waits for those that lie where it is going. Where items wait for each other, or one for
    itself, the smallest is parked in spare memory. The result is None if there is none to be had.
    """
    orderer = _Orderer(space, heap, offset)
    moved = orderer.moved
    waiting = moved[np.lexsort((space.heap[moved], orderer.urgency[space.heap[moved]]))].tolist()
    while waiting:
        made = len(orderer.copies)
        waiting = [item for item in waiting if not orderer.deliver(item)]
        if waiting and len(orderer.copies) == made:
            return None
    return Copies(*np.array(orderer.copies, np.int64).reshape(-1, 3).T)


class _Orderer:
    def __init__(self, space: Space, heap: Integers, offset: Integers) -> None:
        self.space, self.heap, self.offset = space, heap, offset
        self.moved = np.flatnonzero((heap != space.heap) | (offset != space.offset))
        self.copies: list[tuple[int, int, int]] = []
        self.status = np.full(len(heap), _DONE)
        self.status[self.moved] = _AT_HOME
        self.parked: dict[int, tuple[int, int]] = {}
        self.is_kept = np.bincount(heap, minlength=len(space.heaps)) > 0
        self.urgency = np.where(self.is_kept, np.inf, space.live / space.capacity)
        self._spare: Ranges | None = None
        self._spare_is_from = -1

        base = np.cumsum(space.capacity) - space.capacity
        source = (base[space.heap] + space.offset)[self.moved]
        destination = base[heap] + offset
        self.next_blocker = np.searchsorted(source + space.size[self.moved], destination, "right")
        self.last_blocker = np.searchsorted(source, destination + space.size)

    def deliver(self, item: int) -> bool:
        """Move an item to its place, and whatever had to be parked for that."""
        to_do = [item]
        while to_do:
            path = [to_do.pop()]
            on_path = {path[0]: 0}
            while path:
                blocker = self._blocker(path[-1])
                if blocker is None:
                    self._copy_home(path[-1])
                    del on_path[path.pop()]
                elif blocker not in on_path:
                    on_path[blocker] = len(path)
                    path.append(blocker)
                else:
                    smallest = min(path[on_path[blocker] :], key=self.space.size.__getitem__)
                    if not self._park(smallest):
                        return False
                    to_do.append(smallest)
                    while smallest in on_path:
                        del on_path[path.pop()]
        return True

    def _blocker(self, item: int) -> int | None:
        while self.next_blocker[item] < self.last_blocker[item]:
            other = int(self.moved[self.next_blocker[item]])
            if self.status[other] == _AT_HOME:
                return other
            self.next_blocker[item] += 1
        return None

    def _copy_home(self, item: int) -> None:
        if self.status[item] != _DONE:
            self.copies.append((item, self.heap[item], self.offset[item]))
            self.status[item] = _DONE
            self.parked.pop(item, None)

    def _park(self, item: int) -> bool:
        size, alignment = self.space.size[item], self.space.alignment[item]
        while True:
            if self._spare is not None:
                start = align_up(self._spare.start, alignment)
                if (fits := start + size <= self._spare.end).any():
                    break
            if self._spare_is_from == len(self.copies):
                return False
            self._spare, self._spare_is_from = self._find_spare(), len(self.copies)
        gap = fits.argmax()
        self.parked[item] = (int(self._spare.heap[gap]), int(start[gap]))
        self._spare.start[gap] = start[gap] + size
        self.copies.append((item, *self.parked[item]))
        self.status[item] = _PARKED
        return True

    def _find_spare(self) -> Ranges:
        """Free memory that nothing is going to, first that of the heaps that stay longest."""
        space, at_home = self.space, self.status == _AT_HOME
        parked = np.array(list(self.parked.values()), np.int64).reshape(-1, 2)
        heap = np.concatenate([self.heap, space.heap[at_home], parked[:, 0]])
        start = np.concatenate([self.offset, space.offset[at_home], parked[:, 1]])
        size = np.concatenate([space.size, space.size[at_home], space.size[list(self.parked)]])
        free = gaps(Ranges(heap, start, start + size), space.capacity)
        order = np.lexsort((free.size, -self.urgency[free.heap]))
        return Ranges(*(column[order] for column in free))
