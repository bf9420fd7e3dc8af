import pytest

SETUP = """
import gc, ipywidgets, dx12lab
from bokeh.model import Model
from tests.captures import crowded

stage = ipywidgets.VBox()

def replace():
    for old in stage.children:
        stage.children = []
        old.close()
    stage.children = [dx12lab.HeapMap(crowded(4, 200))]

def alive():
    gc.collect()
    return sum(isinstance(each, Model | ipywidgets.Widget) for each in gc.get_objects())

replace()
stage
"""
DOCUMENTS = (
    "[...__dx12labBokeh.values()][0].then((each) => each.require('document').documents.length)"
)


@pytest.mark.slow
def test_a_hundred_widgets_leave_nothing_in_python_and_no_plots_in_the_browser(lab):
    lab.show(SETUP)
    lab.js("(window.closed_plots = []).length")
    before = lab.python("alive()")
    for _ in range(100):
        lab.js("closed_plots.push(new WeakRef(view('heap_map'))), (plots()[0].dataset.old = true)")
        lab.python(run="replace()")
        lab.wait("!plots()[0].dataset.old")
        lab.wait_for_plots()
    lab.context.new_cdp_session(lab.page).send("HeapProfiler.collectGarbage")
    assert (lab.python("alive()"), lab.js(DOCUMENTS)) == (before, 1)
    # V8's hidden classes hold on to a few, however many there were.
    assert lab.js("closed_plots.filter((each) => each.deref()).length") < 10
