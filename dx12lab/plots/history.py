"""Memory through time: the footprint, and a bar for each resource's life."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab._units import format_bytes
from dx12lab.heaps.groups import segment_title
from dx12lab.heaps.moments import describe_event, describe_events
from dx12lab.heaps.names import UNNAMED
from dx12lab.model.rows import Integers, Mask, positions
from dx12lab.plots import theme
from dx12lab.plots.theme import LABEL, LegendEntry, add_cursor, fitted, in_bytes, new_figure
from dx12lab.plots.time_axis import TimeAxis, add_event_tools, pixels_across

MOST_POINTS, MOST_BARS = 4000, 1500
_BUCKETS = 700
_BAR_PIXELS = 190
_LEFT_BORDER = 90
_LABEL_PIXELS = 50  # above the peak: two lines of markers, and its own label

_CURVES = {
    "address_space": LegendEntry("address space", theme.PINK, "line"),
    "heap_bytes": LegendEntry("heaps", theme.BLUE, "line"),
    "video_bytes": LegendEntry("heaps in video memory", theme.SKY, "line"),
    "resident_bytes": LegendEntry("resident", theme.GREY, "line"),
    "placed_bytes": LegendEntry("placed", theme.GREEN, "line"),
    "occupied_bytes": LegendEntry("occupied", theme.ORANGE, "line"),
    "budget": LegendEntry("budget", theme.RED, "dashed"),
}
FATES = (
    LegendEntry("released", theme.GREY),
    LegendEntry("survives", theme.SKY),
    LegendEntry("holds a heap open", theme.ORANGE),
    LegendEntry("leaked", theme.RED),
)


def footprint_curves(totals: xr.Dataset, segment: str = "") -> dict[str, Integers]:
    """The figures of a `timeline` that are recorded and add something, for a segment or all."""
    figures = ("heap_bytes", "resident_bytes", "placed_bytes", "occupied_bytes")
    names, kinds = totals["segment_name"].values, totals["segment_kind"].values
    chosen = np.flatnonzero(names == segment if segment else (kinds == "video") | (len(kinds) == 1))
    if segment:
        curves = {name: totals[f"segment_{name}"].values[chosen[0]] for name in figures}
    else:
        curves = {name: totals[f"event_{name}"].values for name in ("address_space", *figures)}
    if len(chosen):
        main = chosen[totals["segment_peak_bytes"].values[chosen].argmax()]
        curves["video_bytes"] = totals["segment_heap_bytes"].values[main]
        curves["budget"] = totals["segment_budget"].values[main]
    twins = dict.fromkeys(("address_space", "video_bytes", "resident_bytes"), "heap_bytes")
    twins["occupied_bytes"] = "placed_bytes"
    return {
        name: values
        for name, values in curves.items()
        if values.max() >= 0 and not (name in twins and (values == curves[twins[name]]).all())
    }


def describe_footprint(totals: xr.Dataset, event: int, segment: str = "") -> str:
    """Heap and placed bytes at one event of a `timeline`: of a segment, or of each in use."""
    names, kinds = totals["segment_name"].values, totals["segment_kind"].values
    heaps, placed = (
        totals[f"segment_{name}_bytes"].values[:, event] for name in ("heap", "placed")
    )
    rows = np.flatnonzero(names == segment if segment else heaps > 0)
    parts = [
        (heaps[row], placed[row], segment_title(names[row], kinds[row]))
        for row in sorted(rows, key=lambda row: kinds[row] != "video")
    ]
    rest = totals["event_heap_bytes"].values[event] - heaps.sum()  # in no segment
    if not segment and (rest or not parts):
        parts.append((rest, totals["event_placed_bytes"].values[event] - placed.sum(), ""))
    sentences = []
    for size, used, title in parts:
        where = f" in {title[0].lower()}{title[1:]}" if title not in ("", "Memory") else ""
        sentences.append(f"heaps take {format_bytes(size)}{where}, {format_bytes(used)} placed")
    return "; ".join(sentences)


def thinned(curves: dict[str, Integers], first: int, stop: int) -> Integers:
    """The events to draw: all, or those with each curve's extremes in each sliver of the range."""
    if stop - first <= MOST_POINTS:
        return np.arange(first, stop)
    step = -(-(stop - first) // _BUCKETS)
    starts = np.arange(first, stop - step + 1, step)
    end = starts[-1] + step
    kept = [np.array([first, stop - 1]), starts + step - 1]
    for values in curves.values():
        for extreme in (np.argmin, np.argmax):
            kept.append(starts + extreme(values[first:end].reshape(-1, step), axis=1))
            if end < stop:
                kept.append(end + extreme(values[end:stop], keepdims=True))
    return np.unique(np.concatenate(kept))


def _tooltips(curves: Iterable[str]) -> list[tuple[str, str]]:
    return [("at", "@when"), *((_CURVES[c].label, f"@{c}{{bytes}}") for c in curves)]


class FootprintPlot:
    """Step curves, where event e holds from x = e to e + 1. `refresh` follows the x range."""

    def __init__(self, height: int = 215) -> None:
        self.is_thinned = False
        self.figure = plot = new_figure(
            "footprint",
            height=None,
            frame_height=height,
            x_range=models.Range1d(start=0, end=1, min_interval=1),
            y_range=models.Range1d(start=0, end=1),
            toolbar_location="above",
            min_border_left=_LEFT_BORDER,
        )
        in_bytes(plot.yaxis[0])
        self._source = theme.empty_source("footprint_curves", "event", "when", *_CURVES)
        self._peak = theme.empty_source("footprint_peak", "event", "bytes", "label")
        for name in ("heap_bytes", "placed_bytes"):
            area = {"fill_color": _CURVES[name].colour, "fill_alpha": 0.14, "step_mode": "after"}
            plot.varea_step("event", 0, name, source=self._source, **area)
        for name, entry in _CURVES.items():
            line = {
                "color": entry.colour,
                "line_dash": "solid" if entry.style == "line" else "dashed",
            }
            plot.step("event", name, source=self._source, mode="after", line_width=1.6, **line)
        self._axis = TimeAxis(plot)
        plot.scatter("event", "bytes", source=self._peak, size=8, color=theme.BLUE)
        label = plot.text("event", "bytes", "label", source=self._peak, y_offset=-7, **LABEL)
        self._peak_label = label.glyph
        self.cursor = add_cursor(plot)
        probe = plot.line("event", "heap_bytes", source=self._source, alpha=0)
        self._hover = theme.add_tooltips(plot, probe, _tooltips(_CURVES), mode="vline", limit=1)

    def show(self, totals: xr.Dataset, segment: str = "") -> None:
        self._totals, self._curves = totals, footprint_curves(totals, segment)
        # The peak is of video memory, never of its sum with system memory.
        has_video = not segment and self._curves.get("video_bytes", np.zeros(1)).any()
        self._peak_curve = "video_bytes" if has_video else "heap_bytes"
        self.peak_event, heaps = int(totals["peak_event"]), self._curves[self._peak_curve]
        if segment or heaps[self.peak_event] < heaps.max():
            self.peak_event = int(heaps.argmax())
        highest = max(int(v.max()) for name, v in self._curves.items() if name != "budget")
        if "budget" in self._curves:  # a distant budget would flatten everything else
            budget = self._curves["budget"]
            highest = max(highest, int(budget[budget <= 2 * highest].max(initial=0)))
        top = max(highest, 1) / (1 - _LABEL_PIXELS / self.figure.frame_height)
        self.figure.y_range.update(start=0, end=top, reset_end=top)
        self._hover.tooltips = _tooltips(self._curves)
        self._drawn: tuple[int, ...] = ()
        self.refresh()

    def legend(self) -> list[LegendEntry]:
        entries = {name: entry for name, entry in _CURVES.items() if name in self._curves}
        if "budget" in entries and self._curves["budget"][-1] > self.figure.y_range.end:
            label = f"budget ({format_bytes(self._curves['budget'][-1])}, above the plot)"
            entries["budget"] = entries["budget"]._replace(label=label)
        return list(entries.values())

    def window(self) -> tuple[int, int]:
        """The first event in view, and the first after it."""
        events, x = self._totals.sizes["event"], self.figure.x_range
        first = min(max(int(x.start), 0), events - 1)
        return first, min(max(int(np.ceil(x.end)), first + 1), events)

    def refresh(self) -> None:
        first, stop = self.window()
        view = (first, stop, pixels_across(self.figure))
        if view == self._drawn:
            return
        self._drawn, peak = view, self.peak_event
        events = thinned(self._curves, first, stop)
        self.is_thinned = len(events) < stop - first
        at, nothing = np.append(events, stop - 1), np.full(len(events) + 1, np.nan, np.float32)
        drawn = {name: np.where(v[at] < 0, np.nan, v[at]) for name, v in self._curves.items()}
        ends = {"event": np.append(events, stop) * 1.0, "when": describe_events(self._totals, at)}
        self._source.data = ends | dict.fromkeys(_CURVES, nothing) | drawn
        size = self._curves[self._peak_curve][peak]
        what = "video peak" if self._peak_curve == "video_bytes" else "peak"
        label = f" {what} {format_bytes(size)} at {fitted(describe_event(self._totals, peak), 40)} "
        self._peak.data = {"event": [float(peak)], "bytes": [float(size)], "label": [label]}
        self._peak_label.text_align = "right" if 2 * peak > first + stop else "left"
        self._axis.show(self._totals, first, stop)


class Lives(NamedTuple):
    """For each resource of a Capture. `fate` is a position in the legend."""

    id: Integers
    name: Any
    size: Integers
    start: Integers
    stop: Integers
    fate: Integers

    def among(self, chosen: Mask) -> "Lives":
        return Lives(*(each[chosen] for each in self))


def survivor_fates(found: xr.Dataset) -> Integers:
    """For each survivor in a result of `lifetimes`, a position in `FATES`."""
    tests = [found["survivor_leaked"].values, found["survivor_holds"].values >= 0]
    return np.select(tests, [3, 2], 1)


def describe_ends(capture: xr.Dataset, stops: Any) -> list[str]:
    """Words to follow "until"."""
    events = capture.sizes["event"]
    words = describe_events(capture, np.minimum(stops, events - 1))
    return [each if stop < events else "the end" for each, stop in zip(words, stops, strict=True)]


def lives_of(capture: xr.Dataset, found: xr.Dataset) -> Lives:
    """`found` is the Capture's `lifetimes`. Rows are in order of what is most worth drawing."""
    fate = np.zeros(capture.sizes["resource"], np.int64)
    fate[positions(capture, "resource", found["survivor"])] = survivor_fates(found)
    fields = [capture[f"resource_{name}"].values for name in ("name", "size", "start", "stop")]
    order = np.lexsort((-fields[1], -fate.clip(1)))
    return Lives(*(column[order] for column in (capture["resource"].values, *fields, fate)))


class LifetimePlot:
    """A bar for each resource, with the oldest at the top."""

    def __init__(self, capture: xr.Dataset, x_range: Any) -> None:
        self._capture = capture
        self.figure = plot = new_figure(
            "lifetimes",
            y_label="Resources, oldest first",
            x_range=x_range,
            y_range=models.Range1d(start=1, end=0),
            height=_BAR_PIXELS + 10,
            min_border_left=_LEFT_BORDER,
        )
        plot.ygrid.visible = False
        plot.yaxis.update(ticker=[], axis_line_color=None)
        self._source = models.ColumnDataSource(name="lifetime_bars")
        self._rings = models.ColumnDataSource(name="lifetime_rings")
        colours = theme.code_mapper([entry.colour for entry in FATES])
        box: dict[str, Any] = {"left": "start", "right": "stop", "top": "top", "bottom": "bottom"}
        fill: Any = {"field": "fate", "transform": colours}
        bars = plot.add_glyph(self._source, models.Quad(**box, fill_color=fill, line_color=None))
        label = models.Text(x="left", y="row", text="label", x_offset=3, **LABEL)
        label.update(text_baseline="middle", text_color="#111111")
        plot.add_glyph(self._source, label)
        ring = models.Quad(**box, fill_color=None, line_color=theme.SELECTED, line_width=2.5)
        plot.add_glyph(self._rings, ring)
        self.cursor = add_cursor(plot)
        add_event_tools(plot)
        tooltips = [
            ("Name", "@name"),
            ("Size", "@size{bytes}"),
            ("From", "@born"),
            ("Until", "@end"),
        ]
        theme.add_tooltips(plot, bars, tooltips, point_policy="follow_mouse", limit=2)

    def show(self, lives: Lives, first: int, stop: int, selection: list[int]) -> None:
        """Draw what is live between two events: leaks, the selection, and then the largest."""
        rows = np.flatnonzero((lives.start < stop) & (lives.stop > first))
        self.left_out = max(len(rows) - MOST_BARS, 0)
        selected = rows[np.isin(lives.id[rows], selection)][:MOST_BARS]
        rows = np.union1d(rows[:MOST_BARS], selected)
        rows = rows[np.lexsort((-lives.stop[rows], lives.start[rows]))]
        count = max(len(rows), 8)
        pixel = count / _BAR_PIXELS
        row = np.argsort(lives.fate[rows], kind="stable")  # leaks are drawn last, and thicker
        self._bars = bars = Lives(*(column[rows[row]] for column in lives))
        half = np.maximum(0.42, np.where(bars.fate >= 2, 1.25, 0.3) * pixel)
        self._row, self._slack = row + 0.5, max(0.5, 3 * pixel)
        left = np.maximum(bars.start, first)
        is_labelled = (np.minimum(bars.stop, stop) - left > (stop - first) / 6) & (pixel < 1 / 11)
        names = [name or UNNAMED for name in bars.name]
        box = {"start": bars.start * 1.0, "stop": bars.stop * 1.0}
        box |= {"top": self._row - half, "bottom": self._row + half}
        self._source.data = box | {
            "fate": bars.fate.astype(np.uint8),
            "name": names,
            "size": bars.size * 1.0,
            "born": describe_events(self._capture, bars.start),
            "end": describe_ends(self._capture, bars.stop),
            "left": left * 1.0,
            "row": self._row,
            "label": [
                fitted(name, 24) if fits else ""
                for name, fits in zip(names, is_labelled, strict=True)
            ],
        }
        self._rings.data = {side: ends[np.isin(bars.id, selection)] for side, ends in box.items()}
        self.figure.y_range.update(start=count + 2 * pixel, end=-2 * pixel)

    def legend(self) -> list[LegendEntry]:
        return [FATES[fate] for fate in np.unique(self._bars.fate)]

    def resource_at(self, x: float, y: float) -> list[int]:
        """The id of the bar at a point, if any. Of thin bars near it, a leak wins."""
        bars, distance = self._bars, np.abs(self._row - y)
        near = np.flatnonzero((bars.start <= x) & (x < bars.stop) & (distance <= self._slack))
        return bars.id[near[np.lexsort((distance[near], -bars.fate[near]))[:1]]].tolist()
