"""From a Capture to an allocator's requests, and from its answers back to a Capture."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import warn
from dx12lab._units import counted, format_bytes
from dx12lab.allocators.alignment import Resized
from dx12lab.allocators.memory import (
    KINDS,
    counts_as_video,
    describe_sizes,
    heap_memory,
    heap_peak,
    of_memory,
    with_peaks,
)
from dx12lab.allocators.requests import (
    UPPER,
    Requests,
    needs_memory,
    pool_requests,
    virtual_blocks,
    virtual_requests,
)
from dx12lab.allocators.settings import Pool, Settings
from dx12lab.heaps.moments import moment_sentence
from dx12lab.model.allocator_schema import ALGORITHMS
from dx12lab.model.capture_schema import CAPTURE
from dx12lab.model.checking import select
from dx12lab.model.deriving import derived_capture
from dx12lab.model.notices import Notice, notice_attrs, notices_of, result_attrs
from dx12lab.model.rows import Columns, column, positions

ALLOCATORS = ("d3d12ma", *ALGORITHMS)
_KEPT = ("event", "marker", "resource", "request", "rename")
_TITLES = {"tlsf": "TLSF", "linear": "The linear allocator"}


class Replay:
    """A Capture's requests and the pools that they go to, ready to be served.

    Attributes:
        served: The source, with only the resources that take memory of their own.
        arrays: Their requests, as the kernels see them.
    """

    def __init__(
        self, capture: xr.Dataset, allocator: str, strategy: str, settings: Settings
    ) -> None:
        self.source, self.settings = capture, settings
        capture = _as_asked(capture)
        self._allocator, self._strategy = allocator, strategy
        self._is_virtual = allocator != "d3d12ma"
        is_served = needs_memory(capture) & (column(capture, "resource_size") > 0)
        is_served &= column(capture, "resource_start") < column(capture, "resource_stop")
        self.served = capture if is_served.all() else select(capture, resource=is_served)
        self._requests = Requests(self.served, strategy)
        if self._is_virtual:
            self.arrays = virtual_requests(self._requests)
            self.pools = virtual_blocks(self._requests, allocator, settings.block_size)
        else:
            self.arrays, self.pools = pool_requests(self._requests, settings)
        if (self.arrays.mode & UPPER).any() and all(p.algorithm != "linear" for p in self.pools):
            warn("Only the linear allocator has an upper stack, so alloc_upper was taken as alloc.")
        self._doubts = left_out(capture)
        self._guessed = _guesses(capture, self._requests, allocator)
        if resized := self._requests.resized:
            self._doubts += _size_doubts(resized)

    def plain(self) -> xr.Dataset:
        """The result of `replay` without defragmentation."""
        from dx12lab.allocators.simulate import library_records, replayed_tables, serve

        served, events, virtual = self.served, self.served.sizes["event"], self._is_virtual
        records = library_records(served, self.pools, self.settings, virtual=virtual)
        done = serve(self.arrays, *records, events)
        tables = replayed_tables(
            served, self.arrays, self.pools, self.settings, done, events, virtual=virtual
        )
        result = self.as_capture(served, tables)
        return self.with_verdict(result, _outcome(result, self._allocator, self.pools))

    def as_capture(
        self,
        served: xr.Dataset,
        tables: dict[str, Columns],
        *,
        figures: Mapping[str, Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        note: str = "",
    ) -> xr.Dataset:
        """`served` in new heaps. The keywords add to what every replay says, or replace it."""
        source, requests = self.source, self._requests
        resource = {"size": requests.size, "alignment": requests.alignment}
        if requests.resized and requests.resized.estimated.any():
            was_estimated = np.asarray(served.get("resource_estimated", False))
            resource["estimated"] = requests.resized.estimated | was_estimated
        tables = tables | {"resource": resource | tables.get("resource", {})}
        asked = {"allocator": self._allocator, "strategy": self._strategy}
        asked |= dataclasses.asdict(self.settings) | dict(parameters or {})
        # Even where the source's idle bytes are not recorded, those of the new heaps are known.
        unknown = [each for each in source.attrs.get("not_recorded", "").split() if each != "idle"]
        unserved = source.sizes["resource"] - served.sizes["resource"]
        caveats = _caveats(source, self._allocator, self._guessed, unserved)
        attrs: dict[str, Any] = {
            "made_by": "replay",
            "not_recorded": " ".join(unknown) or None,
            "simulated": f"{caveats} {note}".rstrip(),
            "parameters": json.dumps(asked, default=str),
        }
        if not self._is_virtual:
            attrs["heap_tier"] = 1 if self.pools[0].flags else 2
        result = derived_capture(served, tables, keep=_KEPT, attrs=attrs)
        return with_peaks(result, _figures(result) | {"exact": self.is_exact} | dict(figures or {}))

    def with_verdict(self, result: xr.Dataset, outcome: str) -> xr.Dataset:
        return result.assign_attrs(verdict_attrs(self.source, outcome, self._doubts, self._guessed))

    @property
    def is_exact(self) -> bool:
        return not self._doubts and not self._guessed and _is_whole_history(self.served)


def _as_asked(capture: xr.Dataset) -> xr.Dataset:
    """With the program's own lifetimes, where an earlier replay's moves made some longer."""
    if "resource_freed" not in capture:
        return capture
    start, freed, stop = (column(capture, f"resource_{n}") for n in ("start", "freed", "stop"))
    asked = CAPTURE.variable("resource_stop", np.where(freed > start, freed, stop))
    return capture.drop_vars("resource_freed").assign(resource_stop=asked)


def verdict_attrs(
    source: xr.Dataset, outcome: str, doubts: list[Notice], guessed: list[str]
) -> dict[str, Any]:
    """The verdict and notices of a new layout. Its own `doubts` go with it into other results."""
    sentences = [outcome, *(each.text for each in doubts), *guessed, moment_sentence(source)]
    doubted = source.assign_attrs(notice_attrs([*notices_of(source), *doubts]))
    return result_attrs(" ".join(sentences).rstrip(), doubted)


def left_out(capture: xr.Dataset) -> list[Notice]:
    """Memory that the source has, and that a new layout of its resources lacks."""
    notices = []
    is_reserved = column(capture, "resource_reserved")
    if is_reserved.any():
        resource = positions(capture, "resource", column(capture, "placement_resource"))
        tiled = column(capture, "placement_heap")[is_reserved[resource]]
        rows = np.flatnonzero(np.isin(column(capture, "heap"), tiled))
        if sizes := describe_sizes(
            heap_memory(capture)[rows], lambda at: heap_peak(capture, rows[at])
        ):
            heaps = counted(len(rows), "heap")
            text = f"The tiles of reserved resources are left out: {heaps}, peaking at {sizes}."
            notices.append(Notice(text, "skipped", "memory"))
    is_live = column(capture, "resource_start") < column(capture, "resource_stop")
    is_unsized = is_live & ~is_reserved & (column(capture, "resource_size") < 0)
    if count := np.count_nonzero(is_unsized & (column(capture, "resource_kind") != "other")):
        text = f"Left out, for want of a size: {counted(count, 'resource')}."
        notices.append(Notice(text, "skipped", "memory"))
    return notices


def _is_whole_history(capture: xr.Dataset) -> bool:
    """Whether the order of the requests, and every size, is as a program and its device had it."""
    if capture.sizes["event"] == 1 and capture.sizes["heap"]:
        return False
    is_estimated = "resource_estimated" in capture and capture["resource_estimated"].values.any()
    return not is_estimated and all(notice.kind == "note" for notice in notices_of(capture))


def _figures(result: xr.Dataset) -> dict[str, Any]:
    return {
        "mean_video_bytes": _mean_video_bytes(result),
        "failures": result.sizes["resource"] - result.sizes["placement"],
        "peak_heap_count": heap_peak(result, count=True),
        "heaps_created": result.sizes["heap"],
        "committed_count": np.count_nonzero(column(result, "heap_kind") == "committed"),
        "copied_bytes": 0,
        "copied_bytes_per_frame": 0,
    }


def ends_in_shutdown(capture: xr.Dataset) -> bool:
    """Whether the last frame frees everything and creates nothing, and so is no frame of play."""
    frame = np.maximum.accumulate(column(capture, "event_frame"))
    start, stop = column(capture, "resource_start"), column(capture, "resource_stop")
    return not (stop == len(frame)).any() and not (frame[start[start < stop]] == frame[-1]).any()


def _mean_video_bytes(result: xr.Dataset) -> int:
    """Over the ends of frames, those without events included; -1 if there are none."""
    if "event_frame" not in result or (frame := column(result, "event_frame")).max() < 0:
        return -1
    first, end = int(frame[frame >= 0].min()), int(frame.max())
    end += not ends_in_shutdown(result)
    if end == first:
        return -1
    # A heap counts in each frame from that of its start to the one before that of its stop.
    frame = np.append(np.maximum.accumulate(frame.clip(first)), end)
    rows = counts_as_video(heap_memory(result))
    start, stop, size = (column(result, f"heap_{n}")[rows] for n in ("start", "stop", "size"))
    return int(size.astype(object) @ (frame[stop] - frame[start])) // (end - first)


def _caveats(capture: xr.Dataset, allocator: str, guessed: list[str], unserved: int) -> str:
    what = "D3D12MA 3.2's pools" if allocator == "d3d12ma" else f"a {allocator} virtual block"
    sentences = [capture.attrs.get("simulated", ""), f"Placed by a model of {what}."]
    if capture.sizes["event"] == 1:
        sentences.append("A packing estimate from one state, not a forecast of long play.")
    sentences += guessed
    if unserved:
        sentences.append(
            f"Left out: {counted(unserved, 'resource')} without memory of their own "
            "(reserved, inside another, empty or never live)."
        )
    return " ".join(sentences).strip()


def _outcome(result: xr.Dataset, allocator: str, pools: list[Pool]) -> str:
    failures, memory = int(result["failures"]), heap_memory(result)
    fails = (
        f"{counted(failures, 'request fails', 'requests fail')}" if failures else "no request fails"
    )
    label = "Packing estimate: " if result.sizes["event"] == 1 else ""
    peaks = []
    for kind in [kind for kind in KINDS if kind in memory] or ["unknown"]:
        size = format_bytes(heap_peak(result, memory == kind)) + of_memory(kind)
        count = heap_peak(result, memory == kind, count=True)
        if allocator == "d3d12ma":
            peaks.append(f"{size} and {counted(count, 'heap')}")
        else:
            peaks.append(f"one block of {size}" if count == 1 else f"{count:,} blocks with {size}")
    if allocator != "d3d12ma":
        return f"{label}{_TITLES[allocator]} in {' and '.join(peaks)}: {fails}."
    rule = "fixed blocks of" if pools[0].fixed_size else "blocks that start small and grow to"
    used = f"{rule} {format_bytes(pools[0].block_size)}"
    if custom := sum(pool.custom for pool in pools):
        used += f", and {counted(custom, 'custom pool')}"
    return (
        f"{label}D3D12MA ({used}) peaks at {', and at '.join(peaks)}; it creates "
        f"{counted(result.sizes['heap'], 'heap')} in all, and {fails}."
    )


def _size_doubts(resized: Resized) -> list[Notice]:
    notices = []
    if count := np.count_nonzero(resized.estimated):
        text = (
            f"The size of {counted(count, 'resource')} is an estimate, for the small or tight "
            "alignment that D3D12MA would ask for."
        )
        notices.append(Notice(text, "guessed"))
    if unknown := resized.unknown_textures + resized.unknown_buffers:
        text = (
            f"D3D12MA might make {counted(unknown, 'resource')} smaller by small or tight "
            "alignment, which takes a description that is not recorded."
        )
        notices.append(Notice(text, "guessed"))
    return notices


def _guesses(capture: xr.Dataset, requests: Requests, allocator: str) -> list[str]:
    """What the source leaves open, in sentences."""
    sentences = []
    if capture.sizes["event"] > 1 and capture.attrs.get("sampled"):
        sentences.append("An estimate, since what came and went between dumps was not seen.")
    if inferred := np.count_nonzero(requests.unaligned):
        sentences.append(f"{counted(inferred, 'alignment was', 'alignments were')} inferred.")
    code, classes = requests.classes
    if alone := sum(np.count_nonzero(code == at) for at, h in enumerate(classes) if h.is_alone):
        sentences.append(
            f"{counted(alone, 'resource gets', 'resources get')} a heap apiece, since the "
            "properties of their CUSTOM heaps are not recorded."
        )
    is_untyped = any(each.heap_type == "unknown" for each in classes)
    if allocator == "d3d12ma" and capture.sizes["heap"] and is_untyped:
        sentences.append(
            "Heaps of no recorded type are taken as DEFAULT, or as UPLOAD in system memory."
        )
    return sentences
