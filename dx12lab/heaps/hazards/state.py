"""What the aliasing rules know and remember, as arrays for the kernel."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from dx12lab._progress import progress_bar
from dx12lab.d3d12.flags import HEAP_FLAGS, RESOURCE_FLAGS, TARGET_FLAGS, has_flag
from dx12lab.heaps.hazards.steps import Steps, mapped_at
from dx12lab.heaps.history import cells
from dx12lab.heaps.overlaps import NEVER, Overlaps
from dx12lab.model.matching import joint
from dx12lab.model.rows import Integers, Mask, distinct, positions

NEW, ACTIVE, RETIRED = range(3)
FRESH, DEFINED, DISCARDED, OVERWRITTEN = range(4)
# UNBARRIERED is no hazard: the first use, with no barrier, of something that overlaps nothing.
SOUND, UNBARRIERED, INACTIVE, LOST, MISSING_BARRIER, UNINITIALISED, UNDEFINED = range(7)

_DESCRIPTION = ("kind", "flags", "width", "height", "depth_or_array_size", "mip_levels", "samples")
_STEPS_A_CALL = 1 << 14


class Users(NamedTuple):
    """For each of `Overlaps.user`, and one more."""

    #: It needs initialising: a placed or reserved render target or depth buffer.
    is_target: Mask
    #: Users with one lineage inherit each other's data: 0 for plain bytes, -1 for none.
    lineage: Integers
    shared_from: Integers
    state: Integers
    ready: Mask
    content: Integers
    #: Steps: that made its content undefined; of its last barrier as `after`, and as `before`.
    spoilt_at: Integers
    fenced: Integers
    flushed: Integers


class Pieces(NamedTuple):
    """The placements that overlap another, in order of user; `bounds` gives each user's."""

    bounds: Integers
    first: Integers
    last: Integers
    start: Integers
    stop: Integers
    mapped: Integers


class Cells(NamedTuple):
    taken_at: Integers
    held_until: Integers


class Verdicts(NamedTuple):
    """For each step, what was wrong with it and the earlier step that is the cause, or -1."""

    kind: Integers
    cause: Integers


def judge_steps(capture: xr.Dataset, overlaps: Overlaps, steps: Steps, model: str) -> Verdicts:
    count = len(steps.event)
    verdicts = Verdicts(np.full(count, SOUND), np.full(count, -1))
    if not count:
        return verdicts
    from dx12lab.heaps.hazards.kernels import judge

    users = _users(capture, overlaps)
    pieces = _pieces(capture, overlaps, len(users.state))
    held = Cells(*np.full((2, pieces.last.max(initial=0)), -1))
    facts = (model == "advanced", steps, _calls(capture)[steps.event], users, pieces, held)
    with progress_bar("Judging uses", count, "use") as progress:
        for begin in range(0, count, _STEPS_A_CALL):
            end = min(begin + _STEPS_A_CALL, count)
            judge(begin, end, *facts, verdicts)
            progress.update(end - begin)
    return verdicts


def _calls(capture: xr.Dataset) -> Integers:
    """A number for each event's ExecuteCommandLists call. No call spans two frames."""
    boundary = np.zeros(capture.sizes["event"], bool)
    for name in ("event_submission", "event_frame"):
        if name in capture:
            boundary[1:] |= np.diff(np.maximum.accumulate(capture[name].values)) > 0
    return np.cumsum(boundary, dtype=np.int64)


def _users(capture: xr.Dataset, overlaps: Overlaps) -> Users:
    count = capture.sizes["placement"] + capture.sizes["resource"] + 1
    resource = positions(capture, "resource", capture["placement_resource"])
    flags = capture["resource_flags"].values[resource]
    is_buffer = (capture["resource_kind"].values == "buffer")[resource]
    committed = (capture["heap_kind"].values == "committed")[overlaps.shapes.heap]
    plain = RESOURCE_FLAGS["simultaneous_access"] | RESOURCE_FLAGS["cross_adapter"]
    is_target, lineage = np.zeros(count, bool), np.zeros(count, np.int64)
    is_target[overlaps.user] = has_flag(flags, TARGET_FLAGS) & ~is_buffer & ~committed
    lineage[overlaps.user] = np.where(
        is_buffer | has_flag(flags, plain), 0, _texture_lineage(capture, overlaps, resource)
    )
    shared_from = np.full(count, NEVER)
    np.minimum.at(shared_from, overlaps.user, overlaps.shared_from)
    state = np.full(count, NEW)
    state[overlaps.user[committed]] = ACTIVE
    ready, content = np.zeros(count, bool), np.full(count, FRESH)
    return Users(is_target, lineage, shared_from, state, ready, content, *np.full((3, count), -1))


def _texture_lineage(capture: xr.Dataset, overlaps: Overlaps, resource: Integers) -> Integers:
    """Twins at one offset of a shared heap inherit, and so do tiles of one format."""
    if "resource_format" not in capture:
        return np.full(len(resource), -1)
    format_ = capture["resource_format"].values
    format_ = np.where(format_ == "", -1, distinct(format_)[0])[resource]
    described = (
        distinct(capture[name].values)[0][resource]
        for field in _DESCRIPTION
        if (name := f"resource_{field}") in capture
    )
    twin = joint(format_, distinct(overlaps.shapes.low)[0], *described)
    shared = has_flag(capture["heap_flags"].values, HEAP_FLAGS["shared"])[overlaps.shapes.heap]
    reserved = capture["resource_reserved"].values[resource]
    lineage = np.select([reserved, shared], [2 * format_ + 1, 2 * twin + 2], -1)
    return np.where(format_ < 0, -1, lineage)


def _pieces(capture: xr.Dataset, overlaps: Overlaps, users: int) -> Pieces:
    rows = np.flatnonzero(overlaps.group >= 0)
    rows = rows[np.argsort(overlaps.user[rows], kind="stable")]
    shapes = overlaps.shapes.select(rows)
    _, first, last = cells(shapes)
    bounds = np.searchsorted(overlaps.user[rows], np.arange(users + 1))
    return Pieces(bounds, first, last, shapes.start, shapes.stop, mapped_at(capture)[rows])
