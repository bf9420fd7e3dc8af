"""A Run in other forms: a residency map, a list of requests, and a Capture of its tile heaps."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._units import counted, format_bytes
from dx12lab.d3d12 import HEAP_FLAGS, TILE_BYTES
from dx12lab.model.arguments import check_whole
from dx12lab.model.capture_schema import build_capture
from dx12lab.model.deriving import with_figures
from dx12lab.model.feedback_schema import find_texture, texture_labels
from dx12lab.model.notices import notice_attrs, notices_of, result_attrs, with_doubts
from dx12lab.model.printing import DataArray
from dx12lab.model.rows import Integers, positions
from dx12lab.model.run_schema import CAUSES, ENDINGS
from dx12lab.model.schema import UNKNOWN, Schema, Table, byte_count, integer, reference, text, word
from dx12lab.streaming.layout import resident_tiles, run_layout

TILE_REQUESTS = Schema(
    "tile_requests",
    (
        Table(
            "request",
            "A load or an eviction, in the order in which they were issued",
            (
                integer("frame", "When it was issued", "frame"),
                word("kind", "What was asked for", ("load", "evict")),
                reference("texture", "texture", "Texture that the tile belongs to"),
                integer("mip", "Mip that the tile belongs to", "mip"),
                integer("x", "Column of the tile in its mip", "tiles"),
                integer("y", "Row of the tile in its mip", "tiles"),
                integer("tile", "The tile, numbered as in the Run", "tile"),
                integer("slot", "Slot of the tile pool that it takes or gives up", "slot"),
                byte_count("offset", "Where that slot lies in its tile heap"),
                integer("done", "When the tile was usable, or its slot free; -1 if never", "frame"),
                word(
                    "reason",
                    "What delayed a load longest, that it is a prefetch, or why a tile was evicted",
                    (*CAUSES, "prefetch", *ENDINGS[1:]),
                ),
                integer("mapping", "The row of the Run's mapping table", "id"),
            ),
        ),
        Table("texture", "A reserved texture", (text("name", "The texture's name"),)),
    ),
    variables=(
        integer("loads", "Loads issued", "tiles"),
        integer("evictions", "Tiles that were evicted", "tiles"),
    ),
)
_TEXTURES_ONLY = HEAP_FLAGS["deny_buffers"] | HEAP_FLAGS["deny_rt_ds_textures"]


class _Placements(NamedTuple):
    """Each time that a tile, of a tail or not, owned a slot. Times are positions of frames."""

    texture: Integers  # a position
    tile: Integers  # numbered within its texture, as Direct3D does
    slot: Integers
    start: Integers
    stop: Integers


def residency(
    run: xr.Dataset, *, frame: int | None = None, texture: int | str | None = None
) -> xr.DataArray:
    """The residency map of one texture in one frame, as (y, x) with a cell for each mip 0 tile.

    A cell holds the finest mip that is resident there together with all coarser ones. Where only
    the tail is, that is the first mip of the tail.

    Args:
        run: From `stream`.
        frame: The frame's number; by default, the last.
        texture: An id or a name. It may be left out if there is only one.

    >>> texture = dx12lab.Texture(512, 512, "BC7_UNORM")  # mip 0 is 2x2 tiles
    >>> run = dx12lab.stream(dx12lab.feedback_from_maps(texture, [[[0, 255], [255, 255]]] * 5))
    >>> dx12lab.residency(run).values.tolist()
    [[0, 1], [1, 1]]
    """
    layout = run_layout(run)
    frames = run["frame"].values
    frame = check_whole("frame", frames[-1] if frame is None else frame, frames[0], frames[-1])
    if texture is None and run.sizes["texture"] > 1:
        raise InputError(
            f"This run has {run.sizes['texture']:,} textures",
            remedy="Choose one with texture=, by its id or its name.",
        )
    at = 0 if texture is None else find_texture(run, texture)
    clamp = layout.residency_map(at, resident_tiles(run, frame))
    verdict = (
        f"In frame {frame}, the finest resident mip of {texture_labels(run)[at]} is "
        f"{clamp.min()}, in {np.count_nonzero(clamp == clamp.min()):,} of "
        f"{counted(clamp.size, 'cell')}."
    )
    attrs = {"description": "The finest mip resident with all coarser ones", "units": "mip"}
    return DataArray(
        clamp,
        dims=("y", "x"),
        coords={"frame": frame, "texture": run["texture"].values[at]},
        name="residency",
        attrs=attrs | _verdict_attrs(verdict, run),
    )


def tile_requests(run: xr.Dataset) -> xr.Dataset:
    """The loads and evictions of a Run, as a `request` table.

    Within a frame, evictions come first, children before parents. Then come the loads, parents
    before children, and last the prefetches. `dx12lab.table(result, "request")` makes a
    DataFrame of it.

    >>> texture = dx12lab.Texture(512, 512, "BC7_UNORM")  # mip 0 is 2x2 tiles
    >>> run = dx12lab.stream(dx12lab.feedback_from_maps(texture, [[[0, 255], [255, 255]]] * 5))
    >>> dx12lab.tile_requests(run)["request_mip"].values
    array([1, 0])
    """
    layout = run_layout(run)

    def column(name: str) -> np.ndarray:
        return run[f"mapping_{name}"].values

    loads, evictions = np.arange(run.sizes["mapping"]), np.flatnonzero(column("ending") != "kept")
    evictions = evictions[np.argsort(column("mip")[evictions], kind="stable")]
    frame = np.concatenate([column("stop")[evictions], column("requested")])
    order = np.argsort(frame, kind="stable")
    row, is_load = np.concatenate([evictions, loads])[order], order >= len(evictions)
    _, mip, x, y = layout.locate(column("tile")[row])
    slot, prefetch = column("slot")[row], column("prefetch")[row]
    usable = np.where(np.isin(prefetch, ("no", "used")), column("start")[row], UNKNOWN)
    cause = np.where(prefetch == "no", column("cause")[row], "prefetch")
    request = {
        "frame": frame[order],
        "kind": np.array(["evict", "load"], object)[is_load.astype(np.intp)],
        "texture": column("texture")[row],
        "mip": mip,
        "x": x,
        "y": y,
        "tile": column("tile")[row],
        "slot": slot,
        "offset": slot % int(run["tiles_per_heap"]) * TILE_BYTES,
        "done": np.where(is_load, usable, column("freed")[row]),
        "reason": np.where(is_load, cause, column("ending")[row]),
        "mapping": run["mapping"].values[row],
    }
    verdict = (
        f"{counted(len(loads), 'load')} and {counted(len(evictions), 'eviction')} "
        f"in {counted(run.sizes['frame'], 'frame')}."
    )
    if prefetched := int(run["prefetched"]):
        verdict += f" Prefetches are {prefetched:,} of the loads, and wasted ones "
        verdict += f"{int(run['prefetches_wasted']):,} of the evictions."
    texture = {"id": run["texture"].values, "name": texture_labels(run)}
    return TILE_REQUESTS.build(
        {"request": request, "texture": texture},
        variables={"loads": len(loads), "evictions": len(evictions)},
        attrs=_verdict_attrs(verdict, run),
    )


def tile_heaps(run: xr.Dataset) -> xr.Dataset:
    """The tile pool of a Run as a Capture, for `HeapMap`, `timeline`, `defragment` and the rest.

    Each frame is an event, and each texture a reserved resource with a placement for each run of
    tiles. A tile is placed from its request until its slot is free again, and a heap lives while
    anything is placed in it.

    >>> texture = dx12lab.Texture(512, 512, "BC7_UNORM")  # mip 0 is 2x2 tiles
    >>> run = dx12lab.stream(dx12lab.feedback_from_maps(texture, [[[0, 255], [255, 255]]] * 5))
    >>> dx12lab.tile_heaps(run)["heap_size"].values >> 20
    array([16])
    """
    run_layout(run)
    per_heap, tails = int(run["tiles_per_heap"]), run["texture_tail_tiles"].values
    placed, lengths = _merge_runs(_placements(run), per_heap)
    heap, heap_of_placement = _heap_lifetimes(placed, per_heap)
    number = heap.pop("number")
    slots = np.full(len(number), per_heap)
    if run["capacity"] >= 0:
        slots = np.minimum(slots, int(run["capacity"]) + tails.sum() - number * per_heap)
    heap |= {
        "size": slots * TILE_BYTES,
        "type": "DEFAULT",
        "segment": 0,
        "pool": "tiles",
        "flags": _TEXTURES_ONLY,
        "key": [f"tiles/{n}" for n in number.tolist()],
        "name": [f"Tile heap {n}" for n in number.tolist()],
    }
    placement = {
        "resource": run["texture"].values[placed.texture],
        "heap": heap_of_placement,
        "offset": placed.slot % per_heap * TILE_BYTES,
        "size": lengths * TILE_BYTES,
        "start": placed.start,
        "stop": placed.stop,
        "tile": placed.tile,
    }
    heap_bytes = run["frame_heap_bytes"].values
    figures = {
        "heaps_created": len(number),
        "peak_heap_bytes": heap_bytes.max(),
        "final_heap_bytes": heap_bytes[-1],
    }
    capture = build_capture(
        {
            "event": {"frame": run["frame"].values},
            "segment": {"name": ["L1"], "kind": "video"},
            "heap": heap,
            "resource": _resources(run),
            "placement": placement,
        },
        events=run.sizes["frame"],
        attrs={
            "api": "Direct3D 12",
            "simulated": run.attrs.get("simulated"),
            "parameters": run.attrs.get("parameters"),
            "verdict": with_doubts(_verdict(run, len(number)), notices_of(run)),
            **notice_attrs(notices_of(run)),
        },
    )
    return with_figures(capture, figures)


def _placements(run: xr.Dataset) -> _Placements:
    tails, frames = run["texture_tail_tiles"].values, run["frame"].values
    owner, slot = np.repeat(np.arange(len(tails)), tails), np.arange(tails.sum())
    tile = run["texture_tiles"].values[owner] + slot - (np.cumsum(tails) - tails)[owner]
    of_tails = _Placements(owner, tile, slot, np.zeros_like(slot), np.full_like(slot, len(frames)))
    texture = positions(run, "texture", run["mapping_texture"])
    streamed = _Placements(
        texture,
        run["mapping_tile"].values - run["texture_first_tile"].values[texture],
        run["mapping_slot"].values,
        *(np.searchsorted(frames, run[f"mapping_{n}"].values) for n in ("requested", "freed")),
    )
    placed = _Placements(*map(np.concatenate, zip(of_tails, streamed, strict=True)))
    # A selection of frames leaves out the tiles of the others.
    return _Placements(*(column[placed.start < placed.stop] for column in placed))


def _merge_runs(placed: _Placements, per_heap: int) -> tuple[_Placements, Integers]:
    """The first of each run of neighbouring tiles in neighbouring slots, and the runs' lengths."""
    leads = placed.slot % per_heap == 0
    leads[:1] = True
    for column, stride in zip(placed, _Placements(0, 1, 1, 0, 0), strict=True):  # type: ignore[arg-type]
        leads[1:] |= np.diff(column) != stride
    first = np.flatnonzero(leads)
    return _Placements(*(column[first] for column in placed)), np.diff(first, append=len(leads))


def _heap_lifetimes(placed: _Placements, per_heap: int) -> tuple[dict[str, Any], Integers]:
    """A heap for each unbroken time that a range of slots is in use, and each placement's heap."""
    number, span = placed.slot // per_heap, placed.stop.max(initial=0) + 1
    # On one axis, with each range of slots after the last, one running maximum serves them all.
    order = np.argsort(number * span + placed.start, kind="stable")
    start, stop = ((number * span + times)[order] for times in (placed.start, placed.stop))
    reach = np.maximum.accumulate(stop)
    created = start > np.append(-1, reach[:-1])
    heap_of_placement = np.empty_like(number)
    heap_of_placement[order] = np.cumsum(created) - 1
    heap = {
        "number": start[created] // span,
        "start": start[created] % span,
        "stop": reach[np.roll(created, -1)] % span,
    }
    return heap, heap_of_placement


def _resources(run: xr.Dataset) -> dict[str, Any]:
    def column(name: str) -> Any:
        return run[f"texture_{name}"].values

    return {name: column(name) for name in ("width", "height", "format")} | {
        "id": run["texture"].values,
        "name": texture_labels(run),
        "key": [str(id_) for id_ in run["texture"].values.tolist()],
        "kind": "texture2d",
        "size": (column("tiles") + column("tail_tiles")) * TILE_BYTES,
        "alignment": TILE_BYTES,
        "flags": 0,
        "reserved": True,
        "estimated": column("tail_estimated"),
        "mip_levels": column("mips"),
        "depth_or_array_size": 1,
        "samples": 1,
    }


def _verdict(run: xr.Dataset, heaps: int) -> str:
    used, spent = (run[f"frame_{name}_bytes"].values for name in ("used", "heap"))
    return (
        f"{counted(heaps, 'tile heap')} created, of {format_bytes(spent.max())} at the peak. In "
        f"the last frame, tiles fill {format_bytes(used[-1])} of {format_bytes(spent[-1])}."
    )


def _verdict_attrs(verdict: str, run: xr.Dataset) -> dict[str, Any]:
    return {"simulated": run.attrs.get("simulated", ""), **result_attrs(verdict, run)}
