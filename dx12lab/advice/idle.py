"""Actions on the idle bytes of pools: defragmenting them, and another block size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from dx12lab._units import MAX_BYTES, MIB, counted, format_bytes, listed
from dx12lab.advice.memory import Memory
from dx12lab.advice.placing import (
    MOST_VISITS,
    Proposal,
    lowered,
    modelled_level,
    pool_heaps,
    sure_requests,
)
from dx12lab.allocators.settings import BLOCK_SIZE, Pool
from dx12lab.defrag.play_clock import Clock, Policy, can_play
from dx12lab.defrag.play_verdict import pace
from dx12lab.defrag.spaces import Space, never_moved, survey
from dx12lab.heaps.snapshot import snapshot
from dx12lab.model.capture_schema import CAPTURE
from dx12lab.model.rows import (
    Integers,
    column,
    is_list,
    is_recorded,
    positions,
    running_total,
    take,
)

_BLOCK_SIZES = tuple(size * MIB for size in (256, 128, 64, 32, 16))
_WORTH_TRYING = 100  # another block size, if more than one part in this many is idle
# The search for a plan takes many seconds for more resources than this.
_MOST_PLANNED = 10_000
_FOR_PLACES = "Record every heap and what lies in it, as a detailed dump or an event log does."
_FOR_PLAY = "Record frames and lifetimes, as an event log does, to price it during play."
_TOO_LARGE_TO_PLAY = "A pool is too large to price during play quickly: use replay with defragment."
_POLICY = Policy("compact", 16 * MIB, 2)


class _Release(NamedTuple):
    bytes: int
    moved: Integers  # items of the Space


def defragment(memory: Memory) -> Proposal:
    """During play, where frames and lifetimes are recorded; else for one moment."""
    if needs := _needs(memory):
        return Proposal(needs=needs)
    if not (memory.heaps["pool"] >= 0).any():
        return Proposal()
    if can_play(memory.capture):
        return _during_play(memory) or _at_the_peak(memory, _TOO_LARGE_TO_PLAY)
    return _at_the_peak(memory, _FOR_PLAY if memory.events > 1 else "")


def _during_play(memory: Memory) -> Proposal | None:
    """As `replay` does it with "compact"; None if that would take too long."""
    from dx12lab.allocators.pools import pool_records, unlimited_segments
    from dx12lab.defrag.play_frames import play

    # A pool of one heap has none to give back.
    heaps = memory.heaps["pool"][(memory.heaps["size"] == 0) & (memory.heaps["pool"] >= 0)]
    chosen = np.flatnonzero(np.bincount(heaps) > 1)
    items, uses = memory.items, [memory.pools[index] for index in chosen]
    rows = np.flatnonzero(np.isin(items["pool"], chosen) & memory.live & (items["size"] > 0))
    if not uses:
        return Proposal()
    # No request may fail, yet a pool with a limit on its blocks must keep their sizes.
    pools = [
        replace(
            use.pool, max_blocks=use.pool.min_blocks + len(rows) if use.pool.max_blocks > 0 else -1
        )
        if use.is_library
        else replace(use.pool, block_size=BLOCK_SIZE, fixed_size=False, custom=False, max_blocks=-1)
        for use in uses
    ]
    pool = np.searchsorted(chosen, items["pool"][rows])
    blocks = [int(use.level.max()) // p.block_size for use, p in zip(uses, pools, strict=True)]
    if np.array(blocks)[pool].sum() > MOST_VISITS // 8:
        return None
    asked = (items[name][rows] for name in ("size", "alignment", "start", "stop"))
    requests, clock = sure_requests(pools, pool, *asked), Clock(memory.capture)
    resource = items["resource"][rows]
    fixed = (memory.resources["kept"] | never_moved(memory.capture))[resource]
    taken = np.array([_POLICY.takes(each) for each in pools])
    records = pool_records(pools, 0), unlimited_segments()
    run = play(requests, *records, clock, _POLICY, taken, fixed)

    made, ticks = run.state.heaps[: run.state.counts[1]], clock.tick(np.arange(memory.events))
    start, stop = np.searchsorted(ticks, made["start"]), np.searchsorted(ticks, made["stop"])
    stop[made["stop"] < 0] = memory.events
    after = list(memory.pools)
    for at in np.flatnonzero(taken).tolist():
        level = running_total(start, stop, made["size"] * (made["pool"] == at), memory.events)
        after[chosen[at]] = uses[at]._replace(level=level)
    touched = np.unique(resource[run.moves["item"]])
    advice = "Make heaps smaller, fill the fullest first, and release each as soon as it is empty."
    cost = "It needs an allocator of your own, and creates heaps more often."
    if len(touched):
        advice = (
            f'Defragment during play with "compact" ({pace(_POLICY)}), which makes heaps smaller '
            f"and moves {counted(len(touched), 'resource')}."
        )
        copied = format_bytes(int(requests.size[run.moves["item"]].sum()) // clock.played)
        cost += f" It copies {copied} a frame, and what moves needs new descriptors."
    return Proposal(replace(memory, pools=tuple(after)), touched, advice, cost)


def _at_the_peak(memory: Memory, needs: str) -> Proposal:
    """At other moments of a history it is taken to release as much, but never to leave less idle
    than it did then."""
    capture, peak = memory.capture, memory.peak
    pool_of_item = take(memory.heaps["pool"], memory.items["heap"])
    state = _state_at(memory, peak)
    stays = memory.resources["kept"] | column(capture, "resource_pinned")
    owner = positions(capture, "resource", column(state, "resource"))
    heap = positions(capture, "heap", column(state, "heap"))
    spaces = survey(state, stays[owner], None, False).spaces
    pool = memory.heaps["pool"][heap[[space.heaps[0] for space in spaces]]]
    video = np.flatnonzero(pool >= 0).tolist()
    is_planned = sum(len(spaces[row].size) for row in video) <= _MOST_PLANNED
    releases = _planned(spaces, video) if is_planned else (_repacked(spaces[row]) for row in video)
    pools, moved, copied, exact = list(memory.pools), [], 0, is_planned and memory.events == 1
    for row, release in zip(video, releases, strict=True):
        space, index = spaces[row], pool[row]
        held = pools[index].level + memory.standing(memory.heaps["pool"] == index)
        # Earlier actions have been credited with what `held` lacks of the recorded heaps.
        released = release.bytes - max(space.capacity.sum() - held[peak], 0)
        if released <= 0:
            continue
        idle = held - memory.allocated(pool_of_item == index)
        gain = (idle - idle[peak] + released).clip(0, np.minimum(released, held))
        pools[index] = pools[index]._replace(level=pools[index].level - gain)
        moved.append(column(state, "placement_resource")[space.placement[release.moved]])
        copied += int(space.size[release.moved].sum())
        exact &= bool(released == release.bytes)
    if not moved:
        return Proposal()
    touched = np.unique(positions(capture, "resource", np.concatenate(moved)))
    advice = f"Move {counted(len(touched), 'resource')}, and release the heaps that this empties."
    amount = f"{'up to' if is_planned else 'at least'} {format_bytes(copied)}"
    cost = f"It copies {amount}, and what moves needs new descriptors."
    if not len(touched):
        advice, cost = "Release the heaps that are empty at the peak.", "They take time to create."
    if memory.events > 1:
        cost += " It is planned for one moment, and may save less during play."
    return Proposal(replace(memory, pools=tuple(pools)), touched, advice, cost, needs, exact)


def _planned(spaces: list[Space], rows: list[int]) -> Iterator[_Release]:
    from dx12lab.defrag.compact import most_released

    return (_Release(each.released, each.copies.item) for each in most_released(spaces, rows))


def _repacked(space: Space) -> _Release:
    """The emptiest heaps that the pool could spare, if the allocator placed its items again."""
    is_free = ~space.holding(space.fixed)
    rows = np.flatnonzero(is_free[space.heap])
    rows = rows[np.argsort(-space.size[rows], kind="stable")]
    needed = 0
    if len(rows):
        pool = Pool("", block_size=int(space.capacity[is_free].max()), fixed_size=True)
        start = np.zeros(len(rows), np.int64)
        heaps = pool_heaps(pool, space.size[rows], space.alignment[rows], start, start + 1, 1)
        needed = heaps["size"][:-1].sum() + heaps["used"][-1]
    free = np.flatnonzero(is_free)
    free = free[np.argsort(space.live[free] / space.capacity[free], kind="stable")]
    spare = space.capacity[free].sum() - needed
    going = free[(np.cumsum(space.capacity[free]) <= spare) | (space.live[free] == 0)]
    return _Release(int(space.capacity[going].sum()), np.flatnonzero(np.isin(space.heap, going)))


def block_size(memory: Memory) -> Proposal:
    """D3D12MA has one size for all its default pools; any other pool takes it only if it gains."""
    if needs := _needs(memory):
        return Proposal(needs=needs)
    was = {}
    for index in np.unique(memory.heaps["pool"][memory.heaps["pool"] >= 0]).tolist():
        use, rows = memory.pools[index], np.flatnonzero(memory.items["pool"] == index)
        held, live = int(use.level.max()), int(memory.allocated(rows).max())
        if not live or _WORTH_TRYING * (held - live) <= live:
            continue
        if len(rows) * (held // min(*_BLOCK_SIZES, use.pool.block_size)) > MOST_VISITS:
            needs = "A pool is too large to try sizes on quickly: use sweep with replay."
        else:
            was[index] = modelled_level(memory, index, use, whole=True)
    tried = {size: _with_block_size(memory, size, was) for size in _BLOCK_SIZES}
    size = min(tried, key=lambda each: tried[each].total.max())
    if tried[size].total.max() >= memory.total.max():
        return Proposal(needs=needs)
    pools = [
        new.pool for new, old in zip(tried[size].pools, memory.pools, strict=True) if new is not old
    ]
    names = dict.fromkeys(pool.name or pool.heap_type for pool in pools)
    where = "" if "unknown" in names else f" in {listed(list(names))}"
    cost = "It changes how often heaps are created, which takes time."
    if memory.events == 1 or memory.capture.attrs.get("sampled"):
        cost += " This is a packing estimate, and no forecast of long play."
    advice = f"Use blocks of {format_bytes(size)} for the heaps{where}."
    if not any(pool.fixed_size for pool in pools):
        advice += " A pool's first block is as little as an eighth of that, and later ones double."
    return Proposal(tried[size], advice=advice, cost=cost, needs=needs)


def _with_block_size(memory: Memory, size: int, was: dict[int, Integers]) -> Memory:
    """`was` has the pools to try it on, each with the model's level at its present size."""
    pools = list(memory.pools)
    for index, modelled in was.items():
        use = pools[index]
        # A larger default block would also take in what is committed now.
        if size == use.pool.block_size or (size > use.pool.block_size and not use.pool.custom):
            continue
        other = use._replace(pool=replace(use.pool, block_size=size), modelled=None)
        level = lowered(use, modelled, modelled_level(memory, index, other, whole=True), MAX_BYTES)
        if level.max() < use.level.max() or not use.pool.custom:
            pools[index] = other._replace(level=level)
    return replace(memory, pools=tuple(pools))


def _needs(memory: Memory) -> str:
    is_known = not is_list(memory.capture) and is_recorded(memory.capture, "idle")
    return "" if is_known else _FOR_PLACES


def _state_at(memory: Memory, event: int) -> xr.Dataset:
    """A snapshot of the recorded heaps, with what the actions so far have left in them."""
    capture, items = memory.capture, memory.items
    placed, heaps = capture.sizes["placement"], capture.sizes["heap"]
    # An alignment that was only inferred is left for `survey`, which knows the pool, to infer.
    alignment = column(capture, "resource_alignment").copy()
    resized = items["size"][:placed] < column(capture, "placement_size")
    alignment[items["resource"][:placed][resized]] = items["alignment"][:placed][resized]
    columns = {f"placement_{name}": items[name][:placed] for name in ("size", "start", "stop")}
    columns |= {f"heap_{end}": memory.heaps[end][:heaps] for end in ("start", "stop")}
    columns["resource_alignment"] = alignment
    variables = {name: CAPTURE.variable(name, values) for name, values in columns.items()}
    return snapshot(capture.assign(variables), event)
