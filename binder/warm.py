"""Runs each notebook of a folder once, so that numba's cache holds every kernel they need."""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

for path in sorted(Path(sys.argv[1]).glob("*.ipynb")):
    print(path.name, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        resources = {"metadata": {"path": scratch}}
        NotebookClient(nbformat.read(path, 4), timeout=900, resources=resources).execute()
