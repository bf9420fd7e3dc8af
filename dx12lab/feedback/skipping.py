"""A proof, when there is a cheap one, that a block of pixels would mark nothing new.

Most pixels ask for what their neighbours already have. The bounds here only ever err towards
sampling the block, so skipping changes no result.
"""

import math
from typing import Any

from dx12lab.feedback.lod import level_footprint, principal_axis
from dx12lab.feedback.marks import Marks
from dx12lab.feedback.raster import uv_at
from dx12lab.feedback.texels import is_marked
from dx12lab.feedback.threads import pixel_step
from dx12lab.feedback.triangles import value_at

# For each of `bindings.MODELS`: how far its LOD can be from that of the true ellipse, and how
# far from the centre its taps can lie, as a share of the stretched major axis.
_LOD_ERROR = (0.001, 0.25, 0.201, 0.501)
_TAP_REACH = (0.5, 0.75, 0.75, 0.5)
_ROUNDING = 1e-9  # in uv
_FARTHEST = 1e4  # in uv; beyond it, rounding could be more than is allowed for


@pixel_step
def adds_nothing(marks: Marks, binding: Any, t: Any, left: int, top: int, side: int) -> bool:
    """Whether all that triangle `t` can read in a square of whole quads is already marked.

    With U = u / w and q = 1 / w, a quad's gradient along x is (U.dx * q - U * q.dx) / (q * q'),
    where q' is that of the next pixel. Over the block, the matrix of such numerators strays from
    its value at the centre by at most `drift`, and so do its singular values (Weyl).
    """
    half = 0.5 * (side - 1)
    x, y = left + half, top + half
    q, u, v = value_at(t.q, x, y), value_at(t.u, x, y), value_at(t.v, x, y)
    swing = half * (abs(t.q.dx) + abs(t.q.dy))
    if not (swing < 0.5 * q and abs(u) + abs(v) < _FARTHEST * q):
        return False
    least, most = 1 / (q + swing) ** 2, 1 / (q - swing) ** 2
    au, bu, drift_u = _numerators(t.u, t.q, u, q, half, binding.width)
    av, bv, drift_v = _numerators(t.v, t.q, v, q, half, binding.height)
    drift = drift_u + drift_v
    major = principal_axis(au, av, bu, bv, False)[0]
    minor = max(abs(au * bv - av * bu) / major, major / binding.anisotropy)
    if not drift < 0.5 * minor:
        return False
    low, high = math.log2((minor - drift) * least), math.log2((minor + drift) * most)
    margin = 0.5 * (high - low) + _LOD_ERROR[binding.model]
    read = level_footprint(binding, 0.5 * (low + high) + binding.bias, -math.inf, margin)
    out_u = out_v = _ROUNDING
    if binding.anisotropy > 1:
        reach = _TAP_REACH[binding.model] * max(binding.stretch, 1.0) * most
        out_u += reach * (math.sqrt(au * au + bu * bu) + drift_u) / binding.width
        out_v += reach * (math.sqrt(av * av + bv * bv) + drift_v) / binding.height
    right, bottom = left + side - 1, top + side - 1
    a, b = uv_at(t, left, top), uv_at(t, right, top)
    c, d = uv_at(t, left, bottom), uv_at(t, right, bottom)
    us, vs = (a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1])
    box = min(us) - out_u, max(us) + out_u, min(vs) - out_v, max(vs) + out_v
    for mip in range(read.first_mip, read.last_mip + 1):
        level = marks.levels[marks.maps[binding.texture].level + mip]
        if not is_marked(marks, binding, level, box, read.reach):
            return False
    return True


@pixel_step
def _numerators(
    plane: Any, q_plane: Any, value: float, q: float, half: float, size: float
) -> tuple[float, float, float]:
    """Those along x and y, in texels, and how far the pair can move within the block."""
    twist = plane.dx * q_plane.dy - plane.dy * q_plane.dx
    along_x, along_y = plane.dx * q - value * q_plane.dx, plane.dy * q - value * q_plane.dy
    return along_x * size, along_y * size, abs(twist) * size * half * math.sqrt(2)
