from click.testing import CliRunner

from dx12lab.cli.main import cli
from tests.support import ROOT

HEADER = (ROOT / "dx12lab" / "include" / "dx12lab_log.h").read_bytes()


def header(*arguments):
    return CliRunner().invoke(cli, ["header", *map(str, arguments)])


def test_it_is_printed():
    assert header().stdout_bytes == HEADER


def test_it_is_written_to_a_folder_or_a_file(tmp_path):
    for path, name in (("", "dx12lab_log.h"), ("a.h", "a.h"), ("new/", "new/dx12lab_log.h")):
        assert header(f"{tmp_path}/{path}").exit_code == 0
        assert (tmp_path / name).read_bytes() == HEADER


def test_a_place_that_cannot_be_written(tmp_path):
    result = header(tmp_path / "no" / "a.h")
    assert result.exit_code == 2
    assert "cannot be written" in result.stderr
