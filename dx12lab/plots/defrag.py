"""A defragmentation in pictures: moves on a heap map, and heap bytes against bytes copied."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from bokeh import models

from dx12lab._units import MIB
from dx12lab.defrag.steps import ALLOCATE, COPY, DESCRIPTORS, RELEASE, Steps
from dx12lab.model.rows import Integers, Mask, positions
from dx12lab.plots import theme
from dx12lab.plots.heap_map import HeapMapPlot, map_legend
from dx12lab.plots.map_columns import Colouring
from dx12lab.plots.map_layout import MapLayout
from dx12lab.plots.theme import INK, LegendEntry, in_bytes, new_figure

_MOST_CURVE_POINTS = 2000
_ROLES = {
    "stays": theme.GREY,
    "pinned, or cannot move": theme.WINE,
    "moves later": "#f3d38c",
    "source": theme.ORANGE,
    "allocated, still empty": "#0072b255",
    "copied here": theme.BLUE,
    "descriptors point here": theme.GREEN,
    "old copy, unused": "#e69f0055",
    "has moved": theme.SKY,
}
_LEGEND = [LegendEntry(*role) for role in _ROLES.items()]
_STAYS, _FIXED, _LATER, _SOURCE, _EMPTY, _COPIED, _ADOPTED, _UNUSED, _MOVED = range(len(_ROLES))
# The roles of the source and the destination of a move in each phase.
_PHASES = {
    ALLOCATE: (_SOURCE, _EMPTY),
    COPY: (_SOURCE, _COPIED),
    DESCRIPTORS: (_UNUSED, _ADOPTED),
    RELEASE: (_UNUSED, _ADOPTED),
}
STRATEGY_COLOURS = {
    "recorded": theme.SKY,
    "compact": theme.BLUE,
    "rebuild": theme.RED,
    "fast": theme.ORANGE,
    "balanced": theme.GREEN,
    "full": theme.PINK,
}


def roles(steps: Steps, step: int) -> Colouring:
    """What each placement is doing at one step."""
    capture, rows = steps.capture, steps.moves_in(step)
    resource = positions(capture, "resource", capture["placement_resource"])
    is_fixed = capture["resource_pinned"].values.copy()
    if "obstacle" in capture.dims:
        is_fixed[positions(capture, "resource", capture["obstacle_resource"])] = True
    codes = np.where(is_fixed[resource], _FIXED, _STAYS)
    codes[steps.destination], codes[steps.source[: rows.start]] = _MOVED, _UNUSED
    codes[steps.source[rows.stop :]] = _LATER
    if steps.phase[step] in _PHASES:
        codes[steps.source[rows]], codes[steps.destination[rows]] = _PHASES[steps.phase[step]]
    return Colouring(codes, _LEGEND)


class MovesPlot(HeapMapPlot):
    """A heap map of one step, with arrows while its moves are being made."""

    def __init__(self) -> None:
        super().__init__("defrag_map", most_height=480)

    def show_step(
        self, steps: Steps, step: int, heaps: Mask | None, found: Mask | None = None
    ) -> None:
        """`heaps` get a row, whether or not they exist now. Placements not `found` are faded."""
        layout = MapLayout(steps.capture, int(steps.event[step]), heaps=heaps, keep_rows=True)
        is_moving = steps.phase[step] in (ALLOCATE, COPY)
        self.show(
            layout,
            roles(steps, step),
            highlighted=found,
            ring_small=found is not None,
            arrows=is_moving,
        )

    def legend_of(self, steps: Steps) -> list[LegendEntry]:
        """One for all steps, so that the map below it stays still."""
        capture = steps.capture
        codes = np.arange(len(_ROLES) if steps.passes else _FIXED + 1)
        is_kept = capture["heap_stop"].values[capture["heap_kind"].values == "explicit"]
        is_kept = is_kept > steps.event[-1]
        return map_legend(roles(steps, 0), codes, self.layout.padding, is_kept)


class CostPlot:
    """Heap bytes against bytes copied: flat while a pass copies, and falling when it releases."""

    def __init__(self) -> None:
        # Ranges that follow the data would repaint the whole plot whenever the mark moves.
        fixed: dict[str, Any] = {"x_range": (0, 1), "y_range": (0, 1)}
        self.figure = plot = new_figure(
            "defrag_cost", x_label="Bytes copied", y_label="Heap bytes", height=220, **fixed
        )
        for axis in (plot.xaxis[0], plot.yaxis[0]):
            in_bytes(axis)
        self._curves = models.ColumnDataSource(name="defrag_curves")
        self._bound = models.ColumnDataSource(name="defrag_bound")
        self._now = models.ColumnDataSource({"x": [], "y": []}, name="defrag_now")
        self.show({}, "", None)
        plot.hspan(y="y", source=self._bound, line_color=INK, line_dash="dashed")
        style = {"line_color": "colour", "line_width": "width", "line_alpha": 0.9}
        plot.multi_line("xs", "ys", source=self._curves, **style)
        mark = {"size": 11, "color": theme.SELECTED, "line_color": "white", "level": "overlay"}
        plot.scatter("x", "y", source=self._now, **mark)

    def show(self, runs: Mapping[str, Steps], chosen: str, bound: int | None) -> None:
        memory = runs[chosen].memory if runs else "unknown"
        label = "Heap bytes" if memory == "unknown" else f"Heaps in {memory} memory"
        self.figure.yaxis[0].axis_label = label
        order = sorted(runs, key=lambda strategy: strategy == chosen)
        points = [(runs[strategy], _thinned(runs[strategy])) for strategy in order]
        self._curves.data = {
            "xs": [steps.copied_bytes[at] * 1.0 for steps, at in points],
            "ys": [steps.heap_bytes[at] * 1.0 for steps, at in points],
            "colour": [STRATEGY_COLOURS[strategy] for strategy in order],
            "width": [3 if strategy == chosen else 1.5 for strategy in order],
        }
        self._bound.data = {"y": [] if bound is None else [float(bound)]}
        if runs:
            copied = max(int(steps.copied_bytes[-1]) for steps in runs.values()) or MIB
            held = np.concatenate([*(s.heap_bytes for s in runs.values()), self._bound.data["y"]])
            margin = 0.1 * (np.ptp(held) or held.max() or MIB)
            self.figure.x_range.update(start=-0.02 * copied, end=1.02 * copied)
            self.figure.y_range.update(start=held.min() - margin, end=held.max() + margin)

    def mark(self, steps: Steps, step: int) -> None:
        point = {"x": [float(steps.copied_bytes[step])], "y": [float(steps.heap_bytes[step])]}
        if point != dict(self._now.data):  # most steps neither copy nor release
            self._now.data = point


def _thinned(steps: Steps) -> Integers:
    """The corners of the curve; of very many, a sample with the peak and both ends."""
    change = np.flatnonzero(np.diff(steps.heap_bytes))
    corners = np.concatenate([change, change + 1])
    corners = corners[:: 1 + len(corners) // _MOST_CURVE_POINTS]
    return np.unique([0, *corners, steps.heap_bytes.argmax(), len(steps) - 1])
