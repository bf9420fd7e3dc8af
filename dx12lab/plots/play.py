"""Defragmentation during play: the footprint by frame, and what each pace of copying buys."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab._units import MIB, format_bytes
from dx12lab.plots import theme
from dx12lab.plots.sweep_plot import KNEE, add_knee_marks
from dx12lab.plots.theme import LegendEntry, add_tooltips, empty_source, in_bytes, new_figure
from dx12lab.sweeps.pace import COPIED, LIMIT, knee_of, shared_figure
from dx12lab.sweeps.reading import known_values
from dx12lab.sweeps.verdict import label

_MOST_POINTS = 1000
_BOUND = "lower_bound_video_bytes"
# The column, the variable of a replay that fills it, and its look.
_CURVES = {
    "live": ("frame_live_video_bytes", LegendEntry("live resources", theme.FADED)),
    "without": ("frame_baseline_peak_video_bytes", LegendEntry("without", theme.ORANGE, "line")),
    "with": ("frame_peak_video_bytes", LegendEntry("with defragmentation", theme.BLUE, "line")),
    "budget": ("frame_budget", LegendEntry("budget", theme.WINE, "line")),
}
_LOWER_BOUND = LegendEntry("lower bound of the peak", theme.GREEN, "dashes")
_CHANCE = LegendEntry("within one heap of the peak without", f"{theme.ORANGE}30")
_CHOSEN = LegendEntry("the limit on show", theme.SELECTED, "ring")


def _figure(name: str, title: str, x_label: str, height: int) -> Any:
    ranges = {"x_range": models.Range1d(0, 1), "y_range": models.Range1d(0, 1)}
    plot = new_figure(name, title=title, x_label=x_label, height=height, **ranges)
    plot.min_border_right = 24  # for half of the last tick's label
    in_bytes(plot.yaxis[0])
    return plot


def _add_level(plot: Any, name: str, entry: LegendEntry) -> Any:
    source = empty_source(f"{plot.name}_{name}", "y")
    dash = "dashed" if entry.style == "dashes" else "solid"
    plot.hspan("y", source=source, line_color=entry.colour, line_dash=dash, line_width=1.5)
    return source


class FootprintPlot:
    """Each frame's highest heap bytes. Where frames share a point, it has the highest of them."""

    def __init__(self) -> None:
        self.figure = plot = _figure(
            "play", "Heaps in video memory: each frame's highest", "Frame", 280
        )
        plot.xaxis.ticker = models.BasicTicker(min_interval=1, num_minor_ticks=0)
        plot.xaxis.formatter = models.NumeralTickFormatter(format="0,0")
        self._source = source = empty_source("play_frames", "frame", "frames", *_CURVES)
        plot.varea("frame", 0, "live", source=source, color=theme.FADED)
        lines = {
            name: plot.line("frame", name, source=source, color=entry.colour, line_width=2)
            for name, (_, entry) in _CURVES.items()
            if entry.style == "line"
        }
        lines["without"].glyph.line_width = 4  # so that it shows where the two agree
        self._bound = _add_level(plot, "bound", _LOWER_BOUND)
        sizes = [(name.capitalize(), f"@{name}{{bytes}}") for name in ("without", "with", "live")]
        add_tooltips(plot, lines["with"], [("Frame", "@frames"), *sizes], mode="vline")
        self.legend: list[LegendEntry] = []

    def show(self, result: xr.Dataset) -> None:
        frames = result["frame"].values
        starts = np.arange(0, len(frames), -(-len(frames) // _MOST_POINTS))
        columns = {}
        for name, (variable, _) in _CURVES.items():
            values = np.where(result[variable].values < 0, np.nan, result[variable].values)
            columns[name] = (np.fmin if name == "budget" else np.fmax).reduceat(values, starts)
        ends = zip(frames[starts], np.maximum.reduceat(frames, starts), strict=True)
        texts = [f"{first:,}" + f" to {last:,}" * int(last > first) for first, last in ends]
        self._source.data = columns | {"frame": frames[starts] * 1.0, "frames": texts}
        self._bound.data = {"y": [float(result[_BOUND])]}
        top = max(columns["with"].max(), columns["without"].max(), 1)
        *self.legend, budget = [entry for _, entry in _CURVES.values()]
        if (least := np.fmin.reduce(columns["budget"])) > 2 * top:  # it would flatten the rest
            self.legend.append(budget._replace(label=f"budget: far above, {format_bytes(least)}"))
        elif not np.isnan(least):
            self.legend.append(budget)
            top = max(top, min(np.nanmax(columns["budget"]), 2 * top))
        self.legend.append(_LOWER_BOUND)
        self.figure.x_range.update(start=int(frames[0]), end=int(max(frames[-1], frames[0] + 1)))
        self.figure.y_range.end = 1.05 * top


class PacePlot:
    """The peak or the mean against what is copied a frame, with a point for each limit."""

    def __init__(self, name: str) -> None:
        self._variable, self._is_peak = f"{name}_video_bytes", name == "peak"
        title = f"The {name}, for each limit of a pass"
        self.figure = plot = _figure(f"pace_{name}", title, "Copied a frame, on average", 240)
        in_bytes(plot.xaxis[0])
        plot.xaxis.ticker.desired_num_ticks = 3
        plot.xgrid.visible = False
        self._points, self._chosen, self._knee = (
            empty_source(f"{plot.name}_{part}", "x", "y", "limit")
            for part in ("points", "chosen", "knee")
        )
        self._chance = empty_source(f"{plot.name}_chance", "y0", "y1")
        plot.hstrip("y0", "y1", source=self._chance, fill_color=_CHANCE.colour, line_color=None)
        self._without = _add_level(plot, "without", _CURVES["without"][1])
        self._bound = _add_level(plot, "bound", _LOWER_BOUND)
        plot.line("x", "y", source=self._points, color=theme.BLUE, line_alpha=0.5)
        add_knee_marks(plot, self._knee)
        ring = {"fill_color": None, "line_color": _CHOSEN.colour, "line_width": 2.5}
        plot.scatter("x", "y", source=self._chosen, size=14, **ring)
        dots = plot.scatter("x", "y", source=self._points, size=6, color=theme.BLUE)
        tooltips = [("Limit", "@limit"), ("A frame", "@x{bytes}"), (name.capitalize(), "@y{bytes}")]
        add_tooltips(plot, dots, tooltips)
        self.legend: list[LegendEntry] = []

    def show(self, curve: xr.Dataset, result: xr.Dataset) -> None:
        """`result` is the replay on show, whose limit need not be one of the curve's."""
        x, y = known_values(curve, COPIED), known_values(curve, self._variable)
        alike: dict[tuple[float, float], list[int]] = {}  # limits that are never reached
        for at in np.flatnonzero(~np.isnan(y)).tolist():
            alike.setdefault((x[at], y[at]), []).append(at)
        self._places = {places[0]: point for point, places in sorted(alike.items())}
        names = {each[0]: [label(curve[LIMIT], at) for at in each] for each in alike.values()}
        self._points.data = {
            "x": x[list(self._places)],
            "y": y[list(self._places)],
            "limit": [", ".join(names[at]) for at in self._places],
        }
        chosen = float(result[COPIED]), float(result[self._variable])
        self._chosen.data = {"x": [chosen[0]], "y": [chosen[1]]}
        knees = [] if self._is_peak or (knee := knee_of(curve)) is None else [knee]
        self._knee.data = {"x": x[knees], "y": y[knees]}
        without = float(result[f"baseline_{self._variable}"])
        self._without.data, levels = {"y": [without]}, [without, chosen[1], *y]
        self.legend = [_CHANCE] if self._is_peak else [_CHOSEN, *[KNEE] * len(knees)]
        if self._is_peak:
            heap, bound = shared_figure(curve, "largest_heap_bytes"), float(result[_BOUND])
            self._chance.data = {"y0": [without - heap], "y1": [without + heap]}
            self._bound.data = {"y": [bound]}
            levels += [bound, without + heap]
        low, high, most = np.nanmin(levels), np.nanmax(levels), np.nanmax([*x, chosen[0]])
        margin = max(0.12 * (high - low), 0.02 * high, 1)  # a trifle must not fill the plot
        self.figure.y_range.update(start=low - margin, end=high + margin)
        self.figure.x_range.update(start=-0.05 * (most or MIB), end=1.08 * (most or MIB))

    def nearest(self, x: float, y: float) -> int:
        """The position of the limit nearest to a click; of those that act alike, the lowest."""
        ranges = self.figure.x_range, self.figure.y_range
        spans = [each.end - each.start for each in ranges]
        offsets = (np.array(list(self._places.values())) - (x, y)) / spans
        return list(self._places)[np.hypot(*offsets.T).argmin()]
