"""Two-level segregated fit, choosing exactly the offsets that D3D12MA and VMA choose.

A block is a chain of nodes in address order: allocations, holes and, last, the tail, which is
the free space above the highest allocation. Each hole is also in the list of its size class.
"""

from typing import Any, NamedTuple

import numpy as np

from dx12lab._kernels import inline_kernel, record

#: Wrap a constant or a 32-bit index that is passed on, or the callee is compiled once more for it.
wide: Any = np.int64

NONE = -1
FREE = -1  # the owner of a hole or tail
# Until a pass ends, the owners of its destinations, its sources, and sources that have been freed.
DESTINATION, MOVING, ABANDONED = -2, -3, -4
DEFAULT, MIN_MEMORY, MIN_TIME, MIN_OFFSET = range(4)
# Log2 of the width of the size classes up to 256 bytes.
VIRTUAL_STEP, HEAP_STEP = 3, 6

_LINKS = ("below", "above", "previous", "next", "owner", "block")
_NODE = np.dtype([("offset", "i8"), ("size", "i8"), *((name, "i4") for name in _LINKS)])
_BLOCK = record("size", "free", "count", "tail", "step", "groups", "pool", "heap")


class Arena(NamedTuple):
    """The nodes and free lists of any number of blocks."""

    nodes: Any
    blocks: Any
    heads: Any  # (block, class): the front of the list
    filled: Any  # (block, group of 32 classes): a bit for each list that is not empty
    stock: Any  # the first node that was given back, and the first never used


def new_arena(allocations: int, blocks: int, largest_block: int) -> Arena:
    """Room for this many live allocations, and a tail for each of them, in `blocks` blocks."""
    groups = max(largest_block.bit_length(), 9) - 7
    return Arena(
        np.empty(3 * allocations + blocks + 2, _NODE),
        np.zeros(blocks, _BLOCK),
        np.empty((blocks, 32 * groups), np.int32),
        np.zeros((blocks, groups), np.int64),
        np.array([NONE, 0]),
    )


@inline_kernel
def align(offset: int, alignment: int) -> int:
    return (offset + alignment - 1) & -alignment


@inline_kernel
def highest_bit(value: int) -> int:
    """Of a positive value: its exponent as a float. With the next bit clear, it cannot round up."""
    return int(np.float64(value & ~(value >> 1)).view(np.int64) >> 52) - 1023


@inline_kernel
def _lowest_bit(value: int) -> int:
    return highest_bit(value & -value)


@inline_kernel
def size_class(size: int, step: int) -> int:
    if size <= 256:
        return (size - 1) >> step
    power = highest_bit(size)
    return 32 * (power - 8) + (size >> (power - 5))


@inline_kernel
def next_class(arena: Arena, block: int, lowest: int) -> int:
    """The first class from `lowest` on that has a hole, or NONE."""
    group = lowest >> 5
    groups = arena.blocks[block].groups >> group
    bits = arena.filled[block, group] >> (lowest & 31) if groups & 1 else 0
    if bits:
        return lowest + _lowest_bit(bits)
    if groups <= 1:
        return NONE
    group += 1 + _lowest_bit(groups >> 1)
    return 32 * group + _lowest_bit(arena.filled[block, group])


@inline_kernel
def link(arena: Arena, hole: int) -> None:
    """Put a hole at the front of its list."""
    node = arena.nodes[hole]
    block = arena.blocks[node.block]
    index = size_class(node.size, block.step)
    node.previous, node.next = NONE, arena.heads[node.block, index]
    arena.heads[node.block, index] = hole
    if node.next != NONE:
        arena.nodes[node.next].previous = hole
    else:
        arena.filled[node.block, index >> 5] |= 1 << (index & 31)
        block.groups |= 1 << (index >> 5)


@inline_kernel
def unlink(arena: Arena, hole: int) -> None:
    """Take a hole out of its list."""
    node = arena.nodes[hole]
    if node.next != NONE:
        arena.nodes[node.next].previous = node.previous
    if node.previous != NONE:
        arena.nodes[node.previous].next = node.next
        return
    block = arena.blocks[node.block]
    index = size_class(node.size, block.step)
    arena.heads[node.block, index] = node.next
    if node.next == NONE:
        arena.filled[node.block, index >> 5] &= ~(1 << (index & 31))
        if not arena.filled[node.block, index >> 5]:
            block.groups &= ~(1 << (index >> 5))


@inline_kernel
def new_node(arena: Arena, block: int, offset: int, size: int, owner: int) -> int:
    index = arena.stock[0]
    if index == NONE:
        index = arena.stock[1]
        arena.stock[1] += 1
    else:
        arena.stock[0] = arena.nodes[index].next
    node = arena.nodes[index]
    node.block, node.offset, node.size, node.owner = block, offset, size, owner
    node.below = node.above = NONE
    return index


@inline_kernel
def drop_node(arena: Arena, index: int) -> None:
    arena.nodes[index].next = arena.stock[0]
    arena.stock[0] = index


@inline_kernel
def open_block(arena: Arena, index: int, size: int, step: int) -> None:
    block = arena.blocks[index]
    block.size, block.free, block.count, block.step = size, size, 0, step
    block.tail = new_node(arena, index, 0, size, wide(FREE))
    for size_index in range(arena.heads.shape[1]):
        arena.heads[index, size_index] = NONE


@inline_kernel
def fits(node: Any, size: int, alignment: int) -> bool:
    return align(node.offset, alignment) + size <= node.offset + node.size


@inline_kernel
def _first_fit(arena: Arena, block: int, index: int, size: int, alignment: int) -> int:
    hole = arena.heads[block, index] if index != NONE else NONE
    while hole != NONE and not fits(arena.nodes[hole], size, alignment):
        hole = arena.nodes[hole].next
    return hole


@inline_kernel
def _lowest_fit(arena: Arena, block: int, own: int, size: int, alignment: int) -> int:
    best = arena.blocks[block].tail
    index = next_class(arena, block, own)
    while index != NONE:
        hole = wide(arena.heads[block, index])
        while hole != NONE:
            node = arena.nodes[hole]
            if node.offset < arena.nodes[best].offset and fits(node, size, alignment):
                best = hole
            hole = wide(node.next)
        index = next_class(arena, block, index + 1)
    return best if fits(arena.nodes[best], size, alignment) else NONE


@inline_kernel
def find(arena: Arena, index: int, size: int, alignment: int, strategy: int) -> int:
    """The hole or tail that `strategy` chooses in a block, or NONE if none fits."""
    block = arena.blocks[index]
    if size > block.free:
        return NONE
    own = size_class(size, block.step)
    if strategy == MIN_OFFSET:
        return _lowest_fit(arena, index, own, size, alignment)
    larger = next_class(arena, index, own + 1)
    first = next_class(arena, index, own) if strategy == MIN_MEMORY else larger
    if strategy == MIN_TIME and larger != NONE:
        hole = wide(arena.heads[index, larger])
        if fits(arena.nodes[hole], size, alignment):
            return hole
    else:
        hole = _first_fit(arena, index, first, size, alignment)
        if hole != NONE:
            return hole
    if fits(arena.nodes[block.tail], size, alignment):
        return block.tail
    hole = _first_fit(arena, index, larger, size, alignment) if strategy == MIN_TIME else NONE
    # Whichever lists are left come in ascending order.
    rest = next_class(arena, index, own)
    while hole == NONE and rest != NONE:
        if rest != first:
            hole = _first_fit(arena, index, rest, size, alignment)
        rest = next_class(arena, index, rest + 1)
    return hole


@inline_kernel
def _split(arena: Arena, hole: int, size: int, owner: int) -> int:
    """Make a node of the first `size` bytes of a free range that is in no list."""
    upper = arena.nodes[hole]
    index = new_node(arena, wide(upper.block), upper.offset, size, owner)
    arena.nodes[index].below, arena.nodes[index].above = upper.below, hole
    if upper.below != NONE:
        arena.nodes[upper.below].above = index
    upper.below = index
    upper.offset += size
    upper.size -= size
    return index


@inline_kernel
def take(arena: Arena, hole: int, offset: int, size: int, owner: int) -> int:
    """Allocate a range that lies within a hole or tail. Returns its node."""
    node = arena.nodes[hole]
    block = arena.blocks[node.block]
    block.free -= size
    block.count += 1
    if hole != block.tail:
        unlink(arena, hole)
    if offset > node.offset:
        link(arena, _split(arena, hole, offset - node.offset, wide(FREE)))
    if hole != block.tail and node.size == size:
        node.owner = owner
        return hole
    taken = _split(arena, hole, size, owner)
    if hole != block.tail:
        link(arena, hole)
    return taken


@inline_kernel
def _absorb_below(arena: Arena, index: int) -> None:
    node = arena.nodes[index]
    gone = wide(node.below)
    lower = arena.nodes[gone]
    node.offset, node.size, node.below = lower.offset, node.size + lower.size, lower.below
    if node.below != NONE:
        arena.nodes[node.below].above = index
    drop_node(arena, gone)


@inline_kernel
def release(arena: Arena, index: int) -> int:
    """Free an allocation. Returns the hole or tail that it has become part of."""
    node = arena.nodes[index]
    block = arena.blocks[node.block]
    block.free += node.size
    block.count -= 1
    node.owner = FREE
    if node.below != NONE and arena.nodes[node.below].owner == FREE:
        unlink(arena, wide(node.below))
        _absorb_below(arena, index)
    if arena.nodes[node.above].owner == FREE:
        index = wide(node.above)
        if index != block.tail:
            unlink(arena, index)
        _absorb_below(arena, index)
    if index != block.tail:
        link(arena, index)
    return index
