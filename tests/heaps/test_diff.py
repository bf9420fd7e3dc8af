import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dx12lab import InputError, Recorder, diff, lifetimes, snapshot, table, timeline
from dx12lab.model.capture_schema import build_capture
from tests.heaps.histories import EVENTS, bytes_of, history, is_live, placements
from tests.support import GIB, MIB


def dump(*blocks, first_block=0):
    """Blocks of 64 MiB, each a list of (name, MiB) or (name, MiB, key), packed from 0."""
    rows = [
        (block, sum(row[1] for row in rows[:index]) * MIB, *row, "")[:5]
        for block, rows in enumerate(blocks)
        for index, row in enumerate(rows)
    ]
    heap, offset, name, size, key = ([row[field] for row in rows] for field in range(5))
    size = [each * MIB for each in size]
    keys = [f"DEFAULT/{first_block + block}" for block in range(len(blocks))]
    return build_capture(
        {
            "segment": {"name": ["L1"], "kind": "video"},
            "heap": {"key": keys, "size": 64 * MIB, "segment": 0},
            "resource": {"name": name, "key": key, "size": size},
            "placement": {"resource": range(len(rows)), "heap": heap, "offset": offset}
            | {"size": size},
        },
        attrs={"not_recorded": "aliasing lifetimes"},
    )


def changes(result):
    rows = table(result, "resource")
    return [(row.name, row.change, row.growth // MIB, row.matched_by) for row in rows.itertuples()]


def test_growth_between_two_builds_is_split_into_parts_that_sum():
    before = dump([("shadow", 16), ("sky", 8), ("logo", 2)])
    after = dump([("sky", 8), ("decal_1", 3), ("decal_2", 3)], [("shadow", 64)])
    result = diff(before, after)
    assert changes(result) == [
        ("shadow", "resized", 48, "name"),
        ("decal_1", "added", 3, "none"),
        ("decal_2", "added", 3, "none"),
        ("logo", "removed", -2, "none"),
        ("sky", "moved", 0, "name"),
    ]
    assert result.attrs["verdict"] == (
        "+64 MiB of heaps: shadow +48 MiB, decal +6 MiB, logo -2 MiB, idle space +12 MiB. "
        "Resources: 2 added, 1 removed, 1 resized, 1 moved. Heaps: 1 created."
    )
    sky = table(result, "resource").iloc[-1]
    assert (sky["offset_before"], sky["offset_after"]) == (16 * MIB, 0)
    assert sky["heap_before_name"] == sky["heap_after_name"] == "DEFAULT/0"
    assert result["heap_change"].values.tolist() == ["kept", "created"]
    assert result["total_peak_bytes_before"] == result["total_aliased_bytes_after"] == -1
    assert "total_peak_bytes_growth" not in result


@settings(max_examples=20)
@given(st.permutations([("a", 4), ("b", 4), ("twin", 2), ("twin", 2), ("", 1), ("", 1), ("", 3)]))
def test_a_reshuffle_is_not_growth(rows):
    before = dump([("a", 4), ("twin", 2), ("", 1), ("", 3)], [("b", 4), ("twin", 2), ("", 1)])
    result = diff(before, dump(rows[:2], rows[2:], first_block=1))
    assert set(result["resource_change"].values) <= {"moved", "unchanged"}
    assert result.sizes["part"] == 0
    assert result.attrs["verdict"].startswith("No growth.")


def test_look_alikes_are_paired_by_place_or_else_by_an_admitted_guess():
    result = diff(dump([("twin", 2), ("twin", 2)]), dump([("twin", 2), ("gap", 1), ("twin", 2)]))
    assert changes(result)[1:] == [
        ("twin", "moved", 0, "ambiguous"),
        ("twin", "unchanged", 0, "place"),
    ]
    assert "1 pair is a guess" in result.attrs["verdict"]


def test_a_name_outranks_a_pointer_that_another_run_happened_to_reuse():
    before = dump([("rock", 4, "A0"), ("tree", 4, "B0"), ("old", 2, "C0")])
    after = dump([("rock", 4, "B0"), ("tree", 4, "A0"), ("new", 2, "C0")])
    assert changes(diff(before, after)) == [
        ("new", "renamed", 0, "key"),
        ("rock", "unchanged", 0, "name"),
        ("tree", "unchanged", 0, "name"),
    ]


@pytest.mark.parametrize(
    ("key", "is_serial"),
    [
        (str, True),
        (lambda n: f"texture_{37 * n}", True),
        (lambda n: f"{n + 8:x}", True),
        (lambda n: f"{5 * n:016X}", True),
        (lambda n: str(10**12 + n), True),
        (lambda n: f"{0x1D4A0F3B000 + 0x140 * n:016X}", False),
    ],
)
def test_serial_ids_of_two_runs_are_not_taken_for_renames(key, is_serial):
    before, after = (
        dump([(name, 4, key(n)) for n, name in enumerate(["sky", *names], 1)])
        for names in (("oak", "fern"), ("dune", "cactus"))
    )
    told = sorted(change for _, change, *_ in changes(diff(before, after)))
    expected = ["added"] * 2 + ["removed"] * 2 if is_serial else ["renamed"] * 2
    assert told == [*expected, "unchanged"]


def test_a_second_name_is_a_rename_of_no_bytes_and_one_lifetime():
    recorder = Recorder()
    texture = recorder.create_committed_resource("16 MiB", name="Texture2D")
    early = recorder.capture()
    recorder.set_name(texture, "cliff_albedo")
    capture = recorder.capture()
    for before in (snapshot(capture, 0), early):
        result = diff(before, capture)
        assert [row[:3] for row in changes(result)] == [("cliff_albedo", "renamed", 0)]
        assert result["resource_name_before"].item() == "Texture2D"
        assert (result["owner_name"].item(), result["owner_growth"].item()) == ("cliff", 0)
    survivors = table(lifetimes(capture), "survivor")
    assert survivors[["name", "owner_name", "start"]].values.tolist() == [
        ["cliff_albedo", "cliff", 0]
    ]


def test_within_one_capture_ids_decide_and_addresses_are_given():
    recorder = Recorder()
    first, second = recorder.create_heap("64 MiB"), recorder.create_heap("64 MiB")
    old = recorder.create_placed_resource(first, "8 MiB", "8 MiB", name="rock")
    scratch = recorder.create_placed_resource(second, "32 MiB", "1 MiB", name="scratch")
    tiled = recorder.create_reserved_resource("1 GiB", name="terrain")
    recorder.set_marker("start")
    recorder.copy_resource(recorder.move(old, second, "16 MiB"), old)
    recorder.set_marker("copied")
    for each in (old, first, scratch):
        recorder.release(each)
    recorder.create_placed_resource(second, "32 MiB", "1 MiB", name="scratch")
    recorder.update_tile_mappings(tiled, second, tiles=32)
    recorder.create_reserved_resource("2 GiB", name="clouds")
    capture = recorder.capture()
    result = diff(snapshot(capture, "start"), snapshot(capture))
    assert changes(result) == [
        ("terrain", "remapped", 2, "id"),
        ("scratch", "removed", -1, "none"),
        ("scratch", "added", 1, "none"),
        ("rock", "moved", 0, "id"),
        ("clouds", "added", 0, "none"),
    ]
    rock, bases = table(result, "resource").iloc[3], capture["heap_address"].values.tolist()
    assert rock["address_before"] == bases[0] + 8 * MIB
    assert rock["address_after"] == bases[1] + 16 * MIB
    assert result["heap_change"].values.tolist() == ["freed", "kept"]
    assert result["total_address_space_growth"] == 2 * GIB - 64 * MIB
    midway = diff(snapshot(capture, "start"), snapshot(capture, "copied"))
    assert changes(midway)[0] == ("rock", "moved", 8, "id")


def test_two_histories_give_the_change_in_peak_and_keep_segments_apart():
    def run(spike, staging):
        recorder = Recorder()
        recorder.create_committed_resource(staging, type="UPLOAD", name="staging")
        recorder.create_committed_resource("8 MiB", name=f"ui_{spike}")
        recorder.release(recorder.create_committed_resource(spike, name="spike"))
        return recorder.capture()

    result = diff(run("100 MiB", "4 MiB"), run("300 MiB", "6 MiB"))
    assert result["total_peak_bytes_growth"] == 202 * MIB
    assert result.verdict.startswith(
        "+200 MiB of heaps in L1 (video memory) at their peaks: spike +200 MiB. "
        "+2 MiB of heaps in L0 (system memory) at their peaks: staging +2 MiB."
    )


def test_a_committed_resource_under_another_pointer_has_not_moved():
    def run(names):
        tables = {
            "heap": {"key": ["0x10", "0x20"], "size": MIB, "kind": "committed"},
            "resource": {"name": names, "key": ["0x10", "0x20"], "size": MIB},
            "placement": {"resource": [0, 1], "heap": [0, 1], "offset": 0, "size": MIB},
        }
        return build_capture(tables)

    assert diff(run(["a", "b"]), run(["b", "a"])).verdict == "No growth. No resource changed."


def test_video_memory_is_compared_whatever_each_source_calls_it():
    before = dump([("a", 8)])
    before["segment_name"].values[0] = "video"
    assert diff(before, dump([("a", 8)], []))["segment_growth"].values.tolist() == [64 * MIB]


def test_requests_without_heaps_are_not_taken_for_no_memory():
    requests = build_capture({"resource": {"size": [MIB, MIB], "start": [0, 1]}}, events=2)
    for result in (diff(requests, requests), lifetimes(requests), timeline(requests)):
        assert "replay or pack them first" in result.attrs["verdict"]


def test_a_summary_is_compared_by_its_totals_only():
    segment = {"name": ["L1"], "stated_heap_bytes": 192 * MIB, "stated_allocation_bytes": 50 * MIB}
    summary = build_capture({"segment": segment}, attrs={"not_recorded": "map aliasing lifetimes"})
    detailed = dump([("a", 8)], [])
    for sign, sides in ((1, (detailed, summary)), (-1, (summary, detailed))):
        result = diff(*sides)
        assert result.sizes["resource"] == 0
        assert (result["part_growth"] * sign // MIB).values.tolist() == [42, 22]
        assert "totals only" in result.attrs["verdict"]


@settings(max_examples=30)
@given(placements(), placements(), st.integers(0, EVENTS - 1))
def test_parts_agree_with_counting_bytes(old, new, event):
    def state(rows):
        names = [f"{'ab'[row[1] % 2]}_{row[3]}" for row in rows]
        return snapshot(history(rows, resource={"name": names}), event)

    def figures(rows, heaps):
        live = [row for row in rows if is_live(row, event) and row[0] in heaps]
        placed = [sum(row[2] for row in live if row[1] % 2 == odd) for odd in (0, 1)]
        occupied = len(set().union(*map(bytes_of, live)))
        return np.array([*placed, -occupied, occupied - sum(placed)])

    result = diff(state(old), state(new))
    parts = table(result, "part")
    for segment, heaps in (("L1", (0, 2)), ("L0", (1,))):
        growth = figures(new, heaps) - figures(old, heaps)
        expected = zip(("a", "b", "idle space", "aliasing"), growth, strict=True)
        found = parts[parts["segment_name"] == segment]
        assert dict(found[["name", "growth"]].values) == {k: v for k, v in expected if v}
    assert result["resource_growth"].sum() == result["total_placed_bytes_growth"]
    assert result["owner_growth"].sum() == result["total_placed_bytes_growth"]


def test_owners_can_be_given_and_bad_input_is_refused():
    result = diff(dump([]), dump([("sm_rock", 4), ("t_rock", 2)]), owners={"Rocks": "*rock"})
    assert table(result, "owner")[["name", "added"]].values.tolist() == [["Rocks", 2]]
    with pytest.raises(InputError, match="load"):
        diff("before.json", dump([]))
    # A history stands for when it was running, not for the nothing that it ends with.
    assert diff(history([(0, 0, 4, 0, 3)]), dump([]))["total_placed_bytes_growth"] == -4
