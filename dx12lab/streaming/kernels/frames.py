"""The streamer's policy: what happens in each frame, and in which order."""

import numpy as np
from numpy.typing import NDArray

from dx12lab._kernels import kernel
from dx12lab.model.run_schema import ENDINGS
from dx12lab.streaming.kernels import step
from dx12lab.streaming.kernels.demand import MIP_SHIFT, TILE_SHIFT, TOUCHED, read_reports
from dx12lab.streaming.kernels.machine import prefetch
from dx12lab.streaming.kernels.slots import (
    claim_slots,
    free_retired_slots,
    free_slots,
    unclaimed_slots,
)
from dx12lab.streaming.kernels.tiles import can_evict, evict, load, unwant, want
from dx12lab.streaming.layout import MAX_MIPS
from dx12lab.streaming.state import IDLE, WAITING, State

TIMEOUT, PRESSURE, DISPLACED = map(ENDINGS.index, ("timeout", "pressure", "displaced"))

# While the pool is too small, a tile that was wanted this recently gives way only to a coarser
# one. Otherwise feedback that flickers would swap equally useful tiles for ever.
GRACE_FRAMES = 8


@kernel()
def play(
    state: State, frames: NDArray[np.int64], min_mip: NDArray[np.uint8], reported: NDArray[np.bool_]
) -> int:
    """Run up to the last of `frames`; those between them pass with no report.

    Returns how many rows it finished. If not all, `state.stays` is full: enlarge it and call again
    with the rest. A report that is read twice changes nothing.
    """
    now = state.now[0]
    for row in range(len(frames)):
        while now.frame <= frames[row]:
            if now.frame == frames[row]:
                touched = state.scratch[: read_reports(state, min_mip[row], reported[row])]
                touched.sort()
                _update_wanted(state, touched)
            if now.issued + now.waiting > len(state.stays):
                return row
            _evict_expired(state)
            _make_room(state)
            free_retired_slots(state)
            _issue_loads(state)
            _land_loads(state)
            now.missing_since = _missing_since(state)
            state.history[now.frame] = now
            now.frame += 1
    return len(frames)


@step
def _update_wanted(state: State, touched: NDArray[np.int64]) -> None:
    """The keys are sorted, so in the idle list children come before their parents."""
    for index, key in enumerate(touched):
        # Tiles lie far apart in memory, so waiting for them would take most of the time.
        prefetch(state.tiles, _tile_of(touched[min(index + 16, len(touched) - 1)]))
        soon = state.tiles[_tile_of(touched[min(index + 8, len(touched) - 1)])]
        prefetch(state.tiles, soon.previous)
        prefetch(state.tiles, soon.next)
        number = _tile_of(key)
        tile = state.tiles[number]
        state.users[number] &= ~TOUCHED
        if state.users[number] and not tile.wanted:
            tile.mip, tile.texture = key >> MIP_SHIFT, key & ((1 << TILE_SHIFT) - 1)
            want(state, number)
        elif tile.wanted and not state.users[number]:
            unwant(state, number)
    for texture in state.textures:
        texture.peak_wanted = max(texture.peak_wanted, texture.wanted)


@step
def _tile_of(key: int) -> int:
    return (key & ((1 << MIP_SHIFT) - 1)) >> TILE_SHIFT


@step
def _evict_expired(state: State) -> None:
    unused_since = state.now[0].frame - state.rules[0].evict_after
    number = state.tiles[IDLE].next
    while number != IDLE and state.tiles[number].since <= unused_since:
        following = state.tiles[number].next
        if can_evict(state, state.tiles[number]):
            evict(state, number, TIMEOUT)
        number = following


@step
def _make_room(state: State) -> None:
    """Evict for the loads that can be issued by the time that the slots come free."""
    now, rules = state.now[0], state.rules[0]
    turns = state.allowance[now.frame : now.frame + rules.frames_in_flight + 1].sum()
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


@step
def _displace_finer(state: State, than: int) -> bool:
    """Evict the oldest tile of the finest mip in the pool, though it is wanted."""
    for mip in range(than):
        of_mip = state.mips[mip]
        if of_mip.held:
            while state.stays[of_mip.oldest_stay].mip != mip or (
                state.stays[of_mip.oldest_stay].stop >= 0
            ):
                of_mip.oldest_stay += 1
            number = state.stays[of_mip.oldest_stay].tile
            if not can_evict(state, state.tiles[number]):
                return False
            evict(state, number, DISPLACED)
            return True
    return False


@step
def _issue_loads(state: State) -> None:
    """Coarse mips first, so that no tile arrives before its parent; then the longest wait."""
    now, rules = state.now[0], state.rules[0]
    staged = now.issued
    if now.frame >= rules.staging_frames:
        staged -= state.history[now.frame - rules.staging_frames].issued
    allowed = min(now.waiting, state.allowance[now.frame], rules.staging_tiles - staged)
    count = min(allowed, free_slots(state))
    now.blocked = count < allowed
    claim_slots(state, count)
    mip = MAX_MIPS - 1
    for index in range(count):
        while not state.mips[mip].waiting:
            mip -= 1
        load(state, state.tiles[WAITING - mip].next, state.scratch[index])


@step
def _land_loads(state: State) -> None:
    now = state.now[0]
    due = now.frame - state.rules[0].latency
    now.pop_in = 0
    while now.landed < now.issued and state.stays[now.landed].requested <= due:
        tile = state.tiles[state.stays[now.landed].tile]
        now.landed += 1
        if tile.wanted:
            now.arriving -= 1
            now.pop_in += tile.since < now.frame


@step
def _missing_since(state: State) -> int:
    """When the longest wait that still lasts began; the next frame if no tile is missing."""
    now = state.now[0]
    since = now.frame + 1
    for mip in range(MAX_MIPS):
        if state.mips[mip].waiting:
            since = min(since, state.tiles[state.tiles[WAITING - mip].next].since)
    for stay in range(now.landed, now.issued):
        tile = state.tiles[state.stays[stay].tile]
        if tile.wanted:
            since = min(since, tile.since)
    return since
