"""What a heap map shows, as columns and colours. Widgets and reports are both drawn from these."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import check_choice
from dx12lab._units import NOT_RECORDED, counted, format_bytes, percent
from dx12lab.heaps.groups import pools_of, segment_columns
from dx12lab.heaps.names import OTHER, UNNAMED, matches
from dx12lab.heaps.names import heap_labels as own_labels
from dx12lab.heaps.owners import BY_DEFAULT, Grouping
from dx12lab.heaps.summary import kinds_of
from dx12lab.model.rows import Columns, Integers, Mask, column, positions, sum_by, take
from dx12lab.model.schema import UNKNOWN_ADDRESS
from dx12lab.plots.map_layout import BAR, MapLayout
from dx12lab.plots.theme import GREY, KIND_COLOURS, PALETTE, LegendEntry, fitted

# A pixel of the raster is 0 outside any heap, 1 in a gap, and then each colour in these shades.
SHADES = (0.5, 0.75, 1.0)
_ARROW_AT = 0.85  # of the way along an allocation, which is clear of most labels
_MOST_SAMPLED_ROWS = 2000
COLOUR_BY = ("kind", "pool", "owner")
_UNNAMED_COLOUR = "#5f6368"


class Window(NamedTuple):
    """What is in view, and the size of the plot in pixels."""

    left: float
    right: float
    top: float
    bottom: float
    width: int
    height: int

    @property
    def pixel(self) -> float:
        """Bytes in one pixel."""
        return max(self.right - self.left, 1) / self.width

    @property
    def row_pixels(self) -> float:
        return self.height / max(self.bottom - self.top, 1)

    def holds(self, x: Any, y: Any) -> Mask:
        return (self.left <= x) & (x <= self.right) & (self.top <= y) & (y <= self.bottom)

    def rows(self, layout: MapLayout) -> Integers:
        return np.arange(max(round(self.top), 0), min(round(self.bottom) + 1, layout.rows))

    def widened(self) -> "Window":
        """With a margin, so that a pan has something to show before the kernel answers."""
        x, y = (self.right - self.left) / 2, (self.bottom - self.top) / 2
        return Window(
            self.left - x, self.right + x, self.top - y, self.bottom + y, *(2 * n for n in self[4:])
        )


def heap_labels(layout: MapLayout, heaps: Integers) -> list[str]:
    """What the map calls each heap; committed ones are drawn together, and named by pool."""
    heaps, heap_of = np.unique(heaps, return_inverse=True)
    committed = column(layout.capture, "heap_kind")[heaps] == "committed"
    own = layout.heap_pool[heaps] + " committed"
    own[~committed] = own_labels(layout.capture, heaps[~committed])
    return own[heap_of].tolist()


def row_columns(layout: MapLayout, rows: Integers) -> Columns:
    labels = heap_labels(layout, layout.row_heap[rows])
    return {
        "row": rows * 1.0,
        "size": layout.row_size[rows] * 1.0,
        "live": layout.heap_is_live[layout.row_heap[rows]].astype(np.uint8),
        "label": labels,
        "tick": [fitted(label, 36) for label in labels],
        "note": [_row_note(layout, row) for row in rows.tolist()],
    }


def _row_note(layout: MapLayout, row: int) -> str:
    """How full a row is, and its addresses where they are known."""
    heap, size = layout.row_heap[row], int(layout.row_size[row])
    if not layout.heap_is_live[heap]:
        is_gone = column(layout.capture, "heap_stop")[heap] <= layout.event
        return "released" if is_gone else "not yet created"
    if (parts := layout.row_parts[row]) > 1:
        whole = format_bytes(column(layout.capture, "heap_size")[heap])
        return f"{whole}, row {layout.row_part[row] + 1} of {parts}"
    if layout.row_is_committed[row]:
        return f"{format_bytes(size)} in {counted(layout.row_count[row], 'heap')}"
    note = f"{percent((size - layout.row_free[row]) / max(size, 1))} of {format_bytes(size)}"
    base = column(layout.capture, "heap_address")[heap]
    return note if base == UNKNOWN_ADDRESS else f"{note}  0x{base:X}–0x{int(base) + size:X}"


def tooltip_columns(layout: MapLayout, placement: Integers) -> Columns:
    """What is said of these placements, which is the same at every event."""
    capture = layout.capture
    resource, heap = (
        positions(capture, table, column(capture, f"placement_{table}")[placement])
        for table in ("resource", "heap")
    )
    offset, base = column(capture, "placement_offset")[placement], column(capture, "heap_address")
    addresses = [NOT_RECORDED] * len(placement)
    for at in np.flatnonzero(base[heap] != UNKNOWN_ADDRESS).tolist():
        addresses[at] = f"0x{int(base[heap[at]]) + int(offset[at]):X}"
    return {
        "name": column(capture, "resource_name")[resource].tolist(),
        "kind": column(capture, "resource_kind")[resource].tolist(),
        "heap": heap_labels(layout, heap),
        "size": column(capture, "placement_size")[placement] * 1.0,
        "offset": offset * 1.0,
        "padding": layout.padding[placement] * 1.0,
        "address": addresses,
    }


def gap_columns(layout: MapLayout, gaps: Integers, least: float) -> Columns:
    """Those of these gaps that have `least` bytes, in heaps that exist."""
    free = layout.free
    is_live = layout.heap_is_live[layout.row_heap[free.row[gaps]]]
    gaps = gaps[is_live & (free.end[gaps] - free.start[gaps] >= least)]
    row, left, right = free.row[gaps], free.start[gaps] * 1.0, free.end[gaps] * 1.0
    return {"left": left, "right": right, "top": row - BAR / 2, "bottom": row + BAR / 2}


def arrow_columns(layout: MapLayout) -> Columns:
    """The moves whose source and destination are both on the map, largest first."""
    capture, spans = layout.capture, layout.blocks
    source = positions(capture, "placement", column(capture, "placement_source")[layout.placement])
    block_of = np.full(capture.sizes["placement"] + 1, -1)
    block_of[layout.placement] = np.arange(len(source))
    size, new = spans.end - spans.start, np.flatnonzero(block_of[source] >= 0)
    new = new[np.argsort(-size[new], kind="stable")]
    columns = {"size": size[new] * 1.0}
    for end, blocks in (("start", block_of[source[new]]), ("end", new)):
        columns[f"x_{end}"] = spans.start[blocks] + size[blocks] * _ARROW_AT
        columns[f"y_{end}"] = spans.row[blocks] * 1.0
    return columns


class Raster:
    """Too many blocks for rectangles, as pixels. Its cost depends on the pixels, not the blocks.

    A pixel that any block touches is coloured, in a shade that says how full it is.
    """

    def __init__(self, layout: MapLayout) -> None:
        self._layout = layout
        blocks = layout.blocks
        self._first, self._reach = np.append(-1, blocks.first), np.append(-1, blocks.reach)
        # Bytes under any block, up to each block's reach.
        new = self._reach[1:] - np.maximum(self._first[1:], self._reach[:-1])
        self._filled = np.append(0, np.cumsum(new.clip(0)))

    def columns(self, codes: Integers, highlighted: Integers, window: Window) -> Columns:
        """`highlighted` blocks win the pixel that they start in."""
        layout, rows = self._layout, window.rows(self._layout)
        first, count = int(rows[0]), len(rows)
        rows = rows[:: -(-count // _MOST_SAMPLED_ROWS)]
        edges = (window.left + np.arange(window.width + 1) * window.pixel).astype(np.int64)
        size = layout.blocks.row_size[rows, None]
        at = layout.blocks.base[rows, None] + edges.clip(0, size)
        before = np.searchsorted(self._first, at) - 1  # the last block that starts before an edge
        filled = np.diff(self._filled[before] - (self._reach[before] - at).clip(0))
        span = np.diff(at)
        shade = (filled * 2 > span).view(np.uint8) + (filled * 10 > span * 9).view(np.uint8)
        code = take(codes, before[:, 1:] - 1, 0).astype(np.uint8)
        image = np.where(filled > 0, 2 + code * len(SHADES) + shade, (span > 0).view(np.uint8))
        if len(rows) > window.height:
            image = _thinned(image, -(-len(rows) // window.height))
        line = (layout.blocks.row[highlighted] - first) * len(image) // count
        start = np.maximum(layout.blocks.start[highlighted], window.left)
        column = ((start - window.left) // window.pixel).astype(np.int64)
        shows = (line >= 0) & (line < len(image)) & (column < window.width)
        shows &= layout.blocks.end[highlighted] > window.left
        image[line[shows], column[shows]] = 1 + (codes[highlighted[shows]] + 1) * len(SHADES)
        extent = {
            "x": window.left,
            "y": first - 0.5,
            "dw": window.pixel * window.width,
            "dh": count,
        }
        return {"image": [image]} | {name: [value] for name, value in extent.items()}


def _thinned(image: NDArray[np.uint8], step: int) -> NDArray[np.uint8]:
    """Every `step` lines as one: the first block in each pixel, pale if another line is free."""
    merged = image[::step].copy()
    has_gap = merged == 1
    for skipped in range(1, step):
        other = image[skipped::step]
        kept = merged[: len(other)]
        np.copyto(kept, np.maximum(kept, other), where=kept < 2)
        has_gap[: len(other)] |= other == 1
    return np.where(has_gap & (merged > 1), merged - (merged - 2) % len(SHADES), merged)


def raster_palette(colours: Sequence[str], void: str) -> list[str]:
    def shaded(colour: str, shade: float) -> str:
        return f"{colour[:7]}{round(int(colour[7:] or 'ff', 16) * shade):02x}"

    return ["#00000000", void, *(shaded(colour, shade) for colour in colours for shade in SHADES)]


class Colouring(NamedTuple):
    """For each placement of a Capture, a position in `legend`."""

    codes: Integers
    legend: list[LegendEntry]


def colouring(capture: xr.Dataset, by: str = "kind", grouping: Grouping = BY_DEFAULT) -> Colouring:
    """The largest groups get a colour each, and keep it at every event."""
    check_choice("colouring", by, COLOUR_BY)
    if by == "pool":
        pools = pools_of(capture, segment_columns(capture)[0])
        names, heap = pools.name, positions(capture, "heap", capture["placement_heap"])
        codes = take(pools.of_row, heap)
    else:
        codes, names = kinds_of(capture) if by == "kind" else grouping.of(capture)[:2]
        codes = take(codes, positions(capture, "resource", capture["placement_resource"]))
    return by_size(capture, codes, names, KIND_COLOURS if by == "kind" else None)


def by_size(
    capture: xr.Dataset, codes: Integers, names: Any, fixed: Mapping[str, str] | None = None
) -> Colouring:
    """Colours for placements in the groups `names[codes]`: those of `fixed`, or the palette's."""
    weight = sum_by(codes, capture["placement_size"].values + 1, len(names))
    ranked = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
    if fixed:
        colours = {at: fixed[names[at]] for at in ranked}
    else:
        named = (at for at in ranked if names[at] not in (OTHER, UNNAMED))
        colours = dict(zip(named, PALETTE, strict=False))
        colours |= dict.fromkeys(np.flatnonzero((names == UNNAMED) & (weight > 0)), _UNNAMED_COLOUR)
    legend = [LegendEntry(str(names[at]), colour) for at, colour in colours.items()]
    entry = np.full(len(names) + 1, len(legend))
    entry[list(colours)] = np.arange(len(legend))
    if len(ranked) > len(legend):
        legend.append(LegendEntry("all others", GREY))
    return Colouring(entry[codes], legend)


def search(capture: xr.Dataset, text: str) -> Mask | None:
    """The placements whose names hold this text, or pattern with * and ?; None for no text.

    A report has no kernel to ask, so a test holds `matcher` in its page.js to this.
    """
    if not text.strip():
        return None
    found = matching_names(capture["resource_name"].values, text)
    return found[positions(capture, "resource", capture["placement_resource"])]


def matching_names(names: Any, text: str) -> Mask:
    text = text.strip().lower()
    if "*" in text or "?" in text:
        return matches(names, f"*{text.replace('[', '[[]')}*")
    return np.fromiter((text in name.lower() for name in names.tolist()), bool, len(names))
