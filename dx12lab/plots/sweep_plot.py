"""One figure of a sweep along one option, with marks at its best point and its knee."""

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab._units import counted
from dx12lab.plots import theme
from dx12lab.plots.theme import LegendEntry, in_bytes, new_figure
from dx12lab.sweeps import reading
from dx12lab.sweeps.reading import Point
from dx12lab.sweeps.verdict import figure_in_words, in_words, label, settings, spelled

_TICK_TEXT = "return ticks_source.data.label[tick] ?? ''"
# Marks differ in shape, and take no colour that a line has.
KNEE = LegendEntry("knee", theme.INK, "diamond")
_BEST = LegendEntry("lowest", theme.SELECTED, "ring")
_ORACLE = LegendEntry("an oracle that knows the future: a bound, not a choice", theme.INK, "dashes")
_REASONS = ("never sharp", "tiles never arrive", "infinite", "not known")
_CHARACTERS = 84  # along the axis, in a narrow window
_BAND = 0.14  # of the figures' range: the strip of the points that have none


def add_knee_marks(plot: Any, source: Any) -> None:
    look = {"fill_color": None, "line_color": KNEE.colour, "line_width": 2.5}
    diamond = models.Scatter(x="x", y="y", marker="square", angle=np.pi / 4, size=20, **look)
    plot.add_glyph(source, diamond)


def point_columns(
    result: xr.Dataset, figure: str, option: str, lines: list[Point]
) -> dict[str, Any]:
    """A row for each point of each line. `lines` gives the positions of the other options."""
    rows, reasons = [], _reasons(result, figure)
    for number, at in enumerate(lines):
        points = [at | {option: position} for position in reading.axis_order(result[option])]
        values = reading.values_at(result, figure, points)
        ranking = reading.line_ranking(result, figure, option, at)
        for x, (point, value) in enumerate(zip(points, values, strict=True)):
            index = tuple(point[name] for name in reading.options_of(result))
            is_known = not np.isnan(value)
            rows.append(
                {
                    "x": x,
                    "y": value,
                    "line": number,
                    "position": point[option],
                    "colour": theme.PALETTE[number % len(theme.PALETTE)],
                    # Later dots are smaller, so that those of equal value all show.
                    "size": 11 - 6 * number / max(len(lines) - 1, 2),
                    "is_best": ranking is not None and point == ranking.best,
                    "is_knee": ranking is not None and point == ranking.knee,
                    "settings": settings(result, point),
                    "value": spelled(result[figure], value) if is_known else reasons[index],
                }
            )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _reasons(result: xr.Dataset, figure: str) -> np.ndarray:
    """For each point, what to say if it has no figure."""
    reasons = np.where(np.isinf(result[figure].values), "infinite", "not known").astype(object)
    reasons[reading.is_never_sharp(result, figure)] = "never sharp"
    reasons[reading.hides_pop_in(result, figure)] = "tiles never arrive"
    refusing = reading.refuses_more(result)
    counts = reading.failed_requests(result)[refusing]
    reasons[refusing] = [counted(each, "request fails", "requests fail") for each in counts]
    return np.where(result["error"].values != "", result["error"].values, reasons)


class SweepPlot:
    """The values tried are evenly spaced, since they mostly double."""

    def __init__(self) -> None:
        ranges = {"x_range": models.Range1d(0, 1), "y_range": models.Range1d(0, 1)}
        self.figure = plot = new_figure(
            "sweep", title=" ", x_label=" ", y_label=" ", height=360, **ranges
        )
        parts = ("lines", "oracle", "points", "enough", "knee", "failed", "band", "chosen", "ticks")
        self._sources = sources = {part: theme.empty_source(f"sweep_{part}") for part in parts}
        self._ticker = plot.xaxis.ticker = plot.xgrid.ticker = models.FixedTicker(ticks=[])
        plot.xaxis.formatter = models.CustomJSTickFormatter(
            args={"ticks_source": sources["ticks"]}, code=_TICK_TEXT
        )
        band = models.HStrip(y0="y0", y1="y1", fill_color=theme.FADED, line_color=None)
        plot.add_glyph(sources["band"], band)
        plot.add_glyph(sources["chosen"], models.VSpan(x="x", line_color=theme.INK))
        for part in ("oracle", "lines"):
            look = {"line_color": "colour", "line_width": "width", "line_dash": "dash"}
            plot.add_glyph(sources[part], models.MultiLine(xs="xs", ys="ys", **look))

        def marks(part: str, **style: Any) -> Any:
            return plot.add_glyph(sources[part], models.Scatter(x="x", y="y", **style))

        marks("enough", size=19, fill_color=None, line_color=_BEST.colour, line_width=2.5)
        add_knee_marks(plot, sources["knee"])
        pointed = [
            marks("points", size="size", fill_color="colour", line_color=None),
            marks("failed", marker="triangle", size=12, fill_color="colour", line_color=None),
        ]
        tooltips = [("With", "@settings"), ("Result", "@value")]
        plot.add_tools(models.HoverTool(renderers=pointed, tooltips=tooltips))
        self.legend: list[LegendEntry] = []

    def show(self, result: xr.Dataset, figure: str, option: str, compare: str, at: Point) -> None:
        """A line for each value of `compare`, if any; the one at `at` is the thick one."""
        lines = [at]
        if compare:
            lines = [{**at, compare: n} for n in range(result.sizes[compare])]
        self._points = points = point_columns(result, figure, option, lines)
        by_line = {name: points[name].reshape(len(lines), -1) for name in ("x", "y", "colour")}
        colours = by_line["colour"][:, 0].tolist()
        is_repeat = np.arange(len(lines)) >= len(theme.PALETTE)
        self._sources["lines"].data = {
            "xs": list(by_line["x"].astype(np.float64)),
            "ys": list(by_line["y"].copy()),
            "colour": colours,
            "width": [3.5 if line == at else 1.5 for line in lines],
            "dash": np.where(is_repeat, "dashed", "solid").tolist(),
        }
        order = points["position"][: result.sizes[option]]
        self._sources["chosen"].data = {"x": [order.tolist().index(at[option])]}
        bounds = self._show_oracle(result, figure, option, lines, colours)
        known = ~np.isnan(points["y"])
        self._fit(figure, np.concatenate([points["y"][known], bounds]), ~known)
        marked = {"enough": points["is_best"], "knee": points["is_knee"]}
        for part, rows in {"points": known, "failed": ~known, **marked}.items():
            self._sources[part].data = {name: each[rows].tolist() for name, each in points.items()}
        self._label(result, figure, option, order)
        self.legend = [
            LegendEntry(settings(result, {compare: line[compare]}), colour, style)
            for line, colour, style in zip(
                lines, colours, np.where(is_repeat, "dashes", "line"), strict=True
            )
            if compare
        ]
        self.legend += [_ORACLE] * bool(len(bounds)) + self._marks(result, figure, ~known)

    def nearest(self, x: float, y: float) -> tuple[int, int]:
        """The line, and the position along the option, of the point nearest to a click."""
        across, down = np.abs(self._points["x"] - x), np.abs(self._points["y"] - y)
        row = np.lexsort((across, down, np.abs(self._points["x"].round() - x)))[0]
        return int(self._points["line"][row]), int(self._points["position"][row])

    def _show_oracle(
        self, result: xr.Dataset, figure: str, option: str, lines: list[Point], colours: list[str]
    ) -> np.ndarray:
        """The bound of each line, and once if they share it. Gives the values that are drawn."""
        curves: dict[bytes, tuple[np.ndarray, str]] = {}
        for at, colour in zip(lines, colours, strict=True) if f"oracle_{figure}" in result else ():
            points = [at | {option: position} for position in reading.axis_order(result[option])]
            values = reading.values_at(result, f"oracle_{figure}", points)
            values[np.isnan(reading.values_at(result, figure, points))] = np.nan
            if not np.isnan(values).all():
                curves.setdefault(values.tobytes(), (values, colour))
        ys = [values for values, _ in curves.values()]
        self._sources["oracle"].data = {  # as steps, so that a lone value shows too
            "xs": [np.add.outer(np.arange(len(each)), [-0.15, 0.15]).ravel() for each in ys],
            "ys": [each.repeat(2) for each in ys],
            "colour": [colour if len(ys) > 1 else _ORACLE.colour for _, colour in curves.values()],
            "width": [2] * len(ys),
            "dash": ["dotted"] * len(ys),
        }
        drawn = np.ravel(ys)
        return drawn[~np.isnan(drawn)]

    def _fit(self, figure: str, values: np.ndarray, unknown: np.ndarray) -> None:
        """Points without a figure go side by side in a strip off the scale, past its worse end."""
        low, high = values.min(initial=0), values.max(initial=0)
        span, points = high - low or 1, self._points
        ends = [low - 0.06 * span, high + 0.06 * span]
        self.figure.yaxis[0].bounds = tuple(ends)
        band: dict[str, list[float]] = {"y0": [], "y1": []}
        if unknown.any():
            side, sign = (0, -1) if reading.more_is_better(figure) else (1, 1)
            band = {"y0": [ends[side]], "y1": [ends[side] + sign * _BAND * span]}
            ends[side] += sign * _BAND * span
            count = points["line"].max() + 1
            aside = (points["line"] - (count - 1) / 2) * min(0.1, 0.7 / count)
            points["x"] = points["x"] + unknown * aside
            points["y"][unknown] = ends[side] - sign * _BAND * span / 2
        self._sources["band"].data = band
        self.figure.y_range.update(start=ends[0], end=ends[1])

    def _marks(self, result: xr.Dataset, figure: str, unknown: np.ndarray) -> list[LegendEntry]:
        points, entries = self._points, [LegendEntry("selected", theme.INK, "line")]
        if points["is_best"].any():
            end = "highest" if reading.more_is_better(figure) else "lowest"
            entries.append(_BEST._replace(label=end))
        if points["is_knee"].any():
            price = figure_in_words(result, reading.price_of(result, figure))
            entries.append(KNEE._replace(label=f"knee, against {price}"))
        if unknown.any():
            said = set(points["value"][unknown].tolist())
            why = [each for each in _REASONS if each in said]
            why += ["failed"] * (len(said) > len(why))
            entries.append(LegendEntry(f"not ranked: {', '.join(why)}", theme.GREY, "triangle"))
        return entries

    def _label(self, result: xr.Dataset, figure: str, option: str, order: Any) -> None:
        plot, values = self.figure, result[option].values[order]
        self._sources["ticks"].data = {
            "label": [theme.fitted(label(result[option], at), 24) for at in order]
        }
        longest = max(map(len, self._sources["ticks"].data["label"]))
        most = max(2, min(12, _CHARACTERS // (longest + 2)))
        self._ticker.ticks = list(range(0, len(values), -(-len(values) // most)))
        plot.x_range.update(start=-0.4, end=len(values) - 0.6)
        # In a sweep, what is not known is no longer -1.
        about = (
            result[figure].attrs.get("description", figure).partition("; ")[0].partition(". ")[0]
        )
        plot.title.text.text = textwrap.fill(about, 76)
        plot.xaxis[0].axis_label.text = in_words(option).capitalize()
        unit = result[figure].attrs.get("units")
        counts = f" ({unit})" if unit in ("frames", "tiles") else ""
        plot.yaxis[0].axis_label.text = figure_in_words(result, figure).capitalize() + counts
        if unit == "bytes":
            in_bytes(plot.yaxis[0])
        else:
            is_whole = unit != "ratio" and not (np.nan_to_num(result[figure].values) % 1).any()
            plot.yaxis.ticker = models.BasicTicker(min_interval=int(is_whole))
            digits = "0.[0]%" if unit == "ratio" else "0,0.[000]"
            plot.yaxis.formatter = models.NumeralTickFormatter(format=digits)
