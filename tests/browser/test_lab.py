"""`dx12lab lab`, as a newcomer meets it."""

import urllib.error
import urllib.request

import pytest

from dx12lab.jupyter.lab import FIRST_NOTEBOOK
from tests.browser.driver import FIRST_CELL, Notebook, jupyterlab, wait_until
from tests.captures import block, dump_text
from tests.support import MIB

pytestmark = pytest.mark.slow


def test_the_first_notebook(browser, server):
    notebook = Notebook(browser, server, FIRST_NOTEBOOK, height=4000)  # all of it in view
    notebook.run_all()
    notebook.wait("jupyterapp.shell.currentWidget.content.activeCellIndex === 0")
    notebook.wait_for_text("heaps take 168.4 MiB")
    notebook.page.get_by_role("button", name="See the largest resource").click()
    chosen = "bench.data.resource_name.sel(resource=bench.selection).values.tolist()"
    assert notebook.wait_for_python(chosen) == ["quay_albedo.png"]

    notebook.control("search").locator("input").fill("Cart11_Instances")
    notebook.wait_for_text("1 allocation of 32 MiB found")
    notebook.wait("model('heap_map_table_rows').data.name.length === 1")
    row = notebook.column("heap_map_rows", "label").index("DEFAULT/21")
    notebook.page.mouse.move(*notebook.point("heap_map", 16 * MIB, row))
    notebook.page.mouse.wheel(0, -200)
    notebook.wait_for_python(f"view.figure.x_range.end < {70 * MIB}")
    notebook.click("heap_map", 16 * MIB, row)
    names = "capture.resource_name.sel(resource=view.selection).values.tolist()"
    assert notebook.wait_for_python(names) == ["Desert/Meshes/Cart11_Instances"]
    notebook.command("docmanager:save")
    assert notebook.path.stat().st_size < 40_000
    notebook.close()
    assert notebook.problems == []


def test_a_file_opens_in_a_notebook_of_its_own_behind_a_token(browser, tmp_path):
    name = "my 'crash' дамп.log"
    (tmp_path / name).write_text("Fatal: " + dump_text([block(64 * MIB, (0, MIB, "Rock/a"))]))
    with jupyterlab(tmp_path, name) as server:
        (made,) = (tmp_path / "dx12lab-tutorials").glob("my_crash*.ipynb")
        address = f"{server.url}/lab/tree/{made.name}?token={server.token}"
        wait_until(lambda: address in server.log.read_text(), "the address")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with pytest.raises(urllib.error.HTTPError, match="403"):
            direct.open(f"{server.url}/api/contents")
        notebook = Notebook(browser, server, made.name)
        notebook.wait_for_text("Rock holds the most")  # with no key pressed
        notebook.python(run="bench.search = 'Rock'")
        notebook.reload(plots=0, save=False)
        notebook.wait("document.querySelector('.dx12lab-search input').value === 'Rock'")
        assert notebook.problems == []

        cells = "jupyterapp.shell.currentWidget.model.toJSON().cells"
        edited = "open('ran', 'w'); bench"
        notebook.js(f"{FIRST_CELL}.setSource({edited!r})")
        notebook.command("docmanager:save")
        notebook.js("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        notebook.reload(plots=0, save=False)
        notebook.wait_for_text("Rock holds the most")
        notebook.page.get_by_text("Run this cell to bring the view back").wait_for()
        assert notebook.js(f"{cells}[1].source") == edited
        assert "model not found" not in notebook.page.inner_text("body")
        assert not made.with_name("ran").exists()
        # ipywidgets says this before the output is replaced.
        assert all("widget model not found" in each for each in notebook.problems)
        assert server.log.read_text().endswith("Ctrl+C stops it.\n")  # and no warning follows
        assert server.log.read_text().startswith("JupyterLab is at")
        assert notebook.page.locator(".dx12lab-stopped").count() == 0
    notebook.page.get_by_text("dx12lab has stopped").wait_for()
    notebook.context.close()
