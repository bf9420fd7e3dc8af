"""What shares memory, what that saves, and whether it is done correctly."""

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._errors import check_choice
from dx12lab._units import counted, format_bytes
from dx12lab.heaps.aliasing_schema import ALIASING, COPIED
from dx12lab.heaps.findings import describe_findings
from dx12lab.heaps.hazards.rows import find_hazards
from dx12lab.heaps.hazards.state import UNBARRIERED, Verdicts, judge_steps
from dx12lab.heaps.hazards.steps import (
    ACTIVATE,
    DEFINE,
    DISCARD,
    WRITE,
    Steps,
    list_steps,
    moved_at,
)
from dx12lab.heaps.history import ONLY_REQUESTS, checked_history, only_requests
from dx12lab.heaps.labels import heap_labels, resource_labels
from dx12lab.heaps.moments import describe_event, marker_before, marker_columns
from dx12lab.heaps.overlaps import NEVER, Overlaps, find_overlaps, peak_by
from dx12lab.model.rows import Columns, Integers, Mask, is_recorded, positions, take

MODELS = ("simple", "advanced")


def aliasing(capture: xr.Dataset, *, model: str = "simple") -> xr.Dataset:
    """Overlap groups, the bytes they save, and a `hazard` table that is empty if there are none.

    An empty table does not mean safe if uses were not recorded: the attribute `status` is then
    "unjudged" or "not_recorded", never "sound".

    Args:
        capture: Any Capture. Hazards of use need barriers and uses, as in an event log.
        model: "simple": a resource must be activated by a barrier that names it. "advanced":
            any barrier, or the end of a submission, may separate two users of the same memory.
    """
    check_choice("model", model, MODELS)
    capture = checked_history(capture)
    overlaps = find_overlaps(capture)
    steps = list_steps(capture, overlaps.user)
    # A snapshot keeps the accesses of its own event, which cannot be judged without the rest.
    if "snapshot_of" in capture.attrs or not (steps.action <= DISCARD).any():
        steps = steps.select(slice(0))
    verdicts = judge_steps(capture, overlaps, steps, model)
    spans = _spans(capture, overlaps, steps, verdicts)
    tables = {
        table: {"id": capture[table].values}
        | {field: capture[f"{table}_{field}"].values for field in fields}
        for table, fields in COPIED.items()
    }
    tables["heap"] |= _heap_figures(capture, overlaps, spans)
    tables["placement"]["group"] = overlaps.group
    tables["marker"] = marker_columns(capture)
    tables["group"] = _groups(capture, overlaps, steps)
    tables["span"] = spans | {"placement": capture["placement"].values[spans["placement"]]}
    tables["access"] = _accesses(capture, steps)
    tables["hazard"] = _with_ids(capture, find_hazards(capture, overlaps, steps, verdicts))
    result = ALIASING.build(
        tables,
        attrs={
            **{name: capture.attrs.get(name) for name in ("source", "simulated")},
            "model": model,
            "unbarriered": int((verdicts.kind == UNBARRIERED).sum()),
        },
    )
    has_uses = len(steps.event) > 0
    result.attrs["status"] = _status(capture, result, has_uses=has_uses)
    unseen = not is_recorded(capture, "aliasing") and not result.sizes["group"]
    result.attrs["saved_bytes"] = -1 if unseen else _saved_bytes(capture, overlaps)
    result.attrs["verdict"] = _verdict(capture, result, has_uses=has_uses)
    return result


def describe_group(result: xr.Dataset, group: int) -> str:
    """Who is in a group, by its position, and whether a move left one of them behind."""
    rows = np.flatnonzero(result["placement_group"].values == group)
    stale = result["placement"].values[rows] == result["group_stale_source"].values[group]
    shown = rows[np.argsort(~stale, kind="stable")][:4]
    owners = positions(result, "resource", result["placement_resource"].values[shown])
    names = resource_labels(result, owners)
    if stale.any():
        moved = result["group_moved"].values[group]
        names[0] = f"the old {names[0]} (moved at event {moved:,}, but not released)"
    if len(rows) > len(shown):
        names.append(counted(len(rows) - len(shown), "other"))
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _saved_bytes(capture: xr.Dataset, overlaps: Overlaps) -> int:
    shapes = overlaps.shapes.select(rows := overlaps.group >= 0)
    changes = (overlaps.appearing[rows], overlaps.going[rows])
    return int(peak_by(np.zeros_like(shapes.heap), shapes.start, shapes.stop, *changes, 1)[0])


def _groups(capture: xr.Dataset, overlaps: Overlaps, steps: Steps) -> Columns:
    rows = np.flatnonzero(overlaps.group >= 0)
    group, shapes, user = overlaps.group[rows], overlaps.shapes.select(rows), overlaps.user[rows]
    count = group.max(initial=-1) + 1

    def extreme(which: np.ufunc, values: Integers) -> Integers:
        found = np.full(count, NEVER if which is np.minimum else -1)
        which.at(found, group, values)
        return found

    def users_in(mask: Mask) -> Integers:
        """0, 1, or 2 for more."""
        highest = extreme(np.maximum, np.where(mask, user, -1))
        return (highest >= 0) * 1 + (extreme(np.minimum, np.where(mask, user, NEVER)) < highest)

    # A source is stale for whatever is placed over it later, other than its own destination.
    moved, met = moved_at(capture), overlaps.shared_from[rows]
    owner = capture["placement_resource"].values
    foreign = take(owner, overlaps.partner[rows]) != owner[rows]
    left = (moved[rows] >= 0) & (moved[rows] <= met) & (met < NEVER) & foreign
    stale = extreme(np.maximum, np.where(left, rows, -1))
    used = users_in(np.isin(user, steps.user[steps.action <= DISCARD]))
    changes = (overlaps.appearing[rows], overlaps.going[rows])
    last_arrival = extreme(np.maximum, shapes.start)
    return {
        "heap": capture["heap"].values[extreme(np.maximum, shapes.heap)],
        "offset": extreme(np.minimum, capture["placement_offset"].values[rows]),
        "size": extreme(np.maximum, shapes.high) - extreme(np.minimum, shapes.low),
        "start": np.minimum(extreme(np.minimum, met), last_arrival),
        "stop": extreme(np.maximum, shapes.stop),
        "placements": np.bincount(group, minlength=count),
        "saved_bytes": peak_by(group, shapes.start, shapes.stop, *changes, count),
        "judged": used >= users_in(np.ones(len(rows), bool)),
        "stale_source": take(capture["placement"].values, stale),
        "moved": take(moved, stale),
    }


def _spans(capture: xr.Dataset, overlaps: Overlaps, steps: Steps, verdicts: Verdicts) -> Columns:
    """A barrier starts a span, and so does new content that follows a use."""
    at = np.flatnonzero(steps.action <= ACTIVATE)
    at = at[np.argsort(steps.user[at], kind="stable")]
    user, action, event = steps.user[at], steps.action[at], steps.event[at]
    previous = np.roll(action, 1)
    takes_over = (action == WRITE) & (verdicts.cause[at] >= 0) & (verdicts.kind[at] <= UNBARRIERED)
    renews = np.isin(action, (DEFINE, DISCARD)) | takes_over
    first = np.flatnonzero(
        (np.diff(user, prepend=-1) != 0)
        | ((action == ACTIVATE) & (previous != ACTIVATE))
        | (renews & (previous < DEFINE))
    )
    last = np.append(first[1:], len(at))[: len(first)] - 1
    shapes, rows = overlaps.shapes, np.flatnonzero(overlaps.shapes.solid)
    # Every run of a reserved resource would repeat its spans, so only those that overlap do.
    by_use = (overlaps.user < capture.sizes["placement"]) | (overlaps.group >= 0)
    spans = pd.DataFrame({"user": np.where(by_use, overlaps.user, -1)[rows], "placement": rows})
    found = pd.DataFrame({"user": user[first], "span": np.arange(len(first))})
    spans = spans.merge(found, on="user", how="left")
    placement, span = spans["placement"].to_numpy(), spans["span"].fillna(-1).to_numpy(np.int64)
    start = np.maximum(take(event[first], span), shapes.start[placement])
    stop = np.minimum(take(event[last] + 1, span, NEVER), shapes.stop[placement])
    columns = {"placement": placement, "start": start, "stop": stop, "used": span >= 0}
    return {name: column[start < stop] for name, column in columns.items()}


def _heap_figures(capture: xr.Dataset, overlaps: Overlaps, spans: Columns) -> Columns:
    count, rows = capture.sizes["heap"], overlaps.group >= 0
    shared, live = overlaps.shapes.select(rows), overlaps.shapes.select(spans["placement"])
    changes, size = (overlaps.appearing[rows], overlaps.going[rows]), live.high - live.low
    return {
        "name": heap_labels(capture),
        "saved_bytes": peak_by(shared.heap, shared.start, shared.stop, *changes, count),
        "peak_live_bytes": peak_by(live.heap, spans["start"], spans["stop"], size, size, count),
    }


def _accesses(capture: xr.Dataset, steps: Steps) -> Columns:
    placed = (steps.action <= ACTIVATE) & (steps.user < capture.sizes["placement"])
    steps = steps.select(placed)
    return {
        "event": steps.event,
        "placement": capture["placement"].values[steps.user],
        "kind": capture["access_kind"].values[steps.access],
    }


def _with_ids(capture: xr.Dataset, hazards: Columns) -> Columns:
    markers = marker_columns(capture)
    tables = {"resource": "resource", "other": "resource"}
    tables |= {"placement": "placement", "other_placement": "placement"}
    ids = {name: take(capture[table].values, hazards[name]) for name, table in tables.items()}
    return hazards | ids | {"marker": take(markers["id"], marker_before(markers, hazards["event"]))}


def _status(capture: xr.Dataset, result: xr.Dataset, *, has_uses: bool) -> str:
    if result.sizes["hazard"]:
        return "hazards"
    if only_requests(capture) or not (is_recorded(capture, "aliasing") or result.sizes["group"]):
        return "not_recorded"
    return "sound" if has_uses and result["group_judged"].values.all() else "unjudged"


def _verdict(capture: xr.Dataset, result: xr.Dataset, *, has_uses: bool) -> str:
    status = result.attrs["status"]
    if status == "not_recorded" and only_requests(capture):
        return ONLY_REQUESTS
    if status == "not_recorded":
        return (
            "Aliasing is not recorded: this source shows allocations, not the resources that are "
            "placed over them. An event log shows both."
        )
    model, groups, hazards = result.attrs["model"], result.sizes["group"], result.sizes["hazard"]
    unjudged = int((~result["group_judged"].values).sum())
    sentences = []
    if hazards:
        sentences.append(
            f"{counted(hazards, 'hazard')} by the {model} model"
            f"{', the first' * (hazards > 1)} at "
            f"{describe_event(capture, int(result['hazard_event'][0]))}: "
            f"{result['hazard_message'].values[0]}"
        )
    elif status == "sound":
        sentences.append(f"No hazards by the {model} model.")
    sentences += _overlap_sentences(result) if groups else ["No two live resources overlap."]
    if not has_uses and (groups or not hazards):
        sentences.append("Uses are not recorded, so they were not judged.")
    elif unjudged:
        sentences.append(
            f"{counted(unjudged, 'group was', 'groups were')} not judged in full, since uses of "
            "some of what overlaps there are not recorded."
        )
    sentences.append(describe_findings(capture, but=("does_not_fit", "use_after_release")))
    return " ".join(filter(None, sentences))


def _overlap_sentences(result: xr.Dataset) -> list[str]:
    stale = np.flatnonzero(result["group_stale_source"].values >= 0)
    sentences = [
        f"{format_bytes(result['group_saved_bytes'][group])} overlap after a move: "
        f"{describe_group(result, group)}."
        for group in stale[:1]
    ]
    if len(stale) < result.sizes["group"]:
        heap = result.isel(heap=int(result["heap_saved_bytes"].values.argmax()))
        sentences.append(
            f"Aliasing saves {format_bytes(result.attrs['saved_bytes'])} in "
            f"{counted(result.sizes['group'], 'group')} of "
            f"{counted(result['group_placements'].sum(), 'placement')}."
        )
        if result["group_judged"].values.all():
            sentences.append(
                f"The heap {heap['heap_name'].item()!r} is {format_bytes(heap['heap_size'])}; "
                f"peak live is {format_bytes(heap['heap_peak_live_bytes'])}."
            )
    return sentences
