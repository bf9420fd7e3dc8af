"""What pictures of mips share: their colours, and a frame for a rendered view."""

import base64
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
from bokeh import models
from numpy.typing import NDArray
from PIL import Image, ImageColor

from dx12lab.model.feedback_schema import NOT_SAMPLED
from dx12lab.model.rows import Mask
from dx12lab.plots.theme import FONT, INK, LegendEntry, code_mapper, new_figure
from dx12lab.scene.mesh import Picture

# Warm for fine and cool for coarse. The last also serves all coarser mips.
MIP_COLOURS = (
    *("#c9362b", "#f08a2c", "#f5d547", "#8cc63f", "#169b62"),
    *("#4cc3e0", "#2469c4", "#9c8ce8", "#5a3a94", "#6f6a66"),
)
UNSAMPLED = "#80808026"
# The mark of a selection, which has to show against every one of those colours.
LIT, LIT_EDGE = "#ffffff", "#111111"
_BORDER, _TITLE = 5, 28
_THINNEST = 1 / 8
_NARROWEST = 270  # pixels, for a picture's title
_LAST = len(MIP_COLOURS) - 1
_PALETTE = [part for m in range(256) for part in ImageColor.getrgb(MIP_COLOURS[min(m, _LAST)])]


def mip_colour(mip: int) -> str:
    return MIP_COLOURS[min(mip, _LAST)]


def mip_mapper() -> Any:
    """For a MinMip map's bytes."""
    return code_mapper([*map(mip_colour, range(NOT_SAMPLED)), UNSAMPLED])


def mip_legend(mips: Iterable[int]) -> list[LegendEntry]:
    shown = sorted({min(mip, _LAST) for mip in mips})
    return [
        LegendEntry(f"mip {m} and coarser" if m == _LAST else f"mip {m}", MIP_COLOURS[m])
        for m in shown
    ]


def tinted(picture: Picture, mips: NDArray[np.uint8]) -> Picture:
    """The picture in grey, coloured by mip where that is not 255."""
    grey = Image.fromarray(picture).convert("L").convert("RGB")
    colours = Image.fromarray(np.ascontiguousarray(mips))
    strength = colours.point([170] * NOT_SAMPLED + [0])
    colours.putpalette(_PALETTE)
    return np.asarray(Image.composite(colours.convert("RGB"), grey, strength))


def lit(picture: Picture, pixels: Mask) -> Picture:
    """The picture with these pixels brightened and outlined."""
    if not pixels.any():
        return picture
    around = np.pad(pixels, 1)
    edge = (around[2:, 1:-1] | around[:-2, 1:-1] | around[1:-1, 2:] | around[1:-1, :-2]) & ~pixels
    marked = picture.copy()
    marked[pixels] = marked[pixels] // 3 + 170
    marked[edge] = ImageColor.getrgb(LIT_EDGE)
    return marked


def jpeg(picture: Picture) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(picture).save(encoded, "JPEG", quality=88, subsampling=0)
    return encoded.getvalue()


def jpeg_url(picture: Picture) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg(picture)).decode()}"


def shape_in_square(width: float, height: float) -> tuple[float, float]:
    """The sides of a texture that is drawn in a unit square. A thin one is drawn thicker."""
    longest = max(width, height)
    return max(width / longest, _THINNEST), max(height / longest, _THINNEST)


def bare_figure(name: str, title: str, width: int, height: int) -> Any:
    """A frame of a fixed size without axes, from (0, 0) at its top left to (1, 1)."""
    plot = new_figure(
        name,
        title=title,
        sizing_mode="fixed",
        min_border=_BORDER,
        min_border_top=_TITLE,
        x_range=models.Range1d(start=0, end=1),
        y_range=models.Range1d(start=1, end=0),
    )
    plot.update(frame_width=width, frame_height=height)
    plot.update(width=width + 2 * _BORDER, height=height + _BORDER + _TITLE)
    plot.axis.visible = plot.grid.visible = False
    return plot


def captioned_figure(name: str, caption: str, width: int, height: int) -> Any:
    """A `bare_figure` under fixed text of our own, which is never a user's.

    It is CSS, since a title is laid out again with every repaint.
    """
    plot = bare_figure(name, "", width, height)
    place = f"position: absolute; left: {_BORDER}px; top: 8px; white-space: nowrap"
    look = f"font: bold 12px {FONT}; color: var(--jp-ui-font-color1, {INK})"
    plot.title = None
    plot.stylesheets = [f':host::before {{ content: "{caption}"; {place}; {look} }}']
    return plot


def wrapping_row(*plots: Any) -> models.Row:
    styles = {"flex-wrap": "wrap", "container-type": "inline-size"}  # which defines the unit cqw
    return models.Row(children=list(plots), sizing_mode="stretch_width", styles=styles)


class PicturePlot:
    """A rendered frame, sent as JPEG, with a ring round a chosen pixel.

    It shrinks from `size` so as to take at most `share` of a `wrapping_row`.
    """

    def __init__(self, name: str, title: str, size: tuple[int, int], share: float) -> None:
        self.figure = captioned_figure(name, title, *size)
        self.figure.update(frame_width=None, frame_height=None, sizing_mode="stretch_both")
        inside = f"min(max({share * 100:g}cqw - {2 * _BORDER + 1}px, {_NARROWEST}px), {size[0]}px)"
        self.figure.styles = {
            "flex": "none",
            "width": f"calc({inside} + {2 * _BORDER}px)",
            "height": f"calc({inside} * {size[1] / size[0]:.4f} + {_BORDER + _TITLE}px)",
        }
        self._picture = models.ColumnDataSource({"url": []}, name=f"{name}_picture")
        self._ring = models.ColumnDataSource({"x": [], "y": []}, name=f"{name}_ring")
        self.figure.image_url("url", 0, 0, 1, 1, source=self._picture)
        for colour, thickness in ((LIT_EDGE, 4), (LIT, 2)):
            style = {"fill_color": None, "line_color": colour, "line_width": thickness}
            self.figure.scatter("x", "y", size=14, source=self._ring, **style)

    def show(self, picture: Picture, ring: tuple[float, float] | None = None) -> None:
        """`ring` is a place from (0, 0) to (1, 1)."""
        self._picture.data = {"url": [jpeg_url(picture)]}
        self._ring.data = {"x": [ring[0]], "y": [ring[1]]} if ring else {"x": [], "y": []}
