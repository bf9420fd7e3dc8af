"""A Run, and one of its frames, in words."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._units import counted, format_bytes, percent
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.feedback.settings import stored_options
from dx12lab.model.notices import result_attrs
from dx12lab.model.run_schema import CAUSES, COMPARED
from dx12lab.model.schema import UNKNOWN

SEPARATE_VIEWS = (
    "The frames are separate views, not a walk, so each is a camera cut: blur, pop-in, loads and "
    "the tile heaps' peak are not those of play."
)
_NOW = {
    "latency": "on the way",
    "bandwidth": "waiting to be read",
    "pool": "waiting for a slot",
}
# A small picture samples other texels than the full frame did, so a few pixels may always be off.
_STRAY_PIXELS = 0.005


def run_verdict(run: xr.Dataset) -> str:
    """Whether the pool is large enough, what the blur is due to, and what is saved or gained."""
    sentences = [_pool_sentence(run), _blur_sentence(run), _memory_sentence(run)]
    if is_of_separate_views(run):
        sentences[1:] = [SEPARATE_VIEWS, "Give the scene a path to measure those."]
        if policies_of(run):
            sentences.append("No view says anything of the next, so nothing was prefetched.")
    elif is_compared(run):
        sentences = [prefetch_verdict(run), *sentences[:2]]
    if (bias := _bias(run)) > 0:
        sentences.insert(0, f"With the bias, wanted tiles are {_coarser(bias)}.")
    if stale := np.count_nonzero(run["frame_unreported"].values > 0):
        sentences.append(
            f"In {stale:,} of {counted(run.sizes['frame'], 'frame')} a texture gave no report, "
            "so the view may have wanted other tiles."
        )
    if sampled := _sampled_share(run):
        sentences.append(f"Feedback came from {sampled} of the pixels, so the view may want more.")
    return result_attrs(" ".join(sentences), run)["verdict"]


def frame_verdict(run: xr.Dataset, frame: int, blurry: float | None = None) -> str:
    """What limits sharpness in the frame at this position.

    `blurry` is the share of its textured pixels that are too coarse, if it was drawn.
    """

    def value(name: str) -> int:
        return int(run.variables[f"frame_{name}"].values[frame])

    if not value("missing"):
        return _with_all_tiles(run, frame, blurry)
    if is_of_separate_views(run):
        wanted = counted(value("wanted"), "wanted tile")
        return f"{value('missing'):,} of {wanted} missing. {SEPARATE_VIEWS}"
    late = {cause: value(f"late_{cause}") for cause in CAUSES}
    cause = max(late, key=late.__getitem__)
    text = (
        f"Limited by {_cause_in_words(run, cause)}: {value('missing'):,} of "
        f"{counted(value('wanted'), 'wanted tile')} missing; {late[cause]:,} {_NOW[cause]}."
    )
    if value("shortage"):
        text += f" The tile pool is {format_bytes(value('shortage') * TILE_BYTES)} too small."
    elif (wait := value("time_to_sharp")) > 0:
        now, start = run["frame"].values[frame], run["mapping_start"].values
        coming = (run["mapping_wanted"].values <= now) & (now < start) & (start <= now + wait)
        end = "Caught up" if coming.sum() >= value("missing") else "They come or leave the view"
        text += f" {end} in {counted(wait, 'frame')}."
    if (bias := _bias(run)) > 0:
        text += f" With the bias, wanted tiles are {_coarser(bias)}."
    return text


def is_of_separate_views(run: xr.Dataset) -> bool:
    return bool(_option(run, "separate_views", attr="feedback_parameters"))


def is_compared(run: xr.Dataset) -> bool:
    """Whether it prefetched, and so has the figures of a baseline and an oracle."""
    return all(f"{who}_{name}" in run for who, names in COMPARED.items() for name in names)


def policies_of(run: xr.Dataset) -> str:
    """As `prefetch` takes them; empty if there were none."""
    return str(stored_options(run).get("prefetch") or "")


def prefetch_verdict(run: xr.Dataset) -> str:
    """What prefetching gains, and what it costs; empty if the Run did none."""
    return " ".join(_prefetch_sentences(run)) if is_compared(run) else ""


def _prefetch_sentences(run: xr.Dataset) -> Iterator[str]:
    def change(name: str, spell: Callable[[Any], str]) -> str:
        old, new = _figure(run, f"baseline_{name}"), _figure(run, name)
        if spell(old) == spell(new):
            return f"stays at {'' if old == new else 'about '}{spell(new)}"
        before = spell(old).removesuffix(" tiles")
        return f"{'falls' if new < old else 'rises'} from {before} to {spell(new)}"

    tiles, cuts = partial(counted, noun="tile"), _figure(run, "cuts")
    jumps = f"the start and {counted(cuts, 'cut')}" if cuts else "the start"
    yield (
        f"With prefetching ({policies_of(run).replace('+', ' and ')}), pop-in apart from {jumps} "
        f"{change('pop_in_between_cuts', tiles)}; an oracle that knows the future leaves "
        f"{_figure(run, 'oracle_pop_in_between_cuts'):,}."
    )
    if crowded := _figure(run, "crowded_frames"):
        yield (
            f"Prefetches, the oracle's too, take only free slots, and ran out of them in "
            f"{crowded:,} of {counted(run.sizes['frame'], 'frame')}: a larger tile pool or a "
            "shorter eviction delay may gain more."
        )
    yield (
        f"Over all frames, pop-in {change('pop_in', tiles)}, and the share of wanted tiles that "
        f"are missing {change('missing_share', percent)}."
    )
    if _pop_in_misleads(run):
        yield "A tile that does not arrive while it is wanted never pops in, so go by that share."
    yield (
        f"The tile heaps' peak {change('peak_heap_bytes', format_bytes)}, and the amount read "
        f"{change('read_bytes', format_bytes)}."
    )
    prefetched, used, wasted = (
        _figure(run, name) for name in ("prefetched", "prefetches_used", "prefetches_wasted")
    )
    pending = f", {rest:,} pending at the end" if (rest := prefetched - used - wasted) else ""
    if prefetched:
        yield f"{tiles(prefetched)} prefetched: {used:,} used, {wasted:,} wasted{pending}."
    elif _figure(run, "limited_by") == "bandwidth":
        yield "Nothing was prefetched: wanted tiles are read first, and storage falls behind them."
    else:
        yield "Nothing was prefetched."


def _pop_in_misleads(run: xr.Dataset) -> bool:
    """Whether tiles are held up for long, or pop-in and the missing share tell different tales."""
    if _figure(run, "shortage") or _figure(run, "limited_by") in ("bandwidth", "pool"):
        return True
    popped, missing = (
        (
            np.sign(_figure(run, name)),
            np.sign(_figure(run, name) - _figure(run, f"baseline_{name}")),
        )
        for name in ("pop_in", "missing_share")
    )
    return popped != missing


def _with_all_tiles(run: xr.Dataset, frame: int, blurry: float | None) -> str:
    """A frame that lacks no tile is sharp only if its feedback asked for all that it shows."""
    wanted, bias = int(run["frame_wanted"].values[frame]), _bias(run)
    fact = "the packed tails hold all that the feedback asks for"
    if wanted:
        fact = f"none of {counted(wanted, 'wanted tile')} is missing"
    silent = int(run["frame_unreported"].values[frame])
    doubt = ""
    if silent > 0:
        doubt = f"{counted(silent, 'texture')} gave no report in this frame"
    elif sampled := _sampled_share(run):
        doubt = f"feedback came from {sampled} of the pixels"
    is_blurry = blurry is not None and blurry >= _STRAY_PIXELS
    if bias > 0 and (is_blurry or (blurry is None and wanted)):
        also = f" Also, {doubt}." if doubt else ""
        return f"Limited by the bias: no tile is missing, but they are {_coarser(bias)}.{also}"
    if is_blurry:
        return f"Limited by the feedback: {fact}, but {doubt or 'the picture needs finer mips'}."
    if blurry is not None or not (doubt or bias > 0 or silent == UNKNOWN):
        return f"Sharp: {fact}."
    if bias > 0:
        fact += ", after the bias"
    return f"{fact.capitalize()}, but {doubt}." if doubt else f"{fact.capitalize()}."


def _figure(run: xr.Dataset, name: str) -> Any:
    return run.variables[name].values.item()


def _option(run: xr.Dataset, name: str, attr: str = "parameters") -> Any:
    """A numeric option; None for no limit, or if the Run does not say."""
    try:
        value = json.loads(run.attrs[attr])[name]
        return value if abs(value) < 2**1000 else None
    except (KeyError, TypeError, ValueError, RecursionError):  # also if edited by hand
        return None


def _bias(run: xr.Dataset) -> int:
    return int(_option(run, "bias") or 0)


def _sampled_share(run: xr.Dataset) -> str:
    """Empty unless it is known that only some pixels wrote feedback."""
    share = _option(run, "share", attr="feedback_parameters")
    return percent(share) if share is not None and share < 1 else ""


def _coarser(bias: int) -> str:
    return f"{counted(bias, 'mip')} coarser than the feedback asks"


def _cause_in_words(run: xr.Dataset, cause: str) -> str:
    """Three limits pace the loads, and a faster drive lifts only one of them."""
    if cause != "bandwidth":
        return "a full tile pool" if cause == "pool" else cause
    tiles_a_frame = {}
    if rate := _option(run, "bandwidth"):
        rate *= (_option(run, "compression") or 1) / (_option(run, "frame_rate") or 60)
        tiles_a_frame[cause] = rate / TILE_BYTES
    if most := _option(run, "max_loads_per_frame"):
        tiles_a_frame[f"{cause} (the limit of {counted(most, 'load')} a frame)"] = most
    if staging := _option(run, "staging_bytes"):
        held = max(1, (_option(run, "latency") or 0) - (_option(run, "frames_in_flight") or 0))
        words = f"{cause} (the staging buffer of {format_bytes(staging)})"
        tiles_a_frame[words] = staging // TILE_BYTES / held
    return min(tiles_a_frame, key=tiles_a_frame.__getitem__, default=cause)


def _pool_sentence(run: xr.Dataset) -> str:
    needed = _figure(run, "needed_bytes")
    wanted = counted((needed - _figure(run, "tail_bytes")) // TILE_BYTES, "tile")
    need = f"The busiest frame wants {wanted} ({format_bytes(needed)} with the tails)"
    if shortage := _figure(run, "shortage"):
        lack = f"{counted(shortage, 'tile')} ({format_bytes(shortage * TILE_BYTES)})"
        return f"{need}: the tile pool is short by {lack}, so coarser mips are shown."
    return f"{need}." if _figure(run, "capacity") < 0 else f"{need}, which fits the tile pool."


def _blur_sentence(run: xr.Dataset) -> str:
    cause = _figure(run, "limited_by")
    if cause == "nothing":
        return "No wanted tile is ever missing."
    blur = (
        f"Of the wanted tiles, {percent(_figure(run, 'missing_share'))} are missing, "
        f"mainly because of {_cause_in_words(run, cause)}"
    )
    if (wait := _figure(run, "time_to_sharp")) < 0:
        return f"{blur}; some are still missing at the end."
    return f"{blur}; the longest wait is {counted(wait, 'frame')}."


def _memory_sentence(run: xr.Dataset) -> str:
    """Both sides of the comparison keep their data equally long, and neither counts free slots."""

    def size(name: str) -> str:
        return format_bytes(_figure(run, f"{name}_bytes"))

    if _figure(run, "peak_whole_mip_bytes") != UNKNOWN:
        compared = (
            f"The tiles in them peak at {size('peak_used')}, against {size('peak_whole_mip')} "
            "for whole mips that are kept as long"
        )
    else:  # a Run of format 1
        compared = (
            f"One frame wants at most {size('needed')} in tiles, against {size('whole_mip')} "
            "in whole mips"
        )
    return (
        f"Tile heaps peak at {size('peak_heap')}. {compared} and {size('full_chain')} "
        "for whole chains."
    )
