"""The tile pool: the life of a tile (wanted, loading, resident, idle, evicted), and its slot.

Slots lie in heaps that exist only while one of their slots is taken.
"""

from typing import Any

from dx12lab._kernels import inline_kernel
from dx12lab.model.rows import Records
from dx12lab.streaming.state import IDLE, WAITING, State


@inline_kernel
def want(state: State, number: int) -> None:
    now, tile = state.now[0], state.tiles[number]
    tile.wanted, tile.since = True, now.frame
    if tile.mapping:
        _unlink(state.tiles, number)
    else:
        _start_waiting(state, number)
    level, texture = state.levels[tile.texture, tile.mip], state.textures[tile.texture]
    if not level.wanted:
        now.whole_mip_tiles += level.columns * level.rows
    level.wanted += 1
    texture.wanted += 1
    now.wanted += 1
    now.newly_wanted += 1


@inline_kernel
def unwant(state: State, number: int) -> None:
    """A request that still waits is dropped; a load in flight cannot be recalled."""
    now, tile = state.now[0], state.tiles[number]
    tile.wanted, tile.since = False, now.frame
    if tile.mapping:
        _append(state.tiles, IDLE, number)
    else:
        _stop_waiting(state, number)
    level = state.levels[tile.texture, tile.mip]
    level.wanted -= 1
    state.textures[tile.texture].wanted -= 1
    now.wanted -= 1
    if not level.wanted:
        now.whole_mip_tiles -= level.columns * level.rows


@inline_kernel
def load(state: State, number: int) -> None:
    """Unless the tile was prefetched, the caller must give its mapping a slot."""
    now, tile = state.now[0], state.tiles[number]
    _stop_waiting(state, number)
    mapping = state.mappings[now.issued]
    mapping.tile, mapping.texture, mapping.mip = number, tile.texture, tile.mip
    mapping.wanted, mapping.requested, mapping.stop, mapping.ending = tile.since, now.frame, -1, 0
    mapping.start = now.frame + state.rules[0].latency
    mapping.prefetch = state.prefetch_of[number] if now.ahead else 0
    if mapping.prefetch:
        _use_prefetch(state, mapping)
    else:
        now.reloads += tile.seen
    now.issued += 1
    tile.mapping, tile.seen = now.issued, True
    _count_held(state, number, 1)


@inline_kernel
def _use_prefetch(state: State, mapping: Any) -> None:
    """The tile is usable as soon as it has been read and its parent is usable."""
    now, prefetch = state.now[0], state.prefetches[mapping.prefetch - 1]
    prefetch.stop, mapping.slot = now.frame, prefetch.slot
    state.prefetch_of[mapping.tile] = 0
    now.ahead -= 1
    now.hits += 1
    mapping.start = max(now.frame, prefetch.requested + state.rules[0].latency)
    parent = parent_of(state, mapping.tile)
    if parent >= 0:
        mapping.start = max(mapping.start, state.mappings[state.tiles[parent].mapping - 1].start)


@inline_kernel
def can_evict(state: State, tile: Any) -> bool:
    """A tile stays over `latency` frames from its turn to load, and outlives its children."""
    return tile.mapping <= state.now[0].landed and not tile.children


@inline_kernel
def evict(state: State, number: int, ending: int) -> None:
    now, tile = state.now[0], state.tiles[number]
    mapping = state.mappings[tile.mapping - 1]
    mapping.stop, mapping.ending = now.frame, ending
    _retire_slot(state, tile.mapping - 1)
    tile.mapping = 0
    _count_held(state, number, -1)
    if tile.wanted:
        tile.since = now.frame
        _start_waiting(state, number)
    else:
        _unlink(state.tiles, number)


@inline_kernel
def _count_held(state: State, number: int, change: int) -> None:
    tile = state.tiles[number]
    state.mips[tile.mip].held += change
    _count_whole_mip(state, state.levels[tile.texture, tile.mip], change)
    parent = parent_of(state, number)
    if parent >= 0:
        state.tiles[parent].children += change


@inline_kernel
def parent_of(state: State, number: int) -> int:
    """Of a tile that has been wanted; -1 if that is the tail."""
    tile = state.tiles[number]
    level, above = state.levels[tile.texture, tile.mip], state.levels[tile.texture, tile.mip + 1]
    if not above.columns:
        return -1
    y, x = divmod(number - level.first, level.columns)
    x, y = min(x >> 1, above.columns - 1), min(y >> 1, above.rows - 1)
    return above.first + y * above.columns + x


@inline_kernel
def _count_whole_mip(state: State, level: Any, change: int) -> None:
    """For comparison, a mip that is loaded with its first tile and evicted with its last."""
    now, size = state.now[0], level.columns * level.rows
    if not level.held and level.emptied == now.frame:  # it is refilled at once, so it never left
        now.whole_mips_evicted -= size
    elif not level.held:
        now.whole_mips_loaded += size
    level.held += change
    if not level.held:
        now.whole_mips_evicted += size
        level.emptied = now.frame


@inline_kernel
def _start_waiting(state: State, number: int) -> None:
    mip = state.tiles[number].mip
    _append(state.tiles, WAITING - mip, number)
    state.mips[mip].waiting += 1
    state.now[0].waiting += 1


@inline_kernel
def _stop_waiting(state: State, number: int) -> None:
    _unlink(state.tiles, number)
    state.mips[state.tiles[number].mip].waiting -= 1
    state.now[0].waiting -= 1


@inline_kernel
def _append(tiles: Records, head: int, number: int) -> None:
    last = tiles[head].previous
    tiles[number].previous, tiles[number].next = last, head
    tiles[last].next = tiles[head].previous = number


@inline_kernel
def _unlink(tiles: Records, number: int) -> None:
    tile = tiles[number]
    tiles[tile.previous].next, tiles[tile.next].previous = tile.next, tile.previous


@inline_kernel
def unclaimed_slots(state: State) -> int:
    """Slots that are free, or will be once the frames in flight have finished."""
    now = state.now[0]
    return state.rules[0].capacity - (now.issued - now.evicted)


@inline_kernel
def free_slots(state: State) -> int:
    now = state.now[0]
    return state.rules[0].capacity - (now.issued - now.freed)


@inline_kernel
def _retire_slot(state: State, mapping: int) -> None:
    now = state.now[0]
    state.retiring[now.evicted % len(state.retiring)] = mapping
    now.evicted += 1


@inline_kernel
def free_retired_slots(state: State) -> None:
    """Free the slots that no frame in flight can still sample."""
    now, rules = state.now[0], state.rules[0]
    while now.freed < now.evicted:
        mapping = state.mappings[state.retiring[now.freed % len(state.retiring)]]
        if now.frame < mapping.stop + rules.frames_in_flight:
            break
        now.freed += 1
        release_slot(state, mapping.slot)


@inline_kernel
def release_slot(state: State, slot: int) -> None:
    heap = slot // state.rules[0].tiles_per_heap
    state.taken[slot] = False
    state.heap_use[heap] -= 1
    if not state.heap_use[heap]:
        state.now[0].heap_slots -= _heap_size(state, heap)


@inline_kernel
def claim_slots(state: State, count: int) -> None:
    """Take `count` free slots into `state.scratch`: the lowest of existing heaps, then new ones."""
    now, claimed = state.now[0], 0
    for heap in range(now.heaps_ever):
        if state.heap_use[heap]:
            claimed = _fill_heap(state, heap, claimed, count)
    heap = 0
    while claimed < count:
        if not state.heap_use[heap]:
            claimed = _fill_heap(state, heap, claimed, count)
            now.heap_slots += _heap_size(state, heap)
            now.heaps_ever = max(now.heaps_ever, heap + 1)
        heap += 1


@inline_kernel
def _fill_heap(state: State, heap: int, claimed: int, count: int) -> int:
    more = min(count - claimed, _heap_size(state, heap) - state.heap_use[heap])
    slot = heap * state.rules[0].tiles_per_heap
    for index in range(claimed, claimed + more):
        while state.taken[slot]:
            slot += 1
        state.taken[slot] = True
        state.scratch[index] = slot
    state.heap_use[heap] += more
    return claimed + more


@inline_kernel
def _heap_size(state: State, heap: int) -> int:
    """The last heap is smaller where the pool is not a whole number of them."""
    rules = state.rules[0]
    return min(rules.tiles_per_heap, rules.slots - heap * rules.tiles_per_heap)
