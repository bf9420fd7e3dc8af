"""The part of a Capture that a rule is about, and its figures through time."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab.heaps.fragmentation import fragmentation
from dx12lab.heaps.groups import NO_MAP, pools_of, segment_columns, short_pool_name
from dx12lab.heaps.history import ONLY_REQUESTS, gaps_through_time, only_requests
from dx12lab.heaps.labels import heap_labels
from dx12lab.heaps.owners import UNNAMED, matches
from dx12lab.heaps.snapshot import snapshot
from dx12lab.heaps.timeline import timeline
from dx12lab.model.budget import Rule
from dx12lab.model.rows import Mask, is_recorded, live_at, positions, running_total

_NOUNS = {"match": "resource", "segment": "segment", "pool": "pool", "marker": "marker"}


class UnanswerableError(Exception):
    """The file cannot show what a rule asks. The argument says why."""


class Scope:
    """In a baseline, a name or a pool may match nothing: what is new has grown from zero."""

    def __init__(self, capture: xr.Dataset, rule: Rule, *, is_baseline: bool = False) -> None:
        self.capture, self._filters, self._is_baseline = capture, rule.filters, is_baseline
        self._has_map = is_recorded(capture, "map")
        if not self._has_map and rule.filters.keys() & {"match", "pool"}:
            raise self._unanswerable(NO_MAP)
        if self._has_map and only_requests(capture):
            raise self._unanswerable(ONLY_REQUESTS)
        if capture.attrs.get("incomplete"):
            raise self._unanswerable("A dump of the series is cut short, damaged or has no map.")
        segment, segments = segment_columns(capture)
        pools = pools_of(capture, segment)
        short_names = np.array([*map(short_pool_name, pools.name)], object)
        self._segments = self._chosen("segment", segments["name"], segments["kind"])
        self._heaps = self._segments[segment]
        self._heaps &= self._chosen("pool", pools.name, short_names)[pools.of_row]
        self._resource = positions(capture, "resource", capture["placement_resource"])
        self._heap = positions(capture, "heap", capture["placement_heap"])
        named = self._chosen("match", capture["resource_name"].values)
        self._placements = named[self._resource] & self._heaps[self._heap]
        if "match" in rule.filters and not (is_baseline or self._placements.any()):
            raise self._unanswerable("Nothing that it matches is placed where the rule looks.")
        #: The events that the rule examines.
        self.events = np.arange(capture.sizes["event"])
        if "marker" in rule.filters and not (is_baseline and len(self.events) == 1):
            marked = self._chosen("marker", capture["marker_name"].values)
            self.events = np.unique(capture["marker_event"].values[marked])

    def values(self, figure: str) -> Any:
        """ "allocated", "heaps" or "fragmentation", at each of `events`."""
        if figure == "fragmentation":
            return self._fragmentation()[self.events]
        table, rows = (
            ("heap", self._heaps) if figure == "heaps" else ("placement", self._placements)
        )
        if not self._has_map:
            name = "segment_heap_bytes" if figure == "heaps" else "segment_placed_bytes"
            return timeline(self.capture)[name].values[self._segments].sum(axis=0)[self.events]
        columns = (
            self.capture[f"{table}_{name}"].values[rows] for name in ("start", "stop", "size")
        )
        start, stop, size = columns
        mapped = running_total(start, stop, size, self.capture.sizes["event"])
        if len(mapped) == 1 and not self._filters.keys() & {"match", "pool"}:
            # An old dump's map can lack pools that its totals include.
            name = "heap" if figure == "heaps" else "allocation"
            stated = segment_columns(self.capture)[1][f"stated_{name}_bytes"]
            mapped = np.maximum(mapped, stated[self._segments].clip(0).sum())
        return mapped[self.events]

    def doubt(self, figure: str) -> str:
        """Why a figure that is within its limit may yet be too low; empty if it is exact."""
        guessed = self.capture.get("heap_estimated")
        if figure == "allocated" or guessed is None or not guessed.values[self._heaps].any():
            return ""
        return "The sizes of heaps are not recorded: add a heap_size column."

    def holders(self, figure: str, event: int) -> pd.Series:
        """Bytes by name at an event: of resources, or for fragmentation, stranded in heaps."""
        if figure == "fragmentation":
            state = snapshot(self.capture.isel(heap=self._heaps), event)
            waste = fragmentation(state)
            stranded = waste["heap_gap_bytes"].values * waste["heap_fragmentation"].values
            return pd.Series(stranded.round().astype(np.int64), heap_labels(state))
        rows = self._placements & live_at(self.capture, "placement", event)
        names = self.capture["resource_name"].values[self._resource[rows]]
        sizes = pd.Series(self.capture["placement_size"].values[rows])
        return sizes.groupby(np.where(names == "", UNNAMED, names), sort=False).sum()

    def _fragmentation(self) -> Any:
        if not self._has_map:
            raise self._unanswerable(NO_MAP)
        free, largest = gaps_through_time(self.capture, self._placements)
        return (free - largest) / np.maximum(free, 1)

    def _chosen(self, key: str, *spellings: Any) -> Mask:
        """Rows that have a spelling that matches. Every pattern must match something."""
        chosen = np.full(len(spellings[0]), key not in self._filters)
        for pattern in self._filters.get(key, ()):
            found = np.logical_or.reduce([matches(names, pattern) for names in spellings])
            if not found.any() and not (self._is_baseline and key in ("match", "pool")):
                known = [repr(name) for name in pd.unique(spellings[0])[:6] if name]
                hint = f" Among them: {', '.join(known)}." if known else ""
                raise self._unanswerable(f"{pattern!r} matches no {_NOUNS[key]}.{hint}")
            chosen |= found
        return chosen

    def _unanswerable(self, reason: str) -> UnanswerableError:
        return UnanswerableError(f"In the baseline: {reason}" if self._is_baseline else reason)
