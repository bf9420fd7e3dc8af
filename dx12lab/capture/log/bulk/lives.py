"""What `objects` does for sound creations of placed and committed resources, and for releases."""

from collections import Counter
from collections.abc import Iterator
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from dx12lab._units import MAX_BYTES
from dx12lab.capture import words
from dx12lab.capture.log import events
from dx12lab.capture.log.bulk.stretch import Lines, Objects, each, expect, objects
from dx12lab.capture.log.objects import learn_address
from dx12lab.capture.log.state import NO_ADDRESS, LiveHeap, LiveResource, State
from dx12lab.d3d12.allocation import SMALL_ALIGNMENT
from dx12lab.model.rows import Integers, Mask, distinct

# With the width of a texture, all that a line's descriptions and its pool depend on.
_DESCRIBING = (
    *("op", "kind", "flags", "alignment", "height", "depth_or_array_size", "mip_levels"),
    *("samples", "format", "layout", "type", "heap_flags", "segment", "cpu_page_property"),
    *("memory_pool", "pool"),
)


class Resources(NamedTuple):
    """What is live at some point of a stretch. One that has no place has -1 and None."""

    row: Integers
    placement: Integers
    description: Objects
    heap_row: Integers
    committed: Mask
    #: The HeapDescription, and the LiveHeap unless it is that of a new committed resource.
    memory: Objects
    heap: Objects

    @classmethod
    def of(cls, state: State, live: Objects) -> "Resources":
        row, placement, heap_row = (
            each(live, "row"),
            each(live, "placement"),
            np.full(len(live), -1),
        )
        placed = placement >= 0
        heap_row[placed] = state.placements.view()["heap"][placement[placed]]
        heaps = state.heaps.view()[heap_row[placed]]
        committed, memory = np.zeros(len(live), bool), np.empty(len(live), object)
        committed[placed] = heaps["committed"]
        memory[placed] = objects(state.descriptions.heaps)[heaps["description"]]
        description, heap = each(live, "description", object), each(live, "heap", object)
        return cls(row, placement, description, heap_row, committed, memory, heap)


class Creations:
    """Checked when it is made; only `add` changes the state."""

    def __init__(self, state: State, lines: Lines) -> None:
        self._state, self._lines = state, lines
        self._size = size = lines.column("size")
        self._offset = offset = lines.column("offset").clip(0)
        expect(size >= 0)
        self._own = own = lines.among(events.Committed)
        width = np.where(np.isin(lines.column("format"), (-1, 0)), -1, lines.column("width"))
        sort, first = _alike(width, *map(lines.column, _DESCRIBING))
        examples = objects(lines.stretch.decode(lines.stretch.rows[first]))
        described = objects(state.descriptions.of_all(examples.tolist()))
        expect(not any(map(attrgetter("faults"), described)))
        tight = own & each(described, "tight", bool)[sort]
        size[tight] = np.minimum(size[tight] + -size[tight] % SMALL_ALIGNMENT, MAX_BYTES)
        expect(offset % each(described, "least_alignment")[sort] == 0)
        self._described = each(described, "index")[sort]

        host, keys = distinct(lines.column("heap")[~own])
        hosts = objects(map(state.live_heaps.get, lines.stretch.words[keys]))
        expect(hosts.astype(bool))
        expect(size[~own] <= each(hosts, "size")[host] - offset[~own])
        heap, heap_row = np.empty(len(lines), object), len(state.heaps) - 1 + np.cumsum(own)
        heap[~own], heap_row[~own] = hosts[host], each(hosts, "row")[host]
        #: How many are placed in each explicit heap.
        self.tenants = Counter(dict(zip(hosts, np.bincount(host).tolist(), strict=True)))

        memories = objects(map(state.descriptions.committed_heap, examples[own[first]]))
        of_sort = np.full(len(first), -1)
        expect(each(memories, "resident", bool))
        of_sort[own[first]] = each(memories, "index")
        self._memory = of_sort[sort]
        self._memory[~own] = each(hosts, "description.index")[host]
        memory = objects(state.descriptions.heaps)[self._memory]
        category = distinct(each(described, "category", object))[0][sort]
        for at in _alike(self._memory, category)[1].tolist():
            expect(not memory[at].refusals[described[sort[at]].category])

        self._address = _addresses(lines)
        rows, places = (len(t) + np.arange(len(lines)) for t in (state.resources, state.placements))
        self.resources = Resources(rows, places, described[sort], heap_row, own, memory, heap)

    def add(self) -> None:
        state, lines, own, size = self._state, self._lines, self._own, self._size
        made, keys = self.resources, lines.texts("id")
        state.placements.extend(
            resource=made.row,
            heap=made.heap_row,
            offset=self._offset,
            size=size,
            start=lines.events,
            address=self._address,
        )
        state.resources.extend(
            size=size,
            start=lines.events,
            description=self._described,
            **{key: lines.column(key) for key in ("payload", "width", "stack")},
            **{key: lines.column(key) > 0 for key in ("pinned", "estimated")},
        )
        state.resource_keys.extend(keys.tolist())
        state.resource_names.extend(lines.texts("name").tolist())
        state.heaps.extend(
            size=size[own],
            start=lines.events[own],
            committed=1,
            description=self._memory[own],
            stack=-1,
        )
        state.heap_keys.extend(keys[own].tolist())
        state.heap_names.extend(repeat("", int(own.sum())))
        state.heap_pools.extend(lines.texts("pool")[own].tolist())
        state.heap_addresses.frombytes(self._address[own].tobytes())
        for heap, count in self.tenants.items():
            heap.references += count
        unsettled = [heap.row for heap in self.tenants if not heap.address_settled]
        known = np.flatnonzero(np.isin(made.heap_row, unsettled) & (self._address != NO_ADDRESS))
        bases = self._address[known].view(np.int64) - self._offset[known]
        known = known[_alike(made.heap_row[known], bases)[1]]
        for heap, address, offset in zip(
            made.heap[known],
            self._address[known].tolist(),
            self._offset[known].tolist(),
            strict=True,
        ):
            learn_address(state, heap, address - offset)

    def live(self, chosen: Integers) -> Iterator[LiveResource]:
        made = Resources._make(column[chosen] for column in self.resources)
        own, size, offset = made.committed, self._size[chosen], self._offset[chosen].tolist()
        rows, sizes = made.heap_row[own].tolist(), size[own].tolist()
        made.heap[own] = objects(map(LiveHeap, rows, sizes, made.memory[own], repeat(True)))
        rows, places = made.row.tolist(), made.placement.tolist()
        return map(LiveResource, rows, size.tolist(), made.description, places, made.heap, offset)


class Releases:
    """Of resources that have one place. An explicit heap must outlast them."""

    def __init__(self, state: State, gone: Resources, tenants: Counter[LiveHeap]) -> None:
        expect(gone.placement >= 0)
        self._gone, placed = gone, np.flatnonzero(~gone.committed)
        code, first = _alike(gone.heap_row[placed])
        self._leaving = dict(zip(gone.heap[placed[first]], np.bincount(code).tolist(), strict=True))
        expect(all(heap.references + tenants[heap] > n for heap, n in self._leaving.items()))
        if state.residency_recorded:
            expect(all(heap is None or heap.eviction < 0 for heap in gone.heap[gone.committed]))

    def add(self, state: State, when: Integers) -> None:
        gone = self._gone
        state.resources.end(gone.row, when)
        state.placements.end(gone.placement, when)
        state.heaps.end(gone.heap_row[gone.committed], when[gone.committed])
        for heap, count in self._leaving.items():
            heap.references -= count


def _alike(*columns: Integers) -> tuple[Integers, Integers]:
    """A code for each row, equal where all columns are; and the first row of each code."""
    mixed = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        mixed = (mixed ^ (mixed >> 29)) * 0x5851F42D4C957F2D + column
    code = distinct(mixed)[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(code), prepend=-1))
    example = first[code]
    expect(all((column == column[example]).all() for column in columns))
    return code, first


def _addresses(lines: Lines) -> Any:
    given = lines.column("address")
    addresses = np.where(given > 0, given, -1).view(np.uint64)
    written = map(words.address, lines.stretch.words[given[given < -1]])
    addresses[given < -1] = np.array([each or NO_ADDRESS for each in written], np.uint64)
    return addresses
