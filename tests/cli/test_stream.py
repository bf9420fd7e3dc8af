import json
import struct

import pytest
from click.testing import CliRunner

import dx12lab
from dx12lab.cli.main import cli
from tests.streaming.builders import TILE, panning, steady


@pytest.fixture
def feedback(tmp_path):
    texture = dx12lab.Texture(4096, 4096, "BC7_UNORM", name="rock\x1b[2J")
    dx12lab.save(steady((0, 20), textures=[texture]), tmp_path / "feedback.nc")
    return tmp_path / "feedback.nc"


def stream(*arguments):
    return CliRunner().invoke(cli, ["stream", *map(str, arguments)])


def test_text_gives_the_shortage_and_the_textures(feedback):
    result = stream(feedback, "--pool-bytes", 129 * TILE)
    assert result.exit_code == 0
    assert "short by 213 tiles" in " ".join(result.stdout.split())
    assert "rock\\x1b[2J" in result.stdout


def test_json_and_the_saved_run_agree(feedback, tmp_path):
    options = ["--max-loads-per-frame", 32, "--evict-after", "never", "--bandwidth", "1 GiB/s"]
    result = stream(feedback, *options, "--json", "-o", tmp_path / "run.nc")
    figures = json.loads(result.stdout)
    assert (figures["time_to_sharp"], figures["loads"], figures["capacity"]) == (13, 341, None)
    assert figures["parameters"]["evict_after"] is None
    assert figures["frame"][3]["loaded"] == 32
    assert dx12lab.load(tmp_path / "run.nc")["time_to_sharp"] == 13


def test_prefetching_stands_between_none_and_the_oracle(tmp_path):
    dx12lab.save(panning(), path := tmp_path / "pan.nc")
    rows = [" ".join(line.split()) for line in stream("--prefetch", path).stdout.splitlines()]
    assert "Popped in, between cuts 3 tiles 0 tiles 0 tiles" in rows
    figures = json.loads(
        stream(path, "--policy", "finer", "--policy", "neighbours", "--json").stdout
    )
    assert figures["parameters"]["prefetch"] == "neighbours+finer"
    assert (figures["baseline_pop_in_between_cuts"], figures["prefetches_used"]) == (3, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--pool-bytes", "1"], "cannot hold the packed tails"),
        (["--latency", "-2"], "latency must be"),
        (["--evict-after", "soon"], "neither a number"),
        (["--storage", "tape"], "is not one of"),
        (["-o", "run.csv"], "must end in"),
        (["--policy", "oracle"], "is not one of"),
        (["--policy", "camera"], "needs the scene"),
        (["--scene", "plane"], "needs --prefetch"),
        (["--prefetch", "--scene", "town"], "does not have the textures"),
    ],
)
def test_bad_options_exit_with_2(feedback, options, message):
    result = stream(feedback, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_cut_feedback_log_is_named_wherever_its_run_goes(tmp_path):
    texture = struct.pack("<9I", 1, 28, 0, 4096, 4096, 13, 98, 256, 256)
    maps = [struct.pack("<4I", 2, 8 + 256, 0, frame) + bytes(256) for frame in range(3)]
    path = tmp_path / "cut.feedback"
    path.write_bytes(b"".join([b"DX12LABF", struct.pack("<I", 1), texture, *maps])[:-9])
    figures = json.loads(stream(path, "--json", "-o", tmp_path / "run.nc").stdout)
    assert len(figures["frame"]) == 2
    run = dx12lab.load(tmp_path / "run.nc")
    results = run, dx12lab.tile_heaps(run), dx12lab.tile_requests(run)
    for text in (
        figures["notices"][0],
        figures["verdict"],
        " ".join(stream(path).stdout.split()),
        dx12lab.StreamingExplorer(run).note,
        *(each.attrs[name] for each in results for name in ("verdict", "notices")),
    ):
        assert "is cut short" in text


def test_the_feedback_is_not_overwritten(feedback):
    assert stream(feedback, "-o", feedback).exit_code == 2
    assert "min_mip" in dx12lab.load(feedback)


def test_a_file_of_another_kind_is_named(tmp_path):
    (tmp_path / "heaps.csv").write_text("heap,offset,size\n0,0,64\n")
    result = stream(tmp_path / "heaps.csv")
    assert result.exit_code == 2
    assert "heaps.csv: This command needs a feedback" in result.stderr
