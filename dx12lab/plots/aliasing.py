"""One heap's offsets against time: who needs which bytes in which pass."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab._units import format_bytes
from dx12lab.heaps.moments import describe_events
from dx12lab.heaps.names import UNNAMED, resource_labels
from dx12lab.model.rows import Columns, Integers, Mask, distinct, positions, take
from dx12lab.plots import theme
from dx12lab.plots.theme import (
    BOX,
    LABEL,
    LegendEntry,
    fitted,
    in_bytes,
    new_figure,
)
from dx12lab.plots.time_axis import TimeAxis, characters_across, pixels_across

MOST_SHAPES = 2000
_HEIGHT = 400
_TIP = '<div style="max-width: 320px"><b>@title</b><br>@text</div>'
_HEADROOM = 1.09  # for the names of the passes
_FILLS = (theme.BLUE, theme.ORANGE, theme.GREEN, theme.PINK, theme.SKY, theme.YELLOW)
_MARKS = {
    "barrier": ("diamond", "◆"),
    "initialise": ("square", "■"),
    "write": ("inverted_triangle", "▼"),
    "read": ("circle", "●"),
}


class AliasingPlot:
    """Draws a result of `aliasing` for this Capture. `refresh` follows the x range."""

    def __init__(self, capture: xr.Dataset) -> None:
        self.left_out = 0
        clocks = {name: capture[name] for name in ("event_frame", "event_ns") if name in capture}
        self._clocks = clocks | {"event": capture["event"]}
        self.figure = plot = new_figure(
            "aliasing",
            y_label="Offset in the heap",
            height=None,
            frame_height=_HEIGHT,
            x_range=models.Range1d(start=0, end=1, min_interval=2),
            y_range=models.Range1d(start=0, end=1),
            toolbar_location="above",
        )
        in_bytes(plot.yaxis[0])
        plot.ygrid.visible = False
        self._axis = TimeAxis(plot)
        parts = ("spans", "marks", "conflicts", "hazards", "rings", "tips")
        self._sources = {part: models.ColumnDataSource(name=f"aliasing_{part}") for part in parts}
        self._end = models.Span(dimension="width", line_color=theme.INK, line_dash="dashed")
        plot.add_layout(self._end)
        self._add_glyphs()
        self.cursor = theme.add_cursor(plot)

    def show(self, result: xr.Dataset, heap: int) -> None:
        """Choose the heap, by its id."""
        self._result = result = result.assign(self._clocks)
        self._in_heap = result["placement_heap"].values == heap
        self._low = result["placement_offset"].values
        self._high = self._low + result["placement_size"].values
        self._owner = positions(result, "resource", result["placement_resource"])
        self._placement = {
            table: positions(result, "placement", result[f"{table}_placement"])
            for table in ("span", "access", "hazard")
        }
        # Neighbours in time get different colours, and a resource keeps its own.
        spans = self._rows("span")
        order = spans[np.argsort(result["span_start"].values[spans], kind="stable")]
        self._fill = np.zeros(result.sizes["resource"], np.uint8)
        owners = distinct(self._owner[self._placement["span"][order]])[1]
        self._fill[owners] = np.arange(len(owners)) % len(_FILLS)
        size = int(result["heap_size"].values[result["heap"].values == heap].sum())
        top = _HEADROOM * max(size, int(self._high[self._in_heap].max(initial=1)))
        self.figure.y_range.update(start=0, end=top, reset_start=0, reset_end=top)
        self._end.location = size

    def legend(self) -> list[LegendEntry]:
        entries = [LegendEntry("content is needed (a colour for each resource)", theme.BLUE)]
        if not self._result["span_used"].values[self._spans].any():
            entries = [
                LegendEntry("live; its uses of these bytes are not recorded", f"{theme.BLUE}55")
            ]
        entries.append(LegendEntry("end of the heap", theme.INK, "dashed"))
        if len(self._hazards):
            entries.append(LegendEntry("hazard, and the bytes in conflict", theme.RED, "hatch"))
        if self._sources["marks"].length:
            key = "\N{EM SPACE}".join(f"{sign} {kind}" for kind, (_, sign) in _MARKS.items())
            entries.append(LegendEntry(key, "transparent"))
        return entries

    def refresh(self, selection: list[int], found: Mask | None = None) -> None:
        """Draw what is in view. Ring the resources with these ids, and fade any not `found`."""
        result, x = self._result, self.figure.x_range
        first, stop = int(x.start), int(np.ceil(x.end))

        def in_view(table: str, start: Integers, end: Integers) -> Integers:
            return self._rows(table, (start < stop) & (end > first))

        spans = in_view("span", result["span_start"].values, result["span_stop"].values)
        size = (self._high - self._low)[self._placement["span"][spans]]
        self._spans = spans[np.argsort(-size, kind="stable")[:MOST_SHAPES]]
        self.left_out = len(spans) - len(self._spans)
        marks, hazards = (
            in_view(table, result[f"{table}_event"].values, result[f"{table}_event"].values + 1)
            for table in ("access", "hazard")
        )
        self._hazards = hazards[:: len(hazards) // MOST_SHAPES + 1]
        columns = self._span_columns(first, stop)
        owner = self._owner[self._placement["span"][self._spans]]
        if found is not None:
            columns["fill"] = np.where(found[owner], columns["fill"], np.uint8(len(_FILLS)))
        is_selected = np.isin(result["resource"].values[owner], selection)
        marks = marks[: 0 if stop - first > 600 else None]
        self._sources["spans"].data = columns
        self._sources["rings"].data = {side: columns[side][is_selected] for side in BOX}
        self._sources["marks"].data = self._mark_columns(marks)
        self._sources["hazards"].data, self._sources["conflicts"].data = self._hazard_columns()
        self._sources["tips"].data = self._tip_columns(marks)
        self._axis.show(result, first, stop)

    def hazard_at(self, x: float, y: float) -> int:
        """The id of the hazard whose cross or conflict is at a point, or -1."""
        cross: Columns = self._sources["hazards"].data
        box = self._sources["conflicts"].data
        across = (self.figure.x_range.end - self.figure.x_range.start) / pixels_across(self.figure)
        pixels = np.hypot(
            (cross["x"] - x) / across, (cross["y"] - y) * _HEIGHT / self.figure.y_range.end
        )
        hits = np.flatnonzero((pixels < 14) | _holds(box, x, y))
        ids = self._result["hazard"].values[self._hazards]
        return int(ids[hits[pixels[hits].argmin()]]) if len(hits) else -1

    def resources_at(self, x: float, y: float) -> list[int]:
        spans = self._spans[_holds(self._sources["spans"].data, x, y)]
        owners = self._owner[self._placement["span"][spans]]
        return self._result["resource"].values[distinct(owners)[1]].tolist()

    def _rows(self, table: str, wanted: Mask | bool = True) -> Integers:
        return np.flatnonzero(take(self._in_heap, self._placement[table], False) & wanted)

    def _span_columns(self, first: int, stop: int) -> Columns:
        result, at = self._result, self._placement["span"][self._spans]
        start, end, used = (
            result[f"span_{f}"].values[self._spans] for f in ("start", "stop", "used")
        )
        low, high, owner = self._low[at], self._high[at], self._owner[at]
        labels = (result[f"resource_{field}"].values[owner] for field in ("name", "key"))
        names = [name or key or UNNAMED for name, key in zip(*labels, strict=True)]
        left = np.maximum(start, first)
        room = (np.minimum(end, stop) - left) * characters_across(self.figure) // (stop - first) - 1
        pixels = (high - low) * _HEIGHT / self.figure.y_range.end
        # Labels that would lie on one another are stacked.
        corners = zip(
            (left * 12 // (stop - first)).tolist(), high.tolist(), used.tolist(), strict=True
        )
        seen: dict[tuple[Any, ...], int] = {}
        line = np.zeros(len(at))
        for row, corner in enumerate(corners):
            line[row] = seen[corner] = 0 if corner[2] else seen.get(corner, -1) + 1
        fits = (room >= 3) & (pixels >= 13 * (line + 1))
        return {
            "left": start * 1.0,
            "right": end * 1.0,
            "bottom": low * 1.0,
            "top": high * 1.0,
            "size": (high - low) * 1.0,
            "fill": self._fill[owner],
            "alpha": np.where(used, 0.5, 0.2),
            "name": names,
            "label": [
                fitted(n, int(r)) if f else "" for n, r, f in zip(names, room, fits, strict=True)
            ],
            "label_x": left * 1.0,
            "drop": 2 + 13 * line,
        }

    def _mark_height(self, at: Integers) -> Any:
        """Just above the foot of each placement, clear of its label."""
        foot = 7 * self.figure.y_range.end / _HEIGHT
        return self._low[at] + np.minimum((self._high - self._low)[at] / 2, foot)

    def _mark_columns(self, rows: Integers) -> Columns:
        at, kind = self._placement["access"][rows], self._result["access_kind"].values[rows]
        return {
            "x": self._result["access_event"].values[rows] + 0.5,
            "y": self._mark_height(at),
            "marker": [_MARKS[each][0] for each in kind],
            "size": np.where(kind == "barrier", 12.0, 7.5),
        }

    def _tip_columns(self, marks: Integers) -> Columns:
        """A box for all that has a tooltip. Where they overlap, the lowest `rank` is told."""
        result, x = self._result, self.figure.x_range
        spans, signs, crosses = (self._sources[p].data for p in ("spans", "marks", "hazards"))

        def around(points: Any, pixels: int) -> Columns:
            across = pixels * (x.end - x.start) / pixels_across(self.figure)
            up = pixels * self.figure.y_range.end / _HEIGHT
            sides = {"left": points["x"] - across, "right": points["x"] + across}
            return sides | {"bottom": points["y"] - up, "top": points["y"] + up}

        boxes = [around(crosses, 10), around(signs, 6), spans]
        tips = {side: np.concatenate([each[side] for each in boxes]) for side in BOX}
        kinds = result["hazard_kind"].values[self._hazards]
        users = resource_labels(result, self._owner[self._placement["access"][marks]])
        when = describe_events(result, result["access_event"].values[marks])
        uses = map("{} at {}".format, result["access_kind"].values[marks], when)
        places = [
            f"{format_bytes(size)} at offset {int(offset):,}"
            for size, offset in zip(spans["size"], spans["bottom"], strict=True)
        ]
        # Of boxes that lie on one another, the smallest may have no other spot to point at.
        area = (tips["right"] - tips["left"]) * (tips["top"] - tips["bottom"])
        layer = np.repeat(np.arange(3), [len(each["left"]) for each in boxes])
        return tips | {
            "rank": np.argsort(np.lexsort((area, layer))) * 1.0,
            "title": [*(kind.replace("_", " ") for kind in kinds), *users, *spans["name"]],
            "text": [*result["hazard_message"].values[self._hazards], *uses, *places],
        }

    def _hazard_columns(self) -> tuple[Columns, Columns]:
        fields = ("other_placement", "event", "since", "kind", "size")
        hazards = {f: self._result[f"hazard_{f}"].values[self._hazards] for f in fields}
        at = self._placement["hazard"][self._hazards]
        other = positions(self._result, "placement", hazards["other_placement"])
        event, since = hazards["event"], hazards["since"]
        is_misfit = hazards["kind"] == "does_not_fit"
        other = np.where((other < 0) | is_misfit, at, other)
        low = np.maximum(self._low[at], self._low[other])
        high = np.minimum(self._high[at], self._high[other])
        low = np.where(is_misfit, high - hazards["size"], low)
        since = np.where(since < 0, event, since)
        crosses = {"x": event + 0.5, "y": self._mark_height(at)}
        ends = {"left": np.minimum(since, event) * 1.0, "right": np.maximum(since, event) + 1.0}
        return crosses, ends | {"bottom": low * 1.0, "top": high * 1.0}

    def _add_glyphs(self) -> None:
        plot, sources = self.figure, self._sources
        colour: Any = {"field": "fill", "transform": theme.code_mapper([*_FILLS, theme.FADED])}
        span = models.Quad(**BOX, fill_color=colour, line_color=colour, fill_alpha="alpha")
        plot.add_glyph(sources["spans"], span)
        conflict = models.Quad(**BOX, fill_color=None, line_color=theme.RED, hatch_pattern="/")
        conflict.update(hatch_color=theme.RED, hatch_scale=8, hatch_alpha=0.6)
        plot.add_glyph(sources["conflicts"], conflict)
        label = models.Text(x="label_x", y="top", text="label", x_offset=4, y_offset="drop")
        label.update(text_baseline="top", **LABEL)
        label.update(text_color="#111111", background_fill_color="#ffffffb0", padding=(2, 0))
        plot.add_glyph(sources["spans"], label)
        mark = models.Scatter(x="x", y="y", marker="marker", size="size")
        mark.update(fill_color="#222222", line_color="white", line_width=0.8)
        plot.add_glyph(sources["marks"], mark)
        ring = models.Quad(**BOX, fill_color=None, line_color=theme.SELECTED, line_width=3)
        plot.add_glyph(sources["rings"], ring)
        cross = models.Scatter(x="x", y="y", marker="circle_x", size=18, line_width=2)
        cross.update(fill_color=theme.RED, line_color="white")
        plot.add_glyph(sources["hazards"], cross)
        # BokehJS opens a tooltip for each renderer that is hit, so an unseen one has them all.
        tips = plot.add_glyph(sources["tips"], models.Quad(**BOX, fill_color=None, line_color=None))
        theme.add_tooltips(plot, tips, _TIP, point_policy="follow_mouse", sort_by="rank", limit=1)


def _holds(boxes: Columns, x: float, y: float) -> Mask:
    return (boxes["left"] <= x) & (x < boxes["right"]) & (boxes["bottom"] <= y) & (y < boxes["top"])
