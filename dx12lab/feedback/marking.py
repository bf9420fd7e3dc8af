"""Kernels that mark what samples read, for arrays of samples and for a rasterised frame."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dx12lab.feedback.bindings import Records
from dx12lab.feedback.lod import (
    FRACTION_BITS,
    ONE,
    Footprint,
    ellipse,
    gradient_footprint,
    level_footprint,
)
from dx12lab.feedback.marks import SINGLE, Marks
from dx12lab.feedback.raster import Quad, Raster, quad_at, quad_gradients
from dx12lab.feedback.threads import in_pieces, pixel_kernel, pixel_step
from dx12lab.model.sampler import ADDRESS_MODES

WRAP, MIRROR, CLAMP, BORDER, MIRROR_ONCE = ADDRESS_MODES.values()

_FARTHEST = float(1 << 52)
_MOST_STRIPS_TO_CHECK = 24


@pixel_step
def address(texel: int, size: int, mode: int) -> int:
    """Where a texel number lands; -1 for the border."""
    if 0 <= texel < size:
        return texel
    if mode == WRAP:
        return texel % size if size & (size - 1) else texel & (size - 1)
    if mode == MIRROR:
        texel %= 2 * size
        return min(texel, 2 * size - 1 - texel)
    if mode == BORDER:
        return -1
    if mode == MIRROR_ONCE and texel < 0:
        texel = -texel - 1
    return min(max(texel, 0), size - 1)


@pixel_step
def texel_range(low: float, high: float, size: int, reach: int) -> tuple[int, int]:
    """The first and last texel that taps from `low` to `high` give a weight above zero."""
    first, last = _fixed(low * size) - reach, _fixed(high * size) + max(reach - 1, 0)
    return first >> FRACTION_BITS, last >> FRACTION_BITS


@pixel_step
def _fixed(texels: float) -> int:
    fixed = texels * ONE
    return round(fixed) if abs(fixed) < _FARTHEST else _far(fixed)


@pixel_step
def _far(fixed: float) -> int:
    return 0 if math.isnan(fixed) else int(math.copysign(_FARTHEST, fixed))


@pixel_step
def _mark_tap(marks: Marks, binding: Any, level: Any, u: float, v: float, reach: int) -> None:
    left, right = texel_range(u, u, level.x.size, reach)
    top, bottom = texel_range(v, v, level.y.size, reach)
    for row in range(top, bottom + 1):
        y = address(row, level.y.size, binding.address_v)
        if y < 0:
            continue
        start = level.start + _strip(marks, level.y, y) * level.x.strips
        for column in range(left, right + 1):
            x = address(column, level.x.size, binding.address_u)
            if x >= 0:
                crossing = np.uint64(start + _strip(marks, level.x, x))
                if not marks.marked[crossing]:  # a needless write takes the line from other cores
                    marks.marked[crossing] = 1


@pixel_step
def _strip(marks: Marks, axis: Any, texel: int) -> Any:
    return np.int64(marks.strip_of[np.uint64(axis.texel + texel)])


@pixel_kernel
def _mark_taps(marks: Marks, binding: Any, level: Any, u: float, v: float, read: Footprint) -> None:
    for tap in range(read.taps):
        along = tap - 0.5 * (read.taps - 1)
        _mark_tap(
            marks, binding, level, u + along * read.step_u, v + along * read.step_v, read.reach
        )


@pixel_kernel
def _mark_centre(marks: Marks, binding: Any, u: float, v: float, mip: int) -> None:
    level = marks.levels[marks.maps[binding.texture].level + binding.mips + mip]
    _mark_tap(marks, binding, level, u, v, 0)


@pixel_kernel
def mark_samples(
    marks: Marks, bindings: Records, slices: NDArray[np.int64], samples: Any, is_level: bool
) -> None:
    """Each row of `samples` is u, v, ddx, ddy, the bias (or the LOD, if `is_level`) and clamp."""
    for index in range(len(samples)):
        binding, row = bindings[slices[index]], samples[index]
        u, v, bias, clamp = row[0], row[1], row[6], row[7]
        if is_level:
            read = level_footprint(binding, bias + binding.bias, clamp, 0.0)
        else:
            shape = ellipse(binding, row[2], row[3], row[4], row[5])
            read = gradient_footprint(binding, shape, bias, clamp)
        for mip in range(read.first_mip, read.last_mip + 1):
            level = marks.levels[marks.maps[binding.texture].level + mip]
            _mark_taps(marks, binding, level, u, v, read)
        if marks.style == SINGLE:
            _mark_centre(marks, binding, u, v, read.first_mip)


def mark_raster(
    marks: Marks,
    raster: Raster,
    bindings: Records,
    first_binding: NDArray[np.int64],
    writes: NDArray[np.bool_] | None = None,
) -> None:
    """One sample of each texture of its mesh for each visible pixel, or those in `writes`.

    Mesh m reads the bindings from `first_binding[m]` up to `first_binding[m + 1]`.
    """
    if writes is not None:
        raster = Raster(raster.triangles, np.where(writes, raster.visible, np.int32(-1)))
    in_pieces(partial(_mark_rows, marks, raster, bindings, first_binding), len(raster.visible), 2)


@pixel_kernel
def _mark_rows(
    marks: Marks, raster: Raster, bindings: Records, first_binding: Any, start: int, stop: int
) -> None:
    for y in range(start, stop, 2):
        upper, lower = raster.visible[y], raster.visible[y + 1]
        for x in range(0, len(upper), 2):
            a, b, c, d = upper[x], upper[x + 1], lower[x], lower[x + 1]
            waiting = (a >= 0) | (b >= 0) << 1 | (c >= 0) << 2 | (d >= 0) << 3
            while waiting:  # once for each triangle in the quad
                number = a if waiting & 1 else b if waiting & 2 else c if waiting & 4 else d
                pixels = (
                    (a == number) | (b == number) << 1 | (c == number) << 2 | (d == number) << 3
                )
                waiting &= ~pixels
                triangle = raster.triangles[number]
                quad = quad_at(triangle, x, y)
                for index in range(first_binding[triangle.mesh], first_binding[triangle.mesh + 1]):
                    _mark_quad(marks, bindings[index], quad, pixels)


@pixel_step
def _mark_quad(marks: Marks, binding: Any, quad: Quad, pixels: int) -> None:
    dudx, dvdx, dudy, dvdy = quad_gradients(quad)
    read = gradient_footprint(binding, ellipse(binding, dudx, dvdx, dudy, dvdy), 0.0, -math.inf)
    half = 0.5 * (read.taps - 1)
    out_u, out_v = half * abs(read.step_u), half * abs(read.step_v)
    box = min(quad.u) - out_u, max(quad.u) + out_u, min(quad.v) - out_v, max(quad.v) + out_v
    for mip in range(read.first_mip, read.last_mip + 1):
        level = marks.levels[marks.maps[binding.texture].level + mip]
        if not _is_marked(marks, binding, level, box, read.reach):
            for pixel in range(4):
                if pixels >> pixel & 1:
                    _mark_taps(marks, binding, level, quad.u[pixel], quad.v[pixel], read)
    if marks.style == SINGLE:
        for pixel in range(4):
            if pixels >> pixel & 1:
                _mark_centre(marks, binding, quad.u[pixel], quad.v[pixel], read.first_mip)


@pixel_step
def _is_marked(marks: Marks, binding: Any, level: Any, box: Any, reach: int) -> bool:
    """Whether it is plain that taps in this box of uv would mark nothing new. Most are so."""
    left, right = _strip_range(marks, level.x, binding.address_u, box[0], box[1], reach)
    top, bottom = _strip_range(marks, level.y, binding.address_v, box[2], box[3], reach)
    if left > right or top > bottom or (right - left) * (bottom - top) > _MOST_STRIPS_TO_CHECK:
        return False
    for row in range(top, bottom + 1):
        start = level.start + row * level.x.strips
        for crossing in range(start + left, start + right + 1):
            if not marks.marked[np.uint64(crossing)]:
                return False
    return True


@pixel_step
def _strip_range(
    marks: Marks, axis: Any, mode: int, low: float, high: float, reach: int
) -> tuple[int, int]:
    """The first and last strip that taps can read; reversed if they are not a simple range."""
    if not high - low < 1:
        return 1, 0
    first, last = texel_range(low, high, axis.size, reach)
    start, end = address(first, axis.size, mode), address(last, axis.size, mode)
    if mode != CLAMP and (start < 0 or end < 0 or abs(end - start) != last - first):
        return 1, 0
    return _strip(marks, axis, min(start, end)), _strip(marks, axis, max(start, end))
