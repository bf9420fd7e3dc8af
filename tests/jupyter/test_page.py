import io
import json

from dx12lab.jupyter.page import Page


def test_it_opens_the_commands_file_and_keeps_it_after_a_bad_upload(tmp_path, monkeypatch):
    (path := tmp_path / "mine.csv").write_text("Block,heap_size,offset,size\n0,64 MiB,0,4 MiB\n")
    given = {"file": str(path), "options": {"columns": {"heap": "Block"}}}
    monkeypatch.setenv("DX12LAB_OPEN", json.dumps(given))
    page = Page()
    page.children[-2]._handle_custom_msg("shown", [])
    bench = page.bench
    assert "4 MiB is allocated" in bench.verdict
    page._guarded(page._open_upload)(io.BytesIO(b"nonsense"))
    assert (page.bench, bool(page.error)) == (bench, True)
    page.example = "fragmented"
    assert (page.error, bench.comm) == ("", None)
    page.close()
