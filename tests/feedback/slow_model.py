"""Sampling and rasterising as the specifications state them, one texel or pixel at a time."""

import math
from fractions import Fraction

import numpy as np


def addressed(texel, size, mode):
    if mode == "wrap":
        return texel % size
    if mode == "mirror":
        texel %= 2 * size
        return texel if texel < size else 2 * size - 1 - texel
    if mode == "border":
        return texel if 0 <= texel < size else None
    return min(max(-texel - 1 if mode == "mirror_once" and texel < 0 else texel, 0), size - 1)


def texels_along(u, size, is_linear, mode):
    x = Fraction(round(u * size * 256), 256) - Fraction(is_linear, 2)
    read = {math.floor(x), math.ceil(x)} if is_linear else {math.floor(x)}
    return {addressed(texel, size, mode) for texel in read} - {None}


def texels_of_level(texture, sampler, uv, lod):
    """(mip, x, y) of each texel that SampleLevel gives a weight."""
    lod = max(sampler.min_lod, min(sampler.max_lod, lod + sampler.bias))
    lod = round(min(max(lod, 0), texture.mips - 1) * 256) / 256
    is_linear = sampler.filter != "point"
    mips = {math.floor(lod + 0.5)}
    if sampler.filter in ("trilinear", "anisotropic"):
        mips = {math.floor(lod), math.ceil(lod)}
    modes = (sampler.address,) * 2 if isinstance(sampler.address, str) else sampler.address
    return {
        (mip, x, y)
        for mip in mips
        for x in texels_along(uv[0], texture.mip_size(mip)[0], is_linear, modes[0])
        for y in texels_along(uv[1], texture.mip_size(mip)[1], is_linear, modes[1])
    }


def overlapping(start, stop, size, whole, side):
    """The cells of `side` texels of mip 0 that share some length with these texels of a mip."""
    low, high = Fraction(start, size), Fraction(min(stop, size), size)
    cells = range(-(-whole // side))
    return [
        c
        for c in cells
        if Fraction(c * side, whole) < high and Fraction((c + 1) * side, whole) > low
    ]


def maps_of(texels, texture, region, *, splat=False):
    """The MinMip map, and the set of MipRegionUsed cells as (mip, x, y)."""
    min_mip, used = np.full(texture.map_shape(region), 255), set()
    for mip, *place in texels:
        used.add((mip, place[0] // region[0], place[1] // region[1]))
        spans = []
        for at, size, whole, side in zip(
            place, texture.mip_size(mip), texture.mip_size(0), region, strict=True
        ):
            start, stop = (at - at % side, at - at % side + side) if splat else (at, at + 1)
            spans.append(overlapping(start, stop, size, whole, side))
        cells = np.ix_(spans[1], spans[0])
        min_mip[cells] = np.minimum(min_mip[cells], mip)
    return min_mip, used


def used_cells(feedback_map, array_slice=0):
    return {
        (mip, int(x), int(y))
        for mip in range(feedback_map.texture.mips)
        for y, x in np.argwhere(feedback_map.region_used(mip, array_slice=array_slice))
    }


def coverage(corners, viewport):
    """Which pixel centres a triangle covers, for corners that are whole 1/256 pixels.

    Nudging each centre right, and by far less down, is the top-left rule.
    """
    y, x = np.indices(viewport[::-1]).astype(object) * 256 + 128
    x, y = x + Fraction(1, 10**9), y + Fraction(1, 10**18)
    sides = [
        (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0])
        for a, b in zip(corners, [*corners[1:], corners[0]], strict=True)
    ]
    return np.all([side > 0 for side in sides], 0) | np.all([side < 0 for side in sides], 0)
