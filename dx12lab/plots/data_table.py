"""A sortable table that follows the page's theme and keeps names as text."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bokeh.models import (
    ColumnDataSource,
    CustomJS,
    CustomJSCompare,
    DataTable,
    HTMLTemplateFormatter,
    InlineStyleSheet,
    TableColumn,
)

from dx12lab._units import NOT_RECORDED, format_bytes
from dx12lab.model.rows import Integers

MOST_ROWS = 300  # text is slow on its way to a browser
_ROW_HEIGHT = 28  # two lines, for a narrow page
_NARROW_TABLE, _NARROW_COLUMN = 660, 88  # in pixels; the column fits "+1,234.5 MiB"
_CSS = """
:host { color: var(--jp-ui-font-color1, #222); font: 12px var(--jp-ui-font-family, sans-serif); }
.slick-row, .slick-row.odd, .slick-row.even { background: transparent; cursor: pointer; }
.slick-row:hover { background: #8882 !important; }
.slick-cell { border: none; border-bottom: 1px solid #8883; align-content: center; }
.slick-cell, .slick-header-column { white-space: normal !important; line-height: 12px !important; }
.slick-cell span {
  display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 2; overflow: hidden;
  overflow-wrap: anywhere; line-height: 13px;
}
.slick-cell { padding-top: 0; padding-bottom: 0; height: 26px !important; }
.slick-cell.selected { background: #ff2d9533 !important; }
.slick-cell.active { border: none; outline: none; }
.slick-header-column, .slick-header-column:hover, .slick-header-column-sorted {
  background: #8882 !important; color: inherit; font-weight: 600; font-style: normal;
  border-right: 1px solid #8883; height: 24px !important; align-content: center;
  padding-top: 2px !important; padding-bottom: 2px !important;
}
.slick-header-columns, .slick-header { background: none; border-color: #8883; }
.right { text-align: right; padding-right: 4px; font-variant-numeric: tabular-nums; }
"""
# BokehJS redraws a table only if the number of its rows has changed.
_REDRAW = """
const rows = cb_obj.get_length()
if ((view.drawnRows ?? rows) === rows) view.change.emit()
view.drawnRows = rows
"""
# BokehJS keeps the order to itself, but asks for a comparison at each click on a heading.
_TELL_ORDER = """
const [table] = [tables].flat() // CustomJSCompare wraps its arguments in a list
table.telling ??= Promise.resolve().then(() => {
  const order = JSON.stringify(table.sort_columns.map((each) =>
    ({field: (each.sortCol ?? each).field, sortAsc: each.sortAsc}))) // sortCol is from Bokeh 3.10
  if (order !== (table.told ?? "[]")) table.source.tags = [(table.told = order)]
  table.telling = null
})
"""
_COMPARE = "return typeof x === 'string' ? x.localeCompare(y) : Math.sign(x - y) || 0"


class Column(NamedTuple):
    """`shows` is "text", "number", "bytes", or "change" for bytes with a sign."""

    field: str
    title: str
    shows: str = "text"
    width: int = 100


class RowTable:
    """`model` goes in a layout."""

    def __init__(self, name: str, columns: Sequence[Column], *, rows: int = 8) -> None:
        self._columns, self._most_in_view = columns, rows
        self._shown: Any = None
        self.source = ColumnDataSource(name=f"{name}_rows")
        self.show({column.field: [] for column in columns})
        self.model = DataTable(
            name=name,
            source=self.source,
            columns=[_table_column(column) for column in _narrowed(columns)],
            index_position=None,
            reorderable=False,
            row_height=_ROW_HEIGHT,
            sizing_mode="stretch_width",
            stylesheets=[InlineStyleSheet(css=_CSS)],
        )
        #: The property that changes when a person clicks a row.
        self.picks = [(self.source.selected, "indices")]
        self.fit(rows)
        redraw = CustomJS(args={"view": self.model.view}, code=_REDRAW)
        self.source.js_on_change("data", redraw)

    @property
    def selected(self) -> list[int]:
        return list(self.source.selected.indices)

    @selected.setter
    def selected(self, rows: list[int]) -> None:
        if set(rows) != set(self.selected):
            self.source.selected.indices = rows

    def fit(self, rows: int) -> None:
        """Be no taller than this many rows need."""
        self.model.height = _ROW_HEIGHT * (1 + min(max(rows, 1), self._most_in_view)) + 2

    def show(self, rows: Mapping[str, Any]) -> None:
        """Replace the rows, with about `MOST_ROWS` at most."""
        data: dict[str, Any] = {}
        for column in self._columns:
            values = np.asarray(rows[column.field], object if column.shows == "text" else float)
            data[column.field] = values.tolist() if column.shows == "text" else values
            if column.shows != "text":  # sorted as numbers, and shown as words
                data[f"{column.field}_shown"] = [_cell(v, column.shows) for v in values.tolist()]
        # Redrawing a table takes longer than painting a map.
        cells = [each for each in data.values() if isinstance(each, list)]
        figures = [each.tobytes() for each in data.values() if not isinstance(each, list)]
        if (cells, figures) != self._shown:
            self.source.data, self._shown = data, (cells, figures)


class Shortlist(RowTable):
    """The first of many items, below any selected ones that are not among them.

    Items are integers, and `rows_of` gives their rows. A click on a heading sorts all of them.
    """

    def __init__(
        self,
        name: str,
        columns: Sequence[Column],
        rows_of: Callable[[Integers], Mapping[str, Any]],
        *,
        rows: int = 8,
    ) -> None:
        super().__init__(name, columns, rows=rows)
        self._rows_of = rows_of
        self._items = self._first = self._listed = self._selected = np.zeros(0, np.int64)
        self._sizes: Integers | None = None
        self._picked: list[int] = []
        table = {"tables": self.model}
        sorter = CustomJSCompare(args=table, code=_TELL_ORDER + _COMPARE)
        for column in self.model.columns:
            column.sorter = sorter
        # A table of one row has nothing to compare, and tells its order when it gets more.
        self.source.js_on_change("data", CustomJS(args=table, code=_TELL_ORDER))
        self.source.on_change("tags", self._sorted)

    def list_items(
        self, items: Integers, selected: Integers, *, sizes: Integers | None = None
    ) -> None:
        """Until a person sorts them, they are in the order given, or largest first by `sizes`."""
        self._items, self._sizes = items, sizes
        self._first = items[self._leading()]
        self._list(selected)

    def select(self, selected: Integers) -> None:
        """The rows stay where they are, unless one has to be added."""
        if np.isin(selected[:MOST_ROWS], self._listed).all():
            self._pick(selected)
        else:
            self._list(selected)

    def picked_by_hand(self) -> Integers | None:
        """The items of the selected rows, if a person has changed them."""
        rows = self.selected
        if set(rows) == set(self._picked):
            return None
        return self._listed[[at for at in rows if at < len(self._listed)]]

    def _sorted(self, attr: str, old: Any, new: Any) -> None:
        if len(self._items) > MOST_ROWS:
            self.list_items(self._items, self._selected, sizes=self._sizes)

    def _leading(self) -> Integers:
        """The positions of the items that get a row."""
        count, sizes = len(self._items), self._sizes
        order = json.loads(self.source.tags[0]) if self.source.tags and count > MOST_ROWS else []
        if not order:
            return np.arange(min(count, MOST_ROWS)) if sizes is None else _largest(sizes)
        rows, keys = self._rows_of(self._items), pd.DataFrame()
        for field in (each["field"] for each in order):
            is_text = any(each.field == field and each.shows == "text" for each in self._columns)
            values = pd.Series(np.asarray(rows[field], object if is_text else float))
            keys[field] = values.astype(str).str.casefold() if is_text else values
        keys[""] = 0 if sizes is None else -sizes
        ascends = [each["sortAsc"] for each in order] + [True]
        return keys.sort_values(list(keys), ascending=ascends).index.to_numpy()[:MOST_ROWS]

    def _list(self, selected: Integers) -> None:
        unlisted = selected[~np.isin(selected, self._first)][:MOST_ROWS]
        self._listed = np.concatenate([unlisted, self._first])
        self.show(self._rows_of(self._listed))
        self._pick(selected)

    def _pick(self, selected: Integers) -> None:
        self._selected = selected
        self.selected = self._picked = np.flatnonzero(np.isin(self._listed, selected)).tolist()


def cut_short(count: int) -> str:
    """A clause to follow the count of a `Shortlist`'s items."""
    clause = f"; the table lists the first {MOST_ROWS}, and a click on a heading sorts them all"
    return clause if count > MOST_ROWS else ""


def shown(value: Any, shows: str) -> str:
    """A cell of a `Column`."""
    if shows == "text":
        return str(value)
    if pd.isna(value):
        return NOT_RECORDED
    return f"{value:,.12g}" if shows == "number" else format_bytes(value, signed=shows == "change")


_cell = lru_cache(8 * MOST_ROWS)(shown)  # most rows outlast a step of a slider


def _largest(sizes: Integers) -> Integers:
    """The positions of the `MOST_ROWS` largest, in order, without sorting the rest."""
    chosen = np.arange(len(sizes))
    if len(sizes) > MOST_ROWS:
        chosen = np.flatnonzero(sizes >= np.partition(sizes, -MOST_ROWS)[-MOST_ROWS])
    return chosen[np.argsort(-sizes[chosen], kind="stable")[:MOST_ROWS]]


def _narrowed(columns: Sequence[Column]) -> list[Column]:
    """Widths are shares of the table. Wide text gives way, so that figures fit a narrow page."""
    least = np.array([min(each.width, _NARROW_COLUMN) for each in columns])
    least[[each.shows in ("bytes", "change") for each in columns]] = _NARROW_COLUMN
    spare = (np.array([each.width for each in columns]) - least).clip(0)
    widths = least + spare * np.clip((_NARROW_TABLE - least.sum()) / max(spare.sum(), 1), 0.3, 1)
    return [each._replace(width=int(width)) for each, width in zip(columns, widths, strict=True)]


def _table_column(column: Column) -> TableColumn:
    # "<%-" escapes; the default template does not.
    template = '<span title="<%- value %>"><%- value %></span>'
    if column.shows != "text":
        template = f'<div class="right"><%- {column.field}_shown %></div>'
    return TableColumn(
        field=column.field,
        title=column.title,
        width=column.width,
        formatter=HTMLTemplateFormatter(template=template),
        default_sort="ascending" if column.shows == "text" else "descending",
    )
