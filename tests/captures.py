"""Captures and dumps that tests build."""

import io
import json

import numpy as np

import dx12lab
from dx12lab.model.capture_schema import build_capture
from tests.support import KIB, MIB


def loaded(text, encoding="utf-8", **options):
    return dx12lab.load(io.BytesIO(text.encode(encoding)), **options)


def crowded(heaps, allocations, seed=0):
    """Heaps of 64 MiB with allocations and gaps of random sizes, each with its own name."""
    random = np.random.default_rng(seed)
    each = -(-allocations // heaps)
    unit = 64 * KIB if each < 200 else 256
    weights = random.lognormal(0, 1, (heaps, each))
    spans = 1 + (weights / weights.sum(1, keepdims=True) * (64 * MIB // unit - each)).astype(int)
    offset = ((spans.cumsum(1) - spans) * unit).ravel()[:allocations]
    used = np.where(random.random(spans.shape) < 0.7, spans, (spans + 2) // 3)
    size = (used * unit).ravel()[:allocations]
    folders = random.choice(["Terrain", "Props", "Characters", "UI"], allocations).tolist()
    return build_capture(
        {
            "segment": {"name": ["L1"], "kind": "video"},
            "heap": {"size": np.full(heaps, 64 * MIB), "segment": 0, "pool": "DEFAULT"},
            "resource": {
                "name": [f"{folder}/asset_{number}" for number, folder in enumerate(folders)],
                "kind": np.array(["buffer", "texture2d"], object)[
                    random.integers(0, 2, allocations)
                ],
                "size": size,
            },
            "placement": {
                "resource": np.arange(allocations),
                "heap": np.arange(allocations) // each,
                "offset": offset,
                "size": size,
            },
        }
    )


def block(size, *ranges):
    """A dump's block from (offset, size, name) triples."""
    listed = [
        {"Offset": at, "Type": "BUFFER", "Size": n, "Usage": 0, "Name": name}
        for at, n, name in ranges
    ]
    return {"TotalBytes": size, "Allocations": len(listed), "Suballocations": listed}


def dump_text(blocks, *, budget=8192 * MIB, usage=None, uma=False, custom=False, detailed=True):
    """A D3D12MA dump of one pool, whose totals are added up here."""
    ranges = [each for one in blocks for each in one["Suballocations"]]
    stats = {
        "BlockCount": len(blocks),
        "BlockBytes": sum(one["TotalBytes"] for one in blocks),
        "AllocationCount": len(ranges),
        "AllocationBytes": sum(each["Size"] for each in ranges),
    }
    limits = {"BudgetBytes": budget, "UsageBytes": usage or stats["BlockBytes"]}
    pool = {"PreferredBlockSize": 64 * MIB, "Blocks": dict(enumerate(blocks))}
    document = {
        "General": {"API": "Direct3D 12", "GPU": "Test", "UMA": uma, "ResourceHeapTier": 2},
        "Total": stats,
        "MemoryInfo": {"L0" if uma else "L1": {"Budget": limits, "Stats": stats}},
    }
    if detailed and custom:
        document["CustomPools"] = {"DEFAULT": [pool | {"Name": "0 - Meshes"}]}
    elif detailed:
        document["DefaultPools"] = {"DEFAULT": pool}
    return json.dumps(document, indent=2, ensure_ascii=False)


def log_text(*events):
    return "".join(f"{json.dumps(line)}\n" for line in ({"dx12lab_log": 1}, *events))
