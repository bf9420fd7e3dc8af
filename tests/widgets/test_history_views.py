"""HistoryView, AliasingView and DiffView without a browser."""

import gc
import weakref

import numpy as np
import pytest
from bokeh.models import ColumnDataSource

from dx12lab import AliasingView, DiffView, HistoryView, InputError, Recorder, example, snapshot
from dx12lab.model.capture_schema import build_capture
from dx12lab.plots.history import thinned
from tests.heaps.histories import history
from tests.heaps.test_diff import dump
from tests.support import MIB

VIEWS = (HistoryView, AliasingView, lambda capture: DiffView(capture, capture, at=(0, "peak")))


def columns(view, name):
    return view.figure.select_one({"type": ColumnDataSource, "name": name}).data


def test_a_peak_of_one_event_in_a_million_survives_thinning():
    events, peak = 1_000_000, 999_990
    heap = {"size": [64 * MIB, 512 * MIB], "start": [0, peak], "stop": [events, peak + 1]}
    view = HistoryView(build_capture({"heap": heap}, events=events))
    drawn = columns(view, "footprint_curves")
    assert len(drawn["event"]) < 4000
    assert drawn["event"][drawn["heap_bytes"] == 576 * MIB].tolist() == [peak]
    assert (view.event, drawn["event"][-1]) == (peak, events)
    assert "thinned" in view.note
    view.events = (peak - 5, peak + 5)
    assert columns(view, "footprint_curves")["event"].tolist() == list(range(peak - 5, peak + 7))
    assert "thinned" not in view.note
    view.close()


@pytest.mark.parametrize("stop", [4002, 7001, 9999])
def test_thinning_keeps_a_spike_or_a_dip_wherever_it_is(stop):
    for event in (1, 2, 3000, *range(stop - 16, stop)):
        for height in (-1, 1):
            values = np.zeros(10_000, np.int64)
            values[event] = height
            assert event in thinned({"curve": values}, 1, stop)


def test_selecting_a_resource_goes_to_a_moment_when_it_lives():
    capture = example("level_loads")
    view = HistoryView(capture, at=0)
    (decal,) = np.flatnonzero(capture["resource_name"].values == "Decals/Desert_1")
    view.selection = [decal]
    assert view.event == capture["resource_start"][decal]
    assert columns(view, "lifetime_rings")["start"].tolist() == [view.event]
    view.close()


def test_choosing_a_hazard_goes_to_its_heap_and_frame():
    recorder = Recorder()
    for heap in ("first", "second"):
        recorder.create_heap("1 MiB", name=heap)
        for name in "AB":
            recorder.create_placed_resource(heap, 0, "1 MiB", name=f"{heap} {name}")
    for heap in ("first", "first", "second"):
        recorder.aliasing_barrier(None, f"{heap} A")
        recorder.write(f"{heap} B")
        recorder.present()
    view = AliasingView(recorder.capture(), model="simple")
    assert (view.heap, view.frame) == (0, 0)
    view.hazard = 2
    assert (view.heap, view.frame, view.selection) == (1, 2, [3, 2])
    assert columns(view, "aliasing_hazards")["x"].tolist() == [13.5]
    view.model = "advanced"
    assert (view.hazard, view.result.sizes["hazard"]) == (-1, 0)
    view.hazard = 7
    view.search = "first"
    assert ("no hazard 7" in view.error, view.verdict, view.heap) == (True, "", 0)
    view.hazard, view.event, view.selection = -1, 11, [3, 99]
    assert (view.error, view.frame, view.event, view.heap, view.selection) == (
        "",
        1,
        11,
        1,
        [3, 99],
    )
    view.frame = 2
    assert view.event == 12
    view.close()


def test_diff_filters_list_one_owner_or_one_kind_of_change():
    view = DiffView(example("build_before"), example("build_after"))
    view.owner = "Props"
    view.change = "removed"
    assert columns(view, "diff_table_rows")["change"] == ["removed"] * 8
    view.close()


def test_the_bars_of_many_parts_add_up_to_the_growth():
    owners = [(name, 1 + at % 5) for at, name in enumerate("abcdefghijklmnopq")]
    view = DiffView(dump([("z", 9)]), dump([("z", 2)], owners))
    sizes = columns(view, "diff_parts_bars")["size"]
    assert (len(sizes), sizes.sum()) == (10, 64 * MIB)
    view.close()


def test_a_segment_or_a_search_keeps_only_its_bars_and_survivors():
    recorder = Recorder()
    recorder.create_committed_resource("4 MiB", name="rock")
    recorder.create_committed_resource("1 MiB", name="ring", type="upload")
    capture = recorder.capture()
    view = HistoryView(capture)
    system = capture["segment_name"].values[capture["segment_kind"].values == "system"].item()
    for segment, search, names in (
        ("", "", ["rock", "ring"]),
        (system, "", ["ring"]),
        ("", "ro", ["rock"]),
    ):
        view.segment, view.search = segment, search
        assert columns(view, "lifetime_bars")["name"] == view._table.source.data["name"] == names
    view.close()


def test_the_titles_of_snapshots_name_their_markers():
    capture = example("level_loads")
    view = DiffView(snapshot(capture, 850), snapshot(capture, "peak"))
    assert view.result.attrs["before"].endswith(" at frame 227 in 'Forest'")
    assert "'Citadel'" in view.result.attrs["after"]
    view.close()


@pytest.mark.parametrize("make", VIEWS)
def test_unusual_captures_open_with_an_answer(make):
    stated = {"name": ["L1"], "stated_heap_bytes": MIB, "stated_allocation_bytes": 5}
    faulty = Recorder(strict=False)
    faulty.create_placed_resource(faulty.create_heap("1 MiB"), 0, "2 MiB")
    faulty.update_tile_mappings(faulty.create_reserved_resource("1 MiB"), "heap 0")
    for capture in (
        Recorder().capture(),
        build_capture({"segment": stated}, attrs={"not_recorded": "map aliasing lifetimes"}),
        history([(0, 0, 0, 3, 3), (1, 0, 4, 0, 5), (0, 0, 4, 0, 12)]).isel(heap=[1]),
        snapshot(example("deferred_frame")),
        faulty.capture(),
    ):
        view = make(capture)
        view.selection = [0, 100, 102]
        assert view.verdict
        assert not view.error
        view.close()
    with pytest.raises(InputError, match="load"):
        make("capture.jsonl")


@pytest.mark.parametrize("make", VIEWS)
def test_a_closed_view_is_freed(make):
    view = make(example("deferred_frame"))
    watched = [weakref.ref(view), weakref.ref(view.figure)]
    view.close()
    del view
    gc.collect()
    assert [each() for each in watched] == [None, None]
