"""One browser, one server and one notebook serve all tests, since each takes seconds to start."""

import pytest

from tests.browser.driver import Notebook, Tab, chromium, find_chromium, jupyterlab
from tests.support import unavailable


@pytest.fixture(scope="session")
def browser():
    if not find_chromium():
        unavailable("Chromium is not installed; put it on PATH or set DX12LAB_CHROMIUM")
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture(scope="session")
def open_notebook(browser, server):
    notebook = Notebook(browser, server)
    yield notebook
    notebook.close()


@pytest.fixture
def lab(open_notebook):
    """An open notebook. The test fails on a console error or an outside request."""
    open_notebook.problems.clear()
    size = open_notebook.page.viewport_size
    yield open_notebook
    problems = list(open_notebook.problems)
    open_notebook.command("notebook:clear-all-cell-outputs")
    open_notebook.page.set_viewport_size(size)
    if open_notebook.js("!jupyterapp.shell.leftCollapsed"):
        open_notebook.command("application:toggle-left-area")
    assert not problems


@pytest.fixture
def tab(browser):
    """An empty tab, held to the same rule."""
    empty = Tab(browser)
    yield empty
    empty.context.close()
    assert not empty.problems
