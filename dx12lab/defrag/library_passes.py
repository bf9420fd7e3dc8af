"""The passes of D3D12MA's defragmenter, move for move."""

from typing import Any, NamedTuple

import numpy as np

from dx12lab._kernels import inline_kernel, kernel, record
from dx12lab.allocators import pools, tlsf
from dx12lab.allocators.pools import Allocator
from dx12lab.allocators.tlsf import ABANDONED, DESTINATION, FREE, NONE, wide

ALGORITHMS = ("fast", "balanced", "full", "compact")
FAST, BALANCED, FULL, COMPACT = range(4)  # the last is not the library's, and has its own passes
_MOST_SKIPS = 16


BLOCK = record("pool", "size", "first", "last")
ITEM = record("offset", "size", "alignment", "fixed")
MOVE = record("item", "node", "heap", "offset")
AVERAGES = record("known", "allocation", "free")
COUNTERS = record(
    *("algorithm", "most_bytes", "most_moves", "bytes", "moves"),
    *("skipped", "gave_up", "immovable"),
)


class Context(NamedTuple):
    """One defragmentation context."""

    state: Allocator
    items: Any
    node: Any  # of each item
    moves: Any  # of the current pass
    pools: Any  # those that it works on
    averages: Any  # for each pool
    counters: Any  # one record


def new_context(
    state: Allocator, items: Any, node: Any, taken: Any, algorithm: str, limits: tuple[int, int]
) -> Context:
    """For the pools `taken`. `limits` are the most bytes and moves in a pass."""
    counters = np.zeros(1, COUNTERS)
    counters["algorithm"] = ALGORITHMS.index(algorithm)
    counters["most_bytes"], counters["most_moves"] = limits
    moves, averages = np.zeros(len(items), MOVE), np.zeros(len(state.pools), AVERAGES)
    return Context(state, items, node, moves, taken, averages, counters)


@kernel
def restore(run: Context, blocks: Any, holes: Any) -> None:
    """Create the blocks, then bring the hole below each item in `holes` to the front."""
    arena = run.state.arena
    for block in blocks:
        slot = pools.create_block(run.state, block.pool, block.size, wide(0))
        for index in range(block.first, block.last):
            item, tail = run.items[index], arena.blocks[slot].tail
            run.node[index] = tlsf.take(arena, tail, item.offset, item.size, index)
    for index in holes:
        _to_front(run, wide(arena.nodes[run.node[index]].below))


@inline_kernel
def _to_front(run: Context, hole: int) -> None:
    tlsf.unlink(run.state.arena, hole)
    tlsf.link(run.state.arena, hole)


@inline_kernel
def plan_move(run: Context, item: int, node: int) -> None:
    counters, arena = run.counters[0], run.state.arena
    move = run.moves[counters.moves]
    move.item, move.node, move.offset = item, node, arena.nodes[node].offset
    move.heap = arena.blocks[arena.nodes[node].block].heap
    counters.moves += 1
    counters.bytes += run.items[item].size


@inline_kernel
def _move_to_earlier_block(run: Context, pool: int, position: int, index: int) -> bool:
    item, strategy = run.items[index], wide(tlsf.DEFAULT)
    for earlier in range(position):
        slot = wide(run.state.order[pool, earlier])
        if item.size <= run.state.arena.blocks[slot].free:
            node = pools.place_in_block(
                run.state, slot, item.size, item.alignment, strategy, False, wide(DESTINATION)
            )
            if node != NONE:
                plan_move(run, index, node)
                return True
    return False


@inline_kernel
def _lower(run: Context, slot: int, index: int) -> None:
    arena, item = run.state.arena, run.items[index]
    offset = arena.nodes[run.node[index]].offset
    hole = (
        tlsf.find(arena, slot, item.size, item.alignment, wide(tlsf.MIN_OFFSET)) if offset else NONE
    )
    if hole == NONE:
        return
    lower = tlsf.align(arena.nodes[hole].offset, item.alignment)
    if lower < offset:
        plan_move(run, index, tlsf.take(arena, hole, lower, item.size, wide(DESTINATION)))
    elif hole != arena.blocks[slot].tail:
        _to_front(run, hole)  # the search has done that, although its result is declined


@inline_kernel
def _measure(run: Context, pool: int) -> None:
    """BALANCED's averages, which it takes once and never refreshes."""
    arena, count = run.state.arena, run.state.pools[pool].count
    allocations = allocated = free = ranges = 0
    for position in range(count):
        block = arena.blocks[run.state.order[pool, position]]
        allocations, allocated = allocations + block.count, allocated + block.size - block.free
        free, node = free + block.free, block.tail
        while node != NONE:
            ranges += arena.nodes[node].owner == FREE
            node = wide(arena.nodes[node].below)
    averages = run.averages[pool]
    averages.known, averages.free = True, free // ranges
    averages.allocation = allocated // max(allocations, 1)


@inline_kernel
def _walk(run: Context, pool: int, position: int) -> bool:
    """Plan moves out of one block, from the top down. False ends the planning of the pass."""
    nodes, counters, averages = run.state.arena.nodes, run.counters[0], run.averages[pool]
    slot = wide(run.state.order[pool, position])
    algorithm = counters.algorithm if position else FULL
    node, previous_gap = run.state.arena.blocks[slot].tail, 0
    most_free = 0  # spares most resources the search, where earlier blocks are full
    for earlier in run.state.order[pool, :position]:
        most_free = max(most_free, run.state.arena.blocks[earlier].free)
    while nodes[node].below != NONE:
        node = wide(nodes[node].below)
        index, size, below = wide(nodes[node].owner), nodes[node].size, nodes[node].below
        if index < 0:
            continue
        if counters.bytes + size > counters.most_bytes:
            counters.skipped = (counters.skipped + 1) & 255
            if counters.skipped < _MOST_SKIPS:
                continue
            counters.gave_up = True
            return False
        gap = nodes[below].size if below != NONE and nodes[below].owner == FREE else 0
        is_worth_lowering = algorithm == FULL or (
            algorithm == BALANCED
            and (
                max(gap, previous_gap) >= averages.free // 2
                or size <= max(averages.free, averages.allocation)
            )
        )
        has_moved = size <= most_free and _move_to_earlier_block(run, pool, position, index)
        if not has_moved and is_worth_lowering:
            _lower(run, slot, index)
        if counters.moves >= counters.most_moves or counters.bytes >= counters.most_bytes:
            return False
        previous_gap = gap
    return True


@inline_kernel
def begin_run(run: Context) -> None:
    """Sort the blocks by free bytes, keeping the order of equals, and forget the last run."""
    run.counters[0].skipped = run.counters[0].immovable = 0
    blocks = run.state.arena.blocks
    for pool in run.pools:
        run.averages[pool].known = False
        order = run.state.order[pool]
        for position in range(1, run.state.pools[pool].count):
            slot, at = order[position], position
            while at and blocks[order[at - 1]].free > blocks[slot].free:
                order[at], at = order[at - 1], at - 1
            order[at] = slot


@kernel
def begin_pass(run: Context) -> None:
    """Plan moves, and allocate their destinations."""
    counters = run.counters[0]
    counters.moves = counters.bytes = counters.gave_up = 0
    for pool in run.pools:
        count = run.state.pools[pool].count
        if count > 1 and not run.averages[pool].known:
            _measure(run, pool)
        # A lone block is compacted within itself. Otherwise the first is never a source.
        for position in range(count - 1, counters.immovable if count > 1 else -1, -1):
            if not _walk(run, pool, position):
                return


@kernel
def end_pass(run: Context, number: int) -> None:
    """Commit the moves. The caller marks those of fixed items IGNORE, and freed ones DESTROY."""
    state, counters = run.state, run.counters[0]
    for move in run.moves[: counters.moves]:
        is_ignored, source = run.items[move.item].fixed, wide(run.node[move.item])
        is_destroyed = not is_ignored and state.arena.nodes[source].owner == ABANDONED
        if not is_ignored:
            run.node[move.item], state.arena.nodes[move.node].owner = move.node, move.item
        for unwanted in range(1 + is_destroyed):
            pools.free(state, move.node if is_ignored or unwanted else source, number)
    for move in run.moves[: counters.moves]:
        stayed = state.arena.nodes[run.node[move.item]]
        if run.items[move.item].fixed and stayed.owner == move.item:  # unless it has been freed
            _set_aside(run, wide(stayed.block))


@inline_kernel
def _set_aside(run: Context, slot: int) -> None:
    """Swap a block towards the front, where it is a destination but no longer a source."""
    counters, pool = run.counters[0], run.state.arena.blocks[slot].pool
    order = run.state.order[pool]
    for position in range(counters.immovable, run.state.pools[pool].count):
        if order[position] == slot:
            order[position], order[counters.immovable] = order[counters.immovable], slot
            counters.immovable += 1
            return
