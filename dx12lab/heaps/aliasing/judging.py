"""Applying one of Direct3D's two models, or both, and finding what the record leaves open."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from dx12lab._progress import progress_bar
from dx12lab.d3d12.flags import TARGET_FLAGS, has_flag
from dx12lab.heaps.aliasing import state
from dx12lab.heaps.aliasing.overlaps import Overlaps
from dx12lab.heaps.aliasing.state import Cells, Verdicts
from dx12lab.heaps.aliasing.steps import DEFINE, DISCARD, READ, WRITE, Steps, access_is
from dx12lab.model.rows import Integers, Mask, column, is_recorded, take

_LEAST_STEPS = 1 << 12  # in a call of the kernel; between calls, it can be interrupted
_FOR_LACK_OF_A_USE = (state.UNINITIALISED, state.PARTLY_INITIALISED, state.UNDEFINED)


class Judgement(NamedTuple):
    """A value for each step, but for `piece_of`, which has one for each placement."""

    verdicts: Verdicts
    piece_of: Integers
    #: The faults that only the simple model finds, where both were applied.
    simple_only: Verdicts
    #: A fault or not, by which tiles it touched; or by what the record leaves open of its resource.
    tiles_decide: Mask
    gaps_decide: Mask
    #: A fault, unless a write or an initialisation was not seen.
    unseen_decide: Mask


def judge_steps(capture: xr.Dataset, overlaps: Overlaps, steps: Steps, model: str) -> Judgement:
    nothing, never = _all_sound(len(steps.event)), np.zeros(len(steps.event), bool)
    if not len(steps.event):
        return Judgement(nothing, np.full(len(overlaps.user), -1), nothing, never, never, never)
    rules = _Rules(capture, overlaps, steps, spare_streamed=model == "both")
    verdicts = simple = nothing if model == "advanced" else rules.apply(advanced=False)
    # The simple model is the stricter, except that it takes undefined data for inherited if it came
    # by way of a buffer that was activated and never used. That needs shared memory.
    is_settled = model == "simple" if simple.faulty.any() else (overlaps.group < 0).all()
    if model == "advanced" or not is_settled:
        advanced = rules.apply(advanced=True)
        verdicts = simple if model == "simple" and not advanced.faulty.any() else advanced
    tiles_decide, gaps_decide, simple_only = rules.tiles_decide(verdicts), never, nothing
    unseen_decide = rules.unseen_decide
    # Once there is a hazard, what else might be one changes nothing.
    if not (verdicts.faulty & ~tiles_decide).any() and _has_open_facts(capture, steps):
        worst = rules.apply(advanced=model != "simple", worst=True)
        gaps_decide = worst.faulty & ~verdicts.faulty & ~rules.tiles_decide(worst)
    if model == "both":
        verdicts.kind[tiles_decide] = state.SOUND
        verdicts = _forbidden_by_both(steps, simple, verdicts)
        # What the simple model says of the parties to a fault may only follow from that fault.
        faults = np.flatnonzero(verdicts.faulty)
        parties = np.append(steps.user[faults], take(steps.user, verdicts.cause[faults]))
        apart = ~np.isin(steps.user, parties) & ~(rules.streamed[steps.user] & tiles_decide.any())
        simple_only = simple._replace(kind=np.where(apart, simple.kind, state.SOUND))
    return Judgement(
        verdicts, rules.piece_of, simple_only, tiles_decide, gaps_decide, unseen_decide
    )


def _forbidden_by_both(steps: Steps, simple: Verdicts, advanced: Verdicts) -> Verdicts:
    """The advanced model's faults, in the simple model's words where those say more.

    The simple model is a way of keeping the advanced one's rules, so it objects to whatever that
    one does, though perhaps at an earlier step: the two cannot be compared step by step.
    """
    user, cause = steps.user, advanced.cause
    lost = simple.kind == state.LOST
    same_rival = take(user, simple.cause) == take(user, cause)
    renamed = advanced.faulty & lost & (same_rival | (advanced.kind == state.INACTIVE))
    # A's late use, between B's barrier and B's first use, is A's fault and not B's.
    follows = (advanced.kind == state.MISSING_BARRIER) & ~simple.faulty
    late_use = follows & take(lost, cause, False)
    renamed[cause[late_use]] = True
    both = Verdicts(*(np.where(renamed, *pair) for pair in zip(simple, advanced, strict=True)))
    both.kind[late_use | (follows & take(advanced.faulty, cause, False))] = state.SOUND
    both.kind[(simple.kind == state.UNBARRIERED) & ~both.faulty] = state.UNBARRIERED
    return both


class _Rules:
    def __init__(
        self, capture: xr.Dataset, overlaps: Overlaps, steps: Steps, *, spare_streamed: bool
    ) -> None:
        self._capture, self._overlaps, self._steps = capture, overlaps, steps
        self._call = state.call_numbers(capture)[steps.event]
        self._pieces, self.piece_of = state.new_pieces(capture, overlaps)
        self.streamed = streamed_users(capture, steps) & spare_streamed
        mixed = np.isin(overlaps.group, overlaps.group[~self.streamed[overlaps.user]])
        self._among_streamed = self.piece_of[~mixed & (overlaps.group >= 0)]
        #: As the rules were last applied.
        self.unseen_decide = np.zeros(len(steps.event), bool)

    def apply(self, *, advanced: bool, worst: bool = False) -> Verdicts:
        from dx12lab.heaps.aliasing.rule_kernels import judge
        from dx12lab.heaps.rectangle_kernels import bit_tree

        steps, count = self._steps, len(self._steps.event)
        if worst:
            partly = partly_initialises(self._capture, steps)
            steps = steps._replace(action=np.where(partly, WRITE, steps.action))
        users = state.new_users(self._capture, self._overlaps, worst=worst)
        parts = state.new_parts(self._capture, self._overlaps, steps, users, worst=worst)
        bounds, end = self._pieces.bounds, int(self._pieces.last.max(initial=0))
        pieces = self._pieces._replace(live_stop=bounds.copy(), due=bounds.copy())
        cells = Cells(bit_tree(end), np.arange(end + 1) == end, *np.full((2, end + 1), -1))
        verdicts = _all_sound(count)
        facts = (steps, self._call, users, parts, pieces, cells)
        with progress_bar("Judging uses", count, "use") as progress:
            rows = slice(0, 0)
            while (begin := rows.stop) < count:
                rows = slice(begin, min(begin + max(_LEAST_STEPS, begin // 8), count))
                judge(begin, rows.stop, advanced, *facts, verdicts)
                unsure = self.tiles_decide(verdicts, rows)
                faulty = (verdicts.kind[rows] > state.UNBARRIERED) & ~unsure
                users.at_fault[steps.user[rows][faulty]] = True
                if advanced and unsure.any():
                    # No more can be learnt where only streamed textures meet.
                    pieces.stop[self._among_streamed] = 0
                    self._among_streamed = self._among_streamed[:0]
                progress.update(rows.stop - begin)
        verdicts.kind[users.waiting[users.waiting >= 0]] = state.PARTLY_INITIALISED
        if not is_recorded(self._capture, "uses"):
            self.unseen_decide = np.isin(verdicts.kind, _FOR_LACK_OF_A_USE)
            verdicts.kind[self.unseen_decide] = state.SOUND
        if not (worst or is_recorded(self._capture, "before")):  # a twin may have written it then
            never_written = (verdicts.kind == state.UNDEFINED) & (verdicts.cause < 0)
            verdicts.kind[never_written & (users.lineage[steps.user] > 0)] = state.SOUND
        return verdicts

    def tiles_decide(self, verdicts: Verdicts, rows: slice = slice(None)) -> Mask:
        """The conflicts between streamed textures, whose uses may have missed the shared tiles."""
        kind, cause, user = verdicts.kind[rows], verdicts.cause[rows], self._steps.user
        conflict = (kind == state.MISSING_BARRIER) | (kind == state.UNDEFINED)
        return conflict & self.streamed[user[rows]] & ((cause < 0) | self.streamed[user[cause]])


def _all_sound(count: int) -> Verdicts:
    return Verdicts(np.full(count, state.SOUND), *np.full((3, count), -1))


def streamed_users(capture: xr.Dataset, steps: Steps) -> Mask:
    """The users that are reserved, no targets, and only read or copied to a part at a time."""
    streamed = column(capture, "resource_reserved")
    streamed = streamed & ~has_flag(column(capture, "resource_flags"), TARGET_FLAGS)
    streamed = np.concatenate([np.zeros(capture.sizes["placement"], bool), streamed, [False]])
    partial = take(column(capture, "access_kind") == "write", steps.access, False)
    upload = take(access_is(capture, "copy"), steps.access, False)
    upload &= partial | (steps.subresource >= 0)
    streamed[steps.user[(steps.action > READ) & (steps.action <= DISCARD) & ~upload]] = False
    return streamed


def partly_initialises(capture: xr.Dataset, steps: Steps) -> Mask:
    """The clears and copies of some of a reserved target's tiles, which may miss those it uses."""
    is_target = has_flag(column(capture, "resource_flags"), TARGET_FLAGS)
    at = np.flatnonzero((steps.action == DEFINE) & take(is_target, steps.resource, False))
    partly = np.zeros(len(steps.action), bool)
    partly[at] = column(capture, "access_kind")[steps.access[at]] != "initialise"
    return partly


def _has_open_facts(capture: xr.Dataset, steps: Steps) -> bool:
    if not is_recorded(capture, "before"):
        return True
    is_buffer = column(capture, "resource_kind") == "buffer"
    is_open = ((column(capture, "resource_flags") < 0) & ~is_buffer) | state.kind_is_open(capture)
    is_open = take(is_open, steps.resource, False) | (steps.subresource >= 0)
    return bool(is_open.any() or partly_initialises(capture, steps).any())
