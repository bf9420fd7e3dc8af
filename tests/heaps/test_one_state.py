"""`summary`, `fragmentation`, `explain_failure` and `snapshot`, with cases from public reports."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dx12lab
from dx12lab import InputError, InputWarning
from dx12lab.heaps.names import owners_of
from dx12lab.plots.map_layout import MapLayout
from tests.captures import block, dump_text, loaded
from tests.support import KIB, MIB


def mebibytes(data, *names):
    return [data[name].values.ravel()[0] / MIB for name in names]


def holed_pool(**options):
    ranges = [(at * 8 * MIB, 8 * MIB, "mesh") for at in range(8) if at != 3]
    return loaded(dump_text([block(64 * MIB, *ranges)] * 4, **options))


def test_scenario_1_an_out_of_memory_log_from_an_integrated_gpu():
    blocks = [block(3720 * MIB, (0, 1900 * MIB, "Terrain/a"), (1900 * MIB, 1770 * MIB, ""))]
    dump = dump_text(blocks, budget=3300 * MIB, usage=4000 * MIB, uma=True)
    capture = loaded(f"12:00:01 ERROR E_OUTOFMEMORY\n12:00:01 INFO {dump}\n12:00:02 Exit\n")
    totals = dx12lab.summary(capture)
    figures = ("segment_over_budget", "segment_outside_bytes", "segment_idle_bytes")
    assert mebibytes(totals, *figures) == [700, 280, 50]
    for words in (
        "700 MiB over budget",
        "cannot close the gap",
        "Terrain holds the most, 1,900 MiB",
    ):
        assert words in totals.attrs["verdict"]
    assert totals["owner_name"].values.tolist() == ["Terrain", "(unnamed)"]
    assert dx12lab.explain_failure(capture, "64 MiB")["outcome"] == "over_budget"


def test_scenario_6_enough_is_free_but_not_in_one_piece():
    answer = dx12lab.explain_failure(holed_pool(), "16 MiB", max_heaps=4)
    assert answer["outcome"] == "fragmentation"
    assert mebibytes(answer, "free_bytes", "largest_hole") == [32, 8]


@pytest.mark.parametrize(
    ("size", "options", "budget", "outcome"),
    [
        (8, {"max_heaps": 4}, 256, "fits"),
        (16, {"max_heaps": 5}, 1024, "fits"),
        (16, {}, 260, "fragmentation"),
        (16, {}, 200, "over_budget"),
        (40, {}, 260, "over_budget"),
        (40, {"max_heaps": 4}, 1024, "pool_full"),
        (65, {"max_heaps": 4}, 1024, "too_large"),
        (2000, {}, 1024, "too_large"),
        (8, {"max_heaps": 4, "alignment": "16 MiB"}, 1024, "fragmentation"),
    ],
)
def test_each_outcome(size, options, budget, outcome):
    answer = dx12lab.explain_failure(holed_pool(budget=budget * MIB), size * MIB, **options)
    assert answer["outcome"].item() == outcome


def test_a_custom_pool_cannot_exceed_its_block_size():
    text = dump_text([block(4 * MIB)], custom=True).replace(str(64 * MIB), str(4 * MIB))
    assert dx12lab.explain_failure(loaded(text), "5 MiB", pool="Meshes")["outcome"] == "too_large"
    with pytest.raises(InputError, match="Choose from '0 - Meshes'"):
        dx12lab.explain_failure(loaded(text), 1, pool="Mesh")


def test_scenario_7_empty_heaps_are_not_fragmentation():
    waste = dx12lab.fragmentation(loaded(dump_text([block(64 * MIB)] * 4)))
    assert mebibytes(waste, "empty_heap_bytes", "gap_bytes") == [256, 0]
    assert waste["fragmentation"] == waste["pool_fragmentation"] == 0
    assert waste.attrs["formula"].startswith("1 - ")


def test_scenario_10_four_figures_for_memory_used(shared):
    totals = dx12lab.summary(dx12lab.load(shared / "samples/vma-json/vma3_amd_sample.json"))
    row = dx12lab.table(totals, "segment").set_index("kind").loc["video"]
    assert row[["allocation_bytes", "heap_bytes", "usage", "budget", "outside_bytes"]].tolist() == [
        *(39_781_532, 83_918_848, 155_025_408, 7_737_008_128, 71_106_560)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "heap,offset,size,name,heap_size\nh,0,16MiB,bloom,64MiB\nh,0,16MiB,ao,64MiB\n",
        dump_text([block(64 * MIB, (0, 16 * MIB, "bloom"), (0, 16 * MIB, "ao"))]),
    ],
    ids=["csv", "dump"],
)
def test_scenario_12_two_targets_at_one_offset(text):
    capture = loaded(text)
    totals = dx12lab.summary(capture)
    assert mebibytes(totals, "occupied_bytes", "idle_bytes") == [16, 48]
    assert "aliasing saves 16 MiB" in totals.attrs["verdict"]
    box = MapLayout(capture).boxes(np.arange(2))
    assert box["bottom"][0] == pytest.approx(box["top"][1])
    drawn = dx12lab.HeapMap(capture).figure.select_one({"name": "heap_map_blocks"})
    assert sorted(drawn.data["name"]) == ["ao", "bloom"]


@pytest.mark.parametrize(
    ("options", "blocks", "rows"),
    [({"detailed": False}, 1, 0), ({"custom": True}, 1, 1), ({}, 0, 0)],
)
def test_scenario_13_summary_only_custom_only_and_empty(options, blocks, rows):
    capture = loaded(dump_text([block(64 * MIB, (0, MIB, "a"))] * blocks, **options))
    totals = dx12lab.summary(capture)
    figures = ("heap_bytes", "allocation_bytes", "segment_budget")
    assert mebibytes(totals, *figures) == [64 * blocks, blocks, 8192]
    view = dx12lab.HeapMap(capture)
    assert ("pass TRUE" in view.verdict) == ("detailed" in options)
    assert view.figure.select_one({"name": "heap_map_rows"}).length == rows
    assert (dx12lab.fragmentation(capture)["gap_bytes"] == -1) == ("detailed" in options)


def test_scenario_14_names_outside_ascii():
    ranges = [(at, 1, name) for at, name in enumerate(["café", "KATAKANA", '<b>&"'])]
    text = dump_text([block(MIB, (9, 99, '<b>&"'), *ranges)]).replace("KATAKANA", r"\u30M6")
    capture = loaded(text + "\0", "utf-16")
    assert "notices" not in capture.attrs
    assert capture["resource_name"].values.tolist()[1:] == ["café", "テ", '<b>&"']
    view = dx12lab.HeapMap(capture, color_by="owner")
    page = view._verdict.value + view._legend.value
    assert "<b>" not in page
    assert page.count("&lt;b&gt;&amp;&quot;") == 2


def test_padding_is_measured_only_where_the_payload_is_known():
    assert dx12lab.fragmentation(holed_pool())["padding_bytes"] == -1
    waste = dx12lab.fragmentation(
        loaded("heap,offset,size,payload\nh,0,64KiB,200\nh,64KiB,64KiB,\n")
    )
    assert (waste["padding_bytes"], waste["unmeasured_bytes"]) == (64 * KIB - 200, 64 * KIB)
    assert "at least" in waste.attrs["verdict"]


RANGES = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 47), st.integers(1, 16)), max_size=12)


@given(RANGES, st.sampled_from([1, 4, 16]))
def test_totals_and_holes_match_a_byte_by_byte_model(ranges, alignment):
    rows = [f"{heap},,,64" for heap in range(3)] + [f"{h},{at},{n},64" for h, at, n in ranges]
    capture = loaded("\n".join(["heap,offset,size,heap_size", *rows]))
    heaps = [["."] * 64 for _ in range(3)]
    for heap, offset, size in ranges:
        heaps[heap][offset : offset + size] = "#" * size
    maps = ["".join(heap) for heap in heaps]
    partly = [each for each in maps if "#" in each]
    runs = [[len(run) for run in each.split("#") if run] for each in partly]
    holes = [len(m[at:].split("#")[0]) for m in partly for at in range(0, 64, alignment)]
    free, largest = sum(map(sum, runs)), sum(max(each, default=0) for each in runs)

    waste = dx12lab.fragmentation(capture, alignment=alignment)
    assert dx12lab.summary(capture)["occupied_bytes"] == "".join(maps).count("#")
    assert (waste["gap_bytes"], waste["gap_count"]) == (free, sum(map(len, runs)))
    assert waste["largest_hole"] == max(holes, default=0)
    assert waste["empty_heap_bytes"] == 64 * (3 - len(partly))
    assert waste["fragmentation"].item() == pytest.approx(1 - largest / free if free else 0)


def test_every_split_adds_up_within_each_segment():
    totals = dx12lab.summary(dx12lab.example("dump"), owners={"Rock": ["*ROCK*"], "RT": "rt/*"})
    for name in ("pool", "method", "kind", "owner"):
        sums = dx12lab.table(totals, name).groupby("segment")["allocation_bytes"].sum()
        assert sums.tolist() == totals["segment_allocation_bytes"].values.tolist()
    assert set(totals["owner_name"].values) == {"Rock", "RT", "(other)", "(unnamed)"}


@pytest.mark.parametrize(
    ("names", "owners"),
    [
        (
            ["Terrain/a", "UI\\b", "", "decal_01", "decal12", "42"],
            "Terrain UI (unnamed) decal decal (other)",
        ),
        (["/Game/Maps/a", "/Game/Props/b/c", ""], "Maps Props (unnamed)"),
        (["Textures/a", "Textures/b"], "Textures Textures"),
        (["C:\\Art\\a.dds", "D:\\UI\\b.dds"], "Art UI"),
        (["//server/a", "\\\\nas\\b", "UI/c"], "server nas UI"),
        (["a\0b", "c\nd", "c"], "a c c"),
        ([], ""),
        (["Level0/a", "Level6/b", "level_02/c", "Level"], "Level0 Level6 level_02 Level"),
        (["Level1_rock_7", "Level_2_rock", "LOD0", "SubLevel3/a"], "Level1 Level_2 LOD0 SubLevel3"),
        (["Chunk1/a", "Chunk4711/a", "Lightmap2", "Impact3"], "Chunk Chunk Lightmap Impact"),
        (["Level4711/a", "Level_4711_a", "Map01/a"], "Level Level Map01"),
    ],
)
def test_owners_without_patterns(names, owners):
    codes, labels = owners_of(np.array(names, object))
    assert labels[codes].tolist() == owners.split()


def test_a_numbered_name_has_one_owner_whatever_is_beside_it():
    names = [f"{word}{number}/rock" for word in ("Level", "Chunk") for number in range(0, 300, 7)]
    codes, labels = owners_of(np.array(names, object))
    assert labels[codes].tolist() == [owners_of(np.array([name], object))[1][0] for name in names]


def test_a_history_is_read_at_its_end_and_an_empty_end_warns():
    capture = loaded("heap,offset,size,start,stop\nh,0,8,0,2\nh,8,4,1,2\nh,0,1,3,3\n")
    with pytest.warns(InputWarning, match="Nothing is allocated"):
        assert dx12lab.summary(capture)["allocation_bytes"] == 0
    peak = dx12lab.snapshot(capture, "peak")
    assert dx12lab.validate(peak) == []
    assert (peak.attrs["snapshot_of"], dx12lab.summary(peak)["allocation_bytes"]) == (1, 12)


def test_validate_recognises_the_damage_that_where_does():
    capture = holed_pool()
    assert "isel" in dx12lab.validate(capture.where(capture["placement_size"] > 0))[0]
    assert "not the id of any heap" in dx12lab.validate(capture.isel(heap=[0]))[0]
    assert dx12lab.summary(capture.isel(heap=[1, 3]))["allocation_count"] == 14
