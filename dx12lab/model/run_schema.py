"""The Run: which tiles a simulated streamer held, in which slots of its tile pool, and when."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._units import MAX_BYTES
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.model.capture_rules import row_problem
from dx12lab.model.feedback_schema import TEXTURE, texture_problems
from dx12lab.model.rows import positions
from dx12lab.model.schema import (
    Field,
    Schema,
    Table,
    boolean,
    byte_count,
    integer,
    real,
    reference,
    word,
)

CAUSES = ("latency", "bandwidth", "pool")
ENDINGS = ("kept", "timeout", "pressure", "displaced", "dropped")
MAX_HEAP_TILES = 1 << 20  # 64 GiB


def _tiles(name: str, description: str) -> Field:
    return integer(name, description, "tiles")


def _frame_number(name: str, description: str) -> Field:
    return integer(name, description, "frame")


_FRAME = Table(
    "frame",
    "A frame, by its number. Counts are of standard tiles; packed tails are counted apart",
    (
        _tiles("wanted", "Tiles that the feedback asks for, with their coarser parents"),
        _tiles("resident", "Tiles that can be sampled, wanted or not"),
        _tiles("missing", "Wanted tiles that are not resident, those in flight included"),
        _tiles("requested", "Loads issued, prefetches included"),
        _tiles("prefetched", "Prefetches issued"),
        _tiles("ahead", "Prefetched tiles that have a slot and are not used yet"),
        _tiles("loaded", "Loads that became usable"),
        _tiles("evicted", "Tiles that stopped being resident"),
        _tiles("late_latency", "Missing tiles that are on their way"),
        _tiles("late_bandwidth", "Missing tiles that wait for bandwidth, staging or a turn"),
        _tiles("late_pool", "Missing tiles that wait for a slot"),
        _tiles("pop_in", "Wanted tiles that became usable, and were missing a frame ago"),
        _tiles("pop_in_between_cuts", "Pop-in of tiles that were not first wanted at a cut"),
        integer("baseline_missing", "Tiles missing without prefetching", "tiles", optional=True),
        _tiles("shortage", "Wanted tiles beyond those that the tile pool can hold"),
        integer(
            "time_to_sharp",
            "Frames until its missing tiles have all come or left the view; -1 if past the end",
            "frames",
        ),
        byte_count("used_bytes", "Slots taken: tails, and all tiles from request to release"),
        byte_count("heap_bytes", "Size of the tile heaps that exist"),
        byte_count("whole_mip_bytes", "Size of all mips that have a wanted tile, and the tails"),
        byte_count(
            "whole_mip_used_bytes",
            "What `used_bytes` would be if each mip were held whole while any of its tiles is",
        ),
        integer("unreported", "Textures that gave no report, and so keep their last"),
    ),
)
_TEXTURE = Table(
    "texture",
    "A reserved texture",
    (
        *TEXTURE.fields,
        integer("streamed_mips", "Mips that are streamed by the tile; the rest are its tail"),
        integer("first_tile", "Its first tile; the rest follow by x, then y, then mip", "tile"),
        _tiles("tiles", "Tiles of its streamed mips"),
        _tiles("tail_tiles", "Tiles of its packed mips or, if it has none, of its coarsest mip"),
        boolean("tail_estimated", "The size of its tail is an estimate; a driver chooses it"),
        _tiles("peak_wanted", "The most of its tiles that one frame wanted"),
        integer(
            "finest_mip", "The finest mip that was ever wanted, tail included; -1 if none", "mip"
        ),
        word(
            "reach",
            "Whether it was wanted in tiles, only in its tail, or not at all; unknown if it never "
            "reported, or the Run is too old to say",
            ("unknown", "unseen", "tail", "tiles"),
        ),
        _tiles("loads", "Loads issued for it"),
    ),
)
# A tile is resident while start <= frame < stop, and owns its slot while
# requested <= frame < freed. A prefetch that is not used has wanted = start = stop = freed.
_MAPPING = Table(
    "mapping",
    "One load of a tile and its time in the tile pool, in the order of the requests",
    (
        integer("tile", "The tile, numbered through all textures", "tile"),
        reference("texture", "texture", "Texture that the tile belongs to"),
        integer("mip", "Mip that the tile belongs to", "mip"),
        integer("slot", "Its 64 KiB of the tile pool; tails have the first slots", "slot"),
        _frame_number("wanted", "When it began to wait for this load"),
        _frame_number("requested", "When its load was issued"),
        _frame_number("start", "When it became usable; past the last frame if still in flight"),
        _frame_number("stop", "When it was evicted; else the last frame plus 1, or its start"),
        _frame_number("freed", "When its slot could be used again; at most the last frame plus 1"),
        word("cause", "What delayed it longest", CAUSES),
        word(
            "ending",
            "Why it left: unused too long, unused, for a coarser tile, or as a wasted prefetch",
            ENDINGS,
        ),
        word(
            "prefetch",
            "Whether it was read before it was wanted, and what came of that. If not used, it "
            "is never resident, and is wanted, starts and stops as its slot is freed",
            ("no", "used", "wasted", "pending"),
        ),
    ),
)
# `sweep` collects these, so none may have the name of an option of `stream`.
FIGURES = (
    real("missing_share", "Share of wanted tiles that were missing, over all frames"),
    real("sharp_share", "Share of frames with no tile missing"),
    integer("time_to_sharp", "The longest wait for a tile; -1 if it outlasts the run", "frames"),
    _tiles("pop_in", "Tiles that appeared late, in view"),
    _tiles("pop_in_between_cuts", "Tiles that appeared late, apart from the start and cuts"),
    integer("cuts", "Frames after the first in which most wanted tiles are new", "frames"),
    real("mean_delay", "Mean time from wanted to usable, of the tiles that came", "frames"),
    word("limited_by", "The cause of most missing tiles", ("nothing", *CAUSES, "unknown")),
    _tiles("loads", "Loads issued, prefetches included"),
    _tiles("prefetched", "Loads issued before their tile was wanted"),
    _tiles("prefetches_used", "Prefetched tiles that were then used"),
    _tiles("prefetches_wasted", "Prefetched tiles that were dropped unused"),
    byte_count("wasted_read_bytes", "Bytes read for wasted prefetches, compressed"),
    byte_count("peak_ahead_bytes", "The most that prefetched tiles took while not yet used"),
    integer("crowded_frames", "Frames in which a prefetch found no free slot", "frames"),
    _tiles("reloads", "Loads of a tile that had been loaded before"),
    byte_count("read_bytes", "Bytes read from storage, compressed, without the tails"),
    byte_count("peak_heap_bytes", "The most video memory that the tile heaps took"),
    byte_count("peak_used_bytes", "The most that tiles and tails took in them"),
    byte_count("peak_whole_mip_bytes", "The same for whole mips that are kept as long"),
    byte_count("needed_bytes", "The most that one frame wanted, with the tails"),
    byte_count("whole_mip_bytes", "The most that one frame wanted in whole mips, with the tails"),
    byte_count("full_chain_bytes", "Size of all mips of all textures"),
    byte_count("tail_bytes", "Size of the tails, which are always resident"),
    _tiles("capacity", "Tiles that the tile pool holds beside the tails; -1 if it has no limit"),
    _tiles("shortage", "The most that one frame wanted beyond the capacity"),
    _tiles("tiles_per_heap", "Slots in one tile heap"),
)
# A Run that prefetches also has these figures of two other streamers with the same settings.
_OF_BLUR = ("pop_in", "pop_in_between_cuts", "missing_share")
COMPARED = {
    "baseline": (*_OF_BLUR, "peak_heap_bytes", "peak_used_bytes", "read_bytes"),
    "oracle": _OF_BLUR,
}
_COMPARISONS = tuple(
    replace(
        each, name=f"{who}_{each.name}", description=f"{each.description}, {how}", optional=True
    )
    for who, how in (("baseline", "without prefetching"), ("oracle", "if the future were known"))
    for each in FIGURES
    if each.name in COMPARED[who]
)


def _run_problems(run: xr.Dataset) -> Iterator[str]:
    frames = run["frame"].values
    if not len(frames) or (np.diff(frames) != 1).any():
        yield "frames must follow one another without gaps"
    if not 1 <= run["tiles_per_heap"] <= MAX_HEAP_TILES:
        yield f"tiles_per_heap must be from 1 to {MAX_HEAP_TILES:,}"
    if not -1 <= run["capacity"] <= MAX_BYTES // TILE_BYTES:
        yield "capacity must be a number of tiles, or -1"
    if not run.sizes["texture"]:
        yield "there must be at least one texture"
    yield from texture_problems(run)
    tails = run["texture_tail_tiles"].values
    if (tails < 0).any() or sum(tails.tolist()) * TILE_BYTES != int(run["tail_bytes"]):
        yield "texture_tail_tiles must add up to tail_bytes"
    texture = positions(run, "texture", run["mapping_texture"])
    if (texture < 0).any():
        yield from row_problem(run, "mapping", texture < 0, "needs a texture")
        return
    index = run["mapping_tile"].values - run["texture_first_tile"].values[texture]
    bad = (index < 0) | (index >= run["texture_tiles"].values[texture])
    yield from row_problem(run, "mapping", bad, "has a tile that its texture lacks")
    slot, capacity = run["mapping_slot"].values - tails.sum(), int(run["capacity"])
    bad = (slot < 0) | (slot >= (capacity if capacity >= 0 else 1 << 31))
    yield from row_problem(run, "mapping", bad, "has a slot outside the tile pool")
    requested, start, stop, freed = (
        run[f"mapping_{name}"].values for name in ("requested", "start", "stop", "freed")
    )
    bad = (start < requested) | (stop < start) | (freed <= requested)
    problem = "needs requested <= start <= stop, and requested < freed"
    yield from row_problem(run, "mapping", bad, problem)


def from_format_1(run: xr.Dataset) -> xr.Dataset:
    """A Run that the first release stored. What it did not count is not recorded."""
    added = {
        "peak_used_bytes": run["frame_used_bytes"].values.max(),
        "peak_whole_mip_bytes": None,
        "frame_whole_mip_used_bytes": None,
        "frame_unreported": None,
    }
    run = _with(run, added)
    # It set tile heaps that keep their tiles against whole mips that keep none, and it named a
    # storage preset whose figures could have been overridden.
    for name, untrue, true in (
        ("verdict", r", against .* for whole chains", ""),
        ("simulated", r"Storage is a typical", "Storage began from the preset for a typical"),
    ):
        run.attrs[name] = re.sub(untrue, true, run.attrs.get(name, ""))
    return run.assign_attrs(dx12lab_schema=2)


def from_format_2(run: xr.Dataset) -> xr.Dataset:
    """Its `finest_mip` is -1 for a texture that was wanted only in its tail, as for one unseen."""
    reach = np.where(run["texture_finest_mip"].values < 0, "unknown", "tiles")
    run["texture_reach"] = RUN.variable("texture_reach", reach)
    return run.assign_attrs(dx12lab_schema=3)


def from_format_3(run: xr.Dataset) -> xr.Dataset:
    """It prefetched nothing, and did not look for cuts."""
    none = (
        *("prefetched", "prefetches_used", "prefetches_wasted", "wasted_read_bytes"),
        *("peak_ahead_bytes", "crowded_frames", "frame_prefetched", "frame_ahead"),
    )
    unknown = ("cuts", "pop_in_between_cuts", "frame_pop_in_between_cuts")
    added = {**dict.fromkeys(none, 0), **dict.fromkeys(unknown), "mapping_prefetch": "no"}
    return _with(run, added).assign_attrs(dx12lab_schema=4)


def _with(run: xr.Dataset, added: dict[str, Any]) -> xr.Dataset:
    """With one value for each of these variables; None for one that is not recorded."""
    for name, values in added.items():
        run[name] = RUN.variable(name, values, tuple(run.sizes[d] for d in RUN.fields[name][0]))
    return run


def finest_in_words(run: xr.Dataset) -> list[str]:
    """For each texture, the finest mip that was wanted, as tables show it."""
    forms = {"tiles": "{}", "tail": "{} (tail)", "unseen": "not seen", "unknown": "not recorded"}
    pairs = zip(run["texture_reach"].values, run["texture_finest_mip"].values, strict=True)
    return [forms[reach].format(mip) for reach, mip in pairs]


RUN = Schema(
    "run",
    (_FRAME, _TEXTURE, _MAPPING),
    variables=(*FIGURES, *_COMPARISONS),
    attributes={
        "verdict": "The answer in a few sentences",
        "simulated": "What was simulated or estimated, in words",
        "notices": "What the feedback lacks, a line for each",
        "source": "Name of the file that the feedback was read from",
        "scene": "The name of the scene that the feedback was simulated from",
        "feedback_parameters": "The options of that simulation, as JSON",
        "parameters": "The options of `stream`, as JSON",
    },
    version=4,
    rules=_run_problems,
)
