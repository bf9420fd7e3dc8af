"""A result of `advise` as a waterfall from today's video memory to the budget."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab._units import format_bytes
from dx12lab.model.rows import records
from dx12lab.plots import theme
from dx12lab.plots.theme import LegendEntry

_ROW_HEIGHT = 30
_LEGEND = (
    LegendEntry("in use", theme.GREY),
    LegendEntry("saved, at no cost in quality", theme.GREEN),
    LegendEntry("saved, at some cost in quality", theme.ORANGE),
)
_IN_USE, _LOSSLESS, _LOSSY = range(3)


class Waterfall:
    """A bar for today, one for each action, and one for what is left. `labels` names the rows."""

    def __init__(self) -> None:
        self.labels: list[str] = []
        self.figure = plot = theme.new_figure(
            "advice", x_label="Video memory", x_range=(0, 1), y_range=(1, -1)
        )
        theme.in_bytes(plot.xaxis)
        plot.ygrid.visible = False
        plot.yaxis.update(ticker=[], axis_line_color=None, major_tick_line_color=None)
        self._bars = theme.empty_source("advice_bars", "row", "left", "right", "code", "text")
        colour = {"field": "code", "transform": theme.code_mapper([e.colour for e in _LEGEND])}
        plot.hbar("row", 0.7, "right", "left", color=colour, source=self._bars)
        text = plot.text("right", "row", "text", source=self._bars, x_offset=6)
        text.level, plot.min_border_right = "annotation", 140  # it may run into the margin
        text.glyph.update(**theme.LABEL, text_baseline="middle")
        self._budget = models.Span(name="advice_budget", dimension="height", location=0)
        self._budget.update(line_color=theme.RED, line_dash="dashed", line_width=2)
        plot.add_layout(self._budget)

    def show(self, result: xr.Dataset, labels: Sequence[str]) -> list[LegendEntry]:
        """`labels` has the priced actions in their order, and between them those that are off."""
        actions = {row["kind"]: row for row in records(result, "action")}
        today = level = int(result["video_bytes"])
        bars: list[tuple[Any, ...]] = [(0, today, _IN_USE, format_bytes(today))]
        for kind in labels:
            if not (row := actions.get(kind)):
                bars.append((level, level, _IN_USE, "off"))
                continue
            text = f"−{format_bytes(row['saved_bytes'])}, {row['accuracy']}"
            bars.append((row["after_bytes"], level, _LOSSLESS if row["lossless"] else _LOSSY, text))
            level = row["after_bytes"]
        bars.append((0, level, _IN_USE, format_bytes(level)))
        left, right, code, texts = zip(*bars, strict=True)
        self._bars.data = {
            "row": np.arange(len(bars), dtype=float),
            "left": np.array(left, float),
            "right": np.array(right, float),
            "code": np.array(code, np.uint8),
            "text": list(texts),
        }
        self.labels, budget, plot = ["today", *labels, "then"], int(result["budget"]), self.figure
        plot.yaxis.ticker = list(range(len(bars)))
        plot.yaxis.major_label_overrides = dict(enumerate(self.labels))
        plot.y_range.update(start=len(bars) - 0.4, end=-0.6)
        # A budget far above what is in use would squeeze the bars into a corner.
        plot.x_range.end = 1.02 * max(today, budget if budget <= 2 * today else 0, 1)
        plot.height = 60 + _ROW_HEIGHT * len(bars)
        self._budget.update(location=budget, visible=budget >= 0)
        limit = LegendEntry(f"budget, {format_bytes(budget)}", theme.RED, "line")
        return [_LEGEND[each] for each in sorted(set(code))] + [limit] * (budget >= 0)
