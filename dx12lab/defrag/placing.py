"""Finding a place for every lifted item, largest first, copying as little as possible.

An item goes into the hole that fits it best. If none does, it takes the cheapest window: a run of
neighbours in which the lighter items are lifted in turn and the heavier ones slide down.
"""

from typing import Any, NamedTuple

import numpy as np

from dx12lab.allocators import tlsf
from dx12lab.allocators.compiling import inner, wide
from dx12lab.allocators.tlsf import FREE, NONE
from dx12lab.defrag.layout import Layout, cost_at, lift, put, random_below

_FITS_COMPARED = 12
_NODES_COMPARED = 3000
_MOST_FAILURES = 48


class Queue(NamedTuple):
    """Lifted items as a binary heap, heaviest first."""

    items: Any
    count: Any


class Mood(NamedTuple):
    """How far one round strays from the greedy choice."""

    salt: int
    noise: float
    may_slide: bool


@inner
def _jitter(index: int, mood: Mood) -> float:
    return mood.noise * (((index + mood.salt) * mood.salt * 2654435761 >> 12) & 1023) / 1024


@inner
def _weight(layout: Layout, index: int, mood: Mood) -> float:
    """An item may only lift lighter ones, so every round ends."""
    item = layout.items[index]
    return item.size * (1 + _jitter(index, mood)) + item.alignment / 64


@inner
def _push(layout: Layout, queue: Queue, index: int, mood: Mood) -> None:
    at, weight = queue.count[0], _weight(layout, index, mood)
    queue.count[0] += 1
    while at and _weight(layout, queue.items[(at - 1) // 2], mood) < weight:
        queue.items[at] = queue.items[(at - 1) // 2]
        at = (at - 1) // 2
    queue.items[at] = index


@inner
def _pop(layout: Layout, queue: Queue, mood: Mood) -> int:
    queue.count[0] -= 1
    items, count = queue.items, queue.count[0]
    top, last, at = items[0], items[count], 0
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count and _weight(layout, items[child + 1], mood) > _weight(
            layout, items[child], mood
        ):
            child += 1
        if _weight(layout, items[child], mood) <= _weight(layout, last, mood):
            break
        items[at], at = items[child], child
    items[at] = last
    return top


@inner
def _best_fit(layout: Layout, item: Any) -> int:
    arena, block, best, compared = layout.arena, wide(0), NONE, 0
    index = tlsf.next_class(arena, block, tlsf.size_class(item.size, arena.blocks[0].step))
    while index != NONE and best == NONE:
        hole = wide(arena.heads[0, index])
        while hole != NONE and compared < _FITS_COMPARED:
            node = arena.nodes[hole]
            if tlsf.fits(node, item.size, item.alignment):
                compared += 1
                if best == NONE or node.size < arena.nodes[best].size:
                    best = hole
            hole = wide(node.next)
            layout.totals[0].work += 1
        index = tlsf.next_class(arena, block, index + 1)
    return best


@inner
def _put_snugly(layout: Layout, index: int, hole: int) -> None:
    """At home if that is in the hole; else at the end of the hole that leaves less of a sliver."""
    item, node = layout.items[index], layout.arena.nodes[hole]
    last = node.offset + node.size - item.size
    low, high = tlsf.align(node.offset, item.alignment), last & -item.alignment
    if node.offset <= item.home <= last:
        put(layout, index, hole, item.home)
    elif (cost_at(item, high), last - high) < (cost_at(item, low), low - node.offset):
        put(layout, index, hole, high)
    else:
        put(layout, index, hole, low)


@inner
def _price_of_lifting(item: Any, largest_hole: int) -> float:
    """An item that has moved anyway is nearly free. One that fits no hole will lift others."""
    return item.size * ((1.0 if item.at == item.home else 0.05) + 0.5 * (item.size > largest_hole))


@inner
def _price_of_window(
    layout: Layout, index: int, start: int, limit: float, largest_hole: int, mood: Mood
) -> float:
    """What it costs to fit an item in from the node `start` on; infinite from `limit` up."""
    nodes, item, weight = layout.arena.nodes, layout.items[index], _weight(layout, index, mood)
    node, cursor, price = start, nodes[start].offset, 0.0
    while price < limit:
        layout.totals[0].work += 1
        owner = wide(nodes[node].owner)
        if owner != FREE:
            other = layout.items[owner]
            if other.fixed:
                break
            if _weight(layout, owner, mood) < weight:
                price += _price_of_lifting(other, largest_hole)
            else:
                lower = min(tlsf.align(cursor, other.alignment), other.at)
                if not mood.may_slide and cost_at(other, lower) > other.size:
                    break
                price += cost_at(other, lower) - cost_at(other, other.at) + 0.01 * other.size
                cursor = lower + other.size
        if tlsf.align(cursor, item.alignment) + item.size <= nodes[node].offset + nodes[node].size:
            return price
        node = wide(nodes[node].above)
    return np.inf


@inner
def _share(
    layout: Layout, node: Any, weight: float, largest_hole: int, mood: Mood
) -> tuple[int, float]:
    """The room that a node adds to a window, and the least that it adds to the price."""
    if node.owner == FREE:
        return node.size, 0.0
    item = layout.items[node.owner]
    if _weight(layout, wide(node.owner), mood) < weight:
        return node.size, _price_of_lifting(item, largest_hole)
    return 0, float(item.size if item.at == item.home else 0)


@inner
def _largest_hole(layout: Layout) -> int:
    """Roughly: the size of one hole in the highest class."""
    arena = layout.arena
    if not arena.blocks[0].groups:
        return 0
    group = tlsf.highest_bit(arena.blocks[0].groups)
    return arena.nodes[arena.heads[0, 32 * group + tlsf.highest_bit(arena.filled[0, group])]].size


@inner
def _cheapest_window(layout: Layout, index: int, mood: Mood) -> int:
    """The first node of the window, or NONE. In a large pool, a sample of the heaps is searched."""
    nodes, items, heaps = layout.arena.nodes, layout.items, layout.heaps
    size, weight, largest = items[index].size, _weight(layout, index, mood), _largest_hole(layout)
    best, best_price, seen = NONE, np.inf, 0
    first = random_below(layout, len(heaps))
    for turn in range(len(heaps)):
        heap = heaps[(first + turn) % len(heaps)]
        if heap.closed or heap.size < size:
            continue
        scale = 1 + _jitter(heap.wall, mood)
        start = end = wide(nodes[heap.wall].above)
        room, price = 0, 0.0
        while nodes[end].offset < heap.base + heap.size:
            seen += 1
            if nodes[end].owner != FREE and items[nodes[end].owner].fixed:
                start = end = wide(nodes[end].above)
                room, price = 0, 0.0
                continue
            gained, paid = _share(layout, nodes[end], weight, largest, mood)
            room, price, end = room + gained, price + paid, wide(nodes[end].above)
            while room >= size:
                gained, paid = _share(layout, nodes[start], weight, largest, mood)
                if gained and price * scale < best_price:
                    exact = _price_of_window(
                        layout, index, start, best_price / scale, largest, mood
                    )
                    if exact * scale < best_price:
                        best, best_price = start, exact * scale
                room, price, start = room - gained, price - paid, wide(nodes[start].above)
        if best != NONE and seen > _NODES_COMPARED:
            break
    layout.totals[0].work += seen + len(heaps)
    return best


@inner
def _open_window(layout: Layout, queue: Queue, index: int, node: int, mood: Mood) -> int:
    """Do what `_price_of_window` priced. Returns the hole that the item now fits in."""
    nodes, item, weight = layout.arena.nodes, layout.items[index], _weight(layout, index, mood)
    while True:
        owner = wide(nodes[node].owner)
        if owner != FREE:
            other, was = layout.items[owner], nodes[node].offset
            node = lift(layout, owner)
            if _weight(layout, owner, mood) < weight:
                _push(layout, queue, owner, mood)
            else:
                put(layout, owner, node, min(tlsf.align(nodes[node].offset, other.alignment), was))
                node = wide(nodes[other.node].above)
                continue
        if tlsf.fits(nodes[node], item.size, item.alignment):
            return node
        node = wide(nodes[node].above)


@inner
def place_lifted(
    layout: Layout, queue: Queue, homeless: Any, mood: Mood, most_lifted: int, most_cost: int
) -> bool:
    """Place the items lifted since the last `settle`, and the `homeless` ones from before.

    Gives up, with False, once more than `most_lifted` bytes have found no place or the cost has
    passed `most_cost`.
    """
    totals = layout.totals[0]
    queue.count[0] = 0
    for position in range(totals.touched):
        if layout.items[layout.touched[position]].at == NONE:
            _push(layout, queue, layout.touched[position], mood)
    for index in homeless:
        if layout.items[index].at == NONE and layout.items[index].was != NONE:
            _push(layout, queue, index, mood)
    failed = failures = 0
    while queue.count[0]:
        index = _pop(layout, queue, mood)
        hole = _best_fit(layout, layout.items[index])
        if hole == NONE:
            hole = _cheapest_window(layout, index, mood)
            if hole != NONE:
                hole = _open_window(layout, queue, index, hole, mood)
        if hole != NONE:
            _put_snugly(layout, index, hole)
        else:
            failed, failures = failed + layout.items[index].size, failures + 1
        if failed > most_lifted or failures > _MOST_FAILURES or totals.cost > most_cost:
            return False
    return True
