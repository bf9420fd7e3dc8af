"""The opaque form of feedback maps, and how it resolves to MinMip and MipRegionUsed.

Along each axis of each mip, neighbouring texels that lie over the same cells of both kinds of map
form a strip. There is a byte for each crossing of two strips, and a read only ever sets it. So
threads need no atomics, and their number and order cannot change the result.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dx12lab._errors import check_choice
from dx12lab._limits import check_limit
from dx12lab.feedback.threads import pixel_kernel, pixel_step
from dx12lab.feedback.tiles import overlapped
from dx12lab.model.feedback_schema import NOT_SAMPLED
from dx12lab.model.rows import Records
from dx12lab.model.texture import Region, Texture

STYLES = ("texels", "single", "splat")
TEXELS, SINGLE, SPLAT = range(len(STYLES))


def _integers(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in names])


# One mip's width or height. `texel` and `strip` are its first rows in `strip_of` and `strips`.
_AXIS = _integers("size", "texel", "strip", "strips")
_LEVEL = np.dtype([("mip", np.int64), ("start", np.int64), ("x", _AXIS), ("y", _AXIS)])
# The MinMip cells under a strip, its MipRegionUsed cell, and the MinMip cells under that.
_STRIP = _integers("first", "stop", "used", "splat_first", "splat_stop")
_MAP = _integers("level", "mips", "cell", "columns", "rows")


class Marks(NamedTuple):
    """The maps of many textures. In the style "single", a texture's levels are followed by as
    many again, all the size of mip 0, which hold the centres of the samples."""

    marked: NDArray[np.uint8]
    maps: Records
    levels: Records
    strips: Records
    strip_of: NDArray[np.uint32]
    style: int


def new_marks(textures: Sequence[Texture], regions: Sequence[Region], style: str) -> Marks:
    """Cleared maps."""
    check_choice("style", style, STYLES)
    shapes = [texture.map_shape(region) for texture, region in zip(textures, regions, strict=True)]
    check_limit("rows", sum(rows * columns for rows, columns in shapes), "The number of regions")
    axes = _Axes()
    maps, cells, size = [], 0, 0
    levels: list[tuple[Any, ...]] = []
    for texture, region, (rows, columns) in zip(textures, regions, shapes, strict=True):
        maps.append((len(levels), texture.mips, cells, columns, rows))
        cells += rows * columns
        mips = [(mip, mip) for mip in range(texture.mips)]
        centres = [(mip, 0) for mip in range(texture.mips) if style == "single"]
        for mip, sized_as in mips + centres:
            x = axes.find(texture.width, region[0], sized_as)
            y = axes.find(texture.height, region[1], sized_as)
            levels.append((mip, size, x, y))
            size += x[-1] * y[-1]
    return Marks(
        np.zeros(size, np.uint8),
        np.array(maps, _MAP),
        np.array(levels, _LEVEL),
        np.concatenate(axes.strips).view(_STRIP).ravel(),
        np.concatenate(axes.strip_of),
        STYLES.index(style),
    )


class _Axes:
    """The strips of each different side, kept once."""

    def __init__(self) -> None:
        self.strips = [np.empty((0, _STRIP.itemsize // 8), np.int64)]
        self.strip_of = [np.empty(0, np.uint32)]
        self._known: dict[tuple[int, int, int], tuple[int, int, int, int]] = {}

    def find(self, whole: int, region: int, mip: int) -> tuple[int, int, int, int]:
        key = whole, region, mip
        if key not in self._known:
            self._known[key] = self._add(whole, region, max(1, whole >> mip))
        return self._known[key]

    def _add(self, whole: int, region: int, size: int) -> tuple[int, int, int, int]:
        texel = np.arange(size, dtype=np.int64)
        first, stop = overlapped(texel, texel + 1, size, whole, region)
        starts = np.diff(first + stop + texel // region, prepend=-1) > 0
        used = texel[starts] // region
        splat = overlapped(used * region, (used + 1) * region, size, whole, region)
        axis = size, sum(map(len, self.strip_of)), sum(map(len, self.strips)), len(used)
        self.strips.append(np.stack([first[starts], stop[starts], used, *splat], -1))
        self.strip_of.append(np.cumsum(starts, dtype=np.uint32) - np.uint32(1))
        return axis


def resolve(marks: Marks) -> tuple[NDArray[Any], NDArray[Any]]:
    """A frame of a Feedback's `min_mip` and `region_used`."""
    cells = int((marks.maps["rows"] * marks.maps["columns"]).sum())
    min_mip, used = np.full(cells, NOT_SAMPLED, np.uint8), np.zeros(cells, np.uint32)
    _resolve(marks, min_mip, used)
    return min_mip, used


@pixel_kernel
def _resolve(marks: Marks, min_mip: NDArray[np.uint8], used: NDArray[np.uint32]) -> None:
    for grid in marks.maps:
        for index in range(grid.mips * (2 if marks.style == SINGLE else 1)):
            level = marks.levels[grid.level + index]
            is_centres = index >= grid.mips
            for row in range(level.y.strips):
                start = level.start + row * level.x.strips
                marked = marks.marked[start : start + level.x.strips]
                if not _any(marked):
                    continue
                y = marks.strips[level.y.strip + row]
                for column in range(level.x.strips):
                    if not marked[column]:
                        continue
                    x = marks.strips[level.x.strip + column]
                    if is_centres or marks.style == TEXELS:
                        _lower(min_mip, grid, level.mip, x.first, x.stop, y.first, y.stop)
                    is_new = not is_centres and _use(used, grid, level.mip, x.used, y.used)
                    if is_new and marks.style == SPLAT:
                        left, top = x.splat_first, y.splat_first
                        _lower(min_mip, grid, level.mip, left, x.splat_stop, top, y.splat_stop)


@pixel_step
def _any(values: NDArray[np.uint8]) -> bool:
    found = np.uint8(0)
    for index in range(len(values)):  # without a branch, so that it is vectorised
        found = np.uint8(found | values[index])
    return bool(found)


@pixel_step
def _lower(min_mip: Any, grid: Any, mip: int, left: int, right: int, top: int, bottom: int) -> None:
    for row in range(top, bottom):
        start = grid.cell + row * grid.columns
        for cell in range(start + left, start + right):
            min_mip[cell] = min(min_mip[cell], mip)


@pixel_step
def _use(used: Any, grid: Any, mip: int, x: int, y: int) -> bool:
    """Set a MipRegionUsed cell; false if it was set already."""
    left, top = x << mip, y << mip
    if used[grid.cell + top * grid.columns + left] >> mip & 1:
        return False
    for row in range(top, min(top + (1 << mip), grid.rows)):
        start = grid.cell + row * grid.columns
        for cell in range(start + left, start + min(left + (1 << mip), grid.columns)):
            used[cell] |= 1 << mip
    return True
