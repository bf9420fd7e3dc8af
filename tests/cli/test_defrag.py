import json

import pandas as pd
import pytest
from click.testing import CliRunner

import dx12lab
from dx12lab.cli.main import cli
from tests.support import MIB


@pytest.fixture
def state(tmp_path):
    rows = ["heap,heap_size,offset,size,name", "a,64 MiB,0,40 MiB,big", "b,64 MiB,0,16 MiB,=cmd()"]
    (tmp_path / "state.csv").write_text("\n".join([*rows, ""]))
    return tmp_path / "state.csv"


def defrag(*arguments):
    return CliRunner().invoke(cli, ["defrag", *map(str, arguments)])


def test_text_gives_the_forecast_and_its_assumptions(state):
    text = " ".join(defrag(state, "--compare").stdout.split())
    assert text.startswith("Frees 64 MiB of 72 MiB unused, by copying 16 MiB")
    assert "Rebuild 72 MiB 56 MiB 2 1 184 MiB" in text
    assert "2 alignments are not recorded" in text
    assert "Approximate: D3D12MA fast" in text


def test_json_the_moves_and_the_saved_plan_agree(state, tmp_path):
    defrag(state, "-o", tmp_path / "moves.csv")
    result = defrag(state, "--json", "-o", tmp_path / "plan.nc")
    figures = json.loads(result.stdout)
    assert (figures["released_bytes"], figures["copied_bytes"]) == (64 * MIB, 16 * MIB)
    assert figures["rebind"] == [{"resource": 1, "resource_name": "=cmd()", "moves": 1}]
    (move,) = pd.read_csv(tmp_path / "moves.csv").itertuples()
    assert (move.name, move.source_key, move.destination_key) == ("'=cmd()", "b", "a")
    assert dx12lab.load(tmp_path / "plan.nc").verdict == figures["verdict"]


def test_pins_and_limits_reach_the_planner(state):
    figures = json.loads(defrag(state, "--json", "--pinned", "=*").stdout)
    assert figures["copied_bytes"] == 40 * MIB
    figures = json.loads(defrag(state, "--json", "--max-bytes-per-pass", "8 MiB").stdout)
    assert figures["ended"] == "limit"


def test_requests_are_replayed_first(tmp_path):
    (tmp_path / "requests.csv").write_text("op,id,size\nalloc,a,1 MiB\n")
    result = defrag(tmp_path / "requests.csv", "--strategy", "full", "--json")
    assert json.loads(result.stdout)["exact"] == 1
    assert "default settings" in result.stderr
    page = tmp_path / "plan.html"
    line = ["report", str(tmp_path / "requests.csv"), "--defrag", "full", "-o", str(page)]
    assert CliRunner().invoke(cli, line).exit_code == 0
    assert "which were first placed with" in page.read_text(encoding="utf-8")


def test_bad_input_and_usage_exit_with_2(state, tmp_path):
    before = state.read_bytes()
    for arguments in (
        [tmp_path / "absent.json"],
        [state, "--max-moves-per-pass", 0],
        [state, "-o", state],
        [state, "-o", tmp_path / "absent" / "moves.csv"],
        [state, "-o", tmp_path / "moves.txt"],
        [state, "-o", ""],
        [state, "--compare", "--room-for", 1],
    ):
        assert defrag(*arguments).exit_code == 2
    assert state.read_bytes() == before


@pytest.fixture
def requests(tmp_path):
    """Of 24 buffers of 8 MiB, every second one is freed in frame 1."""
    rows = [f"0,alloc,{each},8 MiB" for each in range(24)]
    rows += [f"1,free,{each}," for each in range(0, 24, 2)]
    rows += ["30,alloc,99,1 MiB"]
    (tmp_path / "requests.csv").write_text("\n".join(["frame,op,id,size", *rows, ""]))
    return tmp_path / "requests.csv"


def test_during_play_text_json_and_files_agree(requests, tmp_path):
    options = requests, "--during-play", "--budget", "150 MiB", "--compare"
    text = " ".join(defrag(*options, "-o", tmp_path / "frames.csv").stdout.split())
    figures = json.loads(defrag(*options, "--json", "-o", tmp_path / "replay.nc").stdout)
    assert text.startswith(figures["verdict"])
    assert figures["curve"]["verdict"] in text
    assert figures["lower_bound_video_bytes"] == 24 * 8 * MIB
    assert [each["defragment"] for each in figures["compared"]][1:] == ["fast", "balanced", "full"]
    points = {each["max_bytes_per_pass"]: each for each in figures["curve"]["points"]}
    assert points[16 * MIB]["mean_video_bytes"] == figures["mean_video_bytes"]
    assert points[4 * MIB]["copied_bytes_per_frame"] == 0  # no buffer fits such a pass
    frames = pd.read_csv(tmp_path / "frames.csv")
    assert frames["live_video_bytes"].tolist() == [n * MIB for n in (192, *[96] * 29, 97)]
    assert frames["video_bytes"].tolist() == [each["video_bytes"] for each in figures["frame"]]
    assert dx12lab.load(tmp_path / "replay.nc").verdict == figures["verdict"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--during-play"], "dx12lab record"),
        (["--during-play", "--pinned", "big"], "--pinned is for one moment"),
        (["--during-play", "--strategy", "rebuild"], "one of compact, fast"),
        (["--frames-in-flight", "2"], "needs --during-play"),
    ],
)
def test_what_cannot_be_played_is_refused(state, options, words):
    result = defrag(state, *options)
    assert result.exit_code == 2
    assert words in " ".join(result.stderr.split())
