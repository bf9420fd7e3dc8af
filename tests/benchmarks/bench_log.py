"""Loading an event log, following one, and what the C++ logger costs."""

import json
import random
import tempfile
import time
from pathlib import Path

import dx12lab
from dx12lab.io.follow import Follower
from dx12lab.io.growing_log import GrowingLog
from tests.benchmarks.harness import Result, best_times
from tests.logger import programs

LINES = 1_000_000
SLOT = 1 << 20


def game_lines(count, *, uses, **extra):
    """Lines as the C++ logger writes them: 20,000 live resources of 2,000 descriptions.

    `uses` is the share of steps that are a barrier, a write and a read, not a new resource.
    """
    chance = random.Random(1)
    events = [{"op": "heap", "id": f"h{n}", "size": 100 * SLOT, "flags": 0} for n in range(200)]
    live = set()
    while len(events) < count:
        slot = chance.randrange(20_000)
        id_ = hex(0x55E573000000 + 1216 * slot)
        if slot in live and chance.random() < uses:
            events += [{"op": "barrier", "after": id_}]
            events += [{"op": op, "id": id_} for op in ("write", "read")]
            continue
        if slot in live:
            events.append({"op": "release", "id": id_})
        live.add(slot)
        described = {"kind": "buffer", "flags": 0, "width": chance.randrange(1, SLOT)}
        if slot % 2:
            described |= {"kind": "texture2d", "width": 4 * chance.randrange(1, 101)}
            described |= {"height": 16 * chance.randrange(1, 21), "depth_or_array_size": 1}
            described |= {"mip_levels": 1, "samples": 1, "format": 28, "layout": 0}
        place = {"heap": f"h{slot // 100}", "offset": slot % 100 * SLOT, "size": SLOT}
        name = f"assets/prop_{len(events)}"
        events.append({"op": "placed", "id": id_, "name": name, **place, **described})
        if slot % 100 == 0:
            events.append({"op": "frame"})
    encode = json.JSONEncoder(separators=(",", ":")).encode
    lines = [encode({**each, **extra, "ns": 900 * n}) for n, each in enumerate(events[:count])]
    return ['{"dx12lab_log":1}\n', *(f"{line}\n" for line in lines)]


def parse_each(lines):
    for line in lines:
        json.loads(line)


def loading(path, work, lines):
    path.write_text("".join(lines))
    ours, baseline = best_times(
        lambda: dx12lab.load(path), lambda: parse_each(lines), clock=time.process_time
    )
    return Result(work, ours, "s", baseline, "`json.loads` on each line", required=3, goal=1)


def update_time(path, lines, known, look):
    """The best time for `look(path)()` to take 1,000 lines that follow `known` others."""
    path.write_text("".join(lines[:known]))
    step = look(path)
    step()
    times = []
    for start in range(known, known + 5000, 1000):
        with path.open("a") as file:
            file.write("".join(lines[start : start + 1000]))
        times += best_times(step, repeats=1, clock=time.process_time)
    return min(times)


def following(path, lines, whole):
    late, early = (
        update_time(path, lines, known, lambda path: GrowingLog(path).advance)
        for known in (LINES - 5000, LINES // 10)
    )
    work = "`follow`: read 1,000 new lines after a million"
    yield Result(work, late, "s", early, "after 100,000", required=2)
    update = update_time(path, lines, LINES - 5000, lambda path: Follower(path).poll)
    work = "`follow`: the same, and hand out the Capture of all million"
    yield Result(work, update, "s", whole, "`load` of the file", required=0.15)


def logging(folder):
    program = programs.build_calls(folder, "-O2")
    printed = programs.run(program, "costs", folder / "costs.jsonl").stdout.split()
    calls = {
        "create": "a creation or a release",
        "use": "a use",
        "closed": "a call with no log open",
    }
    for name, seconds in zip(printed[::2], printed[1::2], strict=True):
        yield Result(f"C++ logger: {calls[name]}", float(seconds) * 1e9, "ns")


def run():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "memory.jsonl"
        lines = game_lines(LINES, uses=0.5)
        whole = loading(path, "`load` a log of a million lines", lines)
        yield whole
        yield from following(path, lines, whole.value)
        del lines
        yield loading(path, "The same, only creations and releases", game_lines(LINES, uses=0))
        lines = game_lines(LINES, uses=0.5, thread=7)
        yield loading(path, "The same, with an engine's own key on each line", lines)
        yield from logging(Path(folder))
