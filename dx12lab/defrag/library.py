"""D3D12MA's "fast", "balanced" and "full": setting up its state, and running its passes."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._progress import progress_bar
from dx12lab.allocators.memory import heap_memory
from dx12lab.allocators.pools import SEGMENT, new_allocator, pool_records
from dx12lab.allocators.settings import DEFAULT_POOLS, UNLIMITED
from dx12lab.defrag import library_passes as passes
from dx12lab.defrag.plan import Options, Plan
from dx12lab.defrag.spaces import Space, targeted_memory
from dx12lab.model.allocator_schema import OBSTACLES
from dx12lab.model.arguments import as_array
from dx12lab.model.notices import notices_of
from dx12lab.model.rows import Integers, positions, sum_by

# Up to this many elements, std::sort is an insertion sort in both MSVC's library and GCC's.
_STABLY_SORTED = 16


class _Start(NamedTuple):
    """One pool as the defragmenter finds it."""

    space: Space
    order: Integers  # of its heaps, after the initial sort
    holes: Integers  # items with a hole below them, from the back of its list to the front
    has_spare: bool
    has_history: bool
    has_ties: bool


def plan_as_library(
    state: xr.Dataset,
    spaces: list[Space],
    options: Options,
    block_order: Sequence[int | str] | None,
) -> Plan:
    """The default pools share one run, and each custom pool then has its own."""
    refused = OBSTACLES.index("linear")  # and whatever comes before it
    tie_rank, target = _tie_ranks(state, block_order), options.target_bytes
    memory = targeted_memory(state, options.pool)
    chosen = [space for space in spaces if options.pool in (None, space.pool.name)]
    if target is not None:
        chosen = [space for space in chosen if _is_default(space) or space.pool.memory == memory]
    taken = [space for space in chosen if (space.obstacle > refused).all()]
    skipped = [s for s in chosen if (s.obstacle < refused).any() and s.pool.algorithm != "linear"]
    if any(map(_is_default, chosen)):  # the library takes them all or none
        skipped += [space for space in spaces if _is_default(space) and space not in chosen]
    starts = [_start(state, space, tie_rank) for space in taken]
    rank = {name: position for position, name in enumerate(DEFAULT_POOLS)}
    together = [start for start in starts if _is_default(start.space)]
    together.sort(key=lambda start: rank.get(start.space.pool.name, len(rank)))
    alone = [[start] for start in starts if not _is_default(start.space)]

    counted = np.where(heap_memory(state) == memory, state["heap_size"].values, 0)
    plan, segments = Plan(skipped=skipped), _segments(state)
    with progress_bar("Defragmenting", None, "pass") as bar:
        for context in filter(None, [together, *alone]):
            run, heaps, placements = _new_run(state, context, segments, options)
            while target is None or counted[list(plan.releases)].sum() < target:
                if not _one_pass(run, heaps, placements, plan):
                    break
                bar.update()

    plan.note = f"Moved by a model of D3D12MA 3.2's {options.strategy.upper()} algorithm."
    is_exact = not skipped and all(notice.kind == "note" for notice in notices_of(state))
    if not all(start.has_history for start in starts):
        plan.note += " Approximate, since the order of its free lists is known only after a replay."
        is_exact = False
    elif block_order is None and any(start.has_ties for start in starts):
        plan.note += " Approximate, since blocks tie in free bytes and no block_order was given."
        is_exact = False
    plan.figures["exact"] = is_exact
    return plan


def _is_default(space: Space) -> bool:
    return not space.pool.custom or space.pool.name in DEFAULT_POOLS


def _one_pass(run: passes.Context, heaps: Integers, placements: Integers, plan: Plan) -> bool:
    """As with the library's own loop, a pass in which nothing is copied is the last."""
    passes.begin_pass(run)
    moves = run.moves[: run.counters["moves"][0]]
    moves = moves[run.items["fixed"][moves["item"]] == 0]
    done = plan.moves[-1][0] if plan.moves else 0
    number = done + 1 if len(moves) else max(done, 1)
    passes.end_pass(run, number)
    plan.moves += [
        (number, placements[item], heaps[heap], offset)
        for item, heap, offset in moves[["item", "heap", "offset"]].tolist()
    ]
    gone = run.state.heaps["stop"][: len(heaps)] == number
    plan.releases |= dict.fromkeys(heaps[gone].tolist(), number)
    plan.stopped_by_limit |= not len(moves) and bool(run.counters["gave_up"][0])
    return len(moves) > 0


def _tie_ranks(state: xr.Dataset, block_order: Sequence[int | str] | None) -> Integers:
    rank = np.full(state.sizes["heap"], UNLIMITED)
    known: dict[Any, int] = {key: at for at, key in enumerate(state["heap_key"].values) if key}
    known |= {heap: at for at, heap in enumerate(state["heap"].values.tolist())}
    for position, name in enumerate(
        [] if block_order is None else as_array("block_order", block_order, object).ravel()
    ):
        if not isinstance(name, Hashable) or name not in known:
            raise InputError(
                f"block_order names {name!r}, which is not a live heap",
                remedy='List heap ids, or keys such as "DEFAULT/3".',
            )
        rank[known[name]] = position
    return rank


def _start(state: xr.Dataset, space: Space, tie_rank: Integers) -> _Start:
    listed, holes = np.arange(len(space.heaps)), _holes_in_order(state, space)
    has_spare = bool((space.live == 0).any())
    if holes is not None:
        row = np.full(state.sizes["heap"] + 1, -1)
        row[positions(state, "heap", state["block_heap"])] = np.arange(state.sizes["block"])
        if (row[space.heaps] < 0).any():
            holes = None
        else:
            listed = row[space.heaps]
            has_spare = bool(state["block_has_spare"].values[listed[0]])
    free = space.capacity - space.live
    order = np.lexsort((listed, tie_rank[space.heaps], free))
    has_ties = len(free) > _STABLY_SORTED and len(np.unique(free)) < len(free)
    known = holes is not None
    return _Start(space, order, listed[:0] if holes is None else holes, has_spare, known, has_ties)


def _holes_in_order(state: xr.Dataset, space: Space) -> Integers | None:
    """None unless a replay recorded the order of exactly the holes that this pool has."""
    if "hole" not in state.dims or "block" not in state.dims:
        return None
    follows = np.diff(space.heap, prepend=-1) == 0
    hole_start = np.where(follows, np.roll(space.offset + space.size, 1), 0)
    above = np.flatnonzero(hole_start < space.offset)
    heap = positions(state, "heap", state["hole_heap"])
    rows = np.flatnonzero(np.isin(heap, space.heaps))
    rows = rows[np.lexsort((state["hole_offset"].values[rows], heap[rows]))]
    same = np.array_equal(heap[rows], space.heaps[space.heap[above]])
    if not same or not np.array_equal(state["hole_offset"].values[rows], hole_start[above]):
        return None
    return above[np.argsort(-rows)]


def _segments(state: xr.Dataset) -> Any:
    """Over budget, the library keeps no spare block. The last row is for heaps of no segment."""
    count = state.sizes["segment"]
    held = sum_by(
        positions(state, "segment", state["heap_segment"]), state["heap_size"].values, count
    )
    budget, usage = state["segment_budget"].values, state["segment_usage"].values
    segments = np.zeros(count + 1, SEGMENT)
    segments["budget"] = np.append(np.where(budget > 0, budget, UNLIMITED), UNLIMITED)
    segments["usage"][:count] = np.where(usage < 0, held, usage)
    return segments


def _new_run(
    state: xr.Dataset, context: list[_Start], segments: Any, options: Options
) -> tuple[passes.Context, Integers, Integers]:
    """The run, and the heap of each of its blocks and the placement of each of its items."""
    spaces = [start.space for start in context]
    first = np.cumsum([0, *(len(space.size) for space in spaces)])
    items = np.zeros(first[-1], passes.ITEM)
    for name in ("offset", "size", "alignment", "fixed"):
        items[name] = np.concatenate([getattr(space, name) for space in spaces])
    blocks, holes = [], []
    for pool, (space, order, *_) in enumerate(context):
        bounds = first[pool] + np.searchsorted(space.heap, np.arange(len(space.heaps) + 1))
        blocks += [(pool, space.capacity[h], bounds[h], bounds[h + 1]) for h in order]
        holes.append(first[pool] + context[pool].holes)

    segment = positions(
        state, "segment", state["heap_segment"].values[[s.heaps[0] for s in spaces]]
    )
    records = pool_records([space.pool for space in spaces], segment % len(segments))
    records["block_size"] = [space.capacity.max() for space in spaces]
    records["linear"] = False
    usage = segments["usage"].copy()
    allocator = new_allocator(records, segments, 2 * len(items) + len(blocks), len(blocks))
    node, pools = np.zeros(len(items), np.int32), np.arange(len(spaces))
    run = passes.new_context(allocator, items, node, pools, options.strategy, options.limits)
    passes.restore(run, np.array(blocks, passes.BLOCK), np.concatenate(holes))
    segments["usage"] = usage  # which counted these blocks already
    records["has_spare"] = [start.has_spare for start in context]
    heaps = np.concatenate([start.space.heaps[start.order] for start in context])
    return run, heaps, np.concatenate([space.placement for space in spaces])
