"""The result of `advise` for each kind of Capture, its verdict, its command and its view."""

import json

import pytest
from click.testing import CliRunner

import dx12lab
from dx12lab.advice.pricing import KINDS
from dx12lab.capture.lists import VIDEO_MEMORY, build_list
from dx12lab.cli.main import cli
from tests.advice.logs import heap, log, op, saved, texture, touched, unpriced
from tests.captures import block, dump_text, loaded, log_text
from tests.support import MIB

# 144 MiB, of which 16 is an empty heap. Compression saves 96, and then halving 24.
LEVEL = (heap("unused", 16 * MIB), texture("Terrain/rock", 4096), texture("UI/map", 4096))


def verdict(capture, **options):
    return dx12lab.advise(capture, **options).attrs["verdict"]


def test_amd_s_trace(shared):
    capture = dx12lab.load(shared / "samples/rmv/amd_sample_legacy.rmv")
    result = dx12lab.advise(capture, budget="3GiB")
    row = result.sel(action="compress")
    assert (row["action_saved_bytes"], row["action_resource_count"]) == (2088 * MIB, 84)
    assert not any("RT" in name or "Depth" in name for name in result["change_name"].values)
    assert int(result["video_bytes"]) >> 20 == 3843
    assert result["action"].values[int(result["actions_needed"]) - 1] == "compress"
    assert saved(capture, "compress", keep="ui_*") == {"compress": 1984 * MIB * 3 // 4}


@pytest.mark.parametrize(
    ("budget", "needed", "words"),
    [
        (None, -1, "All 3 actions save an estimated 136 MiB (release 16 MiB, compress 96 MiB, "),
        ("144 MiB", 0, "within the budget of 144 MiB"),
        ("128 MiB", 1, "The first action, release, saves 16 MiB. That closes the gap"),
        ("127 MiB", 2, "The first 2 actions save an estimated 112 MiB"),
        ("5 MiB", -1, "does not close the gap: it is still 3 MiB over"),
    ],
)
def test_the_verdict_says_which_rows_close_the_gap(budget, needed, words):
    capture = dx12lab.snapshot(log(*LEVEL))
    result = dx12lab.advise(capture, budget=budget)
    assert int(result["actions_needed"]) == needed
    assert words in result.attrs["verdict"]
    assert ("gap" in result.attrs["verdict"]) == (needed != 0 and budget is not None)


def test_memory_outside_the_allocator_counts_against_the_recorded_budget():
    blocks = [block(64 * MIB, (0, MIB, name)) for name in "ab"]
    capture = loaded(dump_text(blocks, budget=200 * MIB, usage=300 * MIB))
    result = dx12lab.advise(capture, kinds="defragment")
    assert (int(result["over_budget"]), int(result["final_bytes"])) == (100 * MIB, 236 * MIB)
    assert "recorded budget" in result.attrs["verdict"]
    assert "172 MiB of that is outside" in result.attrs["verdict"]


def test_what_a_file_cannot_price_has_no_figure():
    result = dx12lab.advise(dx12lab.example("dump"))
    actions = dx12lab.table(result, "action")
    lacking = actions[actions["saved_bytes"].isna()]
    assert {"pool_small", "alias", "compress", "msaa", "drop_mip"} <= set(lacking.index)
    assert lacking["needs"].str.len().all()
    assert actions["saved_bytes"].sum() == result["saved_bytes"]


@pytest.mark.filterwarnings("ignore::dx12lab.InputWarning")
def test_captures_with_little_to_go_on():
    totals = loaded(dump_text([block(64 * MIB, (0, MIB, "a"))], detailed=False))
    assert all("BuildStatsString" in unpriced(totals, kind) for kind in KINDS)
    assert verdict(log()).startswith("The record shows no video memory in use.")
    assert verdict(log(heap("upload", MIB, type="UPLOAD"))).startswith("The record shows no video")
    # What was left out of a selection is not free.
    part = dx12lab.example("fragmented").isel(resource=slice(3))
    assert saved(part) == {}
    assert "every heap" in unpriced(part, "defragment")


def test_a_list_is_priced_by_its_rows_and_invents_no_heap():
    described = {"kind": "texture", "width": 2048, "height": 2048, "format": "R8G8B8A8_UNORM"}
    resources = {
        "name": ["rock", "map", "pooled"],
        "owner": ["/Game/Terrain", "/Game/UI", ""],
        "transient": [False, False, True],
        "size": 16 * MIB,
        "flags": 0,
    }
    segment = VIDEO_MEMORY | {"listed": "largest", "stated_allocation_bytes": 100 * MIB}
    capture = build_list(resources | described, segment)
    result = dx12lab.advise(capture, kinds="compress")
    assert (int(result["video_bytes"]), int(result["saved_bytes"])) == (100 * MIB, 24 * MIB)
    assert "68 MiB is unlisted" in result.attrs["verdict"]
    assert touched(dx12lab.advise(capture, keep="/Game/UI*"), "compress") == {"rock"}
    assert "every heap" in unpriced(capture, "block_size")
    part = build_list(resources | described, VIDEO_MEMORY | {"listed": "textures"})
    assert verdict(part, budget="16 MiB").startswith("The listed resources take 32 MiB")
    assert "closes the gap in what is recorded" in verdict(part, budget="16 MiB")
    assert saved(loaded("name,size\nrock,4 MiB\nrock,4 MiB\n")) == {}


def test_the_capture_is_left_as_it_was():
    capture = dx12lab.example("level_loads")
    before = capture.copy(deep=True)
    assert dx12lab.advise(capture)["saved_bytes"] > 0
    assert capture.identical(before)


def test_mistakes_are_named():
    capture = log(*LEVEL)
    with pytest.raises(dx12lab.InputError, match="compress"):
        dx12lab.advise(capture, kinds=["compres"])
    with pytest.raises(dx12lab.InputError, match="budget"):
        dx12lab.advise(capture, budget="plenty")
    with pytest.warns(dx12lab.InputWarning, match="Terain"):
        dx12lab.advise(capture, keep="Terain/*")


def test_the_command():
    def run(*arguments):
        return CliRunner().invoke(
            cli, ["advise", "-", *arguments], input=log_text(*LEVEL, op("frame"))
        )

    text = run("--budget", "1MiB")
    assert (text.exit_code, "Terrain/rock" in text.stdout, "BC7" in text.stdout) == (0, True, True)
    result = json.loads(run("--json", "--keep", "ui/*", "--kinds", "compress,msaa").stdout)
    assert [(row["kind"], row["saved_bytes"]) for row in result["action"]] == [
        ("compress", 48 * MIB)
    ]
    assert (result["budget"], result["change"][0]["name"]) == (None, "Terrain/rock")
    assert run("--kinds", "shrink").exit_code == 2


def test_the_view_prices_the_rest_again_when_a_row_is_off():
    capture = log(*LEVEL)
    view = dx12lab.AdviceView(capture, budget="32 MiB")
    assert (view.action, int(view.result["actions_needed"])) == ("compress", 2)
    view.off = ["compress"]
    assert int(view.result["action_saved_bytes"].sel(action="drop_mip")) == 96 * MIB
    view.budget = "16 MiB"
    assert "still 16 MiB over" in view.verdict
    view.off, view.budget = list(KINDS), None
    assert (int(view.result["saved_bytes"]), view.error) == (0, "")
    view.close()
