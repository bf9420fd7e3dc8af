"""`pack`: the same lifetimes in one heap, as small as aliasing allows."""

import json
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._units import MAX_BYTES, counted, format_bytes
from dx12lab.allocators.heap_classes import (
    HeapClass,
    distinct_rows,
    is_unified,
    property_columns,
    segment_table,
)
from dx12lab.allocators.memory import KINDS, counts_as_video, of_memory, with_peaks
from dx12lab.allocators.replaying import left_out, verdict_attrs
from dx12lab.allocators.requests import Requests, needs_memory, virtual_requests
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT
from dx12lab.heaps.names import chosen_resources
from dx12lab.model.arguments import check_flag, check_number
from dx12lab.model.checking import checked_capture, select
from dx12lab.model.deriving import derived_capture, require_map
from dx12lab.model.rows import Integers, Mask, column, is_recorded, positions, select_rows, sum_by

_WORK_PER_EFFORT = 10_000_000_000
_MOST_EFFORT = 1_000_000
_KEPT = ("event", "marker", "resource", "rename")
_ENDINGS = {
    "optimal": "The search proved that no heap can be smaller.",
    "rounding": "No heap can be smaller, except by less than one alignment.",
    "effort": "A smaller heap may be possible; a higher effort searches longer.",
    "too_large": "A smaller heap may be possible, but this many resources cannot be searched.",
}


class _Heap(NamedTuple):
    heap_class: HeapClass
    resources: Integers
    size: int
    alignment: int
    bound: int
    ended: str


def pack(
    capture: xr.Dataset, *, effort: float = 1.0, by_use: bool = False, resources: Any = None
) -> xr.Dataset:
    """The same resources in one heap, sharing bytes wherever their lifetimes do not meet.

    Resources that need unlike heaps, such as upload and default ones, get a heap for each kind.
    Every offset respects its resource's alignment. The variable `peak_video_bytes` is the size of
    the heaps in video memory, and `lower_bound_video_bytes` the most that is live in them at once;
    `peak_heap_bytes` and `lower_bound_bytes` cover all.

    `ended` is "optimal" if no smaller heap is possible, "rounding" if none is by a whole alignment,
    "effort" if more of that may help, and "too_large" if thousands of resources are joined by
    overlaps. Equal input gives an equal layout. Pins and earlier offsets are ignored. Reserved
    resources, aliases inside another allocation and resources of unknown size get no placement.

    >>> packed = dx12lab.pack(dx12lab.example("small_engine"), effort=0)
    >>> int(packed["peak_video_bytes"]) >> 20, packed["ended"].item()
    (47, 'optimal')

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
    given, capture = capture, checked_capture(capture, thorough=True)
    require_map(capture)
    chosen = _chosen(given, capture, resources)
    requests = Requests(capture, "default")
    size, alignment, start, stop, *_ = virtual_requests(requests)
    if by_use:
        start, stop = _used(capture, start, stop)
    placed = chosen & needs_memory(capture) & (start < stop)
    rows = placed & (size > 0)
    if not rows.any():
        raise _refusal(capture, "There is nothing to pack", "It needs resources with a size.")
    if (size[rows] + alignment[rows]).sum(dtype=np.float64) > MAX_BYTES:
        raise _refusal(capture, "The resources add up to more than 2**62 bytes", "Check them.")

    from dx12lab.allocators.stacking.solver import solve

    offset, heap = np.zeros_like(size), np.zeros_like(size)
    heaps: list[_Heap] = []
    for heap_class, members in _sharing(requests, placed):
        at = members[size[members] > 0]
        height, bound, ended = 0, 0, "optimal"
        if len(at):
            work = int(effort * _WORK_PER_EFFORT * (len(at) / np.count_nonzero(rows)))
            offset[at], bound, ended = solve(start[at], stop[at], size[at], alignment[at], work)
            height = int((offset[at] + size[at]).max())
        heap[members] = len(heaps)
        largest = int(alignment[at].max(initial=DEFAULT_ALIGNMENT))
        heaps.append(_Heap(heap_class, members, height, largest, bound, ended))
    placement = {"resource": capture["resource"].values, "offset": offset, "size": size}
    placement |= {"start": start, "stop": stop, "heap": heap}
    tables = _heap_tables(requests, heaps) | {"placement": select_rows(placement, placed)}
    guessed = _guesses(capture, requests.unaligned & placed, heaps)
    unknown = [each for each in ("lifetimes", "before", "after") if not is_recorded(capture, each)]
    attrs = {
        "made_by": "pack",
        "not_recorded": " ".join(unknown) or None,
        "simulated": _caveats(requests, heaps, chosen & ~placed, guessed, by_use),
        "parameters": json.dumps({"effort": effort, "by_use": by_use}),
    }
    tables["resource"] = {"alignment": np.where(placed, alignment, capture["resource_alignment"])}
    packed = derived_capture(capture, tables, keep=_KEPT, attrs=attrs)
    if not chosen.all():
        packed, capture = select(packed, resource=chosen), select(capture, resource=chosen)
    bounds = column(packed, "segment_lower_bound_bytes")
    figures = {
        "lower_bound_video_bytes": bounds[counts_as_video(column(packed, "segment_kind"))].sum(),
        "lower_bound_bytes": bounds.sum(),
        "ended": _worst_ending(heaps),
    }
    verdict = verdict_attrs(capture, _verdict(size, heaps), left_out(capture), guessed)
    return with_peaks(packed, figures).assign_attrs(verdict)


def _sharing(requests: Requests, placed: Mask) -> list[tuple[HeapClass, Integers]]:
    """The resources of each heap to be planned, video memory first."""
    capture, (code, classes), rows = requests.capture, requests.classes, np.flatnonzero(placed)
    # What is not known to be alike shares a heap only where it did before.
    lay_in = np.where(
        requests.heap < 0, capture.sizes["heap"] + np.arange(len(code)), requests.heap
    )
    is_alone = np.array([each.is_alone for each in classes])[code]
    keys = [code, np.where(is_alone, lay_in, -1)]
    if capture.attrs.get("heap_tier") == 1:
        keys.append(requests.category)
    group = distinct_rows([key[rows] for key in keys])[0]
    parts = np.split(rows[np.argsort(group, kind="stable")], np.cumsum(np.bincount(group))[:-1])
    found = [(classes[code[part[0]]], part) for part in parts]
    return sorted(found, key=lambda each: KINDS.index(each[0].memory))


def _heap_tables(requests: Requests, heaps: list[_Heap]) -> dict[str, Any]:
    capture, classes = requests.capture, [each.heap_class for each in heaps]
    memory = [each.memory for each in classes]
    if set(memory) == {"unknown"}:  # where a frame graph's heap lies
        memory = ["video"] * len(heaps)
    segment, rows = segment_table(memory, unified=is_unified(capture))
    segment["name"] = segment["kind"]
    segment["lower_bound_bytes"] = sum_by(rows, [each.bound for each in heaps], max(rows) + 1)
    heap = {
        "size": [each.size for each in heaps],
        "alignment": [each.alignment for each in heaps],
        "type": [each.heap_type for each in classes],
        "name": ["packed" if len(heaps) == 1 else f"packed {each.label}" for each in classes],
        "segment": rows,
        "start": 0,
        "stop": capture.sizes["event"],
    }
    if capture.attrs.get("heap_tier") == 1:
        heap["flags"] = requests.category[[each.resources[0] for each in heaps]]
    return {"segment": segment, "heap": heap | property_columns(classes)}


def _chosen(given: xr.Dataset, capture: xr.Dataset, resources: Any) -> Mask:
    """An alias goes with its allocation. A mask is over `given`, which may be a selection."""
    ids = capture["resource"].values
    if resources is None:
        return np.ones(len(ids), bool)
    chosen = chosen_resources("resources", resources, given, capture)
    if "resource_host" not in capture:
        return chosen
    host = capture["resource_host"].values
    return np.where(host < 0, chosen, np.isin(host, ids[chosen]))


def _refusal(capture: xr.Dataset, problem: str, remedy: str) -> InputError:
    return InputError(problem, source=capture.attrs.get("source", ""), remedy=remedy)


def _used(capture: xr.Dataset, start: Integers, stop: Integers) -> tuple[Integers, Integers]:
    """From the first access to the last. A resource that has none keeps its lifetime."""
    user = positions(capture, "resource", capture["access_resource"])
    user, event = user[user >= 0], capture["access_event"].values[user >= 0]
    if not len(user):
        raise _refusal(capture, "Uses are not recorded", "Leave out by_use, or log the uses.")
    if not is_recorded(capture, "uses"):
        remedy = "Leave out by_use, since one that was not seen may come at any time."
        raise _refusal(capture, "Only some uses are recorded", remedy)
    if "resource_host" in capture:  # an alias inside an allocation uses that allocation
        host = positions(capture, "resource", capture["resource_host"])[user]
        user = np.where(host < 0, user, host)
    first, last = np.full(len(start), MAX_BYTES), np.full(len(start), -1)
    np.minimum.at(first, user, event)
    np.maximum.at(last, user, event)
    first, last = np.where(last < 0, start, first), np.where(last < 0, stop, last + 1)
    return np.clip(first, start, stop), np.clip(last, start, stop)


def _guesses(capture: xr.Dataset, inferred: Mask, heaps: list[_Heap]) -> list[str]:
    sentences = []
    if capture.attrs.get("sampled"):
        sentences.append("Lifetimes come from dumps, so resources may meet between them.")
    if inferred.any():
        sentences.append(f"{counted(inferred.sum(), 'alignment was', 'alignments were')} inferred.")
    if sum(each.heap_class.is_alone for each in heaps) > 1:
        sentences.append("CUSTOM heaps whose properties are not recorded are kept apart.")
    return sentences


def _caveats(
    requests: Requests, heaps: list[_Heap], unplaced: Mask, guessed: list[str], by_use: bool
) -> str:
    sentences = [requests.capture.attrs.get("simulated", "")]
    sentences += ["A planned layout; it needs aliasing barriers of its own.", *guessed]
    if by_use:
        sentences.append("Content is not kept before a resource's first access or after its last.")
    if unplaced.any():
        sentences.append(
            f"Not placed: {counted(unplaced.sum(), 'resource')} (reserved, inside another, of "
            "unknown size or never live)."
        )
    if any(len(set(requests.category[each.resources].tolist()) - {-1}) > 1 for each in heaps):
        sentences.append("It mixes buffers, textures or targets, which needs heap tier 2.")
    return " ".join(sentences).strip()


def _worst_ending(heaps: list[_Heap]) -> str:
    return max((each.ended for each in heaps), key=list(_ENDINGS).index)


def _verdict(size: Integers, heaps: list[_Heap]) -> str:
    """A sentence for each kind of memory."""
    kinds = list(dict.fromkeys(each.heap_class.memory for each in heaps))
    sentences = []
    for kind in kinds:
        own = [each for each in heaps if each.heap_class.memory == kind]
        sizes = size[np.concatenate([each.resources for each in own])]
        height, bound = sum(each.size for each in own), sum(each.bound for each in own)
        where = "one heap of" if len(own) == 1 else f"{len(own):,} unlike heaps that take"
        fit = (
            f"{counted(len(sizes), 'resource')} of {format_bytes(sizes.sum())} in all "
            f"{'fits' if len(sizes) == 1 else 'fit'} in {where} {format_bytes(height)}"
            f"{'' if kinds == ['video'] else of_memory(kind)}"
        )
        live = "live at once" if len(own) == 1 else "live at their peaks"
        if height == bound:
            sentences.append(f"{fit}. That much is {live}, so no heap can be smaller.")
        else:
            gap = f"{format_bytes(height - bound)} above the {format_bytes(bound)} that is {live}"
            sentences.append(f"{fit}, {gap}. {_ENDINGS[_worst_ending(own)]}")
    return " ".join(sentences)
