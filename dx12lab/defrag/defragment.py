"""`defragment`: how much can be freed, for how many bytes copied, and what holds the rest."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError, check_choice, warn
from dx12lab._units import Size, counted
from dx12lab.allocators.alignment import power_dividing
from dx12lab.allocators.memory import counts_as_video, heap_memory, with_peaks
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT
from dx12lab.defrag.plan import Options, Plan, assign_passes
from dx12lab.defrag.plan_capture import PlanTables
from dx12lab.defrag.rebuild import rebuild
from dx12lab.defrag.replay import replay
from dx12lab.defrag.spaces import CPU_TYPES, MOVABLE, Space, Survey, survey, targeted_memory
from dx12lab.defrag.verdict import TITLES, plan_verdict
from dx12lab.heaps.groups import segment_columns
from dx12lab.heaps.moments import moment_sentence
from dx12lab.heaps.names import chosen_resources
from dx12lab.heaps.snapshot import Moment, last_state, snapshot
from dx12lab.model.allocator_schema import OBSTACLES
from dx12lab.model.arguments import check_alignment, check_flag, check_size, check_whole, optional
from dx12lab.model.checking import checked_capture
from dx12lab.model.deriving import require_map
from dx12lab.model.notices import Notice, notice_attrs, notices_of, result_attrs
from dx12lab.model.rows import Columns, Mask, column, only_requests

STRATEGIES = tuple(TITLES)
LIBRARY_STRATEGIES = ("fast", "balanced", "full")


def defragment(
    capture: xr.Dataset,
    *,
    strategy: str = "compact",
    target_bytes: Size | None = None,
    max_bytes_per_pass: Size | None = None,
    max_moves_per_pass: int | None = None,
    pinned: Any = None,
    pool: str | None = None,
    room_for: Size | None = None,
    room_alignment: Size | None = None,
    cpu_copies: bool = False,
    block_order: Sequence[int | str] | None = None,
) -> xr.Dataset:
    """A defragmentation of the last state, as a history that a GPU could carry out.

    Event 0 is that state. Each pass then has two events: destinations appear, and then sources and
    emptied heaps retire. The variables `released_video_bytes`, `peak_video_bytes`,
    `final_video_bytes` and `lower_bound_video_bytes` hold the headline figures, and the table
    `segment` has them for each segment. `released_bytes`, `copied_bytes`, `move_count`, `passes`,
    `heaps_released`, `heaps_created`, `peak_heap_bytes`, `final_heap_bytes`, `lower_bound_bytes`
    and `ended` cover all segments. The table `rebind` lists the resources whose descriptors need
    rebuilding, `obstacle` those that cannot move, and `blocker` why idle bytes remain.

    What one moment gives back is no saving of the peak. For that, use `replay` with `defragment`.

    `ended` is "lower_bound", "target", "room", "no_room", "limit", or "settled" if nothing more
    was found to move. A target counts heaps that are empty already. A run of a reserved resource's
    tiles moves whole; moving single tiles could reach `byte_bound_bytes`.

    "compact" puts the resources of the heaps that it empties into the best-fitting holes, and then
    improves the layout for a fixed amount of work, so a plan is the same on every run. "rebuild"
    first fills the heaps that an obstacle keeps, and never ends larger than "compact".

    D3D12MA's strategies keep one empty block as a spare, and stop after the pass that reaches a
    target. They skip upload, readback and linear pools and unknown heaps, and mark a move of any
    other obstacle IGNORE. Default pools share their passes, and each custom pool has its own. The
    library's `BytesFreed` can differ from `released_bytes`, since it counts the source block even
    when it destroys the spare.

    >>> plan = dx12lab.defragment(dx12lab.example("fragmented"))
    >>> int(plan["released_video_bytes"]) >> 20, plan["ended"].item()
    (256, 'lower_bound')

    Args:
        capture: Any Capture with placements; use `snapshot` for an earlier moment.
        strategy: "compact" releases the most and copies little. "rebuild" copies into new, tight
            heaps. "fast", "balanced" and "full" are D3D12MA's: exact on the result of `replay`
            if no pool is skipped, and approximate from a dump.
        target_bytes: Release at least this much video memory, and no more than it takes. If
            the `pool`, or the Capture, has no video memory, it is about the memory that it has.
        max_bytes_per_pass: A resource larger than this cannot move.
        max_moves_per_pass: The most copies in one pass.
        pinned: More resources that must stay: ids, names, patterns such as "*shadow*", or a mask.
        pool: The one pool to work on; by default, all.
        room_for: With "compact", release nothing, and only make room for a request of this size.
            The variables `room_heap` and `room_offset` say where it then fits.
        room_alignment: Of that request; by default 64 KiB, or less if its size is no multiple.
        cpu_copies: Also compact upload and readback heaps, which takes a memcpy on the CPU.
        block_order: For D3D12MA's strategies, heap ids or keys in the order in which its sort
            leaves blocks with equal free bytes. By default they keep their order, and a pool of
            more than 16 blocks with such a tie is approximate.
    """
    check_choice("strategy", strategy, STRATEGIES)
    options = Options(
        strategy,
        optional(check_size, "target_bytes", target_bytes),
        optional(check_size, "max_bytes_per_pass", max_bytes_per_pass, 1),
        optional(check_whole, "max_moves_per_pass", max_moves_per_pass, 1),
        optional(check_size, "room_for", room_for, 1),
        optional(check_alignment, "room_alignment", room_alignment),
        pool,
        check_flag("cpu_copies", cpu_copies),
    )
    if room_for is not None and (strategy != "compact" or target_bytes is not None):
        raise InputError('room_for goes with the strategy "compact", and without target_bytes')
    if room_for is None and room_alignment is not None:
        raise InputError("room_alignment is the alignment of room_for", remedy="Give that too.")
    whole = checked_capture(capture)
    if only_requests(whole):
        raise InputError(
            "These requests have not been placed, so there is nothing to move",
            source=capture.attrs.get("source", ""),
            remedy="Place them with dx12lab.replay first.",
        )
    require_map(state := checked_capture(last_state(whole), thorough=True))
    is_pinned = pinned_resources(capture, state, pinned)
    found = survey(state, is_pinned, options.max_bytes_per_pass, options.cpu_copies)
    if pool is not None:
        names = dict.fromkeys(space.pool.name for space in found.spaces)
        check_choice("pool with live heaps named", pool, names)
    memory = targeted_memory(state, pool)
    spaces = [space for space in found.spaces if pool in (None, space.pool.name)]
    targeted = [space for space in spaces if space.pool.memory == memory]
    pursued = spaces if options.target_bytes is None else targeted
    if strategy in LIBRARY_STRATEGIES:
        from dx12lab.defrag.library import plan_as_library

        plan = plan_as_library(state, found.spaces, options, block_order)
    elif options.room_for is not None:
        plan, pursued = _plan_room(state, targeted, options, options.room_for), []
    else:
        plan = _plan_release(state, pursued, options)
    result = _as_capture(state, plan, found, pursued, options, is_pinned)
    verdict = f"{plan_verdict(result)} {moment_sentence(state)}".rstrip()
    return result.assign_attrs(result_attrs(verdict, state))


def starting_state(capture: xr.Dataset, at: Moment | None = None) -> xr.Dataset:
    """The moment to plan from, of any file. Requests that have no places are given some first."""
    return snapshot(with_places(checked_capture(capture)), at)


def with_places(capture: xr.Dataset) -> xr.Dataset:
    """The Capture itself or, if it holds only requests, their replay."""
    if only_requests(capture):
        text = "The file holds requests, which were first placed with D3D12MA's default settings."
        warn(text)
        capture = replay(capture)
        capture = capture.assign_attrs(notice_attrs([*notices_of(capture), Notice(text)]))
    return capture


def pinned_resources(capture: xr.Dataset, state: xr.Dataset, pinned: Any) -> Mask:
    """For each resource of `state`: whether it is marked pinned, or `pinned` names it."""
    return chosen_resources("pinned", pinned, capture, state) | column(state, "resource_pinned")


def _plan_release(state: xr.Dataset, spaces: list[Space], options: Options) -> Plan:
    if options.strategy == "rebuild":
        copies = rebuild(spaces, options.target_bytes)
    else:
        from dx12lab.defrag.compact import compact

        copies = compact(spaces, options.target_bytes)
    return assign_passes(zip(spaces, copies, strict=True), state.sizes["heap"], options)


def _plan_room(state: xr.Dataset, spaces: list[Space], options: Options, size: int) -> Plan:
    from dx12lab.defrag.compact import make_room

    if space := _space_for_room(state, spaces, options.pool):
        alignment = options.room_alignment or int(power_dividing(size, DEFAULT_ALIGNMENT))
        if found := make_room(space, size, max(alignment, space.pool.min_alignment)):
            copies, heap, offset = found
            moves = assign_passes([(space, copies)], state.sizes["heap"], options).moves
            heap = column(state, "heap")[space.heaps[heap]]
            return Plan(moves, figures={"ended": "room", "room_heap": heap, "room_offset": offset})
    return Plan(figures={"ended": "no_room", "room_heap": -1, "room_offset": -1})


def _space_for_room(state: xr.Dataset, spaces: list[Space], pool: str | None) -> Space | None:
    """Upload and readback heaps take a request only by name, or if there are no others."""
    if pool is None and not np.isin(column(state, "heap_type"), CPU_TYPES).all():
        spaces = [space for space in spaces if space.pool.heap_type not in CPU_TYPES]
    if len(spaces) < 2:
        return next(iter(spaces), None)
    plain = [space for space in spaces if space.pool.heap_type in ("DEFAULT", "unknown")]
    if len(plain) != 1:
        names = list(dict.fromkeys(repr(space.pool.name) for space in spaces))
        raise InputError(
            "Room is made in one pool, and there are several",
            remedy=f"Give pool= one of {', '.join(names[:30])}."
            if len(names) > 1
            else "These heaps differ in type or flags; select one kind with isel(heap=mask).",
        )
    return plain[0]


def _as_capture(
    state: xr.Dataset,
    plan: Plan,
    found: Survey,
    pursued: list[Space],
    options: Options,
    is_pinned: Mask,
) -> xr.Dataset:
    """The result, without its verdict. The plan tried to release heaps in the spaces `pursued`."""
    planned, memory = PlanTables(state, plan), targeted_memory(state, options.pool)
    released = (column(state, "heap_size") - planned.final_bytes)[heap_memory(state) == memory]
    reached = options.target_bytes is not None and released.sum() >= options.target_bytes
    segment, blocker, byte_bound = planned.segments_and_blockers(
        found.spaces, [] if reached else pursued, rebuilt=options.strategy == "rebuild"
    )
    segment["targeted"] = segment["kind"] == memory
    skipped = segment_columns(state)[0][[space.heaps[0] for space in plan.skipped]]
    segment["skipped_pools"] = np.bincount(skipped, minlength=len(segment["id"]))
    stuck = np.flatnonzero(found.obstacle != MOVABLE)
    resources, first = np.unique(column(state, "placement_resource")[stuck], return_index=True)
    reasons = np.array(OBSTACLES, object)[found.obstacle[stuck[first]]]
    tables = {
        "resource": {"pinned": is_pinned},
        "obstacle": {"resource": resources, "reason": reasons},
        "blocker": blocker,
        "segment": segment,
    }
    event = state.attrs.get("snapshot_of")
    attrs = {
        "made_by": "defragment",
        "simulated": _assumptions(state, found, plan),
        "parameters": json.dumps(asdict(options) | {"event": event}, default=int),
        "sampled": None,
    }
    figures = _totals(segment) | {
        "passes": planned.passes,
        "ended": "target" if reached else _ending(segment, blocker, plan, options),
        "heaps_released": len(plan.releases),
        "heaps_created": len(plan.new_heaps),
        "byte_bound_bytes": byte_bound,
    }
    return with_peaks(planned.capture(tables, attrs), figures | plan.figures)


def _totals(segment: Columns) -> dict[str, int]:
    """Of video memory, and then of all segments."""
    used = segment["final_bytes"] + segment["released_bytes"] > 0
    video = np.flatnonzero(used)[counts_as_video(segment["kind"][used])]
    totals = {
        f"{name}_video_bytes": segment[f"{name}_bytes"][video].sum()
        for name in ("released", "final", "lower_bound")
    }
    for name in ("released_bytes", "copied_bytes", "move_count", "lower_bound_bytes"):
        totals[name] = segment[name].sum()
    return totals | {"final_heap_bytes": segment["final_bytes"].sum()}


def _ending(segment: Columns, blocker: Columns, plan: Plan, options: Options) -> str:
    """Why a plan to release heaps ended, if not at a target."""
    rows = segment["targeted"] | (options.target_bytes is None)
    reasons = np.array(blocker["reason"], object)[np.isin(blocker["segment"], segment["id"][rows])]
    if "limit" in reasons or (plan.stopped_by_limit and "strategy" in reasons):
        return "limit"
    at_bound = (segment["lower_bound_bytes"] == segment["final_bytes"])[rows].all()
    return "lower_bound" if at_bound else "settled"


def _assumptions(state: xr.Dataset, found: Survey, plan: Plan) -> str:
    notes = [state.attrs.get("simulated", ""), plan.note]
    if found.inferred:
        notes.append(
            f"{counted(found.inferred, 'alignment is', 'alignments are')} not recorded, and taken "
            "as the largest that offset, size, kind and pool allow."
        )
    if state["resource_reserved"].values.any():
        notes.append("A run of tiles moves whole: a copy, and then UpdateTileMappings.")
    if "heap_estimated" in state and state["heap_estimated"].any():
        notes.append("A heap whose size is not recorded is taken to end with its last range.")
    if np.isin(state.get("heap_cpu_page_property", ""), ("WRITE_COMBINE", "WRITE_BACK")).any():
        notes.append("What moves in a CUSTOM heap that the CPU can see must be mapped again.")
    if any(each.pool.heap_type == "unknown" and not each.pool.name for each in found.spaces):
        notes.append("Heaps whose type is not recorded are taken to be of one type.")
    return " ".join(notes).strip()
