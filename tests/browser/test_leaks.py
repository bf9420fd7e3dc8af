import pytest

SETUP = """
import gc, pathlib, tempfile, ipywidgets
from bokeh.model import Model
from tests.widgets.test_closing import WIDGETS

stage, folder = ipywidgets.VBox(), pathlib.Path(tempfile.mkdtemp(dir="."))
gc.freeze()  # what earlier tests left would take seconds to count

def replace(name):
    for old in stage.children:
        stage.children = []
        old.close()
    stage.children = [WIDGETS[name](folder)]

def alive():
    gc.collect()
    return sum(isinstance(each, Model | ipywidgets.Widget) for each in gc.get_objects())

replace("HeapMap")
stage
"""
DOCUMENTS = (
    "[...__dx12labBokeh.values()][0].then((each) => each.require('document').documents.length)"
)


@pytest.mark.slow
def test_a_hundred_widgets_leave_nothing_in_python_or_the_browser(lab):
    lab.show(SETUP)
    tools = lab.context.new_cdp_session(lab.page)

    def open_each(names):
        for name in [*names, "HeapMap"]:
            lab.js("[...plots(), ...audits()].forEach((host) => (host.dataset.old = true))")
            lab.python(run=f"replace({name!r})")
            lab.wait("[...plots(), ...audits()].every((host) => !host.dataset.old)")
            lab.wait_for_plots()

    def nodes():
        lab.page.wait_for_timeout(1000)
        for _ in range(3):  # each frees what the finalisers of the one before let go of
            tools.send("HeapProfiler.collectGarbage")
        return tools.send("Memory.getDOMCounters")["nodes"]

    kinds = lab.python("list(WIDGETS)")
    open_each(kinds)  # whatever is made once and for all
    objects, elements = lab.python("alive()"), nodes()
    open_each((2 * kinds + 100 * ["HeapMap"])[:100])  # every kind twice, then a quick one
    assert (lab.python("alive()"), lab.js(DOCUMENTS)) == (objects, 1)
    assert nodes() - elements < 30  # where each widget has hundreds
