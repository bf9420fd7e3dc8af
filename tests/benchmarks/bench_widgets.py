"""From a key press or a turn of the wheel to the paint that shows it, in JupyterLab."""

import statistics
import tempfile

from tests.benchmarks.harness import Result
from tests.browser.driver import Notebook, chromium, jupyterlab
from tests.support import MIB

ROUNDS = 3  # one round is out by 15% as the machine's speed drifts
BASELINE = """
import ipywidgets, numpy as np, traitlets
from dx12lab.plots.theme import new_figure
from dx12lab.widgets.base import View

class Rectangles(View):
    step = traitlets.Int()

    def __init__(self):
        self.figure = new_figure("rectangles", height=500, x_range=(0, 1), y_range=(0, 1))
        self.source = self.figure.quad([0], [0], [0], [0], line_color=None).data_source
        super().__init__()

    def _controls(self):
        return [[self._bind("step", ipywidgets.IntSlider())]]

    def _connect(self):
        self._on_traits("step", self._show)

    def _show(self):
        x, y = np.random.default_rng(self.step).random((2, 1000))
        self.source.data = {"left": x, "right": x + 0.02, "top": y, "bottom": y + 0.02}

Rectangles()
"""
# The widget, and the trait whose slider is stepped.
SLIDERS = {
    "HeapMap(example('level_loads'), at=1400)": "event",  # while a level loads
    "Icicle(example('level_loads'), at=1400)": "event",
    "HistoryView(example('level_loads'))": "event",
    "AliasingView(frames_of_aliasing())": "frame",
    "DefragStepper(example('dump'), max_moves_per_pass=8)": "step",
    "Workbench(example('level_loads'), at=1400, tab='Heap map')": "event",
    "PlayView(example('open_world'), max_bytes_per_pass='1 MiB')": "max-bytes-per-pass",
    "LodExplorer(tilt=30)": "tilt",
    "FeedbackExplorer()": "frame",
    "StreamingExplorer(example('town'), pool_bytes='32 MiB', frame=20)": "frame",
}
PRELUDE = """
import io
from dx12lab import *
from dx12lab.examples import bundled
from tests.captures import crowded

def frames_of_aliasing():
    lines = (bundled("datasets") / "deferred_frame.jsonl").read_bytes().splitlines(keepends=True)
    uses = [line for line in lines[1:] if b'"placed"' not in line and b'"heap"' not in line]
    return load(io.BytesIO(b"".join(lines + uses * 30)))
"""
# Each plot notes when it has repainted after a change from the kernel, each picture when it has
# loaded, and each table, icicle or sentence when it is laid out. The figure is the last of those
# times, once the page has been still for a while. A step that changes nothing does not count.
MEASURE = """async (act) => {
  const start = performance.now()
  let painted = null
  const stop = new AbortController()
  const slots = plots().flatMap((host) => {
    return [...host.bokeh.views.all_views()].filter((each) => each.repainted).map((plot) => {
      let patches = host.dataset.patches
      const slot = () => {
        if (host.dataset.patches === patches) return // as when Bokeh paints again after a zoom
        patches = host.dataset.patches
        plot.canvas_view.primary.ctx.getImageData(0, 0, 1, 1)
        painted = performance.now()
      }
      plot.repainted.connect(slot)
      return () => plot.repainted.disconnect(slot)
    })
  })
  const loaded = () => (painted = performance.now())
  document.addEventListener("load", loaded, {capture: true, signal: stop.signal})
  const laidOut = () => loaded(document.body.offsetTop)
  const rows = new MutationObserver(() => requestAnimationFrame(laidOut))
  const parts = ".dx12lab-icicle .area, .dx12lab-view .widget-html-content"
  const tables = plots().flatMap((host) => [...host.bokeh.views.all_views()])
    .filter((each) => each.updateLayout).map((table) => table.grid.getCanvasNode())
  for (const area of [...tables, ...document.querySelectorAll(parts)]) {
    rows.observe(area, {childList: true})
  }
  new Function(act)()
  while (performance.now() < (painted === null ? start + 3000 : painted + 400)) {
    await new Promise((resume) => setTimeout(resume, 20))
  }
  stop.abort()
  rows.disconnect()
  slots.forEach((disconnect) => disconnect())
  return painted && (painted - start) / 1000
}"""


def median_of(notebook, actions):
    times = [notebook.page.evaluate(MEASURE, each) for each in actions][2:]
    painted = [each for each in times if each]
    assert 2 * len(painted) > len(times), "Most steps painted nothing"
    return statistics.median(painted)


def slider_step(notebook, code, trait):
    notebook.show(code)
    handle = f"document.querySelector('.dx12lab-{trait} .noUi-handle')"
    press = f"{handle}.dispatchEvent(new KeyboardEvent('keydown', {{key: 'ArrowRight'}}))"
    return median_of(notebook, [press] * 14)


def zoom_step(notebook):
    notebook.show("HeapMap(crowded(50, 1_000_000))")
    x, y = notebook.point("heap_map", 20 * MIB, 20)
    wheel = "new WheelEvent('wheel', {{deltaY: {}, clientX: {}, clientY: {}, bubbles: true}})"
    turn = "view('heap_map').canvas_view.events_el.dispatchEvent({})"
    return median_of(notebook, [turn.format(wheel.format(-120, x, y))] * 14)


def one_round(notebook):
    sliders = {BASELINE: "step"} | SLIDERS
    return [*(slider_step(notebook, *each) for each in sliders.items()), zoom_step(notebook)]


def run():
    with tempfile.TemporaryDirectory() as home, chromium() as browser, jupyterlab(home) as server:
        notebook = Notebook(browser, server, height=1800)
        notebook.python(run=PRELUDE)
        rounds = [one_round(notebook) for _ in range(ROUNDS)]
        notebook.close()
    baseline, *steps, zoom = map(statistics.median, zip(*rounds, strict=True))
    beside = "s", baseline, "the bridge with 1,000 rectangles"
    for (code, trait), step in zip(SLIDERS.items(), steps, strict=True):
        yield Result(f"A step of `{code.partition('(')[0]}.{trait}`", step, *beside, 2.5, 1.5)
    yield Result("Zooming a map of a million allocations", zoom, *beside, 2.5, 1.5)
