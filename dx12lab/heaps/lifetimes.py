"""What survives, what leaks, and what was released late."""

import re

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._units import counted, format_bytes
from dx12lab.heaps.history import ONLY_REQUESTS, checked_history, only_requests
from dx12lab.heaps.labels import heap_labels
from dx12lab.heaps.lifetimes_schema import LIFETIMES
from dx12lab.heaps.moments import marker_before, marker_columns
from dx12lab.heaps.owners import UNNAMED, Owners, Patterns, matches, owners_of
from dx12lab.heaps.ranges import occupied_bytes, placed_ranges
from dx12lab.heaps.releases import release_columns
from dx12lab.heaps.snapshot import snapshot
from dx12lab.heaps.timeline import timeline
from dx12lab.model.arrays import check_whole
from dx12lab.model.rows import (
    Columns,
    Integers,
    distinct,
    is_recorded,
    positions,
    select_rows,
    sum_by,
    take,
)

_LEAST_CYCLES = 2  # one rise may be a cache that fills
_SPARSE = 8  # a heap is held open if no more than one part in this many is in use


def lifetimes(
    capture: xr.Dataset,
    *,
    cycle: Patterns | None = None,
    owners: Owners | None = None,
    frames_in_flight: int = 3,
) -> xr.Dataset:
    """Survivors, leaks against idle space, heaps held open, and late releases after moves.

    Args:
        capture: An event log or a series of dumps.
        cycle: The markers at which memory should be back where it was, as a name pattern such
            as "menu*". By default: every dump of a series; in a log, the repeated marker at which
            the least is placed, or else every marker.
        owners: Name patterns for each owner, as in `summary`.
        frames_in_flight: A release more than this many frames after its move is late.
    """
    frames_in_flight = check_whole("frames_in_flight", frames_in_flight, 0)
    capture = checked_history(capture)
    totals, markers = timeline(capture), marker_columns(capture)
    cycles = _cycles(totals, markers, cycle)
    codes, names = owners_of(capture["resource_name"].values, owners)
    owner, grown = _trends(capture, codes, len(names), cycles["event"])
    end = snapshot(capture)
    heap = _sparse_heaps(end)

    at = positions(capture, "resource", end["resource"])
    survivor = _survivors(end, heap["id"]) | {"start": capture["resource_start"].values[at]}
    of_marker = marker_before(markers, survivor["start"])
    of_cycle = np.searchsorted(cycles["event"], survivor["start"])
    in_growth = np.isin(codes[at] * (len(cycles["event"]) + 1) + of_cycle, grown)
    of_cycle[of_cycle == len(cycles["event"])] = -1
    for table, group in ((markers, of_marker), (cycles, of_cycle), (owner, codes[at])):
        count = len(table.get("event", names))
        table["survivors"] = sum_by(group, np.ones_like(group), count)
        table["survivor_bytes"] = sum_by(group, survivor["bytes"], count)
    order = np.lexsort((-owner["survivor_bytes"], -owner["growth"], ~owner["leaks"]))
    order = order[np.isin(order, codes)]
    survivor |= {
        "owner": codes[at],
        "marker": take(markers["id"], of_marker),
        "cycle": of_cycle,
        "leaked": owner["leaks"][codes[at]] & in_growth,
    }
    judged = len(cycles["event"]) > _LEAST_CYCLES and capture.sizes["heap"] > 0
    result = LIFETIMES.build(
        {
            "survivor": select_rows(survivor, np.argsort(-survivor["bytes"], kind="stable")),
            "owner": {"id": order} | select_rows(owner | {"name": names}, order),
            "cycle": cycles,
            "heap": heap,
            "release": release_columns(capture, frames_in_flight),
            "marker": markers,
        },
        attrs={
            **{name: capture.attrs.get(name) for name in ("source", "sampled", "simulated")},
            "leaked_bytes": int(owner["growth"][owner["leaks"]].sum()) if judged else -1,
            "held_bytes": int(heap["size"][heap["survivors"] > 0].sum()),
        },
    )
    result.attrs["verdict"] = " ".join(
        [*_leak_sentences(capture, result), *_heap_sentences(result), *_move_sentences(result)]
    )
    return result


def _cycles(totals: xr.Dataset, markers: Columns, pattern: Patterns | None) -> Columns:
    names, events = markers["name"], markers["event"]
    heap_bytes, placed, occupied = (
        totals[f"event_{figure}_bytes"].values[events] for figure in ("heap", "placed", "occupied")
    )
    chosen = np.ones(len(names), bool)
    if pattern is not None:
        chosen = matches(names, pattern) | (names == pattern if isinstance(pattern, str) else False)
        if not chosen.any():
            known = ", ".join(map(repr, distinct(names)[1][:10]))
            raise InputError(
                f"No marker matches {pattern!r}",
                source=totals.attrs.get("source", ""),
                remedy=f"The markers begin {known}." if known else "There are no markers.",
            )
    elif len(names) and totals.attrs.get("sampled"):
        chosen[-1] = placed[-1] > 0  # a dump after shutdown would hide every leak
    elif len(names):
        codes, unique = distinct(names)  # "menu 1" and "menu 2" are one marker, repeated
        family = distinct(np.array([re.sub(r"\d+", "", name) for name in unique], object))[0][codes]
        count = np.bincount(family)
        repeated = count >= min(count.max(), _LEAST_CYCLES + 1)
        if count.max() > 1:
            mean = np.bincount(family, placed) / count
            chosen = family == np.where(repeated, mean, np.inf).argmin()
    columns = {
        "name": names,
        "event": events,
        "heap_bytes": heap_bytes,
        "placed_bytes": placed,
        "idle_bytes": heap_bytes - np.where(occupied < 0, placed, occupied),
    }
    return select_rows(columns, np.flatnonzero(chosen))


def _trends(
    capture: xr.Dataset, owner: Integers, count: int, checkpoints: Integers
) -> tuple[Columns, Integers]:
    """Each owner's growth, and the pairs of owner and cycle, as one number, in which it grew."""
    cycles, stride = len(checkpoints) - 1, len(checkpoints) + 1
    of_placement = owner[positions(capture, "resource", capture["placement_resource"])]
    moments = np.concatenate([capture[f"placement_{end}"].values for end in ("start", "stop")])
    size = capture["placement_size"].values
    # Owner by cycle could be huge, so only the pairs in which something happened are kept.
    pair, pairs = distinct(
        np.tile(of_placement, 2) * stride + np.searchsorted(checkpoints, moments)
    )
    change = sum_by(pair, np.concatenate([size, -size]), len(pairs))
    who, when = np.divmod(pairs, stride)
    change[(when == 0) | (when > cycles)] = 0
    grew = change > 0
    gained, lost = sum_by(who, change.clip(0), count), sum_by(who, (-change).clip(0), count)
    cycles_grown = np.bincount(who[grew], minlength=count)
    lately = np.bincount(who[grew & (3 * when > 2 * cycles)], minlength=count) > 0
    mostly = (cycles_grown >= _LEAST_CYCLES) & (2 * cycles_grown > cycles)
    columns = {
        "leaks": mostly & lately & (lost <= gained // 10),
        "growth": gained - lost,
        "growth_per_cycle": np.rint((gained - lost) / max(cycles, 1)).astype(np.int64),
        "cycles_grown": cycles_grown,
    }
    return columns, pairs[grew]


def _sparse_heaps(end: xr.Dataset) -> Columns:
    size, ranges = end["heap_size"].values, placed_ranges(end)
    occupied = occupied_bytes(ranges, size)
    at = np.flatnonzero((end["heap_kind"].values == "explicit") & (occupied <= size // _SPARSE))
    at = at[np.argsort(occupied[at] - size[at], kind="stable")]
    tenant = positions(end, "resource", end["placement_resource"])
    tenancies = distinct(tenant * len(size) + ranges.heap)[1]
    return {
        "id": end["heap"].values[at],
        "name": heap_labels(end, at),
        "size": size[at],
        "pool": end["heap_pool"].values[at],
        "occupied_bytes": occupied[at],
        "survivors": np.bincount(tenancies % max(len(size), 1), minlength=len(size))[at],
    }


def _survivors(end: xr.Dataset, sparse: Integers) -> Columns:
    count, heap = end.sizes["resource"], end["placement_heap"].values
    tenant = positions(end, "resource", end["placement_resource"])
    holds = np.full(count, -1)
    np.maximum.at(holds, tenant, np.where(np.isin(heap, sparse), heap, -1))
    return {
        "id": end["resource"].values,
        "name": end["resource_name"].values,
        "bytes": sum_by(tenant, end["placement_size"].values, count),
        "holds": holds,
    }


def _leak_sentences(capture: xr.Dataset, result: xr.Dataset) -> list[str]:
    cycles = result.sizes["cycle"] - 1
    if only_requests(capture):
        return [ONLY_REQUESTS]
    if capture.sizes["event"] == 1:
        return ["Lifetimes are not recorded in one moment: use an event log or a series of dumps."]
    leaks = result.isel(owner=result["owner_leaks"].values)
    rates = zip(leaks["owner_name"].values, leaks["owner_growth_per_cycle"].values, strict=True)
    listed = [f"{name!r} leaks {format_bytes(rate)} a cycle" for name, rate in rates]
    if len(listed) > 4:
        listed[3:] = [f"{len(listed) - 3:,} more owners leak"]
    if listed:
        total = format_bytes(result.attrs["leaked_bytes"])
        sentences = [f"{', '.join(listed)}: {total} over {counted(cycles, 'cycle')}."]
    elif result.attrs["leaked_bytes"] == 0:
        sentences = [f"No owner grows steadily over {counted(cycles, 'cycle')}."]
    elif not is_recorded(capture, "map"):
        sentences = ["These dumps have totals only, so a leak cannot be traced to an owner."]
    else:
        survivors = counted(result.sizes["survivor"], "resource")
        sentences = [
            f"Live at the end: {survivors}, {format_bytes(result['survivor_bytes'].sum())}. "
            f"To tell a leak takes {_LEAST_CYCLES + 1} dumps, or markers, at the same point."
        ]
    if not listed and 0 < result.sizes["survivor"] <= 3 < capture.sizes["resource"]:
        left = zip(result["survivor_name"].values, result["survivor_bytes"].values, strict=True)
        names = (f"{name or UNNAMED!r} ({format_bytes(size)})" for name, size in left)
        sentences.append(f"All was released but {', '.join(names)}.")
    if cycles > 0:
        placed, idle = (
            format_bytes(np.diff(result[f"cycle_{name}_bytes"].values[[0, -1]])[0], signed=True)
            for name in ("placed", "idle")
        )
        first = result["cycle_name"].values[0]
        sentences.append(f"Since the first checkpoint, {first!r}: placed {placed}, idle {idle}.")
    if capture.attrs.get("sampled"):
        guesses = capture.attrs.get("ambiguous_matches")
        doubt = (
            f", with {counted(guesses, 'guess', 'guesses')} among look-alikes" if guesses else ""
        )
        sentences.append(f"Lifetimes are inferred from {capture.sizes['event']:,} dumps{doubt}.")
    return sentences


def _heap_sentences(result: xr.Dataset) -> list[str]:
    held, sentences = result["heap_survivors"].values > 0, []
    if held.any():
        holders = int((result["survivor_holds"].values >= 0).sum())
        sentences.append(
            f"{counted(holders, 'small survivor')} of "
            f"{format_bytes(result['heap_occupied_bytes'].sum())} in all "
            f"{'keeps' if holders == 1 else 'keep'} "
            f"{format_bytes(result.attrs['held_bytes'])} of heaps alive."
        )
    if not held.all():
        empty = result["heap_size"].values[~held]
        sentences.append(
            f"{counted(len(empty), 'heap is', 'heaps are')} empty ({format_bytes(empty.sum())})."
        )
    return sentences


def _move_sentences(result: xr.Dataset) -> list[str]:
    sentences = []
    for kind, noun in (("source", "moved source"), ("heap", "emptied heap")):
        for status, fault in (("never", "never released"), ("late", "released late")):
            rows = (result["release_kind"].values == kind) & (
                result["release_status"].values == status
            )
            if rows.any():
                sentences.append(
                    f"{counted(rows.sum(), f'{noun} was', f'{noun}s were')} {fault} "
                    f"({format_bytes(result['release_size'].values[rows].sum())})."
                )
    if result.sizes["release"] and not sentences:
        heaps = counted((result["release_kind"].values == "heap").sum(), "emptied heap")
        return [f"Every moved source was released, with {heaps}."]
    return sentences
