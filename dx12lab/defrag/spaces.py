"""One state of a Capture as planners see it: pools of heaps, and what can move in each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._units import MAX_BYTES
from dx12lab.allocators.alignment import (
    POOL_ALIGNMENT,
    inferred_alignments,
    power_dividing,
    recorded_alignments,
)
from dx12lab.allocators.heap_classes import PROPERTIES, distinct_rows
from dx12lab.allocators.memory import heap_memory, main_kind
from dx12lab.allocators.requests import needs_memory
from dx12lab.allocators.settings import Pool, recorded_pools
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT
from dx12lab.d3d12.flags import has_flag, resource_flags
from dx12lab.heaps.ranges import heap_bases, placed_ranges
from dx12lab.heaps.rectangles import contested, rectangles
from dx12lab.model.allocator_schema import OBSTACLES
from dx12lab.model.rows import Integers, Mask, column, distinct, positions, sum_by

MOVABLE = len(OBSTACLES)
# Resources may only move between heaps that agree in all of these.
_ALIKE = ("pool", "type", "segment", "flags", "alignment", *PROPERTIES)
_ACCELERATION_STRUCTURE = resource_flags("raytracing_acceleration_structure")
CPU_TYPES = ("UPLOAD", "READBACK")


@dataclass(frozen=True, eq=False)
class Space:
    """The heaps of one pool. Items are disjoint, in order of heap and offset.

    An item is a placement, or a whole group of placements that overlap.
    """

    pool: Pool
    heaps: Integers  # positions in the state's heap table
    capacity: Integers
    placement: Integers  # positions in the state's placement table
    heap: Integers  # positions in `heaps`
    offset: Integers
    size: Integers
    alignment: Integers
    obstacle: Integers  # a position in OBSTACLES, or MOVABLE

    @cached_property
    def fixed(self) -> Mask:
        return self.obstacle != MOVABLE

    @cached_property
    def live(self) -> Integers:
        """Occupied bytes of each heap."""
        return sum_by(self.heap, self.size, len(self.heaps))

    def holding(self, items: Mask) -> Mask:
        """Which heaps hold any of these items."""
        return np.bincount(self.heap[items], minlength=len(self.heaps)) > 0


class Survey(NamedTuple):
    spaces: list[Space]
    obstacle: Integers  # for each placement; MOVABLE too for one that is in no space
    inferred: int  # how many alignments were not recorded


def targeted_memory(capture: xr.Dataset, pool: str | None) -> str:
    """The kind of memory that a target is about: video, unless the pool or Capture has none."""
    kinds = heap_memory(capture)
    return main_kind(kinds[column(capture, "heap_pool") == pool] if pool else kinds)


def survey(state: xr.Dataset, pinned: Mask, largest_move: int | None, cpu_copies: bool) -> Survey:
    """Split a one-event Capture into pools. `pinned` says which resources must stay."""
    resource = positions(state, "resource", state["placement_resource"])
    heap_size = state["heap_size"].values
    heap, start, end = placed_ranges(state)
    # An empty placement counts as one byte, so that its heap is not released from under it.
    start = np.minimum(start, heap_size[heap] - 1)
    end = np.maximum(end, start + 1)
    group, pools = heap_pools(state)
    order = np.lexsort((start, heap, group[heap]))
    order = order[group[heap[order]] >= 0]
    first, reach = _overlap_groups(heap[order], start[order], end[order], heap_size)

    obstacle = np.full(len(heap), MOVABLE)
    members = np.diff(first, append=len(order))
    # Vulkan lets the GPU copy from and to memory that the host can see.
    is_barred = not cpu_copies and state.attrs.get("api") != "Vulkan"
    flags = column(state, "resource_flags")[resource]
    reasons = {
        "cpu_heap": np.isin(state["heap_type"].values, CPU_TYPES if is_barred else ())[heap],
        "unknown_heap": may_differ(state)[heap],
        "acceleration_structure": has_flag(flags, _ACCELERATION_STRUCTURE),
        "linear": np.array([pool.algorithm == "linear" for pool in pools] + [False])[group[heap]],
        "aliased": np.isin(np.arange(len(heap)), order[np.repeat(members > 1, members)]),
        "moving": _being_moved(state, resource),
        "pinned": pinned[resource] | (end - start < state["placement_size"].values),
        "limit": end - start > (MAX_BYTES if largest_move is None else largest_move),
    }
    for code in reversed(range(MOVABLE)):
        obstacle[reasons[OBSTACLES[code]] & (group[heap] >= 0)] = code

    item = order[first]
    alignment, unknown = recorded_alignments(state, resource[item])
    bounds = np.searchsorted(group[heap[item]], np.arange(len(pools) + 1))
    by_group = np.argsort(group, kind="stable")
    heap_bounds = np.searchsorted(group[by_group], np.arange(len(pools) + 1))
    least = _pool_minimum(pools, group[heap[item]], start[item], "pool_min_alignment" in state)
    guess = inferred_alignments(state, resource[item], start[item], least)
    alignment = np.where(unknown, guess, alignment)
    if alignment.sum(dtype=np.float64) > MAX_BYTES // 4:
        raise InputError("The alignments are too large to plan for", remedy="Check them.")
    spaces = []
    for index, pool in enumerate(pools):
        rows = slice(bounds[index], bounds[index + 1])
        heaps, at = by_group[heap_bounds[index] : heap_bounds[index + 1]], item[rows]
        raised = np.maximum(alignment[rows], pool.min_alignment)
        place = (np.searchsorted(heaps, heap[at]), start[at], reach[rows] - start[at])
        spaces.append(Space(pool, heaps, heap_size[heaps], at, *place, raised, obstacle[at]))
    return Survey(spaces, obstacle, int(np.count_nonzero(unknown)))


def never_moved(capture: xr.Dataset) -> Mask:
    """Which resources of a history must stay: pinned ones, acceleration structures and hosts."""
    stays = has_flag(column(capture, "resource_flags"), _ACCELERATION_STRUCTURE)
    if "resource_host" in capture:
        stays |= np.isin(column(capture, "resource"), column(capture, "resource_host"))
    return stays | column(capture, "resource_pinned")


def in_aliased_heaps(capture: xr.Dataset) -> Mask:
    """Which resources lie in a heap where two with memory of their own ever overlap."""
    resource = positions(capture, "resource", column(capture, "placement_resource"))
    rows = np.flatnonzero(needs_memory(capture)[resource])
    shared = rows[contested(rectangles(capture).select(rows)).rows]
    return np.bincount(resource[shared], minlength=capture.sizes["resource"]) > 0


def may_differ(state: xr.Dataset) -> Mask:
    """Which heaps lack something that must be equal for a move, and lie in no recorded pool."""
    types, is_explicit = column(state, "heap_type"), column(state, "heap_kind") == "explicit"
    pool, names = distinct(column(state, "heap_pool"))
    is_one_pool = names != ""
    lacking = np.zeros(len(types), bool)
    for field in ("type", *PROPERTIES):
        if f"heap_{field}" not in state:
            lacking |= types == "CUSTOM"
            continue
        values = column(state, f"heap_{field}")
        lacking |= (types == "CUSTOM") & (values == "unknown")
        # A name that covers unlike heaps is a label, and no allocator's pool.
        seen = [is_explicit & (values == each) for each in set(values) - {"unknown"}]
        is_one_pool &= sum(sum_by(pool, each, len(names)) > 0 for each in seen) < 2
    if state.attrs.get("heap_tier") == 1:  # where each heap takes one category of resource
        lacking |= column(state, "heap_flags") < 0
    return lacking & ~is_one_pool[pool]


def _being_moved(state: xr.Dataset, resource: Integers) -> Mask:
    """Which placements are an end of a move. Runs of tiles are many even when at rest."""
    source = positions(state, "placement", state["placement_source"])
    linked = source >= 0
    linked[source[linked]] = True
    several = np.bincount(resource)[resource] > 1
    return np.where(state["resource_reserved"].values[resource], linked, several)


def heap_pools(state: xr.Dataset) -> tuple[Integers, list[Pool]]:
    """Each heap's pool, in order of first use; -1 for a committed heap or one of the driver's."""
    pooled = (state["heap_kind"].values == "explicit") & (state["heap_size"].values > 0)
    if "heap_driver" in state:
        pooled &= ~column(state, "heap_driver")
    alike = [column(state, f"heap_{name}")[pooled] for name in _ALIKE if f"heap_{name}" in state]
    group = np.full(len(pooled), -1)
    group[pooled], first = distinct_rows(alike)
    first = np.flatnonzero(pooled)[first]
    recorded = recorded_pools(state)
    names, types = state["heap_pool"].values[first], state["heap_type"].values[first]
    pools = [
        replace(recorded.get(name) or Pool(name, min_alignment=1), heap_type=type_, memory=memory)
        for name, type_, memory in zip(names, types, heap_memory(state)[first], strict=True)
    ]
    return group, pools


def _overlap_groups(
    heap: Integers, start: Integers, end: Integers, heap_size: Integers
) -> tuple[Integers, Integers]:
    """For ranges sorted within each heap: the first of each group, and where the group ends."""
    heap_bases(heap_size)  # refuses a total that would overflow
    in_order, heaps = distinct(heap)
    base = heap_bases(heap_size[heaps])[in_order]
    reach = np.maximum.accumulate(base + end)
    first = np.flatnonzero(base + start >= np.concatenate([[0], reach])[:-1])
    last = np.append(first, len(heap))[1:] - 1
    return first, reach[last] - base[first]


def _pool_minimum(pools: list[Pool], pool: Integers, offset: Integers, is_known: bool) -> Integers:
    """For each item, the most that its pool can be raising alignments to."""
    least = np.full(len(pools), 1 if is_known else DEFAULT_ALIGNMENT)
    least[[not each.custom for each in pools]] = POOL_ALIGNMENT
    np.minimum.at(least, pool, power_dividing(offset, DEFAULT_ALIGNMENT))
    return least[pool]
