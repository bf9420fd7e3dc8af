"""`PlayView`: whether defragmenting during play is worth it, and at what pace."""

from functools import partial
from typing import Any

import traitlets
import xarray as xr
from bokeh.layouts import column, row

from dx12lab._errors import InputError, check_choice
from dx12lab._units import Size, format_bytes
from dx12lab.defrag.play_clock import MOST_FRAMES_IN_FLIGHT, STRATEGIES
from dx12lab.defrag.replay import replay
from dx12lab.model.arguments import check_size, check_whole, optional
from dx12lab.model.notices import remarks
from dx12lab.plots.look_ahead import LookAhead
from dx12lab.plots.play import FootprintPlot, PacePlot
from dx12lab.sweeps.pace import LIMIT, LIMITS, pace_curve
from dx12lab.widgets.base import View
from dx12lab.widgets.controls import Paragraph

Settings = tuple[int | None, str, int]  # the limit of a pass, the strategy, the frames in flight


class PlayView(View):
    """Video memory with and without defragmentation during play, and what more copying buys.

    The lower plots have a point for each limit of a pass from 1 to 256 MiB, and for none. Click
    one to take it. The knee is that of the mean, since a peak moves by whole heaps and by chance.

    Args:
        capture: A log or a requests CSV, with frames and lifetimes.
        strategy: "compact", "fast", "balanced" or "full": `replay`'s `defragment`.
        max_bytes_per_pass, frames_in_flight, options: As for `replay`, such as `budget`.

    Traits: `strategy`, `max_bytes_per_pass` and `frames_in_flight`.

    >>> view = dx12lab.PlayView(dx12lab.example("open_world"))
    >>> view.max_bytes_per_pass = "4 MiB"
    >>> bool(view.result["peak_video_bytes"] < view.result["baseline_peak_video_bytes"])
    True
    >>> view.close()
    """

    strategy = traitlets.Enum(STRATEGIES, "compact")
    max_bytes_per_pass = traitlets.Any()
    frames_in_flight = traitlets.CInt(2, min=0, max=MOST_FRAMES_IN_FLIGHT)

    def __init__(
        self,
        capture: xr.Dataset,
        *,
        strategy: str = "compact",
        max_bytes_per_pass: Size | None = "16 MiB",
        frames_in_flight: int = 2,
        **options: Any,
    ) -> None:
        if "defragment" in options:
            raise InputError("PlayView has no defragment=", remedy="Here it is called strategy=.")
        check_choice("strategy", strategy, STRATEGIES)
        limit = optional(check_size, LIMIT, max_bytes_per_pass, 1)
        waits = check_whole("frames_in_flight", frames_in_flight, 0, MOST_FRAMES_IN_FLIGHT)
        self._capture, self._options, self._swept = capture, options, dict[str, Any]()
        self._result = self._replay((limit, strategy, waits))
        self._ahead = LookAhead[Settings, xr.Dataset]()
        self._footprint, self._paces = FootprintPlot(), [PacePlot("peak"), PacePlot("mean")]
        paces = row(*(each.figure for each in self._paces), sizing_mode="stretch_width")
        self.figure = column(self._footprint.figure, paces, sizing_mode="stretch_width")
        self._advice = Paragraph()
        super().__init__(strategy=strategy, max_bytes_per_pass=limit, frames_in_flight=waits)

    @property
    def result(self) -> xr.Dataset:
        """The replay on show, a Capture."""
        self._require_current()
        return self._result

    @property
    def curve(self) -> xr.Dataset:
        """The `sweep` over the limits, whose verdict gives the knee or says why there is none."""
        self._require_current()
        return self._curve

    @traitlets.validate(LIMIT)
    def _as_bytes(self, proposal: Any) -> int | None:
        return optional(check_size, LIMIT, proposal.value, 1)

    def _controls(self) -> list[list[Any]]:
        limit = self._slider(LIMIT, "Limit of a pass", filter(None, LIMITS), format_bytes, "none")
        waits = self._slider("frames_in_flight", "Frames in flight", range(5), str)
        waits.continuous_update = False  # each value takes a whole sweep
        limit.layout.width = waits.layout.width = "300px"
        return [[self._dropdown("strategy", "Strategy", STRATEGIES), limit, waits]]

    def _body(self) -> list[Any]:
        return [self.figure, self._advice]

    def _connect(self) -> None:
        self._on_traits(["strategy", LIMIT, "frames_in_flight"], self._replay_again, self._show)
        self.observe(self._look_ahead, LIMIT)
        for plot in self._paces:
            self._on_tap(plot.figure, partial(self._tapped, plot))

    @property
    def _policy(self) -> dict[str, Any]:
        return {"defragment": self.strategy, "frames_in_flight": self.frames_in_flight}

    def _replay(self, settings: Settings) -> xr.Dataset:
        names = LIMIT, "defragment", "frames_in_flight"
        chosen: dict[str, Any] = dict(zip(names, settings, strict=True))
        return replay(self._capture, **chosen, **self._options)

    def _look_ahead(self, change: Any) -> None:
        if change.old in LIMITS and change.new in LIMITS:
            at = 2 * LIMITS.index(change.new) - LIMITS.index(change.old)
            if 0 <= at < len(LIMITS):
                settings = LIMITS[at], self.strategy, self.frames_in_flight
                self._ahead.prepare(settings, self._replay)

    def _replay_again(self) -> None:
        with self._working("Replaying"):
            settings = self.max_bytes_per_pass, self.strategy, self.frames_in_flight
            self._result = self._ahead.get(settings, self._replay)

    def _show(self) -> None:
        if self._swept != self._policy:
            with self._working(f"Trying {len(LIMITS)} limits"):
                self._curve = pace_curve(self._capture, **self._policy, **self._options)
            self._swept = self._policy
        self._footprint.show(self._result)
        for plot in self._paces:
            plot.show(self._curve, self._result)
        plots: list[Any] = [self._footprint, *self._paces]
        self._legend.show(entry for plot in plots for entry in plot.legend)
        self._set_verdict(self._result.attrs["verdict"])
        self._advice.text = self._curve.attrs["verdict"]
        self._set_note(*remarks(self._result))

    def _tapped(self, plot: PacePlot, tap: Any) -> None:
        self.max_bytes_per_pass = LIMITS[plot.nearest(tap.x, tap.y)]
