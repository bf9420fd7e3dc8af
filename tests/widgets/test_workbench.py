import io
import re
import subprocess
import sys
import threading
import warnings

import pytest
import xarray as xr

import dx12lab
from dx12lab import InputError, Workbench, example
from dx12lab.model.notices import Notice, notice_attrs
from dx12lab.widgets.base import with_parts
from dx12lab.widgets.controls import Paragraph
from tests.captures import block, dump_text
from tests.support import MIB


@pytest.fixture
def opened():
    benches = []
    yield lambda *data, **options: benches.append(Workbench(*data, **options)) or benches[-1]
    for bench in benches:
        bench.close()


def said(bench):
    """The words on the page, without those of hidden tabs."""
    hidden = set(with_parts(bench._strip.children)) - set(
        with_parts([bench._strip.children[bench._strip.selected_index]])
    )
    shown = (each for each in with_parts([bench]) if each not in hidden)
    return " ".join(each.text for each in shown if isinstance(each, Paragraph))


def click(bench, title):
    words = next(each for each in bench.actions if each.startswith(title))
    bench._actions._cards[bench.actions.index(words)].children[0].click()
    return words


def levels():
    """Each of four levels leaves a decal of 1 MiB behind."""
    recorder = dx12lab.Recorder()
    recorder.create_placed_resource(recorder.create_heap("8 MiB"), 0, "2 MiB", name="UI/font")
    recorder.set_marker("menu")
    for level in range(4):
        rock = recorder.create_committed_resource("9 MiB", name="Rock/big")
        recorder.create_committed_resource("1 MiB", name=f"Decals/{level}")
        recorder.release(rock)
        recorder.set_marker("menu")
    return recorder.capture()


def dump(*allocations):
    sized = [(at * 16 * MIB, size * MIB, name) for at, (name, size) in enumerate(allocations)]
    return io.BytesIO(dump_text([block(64 * MIB, *sized)]).encode())


@pytest.mark.slow
def test_the_answer_and_the_first_tab_compile_nothing():
    code = """
import sys, dx12lab
for name in ("level_loads", "requests", "frame_targets", "plane"):
    print(repr(dx12lab.Workbench(dx12lab.example(name))))
assert "numba" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    log, *others = done.stdout.splitlines()
    assert "over budget" in log
    assert ["simulated" in each.lower() for each in others] == [True] * 3


def test_a_hidden_tab_is_kept_and_catches_up_only_when_it_is_opened(opened):
    bench = opened(levels(), tab="Heap map")
    heap_map = bench.view
    assert "heaps take 21 MiB" in bench.verdict  # 8 + 9 + 4 at the peak
    peak, bench.tab = heap_map.event, "History"
    assert bench.view.event == peak
    bench.view.event, bench.view.selection, bench.search = 3, [0], "font"
    assert (bench.event, bench.selection) == (3, [0])
    assert (heap_map.event, heap_map.selection, heap_map.search) == (peak, [], "")
    bench.tab = "Heap map"
    assert bench.view is heap_map
    assert (heap_map.event, heap_map.selection, heap_map.search) == (3, [0], "font")
    assert "Selected: UI/font, 2 MiB" in said(bench)


@pytest.mark.slow
def test_every_tab_keeps_the_moment_and_has_every_notice(opened):
    notices = [Notice(f"Doubt {number}.", "skipped", "memory") for number in range(4)]
    bench = opened(levels().assign_attrs(notice_attrs(notices)), at=1)
    bench.selection = [8]  # the last decal, which is made much later
    for title in (*bench.tabs, "Diff"):
        bench.tab = title
        assert (bench.event, bench.selection) == (1, [8])
        assert (getattr(bench.view, "event", 1), getattr(bench.view, "error", "")) == (1, "")
        assert set(re.findall(r"Doubt (\d)", said(bench))) == set("0123"), bench.tab
    bench.tab = "Defragmentation"
    assert bench.view.plan.sizes["resource"] == 1


def test_the_answer_and_the_pictures_name_the_same_owners(opened):
    recorder = dx12lab.Recorder()
    recorder.release(recorder.create_committed_resource("1 MiB", name="Boot/logo"))
    for name, size in (("Game/Rocks/a", "9 MiB"), ("Game/Trees/b", "5 MiB")):
        recorder.create_committed_resource(size, name=name)
    bench = opened(recorder.capture())
    assert "Rocks holds the most, 9 MiB" in bench.verdict
    assert "including Rocks 9 MiB" in bench.view.verdict
    bench.event = 0
    assert "including Boot 1 MiB" in bench.view.verdict


def test_a_leak_leads_to_what_leaked(opened):
    capture = levels()
    bench = opened(capture)
    assert "'Decals' leaks 1 MiB a cycle" in click(bench, "Stop a leak")
    names = capture["resource_name"].sel(resource=bench.view.selection).values
    assert (bench.tab, sorted(names)) == ("History", [f"Decals/{n}" for n in range(4)])


def test_a_hazard_and_a_saving_lead_to_their_tabs(opened):
    bench = opened(example("deferred_frame"))
    assert click(bench, "Fix 1 aliasing hazard") == bench.actions[0]
    assert (bench.tab, bench.view.hazard, len(bench.selection)) == ("Aliasing", 0, 2)
    bench = opened(example("fragmented"))
    click(bench, "Save 256 MiB")
    assert (bench.tab, bench.view.action) == ("Advice", "defragment")


def test_an_analysis_that_fails_is_no_all_clear(opened, monkeypatch, tmp_path):
    monkeypatch.setattr(dx12lab, "lifetimes", lambda *_, **__: 1 / 0)
    bench = opened(levels())
    assert bench.actions[0] == "Looking for leaks failed. division by zero"
    bench.save_report(path := tmp_path / "report.html")
    assert "Looking for leaks failed" in path.read_text(encoding="utf-8")


def test_it_is_used_and_closed_while_its_thread_is_busy(opened, monkeypatch):
    inside, go = threading.Event(), threading.Event()

    def compiling(*_, **__):
        inside.wait()
        with warnings.catch_warnings():  # as numba does, here for longer than a tab takes
            go.set()
            closed.wait()
        raise InputError("Too late")

    def building(*data, **options):
        inside.set()
        go.wait()
        return heap_map(*data, **options)

    closed, heap_map, filters = threading.Event(), dx12lab.HeapMap, warnings.filters
    monkeypatch.setattr(dx12lab, "lifetimes", compiling)
    monkeypatch.setattr(dx12lab, "HeapMap", building)
    bench = opened(levels())
    bench._shown()
    bench.tab = "Heap map"
    assert "21 MiB" in bench.view.verdict
    bench.close()
    closed.set()
    bench._actions.wait()
    assert warnings.filters is filters


def test_cards_are_about_video_memory_and_claim_no_more_than_the_file(opened):
    rows = "heap,offset,size,name,heap_size,heap_type\na,0,256,tiny,64 MiB,DEFAULT\n"
    rows += "b,0,1 MiB,staging,256 MiB,UPLOAD\n"
    cut = notice_attrs([Notice("It is cut short.", "cut", "memory")])
    whole = dx12lab.load(io.BytesIO(rows.encode()))
    *_, idle, largest = opened(whole.assign_attrs(cut), search="staging").actions
    assert "Video memory: resources fill 256 B of 64 MiB of heaps. The record is incomplete" in idle
    assert largest.endswith("Video memory: tiny takes 256 B. The record is incomplete.")
    earlier = dx12lab.load(dump(("Rock/a", 8))).assign_attrs(cut)
    bench = opened(dump(("Rock/a", 12)), before=earlier, search="nothing like it")
    assert click(bench, "See what grew").endswith("by 4 MiB. The record is incomplete.")
    assert bench.view.note.startswith("1 change")


def test_what_a_list_leaves_out_is_not_said_to_grow(opened, shared):
    old, new = (shared / f"samples/unreal/ue{n}.memreport" for n in (544, 561))
    bench = opened(new, before=old)
    assert "(unlisted) +" in bench.view.verdict
    assert not any("unlisted" in each for each in bench.actions)


def test_a_report_is_refused_only_while_a_view_has_an_error(opened):
    bench = opened(dump(("Rock/a", 8)), tab="Defragmentation")
    bench.view.max_bytes_per_pass = "lots"
    next(w for w in with_parts([bench]) if getattr(w, "description", "") == "Save a report").click()
    assert "cannot be reported" in bench.error
    bench.view.max_bytes_per_pass = "32 MiB"
    assert bench.error == ""


def test_a_tab_that_does_not_fit_says_what_to_record(opened):
    bench = opened(dump(("Rock/a", 8)))
    for bench.tab in ("History", "Aliasing"):
        assert bench.tab not in bench.tabs
        assert bench.view is None
        assert "dx12lab record" in said(bench)


@pytest.mark.parametrize(
    ("text", "made_by", "size"),
    [
        (b"id,lower,upper,size\na,0,2,1048576\nb,2,4,1048576\n", "pack", MIB),
        (b"op,id,size\nalloc,1,1048576\nalloc,2,1048576\n", "replay", 8 * MIB),
    ],
)
def test_requests_and_lifetimes_are_placed_and_say_so(opened, text, made_by, size):
    bench = opened(io.BytesIO(text), tab="Heap map")
    assert f"simulated, by {made_by}" in bench.verdict
    assert bench.view.capture["heap_size"].values.tolist() == [size]


def test_a_second_file_shares_the_selection_and_a_bad_one_changes_nothing(opened):
    bench = opened(dump(("UI/a", 2), ("Rock/a", 12)), before=dump(("Gone/a", 1), ("Rock/a", 8)))
    assert "Rock +4 MiB" in bench.view.verdict
    names = bench.view.result["resource_name"].to_series()
    bench.selection = [1]
    assert names[bench.view.selection].tolist() == ["Rock/a"]
    bench.view.selection = gone = names.index[names == "Gone/a"].tolist()
    assert (bench.selection, bench.view.selection) == ([], gone)
    bench.tab = "Growth"
    assert bench.view.selection == gone
    bench.tab = "Diff"
    with pytest.raises(InputError):
        bench.compare(after=io.BytesIO(b"nonsense"))
    assert "Rock +4 MiB" in bench.view.verdict
    bench.compare(after=dump(("Rock/a", 8)))
    assert "Rock -4 MiB" in bench.view.verdict


@pytest.mark.slow
def test_a_report_is_the_workbench_as_it_stands(opened, tmp_path):
    bench, path = opened(levels(), tab="Heap map"), tmp_path / "report.html"
    bench.tab, bench.event = "Breakdown", -1  # the map is hidden, and has not followed
    bench.save_report(path)
    assert "heaps take 12 MiB" in path.read_text(encoding="utf-8")
    assert "leaks 1 MiB a cycle" in path.read_text(encoding="utf-8")
    bench.mask_names = True
    bench.save_report(path)
    assert "Decals" not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "analysis",
    [
        dx12lab.summary,
        dx12lab.defragment,
        lambda capture: dx12lab.diff(dx12lab.snapshot(capture, 1), capture),
        lambda capture: dx12lab.trend([dx12lab.snapshot(capture, 1), capture]),
    ],
)
def test_a_result_opens_on_its_own_verdict(opened, analysis):
    result = analysis(levels())
    bench = opened(result)
    assert (bench.verdict, bench.view.error) == (result.attrs["verdict"], "")


def test_finished_advice_and_aliasing_have_their_views(opened):
    bench = opened(result := dx12lab.advise(example("fragmented")))
    click(bench, "Save 256 MiB")
    assert (bench.view.action, bench.view.verdict) == ("defragment", result.attrs["verdict"])
    bench.view.off = ["defragment"]
    assert "cannot be priced again" in bench.view.error
    bench = opened(dx12lab.aliasing(example("deferred_frame"), model="simple"))
    click(bench, "Fix")
    assert (bench.view.model, len(bench.selection)) == ("simple", 2)
    assert "of 'Composite': 'occlusion' is read after 'bloom'" in said(bench)


def test_tables_keep_names_as_text_and_spell_sizes(opened):
    bench = opened(dump(("<b>Rock</b>", 8), ("UI", 1)), tab="Tables", search="rock")
    assert "&lt;b&gt;Rock" in bench.view.figure.value
    assert ">UI<" not in bench.view.figure.value
    bench = opened(dx12lab.summary(bench.data))
    bench.view.table = "(figures)"
    assert "allocation_bytes</div><td><div>9 MiB" in bench.view.figure.value


def test_feedback_views_share_the_frame_and_the_texture(opened):
    maps_alone = example("plane").isel(frame=slice(20, 30))
    del maps_alone.attrs["scene"]
    bench = opened(maps_alone)
    assert bench.view.frame == bench.frame == 25  # which the answer names
    bench.view.frame, bench.tab = 27, "Streaming"
    assert (bench.view.frame, bench.view.texture) == (27, 0)


@pytest.mark.parametrize(
    "options", [{"data": 7}, {"data": xr.Dataset()}, {"tab": "Map"}, {"at": 99}, {"budget": "big"}]
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(InputError):
        Workbench(**{"data": levels(), **options})
