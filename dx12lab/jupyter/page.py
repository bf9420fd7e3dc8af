"""The app's page: it opens a file or an example in a workbench."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets
import traitlets

import dx12lab
from dx12lab.examples import manifest
from dx12lab.widgets.base import View, close_all
from dx12lab.widgets.controls import flow
from dx12lab.widgets.workbench.parts import Browser, Upload
from dx12lab.widgets.workbench.workbench import Workbench

_WELCOME = (
    "Upload a D3D12MA or VMA dump, a log that holds one, an event log, an Unreal memreport, a CSV "
    "table, a trace or a model; several dumps make a series. Or pick an example."
)


class Page(View):
    """`bench` is the Workbench on show. It starts on the file that the command was given."""

    example = traitlets.Unicode()

    def __init__(self) -> None:
        self.bench: Workbench | None = None
        self._given = json.loads(os.environ.get("DX12LAB_OPEN", "null"))
        self._stage = ipywidgets.VBox()
        super().__init__()
        # The name and the controls are the first line, whether or not a file is open.
        self.children = [self._bar, *self.children]

    def _controls(self) -> list[list[Any]]:
        name = ipywidgets.HTML("<h2 style='margin: 0 16px 0 0'>dx12lab</h2>")
        examples = self._dropdown("example", "Example", ["", *manifest()])
        self._bar = flow(name, Upload("Upload", self._guarded(self._open_upload)), examples)
        return []

    def _show(self) -> None:
        self._set_verdict("" if self._given else _WELCOME)

    def _body(self) -> list[Any]:
        return [self._stage, Browser(self._guarded(self._open_given))]

    def _connect(self) -> None:
        self._on_traits("example", self._open_example)

    def _open_given(self, _: Any) -> None:
        """Once the page is there, so that reading a long file shows progress."""
        given, self._given = self._given, None
        if given:
            read = partial(dx12lab.load, given["file"], **given["options"])
            self._open(read, Path(given["file"]).name)

    def _open_upload(self, files: Any) -> None:
        self._open(lambda: files, getattr(files, "name", "the files"))
        self.example = ""

    def _open_example(self) -> None:
        if self.example:
            self._open(partial(dx12lab.example, self.example), self.example)

    def _open(self, read: Callable[[], Any], name: str) -> None:
        """If reading fails, what was open stays."""
        with self._working(f"Reading {name}"):
            self.bench = Workbench(read())
        shown, self._stage.children = self._stage.children, [self.bench]
        close_all(shown)
        self._set_verdict("")
