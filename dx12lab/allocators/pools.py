"""D3D12MA's pools: lists of blocks that grow, keep one spare, and give way to the budget.

A virtual block is a pool with exactly one block.
"""

from typing import Any, NamedTuple

import numpy as np

from dx12lab._kernels import inline_kernel, record
from dx12lab.allocators import linear, tlsf
from dx12lab.allocators.settings import UNLIMITED, Pool
from dx12lab.allocators.tlsf import NONE, Arena, wide
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT

_SETTINGS = ("block_size", "fixed_size", "min_blocks", "max_blocks", "linear", "step", "segment")
# A defragmenter may take over the order of a pool's list, its spare, and the size of new blocks,
# which is then the first multiple of the request that reaches `growth`.
_TAKEN_OVER = ("holds_order", "no_spare", "growth")
POOL = record(*_SETTINGS, *_TAKEN_OVER, "count", "next_id", "has_spare")
SEGMENT = record("budget", "usage")
# The id of a committed heap is NONE, and so is the stop of a heap that is still there.
HEAP = record("pool", "id", "size", "start", "stop")


class Allocator(NamedTuple):
    """Everything that the library remembers. A block's slot in the arena is reused."""

    arena: Arena
    pools: Any
    segments: Any
    order: Any  # (pool, position): the list of blocks
    ends: Any  # (block, queue, end), for the linear algorithm
    vacant: Any  # a stack of unused slots
    heaps: Any  # every heap that there has been
    counts: Any  # of `vacant` and of `heaps`


def pool_records(pools: list[Pool], segment: Any, *, virtual: bool = False) -> Any:
    """The settings of these pools as the kernels read them."""
    records = np.zeros(len(pools), POOL)
    for name in ("block_size", "fixed_size", "min_blocks"):
        records[name] = [getattr(pool, name) for pool in pools]
    records["max_blocks"] = [
        pool.max_blocks if pool.max_blocks > 0 else UNLIMITED for pool in pools
    ]
    records["linear"] = [pool.algorithm == "linear" for pool in pools]
    records["step"] = tlsf.VIRTUAL_STEP if virtual else tlsf.HEAP_STEP
    records["segment"] = segment
    return records


def unlimited_segments() -> Any:
    """One segment, without a budget."""
    return np.array([(UNLIMITED, 0)], SEGMENT)


def new_allocator(pools: Any, segments: Any, allocations: int, slots: int) -> Allocator:
    """An allocator without blocks, for `allocations` requests and `slots` blocks at a time."""
    return Allocator(
        tlsf.new_arena(allocations, slots, int(pools["block_size"].max(initial=0))),
        pools,
        segments,
        np.empty((len(pools), slots), np.int32),
        np.full((slots, 3, 2), NONE),
        np.arange(slots),
        np.empty(allocations + slots, HEAP),
        np.array([slots, 0]),
    )


def with_more_slots(state: Allocator) -> Allocator:
    """The same allocator with twice the slots, once it has none vacant."""
    slots, arena = len(state.vacant), state.arena

    def doubled(values: Any, fill: int = 0, axis: int = 0) -> Any:
        return np.concatenate([values, np.full_like(values, fill)], axis)

    state.counts[0] = slots
    return state._replace(
        arena=arena._replace(
            blocks=doubled(arena.blocks), heads=doubled(arena.heads), filled=doubled(arena.filled)
        ),
        order=doubled(state.order, axis=1),
        ends=doubled(state.ends, NONE),
        vacant=doubled(np.arange(slots, 2 * slots)),
    )


@inline_kernel
def create_heap(state: Allocator, pool: int, block_id: int, size: int, when: int) -> int:
    index = state.counts[1]
    state.counts[1] += 1
    heap = state.heaps[index]
    heap.pool, heap.id, heap.size, heap.start, heap.stop = pool, block_id, size, when, NONE
    state.segments[state.pools[pool].segment].usage += size
    return index


@inline_kernel
def destroy_heap(state: Allocator, index: int, when: int) -> None:
    heap = state.heaps[index]
    heap.stop = when
    state.segments[state.pools[heap.pool].segment].usage -= heap.size


@inline_kernel
def create_block(state: Allocator, index: int, size: int, when: int) -> int:
    """Append a block to a pool's list. A slot must be vacant."""
    pool = state.pools[index]
    state.counts[0] -= 1
    slot = state.vacant[state.counts[0]]
    tlsf.open_block(state.arena, slot, size, pool.step)
    state.arena.blocks[slot].pool = index
    state.arena.blocks[slot].heap = create_heap(state, index, pool.next_id, size, when)
    state.order[index, pool.count] = slot
    pool.count += 1
    pool.next_id += 1
    return slot


@inline_kernel
def _destroy_block(state: Allocator, slot: int, when: int) -> None:
    block = state.arena.blocks[slot]
    pool, order = state.pools[block.pool], state.order[block.pool]
    pool.count -= 1
    passed = False
    for position in range(pool.count):
        passed = passed or order[position] == slot
        if passed:
            order[position] = order[position + 1]
    tlsf.drop_node(state.arena, block.tail)
    destroy_heap(state, block.heap, when)
    state.vacant[state.counts[0]] = slot
    state.counts[0] += 1


@inline_kernel
def place_in_block(
    state: Allocator, slot: int, size: int, alignment: int, strategy: int, upper: bool, owner: int
) -> int:
    """The node of a new allocation in one block, or NONE."""
    arena = state.arena
    block = arena.blocks[slot]
    pool = state.pools[block.pool]
    if pool.linear:
        node = linear.allocate(arena, state.ends[slot], slot, size, alignment, upper, owner)
    else:
        node = tlsf.find(arena, slot, size, alignment, strategy)
        if node != NONE:
            offset = tlsf.align(arena.nodes[node].offset, alignment)
            node = tlsf.take(arena, node, offset, size, owner)
    if node != NONE and block.count == 1:
        pool.has_spare = False
    return node


@inline_kernel
def new_block_size(state: Allocator, index: int, size: int, alignment: int, room: int) -> int:
    """Start at an eighth of the block size and double; 0 if `room` has no space for a block."""
    pool = state.pools[index]
    chosen, halvings = pool.block_size, 0
    if not pool.fixed_size:
        largest = 0
        for position in range(pool.count):
            largest = max(largest, state.arena.blocks[state.order[index, position]].size)
        while halvings < 3 and chosen // 2 > largest and chosen // 4 >= size:
            chosen, halvings = chosen // 2, halvings + 1
        while halvings < 3 and chosen > room and chosen // 2 >= size:
            chosen, halvings = chosen // 2, halvings + 1
        if pool.growth:
            stride = tlsf.align(size, alignment)
            whole = -(-pool.growth // stride) * stride
            chosen = min(chosen, tlsf.align(whole, wide(DEFAULT_ALIGNMENT)))
    return chosen if chosen <= room else 0


@inline_kernel
def free(state: Allocator, node: int, when: int) -> None:
    """Free an allocation, and destroy a block if the pool has one too many."""
    arena = state.arena
    slot = wide(arena.nodes[node].block)
    block = arena.blocks[slot]
    pool = state.pools[block.pool]
    if pool.linear:
        linear.release(arena, state.ends[slot], node)
    else:
        tlsf.release(arena, node)
    may_shrink = pool.count > pool.min_blocks
    if block.count == 0:
        segment = state.segments[pool.segment]
        if may_shrink and (pool.has_spare or pool.no_spare or segment.usage >= segment.budget):
            _destroy_block(state, slot, when)
        else:
            pool.has_spare = True
    elif may_shrink and pool.has_spare:
        last = wide(state.order[block.pool, pool.count - 1])
        if arena.blocks[last].count == 0:
            _destroy_block(state, last, when)
            pool.has_spare = False


@inline_kernel
def sort_one_step(state: Allocator, pool: int) -> None:
    """Swap the first two neighbours that are not in order of ascending free bytes."""
    order, blocks = state.order, state.arena.blocks
    for position in range(1, state.pools[pool].count):
        earlier, later = order[pool, position - 1], order[pool, position]
        if blocks[earlier].free > blocks[later].free:
            order[pool, position - 1], order[pool, position] = later, earlier
            return
