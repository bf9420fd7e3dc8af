"""`FeedbackExplorer`: a frame, the mips that it reads, its MinMip map and the tiles behind that."""

import math
import os
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets
import numpy as np
import traitlets
import xarray as xr
from bokeh.layouts import column
from numpy.typing import NDArray

from dx12lab.feedback.settings import MODELS, Settings
from dx12lab.model.arguments import check_whole
from dx12lab.model.feedback_schema import NOT_SAMPLED
from dx12lab.model.notices import with_doubts
from dx12lab.model.rows import Mask
from dx12lab.plots.feedback_frames import STORED, FrameSource, Marking, Shot
from dx12lab.plots.feedback_maps import MOST_CHARACTERS, BytesPlot, MinMipPlot, TilesPlot
from dx12lab.plots.mips import UNSAMPLED, PicturePlot, lit, mip_legend, tinted, wrapping_row
from dx12lab.plots.theme import GREY, LegendEntry, fitted
from dx12lab.scene.scene import Scene, layers_of
from dx12lab.widgets.base import SAMPLER, SamplingView
from dx12lab.widgets.controls import Ids

_TITLES = {"frame": "The frame", "frame_mips": "The finest mip that each pixel reads"}
_RESOLUTIONS = (360, 540, 720, 1080, 1440, 2160)
_REGIONS = (0, 16, 32, 64, 128, 256, 512, 1024)
_DISTANCES = [float(f"{2 ** (step / 4):.2g}") for step in range(-16, 17)]
_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1)
_LARGEST = -1  # a texture: the one that needs the most in each frame
_CAMERA = ("frame", "turn", "tilt", "distance")
_SETTINGS = (*SAMPLER, "resolution", "model")
_LEGEND = (LegendEntry("not asked for", UNSAMPLED), LegendEntry("packed tail", GREY))

Place = tuple[float, float]  # in a picture, from (0, 0) to (1, 1)


class FeedbackExplorer(SamplingView):
    """Which regions, mips and tiles a frame asks for. Click a pixel, a region, a tile or a bar.

    Args:
        data: A Scene; the name of a built-in one; a Feedback; or the path of a model or a
            Feedback. By default `scene`, or else "town".
        scene: The Scene that a Feedback is of. A built-in one is found by itself. Without one,
            the maps are shown alone.
        frame: The number of the frame to open; by default, the first. A number that the
            feedback skips shows the frame before it.
        texture: An id or a name; by default, the texture that needs the most.

    Traits: `frame`, `texture` (an id, or -1 for the neediest of each frame), `mip` (-1 shows
    all), and `selection`, a list of region ids. With a scene, also the camera's `turn`, `tilt` and
    `distance` from its path, and these, which start as the Feedback was made: `filter`,
    `max_anisotropy`, `bias`, `model`, `style`, `share`, `resolution` (the rows of the viewport)
    and `region` (a side in texels; 0 is a tile, and -1 keeps a Feedback's other shapes).

    >>> view = dx12lab.FeedbackExplorer("plane")
    >>> sharp = view.needed_bytes
    >>> view.bias = 2
    >>> view.needed_bytes < sharp
    True
    >>> view.close()
    """

    frame = traitlets.CInt(0)
    texture = traitlets.CInt(0)
    mip = traitlets.CInt(-1, min=-1)
    selection = Ids()
    model = traitlets.Enum(MODELS, "spec")
    resolution = traitlets.CInt(1080, min=1)
    region = traitlets.CInt(0)
    style = traitlets.Unicode("texels")
    share = traitlets.Float(1, min=0, max=1)
    turn = traitlets.Float(0)
    tilt = traitlets.Float(0)
    distance = traitlets.Float(1, min=1e-3, max=1e3)

    def __init__(
        self,
        data: Scene | xr.Dataset | str | os.PathLike[str] | None = None,
        *,
        scene: Scene | str | os.PathLike[str] | None = None,
        frame: int | None = None,
        texture: int | str | None = None,
    ) -> None:
        if data is None:
            data, scene = "town" if scene is None else scene, None
        frames = FrameSource(data, scene)
        frame = frames.numbers[0] if frame is None else frame
        frame = check_whole("frame", frame, frames.numbers[0], frames.numbers[-1])
        texture_id = frames.ids[0 if texture is None else frames.position(texture)]
        self._source, self._opens_on_largest = frames, texture is None
        self._clicked: tuple[Place, list[int]] | None = None  # and what that pixel selected
        self._lay_out()
        settings = frames.settings
        traits = {"resolution": settings.viewport[1], "model": settings.model}
        traits |= frames.marking._asdict()
        super().__init__(settings.sampler, frame=frame, texture=texture_id, **traits)

    @property
    def min_mip(self) -> NDArray[np.uint8]:
        """The MinMip map that is shown, as (y, x)."""
        self._require_current()
        return self._maps[self._position].min_mip.copy()

    @property
    def needed_bytes(self) -> int:
        """Of the frame's tiles and packed tails, over the textures that reported."""
        self._require_current()
        return int(self._maps.needed.sum())

    @property
    def _position(self) -> int:
        ids = self._source.ids
        return ids.index(self.texture) if self.texture in ids else int(self._maps.needed.argmax())

    @property
    def _pixel(self) -> Place | None:
        return self._clicked[0] if self._clicked and self._clicked[1] == self.selection else None

    def _lay_out(self) -> None:
        self._labels = self._source.labels(partial(fitted, most=MOST_CHARACTERS))
        self._map_plot, self._tiles_plot = MinMipPlot(), TilesPlot()
        self._bytes_plot = BytesPlot(self._labels)
        maps: list[Any] = [self._map_plot, self._tiles_plot]
        if len(self._source.ids) > 1:
            maps.append(self._bytes_plot)
        titles = _TITLES if self._source.scene else {}
        size = self._source.picture_size
        self._pictures = [PicturePlot(*each, size, 0.5) for each in titles.items()]
        rows: list[list[Any]] = [self._pictures, maps]
        shown = [wrapping_row(*(plot.figure for plot in row)) for row in rows if row]
        self.figure = column(*shown, sizing_mode="stretch_width")
        self._mips = range(max(each.mips for each in self._source.layout.textures))

    def _controls(self) -> list[list[Any]]:
        source = self._source
        start, end = source.numbers[0], source.numbers[-1]
        step = math.gcd(*(number - start for number in source.numbers)) or 1
        first = [
            *self._player("frame", "Frame", start, end, step=step, interval=100),
            self._texture_control(),
            self._slider("mip", "Mip", [-1, *self._mips], lambda m: "all" if m < 0 else str(m)),
        ]
        if not source.scene:
            return [first]
        from dx12lab.feedback.marks import STYLES  # which loads numba

        regions = [*_REGIONS, source.marking.region]
        names = {STORED: "as stored", 0: "tile"}
        others = [
            self._angle("turn", "Turn", -180, 180),
            self._angle("tilt", "Tilt", -60, 90),
            self._slider("distance", "Distance", _DISTANCES, "×{:g}".format),
            self._slider("resolution", "Resolution", _RESOLUTIONS, "{}p".format),
            self._slider("region", "Region", regions, lambda side: names.get(side, str(side))),
            self._slider("share", "Share", _SHARES, lambda share: f"{100 * share:g}%"),
            *self._sampler_controls(),
            self._dropdown("model", "Model", MODELS),
            self._dropdown("style", "Style", dict.fromkeys([*STYLES, self.style]).keys()),
        ]
        return [first, others]

    def _texture_control(self) -> Any:
        """It is blank while another view has chosen an id that is not here."""
        ids = [_LARGEST, *self._source.ids]
        options = zip(["(the neediest)", *self._labels], ids, strict=True)
        control = ipywidgets.Dropdown(options=list(options), description="Texture")
        return self._bind("texture", control, via=(lambda id_: id_ if id_ in ids else None, int))

    def _show(self) -> None:
        self._legend.show([*mip_legend(self._mips), *_LEGEND])
        self._make_frame()
        if self._opens_on_largest:
            self.texture = self._source.ids[int(self._maps.needed.argmax())]
        self._draw()

    def _connect(self) -> None:
        self._on_traits([*_CAMERA, *_SETTINGS], self._forget_pixel, self._make_frame, self._draw)
        self._on_traits("region", self._make_frame, self._select_again)
        self._on_traits(["style", "share"], self._make_frame, self._draw)
        self.observe(self._look_ahead, "frame")
        self._on_traits(["texture", "mip", "selection"], self._draw)
        handlers: dict[Any, Any] = dict.fromkeys(self._pictures, self._pixel_tapped)
        handlers[self._map_plot], handlers[self._tiles_plot] = self._map_tapped, self._tile_tapped
        handlers[self._bytes_plot] = self._bar_tapped
        for plot, handler in handlers.items():
            self._on_tap(plot.figure, handler)

    def _shot(self) -> Shot:
        width, height = self._source.settings.viewport
        viewport = max(1, round(width * self.resolution / height)), self.resolution
        settings = Settings(viewport, self._sampler(), self.model)
        place = self._source.place(self.frame)
        marking = Marking(self.region, self.style, self.share)
        return Shot(place, settings, marking, self.turn, self.tilt, self.distance)

    def _make_frame(self) -> None:
        frame = self._source.frame(self._shot())
        self._maps, self._origin = frame.maps, frame.origin
        if frame.view:
            self._view = frame.view

    def _look_ahead(self, change: Any) -> None:
        """Playing and the arrow keys move by one frame, and will most likely do so again."""
        if not self.error:
            shot = self._shot()
            step = shot.frame - self._source.place(change.old)
            if abs(step) == 1:
                self._source.prepare(replace(shot, frame=shot.frame + step))

    def _forget_pixel(self) -> None:
        self._clicked = None

    def _draw(self) -> None:
        maps, position, scene = self._maps, self._position, self._source.scene
        shown, cells = maps[position], maps.cells_of(position, self.selection)
        self._map_plot.show(shown, cells, layers_of(scene, position) if scene else ())
        self._tiles_plot.show(shown, cells, None if self.mip < 0 else self.mip)
        self._bytes_plot.show(maps, position)
        hint = "Click a pixel, region or tile." if scene else "Click a region or tile."
        chosen = shown.summary_of(cells) or hint
        if scene:
            self._draw_pictures(cells)
        if self._pixel:
            lod = self._view.samples(position).lod[self._pixel_at(self._pixel)]
            chosen = f"The pixel's LOD is {lod:.2f}. {chosen}"
        number = self._source.numbers[self._source.place(self.frame)]
        nearest = "last that was recorded before" if number < self.frame else "first after"
        which = f", the {nearest} {self.frame}" if number != self.frame else ""
        verdict = f"Frame {number}{which}: {maps.verdict(position)}"
        self._set_verdict(with_doubts(verdict, self._source.notices))
        self._set_note(chosen, shown.description(), f"{self._origin}.")

    def _draw_pictures(self, cells: Mask) -> None:
        samples, picture = self._view.samples(self._position), self._view.picture
        mips = samples.mip
        if self.mip >= 0:
            mips = np.where(mips == self.mip, mips, np.uint8(NOT_SAMPLED))
        pixels = (samples.texture == self._position) & cells.any()
        under = self._maps[self._position].cells_at(samples.u[pixels], samples.v[pixels])
        pixels[pixels] = cells[under]
        for plot, shown in zip(self._pictures, (picture, tinted(picture, mips)), strict=True):
            plot.show(lit(shown, pixels), self._pixel)

    def _pixel_at(self, place: Place) -> tuple[int, int]:
        size = self._view.picture.shape[:2]
        y, x = np.clip(np.multiply(place[::-1], size), 0, np.subtract(size, 1))
        return int(y), int(x)

    def _pixel_tapped(self, tap: Any) -> None:
        self._select_pixel((tap.x, tap.y))

    def _map_tapped(self, tap: Any) -> None:
        cells = self._maps[self._position].cell_at(tap.x, tap.y)
        self._select(self._position, cells if max(tap.x, tap.y) <= 1 else None)

    def _tile_tapped(self, tap: Any) -> None:
        place = self._tiles_plot.place_at(tap.x, tap.y)
        self._select(self._position, place and self._maps[self._position].cells_under_tile(*place))

    def _bar_tapped(self, tap: Any) -> None:
        if (position := self._bytes_plot.texture_at(tap.y)) is not None:
            self._select(position)

    def _select_again(self) -> None:
        """After a change of region, ids name other places, but a chosen pixel is still the same."""
        if self._pixel:
            self._select_pixel(self._pixel)
        else:
            self.selection = []
            self._draw()

    def _select_pixel(self, place: Place) -> None:
        samples, at = self._view.samples(self._position), self._pixel_at(place)
        if (position := int(samples.texture[at])) < 0:
            self._select(self._position)
        else:
            cell = self._maps[position].cell_at(samples.u[at], samples.v[at])
            self._select(position, cell, place)

    def _select(self, position: int, cells: Mask | None = None, pixel: Place | None = None) -> None:
        ids = [] if cells is None else self._maps.region_ids(position, cells).tolist()
        chosen = self._source.ids[position], ids
        self._clicked = (pixel, ids) if pixel else None
        if chosen == (self.texture, self.selection):
            self._draw()
        with self.hold_trait_notifications():
            self.texture, self.selection = chosen
