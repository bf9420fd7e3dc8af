"""The frames that FeedbackExplorer shows: their maps, what a click picks, and the sentences.

A frame is stored in a Feedback, or simulated for any camera.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import InputError
from dx12lab._units import counted, format_bytes
from dx12lab.feedback import needed_tiles
from dx12lab.feedback.settings import Settings, WriteMask, stored_options
from dx12lab.feedback.simulate import as_scene, opened, scene_regions
from dx12lab.model.arguments import check_number
from dx12lab.model.feedback_schema import (
    NOT_SAMPLED,
    build_feedback,
    find_texture,
    region_counts,
    region_starts,
    regions_of,
    reports,
    texture_labels,
    textures_of,
)
from dx12lab.model.notices import notices_of
from dx12lab.model.rows import Integers, Mask
from dx12lab.model.texture import Region, Texture
from dx12lab.model.validation import require
from dx12lab.plots.look_ahead import LookAhead
from dx12lab.scene.camera import Camera
from dx12lab.scene.scene import Scene
from dx12lab.streaming.view_ahead import scene_behind

if TYPE_CHECKING:
    from dx12lab.feedback.render import RenderedFrame, Renderer

_PICTURE = (448, 252)
STORED = -1  # a region: those of the Feedback, where no one side gives them


class TextureMap(NamedTuple):
    """One texture's MinMip map. Masks of cells have the shape of `min_mip`."""

    texture: Texture
    region: Region
    min_mip: NDArray[np.uint8]

    def wanted_tiles(self) -> list[Mask]:
        return needed_tiles.wanted_tiles(*self)

    def tiles_for(self, cells: Mask) -> list[Mask]:
        """The tiles that these cells alone ask for."""
        only = np.where(cells, self.min_mip, np.uint8(NOT_SAMPLED))
        return needed_tiles.wanted_tiles(self.texture, self.region, only)

    def cells_at(self, u: NDArray, v: NDArray) -> tuple[Integers, Integers]:
        """The rows and columns under these uv, each from 0 to 1."""
        (rows, columns), texture = self.min_mip.shape, self.texture
        row = (v * (texture.height / self.region[1])).astype(np.int64)
        column = (u * (texture.width / self.region[0])).astype(np.int64)
        return np.clip(row, 0, rows - 1), np.clip(column, 0, columns - 1)

    def cell_at(self, u: float, v: float) -> Mask:
        cells = np.zeros(self.min_mip.shape, np.bool_)
        cells[self.cells_at(np.array(u), np.array(v))] = True
        return cells

    def cells_under_tile(self, mip: int, u: float, v: float) -> Mask:
        """The cells under the tile of a standard mip that holds this uv."""
        spans = []
        for axis, place in ((1, v), (0, u)):
            first, stop = needed_tiles.tile_cells(self.texture, self.region, mip, axis)
            side = needed_tiles.tiling_of(self.texture).tile_shape[axis]
            tile = min(int(place * self.texture.mip_size(mip)[axis]) // side, len(first) - 1)
            spans.append(slice(first[tile], stop[tile]))
        cells = np.zeros(self.min_mip.shape, np.bool_)
        cells[spans[0], spans[1]] = True
        return cells

    def summary_of(self, cells: Mask) -> str:
        """What these cells ask for; nothing if there are none."""
        if not cells.any():
            return ""
        y, x = np.argwhere(cells)[0]
        which = f"Region ({x}, {y})" if cells.sum() == 1 else f"These {cells.sum():,} regions"
        if (finest := int(self.min_mip[cells].min())) == NOT_SAMPLED:
            return f"{which}: not asked for."
        count = sum(each.sum() for each in self.tiles_for(cells))
        cost = f"takes {counted(count, 'tile')} with parents" if count else "is in the packed tail"
        return f"{which}: the finest mip asked for is {finest}, which {cost}."

    def description(self) -> str:
        texture, tile = self.texture, needed_tiles.tiling_of(self.texture).tile_shape
        return (
            f"The texture is {texture.width}x{texture.height} {texture.format} with "
            f"{counted(texture.mips, 'mip')}; a region is {self.region[0]}x{self.region[1]} texels "
            f"of mip 0, and a tile {tile[0]}x{tile[1]} of its own mip."
        )


class MapLayout:
    """Where each texture's map lies in a frame of a Feedback, which need not have any frames."""

    def __init__(self, feedback: xr.Dataset) -> None:
        self.textures, self.regions = textures_of(feedback), regions_of(feedback)
        self.starts = region_starts(feedback)
        self.first_ids = feedback["texture_first_region"].values
        self.labels = texture_labels(feedback)
        self.chains = [needed_tiles.chain_bytes(each) for each in self.textures]


class FrameMaps:
    """The maps of one frame. Textures are given by position; regions have ids."""

    def __init__(self, layout: MapLayout, min_mip: NDArray[np.uint8], reported: Mask) -> None:
        self._layout, self._min_mip, self.reported = layout, min_mip, reported

    def __getitem__(self, texture: int) -> TextureMap:
        """A texture that gave no report has nothing sampled."""
        layout = self._layout
        shape = layout.textures[texture].map_shape(layout.regions[texture])
        cells = self._min_mip[layout.starts[texture] :][: math.prod(shape)].reshape(shape)
        if not self.reported[texture]:
            cells = np.full(shape, NOT_SAMPLED, np.uint8)
        return TextureMap(layout.textures[texture], layout.regions[texture], cells)

    def region_ids(self, texture: int, cells: Mask) -> Integers:
        return self._layout.first_ids[texture] + np.flatnonzero(cells)

    def cells_of(self, texture: int, ids: Sequence[int]) -> Mask:
        """Those of a texture's cells that have these ids."""
        cells, first = self[texture].min_mip, self._layout.first_ids[texture]
        return np.isin(first + np.arange(cells.size), ids).reshape(cells.shape)

    @cached_property
    def needed(self) -> Integers:
        """For each texture, the bytes of its wanted tiles and its packed tail; 0 for no report."""
        layout = self._layout
        needed = needed_tiles.needed_by_texture(
            layout.textures, layout.regions, layout.starts, self._min_mip
        )
        return needed * self.reported

    def verdict(self, texture: int) -> str:
        """The bytes needed against the full chains: of one texture, and of all."""
        chains, name = self._layout.chains, self._layout.labels[texture]
        one = f"{name} needs {_share(self.needed[texture], chains[texture])} for its full chain"
        if not self.reported[texture]:
            one = f"{name} gave no report in this frame, so what it needs is not recorded"
        if len(chains) == 1 or not self.reported.any():
            return f"{one}."
        needed, whole = (int(np.dot(each, self.reported)) for each in (self.needed, chains))
        count = counted(self.reported.sum(), "texture")
        which = f"All {count}" if self.reported.all() else f"The {count} that reported"
        return f"{one}. {which}: {_share(needed, whole)}."


def _share(part: int, whole: int) -> str:
    return f"{format_bytes(part)}, {part / whole:.1%} of the {format_bytes(whole)}"


class Marking(NamedTuple):
    """How samples are written into maps. A region of 0 is a tile."""

    region: int = 0
    style: str = "texels"
    share: float = 1


@dataclass(frozen=True)
class Shot:
    """A frame by its position, with the camera moved from its path as in `Camera.moved`."""

    frame: int
    settings: Settings
    marking: Marking
    turn: float = 0
    tilt: float = 0
    distance: float = 1


class Frame(NamedTuple):
    """`origin` says where the maps come from. Without a scene there is no view."""

    maps: FrameMaps
    origin: str
    view: "RenderedFrame | None"


class FrameSource:
    """A Feedback, a scene, or both. Without a scene, nothing is compiled."""

    def __init__(self, data: object, scene: object = None) -> None:
        data = opened(data)
        self._feedback: xr.Dataset | None = None
        self.scene: Scene | None
        if isinstance(data, xr.Dataset):
            self._feedback = self._table = require(data, "feedback", thorough=True)
            if not data.sizes["frame"] or not data.sizes["texture"]:
                raise InputError("This feedback has no frames or no textures")
            self.scene, self.numbers = scene_behind(data, scene), data["frame"].values.tolist()
            self.notices = notices_of(data)
        elif scene is not None:
            raise InputError("scene= goes with a Feedback", remedy="Give the scene only once.")
        else:
            self.scene = scene = as_scene(data)
            self._table = _without_frames(scene, scene_regions(scene, None))
            self.numbers, self.notices = list(range(scene.frames)), list(scene.notices)
        self.layout, self.ids = MapLayout(self._table), self._table["texture"].values.tolist()
        if self.scene and _shapes(self.scene.textures) != _shapes(self.layout.textures):
            raise InputError(
                "The feedback must have all the scene's textures, in the same formats",
                remedy="Give the scene that it was simulated from, or none.",
            )
        self.settings, self.marking = Settings.of(self._table), self._first_marking()
        self._simulator: tuple[Any, ...] = (None,)
        self._ahead = LookAhead[Shot, Frame]()

    @property
    def picture_size(self) -> tuple[int, int]:
        """Of the viewport's shape."""
        width, height = self.settings.viewport
        scale = min(_PICTURE[0] / width, _PICTURE[1] / height)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def labels(self, fit: Callable[[str], str]) -> list[str]:
        return texture_labels(self._table, fit)

    def place(self, frame: int) -> int:
        """The position of the frame with this number, else of the last before it, else 0."""
        return max(bisect(self.numbers, frame) - 1, 0)

    def position(self, texture: int | str) -> int:
        """The position of the texture with this id or name."""
        return find_texture(self._table, texture)

    def frame(self, shot: Shot) -> Frame:
        return self._ahead.get(shot, self._made)

    def prepare(self, shot: Shot) -> None:
        """Make a frame that is likely to be next."""
        if self.scene and 0 <= shot.frame < len(self.numbers):
            self._ahead.prepare(shot, self._made)

    def _made(self, shot: Shot) -> Frame:
        maps, origin = self._maps(shot)
        view = None
        if self.scene:
            view = self._renderer.view(self._camera(shot), self.picture_size, shot.settings)
            _ = view.picture, maps.needed  # which are kept
        return Frame(maps, origin, view)

    def _maps(self, shot: Shot) -> tuple[FrameMaps, str]:
        """The maps, and where they come from. Stored ones serve while they are of this shot."""
        feedback, is_as_stored = (
            self._feedback,
            shot == Shot(shot.frame, self.settings, self.marking),
        )
        if feedback is not None and (is_as_stored or not self.scene):
            recorded = "Recorded feedback" + ("; the pictures are simulated" if self.scene else "")
            min_mip = feedback.variables["min_mip"][shot.frame].values
            maps = FrameMaps(self.layout, min_mip, reports(feedback, shot.frame))
            return maps, feedback.attrs.get("simulated", recorded)
        origin = f"{shot.settings.origin}. The frames are {self._renderer.scene.cameras.phrase}"
        if shot.marking.share < 1:
            origin += ". Which samples write is left to chance"
        return self._simulated(shot), origin

    @cached_property
    def _renderer(self) -> "Renderer":
        from dx12lab.feedback.render import Renderer

        return Renderer(as_scene(self.scene))

    def _camera(self, shot: Shot) -> Camera:
        camera = self._renderer.scene.camera(self.numbers[shot.frame])
        return camera.moved(turn=shot.turn, tilt=shot.tilt, distance=shot.distance)

    def _first_marking(self) -> Marking:
        """That of the Feedback, so that moving the camera changes nothing else."""
        if not self.scene:
            return Marking()
        stored, regions = stored_options(self._table), self.layout.regions
        sides = 0, max(map(max, regions))
        fitting = (side for side in sides if scene_regions(self.scene, side or None) == regions)
        share = check_number("The feedback's share", stored.get("share", 1), 0, 1)
        return Marking(next(fitting, STORED), str(stored.get("style", "texels")), share)

    def _simulated(self, shot: Shot) -> FrameMaps:
        from dx12lab.feedback.geometry import Simulator

        geometry, (side, style, share) = self._renderer.geometry, shot.marking
        options = side, style, shot.settings
        if self._simulator[0] != options:  # only the last is kept
            layout = self.layout
            if side != self.marking.region:
                regions = scene_regions(geometry.scene, side or None)
                layout = MapLayout(_without_frames(geometry.scene, regions))
                layout.labels = self.layout.labels
            simulator = Simulator(geometry, layout.regions, shot.settings, style)
            self._simulator = options, layout, simulator
        _, layout, simulator = self._simulator
        min_mip, _ = simulator.frame(self._camera(shot), WriteMask(share, shot.frame))
        return FrameMaps(layout, min_mip, np.ones(len(self.ids), np.bool_))


def _without_frames(scene: Scene, regions: Sequence[Region]) -> xr.Dataset:
    no_maps = np.empty((0, region_counts(scene.textures, regions).sum()), np.uint8)
    marked = [image.is_stand_in for image in scene.images]
    return build_feedback(scene.textures, regions, no_maps, stand_ins=marked)


def _shapes(textures: Sequence[Texture]) -> list[Texture]:
    return [replace(each, name="") for each in textures]
