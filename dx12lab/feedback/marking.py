"""Kernels that mark what samples read, for arrays of samples and for a rasterised frame."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dx12lab.feedback.lod import (
    ellipse,
    gradient_footprint,
    level_footprint,
)
from dx12lab.feedback.marks import SINGLE, Marks
from dx12lab.feedback.raster import BAND, Quad, Raster, quad_at, quad_gradients
from dx12lab.feedback.skipping import adds_nothing
from dx12lab.feedback.texels import is_marked, mark_centre, mark_taps
from dx12lab.feedback.threads import in_pieces, pixel_kernel, pixel_step
from dx12lab.model.rows import Records

_LARGE_BLOCK, _SMALL_BLOCK = BAND, 4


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
            mark_taps(marks, binding, level, u, v, read)
        if marks.style == SINGLE:
            mark_centre(marks, binding, u, v, read.first_mip)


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
    in_pieces(
        partial(_mark_rows, marks, raster, bindings, first_binding),
        len(raster.visible),
        _LARGE_BLOCK,
    )


@pixel_kernel
def _mark_rows(
    marks: Marks, raster: Raster, bindings: Records, first_binding: Any, start: int, stop: int
) -> None:
    """Large blocks, then their small ones, then quads, passing over those that add nothing."""
    frame, width = (marks, raster, bindings, first_binding), raster.visible.shape[1]
    for top in range(start, stop, _LARGE_BLOCK):
        for left in range(0, width, _LARGE_BLOCK):
            if _can_skip(frame, left, top, _LARGE_BLOCK):
                continue
            for y in range(top, top + _LARGE_BLOCK, _SMALL_BLOCK):
                for x in range(left, left + _LARGE_BLOCK, _SMALL_BLOCK):
                    if not _can_skip(frame, x, y, _SMALL_BLOCK):
                        _mark_block(frame, x, y)


@pixel_step
def _can_skip(frame: Any, left: int, top: int, side: int) -> bool:
    marks, raster, bindings, first_binding = frame
    # As unsigned, an uncovered pixel's -1 is the largest number, so it counts for neither.
    highest, lowest = np.int32(-1), np.uint32(0xFFFF_FFFF)
    for y in range(top, top + side):
        for x in range(side):
            number = raster.visible[np.uint64(y), np.uint64(left + x)]
            highest, lowest = max(highest, number), min(lowest, np.uint32(number))
    if highest < 0:
        return True
    if highest != lowest or marks.style == SINGLE:
        return False
    triangle = raster.triangles[highest]
    for index in range(first_binding[triangle.mesh], first_binding[triangle.mesh + 1]):
        if not adds_nothing(marks, bindings[index], triangle, left, top, side):
            return False
    return True


@pixel_step
def _mark_block(frame: Any, left: int, top: int) -> None:
    marks, raster, bindings, first_binding = frame
    for y in range(top, top + _SMALL_BLOCK, 2):
        upper, lower = raster.visible[y], raster.visible[y + 1]
        for x in range(left, left + _SMALL_BLOCK, 2):
            a, b, c, d = upper[x], upper[x + 1], lower[x], lower[x + 1]
            waiting = (a >= 0) | (b >= 0) << 1 | (c >= 0) << 2 | (d >= 0) << 3
            while waiting:  # once for each triangle in the quad
                this = a if waiting & 1 else b if waiting & 2 else c if waiting & 4 else d
                pixels = (a == this) | (b == this) << 1 | (c == this) << 2 | (d == this) << 3
                waiting &= ~pixels
                triangle = raster.triangles[this]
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
        if not is_marked(marks, binding, level, box, read.reach):
            for pixel in range(4):
                if pixels >> pixel & 1:
                    mark_taps(marks, binding, level, quad.u[pixel], quad.v[pixel], read)
    if marks.style == SINGLE:
        for pixel in range(4):
            if pixels >> pixel & 1:
                mark_centre(marks, binding, quad.u[pixel], quad.v[pixel], read.first_mip)
