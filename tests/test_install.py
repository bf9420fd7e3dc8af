"""The ways to install, and the course as it is installed. These take minutes."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from dx12lab.examples import manifest
from tests.browser.driver import Notebook, Tab, chromium, find_chromium, jupyterlab
from tests.support import ROOT, unavailable

pytestmark = pytest.mark.slow
NOTEBOOKS = sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The files that git tracks, as they are now, in a repository of their own."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    author = ["-c", "user.name=dx12lab", "-c", "user.email=dx12lab@example.invalid"]
    for words in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "Copy"]):
        subprocess.check_call(["git", *words], cwd=copy)
    return copy


@pytest.fixture(scope="module")
def binder(checkout, tmp_path_factory):
    """The Python of an environment that was built as repo2docker builds it."""
    if os.name == "nt" or not find_chromium():
        unavailable("Binder's steps need bash, and its notebooks need Chromium")
    folder = tmp_path_factory.mktemp("binder")
    venv.create(folder, with_pip=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
        # Most of what is installed is never imported, and need not become bytecode.
        for command in (
            "pip install -q --no-compile -r binder/requirements.txt",
            "binder/postBuild",
        ):
            subprocess.check_call(command.split(), cwd=checkout)
        processor = ["binder/start", "printenv", "NUMBA_CPU_NAME"]
        patch.setenv(
            "NUMBA_CPU_NAME", subprocess.check_output(processor, cwd=checkout, text=True).strip()
        )
        yield folder / "bin" / "python"


@pytest.fixture(scope="module")
def course(binder, checkout, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(checkout / "dx12lab-tutorials", home / "dx12lab-tutorials")
    with chromium() as browser, jupyterlab(home, python=binder) as server:
        yield browser, server


@pytest.fixture(scope="module")
def notebook(course):
    index = Notebook(*course, NOTEBOOKS[0], height=12_000)  # JupyterLab draws only what is in view
    yield index
    index.close()


def compiled(python):
    return set(python.parent.parent.glob("lib/*/site-packages/dx12lab/**/*.nbc"))


def test_an_install_from_a_git_url_carries_notebooks_and_datasets(checkout, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site"]
    subprocess.check_call([*pip, f"git+{checkout.as_uri()}"], cwd=tmp_path)
    script = (
        "import dx12lab, dx12lab.cli.main as cli; assert 'site' in dx12lab.__file__\n"
        f"for name in {list(manifest())}: dx12lab.example(name)\n"
        "cli.main(['tutorials', 'copied'])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.check_call([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert sorted(path.name for path in (tmp_path / "copied").iterdir()) == NOTEBOOKS


@pytest.mark.parametrize("name", NOTEBOOKS[1:])
def test_each_tutorial_paints_from_the_wheel_and_compiles_nothing(binder, notebook, name):
    before = compiled(binder)
    notebook.switch_to(name)
    notebook.problems.clear()
    notebook.run_all()
    cells = notebook.js("jupyterapp.shell.currentWidget.model.toJSON().cells")
    outputs = [cell["outputs"] for cell in cells if cell["cell_type"] == "code"]
    views = [sum("widget-view" in str(each.get("data")) for each in cell) for cell in outputs]
    assert any(views[:2]), "A picture belongs in the first two code cells"
    assert [
        each["text"] for cell in outputs for each in cell if "Warning" in each.get("text", "")
    ] == []
    notebook.wait_for_plots(sum(views))
    assert notebook.page.locator(".dx12lab-error:visible").count() == 0
    assert notebook.python("'site-packages' in dx12lab.__file__")
    assert notebook.problems == []
    assert before
    assert compiled(binder) == before


def test_binder_offers_the_app(course):
    browser, server = course
    tab = Tab(browser)
    tab.page.goto(f"{server.url}/voila/render/app.ipynb?token={server.token}")
    tab.choose("example", "dump")
    tab.wait_for_text("Sewers holds the most")
    tab.page.get_by_role("tab", name="Heap map").click()
    tab.wait("model('heap_map_blocks').data.name.length")
