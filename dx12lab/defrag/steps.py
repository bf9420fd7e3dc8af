"""A planned or recorded defragmentation as steps to look at: the start, then four for each pass."""

import numpy as np
import xarray as xr

from dx12lab._units import counted, format_bytes
from dx12lab.allocators.memory import describe_sizes, heap_memory, of_memory
from dx12lab.defrag.moves import moves
from dx12lab.defrag.spaces import targeted_memory
from dx12lab.heaps.moments import never
from dx12lab.heaps.peaks import live_bytes
from dx12lab.model.checking import checked_capture
from dx12lab.model.rows import Integers, positions, sum_by

START, ALLOCATE, COPY, DESCRIPTORS, RELEASE = range(5)


class Steps:
    """For each step: its pass `number`, its `phase`, the `event` that shows it, and totals.

    Of each move, `source` and `destination` are positions in the placement table.
    `heap_bytes` and `copied_bytes` are of one kind of `memory`: video, unless the Capture or the
    `pool` has none.
    """

    def __init__(self, capture: xr.Dataset, pool: str | None = None) -> None:
        capture = checked_capture(capture)
        self.capture, self.moves = capture, moves(capture)
        self.source = positions(capture, "placement", self.moves["move_source"])
        self.destination = positions(capture, "placement", self.moves["move"])
        self.pass_of_move, self.passes = self._of_move("pass"), int(self.moves["passes"])
        events = capture.sizes["event"]
        if self.passes:
            self.phase = np.append(
                START, np.tile([ALLOCATE, COPY, DESCRIPTORS, RELEASE], self.passes)
            )
            self.event = self._events()
        else:  # a plan may still release heaps that are empty
            self.event = np.unique([0, events - 1])
            self.phase = np.array([START, RELEASE][: len(self.event)])
        self.number = (np.arange(len(self.event)) + 3) // 4
        self.memory, self._kinds = targeted_memory(capture, pool), heap_memory(capture)
        self.heap_bytes = live_bytes(capture, "heap", self._kinds == self.memory)[self.event]
        heap = positions(capture, "heap", self._of_move("destination_heap"))
        self.is_counted = self._kinds[heap] == self.memory  # for each move
        sizes = np.where(self.is_counted, self._of_move("size"), 0)
        copied = sum_by(self.pass_of_move, sizes, self.number[-1] + 1)
        self.copied_bytes = np.cumsum(copied[self.number] * (self.phase == COPY))

    def __len__(self) -> int:
        return len(self.event)

    def moves_in(self, step: int) -> slice:
        """The rows of the move table that belong to the pass of this step."""
        return slice(*np.searchsorted(self.pass_of_move, self.number[step] + np.array([0, 1])))

    def sentence(self, step: int) -> str:
        phase, held = self.phase[step], self._held(step)
        if phase == START:
            ahead = f" {counted(self.passes, 'pass', 'passes')} to go." if self.passes else ""
            return f"Before the first move, the heaps take {held}.{ahead}"
        if not self.passes:
            return f"No copy is needed: {self._released_heaps(step)}"
        rows = self.moves_in(step)
        heap = positions(self.capture, "heap", self._of_move("destination_heap")[rows])
        count, size = rows.stop - rows.start, self._apart(self._of_move("size")[rows], heap)
        name = self._of_move("name")[rows.start]
        what = f"“{name[:80]}”" if count == 1 and name else counted(count, "resource")
        if phase == ALLOCATE:
            grown = self.heap_bytes[step] - self.heap_bytes[step - 1]
            where = f"; new heaps add {format_bytes(grown)}" if grown > 0 else " in free ranges"
            told = (
                f"allocate. {size} is set aside for {what}{where}. The old copies are still in use."
            )
        elif phase == COPY:
            told = f"copy. The GPU copies {what}, {size}. Source and destination are both alive."
        elif phase == DESCRIPTORS:
            told = f"update descriptors. Views of {what} are rebuilt to point at the new place."
            resource = positions(self.capture, "resource", self._of_move("resource")[rows])
            if self.capture["resource_reserved"].values[resource].all():
                told = "update mappings. UpdateTileMappings points the tiles at their new place."
            if (self._of_move("adopted")[rows] < 0).all():
                told = f"update descriptors. No update is recorded for {what}."
        else:
            kept = np.count_nonzero(self._of_move("released")[rows] < 0)
            freed = "Once no frame in flight uses them, the old ranges are freed"
            if kept:
                subject = counted(kept, "old copy is", "old copies are")
                freed = f"{subject} {never(self.capture, 'released')}"
            told = f"release. {freed}, and {self._released_heaps(step)}"
        return f"Pass {self.number[step]:,} of {self.passes:,}, {told}"

    def _held(self, step: int) -> str:
        return format_bytes(self.heap_bytes[step]) + self._of(self.memory)

    def _of(self, kind: str) -> str:
        is_alone = kind != "system" and (self._kinds == kind).all()
        return "" if is_alone else of_memory(kind)

    def _apart(self, sizes: Integers, heaps: Integers) -> str:
        """Their total in each kind of memory, or just the total if that is the one on show."""
        kinds = self._kinds[heaps]
        if (kinds == self.memory).all():
            return format_bytes(sizes.sum())
        return describe_sizes(kinds, lambda rows: int(sizes[rows].sum()))

    def _released_heaps(self, step: int) -> str:
        stop = self.capture["heap_stop"].values
        gone = (self.event[step - 1] < stop) & (stop <= self.event[step])
        gone &= self.capture["heap_kind"].values == "explicit"
        held = self._held(step)
        if not gone.any():
            return f"no heap is released. The heaps still take {held}."
        size = self._apart(self.capture["heap_size"].values[gone], np.flatnonzero(gone))
        return f"{counted(gone.sum(), 'heap goes', 'heaps go')}: {size} is freed, leaving {held}."

    def _of_move(self, field: str) -> np.ndarray:
        return self.moves.variables[f"move_{field}"].values

    def _events(self) -> Integers:
        """In a log, each phase is shown at the event where its last move has got that far."""
        first = np.searchsorted(self.pass_of_move, 1 + np.arange(self.passes))
        allocated, copied, adopted, released = (
            np.maximum.reduceat(self._of_move(field), first)
            for field in ("allocated", "copied", "adopted", "released")
        )
        begins, events = self._of_move("allocated")[first], self.capture.sizes["event"]
        # A log releases an emptied heap a little after its last source.
        heap = positions(self.capture, "heap", self._of_move("source_heap"))
        stop = self.capture["heap_stop"].values[heap]
        soon = self._is_emptied(heap) & (
            stop < np.append(begins[1:], events)[self.pass_of_move - 1]
        )
        ended = np.maximum(released, np.maximum.reduceat(np.where(soon, stop, -1), first))
        shown = np.column_stack([allocated, copied, np.minimum(adopted, released - 1), ended])
        return np.maximum.accumulate(np.append(max(begins[0] - 1, 0), shown))

    def _is_emptied(self, heap: Integers) -> np.ndarray:
        """Whether each move's source was the last thing to leave its heap."""
        capture, stop = self.capture, self.capture["placement_stop"].values
        last = np.full(capture.sizes["heap"], -1)
        np.maximum.at(last, positions(capture, "heap", capture["placement_heap"]), stop)
        return stop[self.source] == last[heap]
