"""`defragment`: how much comes back, for how many bytes copied, and what holds the rest."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError, check_choice
from dx12lab._units import Size, counted, parse_size
from dx12lab.allocators.alignment import power_dividing
from dx12lab.allocators.settings import optional, positive_size, power_of_two, whole_number
from dx12lab.d3d12.allocation import DEFAULT_ALIGNMENT
from dx12lab.defrag.blockers import account_for
from dx12lab.defrag.history import History
from dx12lab.defrag.plan import NO_LIMIT, Limits, Plan, deal
from dx12lab.defrag.rebuild import rebuild
from dx12lab.defrag.selection import chosen_spaces, pinned_resources
from dx12lab.defrag.spaces import MOVABLE, Space, is_the_drivers, survey
from dx12lab.defrag.verdict import TITLES, describe
from dx12lab.heaps.snapshot import last_state
from dx12lab.model.allocator_schema import OBSTACLES
from dx12lab.model.arrays import check_flag
from dx12lab.model.deriving import require_map
from dx12lab.model.rows import is_recorded
from dx12lab.model.validation import require

STRATEGIES = tuple(TITLES)
LIBRARY_STRATEGIES = ("fast", "balanced", "full")

_OWN_PLAN = "Planned for an engine's own allocator: D3D12MA cannot be given these destinations."


@dataclass(frozen=True)
class _Brief:
    """The keywords, checked."""

    strategy: str
    target_bytes: int | None
    max_bytes_per_pass: int | None
    max_moves_per_pass: int | None
    room_for: int | None
    room_alignment: int | None
    pool: str | None
    cpu_copies: bool

    @property
    def limits(self) -> Limits:
        return Limits(self.max_bytes_per_pass or NO_LIMIT, self.max_moves_per_pass or NO_LIMIT)


@dataclass
class _Planned:
    plan: Plan
    note: str
    attrs: dict[str, Any] = field(default_factory=dict)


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
    emptied heaps retire. The attributes `released_bytes`, `copied_bytes`, `move_count`, `passes`,
    `heaps_released`, `heaps_created`, `peak_heap_bytes`, `final_heap_bytes`, `lower_bound_bytes`
    and `ended` hold the headline figures. The table `rebind` lists the resources whose descriptors
    need rebuilding, `obstacle` those that cannot move, and `blocker` why idle bytes remain.

    Args:
        capture: Any Capture with placements; use `snapshot` for an earlier moment.
        strategy: "compact" releases the most and copies little. "rebuild" copies into new, tight
            heaps. "fast", "balanced" and "full" are D3D12MA's: exact on the result of `replay`,
            and approximate from a dump.
        target_bytes: Release at least this much, and no more than it takes.
        max_bytes_per_pass: A resource larger than this cannot move.
        max_moves_per_pass: The most copies in one pass.
        pinned: More resources that must stay: ids, names, patterns such as "*shadow*", or a mask.
        pool: The one pool to work on; by default, all.
        room_for: With "compact", release nothing, and only make room for a request of this size.
            The attributes `room_heap` and `room_offset` say where it then fits.
        room_alignment: Of that request; by default 64 KiB, or less if its size is no multiple.
        cpu_copies: Also compact upload and readback heaps, which takes a memcpy on the CPU.
        block_order: For D3D12MA's strategies, heap ids or keys in the order in which its sort
            leaves blocks with equal free bytes. By default they keep their order.
    """
    check_choice("strategy", strategy, STRATEGIES)
    brief = _Brief(
        strategy,
        optional(parse_size, target_bytes, "target_bytes"),
        optional(positive_size, max_bytes_per_pass, "max_bytes_per_pass"),
        optional(whole_number, max_moves_per_pass, "max_moves_per_pass", 1),
        optional(positive_size, room_for, "room_for"),
        optional(power_of_two, room_alignment, "room_alignment"),
        pool,
        check_flag("cpu_copies", cpu_copies),
    )
    if room_for is not None and (strategy != "compact" or target_bytes is not None):
        raise InputError('room_for goes with the strategy "compact", and without target_bytes')
    if room_for is None and room_alignment is not None:
        raise InputError("room_alignment is the alignment of room_for", remedy="Give that too.")
    state = _starting_state(capture)
    stays = pinned_resources(capture, state, pinned)
    found = survey(state, stays, brief.max_bytes_per_pass, brief.cpu_copies)
    own = [space for space in found.spaces if not is_the_drivers(state, space)]
    spaces = chosen_spaces(own, pool, for_one_request=room_for is not None)
    if strategy in LIBRARY_STRATEGIES:
        planned = _plan_as_library(state, spaces, brief, block_order)
    elif brief.room_for is not None:
        planned = _plan_room(state, spaces, brief, brief.room_for)
    else:
        planned = _plan_release(state, spaces, brief)

    history = History(state, planned.plan)
    figures, blocker = _assess(state, history, found.spaces, spaces, planned, brief)
    idle: Counter[str] = Counter()
    for reason, size in zip(blocker["reason"], blocker["bytes"], strict=True):
        idle[reason] += size
    verdict = describe(figures, idle, brief.target_bytes, brief.room_for)
    notes = [capture.attrs.get("simulated", ""), planned.note]
    if planned.attrs.get("exact") == 0:
        verdict = f"Approximately: {verdict}"
    if found.inferred:
        notes.append(
            f"{counted(found.inferred, 'alignment is', 'alignments are')} not recorded, and taken "
            "as the largest that offset, size and kind allow."
        )
    if state["resource_reserved"].values.any():
        notes.append("A run of tiles moves whole: a copy, and then UpdateTileMappings.")
    if "heap_estimated" in state and state["heap_estimated"].any():
        notes.append("A heap whose size is not recorded is taken to end with its last range.")
    stuck = np.flatnonzero(found.obstacle != MOVABLE)
    resources, first = np.unique(state["placement_resource"].values[stuck], return_index=True)
    reasons = np.array(OBSTACLES, object)[found.obstacle[stuck[first]]]
    tables = {
        "resource": {"pinned": stays},
        "obstacle": {"resource": resources, "reason": reasons},
        "blocker": blocker,
    }
    attrs = {
        "verdict": verdict,
        "simulated": " ".join(notes).strip(),
        "parameters": json.dumps(asdict(brief)),
        "sampled": None,
    }
    return history.capture(tables, figures | planned.attrs | attrs)


def _starting_state(capture: xr.Dataset) -> xr.Dataset:
    require(capture, "capture")
    if capture.sizes["resource"] and not capture.sizes["heap"] and is_recorded(capture, "map"):
        raise InputError(
            "These requests have not been placed, so there is nothing to move",
            source=capture.attrs.get("source", ""),
            remedy="Place them with dx12lab.replay first.",
        )
    state = last_state(capture)
    require_map(state)
    return state


def _plan_as_library(
    state: xr.Dataset, spaces: list[Space], brief: _Brief, block_order: Sequence[int | str] | None
) -> _Planned:
    from dx12lab.defrag.library import run_library

    outcome = run_library(
        state, spaces, brief.strategy, brief.limits, brief.target_bytes, block_order
    )
    note = f"Moved by a model of D3D12MA 3.2's {brief.strategy.upper()} algorithm."
    if not outcome.has_history:
        note += " Approximate, since the order of its free lists is known only after a replay."
    elif outcome.has_open_ties:
        note += " Approximate, since blocks tie in free bytes and no block_order was given."
    is_exact = outcome.has_history and not outcome.has_open_ties
    return _Planned(outcome.plan, note, {"exact": int(is_exact)})


def _plan_release(state: xr.Dataset, spaces: list[Space], brief: _Brief) -> _Planned:
    if brief.strategy == "rebuild":
        copies = rebuild(spaces, brief.target_bytes)
    else:
        from dx12lab.defrag.compact import compact

        copies = compact(spaces, brief.target_bytes)
    plan = deal(list(zip(spaces, copies, strict=True)), state.sizes["heap"], brief.limits)
    return _Planned(plan, _OWN_PLAN)


def _plan_room(state: xr.Dataset, spaces: list[Space], brief: _Brief, size: int) -> _Planned:
    from dx12lab.defrag.compact import make_room

    for space in spaces:
        alignment = brief.room_alignment or int(power_dividing(size, DEFAULT_ALIGNMENT))
        if found := make_room(space, size, max(alignment, space.pool.min_alignment)):
            copies, heap, offset = found
            plan = deal([(space, copies)], state.sizes["heap"], brief.limits, release=False)
            place = {"room_heap": int(state["heap"][space.heaps[heap]]), "room_offset": offset}
            return _Planned(plan, _OWN_PLAN, place)
    return _Planned(Plan(state.sizes["heap"]), _OWN_PLAN, {"room_heap": -1, "room_offset": -1})


def _assess(
    state: xr.Dataset,
    history: History,
    spaces: list[Space],
    chosen: list[Space],
    planned: _Planned,
    brief: _Brief,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The headline figures, and the blocker table."""
    figures: dict[str, Any] = history.figures()
    reached = brief.target_bytes is not None and figures["released_bytes"] >= brief.target_bytes
    bound = byte_bound = figures["final_heap_bytes"]
    worked_on = {id(space) for space in chosen}
    rows = []
    for space in spaces:
        final = history.final_bytes(space.heaps)
        if is_the_drivers(state, space):
            if idle := final - int(space.live.sum()):
                rows.append((space.pool.name, "driver", idle))
            continue
        had_goal = reached or brief.room_for is not None or id(space) not in worked_on
        account = account_for(space, final, rebuilt=brief.strategy == "rebuild", had_goal=had_goal)
        bound -= final - account.lower_bound
        byte_bound -= final - account.byte_bound
        rows += [(space.pool.name, reason, size) for reason, size in account.idle.items()]
    pools, reasons, sizes = zip(*rows, strict=True) if rows else ((), (), ())
    if brief.room_for is not None:
        ended = "room" if planned.attrs["room_heap"] >= 0 else "no_room"
    elif reached:
        ended = "target"
    elif "limit" in reasons or (planned.plan.stopped_by_limit and "strategy" in reasons):
        ended = "limit"
    else:
        ended = "lower_bound" if bound == figures["final_heap_bytes"] else "settled"
    figures |= {"lower_bound_bytes": bound, "byte_bound_bytes": byte_bound, "ended": ended}
    return figures, {"pool": pools, "reason": reasons, "bytes": sizes, "event": history.events - 1}
