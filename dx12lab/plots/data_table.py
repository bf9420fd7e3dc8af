"""A sortable table that follows the page's theme and keeps names as text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from bokeh.models import (
    ColumnDataSource,
    CustomJS,
    DataTable,
    HTMLTemplateFormatter,
    InlineStyleSheet,
    TableColumn,
)

from dx12lab._units import format_bytes

_ROW_HEIGHT = 24
_CSS = """
:host { color: var(--jp-ui-font-color1, #222); font: 12px var(--jp-ui-font-family, sans-serif); }
.slick-row, .slick-row.odd, .slick-row.even { background: transparent; cursor: pointer; }
.slick-row:hover { background: #8882 !important; }
.slick-cell { border: none; border-bottom: 1px solid #8883; line-height: 21px; }
.slick-cell.selected { background: #ff2d9533 !important; }
.slick-cell.active { border: none; outline: none; }
.slick-header-column, .slick-header-column:hover, .slick-header-column-sorted {
  background: #8882 !important; color: inherit; font-weight: 600; font-style: normal;
  border-right: 1px solid #8883;
}
.slick-header-columns, .slick-header { background: none; border-color: #8883; }
.right { text-align: right; padding-right: 12px; font-variant-numeric: tabular-nums; }
"""


class Column(NamedTuple):
    """`shows` is "text", "number", "bytes", or "change" for bytes with a sign."""

    field: str
    title: str
    shows: str = "text"
    width: int = 100


class RowTable:
    """`model` goes in a layout; `source.selected.indices` are the rows that are selected."""

    def __init__(self, name: str, columns: Sequence[Column], *, rows: int = 8) -> None:
        self._columns = columns
        self.source = ColumnDataSource(name=f"{name}_rows")
        self.show({column.field: [] for column in columns})
        self.model = DataTable(
            name=name,
            source=self.source,
            columns=[_table_column(column) for column in columns],
            index_position=None,
            reorderable=False,
            row_height=_ROW_HEIGHT,
            height=_ROW_HEIGHT * (rows + 1) + 4,
            sizing_mode="stretch_width",
            stylesheets=[InlineStyleSheet(css=_CSS)],
        )
        # BokehJS redraws a table only if the number of its rows has changed.
        redraw = CustomJS(args={"view": self.model.view}, code="view.change.emit()")
        self.source.js_on_change("data", redraw)

    def show(self, rows: Mapping[str, Any]) -> None:
        """Replace the rows. Send a few hundred at most: text is slow on its way to a browser."""
        data: dict[str, Any] = {}
        for column in self._columns:
            values = np.asarray(rows[column.field], object if column.shows == "text" else float)
            data[column.field] = values.tolist() if column.shows == "text" else values
            if column.shows != "text":  # sorted as numbers, and shown as words
                data[f"{column.field}_shown"] = [shown(v, column.shows) for v in values.tolist()]
        self.source.data = data


def shown(value: float, shows: str) -> str:
    if shows == "number":
        return f"{value:,.12g}"
    return format_bytes(value, signed=shows == "change")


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
