"""Loading a dump, and the analyses of one state."""

import io
import json

import numpy as np

import dx12lab
from tests.benchmarks.harness import Result, best_times
from tests.captures import crowded
from tests.support import MIB


def dump_of(allocations):
    """As D3D12MA writes it: a line for each range, and a FREE range for each gap."""
    capture = crowded(allocations // 100, allocations)
    columns = ("placement_heap", "placement_offset", "placement_size", "resource_name")
    blocks, ends = {}, {}
    for heap, offset, size, name in zip(
        *(capture[each].values.tolist() for each in columns), strict=True
    ):
        ranges, end = blocks.setdefault(heap, []), ends.get(heap, 0)
        if offset > end:
            ranges.append({"Offset": end, "Type": "FREE", "Size": offset - end})
        ranges.append(
            {"Offset": offset, "Type": "TEXTURE2D", "Size": size, "Usage": 0, "Name": name}
        )
        ends[heap] = offset + size
    listed = {
        heap: {"TotalBytes": 64 * MIB, "Suballocations": each} for heap, each in blocks.items()
    }
    document = {"General": {"API": "Direct3D 12"}, "DefaultPools": {"DEFAULT": {"Blocks": listed}}}
    return json.dumps(document).replace("/", "\\/").replace('{"Offset"', '\n            {"Offset"')


def run():
    text = dump_of(200_000)
    saved = text.encode("utf-16")
    ours, baseline = best_times(lambda: dx12lab.load(io.BytesIO(saved)), lambda: json.loads(text))
    yield Result(
        "`load` a UTF-16 dump of 200,000 allocations", ours, "s", baseline, "`json.loads`", 3, 1
    )

    capture = crowded(700, 1_000_000)
    shuffled = np.random.default_rng(0).permutation(1_000_000)
    for function in (dx12lab.summary, dx12lab.fragmentation):
        ours, baseline = best_times(
            lambda function=function: function(capture), lambda: np.argsort(shuffled, kind="stable")
        )
        work = f"`{function.__name__}` of a million placements"
        yield Result(work, ours, "s", baseline, "stable `argsort`", 10, 2)
