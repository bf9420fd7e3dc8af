"""A Run in pictures: one frame's mips, tiles and tile pool, and its totals through time."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab._units import counted, format_bytes
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.model.feedback_schema import NOT_SAMPLED, texture_labels
from dx12lab.model.run_schema import CAUSES
from dx12lab.plots import theme
from dx12lab.plots.mips import UNSAMPLED, bare_figure, captioned_figure, mip_colour, shape_in_square
from dx12lab.plots.stream_frames import STATES, Codes, FrameState
from dx12lab.plots.theme import LABEL, LegendEntry, add_cursor, fitted, in_bytes, new_figure

_STATE_LOOKS = {
    "absent": LegendEntry("not wanted", UNSAMPLED),
    "resident": LegendEntry("resident", theme.BLUE),
    "idle": LegendEntry("resident, not wanted", "#a9cfe8"),
    "loading": LegendEntry("on its way", theme.ORANGE),
    "waiting": LegendEntry("waiting", theme.RED),
    "tail": LegendEntry("packed tail", theme.GREY),
    "retiring": LegendEntry("evicted, frames in flight", theme.WINE),
    "free": LegendEntry("free slot", theme.FADED),
    "ahead": LegendEntry("prefetched, not wanted yet", theme.YELLOW),
    "early": LegendEntry("prefetched, in use", theme.GREEN),
}
_MAP_HEIGHT = 225
_MOST_CELLS = 1024
_TILES_ASPECT = 1.75
CAUSE_LEGEND = (
    LegendEntry("late: latency", theme.ORANGE),
    LegendEntry("late: bandwidth", theme.PINK),
    LegendEntry("late: full tile pool", theme.RED),
    LegendEntry("wanted", theme.GREEN, "line"),
)
BASELINE = LegendEntry("missing without prefetching", theme.WINE, "line")
MEMORY_LEGEND = (
    LegendEntry("tile heaps", theme.GREY, "line"),
    LegendEntry("slots taken", theme.BLUE, "line"),
    LegendEntry("tile pool size", theme.RED, "dashed"),
)


class CodeImages:
    """A figure of byte images, whose values have a colour and a label each."""

    def __init__(self, plot: Any) -> None:
        self.figure = plot
        self._source = models.ColumnDataSource(name=f"{plot.name}_images")
        self._colours = models.LinearColorMapper([UNSAMPLED], low=-0.5, high_color=UNSAMPLED)
        self._labels = models.ColumnDataSource({"label": []})
        glyph = models.Image(image="image", x="x", y="y", dw="dw", dh="dh")
        glyph.update(color_mapper=self._colours)
        label = models.CustomJSHover(
            args={"labels": self._labels}, code="return labels.data.label[value] ?? 'not sampled'"
        )
        plot.add_tools(
            models.HoverTool(
                renderers=[plot.add_glyph(self._source, glyph)],
                tooltips="@image{custom}",
                formatters={"@image": label},
            )
        )

    def set_codes(self, entries: Sequence[LegendEntry]) -> None:
        self._colours.update(palette=[each.colour for each in entries], high=len(entries) - 0.5)
        self._labels.data = {"label": [each.label for each in entries]}

    def show(self, images: Mapping[tuple[float, float], Codes]) -> None:
        """Images by their top left corners, with one unit for each cell and y downwards."""
        self._source.data = {
            "image": [_thinned(each) for each in images.values()],
            "x": [x for x, _ in images],
            "y": [y for _, y in images],
            "dw": [each.shape[1] for each in images.values()],
            "dh": [each.shape[0] for each in images.values()],
        }


class TextureMaps:
    """For one texture: the mips wanted, the mips resident, and the tiles of each mip."""

    def __init__(self) -> None:
        self.wanted, self.resident = (
            _map(captioned_figure(f"stream_{name}", f"Mip {name}", _MAP_HEIGHT, _MAP_HEIGHT))
            for name in ("wanted", "resident")
        )
        width = round(_MAP_HEIGHT * _TILES_ASPECT)
        self.tiles = _map(bare_figure("stream_tiles", " ", width, _MAP_HEIGHT))
        self.tiles.set_codes([_STATE_LOOKS[state] for state in STATES])
        self._captions = models.ColumnDataSource()
        text = models.Text(x="x", y="y", text="text", text_baseline="top", x_offset=3, **LABEL)
        self.tiles.figure.add_glyph(self._captions, text)
        self.mip_legend: list[LegendEntry] = []

    def show(self, state: FrameState, texture: int) -> None:
        streamed = int(state.layout.streamed_mips[texture])
        if len(self.mip_legend) != streamed + 1:
            self.mip_legend = _mip_legend(streamed)
            self.wanted.set_codes(self.mip_legend)
            self.resident.set_codes(self.mip_legend)
        wanted = state.wanted_map(texture)
        wanted = np.where(wanted == NOT_SAMPLED, wanted, np.minimum(wanted, streamed))
        self.wanted.show({(0, 0): wanted})
        self.resident.show({(0, 0): state.resident_map(texture)})
        sides = (state.run[f"texture_{side}"].values[texture] for side in ("width", "height"))
        across, down = shape_in_square(*sides)
        rows, columns = wanted.shape[0] / down, wanted.shape[1] / across
        for each in (self.wanted, self.resident):
            each.figure.x_range.end, each.figure.y_range.start = columns, rows
        self._show_tiles(state, texture, rows, columns)

    def _show_tiles(self, state: FrameState, texture: int, rows: float, columns: float) -> None:
        pyramid = _pyramid(state.tile_states(texture))
        name = texture_labels(state.run, partial(fitted, most=28))[texture]
        order = "mip 0 first" if pyramid else "all tail"
        self.tiles.figure.title.text.text = f"Tiles of {name}: {order}"
        self.tiles.show(pyramid)
        self.tiles.figure.x_range.end = columns * _TILES_ASPECT
        self.tiles.figure.y_range.start = max(
            [rows, *(y + len(g) for (_, y), g in pyramid.items())]
        )
        coarser = list(pyramid.items())[1:5]
        self._captions.data = {
            "x": [x + grid.shape[1] for (x, _), grid in coarser],
            "y": [y for (_, y), _ in coarser],
            "text": [f"mip {mip}" for mip in range(1, len(coarser) + 1)],
        }


class PoolMap(CodeImages):
    """A row for each tile heap, and a cell for each slot."""

    def __init__(self) -> None:
        ranges = {"x_range": models.Range1d(0, 1), "y_range": models.Range1d(1, 0)}
        super().__init__(new_figure("stream_pool", title=" ", y_label="Heap", height=120, **ranges))
        self.figure.xaxis.visible = self.figure.grid.visible = False
        self.figure.yaxis.ticker = models.BasicTicker(min_interval=1, desired_num_ticks=4)
        looks = _STATE_LOOKS | {"absent": LegendEntry("no heap", "#00000000")}
        self.set_codes([looks[state] for state in STATES])

    def show_slots(self, state: FrameState) -> None:
        run, slots = state.run, state.slot_states()
        at = state.frame - run.variables["frame"].values[0]
        used, spent = (run.variables[f"frame_{name}_bytes"].values[at] for name in ("used", "heap"))
        heaps = counted(-(-int(spent) // (slots.shape[1] * TILE_BYTES)), "heap")
        title = f"Tile pool: tiles take {format_bytes(used)} of {format_bytes(spent)} in {heaps}"
        self.figure.title.text.text = title
        self.show({(0, -0.5): slots})
        self.figure.x_range.end = slots.shape[1]
        self.figure.y_range.update(start=len(slots) - 0.5, end=-0.5)


def state_legend(*, knows_wanted: bool, prefetches: bool) -> list[LegendEntry]:
    has = {"absent": False, "idle": knows_wanted, "ahead": prefetches, "early": prefetches}
    return [_STATE_LOOKS[state] for state in STATES if has.get(state, True)]


def _map(plot: Any) -> CodeImages:
    plot.styles = {**plot.styles, "flex": "none"}
    return CodeImages(plot)


def _thinned(image: Codes) -> Codes:
    """Every nth row and column, where there are more than a screen can show."""
    down, across = (-(-side // _MOST_CELLS) for side in image.shape)
    return np.ascontiguousarray(image[::down, ::across])


def _mip_legend(streamed: int) -> list[LegendEntry]:
    mips = [LegendEntry(f"mip {mip}", mip_colour(mip)) for mip in range(streamed)]
    return [*mips, _STATE_LOOKS["tail"]._replace(label="the tail")]


def _pyramid(grids: list[Codes]) -> dict[tuple[float, float], Codes]:
    """Mip 0, and the others one below another on its right."""
    placed, y = {(0.0, 0.0): grids[0]} if grids else {}, 0.0
    for grid in grids[1:]:
        placed[1.03 * grids[0].shape[1], y] = grid
        y += len(grid) + 0.012 * len(grids[0])
    return placed


def total_columns(run: xr.Dataset) -> dict[str, Any]:
    """A row for each frame. The columns named after causes are stacked."""
    names = ("wanted", "missing", "pop_in", "heap_bytes", "used_bytes")
    columns = {name: run[f"frame_{name}"].values.astype(np.float64) for name in names}
    columns["pop_in"][columns["pop_in"] < 0] = np.nan  # of separate views
    baseline = run.get("frame_baseline_missing", np.full(run.sizes["frame"], np.nan))
    columns["baseline"] = np.asarray(baseline, np.float64)
    late = np.cumsum([run[f"frame_late_{cause}"].values for cause in CAUSES], 0, np.float64)
    return {
        "frame": run["frame"].values.astype(np.float64),
        "wanted_bytes": columns["wanted"] * TILE_BYTES + int(run["tail_bytes"]),
        **columns,
        **dict(zip(CAUSES, late, strict=True)),
    }


class TotalsPlot:
    """Two figures that share the frame axis, and a cursor at the frame shown."""

    def __init__(self) -> None:
        self._source = source = models.ColumnDataSource(name="stream_totals")
        shared = {"x_label": "Frame", "x_range": models.Range1d(0, 1), "height": 200}
        self.tiles, self.memory = (
            new_figure(f"stream_{name}", title=title, y_range=models.Range1d(0, 1), **shared)
            for name, title in (("missing", "Tiles wanted and missing"), ("memory", "Memory"))
        )
        in_bytes(self.memory.yaxis[0])
        for below, cause, entry in zip((0, *CAUSES), CAUSES, CAUSE_LEGEND, strict=False):
            area = models.VArea(x="frame", y1=below, y2=cause, fill_color=entry.colour)
            self.tiles.add_glyph(source, area)
        self._line(self.tiles, "baseline", BASELINE.colour).glyph.line_width = 1
        wanted = self._line(self.tiles, "wanted", theme.GREEN)
        self._line(self.memory, "heap_bytes", theme.GREY)
        self._line(self.memory, "wanted_bytes", theme.GREEN)
        used = self._line(self.memory, "used_bytes", theme.BLUE)
        self._limit = models.Span(dimension="width", line_color=theme.RED, line_width=1.5)
        self._limit.line_dash = "dashed"
        self.memory.add_layout(self._limit)
        self._cursors = [add_cursor(self.tiles), add_cursor(self.memory)]
        counts = {"Wanted": "wanted", "Missing": "missing", "Popped in": "pop_in"}
        sizes = {"Tile heaps": "heap_bytes", "Slots taken": "used_bytes", "Wanted": "wanted_bytes"}
        for plot, line, rows, spec in (
            (self.tiles, wanted, counts, "0,0"),
            (self.memory, used, sizes, "bytes"),
        ):
            plot.xaxis.ticker = models.BasicTicker(min_interval=1)
            tooltips = [("Frame", "@frame{0}"), *((k, f"@{v}{{{spec}}}") for k, v in rows.items())]
            theme.add_tooltips(plot, line, tooltips, mode="vline")

    def show(self, run: xr.Dataset) -> None:
        self._source.data = columns = total_columns(run)
        first, last = columns["frame"][[0, -1]]
        self.tiles.x_range.update(start=first, end=max(last, first + 1))
        self.tiles.y_range.end = 1.08 * max(columns["wanted"].max(), 1)
        top = max(columns["heap_bytes"].max(), columns["wanted_bytes"].max())
        pool = int(run["capacity"]) * TILE_BYTES + int(run["tail_bytes"])
        self._limit.update(location=float(pool), visible=bool(run["capacity"] >= 0))
        self.memory.y_range.end = 1.08 * top

    def point_at(self, frame: int) -> None:
        for cursor in self._cursors:
            cursor.location = frame

    def _line(self, plot: Any, column: str, colour: str) -> Any:
        line = models.Line(x="frame", y=column, line_color=colour, line_width=2)
        return plot.add_glyph(self._source, line)
