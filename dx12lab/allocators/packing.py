"""`pack`: the same lifetimes in one heap, as small as aliasing allows."""

import json
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._units import MAX_BYTES, counted, format_bytes
from dx12lab.allocators.requests import Asked, virtual_requests
from dx12lab.allocators.stacking.reduction import peak_live, sections
from dx12lab.d3d12 import heap_category
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT
from dx12lab.heaps.choosing import chosen_resources
from dx12lab.model.arrays import check_flag, check_number
from dx12lab.model.deriving import derived_capture, require_map
from dx12lab.model.rows import Integers, Mask, is_recorded, positions, select_rows

_WORK_PER_EFFORT = 10_000_000_000
_MOST_EFFORT = 1_000_000
_KEPT = ("event", "marker", "resource", "rename")
_ENDINGS = {
    "optimal": "The search proved that no heap can be smaller.",
    "rounding": "No heap can be smaller, except by less than one alignment.",
    "effort": "A smaller heap may be possible; a higher effort searches longer.",
    "too_large": "A smaller heap may be possible, but this many resources cannot be searched.",
}


def pack(
    capture: xr.Dataset, *, effort: float = 1.0, by_use: bool = False, resources: Any = None
) -> xr.Dataset:
    """The same resources in one heap, sharing bytes wherever their lifetimes do not meet.

    Every offset respects its resource's alignment. The attribute `peak_heap_bytes` is the size of
    the heap, and `lower_bound_bytes` the most that is live at once. `ended` is "optimal" if no
    smaller heap is possible, and otherwise "rounding", "effort" or "too_large", which the verdict
    explains. Equal input gives an equal layout.

    Args:
        capture: A lifetimes CSV, an event log, a trace or any other Capture.
        effort: How much to search before giving up, counted in steps and not in seconds. At 1
            that takes up to about half a minute; 0 places the largest first and stops.
        by_use: Hold a resource's bytes only from its first recorded access to its last, as a
            frame graph does, and not from its creation to its release.
        resources: Which to pack, by default all: ids, such as a widget's selection, names,
            patterns such as "*shadow*", or a mask.
    """
    effort, by_use = check_number("effort", effort, 0, _MOST_EFFORT), check_flag("by_use", by_use)
    require_map(capture)
    chosen = _chosen(capture, resources)
    asked = Asked(capture, "default")
    size, alignment, start, stop, *_ = virtual_requests(asked)
    if by_use:
        start, stop = _used(capture, start, stop)
    placed = chosen & _needs_memory(capture) & (start < stop)
    rows = placed & (size > 0)
    if not rows.any():
        raise _refusal(capture, "There is nothing to pack", "It needs resources with a size.")
    if (size[rows] + alignment[rows]).sum(dtype=np.float64) > MAX_BYTES:
        raise _refusal(capture, "The resources add up to more than 2**62 bytes", "Check them.")

    from dx12lab.allocators.stacking.solver import solve

    work = int(effort * _WORK_PER_EFFORT)
    layout = solve(start[rows], stop[rows], size[rows], alignment[rows], work)
    offset = np.zeros_like(size)
    offset[rows] = layout.offset
    height = int((offset + size)[rows].max())
    bound = peak_live(*sections(start[rows], stop[rows]), size[rows])
    ended = "optimal" if height == bound else layout.ended
    placement = {"resource": capture["resource"].values, "offset": offset, "size": size}
    placement |= {"start": start, "stop": stop}
    heap = {"size": [height], "start": 0, "stop": capture.sizes["event"], "name": "packed"}
    tables: dict[str, Any] = {
        "segment": {"name": ["video"], "kind": "video"},
        "heap": heap | {"segment": 0, "alignment": max(alignment[rows].max(), DEFAULT_ALIGNMENT)},
        "placement": select_rows(placement, placed) | {"heap": 0},
    }
    attrs = {
        "peak_heap_bytes": height,
        "lower_bound_bytes": bound,
        "ended": ended,
        "not_recorded": None if is_recorded(capture, "lifetimes") else "lifetimes",
        "simulated": _caveats(capture, placed, chosen & ~placed, asked.unaligned & placed, by_use),
        "parameters": json.dumps({"effort": effort, "by_use": by_use}),
        "verdict": _verdict(size[placed], height, bound, ended),
    }
    tables["resource"] = {"alignment": np.where(placed, alignment, capture["resource_alignment"])}
    packed = derived_capture(capture, tables, keep=_KEPT, attrs=attrs).isel(resource=chosen)
    if "rename" in packed.dims:
        packed = packed.isel(rename=positions(packed, "resource", packed["rename_resource"]) >= 0)
    return packed


def _chosen(capture: xr.Dataset, resources: Any) -> Mask:
    """An alias inside an allocation goes where that allocation does."""
    ids = capture["resource"].values
    if resources is None:
        return np.ones(len(ids), bool)
    chosen = chosen_resources("resources", resources, capture, capture)
    if "resource_host" not in capture:
        return chosen
    host = capture["resource_host"].values
    return np.where(host < 0, chosen, np.isin(host, ids[chosen]))


def _refusal(capture: xr.Dataset, problem: str, remedy: str) -> InputError:
    return InputError(problem, source=capture.attrs.get("source", ""), remedy=remedy)


def _needs_memory(capture: xr.Dataset) -> Mask:
    needs = ~capture["resource_reserved"].values & (capture["resource_size"].values >= 0)
    return needs & (capture["resource_host"].values < 0) if "resource_host" in capture else needs


def _used(capture: xr.Dataset, start: Integers, stop: Integers) -> tuple[Integers, Integers]:
    """From the first access to the last. A resource that has none keeps its lifetime."""
    user = positions(capture, "resource", capture["access_resource"])
    user, event = user[user >= 0], capture["access_event"].values[user >= 0]
    if not len(user):
        raise _refusal(capture, "Uses are not recorded", "Leave out by_use, or log the uses.")
    if "resource_host" in capture:  # an alias inside an allocation uses that allocation
        host = positions(capture, "resource", capture["resource_host"])[user]
        user = np.where(host < 0, user, host)
    first, last = np.full(len(start), MAX_BYTES), np.full(len(start), -1)
    np.minimum.at(first, user, event)
    np.maximum.at(last, user, event)
    first, last = np.where(last < 0, start, first), np.where(last < 0, stop, last + 1)
    return np.clip(first, start, stop), np.clip(last, start, stop)


def _caveats(
    capture: xr.Dataset, placed: Mask, left_out: Mask, inferred: Mask, by_use: bool
) -> str:
    sentences = ["A planned layout; it needs aliasing barriers of its own."]
    if by_use:
        sentences.append("Content is not kept before a resource's first access or after its last.")
    if capture.attrs.get("sampled"):
        sentences.append("Lifetimes come from dumps, so resources may meet between them.")
    if inferred.any():
        sentences.append(f"{counted(inferred.sum(), 'alignment was', 'alignments were')} inferred.")
    if left_out.any():
        sentences.append(
            f"Not placed: {counted(left_out.sum(), 'resource')} (reserved, inside another, of "
            "unknown size or never live)."
        )
    held = placed[positions(capture, "resource", capture["placement_resource"])]
    heap = positions(capture, "heap", capture["placement_heap"].values[held])
    if len(set(capture["heap_type"].values[heap]) - {"unknown"}) > 1:
        sentences.append("It mixes heap types, which one real heap cannot.")
    kinds = heap_category(*(capture[f"resource_{n}"].values[placed] for n in ("kind", "flags")))
    if len(np.unique(kinds[kinds >= 0])) > 1:
        sentences.append("It mixes buffers, textures or targets, which needs heap tier 2.")
    return " ".join(sentences)


def _verdict(size: Integers, height: int, bound: int, ended: str) -> str:
    fit = (
        f"{counted(len(size), 'resource')} of {format_bytes(size.sum())} in all "
        f"{'fits' if len(size) == 1 else 'fit'} in one heap of {format_bytes(height)}"
    )
    if height == bound:
        return f"{fit}. That much is live at once, so no heap can be smaller."
    gap = f"{format_bytes(height - bound)} above the {format_bytes(bound)} that is live at once"
    return f"{fit}, {gap}. {_ENDINGS[ended]}"
