"""One window for any file: the answer, what to do next, and every view that fits, linked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import traitlets
import xarray as xr

from dx12lab._errors import InputError, check_choice, warnings_into
from dx12lab._units import Size, counted, format_bytes
from dx12lab.heaps.names import UNNAMED, Owners, Patterns
from dx12lab.heaps.snapshot import Moment
from dx12lab.io.files import replacing
from dx12lab.model.rows import column, positions
from dx12lab.widgets.base import View, close_all, with_parts
from dx12lab.widgets.controls import NOTE, Ids, Paragraph, flow, set_visible
from dx12lab.widgets.reporting import report_of
from dx12lab.widgets.workbench.actions import Action
from dx12lab.widgets.workbench.parts import Actions, Browser, Tabs, Upload, embolden
from dx12lab.widgets.workbench.subject import Subject
from dx12lab.widgets.workbench.tabs import OF_CAPTURES, OF_TILES, Tab, first_tab, tabs_for

_LACKING = "max-width: 46em; padding: 16px 0 32px"


class Workbench(View):
    """The answer and the best next actions, above a tab for each view of the data.

    A tab is built when it is first opened. One that does not fit says what to record. Requests
    are first placed by `replay`, and lifetimes by `pack`, which the answer says.

    Args:
        data: A path, or whatever `load`, `example` or an analysis returns.
        before, after: One of them adds an earlier or a later file, for a diff.
        at: The moment to open: an event, a marker, "peak" or "last".
        tab: The title of the tab to open; by default, the first that fits.
        search: As for `HeapMap`.
        budget, owners, group_by, skip: As for `summary`.

    Traits: `tab`, `mask_names`, and those that the views share: `event`, `search` and `selection`,
    a list of resource ids, or for scenes and feedback, `frame` and `texture`.

    >>> bench = dx12lab.Workbench(dx12lab.example("level_loads"), search="Decals")
    >>> bench.tab = "Heap map"
    >>> bench.view.search, bench.view.event == bench.event
    ('Decals', True)
    >>> bench.close()
    """

    tab = traitlets.Unicode()
    event = traitlets.CInt(0)
    search = traitlets.Unicode()
    selection = Ids()
    frame = traitlets.CInt(None, allow_none=True)
    texture = traitlets.CInt(None, allow_none=True)
    mask_names = traitlets.Bool(False)

    def __init__(
        self,
        data: Any,
        *,
        before: Any = None,
        after: Any = None,
        at: Moment = "peak",
        tab: str | None = None,
        search: str = "",
        budget: Size | None = None,
        owners: Owners | None = None,
        group_by: str = "auto",
        skip: Patterns = (),
    ) -> None:
        self._subject = subject = Subject(data, budget, owners=owners, group_by=group_by, skip=skip)
        self._tabs: dict[str, Tab] = {}
        self._views: dict[str, View] = {}
        self._at, self._is_telling = at, False
        # The selection, if it was made in a diff: it may have what only the other file has.
        self._in_diff: list[int] | None = None
        if before is not None or after is not None:
            subject.compare(*_second_file(before, after))
            tab = tab or "Diff"
        elif subject.attrs.get("sampled") and subject.data.sizes.get("event", 0) > 1:
            subject.compare_ends()
        with warnings_into(subject.warnings):
            if tab is not None:
                check_choice("tab", tab, tabs_for(subject))
            subject.answer()  # so that bad data is refused before there is a widget
        event = subject.find_event(at)
        self._first = tab
        self._make_parts()
        super().__init__(event=event, search=search, frame=subject.busiest_frame())
        self.add_class("dx12lab-bench")
        self.children = [self._title, *(w for w in self.children if w is not self._waiting)]
        # What would compile waits until the answer is on the page.
        if not subject.is_unplaced:
            self._lay_out()
            if self._tabs[self.tab].is_quick:
                self._open()

    @property
    def data(self) -> Any:
        """What the tabs show: for requests or lifetimes, the Capture in which they are placed."""
        return self._subject.capture if self._subject.kind == "capture" else self._subject.data

    @property
    def verdict(self) -> str:
        """The answer. For requests or lifetimes, it waits for them to be placed."""
        self._lay_out()
        return self._verdict.text

    @property
    def tabs(self) -> list[str]:
        """The titles of the tabs that fit the data."""
        self._lay_out()
        return [title for title, tab in self._tabs.items() if not tab.lacks]

    @property
    def view(self) -> Any:
        """The widget in the open tab, or None if that does not fit."""
        self._open()
        return self._views.get(self.tab)

    @property
    def actions(self) -> list[str]:
        """The best next actions, in words. It waits for the analyses that find them."""
        return [f"{each.title}. {each.text}" for each in self._found_actions()]

    def compare(self, *, before: Any = None, after: Any = None) -> None:
        """Add an earlier or a later file, as a path or a Capture, and open the diff."""
        with self._working("Comparing"):
            self._subject.compare(*_second_file(before, after))
        for title, tab in self._tabs.items():
            if tab.is_of_diff:
                self._drop(title)
        self._tabs, self._in_diff = {}, None
        self._lay_out()
        self.tab = "Diff"
        self._open()

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the answer, the actions and the opened tabs, as they stand, to one HTML file."""
        page = self._report()
        with replacing(path) as draft:
            draft.write_bytes(page)

    def close(self) -> None:
        """Remove the widget from the page, and free what it holds."""
        if self.comm is not None:
            self._views.clear()
            super().close()
            close_all([self._second])

    def __repr__(self) -> str:
        return f"<Workbench: {self._verdict.text}>"

    @traitlets.validate("tab")
    def _known_tab(self, proposal: Any) -> str:
        self._lay_out()
        check_choice("tab", proposal.value, self._tabs)
        return proposal.value

    @traitlets.validate("event")
    def _known_event(self, proposal: Any) -> int:
        return self._subject.find_event(proposal.value)

    def _make_parts(self) -> None:
        self._title, self._selected = Paragraph(NOTE), Paragraph()
        self._actions, self._strip = Actions(self._guarded(self._take)), Tabs()
        self.figure = self._strip
        self._browser = Browser(self._guarded(lambda _: self._shown()))
        uploads = [
            Upload(f"Add {which} file", self._guarded(partial(self._compare_upload, side)))
            for side, which in (("before", "an earlier"), ("after", "a later"))
        ]
        self._sides = Paragraph(NOTE)
        self._second = flow(*uploads, self._sides)

    def _controls(self) -> list[list[Any]]:
        return []

    def _body(self) -> list[Any]:
        self._clear = self._button("Clear", lambda: self.set_trait("selection", []))
        save = self._button("Save a report", self._download, "The opened tabs, as one HTML file")
        mask = self._checkbox("mask_names", "Mask names")
        save.layout.margin = "2px 2px 2px auto"
        self._show_selection()
        busy = [self._waiting, self._actions.waiting]
        bar = flow(self._selected, self._clear, *busy, save, mask)
        return [self._actions, bar, self._strip, self._browser]

    def _show(self) -> None:
        subject = self._subject
        about = subject.attrs.get("source_format")
        self._title.text = " · ".join(filter(None, (subject.name, about)))
        self._set_verdict(subject.answer())
        embolden(self._verdict)
        if subject.diff is not None:
            self._sides.text = "From {before} to {after}".format_map(subject.diff.attrs)

    def _connect(self) -> None:
        self._on_traits("tab", self._tab_chosen)
        self._on_traits("selection", self._show_selection)
        self._strip.observe(self._tab_clicked, "selected_index")
        self.observe(self._changed, [*OF_CAPTURES, *OF_TILES])

    def _shown(self) -> None:
        self._open()
        self._actions.search(self._subject, self.tabs)

    def _found_actions(self) -> list[Action]:
        self._actions.search(self._subject, self.tabs)
        return self._actions.wait()

    def _lay_out(self) -> None:
        """Offer the tabs and choose the first, without building it."""
        if self._tabs:
            return
        subject = self._subject
        follows_at = subject.is_unplaced and self.event == subject.find_event(self._at)
        with self._working("Placing the resources"), warnings_into(subject.warnings):
            self._tabs = tabs_for(subject)
        if follows_at:
            self.event = subject.find_event(self._at)
        self._show()
        self._actions.begin(subject)
        with self._telling():
            self._strip.offer({title: not tab.lacks for title, tab in self._tabs.items()})
            self._strip.title = self.tab = self.tab or self._first or first_tab(subject, self._tabs)

    def _tab_clicked(self, _: Any) -> None:
        if not self._is_telling:
            self.tab = self._strip.title

    def _tab_chosen(self) -> None:
        if not self._is_telling:
            self._open()

    def _open(self) -> None:
        self._lay_out()
        with self._telling():
            self._strip.title = self.tab
        self._catch_tab_up(self.tab)
        view = self._views.get(self.tab)
        shown = " ".join(w.text for w in with_parts([view]) if isinstance(w, Paragraph))
        self._set_note(*(e for e in self._subject.notices() if e not in self.verdict + shown))

    def _catch_tab_up(self, title: str) -> None:
        """Build its view if there is none, and give it what the views share."""
        if self._strip.is_empty(title):
            self._build(title, self._tabs[title])
        if title in self._views:
            self._tell(title, *self._shared(title))

    def _build(self, title: str, tab: Tab) -> None:
        content: Any = None
        lacks = tab.lacks
        if not lacks:
            try:
                with self._working(f"Opening {title}"), warnings_into(self._subject.warnings):
                    content = self._views[title] = tab.make(self.event)
            except InputError as error:
                lacks = str(error)
        if content is None:
            content = Paragraph(_LACKING)
            content.text = lacks
        else:
            self._adopt(title, content)
        takes_a_file = title == "Diff" and self._subject.kind == "capture"
        self._strip.fill(title, [self._second, content] if takes_a_file else [content])
        self._list_parts(self._browser)

    def _adopt(self, title: str, view: Any) -> None:
        for name in self._shared(title):
            view.observe(partial(self._heard, title), name)
            if getattr(self, name) is None:  # the first view knows where it is best to start
                setattr(self, name, self._read(title, name))
        view._verdict.observe(lambda _: self._hide_echo(view), "text")
        # The refusal to report a view with an error lasts no longer than that error.
        view._error.observe(self._guarded(lambda _: None), "text")
        self._hide_echo(view)

    def _hide_echo(self, view: View) -> None:
        is_echo = view._verdict.text in self.verdict
        (view._verdict.add_class if is_echo else view._verdict.remove_class)("dx12lab-said")

    def _drop(self, title: str) -> None:
        self._views.pop(title, None)
        close_all(each for each in self._strip.fill(title, []) if each is not self._second)

    @contextmanager
    def _telling(self) -> Iterator[None]:
        """What changes meanwhile is an echo of the workbench's own doing."""
        was_telling, self._is_telling = self._is_telling, True
        try:
            yield
        finally:
            self._is_telling = was_telling

    def _changed(self, change: Any) -> None:
        """Only the view on show is told, so that the hidden ones cost nothing."""
        if change.name == "selection":
            self._in_diff = None
        if self.tab not in self._views:
            return
        self._tell(self.tab, change.name)
        if change.name == "selection" and "event" in self._shared(self.tab):
            self.event = self._read(self.tab, "event")  # the view may have gone to it

    def _shared(self, title: str) -> list[str]:
        return [name for name in self._tabs[title].shares if self._views[title].has_trait(name)]

    def _tell(self, title: str, *names: str) -> None:
        view, tab = self._views[title], self._tabs[title]
        # The moment is last, since a view may move to where its selection is.
        for name in sorted(set(names) & set(self._shared(title)), key="event".__eq__):
            value = getattr(self, name)
            is_of_diff = name == "selection" and tab.is_of_diff
            if is_of_diff and self._in_diff is not None:
                value = self._in_diff
            elif value is None or value == self._read(title, name):
                continue
            elif is_of_diff:
                value = self._subject.rows_in_diff(value)
            with self._telling():
                setattr(view, name, value)

    def _read(self, title: str, name: str) -> Any:
        """A trait of a view, in the workbench's terms."""
        value = getattr(self._views[title], name)
        if name == "selection" and self._tabs[title].is_of_diff:
            return self._subject.ids_in_capture(value)
        return None if name == "texture" and value < 0 else value

    def _heard(self, title: str, change: Any) -> None:
        if not self._is_telling and title in self._views:
            setattr(self, change.name, self._read(title, change.name))
            if change.name == "selection" and self._tabs[title].is_of_diff:
                self._in_diff = self._views[title].selection

    def _take(self, action: Action) -> None:
        self.search = ""  # which could hide what the card is about
        self.tab = action.tab
        view = self.view
        for name, value in action.settings.items():
            if self.has_trait(name) or view is not None:
                setattr(self if self.has_trait(name) else view, name, value)

    def _show_selection(self) -> None:
        self._selected.text = _selection_in_words(self._subject.data, self.selection)
        set_visible(self._clear, self._selected.text)

    def _compare_upload(self, side: str, files: Any) -> None:
        self.compare(**{side: files})

    def _report(self) -> bytes:
        subject, actions = self._subject, self._found_actions()
        # Whoever reads it cannot open another tab, so it has the two that explain the answer.
        wanted = {self.tab, *self._views, "Breakdown"}
        wanted |= {each.tab for each in actions if "action" in each.settings}
        titles = sorted((t for t in self.tabs if t in wanted), key=lambda t: t != self.tab)
        with self._working("Writing the report"):
            for title in titles:
                self._catch_tab_up(title)
            return report_of(
                {title: self._views[title] for title in titles if title in self._views},
                data=self.data,
                answer=self.verdict,
                actions=[(each.title, each.text) for each in actions],
                notices=[each for each in subject.notices() if each not in self.verdict],
                source=subject.name,
                grouping=subject.grouping,
                mask_names=self.mask_names,
            ).encode(errors="replace")

    def _download(self) -> None:
        """Made at the click, so that there is no link to go stale."""
        stem = "" if self.mask_names else Path(self._subject.name).name.partition(".")[0]
        self._browser.save(f"{stem or 'dx12lab'}-report.html", self._report())


def _second_file(before: Any, after: Any) -> tuple[Any, str]:
    if (before is None) == (after is None):
        raise InputError("A diff takes one more file", remedy="Give either before or after.")
    return (after, "after") if before is None else (before, "before")


def _selection_in_words(data: Any, ids: list[int]) -> str:
    if not ids or not isinstance(data, xr.Dataset) or "resource_name" not in data:
        return ""
    rows = np.unique(positions(data, "resource", ids))
    if not len(rows := rows[rows >= 0]):
        return ""
    name = column(data, "resource_name")[rows[0]]
    what = counted(len(rows), "resource") if len(rows) > 1 else name or UNNAMED
    if "resource_size" in data and (sizes := column(data, "resource_size")[rows]).min() >= 0:
        what += f", {format_bytes(sizes.sum())}"
    return f"Selected: {what}"
