"""What plots over events share: zooming in time, and the names of markers."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab.plots.labels import CHARACTERS_ACROSS, fitted
from dx12lab.plots.theme import INK, LABEL

_MOST_LINES = 200


def add_event_tools(plot: Any) -> None:
    """Whole numbers on the x axis; the wheel and dragging move along it."""
    plot.xaxis.update(
        ticker=models.BasicTicker(min_interval=1, num_minor_ticks=0),
        formatter=models.NumeralTickFormatter(format="0,0"),
    )
    plot.xgrid.visible = False
    pan = models.PanTool(dimensions="width")
    wheel = models.WheelZoomTool(dimensions="width", maintain_focus=False, speed=0.002)
    plot.add_tools(pan, wheel, models.BoxZoomTool(dimensions="width"), models.ResetTool())
    plot.toolbar.update(active_scroll=wheel, active_drag=pan)


class MarkerLines:
    """A line at each marker in view. Names take turns on two levels, where they have room."""

    def __init__(self, plot: Any) -> None:
        self._plot = plot
        self._source = models.ColumnDataSource(name=f"{plot.name}_markers")
        self._source.data = {name: [] for name in ("event", "label", "y", "drop", "align")}
        plot.vspan("event", source=self._source, line_color=INK, line_alpha=0.4, level="underlay")
        text = plot.text(
            "event", "y", "label", source=self._source, y_offset="drop", text_align="align"
        )
        text.glyph.update(text_baseline="top", **LABEL)

    def show(self, data: xr.Dataset, first: int, stop: int) -> None:
        """`data` has a marker table in order of time. Names go at the top of the y range."""
        events = data["marker_event"].values
        rows = np.arange(*np.searchsorted(events, [first, stop]))
        rows = rows[:: len(rows) // _MOST_LINES + 1]
        column = (events[rows] - first) * CHARACTERS_ACROSS / (stop - first)
        labels, levels, aligns, free_from = [], [], [], [0.0, 0.0]
        for name, left in zip(data["marker_name"].values[rows], column, strict=True):
            level = int(free_from[0] > left)
            label = fitted(name, 26) if free_from[level] <= left else ""
            if label:
                free_from[level] = left + len(label) + 1
            labels.append(f" {label} ")
            aligns.append("left" if left + len(label) < CHARACTERS_ACROSS else "right")
            levels.append(level)
        self._source.data = {
            "event": events[rows] * 1.0,
            "label": labels,
            "align": aligns,
            "y": np.full(len(rows), float(self._plot.y_range.end)),
            "drop": 1 + 13.0 * np.array(levels),
        }
