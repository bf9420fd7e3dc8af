"""What `HeapMap` shows of a list of resources, which has no map."""

import functools
from typing import Any

import numpy as np
import traitlets
import xarray as xr
from bokeh.layouts import column, row

from dx12lab._errors import InputError
from dx12lab._units import counted, format_bytes
from dx12lab.heaps.list_summary import formats_of
from dx12lab.heaps.lists import holdings
from dx12lab.heaps.owners import Grouping
from dx12lab.heaps.summary import kinds_of, summary_of_state
from dx12lab.model.rows import Integers, is_list, sum_by
from dx12lab.plots import theme
from dx12lab.plots.bars import BarPlot
from dx12lab.plots.data_table import Column, Shortlist, cut_short
from dx12lab.plots.map_columns import matching_names
from dx12lab.reports.list_text import resource_rows
from dx12lab.reports.result_text import describe
from dx12lab.widgets.base import View

_MOST_BARS, _NARROWEST_BARS = 10, 325
_GROUPS = ("owner", "kind", "format")
_COLUMNS = (
    Column("name", "Name", width=380),
    Column("size", "Memory", "bytes", 90),
    Column("kind", "Kind", width=110),
    Column("format", "Format", width=210),
    Column("texels", "Texels", width=110),
    Column("note", "Note", width=180),
)


class Breakdown(View):
    """Bars by owner, kind and format above a table. A click on a bar narrows the rest to it.

    It comes before `HeapMap` in a subclass of both, which has the traits that they share.
    """

    owner = traitlets.Unicode()
    kind = traitlets.Unicode()
    format = traitlets.Unicode()

    capture: Any
    search: Any
    selection: Any
    _grouping: Grouping

    def _make_plots(self) -> None:
        self._bars = {
            name: BarPlot(f"list_{name}", f"By {name}", height=40 + 20 * _MOST_BARS)
            for name in _GROUPS
        }
        self._table = Shortlist("list_table", _COLUMNS, self._listed_rows)
        # On a narrow page, a plot goes to the next line before its figures are cut off.
        bars = row([each.figure for each in self._bars.values()], sizing_mode="stretch_width")
        bars.styles = {"flex-wrap": "wrap"}
        for each in bars.children:
            each.min_width = _NARROWEST_BARS
        self.figure = column(bars, self._table.model, sizing_mode="stretch_width")

    def _controls(self) -> list[list[Any]]:
        everything = self._button("Show all", self._show_all, "Undo the clicks on bars")
        return [[self._search_box(), everything]]

    def _body(self) -> list[Any]:
        return [self.figure]

    def _connect(self) -> None:
        self._on_traits("capture", self._show)
        self._on_traits(["search", *_GROUPS], lambda: self._defer(self._draw))
        self._on_traits("selection", lambda: self._table.select(self._selected()))
        self._on_plot_change(self._table.picks, self._rows_picked)
        for name, bars in self._bars.items():
            self._on_tap(bars.figure, functools.partial(self._bar_tapped, name))

    def _show(self) -> None:
        capture: xr.Dataset = self.capture
        if not is_list(capture):
            raise InputError("This view shows only lists", remedy="Make a new HeapMap.")
        self._set_verdict(summary_of_state(capture, self._grouping).attrs["verdict"])
        self._pieces, self._resources = holdings(capture), resource_rows(capture)
        groups = (self._grouping.of(capture)[:2], kinds_of(capture), formats_of(capture))
        self._groups = dict(zip(_GROUPS, groups, strict=True))
        self._table.model.columns[-1].visible = bool(self._resources["note"].any())
        self._table.fit(capture.sizes["resource"])
        self._draw()

    def _draw(self) -> None:
        capture, pieces = self.capture, self._pieces
        labels = {name: pieces.labels(*groups) for name, groups in self._groups.items()}
        is_found = matching_names(capture["resource_name"].values, self.search)
        found = np.append(is_found, not self.search.strip())[pieces.resource]
        chosen = {
            name: (names == getattr(self, name))[codes] | (not getattr(self, name))
            for name, (codes, names) in labels.items()
        }
        self._names: dict[str, list[str]] = {}
        for name, (codes, names) in labels.items():
            # A plot is narrowed by the others, and marks its own choice.
            kept = np.logical_and.reduce([found, *(chosen[n] for n in _GROUPS if n != name)])
            sizes = sum_by(codes[kept], pieces.size[kept], len(names))
            self._draw_bars(name, names, sizes, codes[pieces.resource < 0])
        for name, (codes, names) in self._groups.items():
            is_found &= (names == getattr(self, name))[codes] | (not getattr(self, name))
        ids = self._resources.index
        ids = ids[ids.isin(capture["resource"].values[is_found])]
        self._table.list_items(ids.to_numpy(), self._selected())
        total = format_bytes(self._resources["size"][ids].sum())
        narrowed = ", ".join(filter(None, (getattr(self, name) for name in _GROUPS)))
        listing = f"{counted(len(ids), 'resource')} of {total}"
        listing += f" in {narrowed}" if narrowed else ""
        hint = "" if narrowed else "Click a bar to list its resources."
        self._set_note(f"{listing}{cut_short(len(ids))}.", hint, describe(capture, self.verdict))

    def _draw_bars(self, group: str, names: Any, sizes: Integers, rowless: Integers) -> None:
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        shown = order if len(order) <= _MOST_BARS else order[: _MOST_BARS - 1]
        self._names[group] = names[shown].tolist()
        labels, values = [theme.fitted(name, 20) for name in names[shown]], [*sizes[shown]]
        colours = np.where(np.isin(shown, rowless), theme.GREY, theme.BLUE)
        if choice := getattr(self, group):
            colours = np.where(names[shown] == choice, theme.SELECTED, colours)
        if len(rest := order[len(shown) :]):
            labels, values = [*labels, f"({len(rest):,} more)"], [*values, sizes[rest].sum()]
            colours = np.append(colours, theme.SKY)
        self._bars[group].show(labels, values, colours.tolist(), rows=_MOST_BARS)

    def _listed_rows(self, ids: Integers) -> dict[str, Any]:
        rows = self._resources.loc[ids]
        return {**rows, "size": rows["size"].to_numpy(float, na_value=np.nan)}

    def _selected(self) -> Integers:
        return np.intersect1d(self.selection, self._resources.index).astype(np.int64)

    def _rows_picked(self) -> None:
        if (ids := self._table.picked_by_hand()) is not None:
            self.selection = ids.tolist()

    def _bar_tapped(self, group: str, tap: Any) -> None:
        name = dict(enumerate(self._names[group])).get(round(tap.y), "")
        setattr(self, group, "" if name == getattr(self, group) else name)

    def _show_all(self) -> None:
        self.search = self.owner = self.kind = self.format = ""
