"""A running program's memory, as it changes."""

import os
import re
import time
from collections.abc import Callable
from typing import Any

import ipywidgets
import numpy as np
import traitlets
import xarray as xr
from bokeh.layouts import column

from dx12lab._errors import InputError, check_choice
from dx12lab._units import counted
from dx12lab.heaps.diff.diff import diff
from dx12lab.heaps.fragmentation import describe_waste, fragmentation
from dx12lab.heaps.moments import describe_event
from dx12lab.heaps.names import Owners
from dx12lab.heaps.snapshot import snapshot
from dx12lab.heaps.timeline import timeline
from dx12lab.heaps.unplaced import NO_MAP
from dx12lab.io.follow import Follower
from dx12lab.model.arguments import check_number
from dx12lab.model.capture_schema import build_capture
from dx12lab.model.notices import notice_attrs, notices_of
from dx12lab.model.rows import Integers, is_recorded
from dx12lab.plots import live
from dx12lab.plots.data_table import Column, Shortlist, cut_short
from dx12lab.plots.history import FootprintPlot, describe_footprint
from dx12lab.plots.map_columns import COLOUR_BY
from dx12lab.plots.theme import LegendEntry
from dx12lab.reports.growth_text import change_rows
from dx12lab.widgets.base import View, ends_of
from dx12lab.widgets.bridge import Scripted, script
from dx12lab.widgets.controls import NOTE, VERDICT, Ids, Paragraph, set_visible
from dx12lab.widgets.heap_map import HeapMap

_QUIET_SECONDS = 10  # after so long without data, the program may have ended
_COLUMNS = (
    Column("name", "Changed since the snapshot", width=260),
    Column("change", "Change", width=70),
    Column("growth", "Growth", "change", 80),
    Column("before", "Before", width=200),
    Column("after", "Now", width=200),
)


class _Timer(Scripted):
    """Calls `on_tick` every `interval` seconds while it is on a visible page. It shows nothing.

    Slow work lengthens the pause, so the kernel stays free for cells at least half of the time.
    """

    _esm = script("timer.js")
    running = traitlets.Bool(True)

    def __init__(self, on_tick: Callable[[], None], interval: float) -> None:
        super().__init__(layout={"display": "none"})
        self._on_tick, self._interval = on_tick, interval
        self.on_msg(self._tick)
        self.observe(lambda _: self._wait(0), "running")

    def _tick(self, *_: Any) -> None:
        start = time.monotonic()
        try:
            if self.running:
                self._on_tick()
        finally:
            self._wait(max(self._interval, time.monotonic() - start))

    def _wait(self, seconds: float) -> None:
        self.send({"wait": seconds if self.running else None})


class _InnerMap(HeapMap):
    """Without the notices, which the monitor around it gives."""

    def _set_verdict(self, text: str) -> None:
        super()._set_verdict(_without_notices(text, self.capture))

    def _set_note(self, *sentences: str | None) -> None:
        super()._set_note(*(_without_notices(each or "", self.capture) for each in sentences))


class LiveMonitor(View):
    """The footprint, fragmentation and heap map of a program that is running.

    The browser asks for each update, so nothing runs in the background: updates wait while a
    cell runs or the tab is hidden, and end when the widget is closed or its output is cleared.
    The footprint is exact. Fragmentation is measured at each update, and at about a dozen moments
    of the history before.

    Args:
        path: An event log, or a folder into which dumps are written. It need not exist yet.
        interval: Least seconds between updates.
        color_by, owners: As for `HeapMap`.

    Traits: `paused`, `search`, and `selection`, a list of resource ids. `capture` is the Capture so
    far, `snapshot` the state that `take_snapshot` kept, and `diff` the change since; each may be
    None, as `capture` and `diff` are between a restart or deletion and the next run's data.

    >>> monitor = dx12lab.LiveMonitor("memory.jsonl")
    >>> monitor.verdict
    'Waiting for the first event or dump in ...memory.jsonl.'
    >>> monitor.close()
    """

    paused = traitlets.Bool(False)
    search = traitlets.Unicode()
    selection = Ids()

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        interval: float = 0.5,
        color_by: str = "kind",
        owners: Owners | None = None,
    ) -> None:
        check_number("interval", interval, 0, 86_400)
        check_choice("colouring", color_by, COLOUR_BY)
        self._follower, self._owners, self._problem = Follower(path), owners, ""
        self._map = _InnerMap(build_capture({}), color_by=color_by, owners=owners)
        self._sentence, self._had_run, self._was_quiet = "", False, False
        self.capture: xr.Dataset | None = None
        self.snapshot: xr.Dataset | None = None
        self.diff: xr.Dataset | None = None
        self._footprint = FootprintPlot(height=165)
        self._fragmentation = live.FragmentationPlot(self._footprint.figure)
        self._range = self._footprint.figure.x_range
        self.figure = column(
            self._footprint.figure, self._fragmentation.figure, sizing_mode="stretch_width"
        )
        self._changes = Shortlist("live_changes", _COLUMNS, self._change_rows, rows=5)
        self._since = Paragraph(VERDICT)
        self._status, self._timer = Paragraph(NOTE), _Timer(self.refresh, interval)
        super().__init__()

    def _controls(self) -> list[list[Any]]:
        self._snap = self._button("Take snapshot", self.take_snapshot, "Compare with this moment")
        self._pause = self._bind("paused", ipywidgets.ToggleButton(), "90px")
        return [[self._pause, self._snap, self._status, self._timer]]

    def _show(self) -> None:
        self.refresh()

    def _body(self) -> list[Any]:
        return [self.figure, self._since, self._changes.model, self._map]

    def _connect(self) -> None:
        for trait in ("search", "selection"):
            self._links.append(traitlets.link((self, trait), (self._map, trait)))
        self._on_traits("paused", self._show_status)
        self._on_plot_change(ends_of(self._range), self._window_moved)

    def refresh(self) -> None:
        """Look for news now, even while paused."""
        if self.comm is None:
            return
        capture = None
        try:
            capture, problem = self._follower.poll(), ""
        except InputError as error:
            problem = str(error)
        if capture is None and self.capture is not None:
            if self.capture.attrs["lineage"] != self._follower.run:
                self._forget_run()
            elif self._is_quiet() and not self._was_quiet:
                capture = self.capture  # to say what was left half-written
        is_news, self._problem = problem != self._problem, problem
        if capture is not None or is_news:
            with self._updating():
                if capture is not None:
                    self._show_capture(capture)
        self._show_status()

    def take_snapshot(self) -> None:
        """Keep the state on show, and compare each later one with it, even after a restart."""
        if self.capture is None:
            raise InputError("There is nothing to keep yet", remedy="Wait for the first event.")
        with self._updating():
            self.snapshot = self._map.capture
            self._footprint.cursor.location = self.capture.sizes["event"] - 0.5
            self._compare()
            self._show_status()

    def _show_errors(self, passing: str) -> None:
        """What is wrong with the file stays on show, whatever is clicked, until it is mended."""
        super()._show_errors(self._problem or passing)

    def _show_capture(self, capture: xr.Dataset) -> None:
        self._had_run, self._was_quiet = True, self._is_quiet()
        # While data keeps coming, a half-written line is no doubt.
        unfinished = self._follower.unfinished if self._was_quiet else []
        shown = capture.copy()
        shown.attrs = {k: v for k, v in capture.attrs.items() if k not in ("notices", "incomplete")}
        shown.attrs |= notice_attrs([*unfinished, *self._follower.notices])
        totals, state = timeline(shown), snapshot(shown)
        waste, last = fragmentation(state), capture.sizes["event"] - 1
        is_new_run = self.capture is None or not _same_run(self.capture, capture)
        if is_new_run:
            self._fragmentation.clear()
            self.selection = []
        self.capture = capture
        self._widen_range(last + 1, reset=is_new_run)
        self._footprint.show(totals)
        self._fragmentation.extend(capture, waste)
        self._map.capture = state
        held = describe_footprint(totals, last)
        gaps = describe_waste(waste) if is_recorded(state, "map") else NO_MAP
        self._sentence = f"{describe_event(totals, last)}, {held}. {gaps} {totals.attrs['verdict']}"
        unsaid = (each.text for each in notices_of(shown) if each.text not in self._sentence)
        self._set_note(capture.attrs.get("verdict"), *unsaid)
        self._compare()

    def _forget_run(self) -> None:
        """Its file was deleted, or the program has started again."""
        with self._updating():
            self.capture = self.diff = None
            self._since.text = ""
            self._legend.show([])

    def _is_quiet(self) -> bool:
        return time.time() - self._follower.last_data >= _QUIET_SECONDS

    def _widen_range(self, events: int, *, reset: bool) -> None:
        """Keep the whole history in view, unless someone has zoomed in."""
        shows_all = (self._range.start, self._range.end) == (0, self._range.reset_end)
        self._range.update(bounds=(0, events), reset_start=0, reset_end=events)
        if reset or shows_all:
            self._range.update(start=0, end=events)

    def _window_moved(self) -> None:
        if self.capture is not None:
            self._footprint.refresh()

    def _compare(self) -> None:
        if self.snapshot is None:
            return
        self.diff = diff(self.snapshot, self._map.capture, owners=self._owners)
        changed = np.flatnonzero(self.diff["resource_change"].values != "unchanged")
        self._changes.list_items(changed, changed[:0])
        run = "" if _same_run(self.snapshot, self._map.capture) else " of an earlier run"
        verdict = _without_notices(self.diff.attrs["verdict"], self._map.capture)
        self._since.text = f"Since the snapshot{run}: {verdict}"
        if clause := cut_short(len(changed)):
            self._since.text += f" There are {len(changed):,} changes{clause}."

    def _change_rows(self, rows: Integers) -> dict[str, Any]:
        assert self.diff is not None
        return change_rows(self.diff, rows)

    def _show_status(self) -> None:
        capture, name = self.capture, self._follower.path.name
        self._timer.running = not self.paused
        self._pause.description = "Resume" if self.paused else "Pause"
        self.figure.visible = capture is not None
        self._snap.disabled = capture is None
        set_visible(self._map, capture is not None)
        self._changes.model.visible = self.diff is not None
        if capture is None:
            path, news = self._follower.path, ""
            if self._had_run:
                news = (
                    "The last run has ended. " if os.path.lexists(path) else f"{name} was deleted. "
                )
            self._set_verdict(f"{news}Waiting for the first event or dump in {path}.")
            self._status.text = ""
            self._set_note(*(notice.text for notice in self._follower.notices))
            return
        count = counted(capture.sizes["event"], "dump" if capture.attrs.get("sampled") else "event")
        # The time of day stays true when updates wait, as they do while paused.
        age, last = _duration(time.time() - self._follower.last_data), self._follower.last_data
        clock = time.strftime("%H:%M:%S", time.localtime(last))
        if self.paused:
            self._status.text = f"Paused {name}: {count}. Last data read is from {clock}."
            self._set_verdict(f"Paused at {self._sentence}")
        else:
            self._status.text = f"Following {name}: {count}. Last data {age} ago, at {clock}."
            quiet = f"No new data for {age}: the program may have ended. Last seen at"
            self._set_verdict(f"{quiet if self._is_quiet() else 'At'} {self._sentence}")
        cursor = self._footprint.cursor
        cursor.visible = self.snapshot is not None and _same_run(self.snapshot, capture)
        kept = [LegendEntry("snapshot", cursor.line_color, "line")] if cursor.visible else []
        self._legend.show([*self._footprint.legend(), live.LEGEND, *kept])


def _without_notices(text: str, capture: xr.Dataset) -> str:
    for notice in notices_of(capture):
        text = re.sub(f" ?(Before: |After: )?{re.escape(notice.text)}", "", text)
    return text


def _duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{max(int(seconds), 0)} s"


def _same_run(one: xr.Dataset, other: xr.Dataset) -> bool:
    return one.attrs["lineage"] == other.attrs["lineage"]
