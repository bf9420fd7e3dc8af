"""The frames that FeedbackExplorer shows: their maps, what a click picks, and the sentences.

A frame is stored in a Feedback, or simulated for any camera.
"""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import InputError
from dx12lab._units import counted, format_bytes
from dx12lab.feedback import needed_tiles
from dx12lab.feedback.settings import Settings, WriteMask
from dx12lab.feedback.simulate import as_scene, opened, scene_of, scene_regions
from dx12lab.model.arguments import check_whole
from dx12lab.model.feedback_schema import (
    NOT_SAMPLED,
    build_feedback,
    find_texture,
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
from dx12lab.scene.camera import Camera

if TYPE_CHECKING:
    from dx12lab.feedback.render import RenderedFrame, Renderer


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


class FrameMaps:
    """The maps of the frame at a position. Textures are given by position; regions have ids."""

    def __init__(self, feedback: xr.Dataset, position: int) -> None:
        stored = feedback.variables
        self.textures, self._regions = textures_of(feedback), regions_of(feedback)
        self._min_mip, self._starts = stored["min_mip"][position].values, region_starts(feedback)
        self._first_ids = stored["texture_first_region"].values
        self.labels, self.reported = texture_labels(feedback), reports(feedback, position)

    def __getitem__(self, texture: int) -> TextureMap:
        """A texture that gave no report has nothing sampled."""
        shape = self.textures[texture].map_shape(self._regions[texture])
        cells = self._min_mip[self._starts[texture] :][: math.prod(shape)].reshape(shape)
        if not self.reported[texture]:
            cells = np.full(shape, NOT_SAMPLED, np.uint8)
        return TextureMap(self.textures[texture], self._regions[texture], cells)

    def region_ids(self, texture: int, cells: Mask) -> Integers:
        return self._first_ids[texture] + np.flatnonzero(cells)

    def cells_of(self, texture: int, ids: Sequence[int]) -> Mask:
        """Those of a texture's cells that have these ids."""
        cells = self[texture].min_mip
        return np.isin(self._first_ids[texture] + np.arange(cells.size), ids).reshape(cells.shape)

    @cached_property
    def needed(self) -> Integers:
        """For each texture, the bytes of its wanted tiles and its packed tail; 0 for no report."""
        needed = needed_tiles.needed_by_texture(
            self.textures, self._regions, self._starts, self._min_mip
        )
        return needed * self.reported

    def verdict(self, texture: int) -> str:
        """The bytes needed against the full chains: of one texture, and of all."""
        chains = [needed_tiles.chain_bytes(each) for each in self.textures]
        name = self.labels[texture]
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


@dataclass(frozen=True)
class Shot:
    """A frame by its position, with the camera moved from its path as in `Camera.moved`."""

    frame: int
    settings: Settings
    region: int | None = None
    turn: float = 0
    tilt: float = 0
    distance: float = 1


class FrameSource:
    """A Feedback, a scene, or both. Without a scene, nothing is compiled."""

    def __init__(self, source: object) -> None:
        source = opened(source)
        self._feedback: xr.Dataset | None = None
        if isinstance(source, xr.Dataset):
            self._feedback = require(source, "feedback", thorough=True)
            if not source.sizes["frame"] or not source.sizes["texture"]:
                raise InputError("This feedback has no frames or no textures")
            self.scene, self.settings = scene_of(source), Settings.of(source)
            self.numbers, self.ids = (source[dim].values.tolist() for dim in ("frame", "texture"))
            self.textures, self.labels = textures_of(source), texture_labels(source)
            self.notices = notices_of(source)
        else:
            self.scene = scene = as_scene(source)
            self.settings = Settings()
            self.numbers = list(range(scene.frames))
            self.ids = list(range(len(scene_regions(scene, None))))
            numbered = enumerate(scene.textures)
            self.textures = [replace(t, name=t.name or f"texture {i}") for i, t in numbered]
            columns = {
                "texture_name": ("texture", [each.name for each in self.textures]),
                "texture_stand_in": ("texture", [image.is_stand_in for image in scene.images]),
            }
            self.labels = texture_labels(xr.Dataset(columns, {"texture": self.ids}))
            self.notices = list(scene.notices)
        self._simulator: tuple[Any, ...] = (None,)

    def place(self, frame: int) -> int:
        """The position of the frame with this number, or else of the last one before it."""
        frame = check_whole("frame", frame, self.numbers[0], self.numbers[-1])
        return bisect(self.numbers, frame) - 1

    def position(self, texture: int | str) -> int:
        """The position of the texture with this id or name."""
        if texture in self.ids:
            return self.ids.index(texture)
        names = "texture", [each.name for each in self.textures]
        return find_texture(xr.Dataset({"texture_name": names}, {"texture": self.ids}), texture)

    def maps(self, shot: Shot) -> tuple[FrameMaps, str]:
        """The maps, and where they come from. Stored ones serve while they are of this shot."""
        feedback = self._feedback
        if feedback is not None and (not self.scene or shot == Shot(shot.frame, self.settings)):
            origin = feedback.attrs.get("simulated", "Recorded feedback")
            return FrameMaps(feedback, shot.frame), origin
        cameras = self._renderer.scene.cameras.phrase
        return self._simulated(shot), f"{shot.settings.origin}. The frames are {cameras}"

    def view(self, shot: Shot, box: tuple[int, int]) -> "RenderedFrame":
        """In the largest picture of the viewport's shape that fits `box`."""
        width, height = shot.settings.viewport
        scale = min(box[0] / width, box[1] / height)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return self._renderer.view(self._camera(shot), size, shot.settings)

    @cached_property
    def _renderer(self) -> "Renderer":
        from dx12lab.feedback.render import Renderer

        return Renderer(as_scene(self.scene))

    def _camera(self, shot: Shot) -> Camera:
        camera = self._renderer.scene.camera(self.numbers[shot.frame])
        return camera.moved(turn=shot.turn, tilt=shot.tilt, distance=shot.distance)

    def _simulated(self, shot: Shot) -> FrameMaps:
        from dx12lab.feedback.geometry import Simulator

        geometry = self._renderer.geometry
        options = shot.region, shot.settings
        if self._simulator[0] != options:  # only the last is kept
            regions = scene_regions(geometry.scene, shot.region)
            simulator = Simulator(geometry, regions, shot.settings, "texels")
            self._simulator = options, regions, simulator
        _, regions, simulator = self._simulator
        min_mip, _ = simulator.frame(self._camera(shot), WriteMask(1, 0))
        marked = [image.is_stand_in for image in geometry.scene.images]
        return FrameMaps(build_feedback(self.textures, regions, min_mip[None], stand_ins=marked), 0)
