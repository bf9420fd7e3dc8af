"""A forecast in words."""

from collections.abc import Mapping
from typing import Any

from dx12lab._units import counted, format_bytes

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
    "cpu_heap": "is in upload or readback heaps, which need CPU copies",
    "linear": "is in linear pools",
    "aliased": "is held by aliased resources",
    "moving": "is held by resources that are being moved already",
    "pinned": "is held by pinned resources",
    "limit": "is held by resources larger than max_bytes_per_pass",
}


def describe(
    figures: Mapping[str, Any], idle: Mapping[str, int], target: int | None, room: int | None
) -> str:
    """`idle` is the bytes left, by reason."""
    released, cost = figures["released_bytes"], _cost(figures)
    if room is not None:
        request = f"A request of {format_bytes(room)}"
        if figures["ended"] == "no_room":
            return f"{request} does not fit, and no moves were found that make room for it."
        return f"{request} fits {f'after {cost}' if figures['move_count'] else 'as things are'}."
    before = released + sum(idle.values())
    if not before:
        return "Nothing can be recovered: no heap has idle bytes."
    share = f"{format_bytes(released)} of {format_bytes(before)} idle"
    if not figures["move_count"] and not released:
        verb = "can be" if figures["ended"] == "lower_bound" else "is"
        sentences = [f"Nothing {verb} recovered from {format_bytes(before)} idle."]
    elif figures["move_count"]:
        sentences = [f"{share} comes back for {cost}."]
    else:
        sentences = [f"{share} comes back with no copy, from heaps that are empty already."]
    if (extra := figures["peak_heap_bytes"] - figures["final_heap_bytes"] - released) > 0:
        sentences.append(f"On the way, heaps peak {format_bytes(extra)} above where they start.")
    if target is not None and released < target:
        sentences.append(f"That is {format_bytes(target - released)} short of the target.")
    if figures["ended"] == "limit" and "limit" not in idle:
        sentences.append("It gave up on resources larger than max_bytes_per_pass.")
    if idle:
        largest = sorted(idle, key=lambda reason: (reason != "limit", -idle[reason]))[:3]
        parts = [f"{format_bytes(idle[reason])} {REASONS[reason]}" for reason in largest]
        sentences.append(f"{'Of the rest, ' if released else ''}{'; '.join(parts)}.")
    return " ".join(sentences)


def _cost(figures: Mapping[str, Any]) -> str:
    return (
        f"{format_bytes(figures['copied_bytes'])} of copies "
        f"({counted(figures['move_count'], 'move')} in "
        f"{counted(figures['passes'], 'pass', 'passes')})"
    )
