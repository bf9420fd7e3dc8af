"""Placing a changed copy again, so that an action is credited with its own gain and no more."""

from dataclasses import replace
from typing import NamedTuple, SupportsInt

import numpy as np

from dx12lab._units import MIB, align_up, counted
from dx12lab.advice.memory import Memory, PoolUse
from dx12lab.allocators.heap_classes import distinct_rows
from dx12lab.allocators.requests import (
    MAY_COMMIT,
    MAY_GROW,
    MAY_PLACE,
    PREFERS_COMMIT,
    RequestArrays,
)
from dx12lab.allocators.settings import Pool
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT, SMALL_ALIGNMENT
from dx12lab.heaps.ranges import Ranges, gaps
from dx12lab.model.rows import Columns, Integers, Mask, is_list, running_total, sum_by

_SHARED_BLOCK = 4 * MIB
# Each request looks through its pool's blocks, which bounds the pools that are placed block by
# block. Heaps that are cut to fit are few and large.
MOST_VISITS, _MOST_BLOCKS = 400_000_000, 32
_REQUEST = ("size", "alignment", "start", "stop")
_NONE = np.zeros(0, np.int64)


class Proposal(NamedTuple):
    """What one kind of action would do. Without `memory`, it found nothing that it can price."""

    memory: Memory | None = None
    resources: Integers = _NONE  # positions of those that it touches
    advice: str = ""
    cost: str = ""
    needs: str = ""  # what to record, if the Capture hides some or all of what it would change
    exact: bool = False


def lacking(
    count: SupportsInt, noun: str, plural: str = "", what: str = "description and flags"
) -> str:
    """What to record of the resources that an action cannot judge, if there are any."""
    if not int(count):
        return ""
    return f"Record the {what} of {counted(count, noun, plural)}, as an event log does."


def joined(things: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(things[:-1]), things[-1]]))


def placed_again(before: Memory, after: Memory, rows: Integers) -> Memory:
    """`after`, whose items `rows` differ from those of `before`, with the heaps that it needs."""
    pool = before.items["pool"][rows]
    after = _with_heaps_cut(before, after, rows[pool < 0])
    pools = list(after.pools)
    for index in np.unique(pool[pool >= 0]).tolist():
        use, changed = pools[index], rows[pool == index]
        was = modelled_level(before, index, use) if use.modelled is None else use.modelled
        now = modelled_level(after, index, use)
        # Any change reshuffles a pool, and what luck gains by that is not the action's.
        freed = int((_aligned_bytes(before, changed) - _aligned_bytes(after, changed)).max())
        most = align_up(freed, use.pool.block_size if use.is_library else DEFAULT_ALIGNMENT)
        pools[index] = use._replace(level=lowered(use, was, now, most), modelled=now)
    return replace(after, pools=tuple(pools))


def in_shared_heaps(memory: Memory, rows: Integers, size: Integers, alignment: int) -> Memory:
    """These items, with new sizes, move to new pools: one for each kind of heap and resource."""
    if not len(rows):
        return memory
    flags = memory.resources["flags"][memory.items["resource"][rows]]
    group, first = distinct_rows([*memory.likeness(rows), flags])
    count = len(memory.pools)
    after = memory.moved(rows, heap=-1, pool=count + group, size=size, alignment=alignment)
    block = max(_SHARED_BLOCK, int(size.max()))
    new = PoolUse(Pool("", block_size=block, fixed_size=True, min_alignment=1), _NONE)
    added = [new._replace(level=modelled_level(after, count + at, new)) for at in range(len(first))]
    return placed_again(memory, replace(after, pools=(*memory.pools, *added)), rows)


def modelled_level(memory: Memory, index: int, use: PoolUse, *, whole: bool = False) -> Integers:
    """The heap bytes of a pool at each event, if D3D12MA's model places its items.

    A program that makes its own heaps also chooses their sizes, so unless they are to be `whole`,
    each is cut to what it needs and none is kept as a spare. So is a huge pool, to save time.
    """
    rows = np.flatnonzero(
        (memory.items["pool"] == index) & memory.live & (memory.items["size"] > 0)
    )
    pool = use.pool
    is_huge = len(rows) * (int(use.level.max(initial=0)) // pool.block_size) > MOST_VISITS // 8
    is_cut = not whole and (is_huge or not use.is_library)
    if is_cut:
        least = int(use.level.max(initial=0) or memory.allocated(rows).max()) // _MOST_BLOCKS
        pool = replace(pool, block_size=max(pool.block_size, least))
    size, alignment, start, stop = (memory.items[name][rows] for name in _REQUEST)
    heaps = pool_heaps(
        pool, size, alignment, start, stop, memory.events, spare=use.is_library and not is_cut
    )
    taken = align_up(heaps["used"], DEFAULT_ALIGNMENT) if is_cut else heaps["size"]
    return running_total(heaps["start"], heaps["stop"], taken, memory.events)


def pool_heaps(
    pool: Pool,
    size: Integers,
    alignment: Integers,
    start: Integers,
    stop: Integers,
    events: int,
    *,
    spare: bool = False,
) -> Columns:
    """`heaps_of_pool` for `sure_requests`."""
    from dx12lab.allocators.simulate import heaps_of_pool

    requests = sure_requests([pool], 0 * size, size, alignment, start, stop)
    return heaps_of_pool(requests, replace(pool, max_blocks=-1), events, spare=spare)


def sure_requests(
    pools: list[Pool],
    pool: Integers,
    size: Integers,
    alignment: Integers,
    start: Integers,
    stop: Integers,
) -> RequestArrays:
    """Requests that cannot fail in pools of unlimited blocks: a large one is committed."""
    largest = np.array([each.block_size if each.custom else each.block_size // 2 for each in pools])
    alone = size > largest[pool]
    mode = ((MAY_PLACE | MAY_GROW) + (MAY_COMMIT | PREFERS_COMMIT) * alone).astype(np.int8)
    alignment = np.maximum(alignment, np.array([each.min_alignment for each in pools])[pool])
    return RequestArrays(size, alignment, start, stop, pool, mode, 0 * mode)


def lowered(use: PoolUse, was: Integers, now: Integers, most: int) -> Integers:
    """A pool's level after a change, from the model's level without the change and with it.

    Where the model does better than the program did, that is no gain of the change; where it does
    worse, the level cannot fall below the model's. Programs make heaps early and release them
    late, so each rise and fall of the level is capped as a whole, by what its top needs.
    """
    level = use.level
    if use.is_library and (level == was).all():
        return now
    steps = np.flatnonzero(np.diff(level)) + 1
    rises = level[steps] > level[steps - 1]
    firsts = np.append(0, steps[1:][rises[1:] & ~rises[:-1]])
    top, was, now = (np.maximum.reduceat(each, firsts) for each in (level, was, now))
    cap = top - (np.minimum(top, was) - now).clip(0, most)
    return np.minimum(level, np.repeat(cap, np.diff(firsts, append=len(level))))


def _aligned_bytes(memory: Memory, rows: Integers) -> Integers:
    size, alignment, start, stop = (memory.items[name][rows] for name in _REQUEST)
    return running_total(start, stop, align_up(size, alignment), memory.events)


def _with_heaps_cut(before: Memory, after: Memory, rows: Integers) -> Memory:
    """Heaps that stand alone lose the bytes that nothing covers any more, at any time."""
    if not len(rows):
        return after
    heaps, items = after.heaps, after.items
    touched = np.zeros(len(heaps["span"]) + 1, bool)
    touched[before.items["heap"][rows]] = True
    is_here = touched[items["heap"]] & after.live
    touched = touched[:-1]
    # What lies above a cut moves down by it, and must stay aligned.
    unit = np.where(heaps["committed"], SMALL_ALIGNMENT, DEFAULT_ALIGNMENT)
    np.maximum.at(unit, items["heap"][is_here], items["alignment"][is_here])
    unit[heaps["committed"]] = unit[heaps["committed"]].clip(max=DEFAULT_ALIGNMENT)
    if is_list(before.capture):  # a list's sizes are all that there is to it
        unit[:] = 1
    cut = _uncovered(after, touched, unit) - _uncovered(replace(before, heaps=heaps), touched, unit)
    size = (heaps["size"] - cut.clip(0)).clip(0)

    # A committed heap goes with its resource.
    own = rows[heaps["committed"][before.items["heap"][rows]]]
    own = own[np.bincount(before.items["heap"][before.items["heap"] >= 0])[items["heap"][own]] == 1]
    lifetime = {end: heaps[end].copy() for end in ("start", "stop")}
    for end, values in lifetime.items():
        differs = own[items[end][own] != before.items[end][own]]
        values[items["heap"][differs]] = items[end][differs]
    gone = items["heap"][own[~after.live[own]]]
    lifetime["stop"][gone] = lifetime["start"][gone]
    return replace(after, heaps=heaps | lifetime | {"size": size})


def _uncovered(memory: Memory, touched: Mask, unit: Integers) -> Integers:
    """For each touched heap, the whole units in its gaps. Nothing under a pin can be cut."""
    items, at = memory.items, np.flatnonzero(touched)
    rows = np.flatnonzero(np.append(touched, False)[items["heap"]] & memory.live)
    pinned = memory.capture["resource_pinned"].values[items["resource"][rows]]
    heap, offset = (np.cumsum(touched) - 1)[items["heap"][rows]], items["offset"][rows]
    covered = Ranges(heap, np.where(pinned, 0, offset), offset + items["size"][rows])
    free = gaps(covered, memory.heaps["span"][at])
    heap = at[free.heap]
    return sum_by(heap, free.size // unit[heap] * unit[heap], len(touched))
