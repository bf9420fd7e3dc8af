"""The look that every plot shares, which works on a light page and on a dark one."""

import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bokeh import models
from bokeh.plotting import figure

# Readable on white and on black. In a widget, text of this colour follows the page's theme.
INK = "#7c8087"
FONT = "system-ui, sans-serif"
LABEL: dict[str, Any] = {"text_color": INK, "text_font": {"value": FONT}, "text_font_size": "11px"}
BOX: dict[str, Any] = {side: side for side in ("left", "right", "top", "bottom")}

# Okabe and Ito's colours, which stay apart under colour blindness, and one of Paul Tol's.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, YELLOW, WINE = "#56b4e9", "#d55e00", "#f0e442", "#882255"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, WINE)
GREY = "#9aa0a6"
FADED = "#9aa0a64d"
SELECTED = "#ff2d95"

KIND_COLOURS = {
    "texture": BLUE,
    "buffer": ORANGE,
    "render target": GREEN,
    "depth stencil": PINK,
    "memory": SKY,
    "other": YELLOW,
    "unknown": GREY,
}

#: Defines `formatBytes` for the script that follows it.
BYTES_SCRIPT = Path(__file__).with_name("bytes.js").read_text(encoding="utf-8")
# The unit suits the step between ticks, so that neighbours differ however far one zooms in.
_BYTE_LABELS = """
const step = ticks.length > 1 ? ticks[1] - ticks[0] : tick
return tick == 0 ? "0" : formatBytes(tick, {scale: 2 * step})
"""
_BYTE_TOOLTIP = """
return formatBytes(value) + (value < 1024 ? "" : ` (${value.toLocaleString("en-US")} B)`)
"""


class LegendEntry(NamedTuple):
    """`style` is "fill", "hatch", "outline", "dashed", "line", "dashes" or a marker's shape."""

    label: str
    colour: str
    style: str = "fill"


def new_figure(
    name: str, *, title: str = "", x_label: str = "", y_label: str = "", **options: Any
) -> Any:
    """A figure as wide as its place, on the page's own background. Labels stay plain text."""
    defaults = {
        "height": 300,
        "sizing_mode": "stretch_width",
        "tools": "",
        "toolbar_location": None,
    }
    plot = figure(name=name, **defaults | options)
    plot.update(background_fill_color=None, border_fill_color=None, outline_line_color=None)
    plot.toolbar.logo = None
    plot.grid.grid_line_color, plot.grid.grid_line_alpha = INK, 0.15
    if title:
        plot.title.update(text=models.PlainText(title), text_color=INK, text_font=FONT)
        plot.title.update(text_font_size="12px", text_font_style="bold")
    for axes, label in ((plot.xaxis, x_label), (plot.yaxis, y_label)):
        for axis in axes:
            style_axis(axis, label)
    return plot


def style_axis(axis: Any, label: str = "") -> None:
    axis.update(axis_line_color=INK, major_tick_line_color=INK, minor_tick_line_color=None)
    axis.update(major_label_text_color=INK, major_label_text_font=FONT)
    axis.update(axis_label_text_color=INK, axis_label_text_font=FONT)
    axis.update(axis_label_text_font_style="normal", axis_label_text_font_size="12px")
    axis.axis_label = models.PlainText(label) if label else None


def in_bytes(axis: Any) -> None:
    """Ticks at powers of two, labelled in B, KiB or MiB. Send byte counts as float64."""
    axis.ticker = models.AdaptiveTicker(base=2, mantissas=[1], min_interval=1, num_minor_ticks=0)
    axis.formatter = models.CustomJSTickFormatter(code=BYTES_SCRIPT + _BYTE_LABELS)
    axis.major_label_policy = models.NoOverlap(min_distance=8)


def add_tooltips(plot: Any, renderer: Any, tooltips: Any, **options: Any) -> Any:
    """Tooltips, in which a field may be a count of bytes: "@size{bytes}"."""
    hover = models.HoverTool(renderers=[renderer], tooltips=tooltips, visible=False, **options)
    formatter = models.CustomJSHover(code=BYTES_SCRIPT + _BYTE_TOOLTIP)
    fields = re.findall(r"(@\w+)\{bytes}", str(tooltips))
    hover.formatters.update(dict.fromkeys(fields, formatter))
    plot.add_tools(hover)
    return hover


def add_zoom_tools(plot: Any, dimensions: str = "both") -> None:
    """The wheel zooms, and dragging pans."""
    pan = models.PanTool(dimensions=dimensions)
    wheel = models.WheelZoomTool(dimensions=dimensions, maintain_focus=False, speed=0.002)
    plot.add_tools(pan, wheel, models.BoxZoomTool(dimensions=dimensions), models.ResetTool())
    plot.toolbar.update(active_scroll=wheel, active_drag=pan)


def empty_source(name: str, *columns: str, **options: Any) -> Any:
    return models.ColumnDataSource({column: [] for column in columns}, name=name, **options)


def code_mapper(palette: Sequence[str]) -> Any:
    """Colours for a column of positions in `palette`."""
    return models.LinearColorMapper(palette=list(palette), low=-0.5, high=len(palette) - 0.5)


def add_cursor(plot: Any) -> Any:
    """A line that marks the moment on show. As an overlay, it moves without a repaint."""
    cursor = models.Span(location=0, dimension="height", level="overlay", name=f"{plot.name}_now")
    cursor.update(line_color=SELECTED, line_width=1.5)
    plot.add_layout(cursor)
    return cursor


def fitted(name: str, most: int) -> str:
    """On one line of `most` characters. It keeps the end, since names tend to start alike."""
    name = " ".join(name.split())
    if not name.isascii():
        most = max(2, int(most * len(name) / sum(1 + (each > "\u2e7f") for each in name)))
    return name if len(name) <= most else f"…{name[1 - most :]}"


def legend_html(entries: Iterable[LegendEntry]) -> str:
    """A row of swatches that wraps. Labels are escaped."""
    items = "".join(
        '<span style="display: inline-flex; align-items: center; gap: 5px">'
        f'<span style="width: 14px; box-sizing: border-box; flex: none; {_swatch(entry)}"></span>'
        f"{html.escape(entry.label[:80])}</span>"
        for entry in entries
    )
    return (
        f'<div style="display: flex; flex-wrap: wrap; gap: 0 16px; line-height: 1.7">{items}</div>'
    )


def _swatch(entry: LegendEntry) -> str:
    stripes = f"repeating-linear-gradient(135deg, #000a 0 1px, {entry.colour} 1px 4px)"
    thick = f"height: 14px; border: 2.5px solid {entry.colour}"
    corners = "polygon(50% 0, 100% 100%, 0 100%)"
    return {
        "fill": f"height: 14px; background: {entry.colour}",
        "hatch": f"height: 14px; background: {stripes}",
        "outline": f"height: 14px; border: 1.5px solid {entry.colour}",
        "dashed": f"height: 14px; border: 1.5px dashed {entry.colour}",
        "line": f"height: 3px; background: {entry.colour}",
        "dashes": f"border-top: 2px dashed {entry.colour}",
        "ring": f"{thick}; border-radius: 50%",
        "diamond": f"{thick}; rotate: 45deg; scale: 0.85",
        "triangle": f"height: 12px; background: {entry.colour}; clip-path: {corners}",
    }[entry.style]
