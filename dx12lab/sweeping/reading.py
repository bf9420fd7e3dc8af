"""Reading a sweep: its options and figures, and where more of an option stops helping."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._units import counted, format_bytes
from dx12lab.streaming.verdict import percent
from dx12lab.sweeping.grid import NONE_IS

# A value this close to the best one counts as no worse.
TOLERANCE = 0.01
_MORE_IS_BETTER = ("sharp_share", "capacity", "released_bytes", "heaps_released")
# Names that read badly with spaces for their underscores.
_WORDS = {
    "pool_bytes": "pool size",
    "evict_after": "eviction delay",
    "missing_share": "share of tiles missing",
    "sharp_share": "share of sharp frames",
    "heaps_created": "number of heaps created",
    "heaps_released": "number of heaps released",
    "failures": "number of failures",
}


def in_words(name: str) -> str:
    """The name of an option or a figure, for a label or a sentence."""
    return _WORDS.get(name, name.replace("_", " "))


def options_of(result: xr.Dataset) -> list[str]:
    return [str(name) for name in result["error"].dims]


def figures_of(result: xr.Dataset) -> list[str]:
    """The numbers that each point has, the telling one first."""
    names = [
        str(name)
        for name, each in result.data_vars.items()
        if each.dims == result["error"].dims and each.dtype.kind in "iuf"
    ]
    telling = ["missing_share", "released_bytes", "peak_heap_bytes"]
    if "failures" in names and (result["failures"] > 0).any():
        telling.insert(0, "failures")  # memory that is saved by refusing requests is no saving
    first = next((name for name in telling if name in names), None)
    return sorted(names, key=lambda name: name != first)


def is_scale(coordinate: xr.DataArray) -> bool:
    """Whether its values are amounts, which can be more or less."""
    return coordinate.dtype.kind in "iuf" and NONE_IS not in coordinate.attrs


def known_values(result: xr.Dataset, figure: str) -> xr.DataArray:
    """A figure as floats: NaN where the point failed, or the figure is -1 for "never"."""
    values = result[figure]
    unknown = (result["error"] != "") | ((values == -1) & (values.dtype.kind == "i"))
    return values.astype(np.float64).where(~unknown)


def best_values(figure: str, values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Those that none of the others improves on, within TOLERANCE."""
    costs = -values if figure in _MORE_IS_BETTER else values
    best = np.min(costs, initial=np.inf, where=~np.isnan(costs))
    return costs <= best + TOLERANCE * abs(best)


def sweet_spot(figure: str, line: xr.DataArray) -> tuple[range, bool]:
    """The positions to mark on a curve, and whether going past them makes the figure worse.

    Where it does not, the first of the best values is enough.
    """
    is_best = best_values(figure, line.values)
    if not is_best.any():
        return range(0), False
    first = int(is_best.argmax())
    worse = np.flatnonzero(~is_best[first:] & ~np.isnan(line.values[first:]))
    if not (len(worse) and is_scale(line[line.dims[0]])):
        return range(first, first + 1), False
    return range(first, first + int(np.argmin(is_best[first:]))), True


def curve(result: xr.Dataset, figure: str, option: str, at: Mapping[str, int]) -> xr.DataArray:
    """A figure along one option, in rising order, with the others at these positions."""
    values = known_values(result, figure).isel({k: v for k, v in at.items() if k != option})
    return values.sortby(option) if is_scale(result[option]) else values


def best_point(result: xr.Dataset, figure: str) -> dict[str, int]:
    """Positions of the first point, in the order given, that is as good as any."""
    values = known_values(result, figure)
    at = np.unravel_index(best_values(figure, values.values).argmax(), values.shape)
    return dict(zip(options_of(result), map(int, at), strict=True))


def curve_verdict(result: xr.Dataset, figure: str, option: str, at: Mapping[str, int]) -> str:
    """Where along `option` the figure is at its best."""
    line = curve(result, figure, option, at)
    held = [setting(result, name, position) for name, position in at.items() if name != option]
    lead = f"With {', '.join(held)}: " if held else ""
    best, gets_worse = sweet_spot(figure, line)
    what, along = in_words(figure), in_words(option)
    if not best:
        return _sentence(f"{lead}{what} is not known for any {along}")
    value = spelled(result[figure], line.values[best[0]])
    where, last = (spelled(result[option], line[option].values[best[end]]) for end in (0, -1))
    if len(line) == 1:
        found = f"{what} is {value} at {along} {where}"
    elif (line.values == line.values[0]).all():
        found = f"{along} makes no difference to {what}, which is {value}"
    elif not is_scale(result[option]):
        found = f"{what} is best, {value}, with {along} {where}"
    elif gets_worse:
        until = f" to {last}" * (len(best) > 1)
        found = f"{what} is best, {value}, with {along} {where}{until}, and worse beyond"
    elif best[0] == len(line) - 1:
        found = f"{what} is still improving at the highest {along}, {where}: {value}"
    else:
        found = f"{along} beyond {where} does not help; {what} is {value} there"
    return _sentence(lead + found)


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def sweep_verdict(result: xr.Dataset) -> str:
    sentences = []
    if figures := figures_of(result):
        at = best_point(result, figures[0])
        sentences.append(curve_verdict(result, figures[0], options_of(result)[0], at))
    return " ".join([*sentences, failure_sentence(result)]).strip()


def failure_sentence(result: xr.Dataset) -> str:
    """Empty if no point failed."""
    errors = result["error"].values
    failed = np.argwhere(errors != "")
    if not len(failed):
        return ""
    first = zip(options_of(result), failed[0].tolist(), strict=True)
    return (
        f"{len(failed):,} of {counted(errors.size, 'point')} failed, first at "
        f"{', '.join(setting(result, *each) for each in first)}: {errors[tuple(failed[0])]}"
    )


def setting(result: xr.Dataset, option: str, position: int) -> str:
    return f"{in_words(option)} {spelled(result[option], result[option].values[position])}"


def spelled(variable: xr.DataArray, value: Any) -> str:
    """One of a variable's values, with its unit."""
    unit = variable.attrs.get("units", "")
    if variable.dtype.kind not in "iuf":
        return str(value)
    if not np.isfinite(value):
        return "not known" if np.isnan(value) else str(value)
    if value == variable.attrs.get(NONE_IS):
        return "None"
    if unit.startswith("bytes"):
        return "-" * int(value < 0) + format_bytes(abs(value)) + unit.removeprefix("bytes")
    if unit == "ratio":
        return percent(float(value))
    number = f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3g}"
    if unit in ("frames", "tiles"):
        return f"{number} {unit.removesuffix('s') if value == 1 else unit}"
    return number
