"""Prefetching, on cases small enough to count and on the built-in scenes."""

import numpy as np
import pytest
import xarray as xr

import dx12lab
from dx12lab import InputError, Scene, stream
from dx12lab.reports.result_text import stream_text
from dx12lab.scene.camera import Camera
from dx12lab.streaming.view_ahead import extrapolated
from tests.streaming.builders import TILE, assert_same_past, feedback_of, panning, spot, steady
from tests.support import DATA


def test_a_pan_counted_by_hand():
    """It wants 3 new tiles. Mip 3 has 3 more to guess, and mip 2 the 6 others of its top half."""
    run = stream(panning(), prefetch=True, compression=2)
    assert (run["baseline_pop_in_between_cuts"], run["pop_in_between_cuts"]) == (3, 0)
    assert run["pop_in"] == run["oracle_pop_in"] == 4  # of the start
    assert (run["prefetched"], run["prefetches_used"], run["prefetches_wasted"]) == (9, 3, 1)
    assert run["read_bytes"] - run["baseline_read_bytes"] == 6 * TILE // 2
    assert run["wasted_read_bytes"] == TILE // 2
    assert "pop-in apart from the start falls from 3 to 0 tiles" in run.attrs["verdict"]
    assert "9 tiles prefetched: 3 used, 1 wasted, 5 pending at the end." in run.attrs["verdict"]
    assert "go by that share" not in run.attrs["verdict"]
    requests = dx12lab.table(dx12lab.tile_requests(run), "request")
    assert (requests["reason"] == "prefetch").sum() == 9
    # The tile below the first was last a neighbour in frame 19.
    dropped = requests[requests["reason"] == "dropped"]
    assert dropped[["frame", "mip", "x", "y"]].values.tolist() == [[27, 2, 0, 1]]


def test_finer_waits_for_the_mip_to_change():
    approach = feedback_of(*([spot(0, 0, mip)] for mip in (3, 2, 1, 0) for _ in range(5)))
    assert stream(approach, prefetch="finer")["frame_pop_in"].values.nonzero()[0].tolist() == [3, 8]
    assert stream(steady((2, 9)), prefetch="finer")["prefetched"] == 0


def test_the_verdict_says_what_holds_prefetching_back():
    full = stream(panning(), prefetch=True, pool_bytes=5 * TILE).attrs["verdict"]
    assert "ran out of them in 30 of 30 frames" in full
    slow = stream(steady((0, 9)), prefetch=True, storage="hdd").attrs["verdict"]
    assert "Nothing was prefetched: wanted tiles are read first" in slow
    assert "falls" not in slow.partition("Nothing")[0]


@pytest.mark.parametrize("frames", [1, 40])
def test_pop_in_does_not_flatter_where_tiles_leave_the_view_before_they_arrive(frames):
    hurrying = feedback_of(*([spot(frame % 16, 0, 0)] for frame in range(frames)))
    run = stream(hurrying, prefetch="finer", latency=5)
    assert run["limited_by"] == "latency"
    assert "never pops in, so go by that share" in run.attrs["verdict"]
    assert run["oracle_pop_in"] <= run["baseline_pop_in"]


@pytest.mark.parametrize("prefetch", ["oracle", "", ["finer", 3], 8])
def test_only_the_policies_are_offered(prefetch):
    with pytest.raises(InputError, match="neighbours"):
        stream(panning(), prefetch=prefetch)


@pytest.mark.parametrize(
    ("name", "prefetch", "share"),
    [
        ("town", "neighbours", 1 / 3),
        ("terrain", "neighbours", 1 / 3),
        pytest.param("town", True, 0.1, marks=pytest.mark.slow),
        pytest.param("terrain", True, 0.1, marks=pytest.mark.slow),
    ],
)
def test_most_pop_in_goes_for_half_as_much_memory_again(name, prefetch, share):
    feedback = dx12lab.example(name)
    plain, run = (stream(feedback, storage="nvme", prefetch=each) for each in (False, prefetch))
    is_moving = plain["frame"] % 120 > 3 if name == "terrain" else plain["frame"] > 3
    before, after = (int(each["frame_pop_in"][is_moving].sum()) for each in (plain, run))
    assert after <= share * before
    assert run["pop_in_between_cuts"] <= share * run["baseline_pop_in_between_cuts"]
    assert run["cuts"] == (name == "terrain")
    assert run["oracle_pop_in_between_cuts"] <= run["pop_in_between_cuts"]
    assert run["peak_heap_bytes"] <= 1.5 * plain["peak_heap_bytes"]


def camera_at(x, degrees=0):
    eye, angle = np.array([x, 1.0, 0]), np.radians(degrees)
    return Camera(eye, eye + np.array([np.sin(angle), 0, np.cos(angle)]), "y", 60)


def test_the_camera_keeps_its_pace_but_does_not_repeat_a_jump():
    ahead = extrapolated([camera_at(x, 5 * x) for x in (0, 1, 2)], 4)
    assert ahead.position == pytest.approx(camera_at(6).position)
    assert ahead.target == pytest.approx(camera_at(6, 30).target)
    after_cut = extrapolated([camera_at(0), camera_at(1), camera_at(90, 120)], 4)
    assert after_cut.target == pytest.approx(camera_at(90, 120).target)


def test_the_camera_knows_nothing_of_where_it_will_turn():
    plane = Scene.builtin("plane")
    eyes, aims = (np.array([getattr(c, n) for c in plane.path]) for n in ("position", "target"))
    runs = []
    for frames in (np.arange(80, 0, -4), np.r_[80:40:-4, 44:84:4]):
        scene = plane.with_path(eyes[frames], aims[frames])
        feedback = dx12lab.simulate_feedback(scene, viewport=(1280, 720))
        runs.append(stream(feedback, prefetch="camera", scene=scene))
    assert_same_past(*runs, 9)
    assert runs[0]["frame_prefetched"][:10].any()
    assert runs[0]["pop_in_between_cuts"] < runs[0]["baseline_pop_in_between_cuts"]


def test_separate_views_have_no_pop_in_to_gain():
    views = Scene.builtin("plane").with_standing_places()
    feedback = dx12lab.simulate_feedback(views, viewport=(320, 180), frames=range(6))
    run = stream(feedback, prefetch=True, scene=views)
    assert (run["prefetched"], run["pop_in"], run["frame_pop_in"].max()) == (0, -1, -1)
    assert np.isnan(run["missing_share"])
    assert "baseline_pop_in" not in run
    assert "nothing was prefetched" in run.attrs["verdict"]
    assert "Popped in" not in stream_text(run, most_rows=1)


def test_a_sweep_does_not_praise_a_pool_in_which_tiles_never_arrive():
    over = {"prefetch": [False, True], "pool_bytes": [2 * TILE, 8 * TILE, 16 * TILE]}
    result = dx12lab.sweep(stream, panning(), over=over)
    assert result["pop_in_between_cuts"].values[:, [0, 2]].tolist() == [[0, 3], [0, 0]]
    verdict = result.attrs["verdict"]
    assert verdict.startswith("Pop-in between cuts is lowest, 0 tiles, with prefetch True and")
    assert "128 KiB" not in verdict
    assert "At 2 points, many wanted tiles never arrive" in verdict


def test_stored_runs_open_whole():
    old, new = (dx12lab.load(DATA / "formats" / f"run_{version}.nc") for version in (3, 4))
    assert dx12lab.validate(old) == dx12lab.validate(new) == []
    assert (old["prefetched"], old["pop_in_between_cuts"]) == (0, -1)
    xr.testing.assert_equal(new, stream(panning(), prefetch=True))
