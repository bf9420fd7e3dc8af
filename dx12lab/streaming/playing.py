"""Feeding the frames of a Feedback to the kernel: in blocks, or one by one with guesses."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._progress import progress_bar
from dx12lab.model.feedback_schema import frame_blocks
from dx12lab.model.rows import Integers, Mask
from dx12lab.streaming.guesses import NO_TILES, Guesser
from dx12lab.streaming.state import State, with_more_rows

# How far the oracle sees, in frames beyond the latency.
FORESIGHT = 30


class Report(NamedTuple):
    """The kernel's arguments for some frames."""

    frames: Integers
    min_mip: NDArray[np.uint8]
    reported: Mask


class Comparison(NamedTuple):
    """The same feedback and settings with no prefetching, and with an oracle's."""

    baseline: State
    oracle: State


def play_all(state: State, feedback: xr.Dataset, frames: Integers) -> State:
    with progress_bar("Streaming", len(frames), "frame") as progress:
        for block, maps, reported in frame_blocks(feedback):
            state = _played(state, Report(frames[block], maps, reported))
            progress.update(len(frames[block]))
    return state


def play_prefetching(
    new_state: Callable[[], State],
    feedback: xr.Dataset,
    guesser: Guesser,
    maps_ahead: xr.Variable | None,
) -> tuple[State, Comparison]:
    """`maps_ahead` has, for each frame, the feedback of the view that the camera expects."""
    state, baseline, news = new_state(), new_state(), []
    ahead = iter(()) if maps_ahead is None else _wanted_by(new_state(), maps_ahead)
    for report in _each_frame(feedback, "Streaming"):
        baseline = _played(baseline, report)
        state = _played(state, report, guesser.guess(_wanted(baseline), next(ahead, NO_TILES)))
        news.append(guesser.new)
    return state, Comparison(baseline, _play_oracle(new_state(), feedback, news))


def _play_oracle(state: State, feedback: xr.Dataset, news: list[Integers]) -> State:
    """Prefetch just what the coming frames begin to want, the soonest first."""
    tiles, ends = np.concatenate(news), np.cumsum([len(each) for each in news])
    reach = int(state.rules["latency"][0]) + FORESIGHT
    for frame, report in enumerate(_each_frame(feedback, "Streaming with an oracle")):
        last = min(frame + reach, len(ends) - 1)
        state = _played(state, report, tiles[ends[frame] : ends[last]])
    return state


def _wanted_by(state: State, maps: xr.Variable) -> Iterator[Integers]:
    """The tiles that each frame of `maps` wants. `state` only counts them, and loads nothing."""
    state.allowance[:] = 0
    reported = np.ones((1, len(state.textures)), np.bool_)
    for frame in range(len(maps)):
        state = _played(state, Report(np.array([frame]), maps[frame : frame + 1].values, reported))
        yield _wanted(state)


def _wanted(state: State) -> Integers:
    return np.flatnonzero(state.users != 0)


def _each_frame(feedback: xr.Dataset, doing: str) -> Iterator[Report]:
    """Those that the feedback skips too, with no texture reporting."""
    frames, done = feedback["frame"].values - feedback["frame"].values[0], 0
    with progress_bar(doing, int(frames[-1]) + 1, "frame") as progress:
        for block, maps, reported in frame_blocks(feedback):
            for row, last in enumerate(frames[block].tolist()):
                for frame in range(done, last + 1):
                    reports = reported[row, None] & (frame == last)
                    yield Report(np.array([frame]), maps[row, None], reports)
                    progress.update(1)
                done = last + 1


def _played(state: State, report: Report, guesses: Integers = NO_TILES) -> State:
    from dx12lab.streaming.policy import play

    frames, maps, reported = map(_read_only, report)
    done = 0
    while True:
        done += play(state, frames[done:], maps[done:], reported[done:], _read_only(guesses))
        if done == len(frames):
            return state
        state = with_more_rows(state, len(guesses))


def _read_only(array: Any) -> np.ndarray:
    """Contiguous and read-only whatever the source, or numba would compile for each kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
