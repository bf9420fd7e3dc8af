"""The tables of any Dataset, for what no picture shows."""

import html
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import traitlets
import xarray as xr

from dx12lab._units import NOT_RECORDED, counted, format_bytes
from dx12lab.model.rows import Mask, column
from dx12lab.model.tables import table, table_names, with_missing
from dx12lab.plots.map_columns import matching_names
from dx12lab.widgets.base import View
from dx12lab.widgets.controls import Ids

_MOST_ROWS = 200
_FIGURES = "(figures)"


class TablesView(View):
    """The first rows of one table. The search looks at names, in tables that have them."""

    table = traitlets.Unicode()
    search = traitlets.Unicode()
    selection = Ids()

    def __init__(self, data: xr.Dataset) -> None:
        self._data = data
        self._names = [name for name in table_names(data) if data.sizes[name]]
        if any(not each.dims for each in data.data_vars.values()) or not self._names:
            self._names.append(_FIGURES)
        self.figure = ipywidgets.HTML().add_class("dx12lab-rows")
        is_capture = data.attrs["dx12lab_kind"] == "capture" and "resource" in self._names
        super().__init__(table="resource" if is_capture else self._names[0])

    def _controls(self) -> list[list[Any]]:
        return [[self._search_box(), self._dropdown("table", "Table", self._names)]]

    def _connect(self) -> None:
        self._on_traits(["table", "search", "selection"], self._show)

    def _show(self) -> None:
        rows = self._figures() if self.table == _FIGURES else self._rows()
        titles = "".join(f"<th>{html.escape(title)}" for title in rows)
        body = "".join(
            "<tr>" + "".join(f"<td><div>{html.escape(cell)}</div>" for cell in row)
            for row in rows.to_numpy()
        )
        cells = f"<table><tr>{titles}{body}</table>"
        self.figure.value = f'<div class="mathjax_ignore tex2jax_ignore">{cells}</div>'

    def _figures(self) -> pd.DataFrame:
        self._set_note()
        rows = [
            (
                str(name),
                _cell(with_missing(each.variable)[0], each),
                each.attrs.get("description", ""),
            )
            for name, each in self._data.data_vars.items()
            if not each.dims
        ]
        return pd.DataFrame(rows, columns=["figure", "value", "meaning"])

    def _rows(self) -> pd.DataFrame:
        data, name = self._data, self.table
        found = np.flatnonzero(self._found())
        chosen = found[:0]
        if name == "resource":
            chosen = np.flatnonzero(np.isin(column(data, name), self.selection))
            found = np.concatenate([chosen, np.setdiff1d(found, chosen)])
        # Only the rows on show are spelled out, since a table may have millions.
        rows = table(data.isel({name: found[:_MOST_ROWS]}), name).dropna(axis=1, how="all")
        cells = {name: rows.index.map(str)}
        for field in rows:
            cells[field] = [_cell(each, data.get(f"{name}_{field}")) for each in rows[field]]
        rest = f", of which these are the first {_MOST_ROWS}" if len(found) > _MOST_ROWS else ""
        self._set_note(
            f"{counted(len(found), 'row')}{rest}.",
            "What is selected comes first." * bool(len(chosen)),
            "This table has no names to search." * (self._name is None and bool(self.search)),
            f'In Python, dx12lab.table(data, "{name}") has them all.',
        )
        shown = pd.DataFrame(cells)
        return shown if shown.empty else shown.loc[:, (shown != "").any()]

    @property
    def _name(self) -> str | None:
        return name if (name := f"{self.table}_name") in self._data else None

    def _found(self) -> Mask:
        if self._name is None:
            return np.ones(self._data.sizes[self.table], bool)
        return matching_names(column(self._data, self._name), self.search)


def _cell(value: Any, variable: xr.DataArray | None) -> str:
    if pd.isna(value):
        return NOT_RECORDED
    attrs = {} if variable is None else variable.attrs
    if attrs.get("units") == "bytes":
        return format_bytes(round(value), signed=bool(attrs.get("signed")))
    if variable is not None and variable.dtype == np.uint64:
        return f"{value:#x}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
