"""A result of `diff` as a chart of its parts, and as two heap maps."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._units import format_bytes
from dx12lab.heaps.diff.result import CHANGES, SIDES
from dx12lab.model.capture_schema import build_capture
from dx12lab.model.rows import Integers, Mask, is_list, positions
from dx12lab.plots import theme
from dx12lab.plots.bars import BarPlot
from dx12lab.plots.heap_map import HeapMapPlot
from dx12lab.plots.map_columns import Colouring
from dx12lab.plots.map_layout import MapLayout
from dx12lab.plots.theme import BOX, LegendEntry, fitted

_MOST_BARS, _BAR_PIXELS = 10, 19
_CHANGE_COLOURS = {
    "unchanged": theme.FADED,
    "added": theme.RED,
    "removed": theme.GREEN,
    "resized": theme.ORANGE,
    "remapped": theme.YELLOW,
    "renamed": theme.PINK,
    "moved": f"{theme.SKY}66",
    "entered": theme.GREY,
    "left": theme.GREY,
}


def side_capture(result: xr.Dataset, side: str) -> xr.Dataset:
    """Enough of a Capture to draw: event 0 is before, and 1 after. It has the ids of `result`.

    Names and addresses are those of `side`. It has every heap, so that the sides' rows line up.
    """
    is_after = result["placement_side"].values == "after"
    fields = ("resource", "heap", "offset", "size")
    placed = {field: result[f"placement_{field}"].values for field in fields}
    change, names = result["heap_change"].values, result["resource_name"].values
    heap = {
        field: result[f"heap_{field}"].values
        for field in ("name", "size", "kind", "type", "pool", "key")
    }
    heap["segment"] = positions(result, "segment", result["heap_segment"])
    heap |= {"start": change == "created", "stop": 2 - (change == "freed")}
    tables = {
        "segment": {field: result[f"segment_{field}"].values for field in ("name", "kind")},
        "heap": heap | {"address": result[f"heap_address_{side}"].values},
        "resource": {
            "name": result["resource_name_before"].values if side == "before" else names,
            "kind": result["resource_kind"].values,
        },
        "placement": placed | {"start": is_after, "stop": 1 + is_after},
    }
    return build_capture(tables, events=2, attrs={"lineage": ""})


def side_titles(result: xr.Dataset) -> list[str]:
    return [f"{side.capitalize()}: {result.attrs.get(side, '')}".rstrip(": ") for side in SIDES]


def change_colours(result: xr.Dataset) -> tuple[Integers, list[LegendEntry]]:
    """For each resource, a position in the legend."""
    codes = pd.Index(CHANGES).get_indexer(result["resource_change"].values)
    # Moves are pale beside other changes, and strong if they are all there is.
    only_moves = np.isin(codes, (0, CHANGES.index("moved"))).all()
    colours = _CHANGE_COLOURS | ({"moved": theme.BLUE} if only_moves else {})
    return codes, [LegendEntry(change, colours[change]) for change in CHANGES]


class _SideMap(HeapMapPlot):
    def sees(self, box: dict[str, Any]) -> bool:
        """Whether any of these boxes is in view."""
        view = self.window()
        is_seen = (box["right"] > view.left) & (box["left"] < view.right)
        return bool((is_seen & (box["bottom"] > view.top) & (box["top"] < view.bottom)).any())

    def look_at_all(self, boxes: list[dict[str, Any]], *, may_zoom_in: bool) -> None:
        left, right, top, bottom = (np.concatenate([box[side] for box in boxes]) for side in BOX)
        x, y, view = (left.min(), right.max()), (top.min(), bottom.max()), self.window()
        width = max(1.1 * (x[1] - x[0]), 3 * (right - left).max(), 16)
        rows = max(y[1] - y[0] + 2, self.figure.y_range.min_interval)
        if not may_zoom_in:
            width, rows = max(width, view.right - view.left), max(rows, view.bottom - view.top)
        self._look_at(sum(x) / 2, sum(y) / 2, width, rows)


class DiffMaps:
    """Before and after, on the same axes."""

    def __init__(self, result: xr.Dataset) -> None:
        self._codes, self._legend = change_colours(result)
        self._layouts = [
            MapLayout(side_capture(result, side), event, sort_by="source", keep_rows=True)
            for event, side in enumerate(SIDES)
        ]
        self._layouts[0].width = self._layouts[1].width = max(each.width for each in self._layouts)
        old, new = side_titles(result)
        before = _SideMap("diff_before", title=old, most_height=330)
        self.plots = [before, _SideMap("diff_after", title=new, most_height=330, axes_of=before)]
        before.figure.xaxis.axis_label = None
        #: The properties that change when a person pans, zooms or resizes.
        self.viewport = [*before.viewport, (self.plots[1].figure, "inner_width")]

    def show(self, highlighted: Mask, *, ring_small: bool = False) -> None:
        """Colour these resources by what happened to them, and fade the rest."""
        # The side with more rows goes last, and so sets the shared ranges.
        for plot, layout in sorted(
            zip(self.plots, self._layouts, strict=True), key=lambda p: p[1].rows
        ):
            owner = layout.capture["placement_resource"].values
            colours = Colouring(self._codes[owner], self._legend)
            plot.show(layout, colours, highlighted=highlighted[owner], ring_small=ring_small)
        for name in ("frame_height", "min_border_left", "min_border_right"):
            most = max(getattr(plot.figure, name) for plot in self.plots)
            for plot in self.plots:
                setattr(plot.figure, name, most)
        self.refresh()

    def legend(self) -> list[LegendEntry]:
        entries = dict.fromkeys(entry for plot in self.plots for entry in plot.legend())
        colours = [entry for entry in self._legend if entry in entries]
        return colours + [entry for entry in entries if entry not in colours]

    def refresh(self) -> None:
        for plot in self.plots:
            plot.refresh()

    def select(self, ids: list[int]) -> None:
        """Ring these resources, and move the view as far as it takes to see rings on both maps."""
        for plot in self.plots:
            plot.select(plot.layout.blocks_of(ids))
        if not all(map(self.plots[0].sees, boxes := self._boxes(ids))):
            self.plots[0].look_at_all(boxes, may_zoom_in=False)
        self.refresh()

    def zoom_to(self, ids: list[int]) -> None:
        """To where these resources were and where they end up; with none, show all."""
        if boxes := self._boxes(ids):
            self.plots[0].look_at_all(boxes, may_zoom_in=True)
        else:
            self.plots[0].zoom_to(np.zeros(0, np.int64))
        self.refresh()

    def _boxes(self, ids: list[int]) -> list[dict[str, Any]]:
        """For each side that has any of these resources."""
        boxes = [layout.boxes(layout.blocks_of(ids)) for layout in self._layouts]
        return [box for box in boxes if len(box["left"])]


class PartsPlot:
    """Bars that sum to each segment's growth. `owners` has the owner of each, or ""."""

    def __init__(self, result: xr.Dataset) -> None:
        parts = _with_the_rest_as_one(result)
        segments = parts.groupby("segment", sort=False)["growth"].sum()
        where = {id_: f" in {name}" for id_, name in result["segment_name"].to_series().items()}
        labels = [fitted(name, 32) for name in parts["name"]]
        if len(segments) > 1:
            labels = [label + where[s] for label, s in zip(labels, parts["segment"], strict=True)]
        totals = ", ".join(
            format_bytes(growth, signed=True) + where[id_] * (len(where) > 1)
            for id_, growth in segments.items()
        )
        title = f"Growth of the {'resources' if is_list(result) else 'heaps'}: {totals}"
        bars = BarPlot("diff_parts", title, height=36 + _BAR_PIXELS * len(parts), max_width=720)
        is_owner, growth = parts["is_owner"].to_numpy(bool), parts["growth"].to_numpy()
        colours = np.where(is_owner, np.where(growth > 0, theme.RED, theme.GREEN), theme.GREY)
        bars.show(labels, growth, colours.tolist(), rows=1, signed=True)
        self.owners = np.where(is_owner, parts["name"], "").tolist()
        self.figure = bars.figure
        self.figure.visible = len(parts) > 0


def _with_the_rest_as_one(result: xr.Dataset) -> pd.DataFrame:
    """The largest parts, and after those of each segment, the sum of its others."""
    parts = pd.DataFrame({f: result[f"part_{f}"].values for f in ("name", "segment", "growth")})
    parts["is_owner"] = positions(result, "owner", result["part_owner"]) >= 0
    if len(parts) <= _MOST_BARS:
        return parts
    rank = parts["growth"].abs().rank(method="first", ascending=False)
    is_small, rows = rank > _MOST_BARS - parts["segment"].nunique(), []
    for segment, own in parts.groupby("segment", sort=False):
        rest = own[is_small[own.index]]
        if len(rest) > 1:
            total = (f"{len(rest):,} smaller parts", segment, rest["growth"].sum(), False)
            rows += [own.drop(rest.index), pd.DataFrame([total], columns=parts.columns)]
        else:
            rows.append(own)
    return pd.concat(rows)
