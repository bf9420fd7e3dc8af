"""A sweep as curves, with the best point and the knee of each."""

from typing import Any

import ipywidgets
import traitlets
import xarray as xr

from dx12lab._errors import InputError, check_choice
from dx12lab.model.notices import remarks
from dx12lab.plots.sweep_plot import SweepPlot
from dx12lab.sweeps import reading, verdict
from dx12lab.widgets.base import View
from dx12lab.widgets.controls import set_visible, styled

_POINT_TEXTS = ("error", "point_verdict", "point_simulated")


class SweepView(View):
    """One figure of a sweep along one option, with a line for each value of a second.

    Args:
        result: From `sweep`.
        y: The figure to plot; by default, the most telling one.
        x: The option along the axis; by default, the first.

    Traits: `y`, `x`, `compare` (the option with a line for each value, or ""), and `selection`,
    the coordinates of one point, as `result.sel(view.selection)` takes them. A click selects a
    point. The sentence is about its line, and options that are not plotted are held at it.
    `result` is the sweep.

    >>> result = dx12lab.sweep(dx12lab.stream, dx12lab.example("plane"), over={"latency": [1, 4]})
    >>> view = dx12lab.SweepView(result)
    >>> view.selection = {"latency": 4}
    >>> view.note
    'At ...latency... 4...'
    >>> view.close()
    """

    y = traitlets.Unicode()
    x = traitlets.Unicode()
    compare = traitlets.Unicode()
    selection = traitlets.Dict()

    def __init__(self, result: xr.Dataset, *, y: str | None = None, x: str | None = None) -> None:
        options, figures = _checked(result)
        y, x = figures[0] if y is None else y, options[0] if x is None else x
        check_choice("figure", y, figures)
        check_choice("option", x, options)
        self.result, self._options, self._figures = result, options, figures
        self._plot = SweepPlot()
        self.figure = self._plot.figure
        compare = next((name for name in options if name != x), "")
        selection = self._coordinates(reading.telling_point(result, y))
        super().__init__(y=y, x=x, compare=compare, selection=selection)

    def _controls(self) -> list[list[Any]]:
        options = self._options
        named = [(verdict.figure_in_words(self.result, name), name) for name in self._figures]
        controls = [self._dropdown("y", "Plot", named, "340px")]
        if len(options) > 1:
            lines = [("(one line)", ""), *_labelled(options)]
            controls += [self._dropdown("x", "against", _labelled(options))]
            controls += [self._dropdown("compare", "for each", lines)]
        self._holders = {name: self._holder(name) for name in options}
        return [[*controls, *self._holders.values()]]

    def _connect(self) -> None:
        self._on_traits(["y", "x", "compare", "selection"], self._show)
        self._on_tap(self.figure, self._tapped)

    def _holder(self, option: str) -> Any:
        """A choice of the value at which an option is held while it is not plotted."""
        values = self.result[option]
        labels = [(verdict.label(values, at), at) for at in range(values.size)]
        control = ipywidgets.Dropdown(options=labels, value=self._point()[option])
        styled(control, option).description = verdict.in_words(option)
        hold = self._guarded(lambda change: self._select({option: change.new}))
        control.observe(hold, "value")
        return control

    def _point(self) -> dict[str, int]:
        """The selection as positions."""
        point = {}
        for name in self._options:
            tried = self.result[name].values.tolist()
            if self.selection.get(name) not in tried:
                raise InputError(f"The selection needs {name} to be one of {tried}")
            point[name] = tried.index(self.selection[name])
        return point

    def _coordinates(self, positions: dict[str, int]) -> dict[str, Any]:
        return {name: self.result[name].values.tolist()[at] for name, at in positions.items()}

    def _select(self, positions: dict[str, int]) -> None:
        self.selection = self.selection | self._coordinates(positions)

    def _show(self) -> None:
        result, point = self.result, self._point()
        self._compared = "" if self.compare == self.x else self.compare
        self._plot.show(result, self.y, self.x, self._compared, point)
        self._set_verdict(verdict.curve_verdict(result, self.y, self.x, point))
        self._legend.show(self._plot.legend)
        for name, control in self._holders.items():
            control.value = point[name]
            set_visible(control, name != self.x)
        at = result.isel(point)
        texts = {name: at[name].item() for name in _POINT_TEXTS if name in at}
        outcome = texts["error"] or texts.get("point_verdict")
        note = f"At {verdict.settings(result, point)}: {outcome}" if outcome else ""
        if texts.get("point_simulated"):
            result = result.assign_attrs(simulated=texts["point_simulated"])
        others = remarks(result, f"{self.verdict} {note}")
        self._set_note(note, verdict.failure_sentence(result), *others)

    def _tapped(self, tap: Any) -> None:
        line, position = self._plot.nearest(tap.x, tap.y)
        self._select({self.x: position} | ({self._compared: line} if self._compared else {}))


def _labelled(names: list[str]) -> list[tuple[str, str]]:
    return [(verdict.in_words(name), name) for name in names]


def _checked(result: Any) -> tuple[list[str], list[str]]:
    """Its options and figures."""
    is_sweep = isinstance(result, xr.Dataset) and result.attrs.get("dx12lab_kind") == "sweep"
    if not is_sweep or "error" not in result or not (result["error"].ndim and result["error"].size):
        raise InputError(
            "SweepView needs the result of dx12lab.sweep, with at least one option left in it"
        )
    # An oracle's figure is drawn beside the one that it bounds, and is never ranked.
    figures = [name for name in reading.figures_of(result) if not name.startswith("oracle_")]
    if not figures:
        raise InputError("This sweep has no numbers to plot")
    return reading.options_of(result), figures
