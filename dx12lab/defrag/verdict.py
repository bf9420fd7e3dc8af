"""A forecast in words."""

import json
from collections import Counter
from typing import Any

import xarray as xr

from dx12lab._units import counted, format_bytes
from dx12lab.allocators.memory import of_memory
from dx12lab.heaps.groups import segment_title, segments_in_order
from dx12lab.model.rows import column, positions, records

TITLES = {
    "compact": "Compact",
    "rebuild": "Rebuild",
    "fast": "D3D12MA fast",
    "balanced": "D3D12MA balanced",
    "full": "D3D12MA full",
}
ENDINGS = {
    "lower_bound": "it reached the lower bound",
    "target": "it reached the target",
    "room": "the request fits",
    "no_room": "no way to make room was found",
    "limit": "resources are larger than the limit for a pass",
    "settled": "it found nothing more to move",
}
# Each completes "12 MiB ...".
REASONS = {
    "remainder": "is too little to empty another heap",
    "sizes": "is unreachable, as resources are too large to share heaps",
    "strategy": "is left by this strategy",
    "goal": "was not asked for",
    "driver": "is in the driver's own heaps",
    "committed": "is the unused end of committed resources' heaps",
    "cpu_heap": "is in upload or readback heaps, which need CPU copies",
    "unknown_heap": "is in heaps whose CUSTOM properties or tier 1 flags are not recorded",
    "linear": "is in linear pools",
    "acceleration_structure": "is held by acceleration structures, which need a special copy",
    "aliased": "is held by aliased resources",
    "moving": "is held by resources that are being moved already",
    "pinned": "is held by pinned resources",
    "limit": "is held by resources larger than max_bytes_per_pass",
}
# With other means, or more recorded, these bytes might come back.
_NOT_FINAL = {"cpu_heap", "unknown_heap", "acceleration_structure"}


def plan_verdict(plan: xr.Dataset) -> str:
    """What a result of `defragment` achieves and rests on, made from its figures alone."""
    verdict = " ".join([_outcome(plan), *_assumptions(plan)])
    return f"Approximately: {verdict[0].lower()}{verdict[1:]}" if is_approximate(plan) else verdict


def is_approximate(plan: xr.Dataset) -> bool:
    """Whether it models D3D12MA, whose real moves may differ."""
    return not plan.get("exact", True)


def _outcome(plan: xr.Dataset) -> str:
    asked, segments = json.loads(plan.attrs["parameters"]), used_segments(plan)
    targeted = [row for row in segments if row["targeted"]]
    # Where there is only one segment, and it is not system memory, it needs no name.
    named = len(segments) > 1 or any(row["kind"] == "system" for row in segments)
    memory = of_memory(targeted[0]["kind"]) if named and targeted else ""
    if asked["room_for"] is not None:
        return _room(plan, f"A request of {format_bytes(asked['room_for'])}{memory}")
    sentences = []
    if not any(row["idle_bytes"] for row in segments):
        sentences.append("Nothing can be recovered: no heap has unused bytes.")
    else:
        sentences += [_segment(plan, row, named) for row in targeted]
    short = (asked["target_bytes"] or 0) - sum(row["released_bytes"] for row in targeted)
    if short > 0:
        target = f", which is {format_bytes(asked['target_bytes'])}{memory}" if memory else ""
        sentences.append(f"That is {format_bytes(short)} short of the target{target}.")
    if plan["ended"].item() == "limit" and "limit" not in plan["blocker_reason"].values:
        sentences.append("It gave up on resources larger than max_bytes_per_pass.")
    others = [row for row in segments if row["idle_bytes"] and not row["targeted"]]
    sentences += [_segment(plan, row, named) for row in others]
    if any(row["released_bytes"] for row in segments):
        sentences.append(
            "That is at this one moment: the peak during play may fall less, or not at all."
        )
    return " ".join(sentences)


def _assumptions(plan: xr.Dataset) -> list[str]:
    sentences = []
    if skipped := column(plan, "segment_skipped_pools").sum():
        sentences.append(f"It skips {counted(skipped, 'pool')} that D3D12MA would take.")
    heap = positions(plan, "heap", column(plan, "placement_heap"))
    resource = positions(plan, "resource", column(plan, "placement_resource"))
    may_move = column(plan, "heap_kind") == "explicit"
    if "heap_driver" in plan:
        may_move &= ~column(plan, "heap_driver")
    if (column(plan, "resource_alignment")[resource[may_move[heap]]] < 1).any():
        sentences.append("Alignments are inferred, on the safe side.")
    is_unknown = column(plan, "heap_type") == "unknown"
    is_guess = (is_unknown & (column(plan, "heap_pool") == ""))[heap]
    if is_guess[column(plan, "placement_source") >= 0].any() and not is_unknown.all():
        sentences.append("The moves take heaps of no recorded type to be alike.")
    return sentences


def used_segments(plan: xr.Dataset) -> list[dict[str, Any]]:
    """The rows of the segments that have heaps: video memory first, then the most idle."""
    return [row for row in segments_in_order(plan, "idle_bytes") if row["peak_bytes"]]


def _room(plan: xr.Dataset, request: str) -> str:
    if plan["ended"].item() == "no_room":
        return f"{request} does not fit, and no moves were found that make room for it."
    how = f"after {_cost(plan)}" if plan["move_count"] else "as things are"
    heap_type = plan["heap_type"].sel(heap=int(plan["room_heap"])).item()
    where = "" if heap_type in ("DEFAULT", "unknown") else f", in a heap of type {heap_type}"
    return f"{request} fits {how}{where}."


def _segment(plan: xr.Dataset, row: dict[str, Any], named: bool) -> str:
    idle: Counter[str] = Counter()
    for blocker in records(plan, "blocker"):
        if blocker["segment"] == row["id"]:
            idle[blocker["reason"]] += blocker["bytes"]
    released, before = row["released_bytes"], format_bytes(row["idle_bytes"])
    share = f"{'it frees' if named else 'frees'} {format_bytes(released)} of {before} unused"
    if not row["idle_bytes"]:
        outcome = "nothing is unused"
    elif row["move_count"]:
        outcome = f"{share}, by {_cost(row)}"
    elif released:
        outcome = f"{share}, with no copy, from heaps that are empty already"
    else:
        is_final = row["lower_bound_bytes"] == row["final_bytes"] and _NOT_FINAL.isdisjoint(idle)
        verb = "can be" if is_final and "limit" not in idle else "is"
        outcome = f"nothing {verb} recovered from {before} unused"
    title = segment_title(row["name"], row["kind"])
    if not named:
        sentences = [f"{outcome[0].upper()}{outcome[1:]}."]
    else:
        title = "memory of no recorded segment" if title == "Memory" else title
        sentences = [f"In {title[0].lower()}{title[1:]}, {outcome}."]
    if (extra := row["peak_bytes"] - row["final_bytes"] - released) > 0:
        sentences.append(f"On the way, heaps peak {format_bytes(extra)} above where they start.")
    if idle:
        largest = sorted(idle, key=lambda reason: (reason != "limit", -idle[reason]))
        parts = [f"{format_bytes(idle[reason])} {REASONS[reason]}" for reason in largest]
        told = "; ".join(parts[: 3 if row["targeted"] else 1])
        sentences.append(f"{'Of the rest, ' if released else ''}{told}.")
    return " ".join(sentences)


def _cost(figures: Any) -> str:
    size, moves, passes = (int(figures[name]) for name in ("copied_bytes", "move_count", "passes"))
    count = f"{counted(moves, 'move')} in {counted(passes, 'pass', 'passes')}"
    return f"copying {format_bytes(size)} ({count})"
