"""What changed between two states."""

from typing import Any

import numpy as np
import xarray as xr

from dx12lab.capture.matching import MATCHED_BY, Pairs, latest_placement, match_states
from dx12lab.heaps.callers import Callers
from dx12lab.heaps.diff.by_caller import changed_places, named_by_caller
from dx12lab.heaps.diff.lists import diff_lists
from dx12lab.heaps.diff.result import DIFF, PLACED_CHANGES, SIDES, TOTALS, diff_verdict
from dx12lab.heaps.diff.segments import comparison_table, pair_segments
from dx12lab.heaps.groups import Groups, group_by, group_columns, segment_labels
from dx12lab.heaps.moments import describe_event, describe_snapshot, moment_sentence
from dx12lab.heaps.names import Owners, Patterns, heap_labels
from dx12lab.heaps.owners import BY_DEFAULT, Grouping
from dx12lab.heaps.peaks import STATED, live_bytes
from dx12lab.heaps.ranges import occupied_bytes, placed_ranges
from dx12lab.heaps.snapshot import Moment, find_event, snapshot
from dx12lab.heaps.unplaced import with_unplaced_noticed
from dx12lab.model.checking import checked_capture, select
from dx12lab.model.notices import notice_attrs, result_attrs
from dx12lab.model.rows import (
    Columns,
    Integers,
    column,
    is_list,
    is_recorded,
    only_requests,
    positions,
    select_rows,
    sum_by,
    take,
    texts,
)
from dx12lab.model.schema import UNKNOWN_ADDRESS
from dx12lab.model.stack_text import resource_stacks

_PLACEMENT_FIELDS = ("side", "resource", "heap", "offset", "size")


def diff(
    before: xr.Dataset,
    after: xr.Dataset,
    *,
    owners: Owners | None = None,
    group_by: str = "auto",
    skip: Patterns = (),
) -> xr.Dataset:
    """What was added, removed, resized, renamed and moved, and what that did to the heaps.

    Histories are compared at their peaks, at markers of the same name and where they settle.
    The table `comparison` lists these, and the other tables describe the worst. To compare
    other moments, pass snapshots. In each segment, the `part` table sums exactly to the growth
    in heap bytes. Owners and segments have the labels that `summary` gives them.

    Markers are compared visit against visit, and further visits against the earlier run's
    highest; a marker of every frame counts at its highest. A single state meets a history at the
    marker or peak that it was taken at, and a plain dump meets both the peak and where the
    history settles. If either side is a dump without a map, only totals are compared.

    If either is a list of resources, placed bytes are compared. Where it has only its largest
    rows, one that comes or goes has "entered" or "left" it, and counts as unlisted unless it is
    too large to have been left out.

    `resource_matched_by` says how each pair was found. Within one log or simulation, it is by
    "id". Otherwise the first of these applies: one unique "key" (CustomData, or a log's id) with
    equal name, kind and size; a unique "name" and kind; equal name, kind and size in the same
    "place"; "ambiguous" look-alikes; and last, since pointers coincide between runs, a unique key
    and kind with equal size or name. Keys that are serial numbers start again in each run, so they
    pair only equal names. Heaps are paired by key or name, with equal size.
    The caller stands in for a name that is missing.

    Args:
        owners, group_by, skip: As in `summary`. Callers are compared by function, not by line.

    >>> changes = dx12lab.diff(dx12lab.example("build_before"), dx12lab.example("build_after"))
    >>> int(changes["owner_growth"].sel(owner="Shadows")) >> 20
    144
    """
    return diff_moments(before, after, grouping=Grouping(owners, group_by, skip))


def diff_moments(
    before: xr.Dataset,
    after: xr.Dataset,
    moments: tuple[Moment | None, Moment | None] = (None, None),
    *,
    grouping: Grouping = BY_DEFAULT,
) -> xr.Dataset:
    """`diff` at chosen moments, for commands and widgets; it keeps the peaks of the histories.

    A word that is given for one side stands for the other too, if that has such a moment.
    """
    sides = [
        _Side(name, capture, moment, other)
        for name, capture, moment, other in zip(
            SIDES, (before, after), moments, moments[::-1], strict=True
        )
    ]
    captures = [side.capture for side in sides]
    if any(map(is_list, captures)) and not any(map(only_requests, captures)):
        grouping.callers(*captures)  # a list has none to group by
        return diff_lists(*(snapshot(each, "peak") for each in captures), owners=grouping.owners)
    segments = pair_segments(*captures)
    comparison = comparison_table(captures, segments)
    for side, rows in zip(sides, segments.rows, strict=True):
        side.show(int(comparison[f"event_{side.name}"][0]), rows)
        comparison[f"event_{side.name}"] += side.first_event
    lacking = [w for w in ("map", "idle", "rest") if not all(is_recorded(c, w) for c in captures)]
    variables, segment = _totals(sides), _segments(sides, segments.columns)
    tables = _tables(sides, segment, grouping, lacking)
    if any(capture.sizes["event"] > 1 for capture in captures):
        tables["comparison"] = comparison
    guesses = int((tables["resource"]["matched_by"] == "ambiguous").sum())
    result = DIFF.build(
        tables,
        variables={
            **variables,
            **{f"snapshot_of_{s.name}": s.capture.attrs.get("snapshot_of") for s in sides},
            "ambiguous_matches": guesses,
            "only_requests": sum(map(only_requests, captures)),
        },
        attrs={
            **{side.name: side.title for side in sides},
            "not_recorded": " ".join(lacking) or None,
            "ambiguous_matches": guesses,
            "simulated": _simulated(sides),
        },
    )
    sentences = [diff_verdict(result)]
    sentences += [
        f"{side.name.capitalize()}: {moment}"
        for side in sides
        if (moment := moment_sentence(side.capture))
    ]
    verdict, own = " ".join(sentences), xr.Dataset(attrs=notice_attrs(segments.notices))
    if before is after:  # so that no notice is given twice
        attrs = result_attrs(verdict, own, captures[0])
    else:
        attrs = result_attrs(verdict, own, before=captures[0], after=captures[1])
    # As coordinates, the booleans stay out of arithmetic between whole results.
    return result.set_coords(["resource_renamed", "resource_moved"]).assign_attrs(attrs)


class _Side:
    """One of the two Captures, the `state` that is shown, and the rows that its rows became."""

    def __init__(
        self, name: str, capture: xr.Dataset, moment: Moment | None, other: Moment | None
    ) -> None:
        self.name = name
        self._whole = self.capture = whole = with_unplaced_noticed(checked_capture(capture))
        words = ("peak", "last", *column(whole, "marker_name"))
        if moment is None and isinstance(other, str) and other in words:
            moment = other
        self.peak = int(live_bytes(whole, "heap").max()) if whole.sizes["event"] > 1 else -1
        self.first_event = 0
        if moment is not None:
            self.first_event = find_event(whole, moment)
            self.capture = snapshot(whole, self.first_event)
        self.row: dict[str, Integers] = {}

    def show(self, event: int, segment_rows: Integers) -> None:
        self.state, whole = snapshot(self.capture, event), self._whole
        self.row["segment"] = segment_rows
        words = [str(whole.attrs.get("source", ""))]
        if "snapshot_of" in whole.attrs:
            words.append(describe_snapshot(whole))
        elif "snapshot_of" in self.state.attrs:
            words.append(describe_event(whole, self.first_event + event))
        self.title = " at ".join(filter(None, words))
        self._measure()

    def __getitem__(self, name: str) -> Any:
        return column(self.state, name)

    def forget_map(self) -> None:
        self.state = select(self.state, heap=[], resource=[], placement=[])
        self._measure()

    def refers(self, name: str, table: str) -> Integers:
        """A column of ids as rows of the result."""
        return take(self.row[table], positions(self.state, table, self[name]))

    def spread(self, table: str, values: Any, count: int, missing: Any) -> Any:
        """Values for its own rows, laid out on the result's."""
        spread = np.full(count, missing, np.asarray(values).dtype)
        spread[self.row[table]] = values
        return spread

    def _measure(self) -> None:
        ranges = placed_ranges(self.state)
        # Heaps that are in no segment take the last row, which `segment_columns` adds for them.
        segment = positions(self.state, "segment", self["heap_segment"])
        self.segment_of_heap, self.heap_of_placement = self.row["segment"][segment], ranges.heap
        self.resource_of_placement = positions(self.state, "resource", self["placement_resource"])
        self.occupied = occupied_bytes(ranges, self["heap_size"])
        self.placed = sum_by(ranges.heap, self["placement_size"], self.state.sizes["heap"])


def _simulated(sides: list[_Side]) -> str | None:
    notes = {side.name.capitalize(): side.state.attrs.get("simulated") for side in sides}
    if notes["Before"] == notes["After"]:
        return notes["After"]
    return " ".join(f"{name}: {note}" for name, note in notes.items() if note)


def _tables(
    sides: list[_Side], segment: Columns, grouping: Grouping, lacking: list[str]
) -> dict[str, Columns]:
    if "map" in lacking:
        for side in sides:
            side.forget_map()
    states = [side.state for side in sides]
    callers = grouping.callers(*states)
    matches = match_states(*map(named_by_caller, states, callers))
    heap = _heaps(sides, matches.heaps, segment["id"])
    resource = _resources(sides, matches.resources)
    placement = _placements(sides)
    count, known, latest = len(resource["name"]), [each for each in callers if each], None
    if known:
        latest = Callers(
            *(_latest(sides, "resource", list(both), count) for both in zip(*known, strict=True))
        )
    if any("callstack" in state.dims for state in states):
        resource["callstack"] = _latest(
            sides, "resource", list(map(resource_stacks, states)), count
        )
    codes, names, place = grouping.assign(resource.pop("last_name"), latest)
    groups = group_by(placement["segment"], codes[placement["resource"]], names)
    owner, resource["owner"] = _owners(groups, segment, resource["change"], placement)
    resource["owner_name"] = names[codes]
    if place is not None:
        own = np.concatenate(
            [
                each.place[side.resource_of_placement]
                for side, each in zip(sides, known, strict=True)
            ]
        )
        own[place[placement["resource"]] == ""] = ""
        owner["place"] = changed_places(groups, placement, own, owner["growth"])
    return {
        "resource": resource,
        "heap": heap,
        "placement": {field: placement[field] for field in _PLACEMENT_FIELDS},
        "owner": select_rows(owner, np.lexsort((-owner["bytes_after"], -abs(owner["growth"])))),
        "segment": segment,
        "part": _parts(sides, segment, groups, owner, lacking),
    }


def _totals(sides: list[_Side]) -> Columns:
    figures: Columns = {}
    for side in sides:
        heaps, placed = (int(live_bytes(side.state, table)[0]) for table in ("heap", "placement"))
        occupied = int(side.occupied.sum()) if is_recorded(side.state, "map") else placed
        reserved = int(side["resource_size"][side["resource_reserved"]].clip(0).sum())
        seen = is_recorded(side.state, "aliasing") or placed > occupied
        idle = heaps - occupied if is_recorded(side.state, "idle") else -1
        values = (heaps, placed, idle, placed - occupied if seen else -1)
        for total, value in zip(TOTALS, (*values, heaps + reserved, side.peak), strict=True):
            figures[f"total_{total}_{side.name}"] = value
    for total in TOTALS:
        old, new = (figures[f"total_{total}_{name}"] for name in SIDES)
        if min(old, new) >= 0:
            figures[f"total_{total}_growth"] = new - old
    return figures


def _segments(sides: list[_Side], paired: Columns) -> Columns:
    count, columns = len(paired["name"]), segment_labels(paired)
    for side in sides:
        rows = side.row["segment"][: side.state.sizes["segment"]]
        for figure in ("budget", "peak_heap_bytes"):
            columns[f"{figure}_{side.name}"] = values = np.full(count, -1)
            if f"segment_{figure}" in side.state:  # it is not known of segments that were merged
                values[rows] = np.where(np.bincount(rows)[rows] == 1, side[f"segment_{figure}"], -1)
        figures = [(side.segment_of_heap, side["heap_size"]), (side.segment_of_heap, side.placed)]
        if not is_recorded(side.state, "map"):
            figures = [(rows, side[f"segment_{figure}"].clip(0)) for figure in STATED.values()]
        for figure, (groups, sizes) in zip(("heap_bytes", "placed_bytes"), figures, strict=True):
            columns[f"{figure}_{side.name}"] = sum_by(groups, sizes, count)
    return columns | {"growth": columns["heap_bytes_after"] - columns["heap_bytes_before"]}


def _join(sides: list[_Side], table: str, pairs: Pairs) -> Columns:
    """Number the earlier rows, and then the later ones that have no partner."""
    old, unpaired = len(pairs.later), pairs.earlier < 0
    count = old + int(unpaired.sum())
    sides[0].row[table] = np.arange(old)
    sides[1].row[table] = np.where(unpaired, old + np.cumsum(unpaired) - 1, pairs.earlier)
    rule = sides[1].spread(table, pairs.rule, count, 0)
    columns = {"matched_by": np.array(MATCHED_BY, object)[rule]}
    for side in sides:
        columns[f"id_{side.name}"] = side.spread(table, side[table], count, -1)
    return columns


def _latest(sides: list[_Side], table: str, values: list[Any], count: int) -> Any:
    """A field as the later side has it, or else the earlier."""
    latest = np.empty(count, values[0].dtype)
    for side, own in zip(sides, values, strict=True):
        latest[side.row[table]] = own
    return latest


def _heaps(sides: list[_Side], pairs: Pairs, segments: Any) -> Columns:
    columns = _join(sides, "heap", pairs)
    count = len(columns["matched_by"])
    fields = {
        field: [side[f"heap_{field}"] for side in sides]
        for field in ("size", "kind", "type", "pool", "key")
    }
    fields["name"] = [heap_labels(side.state) for side in sides]
    fields["segment"] = [segments[side.segment_of_heap] for side in sides]
    columns |= {field: _latest(sides, "heap", values, count) for field, values in fields.items()}
    # Guessed sizes may differ, and the heap must hold the placements of both sides.
    np.maximum.at(columns["size"], sides[0].row["heap"], sides[0]["heap_size"])
    for side in sides:
        columns[f"occupied_{side.name}"] = side.spread("heap", side.occupied, count, 0)
        address = side["heap_address"]
        columns[f"address_{side.name}"] = side.spread("heap", address, count, UNKNOWN_ADDRESS)
    absent = [columns[f"id_{name}"] < 0 for name in SIDES]
    return columns | {"change": np.select(absent, ["created", "freed"], "kept")}


def _resources(sides: list[_Side], pairs: Pairs) -> Columns:
    columns = _join(sides, "resource", pairs)
    count = len(columns["matched_by"])
    placed = []
    for side in sides:
        for field, (values, missing) in _places(side).items():
            columns[f"{field}_{side.name}"] = side.spread("resource", values, count, missing)
        holder = side.refers("placement_resource", "resource")
        placed.append(sum_by(holder, side["placement_size"], count))

    def latest(field: str) -> Any:
        return _latest(sides, "resource", [side[f"resource_{field}"] for side in sides], count)

    then = [side.state.get("resource_name_then", side.state["resource_name"]) for side in sides]
    names = [name.values for name in then]
    columns["name"] = _latest(sides, "resource", names, count)
    columns["name_before"] = sides[0].spread("resource", names[0], count, "")
    columns["kind"], columns["growth"] = latest("kind"), placed[1] - placed[0]

    def differs(field: str) -> Any:
        return paired & (columns[f"{field}_before"] != columns[f"{field}_after"])

    added, removed = (columns[f"id_{name}"] < 0 for name in SIDES)
    paired, reserved = ~added & ~removed, latest("reserved")
    columns["renamed"] = paired & (columns["name"] != columns["name_before"])
    columns["moved"] = (differs("heap") | differs("offset")) & ~reserved
    grew = columns["growth"] != 0
    # With a move under way, a resource holds two places, and so grows at the same size.
    tests = (added, removed, differs("size"), reserved & grew, columns["renamed"])
    change = np.select([*tests, columns["moved"] | grew], list(range(1, len(PLACED_CHANGES))), 0)
    columns["change"] = np.array(PLACED_CHANGES, object)[change]
    columns["last_name"] = latest("name")

    weight = np.maximum(*placed) * (change > 0)
    order = np.lexsort((-weight, change == 0, -np.abs(columns["growth"])))
    for side in sides:
        side.row["resource"] = np.argsort(order)[side.row["resource"]]
    return select_rows(columns, order)


def _places(side: _Side) -> dict[str, tuple[Any, Any]]:
    """Each resource's size and place, with what stands for them on a side that lacks it."""
    at = np.where(side["resource_reserved"], -1, latest_placement(side.state))
    heap, offset = take(side.heap_of_placement, at), take(side["placement_offset"], at)
    base = take(side["heap_address"], heap, UNKNOWN_ADDRESS)
    address = np.where(base == UNKNOWN_ADDRESS, base, base + offset.astype(np.uint64))
    return {
        "size": (side["resource_size"], 0),
        "heap": (take(side.row["heap"], heap), -1),
        "offset": (offset, -1),
        "address": (address, UNKNOWN_ADDRESS),
    }


def _placements(sides: list[_Side]) -> Columns:
    halves = [
        {
            "side": np.full(side.state.sizes["placement"], side.name, object),
            "segment": side.segment_of_heap[side.heap_of_placement],
            **{table: side.refers(f"placement_{table}", table) for table in ("resource", "heap")},
            **{field: side[f"placement_{field}"] for field in ("offset", "size")},
        }
        for side in sides
    ]
    return {name: np.concatenate([half[name] for half in halves]) for name in halves[0]}


def _owners(
    groups: Groups, segment: Columns, change: Any, placement: Columns
) -> tuple[Columns, Any]:
    """The table for these groups of placements, and the label of each resource's last group."""
    columns = group_columns(groups, segment)
    for name in SIDES:
        sizes = np.where(placement["side"] == name, placement["size"], 0)
        columns[f"bytes_{name}"] = sum_by(groups.of_row, sizes, groups.size)
    columns["growth"] = columns["bytes_after"] - columns["bytes_before"]
    of_resource = np.full(len(change), -1)
    of_resource[placement["resource"]] = groups.of_row
    columns |= {
        name: sum_by(of_resource, change == name, groups.size) for name in PLACED_CHANGES[1:]
    }
    return columns, take(columns["id"], of_resource, "")


def _parts(
    sides: list[_Side], segment: Columns, owners: Groups, owner: Columns, lacking: list[str]
) -> Columns:
    """Heap bytes are placed bytes, less those that alias, plus idle space."""
    count = len(segment["id"])
    old, new = (sum_by(side.segment_of_heap, side.occupied - side.placed, count) for side in sides)
    placed = segment["placed_bytes_after"] - segment["placed_bytes_before"]
    idle = "idle or not selected" if "idle" in lacking else "idle space"
    others = {idle: segment["growth"] - placed - (new - old), "aliasing": new - old}
    if "map" in lacking:
        others["allocations"] = placed
    rows = np.concatenate([owners.segment, np.tile(np.arange(count), len(others))])
    names = np.concatenate([owners.name, np.repeat(texts(others), count)])
    columns = group_columns(Groups(np.arange(len(rows)), rows, names), segment)
    columns["growth"] = growth = np.concatenate([owner["growth"], *others.values()])
    is_owner = np.arange(len(rows)) < owners.size
    columns["owner"] = np.where(is_owner, columns["id"], "")
    order = np.lexsort((-np.abs(growth), ~is_owner, rows))
    return select_rows(columns, order[growth[order] != 0])
