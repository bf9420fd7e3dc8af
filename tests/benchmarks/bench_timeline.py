"""`timeline` on a million placements, against a stable argsort of a million shuffled integers."""

import numpy as np

from dx12lab.heaps.timeline import timeline
from dx12lab.model.capture_schema import build_capture
from tests.benchmarks.harness import Result, best_times
from tests.support import KIB

PLACEMENTS, SLOTS, SLOTS_IN_A_HEAP, SLOT = 1_000_000, 20_000, 100, 640 * KIB


def history(placements=PLACEMENTS, slots=SLOTS, *, aliased):
    """An event for each creation and release, about `slots` live, in heaps of two segments."""
    random = np.random.default_rng(0)
    slot = np.sort(random.integers(slots, size=placements))
    moments = random.permutation(2 * placements)
    moments = moments[np.lexsort((moments, np.repeat(slot, 2)))]
    order = np.argsort(moments[::2])
    slot, start, stop = slot[order], moments[::2][order], moments[1::2][order]
    offset = slot % SLOTS_IN_A_HEAP * SLOT + random.integers(64, size=placements) * 4 * KIB
    size = random.integers(1, 960 if aliased else 96, size=placements) * 4 * KIB
    heaps = np.arange(slots // SLOTS_IN_A_HEAP)
    lived = {"size": size, "start": start, "stop": stop}
    place = {"resource": np.arange(placements), "heap": slot // SLOTS_IN_A_HEAP, "offset": offset}
    tables = {
        "segment": {"name": ["L1", "L0"], "budget": 8 << 30},
        "heap": {"size": (SLOTS_IN_A_HEAP + 8) * SLOT, "segment": (heaps % 10 == 0).astype(int)},
        "resource": lived,
        "placement": lived | place,
    }
    return build_capture(tables, events=2 * placements)


def run():
    shuffled = np.random.default_rng(0).permutation(PLACEMENTS)
    for aliased, work in ((False, "a million placements"), (True, "a million that alias")):
        capture = history(aliased=aliased)
        seconds, baseline = best_times(
            lambda capture=capture: timeline(capture), lambda: np.argsort(shuffled, kind="stable")
        )
        yield Result(f"timeline of {work}", seconds, "s", baseline, "stable argsort", 10, 2)
