"""The placement CSV: a row for each allocation, for people with their own allocator."""

import re
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._limits import check_limit
from dx12lab._units import MAX_BYTES, counted, normalise_word
from dx12lab.capture.callstacks import Callstacks
from dx12lab.d3d12.flags import RESOURCE_FLAGS, RESOURCE_KINDS
from dx12lab.io.source import Source
from dx12lab.io.tables.cells import CsvTable
from dx12lab.io.tables.export import NOTES, read_notes
from dx12lab.io.tables.header import Shape
from dx12lab.io.tables.heaps import heaps_of, null_heaps
from dx12lab.model.capture_schema import build_capture
from dx12lab.model.rows import Columns, Integers, Mask, distinct, select_rows, sum_by

SHAPE = Shape(
    "placements",
    ("heap", "offset", "size"),
    (
        *("heap_size", "pool", "name", "alignment", "payload", "kind", "pinned", "start", "stop"),
        *("heap_type", "segment", "cpu_page_property", "memory_pool"),
        *("type", "state", "free", "used"),
        *("segment_name", "heap_kind", "heap_start", "heap_stop", "callstack", NOTES),
    ),
    {"status": "state", "is_free": "free", "in_use": "used", "allocated": "used"},
    aligned=("offset", "size", "heap_size", "alignment"),
    unaligned=("payload",),
)
_KINDS = {normalise_word(kind): (kind, -1) for kind in RESOURCE_KINDS} | {
    "": ("unknown", -1),
    "image": ("texture", -1),
    "rendertarget": ("texture", RESOURCE_FLAGS["render_target"]),
    "depthstencil": ("texture", RESOURCE_FLAGS["depth_stencil"]),
    "rtdstexture": ("texture", RESOURCE_FLAGS["render_target"]),
}
_GAP = r"(free|unused|gap|hole)([ _]?(range|block|space))?"
# How each column says that a row is a gap.
_GAP_MARKS = {
    "kind": rf"(\w*type_)?{_GAP}",
    "type": rf"(\w*type_)?{_GAP}",
    "state": "free",
    "name": rf"[(<\[]{_GAP}[)>\]]",
}


def read(file: Source) -> xr.Dataset:
    table = CsvTable(file, SHAPE)
    notes = read_notes(file, table.raw(NOTES))
    key, size, heap_size = table.ids("heap"), table.sizes("size"), table.sizes("heap_size")
    committed = null_heaps(table, key, size, heap_size)
    offset = np.where(committed, 0, table.sizes("offset"))
    for column, values in (("offset", offset), ("size", size), ("heap_size", heap_size)):
        table.refuse_minus_one(column, np.where(committed & (column != "size"), 0, values))
    remedy = "Give both, or neither to declare an empty heap. Remove any row of totals."
    for column, values, other in (("offset", offset, size), ("size", size, offset)):
        table.refuse((values < 0) & (other >= 0), column, "is missing", remedy)
    end = np.where(size < 0, 0, offset + size)
    table.refuse(end > MAX_BYTES, "size", "reaches past 2**62 bytes", "Correct the row.")
    heap, heaps, segments = heaps_of(table, key, end, heap_size, committed)
    placed = (size >= 0) & ~_gaps(table, heap, offset, size, heaps["size"])
    start, stop, events = _lifetimes(table, placed, notes.events)
    heaps |= _heap_lifetimes(table, heap, placed, committed, (start, stop), events)
    shared = {"size": size, "start": start, "stop": stop}
    placements = shared | {"heap": heap, "offset": offset, "resource": np.cumsum(placed) - 1}
    has_lifetimes = "start" in table or "stop" in table
    tables: dict[str, Columns] = {
        "segment": segments,
        "heap": heaps,
        "resource": select_rows(shared | _descriptions(table, placed, offset, size), placed),
        "placement": select_rows(placements, placed),
        "marker": {
            "event": [event for event, _ in notes.markers],
            "name": file.clean_names(name for _, name in notes.markers),
        },
    }
    if "callstack" in table:
        stacks = Callstacks()
        stacks.add_to(tables, resource=stacks.ids_of(table.text("callstack")[placed]))
    return build_capture(
        tables,
        events=events,
        attrs={"not_recorded": None if has_lifetimes else "lifetimes"} | notes.attrs,
    )


def _matching(table: CsvTable, column: str, pattern: str) -> Mask:
    """The rows whose cell is this, but for its case and the spaces around it."""
    cells = table.raw(column)
    written = set(cells) if column in table else {""}
    if not re.search(pattern, "\n".join(written).lower()):
        return np.zeros(len(cells), bool)
    found = {cell for cell in written if re.fullmatch(pattern, cell.strip().lower())}
    if found == written:
        return np.ones(len(cells), bool)
    return np.array([cell in found for cell in cells])


def _gaps(
    table: CsvTable, heap: Integers, offset: Integers, size: Integers, heap_size: Integers
) -> Mask:
    """Rows that list a free range."""
    gap = np.logical_or.reduce([_matching(table, *mark) for mark in _GAP_MARKS.items()])
    if _matching(table, "free", "true|false|yes|no|[01]?").all():  # or else it counts bytes
        gap |= _matching(table, "free", "true|yes|1")
    # A resource may be called "free", or be idle. But a list of gaps accounts for every byte.
    named = _matching(table, "name", "free")
    if _matching(table, "used", "true|false|yes|no|[01]").all():
        named |= _matching(table, "used", "false|no|0") & _matching(table, "name", "")
    if (named := named & ~gap).any():
        is_tiled = sum_by(heap, size.clip(0), len(heap_size)) == heap_size
        named &= _matching(table, "kind", "") & _matching(table, "type", "") & is_tiled[heap]
        if named.any():
            table.file.notice(f"Read {counted(named.sum(), 'row')} marked free as gaps.", "guessed")
        gap |= named
    gap &= size >= 0
    if gap.any() and "start" not in table and "stop" not in table:
        places = distinct(distinct(offset)[0] * len(heap_size) + heap)[0]
        table.refuse(
            gap & (size > 0) & np.isin(places, places[~gap & (size > 0)]),
            "offset",
            "is free on this row, and allocated on another",
            "List one moment, or give lifetimes in the columns start and stop.",
        )
    return gap


def _descriptions(table: CsvTable, placed: Mask, offset: Integers, size: Integers) -> Columns:
    payload, alignment = table.sizes("payload"), table.sizes("alignment")
    table.refuse(placed & (payload > size), "payload", "is more than the size", "Correct the row.")
    alignment[alignment == 0] = -1  # as in Direct3D, where 0 asks for the default
    if (misaligned := placed & (alignment > 0) & (offset % alignment != 0)).any():
        line = table.lines[misaligned.argmax()]
        table.file.notice(f"The offset on line {line} is not a multiple of its alignment.")
    kind, flags = _kinds(table, placed)
    return {
        "name": table.text("name"),
        "kind": kind,
        "flags": flags,
        "payload": payload,
        "alignment": alignment,
        "pinned": table.booleans("pinned"),
    }


def _kinds(table: CsvTable, placed: Mask) -> tuple[NDArray[Any], Integers]:
    """A column called `type` stands in for `kind`, as far as it is understood."""
    is_given = "kind" in table
    codes, words = distinct(np.where(placed, table.text("kind" if is_given else "type"), ""))
    if is_given and (strange := [word for word in words if normalise_word(word) not in _KINDS]):
        table.file.notice(
            f'The kinds {", ".join(map(repr, strange[:5]))} were read as "other". '
            f"Known kinds: {', '.join(RESOURCE_KINDS[1:])}."
        )
    default = ("other" if is_given else "unknown", -1)
    kinds, flags = zip(*(_KINDS.get(normalise_word(word), default) for word in words), strict=True)
    return np.array(kinds, object)[codes], np.array(flags, np.int64)[codes]


def _lifetimes(table: CsvTable, placed: Mask, least: int) -> tuple[Integers, Integers, int]:
    start, stop = table.integers("start"), table.integers("stop")
    table.refuse_minus_one("start", start)
    start = start.clip(0)
    bad = placed & (stop >= 0) & (stop < start)
    table.refuse(bad, "stop", "is before the start", "Leave it blank for a survivor.")
    # `stop` is the first event without the row, so the history ends just before the last stop,
    # unless that would hide the difference between being freed and surviving.
    has_survivors = bool((placed & (stop < 0)).any())
    last_start = start[placed & ((start != stop) | (least == 1))].max(initial=0)
    events = int(max(last_start + 1, stop[placed].max(initial=0) + has_survivors, least))
    check_limit("rows", events, "The number of events (start, stop)", source=table.file.name)
    return start, np.where(stop < 0, events, stop), events


def _heap_lifetimes(
    table: CsvTable,
    heap: Integers,
    placed: Mask,
    committed: Mask,
    ranges: tuple[Integers, Integers],
    events: int,
) -> Columns:
    """A heap lives for as long as its rows say, and at least for as long as its ranges do."""
    start, stop = np.full(heap.max() + 1, events + 1), np.full(heap.max() + 1, -1)
    first = last = np.full(len(heap), -1)
    if "heap_kind" in table:  # as `convert` writes it; elsewhere heap_start may be an address
        first, last = table.integers("heap_start"), table.integers("heap_stop")
    np.minimum.at(start, heap[first >= 0], first[first >= 0].clip(max=events))
    np.maximum.at(stop, heap, last.clip(max=events))
    start[start > events], stop[stop < 0] = 0, events
    start[heap[committed]], stop[heap[committed]] = (each[committed] for each in ranges)
    live = placed & (ranges[0] < ranges[1])
    np.minimum.at(start, heap[live], ranges[0][live])
    np.maximum.at(stop, heap[live], ranges[1][live])
    stop = stop.clip(max=events)
    return {"start": np.minimum(start, stop), "stop": stop}


READER = SHAPE.reader("placement CSV", read)
