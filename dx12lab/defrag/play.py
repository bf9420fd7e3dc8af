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
from dx12lab.model.rows import Columns, Integers, Mask, column, positions, running_total, sum_by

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


def played(replay: Replay, policy: Policy) -> xr.Dataset:
    """The result of `replay` with `defragment`."""
    served, requests, pools = replay.served, replay.arrays, replay.pools
    clock = Clock(served)
    records = library_records(served, pools, replay.settings)
    taken = np.array([policy.takes(pool) for pool in pools])
    rows = positions(replay.source, "resource", served["resource"])
    is_aliased = in_aliased_heaps(replay.source)[rows]
    fixed = never_moved(replay.source)[rows] | is_aliased
    segments, segment = segments_of(served, pools, replay.settings)
    is_used = (sum_by(requests.pool, 1, len(pools)) + records[0]["min_blocks"]) > 0
    is_video = np.zeros(len(pools), bool)
    is_video[is_used] = counts_as_video(np.array(segments["kind"], object)[segment[is_used]])

    def footprint(heaps: Any) -> _Footprint:
        size = heaps["size"] * is_video[heaps["pool"]]
        return _footprint(clock, heaps["start"], heaps["stop"], size)

    run = play(requests, *records, clock, policy, taken, fixed)
    plain, plain_answers = serve(requests, *records, clock.events)
    heaps, plain_heaps = _heaps(run.state), _heaps(plain)
    for end in ("start", "stop"):
        plain_heaps[end] = np.where(plain_heaps[end] < 0, -1, clock.tick(plain_heaps[end]))
    own, baseline = footprint(heaps), footprint(plain_heaps)
    asked = requests.size * (is_video[requests.pool] & (run.answers.heap >= 0))
    live = _footprint(clock, clock.tick(requests.start), clock.tick(requests.stop), asked)
    given = np.array(segments["budget"])[segment[is_video]].max(initial=-1)
    budget = _recorded_budget(replay.source, clock) if given < 0 else np.full(clock.played, given)

    def frames_over(each: _Footprint) -> int:
        return np.count_nonzero((each.peaks > budget)[budget >= 0]) if budget.max() >= 0 else -1

    copied = requests.size[run.moves["item"]]
    both = np.concatenate([heaps, plain_heaps])
    is_one_run = policy.strategy != "compact" and not any(p.custom for p in compress(pools, taken))
    per_frame = int(copied.sum()) / clock.played
    figures = {
        "mean_video_bytes": own.mean,
        "baseline_peak_video_bytes": baseline.peak,
        "baseline_mean_video_bytes": baseline.mean,
        "lower_bound_video_bytes": live.peak,
        "largest_heap_bytes": both["size"][is_video[both["pool"]] & (both["id"] >= 0)].max(
            initial=0
        ),
        "frames_over_budget": frames_over(own),
        "baseline_frames_over_budget": frames_over(baseline),
        "failures": np.count_nonzero(run.answers.heap < 0),
        "baseline_failures": np.count_nonzero(plain_answers.heap < 0),
        "baseline_heaps_created": len(plain_heaps),
        "copied_bytes": copied.sum(),
        "copied_bytes_per_frame": round(per_frame),
        "copy_seconds_per_frame": per_frame / policy.copy_bandwidth,
        "move_count": len(copied),
        "passes": len(np.unique(run.moves["planned"])),
        "uncopied_peak_video_bytes": -1,
        "exact": replay.is_exact and is_one_run and _has_few_blocks(heaps),
    }
    if policy.strategy == "compact":
        still = play(requests, *records, clock, replace(policy, max_bytes_per_pass=0), taken, fixed)
        if np.count_nonzero(still.answers.heap < 0) <= figures["failures"]:
            figures["uncopied_peak_video_bytes"] = footprint(_heaps(still.state)).peak
    frame = {
        "id": clock.first + np.arange(clock.played),
        "video_bytes": own.ends,
        "peak_video_bytes": own.peaks,
        "baseline_video_bytes": baseline.ends,
        "baseline_peak_video_bytes": baseline.peaks,
        "live_video_bytes": live.ends,
        "copied_bytes": sum_by(clock.frame(run.moves["planned"]), copied, clock.played),
        "budget": budget,
    }
    is_pooled = np.append(heaps["id"] >= 0, False)[run.answers.heap] & is_video[requests.pool]
    may_move = is_pooled & taken[requests.pool]
    limits = Limits(
        np.count_nonzero(may_move),
        np.count_nonzero(may_move & fixed),
        np.count_nonzero(may_move & ~fixed & (requests.size > policy.most_bytes)),
        [pools[pool] for pool in np.unique(requests.pool[is_pooled & ~may_move])],
        heap_peak(replay.source, counts_as_video(heap_memory(replay.source))),
        bool(is_aliased.any()),
    )
    parameters = asdict(policy)
    parameters["defragment"] = parameters.pop("strategy")
    events, tables = _tables(replay, run, clock, frame)
    result = replay.as_capture(
        events, tables, figures=figures, parameters=parameters, note=play_note(policy)
    )
    return replay.with_verdict(result, play_verdict(result, policy, limits))


def _heaps(state: Allocator) -> Any:
    return state.heaps[: state.counts[1]].copy()


def _has_few_blocks(heaps: Any) -> bool:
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
    return _Footprint(total[last], np.maximum(within, np.append(0, total[last[:-1]])), total.max())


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
