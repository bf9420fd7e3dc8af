"""`replay` with `defragment`, against the real D3D12MA, a slow model, and arithmetic."""

import io
import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest

import dx12lab
from tests.defrag.audit import audit_play
from tests.defrag.games import game, requests
from tests.defrag.play_model import modelled
from tests.support import DATA, KIB, MIB

LIBRARY = ("fast", "balanced", "full")
SETTINGS = ["algorithm", "max_bytes_per_pass", "latency"]
example = cache(dx12lab.example)


def played(capture, strategy="compact", limit=16 * MIB, lag=2, **options):
    return dx12lab.replay(
        capture, defragment=strategy, max_bytes_per_pass=limit, frames_in_flight=lag, **options
    )


def check_recordings(trace, results, folder, **options):
    """Returns how many runs had their moves recorded."""
    frames = pd.read_csv(folder / "frames.csv.gz").groupby(SETTINGS)
    plain, with_moves = results.query("algorithm == 'none'").iloc[0], 0
    for real in results.query("algorithm != 'none'").itertuples():
        setting = real.algorithm, real.max_bytes_per_pass, real.latency
        result = played(trace, *setting, **options)
        for prefix, run, key in (("", real, setting), ("baseline_", plain, ("none", 0, 0))):
            assert result.attrs[f"{prefix}peak_video_bytes"] == run.peak_video_heap_bytes
            assert result.attrs[f"{prefix}mean_video_bytes"] == run.mean_video_heap_bytes
            for name in ("video", "peak_video"):
                recorded = frames.get_group(key)[f"{name}_heap_bytes"]
                np.testing.assert_array_equal(result[f"frame_{prefix}{name}_bytes"], recorded)
        recorded = frames.get_group(setting)
        np.testing.assert_array_equal(result["frame_copied_bytes"], recorded["bytes_copied"])
        ends, heap = result["frame_last_event"].values[:, None], result.variables
        is_made = heap["heap_start"].values <= ends
        system = (heap["heap_type"].values != "DEFAULT") * heap["heap_size"].values
        is_live = is_made & (ends < heap["heap_stop"].values)
        np.testing.assert_array_equal(is_live @ system, recorded["system_heap_bytes"])
        blocks = is_made[:, heap["heap_kind"].values == "explicit"].sum(1)
        np.testing.assert_array_equal(blocks, recorded["heaps_created"])
        assert (result.move_count, result.passes) == (real.moves, real.passes)
        assert result.lower_bound_video_bytes == real.lower_bound_bytes
        name = f"{real.algorithm}_{real.max_bytes_per_pass >> 20}mib_latency{real.latency}.csv.gz"
        if (folder / f"moves_{name}").exists():
            check_moves(result, pd.read_csv(folder / f"moves_{name}"), real.moves_destroyed)
            check_first_places(result, pd.read_csv(folder / f"placements_{name}"))
            with_moves += 1
    return with_moves


def block_ids(keys):
    return keys.str.rpartition("/")[2].astype(int).to_numpy()


def check_moves(result, real, destroyed):
    moves = dx12lab.table(dx12lab.moves(result), "move")
    ours = {
        "frame": result["event_frame"].values[moves["allocated"].to_numpy(int)],
        "id": result["resource_key"].values[moves["resource"].to_numpy(int)].astype(int),
        "src_block": block_ids(moves["source_key"]),
        "src_offset": moves["source_offset"],
        "dst_block": block_ids(moves["destination_key"]),
        "dst_offset": moves["destination_offset"],
    }
    for name, values in ours.items():
        np.testing.assert_array_equal(values, real[name], name)
    freed = result["resource_freed"].values
    assert np.count_nonzero(result["event_frame"].values[freed[freed >= 0]] < 900) == destroyed


def check_first_places(result, real):
    rows = dx12lab.table(result, "placement").join(dx12lab.table(result, "heap")["key"], on="heap")
    rows = rows[rows["source"].isna() & (rows["key"] != "")]
    np.testing.assert_array_equal(block_ids(rows["key"]), real["block_id"])
    np.testing.assert_array_equal(rows["offset"], real["offset"])


def test_the_recording_in_the_repository():
    folder = DATA / "d3d12ma/play"
    assert check_recordings(example("open_world"), pd.read_csv(folder / "results.csv"), folder) == 1


@pytest.mark.parametrize("tier", [1, 2])
def test_every_recording_and_compact_beside_them(shared, tier):
    root, name = shared / "reference/d3d12ma", f"tier{tier}_default"
    trace = dx12lab.load(root / "allocator" / name / "trace.csv.gz")
    results = pd.read_csv(root / "play/results.csv").query("workload == @name")
    assert len(results) == 19
    assert check_recordings(trace, results, root / "play" / name, heap_tier=tier) == 3
    for lag, library in results.query(f"max_bytes_per_pass == {16 * MIB}").groupby("latency"):
        ours = played(trace, lag=lag, heap_tier=tier)
        assert ours.peak_video_bytes <= library["peak_video_heap_bytes"].min()
        assert ours.peak_video_bytes <= 1.02 * library["lower_bound_bytes"].min()
        assert ours.mean_video_bytes <= library["mean_video_heap_bytes"].min()
        assert ours.copied_bytes <= library["bytes_copied"].max()


@pytest.mark.parametrize(
    ("seed", "strategy", "lag"),
    [(n, *each) for n, each in enumerate(itertools.product(("compact", *LIBRARY), (0, 1, 3)))],
)
def test_against_the_slow_model(seed, strategy, lag):
    source = game(seed, count=160, frames=50, largest=2 * MIB, sizes=("any", "mips")[seed % 2])
    random = np.random.default_rng(seed)
    source["resource_pinned"].values[:] = random.random(source.sizes["resource"]) < 0.03 * lag
    source["resource_alignment"].values[:] = (
        random.choice([64, 256], source.sizes["resource"]) * KIB
    )
    options = {
        "heap_tier": 1 + seed % 2,
        "block_size": 8 * MIB,
        "defragment": strategy,
        "max_bytes_per_pass": (None, MIB, 3 * MIB, MIB // 2, 2 * MIB)[seed % 5],
        "frames_in_flight": lag,
    }
    model, result = modelled(source, **options), dx12lab.replay(source, **options)
    assert result["frame_video_bytes"].values.tolist() == model.footprint
    moves = dx12lab.table(dx12lab.moves(result), "move")
    frames = result["event_frame"].values[moves["allocated"].to_numpy(int)]
    ours = frames, moves["resource"], block_ids(moves["destination_key"])
    assert list(zip(*ours, moves["destination_offset"], strict=True)) == model.copies
    stays = set(source["resource"].values[source["resource_pinned"].values])
    audit_play(source, result, max_bytes=options["max_bytes_per_pass"], lag=lag, stays=stays)


@pytest.mark.parametrize("sizes", ["any", "mips", "few"])
def test_compact_is_no_worse_than_the_library_on_other_games(sizes):
    source = game(100, count=1200, frames=300, largest=32 * MIB, sizes=sizes)
    ours, *library = (played(source, strategy) for strategy in ("compact", *LIBRARY))
    for figure in ("peak_video_bytes", "mean_video_bytes"):
        assert ours[figure] <= min(each[figure] for each in library)


def test_heaps_fit_textures_that_are_a_third_over_a_power_of_two():
    size = 171 * 64 * KIB
    source = requests(*(f"alloc,{n},{size},{n // 10}" for n in range(40)))
    assert played(source).peak_video_bytes == 40 * size


@pytest.mark.parametrize("name", ["harbour", "small_engine", "level_loads"])
@pytest.mark.parametrize("strategy", ["compact", "full"])
def test_logs_give_a_capture_like_any_other(name, strategy):
    source = example(name)
    result, plain = played(source, strategy, defragment_custom_pools=True), dx12lab.replay(source)
    audit_play(source, result, max_bytes=16 * MIB)
    for figure in ("peak_video_bytes", "mean_video_bytes", "heaps_created", "failures"):
        assert result[f"baseline_{figure}"] == plain[figure]
    assert dx12lab.moves(result)["copied_bytes"] == result["copied_bytes"]
    assert dx12lab.aliasing(result).verdict.startswith("No two live resources overlap.")
    leaks = (dx12lab.lifetimes(each)["leaked_bytes"] for each in (result, plain))
    assert len(set(map(int, leaks))) == 1
    assert "frame" not in dx12lab.snapshot(result, "peak").dims
    assert "the source's own heaps peak at" in result.verdict


def test_a_result_is_stored_and_shown_and_holds_the_same_requests(tmp_path):
    source = game(3, count=300, frames=40)
    result = played(source)
    assert (result["resource_freed"] >= 0).any()
    dx12lab.save(result, tmp_path / "played.nc")
    assert dx12lab.load(tmp_path / "played.nc").identical(result)
    again, plain = dx12lab.replay(result), dx12lab.replay(source)
    np.testing.assert_array_equal(again["placement_offset"], plain["placement_offset"])
    dx12lab.HistoryView(result).close()


def two_half_empty_blocks(*later):
    """Four resources of 4 MiB fill two blocks of 8 MiB. In frame 1, one of each is freed."""
    return requests(
        *(f"alloc,{name},{4 * MIB},0" for name in "abcd"), "free,a,,1", "free,c,,1", *later
    )


def test_a_source_stays_taken_until_its_pass_ends():
    result = played(two_half_empty_blocks("dump,,,5"), lag=3, copy_bandwidth="4 MiB/s")
    assert (result["frame_video_bytes"].values // MIB).tolist() == [16, 16, 16, 16, 8, 8]
    assert result.copy_seconds_per_frame == pytest.approx(1 / 6)
    assert "at an assumed 4 MiB/s, the estimates are 166.67 ms and 1,000.00 ms" in result.verdict


def test_a_pass_in_flight_at_the_end_is_no_leak():
    result = played(two_half_empty_blocks())
    assert result["frame"].values.tolist() == [0, 1]
    assert "never" not in dx12lab.moves(result).verdict


def test_the_verdict_says_when_the_peak_rises_or_the_gain_is_chance():
    # The reservation takes the hole that the new request would have had.
    source = two_half_empty_blocks(f"alloc,e,{4 * MIB},2", f"alloc,f,{4 * MIB},2")
    result = played(source, "fast", block_size=8 * MIB, fixed_blocks=True)
    assert "rises by 8 MiB, from 16 MiB to 24 MiB; the lower bound is 16 MiB" in result.verdict
    assert "makes the peak worse" in result.verdict
    result = played(two_half_empty_blocks())
    assert "The gain is within one heap (16 MiB)" in result.verdict
    assert "gives all of that with no copy" in result.verdict
    assert "within one heap" not in played(example("open_world")).verdict


def test_frames_over_a_budget_that_is_given_or_recorded():
    source = two_half_empty_blocks("dump,,,5")
    assert played(source).frames_over_budget == -1
    pools = {"all": {"block_size": 8 * MIB, "max_size": 8 * MIB}}
    result = played(source, budget="12 MiB", pools=pools)
    assert (result.frames_over_budget, result.baseline_frames_over_budget) == (4, 6)
    assert "over budget in 4 of 6 frames, against 6 without" in result.verdict
    assert (played(example("level_loads"))["frame_budget"] == 768 * MIB).all()


def test_a_lower_peak_with_more_failures_says_so():
    source = two_half_empty_blocks(f"alloc,e,{4 * MIB},2", f"alloc,f,{4 * MIB},2")
    pools = {"all": {"block_size": 8 * MIB, "max_size": 8 * MIB, "max_blocks": 2}}
    verdict = played(source, pools=pools).verdict
    assert "1 request fails, against 0 without, so the peaks do not hold the same" in verdict


def test_as_many_failures_need_not_be_the_same_ones():
    """Without, the halves of two blocks have no room for `e`. With, it takes the room of `f`."""
    source = two_half_empty_blocks(f"alloc,e,{8 * MIB},5", f"alloc,f,{MIB},6")
    pools = {"all": {"block_size": 8 * MIB, "max_size": 8 * MIB, "max_blocks": 2}}
    verdict = played(source, pools=pools).verdict
    assert "1 request fails, against 1 without, so the peaks do not hold the same" in verdict


def test_a_last_frame_that_creates_something_is_no_shutdown():
    source = two_half_empty_blocks(f"alloc,e,{200 * MIB},2", *(f"free,{n},,2" for n in "bde"))
    result = played(source, budget="100 MiB")
    assert "over budget in 1 of 3 frames, against 1 without" in result.verdict
    plain = dx12lab.replay(source, budget="100 MiB")
    assert result.baseline_mean_video_bytes == plain.mean_video_bytes


def test_a_gain_over_the_model_is_not_passed_off_as_one_over_the_program():
    verdict = played(example("small_engine")).verdict
    assert "own heaps peak at 43 MiB, so this is no gain over them" in verdict.split(". ")[1]
    assert "no gain over them" not in played(example("level_loads")).verdict


def test_the_verdict_says_when_the_copies_do_harm():
    later = f"alloc,e,{4 * MIB},2", f"alloc,f,{4 * MIB},2"
    verdict = played(two_half_empty_blocks(*later)).verdict
    assert "With no copy at all, its way of making and filling heaps peaks lower, at 16" in verdict


def test_a_window_of_frames_lacks_the_fragmentation_before_it():
    made = '{{"op": "committed", "id": {}, "kind": "buffer", "width": 65536}}\n{{"op": "frame"}}\n'
    log = ('{"dx12lab_log": 1}\n' + "".join(map(made.format, range(6)))).encode()
    for frames, is_told in (((2, 5), True), ((0, 4), False)):
        verdict = played(dx12lab.load(io.BytesIO(log), frames=frames)).verdict
        assert ("packed afresh" in verdict) == is_told


def test_custom_pools():
    source = dx12lab.load(DATA / "d3d12ma/allocator/custom_pools/trace.csv.gz")
    names = [name for name in np.unique(source["request_pool"]) if name[:1].isdigit()]
    linear = next(name for name in names if "Streaming" not in name and "LOD0" not in name)
    options = {"pools": {linear: {"algorithm": "linear", "block_size": "64 MiB"}}}

    def moved_in(result):
        return set(dx12lab.moves(result)["move_pool"].values) & set(names)

    default = played(source, "fast", **options)
    assert not moved_in(default)
    assert "defragment_custom_pools=True" in default.verdict
    for strategy in ("fast", "compact"):
        result = played(source, strategy, defragment_custom_pools=True, **options)
        assert moved_in(result) == set(names) - {linear}
    audit_play(source, result, max_bytes=16 * MIB)


def test_what_was_aliased_stays():
    def moved(offset_of_b):
        recorder = dx12lab.Recorder()
        heap = recorder.create_heap("64 MiB")
        made = [
            recorder.create_placed_resource(heap, at * MIB, "4 MiB")
            for at in (0, offset_of_b, 8, 12)
        ]
        recorder.present()
        recorder.release(made[0])
        recorder.release(made[2])
        recorder.present()
        recorder.set_marker("end")
        return played(recorder.capture())

    assert moved(4).move_count == 1
    assert moved(0).move_count == 0
    assert "4 (pinned, in a heap with aliasing, or for ray tracing) cannot move" in moved(0).verdict


def test_long_pauses_are_skipped_and_absurd_ones_refused():
    result = played(two_half_empty_blocks("dump,,,200000"), "full")
    assert result.sizes["frame"] == 200_001
    with pytest.raises(dx12lab.InputError, match="past the limit"):
        played(two_half_empty_blocks(f"dump,,,{10**12}"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fragmented", "when each was created and freed.*dx12lab record"),
        ("frame_targets", "records none.*frame column"),
        ("deferred_frame", "records only one"),
    ],
)
def test_a_file_without_frames_or_lifetimes_is_told_what_to_record(name, message):
    with pytest.raises(dx12lab.InputError, match=message):
        played(example(name))


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "rebuild"},
        {"lag": -1},
        {"limit": 0},
        {"copy_bandwidth": 0},
        {"allocator": "tlsf"},
    ],
)
def test_bad_settings(options):
    with pytest.raises(dx12lab.InputError):
        played(two_half_empty_blocks(), **options)


def test_a_sweep_may_include_no_defragmentation():
    over = {"defragment": [None, "compact"]}
    result = dx12lab.sweep(dx12lab.replay, two_half_empty_blocks(), over=over, frames_in_flight=0)
    assert result["copied_bytes"].values.tolist() == [0, 4 * MIB]
    assert result["copied_bytes_per_frame"].values.tolist() == [0, 2 * MIB]


def test_advise_promises_no_smaller_heaps_to_a_pool_that_may_have_only_so_many():
    pools = {"all": {"block_size": None, "max_size": 32 * MIB, "max_blocks": 100}}
    plain = dx12lab.replay(game(1, count=500, frames=80), pools=pools)
    assert dx12lab.advise(plain, kinds="defragment").final_bytes == played(plain).peak_video_bytes


def test_one_moment_does_not_pass_for_the_peak_and_advise_prices_play():
    plain = dx12lab.replay(example("open_world"))
    result, plan = (
        played(example("open_world")),
        dx12lab.defragment(dx12lab.snapshot(plain, "peak")),
    )
    assert plan.released_video_bytes > plain.peak_video_bytes - result.peak_video_bytes
    assert "the peak during play may fall less" in plan.verdict
    advice = dx12lab.advise(plain, kinds="defragment")
    assert advice["final_bytes"] == result["peak_video_bytes"]
    assert not dx12lab.advise(plain, kinds="defragment", keep="*").sizes["change"]
