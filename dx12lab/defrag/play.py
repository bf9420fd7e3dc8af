"""A replay with defragmentation as a Capture, with its figures beside those of one without."""

from dataclasses import asdict, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab.allocators.memory import counts_as_video, heap_memory, heap_peak
from dx12lab.allocators.pools import Allocator
from dx12lab.allocators.replaying import Replay
from dx12lab.allocators.simulate import library_records, replayed_tables, segments_of, serve
from dx12lab.defrag.plan_capture import move_sources
from dx12lab.defrag.play_clock import STEPS, Clock, Policy
from dx12lab.defrag.play_frames import Played, play
from dx12lab.defrag.play_verdict import Limits, play_note, play_verdict
from dx12lab.defrag.spaces import in_aliased_heaps, never_moved
from dx12lab.heaps.groups import segment_columns
from dx12lab.heaps.peaks import readings
from dx12lab.model.rows import (
    Columns,
    Integers,
    Mask,
    Records,
    column,
    positions,
    running_total,
    sum_by,
    take,
)

# Up to this many elements, Microsoft's std::sort keeps the order of equals, as the model does.
_STABLY_SORTED = 32


class _Footprint(NamedTuple):
    """Bytes at the end of each frame, the most within each, and the most of all."""

    ends: Integers
    peaks: Integers
    peak: int

    @property
    def mean(self) -> int:
        return sum(self.ends.tolist()) // len(self.ends)

    def frames_over(self, budget: Integers) -> int:
        return int((self.peaks > budget)[budget >= 0].sum()) if budget.max() >= 0 else -1


def played(replay: Replay, policy: Policy) -> xr.Dataset:
    """The result of `replay` with `defragment`."""
    trial = _Trial(replay, policy)
    figures, frame = trial.figures()
    limits = trial.limits()
    parameters = asdict(policy)
    parameters["defragment"] = parameters.pop("strategy")
    served, tables = _tables(replay, trial.run, trial.clock, frame)
    result = replay.as_capture(
        served, tables, figures=figures, parameters=parameters, note=play_note(policy)
    )
    return replay.with_verdict(result, play_verdict(result, policy, limits))


class _Trial:
    """The requests, served with defragmentation, and measured against the same without."""

    def __init__(self, replay: Replay, policy: Policy) -> None:
        self._replay, self._policy, self.clock = replay, policy, Clock(replay.served)
        source, served, pools = replay.source, replay.served, replay.pools
        rows = positions(source, "resource", served["resource"])
        self._is_aliased = in_aliased_heaps(source)[rows]
        self._fixed = never_moved(source)[rows] | self._is_aliased
        self._taken = np.array([policy.takes(pool) for pool in pools])
        self._records = library_records(served, pools, replay.settings)
        segments, segment = segments_of(served, pools, replay.settings)
        is_used = sum_by(replay.arrays.pool, 1, len(pools)) + self._records[0]["min_blocks"] > 0
        self._is_video = np.zeros(len(pools), bool)
        self._is_video[is_used] = counts_as_video(np.array(segments["kind"])[segment[is_used]])
        self._budget = np.array(segments["budget"])[segment[self._is_video]].max(initial=-1)
        self.run = self._play(policy)
        self._plain = serve(replay.arrays, *self._records, self.clock.events)

    def figures(self) -> tuple[dict[str, Any], Columns]:
        """Those of the whole, and the table `frame`."""
        replay, clock, moves = self._replay, self.clock, self.run.moves
        requests = replay.arrays
        plain, plain_answers = self._plain
        heaps, plain_heaps = _heaps(self.run.state), _heaps(plain)
        for end in ("start", "stop"):
            plain_heaps[end] = np.where(plain_heaps[end] < 0, -1, clock.tick(plain_heaps[end]))
        own, baseline = self._footprint(heaps), self._footprint(plain_heaps)
        asked = requests.size * (self._is_video[requests.pool] & (self.run.answers.heap >= 0))
        live = _footprint(clock, clock.tick(requests.start), clock.tick(requests.stop), asked)
        budget = np.full(clock.played, self._budget)
        if self._budget < 0:
            budget = _recorded_budget(replay.source, clock)

        copied, both = requests.size[moves["item"]], np.concatenate([heaps, plain_heaps])
        blocks = both["size"][self._is_video[both["pool"]] & (both["id"] >= 0)]
        per_frame = int(copied.sum()) / clock.played
        figures = {
            "mean_video_bytes": own.mean,
            "baseline_peak_video_bytes": baseline.peak,
            "baseline_mean_video_bytes": baseline.mean,
            "uncopied_peak_video_bytes": self._uncopied_peak(),
            "lower_bound_video_bytes": live.peak,
            "largest_heap_bytes": blocks.max(initial=0),
            "frames_over_budget": own.frames_over(budget),
            "baseline_frames_over_budget": baseline.frames_over(budget),
            "failures": np.count_nonzero(self.run.answers.heap < 0),
            "baseline_failures": np.count_nonzero(plain_answers.heap < 0),
            "baseline_heaps_created": len(plain_heaps),
            "copied_bytes": copied.sum(),
            "copied_bytes_per_frame": round(per_frame),
            "copy_seconds_per_frame": per_frame / self._policy.copy_bandwidth,
            "move_count": len(copied),
            "passes": len(np.unique(moves["planned"])),
            "exact": replay.is_exact and self._is_the_librarys() and _has_few_blocks(heaps),
        }
        frame = {
            "id": clock.first + np.arange(clock.played),
            "video_bytes": own.ends,
            "peak_video_bytes": own.peaks,
            "baseline_video_bytes": baseline.ends,
            "baseline_peak_video_bytes": baseline.peaks,
            "live_video_bytes": live.ends,
            "copied_bytes": sum_by(clock.frame(moves["planned"]), copied, clock.played),
            "budget": budget,
        }
        return figures, frame

    def limits(self) -> Limits:
        source, requests = self._replay.source, self._replay.arrays
        is_pooled = take(_heaps(self.run.state)["id"], self.run.answers.heap) >= 0
        is_pooled &= self._is_video[requests.pool]
        is_taken, is_large = (
            is_pooled & self._taken[requests.pool],
            requests.size > self._policy.most_bytes,
        )
        return Limits(
            int(is_taken.sum()),
            int((is_taken & self._fixed).sum()),
            int((is_taken & ~self._fixed & is_large).sum()),
            [self._replay.pools[at] for at in np.unique(requests.pool[is_pooled & ~is_taken])],
            heap_peak(source, counts_as_video(heap_memory(source))),
            bool(self._is_aliased.any()),
            np.array_equal(self.run.answers.heap < 0, self._plain[1].heap < 0),
        )

    def _play(self, policy: Policy) -> Played:
        requests = self._replay.arrays
        return play(requests, *self._records, self.clock, policy, self._taken, self._fixed)

    def _footprint(self, heaps: Records) -> _Footprint:
        size = heaps["size"] * self._is_video[heaps["pool"]]
        return _footprint(self.clock, heaps["start"], heaps["stop"], size)

    def _uncopied_peak(self) -> int:
        """What "compact" gains by its heaps alone. A peak that refuses more says nothing."""
        if self._policy.strategy != "compact":
            return -1
        still = self._play(replace(self._policy, max_bytes_per_pass=0))
        refuses_more = ((still.answers.heap < 0) & (self.run.answers.heap >= 0)).any()
        return -1 if refuses_more else self._footprint(_heaps(still.state)).peak

    def _is_the_librarys(self) -> bool:
        has_custom = any(pool.custom for pool in compress(self._replay.pools, self._taken))
        return self._policy.strategy != "compact" and not has_custom


def _heaps(state: Allocator) -> Records:
    return state.heaps[: state.counts[1]].copy()


def _has_few_blocks(heaps: Records) -> bool:
    blocks = heaps[heaps["id"] >= 0]
    for pool in np.unique(blocks["pool"]):
        start, stop = (blocks[end][blocks["pool"] == pool] for end in ("start", "stop"))
        gone = np.searchsorted(np.sort(stop[stop >= 0]), start, side="right")
        if (np.arange(1, len(start) + 1) - gone).max() > _STABLY_SORTED:
            return False
    return True


def _footprint(clock: Clock, start: Integers, stop: Integers, size: Integers) -> _Footprint:
    """Of rows that live between ticks. A stop of -1 never comes."""
    ticks = clock.events + STEPS * len(clock.ends)
    total = running_total(start, np.where(stop < 0, ticks, stop.clip(max=ticks)), size, ticks)
    last = clock.last_ticks
    within = np.maximum.reduceat(total[: last[-1] + 1], np.append(0, last[:-1] + 1))
    return _Footprint(
        total[last], np.maximum(within, np.append(0, total[last[:-1]])), int(total.max())
    )


def _recorded_budget(capture: xr.Dataset, clock: Clock) -> Integers:
    """Of video memory at the end of each frame, or -1."""
    is_video: Mask = counts_as_video(segment_columns(capture)[1]["kind"])
    budgets = readings(capture, "budget")[:, clock.ends[: clock.played] - 1][is_video]
    return np.where((budgets > 0).all(0) & is_video.any(), budgets.sum(0), -1)


def _tables(
    replay: Replay, run: Played, clock: Clock, frame: Columns
) -> tuple[xr.Dataset, dict[str, Columns]]:
    """The source with an event for each step that changes something, and the new tables."""
    served, moves = replay.served, run.moves
    heaps = run.state.heaps[: run.state.counts[1]]
    own = clock.tick(np.arange(clock.events + 1))
    steps = np.concatenate([moves["planned"], moves["ended"], heaps["stop"][heaps["stop"] >= 0]])
    ticks = np.union1d(own[:-1], steps)
    renumbered, events = np.searchsorted(ticks, own), len(ticks)
    planned, ended = (np.searchsorted(ticks, moves[end]) for end in ("planned", "ended"))
    for end in ("start", "stop"):
        heaps[end] = np.where(heaps[end] < 0, -1, np.searchsorted(ticks, heaps[end]))

    start, freed = renumbered[replay.arrays.start], renumbered[replay.arrays.stop]
    stop, item = freed.copy(), moves["item"]
    np.maximum.at(stop, item, ended)  # the GPU is still copying it
    requests = replay.arrays._replace(start=start, stop=stop)
    tables = replayed_tables(served, requests, replay.pools, replay.settings, run[:2], events)
    first = tables["placement"]
    never = np.full(len(first["heap"]), -1)
    source = move_sources((np.cumsum(run.answers.heap >= 0) - 1)[item], len(never))
    destinations = {
        "resource": column(served, "resource")[item],
        "heap": moves["heap"],
        "offset": moves["offset"],
        "size": requests.size[item],
        "start": planned,
        "stop": stop[item],
        "source": source,
        "copied": planned,
        "adopted": np.where(freed[item] < ended, -1, ended),
    }
    placement = {name: np.append(first.get(name, never), new) for name, new in destinations.items()}
    placement["stop"][source] = ended

    # A step has the time of the event before it.
    before = np.searchsorted(own, ticks, side="right") - 1
    frames = clock.first + clock.frame(ticks)
    frames[renumbered[:-1]] = column(served, "event_frame")
    tables |= {
        "event": {"id": np.arange(events), "frame": frames},
        "resource": {"start": start, "stop": stop, "freed": np.where(freed < stop, freed, -1)},
        "placement": placement,
        "frame": frame | {"last_event": np.searchsorted(ticks, clock.last_ticks, "right") - 1},
    }
    for table in ("marker", "rename"):
        if table in served.dims:
            tables[table] = {"event": renumbered[column(served, f"{table}_event")]}
    return served.isel(event=before), tables
