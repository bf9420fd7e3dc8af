"""The optional tables and figures of a Capture that describe an allocator, not Direct3D."""

from dataclasses import replace

from dx12lab.d3d12.flags import HEAP_FLAGS, HEAP_TYPES
from dx12lab.model.schema import (
    Field,
    Table,
    bits,
    boolean,
    byte_count,
    integer,
    real,
    reference,
    text,
    word,
)

ALGORITHMS = ("tlsf", "linear")
STRATEGIES = ("default", "min_memory", "min_time", "min_offset")
REQUEST_FLAGS = {"committed": 1, "never_allocate": 2, "within_budget": 4, "upper_address": 8}

# Why a resource cannot move. One that has several reasons is given the first.
OBSTACLES = (
    *("cpu_heap", "unknown_heap", "linear"),
    *("acceleration_structure", "aliased", "moving", "pinned", "limit"),
)
# Why idle bytes remain: an obstacle, or one of these.
LEFTOVERS = ("remainder", "sizes", "strategy", "goal", "driver", "committed")
# Why `defragment` stopped, and why `pack` did.
_ENDINGS = (
    *("lower_bound", "target", "room", "no_room", "limit", "settled"),
    *("optimal", "rounding", "effort", "too_large"),
)

_POOL = Table(
    "pool",
    "The settings of one of an allocator's pools, which may have no heaps yet",
    (
        text("name", "Its name, which is unique and is what heap_pool holds"),
        word("type", "D3D12_HEAP_TYPE of its heaps", HEAP_TYPES),
        reference("segment", "segment", "Memory that its heaps lie in"),
        bits("flags", "D3D12_HEAP_FLAGS of its heaps", HEAP_FLAGS),
        byte_count("block_size", "Largest heap that it creates"),
        boolean("custom", "The program created it; it is not one of the default pools"),
        # A dump shows none of the rest.
        word("algorithm", "How it places within a heap", ALGORITHMS, optional=True),
        boolean("fixed_size", "Every heap has the block size", optional=True),
        integer("min_blocks", "Heaps that it keeps even when empty", optional=True),
        integer("max_blocks", "Most heaps that it may have; -1 for no limit", optional=True),
        byte_count("min_alignment", "Alignment that every request is raised to", optional=True),
    ),
    optional=True,
)
_REQUEST = Table(
    "request",
    "What was asked of the allocator for a resource, beyond its size and alignment",
    (
        reference("resource", "resource", "Resource asked for"),
        word("type", "D3D12_HEAP_TYPE asked for", HEAP_TYPES),
        text("pool", "Pool asked for; empty for the default one"),
        bits("flags", "Allocation flags", REQUEST_FLAGS),
        word("strategy", "Strategy asked for; default leaves it to the replay", STRATEGIES),
    ),
    optional=True,
)
# With "hole", this is the state that a dump leaves out and that D3D12MA's next moves depend on.
_BLOCK = Table(
    "block",
    "A heap's place in its pool's list at one event; rows are in the order of the list",
    (
        reference("event", "event", "When"),
        reference("heap", "heap", "The heap"),
        boolean("has_spare", "Its pool believes that it holds an empty heap as a spare"),
    ),
    optional=True,
)
_HOLE = Table(
    "hole",
    "A free range at one event; within a heap and size class, rows are in the order of search",
    (
        reference("event", "event", "When"),
        reference("heap", "heap", "Heap that the range lies in"),
        byte_count("offset", "Start of the range in the heap"),
    ),
    optional=True,
)
_REBIND = Table(
    "rebind",
    "A resource that a defragmentation moves, so that its descriptors need rebuilding",
    (reference("resource", "resource", "The resource"), integer("moves", "Times that it moves")),
    optional=True,
)
_OBSTACLE = Table(
    "obstacle",
    "A resource that a defragmentation cannot move",
    (reference("resource", "resource", "The resource"), word("reason", "Why not", OBSTACLES)),
    optional=True,
)
_BLOCKER = Table(
    "blocker",
    "Bytes that are still idle after a defragmentation, by cause; they add up to all idle bytes",
    (
        reference("event", "event", "The last event of the defragmentation"),
        reference("segment", "segment", "Memory that holds them", optional=True),
        text("pool", "Pool that holds them"),
        word("reason", "Why they were not released", (*LEFTOVERS, *OBSTACLES)),
        byte_count("bytes", "How many"),
    ),
    optional=True,
)
_FRAME = Table(
    "frame",
    "In a replay with defragmentation, each frame but a last one that frees everything",
    (
        byte_count("video_bytes", "Heap bytes in video memory at its end"),
        byte_count("peak_video_bytes", "The most of those within it"),
        byte_count("baseline_video_bytes", "Those at its end, without defragmentation"),
        byte_count("baseline_peak_video_bytes", "The most within it, without defragmentation"),
        byte_count("live_video_bytes", "The sizes of the resources in video memory at its end"),
        byte_count("copied_bytes", "Bytes that its pass copies, in all segments"),
        byte_count("budget", "Of video memory, as given or else as recorded"),
        reference("last_event", "event", "The state at its end"),
    ),
    optional=True,
)

ALLOCATOR_TABLES = (_POOL, _REQUEST, _BLOCK, _HOLE, _REBIND, _OBSTACLE, _BLOCKER, _FRAME)


def _optional(*fields: Field) -> tuple[Field, ...]:
    return tuple(replace(each, optional=True) for each in fields)


# What `replay`, `pack` and `defragment` say of their whole result: for each segment, and in all.
SEGMENT_RESULTS = _optional(
    byte_count("peak_bytes", "In a simulation, the most heap bytes at any event"),
    byte_count("idle_bytes", "In a plan, heap bytes under no placement at first"),
    byte_count("released_bytes", "In a plan, heap bytes that are freed"),
    byte_count("copied_bytes", "In a plan, bytes copied"),
    integer("move_count", "In a plan, copies made"),
    integer("passes", "In a plan, passes that contain those copies"),
    integer("skipped_pools", "Pools that D3D12MA would take, and a plan does not"),
    boolean("targeted", "In a plan, a target or a request for room is about it"),
    byte_count("final_bytes", "In a plan, heap bytes at the end"),
    byte_count("lower_bound_bytes", "Heap bytes that no such plan can end below"),
)
RESULT_FIGURES = _optional(
    byte_count(
        "peak_video_bytes",
        "In a simulation, the most heap bytes in video memory. If no heap is known to lie there, "
        "those of an unknown segment count instead",
    ),
    byte_count(
        "mean_video_bytes",
        "In a replay, the mean of those bytes over the ends of frames; a last frame that frees "
        "everything and creates nothing is left out",
    ),
    byte_count("released_video_bytes", "In a plan, video memory that is freed"),
    byte_count("final_video_bytes", "In a plan, video memory at the end"),
    byte_count(
        "lower_bound_video_bytes",
        "Video memory that no such plan can end below; in a replay, the highest sum of live sizes",
    ),
    # Of a replay with defragmentation. Its baseline is the same replay without.
    byte_count("baseline_peak_video_bytes", "The peak without defragmentation"),
    byte_count("baseline_mean_video_bytes", "The mean without defragmentation"),
    byte_count("uncopied_peak_video_bytes", 'The peak with the heaps of "compact", and no copies'),
    byte_count("largest_heap_bytes", "Of the pools in video memory; peaks move in such steps"),
    integer("frames_over_budget", "Frames in which heaps exceed the budget", "frames"),
    integer("baseline_frames_over_budget", "Those without defragmentation", "frames"),
    # The rest cover all segments together.
    byte_count("peak_heap_bytes", "Most heap bytes at any event"),
    integer("peak_heap_count", "Most heaps at any event, committed ones included"),
    integer("heaps_created", "Heaps created, committed ones included"),
    integer("committed_count", "Requests that got a heap of their own"),
    integer("failures", "Requests that could not be placed"),
    byte_count("released_bytes", "Heap bytes at the start less heap bytes at the end"),
    byte_count("copied_bytes", "Bytes copied, counting a resource each time that it moves"),
    byte_count("copied_bytes_per_frame", "In a replay, the mean of those over all frames"),
    real("copy_seconds_per_frame", "An estimate of their time, at copy_bandwidth", "s"),
    integer("baseline_heaps_created", "Heaps created without defragmentation"),
    integer("baseline_failures", "Requests that could not be placed without defragmentation"),
    integer("move_count", "Copies made"),
    integer("passes", "Passes that contain moves"),
    integer("heaps_released", "Heaps destroyed"),
    byte_count("final_heap_bytes", "Heap bytes at the end"),
    byte_count("lower_bound_bytes", "Heap bytes that no plan of this kind can end below"),
    byte_count("byte_bound_bytes", "The lower bound if resources could be cut up"),
    word("ended", "Why the planning ended", _ENDINGS),
    boolean("exact", "The real allocator would do the same: nothing was guessed or left out"),
    integer("room_heap", "Heap in which the request of room_for fits", "id"),
    integer("room_offset", "Its offset in that heap, in bytes", "offset"),
)
