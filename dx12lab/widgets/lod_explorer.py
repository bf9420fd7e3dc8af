"""`LodExplorer`: how one pixel's gradients become a LOD, taps and texels."""

import html
import math
from typing import Any

import ipywidgets
import traitlets

from dx12lab._errors import InputError
from dx12lab.feedback.render import Renderer
from dx12lab.feedback.settings import FULL_HD, Settings
from dx12lab.model.arguments import check_number
from dx12lab.model.sampler import Sampler
from dx12lab.plots.lod_explanation import plane_camera, plane_sample, probe, verdict, working
from dx12lab.plots.mips import PicturePlot, mip_legend, tinted, wrapping_row
from dx12lab.plots.texels import LEGEND, TexelPlot, view_reach
from dx12lab.scene.scene import Scene
from dx12lab.widgets.base import SAMPLER, SamplingView

_PICTURE, _GRID = (448, 252), 252
_NEAREST, _FARTHEST, _STEEPEST = 0.5, 256, 89
_DISTANCES = [n * 2.0**octave for octave in range(-4, 5) for n in range(8, 16)] + [_FARTHEST]
_MODELS = ("spec", "nvidia", "simple")
_NOTE = (
    "Simulated. Squares are texels, stronger for more weight, and dots are taps. "
    "Click the view to choose another pixel."
)
_CELL = "padding: 1px 18px 1px 0; text-align: left; line-height: 1.5"


class LodExplorer(SamplingView):
    """One pixel of a 1920x1080 view of a 16 m square with a 4096x4096 texture. Click to pick it.

    Args:
        distance: From the camera to the square's centre, in metres.
        tilt: From 0 degrees, face on, to 89, edge on.
        filter, max_anisotropy, bias: As for `Sampler`.

    Traits: those, and `turn` (degrees round the centre), `model` and `pixel` (x, y).

    Attributes:
        lod: The pixel's LOD, after the bias and within the chain; NaN if it misses the square.
        mips: The mips that it reads.

    >>> view = dx12lab.LodExplorer(tilt=0)
    >>> near = view.lod
    >>> view.distance *= 2  # twice as far is one mip coarser
    >>> round(view.lod - near, 1)
    1.0
    >>> view.close()
    """

    distance = traitlets.Float(12, min=_NEAREST, max=_FARTHEST)
    tilt = traitlets.Float(60, min=0, max=_STEEPEST)
    turn = traitlets.Float(20)
    model = traitlets.Enum(_MODELS, "spec")
    pixel = traitlets.Tuple(traitlets.CInt(), traitlets.CInt(), default_value=(960, 540))

    def __init__(
        self,
        *,
        distance: float = 12,
        tilt: float = 60,
        filter: str = "trilinear",
        max_anisotropy: int = 16,
        bias: float = 0,
    ) -> None:
        sampler = Sampler(filter=filter, max_anisotropy=max_anisotropy, bias=bias, address="clamp")
        distance = check_number("distance", distance, _NEAREST, _FARTHEST)
        tilt = check_number("tilt", tilt, 0, _STEEPEST)
        self._renderer = Renderer(Scene.builtin("plane"))
        self._view = PicturePlot("lod_view", "The view, by the finest mip read", _PICTURE, 0.37)
        self._grids = [TexelPlot(name, _GRID) for name in ("fine_mip", "coarse_mip")]
        self.figure = wrapping_row(self._view.figure, *(each.figure for each in self._grids))
        self._formulas = ipywidgets.HTML()
        super().__init__(sampler, distance=distance, tilt=tilt)

    def _controls(self) -> list[list[Any]]:
        camera = [
            self._slider("distance", "Distance", _DISTANCES, "{:g} m".format),
            self._angle("tilt", "Tilt", 0, _STEEPEST),
            self._angle("turn", "Turn", -180, 180),
        ]
        return [camera, [*self._sampler_controls(), self._dropdown("model", "Model", _MODELS)]]

    def _body(self) -> list[Any]:
        return [self.figure, self._formulas]

    def _connect(self) -> None:
        self._on_traits(["distance", "tilt", "turn", "pixel", "model", *SAMPLER], self._show)
        self._on_tap(self._view.figure, self._tapped)

    def _show(self) -> None:
        self._legend.show([*mip_legend(range(10)), *LEGEND])
        self._set_note(_NOTE)
        camera, sampler = plane_camera(self.distance, self.tilt, self.turn), self._sampler()
        x, y = self.pixel
        if not (0 <= x < FULL_HD[0] and 0 <= y < FULL_HD[1]):
            raise InputError(f"The pixel {self.pixel} is outside the 1920x1080 view")
        ring = (x + 0.5) / FULL_HD[0], (y + 0.5) / FULL_HD[1]
        view = self._renderer.view(camera, _PICTURE, Settings(FULL_HD, sampler, self.model))
        self._view.show(tinted(view.picture, view.samples().mip), ring)
        if (operands := plane_sample(camera, x, y)) is None:
            self._show_miss()
            return
        sample = probe(self._renderer.scene.textures[0], sampler, self.model, *operands)
        self.lod, self.mips = sample.lod, [read.mip for read in sample.reads]
        for grid, read in zip(self._grids, sample.reads, strict=False):
            grid.show(sample, read, view_reach(sample))
        if len(sample.reads) == 1:
            self._grids[1].clear("No second mip is read")
        self._set_verdict(verdict(sample))
        self._formulas.value = _table(working(sample, sampler, self.model))

    def _show_miss(self) -> None:
        self.lod, self.mips = math.nan, []
        for grid in self._grids:
            grid.clear("No mip is read")
        self._set_verdict("The pixel misses the square, so it samples nothing. Click the square.")
        self._formulas.value = ""

    def _tapped(self, tap: Any) -> None:
        places = zip((tap.x, tap.y), FULL_HD, strict=True)
        self.pixel = tuple(min(max(int(at * side), 0), side - 1) for at, side in places)


def _table(steps: list[tuple[str, str, str]]) -> str:
    rows = "".join(
        f'<tr><th style="{_CELL}">{name}</th><td style="{_CELL}">{html.escape(formula)}</td>'
        f'<td style="{_CELL}; font-family: monospace">{numbers}</td></tr>'
        for name, formula, numbers in steps
    )
    return f"<table>{rows}</table>"
