"""The icicle in a notebook, drawn by the same script as in a report."""

import json
from typing import Any

import traitlets
import xarray as xr

from dx12lab.heaps.icicle.sources import BY, source_of
from dx12lab.heaps.moments import describe_event
from dx12lab.heaps.names import Owners, Patterns
from dx12lab.heaps.owners import Grouping
from dx12lab.heaps.snapshot import Moment, find_event
from dx12lab.model.notices import remarks, result_attrs
from dx12lab.model.rows import Mask, column, positions
from dx12lab.model.stack_text import resource_stacks
from dx12lab.plots.icicle import SCRIPT, STYLE, TITLES, IcicleData
from dx12lab.plots.map_columns import matching_names
from dx12lab.plots.theme import BYTES_SCRIPT
from dx12lab.widgets.base import View
from dx12lab.widgets.bridge import Scripted, script
from dx12lab.widgets.controls import Ids


class _Drawing(Scripted):
    _esm = BYTES_SCRIPT + SCRIPT + script("release.js") + script("icicle.js")
    _css = STYLE
    # As text, since ipywidgets would look through every value of a dict for buffers.
    picture = traitlets.Unicode().tag(sync=True)


class Icicle(View):
    """Each segment's bytes in ever smaller parts, as wide as they are large. Click into one.

    A segment is its `heap_bytes` in `summary`, or for a list its `allocation_bytes`. Idle space,
    padding and the bytes that aliases share are parts of their own. Of a diff it shows growth:
    a part is as wide as what grew in it plus what shrank.

    Args:
        data: A Capture, or a result of `diff`. A history gets a slider through time.
        by: "owner", "kind", "pool" or "stack", as far as they are recorded.
        at: The moment to open: an event, a marker, "peak" or "last".
        search: As for `HeapMap`.
        owners, group_by, skip: For a Capture, as in `summary`.

    Traits: `by`, `event`, `search`, `selection`, a list of resource ids, and `focus`, the labels
    on the way to the part that fills the width.

    >>> view = dx12lab.Icicle(dx12lab.example("dump"), by="pool")
    >>> view.focus = ["Video memory (L1)", "DEFAULT"]
    >>> view.verdict
    'Video memory (L1): ...'
    >>> view.close()
    """

    by = traitlets.Enum(BY, "owner")
    event = traitlets.CInt(0)
    search = traitlets.Unicode()
    selection = Ids()
    focus = traitlets.List(traitlets.Unicode())

    def __init__(
        self,
        data: xr.Dataset,
        *,
        by: str = "owner",
        at: Moment = "peak",
        search: str = "",
        owners: Owners | None = None,
        group_by: str = "auto",
        skip: Patterns = (),
    ) -> None:
        self._grouping = Grouping(owners, group_by, skip)
        self._source = source = source_of(data, self._grouping)
        self._pictures, self._events = IcicleData(source), source.data.sizes.get("event", 1)
        event = 0 if source.is_diff else find_event(source.data, at)
        source.weigh(by, event)  # bad arguments are refused before there is a widget
        self._searched: tuple[str, Mask | None] = ("", None)
        self.figure = _Drawing(layout={"width": "100%"})
        super().__init__(by=by, event=event, search=search)

    def _controls(self) -> list[list[Any]]:
        self._player_controls = self._moment_player(self._events - 1) if self._events > 1 else []
        choices = {TITLES[by]: by for by in self._source.choices}
        by = self._dropdown("by", "Bytes by", choices)
        return [[self._search_box(), by], self._player_controls]

    def _body(self) -> list[Any]:
        return [self.figure, self._stack]

    def _connect(self) -> None:
        self._on_traits("by", lambda: self.set_trait("focus", self.focus[:1]))
        names = ["by", "event", "search", "selection", "focus"]
        self._on_traits(names, lambda: self._defer(self._show))
        self.figure.on_msg(self._clicked)

    @traitlets.validate("by")
    def _recorded(self, proposal: Any) -> str:
        self._source.check(proposal.value)
        return proposal.value

    def _clicked(self, _: Any, message: dict[str, Any], __: Any) -> None:
        for name in message.keys() & {"focus", "selection"}:
            setattr(self, name, message[name])

    def _found(self) -> Mask | None:
        if self._searched[0] != (text := self.search.strip()):
            self._searched = text, matching_names(self._source.names, text) if text else None
        return self._searched[1]

    def _moment(self) -> int:
        return find_event(self._source.data, self.event) if self._events > 1 else 0

    def _show(self) -> None:
        data, event = self._source.data, self._moment()
        picture = self._pictures.picture(
            self.by, event, focus=self.focus, found=self._found(), selection=self.selection
        )
        self.figure.picture = json.dumps(picture)
        if self._player_controls:
            self._player_controls[2].text = describe_event(data, event)
        if self._source.is_diff:
            self._set_verdict(data.attrs.get("verdict", ""))
        else:
            self._set_verdict(result_attrs(picture["answer"], data)["verdict"])
        self._set_note(picture["note"], *remarks(data, self._verdict.text))
        if "resource_callstack" in data:
            rows = positions(data, "resource", self.selection)
            rows = rows[rows >= 0]
            is_text = self._source.is_diff
            self._show_stack(
                column(data, "resource_callstack")[rows] if is_text else resource_stacks(data, rows)
            )
