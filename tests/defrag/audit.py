"""Carries out a defragmentation event by event, sharing no code with the planners."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from itertools import pairwise
from types import SimpleNamespace

import numpy as np

import dx12lab
from dx12lab.model.rows import records


def rows(capture, name):
    return {row["id"]: SimpleNamespace(**row) for row in records(capture, name)}


def audit(before, plan, *, max_bytes=None, max_moves=None, pinned=(), cpu_copies=False):
    """Fail unless a GPU could do what `plan` says."""
    assert dx12lab.validate(plan) == []
    before = dx12lab.snapshot(before)
    heaps, resources, placements = (rows(plan, name) for name in ("heap", "resource", "placement"))
    events = plan.sizes["event"]
    assert events % 2 == 1

    def where(table):
        return sorted((p.resource, p.heap, p.offset, p.size) for p in table if p.start == 0)

    assert where(placements.values()) == where(rows(before, "placement").values())
    assert {i: h.size for i, h in heaps.items() if h.start == 0} == {
        i: h.size for i, h in rows(before, "heap").items()
    }
    assert all(r.start == 0 and r.stop == events for r in resources.values())

    born, gone = defaultdict(list), defaultdict(list)
    for id_, placement in placements.items():
        born[placement.start].append(id_)
        gone[placement.stop].append(id_)
    live = defaultdict(list)
    for id_ in born[0]:
        insort(live[placements[id_].heap], span(id_, placements[id_]))
    shared = overlapping(live)
    stays = set(pinned) | set(before["resource"].values[before["resource_pinned"].values])

    is_vulkan, flags = before.attrs.get("api") == "Vulkan", before["resource_flags"].values
    structures = set(before["resource"].values[(flags >= 0) & (flags & 0x100 > 0)])

    for event in range(1, events, 2):
        assert not gone[event]
        assert not born[event + 1]
        moved = [placements[id_] for id_ in born[event]]
        assert moved or events == 3
        assert len(moved) <= (max_moves or len(moved))
        assert max_bytes is None or sum(new.size for new in moved) <= max_bytes
        assert Counter(new.source for new in moved) == Counter(gone[event + 1])
        for id_, new in zip(born[event], moved, strict=True):
            old, resource = placements[new.source], resources[new.resource]
            assert old.start < event
            assert (old.resource, old.size) == (new.resource, new.size)
            assert new.resource not in stays
            assert new.source not in shared
            assert getattr(old, "tile", -1) == getattr(new, "tile", -1)
            check_heaps(heaps[old.heap], heaps[new.heap], cpu_copies or is_vulkan)
            assert new.resource not in structures
            assert 0 <= new.offset <= heaps[new.heap].size - new.size
            assert new.offset % max(resource.alignment, 1) == 0
            check_free(live[new.heap], new, has_overlaps=bool(shared))
            insort(live[new.heap], span(id_, new))
        for id_ in gone[event + 1]:
            live[placements[id_].heap].remove(span(id_, placements[id_]))
    check_figures(plan, heaps, placements)
    check_segments(before, plan, heaps, placements)


def span(id_, placement):
    return placement.offset, placement.offset + placement.size, id_


def overlapping(live):
    found = set()
    for spans in live.values():
        for index, (_, end, one) in enumerate(spans):
            for _, _, other in spans[index + 1 : bisect_left(spans, (end,))]:
                found |= {one, other}
    return found


def check_heaps(old, new, cpu_copies):
    assert old.kind == new.kind == "explicit"
    assert (old.pool, old.type, old.segment, old.flags) == (
        new.pool,
        new.type,
        new.segment,
        new.flags,
    )
    properties = [
        [getattr(heap, name, "unknown") for name in ("cpu_page_property", "memory_pool")]
        for heap in (old, new)
    ]
    assert properties[0] == properties[1]
    assert old.type != "CUSTOM" or old.pool or "unknown" not in properties[0]
    assert cpu_copies or old.type not in ("UPLOAD", "READBACK")


def check_free(spans, new, has_overlaps):
    lower = spans[: bisect_left(spans, (new.offset + new.size,))]
    assert all(end <= new.offset for _, end, _ in (lower if has_overlaps else lower[-1:]))


def check_segments(before, plan, heaps, placements):
    """Each segment's figures are its own, and its idle bytes are those of `summary`."""
    first, last = (dx12lab.summary(state) for state in (before, plan))
    events = plan.sizes["event"]
    for id_, row in rows(plan, "segment").items():
        own = [heap for heap in heaps.values() if heap.segment == id_]
        held = [sum(h.size for h in own if h.start <= e < h.stop) for e in range(events)]
        moved = [p.size for p in placements.values() if p.start and heaps[p.heap].segment == id_]
        assert (row.peak_bytes, row.final_bytes) == (max(held), held[-1])
        assert row.released_bytes == held[0] - held[-1]
        assert (row.copied_bytes, row.move_count) == (sum(moved), len(moved))
        left = plan["blocker_bytes"].values[plan["blocker_segment"].values == id_].sum()
        assert row.idle_bytes == first["segment_idle_bytes"].sel(segment=row.name)
        assert left == last["segment_idle_bytes"].sel(segment=row.name)
    if (video := (plan["segment_kind"] == "video") & (plan["segment_peak_bytes"] > 0)).any():
        assert plan["released_video_bytes"] == plan["segment_released_bytes"][video].sum()


def check_figures(plan, heaps, placements):
    events = plan.sizes["event"]
    footprint = [
        sum(h.size for h in heaps.values() if h.start <= e < h.stop) for e in range(events)
    ]
    moves = [placement for placement in placements.values() if placement.start > 0]
    assert all(h.stop % 2 == 0 or h.stop == events for h in heaps.values())
    assert plan.released_bytes == footprint[0] - footprint[-1] >= 0
    assert (plan.peak_heap_bytes, plan.final_heap_bytes) == (max(footprint), footprint[-1])
    assert (plan.copied_bytes, plan.move_count) == (sum(m.size for m in moves), len(moves))
    assert plan.passes == len({move.start for move in moves})
    assert plan.byte_bound_bytes <= plan.lower_bound_bytes <= plan.final_heap_bytes
    assert set(plan["rebind_resource"].values) == {move.resource for move in moves}


def audit_play(source, result, *, max_bytes=None, lag=2, stays=()):
    """Fail unless a game that makes the requests of `source` could do what `result` says."""
    assert dx12lab.validate(result) == []
    heaps, resources, placements = (rows(result, n) for n in ("heap", "resource", "placement"))
    frame, asked = ([*each["event_frame"].values.tolist(), None] for each in (result, source))
    for id_, was in rows(source, "resource").items():
        if now := resources.get(id_):
            freed = now.stop if now.freed < 0 else now.freed
            assert (frame[now.start], frame[freed]) == (asked[was.start], asked[was.stop])

    live, passes = defaultdict(list), defaultdict(list)
    steps = [(p.stop, False, id_) for id_, p in placements.items()]
    for _, is_new, id_ in sorted(steps + [(p.start, True, id_) for id_, p in placements.items()]):
        new = placements[id_]
        if not is_new:
            live[new.heap].remove(span(id_, new))
            continue
        assert new.offset % max(resources[new.resource].alignment, 1) == 0
        check_free(live[new.heap], new, has_overlaps=False)
        insort(live[new.heap], span(id_, new))
        if old := placements.get(new.source):
            assert (old.resource, old.size) == (new.resource, new.size)
            assert old.start < new.start < old.stop <= new.stop
            assert frame[old.stop] - frame[new.start] == lag
            assert new.resource not in stays
            check_heaps(heaps[old.heap], heaps[new.heap], cpu_copies=True)
            passes[new.start, old.stop].append(new.size)
    assert all(one[1] < other[0] for one, other in pairwise(sorted(passes)))
    copied = [sum(sizes) for sizes in passes.values()]
    assert max_bytes is None or max(copied, default=0) <= max_bytes
    assert (result.copied_bytes, result.passes) == (sum(copied), len(copied))
    assert result.copied_bytes == result["frame_copied_bytes"].sum()

    video, segments = np.zeros(result.sizes["event"], int), rows(result, "segment")
    for heap in heaps.values():
        video[heap.start : heap.stop] += heap.size * (segments[heap.segment].kind == "video")
    assert result.peak_video_bytes == video.max() >= result.lower_bound_video_bytes
    ends = video[result["frame_last_event"].values]
    assert ends.tolist() == result["frame_video_bytes"].values.tolist()
