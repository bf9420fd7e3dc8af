"""Aliased memory, pass by pass, with its hazards."""

from typing import Any

import numpy as np
import traitlets
import xarray as xr
from bokeh.layouts import column

from dx12lab._errors import InputError
from dx12lab._units import counted, format_bytes
from dx12lab.heaps.aliasing.aliasing import MODELS, aliasing
from dx12lab.heaps.moments import describe_event, describe_events
from dx12lab.heaps.names import resource_labels
from dx12lab.model.checking import checked_capture
from dx12lab.model.notices import remarks
from dx12lab.model.rows import Integers, Mask, positions, sum_by, take
from dx12lab.model.validation import kind_of
from dx12lab.plots.aliasing import AliasingPlot
from dx12lab.plots.data_table import MOST_ROWS, Column, Shortlist, cut_short
from dx12lab.plots.map_columns import matching_names
from dx12lab.widgets.base import View, ends_of
from dx12lab.widgets.controls import Ids, Paragraph

_COLUMNS = (
    Column("when", "When", width=200),
    Column("kind", "Hazard", width=140),
    Column("resource", "Resource", width=220),
    Column("other", "In conflict with", width=220),
)


class AliasingView(View):
    """A heap's offsets against the passes of a frame, with barriers, uses and hazards.

    Click a hazard, on the plot or in the table, to see both of its resources.

    Args:
        capture: A Capture. Barriers and uses come from an event log or a Recorder. Or a result
            of `aliasing`, which keeps its own model.
        model: "both", "simple" or "advanced", as for `aliasing`.

    Traits: `model`; `heap`, an id; `frame`; `event`, a moment in that frame; `hazard`, an id in
    `result` or -1; `search`; and `selection`, a list of resource ids. A search or a selection goes
    to a heap that has its resources. `result` is the Dataset of `aliasing`.

    >>> view = dx12lab.AliasingView(dx12lab.example("deferred_frame"))
    >>> view.hazard = 0
    >>> len(view.selection)
    2
    >>> view.close()
    """

    model = traitlets.Enum(MODELS, "both")
    heap = traitlets.CInt(-1)
    frame = traitlets.CInt(0)
    event = traitlets.CInt(0)
    search = traitlets.Unicode()
    hazard = traitlets.CInt(-1)
    selection = Ids()

    def __init__(self, capture: xr.Dataset, *, model: str = "both") -> None:
        self._is_finished = kind_of(capture) == "aliasing"
        # A result has the clocks and markers, which is all else that is read of a Capture.
        self._capture = capture = capture if self._is_finished else checked_capture(capture)
        self.result = result = capture if self._is_finished else aliasing(capture, model=model)
        frames = capture.get("event_frame", xr.zeros_like(capture["event"])).values
        self._frames = np.maximum.accumulate(frames).clip(0)
        self._has_frames = bool(result.sizes["access"] and self._frames[-1] > self._frames[0])
        self._plot = AliasingPlot(capture)
        self._table = Shortlist("hazard_table", _COLUMNS, self._hazard_rows, rows=6)
        self._found: Mask | None = None  # of the resources of `result`
        self.figure, self._message = self._plot.figure, Paragraph()
        self._heaps = self._heap_options()
        first = np.concatenate([result["hazard_event"].values, result["access_event"].values, [0]])
        moment = {"event": first[0], "frame": self._frames[first[0]]}
        super().__init__(model=result.attrs["model"], heap=self._heaps[0][1], **moment)

    def _controls(self) -> list[list[Any]]:
        self._heap_control = self._dropdown("heap", "Heap", self._heaps, "420px")
        player = self._player("frame", "Frame", *self._frames[[0, -1]]) if self._has_frames else []
        model = self._dropdown("model", "Model", MODELS)
        model.disabled = self._is_finished
        return [[self._search_box(), model, self._heap_control], player]

    def _show(self) -> None:
        self._list_hazards()
        self._plot.show(self.result, self.heap)
        self._show_frame()
        self._show_event()

    def _body(self) -> list[Any]:
        return [column(self.figure, self._table.model, sizing_mode="stretch_width"), self._message]

    def _connect(self) -> None:
        self._on_traits("model", self._judge)
        self._on_traits("heap", lambda: self._plot.show(self.result, self.heap), self._draw)
        self._on_traits("frame", self._show_frame)
        self._on_traits("hazard", self._show_hazard)
        self._on_traits("event", self._show_event)
        self._on_traits("search", self._find, self._list_hazards, self._draw)
        self._on_traits("selection", self._follow_selection, self._draw)
        self._on_tap(self.figure, self._tapped)
        self._on_plot_change(self._table.picks, self._row_picked)
        self._on_plot_change(
            [*ends_of(self.figure.x_range), (self.figure, "inner_width")], self._draw
        )

    def _judge(self) -> None:
        if self._is_finished:
            if self.model != self.result.attrs["model"]:
                raise InputError("A finished result has one model", remedy="Give the Capture.")
            return
        self.hazard = -1
        with self._working("Looking for hazards"):
            self.result = aliasing(self._capture, model=self.model)
        self._find()
        self._list_hazards()
        self._plot.show(self.result, self.heap)
        self._draw()

    def _heap_options(self) -> list[tuple[str, int]]:
        """Those with hazards first, then those that save most, then the busiest."""
        result, count = self.result, self.result.sizes["heap"]
        of_placement = positions(result, "heap", result["placement_heap"])
        faulty = take(of_placement, positions(result, "placement", result["hazard_placement"]))
        is_first = np.isin(np.arange(count), faulty[:1])
        keys = (sum_by(of_placement, 1, count), result["heap_saved_bytes"].values)
        order = np.lexsort((*keys, sum_by(faulty, 1, count), is_first))[::-1][:MOST_ROWS]
        return [self._heap_option(at) for at in order] or [("none", -1)]

    def _heap_option(self, at: int) -> tuple[str, int]:
        name, size = (self.result[f"heap_{field}"].values[at] for field in ("name", "size"))
        return f"{name} ({format_bytes(size)})", int(self.result["heap"].values[at])

    def _go_to_heap(self, heap: int) -> None:
        option = self._heap_option(int(positions(self.result, "heap", [heap])[0]))
        if option not in self._heap_control.options:
            self._heap_control.options = (*self._heap_control.options, option)
        self.heap = heap

    def _go_to_resources(self, ids: Any) -> None:
        is_theirs = np.isin(self.result["placement_resource"].values, ids)
        heaps = self.result["placement_heap"].values[is_theirs]
        if len(heaps) and self.heap not in heaps:
            self._go_to_heap(int(heaps[0]))

    def _find(self) -> None:
        self._found = None
        if self.search.strip():
            self._found = matching_names(self.result["resource_name"].values, self.search)
            self._go_to_resources(self.result["resource"].values[self._found])

    def _follow_selection(self) -> None:
        if self.hazard >= 0 and self.selection != self._parties():
            self.hazard = -1
        if self.hazard < 0:
            self._go_to_resources(self.selection)

    def _parties(self) -> list[int]:
        """The resources of the chosen hazard."""
        rows = slice(self.hazard, self.hazard + 1)
        both = [self.result[f"hazard_{field}"].values[rows] for field in ("resource", "other")]
        return list(dict.fromkeys(each for each in np.concatenate(both).tolist() if each >= 0))

    def _list_hazards(self) -> None:
        result = self.result
        self._set_verdict(result.attrs["verdict"])
        rows = np.arange(result.sizes["hazard"])
        if self._found is not None:
            ids = result["resource"].values[self._found]
            rows = rows[
                np.isin(result["hazard_resource"], ids) | np.isin(result["hazard_other"], ids)
            ]
        self._listed = len(rows)
        self._table.list_items(rows, rows[rows == self.hazard])
        self._table.fit(len(rows))
        self._table.model.visible = result.sizes["hazard"] > 0

    def _hazard_rows(self, at: Integers) -> dict[str, Any]:
        result = self.result
        rows: dict[str, Any] = {
            field: resource_labels(
                result, positions(result, "resource", result[f"hazard_{field}"].values[at])
            )
            for field in ("resource", "other")
        }
        rows["kind"] = [kind.replace("_", " ") for kind in result["hazard_kind"].values[at]]
        return rows | {"when": describe_events(self._capture, result["hazard_event"].values[at])}

    def _show_event(self) -> None:
        self._plot.cursor.update(location=self.event + 0.5)
        if self._has_frames and 0 <= self.event < len(self._frames):
            self.frame = self._frames[self.event]

    def _show_frame(self) -> None:
        events = self._capture.sizes["event"]
        first, stop = 0, events
        if self._has_frames:
            first, stop = np.searchsorted(self._frames, [self.frame, self.frame + 1]).tolist()
        is_elsewhere = first < stop and not first <= self.event < stop
        # Creating the resources can take far more events than using them.
        busy = np.concatenate([self.result[f"{t}_event"].values for t in ("access", "hazard")])
        busy = busy[(busy >= first) & (busy < stop)]
        if len(busy):
            markers = self.result["marker_event"].values
            first = int(markers[markers >= first].min(initial=busy.min()))
        if is_elsewhere:
            self.event = first
        first = max(min(first, events - 2), 0)
        stop = max(stop, first + 2)
        self.figure.x_range.update(bounds=(0, max(events, 2)), start=first, end=stop)
        self.figure.x_range.update(reset_start=first, reset_end=stop)
        self._defer(self._draw)

    def _show_hazard(self) -> None:
        self._table.select(np.flatnonzero(self.result["hazard"].values == self.hazard))
        self._message.text = ""
        if self.hazard == -1:
            return
        if not 0 <= self.hazard < self.result.sizes["hazard"]:
            raise InputError(
                f"There is no hazard {self.hazard}", remedy="Give an id from `result`."
            )
        hazard = self.result.isel(hazard=self.hazard)
        event, placement = int(hazard["hazard_event"]), int(hazard["hazard_placement"])
        if placement >= 0:
            self._go_to_heap(int(self.result["placement_heap"].sel(placement=placement)))
        self.event = event
        if not self.figure.x_range.start <= event < self.figure.x_range.end:
            self._show_frame()
        self.selection = self._parties()
        where = describe_event(self._capture, event)
        self._message.text = f"At {where}: {hazard['hazard_message'].item()}"

    def _draw(self) -> None:
        self._plot.refresh(self.selection, self._found)
        self._legend.show(self._plot.legend())
        left_out, listing = self._plot.left_out, ""
        if self._found is not None:
            matches = counted(self._found.sum(), "resource")
            listing = f"{matches} found, in {counted(self._listed, 'hazard')}"
        elif self._listed > MOST_ROWS:
            listing = counted(self._listed, "hazard")
        self._set_note(
            listing and f"{listing}{cut_short(self._listed)}.",
            f"{counted(left_out, 'small span')} not drawn: zoom in." if left_out else "",
            *remarks(self.result),
        )

    def _tapped(self, tap: Any) -> None:
        self.hazard = self._plot.hazard_at(tap.x, tap.y)
        if self.hazard < 0:
            self.event = min(max(int(tap.x), 0), len(self._frames) - 1)
            self.selection = self._plot.resources_at(tap.x, tap.y)

    def _row_picked(self) -> None:
        if (rows := self._table.picked_by_hand()) is not None and len(rows):
            self.hazard = rows[0]
