"""Memory through time, above a heap map of any moment."""

from typing import Any

import ipywidgets
import numpy as np
import traitlets
import xarray as xr
from bokeh.layouts import column

from dx12lab._errors import check_choice
from dx12lab._units import counted, format_bytes
from dx12lab.heaps.findings import describe_findings
from dx12lab.heaps.groups import segment_columns, segment_title
from dx12lab.heaps.lifetimes.lifetimes import lifetimes
from dx12lab.heaps.moments import describe_event, describe_events
from dx12lab.heaps.names import UNNAMED, Owners, Patterns
from dx12lab.heaps.owners import Grouping, with_callers_as_names
from dx12lab.heaps.snapshot import Moment, find_event
from dx12lab.heaps.timeline import timeline
from dx12lab.model.checking import checked_capture
from dx12lab.model.deriving import require_map
from dx12lab.model.notices import remarks, result_attrs
from dx12lab.model.rows import Integers, distinct, is_list, is_recorded, positions, take
from dx12lab.model.stack_text import resource_stacks
from dx12lab.plots.data_table import MOST_ROWS, Column, Shortlist, cut_short
from dx12lab.plots.heap_map import HeapMapPlot
from dx12lab.plots.history import (
    FATES,
    FootprintPlot,
    LifetimePlot,
    describe_ends,
    describe_footprint,
    lives_of,
    survivor_fates,
)
from dx12lab.plots.map_columns import COLOUR_BY, colouring, matching_names
from dx12lab.plots.map_layout import MapLayout
from dx12lab.widgets.base import View, ends_of
from dx12lab.widgets.controls import Ids, Legend, Paragraph, set_visible, styled

_MOST_KEPT_ROWS = 12
_NO_MARKER = ("choose…", -1)
_SURVIVORS = (
    Column("name", "Survivor", width=280),
    Column("fate", "Fate", width=120),
    Column("size", "Size", "bytes", 90),
    Column("owner", "Owner", width=140),
    Column("born", "Appeared at", width=220),
)


class HistoryView(View):
    """The footprint over time, lifetime bars, the heaps at one event, and the survivors.

    Click the footprint, choose a marker or drag the slider to move through time; click a bar, an
    allocation or a survivor to follow one resource. A range of more than 4,000 events is thinned
    in a way that keeps every peak, and at most 1,500 bars are drawn, leaks first; the note says
    when either applies.

    Args:
        capture: An event log, a series of dumps, or any other Capture but a list.
        at: The moment to open: an event, a marker, "peak" or "last".
        color_by: For the heap map: "owner", "kind" or "pool".
        cycle, owners, group_by, skip: As for `lifetimes`.

    Traits: `event`; `events`, the first and last in view; the filters `search` and `segment`
    ("" shows all); `color_by`; and `selection`, a list of resource ids.

    >>> view = dx12lab.HistoryView(dx12lab.example("level_loads"))
    >>> "'Decals' leaks 8 MiB a cycle" in view.verdict
    True
    >>> view.close()
    """

    event = traitlets.CInt(0)
    events = traitlets.Tuple(traitlets.CInt(), traitlets.CInt(), default_value=(0, 0))
    search = traitlets.Unicode()
    segment = traitlets.Unicode()
    color_by = traitlets.Enum(COLOUR_BY, "owner")
    selection = Ids()

    def __init__(
        self,
        capture: xr.Dataset,
        *,
        at: Moment = "peak",
        color_by: str = "owner",
        cycle: Patterns | None = None,
        owners: Owners | None = None,
        group_by: str = "auto",
        skip: Patterns = (),
    ) -> None:
        check_choice("colouring", color_by, COLOUR_BY)
        if is_list(capture := checked_capture(capture)):
            require_map(capture)
        found = lifetimes(capture, cycle=cycle, owners=owners, group_by=group_by, skip=skip)
        self._totals, self._grouping = timeline(capture), Grouping(owners, group_by, skip)
        event, last = find_event(capture, at), capture.sizes["event"] - 1
        self._capture, self._drawn = capture, with_callers_as_names(capture, self._grouping)
        self._all_lives, self._lifetimes = lives_of(self._drawn, found), found
        self._table = Shortlist("survivor_table", _SURVIVORS, self._survivor_rows, rows=6)
        self._listing = Paragraph()
        doubts = result_attrs("", capture)["verdict"].strip()  # both verdicts end with them
        peaks = self._totals.attrs["verdict"].removesuffix(doubts).strip()
        self._both_verdicts = f"{peaks} {found.attrs['verdict']}"
        self._footprint, self._map = FootprintPlot(), HeapMapPlot("history_map", most_height=400)
        self._range = self._footprint.figure.x_range
        self._range.update(end=last + 1, bounds=(0, last + 1), reset_start=0, reset_end=last + 1)
        self._findings = describe_findings(self._capture)
        self._bars = LifetimePlot(capture, self._range)
        self._now, self._map_legend = Paragraph(), Legend()
        self.figure = column(self._footprint.figure, self._bars.figure, sizing_mode="stretch_width")
        self._bars.figure.visible = self._map.figure.visible = is_recorded(capture, "map")
        super().__init__(event=event, events=(0, last), color_by=color_by)

    def _controls(self) -> list[list[Any]]:
        last = self._capture.sizes["event"] - 1
        names, kinds = (self._totals[f"segment_{field}"].values for field in ("name", "kind"))
        segments = {"all": ""} | dict(zip(map(segment_title, names, kinds), names, strict=True))
        memory = self._dropdown("segment", "Memory", segments)
        set_visible(memory, len(names) > 1)
        in_view = ipywidgets.IntRangeSlider(max=last, description="In view", readout=False)
        self._span = Paragraph()
        self._marker = ipywidgets.Dropdown(options=[_NO_MARKER], description="Go to marker")
        styled(self._marker, "marker").layout.max_width = "320px"
        set_visible(self._marker, self._totals.sizes["marker"])
        *player, self._moment = self._moment_player(last)
        return [
            [
                self._search_box(),
                memory,
                self._dropdown("color_by", "Colour the map by", COLOUR_BY),
                self._marker,
                self._button("Go to peak", self._go_to_peak),
            ],
            [self._bind("events", in_view, "320px"), self._span],
            [*player, self._moment],
        ]

    def _show(self) -> None:
        self._set_verdict(self._both_verdicts)
        self._colour()
        self._show_segment()

    def _body(self) -> list[Any]:
        at_one_event = [self._now, self._stack, self._map_legend, self._map.figure]
        return [self.figure, *at_one_event, self._listing, self._table.model]

    def _connect(self) -> None:
        self._on_traits("event", self._show_event)
        self._on_traits("events", self._move_window)
        self._on_traits(["segment", "search"], self._show_segment)
        self._on_traits("color_by", self._colour, self._show_event)
        self._on_traits("selection", self._follow_selection)
        self._marker.observe(self._guarded(self._marker_chosen), "value")
        self._on_plot_change(self._table.picks, self._rows_picked)
        self._on_tap(self._footprint.figure, self._footprint_tapped)
        self._on_tap(self._bars.figure, self._bar_tapped)
        self._on_tap(self._map.figure, self._map_tapped)
        self._on_plot_change(ends_of(self._range), self._window_moved)
        self._on_plot_change([(self._footprint.figure, "inner_width")], self._footprint.refresh)
        self._on_plot_change(self._map.viewport, self._map.refresh)

    def _colour(self) -> None:
        self._colours = colouring(self._capture, self.color_by, self._grouping)

    def _show_segment(self) -> None:
        of_heap, segments = segment_columns(self._capture)
        self._heaps = segments["name"][of_heap] == self.segment if self.segment else None
        self._footprint.show(self._totals, self.segment)
        self._filter()
        self._list_survivors()
        self._show_window()
        self._show_event()

    def _filter(self) -> None:
        """Keep the lives of the resources that are in the segment, and match the search."""
        capture, self._found = self._drawn, None
        holder = positions(capture, "resource", capture["placement_resource"])
        shown = np.full(capture.sizes["resource"], self._heaps is None)
        if self._heaps is not None:
            heap = positions(capture, "heap", capture["placement_heap"])
            shown[holder[take(self._heaps, heap, False)]] = True
        if self.search.strip():
            matching = matching_names(capture["resource_name"].values, self.search)
            self._found = matching[holder]
            shown &= matching
        self._lives = self._all_lives.among(
            shown[positions(capture, "resource", self._all_lives.id)]
        )

    def _list_survivors(self) -> None:
        found = self._lifetimes
        order = np.argsort(-survivor_fates(found), kind="stable")
        self._survivors = rows = order[np.isin(found["survivor"].values[order], self._lives.id)]
        self._table.list_items(rows, self._selected_survivors())
        self._table.fit(len(rows))
        self._table.model.visible = len(rows) > 0
        size = format_bytes(found["survivor_bytes"].values[rows].sum())
        among = " among those shown" if self.segment or self.search.strip() else ""
        listing = (
            f"{counted(len(rows), 'survivor')} of {size}{among}, leaks first{cut_short(len(rows))}."
        )
        if self._map.figure.visible:
            self._listing.text = listing if len(rows) else f"There are no survivors{among}."

    def _survivor_rows(self, at: Integers) -> dict[str, Any]:
        found, capture = self._lifetimes, self._drawn
        names = capture["resource_name"].values[
            positions(capture, "resource", found["survivor"].values[at])
        ]
        owner = positions(found, "owner", found["survivor_owner"].values[at])
        return {
            "name": [name or UNNAMED for name in names],
            "fate": [FATES[fate].label for fate in survivor_fates(found)[at]],
            "size": found["survivor_bytes"].values[at],
            "owner": take(found["owner_name"].values, owner, ""),
            "born": describe_events(capture, found["survivor_start"].values[at]),
        }

    def _selected_survivors(self) -> Integers:
        ids = self._lifetimes["survivor"].values[self._survivors]
        return self._survivors[np.isin(ids, self.selection)]

    def _offer_markers(self, first: int, stop: int) -> bool:
        """All, or else those in view whose names recur least. Whether any are left out."""
        events, names = (self._totals[f"marker_{field}"].values for field in ("event", "name"))
        if is_cut := len(events) > MOST_ROWS:
            in_view = slice(*np.searchsorted(events, [first, stop]))
            codes = distinct(names[in_view])[0]
            rarest = np.argsort(np.bincount(codes)[codes], kind="stable")
            events = events[in_view][rarest[:MOST_ROWS]]
        moments = np.unique(events).tolist()
        options = (_NO_MARKER, *zip(describe_events(self._capture, moments), moments, strict=True))
        if options != self._marker.options:
            self._marker.options = options
        return is_cut

    def _show_window(self) -> None:
        self._footprint.refresh()
        first, stop = self._footprint.window()
        self._bars.show(self._lives, first, stop, self.selection)
        self._span.text = " to ".join(describe_event(self._capture, at) for at in (first, stop - 1))
        self._legend.show([*self._footprint.legend(), *self._bars.legend()])
        notes = []
        if self._offer_markers(first, stop):
            notes.append(f"At most {MOST_ROWS} markers are offered, of those in view.")
        if self._footprint.is_thinned:
            notes.append("The curves are thinned, but keep every peak: narrow the range in view.")
        if self._bars.left_out:
            others = counted(self._bars.left_out, "smaller resource")
            notes.append(f"There is no bar for {others} in this range.")
        if self._capture.attrs.get("sampled"):
            notes.append("Only the dumps are recorded, so the ends of the bars are not exact.")
        self._set_note(*notes, *remarks(self._capture, self.verdict), self._findings)

    def _show_event(self) -> None:
        capture = self._capture
        event = find_event(capture, self.event)
        self._footprint.cursor.location = self._bars.cursor.location = event
        are_few = np.count_nonzero(capture["heap_kind"].values == "explicit") <= _MOST_KEPT_ROWS
        layout = MapLayout(self._drawn, event, heaps=self._heaps, keep_rows=bool(are_few))
        self._map.show(
            layout, self._colours, highlighted=self._found, ring_small=self._found is not None
        )
        self._map.select(layout.blocks_of(self.selection))
        self._map_legend.show(self._map.legend() if self._map.figure.visible else [])
        held = describe_footprint(self._totals, event, self.segment)
        self._moment.text = describe_event(capture, event)
        is_marked = any(event == at for _, at in self._marker.options)
        self._marker.value = event if is_marked else _NO_MARKER[1]
        self._now.text = f"At {self._moment.text}: {held}.{self._describe_selection()}"
        rows = positions(capture, "resource", self.selection)
        self._show_stack(resource_stacks(capture, rows[rows >= 0]))

    def _first_selected(self) -> list[Any]:
        """The name, size, start and stop of the first selected resource, if there is one."""
        rows = positions(self._capture, "resource", self.selection[:1])
        fields = ("name", "size", "start", "stop")
        return [
            self._capture[f"resource_{f}"].values[row] for row in rows[rows >= 0] for f in fields
        ]

    def _describe_selection(self) -> str:
        if not (selected := self._first_selected()):
            return ""
        capture, (name, size, start, stop) = self._capture, selected
        born, (end,) = describe_event(capture, start), describe_ends(capture, [stop])
        which = "Selected" if len(self.selection) == 1 else "The first selected"
        return f" {which}: {name or UNNAMED}, {format_bytes(size)}, live from {born} to {end}."

    def _follow_selection(self) -> None:
        """Go to a moment at which the first selected resource exists."""
        start, stop = self._first_selected()[2:] or (0, 0)
        if start < stop:
            self.event = min(max(self.event, start), stop - 1)
        self._table.select(self._selected_survivors())
        self._show_window()
        self._show_event()

    def _rows_picked(self) -> None:
        if (rows := self._table.picked_by_hand()) is not None:
            self.selection = self._lifetimes["survivor"].values[rows].tolist()

    def _marker_chosen(self, change: Any) -> None:
        if change.new not in (None, _NO_MARKER[1], self.event % self._capture.sizes["event"]):
            self._go_to(change.new)

    def _go_to(self, event: int) -> None:
        """The range in view moves along, if it has to."""
        self.event, (first, last) = event, self.events
        if not first <= event <= last:
            length = last - first
            first = min(max(event - length // 2, 0), self._capture.sizes["event"] - 1 - length)
            self.events = (first, first + length)

    def _move_window(self) -> None:
        first, last = self.events
        if (first, last + 1) != self._footprint.window():
            self._range.update(start=first, end=last + 1)
        self._show_window()

    def _window_moved(self) -> None:
        first, stop = self._footprint.window()
        self.events = (first, stop - 1)

    def _go_to_peak(self) -> None:
        self._go_to(self._footprint.peak_event)

    def _footprint_tapped(self, tap: Any) -> None:
        self.event = min(max(int(tap.x), 0), self._capture.sizes["event"] - 1)

    def _bar_tapped(self, tap: Any) -> None:
        self._footprint_tapped(tap)
        self.selection = self._bars.resource_at(tap.x, tap.y)

    def _map_tapped(self, tap: Any) -> None:
        self.selection = self._map.resources_at(tap.x, tap.y)
