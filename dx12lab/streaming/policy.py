"""The streamer's policy: what happens in each frame, and in which order."""

import numpy as np
from numpy.typing import NDArray

from dx12lab._kernels import allocating_kernel, inline_kernel
from dx12lab.model.run_schema import ENDINGS
from dx12lab.streaming.demand import MIP_SHIFT, TILE_SHIFT, TOUCHED, read_reports
from dx12lab.streaming.layout import MAX_MIPS
from dx12lab.streaming.prefetching import expire_prefetches, give_way, is_staged, issue_prefetches
from dx12lab.streaming.state import IDLE, WAITING, State
from dx12lab.streaming.tile_pool import (
    can_evict,
    claim_slots,
    evict,
    free_retired_slots,
    free_slots,
    load,
    parent_of,
    unclaimed_slots,
    unwant,
    want,
)

TIMEOUT, PRESSURE, DISPLACED = map(ENDINGS.index, ("timeout", "pressure", "displaced"))

# While the pool is too small, a tile that was wanted this recently gives way only to a coarser
# one. Otherwise feedback that flickers would swap equally useful tiles for ever.
GRACE_FRAMES = 8


@allocating_kernel
def play(
    state: State,
    frames: NDArray[np.int64],
    min_mip: NDArray[np.uint8],
    reported: NDArray[np.bool_],
    guesses: NDArray[np.int64],
) -> int:
    """Run up to the last of `frames`; those between them pass with no report.

    `guesses` are tiles to prefetch. Returns how many rows it finished. If not all, the state
    needs more rows: enlarge it and call again with the rest. A report that is read twice changes
    nothing.
    """
    now = state.now[0]
    for row in range(len(frames)):
        while now.frame <= frames[row]:
            if now.frame == frames[row]:
                touched = state.scratch[: read_reports(state, min_mip[row], reported[row])]
                touched.sort()
                _update_wanted(state, touched)
            is_full = now.prefetched + len(guesses) > len(state.prefetches)
            if is_full or now.issued + now.waiting > len(state.mappings):
                return row
            now.cut, now.newly_wanted = 2 * now.newly_wanted > now.wanted, 0
            _evict_expired(state)
            _make_room(state)
            free_retired_slots(state)
            expire_prefetches(state, guesses)
            first = now.issued
            reads = _issue_loads(state)
            reads = min(reads, give_way(state))
            _assign_slots(state, first)
            issue_prefetches(state, guesses, reads)
            _land_loads(state)
            state.history[now.frame] = now
            now.frame += 1
    return len(frames)


@inline_kernel
def _update_wanted(state: State, touched: NDArray[np.int64]) -> None:
    """The keys are sorted, so in the idle list children come before their parents."""
    for key in touched:
        number = (key & ((1 << MIP_SHIFT) - 1)) >> TILE_SHIFT
        tile = state.tiles[number]
        state.users[number] &= ~TOUCHED
        if state.users[number] and not tile.wanted:
            tile.mip, tile.texture = key >> MIP_SHIFT, key & ((1 << TILE_SHIFT) - 1)
            want(state, number)
        elif tile.wanted and not state.users[number]:
            unwant(state, number)
    for texture in state.textures:
        texture.peak_wanted = max(texture.peak_wanted, texture.wanted)


@inline_kernel
def _evict_expired(state: State) -> None:
    unused_since = state.now[0].frame - state.rules[0].evict_after
    number = state.tiles[IDLE].next
    while number != IDLE and state.tiles[number].since <= unused_since:
        following = state.tiles[number].next
        if can_evict(state, state.tiles[number]):
            evict(state, number, TIMEOUT)
        number = following


@inline_kernel
def _make_room(state: State) -> None:
    """Evict for the loads that can be issued by the time that the slots come free."""
    now, rules = state.now[0], state.rules[0]
    turns = int(state.allowance[now.frame : now.frame + rules.frames_in_flight + 1].sum())
    too_small = now.wanted > rules.capacity
    protected_since = now.frame - GRACE_FRAMES if too_small else now.frame
    number, loads = state.tiles[IDLE].next, 0
    for mip in range(MAX_MIPS - 1, -1, -1):
        loads = min(loads + state.mips[mip].waiting, turns)
        while unclaimed_slots(state) < loads and number != IDLE:
            tile, following = state.tiles[number], state.tiles[number].next
            if can_evict(state, tile) and (tile.since <= protected_since or tile.mip < mip):
                evict(state, number, PRESSURE)
            number = following
        while unclaimed_slots(state) < loads:
            if not (too_small and _displace_finer(state, mip)):
                return


@inline_kernel
def _displace_finer(state: State, than: int) -> bool:
    """Evict the oldest tile of the finest mip in the pool, though it is wanted."""
    for mip in range(than):
        of_mip = state.mips[mip]
        if of_mip.held:
            while state.mappings[of_mip.oldest_mapping].mip != mip or (
                state.mappings[of_mip.oldest_mapping].stop >= 0
            ):
                of_mip.oldest_mapping += 1
            number = state.mappings[of_mip.oldest_mapping].tile
            if not can_evict(state, state.tiles[number]):
                return False
            evict(state, number, DISPLACED)
            return True
    return False


@inline_kernel
def _issue_loads(state: State) -> int:
    """Coarse mips first, so that no tile arrives before its parent; then the longest wait.

    A prefetched tile needs no read. It passes those that wait for one, if all will find a slot.
    Returns how many more reads the frame allows.
    """
    now, rules = state.now[0], state.rules[0]
    if now.frame >= rules.staging_frames:
        now.staged -= state.staged[now.frame - rules.staging_frames]
    reads, may_pass = state.allowance[now.frame], now.waiting <= free_slots(state)
    now.blocked, is_passing = 0, False
    for mip in range(MAX_MIPS - 1, -1, -1):
        following = state.tiles[WAITING - mip].next
        while following >= 0:
            number, following = following, state.tiles[following].next
            row = state.prefetch_of[number] if now.ahead else 0
            stages = not row or is_staged(state, state.prefetches[row - 1])
            if not (row or reads) or (stages and now.staged >= rules.staging_tiles):
                if not (may_pass and now.ahead):
                    return 0
                is_passing = True
            elif not free_slots(state):
                now.blocked = 1
                return reads
            elif not is_passing or _has_parent(state, number):
                reads -= not row
                now.staged += stages
                state.staged[state.prefetches[row - 1].requested if row else now.frame] += stages
                load(state, number)
    return reads


@inline_kernel
def _has_parent(state: State, number: int) -> bool:
    parent = parent_of(state, number)
    return parent < 0 or state.tiles[parent].mapping > 0


@inline_kernel
def _assign_slots(state: State, first: int) -> None:
    """To the loads from this row on, but for those that have the slot of a prefetch."""
    rows, count = state.mappings[first : state.now[0].issued], 0
    for mapping in rows:
        count += not mapping.prefetch
    claim_slots(state, count)
    count = 0
    for mapping in rows:
        if not mapping.prefetch:
            mapping.slot = state.scratch[count]
            count += 1


@inline_kernel
def _land_loads(state: State) -> None:
    """Count what pops in and what is on its way, and find when the longest wait began."""
    now = state.now[0]
    now.pop_in = now.pop_in_between_cuts = now.arriving = 0
    now.missing_since = now.frame + 1
    for mip in range(MAX_MIPS):
        if state.mips[mip].waiting:
            oldest = state.tiles[state.tiles[WAITING - mip].next]
            now.missing_since = min(now.missing_since, oldest.since)
    for mapping in state.mappings[now.landed : now.issued]:
        tile = state.tiles[mapping.tile]
        now.landed += mapping.requested + state.rules[0].latency <= now.frame
        if tile.wanted and mapping.start > now.frame:
            now.arriving += 1
            now.missing_since = min(now.missing_since, tile.since)
        elif tile.wanted and mapping.start == now.frame and tile.since < now.frame:
            now.pop_in += 1
            now.pop_in_between_cuts += not state.history[tile.since].cut
