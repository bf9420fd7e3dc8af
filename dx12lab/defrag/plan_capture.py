"""A plan as a Capture: its events, its figures for each segment, and why idle bytes remain."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dx12lab.defrag.bounds import release_options
from dx12lab.defrag.plan import Plan
from dx12lab.defrag.rebuild import rebuilt_bound
from dx12lab.defrag.spaces import Space
from dx12lab.heaps.groups import segment_columns
from dx12lab.heaps.ranges import occupied_bytes, placed_ranges
from dx12lab.model.allocator_schema import OBSTACLES
from dx12lab.model.deriving import derived_capture
from dx12lab.model.rows import Columns, Integers, column, positions, sum_by
from dx12lab.model.schema import UNKNOWN_ADDRESS

_KEPT = ("heap", "resource", "placement", "pool", "request", "block", "hole", "finding")


class PlanTables:
    """Pass p allocates and copies at event 2p - 1, and retires sources and heaps at event 2p."""

    def __init__(self, state: xr.Dataset, plan: Plan) -> None:
        self._state, self._size = state, column(state, "heap_size")
        self._number, self._moved, heap, offset = np.array(plan.moves, np.int64).reshape(-1, 4).T
        self.passes = int(self._number.max(initial=0))
        self._events = 1 + 2 * max(self.passes, bool(plan.releases))
        like, sizes = np.array(plan.new_heaps, np.int64).reshape(-1, 2).T
        # For each heap, old or new, the old one that it is or stands in for.
        self._like = np.append(np.arange(len(self._size)), like)
        self._heap = self._heaps(plan, sizes, heap)
        self._placement = self._placements(self._heap["id"][heap], offset)
        left = np.where(self._heap["stop"] == self._events, self._heap["size"], 0)
        #: For each of the state's heaps, what is left of it and its stand-ins at the end.
        self.final_bytes = sum_by(self._like, left, len(self._size))

    def capture(self, tables: Mapping[str, Columns], attrs: Mapping[str, Any]) -> xr.Dataset:
        state = self._state
        moved, times = np.unique(
            column(state, "placement_resource")[self._moved], return_counts=True
        )
        segment, segments = segment_columns(state)
        own: dict[str, Columns] = {
            "event": {"id": np.arange(self._events)},
            "heap": self._heap | {"segment": segments["id"][segment[self._like]]},
            "placement": self._placement,
            "resource": {"stop": self._events, **tables["resource"]},
            "rebind": {"resource": moved, "moves": times},
        }
        # A new row starts as a copy of an old one. With its new id, the result is no selection.
        placements = np.append(np.arange(state.sizes["placement"]), self._moved)
        repeated = state.isel(heap=self._like, placement=placements)
        return derived_capture(repeated, {**tables, **own}, keep=_KEPT, attrs=attrs)

    def segments_and_blockers(
        self, spaces: list[Space], pursued: list[Space], *, rebuilt: bool
    ) -> tuple[Columns, Columns, int]:
        """The tables `segment` and `blocker`, and the bound if resources could be cut up.

        `pursued` are the spaces in which the plan would have released more if it could. In each
        segment, the blockers add up to what `summary` calls idle at the end.
        """
        state, size = self._state, self._size
        segment, occupied = segment_columns(state)[0], occupied_bytes(placed_ranges(state), size)
        table = self._segments(occupied)
        bound, byte_bound = table["final_bytes"].copy(), int(self.final_bytes.sum())
        idle: Counter[tuple[int, str, str]] = Counter()
        in_a_space, wanted = np.zeros(len(size), bool), set(pursued)
        for space in spaces:
            in_a_space[space.heaps] = True
            final, row = int(self.final_bytes[space.heaps].sum()), segment[space.heaps[0]]
            levels = _levels(space, rebuilt)
            bound[row] -= max(final - max(levels.values()), 0)
            byte_bound -= max(final - levels["remainder"], 0)
            levels["strategy" if space in wanted else "goal"] = final
            heights = np.maximum.accumulate([int(occupied[space.heaps].sum()), *levels.values()])
            for reason, step in zip(levels, np.diff(heights.clip(max=final)).tolist(), strict=True):
                idle[row, space.pool.name, reason] += step
        pool, kind = column(state, "heap_pool"), column(state, "heap_kind")
        for heap in np.flatnonzero(~in_a_space & (size > occupied)):
            reason = "committed" if kind[heap] == "committed" else "driver"
            idle[segment[heap], pool[heap], reason] += int(size[heap] - occupied[heap])

        left = [(table["id"][row], *rest, each) for (row, *rest), each in idle.items() if each]
        names = ("segment", "pool", "reason", "bytes")
        blocker: Columns = {name: [row[at] for row in left] for at, name in enumerate(names)}
        return (
            table | {"lower_bound_bytes": bound},
            blocker | {"event": self._events - 1},
            byte_bound,
        )

    def _segments(self, occupied: Integers) -> Columns:
        state = self._state
        segment, known = segment_columns(state)
        count = len(known["id"])
        moved = segment[positions(state, "heap", column(state, "placement_heap")[self._moved])]
        # What else the source said of its memory is no longer so at the end.
        kept = ["id", "name", "kind", "budget"]
        if "segment_peak_heap_bytes" in state:  # of the history that the state was taken from
            kept += ["peak_heap_bytes", "peak_over_budget"]
        return {name: known[name] for name in kept} | {
            "idle_bytes": sum_by(segment, self._size - occupied, count),
            "released_bytes": sum_by(segment, self._size - self.final_bytes, count),
            "final_bytes": sum_by(segment, self.final_bytes, count),
            "copied_bytes": sum_by(moved, column(state, "placement_size")[self._moved], count),
            "move_count": np.bincount(moved, minlength=count),
            "passes": [len(np.unique(self._number[moved == row])) for row in range(count)],
        }

    def _heaps(self, plan: Plan, sizes: Integers, destination: Integers) -> Columns:
        state, old = self._state, len(self._size)
        start, stop = np.full((2, len(self._like)), self._events)
        np.minimum.at(start, destination, 2 * self._number - 1)
        start[:old] = 0
        stop[list(plan.releases)] = [2 * each for each in plan.releases.values()]
        ids = _with_new_ids(state, "heap", len(sizes))
        pools = column(state, "heap_pool")[self._like[old:]]
        keys = [f"{pool}/new {id_}".lstrip("/") for pool, id_ in zip(pools, ids[old:], strict=True)]
        new = {
            "size": sizes,
            "key": keys,
            "name": "",
            "address": UNKNOWN_ADDRESS,
            "estimated": False,
        }
        columns = {"id": ids, "start": start, "stop": stop}
        for name, values in new.items():
            if f"heap_{name}" in state:
                columns[name] = column(state, f"heap_{name}")[self._like]
                columns[name][old:] = values
        return columns

    def _placements(self, heap: Integers, offset: Integers) -> Columns:
        state, number, old = self._state, self._number, self._state.sizes["placement"]
        source = move_sources(self._moved, old)
        stop = np.full(old + len(number), self._events)
        stop[source] = 2 * number
        ids, never = _with_new_ids(state, "placement", len(number)), np.full(old, -1)
        columns = {
            "id": ids,
            "heap": np.append(column(state, "placement_heap"), heap),
            "offset": np.append(column(state, "placement_offset"), offset),
            "start": np.append(np.zeros(old, np.int64), 2 * number - 1),
            "stop": stop,
            "source": np.append(never, ids[source]),
            "copied": np.append(never, 2 * number - 1),
            "adopted": np.append(never, 2 * number),
        }
        if "placement_mapped" in state:
            columns["mapped"] = np.append(column(state, "placement_mapped"), never[self._moved])
        return columns


def move_sources(moved: Integers, old: int) -> Integers:
    """The row that each move leaves, if their destinations follow the `old` placements.

    It is the previous move of the same item, or else `moved`, where the item began.
    """
    source, order = moved.copy(), np.argsort(moved, kind="stable")
    again = moved[order[1:]] == moved[order[:-1]]
    source[order[1:][again]] = old + order[:-1][again]
    return source


def _with_new_ids(state: xr.Dataset, table: str, count: int) -> Integers:
    ids = column(state, table)
    return np.append(ids, ids.max(initial=-1) + 1 + np.arange(count))


def _levels(space: Space, rebuilt: bool) -> dict[str, int]:
    """Climb from the live bytes to the lower bound, and name each step.

    An obstacle is charged with what it adds to the lower bound, so a pinned resource in a heap
    that must stay anyway costs nothing.
    """
    if rebuilt:
        levels = {"remainder": int(space.live.sum())}
    else:
        unhindered = release_options(space, np.zeros(len(space.size), bool))
        levels = {"remainder": unhindered.byte_bound, "sizes": unhindered.lower_bound}
    for code, reason in enumerate(OBSTACLES):
        if (space.obstacle == code).any():
            fixed = space.obstacle <= code
            levels[reason] = (
                rebuilt_bound(space, fixed)
                if rebuilt
                else release_options(space, fixed).lower_bound
            )
    return levels
