"""A real program on a real Direct3D 12 implementation: vkd3d, on Mesa's software Vulkan driver."""

import pytest

import dx12lab
from tests.logger import programs
from tests.support import MIB
from tests.tables import rows


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return programs.build_small_engine(tmp_path_factory.mktemp("engine"))


@pytest.fixture(scope="module", params=["run now", "bundled"])
def capture(request):
    if request.param == "bundled":
        return dx12lab.example("small_engine")
    engine = request.getfixturevalue("engine")
    programs.run(engine, engine.with_suffix(".jsonl"))
    return dx12lab.load(engine.with_suffix(".jsonl"))


def test_it_breaks_no_rule_and_nothing_is_estimated(capture):
    assert dx12lab.validate(capture) == []
    assert capture.sizes["finding"] == 0
    assert "simulated" not in capture.attrs
    assert rows(capture.isel(resource=[4]), "resource", "name", "size", "payload") == [
        ("Mesh 0", MIB, 1_000_000)
    ]


def test_two_targets_alias_correctly(capture):
    result = dx12lab.aliasing(capture)
    assert result.sizes["hazard"] == 0
    assert rows(result, "group", "offset", "placements", "saved_bytes") == [(5 * MIB, 2, 4 * MIB)]


def test_the_pool_fragments_and_six_copies_empty_three_heaps(capture):
    before, after = (dx12lab.snapshot(capture, at) for at in ("fragmented", "defragmented"))
    for state, expected in ((before, (32 * MIB, 24 * MIB, 8)), (after, (8 * MIB, 0, 0))):
        pools = rows(
            dx12lab.fragmentation(state), "pool", "name", "heap_bytes", "gap_bytes", "gap_count"
        )
        assert ("meshes", *expected) in pools
    moves = dx12lab.moves(capture)
    assert rows(moves, "move", "pass", "name", "destination_offset") == [
        *((1, "Mesh 24", 1 * MIB), (1, "Mesh 28", 2 * MIB)),
        *((2, "Mesh 16", 3 * MIB), (2, "Mesh 20", 5 * MIB)),
        *((3, "Mesh 8", 6 * MIB), (3, "Mesh 12", 7 * MIB)),
    ]
    for steps in rows(moves, "move", "allocated", "copied", "adopted", "released"):
        assert list(steps) == sorted(set(steps))


def test_one_texture_leaks(capture):
    result = dx12lab.lifetimes(capture)
    assert rows(result, "survivor", "name", "bytes") == [("Décal", MIB)]
    assert "All was released but 'Décal' (1 MiB)." in result.attrs["verdict"]
    assert set(result["release_status"].values) == {"done"}
    assert rows(dx12lab.snapshot(capture), "heap", "kind") == [("committed",)]


def test_a_forgotten_clear_is_found_in_every_frame(engine, tmp_path):
    programs.run(engine, tmp_path / "log", "--forget-clear")
    capture = dx12lab.load(tmp_path / "log")
    hazards = dx12lab.aliasing(capture)
    assert set(capture["resource_name"].values[hazards["hazard_resource"].values]) == {"Bloom"}
    assert capture["event_frame"].values[hazards["hazard_event"].values].tolist() == [*range(7)]


def test_with_the_logger_disabled_it_runs_and_writes_nothing(tmp_path):
    programs.run(programs.build_small_engine(tmp_path, "-DDX12LAB_DISABLE"), tmp_path / "log")
    assert not (tmp_path / "log").exists()
