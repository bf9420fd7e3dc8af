import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings

from dx12lab import InputError, Recorder, fragmentation, snapshot, summary, timeline
from dx12lab.d3d12 import ResourceDesc
from dx12lab.model.capture_schema import build_capture
from tests.heaps.histories import EVENTS, bytes_of, history, is_live, placements
from tests.support import KIB, MIB, ROOT


@settings(max_examples=100)
@given(placements())
def test_every_figure_agrees_with_counting_bytes(rows):
    result = timeline(history(rows))
    for event in range(EVENTS):
        live = [row for row in rows if is_live(row, event)]
        occupied = set().union(*map(bytes_of, live))
        now = result.isel(event=event)
        assert now["event_placed_bytes"] == sum(row[2] for row in live)
        assert now["event_occupied_bytes"] == len(occupied)
        assert now["segment_occupied_bytes"].isel(segment=1) == sum(h == 1 for h, _ in occupied)


@pytest.mark.parametrize("longest", [2, 40, 3000])
def test_thousands_of_placements_agree_with_counting_bytes(longest):
    """Enough rows for several levels of both trees; with short ones, some heaps never overlap."""
    random, events, sizes = np.random.default_rng(longest), 400, [60_000] * 8
    start = random.integers(events, size=9000)
    columns = (
        random.integers(8, size=9000),
        random.integers(50_000, size=9000),
        random.integers(1, longest, size=9000),
        start,
        np.minimum(start + random.integers(20, size=9000), events),
    )
    rows = np.stack(columns, axis=1).tolist()
    result = timeline(history(rows, heap_sizes=sizes, events=events))
    for event in range(0, events, 3):
        used = np.zeros((8, 60_000), bool)
        for heap, offset, size, born, gone in rows:
            if born <= event < gone:
                used[heap, offset : offset + size] = True
        assert result["event_occupied_bytes"].values[event] == used.sum()


def test_offsets_too_large_to_pack_beside_a_position():
    half = 1 << 60
    rows = [(0, half, 100, 0, 2), (0, half + 60, 100, 1, 3), *[(0, 0, 1, 2, 3)] * 8]
    result = timeline(history(rows, heap_sizes=[2 * half], events=3))
    assert result["event_occupied_bytes"].values.tolist() == [100, 160, 101]


def test_a_peak_of_one_event_in_a_million_is_exact():
    events, peak = 1_000_000, 999_990
    heap = {"size": [64 * MIB, 512 * MIB], "start": [0, peak], "stop": [events, peak + 1]}
    result = timeline(build_capture({"heap": heap}, events=events))
    assert (result.attrs["peak_event"], result.attrs["peak_heap_bytes"]) == (peak, 576 * MIB)
    assert result["event_heap_bytes"].values[peak - 1 : peak + 2].tolist() == [
        *(64 * MIB, 576 * MIB, 64 * MIB)
    ]


def test_the_peak_is_the_first_with_most_placed_among_those_with_most_heap():
    rows = [(0, 0, 5, 0, 12), (0, 5, 9, 3, 5), (0, 5, 9, 7, 9)]
    assert timeline(history(rows)).attrs["peak_event"] == 3


def test_tiny_buffers_cost_64_kib_each_unless_tightly_aligned():
    for flags, step in (((), 64 * KIB), (["tight_alignment"], 256)):
        recorder, desc = Recorder(), ResourceDesc.buffer(200, flags=flags)
        heap = recorder.create_heap("625 MiB")
        for index in range(10_000):
            recorder.create_placed_resource(heap, index * step, desc)
        capture = recorder.capture()
        placed = timeline(capture)["event_placed_bytes"].values[-1]
        assert round(placed / MIB, 2) == (2.44 if flags else 625)
        assert capture["resource_payload"].sum() == 2_000_000


def test_tiny_committed_buffers_cost_a_heap_each_and_padding_needs_requested_sizes():
    recorder = Recorder()
    for _ in range(10_000):
        recorder.create_committed_resource(200)
    capture = recorder.capture()
    assert timeline(capture).attrs["peak_heap_bytes"] == 625 * MIB
    assert fragmentation(capture)["pool_padding_bytes"].item() == 625 * MIB - 2_000_000
    capture["resource_payload"].values[:] = -1  # as in a dump
    assert fragmentation(capture)["pool_padding_bytes"].item() == -1


def test_segments_are_held_against_their_own_budgets_as_they_change():
    recorder = Recorder()
    recorder.create_heap("64 MiB", type="UPLOAD")
    recorder.set_budget("100 MiB")
    first = recorder.create_heap("64 MiB")
    recorder.set_budget("60 MiB", usage="70 MiB")
    recorder.evict(first)
    recorder.create_reserved_resource("1 GiB")
    recorder.release(first)
    result = timeline(recorder.capture())
    video, system = (
        result.isel(segment=list(result["segment_kind"].values).index(kind))
        for kind in ("video", "system")
    )

    def mib(variable):
        return [value // MIB if value >= 0 else None for value in variable.values.tolist()]

    assert mib(result["event_heap_bytes"]) == [64, 64, 128, 128, 128, 128, 64]
    assert mib(result["event_address_space"]) == [64, 64, 128, 128, 128, 1152, 1088]
    assert mib(video["segment_resident_bytes"]) == [0, 0, 64, 64, 0, 0, 0]
    assert mib(video["segment_budget"]) == [None, 100, 100, 60, 60, 60, 60]
    assert mib(video["segment_usage"]) == [None, None, None, 70, None, None, None]
    assert (video["segment_first_over"], video["segment_events_over"]) == (3, 3)
    assert video["segment_worst_excess"] == 4 * MIB
    assert system["segment_events_over"] == system["segment_worst_excess"] == -1
    # The driver's usage, 70 MiB of 60, is worse than the heaps alone.
    assert "the process is 10 MiB over budget at event 3" in result.attrs["verdict"]
    assert "128 MiB" not in result.attrs["verdict"]


def test_residency_that_was_not_recorded_is_not_zero():
    assert (timeline(history([]))["event_resident_bytes"] == -1).all()


def test_what_reaches_past_its_heap_occupies_only_the_heap():
    recorder = Recorder(strict=False)
    recorder.create_placed_resource(recorder.create_heap("1 MiB"), "512 KiB", "1 MiB")
    last = timeline(recorder.capture()).isel(event=-1)
    assert (last["event_placed_bytes"], last["event_occupied_bytes"]) == (MIB, MIB // 2)


def test_a_selection_of_heaps_takes_its_placements_with_it():
    capture = history([(0, 0, 5, 0, 12), (1, 0, 7, 0, 12)])
    assert (timeline(capture.isel(heap=[1]))["event_placed_bytes"] == 7).all()
    assert timeline(snapshot(capture, 3))["event_placed_bytes"].values.tolist() == [12]


@pytest.mark.parametrize(
    ("name", "value"),
    [("placement_stop", 99), ("placement_start", -1), ("placement_size", -4), ("heap_stop", 13)],
)
def test_numbers_that_a_kernel_would_trip_on_are_refused(name, value):
    capture = history([(0, 0, 5, 0, 12), (0, 0, 5, 0, 12)])
    capture[name].values[0] = value
    with pytest.raises(InputError, match="damaged"):
        timeline(capture)


def test_a_selection_of_events_is_refused():
    with pytest.raises(InputError, match="snapshot"):
        timeline(history([]).isel(event=[3, 4]))


def test_a_capture_without_overlap_in_space_compiles_nothing():
    code = (
        "import sys, dx12lab; from tests.heaps.histories import history;"
        "dx12lab.timeline(history([(0, 0, 5, 0, 3), (0, 5, 5, 1, 4)]));"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def test_segments_have_the_labels_of_a_summary_and_the_peak_is_a_variable():
    recorder = Recorder()
    recorder.create_heap("8 MiB", type="UPLOAD")
    recorder.create_heap("64 MiB")
    result, totals = timeline(recorder.capture()), summary(recorder.capture())
    share = totals["segment_heap_bytes"].isel(segment=[1, 0]) / result["segment_peak_bytes"]
    assert share.to_series().to_dict() == {"L0": 1, "L1": 1}
    assert (result["peak_event"], result["peak_heap_bytes"]) == (1, 72 * MIB)


def test_a_budget_that_falls_after_the_peak_is_not_broken_at_the_peak():
    recorder = Recorder()
    recorder.set_budget("100 MiB")
    recorder.create_heap("64 MiB")
    recorder.present()
    recorder.set_budget("50 MiB")
    verdict = timeline(recorder.capture()).attrs["verdict"]
    assert "at frame 0, with 64 MiB of heaps; it is 14 MiB over budget at frame 1." in verdict
