"""The x axis of a history. Each event has equal room, and is known by frame, second or marker."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import models
from bokeh.core.property.descriptors import UnsetValueError

from dx12lab.heaps.moments import describe_events
from dx12lab.model.rows import Integers, column
from dx12lab.plots import theme
from dx12lab.plots.theme import LABEL, fitted

_MOST_LINES = 200
_USUAL_WIDTH, _CHARACTER_PIXELS = 1000, 6.25
_MOST_FRAME_TICKS, _MOST_OTHER_TICKS = 6, 5
# From a source, since new ticks in the axis itself would lay out the whole page again.
_TICKS = "return [...ticks.data.x].filter((x) => cb_data.start <= x && x <= cb_data.end)"
_LABEL = 'return source.data.label[source.data.x.indexOf(tick)] ?? ""'


def add_event_tools(plot: Any) -> None:
    """The wheel and dragging move along the x axis, which stays hidden without a `TimeAxis`."""
    plot.xaxis.visible = plot.xgrid.visible = False
    theme.add_zoom_tools(plot, "width")


def pixels_across(plot: Any) -> int:
    try:
        return max(plot.inner_width, 100)
    except UnsetValueError:  # no browser has laid it out yet
        return _USUAL_WIDTH


def characters_across(plot: Any) -> int:
    return int(pixels_across(plot) / _CHARACTER_PIXELS)


class TimeAxis:
    """The ticks below a plot, and the markers in it."""

    def __init__(self, plot: Any) -> None:
        self._markers = _MarkerLines(plot)
        self._source = source = theme.empty_source(f"{plot.name}_ticks", "x", "label")
        add_event_tools(plot)
        theme.style_axis(plot.xaxis[0], "Time (not to scale)")
        plot.xaxis[0].update(
            visible=True,
            ticker=models.CustomJSTicker(args={"ticks": source}, major_code=_TICKS),
            formatter=models.CustomJSTickFormatter(args={"source": source}, code=_LABEL),
            major_label_policy=models.NoOverlap(min_distance=8),
        )

    def show(self, data: xr.Dataset, first: int, stop: int) -> None:
        """`data` has a marker table in order of time, and any clocks of the events."""
        self._markers.show(data, first, stop)
        stop = min(stop, data.sizes["event"])
        x, labels = _frame_ticks(data, first, stop) or _other_ticks(data, first, stop)
        self._source.data = {"x": x * 1.0, "label": labels}


def _frame_ticks(data: xr.Dataset, first: int, stop: int) -> tuple[Integers, list[str]] | None:
    """Where frames begin, if several are in view."""
    if "event_frame" not in data or data.attrs.get("sampled"):
        return None
    frames = column(data, "event_frame")[first:stop]
    starts = np.flatnonzero(np.diff(frames) > 0) + 1
    if len(starts) < 3:
        return None
    # Events come in bursts, so ticks are spread over the plot and not over the frames.
    wanted = (np.arange(_MOST_FRAME_TICKS) + 0.5) * len(frames) / _MOST_FRAME_TICKS
    at = np.unique(starts[np.searchsorted(starts, wanted).clip(max=len(starts) - 1)])
    return first + at, [f"frame {frame:,}" for frame in frames[at].tolist()]


def _other_ticks(data: xr.Dataset, first: int, stop: int) -> tuple[Any, list[str]]:
    """In the middle of each stretch, or at the marker that is nearest to it."""
    if stop <= first:
        return np.zeros(0), []
    reach = (stop - first) / _MOST_OTHER_TICKS / 2
    events = first + (2 * np.arange(_MOST_OTHER_TICKS) + 1) * reach
    if len(markers := column(data, "marker_event")):
        nearest = markers[np.abs(markers - events[:, None]).argmin(axis=1)]
        events = np.where(np.abs(nearest - events) < reach, nearest, events)
    events = np.unique(events.astype(np.int64))
    labels, at = np.unique(describe_events(data, events), return_index=True)
    order = np.argsort(at)
    return events[at[order]] + 0.5, [fitted(label, 32) for label in labels[order].tolist()]


class _MarkerLines:
    """A line at each marker in view. Names take turns on two levels, where they have room."""

    def __init__(self, plot: Any) -> None:
        self._plot = plot
        columns = ("event", "label", "y", "drop", "align")
        self._source = theme.empty_source(f"{plot.name}_markers", *columns)
        plot.vspan(
            "event", source=self._source, line_color=theme.INK, line_alpha=0.4, level="underlay"
        )
        text = plot.text(
            "event", "y", "label", source=self._source, y_offset="drop", text_align="align"
        )
        text.glyph.update(text_baseline="top", **LABEL)

    def show(self, data: xr.Dataset, first: int, stop: int) -> None:
        """`data` has a marker table in order of time. Names go at the top of the y range."""
        events = data["marker_event"].values
        rows = np.arange(*np.searchsorted(events, [first, stop]))
        rows = rows[:: len(rows) // _MOST_LINES + 1]
        across = characters_across(self._plot)
        lefts = (events[rows] - first) * across / (stop - first)
        labels, levels, aligns, free_from = [], [], [], [0.0, 0.0]
        for name, left in zip(data["marker_name"].values[rows], lefts, strict=True):
            label = fitted(name, 26)
            is_last = left + len(label) >= across  # so that its name goes before its line
            start = left - is_last * (len(label) + 1)
            level = int(free_from[0] > start)
            if free_from[level] <= start:
                free_from[level] = start + len(label) + 1
            else:
                label = ""
            labels.append(f" {label} ")
            aligns.append("right" if is_last else "left")
            levels.append(level)
        self._source.data = {
            "event": events[rows] * 1.0,
            "label": labels,
            "align": aligns,
            "y": np.full(len(rows), float(self._plot.y_range.end)),
            "drop": 1 + 13.0 * np.array(levels),
        }
