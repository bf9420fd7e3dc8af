"""Before and after, with the biggest changes first."""

import functools
from typing import Any

import numpy as np
import traitlets
import xarray as xr
from bokeh.events import Tap
from bokeh.layouts import column, row

from dx12lab._errors import InputError
from dx12lab._units import counted
from dx12lab.heaps.diff import diff_moments
from dx12lab.heaps.diff_schema import CHANGES
from dx12lab.heaps.owners import Owners
from dx12lab.heaps.snapshot import Moment
from dx12lab.model.rows import Integers, is_recorded
from dx12lab.plots.data_table import Column, RowTable
from dx12lab.plots.diff import DiffMaps, PartsPlot
from dx12lab.plots.heap_map import HeapMapPlot
from dx12lab.reports.diff_text import change_rows
from dx12lab.widgets.base import View
from dx12lab.widgets.traits import Ids

_MOST_ROWS = 300
_COLUMNS = (
    Column("name", "Resource", width=220),
    Column("change", "Change", width=70),
    Column("growth", "Growth", "change", 80),
    Column("before", "Before", width=200),
    Column("after", "After", width=200),
    Column("matched_by", "Matched by", width=85),
)


class DiffView(View):
    """Why the heaps grew, a table of the changes, and both heap maps with the changes coloured.

    Click a bar to list one owner, and a row or a block to find a resource on both maps.

    Args:
        before, after: Two Captures, or two snapshots of one. A history opens at its peak.
        at: Other moments for the two, such as `("menu", "last")`.
        owners: Name patterns, as for `summary`.

    Traits: the filters `owner` and `change` ("" shows all), and `selection`, a list of ids in the
    resource table of `result`, which is the Dataset of `diff`.
    """

    owner = traitlets.Unicode()
    change = traitlets.Enum(("", *CHANGES[1:]), "")
    selection = Ids()

    def __init__(
        self,
        before: xr.Dataset,
        after: xr.Dataset,
        *,
        at: tuple[Moment, Moment] = ("peak", "peak"),
        owners: Owners | None = None,
    ) -> None:
        if not isinstance(at, tuple | list) or len(at) != 2:
            raise InputError(f"at cannot be {at!r}", remedy='Give two moments: ("menu", "last").')
        result = diff_moments(before, after, at, owners=owners)
        super().__init__()
        self.result, self._answer.text = result, result.attrs["verdict"]
        self._table, self._maps = RowTable("diff_table", _COLUMNS), DiffMaps(result)
        self._parts = PartsPlot(result, self._table.model.height)
        maps = [plot.figure for plot in self._maps.plots]
        for model in (*maps, self._table.model):
            model.visible = is_recorded(result, "map")
        top = row(self._parts.figure, self._table.model, sizing_mode="stretch_width")
        self.figure = column(top, *maps, sizing_mode="stretch_width")
        self._filter()
        names = filter(None, [*result["owner_name"].values[:_MOST_ROWS], *self._parts.owners])
        controls = [
            self._dropdown("owner", "Owner", {"all owners": ""} | {name: name for name in names}),
            self._dropdown("change", "Change", {"all": ""} | {each: each for each in CHANGES[1:]}),
            self._button("Zoom to selection", self._zoom, "With nothing selected, show all"),
        ]
        self._assemble([controls], self.figure)
        self._wire()

    def _wire(self) -> None:
        self._react(["owner", "change"], self._filter)
        self._react("selection", self._show_selection)
        self._parts.figure.on_event(Tap, self._guarded(self._part_tapped))
        self._table.source.selected.on_change("indices", self._guarded(self._rows_picked))
        for plot in self._maps.plots:
            plot.figure.on_event(Tap, self._guarded(functools.partial(self._block_tapped, plot)))
        for model, name in self._maps.viewport:
            model.on_change(name, self._guarded(lambda attr, old, new: self._maps.refresh()))

    def _filter(self) -> None:
        result, change = self.result, self.result["resource_change"].values
        shown = change == self.change if self.change else change != "unchanged"
        if self.owner:
            shown &= (result["owner_name"].values == self.owner)[result["resource_owner"].values]
        self._maps.show(shown)
        self._show_legend(self._maps.legend() if is_recorded(result, "map") else [])
        self._biggest = np.flatnonzero(shown)[:_MOST_ROWS]
        listing = f"{counted(shown.sum(), 'change')}, biggest first"
        listing += f"; the table lists {_MOST_ROWS}." if shown.sum() > _MOST_ROWS else "."
        self._note.text = f"{listing} {result.attrs.get('simulated', '')}".strip()
        self._listed: Integers | None = None
        self._show_selection()

    def _show_selection(self) -> None:
        ids = np.intersect1d(self.selection, self.result["resource"].values).astype(np.int64)
        self._maps.select(ids.tolist())
        if self._listed is None or not np.isin(ids[:_MOST_ROWS], self._listed).all():
            unlisted = np.setdiff1d(ids, self._biggest)[:_MOST_ROWS]
            self._listed = np.concatenate([unlisted, self._biggest])
            self._table.show(change_rows(self.result, self._listed))
        self._picked = np.flatnonzero(np.isin(self._listed, ids)).tolist()
        if set(self._picked) != set(self._table.source.selected.indices):
            self._table.source.selected.indices = self._picked

    def _rows_picked(self, attr: str, old: Any, new: Any) -> None:
        if self._listed is not None and set(new) != set(self._picked):
            self.selection = self._listed[[at for at in new if at < len(self._listed)]].tolist()

    def _part_tapped(self, tap: Any) -> None:
        owners = dict(enumerate(self._parts.owners))
        owner = "" if tap.y is None else owners.get(round(tap.y), "")
        self.owner = "" if owner == self.owner else owner

    def _block_tapped(self, plot: HeapMapPlot, tap: Any) -> None:
        if tap.x is not None and tap.y is not None:
            block = plot.block_at(tap.x, tap.y)
            self.selection = plot.layout.resource[[] if block is None else [block]].tolist()

    def _zoom(self) -> None:
        self._maps.zoom_to(self.selection)
