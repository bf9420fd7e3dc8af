"""The heap map as a Bokeh figure that updates in place."""

from pathlib import Path
from typing import Any

import numpy as np
from bokeh import models
from bokeh.core.property.descriptors import UnsetValueError

from dx12lab.heaps.names import UNNAMED
from dx12lab.model.rows import Integers, Mask, select_rows
from dx12lab.plots import map_columns as columns
from dx12lab.plots import theme
from dx12lab.plots.map_columns import Colouring, Raster, Window
from dx12lab.plots.map_layout import BAR, MapLayout
from dx12lab.plots.theme import BOX, INK, LegendEntry

MOST_RECTANGLES, MOST_ARROWS, MOST_RINGS = 3000, 20, 200
FOUND = "#1b1b1b"  # of the ring around a small block that is highlighted
_VOID = "#8080801a"
_AXIS_PIXELS, _LABEL_PIXELS = 50, 13
_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_ROW_TEXT = """
const text = rows.data[column]?.[rows.data.row.indexOf(tick)] ?? ""
return plot.shortened?.[column](text) ?? text
"""
# Every row has a tick if there is room, or else every 2nd, 5th, 10th and so on.
_ROW_TICKS = """
const [low, high] = [cb_data.start, cb_data.end].sort((a, b) => a - b)
let step = 1
for (let turn = 0; step * plot.frame_height < (LEAST - 0.01) * (high - low); turn++)
  step *= [2, 2.5, 2][turn % 3]
const ticks = []
for (let tick = Math.ceil(low / step) * step; tick <= high; tick += step) ticks.push(tick)
return ticks
"""
_IMAGE = ("image", "x", "y", "dw", "dh")
# What the script makes of the sources, and the columns that glyphs need of each.
_DRAWN = {
    **dict.fromkeys(("absent", "rows", "gaps", "padding"), (*BOX,)),
    "rings": (*BOX, "colour", "width"),
    "frames": (*BOX, "edge"),
    "blocks": (*BOX, "edge", "code"),
    "labels": ("x", "y", "text", "ink"),
    "arrows": ("x_start", "y_start", "x_end", "y_end"),
}
_TOOLTIPS = {
    "blocks": [
        ("Name", "@name{name}"),
        ("Kind", "@kind"),
        ("Heap", "@heap"),
        ("Size", "@size{bytes}"),
        ("Offset", "@offset{bytes}"),
        ("Padding", "@padding{bytes}"),
        ("Address", "@address"),
    ],
    "gaps": [("Free", "@size{bytes}"), ("Offset", "@left{bytes}")],
    "rows": [("Heap", "@label"), ("Holds", "@note"), ("Names", "click, or zoom in")],
}


class HeapMapPlot:
    """Draws rectangles where few allocations are in view, and pixels where there are many.

    The figure's own script, heap_map.js, fits its sources to the zoom. In a widget, `show` and
    `refresh` fill them with what is near the view: call `refresh` when a property in `viewport`
    has changed. A report calls only `set_colours` and `fit`, and fills them from its page.
    """

    figure: Any
    layout: MapLayout

    def __init__(
        self,
        name: str = "heap_map",
        *,
        title: str = "",
        most_height: int = 560,
        axes_of: "HeapMapPlot | None" = None,
    ) -> None:
        self._most_frame_height = most_height - _AXIS_PIXELS
        self._sent: Window | None = None
        self._extent: tuple[int, int] | None = None
        self.is_raster, self.labels_every_row, self.arrows_left_out = False, True, 0
        self.figure = plot = theme.new_figure(
            name,
            title=title,
            x_label="Offset in the heap",
            x_range=axes_of.figure.x_range if axes_of else models.Range1d(0, 1, min_interval=16),
            y_range=axes_of.figure.y_range if axes_of else models.Range1d(0.5, -0.5),
            toolbar_location="above",
            height=None,
        )
        parts = ("rows", "blocks", "gaps", "rings", "arrows")
        self._sources = {part: theme.empty_source(f"{name}_{part}") for part in parts}
        self._sources["raster"] = theme.empty_source(f"{name}_raster", *_IMAGE)
        self._fills, self._shades = theme.code_mapper([INK]), theme.code_mapper([INK])
        #: The properties that change when a person pans, zooms or resizes.
        self.viewport = [
            *((each, end) for each in (plot.x_range, plot.y_range) for end in ("start", "end")),
            (plot, "inner_width"),
        ]
        drawn = {
            part: theme.empty_source(f"{name}_drawn_{part}", *fields, syncable=False)
            for part, fields in _DRAWN.items()
        }
        self._add_axes()
        self._add_glyphs(drawn)
        self._add_script(drawn)
        theme.add_zoom_tools(plot)
        self._wheel = plot.toolbar.active_scroll

    def show(
        self,
        layout: MapLayout,
        colours: Colouring,
        *,
        highlighted: Mask | None = None,
        ring_small: bool = False,
        arrows: bool = False,
    ) -> None:
        """Draw a layout. With `highlighted`, a mask of placements, all others are faded.

        `ring_small` rings those of them that are hard to see, if `MOST_RINGS` or fewer are in view.
        """
        if layout is not getattr(self, "layout", None):
            self._raster: Raster | None = None
            self._sources["rings"].data = {side: [] for side in BOX}
        self.layout, self._colours = layout, colours
        self._codes = colours.codes[layout.placement].astype(np.uint8)
        self._faded = np.zeros(len(self._codes), bool)
        if highlighted is not None:
            self._faded = ~highlighted[layout.placement]
        self._arrows = columns.arrow_columns(layout) if arrows else None
        self._sources["blocks"].tags = [] if ring_small else ["no rings"]
        self.set_colours(colours)
        self.fit(layout)
        self._sent = None
        self.refresh()

    def set_colours(self, colours: Colouring) -> None:
        fills = [*(entry.colour for entry in colours.legend), theme.FADED]
        if fills == list(self._fills.palette):  # Bokeh is slow to check a palette
            return
        shades = columns.raster_palette(fills, _VOID)
        for mapper, palette in ((self._fills, fills), (self._shades, shades)):
            mapper.update(palette=palette, high=len(palette) - 0.5)

    def legend(self) -> list[LegendEntry]:
        layout = self.layout
        padding, is_live = layout.padding[layout.placement], layout.heap_is_live[layout.row_heap]
        return map_legend(self._colours, self._codes, padding, is_live)

    def select(self, blocks: Integers, *, reveal: bool = False) -> None:
        """Ring these blocks. With `reveal`, pan to the first if none of them is in view."""
        self._sources["rings"].data = self.layout.boxes(blocks[:MOST_RECTANGLES])
        if reveal:
            self.reveal(blocks)

    def reveal(self, blocks: Integers) -> None:
        """Pan to the first of these blocks if none of them is in view."""
        window, box = self.window(), self.layout.boxes(blocks)
        is_seen = (box["right"] > window.left) & (box["left"] < window.right)
        is_seen &= (box["bottom"] > window.top) & (box["top"] < window.bottom)
        if len(blocks) and not is_seen.any():
            x, y = (box["left"][0] + box["right"][0]) / 2, box["top"][0]
            self._look_at(x, y, window.right - window.left, window.bottom - window.top)

    def zoom_to(self, blocks: Integers) -> None:
        """Fill the view with these blocks and some room around them; with none, show all."""
        if not len(blocks):
            self._look_at(0, 0, np.inf, np.inf)
            return
        box = self.layout.boxes(blocks)
        left, right = box["left"].min(), box["right"].max()
        top, bottom = box["top"].min(), box["bottom"].max()
        rows = max(bottom - top + 2, self.figure.y_range.min_interval)
        self._look_at((left + right) / 2, (top + bottom) / 2, max(3 * (right - left), 16), rows)

    def resources_at(self, x: float, y: float) -> list[int]:
        """The id of the resource at a point, if there is one."""
        block = self.layout.block_at(x, y, 3 * self.window().pixel)
        return self.layout.resource_ids([] if block is None else [block])

    def window(self) -> Window:
        plot = self.figure
        try:
            width = min(max(plot.inner_width, 100), 4000)
        except UnsetValueError:  # no browser has laid it out yet
            width = 800
        x, y = plot.x_range, plot.y_range
        return Window(x.start, x.end, y.end, y.start, width, plot.frame_height)

    def refresh(self) -> None:
        layout, window = self.layout, self.window()
        if window == self._sent:
            return
        self._sent = window

        def is_crowded(view: Window) -> bool:
            counts = layout.blocks.bounds(view.rows(layout), view.left, view.right)[1]
            return max(int(counts.sum()), len(counts)) > MOST_RECTANGLES

        self.is_raster = is_crowded(window)
        near = window if self.is_raster or is_crowded(window.widened()) else window.widened()
        rows = near.rows(layout)
        # Of very many rows, only round numbers can get a tick.
        step = 1
        while len(rows) > step * MOST_RECTANGLES:
            step *= 10
        self._sources["rows"].data = columns.row_columns(layout, rows[rows % step == 0])
        self._send_raster(window)
        rows = rows[:0] if self.is_raster else rows
        blocks, gaps = (
            spans.within(rows, near.left, near.right) for spans in (layout.blocks, layout.free)
        )
        if self.is_raster and self._faded.any() and not self._sources["blocks"].tags:
            blocks = self._to_ring(window)
        self._sources["blocks"].data = {
            **layout.boxes(blocks),
            **columns.tooltip_columns(layout, layout.placement[blocks]),
            "code": self._codes[blocks],
            "faded": self._faded[blocks].astype(np.uint8),
        }
        self._sources["gaps"].data = columns.gap_columns(layout, gaps, window.pixel)
        self._send_arrows(window)

    def _to_ring(self, window: Window) -> Integers:
        """The highlighted blocks in view, if they are few enough to be drawn over the pixels."""
        spans, found = self.layout.blocks, np.flatnonzero(~self._faded)
        is_seen = (spans.end[found] >= window.left) & (spans.start[found] <= window.right)
        is_seen &= (spans.row[found] >= window.top - 1) & (spans.row[found] <= window.bottom + 1)
        return found[is_seen] if is_seen.sum() <= MOST_RINGS else found[:0]

    def _send_raster(self, window: Window) -> None:
        image: dict[str, Any] = {name: [] for name in _IMAGE}
        if self.is_raster:
            self._raster = self._raster or Raster(self.layout)
            codes, found = self._codes, self._codes[:0]
            if self._faded.any():
                codes = np.where(self._faded, len(self._colours.legend), codes)
                found = np.flatnonzero(~self._faded)
            image = self._raster.columns(codes, found, window)
        if self.is_raster or len(self._sources["raster"].data["image"]):
            self._sources["raster"].data = image

    def _send_arrows(self, window: Window) -> None:
        arrows = self._arrows or dict.fromkeys(_DRAWN["arrows"], np.zeros(0))
        is_seen = window.holds(arrows["x_start"], arrows["y_start"])
        seen = np.flatnonzero(is_seen | window.holds(arrows["x_end"], arrows["y_end"]))
        self.arrows_left_out = len(seen[MOST_ARROWS:])
        if len(seen) or len(self._sources["arrows"].data.get("x_start", ())):
            self._sources["arrows"].data = select_rows(arrows, seen[:MOST_ARROWS])

    def _look_at(self, x: float, y: float, width: float, rows: float) -> None:
        _centre(self.figure.x_range, x, width)
        _centre(self.figure.y_range, y, rows)
        self.refresh()

    def fit(self, layout: MapLayout) -> None:
        """Size the plot for these rows. A view that is zoomed in stays where it is."""
        plot, rows, width = self.figure, max(layout.rows, 1), layout.width
        row_pixels = min(max(22, 17 * int(layout.lanes.max(initial=1))), 200)
        # The map grows to twice its usual height rather than leave a row without a label.
        most = self._most_frame_height
        height = min(max(rows * row_pixels, 44), most)
        self.labels_every_row = rows * _LABEL_PIXELS <= 2 * most
        least = rows * _LABEL_PIXELS if self.labels_every_row else most
        height = max(height, least + 3 * _LABEL_PIXELS * (least > most))
        # A few rows more or fewer do not move what lies below the map.
        if not max(least, 0.8 * height) <= (plot.frame_height or 0) <= 1.25 * height:
            plot.frame_height = height
        # The wheel leaves rows alone, unless that is how to make room for their labels.
        self._wheel.dimensions = "width" if self.labels_every_row else "both"
        texts = columns.row_columns(layout, np.arange(layout.rows)[:: max(1, layout.rows // 50)])
        notes = (note.partition("  ")[0] for note in texts["note"])  # the script adds addresses
        # Fixed borders keep the frame still while its labels change.
        plot.min_border_left = 14 + int(6.5 * max(map(len, texts["tick"]), default=0))
        needed = 24 + int(6.3 * max(map(len, notes), default=0))
        plot.min_border_right = max(plot.min_border_right or 0, needed)
        if self._extent == (rows, width):
            return
        self._extent = (rows, width)
        plot.y_range.min_interval = min(rows, plot.frame_height / row_pixels)
        for each, start, end in ((plot.x_range, 0, width), (plot.y_range, rows - 0.5, -0.5)):
            low, high = sorted((start, end))
            view = (each.start, each.end)
            is_zoomed = each.reset_start is not None and view != (each.reset_start, each.reset_end)
            each.update(bounds=(low, high), reset_start=start, reset_end=end)
            if not (is_zoomed and low <= min(view) and max(view) <= high):
                each.update(start=start, end=end)

    def _add_axes(self) -> None:
        plot = self.figure
        plot.grid.visible = False
        theme.in_bytes(plot.xaxis[0])
        given = {"plot": plot, "LEAST": _LABEL_PIXELS}
        ticker = models.CustomJSTicker(args=given, major_code=_ROW_TICKS)
        plot.add_layout(models.LinearAxis(), "right")
        for axis, column in zip(plot.yaxis, ("tick", "note"), strict=True):
            theme.style_axis(axis)
            arguments = {"plot": plot, "rows": self._sources["rows"], "column": column}
            axis.formatter = models.CustomJSTickFormatter(args=arguments, code=_ROW_TEXT)
            axis.update(ticker=ticker, axis_line_color=None, major_tick_line_color=None)
            axis.update(major_tick_in=0, major_tick_out=0)

    def _add_glyphs(self, drawn: dict[str, Any]) -> None:
        plot = self.figure
        unnamed = {"@name": models.CustomJSHover(code=f"return value || {UNNAMED!r}")}

        def quads(part: str, **style: Any) -> None:
            unstyled = {"fill_color": None, "line_color": None}
            renderer = plot.add_glyph(drawn[part], models.Quad(**BOX, **unstyled | style))
            if part in _TOOLTIPS:
                options = {"formatters": unnamed, "point_policy": "follow_mouse", "limit": 3}
                theme.add_tooltips(plot, renderer, _TOOLTIPS[part], **options)

        quads("frames", fill_color=_VOID, line_color=INK, line_alpha="edge")
        quads("absent", line_color=INK, line_dash="dashed")
        image = models.Image(**{name: name for name in _IMAGE}, color_mapper=self._shades)
        plot.add_glyph(self._sources["raster"], image)
        quads("rows")
        quads("gaps")
        fill = {"field": "code", "transform": self._fills}
        quads("blocks", fill_color=fill, line_color="black", line_alpha="edge")
        hatch = {"hatch_pattern": "/", "hatch_scale": 5, "hatch_color": "black", "hatch_alpha": 0.6}
        quads("padding", fill_color="#ffffff99", **hatch)
        text = models.Text(x="x", y="y", text="text", x_offset=3, **theme.LABEL)
        text.update(text_baseline="middle", text_color="ink")
        plot.add_glyph(drawn["labels"], text)
        quads("rings", line_color="white", line_width=5)
        quads("rings", line_color="colour", line_width="width")
        for colour, width, size in (("#ffffffb0", 3.5, 9), ("#1b1b1b", 1.3, 7)):
            line = {"line_color": colour, "line_width": width}
            head = models.VeeHead(size=size, fill_color=colour, **line | {"line_width": width / 2})
            plot.add_layout(models.Arrow(source=drawn["arrows"], end=head, **line))

    def _add_script(self, drawn: dict[str, Any]) -> None:
        arguments = {"plot": self.figure, "given": self._sources, "drawn": drawn}
        arguments |= {"fills": self._fills, "BAR": BAR, "INK": INK, "MOST_ARROWS": MOST_ARROWS}
        arguments |= {"SELECTED": theme.SELECTED, "FOUND": FOUND, "MOST_RINGS": MOST_RINGS}
        script = models.CustomJS(args=arguments, code=_SCRIPT, module=False)
        changes = [*self.viewport, (self._fills, "palette")]
        changes += [(self._sources["blocks"], "tags")]
        changes += [(self.figure, name) for name in ("inner_height", "min_border_right")]
        for model, name in [*changes, *((source, "data") for source in self._sources.values())]:
            model.js_on_change(name, script)


def map_legend(
    colours: Colouring, codes: Integers, padding: Integers, is_live: Mask
) -> list[LegendEntry]:
    """The colours of these allocations, and what else can be seen on their rows."""
    used = np.bincount(codes, minlength=len(colours.legend))
    entries = [entry for entry, count in zip(colours.legend, used, strict=False) if count]
    if (padding >= 0).any():
        entries.append(LegendEntry("padding", "#d0d0d0", "hatch"))
    entries.append(LegendEntry("free", INK, "outline"))
    if not is_live.all():
        entries.append(LegendEntry("heap that does not exist now", INK, "dashed"))
    return entries


def _centre(axis_range: Any, middle: float, length: float) -> None:
    """Move a range to a point, as far as its bounds allow, keeping its direction."""
    low, high = axis_range.bounds
    length = float(min(length, high - low))
    start = float(min(max(middle - length / 2, low), high - length))
    ends = (start, start + length) if axis_range.start < axis_range.end else (start + length, start)
    axis_range.update(start=ends[0], end=ends[1])
