"""What benchmarks share. A module `bench_<topic>.py` defines `run()`, which yields Results."""

import re
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """A measured figure, where lower is better. With a baseline, it is judged as their ratio."""

    work: str
    value: float
    unit: str = "s"
    baseline: float | None = None
    baseline_name: str = ""
    required: float | None = None
    goal: float | None = None

    @property
    def figure(self):
        return self.value / self.baseline if self.baseline else self.value

    @property
    def passed(self):
        return self.required is None or self.figure <= self.required


def peak_in(status):
    """Peak MB from a process's /proc/self/status. `getrusage` would count its parent's too."""
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def best_times(*functions, repeats=5, clock=time.perf_counter):
    """The shortest time of each function. They take turns, so that load hits all alike."""
    times = [float("inf")] * len(functions)
    for _ in range(repeats):
        for index, function in enumerate(functions):
            start = clock()
            result = function()
            times[index] = min(times[index], clock() - start)
            del result  # freed outside the timing
    return times
