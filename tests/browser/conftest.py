"""One browser and one server serve all tests; the tests of one module share a kernel."""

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


@pytest.fixture(scope="module")
def open_notebook(browser, server):
    notebook = Notebook(browser, server)
    yield notebook
    notebook.close()


@pytest.fixture
def lab(open_notebook):
    """An open notebook. The test fails on a console error or an outside request."""
    open_notebook.problems.clear()
    yield open_notebook
    assert not open_notebook.problems


@pytest.fixture
def tab(browser):
    """An empty tab, held to the same rule."""
    empty = Tab(browser)
    yield empty
    empty.context.close()
    assert not empty.problems
