"""`pack` on MiniMalloc's hard problems and on machine-learning models, at the default effort."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np

import dx12lab
from dx12lab.model.capture_schema import build_capture
from tests.benchmarks.harness import Result, best_times

CAPACITY = 1 << 20


def history(count):
    """Resources that come and go, about 500 of them live."""
    random = np.random.default_rng(0)
    start, size = np.arange(count), random.integers(1, 64, count) << 16
    stop = np.minimum(start + random.integers(1, 1000, count), count)
    return build_capture({"resource": {"size": size, "start": start, "stop": stop}}, events=count)


def run():
    small, large = history(100_000), history(1_000_000)
    dx12lab.pack(history(1000), effort=0.1)  # compiles
    quick = partial(dx12lab.pack, effort=0)
    times = best_times(partial(quick, small), partial(quick, large), repeats=1)
    yield Result("pack a million lifetimes, effort 0", times[1], "s", times[0], "100,000", 20, 10)
    if shared := os.environ.get("DX12LAB_SHARED"):
        yield from published(Path(shared) / "samples" / "lifetime-csv")


def published(folder):
    heights, slowest = [], 0
    for letter in "ABCDEFGH":
        capture = dx12lab.load(folder / f"minimalloc_{letter}.{CAPACITY}.csv")
        start = time.process_time()
        heights.append(dx12lab.pack(capture).peak_heap_bytes)
        slowest = max(slowest, time.process_time() - start)
    for name, height in (("mean", np.mean(heights)), ("worst", max(heights))):
        yield Result(f"pack MiniMalloc A to H, {name}", height, "B", CAPACITY, "capacity", 1.08, 1)
    yield Result("pack MiniMalloc A to H, slowest", slowest, required=30)
    for name in ("iopddl_G_1", "somas_resnet50", "somas_pangu_2.6B"):
        packed = dx12lab.pack(dx12lab.load(folder / f"{name}.csv"))
        height, bound = packed.peak_heap_bytes, packed.lower_bound_bytes
        yield Result(f"pack {name}", height, "B", bound, "peak live bytes", goal=1)
