"""Tables as CSV that a spreadsheet opens without running anything."""

import os

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab.io.atomic import replacing
from dx12lab.model.rows import positions

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def inert(cell: object) -> object:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    if isinstance(cell, str) and (
        cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS)
    ):
        return f"'{cell}"
    return cell


def without_guard(cells: list[str]) -> list[str]:
    """Undoes `inert`, so that a table that was written here loads with the same names."""
    guarded = tuple(f"'{start}" for start in _FORMULA_STARTS)
    return [cell[1:] if cell.startswith(guarded) else cell for cell in cells]


def csv_text(frame: pd.DataFrame) -> str:
    """The frame as CSV. Its index is a column if it has a name."""
    frame = frame.reset_index() if frame.index.name else frame.copy()
    for column in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[column]):
            frame[column] = frame[column].map(inert)
    return frame.to_csv(index=False, lineterminator="\r\n")


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write atomically, with the byte-order mark that makes Excel read UTF-8."""
    with replacing(path) as draft:
        draft.write_bytes(csv_text(frame).encode("utf-8-sig", "replace"))


def placement_rows(capture: xr.Dataset) -> pd.DataFrame:
    """A Capture in the shape of the placement CSV, with a row for each empty heap too."""
    heap = positions(capture, "heap", capture["placement_heap"])
    resource = positions(capture, "resource", capture["placement_resource"])
    when = ("start", "stop") if capture.sizes["event"] > 1 else ()
    placed = pd.DataFrame(
        {name: capture[f"placement_{name}"].values for name in ("offset", "size", *when)}
        | {
            name: capture[f"resource_{name}"].values[resource]
            for name in ("name", "kind", "alignment", "payload", "pinned")
        }
    )
    placed["payload"] = placed["payload"].mask(capture["resource_reserved"].values[resource], -1)
    # As objects, so that the blanks of unknown values and empty heaps do not make floats.
    placed = placed.astype(object).mask(placed.isin([-1]))
    heap = np.append(heap, np.setdiff1d(np.arange(capture.sizes["heap"]), heap))
    heaps = {name: capture[f"heap_{name}"].values[heap] for name in ("size", "pool")}
    front = {"heap": capture["heap"].values[heap], "heap_size": heaps["size"]}
    return pd.DataFrame(front | {"pool": heaps["pool"]}).join(placed)
