"""Defragmentation during play: its time beside a plain `replay`, and "compact" beside D3D12MA."""

import itertools
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import dx12lab
from tests.benchmarks.harness import Result, best_times
from tests.defrag.games import game
from tests.support import MIB

STRATEGIES = ("compact", "fast", "balanced", "full")
FIGURES = ("peak_video_bytes", "mean_video_bytes", "copied_bytes")


def slowest(trace, tier):
    """The times of the slowest of 24 settings, and of a plain replay."""
    plain = partial(dx12lab.replay, trace, heap_tier=tier)
    settings = itertools.product(STRATEGIES, (4 * MIB, 16 * MIB, 64 * MIB), (0, 2))
    runs = [
        partial(plain, defragment=strategy, max_bytes_per_pass=limit, frames_in_flight=lag)
        for strategy, limit, lag in settings
    ]
    baseline, *times = best_times(plain, *runs, repeats=3, clock=time.process_time)
    return max(times), baseline


def compared(trace, tier, lag):
    """The peak of "compact" over the lower bound; its peak and mean over the library's best; and
    its copies over the library's most."""
    options = {"heap_tier": tier, "max_bytes_per_pass": 16 * MIB, "frames_in_flight": lag}
    results = [dx12lab.replay(trace, defragment=each, **options).attrs for each in STRATEGIES]
    ours, *theirs = np.array([[each[name] for name in FIGURES] for each in results])
    best = [*np.min(theirs, axis=0)[:2], np.max(theirs, axis=0)[2]]
    return ours[0] / results[0]["lower_bound_video_bytes"], *(ours / best)


def run():
    kinds = itertools.product(("any", "mips", "few"), (6 * MIB, 20 * MIB, 32 * MIB), (1, 2))
    games = [
        compared(game(1000 + seed, sizes=sizes, largest=largest), tier, lag)
        for seed, (sizes, largest, tier) in enumerate(kinds)
        for lag in (0, 2)
    ]
    ratios = (
        "peak over the lower bound",
        "peak over D3D12MA's best",
        "mean over D3D12MA's best",
        "copies over D3D12MA's most",
    )
    for name, values in zip(ratios, np.transpose(games), strict=True):
        for which, value in (("median", np.median(values)), ("worst", values.max())):
            yield Result(f'"compact" during 36 generated runs: {name}, {which}', value, "times")
    if "DX12LAB_SHARED" not in os.environ:
        print("No recorded workloads to play: DX12LAB_SHARED is not set.", file=sys.stderr)
        return
    for tier in (1, 2):
        folder = Path(
            os.environ["DX12LAB_SHARED"], f"reference/d3d12ma/allocator/tier{tier}_default"
        )
        trace = dx12lab.load(folder / "trace.csv.gz")
        measured, baseline = slowest(trace, tier)
        work = f"900 frames on heap tier {tier} with defragmentation, the slowest of 24 settings"
        yield Result(work, measured, "s", baseline, "a plain `replay`", required=20)
        worst = np.max([compared(trace, tier, lag) for lag in (0, 2)], axis=0)
        for name, value, required in zip(ratios, worst, (1.05, 1, 1, 1), strict=True):
            yield Result(
                f'"compact" on heap tier {tier}: {name}', value, "times", required=required
            )
