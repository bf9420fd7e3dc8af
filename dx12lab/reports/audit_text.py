"""A result of `audit_textures` as rows, as text and as JSON."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._units import format_bytes, percent
from dx12lab.feedback.audit import AT_EACH
from dx12lab.feedback.audit_formats import LONGEST_SIDE
from dx12lab.model.notices import remarks
from dx12lab.model.rows import column, records
from dx12lab.model.tables import table, with_missing
from dx12lab.reports.json_output import as_plain
from dx12lab.reports.text import paragraph, text_table, unlisted

_ORDER = ("reduce", "too_small", "stand_in", "not_seen", "keep")


def advice_of(row: dict[str, Any]) -> str:
    """What to do about a row of the table `texture`, in a few words."""
    words = {
        "keep": "keep",
        "reduce": "reduce",
        "too_small": f"too small ({row['magnification']}x)",
        "not_seen": "not seen",
        "stand_in": "image missing",
    }[row["status"]]
    return f"{words}; tiles would pay" if row["tiles_pay"] else words


def sizes_to_use(row: dict[str, Any]) -> list[tuple[int, int]]:
    """At each resolution, for a row of `ranked`: the advised size, or more if that is too small."""
    each = (row[f"{name}_at"] for name in ("advised_width", "advised_height", "magnification"))
    sizes = []
    for width, height, wanted in zip(*each, strict=True):
        times = max(min(wanted, LONGEST_SIDE // max(width, height, 1)), 1)
        sizes.append((width * times, height * times))
    return sizes


def ranked(audit: xr.Dataset) -> list[dict[str, Any]]:
    """The textures, with the largest saving first, and what each resolution asks of them."""
    rows = records(audit, "texture")
    for at, row in enumerate(rows):
        row["mip_pixels"] = column(audit, "mip_pixels")[at].tolist()
        row |= {f"{name}_at": column(audit, f"{name}_at")[at].tolist() for name in AT_EACH}
    return sorted(
        rows, key=lambda row: (_ORDER.index(row["status"]), -row["saved_bytes"], -row["bytes"])
    )


def audit_rows(audit: xr.Dataset) -> pd.DataFrame:
    """For CSV: the table `texture`, then each resolution's advice, and the pixels by mip."""
    more = {}
    for resolution in column(audit, "resolution") if audit.sizes["resolution"] > 1 else ():
        for name in AT_EACH:
            values = audit[f"{name}_at"].sel(resolution=resolution).variable
            more[f"{name}_{resolution}"] = with_missing(values)
    pixels = zip(column(audit, "mip"), column(audit, "mip_pixels").T, strict=True)
    return table(audit, "texture").assign(**more, **{f"pixels_mip_{n}": each for n, each in pixels})


def audit_json(audit: xr.Dataset) -> dict[str, Any]:
    result = as_plain(audit.drop_dims("mip"))
    labels = column(audit, "resolution").tolist()
    for at, row in enumerate(result["texture"]):
        row["mip_pixels"] = column(audit, "mip_pixels")[at].tolist()
        for name in AT_EACH:
            values = column(audit, f"{name}_at")[at]
            known = np.where(values < 0, None, values)  # type: ignore[call-overload]
            row[f"{name}_at"] = dict(zip(labels, known, strict=True))
    return result


def audit_text(audit: xr.Dataset, *, most_rows: int) -> str:
    rows, labels = ranked(audit), column(audit, "resolution")
    titles = ["Texture", "Advice", "Size", "Format", "Bytes", "Pixels"]
    titles += [*(f"At {label}" for label in labels), "Saves"]
    lines = [paragraph(audit.attrs["verdict"]), ""]
    lines += [text_table(titles, map(_cells, rows[:most_rows]), left=2)]
    lines += unlisted(len(rows) - most_rows, "texture")
    return "\n".join([*lines, "", *map(paragraph, remarks(audit))])


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        *(row["name"], advice_of(row), _size(row["width"], row["height"])),
        row["format"].partition("_")[0] or "-",
        format_bytes(row["bytes"]) if row["bytes"] >= 0 else "-",
        percent(row["share"]),
        *(_size(*each) for each in sizes_to_use(row)),
        format_bytes(row["saved_bytes"]) if row["saved_bytes"] else "-",
    ]


def _size(width: int, height: int) -> str:
    return f"{width}x{height}" if width > 0 else "-"
