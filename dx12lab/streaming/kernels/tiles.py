"""The life of a tile: wanted, loading, resident, idle, evicted."""

from typing import Any

from dx12lab.model.rows import Records
from dx12lab.streaming.kernels import step
from dx12lab.streaming.kernels.slots import retire_slot
from dx12lab.streaming.state import IDLE, WAITING, State


@step
def want(state: State, number: int) -> None:
    now, tile = state.now[0], state.tiles[number]
    tile.wanted, tile.since = True, now.frame
    if tile.stay:
        _unlink(state.tiles, number)
        now.arriving += tile.stay > now.landed
    else:
        _start_waiting(state, number)
    level, texture = state.levels[tile.texture, tile.mip], state.textures[tile.texture]
    if not level.wanted:
        now.whole_mip_tiles += level.columns * level.rows
    level.wanted += 1
    texture.wanted += 1
    now.wanted += 1
    texture.finest_mip = min(texture.finest_mip, tile.mip)


@step
def unwant(state: State, number: int) -> None:
    """A request that still waits is dropped; a load in flight cannot be recalled."""
    now, tile = state.now[0], state.tiles[number]
    tile.wanted, tile.since = False, now.frame
    if tile.stay:
        _append(state.tiles, IDLE, number)
        now.arriving -= tile.stay > now.landed
    else:
        _stop_waiting(state, number)
    level = state.levels[tile.texture, tile.mip]
    level.wanted -= 1
    state.textures[tile.texture].wanted -= 1
    now.wanted -= 1
    if not level.wanted:
        now.whole_mip_tiles -= level.columns * level.rows


@step
def load(state: State, number: int, slot: int) -> None:
    now, tile = state.now[0], state.tiles[number]
    _stop_waiting(state, number)
    stay = state.stays[now.issued]
    stay.tile, stay.texture, stay.mip, stay.slot = number, tile.texture, tile.mip, slot
    stay.wanted, stay.requested, stay.stop, stay.ending = tile.since, now.frame, -1, 0
    now.issued += 1
    now.arriving += 1
    now.reloads += tile.seen
    tile.stay, tile.seen = now.issued, True
    _count_held(state, number, 1)


@step
def can_evict(state: State, tile: Any) -> bool:
    """A tile must have been resident for a frame, and must outlive its children."""
    return tile.stay <= state.now[0].landed and not tile.children


@step
def evict(state: State, number: int, ending: int) -> None:
    now, tile = state.now[0], state.tiles[number]
    stay = state.stays[tile.stay - 1]
    stay.stop, stay.ending = now.frame, ending
    retire_slot(state, tile.stay - 1)
    tile.stay = 0
    _count_held(state, number, -1)
    if tile.wanted:
        tile.since = now.frame
        _start_waiting(state, number)
    else:
        _unlink(state.tiles, number)


@step
def _count_held(state: State, number: int, change: int) -> None:
    tile = state.tiles[number]
    state.mips[tile.mip].held += change
    level, above = state.levels[tile.texture, tile.mip], state.levels[tile.texture, tile.mip + 1]
    if above.columns:
        y, x = divmod(number - level.first, level.columns)
        x, y = min(x >> 1, above.columns - 1), min(y >> 1, above.rows - 1)
        state.tiles[above.first + y * above.columns + x].children += change


@step
def _start_waiting(state: State, number: int) -> None:
    mip = state.tiles[number].mip
    _append(state.tiles, WAITING - mip, number)
    state.mips[mip].waiting += 1
    state.now[0].waiting += 1


@step
def _stop_waiting(state: State, number: int) -> None:
    _unlink(state.tiles, number)
    state.mips[state.tiles[number].mip].waiting -= 1
    state.now[0].waiting -= 1


@step
def _append(tiles: Records, head: int, number: int) -> None:
    last = tiles[head].previous
    tiles[number].previous, tiles[number].next = last, head
    tiles[last].next = tiles[head].previous = number


@step
def _unlink(tiles: Records, number: int) -> None:
    tile = tiles[number]
    tiles[tile.previous].next, tiles[tile.next].previous = tile.next, tile.previous
