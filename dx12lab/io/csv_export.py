"""Tables as CSV that a spreadsheet opens without running anything."""

import os

import pandas as pd

from dx12lab.io.atomic import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def inert(cell: object) -> object:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    if isinstance(cell, str) and (
        cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS)
    ):
        return f"'{cell}"
    return cell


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
