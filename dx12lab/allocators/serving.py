"""Serving a sequence of requests from an allocator's pools."""

from typing import Any, NamedTuple

import numpy as np

from dx12lab._kernels import kernel
from dx12lab._progress import progress_bar
from dx12lab.allocators import pools as block_lists
from dx12lab.allocators.compiling import entry, inner, wide
from dx12lab.allocators.pools import UNLIMITED, Allocator
from dx12lab.allocators.requests import (
    MAY_COMMIT,
    MAY_GROW,
    MAY_PLACE,
    PREFERS_COMMIT,
    UPPER,
    WITHIN_BUDGET,
    Requests,
)
from dx12lab.allocators.tlsf import NONE
from dx12lab.model.rows import Integers

_OPERATIONS_PER_CALL = 1 << 15


class Answers(NamedTuple):
    """Where each request went. The heap of one that failed is NONE."""

    heap: Integers
    offset: Integers
    node: Any


def serve(requests: Requests, pools: Any, segments: Any, events: int) -> tuple[Allocator, Answers]:
    """The answers, and the allocator as it is after the last event."""
    count = len(requests.size)
    state = block_lists.new_allocator(pools, segments, count, int(pools["min_blocks"].sum()) + 8)
    _create_minimum_blocks(state)
    answers = Answers(np.full(count, NONE), np.zeros(count, np.int64), np.empty(count, np.int32))
    operations = _in_order(requests.start, requests.stop, events)
    with progress_bar("Replaying", len(operations), "op") as bar:
        while len(operations):
            if not state.counts[0]:
                state = block_lists.with_more_slots(state)
            done = _run(state, requests, answers, operations[:_OPERATIONS_PER_CALL])
            operations = operations[done:]
            bar.update(done)
    return state, answers


@kernel()
def holes_in_search_order(state: Allocator, slots: Integers) -> Integers:
    """The nodes of the holes in these blocks, list by list."""
    holes = np.empty(state.arena.stock[1], np.int64)
    count = 0
    for slot in slots:
        for hole in state.arena.heads[slot]:
            while hole != NONE:
                holes[count] = hole
                count += 1
                hole = state.arena.nodes[hole].next  # noqa: PLW2901
    return holes[:count]


@kernel()
def _in_order(start: Integers, stop: Integers, events: int) -> Any:
    """Request r as r, and its free as ~r. Within an event, frees come first."""
    slot = np.zeros(events + 2, np.int32)
    for request in range(len(start)):
        slot[start[request] + 1] += 1
        slot[stop[request] + 1] += 1
    for event in range(events + 1):
        slot[event + 1] += slot[event]
    before_the_end = slot[events]
    operations = np.empty(2 * len(start), np.int32)
    for request in range(len(start)):
        operations[slot[stop[request]]] = ~request
        slot[stop[request]] += 1
    for request in range(len(start)):
        operations[slot[start[request]]] = request
        slot[start[request]] += 1
    return operations[:before_the_end]


@entry
def _create_minimum_blocks(state: Allocator) -> None:
    for index in range(len(state.pools)):
        for _ in range(state.pools[index].min_blocks):
            block_lists.create_block(state, index, state.pools[index].block_size, wide(0))


@entry
def _run(state: Allocator, requests: Requests, answers: Answers, operations: Integers) -> int:
    """Stops early when no slot is vacant. Returns how many operations are done."""
    for done in range(len(operations)):
        request = wide(operations[done])
        if request < 0:
            _free(state, requests, answers, ~request)
        elif not state.counts[0]:
            return done
        elif not (
            requests.mode[request] & PREFERS_COMMIT and _commit(state, requests, answers, request)
        ) and not _place(state, requests, answers, request):
            _commit(state, requests, answers, request)
    return len(operations)


@inner
def _free(state: Allocator, requests: Requests, answers: Answers, request: int) -> None:
    node = wide(answers.node[request])
    if node != NONE:
        pool = state.arena.blocks[state.arena.nodes[node].block].pool
        block_lists.free(state, node, requests.stop[request])
        block_lists.sort_one_step(state, pool)
    elif answers.heap[request] != NONE:
        block_lists.destroy_heap(state, answers.heap[request], requests.stop[request])


@inner
def _commit(state: Allocator, requests: Requests, answers: Answers, request: int) -> bool:
    mode, size, pool = requests.mode[request], requests.size[request], requests.pool[request]
    segment = state.segments[state.pools[pool].segment]
    answers.node[request] = NONE
    if not mode & MAY_COMMIT or (mode & WITHIN_BUDGET and segment.usage + size > segment.budget):
        return False
    when = requests.start[request]
    answers.heap[request] = block_lists.create_heap(state, pool, wide(NONE), size, when)
    return True


@inner
def _place(state: Allocator, requests: Requests, answers: Answers, request: int) -> bool:
    mode, size, index = requests.mode[request], requests.size[request], requests.pool[request]
    pool = state.pools[index]
    if not mode & MAY_PLACE or size > pool.block_size:
        return False
    for position in range(pool.count + 1):
        if position == pool.count and not _grow(state, requests, request):
            return False
        slot = wide(state.order[index, position])
        if size > state.arena.blocks[slot].free:
            continue
        alignment, strategy = requests.alignment[request], wide(requests.strategy[request])
        upper = mode & UPPER != 0
        node = block_lists.place_in_block(state, slot, size, alignment, strategy, upper, request)
        if node != NONE:
            answers.node[request], answers.offset[request] = node, state.arena.nodes[node].offset
            answers.heap[request] = state.arena.blocks[slot].heap
            return True
    return False


@inner
def _grow(state: Allocator, requests: Requests, request: int) -> bool:
    mode, index = requests.mode[request], requests.pool[request]
    pool = state.pools[index]
    if not mode & MAY_GROW or pool.count >= pool.max_blocks:
        return False
    # Only a request that can fall back on a heap of its own is held to the budget.
    segment = state.segments[pool.segment]
    room = segment.budget - segment.usage if mode & MAY_COMMIT else UNLIMITED
    size = block_lists.new_block_size(state, index, requests.size[request], room)
    if size:
        block_lists.create_block(state, index, size, requests.start[request])
    return size > 0
