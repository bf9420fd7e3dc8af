"""The absolute ceilings: a gzip bomb, and the time and memory of each demo. For Linux."""

import gzip
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.benchmarks.harness import Result, peak_in
from tests.support import GIB, MIB, ROOT

STATUS = "print(open('/proc/self/status').read())"
EVERY_VIEW = """
from dx12lab.jupyter.page import Page
from dx12lab.examples import manifest
page = Page()
for page.example in manifest():
    for page.bench.tab in page.bench.tabs:
        assert page.bench.view and not page.error and not page.bench.error, page.bench.tab
    page.bench.actions
"""


def bomb(folder):
    path = folder / "bomb.json.gz"
    path.write_bytes(gzip.compress(b" " * 64 * MIB, 9) * 1024)
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "dx12lab", "summary", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 * GIB, 4 * GIB)),
        capture_output=True,
        check=False,
    )
    assert (done.returncode, b"past the limit" in done.stderr) == (2, True), done.stderr
    work = "Refusing 64 GiB in a 64 MiB gzip file, within 4 GiB of address space"
    return Result(work, time.perf_counter() - start, required=20)


def demo(notebook, folder):
    """Seconds, and the kernel's peak memory in MB, once its kernels are in the cache."""
    notebook.cells.append(nbformat.v4.new_code_cell(STATUS))
    for _ in range(2):
        start = time.perf_counter()
        NotebookClient(notebook, timeout=900, resources={"metadata": {"path": folder}}).execute()
    return time.perf_counter() - start, peak_in(notebook.cells[-1].outputs[0].text)


def run():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield bomb(folder)
        paths = sorted((ROOT / "notebooks").glob("*.ipynb"))
        figures = {path.stem: demo(nbformat.read(path, 4), folder) for path in paths}
        for at, (most, unit, ceiling) in enumerate((("slowest", "s", 60), ("largest", "MB", 1000))):
            name = max(figures, key=lambda name, at=at: figures[name][at])
            yield Result(
                f"The {most} notebook, `{name}`", figures[name][at], unit, required=ceiling
            )
        app = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(EVERY_VIEW)])
        work = "The app, after every view of every example"
        yield Result(work, demo(app, folder)[1], "MB", required=1000)
