"""Bytes across builds: a line for each owner, with rings where one rose or a rule broke."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab.model.rows import column, positions, records
from dx12lab.plots import theme
from dx12lab.plots.theme import LegendEntry, fitted

_MOST_TICKS = 16
_RINGS = {"jump": "circle", "creep": "diamond"}


class TrendPlot:
    """A build that lacks a figure breaks the line, and an incomplete one has a hollow point."""

    def __init__(self, result: xr.Dataset, name: str = "trend", *, height: int = 340) -> None:
        self._result, labels = result, column(result, "build")
        ranges = {"x_range": models.Range1d(-0.5, len(labels) - 0.5), "y_range": models.Range1d()}
        self.figure = plot = theme.new_figure(name, height=height, **ranges)
        ticks = list(range(len(labels) - 1, -1, -((len(labels) - 1) // _MOST_TICKS + 1)))
        plot.xaxis.ticker = plot.xgrid.ticker = models.FixedTicker(ticks=ticks)
        plot.xaxis.update(
            major_label_overrides={at: models.PlainText(fitted(labels[at], 24)) for at in ticks},
            major_label_orientation=0.5 if len(ticks) > 6 else "horizontal",
        )
        plot.min_border_left = 110
        theme.in_bytes(plot.yaxis[0])
        self._sources = sources = {
            part: models.ColumnDataSource(name=f"{name}_{part}")
            for part in ("lines", "points", "rings")
        }
        self._broken = _first_failures(result)
        for at in self._broken:
            plot.add_layout(
                models.Span(
                    location=at, dimension="height", line_color=theme.RED, line_dash="dashed"
                )
            )
        lines = models.MultiLine(xs="xs", ys="ys", line_color="colour", line_width=2)
        plot.add_glyph(sources["lines"], lines)
        ring = {"size": 17, "fill_color": None, "line_color": theme.SELECTED, "line_width": 2}
        plot.add_glyph(sources["rings"], models.Scatter(x="x", y="y", marker="marker", **ring))
        dots = models.Scatter(x="x", y="y", size=6, line_color="colour", fill_color="colour")
        dots.fill_alpha = "alpha"
        tooltips = [("Owner", "@name"), ("Build", "@build"), ("Holds", "@y{bytes}")]
        theme.add_tooltips(plot, plot.add_glyph(sources["points"], dots), tooltips)
        self.legend: list[LegendEntry] = []

    def show(self, figures: Any, names: Sequence[str]) -> None:
        """Draw these columns of `figures`, which has a row for each build."""
        result, count = self._result, self._result.sizes["build"]
        colours = dict(zip(names, cycle(theme.PALETTE)))
        grid = figures[list(names)].to_numpy(np.float64).T
        grid = np.where(grid < 0, np.nan, grid)
        line, build = np.nonzero(~np.isnan(grid))
        self._sources["lines"].data = {
            "xs": [np.arange(count) * 1.0] * len(names),
            "ys": list(grid),
            "colour": list(colours.values()),
        }
        is_whole = column(result, "build_status") == "complete"
        self._sources["points"].data = {
            "x": build * 1.0,
            "y": grid[line, build],
            "name": [names[at] for at in line.tolist()],
            "colour": [colours[names[at]] for at in line.tolist()],
            "build": column(result, "build")[build].tolist(),
            "alpha": is_whole[build] * 1.0,
        }
        rises = [each for each in records(result, "rise") if each["name"] in colours]
        self._sources["rings"].data = {
            "x": positions(result, "build", [each["build"] for each in rises]) * 1.0,
            "y": [float(figures.at[each["build"], each["name"]]) for each in rises],
            "marker": [_RINGS[each["kind"]] for each in rises],
        }
        self.figure.y_range.update(start=0, end=1.08 * np.nanmax(grid, initial=1))
        self.legend = [LegendEntry(name, colour, "line") for name, colour in colours.items()]
        self.legend += _marks({each["kind"] for each in rises}, self._broken)


def _first_failures(result: xr.Dataset) -> list[int]:
    if "rule" not in result.dims:
        return []
    return sorted(
        {*positions(result, "build", column(result, "rule_first_failed")).tolist()} - {-1}
    )


def _marks(kinds: set[str], broken: list[int]) -> list[LegendEntry]:
    marks = {"jump": ("a jump", "ring"), "creep": ("a creep first shows", "diamond")}
    entries = [
        LegendEntry(words, theme.SELECTED, shape)
        for kind, (words, shape) in marks.items()
        if kind in kinds
    ]
    return entries + [LegendEntry("a rule first broke", theme.RED, "dashed")] * bool(broken)
