"""A Run, and one of its frames, in words."""

import json

import xarray as xr

from dx12lab._units import counted, format_bytes
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.model.run_schema import CAUSES

_BLAMED = {"latency": "latency", "bandwidth": "bandwidth", "pool": "a full pool"}
_NOW = {
    "latency": "on the way",
    "bandwidth": "waiting to be read",
    "pool": "waiting for a slot",
}


def run_verdict(run: xr.Dataset) -> str:
    """Whether the pool is large enough, what the blur is due to, and what streaming saves."""
    sentences = [_pool_sentence(run), _blur_sentence(run), _memory_sentence(run)]
    if (bias := _bias(run)) > 0:
        sentences.insert(0, f"With the bias, wanted tiles are {_coarser(bias)}.")
    return " ".join(sentences)


def frame_verdict(run: xr.Dataset, frame: int) -> str:
    """What limits sharpness in the frame at this position."""

    def value(name: str) -> int:
        return int(run[f"frame_{name}"].values[frame])

    if not value("missing") and (bias := _bias(run)) > 0:
        return f"Limited by the bias: no tile is missing, but they are {_coarser(bias)}."
    if not value("wanted"):
        return "Sharp: the packed tails hold all that this frame wants."
    if not value("missing"):
        return f"Sharp: none of {counted(value('wanted'), 'wanted tile')} is missing."
    late = {cause: value(f"late_{cause}") for cause in CAUSES}
    cause = max(late, key=late.__getitem__)
    text = (
        f"Limited by {_BLAMED[cause]}: {value('missing'):,} of "
        f"{counted(value('wanted'), 'wanted tile')} missing; {late[cause]:,} {_NOW[cause]}."
    )
    if value("shortage"):
        text += f" The pool is {format_bytes(value('shortage') * TILE_BYTES)} too small."
    elif value("time_to_sharp") > 0:
        text += f" Caught up in {counted(value('time_to_sharp'), 'frame')}."
    return text


def percent(share: float) -> str:
    """A share in per cent, never rounded to none or all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return "over 99.9%" if 0.999 < share < 1 else f"{100 * share:.1f}".removesuffix(".0") + "%"


def _bias(run: xr.Dataset) -> int:
    try:
        return int(json.loads(run.attrs["parameters"])["bias"])
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):  # edited by hand
        return 0


def _coarser(bias: int) -> str:
    return f"{counted(bias, 'mip')} coarser than the feedback asks"


def _pool_sentence(run: xr.Dataset) -> str:
    wanted, needed = int(run["frame_wanted"].max()), format_bytes(run["needed_bytes"])
    need = f"The busiest frame wants {counted(wanted, 'tile')} ({needed} with the tails)"
    if shortage := int(run["shortage"]):
        lack = f"{counted(shortage, 'tile')} ({format_bytes(shortage * TILE_BYTES)})"
        return f"{need}: the pool is short by {lack}, so coarser mips are shown."
    return f"{need}." if run["capacity"] < 0 else f"{need}, which fits the pool."


def _blur_sentence(run: xr.Dataset) -> str:
    cause = run["limited_by"].item()
    if cause == "nothing":
        return "No wanted tile is ever missing."
    blur = (
        f"Of the wanted tiles, {percent(float(run['missing_share']))} are missing, "
        f"mainly because of {_BLAMED[cause]}"
    )
    if run["time_to_sharp"] < 0:
        return f"{blur}; some are still missing at the end."
    return f"{blur}; the longest wait is {counted(run['time_to_sharp'], 'frame')}."


def _memory_sentence(run: xr.Dataset) -> str:
    return (
        f"Tile heaps peak at {format_bytes(run['peak_heap_bytes'])}, against "
        f"{format_bytes(run['whole_mip_bytes'])} for whole mips and "
        f"{format_bytes(run['full_chain_bytes'])} for whole chains."
    )
