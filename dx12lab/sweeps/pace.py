"""How fast to defragment during play: a sweep over the limit of a pass, and its knee.

A peak moves by whole heaps, and by chance, so the knee is taken on the mean. It is weighed against
what is really copied, which is mostly far less than the limit allows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._units import MIB, format_bytes
from dx12lab.defrag.replay import replay
from dx12lab.sweeps.reading import TOLERANCE, Ranking, known_values
from dx12lab.sweeps.sweep import sweep
from dx12lab.sweeps.verdict import failure_sentence, label

LIMIT = "max_bytes_per_pass"
LIMITS = (*(MIB << step for step in range(9)), None)
PEAK, MEAN, COPIED = "peak_video_bytes", "mean_video_bytes", "copied_bytes_per_frame"


def pace_curve(capture: xr.Dataset, **options: Any) -> xr.Dataset:
    """A sweep of `replay` over LIMITS, with a verdict of its own. `options` name a strategy."""
    curve = sweep(replay, capture, over={LIMIT: LIMITS}, **options)
    sentences = [*_sentences(curve), failure_sentence(curve)]
    return curve.assign_attrs(verdict=" ".join(filter(None, sentences)))


def knee_of(curve: xr.Dataset) -> int | None:
    """The position of the limit beyond which more copying buys little, if there is one."""
    knee = Ranking(curve, MEAN, {}).knee
    if knee is None or not _is_comparable(curve) or not _gains(curve)[knee[LIMIT]]:
        return None
    return knee[LIMIT]


def shared_figure(curve: xr.Dataset, name: str) -> float:
    """One that the limit does not change, or else its highest value."""
    return float(np.fmax.reduce(curve[name].values))


def _is_comparable(curve: xr.Dataset) -> bool:
    """A replay saves memory by failing requests, so all must fail as many."""
    ran = curve["error"].values == ""
    return bool((curve["failures"].values == shared_figure(curve, "baseline_failures"))[ran].all())


def _gains(curve: xr.Dataset) -> np.ndarray:
    return known_values(curve, MEAN) < (1 - TOLERANCE) * shared_figure(curve, f"baseline_{MEAN}")


def _sentences(curve: xr.Dataset) -> Iterator[str]:
    if not _is_comparable(curve):
        yield "No knee: other numbers of requests fail than without, so the limits are not ranked."
    elif not shared_figure(curve, f"baseline_{PEAK}"):
        yield "No knee: the replay puts nothing in video memory."
    else:
        yield _about_the_mean(curve)
        yield from _about_the_peak(curve)


def _about_the_mean(curve: xr.Dataset) -> str:
    means, before = known_values(curve, MEAN), shared_figure(curve, f"baseline_{MEAN}")
    copies, best = known_values(curve, COPIED), int(np.nanargmin(means))

    def outcome(at: int) -> str:
        change = format_bytes(abs(before - means[at]))
        verb = "raises" if means[at] > before else "lowers"
        copied = f"{format_bytes(copies[at])} a frame" if copies[at] else "nothing"
        return f"{_limit(curve, at)} copies {copied} and {verb} the mean by {change}"

    if not _gains(curve).any():
        return f"No knee: no limit lowers the mean by more than {TOLERANCE:.0%}."
    if (knee := knee_of(curve)) is not None:
        rest = f"At best, {outcome(best)}." if means[best] < means[knee] else "None does better."
        return f"The knee of the mean: {outcome(knee)}. {rest}"
    least = int(np.nanargmin(copies))
    if means[least] <= (1 + TOLERANCE) * means[best]:
        return (
            f"No knee: already {outcome(least)}, and no limit tried lowers it by another "
            f"{TOLERANCE:.0%}."
        )
    return f"The limits tried show no knee: {outcome(least)}, and at best {outcome(best)}."


def _about_the_peak(curve: xr.Dataset) -> Iterator[str]:
    peaks, before = known_values(curve, PEAK), shared_figure(curve, f"baseline_{PEAK}")
    low, high = np.nanmin(peaks), np.nanmax(peaks)
    heap = shared_figure(curve, "largest_heap_bytes")
    span = format_bytes(low) + (f" to {format_bytes(high)}" if high > low else " with every limit")
    yield f"The peak is {span}, against {format_bytes(before)} without."
    one_heap = f"one heap ({format_bytes(heap)})"
    if 0 < before - low <= heap:
        yield f"No limit lowers it by more than {one_heap}, which can be chance."
    elif 0 < high - low <= heap:
        yield f"From limit to limit it varies by at most {one_heap}, which can be chance."
    if (knee := knee_of(curve)) is not None and peaks[knee] > np.clip(before, low, low + heap):
        lowest = _limit(curve, int(np.nanargmin(peaks)))
        yield (
            f"The knee does not serve the peak, which is {format_bytes(peaks[knee])} there, and "
            f"lowest with {lowest}."
        )
    if worse := np.count_nonzero(peaks > before):
        yield f"It is higher than without at {worse} of the {len(peaks)} limits."


def _limit(curve: xr.Dataset, at: int) -> str:
    text = label(curve[LIMIT], at)
    return "a pass with no limit" if LIMITS[at] is None else f"a limit of {text} a pass"
