"""The heap map, with its table, search and filters."""

from collections.abc import Iterable
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import traitlets
import xarray as xr
from bokeh.events import Tap
from bokeh.layouts import column

from dx12lab._errors import check_choice
from dx12lab._units import counted, format_bytes
from dx12lab.heaps.groups import pools_of, segment_columns, segment_title
from dx12lab.heaps.owners import Owners, matches
from dx12lab.heaps.snapshot import Moment, find_event, snapshot
from dx12lab.heaps.summary import summary_of_state
from dx12lab.model.rows import Integers, Mask, is_recorded, positions
from dx12lab.model.validation import require
from dx12lab.plots.data_table import Column, RowTable
from dx12lab.plots.heap_map import HeapMapPlot
from dx12lab.plots.map_colours import COLOUR_BY, colouring
from dx12lab.plots.map_columns import heap_labels
from dx12lab.plots.map_layout import SORTS, MapLayout
from dx12lab.plots.theme import FADED, SELECTED, LegendEntry
from dx12lab.reports.summary_text import describe
from dx12lab.widgets.base import View
from dx12lab.widgets.traits import Data, Ids

_MOST_TABLE_ROWS = 300
_SORT_LABELS = ("pool", "largest", "most free", "emptiest", "address", "as in the file")
_COLUMNS = (
    Column("name", "Name", width=380),
    Column("kind", "Kind", width=90),
    Column("size", "Size", "bytes", 90),
    Column("heap", "Heap", width=170),
    Column("offset", "Offset (bytes)", "number", 110),
    Column("id", "Resource id", "number", 90),
)


class HeapMap(View):
    """Every heap as a row on a byte axis, above a table of what is in them.

    Args:
        capture: Any Capture. A history gets a slider over its events.
        at: The moment to open: an event, a marker, "peak" or "last".
        color_by: "kind", "pool" or "owner".
        sort_by: "pool", "size", "free", "fill", "address" or "source".
        search: Text in a name, in any letter case, or a pattern with * and ?.
        owners: Name patterns, as for `summary`.

    Traits: `capture`, `event`, `color_by`, `sort_by`, `search`, the filters `segment`, `pool`
    and `method` ("" shows all), and `selection`, a list of resource ids.
    """

    capture = Data("capture")
    event = traitlets.CInt(0)
    color_by = traitlets.Enum(COLOUR_BY, "kind")
    sort_by = traitlets.Enum(SORTS, "pool")
    search = traitlets.Unicode()
    segment = traitlets.Unicode()
    pool = traitlets.Unicode()
    method = traitlets.Enum(("", "placed", "committed"), "")
    selection = Ids()

    def __init__(
        self,
        capture: xr.Dataset,
        *,
        at: Moment = "peak",
        color_by: str = "kind",
        sort_by: str = "pool",
        search: str = "",
        owners: Owners | None = None,
    ) -> None:
        check_choice("colouring", color_by, COLOUR_BY)
        check_choice("order", sort_by, SORTS)
        event = find_event(require(capture, "capture"), at)
        super().__init__()
        self._owners, self._is_loading = owners, False
        self.capture, self.event = capture, event
        self.color_by, self.sort_by, self.search = color_by, sort_by, search
        self._plot, self._table = HeapMapPlot(), RowTable("heap_map_table", _COLUMNS)
        self.figure = self._plot.figure
        self._body = column(self.figure, self._table.model, sizing_mode="stretch_width")
        controls = self._controls()
        self._load()
        self._assemble(controls, self._body)
        self._wire()

    def _controls(self) -> list[list[Any]]:
        box = ipywidgets.Text(description="Search", placeholder="name or *pattern*")
        self._filters = {
            trait: self._dropdown(trait, label, {"all": ""}, "170px")
            for trait, label in (("segment", "Memory"), ("pool", "Pool"))
        }
        self._scrubber = self._player("event", "Event", self.capture.sizes["event"] - 1)
        methods = {"all": "", "placed": "placed", "committed": "committed"}
        return [
            [
                self._bind("search", box, "200px"),
                self._dropdown("color_by", "Colour", COLOUR_BY),
                self._dropdown("sort_by", "Sort", dict(zip(_SORT_LABELS, SORTS, strict=True))),
                *self._filters.values(),
                self._dropdown("method", "Show", methods),
                self._button("Zoom to selection", self._zoom, "With nothing selected, show all"),
            ],
            self._scrubber,
        ]

    def _wire(self) -> None:
        def unless_loading(redraw: Any) -> Any:
            return lambda: None if self._is_loading else redraw()

        self._react("capture", self._load)
        self._react("event", unless_loading(self._show_event))
        self._react(["sort_by", "segment", "pool", "method"], unless_loading(self._lay_out))
        self._react("color_by", self._colour, self._draw)
        self._react("search", self._find, self._draw)
        self._react("selection", self._show_selection)
        self.figure.on_event(Tap, self._guarded(self._tapped))
        self._table.source.selected.on_change("indices", self._guarded(self._rows_picked))
        for model, name in self._plot.viewport:
            model.on_change(name, self._guarded(self._view_moved))

    def _load(self) -> None:
        capture = self.capture
        segment, segments = segment_columns(capture)
        pools = pools_of(capture, segment)
        self._heap_groups = {"segment": segments["name"][segment], "pool": pools.name[pools.of_row]}
        titles = dict(
            zip(
                segments["name"],
                map(segment_title, segments["name"], segments["kind"]),
                strict=True,
            )
        )
        self._is_loading = True
        try:
            self._offer(
                "segment", {titles[name]: name for name in pd.unique(self._heap_groups["segment"])}
            )
            self._offer("pool", {name: name for name in pools.name})
            self._scrubber[1].max = capture.sizes["event"] - 1
        finally:
            self._is_loading = False
        for control in self._scrubber:
            control.layout.display = None if capture.sizes["event"] > 1 else "none"
        self._body.visible = is_recorded(capture, "map")
        self._colour()
        self._find()
        self._show_event()

    def _offer(self, trait: str, options: dict[str, str]) -> None:
        control, chosen = self._filters[trait], getattr(self, trait)
        listed = (("all", ""), *options.items())
        if tuple(control.options) != listed:
            control.options = listed
            control.value = chosen if chosen in options.values() else ""
        control.layout.display = None if len(options) > 1 else "none"

    def _colour(self) -> None:
        self._colours = colouring(self.capture, self.color_by, self._owners)

    def _find(self) -> None:
        """Which placements match the search; None if there is no search."""
        self._found: Mask | None = None
        if text := self.search.strip().casefold():
            names = self.capture["resource_name"].values
            found = np.fromiter(
                (text in name.casefold() for name in names.tolist()), bool, len(names)
            )
            if "*" in text or "?" in text:
                found |= matches(names, f"*{text.replace('[', '[[]')}*")
            self._found = found[
                positions(self.capture, "resource", self.capture["placement_resource"])
            ]

    def _show_event(self) -> None:
        state = snapshot(self.capture, self.event)
        self._answer.text = summary_of_state(state, self._owners).attrs["verdict"]
        self._origin = describe(state)
        self._lay_out()

    def _lay_out(self) -> None:
        shown = np.ones(self.capture.sizes["heap"], bool)
        for trait, groups in self._heap_groups.items():
            if getattr(self, trait):
                shown &= groups == getattr(self, trait)
        if self.method:
            shown &= (self.capture["heap_kind"].values == "committed") == (
                self.method == "committed"
            )
        event = find_event(self.capture, self.event)
        self._layout = MapLayout(self.capture, event, sort_by=self.sort_by, heaps=shown)
        self._draw()

    def _draw(self) -> None:
        layout = self._layout
        self._plot.show(layout, self._colours, stressed=self._found)
        matching = np.arange(len(layout.placement))
        if self._found is not None:
            matching = matching[self._found[layout.placement]]
        size = (layout.blocks.end - layout.blocks.start)[matching]
        self._largest = matching[_largest(size, _MOST_TABLE_ROWS)]
        total = f"{counted(len(matching), 'allocation')} of {format_bytes(size.sum())}"
        self._listing = f"{total} {'shown' if self._found is None else 'found'}"
        if len(matching) > len(self._largest):
            self._listing += f"; the table lists the largest {len(self._largest)}"
        self._listed: Integers | None = None
        self._show_selection(reveal=False)

    def _show_selection(self, *, reveal: bool = True) -> None:
        blocks = self._layout.blocks_of("resource", self.selection)
        self._plot.select(blocks, reveal=reveal)
        if self._listed is None or not np.isin(blocks[:_MOST_TABLE_ROWS], self._listed).all():
            unlisted = blocks[~np.isin(blocks, self._largest)][:_MOST_TABLE_ROWS]
            self._listed = np.concatenate([unlisted, self._largest])
            self._table.show(self._rows(self._listed))
        self._picked = np.flatnonzero(np.isin(self._listed, blocks)).tolist()
        if set(self._picked) != set(self._table.source.selected.indices):
            self._table.source.selected.indices = self._picked
        extras = [LegendEntry("no match", FADED)] * (self._found is not None)
        extras += [LegendEntry("selected", SELECTED, "outline")] * bool(len(blocks))
        self._show_legend([*self._plot.legend(), *extras] if self._body.visible else [])
        self._write_note()

    def _write_note(self) -> None:
        thinned = " Too many are in view to draw one by one: paler pixels are partly free."
        listing = f"{self._listing}.{thinned * self._plot.is_raster} " * self._body.visible
        self._note.text = listing + self._origin

    def _rows(self, blocks: Integers) -> dict[str, Iterable[Any]]:
        layout, capture = self._layout, self.capture
        resource, placement = layout.resource[blocks], layout.placement[blocks]
        return {
            "name": [name or "(unnamed)" for name in capture["resource_name"].values[resource]],
            "kind": capture["resource_kind"].values[resource],
            "size": capture["placement_size"].values[placement],
            "heap": heap_labels(layout, layout.heap[blocks]),
            "offset": capture["placement_offset"].values[placement],
            "id": capture["resource"].values[resource],
        }

    def _ids(self, blocks: Any) -> list[int]:
        ids = self.capture["resource"].values[self._layout.resource[blocks]]
        return list(dict.fromkeys(ids.tolist()))

    def _tapped(self, event: Any) -> None:
        if event.x is None or event.y is None:
            return
        block = self._plot.block_at(event.x, event.y)
        ids = self._ids([] if block is None else [block])
        if any((event.modifiers or {}).get(key) for key in ("shift", "ctrl")):
            kept = [each for each in self.selection if each not in ids]
            ids = kept + [each for each in ids if each not in self.selection]
        self.selection = ids

    def _rows_picked(self, attr: str, old: Any, new: Any) -> None:
        if self._listed is not None and set(new) != set(self._picked):
            self.selection = self._ids(self._listed[[at for at in new if at < len(self._listed)]])

    def _view_moved(self, attr: str, old: Any, new: Any) -> None:
        self._plot.refresh()
        self._write_note()

    def _zoom(self) -> None:
        self._plot.zoom_to(self._layout.blocks_of("resource", self.selection))


def _largest(size: Integers, count: int) -> Integers:
    """The positions of the `count` largest, in order, without sorting the rest."""
    chosen = np.arange(len(size)) if len(size) <= count else np.argpartition(-size, count)[:count]
    return chosen[np.lexsort((chosen, -size[chosen]))]
