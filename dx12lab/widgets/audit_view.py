"""A texture audit in a notebook, drawn by the script of its report."""

from typing import Any

import traitlets
import xarray as xr

from dx12lab._errors import InputError
from dx12lab.feedback.audit import audit_textures
from dx12lab.model.notices import remarks
from dx12lab.model.validation import kind_of
from dx12lab.reports.html.audit_page import SCRIPT, STYLE, AuditPage
from dx12lab.widgets.base import View
from dx12lab.widgets.bridge import Scripted, script


class _Drawing(Scripted):
    _esm = SCRIPT + script("release.js") + script("audit.js")
    _css = STYLE
    data = traitlets.Dict().tag(sync=True)
    pictures = traitlets.Dict().tag(sync=True)
    texture = traitlets.Int().tag(sync=True)


class AuditView(View):
    """A table of textures, and for one of them the view that needs it most. Click a row.

    Args:
        scene: A result of `audit_textures`, or whatever that takes.

    Traits: `texture`, the id of the one that is shown. `result` is the Dataset of `audit_textures`.

    >>> scene = dx12lab.Scene.builtin("plane").with_path([0, 2, 4], [0, 0, 0])
    >>> view = dx12lab.AuditView(dx12lab.audit_textures(scene, viewport=(640, 360)))
    >>> view.texture, "640x360" in view.verdict
    (0, True)
    >>> view.close()
    """

    texture = traitlets.Int()

    def __init__(self, scene: Any) -> None:
        self.result: xr.Dataset = scene if kind_of(scene) == "audit" else audit_textures(scene)
        self._page = AuditPage(self.result)
        data = self._page.data()
        self.figure = _Drawing(data=data, texture=data["first"], layout={"width": "100%"})
        super().__init__(texture=data["first"])

    def _controls(self) -> list[list[Any]]:
        return []

    def _connect(self) -> None:
        self._links.append(traitlets.link((self, "texture"), (self.figure, "texture")))
        self._on_traits("texture", self._show)

    def _show(self) -> None:
        self._set_verdict(self.result.attrs["verdict"])
        self._set_note(*remarks(self.result))
        if self.texture not in self._page.rows:
            raise InputError(f"The audit has no texture {self.texture}")
        with self._working("Drawing"):
            self.figure.pictures = {"texture": self.texture, **self._page.pictures(self.texture)}
