"""From the kernels' final state to a Run."""

import json
from dataclasses import asdict

import numpy as np
import xarray as xr

from dx12lab.d3d12 import TILE_BYTES
from dx12lab.feedback.settings import stored_options
from dx12lab.model.feedback_schema import TEXTURE, reports
from dx12lab.model.notices import notice_attrs, notices_of
from dx12lab.model.rows import Columns, Integers, column
from dx12lab.model.run_schema import CAUSES, COMPARED, ENDINGS, RUN
from dx12lab.model.schema import UNKNOWN
from dx12lab.streaming.layout import MAX_MIPS, TileLayout
from dx12lab.streaming.playing import Comparison
from dx12lab.streaming.settings import StreamSettings
from dx12lab.streaming.state import State
from dx12lab.streaming.verdict import run_verdict

# These would tell only how far apart separate views happen to be.
_OF_PLAY = (
    *("missing_share", "sharp_share", "time_to_sharp", "mean_delay"),
    *("pop_in", "pop_in_between_cuts", "cuts"),
)
_STREAMERS = ("", "baseline_", "oracle_")


def build_run(
    feedback: xr.Dataset,
    layout: TileLayout,
    settings: StreamSettings,
    tails: Integers,
    tails_given: bool,
    state: State,
    policies: tuple[str, ...],
    comparison: Comparison | None = None,
) -> xr.Dataset:
    """There is a `comparison` if the `policies` were followed."""
    frame = _frame_columns(state, int(tails.sum()))
    mapping = _mapping_columns(state, settings)
    figures = _sharpness(frame, mapping) | _costs(frame, tails, state, settings)
    if comparison:
        mapping = _with_prefetches(mapping, state, layout)
        frame["baseline_missing"] = _frame_columns(comparison.baseline, 0)["missing"]
        for who, other in comparison._asdict().items():
            figures |= _compared(who, other, tails, settings)
        # Guessing early is not always best, and an oracle could as well guess as the others did.
        for name in COMPARED["oracle"]:
            figures[f"oracle_{name}"] = min(figures[who + name] for who in _STREAMERS)
    if stored_options(feedback).get("separate_views"):
        figures |= dict.fromkeys(_OF_PLAY) | {"limited_by": "unknown"}
        frame |= dict.fromkeys(("pop_in", "pop_in_between_cuts", "time_to_sharp"), UNKNOWN)
    frame["unreported"] = _unreported(feedback, len(state.history))
    estimated = layout.packed & (not tails_given)
    texture = _texture_columns(feedback, layout, state) | {
        "tail_tiles": tails,
        "tail_estimated": estimated,
        "loads": np.bincount(mapping["texture"], minlength=len(tails)),
    }
    # The kernels know positions; a Run holds ids.
    first_frame = feedback["frame"].values[0]
    frame["id"] = first_frame + np.arange(len(state.history))
    mapping["texture"] = texture["id"][mapping["texture"]]
    for name in ("wanted", "requested", "start", "stop", "freed"):
        mapping[name] += first_frame
    parameters = asdict(settings) | {"tail_tiles": tails.tolist() if tails_given else None}
    parameters["prefetch"] = "+".join(policies) or None
    assumed = _assumptions(feedback, settings, bool(estimated.any()))
    run = RUN.build(
        {"frame": frame, "texture": texture, "mapping": mapping},
        variables=figures,
        attrs={
            "simulated": f"{assumed} {_of_prefetching(policies)}" if comparison else assumed,
            "source": feedback.attrs.get("source"),
            "feedback_parameters": feedback.attrs.get("parameters"),
            "scene": feedback.attrs.get("scene"),
            "parameters": json.dumps(parameters),
            **notice_attrs(notices_of(feedback)),
        },
    )
    run.attrs["verdict"] = run_verdict(run)
    return run


def _frame_columns(state: State, tails: int) -> Columns:
    history = state.history
    waiting, missing = history["waiting"], history["waiting"] + history["arriving"]
    shortage = np.maximum(history["wanted"] - state.rules["capacity"][0], 0)
    # No bandwidth would bring in the tiles that the pool cannot hold.
    late_pool = np.where(history["blocked"], waiting, shortage)
    # As with tiles, the memory of a whole mip is free once the frames in flight have finished.
    freed = np.pad(history["whole_mips_evicted"], (state.rules["frames_in_flight"][0], 0))
    whole_mips = history["whole_mips_loaded"] - freed[: len(history)]
    loaded = np.bincount(state.mappings["start"][: history["issued"][-1]], minlength=len(history))
    reads = history["issued"] - history["hits"] + history["prefetched"]
    held = tails + history["issued"] - history["freed"] + history["ahead"]
    return {
        "wanted": history["wanted"].copy(),
        "resident": loaded[: len(history)].cumsum() - history["evicted"],
        "missing": missing,
        "requested": np.diff(reads, prepend=0),
        "loaded": loaded[: len(history)],
        "evicted": np.diff(history["evicted"], prepend=0),
        "late_latency": history["arriving"].copy(),
        "late_bandwidth": waiting - late_pool,
        "late_pool": late_pool,
        "pop_in": history["pop_in"].copy(),
        "pop_in_between_cuts": history["pop_in_between_cuts"].copy(),
        "prefetched": np.diff(history["prefetched"], prepend=0),
        "ahead": history["ahead"].copy(),
        "shortage": shortage,
        "time_to_sharp": _time_to_sharp(history["missing_since"]),
        "used_bytes": held * TILE_BYTES,
        "heap_bytes": history["heap_slots"] * TILE_BYTES,
        "whole_mip_bytes": (tails + history["whole_mip_tiles"]) * TILE_BYTES,
        "whole_mip_used_bytes": (tails + whole_mips) * TILE_BYTES,
    }


def _unreported(feedback: xr.Dataset, frames: int) -> Integers:
    silent, numbers = np.full(frames, feedback.sizes["texture"]), feedback["frame"].values
    silent[numbers - numbers[0]] -= np.count_nonzero(reports(feedback), 1)
    return silent


def _time_to_sharp(missing_since: Integers) -> Integers:
    """A moving camera always has tiles in flight, so each frame is judged by its own tiles."""
    frames = np.arange(len(missing_since))
    caught_up = np.maximum(np.searchsorted(missing_since, frames, side="right"), frames)
    return np.where(caught_up < len(frames), caught_up - frames, -1)


def _mapping_columns(state: State, settings: StreamSettings) -> Columns:
    rows, end = state.mappings[: state.now["issued"][0]], len(state.history)
    columns = {
        name: rows[name].astype(np.int64)
        for name in ("tile", "texture", "mip", "slot", "wanted", "requested", "start", "stop")
    }
    wanted, requested, start, stop = (columns[n] for n in ("wanted", "requested", "start", "stop"))
    kept = stop < 0
    stop[kept] = np.maximum(start[kept], end)
    blocked_before = np.cumsum(state.history["blocked"]) - state.history["blocked"]
    for_pool = blocked_before[requested] - blocked_before[wanted]
    for_bandwidth = requested - wanted - for_pool
    queued_longer = np.maximum(for_pool, for_bandwidth) > settings.latency
    cause = queued_longer.astype(np.uint8) + (queued_longer & (for_pool > for_bandwidth))
    return columns | {
        "freed": np.minimum(stop + settings.frames_in_flight, end),
        "cause": np.array(CAUSES, object)[cause],
        "ending": np.array(ENDINGS, object)[rows["ending"]],
    }


def _with_prefetches(mapping: Columns, state: State, layout: TileLayout) -> Columns:
    """A prefetch that was used is the load of its mapping. Each other one gets a row."""
    prefetches = state.prefetches[: state.now["prefetched"][0]]
    rows = state.mappings["prefetch"][: state.now["issued"][0]]
    requested = mapping["requested"].copy()
    requested[rows > 0] = prefetches["requested"][rows[rows > 0] - 1]
    used = mapping | {"requested": requested, "prefetch": np.where(rows > 0, "used", "no")}
    unused = np.delete(prefetches, rows[rows > 0] - 1)
    dropped = unused["stop"] >= 0
    texture, mip, _, _ = layout.locate(unused["tile"])
    end = np.where(dropped, unused["stop"], len(state.history))
    others = {name: unused[name] for name in ("tile", "slot", "requested")} | {
        **dict.fromkeys(("wanted", "start", "stop", "freed"), end),
        "texture": texture,
        "mip": mip,
        "cause": np.full(len(unused), CAUSES[0]),
        "ending": np.where(dropped, "dropped", "kept"),
        "prefetch": np.where(dropped, "wasted", "pending"),
    }
    joined = {name: np.concatenate([used[name], others[name]]) for name in used}
    turn = np.concatenate([rows, np.delete(np.arange(len(prefetches)), rows[rows > 0] - 1) + 1])
    order = np.lexsort((turn, joined["requested"]))
    return {name: values[order] for name, values in joined.items()}


def _compared(who: str, state: State, tails: Integers, settings: StreamSettings) -> Columns:
    frame = _frame_columns(state, int(tails.sum()))
    figures = _sharpness(frame, _mapping_columns(state, settings))
    figures |= _costs(frame, tails, state, settings)
    return {f"{who}_{name}": figures[name] for name in COMPARED[who]}


def _texture_columns(feedback: xr.Dataset, layout: TileLayout, state: State) -> Columns:
    finest = state.textures["finest_mip"]
    names = (field.name for field in TEXTURE.fields if f"texture_{field.name}" in feedback)
    cases = [finest < layout.streamed_mips, finest < MAX_MIPS, reports(feedback).any(0)]
    return {name: column(feedback, f"texture_{name}") for name in names} | {
        "id": feedback["texture"].values,
        "streamed_mips": layout.streamed_mips,
        "first_tile": layout.first[:, 0].copy(),
        "tiles": layout.tiles,
        "peak_wanted": state.textures["peak_wanted"].copy(),
        "finest_mip": np.where(finest < MAX_MIPS, finest, -1),
        "reach": np.select(cases, ["tiles", "tail", "unseen"], "unknown"),
    }


def _sharpness(frame: Columns, mapping: Columns) -> Columns:
    missing, waits = frame["missing"], frame["time_to_sharp"]
    late = {cause: frame[f"late_{cause}"].sum() for cause in CAUSES}
    landed = mapping["start"] < len(missing)
    delays = mapping["start"][landed] - mapping["wanted"][landed]
    return {
        "missing_share": missing.sum() / max(frame["wanted"].sum(), 1),
        "sharp_share": np.mean(missing == 0),
        "time_to_sharp": waits.max() if np.count_nonzero(waits < 0) <= waits.max() else -1,
        "pop_in": frame["pop_in"].sum(),
        "pop_in_between_cuts": frame["pop_in_between_cuts"].sum(),
        "mean_delay": delays.mean() if len(delays) else np.nan,
        "limited_by": max(late, key=late.__getitem__) if missing.any() else "nothing",
    }


def _costs(frame: Columns, tail_tiles: Integers, state: State, settings: StreamSettings) -> Columns:
    tails, loads = int(tail_tiles.sum()), int(frame["requested"].sum())
    pool, now = settings.pool_bytes, state.now[0]
    wasted = now["prefetched"] - now["hits"] - now["ahead"]
    return {
        "loads": loads,
        "reloads": now["reloads"],
        "cuts": state.history["cut"][1:].sum(),
        "prefetched": now["prefetched"],
        "prefetches_used": now["hits"],
        "prefetches_wasted": wasted,
        "wasted_read_bytes": round(wasted * TILE_BYTES / settings.compression),
        "peak_ahead_bytes": frame["ahead"].max() * TILE_BYTES,
        "crowded_frames": state.history["crowded"].sum(),
        "read_bytes": round(loads * TILE_BYTES / settings.compression),
        "peak_heap_bytes": frame["heap_bytes"].max(),
        "peak_used_bytes": frame["used_bytes"].max(),
        "peak_whole_mip_bytes": frame["whole_mip_used_bytes"].max(),
        "needed_bytes": (tails + frame["wanted"].max()) * TILE_BYTES,
        "whole_mip_bytes": frame["whole_mip_bytes"].max(),
        "full_chain_bytes": (tails + len(state.users)) * TILE_BYTES,
        "tail_bytes": tails * TILE_BYTES,
        "capacity": -1 if pool is None else pool // TILE_BYTES - tails,
        "shortage": frame["shortage"].max(),
        "tiles_per_heap": settings.heap_size // TILE_BYTES,
    }


def _of_prefetching(policies: tuple[str, ...]) -> str:
    text = "A prefetch is assumed to be cancelled at once if a wanted tile needs its place."
    if "camera" in policies:
        text += " The view ahead is drawn from the scene itself, in which nothing else moves."
    return text


def _assumptions(feedback: xr.Dataset, settings: StreamSettings, tails_estimated: bool) -> str:
    origin = "simulated" if "simulated" in feedback.attrs else "recorded"
    sentences = [f"A simulated streamer, driven by {origin} feedback.", settings.storage_sentence]
    if tails_estimated:
        sentences.append("The size of the packed tails is an estimate; a driver chooses it.")
    return " ".join(sentences)
