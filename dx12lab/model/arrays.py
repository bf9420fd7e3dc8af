"""Checks on the arrays and single values that users pass in."""

import math
import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dx12lab._errors import InputError

Reals = NDArray[np.float64]


def plain(value: Any) -> Any:
    """A NumPy scalar, or one value of a Dataset, as a Python one. Anything else is as it was."""
    return value.item() if getattr(value, "shape", None) == () else value


def is_list(value: Any) -> bool:
    """Whether it can be gone through, as an array of no dimensions cannot."""
    return isinstance(plain(value), Iterable)


def check_flag(what: str, value: Any) -> bool:
    """Text is refused, since "false" would count as true."""
    value = plain(value)
    if not isinstance(value, int) or value not in (0, 1):
        raise InputError(f"{what} must be True or False, not {value!r:.60}")
    return bool(value)


def check_whole(what: str, value: object, least: int, most: int | None = None) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    value = plain(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{what} must be a whole number, not {value!r:.60}")
    if int(value) < least or (most is not None and int(value) > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{what} must be {allowed}, not {value}")
    return int(value)


def check_number(
    what: str, value: object, least: float = -math.inf, most: float = math.inf
) -> float:
    """`value` as a float, if it is a number from `least` to `most`."""
    value = plain(value)
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        value = math.inf if value > 0 else -math.inf
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or math.isnan(value):
        raise InputError(f"{what} must be a number, not {value!r:.60}")
    if not least <= float(value) <= most:
        raise InputError(f"{what} must be from {least:g} to {most:g}, not {value}")
    return float(value)


def as_array(what: str, values: Any, dtype: Any = None) -> NDArray[Any]:
    try:
        return np.asarray(values, dtype)
    except ValueError:
        raise InputError(f"The rows of {what} differ in length") from None
    except TypeError:
        raise InputError(f"{what} must be an array, not a {type(values).__name__}") from None


def reals(what: str, values: Any, width: int | None = None, *, finite: bool = False) -> Reals:
    """`values` as floats; with `width`, as vectors of that many along the last axis."""
    array = as_array(what, values)
    if width is not None and array.shape == (0,):
        array = array.reshape(0, width)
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
