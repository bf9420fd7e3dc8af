import psutil
from click.testing import CliRunner

from dx12lab.cli.main import cli
from dx12lab.jupyter import app, lab, warm_up


def warming():
    children = psutil.Process().children()
    return [each.cmdline()[-1] for each in children if warm_up.__name__ in each.cmdline()]


def test_a_server_compiles_for_its_file_while_it_runs_and_no_longer(monkeypatch, tmp_path):
    seen = []
    for server in (app, lab):
        monkeypatch.setattr(server, "serve", lambda *_, **__: seen.append(warming()))
    (file := tmp_path / "a.csv").write_text("heap,offset,size,heap_size\n1,0,65536,65536\n")
    for words in (["lab", str(file)], ["app", str(file)], ["app", "--no-warm-up"]):
        assert CliRunner().invoke(cli, words).exit_code == 0
    assert (seen, warming()) == ([["capture"], ["capture"], []], [])
