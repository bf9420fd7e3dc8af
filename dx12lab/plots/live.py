"""Fragmentation through time, measured at some of the events of a growing Capture."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import models

from dx12lab.heaps.fragmentation import fragmentation
from dx12lab.heaps.snapshot import snapshot
from dx12lab.plots import theme
from dx12lab.plots.time_axis import add_event_tools

LEGEND = theme.LegendEntry("fragmentation, where it was measured", theme.ORANGE, "line")
MOST_SAMPLES = 600
_FIGURES = ("fragmentation", "gap_bytes", "largest_hole")
_SAMPLES_OF_THE_PAST = 12


class FragmentationPlot:
    """Lies under a footprint, whose x range it shares."""

    def __init__(self, above: Any) -> None:
        self._samples: list[tuple[float, ...]] = []
        self._source = models.ColumnDataSource(name="live_fragmentation_samples")
        self.figure = plot = theme.new_figure(
            "live_fragmentation",
            height=80,
            x_range=above.x_range,
            y_range=models.Range1d(start=-0.05, end=1.05),
            min_border_left=above.min_border_left,
        )
        plot.yaxis.update(ticker=[0, 0.5, 1], formatter=models.NumeralTickFormatter(format="0%"))
        self.clear()
        marks = {"source": self._source, "color": LEGEND.colour}
        line = plot.line("event", "fragmentation", line_width=1.6, **marks)
        plot.scatter("event", "fragmentation", size=3, **marks)
        add_event_tools(plot)
        tooltips = [
            ("fragmentation", "@fragmentation{0%}"),
            ("free in gaps", "@gap_bytes{bytes}"),
            ("largest hole", "@largest_hole{bytes}"),
        ]
        theme.add_tooltips(plot, line, tooltips, mode="vline", limit=1)

    def clear(self) -> None:
        self._samples = []
        self._draw()

    def extend(self, capture: xr.Dataset, latest: xr.Dataset) -> None:
        """Add `latest`, the `fragmentation` of the last event, and a few before a long leap."""
        last = capture.sizes["event"] - 1
        step = last // _SAMPLES_OF_THE_PAST + 1
        known = int(self._samples[-1][0]) if self._samples else -1
        for event in range(known + step, last, step):
            self._add(event, fragmentation(snapshot(capture, event)))
        self._add(last, latest)
        if len(self._samples) > MOST_SAMPLES:  # keep the newest of each sliver of the history
            width = 2 * (last + 1) / MOST_SAMPLES
            self._samples = list({each[0] // width: each for each in self._samples}.values())
        self._draw()

    def _add(self, event: int, result: xr.Dataset) -> None:
        self._samples.append((event + 0.5, *(float(result[name]) for name in _FIGURES)))

    def _draw(self) -> None:
        columns = np.array(self._samples).reshape(-1, 1 + len(_FIGURES)).T.copy()
        self._source.data = dict(zip(("event", *_FIGURES), columns, strict=True))
