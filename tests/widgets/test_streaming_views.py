import gc
import weakref

import ipywidgets
import numpy as np
import pytest

import dx12lab
from dx12lab import InputError, InputWarning, StreamingExplorer, SweepView
from dx12lab.feedback.settings import Settings
from dx12lab.plots.stream_frames import AHEAD, EARLY, FrameState, Pictures
from dx12lab.streaming.layout import run_layout
from tests.streaming.builders import NONE, TILE, feedback_of, panning, spot, steady
from tests.support import DATA, MIB


def images(view, name):
    return view.figure.select_one({"name": f"stream_{name}_images"}).data["image"]


def source(view, name):
    return view.figure.select_one({"name": name}).data


@pytest.fixture(scope="module")
def pools():
    over = {"pool_bytes": [n * TILE for n in (512, 0, 128, 384)], "latency": [3, 6]}
    with pytest.warns(InputWarning):
        return dx12lab.sweep(dx12lab.stream, steady((0, 30)), over=over)


def test_the_sliders_stream_again_and_the_sentence_follows():
    view = StreamingExplorer(steady((0, 20)), frame=10)
    assert view.verdict.startswith("Frame 10. Sharp")
    view.latency = 12
    assert "Limited by latency" in view.verdict
    view.latency, view.bandwidth = 3, "4 MiB/s"
    assert "Limited by bandwidth" in view.verdict
    view.bandwidth, view.pool_bytes = None, 129 * TILE
    assert "Limited by a full tile pool: 213 of 341" in view.verdict
    assert np.bincount(images(view, "resident")[0].ravel()).tolist() == [43, 213]
    view.bias = 1
    assert "Limited by the bias" in view.verdict
    assert (images(view, "wanted")[0] == 1).all()
    assert view.run["loads"] == 85
    view.latency = 45  # past the end of its slider
    assert (view.latency, view.run["frame_resident"].max()) == (45, 0)


def test_a_presets_bandwidth_can_be_lifted():
    view = StreamingExplorer(steady((0, 20)), storage="hdd")
    assert (view.latency, view.bandwidth) == (6, 16 * MIB)
    view.bandwidth = None
    assert view.run["time_to_sharp"] == 6


def test_it_follows_the_busiest_texture_until_one_is_chosen():
    view = StreamingExplorer(feedback_of([1, 3], [NONE, spot(2, 5, 0)], frames=[7, 8]), frame=7)
    assert (images(view, "wanted")[0] == 1).all()
    view.frame = 8
    assert np.argwhere(images(view, "wanted")[0] == 0).tolist() == [[5, 2]]
    view.texture = 0
    assert (images(view, "wanted")[0] == NONE).all()


def test_it_opens_at_the_cut_and_survives_an_error():
    view = StreamingExplorer(steady((2, 10), (0, 10)))
    assert view.frame == 10
    view.pool_bytes = 5
    assert "cannot hold the packed tails" in view.error
    view.pool_bytes = "2 MiB"
    assert (view.error, view.run["capacity"]) == ("", 31)


def test_an_error_outlasts_the_next_frame():
    view = StreamingExplorer(steady((0, 5)), frame=0)
    view.pool_bytes = 5
    view.frame = 1
    assert "cannot hold the packed tails" in view.error


def test_prefetched_tiles_are_told_apart():
    view = StreamingExplorer(panning(), frame=9)
    view.prefetch = True
    assert view.prefetch == "neighbours"
    assert images(view, "tiles")[2][0, 2] == AHEAD
    view.frame = 10
    assert images(view, "tiles")[2][0, 2] == EARLY
    assert view.verdict.startswith("Frame 10. Sharp")
    assert source(view, "stream_totals")["baseline"][10] == 2
    with pytest.raises(InputError, match="needs the scene"):
        view.prefetch = "camera"
    view.prefetch = False
    assert view.verdict.startswith("Frame 10. Limited by latency")


def test_a_scene_is_simulated_first():
    scene = dx12lab.Scene.builtin("plane").with_orbit(frames=2)
    for view in (StreamingExplorer(scene, prefetch=True), StreamingExplorer(scene=scene)):
        assert view.run.sizes["frame"] == 2
        view.prefetch = "camera"
        assert not view.error


def test_a_run_and_a_texture_that_is_all_tail_open_too():
    view = StreamingExplorer(dx12lab.stream(steady((2, 5)), max_loads_per_frame=8), frame=0)
    assert np.bincount(images(view, "tiles")[2].ravel()).tolist() == [0, 0, 0, 3, 13]
    with pytest.raises(InputError, match="cannot be streamed again"):
        StreamingExplorer(view.run, latency=1)
    small = steady((0, 1), textures=[dx12lab.Texture(64, 64, "BC7_UNORM")], region=(16, 16))
    assert "packed tails hold all" in StreamingExplorer(small).verdict


def test_a_scene_must_match_its_feedback():
    with pytest.raises(InputError, match="does not have the textures"):
        StreamingExplorer(steady((0, 2)), scene="town")


def test_the_picture_is_blurry_until_its_tiles_arrive():
    feedback = dx12lab.example("plane").isel(frame=[0, 1])
    scene = dx12lab.Scene.builtin("plane")
    late, prompt = (dx12lab.stream(feedback, latency=latency) for latency in (5, 0))
    pictures = Pictures(scene, Settings.of(feedback), late)
    (blurry, share), (sharp, none) = (
        pictures.streamed(FrameState(run, run_layout(run), 0), tint=False) for run in (late, prompt)
    )

    def detail(picture):
        return np.abs(np.diff(picture.astype(int), axis=1)).mean()

    assert share > 0.3
    assert detail(blurry) < 0.7 * detail(pictures.ideal(0))
    assert none < 0.005
    assert np.mean(sharp != pictures.ideal(0)) < 0.005


@pytest.mark.parametrize(
    ("options", "kept", "reason"),
    [
        ({"share": 1e-5}, [0, 1, 2], "feedback came from under 0.1% of the pixels"),
        ({}, [0, 2], "1 texture gave no report in this frame"),
        ({"viewport": (160, 90)}, [0, 1, 2], "the picture needs finer mips"),
    ],
)
def test_a_blurry_picture_is_never_called_sharp(options, kept, reason):
    feedback = dx12lab.simulate_feedback("plane", frames=kept, **options)
    feedback["min_mip"] = feedback["min_mip"].compute()
    if "viewport" in options:  # as if recorded, so that the picture is of the usual size
        del feedback.attrs["parameters"]
    elif not options:
        feedback["min_mip"].values[0] = NONE
    view = StreamingExplorer(feedback, scene="plane", latency=0, frame=1)
    assert view.verdict.startswith("Frame 1. Limited by the feedback")
    assert reason in view.verdict


def test_the_blurry_share_leaves_out_the_sky():
    """Only the tail is resident, so the ground is blurry wherever it needs a finer mip."""
    feedback = dx12lab.example("plane").isel(frame=[0])
    run = dx12lab.stream(feedback)
    pictures = Pictures(dx12lab.Scene.builtin("plane"), Settings.of(feedback), run)
    _, share = pictures.streamed(FrameState(run, run_layout(run), 0), tint=False)
    samples = pictures._view(0).samples()
    lods = samples.lod[samples.texture == 0]
    assert lods.size < 0.9 * samples.lod.size
    assert share == pytest.approx(np.mean(lods <= int(run["texture_streamed_mips"][0]) - 0.25))


def test_the_note_follows_the_storage_that_the_sliders_set():
    view = StreamingExplorer(steady((0, 20)), storage="hdd")
    assert "typical hard disk" in view.note
    view.bandwidth = "1 GiB/s"
    assert "hard disk" not in view.note
    assert "Storage reads 1,024 MiB/s, with a latency of 6 frames" in view.note


def test_a_run_of_format_1_is_shown_with_true_sentences():
    run = dx12lab.load(DATA / "formats" / "run_1.nc")
    view = StreamingExplorer(run, frame=5)
    assert "wants at most 1.38 MiB in tiles, against 1.38 MiB in whole mips" in view.note
    assert "16 MiB, against" not in view.note
    assert view.verdict == "Frame 5. None of 21 wanted tiles is missing."


def test_the_ring_is_where_more_stops_helping(pools):
    view = SweepView(pools)
    assert view.verdict.startswith(
        "With latency 3: share of tiles missing is lowest, 10%, with tile pool size 24 MiB"
    )
    assert source(view, "sweep_enough")["x"] == [2, 2]  # of 0, 8, 24 and 32 MiB
    assert source(view, "sweep_enough")["y"] == pytest.approx([0.1, 0.2])
    assert "cannot hold" in source(view, "sweep_failed")["value"][0]
    view.y, view.x = "time_to_sharp", "latency"
    assert "longest wait is lowest, 3 frames, with latency 3. That is at the edge" in view.verdict
    view.selection = {"pool_bytes": 8 * MIB, "latency": 3}
    assert "not known for any latency" in view.verdict
    assert pools.sel(view.selection)["shortage"] == 214
    view.selection = {"pool_bytes": 1}
    assert "needs pool_bytes to be one of" in view.error


def test_a_selection_from_a_sweep_opens(pools):
    assert "From tile pool size 24 MiB up" in SweepView(pools.sel(latency=6)).verdict
    for wrong in (pools.isel(latency=0, pool_bytes=0), steady((0, 1)), None):
        with pytest.raises(InputError, match="needs the result of"):
            SweepView(wrong)


def test_closing_frees_everything(pools):
    before = set(ipywidgets.widgets.widget._instances)
    views = [StreamingExplorer(dx12lab.example("plane").isel(frame=[0])), SweepView(pools)]
    references = [weakref.ref(view) for view in views]
    while views:
        views.pop().close()
    gc.collect()
    assert set(ipywidgets.widgets.widget._instances) == before
    assert [reference() for reference in references] == [None, None]
