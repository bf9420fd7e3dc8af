"""The heap map, with its table, search and filters."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import traitlets
import xarray as xr
from bokeh.layouts import column as stacked

from dx12lab._errors import InputError, check_choice
from dx12lab._units import counted, format_bytes
from dx12lab.heaps.findings import describe_findings
from dx12lab.heaps.groups import pools_of, segment_columns, segment_title
from dx12lab.heaps.moments import describe_event
from dx12lab.heaps.names import UNNAMED, Owners, Patterns
from dx12lab.heaps.owners import Grouping, with_callers_as_names
from dx12lab.heaps.snapshot import Moment, Snapshots, find_event
from dx12lab.heaps.summary import summary_of_state
from dx12lab.model.checking import checked_capture
from dx12lab.model.rows import Integers, Mask, column, is_list, is_recorded, positions
from dx12lab.model.stack_text import resource_stacks
from dx12lab.plots.data_table import Column, Shortlist, cut_short
from dx12lab.plots.heap_map import FOUND, HeapMapPlot
from dx12lab.plots.map_columns import COLOUR_BY, colouring, heap_labels, search
from dx12lab.plots.map_layout import SORTS, MapLayout
from dx12lab.plots.theme import FADED, SELECTED, LegendEntry
from dx12lab.reports.result_text import describe
from dx12lab.widgets.base import View
from dx12lab.widgets.breakdown import Breakdown
from dx12lab.widgets.controls import Ids, set_visible

_SORT_LABELS = ("pool", "largest", "most free", "emptiest", "address", "as in the file")
_LAYOUT = ("sort_by", "segment", "pool", "method")
_ZOOM_TIP = "Or to what the search found, and then to each in turn. With neither, show all"
_COLUMNS = (
    Column("name", "Name", width=380),
    Column("kind", "Kind", width=90),
    Column("size", "Size", "bytes", 90),
    Column("heap", "Heap", width=220),
    Column("offset", "Offset (bytes)", "number", 110),
    Column("id", "Id", "number", 64),
)


class _Capture(traitlets.Any):
    """It has changed if it is another object. The default, ==, would compare every value."""

    def get(self, obj: Any, cls: Any = None) -> Any:
        return vars(obj).get(self.name)

    def set(self, obj: Any, value: Any) -> None:
        old, new = self.get(obj), checked_capture(value)
        vars(obj)[self.name] = new
        if new is not old:
            change = traitlets.Bunch(name=self.name, old=old, new=new, owner=obj, type="change")
            obj.notify_change(change)


class HeapMap(View):
    """Every heap as a row on a byte axis, above a table of what is in them.

    With more than 3,000 allocations in view, it draws pixels without outlines: a paler one is
    partly free, and a click still selects. Nothing is drawn narrower than a pixel, and a small
    allocation that the search finds is ringed.

    A list of resources has no map. It gets bars instead, and the filters `owner`, `kind` and
    `format`, which a click on a bar sets.

    Args:
        capture: Any Capture. A history gets a slider through time.
        at: The moment to open: an event, a marker, "peak" or "last".
        color_by: "kind", "pool" or "owner".
        sort_by: "pool", "size", "free", "fill", "address" or "source".
        search: Text in a name, in any letter case, or a pattern with * and ?.
        owners, group_by, skip: As for `summary`.

    Traits: `capture`, `event`, `color_by`, `sort_by`, `search`, the filters `segment`, `pool`
    and `method` ("" shows all), and `selection`, a list of resource ids.

    >>> view = dx12lab.HeapMap(dx12lab.example("dump"), search="Cart11_Instances")
    >>> view.note
    '1 allocation of 32 MiB found. ...'
    >>> view.close()
    """

    capture = _Capture()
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
        group_by: str = "auto",
        skip: Patterns = (),
    ) -> None:
        check_choice("colouring", color_by, COLOUR_BY)
        check_choice("order", sort_by, SORTS)
        event = find_event(checked_capture(capture), at)
        self._grouping = Grouping(owners, group_by, skip)
        self._origin = self._listing = ""
        self._make_plots()
        super().__init__(
            capture=capture, event=event, color_by=color_by, sort_by=sort_by, search=search
        )

    def __new__(cls, capture: Any = None, **options: Any) -> Any:
        has_no_map = isinstance(capture, xr.Dataset) and is_list(capture)
        return super().__new__(ListBreakdown if has_no_map and cls is HeapMap else cls)

    functools.update_wrapper(__new__, __init__)  # or help() would show the arguments above

    def _make_plots(self) -> None:
        self._plot, self._table = HeapMapPlot(), Shortlist("heap_map_table", _COLUMNS, self._rows)
        self.figure = self._plot.figure
        self._plots = stacked(self.figure, self._table.model, sizing_mode="stretch_width")

    def _controls(self) -> list[list[Any]]:
        self._filters = {
            trait: self._dropdown(trait, label, {"all": ""}, "170px")
            for trait, label in (("segment", "Memory"), ("pool", "Pool"))
        }
        self._player_controls = self._moment_player(self.capture.sizes["event"] - 1)
        methods = {"all": "", "placed": "placed", "committed": "committed"}
        return [
            [
                self._search_box(),
                self._dropdown("color_by", "Colour", COLOUR_BY),
                self._dropdown("sort_by", "Sort", dict(zip(_SORT_LABELS, SORTS, strict=True))),
                *self._filters.values(),
                self._dropdown("method", "Show", methods),
                self._button("Zoom to selection", self._zoom, _ZOOM_TIP),
            ],
            self._player_controls,
        ]

    def _body(self) -> list[Any]:
        return [self._plots, self._stack]

    def _connect(self) -> None:
        self._on_traits("capture", self._show)
        # A new capture moves the slider and the filters, which must not draw it half loaded.
        # Map and table are sent first, and the browser paints them while the verdict is worked out.
        self._on_traits(["event", *_LAYOUT], lambda: self._defer(self._list))
        self._on_traits("event", lambda: self._defer(self._describe))
        self._on_traits("color_by", self._colour, self._draw)
        self._on_traits("search", self._find, self._draw, self._list, self._reveal_found)
        self._on_traits("selection", self._show_selection)
        self._on_tap(self.figure, self._tapped)
        self._on_plot_change(self._table.picks, self._rows_picked)
        self._on_plot_change(self._plot.viewport, self._view_moved)

    def _show(self) -> None:
        capture = self.capture
        if is_list(capture):
            raise InputError("A list has no map", remedy="Make a new HeapMap for it.")
        self._states = Snapshots(capture)
        self._drawn = with_callers_as_names(capture, self._grouping)
        segment, segments = segment_columns(capture)
        pools, names, kinds = pools_of(capture, segment), segments["name"], segments["kind"]
        self._heap_groups = {"segment": names[segment], "pool": pools.name[pools.of_row]}
        in_use = pd.unique(segment)
        self._offer("segment", {segment_title(names[at], kinds[at]): names[at] for at in in_use})
        self._offer("pool", {name: name for name in pools.name})
        self._player_controls[1].max = capture.sizes["event"] - 1
        for control in self._player_controls[:2]:
            set_visible(control, capture.sizes["event"] > 1)
        self._plots.visible = is_recorded(capture, "map")
        self._table.fit(capture.sizes["placement"])
        self._findings = describe_findings(capture)
        self._colour()
        self._find()
        self._laid_out: tuple[Any, ...] = ()
        self._defer(self._list)
        self._defer(self._describe)

    def _offer(self, trait: str, options: dict[str, str]) -> None:
        control, chosen = self._filters[trait], getattr(self, trait)
        listed = (("all", ""), *options.items())
        if tuple(control.options) != listed:
            control.options = listed
            control.value = chosen if chosen in options.values() else ""
        set_visible(control, len(options) > 1)

    def _colour(self) -> None:
        self._colours = colouring(self.capture, self.color_by, self._grouping)

    def _find(self) -> None:
        self._found = search(self._drawn, self.search)  # None without a search
        self._zooms = 0

    def _describe(self) -> None:
        capture, event = self.capture, find_event(self.capture, self.event)
        state = self._states.at(event)
        self._player_controls[2].text = _caption(capture, event)
        self._set_verdict(summary_of_state(state, self._grouping).attrs["verdict"])
        self._origin = describe(state, self.verdict)
        self._write_note()

    def _lay_out(self) -> None:
        wanted = (find_event(self.capture, self.event), *(getattr(self, name) for name in _LAYOUT))
        if wanted == self._laid_out:
            return
        shown = self._shown_heaps()
        self._layout = MapLayout(self._drawn, wanted[0], sort_by=self.sort_by, heaps=shown)
        self._laid_out = wanted
        self._draw()

    def _shown_heaps(self) -> Mask:
        shown = np.ones(self.capture.sizes["heap"], bool)
        for trait, groups in self._heap_groups.items():
            if getattr(self, trait):
                shown &= groups == getattr(self, trait)
        if self.method:
            is_committed = column(self.capture, "heap_kind") == "committed"
            shown &= is_committed == (self.method == "committed")
        return shown

    def _draw(self) -> None:
        self._plot.show(self._layout, self._colours, highlighted=self._found, ring_small=True)
        self._ring_selection()

    def _list(self) -> None:
        self._lay_out()
        layout = self._layout
        matching = np.flatnonzero(layout.leads) if self._found is None else self._hits()
        size = column(self.capture, "placement_size")[layout.placement[matching]]
        self._table.list_items(matching, self._selected_rows(), sizes=size)
        total = f"{counted(len(matching), 'allocation')} of {format_bytes(size.sum())}"
        how = "shown" if self._found is None else "found"
        self._listing = f"{total} {how}{cut_short(len(matching))}."
        self._write_note()

    def _hits(self) -> Integers:
        """The first block of each allocation that the search found."""
        if self._found is None:
            return np.zeros(0, np.int64)
        return np.flatnonzero(self._found[self._layout.placement] & self._layout.leads)

    def _reveal_found(self) -> None:
        self._plot.reveal(self._hits())

    def _selected_rows(self) -> Integers:
        blocks = self._layout.blocks_of(self.selection)
        return blocks[self._layout.leads[blocks]]

    def _show_selection(self) -> None:
        self._ring_selection(reveal=True)
        self._table.select(self._selected_rows())
        self._write_note()

    def _ring_selection(self, *, reveal: bool = False) -> None:
        blocks = self._layout.blocks_of(self.selection)
        self._plot.select(blocks, reveal=reveal)
        rows = positions(self.capture, "resource", self.selection)
        self._show_stack(resource_stacks(self.capture, rows[rows >= 0]))
        entries = [*self._plot.legend()]
        if self._found is not None:
            entries += [
                LegendEntry("no match", FADED),
                LegendEntry("small match", FOUND, "outline"),
            ]
        if len(blocks):
            entries.append(LegendEntry("selected", SELECTED, "outline"))
        self._legend.show(entries if self._plots.visible else [])

    def _write_note(self) -> None:
        on_map = self._listing
        if self._plot.is_raster:
            on_map += " Too many are in view to draw one by one: paler pixels are partly free."
        if not self._plot.labels_every_row:
            on_map += " Zoom in to see the label of every heap."
        self._set_note(on_map if self._plots.visible else "", self._origin, self._findings)

    def _rows(self, blocks: Integers) -> dict[str, Iterable[Any]]:
        layout, capture = self._layout, self._drawn
        resource, placement = layout.resource[blocks], layout.placement[blocks]
        return {
            "name": [name or UNNAMED for name in column(capture, "resource_name")[resource]],
            "kind": column(capture, "resource_kind")[resource],
            "size": column(capture, "placement_size")[placement],
            "heap": heap_labels(layout, layout.heap[blocks]),
            "offset": column(capture, "placement_offset")[placement],
            "id": column(capture, "resource")[resource],
        }

    def _tapped(self, tap: Any) -> None:
        ids = self._plot.resources_at(tap.x, tap.y)
        if any((tap.modifiers or {}).get(key) for key in ("shift", "ctrl")):
            kept = [each for each in self.selection if each not in ids]
            ids = kept + [each for each in ids if each not in self.selection]
        self.selection = ids

    def _rows_picked(self) -> None:
        if (blocks := self._table.picked_by_hand()) is not None:
            self.selection = self._layout.resource_ids(blocks)

    def _view_moved(self) -> None:
        self._plot.refresh()
        self._write_note()

    def _zoom(self) -> None:
        layout, hits = self._layout, self._hits()
        blocks = layout.blocks_of(self.selection)
        if len(hits) and not np.isin(blocks, hits).any():
            turn = self._zooms % (len(hits) + 1)  # all of them, and then each
            chosen = hits[turn - 1 : turn] if turn else hits
            blocks = np.flatnonzero(np.isin(layout.placement, layout.placement[chosen]))
            self._zooms += 1
        self._plot.zoom_to(blocks)
        self._write_note()


class ListBreakdown(Breakdown, HeapMap):  # type: ignore[misc]
    """The `HeapMap` of a list of resources."""


def _caption(capture: xr.Dataset, event: int) -> str:
    count = capture.sizes["event"]
    if count == 1:
        return ""
    when = describe_event(capture, event)
    return f"{when}, dump {event + 1:,} of {count:,}" if capture.attrs.get("sampled") else when
