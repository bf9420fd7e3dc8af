"""Which heaps and resources of one state are which of another.

A dump has no ids, so identity between two of them is inferred. Rules are tried from the surest
to the least sure, and each pair records the rule that made it.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab.model.rows import Integers, Mask, distinct, positions, take

MATCHED_BY = ("none", "id", "key", "name", "place", "resource", "ambiguous")
# A small number after any word, or padded as a pointer is. "A0" alone may be the end of an address.
_SMALL_NUMBER = re.compile(r"(?![A-F]+\d+$)\D*0*\d{1,7}|0[xX]?0*[\da-fA-F]{1,6}")
_SAMPLED_KEYS = 200


class Pairs:
    """Pairs between the rows of two tables. A row that has a partner keeps it.

    Rules take a code for each row, those of the earlier table first. Rows with equal codes may
    pair, and a negative code never does.
    """

    def __init__(self, before: int, after: int, seniority: Integers | None = None) -> None:
        #: For each later row, the position of its earlier partner or -1; `later` is the reverse.
        self.earlier = np.full(after, -1)
        self.later = np.full(before, -1)
        #: For each later row, a position in MATCHED_BY.
        self.rule = np.zeros(after, np.int64)
        self._order = np.arange(before) if seniority is None else np.argsort(seniority)

    def pair_unique(self, codes: Integers, rule: str) -> None:
        """Pair rows whose code occurs exactly once on each side, paired rows included."""
        count = codes.max(initial=0) + 2
        old, new = (np.bincount(side + 1, minlength=count) for side in self._sides(codes))
        self.pair_in_order(np.where(((old == 1) & (new == 1))[codes + 1], codes, -1), rule)

    def pair_in_order(self, codes: Integers, rule: str) -> None:
        """Pair as many free rows of each code as both sides have, the most senior first."""
        old, new = self._sides(codes)
        old_rows = self._order[((old >= 0) & (self.later < 0))[self._order]]
        new_rows = np.flatnonzero((new >= 0) & (self.earlier < 0))
        old_rows = old_rows[np.argsort(old[old_rows], kind="stable")]
        new_rows = new_rows[np.argsort(new[new_rows], kind="stable")]
        old, new = old[old_rows], new[new_rows]
        partner = np.searchsorted(old, new) + np.arange(len(new)) - np.searchsorted(new, new)
        found = partner < np.searchsorted(old, new, side="right")
        old_rows, new_rows = old_rows[partner[found]], new_rows[found]
        self.earlier[new_rows], self.later[old_rows] = old_rows, new_rows
        self.rule[new_rows] = MATCHED_BY.index(rule)

    def shared_codes(self, old_rows: Integers, new_rows: Integers) -> Integers:
        """Codes for references to rows of each table, equal where those rows are a pair."""
        return np.concatenate([old_rows, take(self.earlier, new_rows)])

    def _sides(self, codes: Integers) -> tuple[Integers, Integers]:
        return codes[: len(self.later)], codes[len(self.later) :]


class Matches(NamedTuple):
    heaps: Pairs
    resources: Pairs


def match_states(before: xr.Dataset, after: xr.Dataset) -> Matches:
    """Pair two one-event Captures, allowing for resources that were resized or renamed."""
    states = _States(before, after)
    heaps, resources = states.pairs("heap"), states.pairs("resource")
    heap = joint(states.codes("heap", ("kind", "type", "pool")), states.heap_sizes())
    by_id = _ids_are_shared(before, after)
    if by_id:
        resources.pair_in_order(states.ids("resource"), "id")
    if by_id and _same_history(before, after):  # a key may be used again, as pointers are
        heaps.pair_in_order(joint(states.ids("heap"), heap), "id")
    else:
        heaps.pair_in_order(joint(heap, states.heap_keys()), "key")
        name = np.where(states.has("heap_name"), states.codes("heap", ["name"]), -1)
        heaps.pair_unique(joint(heap, name), "name")
    if not by_id:
        _pair_resources(states, resources, heaps)
    if not by_id or not _same_history(before, after):
        _pair_keyless_heaps(states, heaps, resources, heap)
    return Matches(heaps, resources)


def match_unchanged(before: xr.Dataset, after: xr.Dataset, seniority: Integers) -> Matches:
    """Pair two dumps of one run, but only rows that agree in every field.

    Of interchangeable resources, those with the lowest `seniority` are taken to have survived.
    """
    states = _States(before, after)
    heaps, resources = states.pairs("heap"), states.pairs("resource", seniority)
    heap = joint(states.codes("heap", states.fields("heap") - {"key"}), states.segment_of_heap())
    heap = joint(heap, states.estimated("heap"))
    heaps.pair_in_order(joint(heap, states.heap_keys()), "key")
    same = states.codes("resource", states.fields("resource") - {"key"})
    same = joint(same, states.estimated("resource"))
    keyed = joint(same, states.codes("resource", ["key"]))
    resources.pair_unique(np.where(states.has("resource_key"), keyed, -1), "key")
    if resources.rule.any():  # keys last from dump to dump, so another key is another resource
        same = keyed
    resources.pair_unique(np.where(states.has("resource_name"), same, -1), "name")
    _pair_look_alikes(states, resources, heaps, same)
    _pair_keyless_heaps(states, heaps, resources, heap)
    return Matches(heaps, resources)


def joint(first: Integers, *others: Integers) -> Integers:
    """One code for several; negative where any of them is."""
    for other in others:
        codes = distinct(first * (other.max(initial=0) + 1) + other)[0]
        first = np.where((first < 0) | (other < 0), -1, codes)
    return first


def latest_placement(state: xr.Dataset) -> Integers:
    """For each resource the position of its placement, or -1. In mid-move, the destination."""
    resource = positions(state, "resource", state["placement_resource"])
    sources = np.isin(state["placement"].values, state["placement_source"].values)
    latest = np.full(state.sizes["resource"] + 1, -1)
    np.maximum.at(latest, np.where(sources, -1, resource), np.arange(len(resource)))
    return latest[:-1]


class _States:
    """Two states, whose columns are read end to end."""

    def __init__(self, before: xr.Dataset, after: xr.Dataset) -> None:
        self.both = (before, after)

    def pairs(self, table: str, seniority: Integers | None = None) -> Pairs:
        return Pairs(self.both[0].sizes[table], self.both[1].sizes[table], seniority)

    def values(self, name: str) -> Any:
        return np.concatenate([state[name].values for state in self.both])

    def has(self, name: str) -> Mask:
        return self.values(name) != ""

    def heap_keys(self) -> Integers:
        """A committed heap's key is only that of its resource, which is matched with more care."""
        keyed = self.has("heap_key") & (self.values("heap_kind") != "committed")
        return np.where(keyed, self.codes("heap", ["key"]), -1)

    def heap_sizes(self) -> Integers:
        """A size that was guessed from a heap's contents says nothing of which heap it is."""
        return distinct(np.where(self.estimated("heap"), -1, self.values("heap_size")))[0]

    def estimated(self, table: str) -> Integers:
        """1 for a size that is a guess, even if only one of the states has such."""
        flags = [
            np.broadcast_to(state.get(f"{table}_estimated", False), state.sizes[table])
            for state in self.both
        ]
        return np.concatenate(flags).astype(np.int64)

    def ids(self, table: str) -> Integers:
        return distinct(self.values(table))[0]

    def codes(self, table: str, fields: Iterable[str]) -> Integers:
        return joint(*(distinct(self.values(f"{table}_{field}"))[0] for field in fields))

    def fields(self, table: str) -> set[str]:
        """The fields that describe a row and that both states have."""
        names = map(str, self.both[0].data_vars.keys() & self.both[1].data_vars.keys())
        found = {name.removeprefix(f"{table}_") for name in names if name.startswith(f"{table}_")}
        return found - {"start", "stop", "segment", "name_then"}

    def segment_of_heap(self) -> Integers:
        names = [
            take(state["segment_name"].values, positions(state, "segment", state["heap_segment"]))
            for state in self.both
        ]
        return distinct(np.concatenate(names))[0]


def _ids_are_shared(before: xr.Dataset, after: xr.Dataset) -> bool:
    """A series' ids were themselves inferred, so two of its dumps are compared afresh."""
    inferred = all(
        state.attrs.get("sampled") and not state.attrs.get("simulated") for state in (before, after)
    )
    lineage = before.attrs.get("lineage")
    return bool(lineage) and lineage == after.attrs.get("lineage") and not inferred


def _same_history(before: xr.Dataset, after: xr.Dataset) -> bool:
    """A replay or a defragmentation keeps the ids of resources, but may number heaps anew."""
    return all(before.attrs.get(key) == after.attrs.get(key) for key in ("simulated", "parameters"))


def _pair_resources(states: _States, resources: Pairs, heaps: Pairs) -> None:
    kind, size, name, key = (
        states.codes("resource", [field]) for field in ("kind", "size", "name", "key")
    )
    own_name = np.where(states.has("resource_name"), name, -1)
    own_key = np.where(states.has("resource_key"), key, -1)
    same = joint(kind, size, name)
    # Pointers and serial numbers coincide between runs, so a key alone ranks below a name.
    resources.pair_unique(joint(own_key, same), "key")
    resources.pair_unique(joint(own_name, same), "name")
    resources.pair_unique(joint(own_name, kind), "name")
    _pair_look_alikes(states, resources, heaps, same, named_only=True)
    if _keys_may_be_recounted(states):  # the tenth resource of one run need not be the other's
        name = own_name
    else:
        resources.pair_unique(joint(own_key, kind, size), "key")
    _pair_look_alikes(states, resources, heaps, same)
    resources.pair_unique(joint(own_key, kind, name), "key")


def _keys_may_be_recounted(states: _States) -> bool:
    """Whether most keys are serial numbers, and the states are not known to be of one run."""
    before, after = (state.attrs.get("lineage") for state in states.both)
    if before and before == after:
        return False
    keys = states.values("resource_key")[states.has("resource_key")].tolist()
    known = set(keys)

    def is_serial(key: str) -> bool:
        # Pointers are aligned and hashes are scattered, so neither has a neighbour.
        neighbours = (key[:-1] + chr(ord(key[-1]) + step) for step in (-1, 1) if key[-1].isalnum())
        return bool(_SMALL_NUMBER.fullmatch(key)) or not known.isdisjoint(neighbours)

    sample = keys[:: len(keys) // _SAMPLED_KEYS + 1]
    return 2 * sum(map(is_serial, sample)) > len(sample)


def _pair_look_alikes(
    states: _States, resources: Pairs, heaps: Pairs, same: Integers, *, named_only: bool = False
) -> None:
    """Resources that only their place tells apart, and then those that nothing does."""
    heap, offset, heap_type = [], [], []
    for state in states.both:
        at = latest_placement(state)
        heap.append(take(positions(state, "heap", state["placement_heap"]), at))
        offset.append(take(state["placement_offset"].values, at))
        heap_type.append(take(state["heap_type"].values, heap[-1], ""))
    if named_only:
        same = np.where(states.has("resource_name"), same, -1)
    place = joint(heaps.shared_codes(*heap), distinct(np.concatenate(offset))[0])
    resources.pair_in_order(joint(same, place), "place")
    resources.pair_in_order(joint(same, distinct(np.concatenate(heap_type))[0]), "ambiguous")


def _pair_keyless_heaps(states: _States, heaps: Pairs, resources: Pairs, same: Integers) -> None:
    """A committed resource's heap is known only by that resource."""
    tenants = []
    for state in states.both:
        tenant = np.full(state.sizes["heap"] + 1, -1)
        heap = positions(state, "heap", state["placement_heap"])
        np.maximum.at(tenant, heap, positions(state, "resource", state["placement_resource"]))
        tenants.append(tenant[:-1])
    committed = states.values("heap_kind") == "committed"
    likeness = np.where(states.heap_keys() >= 0, -1, same)
    heaps.pair_in_order(joint(likeness, resources.shared_codes(*tenants)), "resource")
    heaps.pair_in_order(np.where(committed, -1, likeness), "ambiguous")
