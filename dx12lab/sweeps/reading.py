"""Reading a sweep's table: its options and figures, its best point and its knee."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab.model.rows import Mask

Point = dict[str, int]  # a position along each option

NONE_IS = "none_is"  # the attribute of a coordinate in which -1 stands for None
# A value this close to the best one is as good, for the knee.
TOLERANCE = 0.01
# A knee lies at least this far inside the line between the two ends, with both ranges as 1.
_LEAST_BEND = 0.1
_MORE_IS_BETTER = (
    *("sharp_share", "capacity", "heaps_released"),
    *("released_bytes", "released_video_bytes"),
)
# The figure that a function is swept for, and its price. The last two add all segments, and serve
# where a sweep has no video memory.
_TRADES = (
    ("pop_in_between_cuts", "peak_heap_bytes"),  # only of a sweep that prefetches
    ("missing_share", "peak_heap_bytes"),
    ("released_video_bytes", "copied_bytes"),
    ("peak_video_bytes", "copied_bytes_per_frame"),  # these two, with defragmentation during play
    ("mean_video_bytes", "copied_bytes_per_frame"),
    ("peak_video_bytes", "heaps_created"),
    ("released_bytes", "copied_bytes"),
    ("peak_heap_bytes", "heaps_created"),
)
_NO_AMOUNTS = ("id", "offset", "boolean")
# These count wanted tiles, and a bias changes which those are.
POP_IN = ("pop_in", "pop_in_between_cuts")
_OF_WANTED_TILES = {"missing_share", "sharp_share", "time_to_sharp", "mean_delay", *POP_IN}


def options_of(result: xr.Dataset) -> list[str]:
    return [str(name) for name in result.variables["error"].dims]


def figures_of(result: xr.Dataset) -> list[str]:
    """The numbers that each point has, the telling one first."""
    names = [str(name) for name in result.data_vars if _is_figure(result, str(name))]
    first = next((figure for figure, _ in _trades(result) if figure in names), None)
    return sorted(names, key=lambda name: (name != first, name == "failures"))


def _is_figure(result: xr.Dataset, name: str) -> bool:
    variable = result.variables[name]
    is_amount = variable.dtype.kind in "iuf" and variable.attrs.get("units") not in _NO_AMOUNTS
    return is_amount and variable.dims == result.variables["error"].dims


def price_of(result: xr.Dataset, figure: str) -> str:
    """The figure that this one is traded against; empty if there is none."""
    figures = set(figures_of(result))
    pairs = [pair for pair in _trades(result) if set(pair) <= figures]
    pair = next((pair for pair in pairs if pair[1] == pairs[0][1] and figure in pair), ())
    return pair[1 - pair.index(figure)] if pair else ""


def _trades(result: xr.Dataset) -> list[tuple[str, str]]:
    has_video = "peak_video_bytes" not in result or (result["peak_video_bytes"].values > 0).any()
    trades = list(_TRADES if "baseline_pop_in" in result else _TRADES[1:])
    if "baseline_peak_video_bytes" not in result:
        trades = [pair for pair in trades if pair[1] != "copied_bytes_per_frame"]
    return [pair for pair in trades if has_video or "video" not in pair[0]]


def more_is_better(figure: str) -> bool:
    return figure in _MORE_IS_BETTER


def _is_unset(coordinate: xr.DataArray) -> NDArray[np.bool_]:
    """Where an option was given as None."""
    return np.array([each == coordinate.attrs.get(NONE_IS, "None") for each in coordinate.values])


def rising(coordinate: xr.DataArray) -> list[int]:
    """The positions of an option's amounts, from the lowest; none if it is not an amount."""
    if coordinate.dtype.kind not in "iuf":
        return []
    order = np.argsort(coordinate.values)
    return order[~_is_unset(coordinate)[order]].tolist()


def axis_order(coordinate: xr.DataArray) -> list[int]:
    """All its positions: the amounts from the lowest, then the others as they were given."""
    return list(dict.fromkeys([*rising(coordinate), *range(coordinate.size)]))


def is_unknown(values: NDArray[Any], attrs: Mapping[str, Any]) -> Mask:
    """An integer of -1 is not known, unless the figure is signed or other values show so."""
    is_signed = attrs.get("signed") or (values < -1).any()
    return (values == -1) & (values.dtype.kind == "i" and not is_signed)


def refuses_more(result: xr.Dataset) -> Mask:
    """The points that fail more requests than another does, and so save memory by refusing it."""
    return failed_requests(result) > np.fmin.reduce(failed_requests(result), None)


def failed_requests(result: xr.Dataset) -> NDArray[np.float64]:
    if "failures" in result and _is_figure(result, "failures"):
        return known_values(result, "failures")
    return np.zeros(result.variables["error"].shape)


def hides_pop_in(result: xr.Dataset, figure: str) -> Mask:
    """The points whose pop-in is low because wanted tiles never arrive.

    Their pool is too small, or twice as much is missing as at a point with more pop-in.
    """
    shape = result.variables["error"].shape
    if figure not in POP_IN or not {"shortage", "missing_share"} <= set(result.data_vars):
        return np.zeros(shape, np.bool_)
    popped, missing, shortage = (
        result.variables[name].values.ravel() for name in (figure, "missing_share", "shortage")
    )
    order = np.lexsort((-missing, -popped))
    least = np.empty(len(order))
    least[order] = np.fmin.accumulate(missing[order])
    return ((shortage > 0) | (missing > 2 * least)).reshape(shape)


def is_never_sharp(result: xr.Dataset, figure: str) -> Mask:
    """The points that lack the longest wait because it outlasts the run."""
    if figure != "time_to_sharp" or "missing_share" not in result:
        return np.zeros(result.variables["error"].shape, np.bool_)
    return np.isnan(known_values(result, figure)) & (known_values(result, "missing_share") > 0)


def known_values(result: xr.Dataset, figure: str) -> NDArray[np.float64]:
    """A figure as floats, with NaN wherever it must not be ranked."""
    values, errors = result.variables[figure].values, result.variables["error"].values
    unknown = (
        (errors != "") | is_unknown(values, result.variables[figure].attrs) | ~np.isfinite(values)
    )
    if figure != "failures":
        unknown |= refuses_more(result) | hides_pop_in(result, figure)
    return np.where(unknown, np.nan, values.astype(np.float64))


def values_at(result: xr.Dataset, figure: str, points: list[Point]) -> NDArray[np.float64]:
    values, options = known_values(result, figure), options_of(result)
    return np.array([values[tuple(point[name] for name in options)] for point in points])


class Ranking:
    """The points whose figure is known, with some options held, and the telling ones of them.

    Ties go to the lowest settings.

    Attributes:
        points: Those that can be advised.
        unset: Those that leave out an option which the others set.
        across_biases: They differ in bias, and so in the tiles that the figure or its price counts.
        best: By the figure; of equals, the cheapest. Empty if there are no points.
        cheapest: By the figure's price; `best` if it has none.
        knee: Where the trade-off between those two bends; None if it does not.
    """

    def __init__(self, result: xr.Dataset, figure: str, held: Mapping[str, int]) -> None:
        self.result, self.figure, self.price = result, figure, price_of(result, figure)
        self.free = [name for name in options_of(result) if name not in held]
        self.points, self.unset = _split_unset(result, _known_points(result, figure, held))
        has_biases = "bias" in self.free and result.sizes["bias"] > 1
        self.across_biases = has_biases and not _OF_WANTED_TILES.isdisjoint((figure, self.price))
        self.best, self.cheapest, self.knee = self.rank(self.points)

    def rank(self, points: list[Point]) -> tuple[Point, Point, Point | None]:
        """The best of these points, the cheapest, and the knee."""
        if not points:
            return {}, {}, None
        losses = self._losses(self.figure, points)
        prices = self._losses(self.price, points) if self.price else np.zeros(len(points))
        best, cheapest = np.lexsort((prices, losses))[0], np.lexsort((losses, prices))[0]
        knee = None
        if losses[cheapest] - losses[best] > self._noise() and np.isfinite(prices[best]):
            knee = _knee(losses, prices, best, cheapest)
        return points[best], points[cheapest], None if knee is None else points[knee]

    def _noise(self) -> float:
        """With defragmentation during play, a peak moves by a heap by chance."""
        if self.figure != "peak_video_bytes" or "largest_heap_bytes" not in self.result:
            return 0
        return np.fmax.reduce(self.result["largest_heap_bytes"].values, None)

    def _losses(self, figure: str, points: list[Point]) -> NDArray[np.float64]:
        values = values_at(self.result, figure, points)
        losses = -values if more_is_better(figure) else values
        return np.where(np.isnan(losses), np.inf, losses)


def comparable(result: xr.Dataset, figure: str) -> Point:
    """The options to hold so that the other points can be ranked: the bias nearest to none."""
    ranking = Ranking(result, figure, {})
    if not (ranking.across_biases and ranking.points):
        return {}
    tried = sorted({point["bias"] for point in ranking.points + ranking.unset})
    if result["bias"].dtype.kind in "iuf":
        tried.sort(key=lambda at: abs(result["bias"].values[at]))
    return {"bias": tried[0]}


def telling_point(result: xr.Dataset, figure: str) -> Point:
    """The knee of the whole grid, or else its best point."""
    ranking = Ranking(result, figure, comparable(result, figure))
    return ranking.knee or ranking.best or dict.fromkeys(options_of(result), 0)


def line_ranking(result: xr.Dataset, figure: str, option: str, at: Point) -> Ranking | None:
    """Along one option, with the others as at this point. None if there is nothing to rank."""
    ranking = Ranking(result, figure, {name: at[name] for name in at if name != option})
    return None if len(ranking.points) < 2 or ranking.across_biases else ranking


def _known_points(result: xr.Dataset, figure: str, held: Mapping[str, int]) -> list[Point]:
    """The points whose figure is known, with some options held, from the lowest settings."""
    options, known = options_of(result), ~np.isnan(known_values(result, figure))
    axes = [[held[name]] if name in held else axis_order(result[name]) for name in options]
    return [
        {name: axis[at] for name, axis, at in zip(options, axes, row, strict=True)}
        for row in np.argwhere(known[np.ix_(*axes)]).tolist()
    ]


def _split_unset(result: xr.Dataset, points: list[Point]) -> tuple[list[Point], list[Point]]:
    unset = {name: _is_unset(result[name]) for name in options_of(result)}
    counts = [sum(unset[name][at] for name, at in point.items()) for point in points]
    least = min(counts, default=0)
    return (
        [point for point, count in zip(points, counts, strict=True) if count == least],
        [point for point, count in zip(points, counts, strict=True) if count > least],
    )


def _knee(
    losses: NDArray[np.float64], prices: NDArray[np.float64], best: int, cheapest: int
) -> int | None:
    """The point furthest inside the line between the two ends of the trade-off."""
    is_near = losses <= losses[best] + TOLERANCE * abs(losses[best])
    if is_near[cheapest]:
        return None
    distance = (losses - losses[best]) / (losses[cheapest] - losses[best])
    distance += (prices - prices[cheapest]) / (prices[best] - prices[cheapest])
    knee = int(np.lexsort((prices, distance))[0])
    if distance[knee] > 1 - _LEAST_BEND:
        return None
    return int(np.lexsort((losses, prices, ~is_near))[0]) if is_near[knee] else knee
