"""What changed between two lists of resources, or between a list and a Capture with heaps.

Only allocated bytes are compared. A list may have just some of its resources, so a row that one
side lacks has been added or removed only if that side would have listed it.
"""

from typing import Any

import numpy as np
import xarray as xr

from dx12lab.capture.lists import build_list
from dx12lab.capture.matching import MATCHED_BY, Pairs, joint, latest_placement
from dx12lab.heaps.cutoffs import cutoff_of, growth_range, owner_growth
from dx12lab.heaps.diff.result import CHANGES, DIFF, SIDES, are_defined_differently, diff_verdict
from dx12lab.heaps.diff.segments import pair_segments
from dx12lab.heaps.groups import group_by, group_columns, segment_columns, segment_labels
from dx12lab.heaps.lists import (
    RESERVED,
    UNLISTED,
    holdings,
    is_complete,
    list_owners,
    list_totals,
    optional,
)
from dx12lab.heaps.moments import moment_sentence
from dx12lab.heaps.names import Owners
from dx12lab.model.notices import notice_attrs, result_attrs
from dx12lab.model.rows import (
    Columns,
    Integers,
    column,
    distinct,
    is_list,
    is_recorded,
    positions,
    select_rows,
    sum_by,
    take,
    texts,
)


def diff_lists(before: xr.Dataset, after: xr.Dataset, *, owners: Owners | None) -> xr.Dataset:
    """`diff` of two single states, of which at least one is a list."""
    lists = [state if is_list(state) else _as_list(state) for state in (before, after)]
    segments = pair_segments(*lists)
    sides = [_Side(*each) for each in zip(lists, segments.rows, strict=True)]
    resource, memory = _resources(*sides)
    codes, names = list_owners(resource["name"], resource.pop("stated_owner"), owners)
    resource["owner_name"] = names[codes]
    segment = segment_labels(segments.columns)
    owner = _owners(sides, resource, memory, segment)
    variables: Columns = {"ambiguous_matches": 0, "only_requests": 0}
    for name, side in zip(SIDES, sides, strict=True):
        total = list_totals(side.capture)["allocation_bytes"]
        segment[f"placed_bytes_{name}"] = sum_by(side.segments, total, len(segment["id"]))
        variables |= {f"total_placed_bytes_{name}": total.sum(), f"listed_{name}": side.listed}
    segment["growth"] = segment["placed_bytes_after"] - segment["placed_bytes_before"]
    variables["total_placed_bytes_growth"] = segment["growth"].sum()
    variables["complete_sides"] = sum(map(is_complete, lists))
    # Rows that are only partly memory may be too large, so the parts could not sum to the growth.
    variables["inexact_rows"] = any(list_totals(each)["excess_bytes"].any() for each in lists)
    order = np.lexsort((resource["change"] == "unchanged", -np.abs(resource["growth"])))
    if are_defined_differently(sides[0].listed, sides[1].listed, variables["complete_sides"]):
        del variables["total_placed_bytes_growth"]
        for rows in (resource, owner, segment):
            rows["growth"] = np.zeros_like(rows["growth"])
            rows["least_growth"] = rows["most_growth"] = np.full(len(rows["growth"]), np.nan)
    part = {name: owner[name] for name in ("id", "name", "segment", "growth")}
    part["owner"] = np.where(np.isin(owner["name"], (UNLISTED, RESERVED)), "", owner["id"])
    result = DIFF.build(
        {
            "resource": select_rows(resource, order),
            "owner": owner,
            "segment": segment,
            "part": select_rows(part, part["growth"] != 0),
        },
        variables=variables,
        attrs={name: s.attrs.get("source", "") for name, s in zip(SIDES, lists, strict=True)}
        | {"not_recorded": "places", "ambiguous_matches": 0},
    )
    sentences = [diff_verdict(result)]
    for name, state in zip(SIDES, (before, after), strict=True):
        if not is_list(state):
            sentences.append(f"{name.capitalize()} is no list, so the two may count differently.")
            sentences.append(moment_sentence(state))
    own = xr.Dataset(attrs=notice_attrs(segments.notices))
    attrs = result_attrs(" ".join(filter(None, sentences)), own, before=before, after=after)
    return result.set_coords(["resource_renamed", "resource_moved"]).assign_attrs(attrs)


def _as_list(state: xr.Dataset) -> xr.Dataset:
    """A state with heaps, as the list of what is placed in them."""
    heap_segment, segments = segment_columns(state)
    holder = positions(state, "resource", column(state, "placement_resource"))
    heap = take(positions(state, "heap", column(state, "placement_heap")), latest_placement(state))
    resource = {name: column(state, f"resource_{name}") for name in ("name", "kind")} | {
        "id": column(state, "resource"),
        "size": sum_by(holder, column(state, "placement_size"), state.sizes["resource"]),
        "segment": take(heap_segment, heap),
    }
    segment: Columns = {name: segments[name] for name in ("name", "kind")}
    if not is_recorded(state, "map"):
        segment |= {
            "listed": "some",
            "stated_allocation_bytes": segments["stated_allocation_bytes"],
        }
    return build_list(select_rows(resource, heap >= 0), segment, source=state.attrs.get("source"))


class _Side:
    """A list's rows that are not transient, largest first, and its memory that is in no row."""

    def __init__(self, capture: xr.Dataset, segments: Integers) -> None:
        self.capture, self.segments, self.cutoff = capture, segments, cutoff_of(capture)
        self.listed = next(iter(optional(capture, "segment_listed")), "all")
        pieces = holdings(capture)
        columns = {"name": pieces.name, "memory": pieces.size, "segment": segments[pieces.segment]}
        self.rest = select_rows(columns, pieces.resource < 0)
        rows, at = select_rows(columns, pieces.resource >= 0), pieces.resource[pieces.resource >= 0]
        rows |= {n: optional(capture, f"resource_{n}")[at] for n in ("size", "kind", "owner")}
        rows["owner"][rows["owner"] == rows["name"]] = ""
        rows["id"] = column(capture, "resource")[at]
        self.rows = select_rows(rows, np.argsort(-rows["size"], kind="stable"))

    def lists_all_of(self, other: "_Side") -> bool:
        """Whether every row of `other` would be in this list, if it existed."""
        is_by_kind = self.listed not in ("largest", "some")
        return self.listed == "all" or (is_by_kind and other.listed in (self.listed, "textures"))

    def bounds_rows_of(self, other: "_Side") -> bool:
        """Whether a row of `other` that this list lacks is gone, or else within its cut-off."""
        return self.listed == "largest" or self.lists_all_of(other)


def _pairs(old: Columns, new: Columns) -> Pairs:
    """Rows of one name are interchangeable, so equal sizes pair first, and then the largest."""
    both = {field: np.concatenate([old[field], new[field]]) for field in old}
    name, owner, size, segment = (
        distinct(both[n])[0] for n in ("name", "owner", "size", "segment")
    )
    pairs, same = Pairs(len(old["name"]), len(new["name"])), joint(name, owner, segment)
    pairs.pair_in_order(joint(same, size), "name")
    pairs.pair_in_order(np.where(both["name"] + both["owner"] == "", -1, same), "name")
    return pairs


def _resources(old: _Side, new: _Side) -> tuple[Columns, list[Integers]]:
    """The table, and on each side the memory of each row that can be compared."""
    pairs = _pairs(old.rows, new.rows)
    added = np.flatnonzero(pairs.earlier < 0)
    earlier = np.append(np.arange(len(pairs.later)), np.full(len(added), -1))
    later = np.append(pairs.later, added)

    def latest(field: str) -> Any:
        both = np.concatenate([old.rows[field], new.rows[field]])
        return both[np.where(later < 0, earlier, len(pairs.later) + later)]

    columns = {field: latest(field) for field in ("name", "kind", "segment")}
    columns |= {"stated_owner": latest("owner"), "name_before": take(old.rows["name"], earlier, "")}
    is_pair, memory = (earlier >= 0) & (later >= 0), []
    for name, side, other, at in (("before", old, new, earlier), ("after", new, old, later)):
        columns[f"id_{name}"] = take(side.rows["id"], at)
        size = take(side.rows["memory"], at, 0)
        columns[f"size_{name}"] = np.where((at >= 0) | side.lists_all_of(other), size, -1)
        memory.append(size)
    more_rows = (earlier < 0).astype(np.int64) - (later < 0)
    growth = growth_range(memory[1] - memory[0], more_rows, (old.cutoff, new.cutoff))
    bounds = old.bounds_rows_of(new), new.bounds_rows_of(old)
    is_known = is_pair | np.where(earlier < 0, *bounds)
    columns["growth"] = growth.pop("growth") * is_known
    columns |= {name: np.where(is_known, end, np.nan) for name, end in growth.items()}
    columns["change"] = np.select(
        [earlier < 0, later < 0, columns["growth"] != 0],
        [
            "added" if old.lists_all_of(new) else "entered",
            "removed" if new.lists_all_of(old) else "left",
            "resized",
        ],
        "unchanged",
    ).astype(object)
    columns["matched_by"] = texts(MATCHED_BY)[take(pairs.rule, later, 0)]
    # If an owner could only lose rows, or only gain them, a renamed row would look like growth.
    return columns, [each * (is_pair | all(bounds)) for each in memory]


def _owners(
    sides: list[_Side], resource: Columns, memory: list[Integers], segment: Columns
) -> Columns:
    """The table, biggest changes first; each resource is given its label.

    A row that cannot be compared counts as unlisted, as it may well be on the other side.
    """
    count, home = len(segment["id"]), resource.pop("segment")
    rest = texts([UNLISTED] * count + [RESERVED] * count)
    homes = np.concatenate([home, np.tile(np.arange(count), 2)])
    groups = group_by(homes, *distinct(np.concatenate([resource["owner_name"], rest])))
    columns = group_columns(groups, segment)
    for name, side, compared in zip(SIDES, sides, memory, strict=True):
        is_reserved = side.rest["name"] == RESERVED
        others = sum_by(side.rest["segment"] + count * is_reserved, side.rest["memory"], 2 * count)
        others[:count] += sum_by(side.rows["segment"], side.rows["memory"], count)
        others[:count] -= sum_by(home, compared, count)
        columns[f"bytes_{name}"] = sum_by(groups.of_row, np.append(compared, others), groups.size)
    of_resource = groups.of_row[: len(home)]
    old, new = (sum_by(of_resource, each > 0, groups.size) for each in memory)
    columns |= owner_growth(columns, new - old, (sides[0].cutoff, sides[1].cutoff))
    columns |= {n: sum_by(of_resource, resource["change"] == n, groups.size) for n in CHANGES[1:]}
    resource["owner"] = columns["id"][of_resource]
    is_used = columns["bytes_before"] + columns["bytes_after"] > 0
    is_used[of_resource] = True
    is_used |= columns["growth"] != 0
    for name, side, other, rows in zip(SIDES, sides, sides[::-1], (old, new), strict=True):
        if not side.lists_all_of(other):
            columns[f"bytes_{name}"][(rows == 0) & ~np.isin(columns["name"], rest)] = -1
    order = np.lexsort((-columns["bytes_after"], -np.abs(columns["growth"])))
    return select_rows(columns, order[is_used[order]])
