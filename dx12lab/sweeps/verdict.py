"""A sweep in words. Every sentence states something that its table shows."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._units import counted, format_bytes, percent
from dx12lab.model.notices import result_attrs
from dx12lab.sweeps import reading
from dx12lab.sweeps.reading import NONE_IS, TOLERANCE, Point, Ranking

# Names that read badly with spaces for their underscores.
_WORDS = {
    "pool_bytes": "tile pool size",
    "evict_after": "eviction delay",
    "missing_share": "share of tiles missing",
    "sharp_share": "share of frames with no tile missing",
    "time_to_sharp": "longest wait",
    "pop_in": "pop-in",
    "pop_in_between_cuts": "pop-in between cuts",
    "peak_video_bytes": "peak video memory",
    "mean_video_bytes": "mean video memory",
    "copied_bytes_per_frame": "amount copied a frame",
    "released_video_bytes": "video memory released",
    "copied_bytes": "amount copied",
    "heaps_created": "number of heaps created",
    "heaps_released": "number of heaps released",
    "failures": "number of failed requests",
}
# In a replay or a plan, these add video and system memory.
_OF_ALL_SEGMENTS = (
    *("peak_heap_bytes", "released_bytes", "final_heap_bytes"),
    *("lower_bound_bytes", "byte_bound_bytes"),
)
_NONE_IS_NO_LIMIT = (
    *("pool_bytes", "evict_after", "max_loads_per_frame"),
    *("max_bytes_per_pass", "max_moves_per_pass"),
)


def sweep_verdict(result: xr.Dataset) -> str:
    """About the whole grid."""
    sentences = []
    if figures := reading.figures_of(result):
        held = reading.comparable(result, figures[0]) if result["error"].ndim > 1 else {}
        sentences.append(_findings(result, figures[0], held))
        if held:
            sentences.append("Other biases want other tiles, and are not ranked.")
    sentences += [_refusal_sentence(result), failure_sentence(result)]
    return result_attrs(" ".join(filter(None, sentences)), result)["verdict"]


def curve_verdict(result: xr.Dataset, figure: str, option: str, at: Mapping[str, int]) -> str:
    """About one figure along one option, with the others at these positions."""
    held = {name: position for name, position in at.items() if name != option}
    sentences = [_findings(result, figure, held), _refusal_sentence(result)]
    return result_attrs(" ".join(filter(None, sentences)), result)["verdict"]


def failure_sentence(result: xr.Dataset) -> str:
    """Empty if no point raised an error."""
    errors = result["error"].values
    failed = np.argwhere(errors != "")
    if not len(failed):
        return ""
    first = dict(zip(reading.options_of(result), failed[0].tolist(), strict=True))
    return (
        f"{len(failed):,} of {counted(errors.size, 'point')} failed, first at "
        f"{settings(result, first)}: {errors[tuple(failed[0])].removesuffix('.')}."
    )


def _refusal_sentence(result: xr.Dataset) -> str:
    fewest = np.fmin.reduce(reading.failed_requests(result), None)
    more = int(reading.refuses_more(result).sum())
    some = f"{more:,} of {counted(result['error'].size, 'point')}"
    if fewest > 0:
        text = f"No point places every request: at best, {counted(fewest, 'fails', 'fail')}."
        return f"{text} More fail at {some}, which cannot be ranked." if more else text
    return f"Requests fail at {some}, which cannot be ranked." if more else ""


def _findings(result: xr.Dataset, figure: str, held: Point) -> str:
    ranking = Ranking(result, figure, held)
    first, *rest = _sentences(ranking)
    if held:
        first = f"with {settings(result, held)}: {first}"
    has_run = (result["error"].values == "") & ~reading.refuses_more(result)
    is_hidden = reading.hides_pop_in(result, figure)
    is_blurry = reading.is_never_sharp(result, figure)
    is_unknown = has_run & ~is_hidden & ~is_blurry & np.isnan(reading.known_values(result, figure))
    index = tuple(held.get(name, slice(None)) for name in reading.options_of(result))
    if ranking.points and (count := np.count_nonzero(is_unknown[index])):
        rest.append(f"{figure_in_words(result, figure)} is not known at {counted(count, 'point')}")
    if count := np.count_nonzero(is_blurry[index]):
        rest.append(f"a wait outlasts the run (never sharp) at {counted(count, 'point')}")
    if count := np.count_nonzero(is_hidden[index]):
        rest.append(
            f"at {counted(count, 'point')}, many wanted tiles never arrive and so never pop in, "
            "which is not ranked"
        )
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in (first, *rest))


def _sentences(ranking: Ranking) -> Iterator[str]:
    points = ranking.points
    if not points:
        what = figure_in_words(ranking.result, ranking.figure)
        yield f"{what} is not known for any {' or '.join(map(in_words, ranking.free))}"
    elif len(points) == 1:
        yield _quoted(ranking, points[0])
    elif ranking.across_biases:
        yield "each bias wants other tiles, so the points are not ranked"
        yield from (_quoted(ranking, point) for point in (points[0], points[-1]))
    else:
        is_flat = not np.ptp(reading.values_at(ranking.result, ranking.figure, points))
        first, *rest = _all_equal(ranking) if is_flat else _trade_off(ranking)
        yield f"of the values given, {first}" if ranking.unset else first
        yield from rest
    if ranking.unset:
        yield f"for comparison, {_quoted(ranking, ranking.rank(ranking.unset)[0])}"


def _all_equal(ranking: Ranking) -> Iterator[str]:
    result, points, price = ranking.result, ranking.points, ranking.price
    text = f"{_figures(result, ranking.best, ranking.figure)} at all {len(points):,} points"
    tried = math.prod(result.sizes[name] for name in ranking.free)
    yield f"{text} that can be ranked" if len(points) < tried else text
    if price and len(np.unique(reading.values_at(result, price, points))) > 1:
        yield _extreme(ranking, price, ranking.best)
        yield from _edges(ranking, price)


def _trade_off(ranking: Ranking) -> Iterator[str]:
    result, figure, price = ranking.result, ranking.figure, ranking.price
    yield _extreme(ranking, figure, ranking.best, beside=price)
    yield from _edges(ranking, figure)
    yield from _plateau(ranking)
    if not price:
        values = reading.values_at(result, figure, ranking.points)
        worst = values.argmin() if reading.more_is_better(figure) else values.argmax()
        at = _place(ranking, ranking.points[worst])
        yield f"it reaches {spelled(result[figure], values[worst])} with {at}"
    elif ranking.cheapest != ranking.best:
        yield _extreme(ranking, price, ranking.cheapest, beside=figure)
        if knee := ranking.knee:
            there = _figures(result, knee, figure, price)
            yield f"the knee is at {_place(ranking, knee)}, where {there}"
        else:
            yield "the points tried show no knee between the two"


def _extreme(ranking: Ranking, figure: str, point: Point, beside: str = "") -> str:
    result, end = ranking.result, "highest" if reading.more_is_better(figure) else "lowest"
    value, *values = reading.values_at(result, figure, [point, *ranking.points])
    text = (
        f"{figure_in_words(result, figure)} is {end}, {spelled(result[figure], value)}, "
        f"with {_place(ranking, point)}"
    )
    if (ties := values.count(value)) > 1:
        text += f" (and at {counted(ties - 1, 'other point')})"
    return f"{text}, where {_figures(result, point, beside)}" if beside else text


def _edges(ranking: Ranking, figure: str) -> Iterator[str]:
    result, best, untried = ranking.result, ranking.best, []
    for option in ranking.free:
        order = reading.rising(result[option])
        line = reading.values_at(result, figure, [best | {option: at} for at in order])
        if len(order) > 1 and best[option] in (order[0], order[-1]) and (line != line[0]).any():
            side = "lower" if best[option] == order[0] else "higher"
            untried.append(f"{side} {in_words(option)}")
    if untried:
        yield f"that is at the edge of the grid: no {' or '.join(untried)} was tried"


def _plateau(ranking: Ranking) -> Iterator[str]:
    """Where more of the only option stops mattering."""
    option, *others = ranking.free
    line = [ranking.best | {option: at} for at in reading.rising(ranking.result[option])]
    if others or ranking.best not in line:
        return
    values = reading.values_at(ranking.result, ranking.figure, line)
    best = values[line.index(ranking.best)]
    is_near = np.abs(values - best) <= TOLERANCE * abs(best)
    if (count := int(np.cumprod(is_near[::-1]).sum())) > 1:
        level = "the same" if (values[-count:] == best).all() else "within 1% of that"
        yield f"from {_place(ranking, line[-count])} up, every value tried gives {level}"


def _quoted(ranking: Ranking, point: Point) -> str:
    there = _figures(ranking.result, point, ranking.figure, ranking.price)
    return f"with {_place(ranking, point)}, {there}"


def _figures(result: xr.Dataset, point: Point, *figures: str) -> str:
    values = {name: reading.values_at(result, name, [point])[0] for name in figures if name}
    return " and ".join(
        f"{figure_in_words(result, name)} is {spelled(result[name], value)}"
        for name, value in values.items()
    )


def _place(ranking: Ranking, point: Point) -> str:
    return settings(ranking.result, {name: point[name] for name in ranking.free})


def in_words(name: str) -> str:
    """The name of an option or a figure, for a label or a sentence."""
    return _WORDS.get(name, name.replace("_", " "))


def figure_in_words(result: xr.Dataset, figure: str) -> str:
    adds_segments = figure in _OF_ALL_SEGMENTS and "heaps_created" in result
    return f"{in_words(figure)} of all segments" if adds_segments else in_words(figure)


def settings(result: xr.Dataset, point: Mapping[str, int]) -> str:
    """Some options, each with its value at a position."""
    return " and ".join(f"{in_words(name)} {label(result[name], at)}" for name, at in point.items())


def label(option: xr.DataArray, position: int) -> str:
    """One of the values that an option was given."""
    value = option.values[position]
    if value == option.attrs.get(NONE_IS, "None"):
        return "unlimited" if option.name in _NONE_IS_NO_LIMIT else "not set"
    return f"{value:,.12g}" if option.dtype.kind == "f" else spelled(option, value)


def spelled(variable: xr.DataArray, value: Any) -> str:
    """One of a variable's values, with its unit."""
    unit = variable.attrs.get("units", "")
    if variable.dtype.kind not in "iuf":
        return str(value)
    if not np.isfinite(value):
        return "not known" if np.isnan(value) else str(value)
    if unit.startswith("bytes"):
        return format_bytes(value, signed=value < 0) + unit.removeprefix("bytes")
    if unit == "ratio":
        return percent(float(value))
    number = f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3g}"
    if unit in ("frames", "tiles"):
        return f"{number} {unit.removesuffix('s') if value == 1 else unit}"
    return number
