import gc
import weakref

import ipywidgets
import pytest
from bokeh.model import Model

import dx12lab
from dx12lab import example
from tests.captures import crowded


def sweep_view():
    grid = {"latency": [1, 2]}
    return dx12lab.SweepView(dx12lab.sweep(dx12lab.stream, example("plane"), over=grid))


def audit_view():
    scene = dx12lab.Scene.builtin("plane").with_path([0, 2, 4], [0, 0, 0])
    return dx12lab.AuditView(dx12lab.audit_textures(scene, viewport=(64, 36)))


WIDGETS = {
    "HeapMap": lambda _: dx12lab.HeapMap(crowded(2, 9)),
    "Icicle": lambda _: dx12lab.Icicle(crowded(2, 9)),
    "HistoryView": lambda _: dx12lab.HistoryView(example("deferred_frame")),
    "AliasingView": lambda _: dx12lab.AliasingView(example("deferred_frame")),
    "DiffView": lambda _: dx12lab.DiffView(crowded(2, 9), crowded(2, 7)),
    "TrendView": lambda _: dx12lab.TrendView([crowded(2, 7), crowded(2, 9)]),
    "LiveMonitor": dx12lab.LiveMonitor,
    "DefragStepper": lambda _: dx12lab.DefragStepper(crowded(2, 9)),
    "PlayView": lambda _: dx12lab.PlayView(example("level_loads")),
    "AdviceView": lambda _: dx12lab.AdviceView(crowded(2, 9)),
    "LodExplorer": lambda _: dx12lab.LodExplorer(),
    "FeedbackExplorer": lambda _: dx12lab.FeedbackExplorer("plane"),
    "StreamingExplorer": lambda _: dx12lab.StreamingExplorer(example("plane")),
    "AuditView": lambda _: audit_view(),
    "Workbench": lambda _: dx12lab.Workbench(crowded(2, 9), before=crowded(2, 7)),
    "SweepView": lambda _: sweep_view(),
}


def alive():
    gc.collect()
    return sum(isinstance(each, Model | ipywidgets.Widget) for each in gc.get_objects())


@pytest.fixture(autouse=True)
def only_new_objects():
    """Counting every object that earlier tests left would take seconds."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("name", WIDGETS)
def test_a_closed_widget_leaves_nothing_behind(name, tmp_path):
    WIDGETS[name](tmp_path).close()  # whatever is made once and for all
    before = alive()
    widget = WIDGETS[name](tmp_path)
    assert alive() > before
    figure = weakref.ref(widget.figure)
    widget.close()
    widget.close()
    del widget
    assert (alive(), figure()) == (before, None)
