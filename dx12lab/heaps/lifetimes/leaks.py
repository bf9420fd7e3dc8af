"""Which growth from checkpoint to checkpoint is a leak, and which placements it is made of.

A group of placements leaks if what it never releases piles up steadily or, failing that, if its
bytes grow steadily although it releases some. `is_steady` says what steadily means.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab.capture.matching import joint
from dx12lab.model.rows import (
    Integers,
    Mask,
    column,
    distinct,
    is_recorded,
    positions,
    running_total,
    sum_by,
)

_PATTERN = 3  # what happens in this many cycles is a pattern; in fewer, it may be first uses
_LONG_RUN = 10  # cycles, of which a bare pattern is too few
_FEW = 4  # one part in this many is little: of a rise, or of the owners
_SHRINKS = 0.75  # a rise of this share of an earlier one is smaller
_ONE_OFF = 10  # a cycle that keeps this many times the usual holds a one-off load
_LUCK = 0.001  # what is less likely than this is not chance


class Placements(NamedTuple):
    """Cycle c ends at checkpoint c, so a placement is live at checkpoints `born` to `died` - 1."""

    resource: Integers  # a position in the Capture
    owner: Integers
    name: Any
    size: Integers
    born: Integers
    died: Integers
    made: Integers  # the cycle in which its resource was made, which a move does not change
    released: Mask  # by the last checkpoint, and not just moved

    def select(self, rows: Any) -> "Placements":
        return Placements(*(values[rows] for values in self))


class Leak(NamedTuple):
    owner: int  # -1 for the total of the owners that do not leak by themselves
    bytes: int
    rows: Integers  # the placements that stayed


class Segment(NamedTuple):
    name: str
    kind: str
    #: Which of the Capture's heaps, and which owners, are in it.
    heaps: Mask
    owners: Mask
    #: Bytes at each event.
    placed: Integers
    idle: Integers
    #: What `judge_segment` finds. `leaked_bytes` has the abandoned heaps in it, and may be unknown.
    leaks: tuple[Leak, ...] = ()
    abandoned_bytes: int = 0
    leaked_bytes: int = -1

    def growth(self, events: Integers) -> int:
        """Of its placed bytes, from the first of these events, which may be -1, to the last."""
        return int(self.placed[events[-1]] - (self.placed[events[0]] if events[0] >= 0 else 0))


def placements_by_cycle(capture: xr.Dataset, checkpoints: Integers, owner: Integers) -> Placements:
    """Those that are live at a checkpoint. `owner` is that of each of the Capture's."""
    born, died = _cycles_of(capture, "placement", checkpoints)
    if "placement_adopted" in capture:  # until then, a resource on the move counts at its source
        born = np.maximum(born, np.searchsorted(checkpoints, column(capture, "placement_adopted")))
    rows = np.flatnonzero(born < died)
    born, died, size = born[rows], died[rows], column(capture, "placement_size")[rows]
    resource = positions(capture, "resource", column(capture, "placement_resource")[rows])
    made, gone = _cycles_of(capture, "resource", checkpoints, resource)
    is_tiles = column(capture, "resource_reserved")[resource]  # each mapping has a life of its own
    made, gone = np.where(is_tiles, born, made), np.where(is_tiles, died, np.maximum(gone, died))
    name = column(capture, "resource_name")[resource]
    return Placements(resource, owner[rows], name, size, born, died, made, gone < len(checkpoints))


def judge_segment(
    capture: xr.Dataset, segment: Segment, checkpoints: Integers, placements: Placements
) -> Segment:
    """The segment with what leaks in it."""
    placed, abandoned = segment.placed[checkpoints], 0
    leaks = _find_leaks(placements, segment.owners[placements.owner], len(checkpoints) - 1)
    if not is_recorded(capture, "map") and is_steady(placed):
        leaks = [Leak(-1, segment.growth(checkpoints), np.zeros(0, np.int64))]
    if is_steady(segment.idle[checkpoints]):
        abandoned = _abandoned_bytes(capture, checkpoints, segment.heaps)
    leaked = sum(leak.bytes for leak in leaks) + abandoned
    # Growth in every cycle that is not shown to be a leak is no all-clear, unless it dies away.
    still_rises = (np.diff(placed) > 0).all() and (len(placed) <= _PATTERN + 1 or is_steady(placed))
    leaked = -1 if still_rises and not leaked else leaked
    return segment._replace(leaks=tuple(leaks), abandoned_bytes=abandoned, leaked_bytes=leaked)


def _find_leaks(placements: Placements, chosen: Mask, cycles: int) -> list[Leak]:
    """Among the chosen, the owners that leak, the most first, and then the total of the others."""
    leaks, rest = [], chosen.copy()
    for rows in _growing_owners(placements, chosen):
        size, stayed = _judge(placements.select(rows), cycles)
        if size:
            leaks.append(Leak(int(placements.owner[rows[0]]), size, rows[stayed]))
            rest[rows] = False
    leaks.sort(key=lambda leak: -leak.bytes)
    for rows in _totals(placements, rest):
        size, stayed = _judge(placements.select(rows), cycles)
        if size:
            return [*leaks, Leak(-1, size, rows[stayed])]
    return leaks


def _abandoned_bytes(capture: xr.Dataset, checkpoints: Integers, heaps: Mask) -> int:
    """Of these heaps, those that pile up: each cycle leaves some, which no later one uses."""
    cycles, size = len(checkpoints) - 1, column(capture, "heap_size")
    born, died = _cycles_of(capture, "heap", checkpoints)
    placed, emptied = _cycles_of(capture, "placement", checkpoints)
    heap = positions(capture, "heap", column(capture, "placement_heap"))
    last_use = np.zeros(len(born), np.int64)
    np.maximum.at(last_use, heap[placed <= cycles], emptied[placed <= cycles])
    left = heaps & (born > 0) & (born <= cycles) & (died > cycles) & (last_use <= born)
    kept = np.cumsum(sum_by(born[left], size[left], cycles + 1))
    return int(kept[-1]) if is_steady(kept) else 0


def is_steady(held: Integers) -> bool:
    """Whether the bytes at each checkpoint rise again and again, and have not levelled off."""
    floor = np.minimum.accumulate(held[::-1])[::-1]  # what is never given back
    cycles, rises = len(held) - 1, np.flatnonzero(np.diff(floor))
    if len(rises) < 2 or held[-1] <= held[0]:
        return False
    gains, noise = np.diff(floor)[rises], int((held - floor).max())
    before, *between, after = np.diff(rises, prepend=-1, append=cycles) - 1  # cycles with no rise
    if len(rises) < _PATTERN:
        is_regular = before <= 1 and after <= between[0] <= 1
        return bool(is_regular and not noise and _FEW * gains.min() > gains.max())
    has_stopped = after > max(*between, 1)
    is_rare = len(rises) == _PATTERN and cycles >= _LONG_RUN
    wavers = noise and _wavers(held, gains, noise)
    return not (has_stopped or is_rare or _dies_away(gains) or wavers)


def _dies_away(gains: Integers) -> bool:
    """Whether rises shrink to little, and are still shrinking, as those of a cache that fills."""
    third = len(gains) // 3
    ratios = gains[third:] / gains[:-third]
    return bool(
        ratios.max() <= 1 and ratios[-2:].max() <= _SHRINKS and _FEW * gains[-1] <= gains[0]
    )


def _wavers(held: Integers, gains: Integers, noise: int) -> bool:
    """Whether bytes that go up and down only vary about a level.

    To be growth, they gain twice the noise, and in the last third of the cycles both their least
    and their most rise at half the usual rate.
    """
    gained, third = gains.sum() - gains.max(), max(2, len(held) // 3)  # less any one-off load
    late, earlier = held[-third:], held[-2 * third : -third]
    lately = min(late.min() - earlier.min(), late.max() - earlier.max())
    return bool(gained <= 2 * noise or 2 * lately / third < gained / (len(held) - 2))


def _cycles_of(
    capture: xr.Dataset, table: str, checkpoints: Integers, rows: Any = slice(None)
) -> Iterator[Integers]:
    """The cycle in which each row starts, and that in which it stops."""
    for end in ("start", "stop"):
        yield np.searchsorted(checkpoints, column(capture, f"{table}_{end}")[rows])


def _growing_owners(placements: Placements, chosen: Mask) -> list[Integers]:
    """The chosen rows of each owner that gained something in two cycles or more."""
    owner = placements.owner
    rows = np.flatnonzero(chosen & (_cycles_with(owner, placements.born) > 1))
    rows = rows[np.argsort(owner[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(owner[rows])) + 1) if len(rows) else []


def _totals(placements: Placements, chosen: Mask) -> Iterator[Integers]:
    """The chosen rows; and the same without the owners that release anything, if they are few."""
    yield np.flatnonzero(chosen)
    owner = placements.owner
    caches = np.unique(owner[chosen & placements.released])
    if 0 < _FEW * len(caches) <= len(np.unique(owner[chosen & (placements.born > 0)])):
        yield np.flatnonzero(chosen & ~np.isin(owner, caches))


def _judge(group: Placements, cycles: int) -> tuple[int, Mask]:
    """The bytes that a group leaks, and which of its placements they are."""
    leaked = _never_released(group, cycles)
    often, stayed = max(_PATTERN, cycles // 2), np.unique(group.made[~group.released])
    if not leaked.any() and group.released.any() and len(stayed) >= often:
        # One late release would hide the rest, so try the names that recur and are never released.
        stem = _stems(group.name)
        recurs = _cycles_with(stem, group.made) >= often
        rows = recurs & ~np.isin(stem, stem[group.released])
        leaked[rows] = _never_released(group.select(rows), cycles)
    return (int(group.size[leaked].sum()), leaked) if leaked.any() else _net_growth(group, cycles)


def _never_released(group: Placements, cycles: int) -> Mask:
    """What piles up steadily, and has outlived all that the group ever released.

    That is no part of a cache that comes and goes. What is too young to tell, or came with a
    one-off load, is counted if it has the name or the size of the rest.
    """
    stayed = (group.died > cycles) & (group.made > 0)
    longest = int((group.died - group.made)[group.released].max(initial=0))
    proven = cycles - longest
    overdue = stayed & (group.made <= proven)
    kept = sum_by(group.made[overdue], group.size[overdue], proven + 1)
    if not is_steady(np.cumsum(kept)) or _may_be_luck(group, cycles, longest, overdue):
        return np.zeros(len(stayed), bool)
    most = _ONE_OFF * np.median(kept[kept > 0])
    leaked = overdue & (kept[group.made.clip(max=proven)] <= most)
    if (doubtful := stayed & ~leaked).any():
        stem = _stems(group.name)
        kind = joint(stem, distinct(group.size)[0])
        alike = np.isin(stem, stem[leaked]) | np.isin(group.size, group.size[leaked])
        goes = np.isin(stem, stem[group.released]) & ~np.isin(kind, kind[leaked])
        leaked |= doubtful & alike & ~goes & (group.size <= most)
    return leaked & (proven == cycles or len(np.unique(group.made[leaked])) >= _PATTERN)


def _may_be_luck(group: Placements, cycles: int, longest: int, overdue: Mask) -> bool:
    """Whether a cache that evicts at random could have spared what is overdue."""
    is_new = (group.made > 0) & (group.released | (group.died > cycles))
    if not (evicted := np.count_nonzero(is_new & group.released)):
        return False
    age = group.died.clip(max=cycles) - group.made
    chance = evicted / age[is_new].clip(max=longest).sum()
    return bool((1 - chance) ** (age[overdue] - longest).sum() > _LUCK)


def _net_growth(group: Placements, cycles: int) -> tuple[int, Mask]:
    """The steady growth of a group that also releases, and the placements that account for it."""
    held = running_total(group.born, group.died, group.size, cycles + 1)
    is_live, is_new = group.died > cycles, group.born > 0
    # A cache is full once it gives back half of what it takes, and only later growth counts.
    evicted, taken = (
        sum_by(when, size, cycles + 2)[:-1]
        for when, size in (
            (group.died, np.where(is_new & group.released, group.size, 0)),
            (group.made, group.size),
        )
    )
    full = np.flatnonzero(2 * evicted > taken)
    since = held[full[0] - 1 :] if len(full) else held
    if (evicted.any() and len(since) <= _PATTERN) or not is_steady(since):
        return 0, is_new
    # Levels of rising size are no leak, since what they add does not stay. A buffer that is made
    # anew and larger in every cycle is one.
    piles_up = len(np.unique(group.born[is_live & is_new])) > 1
    if len(full):  # its level varies by an entry
        piles_up &= since[-1] - since[0] > group.size[is_new & group.released].max()
    one_at_a_time = len(np.unique(group.born[is_new])) == np.count_nonzero(is_new)
    is_one_buffer = one_at_a_time and not _stems(group.name[is_new]).any()
    if not (piles_up or (is_one_buffer and (np.diff(held) > 0).all())):
        return 0, is_new
    kind = joint(distinct(group.name)[0], distinct(group.size)[0])
    change = sum_by(
        kind, np.where(is_live, group.size, 0) - np.where(is_new, 0, group.size), len(kind)
    )
    return int(held[-1] - held[0]), is_live & is_new & (change[kind] > 0)


def _cycles_with(code: Integers, cycle: Integers) -> Integers:
    """For each row, the number of cycles, after cycle 0, in which its code occurs."""
    stride = cycle.max(initial=0) + 1
    pairs = distinct((code * stride + cycle)[cycle > 0])[1]
    return np.bincount(pairs // stride, minlength=code.max(initial=0) + 1)[code]


def _stems(names: Any) -> Integers:
    """Equal for names that differ only in their numbers."""
    codes, unique = distinct(names)
    stems = re.sub("[0-9]+", "", "\0".join(name.replace("\0", " ") for name in unique))
    return distinct(np.array(stems.split("\0"), object))[0][codes]
