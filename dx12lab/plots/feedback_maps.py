"""A MinMip map, the tiles that it asks for, and each texture's bytes, updated in place."""

import math
from typing import Any

import numpy as np
from bokeh import models
from numpy.typing import NDArray
from PIL import Image, ImageOps

from dx12lab._units import counted, format_bytes
from dx12lab.feedback.needed_tiles import tiling_of
from dx12lab.model.feedback_schema import NOT_SAMPLED
from dx12lab.model.rows import Mask
from dx12lab.plots.feedback_frames import FrameMaps, TextureMap
from dx12lab.plots.mips import (
    LIT,
    LIT_EDGE,
    UNSAMPLED,
    captioned_figure,
    jpeg_url,
    mip_mapper,
    shape_in_square,
)
from dx12lab.plots.theme import BLUE, FADED, GREY, LABEL
from dx12lab.scene.mesh import Layer, Picture

HEIGHT = 256
_TILES_WIDTH, _BARS_WIDTH = 376, 240
_CHARACTER = 6.6  # the width of a digit in a label
MOST_CHARACTERS = 25  # of a texture's name
_MOST_CELLS = 256  # along a side of an image; beyond it, neighbours are merged
_MOST_LINES = 32
_MOST_BARS = 9
_MIP_NAME = 'return value == 255 ? "not sampled" : `mip ${value}`'

Box = tuple[float, float, float, float]  # left, top, width, height


class _Grids:
    """Grids of mips laid over boxes of a figure, with lines between their cells and some lit."""

    def __init__(self, plot: Any) -> None:
        parts = ("cells", "lines", "lit")
        self._sources = [models.ColumnDataSource(name=f"{plot.name}_{part}") for part in parts]
        self.show([])
        cells, lines, lit = self._sources
        placing = {"x": "x", "y": "y", "dw": "dw", "dh": "dh"}
        self.renderer = plot.image("image", **placing, source=cells, color_mapper=mip_mapper())
        plot.segment("x0", "y0", "x1", "y1", source=lines, color="#202020", alpha=0.22)
        for colour, width in ((LIT_EDGE, 3.5), (LIT, 1.5)):
            style = {"color": colour, "line_width": width, "line_cap": "square"}
            plot.segment("x0", "y0", "x1", "y1", source=lit, **style)

    def show(self, grids: list[tuple[Box, NDArray[np.uint8], Mask]]) -> None:
        """Each grid is its box, its mips, and which of its cells are lit."""
        images: dict[str, list[Any]] = {name: [] for name in ("image", "x", "y", "dw", "dh")}
        lines, outlines = [np.empty((0, 4))], [np.empty((0, 4))]
        for box, mips, lit in grids:
            step = -(-max(mips.shape) // _MOST_CELLS)
            for name, item in zip(images, (_merged(np.minimum, mips, step), *box), strict=True):
                images[name].append(item)
            if max(mips.shape) <= _MOST_LINES:
                lines.append(_in_box(_grid_lines(*mips.shape), box))
            if lit.any():
                outlines.append(_in_box(_outline(_merged(np.maximum, lit, step)), box))
        self._sources[0].data = images
        for source, segments in zip(self._sources[1:], (lines, outlines), strict=True):
            columns = np.concatenate(segments).T.astype(np.float32, order="C")
            source.data = dict(zip(("x0", "y0", "x1", "y1"), columns, strict=True))


class MinMipPlot:
    """The map over its texture, whose uv are the figure's coordinates."""

    def __init__(self) -> None:
        self.figure = captioned_figure("min_mip", "MinMip map, over the texture", HEIGHT, HEIGHT)
        self._grids, self._layers = _Grids(self.figure), tuple[Layer, ...]()
        self._look = models.ColumnDataSource({"url": []})
        self.figure.image_url("url", 0, 0, 1, 1, source=self._look, global_alpha=0.22)
        hover = models.HoverTool(tooltips="@image{mip}", renderers=[self._grids.renderer])
        hover.formatters = {"@image": models.CustomJSHover(code=_MIP_NAME)}
        self.figure.add_tools(hover)

    def show(self, shown: TextureMap, lit: Mask, layers: tuple[Layer, ...]) -> None:
        """`layers` are the texture's look, which shows faintly through the map."""
        if layers is not self._layers:
            self._layers = layers
            self._look.data = {"url": [jpeg_url(_thumbnail(layer)) for layer in layers[:1]]}
        (rows, columns), texture = shown.min_mip.shape, shown.texture
        across, down = shape_in_square(texture.width, texture.height)
        self.figure.x_range.end, self.figure.y_range.start = 1 / across, 1 / down
        # The last row and column may overhang the texture.
        box = (
            0,
            0,
            columns * shown.region[0] / texture.width,
            rows * shown.region[1] / texture.height,
        )
        self._grids.show([(box, shown.min_mip, lit)])


class TilesPlot:
    """Each standard mip's tiles over the whole texture, side by side, and the packed tail."""

    def __init__(self) -> None:
        self.figure = plot = captioned_figure(
            "tiles", "Tiles of 64 KiB that it asks for, by mip", _TILES_WIDTH, HEIGHT
        )
        plot.x_range.end, plot.y_range.start = _TILES_WIDTH, HEIGHT
        self._grids, self._boxes = _Grids(plot), dict[int, Box]()
        self._labels = models.ColumnDataSource({"x": [], "y": [], "text": []}, name="tiles_labels")
        self._tail = models.ColumnDataSource({"x": [], "y": [], "side": []}, name="tiles_tail")
        plot.block("x", "y", "side", "side", source=self._tail, color=GREY, line_color=None)
        plot.text(
            "x", "y", "text", source=self._labels, text_baseline="bottom", y_offset=-2, **LABEL
        )

    def show(self, shown: TextureMap, lit: Mask, only: int | None = None) -> None:
        """With `only`, that one mip fills the figure. Any packed mip stands for the tail."""
        layout, wanted, chosen = (
            tiling_of(shown.texture),
            shown.wanted_tiles(),
            shown.tiles_for(lit),
        )
        tail = layout.standard_mips
        mips = list(range(tail + bool(layout.packed_tiles)))
        mips = mips if only is None else [min(only, mips[-1])]
        boxes = dict(zip(mips, _panels(len(mips)), strict=True))
        across, down = shape_in_square(shown.texture.width, shown.texture.height)
        self._boxes = {
            mip: (x, y, width * across, height * down)
            for mip, (x, y, width, height) in boxes.items()
            if mip < tail
        }
        self._grids.show([
            (box, np.where(wanted[mip], mip, NOT_SAMPLED).astype(np.uint8), chosen[mip])
            for mip, box in self._boxes.items()
        ])  # fmt: skip
        labels = [f"{m}: {wanted[m].sum()}/{wanted[m].size}" for m in self._boxes]
        room = _TILES_WIDTH / len({box[0] for box in boxes.values()})
        if (len("mip ") + max(map(len, labels), default=0)) * _CHARACTER < room:
            labels = [f"mip {label}" for label in labels]
        self._tail.data = {"x": [], "y": [], "side": []}
        if tail in boxes:
            x, y, side, _ = boxes[tail]
            self._tail.data = {"x": [x], "y": [y], "side": [side / 4]}
            label = f"{tail}+: {counted(layout.packed_tiles, 'tile')}"
            labels.append(f"mips {label}" if (len(label) + 4) * _CHARACTER < room else label)
        lefts, tops = ([box[axis] for box in boxes.values()] for axis in (0, 1))
        self._labels.data = {"x": lefts, "y": tops, "text": labels}
        self._overhang = {mip: _overhang(shown, mip, wanted[mip].shape) for mip in self._boxes}

    def place_at(self, x: float, y: float) -> tuple[int, float, float] | None:
        """The standard mip and the uv at a point of the figure."""
        for mip, (left, top, width, height) in self._boxes.items():
            if 0 <= x - left < width and 0 <= y - top < height:
                across, down = self._overhang[mip]
                return mip, (x - left) / width * across, (y - top) / height * down
        return None


class BytesPlot:
    """The textures that need the most, as bars."""

    def __init__(self, labels: list[str]) -> None:
        self._labels = labels
        self.figure = plot = captioned_figure(
            "texture_bytes", "Textures that need most", _BARS_WIDTH, HEIGHT
        )
        plot.y_range.start = _MOST_BARS
        self._listed: list[int] = []
        self._bars = bars = models.ColumnDataSource(name="texture_bytes_bars")
        self._set([], [], [], [])
        plot.hbar("bar_y", 0.3, 1, source=bars, color=UNSAMPLED, line_color=None)
        plot.hbar("bar_y", 0.3, "share", source=bars, color="colour", line_color=None)
        plot.text(0, "y", "name", source=bars, text_baseline="bottom", **LABEL)
        plot.text(
            0.99, "y", "size", source=bars, text_baseline="bottom", text_align="right", **LABEL
        )

    def show(self, maps: FrameMaps, chosen: int) -> None:
        order = np.argsort(-maps.needed, kind="stable")
        self._listed = order[maps.reported[order]][:_MOST_BARS].tolist()
        needed = maps.needed[self._listed]
        self._set(
            [self._labels[each] for each in self._listed],
            [format_bytes(each) for each in needed],
            (needed / max(needed.max(initial=0), 1)).tolist(),
            [BLUE if each == chosen else FADED for each in self._listed],
        )

    def texture_at(self, y: float) -> int | None:
        return self._listed[int(y)] if 0 <= y < len(self._listed) else None

    def _set(self, names: list[str], sizes: list[str], shares: Any, colours: list[str]) -> None:
        rows = np.arange(len(names))
        columns = {"name": names, "size": sizes, "share": shares, "colour": colours}
        self._bars.data = {**columns, "y": rows + 0.5, "bar_y": rows + 0.72}


def _thumbnail(layer: Layer) -> Picture:
    size = [math.ceil(HEIGHT / scale) for scale in layer.scale]
    grey = np.asarray(Image.fromarray(layer.image).convert("L").resize((size[0], size[1])))
    uv = (np.arange(HEIGHT) + 0.5) / HEIGHT
    x, y = (
        ((uv * scale + offset) % 1 * side).astype(int)
        for scale, offset, side in zip(layer.scale, layer.offset, size, strict=True)
    )
    return np.asarray(ImageOps.autocontrast(Image.fromarray(grey[y[:, None], x])))


def _overhang(shown: TextureMap, mip: int, tiles: tuple[int, ...]) -> tuple[float, float]:
    """The uv of the far corner of a mip's last tile."""
    (width, height), tile = shown.texture.mip_size(mip), tiling_of(shown.texture).tile_shape
    return tiles[1] * tile[0] / width, tiles[0] * tile[1] / height


def _panels(count: int) -> list[Box]:
    """The largest squares that fit, in rows, each under a label."""
    label, gap = 17, 8

    def side(rows: int) -> int:
        return min(
            (_TILES_WIDTH + gap) // math.ceil(count / rows) - gap, HEIGHT // rows - label - 1
        )

    rows = max((1, 2, 3), key=side)
    size, columns = side(rows), math.ceil(count / rows)
    places = (divmod(each, columns) for each in range(count))
    return [
        (x * ((_TILES_WIDTH + gap) // columns), label + y * (HEIGHT // rows), size, size)
        for y, x in places
    ]


def _merged(combine: np.ufunc, cells: NDArray[Any], step: int) -> NDArray[Any]:
    for axis in (0, 1) if step > 1 else ():
        cells = combine.reduceat(cells, np.arange(0, cells.shape[axis], step), axis)
    return np.ascontiguousarray(cells)


def _grid_lines(rows: int, columns: int) -> NDArray[np.float64]:
    across = [(0, y, 1, y) for y in np.linspace(0, 1, rows + 1)]
    return np.array(across + [(x, 0, x, 1) for x in np.linspace(0, 1, columns + 1)])


def _outline(cells: Mask) -> NDArray[np.float64]:
    """The edges between lit cells and others, as segments in the unit square."""
    padded = np.pad(cells, 1)
    y, x = np.nonzero(padded[1:, 1:-1] != padded[:-1, 1:-1])
    across = np.column_stack([x, y, x + 1, y])
    y, x = np.nonzero(padded[1:-1, 1:] != padded[1:-1, :-1])
    return np.concatenate([across, np.column_stack([x, y, x, y + 1])]) / (cells.shape[::-1] * 2)


def _in_box(segments: NDArray[np.float64], box: Box) -> NDArray[np.float64]:
    return segments * (box[2:] * 2) + box[:2] * 2
