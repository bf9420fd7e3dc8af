"""What `dx12lab defrag --during-play` prints."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._units import format_bytes
from dx12lab.model.notices import remarks
from dx12lab.model.tables import table
from dx12lab.reports.json_output import as_plain
from dx12lab.reports.text import paragraph, text_table
from dx12lab.sweeps.pace import COPIED, LIMIT, LIMITS, MEAN, PEAK, knee_of
from dx12lab.sweeps.verdict import label, spelled

_STRETCHES = 10
_TITLES = {
    PEAK: "Peak",
    MEAN: "Mean",
    COPIED: "Copied a frame",
    "heaps_created": "Heaps created",
    "frames_over_budget": "Frames over budget",
    "failures": "Failed requests",
}
_BY_FRAME: dict[str, tuple[str, Any]] = {
    "Peak without": ("frame_baseline_peak_video_bytes", np.max),
    "Peak with": ("frame_peak_video_bytes", np.max),
    "Mean without": ("frame_baseline_video_bytes", np.mean),
    "Mean with": ("frame_video_bytes", np.mean),
    "Most live": ("frame_live_video_bytes", np.max),
}


def play_text(result: xr.Dataset, curve: xr.Dataset, compared: Mapping[str, xr.Dataset]) -> str:
    """The verdict and figures of a replay among those `compared`, its frames, and the curve."""
    names = [PEAK, MEAN, COPIED, "heaps_created"]
    names += ["frames_over_budget"] * int(result["frames_over_budget"] >= 0)
    fails = [result["baseline_failures"], *(each["failures"] for each in compared.values())]
    names += ["failures"] * (any(fails) or bool((curve["failures"] > 0).any()))
    titles = [_TITLES[name] for name in names]

    def cells(data: xr.Dataset, prefix: str = "") -> list[str]:
        figures = [data.get(prefix + name) for name in names]
        return ["" if each is None else spelled(each, each.item()) for each in figures]

    strategies = [["none", *cells(result, "baseline_")]]
    strategies += [[name, *cells(each)] for name, each in compared.items()]
    knee = knee_of(curve)
    limits = [
        [label(curve[LIMIT], at) + " (knee)" * (at == knee), *cells(curve.isel({LIMIT: at}))]
        for at in range(len(LIMITS))
    ]
    parts = [
        paragraph(result.attrs["verdict"]),
        text_table(["Strategy", *titles], strategies),
        _footprint(result),
        paragraph(curve.attrs["verdict"]),
        text_table(["Limit of a pass", *titles], limits),
        paragraph(" ".join(remarks(result))),
    ]
    return "\n\n".join(parts)


def play_json(
    result: xr.Dataset, curve: xr.Dataset, compared: Mapping[str, xr.Dataset]
) -> dict[str, Any]:
    """The settings, figures and frames. In `curve`, a limit of null is none."""
    knee, points = knee_of(curve), []
    for at, limit in enumerate(LIMITS):
        figures = {name: curve[name].values[at] for name in _TITLES}
        point = {name: None if np.isnan(each) else int(each) for name, each in figures.items()}
        points.append({LIMIT: limit, **point})
    plain = _plain(result, "frame")
    plain["curve"] = {
        "verdict": curve.attrs["verdict"],
        "knee": None if knee is None else points[knee],
        "points": points,
    }
    if len(compared) > 1:
        plain["compared"] = [_plain(each) for each in compared.values()]
    return plain


def play_frames(result: xr.Dataset) -> pd.DataFrame:
    """A row for each frame, for a spreadsheet."""
    return table(result, "frame").drop(columns="last_event").reset_index()


def _plain(result: xr.Dataset, *tables: str) -> dict[str, Any]:
    plain = as_plain(result.drop_dims(set(result.dims) - set(tables)))
    return json.loads(plain.pop("parameters")) | plain


def _footprint(result: xr.Dataset) -> str:
    frames = result["frame"].values
    rows = []
    for part in np.array_split(np.arange(len(frames)), min(_STRETCHES, len(frames))):
        first, last = frames[part[[0, -1]]]
        sizes = [format_bytes(of(result[name].values[part])) for name, of in _BY_FRAME.values()]
        rows.append([f"{first:,} to {last:,}" if last > first else f"{first:,}", *sizes])
    return text_table(["Frames", *_BY_FRAME], rows)
