"""The Capture: heaps, resources and where each resource lay, through time."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dx12lab.d3d12.flags import (
    CPU_PAGE_PROPERTIES,
    HEAP_FLAGS,
    HEAP_TYPES,
    MEMORY_POOLS,
    RESOURCE_FLAGS,
    RESOURCE_KINDS,
)
from dx12lab.model.allocator_schema import ALLOCATOR_TABLES, RESULT_FIGURES, SEGMENT_RESULTS
from dx12lab.model.capture_rules import capture_problems
from dx12lab.model.rows import blocks
from dx12lab.model.schema import (
    Schema,
    Table,
    address,
    bits,
    boolean,
    byte_count,
    event_number,
    integer,
    reference,
    text,
    word,
)

_REFUSALS = ("none", "memory", "invalid", "other")
_LIFETIME = (
    event_number("start", "First event at which it is live"),
    event_number("stop", "First event at which it is gone; for a survivor, the last event plus 1"),
)
_CREATED_BY = reference(
    "callstack", "callstack", "The stack that created it; `table` shows its text", optional=True
)
SEGMENT_FIGURES = (
    byte_count("budget", "Bytes that the system lets the process use"),
    byte_count("usage", "Bytes that the whole process uses, as the source reports them"),
    integer("stated_heap_count", "Heaps that the source says it has, committed ones included"),
    byte_count("stated_heap_bytes", "Heap bytes that the source says it has"),
    integer("stated_allocation_count", "Allocations that the source says it has"),
    byte_count("stated_allocation_bytes", "Allocated bytes that the source says it has"),
)
# What a snapshot keeps of the history that it was taken from.
SNAPSHOT_FIGURES = (
    byte_count(
        "peak_heap_bytes", "In a snapshot, the most heap bytes of its history", optional=True
    ),
    byte_count("peak_over_budget", "The most that its history was over budget", optional=True),
    byte_count("heap_bytes_at_usage", "Heap bytes when the usage was read", optional=True),
)
# What a list of resources says of itself. Its totals are `stated_allocation_bytes` and its count.
LIST_FIGURES = (
    byte_count("unmapped_bytes", "In a list, what its sizes only reserve", optional=True),
    byte_count("transient_bytes", "In a list, the sizes of transient resources", optional=True),
    byte_count("transient_heap_bytes", "In a list, the heaps that those share", optional=True),
)
LISTED = ("all", "largest", "some", "targets_and_textures", "textures", "textures_and_meshes")

_EVENT = Table(
    "event",
    "One atomic step, numbered from 0; a dump is one event",
    (
        integer("frame", "Frame that the event belongs to", "frame", optional=True),
        integer("ns", "Time of the event", "ns", optional=True),
        integer(
            "submission",
            "ExecuteCommandLists calls before it; accesses with one number ran in one call",
            optional=True,
        ),
    ),
)
_MARKER = Table(
    "marker",
    "A named moment",
    (reference("event", "event", "The moment"), text("name", "Its name")),
)
_SEGMENT = Table(
    "segment",
    "A kind of physical memory with a budget of its own, as of the last event",
    (
        text("name", "Its name in the source, such as L1 or Heap 0"),
        word("kind", "Video or system memory", ("unknown", "video", "system")),
        *SEGMENT_FIGURES,
        *SNAPSHOT_FIGURES,
        word("listed", "In a list, which of its resources have rows", LISTED, optional=True),
        *LIST_FIGURES,
        *SEGMENT_RESULTS,
    ),
)
_HEAP = Table(
    "heap",
    "An ID3D12Heap, or the hidden heap of a committed resource",
    (
        byte_count("size", "Size of the heap"),
        *_LIFETIME,
        word("kind", "Made by the program, or for a committed resource", ("explicit", "committed")),
        word("type", "D3D12_HEAP_TYPE, or its nearest match in a Vulkan source", HEAP_TYPES),
        reference("segment", "segment", "Memory that the heap lies in"),
        text("pool", "Name of its pool; empty if the source has no pools"),
        text("key", "The source's id for it"),
        text("name", "Its name"),
        bits("flags", "D3D12_HEAP_FLAGS", HEAP_FLAGS),
        address("address", "GPU address of its first byte"),
        byte_count("alignment", "Alignment of the heap itself", optional=True),
        word("cpu_page_property", "Of a CUSTOM heap", CPU_PAGE_PROPERTIES, optional=True),
        word("memory_pool", "Of a CUSTOM heap", MEMORY_POOLS, optional=True),
        boolean("driver", "The driver's own, which the program cannot release", optional=True),
        boolean(
            "estimated", "Its size was not given, so it ends with its last range", optional=True
        ),
        _CREATED_BY,
    ),
)
_RESOURCE = Table(
    "resource",
    "A buffer, texture or raw allocation; it keeps its id when it is moved",
    (
        text("name", "The last name that it was given"),
        text("key", "The source's id for it"),
        word("kind", "What it is", RESOURCE_KINDS),
        byte_count("size", "Bytes it takes in a heap; the virtual size of a reserved resource"),
        byte_count("payload", "Bytes that were asked for; the rest of its size is padding"),
        byte_count("alignment", "Alignment that its offset needs"),
        *_LIFETIME,
        event_number(
            "freed", "In a replay, when it was freed, if a move kept it alive longer", optional=True
        ),
        bits("flags", "D3D12_RESOURCE_FLAGS", RESOURCE_FLAGS),
        boolean("pinned", "It must not be moved"),
        boolean("reserved", "It is a reserved (tiled) resource"),
        boolean("estimated", "Its size is an estimate, not one a device reported", optional=True),
        integer("width", "Width of mip 0, or bytes of a buffer", "texels", optional=True),
        integer("height", "Height of mip 0", "texels", optional=True),
        integer("depth_or_array_size", "Depth of a 3D texture, else slices", optional=True),
        integer("mip_levels", "Number of mips", optional=True),
        integer("samples", "Samples in each texel", optional=True),
        text("format", "DXGI format, such as BC7_UNORM", optional=True),
        integer("layout", "D3D12_TEXTURE_LAYOUT", "code", optional=True),
        integer("subresources", "Mips times slices times planes", optional=True),
        word("refusal", "Why it was refused, if it was", _REFUSALS, optional=True),
        reference("host", "resource", "Allocation that it is an alias inside", optional=True),
        text("name_then", "In a snapshot, the name that it had at that event", optional=True),
        address("address", "GPU address of a reserved buffer", optional=True),
        reference("segment", "segment", "In a list, the memory that it lies in", optional=True),
        boolean("transient", "In a list, it shares heaps within a frame", optional=True),
        byte_count("mapped_bytes", "In a list, the memory of a reserved resource", optional=True),
        text("owner", "In a list, the asset or system that it belongs to", optional=True),
        text("engine_format", "In a list, a format that has no DXGI name", optional=True),
        _CREATED_BY,
    ),
)
# A move is a second placement of one resource, whose `source` is the first. Its four steps are
# the destination's `start`, `copied` and `adopted`, and the source's `stop`. A source that is
# never released stays live beside its destination; a move given up has `copied` -1.
_PLACEMENT = Table(
    "placement",
    "A range of one heap that a resource holds for a time",
    (
        reference("resource", "resource", "Resource that holds the range"),
        reference("heap", "heap", "Heap that the range lies in"),
        byte_count("offset", "Start of the range in the heap"),
        byte_count("size", "Length of the range"),
        *_LIFETIME,
        reference("source", "placement", "Placement that it was copied from"),
        event_number(
            "copied",
            "When a move's copy into it was made, or -1 if never; without this field, at its start",
            optional=True,
        ),
        event_number("adopted", "When descriptors were pointed at it after a move", optional=True),
        address("address", "Its GPU address, where its heap has no one range", optional=True),
        integer("tile", "First tile of a reserved resource that it holds", "tile", optional=True),
        event_number(
            "mapped",
            "When its tiles were mapped; before its start if it is what remains of a longer run",
            optional=True,
        ),
    ),
)
# Rows are in the order of execution, and an event may have several.
#
#   kind        op        resource  before
#   barrier     legacy    after     before   either may be NULL, which is -1
#   barrier     enhanced  acquired  -1       from NO_ACCESS; a global barrier has neither
#   barrier     retire    -1        retired  an enhanced barrier to NO_ACCESS
#   initialise  clear, discard, copy         of whole subresources
#   write       clear, discard, copy         of a part, which initialises nothing
#   read        copy                         the source, in the row before the destination's
#   read/write  use                          a draw, dispatch or anything else
#
# An enhanced barrier with the DISCARD flag is a barrier row and then an initialise row.
ACCESS_KINDS = ("barrier", "initialise", "read", "write")
ACCESS_OPS = ("unknown", "legacy", "enhanced", "retire", "clear", "discard", "copy", "use")
_ACCESS = Table(
    "access",
    "An aliasing barrier, or a use of a resource by the GPU",
    (
        reference("event", "event", "When"),
        reference("resource", "resource", "Resource used, or activated by the barrier"),
        word("kind", "What happened", ACCESS_KINDS),
        reference("before", "resource", "Resource that a barrier names as the previous owner"),
        word("op", "The call that did it", ACCESS_OPS, optional=True),
        reference(
            "placement",
            "placement",
            "Which placement of a moved resource is meant (of `before`, if there is no "
            "`resource`); -1 for a reserved resource",
            optional=True,
        ),
        integer("subresource", "First subresource that it covers; -1 for all", optional=True),
        integer("subresources", "How many it covers from there; -1 for all", optional=True),
    ),
)
_READING = Table(
    "reading",
    "A segment's figures from one event on, where they change through time",
    (
        reference("event", "event", "When they were read"),
        reference("segment", "segment", "Segment that they describe"),
        *SEGMENT_FIGURES,
    ),
    optional=True,
)
_EVICTION = Table(
    "eviction",
    "A time for which a heap is not resident; the table exists only if residency is recorded",
    (reference("heap", "heap", "Heap that is not resident"), *_LIFETIME),
    optional=True,
)
_RENAME = Table(
    "rename",
    "A resource that had a name is given another",
    (
        reference("event", "event", "When"),
        reference("resource", "resource", "Resource renamed"),
        text("before", "Name that it had until then"),
    ),
    optional=True,
)
# A resource that reaches past the end of its heap, or of its `host`, keeps its full size and has
# a finding with the rule "does_not_fit".
_FINDING = Table(
    "finding",
    "Something that the recorded program did against Direct3D's rules",
    (
        reference("event", "event", "When"),
        reference("resource", "resource", "Resource concerned"),
        reference("heap", "heap", "Heap concerned"),
        text("rule", "Short name of the rule"),
        text("message", "What was wrong"),
    ),
    optional=True,
)
_CALL = Table(
    "call",
    "A place in the program's code; the table exists only if call stacks are recorded",
    (
        text("module", "The program or DLL"),
        integer("offset", "Return address, from the start of the module", "bytes"),
        text("function", "Its function, where there are symbols"),
        text("file", "Its source file, where there are symbols"),
        integer("line", "Its line in that file", "line"),
    ),
    optional=True,
)
# A linked list, so that stacks share their outer frames.
_CALLSTACK = Table(
    "callstack",
    "A call stack: its innermost frame, and the rest",
    (
        reference("call", "call", "Its innermost frame"),
        reference("outer", "callstack", "The stack without that frame, which has a lower id"),
    ),
    optional=True,
)
CALLSTACK_TABLES = (_CALL.name, _CALLSTACK.name)

CAPTURE = Schema(
    "capture",
    (
        *(_EVENT, _MARKER, _SEGMENT, _HEAP, _RESOURCE, _PLACEMENT, _ACCESS),
        *(_READING, _EVICTION, _RENAME, _FINDING, _CALL, _CALLSTACK, *ALLOCATOR_TABLES),
    ),
    variables=RESULT_FIGURES,
    attributes={
        "source": "Name of the file that it was read from",
        "source_format": "What wrote that file, in words",
        "api": "Direct3D 12 or Vulkan",
        "gpu": "Name of the adapter",
        "heap_tier": "D3D12_RESOURCE_HEAP_TIER",
        "segment_sizes": "Physical size of each segment, as JSON, where the source states it",
        "incomplete": "1 if a notice says that memory may be hidden",
        "not_recorded": "What it cannot show, from: map, aliasing, lifetimes, units, idle, rest, "
        "uses (all of them), before and after (a window of frames), and places, which makes it a "
        "list of resources",
        "unlisted": "Of a list, what the rest of its file shows of the memory that has no row",
        "sampled": "1 if each event is a dump, so that changes between them were not seen",
        "simulated": "What was simulated or estimated, in words; absent from a recording",
        "notices": "What was skipped, cut, guessed or left unplaced, one on each line",
        "lineage": "Equal in Captures whose resource ids mean the same resources",
        "snapshot_of": "In a snapshot, the event that it was taken at",
        "moment": "In a snapshot, that moment and the history's peak, in words",
        "made_by": "replay, pack or defragment, if it is the whole result of that function",
        "parameters": "Settings of the function that made it, as JSON",
        "verdict": "The answer in a sentence, if a function made it",
    },
    version=3,
    rules=capture_problems,
)


def build_capture(
    tables: Mapping[str, Mapping[str, Any]],
    *,
    events: int = 1,
    attrs: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """A Capture of `events` events. Rows without a start or a stop live throughout."""
    complete = {**tables, "event": {"id": np.arange(events), **tables.get("event", {})}}
    for name in ("heap", "resource", "placement"):
        complete[name] = {"start": 0, "stop": events, **tables.get(name, {})}
    capture = CAPTURE.build(complete, attrs=attrs)
    if "lineage" not in capture.attrs:
        capture.attrs["lineage"] = _fingerprint(capture)
    return capture


def _fingerprint(capture: xr.Dataset) -> str:
    """From the content, so that reading one file twice gives one lineage."""
    digest = hashlib.sha256()
    for name in ("resource_size", "resource_start", "placement_heap", "placement_offset"):
        for part in blocks(capture, name):
            digest.update(np.ascontiguousarray(part).data)
    for name in ("resource_name", "resource_key"):
        for number, part in enumerate(blocks(capture, name)):
            digest.update(b"\0" * (number > 0) + "\0".join(part.tolist()).encode(errors="replace"))
    if "resource_callstack" in capture:
        for name in ("resource_callstack", "call_offset", "call_line"):
            digest.update(np.ascontiguousarray(capture[name].values).data)
        digest.update("\0".join(capture["call_function"].values.tolist()).encode(errors="replace"))
    return digest.hexdigest()[:16]
