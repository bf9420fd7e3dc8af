"""A defragmentation, one step at a time."""

from typing import Any

import ipywidgets
import numpy as np
import traitlets
import xarray as xr
from bokeh.layouts import column

from dx12lab._errors import InputError, check_choice
from dx12lab._units import Size
from dx12lab.defrag.defragment import STRATEGIES, defragment, pinned_resources, with_places
from dx12lab.defrag.steps import Steps
from dx12lab.defrag.verdict import TITLES, is_approximate
from dx12lab.heaps.moments import describe_event
from dx12lab.heaps.snapshot import Moment, find_event, snapshot
from dx12lab.model.checking import checked_capture
from dx12lab.model.notices import remarks
from dx12lab.plots.data_table import Column, RowTable
from dx12lab.plots.defrag import STRATEGY_COLOURS, CostPlot, MovesPlot
from dx12lab.plots.heap_map import MOST_ARROWS
from dx12lab.plots.map_columns import search
from dx12lab.plots.theme import INK, LegendEntry
from dx12lab.widgets.base import View
from dx12lab.widgets.controls import Ids, Legend, Paragraph, flow, set_visible, styled

_TITLES = {"recorded": "As recorded", **TITLES}
_OPTIONS = ("max_bytes_per_pass", "max_moves_per_pass", "target_bytes", "pool", "pinned")
_COLUMNS = (
    Column("strategy", "Strategy", width=170),
    *(Column(name, name.capitalize(), "bytes") for name in ("released", "copied", "peak")),
    *(Column(name, name.capitalize(), "number", 70) for name in ("moves", "passes")),
)


class DefragStepper(View):
    """Steps through each pass: allocate, copy, update descriptors, release.

    Click an allocation to pin it, or to unpin it; the plan is made again. In a box for a size, a
    bare 32 becomes 32 MiB.

    Args:
        capture: Any Capture. One that holds moves, as a log or a result of
            `defragment` does, can be played as it is, with the strategy "recorded".
        strategy: As for `defragment`; by default "recorded" if there are moves, else "compact".
        at: The state to plan from; by default the one before the first move, else "peak".
        compare: Also run the other strategies, and show their curves and figures.
        target_bytes, max_bytes_per_pass, max_moves_per_pass, pinned, pool: As for `defragment`.

    Traits: `step`, `strategy`, `compare`, `target_bytes`, `max_bytes_per_pass`,
    `max_moves_per_pass`, `pool` ("" is all), `event` (the moment to plan from), `search`, and
    `pinned` and `selection`, which are lists of resource ids.

    >>> view = dx12lab.DefragStepper(dx12lab.example("fragmented"), max_moves_per_pass=4)
    >>> view.step = 2  # the copies of the first pass
    >>> view.close()
    """

    step = traitlets.CInt(0)
    strategy = traitlets.Enum(tuple(_TITLES), "compact")
    compare = traitlets.Bool(False)
    target_bytes = traitlets.Any()
    max_bytes_per_pass = traitlets.Any()
    max_moves_per_pass = traitlets.Any()
    pool = traitlets.Unicode()
    pinned = Ids()
    event = traitlets.CInt(0)
    search = traitlets.Unicode()
    selection = Ids()

    def __init__(
        self,
        capture: xr.Dataset,
        *,
        strategy: str | None = None,
        at: Moment | None = None,
        compare: bool = False,
        target_bytes: Size | None = None,
        max_bytes_per_pass: Size | None = None,
        max_moves_per_pass: int | None = None,
        pinned: Any = None,
        pool: str | None = None,
    ) -> None:
        self._capture = capture = with_places(checked_capture(capture))
        self._recorded = _recorded_steps(capture)
        self._strategies = [*self._recorded, *STRATEGIES]
        strategy = strategy or self._strategies[0]
        check_choice("strategy", strategy, self._strategies)
        if at is None:
            at = int(self._recorded["recorded"].event[0]) if self._recorded else "peak"
        event = find_event(capture, at)
        is_pinned = pinned_resources(capture, capture, pinned) & ~capture["resource_pinned"].values
        options = {
            "event": event,
            "max_bytes_per_pass": max_bytes_per_pass,
            "max_moves_per_pass": max_moves_per_pass,
            "target_bytes": target_bytes,
            "pinned": capture["resource"].values[is_pinned].tolist(),
            "pool": pool or "",
        }
        self._runs: dict[str, Steps] = {}
        self._planned_with: dict[str, Any] = {}
        self._steps = self._run(
            strategy, options
        )  # bad options are refused before there is a widget
        self._map, self._cost = MovesPlot(), CostPlot()
        self._table = RowTable("defrag_table", _COLUMNS, rows=len(self._strategies))
        self.figure = self._map.figure
        self._now, self._cost_legend = Paragraph("min-height: 2.8em"), Legend()
        self._now.add_class("dx12lab-sentence")
        super().__init__(strategy=strategy, compare=bool(compare), **options)

    @property
    def plan(self) -> xr.Dataset:
        """The Capture on show: a result of `defragment`, or the one with the recorded moves."""
        self._require_current()
        return self._steps.capture

    @traitlets.validate("step")
    def _within_the_plan(self, proposal: Any) -> int:
        return min(max(proposal["value"], 0), len(self._steps) - 1)

    def _controls(self) -> list[list[Any]]:
        explicit = self._capture["heap_kind"].values == "explicit"
        names = dict.fromkeys([*self._capture["heap_pool"].values[explicit], self.pool])
        pools = self._dropdown("pool", "Pool", {"all": ""} | {name: name for name in names if name})
        set_visible(pools, len(pools.options) > 2)
        self._player_controls = [
            self._button("Back", lambda: self._go(-1), "The step before"),
            self._button("Next", lambda: self._go(1), "The step after"),
            *self._player("step", "Step", 0, 0, interval=900),
        ]
        self._unpin = self._button("Unpin all", lambda: self.set_trait("pinned", []))
        self._boxes = [
            self._size_box("max_bytes_per_pass", "Bytes a pass", "no limit"),
            self._moves_box(),
            self._size_box("target_bytes", "Release", "the most"),
        ]
        # A plan takes a while, so it is made only when the handle is let go.
        last, self._moment = self._capture.sizes["event"] - 1, styled(Paragraph(), "moment")
        slider = ipywidgets.IntSlider(
            max=last, description="Plan from", readout=False, continuous_update=False
        )
        self._moment_slider = self._bind("event", slider, "320px")
        set_visible(when := flow(slider, self._moment), last)
        return [
            [
                self._dropdown("strategy", "Strategy", {_TITLES[s]: s for s in self._strategies}),
                *self._boxes,
                pools,
                self._checkbox("compare", "Compare all"),
            ],
            [self._search_box(), when],
            [*self._player_controls, self._unpin],
            [self._now],
        ]

    def _body(self) -> list[Any]:
        below = column(self._cost.figure, self._table.model, sizing_mode="stretch_width")
        return [self.figure, self._cost_legend, below]

    def _moves_box(self) -> Any:
        def parsed(text: str) -> int | str | None:
            text = text.strip()
            return int(text) if text.isdecimal() and len(text) < 20 else text or None

        box = ipywidgets.Text(
            description="Moves a pass", placeholder="no limit", continuous_update=False
        )
        conversions = (lambda value: "" if value is None else str(value), parsed)
        return self._bind("max_moves_per_pass", box, "172px", via=conversions)

    def _connect(self) -> None:
        self._on_traits([*_OPTIONS, "event", "strategy", "compare"], self._show)
        self._on_traits("step", self._show_step)
        self._on_traits("search", self._find, self._show_step)
        self._on_traits("selection", lambda: self._ring(reveal=True))
        self._on_tap(self.figure, self._tapped)
        self._on_plot_change(self._table.picks, self._row_picked)
        self._on_plot_change(self._map.viewport, self._view_moved)

    def _run(self, strategy: str, options: dict[str, Any] | None = None) -> Steps:
        if strategy in self._recorded:
            return self._recorded[strategy]
        given = options or {name: getattr(self, name) for name in ("event", *_OPTIONS)}
        if given != self._planned_with:
            self._runs, self._planned_with = {}, given
        if strategy not in self._runs:
            options = given | {"strategy": strategy, "pool": given["pool"] or None}
            state = snapshot(self._capture, options.pop("event"))
            elsewhen = np.setdiff1d(self._capture["resource"], state["resource"])
            options["pinned"] = np.setdiff1d(np.array(given["pinned"], np.int64), elsewhen)
            self._runs[strategy] = Steps(defragment(state, **options), options["pool"])
        return self._runs[strategy]

    def _show(self) -> None:
        set_visible(self._unpin, self.pinned)
        shown = self._strategies if self.compare else [self.strategy]
        for control in (*self._boxes, self._moment_slider):
            control.disabled = shown == ["recorded"]
        try:
            self._moment.text = describe_event(self._capture, find_event(self._capture, self.event))
            with self._working("Defragmenting"):
                runs = {strategy: self._run(strategy) for strategy in shown}
        except InputError:
            self._allow_steps(False)
            raise
        self._allow_steps(True)
        steps, is_new = runs[self.strategy], runs[self.strategy] is not self._steps
        self._steps = steps
        plan, first, last = steps.capture, steps.event[0], steps.event[-1]
        self._heaps = (plan["heap_start"].values <= last) & (first < plan["heap_stop"].values)
        is_explicit = plan["heap_kind"].values == "explicit"
        self._has_committed = (plan["heap_kind"].values[self._heaps] == "committed").any()
        self._heaps &= is_explicit
        if self.pool:
            self._heaps &= plan["heap_pool"].values == self.pool
        is_planned = plan.attrs.get("made_by") == "defragment"
        self._set_verdict((plan if is_planned else steps.moves).attrs["verdict"])
        self._remarks = remarks(plan, self._verdict.text)
        self._find()
        if is_new:
            self.step = 0
        self._player_controls[-1].max = len(steps) - 1
        self._show_step()
        self._legend.show(self._map.legend_of(steps))
        self._show_costs(runs)

    def _allow_steps(self, has_plan: bool) -> None:
        """Without a plan for these settings, the one before must not play."""
        self._has_plan = has_plan
        *buttons, player, slider = self._player_controls
        for control in (*buttons, slider):
            control.disabled = not has_plan
        player.layout.visibility = None if has_plan else "hidden"
        if not has_plan:
            self._now.text = ""

    def _find(self) -> None:
        self._found = search(self._steps.capture, self.search)

    def _show_costs(self, runs: dict[str, Steps]) -> None:
        shown = list(runs)
        bound = _lower_bound(self._steps)
        self._cost.show(runs, self.strategy, bound)
        entries = [LegendEntry(_TITLES[each], STRATEGY_COLOURS[each], "line") for each in shown]
        if bound is not None:
            entries.append(LegendEntry("lower bound", INK, "dashed"))
        self._cost_legend.show(entries)
        self._table.model.visible = self.compare
        figures = [_figures(_TITLES[strategy], steps) for strategy, steps in runs.items()]
        self._table.show({each.field: [row[each.field] for row in figures] for each in _COLUMNS})
        self._table.selected = [shown.index(self.strategy)]

    def _show_step(self) -> None:
        if self._has_plan:
            self._map.show_step(self._steps, self.step, self._heaps, self._found)
            self._ring()
            self._cost.mark(self._steps, self.step)
            self._now.text = self._steps.sentence(self.step)
            self._write_note()

    def _ring(self, *, reveal: bool = False) -> None:
        if self.selection or reveal:
            self._map.select(self._map.layout.blocks_of(self.selection), reveal=reveal)

    def _write_note(self) -> None:
        notes = [] if self.strategy == "recorded" else ["Click an allocation to pin or unpin it."]
        if left_out := self._map.arrows_left_out:
            total = left_out + MOST_ARROWS
            notes.append(f"Of {total:,} moves in view, the {MOST_ARROWS} largest have arrows.")
        if self._has_committed:
            notes.append("Committed resources never move: they are in the totals, not on the map.")
        self._set_note(*notes, *self._remarks)

    def _go(self, by: int) -> None:
        self.step += by

    def _tapped(self, tap: Any) -> None:
        self.selection = self._map.resources_at(tap.x, tap.y)
        if self.strategy != "recorded":
            self.pinned = sorted(set(self.pinned) ^ set(self.selection))

    def _row_picked(self) -> None:
        if self.compare and len(rows := self._table.selected) == 1:
            self.strategy = self._strategies[rows[0]]

    def _view_moved(self) -> None:
        self._map.refresh()
        self._write_note()


def _recorded_steps(capture: xr.Dataset) -> dict[str, Steps]:
    """What seems to have moved between two dumps is a guess, and is not played."""
    has_moves = (capture["placement_source"].values >= 0).any()
    return {"recorded": Steps(capture)} if has_moves and not capture.attrs.get("sampled") else {}


def _lower_bound(steps: Steps) -> int | None:
    plan = steps.capture
    if plan.attrs.get("made_by") != "defragment":
        return None
    rows = plan["segment_kind"].values == steps.memory
    return int(plan["segment_lower_bound_bytes"].values[rows].sum())


def _figures(title: str, steps: Steps) -> dict[str, Any]:
    return {
        "strategy": f"{title} (approximate)" if is_approximate(steps.capture) else title,
        "released": max(steps.heap_bytes[0] - steps.heap_bytes[-1], 0),
        "copied": steps.copied_bytes[-1],
        "peak": steps.heap_bytes.max(),
        "moves": np.count_nonzero(steps.is_counted),
        "passes": len(np.unique(steps.pass_of_move[steps.is_counted])),
    }
