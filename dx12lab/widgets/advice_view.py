"""From today's video memory to the budget, one action at a time."""

from collections.abc import Iterable
from typing import Any

import ipywidgets
import numpy as np
import traitlets
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._units import GIB, MIB, Size, counted, format_bytes
from dx12lab.advice.advise import advice_of, checked_kinds, copy_of
from dx12lab.advice.pricing import KINDS, Pricer
from dx12lab.heaps.names import UNNAMED
from dx12lab.model.arguments import check_size, optional
from dx12lab.model.notices import remarks
from dx12lab.model.rows import Integers, column, records
from dx12lab.model.validation import kind_of
from dx12lab.plots.advice import Waterfall
from dx12lab.plots.data_table import Column, Shortlist, cut_short
from dx12lab.plots.map_columns import matching_names
from dx12lab.reports.advice_text import action_sentences, unpriced_sentences
from dx12lab.widgets.base import View
from dx12lab.widgets.controls import Ids, Paragraph, set_visible, styled

_FINISHED = "A finished result of advise cannot be priced again"
_COLUMNS = (
    Column("name", "Resource", width=400),
    Column("size", "Now", "bytes"),
    Column("new_size", "Then", "bytes"),
)


class AdviceView(View):
    """A waterfall of what `advise` finds, from today's video memory to the budget.

    Switch a row off, and the others are priced again without it. Click a bar to list the
    resources that it touches.

    Args:
        capture: Any Capture. Or a result of `advise`, alone, which cannot be priced again.
        budget, keep, kinds: As for `advise`.

    Traits: `budget` (None is the recorded one), `off`, a list of the kinds that are switched off,
    `action`, the kind whose resources are listed, `search`, which narrows that list, and
    `selection`, a list of resource ids. `result` is the Dataset of `advise`.

    >>> view = dx12lab.AdviceView(dx12lab.example("fragmented"), budget="300 MiB")
    >>> int(view.result["actions_needed"])
    1
    >>> view.off = ["defragment"]
    >>> int(view.result["actions_needed"])
    -1
    >>> view.close()
    """

    budget = traitlets.Any()
    off = traitlets.List(traitlets.Enum(KINDS))
    action = traitlets.Enum(("", *KINDS), "")
    search = traitlets.Unicode()
    selection = Ids()

    def __init__(
        self,
        capture: xr.Dataset,
        *,
        budget: Size | None = None,
        keep: Any = None,
        kinds: str | Iterable[str] | None = None,
    ) -> None:
        budget, self._kinds = optional(check_size, "budget", budget), checked_kinds(kinds)
        self._is_finished = kind_of(capture) == "advice"
        if not self._is_finished:
            self._pricer = Pricer(copy_of(capture, keep))
            self._pricing = self._pricer.price(self._kinds)
        elif any(each is not None for each in (budget, keep, kinds)):
            raise InputError(_FINISHED, remedy="Give the Capture.")
        self.result = capture if self._is_finished else advice_of(self._pricing, budget)
        priced = [r for r in records(self.result, "action") if r["accuracy"] != "unpriced"]
        self._labels = [row["kind"] for row in priced]
        self._plot, self._table = (
            Waterfall(),
            Shortlist("advice_resources", _COLUMNS, self._changes),
        )
        self.figure, self._caption = self._plot.figure, Paragraph("font-weight: 600")
        self._rows = {kind: self._row(kind) for kind in self._kinds}
        self._list = ipywidgets.GridBox(list(self._rows.values()))
        largest = max(priced, key=lambda row: row["saved_bytes"], default={"kind": ""})
        super().__init__(budget=budget, action=largest["kind"])

    @traitlets.validate("budget")
    def _as_bytes(self, proposal: Any) -> int | None:
        return optional(check_size, "budget", proposal.value)

    def _row(self, kind: str) -> Any:
        switch = ipywidgets.Checkbox(
            True, description=kind, indent=False, disabled=self._is_finished
        )
        switch.layout.flex = "none"
        return ipywidgets.HBox(
            [styled(switch, f"use_{kind}", "120px"), Paragraph()], layout={"align_items": "center"}
        )

    def _controls(self) -> list[list[Any]]:
        if self._is_finished:
            return [[self._search_box()]]
        memory = self._pricing.memory
        today = int(memory.total.max())
        step = int(np.clip(1 << max(today.bit_length() - 6, 0), MIB, GIB))
        stops = range(step, today + 2 * step, max(step, today // 64))
        unset = "as recorded" if memory.budgets[memory.tightest] >= 0 else "none"
        slider = self._slider("budget", "Budget", stops, format_bytes, unset)
        slider.layout.width = "420px"
        return [[slider, self._search_box()]]

    def _body(self) -> list[Any]:
        return [self.figure, self._list, self._caption, self._table.model]

    def _connect(self) -> None:
        self._on_traits("off", self._price, self._show)
        self._on_traits("budget", self._show)
        self._on_traits(["action", "search"], self._list_resources)
        self._on_traits("selection", lambda: self._table.select(self._selected()))
        self._on_plot_change(self._table.picks, self._rows_picked)
        self._on_tap(self.figure, self._bar_tapped)
        for row in self._rows.values():
            row.children[0].observe(self._guarded(self._switched), "value")

    def _price(self) -> None:
        if self._is_finished:
            return
        with self._working("Pricing the other actions"):
            self._pricing = self._pricer.price(set(self._kinds) - set(self.off))
        labels = [step.kind for step in self._pricing.steps]
        for at, kind in enumerate(self._labels):  # a row that is off stays where it was
            if kind in self.off:
                labels.insert(at, kind)
        self._labels = labels

    def _show(self) -> None:
        if not self._is_finished:
            self.result = advice_of(self._pricing, self.budget)
        elif self.off or self.budget is not None:
            raise InputError(_FINISHED, remedy="Give the Capture.")
        result = self.result
        actions = {row["kind"]: row for row in records(result, "action")}
        for kind, row in self._rows.items():
            switch, words = row.children
            switch.value = kind not in self.off
            words.text = action_sentences(actions[kind]) if kind in actions else "Switched off."
            row.layout.order = str(self._labels.index(kind)) if kind in self._labels else None
            set_visible(row, kind in self._labels or kind in self.off)
        self._legend.show(self._plot.show(result, self._labels))
        self._set_verdict(result.attrs["verdict"])
        self._set_note(*unpriced_sentences(result), *remarks(result))
        self._list_resources()

    def _list_resources(self) -> None:
        self._touched = rows = np.flatnonzero(column(self.result, "change_action") == self.action)
        found = rows[matching_names(column(self.result, "change_name")[rows], self.search)]
        self._table.list_items(found, self._selected())
        self._table.fit(len(rows))
        self._table.model.visible = bool(len(rows))
        touches = f"{self.action} touches {counted(len(rows), 'resource')}"
        touches += f", of which the search finds {len(found):,}" if self.search.strip() else ""
        self._caption.text = f"{touches}{cut_short(len(found))}." if len(rows) else ""

    def _changes(self, rows: Integers) -> dict[str, Any]:
        shown = {each.field: column(self.result, f"change_{each.field}")[rows] for each in _COLUMNS}
        return shown | {"name": np.where(shown["name"] == "", UNNAMED, shown["name"])}

    def _selected(self) -> Integers:
        ids = column(self.result, "change_resource")[self._touched]
        return self._touched[np.isin(ids, self.selection)]

    def _rows_picked(self) -> None:
        if (rows := self._table.picked_by_hand()) is not None:
            ids = np.unique(column(self.result, "change_resource")[rows])
            self.selection = ids[ids >= 0].tolist()

    def _switched(self, change: Any) -> None:
        kind = change.owner.description
        if change.new == (kind in self.off):
            self.off = [each for each in self.off if each != kind] + [kind] * (not change.new)

    def _bar_tapped(self, tap: Any) -> None:
        label = dict(enumerate(self._plot.labels)).get(round(tap.y))
        self.action = label if label in KINDS else ""
