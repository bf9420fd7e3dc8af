"""Defragmentation during play as the manual and D3D12MA describe it, in lists and loops.

It has default pools, no budget, and requests of at most half a block.
"""

from dataclasses import dataclass
from itertools import count
from math import inf

from tests.support import KIB


@dataclass(eq=False)
class Item:
    id: int
    size: int
    alignment: int
    pool: int
    pinned: bool
    heap: "Heap" = None
    offset: int = 0
    freed: bool = False


def aligned(offset, alignment):
    return -(-offset // alignment) * alignment


def size_class(size):
    power = size.bit_length() - 1
    return power, size >> (power - 5)


class Heap:
    def __init__(self, id_, size):
        self.id, self.size = id_, size
        self.used = {}  # by offset: the size, and the item or None for a reservation
        self.touched, self.clock = {}, count()  # TLSF tries the hole that it touched last first

    @property
    def free(self):
        return self.size - sum(size for size, _ in self.used.values())

    def ranges(self):
        """The holes and then the tail, as (offset, size)."""
        found, end = [], 0
        for offset, (size, _) in sorted(self.used.items()):
            found += [(end, offset - end)] if offset > end else []
            end = offset + size
        return [*found, (end, self.size - end)]

    def fitting(self, item, ranges):
        return [r for r in ranges if aligned(r[0], item.alignment) + item.size <= r[0] + r[1]]

    def tlsf(self, item, *, smallest=False):
        *holes, tail = self.ranges()
        own = size_class(item.size)
        holes.sort(key=lambda hole: (size_class(hole[1]), -self.touched[hole[0]]))
        classes = [size_class(size) for _, size in holes]
        first = min((c for c in classes if c > own or (smallest and c == own)), default=None)
        preferred = [hole for hole in holes if size_class(hole[1]) == first]
        return next(iter(self.fitting(item, [*preferred, tail, *holes])), None)

    def take(self, hole, item, owner):
        offset = aligned(hole[0], item.alignment)
        self.used[offset] = item.size, owner
        self.touched |= {hole[0]: next(self.clock), offset + item.size: next(self.clock)}
        return offset

    def release(self, offset):
        del self.used[offset]
        self.touched[max(start for start, _ in self.ranges() if start <= offset)] = next(self.clock)

    def top_down(self):
        """Its items, without the reservations."""
        return [item for _, (_, item) in sorted(self.used.items(), reverse=True) if item]


class Pool:
    def __init__(self, block, is_compact):
        self.block, self.is_compact = block, is_compact
        self.heaps, self.ids, self.has_spare, self.averages = [], count(), False, None

    def allocate(self, item):
        smallest = self.is_compact
        if not any(heap.tlsf(item, smallest=smallest) for heap in self.heaps):
            self.heaps.append(Heap(next(self.ids), self.new_size(item)))
        heap = next(heap for heap in self.heaps if heap.tlsf(item, smallest=smallest))
        item.heap, item.offset = (
            heap,
            self.take(heap, heap.tlsf(item, smallest=smallest), item, item),
        )

    def new_size(self, item):
        largest = max((heap.size for heap in self.heaps), default=0)
        sizes = [self.block // parts for parts in (8, 4, 2)]
        size = next((s for s in sizes if s > largest and s >= 2 * item.size), self.block)
        whole = aligned(self.block // 8, aligned(item.size, item.alignment))
        return min(size, aligned(whole, 64 * KIB)) if self.is_compact else size

    def take(self, heap, hole, item, owner):
        self.has_spare &= bool(heap.used)
        return heap.take(hole, item, owner)

    def release(self, heap, offset):
        heap.release(offset)
        if not heap.used and (self.has_spare or self.is_compact):
            self.heaps.remove(heap)
        elif not heap.used:
            self.has_spare = True
        elif self.has_spare and not self.heaps[-1].used:
            self.heaps.pop()
            self.has_spare = False

    def sort_one_step(self):
        for at, (one, other) in enumerate(zip(self.heaps, self.heaps[1:], strict=False)):
            if one.free > other.free:
                self.heaps[at : at + 2] = other, one
                return


class Model:
    """`footprint` has the heap bytes after each frame, and `copies` every move."""

    def __init__(self, pools, block, strategy, limit, lag):
        self.pools = [Pool(block, strategy == "compact") for _ in range(pools)]
        self.strategy, self.limit, self.lag = strategy, limit or inf, lag
        self.moves, self.due, self.is_running, self.skips, self.set_aside = [], None, False, 0, 0
        self.footprint, self.copies = [], []

    def frame(self, number, rows):
        for is_new, item in rows:
            pool = self.pools[item.pool]
            if is_new:
                pool.allocate(item)
            elif not item.pinned and any(move[0] is item for move in self.moves):
                item.freed = True
            else:
                pool.release(item.heap, item.offset)
                item.heap = None
                if not self.is_running and not pool.is_compact:
                    pool.sort_one_step()
        if self.due == number:
            self.end_pass()
        if self.due is None:
            (self.plan_compact if self.strategy == "compact" else self.plan_library)()
            copies = [move for move in self.moves if not move[0].pinned]
            self.copies += [(number, item.id, heap.id, offset) for item, heap, offset in copies]
            self.is_running, self.due = bool(copies), number + self.lag
            if not copies or not self.lag:
                self.end_pass()
        self.footprint.append(sum(heap.size for pool in self.pools for heap in pool.heaps))

    def end_pass(self):
        for item, heap, offset in self.moves:
            pool = self.pools[item.pool]
            if not item.pinned:
                pool.release(item.heap, item.offset)
                item.heap, item.offset, heap.used[offset] = heap, offset, (item.size, item)
            if item.pinned or item.freed:
                pool.release(heap, offset)
        for item, _, _ in self.moves:
            heaps, front = self.pools[item.pool].heaps, self.set_aside
            if item.pinned and item.heap in heaps[front:]:
                at = heaps.index(item.heap)
                heaps[at], heaps[front] = heaps[front], heaps[at]
                self.set_aside += 1
        self.moves, self.due = [], None

    def reserve(self, item, heap, hole):
        self.moves.append((item, heap, self.pools[item.pool].take(heap, hole, item, None)))

    @property
    def room(self):
        return self.limit - sum(item.size for item, _, _ in self.moves)

    def plan_compact(self):
        def rank(heap):
            stays = any(item.pinned or item.size > self.limit for item in heap.top_down())
            share = heap.free / heap.size
            return share >= 1 / 8 and not stays, share

        sources = []
        for number, pool in enumerate(self.pools):
            pool.heaps.sort(key=rank)
            sources += [(rank(heap), number, at) for at, heap in enumerate(pool.heaps)]
        for (_, share), number, at in sorted(sources, reverse=True):
            heaps = self.pools[number].heaps
            for item in heaps[at].top_down() if share >= 1 / 8 else []:
                fits = [
                    (size, earlier, offset)
                    for earlier, heap in enumerate(heaps[:at])
                    for offset, size in heap.fitting(item, heap.ranges())
                ]
                if fits and not item.pinned and item.size <= self.room:
                    size, earlier, offset = min(fits)
                    self.reserve(item, heaps[earlier], (offset, size))

    def plan_library(self):
        if not self.is_running:
            self.skips = self.set_aside = 0
            for pool in self.pools:
                pool.heaps.sort(key=lambda heap: heap.free)
                pool.averages = None
        for pool in self.pools:
            heaps = pool.heaps
            if len(heaps) > 1 and not pool.averages:
                free, items = sum(h.free for h in heaps), sum(len(h.used) for h in heaps)
                allocated = sum(heap.size for heap in heaps) - free
                ranges = sum(len(heap.ranges()) for heap in heaps)
                pool.averages = allocated // max(items, 1), free // ranges
            first = self.set_aside + 1 if len(heaps) > 1 else 0
            for at in reversed(range(first, len(heaps))):
                if not self.walk(pool, at):
                    return

    def walk(self, pool, at):
        source, previous = pool.heaps[at], 0
        for item in source.top_down():
            if item.size > self.room:
                self.skips = (self.skips + 1) % 256
                if self.skips < 16:
                    continue
                return False
            below = sum(size for start, size in source.ranges() if start + size == item.offset)
            lowers = self.strategy == "full" or not at
            if self.strategy == "balanced" and at:
                usual, free = pool.averages
                lowers = max(previous, below) >= free // 2 or item.size <= max(free, usual)
            if heap := next((heap for heap in pool.heaps[:at] if heap.tlsf(item)), None):
                self.reserve(item, heap, heap.tlsf(item))
            elif lowers and item.offset and (fits := source.fitting(item, source.ranges())):
                if fits[0][0] < item.offset:
                    self.reserve(item, source, fits[0])
                else:
                    source.touched[fits[0][0]] = next(source.clock)
            if self.room <= 0:
                return False
            previous = below
        return True


def modelled(capture, *, heap_tier, block_size, defragment, max_bytes_per_pass, frames_in_flight):
    """The model after every frame of these requests."""
    frame = capture["event_frame"].values
    is_buffer, flags = capture["resource_kind"].values == "buffer", capture["resource_flags"].values
    pools = (~is_buffer * (1 + ((flags > 0) & (flags & 3 > 0)))) * (heap_tier == 1)
    names = ("size", "alignment", "start", "stop", "pinned")
    columns = [pools, *(capture[f"resource_{name}"].values for name in names)]
    rows = {}
    for id_, (pool, size, alignment, start, stop, pinned) in enumerate(
        zip(*(each.tolist() for each in columns), strict=True)
    ):
        item = Item(id_, size, alignment, pool, pinned)
        rows |= {start: (True, item), stop: (False, item)}
    model = Model(3, block_size, defragment, max_bytes_per_pass, frames_in_flight)
    for number in range(frame[0], frame[-1] + 1):
        model.frame(number, [rows[event] for event in (frame == number).nonzero()[0]])
    return model
