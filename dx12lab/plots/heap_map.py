"""The heap map as a Bokeh figure that updates in place."""

from typing import Any

import numpy as np
from bokeh import models
from bokeh.core.property.descriptors import UnsetValueError

from dx12lab.model.rows import Columns, Integers, Mask
from dx12lab.plots import map_columns as columns
from dx12lab.plots import theme
from dx12lab.plots.labels import fitted
from dx12lab.plots.map_colours import Colouring
from dx12lab.plots.map_columns import Raster, Window
from dx12lab.plots.map_layout import BAR, MapLayout
from dx12lab.plots.theme import (
    BOX,
    FADED,
    INK,
    SELECTED,
    LegendEntry,
    bytes_hover,
    in_bytes,
    ink_on,
    new_figure,
    style_axis,
)

MOST_RECTANGLES = 3000
_VOID = "#8080801a"
_AXIS_PIXELS = 50
_NO_BLOCKS = np.zeros(0, np.int64)
_ROW_TEXT = "return source.data[column][Array.from(source.data.row).indexOf(tick)] ?? ''"


class HeapMapPlot:
    """Draws rectangles where few blocks are in view, and pixels where there are many.

    Call `show` for new content, and `refresh` when a property in `viewport` has changed. More
    glyphs may be added to `figure`, at the coordinates that `layout.boxes` gives.
    """

    layout: MapLayout

    def __init__(self, name: str = "heap_map", *, title: str = "", most_height: int = 560) -> None:
        self._most_height = most_height
        self._drawn: Window | None = None
        self._extent: tuple[int, int] | None = None
        self._selected = _NO_BLOCKS
        self.is_raster = False
        self.figure = plot = new_figure(
            name,
            title=title,
            x_label="Offset in the heap",
            x_range=models.Range1d(0, 1, min_interval=16),
            y_range=models.Range1d(0.5, -0.5),
            toolbar_location="above",
        )
        parts = ("frames", "ghosts", "raster", "rows", "blocks", "padding", "gaps", "labels")
        self._sources = {
            part: models.ColumnDataSource(name=f"{name}_{part}")
            for part in (*parts, "rings", "ticks")
        }
        self._fills, self._shades = theme.code_mapper([INK]), theme.code_mapper([INK])
        self._add_axes()
        self._add_tools(self._add_glyphs())
        #: The properties that change when a person pans, zooms or resizes.
        self.viewport = [
            *((each, end) for each in (plot.x_range, plot.y_range) for end in ("start", "end")),
            (plot, "inner_width"),
        ]

    def show(self, layout: MapLayout, colours: Colouring, *, stressed: Mask | None = None) -> None:
        """Draw a layout. With `stressed`, a mask of placements, all others are faded."""
        if layout is not getattr(self, "layout", None):
            self._raster: Raster | None = None
            self._selected = _NO_BLOCKS
        self.layout, self._colours = layout, colours
        palette = [*(entry.colour for entry in colours.legend), FADED]
        self._codes = colours.codes[layout.placement]
        self._stressed = _NO_BLOCKS
        if stressed is not None:
            self._stressed = np.flatnonzero(stressed[layout.placement])
            self._codes = np.where(stressed[layout.placement], self._codes, len(palette) - 1)
        self._inks = np.array([ink_on(colour) for colour in palette], object)
        for mapper, listed in (
            (self._fills, palette),
            (self._shades, columns.raster_palette(palette, _VOID)),
        ):
            mapper.update(palette=listed, high=len(listed) - 0.5)
        self._fit()
        self._drawn = None
        self.refresh()

    def legend(self) -> list[LegendEntry]:
        """The colours that are on the map, and what else can be seen on it."""
        layout, entries = self.layout, self._colours.legend
        used = np.bincount(self._colours.codes[layout.placement], minlength=len(entries))
        entries = [entry for entry, count in zip(entries, used, strict=False) if count]
        if (layout.capture["resource_payload"].values[layout.resource] >= 0).any():
            entries.append(theme.PADDING)
        entries.append(theme.FREE)
        if not layout.heap_is_live[layout.row_heap].all():
            entries.append(theme.ABSENT_HEAP)
        return entries

    def select(self, blocks: Integers, *, reveal: bool = False) -> None:
        """Ring these blocks. With `reveal`, pan to the first if none of them is in view."""
        self._selected, window = blocks[:MOST_RECTANGLES], self.window()
        box = self.layout.boxes(self._selected)
        is_seen = (box["right"] > window.left) & (box["left"] < window.right)
        is_seen &= (box["bottom"] > window.top) & (box["top"] < window.bottom)
        if reveal and len(blocks) and not is_seen.any():
            x, y = (box["left"][0] + box["right"][0]) / 2, box["top"][0]
            self._look_at(x, y, window.right - window.left, window.bottom - window.top)
        self._set("rings", columns.ring_columns(self.layout, self._selected, self.window()))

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
        if window == self._drawn:
            return
        self._drawn = window

        def is_crowded(view: Window) -> bool:
            counts = layout.blocks.bounds(view.rows(layout), view.left, view.right)[1]
            return max(int(counts.sum()), len(counts)) > MOST_RECTANGLES

        self.is_raster = is_crowded(window)
        sent = window if self.is_raster or is_crowded(window.widened()) else window.widened()
        rows = sent.rows(layout)
        self._draw_rows(rows, window)
        if self.is_raster:
            self._raster = self._raster or Raster(layout)
            self._set("raster", self._raster.columns(self._codes, self._stressed, window))
            rows = rows[:0]
        else:
            self._set("raster", {name: [] for name in ("image", "x", "y", "dw", "dh")})
        blocks = layout.blocks.within(rows, sent.left, sent.right)
        # Small blocks are drawn last, so that their neighbours cannot cover them.
        size = layout.blocks.end[blocks] - layout.blocks.start[blocks]
        blocks = blocks[np.lexsort((-size, np.isin(blocks, self._stressed)))]
        self._set("blocks", columns.block_columns(layout, blocks, self._codes, window))
        self._set("padding", columns.padding_columns(layout, blocks, window))
        self._set("gaps", columns.gap_columns(layout, rows, sent))
        self._set("labels", columns.label_columns(layout, blocks, self._inks, self._codes, window))
        self._set("rings", columns.ring_columns(layout, self._selected, window))

    def _look_at(self, x: float, y: float, width: float, rows: float) -> None:
        _centre(self.figure.x_range, x, width)
        _centre(self.figure.y_range, y, rows)
        self.refresh()

    def _set(self, part: str, data: Columns) -> None:
        self._sources[part].data = data

    def _draw_rows(self, rows: Integers, window: Window) -> None:
        layout, bar = self.layout, 1 if self.is_raster else BAR
        is_live = layout.heap_is_live[layout.row_heap[rows]]
        framed = is_live & (not self.is_raster or window.row_pixels >= 5)
        self._set("frames", columns.frame_columns(layout, rows[framed], bar))
        self._set("ghosts", columns.frame_columns(layout, rows[~is_live][:MOST_RECTANGLES], bar))
        self._frames.line_alpha = 0.8 if window.row_pixels >= 5 else 0
        # Pixels have no names, so pointing at them describes their row.
        pointed = rows if self.is_raster and len(rows) <= MOST_RECTANGLES else rows[:0]
        self._set("rows", columns.frame_columns(layout, pointed, 1) | self._row_texts(pointed))
        ticks = rows[rows % int(np.ceil(13 / window.row_pixels)) == 0]
        texts = self._row_texts(ticks)
        texts["label"] = [fitted(label, 26) for label in texts["label"]]
        self._set("ticks", {"row": ticks * 1.0} | texts)
        self._ticker.ticks = ticks.tolist()

    def _row_texts(self, rows: Integers) -> dict[str, Any]:
        labels = columns.heap_labels(self.layout, self.layout.row_heap[rows])
        return {"label": labels, "note": columns.row_notes(self.layout, rows)}

    def _fit(self) -> None:
        """Size the plot for its rows. A view that is zoomed in stays where it is."""
        layout, plot = self.layout, self.figure
        rows, width = max(layout.rows, 1), layout.width
        row_pixels = min(max(22, 17 * int(layout.lanes.max(initial=1))), 200)
        plot.frame_height = min(max(rows * row_pixels, 44), self._most_height - _AXIS_PIXELS)
        some = np.arange(layout.rows)[:: max(1, layout.rows // 50)]
        texts = self._row_texts(some)
        # Fixed borders keep the frame still while its labels change.
        plot.min_border_left = 14 + int(6.5 * min(max(map(len, texts["label"]), default=0), 26))
        plot.min_border_right = 24 + int(6.3 * max(map(len, texts["note"]), default=0))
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
        plot.update(height=None, frame_height=44)
        plot.grid.visible = False
        in_bytes(plot.xaxis[0])
        self._ticker = models.FixedTicker(ticks=[])
        plot.add_layout(models.LinearAxis(), "right")
        for axis, column in zip(plot.yaxis, ("label", "note"), strict=True):
            style_axis(axis)
            arguments = {"source": self._sources["ticks"], "column": column}
            axis.formatter = models.CustomJSTickFormatter(args=arguments, code=_ROW_TEXT)
            axis.update(ticker=self._ticker, axis_line_color=None, major_tick_line_color=None)
            axis.update(major_tick_in=0, major_tick_out=0)

    def _add_glyphs(self) -> dict[str, Any]:
        plot, sources = self.figure, self._sources

        def quads(part: str, **style: Any) -> Any:
            unstyled = {"fill_color": None, "line_color": None}
            return plot.add_glyph(sources[part], models.Quad(**BOX, **unstyled | style))

        self._frames = quads("frames", fill_color=_VOID, line_color=INK).glyph
        quads("ghosts", line_color=INK, line_dash="dashed")
        image = models.Image(image="image", x="x", y="y", dw="dw", dh="dh")
        image.color_mapper = self._shades
        plot.add_glyph(sources["raster"], image)
        fill = {"field": "code", "transform": self._fills}
        pointed = {
            "rows": quads("rows"),
            "gaps": quads("gaps"),
            "blocks": quads("blocks", fill_color=fill, line_color="black", line_alpha="edge"),
        }
        hatch = {"hatch_pattern": "/", "hatch_scale": 5, "hatch_color": "black", "hatch_alpha": 0.6}
        quads("padding", fill_color="#ffffff99", **hatch)
        text = models.Text(x="x", y="y", text="text", x_offset=3, **theme.LABEL)
        text.update(text_baseline="middle", text_color="ink")
        plot.add_glyph(sources["labels"], text)
        quads("rings", line_color="white", line_width=5)
        quads("rings", line_color=SELECTED, line_width=3)
        return pointed

    def _add_tools(self, pointed: dict[str, Any]) -> None:
        in_bytes_too = bytes_hover()
        sizes = [
            (field.capitalize(), f"@{field}{{custom}}") for field in ("size", "offset", "padding")
        ]
        tooltips = {
            "blocks": [
                *(("Name", "@name"), ("Kind", "@kind"), ("Heap", "@heap")),
                *(*sizes, ("Address", "@address")),
            ],
            "gaps": [("Free", "@size{custom}"), ("Offset", "@left{custom}")],
            "rows": [("Heap", "@label"), ("Holds", "@note"), ("Names", "click, or zoom in")],
        }
        formatters = {f"@{field}": in_bytes_too for field in ("size", "offset", "padding", "left")}
        wheel, pan = models.WheelZoomTool(maintain_focus=False, speed=0.002), models.PanTool()
        self.figure.add_tools(pan, wheel, models.BoxZoomTool(), models.ResetTool())
        self.figure.toolbar.update(active_scroll=wheel, active_drag=pan)
        for part, renderer in pointed.items():
            hover = models.HoverTool(renderers=[renderer], tooltips=tooltips[part], visible=False)
            hover.update(formatters=formatters, point_policy="follow_mouse", limit=3)
            self.figure.add_tools(hover)


def _centre(axis_range: Any, middle: float, length: float) -> None:
    """Move a range to a point, as far as its bounds allow, keeping its direction."""
    low, high = axis_range.bounds
    length = float(min(length, high - low))
    start = float(min(max(middle - length / 2, low), high - length))
    ends = (start, start + length) if axis_range.start < axis_range.end else (start + length, start)
    axis_range.update(start=ends[0], end=ends[1])
