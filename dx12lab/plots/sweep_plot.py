"""One figure of a sweep along one option, with a ring where more stops helping."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab.plots import theme
from dx12lab.plots.theme import LegendEntry, in_bytes, new_figure
from dx12lab.sweeping.reading import curve, in_words, is_scale, setting, spelled, sweet_spot

_TICK_TEXT = "return ticks_source.data.label[tick] ?? ''"
_FAILED = LegendEntry("failed or not known", theme.GREY, "outline")
_ENOUGH = LegendEntry("more does not help", theme.SELECTED, "outline")


def point_columns(
    result: xr.Dataset, figure: str, option: str, lines: list[Mapping[str, int]]
) -> dict[str, Any]:
    """A row for each point of each line. `lines` gives the positions of the other options."""
    rows = []
    for number, (at, colour) in enumerate(zip(lines, cycle(theme.PALETTE))):
        line = curve(result, figure, option, at)
        best, gets_worse = sweet_spot(figure, line)
        is_plateau = is_scale(result[option]) and not gets_worse
        order = result.indexes[option].get_indexer(line[option].values)
        for x, (position, value) in enumerate(zip(order.tolist(), line.values, strict=True)):
            point = {**at, option: position}
            rows.append(
                {
                    "x": x,
                    "y": value,
                    "line": number,
                    "position": position,
                    "colour": colour,
                    "is_enough": x in best and not (is_plateau and x == len(line) - 1),
                    "is_plateau": is_plateau,
                    "settings": ", ".join(setting(result, *each) for each in point.items()),
                    "value": result["error"].isel(point).item() or spelled(result[figure], value),
                }
            )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


class SweepPlot:
    """The values tried are evenly spaced, since they mostly double."""

    def __init__(self) -> None:
        ranges = {"x_range": models.Range1d(0, 1), "y_range": models.Range1d(0, 1)}
        self.figure = plot = new_figure(
            "sweep", title=" ", x_label=" ", y_label=" ", height=360, **ranges
        )
        self._sources = sources = {
            part: models.ColumnDataSource(name=f"sweep_{part}")
            for part in ("lines", "points", "enough", "failed", "ticks")
        }
        self._ticker = plot.xaxis.ticker = plot.xgrid.ticker = models.FixedTicker(ticks=[])
        plot.xaxis.formatter = models.CustomJSTickFormatter(
            args={"ticks_source": sources["ticks"]}, code=_TICK_TEXT
        )
        lines = models.MultiLine(xs="xs", ys="ys", line_color="colour", line_width="width")
        plot.add_glyph(sources["lines"], lines)

        def marks(part: str, **style: Any) -> Any:
            return plot.add_glyph(sources[part], models.Scatter(x="x", y="y", **style))

        marks("enough", size=19, fill_color=None, line_color=theme.SELECTED, line_width=2.5)
        pointed = [
            marks("points", size=8, fill_color="colour", line_color=None),
            marks("failed", marker="square_x", size=11, fill_color=None, line_color=theme.GREY),
        ]
        tooltips = [("With", "@settings"), ("Result", "@value")]
        plot.add_tools(models.HoverTool(renderers=pointed, tooltips=tooltips))
        self.legend: list[LegendEntry] = []

    def show(
        self, result: xr.Dataset, figure: str, option: str, compare: str, at: Mapping[str, int]
    ) -> None:
        """A line for each value of `compare`, if any; the one at `at` is the thick one."""
        lines = [at]
        if compare:
            lines = [{**at, compare: n} for n in range(result.sizes[compare])]
        self._points = points = point_columns(result, figure, option, lines)
        by_line = {name: points[name].reshape(len(lines), -1) for name in ("x", "y", "colour")}
        self._sources["lines"].data = {
            "xs": list(by_line["x"].astype(np.float64)),
            "ys": list(by_line["y"]),
            "colour": by_line["colour"][:, 0].tolist(),
            "width": [3.5 if line == at else 1.5 for line in lines],
        }
        known = np.isfinite(points["y"])
        for part, rows in (("points", known), ("enough", points["is_enough"]), ("failed", ~known)):
            shown = points | {"y": np.where(known, points["y"], 0)}
            self._sources[part].data = {name: each[rows].tolist() for name, each in shown.items()}
        self._label(result, figure, option, points["position"][: result.sizes[option]])
        low, high = points["y"][known].min(initial=0), points["y"][known].max(initial=0)
        margin = 0.06 * (high - low or 1)
        self.figure.y_range.update(start=low - margin, end=high + margin)
        self.legend = [
            LegendEntry(setting(result, compare, line[compare]), colour, "line")
            for line, colour in zip(lines, by_line["colour"][:, 0], strict=True)
            if compare
        ]
        ring = _ENOUGH if points["is_plateau"].all() else _ENOUGH._replace(label="best")
        self.legend += [ring] * bool(points["is_enough"].any()) + [_FAILED] * (not known.all())

    def nearest(self, x: float, y: float) -> tuple[int, int]:
        """The line, and the position along the option, of the point nearest to a click."""
        points = self._points
        distance = np.abs(points["x"] - x).round(), np.abs(np.nan_to_num(points["y"]) - y)
        row = np.lexsort(distance[::-1])[0]
        return int(points["line"][row]), int(points["position"][row])

    def _label(self, result: xr.Dataset, figure: str, option: str, order: Any) -> None:
        plot, values = self.figure, result[option].values[order]
        self._sources["ticks"].data = {"label": [spelled(result[option], v) for v in values]}
        self._ticker.ticks = list(range(0, len(values), -(-len(values) // 12)))
        plot.x_range.update(start=-0.4, end=len(values) - 0.6)
        plot.title.text.text = result[figure].attrs.get("description", figure)
        plot.xaxis[0].axis_label.text = in_words(option).capitalize()
        unit = result[figure].attrs.get("units")
        counts = f" ({unit})" * (unit in ("frames", "tiles"))
        plot.yaxis[0].axis_label.text = in_words(figure).capitalize() + counts
        if unit == "bytes":
            in_bytes(plot.yaxis[0])
        else:
            is_whole = result[figure].dtype.kind != "f"
            plot.yaxis.ticker = models.BasicTicker(min_interval=int(is_whole))
            digits = "0.[0]%" if unit == "ratio" else "0,0.[000]"
            plot.yaxis.formatter = models.NumeralTickFormatter(format=digits)
