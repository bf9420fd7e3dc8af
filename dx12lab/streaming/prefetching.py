"""Prefetches: tiles that are read into free slots, and mapped only once they are wanted.

No frame samples one before then, so a wanted tile can take its slot or its staging memory at once.
That is why the rest of the streamer counts both as free, and decides as it would without them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dx12lab._kernels import inline_kernel
from dx12lab.streaming.state import State
from dx12lab.streaming.tile_pool import claim_slots, free_slots, release_slot


@inline_kernel
def is_staged(state: State, prefetch: Any) -> bool:
    return prefetch.requested > state.now[0].frame - state.rules[0].staging_frames


@inline_kernel
def expire_prefetches(state: State, guesses: NDArray[np.int64]) -> None:
    """Drop those that have been neither guessed nor wanted for too long."""
    now = state.now[0]
    for number in guesses:
        if state.prefetch_of[number]:
            state.prefetches[state.prefetch_of[number] - 1].guessed = now.frame
    listed, now.listed = now.listed, 0
    for row in state.ahead[:listed]:
        prefetch = state.prefetches[row]
        if prefetch.stop >= 0:
            continue
        is_stale = now.frame - prefetch.guessed >= state.rules[0].keep_guesses
        if is_stale and not state.tiles[prefetch.tile].wanted:
            _drop(state, prefetch)
        else:
            state.ahead[now.listed] = row
            now.listed += 1


@inline_kernel
def give_way(state: State) -> int:
    """Drop the newest for the loads just issued. Returns the staging memory left, in tiles."""
    now = state.now[0]
    room = state.rules[0].staging_tiles - now.staged
    for row in state.ahead[: now.listed]:
        room -= state.prefetches[row].stop < 0 and is_staged(state, state.prefetches[row])
    for wanted in range(2):  # those whose tiles wait for their turn go last
        for index in range(now.listed - 1, -1, -1):
            prefetch = state.prefetches[state.ahead[index]]
            if prefetch.stop < 0 and state.tiles[prefetch.tile].wanted == wanted:
                staged = is_staged(state, prefetch)
                if now.ahead > free_slots(state) or (staged and room < 0):
                    _drop(state, prefetch)
                    room += staged
    return room


@inline_kernel
def issue_prefetches(state: State, guesses: NDArray[np.int64], reads: int) -> None:
    """In the order of the guesses, with the `reads` and the slots that wanted tiles have left."""
    now = state.now[0]
    first, slots = now.prefetched, free_slots(state) - now.ahead
    now.crowded = 0
    for number in guesses:
        tile = state.tiles[number]
        if tile.mapping or tile.wanted or state.prefetch_of[number]:
            continue
        if now.prefetched - first >= min(reads, slots):
            now.crowded = slots < reads
            break
        prefetch = state.prefetches[now.prefetched]
        prefetch.tile, prefetch.stop = number, -1
        prefetch.requested = prefetch.guessed = now.frame
        state.ahead[now.listed] = now.prefetched
        now.listed += 1
        now.ahead += 1
        now.prefetched += 1
        now.reloads += tile.seen
        state.prefetch_of[number], tile.seen = now.prefetched, True
    claim_slots(state, now.prefetched - first)
    for row in range(first, now.prefetched):
        state.prefetches[row].slot = state.scratch[row - first]


@inline_kernel
def _drop(state: State, prefetch: Any) -> None:
    prefetch.stop = state.now[0].frame
    state.prefetch_of[prefetch.tile] = 0
    state.now[0].ahead -= 1
    release_slot(state, prefetch.slot)
