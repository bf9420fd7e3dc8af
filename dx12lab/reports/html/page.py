"""What a page with a table and a heap map holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import xarray as xr

from dx12lab.model.rows import Integers
from dx12lab.plots.data_table import Column
from dx12lab.plots.map_columns import Colouring

# The title of every column that a page may have, by how it is shown.
_TITLES = {
    "text": {
        "kind": "Kind",
        "format": "Format",
        "texels": "Texels",
        "note": "Note",
        "finest_mip": "Finest mip",
        "segment_name": "Memory",
        "pool": "Pool",
        "heap": "Heap",
        "source_heap": "From",
        "destination_heap": "To",
        "reason": "Why",
        "moment": "Moment",
        "change": "Change",
        "heap_before_name": "Heap before",
        "heap_after_name": "Heap after",
        "matched_by": "Matched by",
        "action": "Action",
        "quality": "Quality lost",
        "accuracy": "Figure",
        "without": "Without",
        "with": "With",
        "oracle": "Oracle",
    },
    "number": {
        "allocation_count": "Allocations",
        "small_count": "Allocations",
        "pass": "Pass",
        "width": "Width",
        "height": "Height",
        "loads": "Loads",
        "resource_count": "Resources",
        **dict.fromkeys(("offset", "source_offset", "destination_offset"), "Offset (bytes)"),
    },
    "bytes": {
        "size": "Size",
        "budget": "Budget",
        "usage": "Usage",
        "heap_bytes": "Heap bytes",
        "allocation_bytes": "Allocated",
        "small_bytes": "Allocated",
        "small_payload_bytes": "Asked for",
        "idle_bytes": "Idle",
        "bytes": "Idle",
        "size_before": "Size before",
        "size_after": "Size after",
        "bytes_before": "Before",
        "bytes_after": "After",
        "heap_bytes_before": "Heaps before",
        "heap_bytes_after": "Heaps after",
        "peak_wanted_bytes": "Most wanted",
        "saved_bytes": "Saves",
        "after_bytes": "Leaves",
        "new_size": "Then",
    },
    "change": {"growth": "Growth", "heap_growth": "Heaps", "placed_growth": "Allocated"},
}
_COLUMNS = {
    name: Column(name, title, shows)
    for shows, titles in _TITLES.items()
    for name, title in titles.items()
}


class Listing:
    """A table, in which `noun` heads the names. If it is searchable, its index holds the ids of
    the map's resources. With `bars`, its last column is also drawn."""

    def __init__(
        self, title: str, rows: pd.DataFrame, fields: str, noun: str = "Name", *, bars: bool = False
    ) -> None:
        known = _COLUMNS | {"name": Column("name", noun)}
        self.title, self.rows = title, rows
        self.columns = [known[name] for name in fields.split()]
        if bars:
            sizes = rows[self.columns[-1].field].abs().to_numpy(float)
            self.rows = rows.assign(bar=100 * sizes / sizes.max(initial=1))


@dataclass
class Map:
    capture: xr.Dataset
    colours: Colouring
    layout: dict[str, Any] = field(default_factory=dict)  # options of MapLayout


@dataclass
class Page:
    title: str
    verdict: str
    notes: list[str]
    listing: Listing
    map: Map | None = None
    #: A caption for each event that the slider stops at.
    steps: dict[int, str] = field(default_factory=lambda: {0: ""})
    first_event: int = 0
    curves: dict[str, Any] = field(default_factory=dict)  # bytes at every event
    curve_axis: str = ""
    clock: xr.Dataset | None = None  # or the Capture whose frames and markers label it
    lead: Listing | None = None  # above the listing
    paragraphs: dict[str, str] = field(default_factory=dict)  # under that, by their titles
    breakdowns: list[Listing] = field(default_factory=list)
    stacks: pd.Series | None = None  # text, by the ids of the map's resources


@dataclass
class Marks:
    """How a page opens. Ids are those of its listing, so they need no names."""

    search: str = ""
    found: Integers | None = None  # by the search, until the reader types another
    kept: Integers | None = None  # by filters
    selection: Sequence[int] = ()
