"""The icicle's parts, against `summary`, `diff` and a count of every byte."""

from collections import Counter

import numpy as np
import pytest

import dx12lab
from dx12lab.heaps.icicle.sources import source_of
from dx12lab.model.capture_schema import build_capture
from tests.captures import block, crowded, dump_text, loaded
from tests.stacks import Log
from tests.support import MIB

pytestmark = pytest.mark.filterwarnings("ignore::dx12lab.InputWarning")


def parts_of(data, by="owner", event=0, **options):
    tree, pieces = source_of(data).weigh(by, event)
    parts = tree.parts(pieces, **options)
    sums = Counter()
    for part in parts[1:]:
        sums[part.parent] += part.size
    assert all(parts[at].size == size for at, size in sums.items())
    return parts


def sizes(parts, depth):
    return {part.label: part.size for part in parts if len(part.path) == depth}


@pytest.mark.parametrize("seed", range(8))
def test_every_byte_is_in_one_part(seed):
    random = np.random.default_rng(seed)
    heap, offset, size = (random.integers(*ends, 12) for ends in ((0, 3), (0, 190), (1, 60)))
    payload, start = random.integers(0, size + 1), random.integers(0, 2, 12)
    capture = build_capture(
        {
            "heap": {"size": [200] * 3},
            "resource": {"name": [f"A/{n}" for n in range(12)], "size": size, "payload": payload},
            "placement": {"resource": np.arange(12), "heap": heap, "offset": offset, "size": size}
            | {"start": start},
        },
        events=2,
    )
    for event in (0, 1):
        expected = Counter()
        for where, byte in np.ndindex(3, 200):
            is_here = (heap == where) & (offset <= byte) & (byte < offset + size)
            match np.flatnonzero(is_here & (start <= event)).tolist():
                case []:
                    expected["idle space"] += 1
                case [n]:
                    expected[f"A/{n}" if byte < offset[n] + payload[n] else "padding"] += 1
                case _:
                    expected["shared by aliases"] += 1
        parts = parts_of(capture, event=event, most=10**6)
        leaves = ("resource", "idle", "padding", "aliased")
        assert {part.label: part.size for part in parts if part.role in leaves} == expected


def test_segments_owners_and_pools_are_those_of_summary():
    capture = dx12lab.example("dump")
    totals = dx12lab.summary(capture)
    for by, figure in (("owner", "allocation"), ("kind", "allocation"), ("pool", "heap")):
        parts = parts_of(capture, by)
        held = totals["segment_heap_bytes"].sel(segment=["L1", "L0"]).values.tolist()
        assert list(sizes(parts, 1).values()) == held
        rows = dx12lab.table(totals, by).set_index(["segment", "name"])[f"{figure}_bytes"]
        groups = [part for part in parts if part.role == "group" and len(part.path) == 2]
        assert groups
        assert all(rows[part.path[0][-3:-1], part.label] == part.size for part in groups)


def test_small_parts_are_merged_and_can_be_opened():
    capture = crowded(4, 20_000)
    parts = parts_of(capture, most=300)
    assert len(parts) < 400
    others = next(part for part in parts if part.role == "others")
    assert others.label == f"{others.count:,} others"
    inside = parts_of(capture, focus=(*others.path, "…"), most=1)
    assert any(part.path == (*others.path, "…") and not part.has_more for part in inside)


def test_stacks_merge_by_function_and_growth_does_not_hide_shrinkage():
    def build(shift, decals, fonts):
        log = Log(shift)
        log.create(decals * MIB, "Decals::Spawn@88", "Level::Load")
        log.create(fonts * MIB, "Fonts::Bake", "Level::Load@30")
        log.create(MIB, name="bare")
        return log.load()

    before, after = build(0, 2, 6), build(7, 6, 2)
    parts = parts_of(before, "stack", before.sizes["event"] - 1)
    assert sizes(parts, 2) == {"main": 8 * MIB, "(stack not recorded)": MIB}
    assert sizes(parts, 4) == {"Fonts::Bake": 6 * MIB, "Decals::Spawn": 2 * MIB}
    parts = parts_of(dx12lab.diff(before, after), "stack")
    assert [(p.up, p.down) for p in parts if p.label == "Level::Load"] == [(4 * MIB, 4 * MIB)]
    assert sizes(parts, 4) == {"Fonts::Bake": -4 * MIB, "Decals::Spawn": 4 * MIB}


def test_growth_is_that_of_diff():
    result = dx12lab.diff(dx12lab.example("build_before"), dx12lab.example("build_after"))
    expected = dict(zip(result["part_name"].values, result["part_growth"].values, strict=True))
    assert {k: v for k, v in sizes(parts_of(result), 2).items() if v} == expected
    for by in ("kind", "pool"):
        assert parts_of(result, by)[1].size == result["segment_growth"].item()


def test_what_is_not_recorded_is_said_and_refused():
    totals = loaded(dump_text([block(64 * MIB, (0, 24 * MIB, "a"))], detailed=False))
    assert sizes(parts_of(totals), 2) == {"allocated": 24 * MIB, "idle space": 40 * MIB}
    listed = loaded("name,size\nA/a,3 MiB\nB/b,1 MiB\n")
    assert sizes(parts_of(listed), 2) == {"A": 3 * MIB, "B": MIB}
    assert "idle space, padding and call stacks are not recorded" in source_of(listed).limits()[1]
    with pytest.raises(dx12lab.InputError, match="pool of each resource is not recorded"):
        parts_of(listed, "pool")
