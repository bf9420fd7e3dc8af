"""Growth between lists that have only their largest rows.

A row that one list lacks may be there all the same, at any size up to that list's smallest row,
its cut-off. So growth is a range.
"""

from typing import Any

import numpy as np
import xarray as xr

from dx12lab._units import NOT_RECORDED, format_bytes
from dx12lab.heaps.lists import UNLISTED, list_totals, optional
from dx12lab.model.rows import Columns, Integers, column, is_list
from dx12lab.model.schema import real

GROWTH_RANGE = tuple(
    real(f"{end}_growth", f"Of lists, the {end} that it can have grown", "bytes", optional=True)
    for end in ("least", "most")
)


def cutoff_of(capture: xr.Dataset) -> int:
    """The smallest row of a list that has only the largest; else 0."""
    if not is_list(capture) or "largest" not in optional(capture, "segment_listed"):
        return 0
    sizes = column(capture, "resource_size")
    return int(sizes.min()) if len(sizes) and list_totals(capture)["unlisted_bytes"].any() else 0


def growth_range(change: Integers, more_rows: Integers, cutoffs: tuple[int, int]) -> Columns:
    """From the change in listed bytes and in the number of rows. `growth` is what is certain."""
    least = change - more_rows.clip(0) * cutoffs[0]
    most = change + (-more_rows).clip(0) * cutoffs[1]
    return {"growth": np.clip(0, least, most), "least_growth": least, "most_growth": most}


def owner_growth(owner: Columns, more_rows: Integers, cutoffs: tuple[int, int]) -> Columns:
    """The same for a table of owners, in which what is not certain goes to the unlisted."""
    change, is_rest = owner["bytes_after"] - owner["bytes_before"], owner["name"] == UNLISTED
    columns = growth_range(change, more_rows * ~is_rest, cutoffs)
    for rest in np.flatnonzero(is_rest):
        near = owner["segment"] == owner["segment"][rest]
        sure, least, most = (change[near].sum() - each[near].sum() for each in columns.values())
        for name, shift in zip(columns, (sure, most, least), strict=True):
            columns[name][rest] += shift
    return columns


def growth_notes(result: xr.Dataset) -> list[str]:
    """For a table or chart of a diff that has room for one figure, and not for a range."""
    ends = [result.get(f"resource_{field.name}", 0) for field in GROWTH_RANGE]
    if "segment_least_growth" in result:  # the verdict says that none is known
        return []
    note = f"Growth is only what is certain, which may be nothing; {UNLISTED} has the rest."
    return [note] if np.any(ends[0] != ends[1]) else []


def growth_words(row: Any) -> str:
    """The growth of a row of a result, as one figure or as a range."""
    least, most = (row.get(field.name, row["growth"]) for field in GROWTH_RANGE)
    if np.isnan(least):
        return NOT_RECORDED
    return " to ".join(dict.fromkeys(format_bytes(int(n), signed=True) for n in (least, most)))
