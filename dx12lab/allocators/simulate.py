"""Running requests through an allocator's pools, and the tables of a Capture that result."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab import d3d12
from dx12lab._kernels import allocating_kernel, inline_kernel, kernel
from dx12lab._progress import progress_bar
from dx12lab.allocators import pools as block_lists
from dx12lab.allocators.heap_classes import is_unified, property_columns, segment_table
from dx12lab.allocators.pools import SEGMENT, Allocator
from dx12lab.allocators.requests import (
    MAY_COMMIT,
    MAY_GROW,
    MAY_PLACE,
    PREFERS_COMMIT,
    UPPER,
    WITHIN_BUDGET,
    RequestArrays,
)
from dx12lab.allocators.settings import UNLIMITED, Pool, Settings
from dx12lab.allocators.tlsf import ABANDONED, MOVING, NONE, wide
from dx12lab.heaps.ranges import heap_bases
from dx12lab.model.rows import Columns, Integers

_POOL_COLUMNS = (
    *("name", "flags", "block_size", "custom", "algorithm"),
    *("fixed_size", "min_blocks", "max_blocks", "min_alignment"),
)
_OPERATIONS_PER_CALL = 1 << 15


class Answers(NamedTuple):
    """Where each request went. The heap of one that failed is NONE."""

    heap: Integers
    offset: Integers
    node: Any


def library_records(
    capture: xr.Dataset, pools: list[Pool], settings: Settings, *, virtual: bool = False
) -> tuple[Any, Any]:
    """The pools and the segments, as the kernels read them."""
    segment, of_pool = segments_of(capture, pools, settings)
    budgets = np.zeros(len(segment["name"]), SEGMENT)
    budgets["budget"] = [UNLIMITED if budget < 0 else budget for budget in segment["budget"]]
    return block_lists.pool_records(pools, of_pool, virtual=virtual), budgets


def replayed_tables(
    capture: xr.Dataset,
    requests: RequestArrays,
    pools: list[Pool],
    settings: Settings,
    served: tuple[Allocator, Answers],
    events: int,
    *,
    virtual: bool = False,
) -> dict[str, Columns]:
    """The tables `segment`, `pool`, `heap` and `placement`, and the allocator's last state."""
    state, answers = served
    pool = {
        name: np.array([getattr(each, name) for each in pools], object) for name in _POOL_COLUMNS
    }
    pool["type"] = np.array([each.heap_type for each in pools], object)
    segment, pool["segment"] = segments_of(capture, pools, settings)
    placed: Any = answers.heap >= 0
    if placed.all():
        placed = slice(None)
    placement = {
        "resource": capture["resource"].values[placed],
        "heap": answers.heap[placed],
        "offset": answers.offset[placed],
        **{name: getattr(requests, name)[placed] for name in ("size", "start", "stop")},
    }
    heap = _heaps(state, pool, pools, events)
    if virtual and settings.block_size is None:
        used, top = np.ones_like(heap["size"]), np.zeros_like(heap["size"])
        np.maximum.at(used, placement["heap"], placement["offset"] + placement["size"])
        np.maximum.at(top, placement["heap"], placement["offset"])
        # An upper stack keeps its block whole.
        blocks = np.flatnonzero((heap["kind"] == "explicit") & (top <= heap["size"] // 2))
        heap["size"][blocks] = pool["block_size"][state.heaps["pool"][blocks]] = used[blocks]
    heap_bases(heap["size"])  # refuses a total that would overflow
    tables = {"segment": segment, "pool": pool, "heap": heap, "placement": placement}
    return tables if virtual else tables | _last_state(state, events - 1)


def heaps_of_pool(requests: RequestArrays, pool: Pool, events: int, *, spare: bool) -> Columns:
    """The `size`, `start` and `stop` of the heaps that one pool makes, and how far each is `used`.

    Without `spare`, an empty block goes at once.
    """
    records = block_lists.pool_records([pool], 0)
    records["no_spare"] = not spare
    state, answers = serve(requests, records, block_lists.unlimited_segments(), events)
    heaps = state.heaps[: state.counts[1]]
    used = np.zeros(len(heaps), np.int64)
    np.maximum.at(used, answers.heap, answers.offset + requests.size)
    stop = np.where(heaps["stop"] < 0, events, heaps["stop"])
    return {"size": heaps["size"], "start": heaps["start"], "stop": stop, "used": used}


def segments_of(capture: xr.Dataset, pools: list[Pool], settings: Settings) -> tuple[Columns, Any]:
    """The segment table, and the segment of each pool."""
    by_type = d3d12.heap_memory([pool.heap_type for pool in pools]).tolist()
    memory = [
        usual if pool.memory == "unknown" else pool.memory
        for pool, usual in zip(pools, by_type, strict=True)
    ]
    budgets = {"video": settings.budget, "system": settings.system_budget}
    if unified := is_unified(capture):
        memory = ["video"] * len(pools)
        budgets["video"] = settings.system_budget if settings.budget is None else settings.budget
    table, rows = segment_table(memory, unified=unified)
    table["budget"] = [-1 if budgets.get(kind) is None else budgets[kind] for kind in table["kind"]]
    return table, rows


def _heaps(state: Allocator, pool: Columns, pools: list[Pool], events: int) -> Columns:
    heaps = state.heaps[: state.counts[1]]
    committed, name = heaps["id"] < 0, pool["name"][heaps["pool"]]
    key = np.full(len(heaps), "", object)
    key[~committed] = name[~committed] + "/" + heaps["id"][~committed].astype(str).astype(object)
    return {
        "size": heaps["size"].copy(),
        "start": heaps["start"].copy(),
        "stop": np.where(heaps["stop"] < 0, events, heaps["stop"]),
        "kind": np.array(["explicit", "committed"], object)[committed.astype(int)],
        # A pool's name would claim that these heaps are alike, which nothing shows.
        "pool": np.where(np.array([each.commits_all for each in pools])[heaps["pool"]], "", name),
        **property_columns(pools, heaps["pool"]),
        "key": key,
        "type": pool["type"][heaps["pool"]],
        "segment": pool["segment"][heaps["pool"]],
        "flags": np.where(committed, -1, pool["flags"].astype(np.int64)[heaps["pool"]]),
    }


def _last_state(state: Allocator, event: int) -> dict[str, Columns]:
    """What `defragment` needs, beyond the placements, to go on exactly as the library would."""
    lists = [order[:count] for order, count in zip(state.order, state.pools["count"], strict=True)]
    slots = np.concatenate(lists).astype(np.int64)
    blocks = state.arena.blocks
    holes = state.arena.nodes[_holes_in_search_order(state, slots)]
    has_spare = state.pools["has_spare"][blocks["pool"][slots]]
    return {
        "block": {"heap": blocks["heap"][slots], "has_spare": has_spare, "event": event},
        "hole": {
            "heap": blocks["heap"][holes["block"]],
            "offset": holes["offset"].copy(),
            "event": event,
        },
    }


def start_serving(
    count: int, pools: Any, segments: Any, *, places: int = 1
) -> tuple[Allocator, Answers]:
    """Before the first of `count` requests, each of which may hold so many `places` at once."""
    slots = int(pools["min_blocks"].sum()) + 8
    state = block_lists.new_allocator(pools.copy(), segments.copy(), places * count, slots)
    _create_minimum_blocks(state)
    answers = Answers(np.full(count, NONE), np.zeros(count, np.int64), np.empty(count, np.int32))
    return state, answers


def serve(
    requests: RequestArrays, pools: Any, segments: Any, events: int
) -> tuple[Allocator, Answers]:
    """The answers, and the allocator as it is after the last event."""
    state, answers = start_serving(len(requests.size), pools, segments)
    operations = in_order(requests.start, requests.stop, events)
    with progress_bar("Replaying", len(operations), "op") as bar:
        while len(operations):
            if not state.counts[0]:
                state = block_lists.with_more_slots(state)
            done = carry_out(state, requests, answers, operations[:_OPERATIONS_PER_CALL])
            operations = operations[done:]
            bar.update(done)
    return state, answers


@allocating_kernel
def _holes_in_search_order(state: Allocator, slots: Integers) -> Integers:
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


@allocating_kernel
def in_order(start: Integers, stop: Integers, events: int) -> Any:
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


@kernel
def _create_minimum_blocks(state: Allocator) -> None:
    for index in range(len(state.pools)):
        for _ in range(state.pools[index].min_blocks):
            block_lists.create_block(state, index, state.pools[index].block_size, wide(0))


@kernel
def carry_out(
    state: Allocator, requests: RequestArrays, answers: Answers, operations: Integers
) -> int:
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


@inline_kernel
def _free(state: Allocator, requests: RequestArrays, answers: Answers, request: int) -> None:
    node = wide(answers.node[request])
    if node != NONE and state.arena.nodes[node].owner == MOVING:
        state.arena.nodes[node].owner = ABANDONED
    elif node != NONE:
        pool = state.arena.blocks[state.arena.nodes[node].block].pool
        block_lists.free(state, node, requests.stop[request])
        if not state.pools[pool].holds_order:
            block_lists.sort_one_step(state, pool)
    elif answers.heap[request] != NONE:
        block_lists.destroy_heap(state, answers.heap[request], requests.stop[request])


@inline_kernel
def _commit(state: Allocator, requests: RequestArrays, answers: Answers, request: int) -> bool:
    mode, size, pool = requests.mode[request], requests.size[request], requests.pool[request]
    segment = state.segments[state.pools[pool].segment]
    answers.node[request] = NONE
    if not mode & MAY_COMMIT or (mode & WITHIN_BUDGET and segment.usage + size > segment.budget):
        return False
    when = requests.start[request]
    answers.heap[request] = block_lists.create_heap(state, pool, wide(NONE), size, when)
    return True


@inline_kernel
def _place(state: Allocator, requests: RequestArrays, answers: Answers, request: int) -> bool:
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


@inline_kernel
def _grow(state: Allocator, requests: RequestArrays, request: int) -> bool:
    mode, index = requests.mode[request], requests.pool[request]
    pool = state.pools[index]
    if not mode & MAY_GROW or pool.count >= pool.max_blocks:
        return False
    # Only a request that can fall back on a heap of its own is held to the budget.
    segment = state.segments[pool.segment]
    room = segment.budget - segment.usage if mode & MAY_COMMIT else UNLIMITED
    size, alignment = requests.size[request], requests.alignment[request]
    size = block_lists.new_block_size(state, index, size, alignment, room)
    if size:
        block_lists.create_block(state, index, size, requests.start[request])
    return size > 0
