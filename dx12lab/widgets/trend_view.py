"""Each owner across builds, as a chart and a table."""

from typing import Any

import numpy as np
import pandas as pd
import traitlets
import xarray as xr
from bokeh.layouts import column as stacked

from dx12lab._errors import check_choice
from dx12lab.heaps.trend import trend
from dx12lab.heaps.trend_result import HEAPS, TOTAL
from dx12lab.model.notices import remarks
from dx12lab.model.rows import column
from dx12lab.model.validation import kind_of
from dx12lab.plots import theme
from dx12lab.plots.data_table import MOST_ROWS, Column, Shortlist, cut_short
from dx12lab.plots.trend import TrendPlot
from dx12lab.reports.trend_text import figures_of, telling_owners
from dx12lab.widgets.base import View

_COLUMNS = (
    Column("name", "Owner", width=220),
    Column("before", "Build before", "bytes"),
    Column("bytes", "This build", "bytes"),
    Column("growth", "Change", "change"),
    Column("total", "Since the first", "change"),
    Column("rise", "Rises", width=300),
)
_TOTALS = "(totals)"


class TrendView(View):
    """A line for each owner, and a table of one build. Click the chart to choose the build.

    Args:
        builds: A result of `trend`, or whatever that takes.

    Traits: `build`, the label of the build in the table, and `owner`, the one line to draw:
    "" draws those that rose and the largest, and "(totals)" the heaps and all allocations.
    `result` is the Dataset of `trend`.

    >>> view = dx12lab.TrendView([dx12lab.example("build_before"), dx12lab.example("build_after")])
    >>> view.owner = "Shadows"
    >>> view.verdict
    'Shadows jumped by 144 MiB in build_after.jsonl.gz, from 48 MiB to 192 MiB...'
    >>> view.close()
    """

    build = traitlets.Unicode()
    owner = traitlets.Unicode()

    def __init__(self, builds: Any) -> None:
        self.result: xr.Dataset = builds if kind_of(builds) == "trend" else trend(builds)
        self._figures, self._owners = figures_of(self.result), telling_owners(self.result)
        self._labels = column(self.result, "build").tolist()
        self._plot = TrendPlot(self.result)
        self._table = Shortlist("trend_table", _COLUMNS, lambda at: dict(self._rows.iloc[at]))
        self._cursor = theme.add_cursor(self._plot.figure)
        self._listed = [
            *self._owners[: MOST_ROWS - 2],
            TOTAL,
            HEAPS,
            *self._owners[MOST_ROWS - 2 :],
        ]
        self._table.fit(len(self._listed))
        self.figure = stacked(self._plot.figure, self._table.model, sizing_mode="stretch_width")
        jumps = column(self.result, "rise_build")[column(self.result, "rise_kind") == "jump"]
        super().__init__(build=jumps[0] if len(jumps) else self._labels[-1])

    def _controls(self) -> list[list[Any]]:
        choices = {"risen and largest": "", _TOTALS: _TOTALS}
        choices |= {name: name for name in self._listed}
        return [
            [
                self._dropdown("owner", "Owner", choices),
                self._dropdown("build", "Build", self._labels),
            ]
        ]

    def _connect(self) -> None:
        self._on_traits("owner", self._show_lines, self._show_build)
        self._on_traits("build", self._show_build)
        self._on_tap(self._plot.figure, self._tapped)
        self._on_plot_change(self._table.picks, self._row_picked)

    def _show(self) -> None:
        self._set_verdict(self.result.attrs["verdict"])
        self._show_lines()
        self._show_build()

    def _show_lines(self) -> None:
        check_choice("owner", self.owner, ["", _TOTALS, *self._figures])
        names = [self.owner] if self.owner else self._owners[: len(theme.PALETTE)]
        self._plot.show(self._figures, names if names and names != [_TOTALS] else [HEAPS, TOTAL])
        self._legend.show(self._plot.legend)

    def _show_build(self) -> None:
        check_choice("build", self.build, self._labels)
        result, at = self.result, self._labels.index(self.build)
        record, status = (column(result, f"build_{field}") for field in ("record", "status"))
        alike = [n for n in range(at) if record[n] == record[at] and status[n] == "complete"]
        known = self._figures[self._listed].where(lambda sizes: sizes >= 0)
        now = known.iloc[at]
        first, before = (known.iloc[alike[end]] if alike else now * float("nan") for end in (0, -1))
        rises = dict.fromkeys(self._listed, "")
        for name, kind, build in zip(
            *(column(result, f"rise_{field}") for field in ("name", "kind", "build")), strict=True
        ):
            rises[name] = ", ".join(filter(None, [rises.get(name), f"{kind} in {build}"]))
        rows = {"before": before, "bytes": now, "growth": now - before, "total": now - first}
        names = {"name": self._listed, "rise": [rises[name] for name in self._listed]}
        self._rows = pd.DataFrame({name: np.asarray(each) for name, each in rows.items()} | names)
        chosen = np.flatnonzero(self._rows["name"] == self.owner)
        self._table.list_items(np.arange(len(self._listed)), chosen)
        self._cursor.location = at
        beside = f", beside {self._labels[alike[-1]]}" if alike else ""
        own = column(result, "build_note")[at]
        own = "" if own in " ".join([self.verdict, *remarks(result)]) else own
        self._set_note(
            f"The table is of {self.build}{beside}{cut_short(len(self._listed))}.",
            own,
            result.attrs["measure"],
            *remarks(result),
        )

    def _tapped(self, tap: Any) -> None:
        self.build = self._labels[min(max(round(tap.x), 0), len(self._labels) - 1)]

    def _row_picked(self) -> None:
        if (rows := self._table.picked_by_hand()) is not None and len(rows):
            self.owner = self._listed[rows[0]]
