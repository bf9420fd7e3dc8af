import gc
import os
import time
import weakref

import ipywidgets
import pytest

from dx12lab import InputError, LiveMonitor, Recorder
from dx12lab.plots import live
from tests.captures import block, dump_text
from tests.support import MIB


@pytest.fixture
def monitor(tmp_path):
    opened = LiveMonitor(tmp_path / "live")
    yield opened
    opened.close()


def publish(recorder, monitor, tmp_path):
    (tmp_path / "live").write_text(recorder.log())
    monitor.refresh()


def samples(monitor):
    return monitor.figure.select_one({"name": "live_fragmentation_samples"}).data


def test_a_folder_of_dumps_that_appears_later(monitor, tmp_path):
    with pytest.raises(InputError, match="nothing to keep yet"):
        monitor.take_snapshot()
    folder = tmp_path / "live"
    folder.mkdir()
    (folder / "1.json").write_text(dump_text([block(64 * MIB, (0, MIB, "rock"))]))
    monitor.refresh()
    monitor.take_snapshot()
    blocks = [block(64 * MIB, (0, MIB, "rock")), block(64 * MIB, (0, 2 * MIB, "decal"))]
    (folder / "2.json").write_text(dump_text(blocks))
    monitor.refresh()
    assert monitor.capture.sizes["event"] == 2
    assert "heaps take 128 MiB" in monitor.verdict
    assert monitor.diff["total_heap_bytes_growth"] == 64 * MIB
    assert monitor.diff["resource_change"].values.tolist() == ["added", "unchanged"]


def test_the_past_is_sampled_and_the_samples_stay_few(monitor, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "MOST_SAMPLES", 14)
    recorder = Recorder()
    recorder.create_placed_resource(recorder.create_heap("4 MiB"), "1 MiB", "2 MiB")
    for _ in range(118):
        recorder.present()
    publish(recorder, monitor, tmp_path)
    assert samples(monitor)["event"].tolist() == [9.5 + 10 * n for n in range(12)]
    for _ in range(4):
        recorder.present()
        publish(recorder, monitor, tmp_path)
    assert samples(monitor)["event"][-1] == 123.5
    assert samples(monitor)["fragmentation"].tolist() == [0.5] * 8


def test_a_view_that_is_zoomed_in_stays_where_it_is(monitor, tmp_path):
    recorder, shown = Recorder(), monitor.figure.children[0].x_range
    for events, expected in ((4, (0, 4)), (8, (0, 8)), (12, (2, 5))):
        for _ in range(4):
            recorder.create_heap("1 MiB")
        if events == 12:
            shown.update(start=2, end=5)
        publish(recorder, monitor, tmp_path)
        assert (shown.start, shown.end) == expected


def test_a_program_that_has_released_everything(monitor, tmp_path):
    recorder = Recorder()
    buffer = recorder.create_committed_resource("1 MiB")
    publish(recorder, monitor, tmp_path)
    monitor.take_snapshot()
    recorder.release(buffer)
    publish(recorder, monitor, tmp_path)
    assert "heaps take 0 B" in monitor.verdict
    assert "peaks at event 0, with 1 MiB of heaps" in monitor.verdict
    assert monitor.diff["resource_change"].values.tolist() == ["removed"]


@pytest.mark.parametrize(
    ("end", "words"),
    [
        (lambda path: path.unlink(), "live was deleted"),
        (lambda path: path.write_text(""), "has ended"),
        (lambda path: path.write_text(path.read_text() + '{"dx12lab_log": 1}\n'), "has ended"),
        (lambda path: path.write_text("nonsense\n"), "has ended"),
    ],
)
def test_a_run_that_is_over_is_not_shown(monitor, tmp_path, end, words):
    recorder = Recorder()
    recorder.create_heap("116 MiB")
    publish(recorder, monitor, tmp_path)
    monitor.take_snapshot()
    end(tmp_path / "live")
    monitor.refresh()
    assert words in monitor.verdict
    assert "116" not in monitor.verdict
    assert (monitor.capture, monitor.diff, monitor.figure.visible) == (None, None, False)
    recorder.create_heap("4 MiB")
    publish(recorder, monitor, tmp_path)
    assert monitor.diff["total_heap_bytes_growth"] == 4 * MIB


def test_the_age_of_the_last_data_keeps_ticking(tmp_path, monkeypatch):
    recorder, path, now = Recorder(), tmp_path / "live", time.time()
    recorder.create_heap("64 MiB")
    recorder.create_heap("8 MiB", type="UPLOAD")
    path.write_text(recorder.log() + '{"op": "he')
    os.utime(path, (now - 3.5, now - 3.5))
    monkeypatch.setattr(time, "time", lambda: now)
    monitor = LiveMonitor(path)
    assert "Last data 3 s ago" in monitor._status.text
    assert "heaps take 64 MiB in video memory" in monitor.verdict
    assert "cut short" not in monitor.verdict
    now += 300
    monitor.refresh()
    assert monitor.verdict.startswith("No new data for 5 min: the program may have ended.")
    assert "cut short" in monitor.verdict
    monitor.close()


def test_closing_leaves_nothing(tmp_path):
    known = set(ipywidgets.widgets.widget._instances)
    monitor = LiveMonitor(tmp_path)
    monitor.close()
    monitor.refresh()
    assert set(ipywidgets.widgets.widget._instances) == known
    alive = weakref.ref(monitor)
    del monitor
    gc.collect()
    assert alive() is None


def test_an_error_in_the_file_outlasts_a_pause(tmp_path):
    (path := tmp_path / "memory.jsonl").write_text("this is no log\n" * 3)
    monitor = LiveMonitor(path)
    error = monitor.error
    monitor.paused = True
    assert monitor.error == error != ""
    monitor.close()
