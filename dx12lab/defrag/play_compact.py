"""Our own policy during play, "compact": small heaps, no spare, and the emptiest moved out."""

from typing import Any

import numpy as np

from dx12lab._kernels import inline_kernel, kernel
from dx12lab._units import align_up
from dx12lab.allocators import tlsf
from dx12lab.allocators.settings import UNLIMITED
from dx12lab.allocators.tlsf import DESTINATION, NONE, Arena, wide
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT
from dx12lab.defrag.library_passes import Context, plan_move
from dx12lab.model.rows import Integers, Records

# A peak overshoots by part of a heap in each pool, so heaps stay as small as D3D12MA's first.
_HEAPS_IN_A_BLOCK = 8
# Copying out of fuller heaps than this moves many bytes and releases next to none.
_LEAST_FREE = 1 / 8


def growth(pools: Records) -> Integers:
    """The least size of each pool's new heaps; 0 where it may have only so many."""
    step = align_up(pools["block_size"] // _HEAPS_IN_A_BLOCK, DEFAULT_ALIGNMENT)
    return np.where(pools["max_blocks"] == UNLIMITED, step, 0)


@kernel
def begin_pass(run: Context, rank: Any) -> None:
    """Plan moves, and allocate their destinations. `rank` is scratch: a float for each block."""
    state, counters = run.state, run.counters[0]
    counters.moves = counters.bytes = 0
    for pool in run.pools:
        _sort(run, pool, rank)
    while counters.bytes < counters.most_bytes:
        pool, position = _next_source(run, rank)
        if pool == NONE:
            return
        rank[state.order[pool, position]] = 0
        _move_out(run, pool, position)


@inline_kernel
def _sort(run: Context, pool: int, rank: Any) -> None:
    """By the share that is free, with the heaps worth emptying last. Equals keep their order."""
    order = run.state.order[pool]
    for position in range(run.state.pools[pool].count):
        slot, at = order[position], position
        block = run.state.arena.blocks[slot]
        rank[slot] = block.free / block.size
        if rank[slot] >= _LEAST_FREE and _can_be_emptied(run, block.tail):
            rank[slot] += 1
        while at and rank[order[at - 1]] > rank[slot]:
            order[at], at = order[at - 1], at - 1
        order[at] = slot


@inline_kernel
def _can_be_emptied(run: Context, tail: int) -> bool:
    nodes, node = run.state.arena.nodes, tail
    while nodes[node].below != NONE:
        node = wide(nodes[node].below)
        if nodes[node].owner >= 0:
            item = run.items[nodes[node].owner]
            if item.fixed or item.size > run.counters[0].most_bytes:
                return False
    return True


@inline_kernel
def _next_source(run: Context, rank: Any) -> tuple[int, int]:
    """The pool and position of the heap that ranks highest; of equals, the last."""
    found, most = (wide(NONE), wide(0)), _LEAST_FREE
    for pool in run.pools:
        for position in range(1, run.state.pools[pool].count):
            if rank[run.state.order[pool, position]] >= most:
                found, most = (pool, position), rank[run.state.order[pool, position]]
    return found


@inline_kernel
def _move_out(run: Context, pool: int, position: int) -> None:
    """From the top down, each resource goes to the smallest free range of any earlier heap."""
    arena, order, counters = run.state.arena, run.state.order[pool], run.counters[0]
    node = arena.blocks[order[position]].tail
    while arena.nodes[node].below != NONE:
        node = wide(arena.nodes[node].below)
        index = wide(arena.nodes[node].owner)
        if index < 0:
            continue
        item, hole = run.items[index], wide(NONE)
        if item.fixed or counters.bytes + item.size > counters.most_bytes:
            continue
        for slot in order[:position]:
            if item.size <= arena.blocks[slot].free:
                hole = _smaller_fit(arena, wide(slot), item.size, item.alignment, hole)
        if hole != NONE:
            offset = tlsf.align(arena.nodes[hole].offset, item.alignment)
            plan_move(run, index, tlsf.take(arena, hole, offset, item.size, wide(DESTINATION)))


@inline_kernel
def _smaller_fit(arena: Arena, slot: int, size: int, alignment: int, best: int) -> int:
    """The smallest free range of a heap that fits, and the lowest of those, if it beats `best`."""
    block, found = arena.blocks[slot], wide(NONE)
    index = tlsf.next_class(arena, slot, tlsf.size_class(size, block.step))
    while index != NONE and found == NONE:
        hole = wide(arena.heads[slot, index])
        while hole != NONE:
            node = arena.nodes[hole]
            if tlsf.fits(node, size, alignment) and (
                found == NONE
                or (node.size, node.offset) < (arena.nodes[found].size, arena.nodes[found].offset)
            ):
                found = hole
            hole = wide(node.next)
        index = tlsf.next_class(arena, slot, index + 1)
    tail = arena.nodes[block.tail]
    if tlsf.fits(tail, size, alignment) and (found == NONE or tail.size < arena.nodes[found].size):
        found = block.tail
    is_better = found != NONE and (best == NONE or arena.nodes[found].size < arena.nodes[best].size)
    return found if is_better else best
