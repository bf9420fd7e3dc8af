"""From taps to the texels that they read, and to the marks of those (D3D11.3 7.18.7 to 7.18.9)."""

import math
from typing import Any

import numpy as np

from dx12lab.feedback.lod import FRACTION_BITS, ONE, Footprint
from dx12lab.feedback.marks import Marks
from dx12lab.feedback.threads import pixel_kernel, pixel_step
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
def mark_taps(marks: Marks, binding: Any, level: Any, u: float, v: float, read: Footprint) -> None:
    for tap in range(read.taps):
        along = tap - 0.5 * (read.taps - 1)
        _mark_tap(
            marks, binding, level, u + along * read.step_u, v + along * read.step_v, read.reach
        )


@pixel_kernel
def mark_centre(marks: Marks, binding: Any, u: float, v: float, mip: int) -> None:
    level = marks.levels[marks.maps[binding.texture].level + binding.mips + mip]
    _mark_tap(marks, binding, level, u, v, 0)


@pixel_step
def is_marked(marks: Marks, binding: Any, level: Any, box: Any, reach: int) -> bool:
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
    span = end - start if mode == WRAP else abs(end - start)
    if mode != CLAMP and (start < 0 or end < 0 or span != last - first):
        return 1, 0
    return _strip(marks, axis, min(start, end)), _strip(marks, axis, max(start, end))
