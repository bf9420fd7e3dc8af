"""What the streaming kernels carry from frame to frame. Frames count from 0 here."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import InputError
from dx12lab._units import align_up
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.model.feedback_schema import NOT_SAMPLED, region_starts
from dx12lab.model.rows import Records
from dx12lab.streaming.layout import MAX_MIPS, TileLayout
from dx12lab.streaming.settings import UNLIMITED, StreamSettings, or_unlimited


def _record(**groups: str) -> np.dtype[Any]:
    """A record type from the names of its fields, grouped by their type."""
    fields = [(name, dtype) for dtype, names in groups.items() for name in names.split()]
    return np.dtype(fields, align=True)


# All zeros is a tile that nothing has asked for, so untouched pages of the array cost nothing.
#   mapping   its row of `mappings` plus 1, while it is loading or resident
#   since     when it became wanted, unwanted or displaced
#   children  those that are loading or resident
TILE = _record(
    int32="mapping since previous next texture",
    uint8="mip children wanted seen",
)
#   prefetch  the row of `prefetches` that read it, plus 1
MAPPING = _record(
    int32="tile texture slot wanted requested start stop prefetch", uint8="mip ending"
)
#   guessed  the last frame in which a policy named its tile
#   stop     when it was used or dropped; -1 until then
PREFETCH = _record(int32="tile slot requested guessed stop")
#   wanted, held  its tiles that are wanted, and that are loading or resident
#   emptied       the frame in which it last lost all that it held
LEVEL = _record(int32="first columns rows wanted held emptied")
# A `shift` is the base 2 logarithm of a side, in texels.
TEXTURE = _record(
    int64="first_region regions sampled map_width last_mip streamed_mips "
    "region_shift_x region_shift_y tile_shift_x tile_shift_y wanted peak_wanted finest_mip"
)
#   waiting, arriving  wanted tiles that have no slot yet, and that are in flight
#   issued, landed     rows of `mappings` so far, and those issued at least `latency` frames ago
#   evicted, freed     evictions so far; their slots are freed in the same order
#   whole_mips_...     tiles so far, if mips came and went whole
#   blocked            1 if a load was held back only for want of a slot
#   crowded            the same for a prefetch
#   newly_wanted, cut  tiles that the last frame did not want, and 1 if they are most of them
#   staged             wanted loads that hold staging memory
#   prefetched, ahead  rows of `prefetches` so far, and those that are neither used nor dropped
#   hits               those that were used
#   listed             the length of the list `ahead`
TOTALS = _record(
    int64="frame wanted waiting arriving whole_mip_tiles issued landed evicted freed "
    "reloads pop_in missing_since blocked heap_slots heaps_ever "
    "whole_mips_loaded whole_mips_evicted newly_wanted cut pop_in_between_cuts "
    "staged prefetched hits ahead listed crowded"
)
RULES = _record(
    int64="latency evict_after frames_in_flight bias staging_tiles staging_frames "
    "slots capacity tiles_per_heap keep_guesses"
)
MIP = _record(int64="waiting held oldest_mapping")

# Circular lists run through `tiles`, whose last records are their heads: one of the tiles that
# have a slot but are not wanted, and for each mip one of those that are wanted but have none.
IDLE = -1
WAITING = -2  # minus the mip


class State(NamedTuple):
    rules: Records  # one record
    now: Records  # one record of running totals
    history: Records  # the totals at the end of each frame
    allowance: NDArray[np.int64]  # loads that each frame may issue
    textures: Records
    levels: Records  # by texture and mip
    mips: Records
    tiles: Records
    users: NDArray[np.int32]  # by tile: regions that ask for just it, and wanted children
    mappings: Records
    last_report: NDArray[np.uint8]  # by region
    changed: NDArray[np.int32]  # room for the regions of one texture
    scratch: NDArray[np.int64]  # room for a number for each tile
    taken: NDArray[np.bool_]  # by slot
    heap_use: NDArray[np.int32]  # slots taken, by heap
    retiring: NDArray[np.int32]  # a ring of evicted mappings whose slots are not free yet
    staged: NDArray[np.int64]  # by the frame of their request, wanted loads
    prefetches: Records
    prefetch_of: NDArray[np.int32]  # by tile: its row of `prefetches` plus 1, while it is ahead
    ahead: NDArray[np.int32]  # those rows, oldest first, and some that ended in this frame


def initial_state(
    feedback: xr.Dataset, layout: TileLayout, settings: StreamSettings, tails: int, frames: int
) -> State:
    """An empty pool, but for the `tails` slots at its start."""
    tile_count, per_heap = int(layout.tiles.sum()), settings.heap_size // TILE_BYTES
    if tile_count + tails >= UNLIMITED:
        raise InputError("These textures have over 2**30 tiles", remedy="Stream fewer at a time.")
    # No run can fill more slots than this, so a larger pool needs no larger arrays.
    ample = align_up(tails + tile_count * (1 + settings.frames_in_flight), per_heap)
    pool = UNLIMITED if settings.pool_bytes is None else settings.pool_bytes // TILE_BYTES
    slots = min(ample, pool, UNLIMITED)
    rules = {
        "latency": settings.latency,
        "evict_after": or_unlimited(settings.evict_after),
        "frames_in_flight": settings.frames_in_flight,
        "bias": settings.bias,
        "staging_tiles": settings.staging_tiles,
        "staging_frames": settings.staging_frames,
        "slots": slots,
        "capacity": slots - tails,
        "tiles_per_heap": per_heap,
        "keep_guesses": settings.keep_guesses,
    }
    tail_heaps = -(-tails // per_heap)
    totals = {"heap_slots": min(tail_heaps * per_heap, slots), "heaps_ever": tail_heaps}
    levels = {"first": layout.first, "columns": layout.columns, "rows": layout.rows, "emptied": -1}
    textures = _texture_records(feedback, layout)
    state = State(
        rules=_filled(RULES, 1, rules),
        now=_filled(TOTALS, 1, totals),
        history=np.zeros(frames, TOTALS),
        allowance=settings.allowances(frames + settings.frames_in_flight),
        textures=textures,
        levels=_filled(LEVEL, layout.first.shape, levels),
        mips=np.zeros(MAX_MIPS, MIP),
        tiles=np.zeros(tile_count + MAX_MIPS + 1, TILE),
        users=np.zeros(tile_count, np.int32),
        mappings=np.empty(1024, MAPPING),
        last_report=np.full(feedback.sizes["region"], NOT_SAMPLED, np.uint8),
        changed=np.empty(textures["regions"].max(), np.int32),
        scratch=np.empty(tile_count, np.int64),
        taken=np.zeros(slots, np.bool_),
        heap_use=np.zeros(-(-slots // per_heap), np.int32),
        retiring=np.empty(slots, np.int32),
        staged=np.zeros(frames, np.int64),
        prefetches=np.empty(0, PREFETCH),
        prefetch_of=np.zeros(tile_count, np.int32),
        ahead=np.empty(2 * tile_count, np.int32),
    )
    heads = np.arange(-MAX_MIPS - 1, 0)
    state.tiles["previous"][heads] = state.tiles["next"][heads] = heads
    state.taken[:tails] = True
    state.heap_use[:tail_heaps] = np.minimum(tails - np.arange(tail_heaps) * per_heap, per_heap)
    return state


def with_more_rows(state: State, guesses: int) -> State:
    """The same state, with room for a load of every tile that waits, and of every guess."""
    now = state.now[0]
    return state._replace(
        mappings=_with_room(state.mappings, now["issued"], now["waiting"]),
        prefetches=_with_room(state.prefetches, now["prefetched"], guesses),
    )


def _with_room(rows: Records, used: int, more: int) -> Records:
    if used + more <= len(rows):
        return rows
    larger = np.empty(2 * (used + more), rows.dtype)
    larger[:used].view(np.uint8)[:] = rows[:used].view(np.uint8)
    return larger


def _texture_records(feedback: xr.Dataset, layout: TileLayout) -> Records:
    def column(name: str) -> NDArray[np.int64]:
        return feedback[f"texture_{name}"].values

    columns = {
        "first_region": region_starts(feedback),
        "regions": column("map_width") * column("map_height"),
        "map_width": column("map_width"),
        "last_mip": column("mips") - 1,
        "streamed_mips": layout.streamed_mips,
        "region_shift_x": np.log2(column("region_width")).round(),
        "region_shift_y": np.log2(column("region_height")).round(),
        "tile_shift_x": np.log2(layout.tile_width).round(),
        "tile_shift_y": np.log2(layout.tile_height).round(),
        "finest_mip": MAX_MIPS,
    }
    return _filled(TEXTURE, feedback.sizes["texture"], columns)


def _filled(dtype: np.dtype[Any], shape: Any, columns: dict[str, Any]) -> Records:
    records = np.zeros(shape, dtype)
    for name, values in columns.items():
        records[name] = values
    return records
