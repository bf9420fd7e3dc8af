"""The widget's heap map at several steps, for a page that has no kernel to ask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from bokeh.embed import json_item

from dx12lab._progress import progress_bar
from dx12lab.model.rows import Columns, live_at, select_rows
from dx12lab.plots import map_columns
from dx12lab.plots.heap_map import MOST_ARROWS, HeapMapPlot, map_legend
from dx12lab.plots.map_columns import Colouring
from dx12lab.plots.map_layout import MapLayout
from dx12lab.plots.theme import INK, LegendEntry
from dx12lab.reports.html.page import Map

# Above this many in a step, neighbours that are too small to see are drawn as one.
MOST_ALLOCATIONS = 40_000
_ARROWS_KEPT = 200


class _Intervals:
    """The rows of a source at every step, each stored once with its `first` and `last` step."""

    def __init__(self) -> None:
        self._first: dict[tuple[Any, ...], int] = {}  # of the rows of the latest step
        self._ended: list[tuple[Any, ...]] = []
        self._step = -1

    def add_step(self, columns: Columns) -> None:
        self._names, before, step = list(columns), self._first, self._step + 1
        values = (each if isinstance(each, list) else each.tolist() for each in columns.values())
        now = {row: before.get(row, step) for row in zip(*values, strict=True)}
        self._ended += [(first, step - 1, *row) for row, first in before.items() if row not in now]
        self._first, self._step = now, step

    def table(self) -> pd.DataFrame:
        lasting = [(first, self._step, *row) for row, first in self._first.items()]
        return pd.DataFrame(self._ended + lasting, columns=["first", "last", *self._names])


def map_data(drawn: Map, events: Sequence[int]) -> tuple[dict[str, Any], list[LegendEntry]]:
    """The empty figure and a table for each of its sources; and the legend."""
    sources = {part: _Intervals() for part in ("rows", "blocks", "gaps", "arrows")}
    tallest, colours = None, drawn.colours
    with progress_bar("Laying out the map", len(events), "step") as progress:
        for event in events:
            layout = MapLayout(drawn.capture, event, **drawn.layout)
            for part, columns in _step(layout).items():
                sources[part].add_step(columns)
            if tallest is None or layout.rows > tallest.rows:
                tallest = layout
            progress.update(1)
    assert tallest is not None
    tables = {part: each.table() for part, each in sources.items()}
    rows, blocks = tables["rows"], _described(tables["blocks"], tallest, colours)
    tallest.width = int(np.max([1, *rows["size"], *blocks["right"]]))
    plot = HeapMapPlot(most_height=640)
    plot.set_colours(colours)
    plot.fit(tallest)
    plot.figure.subscribed_events = {"tap"}
    plot.figure.min_border_right += 24  # notes differ from step to step
    legend = map_legend(colours, blocks["code"], blocks["padding"], rows["live"])
    if len(tables["arrows"]):
        legend.append(LegendEntry(f"the {MOST_ARROWS} largest copies in view", INK, "line"))
    return {"figure": json_item(plot.figure), "sources": tables | {"blocks": blocks}}, legend


def _step(layout: MapLayout) -> dict[str, Columns]:
    """One event. The first of a run of tiny neighbours stands for `count` of them."""
    spans = layout.blocks
    leads, tiny = np.ones(len(spans.row), bool), 0
    if len(leads) > MOST_ALLOCATIONS:
        tiny = max(1, int(spans.row_size.sum()) * 2 // MOST_ALLOCATIONS)
        is_tiny = spans.end - spans.start < tiny
        joins = (np.diff(spans.first // tiny) == 0) & (np.diff(spans.row) == 0)
        leads[1:] = ~(joins & is_tiny[1:] & is_tiny[:-1])
    first = np.flatnonzero(leads)
    return {
        "rows": map_columns.row_columns(layout, np.arange(layout.rows)),
        "blocks": {
            **layout.boxes(first),
            "right": np.maximum.reduceat(spans.end, first),
            "placement": layout.placement[first],
            "count": np.diff(first, append=len(leads)),
        },
        "gaps": map_columns.gap_columns(layout, np.arange(len(layout.free.row)), tiny),
        "arrows": select_rows(map_columns.arrow_columns(layout), slice(_ARROWS_KEPT)),
    }


def _described(boxes: pd.DataFrame, layout: MapLayout, colours: Colouring) -> pd.DataFrame:
    """With colours and tooltips, and the resource's id as the `key` into the page's table."""
    placement = boxes.pop("placement").to_numpy(np.int64)
    blocks = boxes.assign(
        **map_columns.tooltip_columns(layout, placement),
        code=colours.codes[placement],
        key=layout.capture["placement_resource"].values[placement],
    )
    merged = blocks[blocks["count"] > 1]
    names = [f"{count:,} small allocations" for count in merged["count"]]
    blocks.update(merged.assign(name=names, kind="", size=merged.right - merged.left, padding=-1.0))
    return blocks


def affordable_events(capture: xr.Dataset, most: int, *musts: int) -> list[int]:
    """Up to about `most` events, evenly spread, and fewer if each would add many allocations."""
    last = capture.sizes["event"] - 1
    start, stop = (capture[f"placement_{end}"].values for end in ("start", "stop"))
    live = int(live_at(capture, "placement", musts[0]).sum())
    while True:
        events = sorted({*np.linspace(0, last, min(most, last + 1)).astype(int).tolist(), *musts})
        seen = np.count_nonzero(np.searchsorted(events, start) < np.searchsorted(events, stop))
        work = min(live, MOST_ALLOCATIONS) * len(events)
        if not most or (seen - live <= 2 * MOST_ALLOCATIONS and work <= 100 * MOST_ALLOCATIONS):
            return events
        most //= 2
