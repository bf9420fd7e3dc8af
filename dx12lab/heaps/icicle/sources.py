"""The tree of a Capture's bytes, or of a diff's growth, and what it can and cannot show."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import InputError, check_choice
from dx12lab._units import NOT_RECORDED, counted
from dx12lab.heaps.callers import own_frames
from dx12lab.heaps.cutoffs import growth_notes
from dx12lab.heaps.diff.result import is_growth_known
from dx12lab.heaps.fragmentation import padding_of
from dx12lab.heaps.groups import pools_of, segment_columns, segment_title
from dx12lab.heaps.icicle.tree import Pieces, Tree
from dx12lab.heaps.lists import coverage, holdings, list_totals
from dx12lab.heaps.names import UNNAMED
from dx12lab.heaps.owners import (
    BY_DEFAULT,
    NO_CALLER,
    Grouping,
    unnamed_from,
    with_callers_as_names,
)
from dx12lab.heaps.ranges import heap_bases, is_raw_host, placed_ranges
from dx12lab.heaps.snapshot import snapshot
from dx12lab.heaps.summary import kinds_of, summary_of_state
from dx12lab.heaps.unplaced import NO_MAP, ONLY_REQUESTS, describe_requests, unplaced_requests
from dx12lab.model.checking import checked_capture
from dx12lab.model.rows import (
    Integers,
    column,
    distinct,
    is_list,
    is_recorded,
    live_at,
    only_requests,
    positions,
    select_rows,
    stable_order,
    sum_by,
    texts,
)
from dx12lab.model.stack_text import resource_stacks
from dx12lab.model.validation import kind_of

BY = ("owner", "kind", "pool", "stack")
IDLE, PADDING, ALIASED = "idle space", "padding", "shared by aliases"
Labels = tuple[Integers, NDArray[Any]]


class Source:
    """Bytes by segment, then by two groupings or a call stack, and then by resource."""

    is_diff = False

    def __init__(self, data: xr.Dataset, grouping: Grouping) -> None:
        self.data, self._grouping = data, grouping
        self.had_stacks = "resource_callstack" in data  # a mask takes them away
        self._built: dict[str, tuple[Tree, Callable[[int], list[Pieces]]]] = {}

    @property
    def choices(self) -> list[str]:
        """Those of `BY` that are recorded."""
        has_map = is_recorded(self.data, "map")
        has_stacks = has_map and "resource_callstack" in self.data
        has = (True, has_map, has_map and not is_list(self.data), has_stacks)
        return [by for by, is_known in zip(BY, has, strict=True) if is_known]

    @cached_property
    def names(self) -> NDArray[Any]:
        """Of the resources, for the search. One that has no name shows its caller."""
        return column(with_callers_as_names(self.data, self._grouping), "resource_name")

    def check(self, by: str) -> None:
        check_choice("grouping", by, BY)
        if by not in self.choices:
            raise InputError(
                f"The {by} of each resource is {NOT_RECORDED}",
                source=self.data.attrs.get("source", ""),
                remedy=f"Group by {' or '.join(self.choices)}.",
            )

    def weigh(self, by: str, event: int = 0) -> tuple[Tree, list[Pieces]]:
        self.check(by)
        if by not in self._built:
            tree = Tree()
            self._built[by] = tree, self._build(tree, by)
        tree, pieces = self._built[by]
        return tree, pieces(event)

    def limits(self, event: int = 0) -> list[str]:
        """Sentences about what the tree cannot show."""
        raise NotImplementedError

    def _build(self, tree: Tree, by: str) -> Callable[[int], list[Pieces]]:
        raise NotImplementedError

    def _labels(self, by: str) -> Labels:
        if by == "stack":
            return distinct(resource_stacks(self.data))
        return kinds_of(self.data) if by == "kind" else self._owners

    @cached_property
    def _owners(self) -> Labels:
        return self._grouping.of(self.data)[:2]

    def _groups(self, tree: Tree, by: str, top: Integers, resource: Integers) -> list[Integers]:
        """For rows under `top`, their group, and the node under it that holds their resource."""
        if by == "pool":  # which is `top`
            return [top, tree.add(top, self._owners[0][resource], self._owners[1])]
        codes, names = self._labels(by)
        if by == "stack":
            paths = [own_frames(each)[::-1] or [f"(stack {NOT_RECORDED})"] for each in names]
            return [tree.add_paths(top, codes[resource], paths)] * 2
        group = tree.add(top, codes[resource], names)
        codes, names = self._labels("kind" if by == "owner" else "owner")
        if len(distinct(codes[resource])[1]) == 1:  # a level that would tell nothing
            return [group, group]
        return [group, tree.add(group, codes[resource], names)]

    def _leaves(self, tree: Tree, parent: Integers, resource: Integers) -> Integers:
        return tree.add(
            parent, resource, np.where(self.names == "", UNNAMED, self.names), "resource"
        )

    def _no_stacks(self) -> str:
        return "" if self.had_stacks else f"Call stacks are {NOT_RECORDED}."


class Heaps(Source):
    """A segment is its heap bytes. A byte that several resources hold belongs to none of them."""

    def __init__(self, data: xr.Dataset, grouping: Grouping) -> None:
        super().__init__(data, grouping)
        ranges, padding = placed_ranges(data), padding_of(data)
        base = heap_bases(column(data, "heap_size"))[ranges.heap]
        resource = positions(data, "resource", column(data, "placement_resource"))
        rows = {name: column(data, f"placement_{name}") for name in ("start", "stop")}
        asked = np.minimum(column(data, "placement_size") - padding.clip(0), ranges.size)
        rows |= {"low": base + ranges.start, "high": base + ranges.end, "asked": asked}
        rows |= {"heap": ranges.heap, "resource": resource, "lacks_padding": padding < 0}
        # In order of address, so that no moment has to be sorted to see that nothing overlaps.
        self._rows = select_rows(rows, stable_order(rows["low"]))
        self._is_raw, self._is_unplaced = is_raw_host(data), unplaced_requests(data)

    def limits(self, event: int = 0) -> list[str]:
        lacks = self._rows["lacks_padding"][self._live(event)]
        whose = "" if lacks.all() else f" for {counted(lacks.sum(), 'allocation')}"
        padding = f"Padding is {NOT_RECORDED}{whose}, so it counts as part of each resource."
        aliasing = f"Aliasing is {NOT_RECORDED}." * (not is_recorded(self.data, "aliasing"))
        sentences = [padding * bool(lacks.any()), aliasing, self._no_stacks()]
        if (unplaced := self._is_unplaced & live_at(self.data, "resource", event)).any():
            sentences.append(f"{describe_requests(self.data, unplaced)} had no place.")
        return sentences

    def _live(self, event: int) -> Any:
        is_live = (self._rows["start"] <= event) & (event < self._rows["stop"])
        return slice(None) if is_live.all() else np.flatnonzero(is_live)

    def _build(self, tree: Tree, by: str) -> Callable[[int], list[Pieces]]:
        data, rows = self.data, self._rows
        segment, segments = segment_columns(data)
        top = _segment_nodes(tree, segments["name"], segments["kind"])[segment]
        if by == "pool":
            pools = pools_of(data, segment)
            top = tree.add(top, pools.of_row, pools.name)
        group, inner = self._groups(tree, by, top[rows["heap"]], rows["resource"])
        leaf = self._leaves(tree, inner, rows["resource"])
        padding, aliased = (
            tree.add_one(group, PADDING, "padding"),
            tree.add_one(top, ALIASED, "aliased"),
        )
        free = (IDLE, "idle") if is_recorded(data, "idle") else ("idle or not selected", "rest")
        idle = tree.add_one(top, *free)

        def pieces(event: int) -> list[Pieces]:
            live = self._live(event)
            low, high, asked, heap, resource = (
                rows[name][live] for name in ("low", "high", "asked", "heap", "resource")
            )
            own = new = high - low
            shared = []
            if (low[1:] < high[:-1]).any():
                new = (high - np.maximum(low, np.append(0, np.maximum.accumulate(high)[:-1]))).clip(
                    0
                )
                asked, own = _unshared(low, high, asked, self._is_raw[resource])
                shares = own < high - low
                shared = [
                    Pieces(aliased, sum_by(heap, new - own, len(top))),
                    Pieces(aliased[heap[shares]], own[shares] * 0, resource[shares]),
                ]
            size = column(data, "heap_size") * live_at(data, "heap", event)
            padded = np.flatnonzero(own > asked)
            return [
                Pieces(leaf[live], asked, resource),
                Pieces(padding[live][padded], (own - asked)[padded], resource[padded]),
                Pieces(idle, size - sum_by(heap, new, len(top))),
                *shared,
            ]

        return pieces


class Totals(Source):
    """A dump without a map."""

    def limits(self, event: int = 0) -> list[str]:
        return [NO_MAP]

    def _build(self, tree: Tree, by: str) -> Callable[[int], list[Pieces]]:
        segments = segment_columns(self.data)[1]
        top = _segment_nodes(tree, segments["name"], segments["kind"])
        nodes = [tree.add_one(top, *each) for each in (("allocated", "group"), (IDLE, "idle"))]
        unknown = tree.add_one(top, f"use {NOT_RECORDED}", "rest")

        def pieces(event: int) -> list[Pieces]:
            totals = summary_of_state(snapshot(self.data, event), BY_DEFAULT)
            held, allocated, idle = (
                column(totals, f"segment_{name}_bytes") for name in ("heap", "allocation", "idle")
            )
            sizes = [allocated.clip(0), idle.clip(0)]
            rest = np.where(held < 0, 0, held - sum(sizes))
            return [*map(Pieces, nodes, sizes), Pieces(unknown, rest)]

        return pieces


class Listed(Source):
    """A segment is the allocated bytes of a list of resources."""

    def limits(self, event: int = 0) -> list[str]:
        lacks = f"Heaps, idle space, padding and call stacks are {NOT_RECORDED}."
        return [coverage(self.data), lacks]

    def _build(self, tree: Tree, by: str) -> Callable[[int], list[Pieces]]:
        data, held = self.data, holdings(self.data)
        top = _segment_nodes(tree, column(data, "segment_name"), column(data, "segment_kind"))
        is_row = held.resource >= 0
        resource = held.resource[is_row]
        inner = self._groups(tree, by, top[held.segment[is_row]], resource)[1]
        rest = tree.add(top[held.segment[~is_row]], *distinct(held.name[~is_row]), "rest")
        excess = tree.add_one(top, "only reserved, in rows that are not named", "rest")
        pieces = [
            Pieces(self._leaves(tree, inner, resource), held.size[is_row], resource),
            Pieces(rest, held.size[~is_row]),
            Pieces(excess, -list_totals(data)["excess_bytes"]),
        ]
        return lambda _: pieces


class Growth(Source):
    """A segment is its growth, and a part's width is what grew plus what shrank."""

    is_diff = True

    @cached_property
    def names(self) -> NDArray[Any]:
        names, owners = (column(self.data, f"resource_{n}") for n in ("name", "owner_name"))
        if "resource_callstack" not in self.data:
            return names
        has_caller = (names == "") & (owners != UNNAMED) & (owners != NO_CALLER)
        return np.where(has_caller, unnamed_from(owners), names)

    def limits(self, event: int = 0) -> list[str]:
        if not is_growth_known(self.data) or self.data["only_requests"]:
            return ["Nothing is drawn, since the growth is not known."]
        if not is_recorded(self.data, "map"):
            return []
        if is_list(self.data):
            lacks = f"Heaps, idle space, padding and call stacks are {NOT_RECORDED}."
            return [*growth_notes(self.data), lacks]
        return ["In a diff, padding counts as part of each resource.", self._no_stacks()]

    @cached_property
    def _owners(self) -> Labels:
        return distinct(column(self.data, "resource_owner_name"))

    def _labels(self, by: str) -> Labels:
        return self._owners if by == "owner" else distinct(column(self.data, _OF_DIFFS[by]))

    def _build(self, tree: Tree, by: str) -> Callable[[int], list[Pieces]]:
        data = self.data
        segments = _segment_nodes(tree, column(data, "segment_name"), column(data, "segment_kind"))
        resource, segment, pool, growth = self._changes()
        top = tree.add(segments[segment], *distinct(pool)) if by == "pool" else segments[segment]
        group, inner = self._groups(tree, by, top, resource)
        # A resource that only moved has two rows, which cancel.
        row, leaves = distinct(self._leaves(tree, inner, resource))
        whose = np.zeros(len(leaves), np.int64)
        whose[row] = resource
        pieces = [Pieces(leaves, sum_by(row, growth, len(leaves)), whose)]
        if is_list(data) and by == "owner":
            owner = positions(data, "owner", column(data, "resource_owner")[resource])
            more = column(data, "owner_growth") - sum_by(owner, growth, data.sizes["owner"])
            first = np.unique(owner, return_index=True)[1]
            nodes = tree.add_one(group[first], _UNSURE, "rest")
            pieces.append(Pieces(nodes, more[owner[first]]))
            segment, growth = np.append(segment, segment[first]), np.append(growth, pieces[-1].size)
        rest = column(data, "segment_growth") - sum_by(segment, growth, len(segments))
        for at in np.flatnonzero(column(data, "part_owner") == ""):
            name, size, where = (
                column(data, f"part_{n}")[at] for n in ("name", "growth", "segment")
            )
            where = positions(data, "segment", [where])
            role = {IDLE: "idle", "aliasing": "aliased"}.get(name, "rest")
            pieces.append(Pieces(tree.add_one(segments[where], name, role), np.array([size])))
            rest[where] -= size
        pieces.append(Pieces(tree.add_one(segments, _UNSURE, "rest"), rest))
        return lambda _: pieces

    def _changes(self) -> tuple[Integers, Integers, NDArray[Any], Integers]:
        """Rows of a resource, a segment, a pool and growth."""
        data = self.data
        if is_list(data):
            owner = positions(data, "owner", column(data, "resource_owner"))
            segment = positions(data, "segment", column(data, "owner_segment"))[owner]
            return np.arange(len(owner)), segment, texts([]), column(data, "resource_growth")
        resource, heap = (
            positions(data, table, column(data, f"placement_{table}"))
            for table in ("resource", "heap")
        )
        pools, size = (
            pools_of(data, np.zeros(data.sizes["heap"], np.int64)),
            column(data, "placement_size"),
        )
        segment = positions(data, "segment", column(data, "heap_segment"))[heap]
        growth = np.where(column(data, "placement_side") == "after", size, -size)
        return resource, segment, pools.name[pools.of_row[heap]], growth


_OF_DIFFS = {"kind": "resource_kind", "stack": "resource_callstack"}
_UNSURE = "not certain for any one resource"


def source_of(data: Any, grouping: Grouping = BY_DEFAULT) -> Source:
    """Of a Capture or a result of `diff`."""
    if kind_of(data) == "diff":
        return Growth(data, grouping)
    capture = checked_capture(data)
    if is_list(capture):
        return Listed(capture, grouping)
    if only_requests(capture):
        raise InputError(ONLY_REQUESTS, source=capture.attrs.get("source", ""))
    return (Heaps if is_recorded(capture, "map") else Totals)(capture, grouping)


def _segment_nodes(tree: Tree, names: NDArray[Any], kinds: NDArray[Any]) -> Integers:
    titles = texts(list(map(segment_title, names, kinds)))
    return tree.add(0, np.arange(len(titles)), titles, "segment")


def _unshared(low: Integers, high: Integers, asked: Integers, is_raw: Any) -> list[Integers]:
    """Of each range's first `asked` bytes, and of all of it, those under no other range.

    Raw memory gives way to the resources that are made in it.
    """

    def alone(rows: Any) -> list[Integers]:
        edges = np.concatenate([low[rows], high[rows], [0]])
        order = np.argsort(edges, kind="stable")
        steps = np.repeat([1, -1, 0], [len(edges) // 2, len(edges) // 2, 1])
        edges, is_single = edges[order], np.cumsum(steps[order]) == 1
        before = np.append(0, np.cumsum(np.diff(edges) * is_single[:-1]))

        def up_to(address: Integers) -> Integers:
            at = np.searchsorted(edges, address, side="right") - 1
            return before[at] + (address - edges[at]) * is_single[at]

        return [up_to(end) - up_to(low) for end in (low + asked, high)]

    among_all = alone(slice(None))
    if not is_raw.any():
        return among_all
    return [np.where(is_raw, *pair) for pair in zip(among_all, alone(~is_raw), strict=True)]
