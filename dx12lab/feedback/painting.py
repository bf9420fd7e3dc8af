"""Kernels that turn a rasterised frame into a picture, and into each pixel's uv and LOD."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dx12lab.feedback.lod import biased_lod, ellipse, level_footprint, ratio_of
from dx12lab.feedback.looks import Looks
from dx12lab.feedback.raster import Raster, quad_at, quad_gradients
from dx12lab.feedback.texels import BORDER, CLAMP, MIRROR, WRAP
from dx12lab.feedback.threads import pixel_kernel, pixel_step
from dx12lab.feedback.triangles import value_at
from dx12lab.model.feedback_schema import NOT_SAMPLED
from dx12lab.model.rows import Records
from dx12lab.model.sampler import MIN_LINEAR, MIP_LINEAR

HAZE = (205, 218, 230)

_MOST_MAGNIFIED = -16.0
_MOST_TAPS = 3  # enough for the eye; feedback takes them all
_LANES = 0x00FF_00FF_00FF  # red, blue and green, each with room to be multiplied by 256


class Samples(NamedTuple):
    """One sample at each pixel of a frame. Where there is none, `texture` is -1 and `mip` 255."""

    texture: NDArray[np.int32]
    u: NDArray[np.float32]  # after the address mode, so from 0 to 1
    v: NDArray[np.float32]
    lod: NDArray[np.float32]  # after the bias and the clamps, but negative where mip 0 is magnified
    mip: NDArray[np.uint8]  # the finest that is read
    along_u: NDArray[np.float32]  # the anisotropic axis, in uv
    along_v: NDArray[np.float32]
    ratio: NDArray[np.float32]  # its length over its width


def empty_samples(shape: tuple[int, ...]) -> Samples:
    u, v, lod, *axis = np.zeros((6, *shape), np.float32)
    mip = np.full(shape, NOT_SAMPLED, np.uint8)
    return Samples(np.full(shape, -1, np.int32), u, v, lod, mip, *axis)


@pixel_kernel
def sample_rows(
    raster: Raster, bindings: Records, chosen: Any, out: Samples, start: int, stop: int
) -> None:
    """Mesh m is sampled with the binding `chosen[m]`, unless that is -1."""
    for top in range(start, stop, 2):
        for left in range(0, raster.visible.shape[1], 2):
            for first in range(4):
                y, x = top + (first >> 1), left + (first & 1)
                number = raster.visible[y, x]
                if number < 0 or out.texture[y, x] >= 0:
                    continue
                index = chosen[raster.triangles[number].mesh]
                if index >= 0:
                    _sample_quad(raster, number, bindings[index], left, top, out)


@pixel_step
def _sample_quad(raster: Raster, number: int, binding: Any, left: int, top: int, out: Any) -> None:
    quad = quad_at(raster.triangles[number], left, top)
    dudx, dvdx, dudy, dvdy = quad_gradients(quad)
    shape = ellipse(binding, dudx, dvdx, dudy, dvdy)
    lod = biased_lod(binding, shape, 0.0)
    mip = level_footprint(binding, lod, -math.inf, 0.0).first_mip
    lod = min(lod, binding.max_lod, binding.mips - 1.0)
    lod = max(lod, binding.min_lod if binding.min_lod > 0 else _MOST_MAGNIFIED)
    for pixel in range(4):
        at = np.uint64(top + (pixel >> 1)), np.uint64(left + (pixel & 1))
        if raster.visible[at] == number:
            out.texture[at], out.lod[at], out.mip[at] = binding.texture, lod, mip
            out.u[at] = _addressed(quad.u[pixel], binding.address_u)
            out.v[at] = _addressed(quad.v[pixel], binding.address_v)
            out.along_u[at] = shape.axis_u / binding.width
            out.along_v[at] = shape.axis_v / binding.height
            out.ratio[at] = ratio_of(shape)


@pixel_step
def _addressed(u: float, mode: int) -> float:
    if mode == WRAP:
        u -= np.floor(u)
    elif mode == MIRROR:
        u = abs(u - 2 * np.floor(u / 2 + 0.5))
    elif mode != CLAMP and mode != BORDER:
        u = abs(u)
    return min(u, 1 - 2.0**-24) if u > 0 else 0.0


@pixel_kernel
def paint_rows(
    raster: Raster,
    looks: Looks,
    samples: Samples,
    lods: NDArray[np.float32],
    style: tuple[int, float],
    picture: NDArray[np.uint8],
    start: int,
    stop: int,
) -> None:
    """Paint each covered pixel at its LOD in `lods`, unless that is negative.

    `style` is the sampler's filter, and the distance at which the haze is half of a colour.
    """
    filter_bits, haze = style
    for y in range(start, stop):
        for x in range(picture.shape[1]):
            number, lod = raster.visible[y, x], float(lods[y, x])
            if number < 0 or lod < 0:
                continue
            triangle = raster.triangles[number]
            surface, w = looks.surfaces[triangle.mesh], 1 / value_at(triangle.q, x, y)
            clear = 1 / (1 + (w / haze) ** 2)
            light = value_at(triangle.light, x, y) * w * clear * (128 if surface.layers else 200)
            red, green, blue = surface.red * light, surface.green * light, surface.blue * light
            lod = lod if filter_bits & MIP_LINEAR else np.floor(lod + 0.5)
            for index in range(surface.layer, surface.layer + surface.layers):
                lanes, taps = _filtered(looks, looks.layers[index], samples, y, x, lod, filter_bits)
                scale = 1 / (128 * taps)
                red *= (lanes & 0xFFFF) * scale
                blue *= (lanes >> 16 & 0xFFFF) * scale
                green *= (lanes >> 32) * scale
            for channel, value in enumerate((red, green, blue)):
                picture[y, x, channel] = min(max(0.0, value + HAZE[channel] * (1 - clear)), 255.0)


@pixel_step
def _filtered(
    looks: Looks, layer: Any, samples: Samples, y: int, x: int, lod: float, filter_bits: int
) -> tuple[int, int]:
    """The sum of a layer's taps, and how many they are."""
    at = np.uint64(y), np.uint64(x)
    if lod + layer.shift >= layer.mips - 1:
        return _texel(looks, looks.mips[layer.mip + layer.mips - 1].start), 1
    fixed = int(max(lod + layer.shift, 0.0) * 256)
    fine, weight = layer.mip + (fixed >> 8), fixed & 255
    along_u, along_v = samples.along_u[at] * layer.scale_u, samples.along_v[at] * layer.scale_v
    texels = abs(along_u) * looks.mips[fine].width + abs(along_v) * looks.mips[fine].height
    taps = int(min(float(_MOST_TAPS), samples.ratio[at] + 0.5, 1 + 0.5 * texels))
    is_linear = filter_bits & MIN_LINEAR != 0 or layer.shift < 0
    total = 0
    for tap in range(taps):
        along = (tap + 0.5) / taps - 0.5
        u = samples.u[at] * layer.scale_u + layer.offset_u + along * along_u
        v = samples.v[at] * layer.scale_v + layer.offset_v + along * along_v
        lanes = _bilinear(looks, looks.mips[fine], u, v, is_linear)
        if weight:
            lanes = _mix(lanes, _bilinear(looks, looks.mips[fine + 1], u, v, is_linear), weight)
        total += lanes
    return total, taps


@pixel_step
def _bilinear(looks: Looks, mip: Any, u: float, v: float, is_linear: bool) -> int:
    x, y = int(u * (mip.width << 8)), int(v * (mip.height << 8))
    x, y = (x - 128, y - 128) if is_linear else (x & ~255, y & ~255)
    left, right = x >> 8 & mip.width - 1, (x >> 8) + 1 & mip.width - 1
    upper = mip.start + (y >> 8 & mip.height - 1) * mip.width
    lower = mip.start + ((y >> 8) + 1 & mip.height - 1) * mip.width
    above = _mix(_texel(looks, upper + left), _texel(looks, upper + right), x & 255)
    below = _mix(_texel(looks, lower + left), _texel(looks, lower + right), x & 255)
    return _mix(above, below, y & 255)


@pixel_step
def _texel(looks: Looks, index: int) -> Any:
    packed = np.int64(looks.texels[np.uint64(index)])
    return (packed | packed << 24) & _LANES


@pixel_step
def _mix(a: int, b: int, weight: int) -> int:
    return (a * (256 - weight) + b * weight + 0x0080_0080_0080) >> 8 & _LANES
