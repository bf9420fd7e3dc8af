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
def test_a_hundred_widgets_leave_nothing_in_python_or_the_browser(lab):
    devtools = lab.context.new_cdp_session(lab.page)

    def cycle(times):
        for _ in range(times):
            lab.js("(plots()[0].dataset.old = true)")
            lab.python(run="replace()")
            lab.wait("!plots()[0].dataset.old")
            lab.wait_for_plots()
        lab.page.wait_for_timeout(3000)
        devtools.send("HeapProfiler.collectGarbage")
        heap = devtools.send("Runtime.getHeapUsage")["usedSize"]
        return (
            lab.python("alive()"),
            lab.js(DOCUMENTS),
            devtools.send("Memory.getDOMCounters"),
            heap,
        )

    lab.show(SETUP)
    before, after = cycle(5), cycle(100)
    print(before, after)
    assert after[:2] == (before[0], 1)
    # One widget is hundreds of nodes, so anything kept for each would show as thousands.
    assert after[2]["nodes"] - before[2]["nodes"] < 1000
