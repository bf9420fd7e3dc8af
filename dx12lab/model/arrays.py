"""Checks on the arrays of geometry and samples that users pass in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dx12lab._errors import InputError

Reals = NDArray[np.float64]


def reals(what: str, values: Any, width: int | None = None, *, finite: bool = False) -> Reals:
    """`values` as floats; with `width`, as vectors of that many along the last axis."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {what} differ in length") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{what} must hold numbers, not {values!r:.60}")
    if width is not None and array.shape[-1:] != (width,):
        raise InputError(f"{what} must have the shape (..., {width}), not {array.shape}")
    if finite and not np.isfinite(array).all():
        raise InputError(f"{what} must hold only finite numbers")
    return array.astype(np.float64, copy=False)


def triangle_list(
    positions: Any, uvs: Any, indices: Any, width: int
) -> tuple[Reals, Reals, NDArray[np.int32]]:
    """Positions as (n, width), uvs as (n, 2), and indices into them as (t, 3)."""
    positions = reals("positions", positions, width).reshape(-1, width)
    uvs = reals("uvs", uvs, 2).reshape(-1, 2)
    if len(uvs) != len(positions):
        raise InputError(f"There are {len(positions):,} positions but {len(uvs):,} uvs")
    corners = reals("indices", indices)
    if corners.size % 3 or (corners.ndim > 1 and corners.shape[1:] != (3,)):
        raise InputError(f"indices must have three for each triangle, not shape {corners.shape}")
    wrong = ~((corners >= 0) & (corners < len(positions)) & (corners == np.floor(corners)))
    if wrong.any():
        raise InputError(
            f"The index {corners[wrong][0]:g} is not one of the {len(positions):,} vertices",
            place=f"triangle {np.flatnonzero(wrong)[0] // 3}",
        )
    return positions, uvs, corners.astype(np.int32, order="C").reshape(-1, 3)
