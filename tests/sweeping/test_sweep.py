import numpy as np
import pytest
import xarray as xr

import dx12lab
from dx12lab import InputError, InputWarning, stream, sweep
from tests.streaming.builders import TILE, steady, wandering
from tests.support import MIB


def looked_up(table, *, x):
    return {"cost": table[x]}


def test_each_point_equals_its_own_run():
    feedback = wandering()
    over = {"pool_bytes": ["3 MiB", 8 * MIB], "bias": np.arange(3)}
    result = sweep(stream, feedback, over=over, latency=1)
    assert result["missing_share"].dims == ("pool_bytes", "bias")
    assert result["pool_bytes"].values.tolist() == [3 * MIB, 8 * MIB]
    point = result.sel(pool_bytes=3 * MIB, bias=1)
    run = stream(feedback, pool_bytes="3 MiB", bias=1, latency=1)
    for name in ("missing_share", "loads", "limited_by", "frame_missing"):
        assert np.array_equal(point[name], run[name])
    assert point["point_verdict"] == run.attrs["verdict"]
    assert all({"description", "units"} <= each.attrs.keys() for each in result.variables.values())


def test_the_verdict_says_where_a_larger_pool_stops_helping():
    pools = [tiles * TILE for tiles in (512, 128, 256, 384, 1024)]  # 342 are needed
    result = sweep(stream, steady((0, 30)), over={"pool_bytes": pools})
    assert result.attrs["verdict"] == (
        "Pool size beyond 24 MiB does not help; share of tiles missing is 10% there."
    )


@pytest.mark.parametrize(
    ("costs", "verdict"),
    [
        ({1: 9.0, 2: 5.04, 3: 5.0}, "X beyond 2 does not help; cost is 5.04 there"),
        ({1: 9, 2: 3, 3: 7}, "Cost is best, 3, with x 2, and worse beyond"),
        ({1: 3, 2: 3, 3: 7}, "Cost is best, 3, with x 1 to 2, and worse beyond"),
        ({1: 9, 2: 5, 3: 4}, "Cost is still improving at the highest x, 3: 4"),
        ({1: 4, 2: 4}, "X makes no difference to cost, which is 4"),
        ({1: -1, 2: 6, 3: 6}, "X beyond 2 does not help; cost is 6 there"),
        ({"a": 4, "b": 2, "c": 3}, "Cost is best, 2, with x b"),
        ({5: 4, None: 2}, "Cost is best, 2, with x None"),
        ({5: 4}, "Cost is 4 at x 5"),
        ({1: np.nan, 2: np.nan}, "Cost is not known for any x"),
    ],
)
def test_verdicts(costs, verdict):
    assert sweep(looked_up, costs, over={"x": list(costs)}).attrs["verdict"] == f"{verdict}."


def test_a_failed_point_is_reported_and_loses_no_others():
    with pytest.warns(InputWarning, match="1 of 3 points failed, first at x 2: KeyError"):
        result = sweep(looked_up, {1: 10, 3: 30}, over={"x": [1, 2, 3]})
    assert result["cost"].values.tolist() == [10, -1, 30]
    assert result["error"].values.tolist() == ["", "KeyError: 2", ""]
    assert "1 of 3 points failed" in result.attrs["verdict"]


def test_none_text_and_named_values_are_coordinates_that_can_be_saved(tmp_path):
    over = {
        "evict_after": [0, None],
        "storage": ["hdd", None],
        "bandwidth": ["8 MiB/s"],
        "tail_tiles": {"small": 1, "mixed": [1, 2, 3]},
    }
    result = sweep(stream, wandering(frames=8), over=over)
    labels = [result[name].values.tolist() for name in over]
    assert labels == [[0, -1], ["hdd", "None"], [8 * MIB], ["small", "mixed"]]
    assert (result["tail_bytes"].sel(tail_tiles="mixed") == 6 * TILE).all()
    dx12lab.save(result, tmp_path / "sweep.nc")
    xr.testing.assert_identical(dx12lab.load(tmp_path / "sweep.nc"), result)


def test_block_sizes_for_replay(tmp_path):
    path = tmp_path / "requests.csv"
    path.write_text("op,id,size\n" + "".join(f"alloc,{n},{MIB}\n" for n in range(100)))
    over = {"block_size": ["16 MiB", "64 MiB", "256 MiB"]}
    result = sweep(dx12lab.replay, dx12lab.load(path), over=over, fixed_blocks=True)
    assert (result["peak_heap_bytes"] // MIB).values.tolist() == [112, 128, 256]
    assert result["heaps_created"].values.tolist() == [7, 2, 1]
    assert result["failures"].values.tolist() == [0, 0, 0]
    assert "best, 112 MiB, with block size 16 MiB, and worse beyond" in result.attrs["verdict"]


def test_failed_requests_come_before_saved_memory(tmp_path):
    path = tmp_path / "requests.csv"
    path.write_text(f"op,id,size\nalloc,a,{MIB}\nalloc,b,{MIB}\n")
    over = {"block_size": ["1 MiB", "2 MiB", "4 MiB"]}
    result = sweep(dx12lab.replay, dx12lab.load(path), over=over, allocator="tlsf")
    assert result.attrs["verdict"] == (
        "Block size beyond 2 MiB does not help; number of failures is 0 there."
    )


def test_limits_for_defragment(tmp_path):
    path = tmp_path / "heaps.csv"
    path.write_text("heap,offset,size,heap_size\na,0,40 MiB,64 MiB\nb,0,16 MiB,64 MiB\n")
    over = {"max_bytes_per_pass": ["8 MiB", "16 MiB", "32 MiB"]}
    result = sweep(dx12lab.defragment, dx12lab.load(path), over=over)
    assert (result["released_bytes"] // MIB).values.tolist() == [0, 64, 64]
    assert "beyond 16 MiB does not help; released bytes is 64 MiB" in result.attrs["verdict"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"over": {}}, "over must map"),
        ({"over": ["latency"]}, "over must map"),
        ({"over": {"pool_bytes": "8 MiB"}}, "needs a list of values for pool_bytes"),
        ({"over": {"latency": []}}, "no values"),
        ({"over": {"pool_bytes": ["1 MiB", MIB]}}, "more than once"),
        ({"over": {"pool": [1]}}, "unexpected keyword argument 'pool'.*pool_bytes"),
        ({"over": {"latency": [1]}, "latency": 2}, "both swept and fixed"),
        ({"over": {"latency": [-1, -2]}}, "Every point.*latency must be"),
        ({"over": {"latency": [1]}, "executor": 4}, "executor must be"),
        ({"over": dict.fromkeys(("latency", "bias", "evict_after"), range(999))}, "points"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        sweep(stream, steady((0, 1)), **arguments)


def test_a_result_without_figures_is_refused():
    with pytest.raises(InputError, match="must return a Dataset, a number"):
        sweep(lambda _, *, x: [x], None, over={"x": [1]})


def test_figures_have_the_names_and_values_that_the_function_gives_them():
    state = dx12lab.example("fragmented")
    point = sweep(dx12lab.defragment, state, over={"strategy": ["rebuild"]}).isel(strategy=0)
    plan = dx12lab.defragment(state, strategy="rebuild")
    figures = point.drop_vars(["point_verdict", "error"])
    assert {name: each.item() for name, each in figures.items()}.items() <= plan.attrs.items()
    assert {"move_count", "copied_bytes", "heaps_created"} <= set(figures)
