"""When passes run: the frames of a Capture, and the steps that fit between them."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._limits import check_limit
from dx12lab._units import GIB
from dx12lab.allocators.replaying import ends_in_shutdown
from dx12lab.allocators.settings import UNLIMITED, Pool
from dx12lab.defrag.spaces import CPU_TYPES
from dx12lab.model.rows import Integers, column, is_list, is_recorded

STRATEGIES = ("compact", "fast", "balanced", "full")
#: After each frame: the end of an earlier pass, a new pass, and its end if it does not wait.
STEPS = 3
MOST_FRAMES_IN_FLIGHT = 1000
COPY_BANDWIDTH = 100 * GIB
_RECORD = "Record the program with `dx12lab record`"


@dataclass(frozen=True)
class Policy:
    """`replay`'s keywords for defragmentation, checked."""

    strategy: str
    max_bytes_per_pass: int | None
    frames_in_flight: int
    copy_bandwidth: int = COPY_BANDWIDTH
    defragment_custom_pools: bool = False

    def takes(self, pool: Pool) -> bool:
        if self.strategy == "compact":  # the GPU cannot make the copies of the others
            return pool.algorithm == "tlsf" and pool.heap_type not in CPU_TYPES
        return not pool.custom or (self.defragment_custom_pools and pool.algorithm == "tlsf")

    @property
    def most_bytes(self) -> int:
        return UNLIMITED if self.max_bytes_per_pass is None else self.max_bytes_per_pass


class Clock:
    """Ticks count a Capture's events and, after each frame, `STEPS` more.

    Attributes:
        first: The number of the first frame. Frames are otherwise counted from 0.
        ends: For each frame, those without events too, how many events there have been.
        played: How many frames get passes: all but a last one that only shuts down.
        last_ticks: Of each of those.
    """

    def __init__(self, capture: xr.Dataset) -> None:
        frame = column(capture, "event_frame")
        self.events, self.first = len(frame), int(frame[frame >= 0].min())
        count = int(frame.max()) - self.first + 1
        what = f"A span of {count:,} frames, at 10 rows each,"
        check_limit("rows", 10 * count, what, source=capture.attrs.get("source", ""))
        frame = np.maximum.accumulate(frame.clip(self.first)) - self.first
        self.ends = np.cumsum(np.bincount(frame))
        self.played = count - ends_in_shutdown(capture)
        self.last_ticks = (self.ends + STEPS * np.arange(1, count + 1) - 1)[: self.played]
        self._frame = np.append(frame, count + MOST_FRAMES_IN_FLIGHT)

    def tick(self, events: Integers) -> Integers:
        """The stop of a survivor comes after every pass."""
        return events + STEPS * self._frame[events]

    def frame(self, ticks: Integers) -> Integers:
        ends = np.append(self.ends, np.full(MOST_FRAMES_IN_FLIGHT, self.events))
        return np.searchsorted(ends + STEPS * np.arange(1, len(ends) + 1), ticks, side="right")


def can_play(capture: xr.Dataset) -> bool:
    """Whether it has the frames and lifetimes that defragmentation during play needs."""
    return not _lacking(capture)


def require_play(capture: xr.Dataset) -> None:
    """Raise InputError, which says what to record, unless `can_play`."""
    if lacking := _lacking(capture):
        problem, remedy = lacking
        raise InputError(
            f"Defragmentation during play needs {problem}",
            source=capture.attrs.get("source", ""),
            remedy=remedy,
        )


def _lacking(capture: xr.Dataset) -> tuple[str, str] | None:
    is_whole = is_recorded(capture, "lifetimes") and not capture.attrs.get("sampled")
    if is_list(capture) or not is_whole or capture.sizes["event"] == 1:
        instead = "" if is_list(capture) else " For one moment, use `defragment`."
        return (
            "the frames and lifetimes of resources, and this does not record when each was "
            "created and freed",
            f"{_RECORD}, or write a requests CSV with a frame column.{instead}",
        )
    frame = column(capture, "event_frame") if "event_frame" in capture else np.zeros(0)
    if not len(known := frame[frame >= 0]) or known[0] == known[-1]:
        return (
            f"frames, and this records {'only one' if len(known) else 'none'}",
            f"{_RECORD} while it presents frames, mark each frame in your own log, or give a "
            "requests CSV a frame column.",
        )
    return None
