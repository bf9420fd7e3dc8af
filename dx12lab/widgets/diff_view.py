"""Before and after, with the biggest changes first."""

import functools
from typing import Any

import numpy as np
import traitlets
import xarray as xr
from bokeh.layouts import column

from dx12lab._errors import InputError
from dx12lab._units import counted
from dx12lab.heaps.cutoffs import growth_notes
from dx12lab.heaps.diff.diff import diff_moments
from dx12lab.heaps.diff.result import CHANGES, is_growth_known
from dx12lab.heaps.names import Owners, Patterns
from dx12lab.heaps.owners import Grouping
from dx12lab.heaps.snapshot import Moment
from dx12lab.model.notices import remarks
from dx12lab.model.rows import Integers, is_list, is_recorded
from dx12lab.plots.data_table import MOST_ROWS, Column, RowTable, Shortlist, cut_short
from dx12lab.plots.diff import DiffMaps, PartsPlot
from dx12lab.plots.heap_map import HeapMapPlot
from dx12lab.plots.map_columns import matching_names
from dx12lab.reports.growth_text import change_rows, comparison_rows
from dx12lab.widgets.base import View
from dx12lab.widgets.controls import Ids

_COLUMNS = (
    Column("name", "Resource", width=260),
    Column("change", "Change", width=70),
    Column("growth", "Growth", "change", 80),
    Column("before", "Before", width=200),
    Column("after", "After", width=200),
    Column("matched_by", "Matched by", width=85),
)
_MOMENTS = (
    Column("moment", "Compared (the first is shown below)", width=300),
    Column("segment_name", "Segment", width=80),
    Column("heap_bytes_before", "Heaps before", "bytes"),
    Column("heap_bytes_after", "Heaps after", "bytes"),
    Column("heap_growth", "Growth", "change"),
    Column("placed_growth", "In allocations", "change"),
)


class DiffView(View):
    """Why the heaps grew, a table of the changes, and both heap maps with the changes coloured.

    Click a bar to list one owner, and a row or an allocation to find a resource on both maps.

    Args:
        before, after: Two Captures, or two snapshots of one. Histories open at the worst of
            the moments that `diff` compares. Or a result of `diff`, alone.
        at: Moments of your own for the two, such as `("menu", "last")`.
        owners, group_by, skip: As for `summary`.

    Traits: the filters `search`, `owner` and `change` ("" shows all), and `selection`, a list of
    ids in the resource table of `result`, which is the Dataset of `diff`.

    >>> view = dx12lab.DiffView(dx12lab.example("build_before"), dx12lab.example("build_after"))
    >>> view.owner = "Decals"
    >>> view.note
    '40 changes, biggest first...'
    >>> view.close()
    """

    search = traitlets.Unicode()
    owner = traitlets.Unicode()
    change = traitlets.Enum(("", *CHANGES[1:]), "")
    selection = Ids()

    def __init__(
        self,
        before: xr.Dataset,
        after: xr.Dataset | None = None,
        *,
        at: tuple[Moment | None, Moment | None] = (None, None),
        owners: Owners | None = None,
        group_by: str = "auto",
        skip: Patterns = (),
    ) -> None:
        if not isinstance(at, tuple | list) or len(at) != 2:
            raise InputError(f"at cannot be {at!r}", remedy='Give two moments: ("menu", "last").')
        grouping = Grouping(owners, group_by, skip)
        if after is not None:
            result = diff_moments(before, after, at, grouping=grouping)
        elif getattr(result := before, "attrs", {}).get("dx12lab_kind") != "diff":
            raise InputError("A diff has two sides", remedy="Give two Captures, or their `diff`.")
        elif tuple(at) != (None, None) or owners or group_by != "auto" or skip:
            raise InputError("A finished diff takes no options", remedy="Give both Captures.")
        self.result = result
        self._table = Shortlist("diff_table", _COLUMNS, functools.partial(change_rows, result))
        self._maps = DiffMaps(result)
        self._parts = PartsPlot(result)
        maps = [plot.figure for plot in self._maps.plots]
        for model in (*maps, self._table.model):
            model.visible = is_recorded(result, "map")
        maps = [] if is_list(result) else maps
        top = [*_moments_table(result), self._parts.figure, self._table.model]
        self.figure = column(*top, *maps, sizing_mode="stretch_width")
        super().__init__()

    def _controls(self) -> list[list[Any]]:
        names = filter(None, [*self.result["owner_name"].values[:MOST_ROWS], *self._parts.owners])
        changes = [each for each in CHANGES[1:] if f"owner_{each}" in self.result]
        controls = [
            self._search_box(),
            self._dropdown("owner", "Owner", {"all owners": ""} | {name: name for name in names}),
            self._dropdown("change", "Change", {"all": ""} | {each: each for each in changes}),
            self._button("Zoom to selection", self._zoom, "With nothing selected, show all"),
        ]
        return [controls[:-1] if is_list(self.result) else controls]

    def _body(self) -> list[Any]:
        return [self.figure, self._stack]

    def _connect(self) -> None:
        self._on_traits(["search", "owner", "change"], self._show)
        self._on_traits("selection", self._show_selection)
        self._on_tap(self._parts.figure, self._part_tapped)
        for plot in self._maps.plots:
            self._on_tap(plot.figure, functools.partial(self._map_tapped, plot))
        self._on_plot_change(self._table.picks, self._rows_picked)
        self._on_plot_change(self._maps.viewport, self._maps.refresh)

    def _show(self) -> None:
        result, change = self.result, self.result["resource_change"].values
        shown = change == self.change if self.change else change != "unchanged"
        if self.owner:
            shown &= result["resource_owner_name"].values == self.owner
        if self.search.strip():
            old, new = (result[f"resource_{field}"].values for field in ("name_before", "name"))
            shown &= matching_names(new, self.search) | matching_names(old, self.search)
        self._maps.show(shown, ring_small=bool(self.search.strip()))
        has_map = is_recorded(result, "map") and not is_list(result)
        self._legend.show(self._maps.legend() if has_map else [])
        selected = self._selected()
        self._maps.select(selected.tolist())
        self._table.list_items(np.flatnonzero(shown), selected)
        order = ", biggest first" if is_growth_known(result) else ""
        listing = f"{counted(shown.sum(), 'change')}{order}{cut_short(shown.sum())}."
        self._set_verdict(result.attrs["verdict"])
        self._set_note(listing, *growth_notes(result), *remarks(result))

    def _selected(self) -> Integers:
        return np.intersect1d(self.selection, self.result["resource"].values).astype(np.int64)

    def _show_selection(self) -> None:
        selected = self._selected()
        self._maps.select(selected.tolist())
        self._table.select(selected)
        if "resource_callstack" in self.result:
            self._show_stack(self.result["resource_callstack"].values[selected])

    def _rows_picked(self) -> None:
        if (ids := self._table.picked_by_hand()) is not None:
            self.selection = ids.tolist()

    def _part_tapped(self, tap: Any) -> None:
        owner = dict(enumerate(self._parts.owners)).get(round(tap.y), "")
        self.owner = "" if owner == self.owner else owner

    def _map_tapped(self, plot: HeapMapPlot, tap: Any) -> None:
        self.selection = plot.resources_at(tap.x, tap.y)

    def _zoom(self) -> None:
        self._maps.zoom_to(self._selected().tolist())


def _moments_table(result: xr.Dataset) -> list[Any]:
    """Where histories were compared; nothing for two single states."""
    rows = comparison_rows(result)[:MOST_ROWS]
    if not len(rows):
        return []
    moments = RowTable("diff_moments", _MOMENTS, rows=4)
    moments.show({column.field: rows[column.field] for column in _MOMENTS})
    moments.fit(len(rows))
    moments.model.update(selectable=False, sortable=False)
    return [moments.model]
