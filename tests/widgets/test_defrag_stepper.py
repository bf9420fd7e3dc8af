import pytest

import dx12lab
from dx12lab.defrag.defragment import STRATEGIES
from dx12lab.widgets.size_box import SizeBox
from tests.defrag.states import heaps_of, random_state
from tests.support import MIB


def sentences(view):
    told = []
    for step in range(len(view._steps)):
        view.step = step
        told.append(view._now.text)
    assert not view.error
    return told


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_curve_ends_on_the_figures_of_the_plan(strategy):
    view = dx12lab.DefragStepper(random_state(20), strategy=strategy, max_moves_per_pass=9)
    assert len(sentences(view)) == 1 + 4 * view.plan.passes > 1
    end = view._cost._now.data
    video = view.plan.sel(segment=0)
    assert (end["x"], end["y"]) == ([video.segment_copied_bytes], [video.final_video_bytes])
    assert video.final_video_bytes < view.plan.final_heap_bytes
    view.close()


def test_a_log_is_played_as_it_was_recorded():
    recorder = dx12lab.Recorder()
    old, new = (recorder.create_heap("8 MiB", name=name) for name in ("old", "new"))
    recorder.create_placed_resource(old, 0, MIB, name="mesh")
    recorder.copy_resource(recorder.move("mesh", new, 0), "mesh")
    recorder.release("mesh")
    recorder.release(old)
    view = dx12lab.DefragStepper(recorder.capture())
    start, allocate, copy, descriptors, release = sentences(view)
    assert "the heaps take 16 MiB" in start
    assert "1 MiB is set aside for “mesh”" in allocate
    assert "both alive" in copy
    assert "No update is recorded" in descriptors
    assert "1 heap goes: 8 MiB is freed, leaving 8 MiB" in release
    view.strategy = "compact"
    assert "No copy is needed" in sentences(view)[-1]
    view.close()


def test_a_plan_is_played_as_given_and_can_be_made_again():
    plan = dx12lab.defragment(heaps_of([(0, 4)], [(0, 2)]), strategy="rebuild")
    view = dx12lab.DefragStepper(plan)
    assert view.plan is plan
    assert view.verdict == plan.verdict
    view.strategy = "compact"
    assert view.plan.copied_bytes == 2 * MIB
    view.close()


def test_a_state_in_which_nothing_moves_has_one_step():
    view = dx12lab.DefragStepper(heaps_of([(0, 33)], [(0, 33)]), compare=True, pinned="r0")
    view.step = 99
    assert (view.step, view.pinned) == (0, [0])
    view.close()


def test_an_error_lasts_until_its_setting_is_mended():
    view = dx12lab.DefragStepper(heaps_of([(0, 40)], [(8, 16)], [(32, 8)]))
    view.max_bytes_per_pass = "lots"
    for trait, value in (("step", 2), ("search", "r1"), ("strategy", "rebuild"), ("compare", True)):
        setattr(view, trait, value)
        assert (view.error.count("'lots'"), view.verdict, view._now.text) == (1, "", "")
    with pytest.raises(dx12lab.InputError, match="lots"):
        _ = view.plan
    view.compare, view.max_bytes_per_pass = False, 16 * MIB
    assert (view.error, view.step, view.verdict) == ("", 0, view.plan.verdict)
    view.close()


@pytest.mark.parametrize(
    ("typed", "shown"),
    [("32", "32 MiB"), (" 1.5", "1.5 MiB"), ("33554432", "33554432 B"), ("64k", "64k"), ("", "")],
)
def test_a_typed_size_gets_its_unit(typed, shown):
    box = SizeBox("Limit", "")
    box.size = "32"  # from Python, as on the command line
    assert (box.value, box.size) == ("32 B", "32")
    box.value = typed
    assert (box.value, box.size) == (shown, shown or None)
    box.close()


def test_the_plan_follows_the_moment_and_keeps_its_pins():
    recorder = dx12lab.Recorder()
    heaps = [recorder.create_heap("8 MiB") for _ in "ab"]
    for heap, name in zip(heaps, ("early", "late"), strict=True):
        recorder.create_placed_resource(heap, 0, MIB, name=name)
    view = dx12lab.DefragStepper(recorder.capture(), at="last", pinned="late")
    assert view.plan.copied_bytes == MIB
    view.event, view.selection = view.event - 1, [1, 99]
    assert (view.error, view.plan.copied_bytes, view.pinned) == ("", 0, [1])
    assert view.selection == [1, 99]
    view.close()


@pytest.mark.parametrize("options", [{"strategy": "recorded"}, {"max_moves_per_pass": 0}])
def test_bad_options_are_refused(options):
    with pytest.raises(dx12lab.InputError):
        dx12lab.DefragStepper(heaps_of([(0, 1)]), **options)
