"""What `diff` and `check` print about growth."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._units import NOT_RECORDED, format_bytes
from dx12lab.heaps.budgets.limits import SIDE_NAMES
from dx12lab.heaps.comparisons import moment_words
from dx12lab.heaps.cutoffs import growth_words
from dx12lab.heaps.diff.by_caller import with_callers_shown
from dx12lab.heaps.diff.result import SIDES, compared
from dx12lab.heaps.groups import segment_title
from dx12lab.heaps.names import UNNAMED
from dx12lab.model.budget import LIMITS
from dx12lab.model.notices import remarks
from dx12lab.model.rows import Integers, is_list, is_recorded, records
from dx12lab.model.tables import table
from dx12lab.reports.list_text import NOT_LISTED, owner_growth_text
from dx12lab.reports.text import paragraph, printable, text_table, unlisted

COMPARED = ("Compared", "Memory", "Baseline", "Now", "Growth")
_MOST_COMPARISONS = 12
_change = partial(format_bytes, signed=True)
_TOTALS = {"Address space": "address_space", "Peak heap bytes": "peak_bytes"}


def diff_text(result: xr.Dataset, *, most_rows: int) -> str:
    """The verdict, the moments, the totals, each segment's parts, and the biggest changes."""
    sides = [paragraph(f"{side.capitalize()}: {result.attrs[side]}") for side in SIDES]
    parts = ["\n".join(map(paragraph, [result.attrs["verdict"], *remarks(result)]))]
    parts += [*_moments(result, most_rows), "\n".join(sides)]
    if is_list(result):
        parts += owner_growth_text(result, most_rows)
    else:
        parts += [_totals(result), *_reasons(result, most_rows)]
        parts += [_heaps(result)] if is_recorded(result, "map") else []
    changed = np.flatnonzero(result["resource_change"].values != "unchanged")
    if len(changed):
        rows = change_rows(result, shown := changed[:most_rows])
        rows["growth"] = [*map(growth_words, records(result.isel(resource=shown), "resource"))]
        titles = ("Resource", "Change", "Matched by", "Before", "After", "Growth")
        parts.append(text_table(titles, zip(*rows.values(), strict=True), left=5))
        parts += unlisted(len(changed) - most_rows, "smaller change")
    return "\n\n".join(parts)


def comparison_rows(result: xr.Dataset) -> pd.DataFrame:
    """The moments at which histories were compared, in words and worst first."""
    rows, names = compared(result), result["segment_name"].to_series()
    figures = ["heap_bytes_before", "heap_bytes_after", "heap_growth", "placed_growth"]
    return pd.DataFrame(
        [
            vars(row) | {"moment": moment_words(row), "segment_name": names.get(row.segment, "")}
            for row in rows
        ],
        columns=["moment", "segment_name", *figures],
    )


def change_rows(result: xr.Dataset, at: Integers | slice) -> dict[str, list[Any]]:
    """Some rows of the resource table, in words but for their growth."""
    rows = with_callers_shown(table(result.isel(resource=at), "resource"))
    committed = result["heap_kind"].values == "committed"

    def place(id_: int, size: int, heap: int, heap_name: str, offset: int) -> str:
        if pd.isna(size) and is_list(result):
            return NOT_LISTED
        if pd.isna(id_) or pd.isna(heap):
            return "-" if pd.isna(id_) else format_bytes(size)
        where = ", committed" if committed[heap] else f" in {heap_name} +{offset:#x}"
        return format_bytes(size) + where

    def places(side: str) -> list[str]:
        fields = ("id_{}", "size_{}", "heap_{}", "heap_{}_name", "offset_{}")
        return list(map(place, *(rows[field.format(side)] for field in fields)))

    old, new = (rows[field].replace("", UNNAMED) for field in ("name_before", "name"))
    return {
        "name": new.where(~rows["renamed"], old + " -> " + new).tolist(),
        "change": rows["change"].tolist(),
        "matched_by": rows["matched_by"].replace("none", "").tolist(),
        **{side: places(side) for side in SIDES},
        "growth": known_growth(rows).tolist(),
    }


def known_growth(rows: pd.DataFrame) -> pd.Series:
    """Of rows of a diff: NaN, and not 0, where nothing is known of it."""
    return rows["growth"].astype(float).where(rows.get("least_growth", rows["growth"]).notna())


def moment_rows(result: xr.Dataset) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """The titles and cells of `comparison_rows`."""
    cells: list[tuple[str, ...]] = [
        (when, where, format_bytes(old), format_bytes(new), _change(heaps), _change(placed))
        for when, where, old, new, heaps, placed in comparison_rows(result).itertuples(index=False)
    ]
    return ("Compared", "Segment", "Heaps before", "After", "Growth", "In allocations"), cells


def _moments(result: xr.Dataset, most_rows: int) -> list[str]:
    titles, cells = moment_rows(result)
    rest = unlisted(len(cells) - most_rows, "smaller comparison")
    return [text_table(titles, cells[:most_rows], left=2), *rest] if cells else []


def _totals(result: xr.Dataset) -> str:
    figures: list[tuple[Any, ...]] = []
    for segment in records(result, "segment"):
        for title, name in (("heaps", "heap_bytes"), ("placed", "placed_bytes")):
            where = segment_title(segment["name"], segment["kind"])
            figures.append((f"{where}: {title}", *(segment[f"{name}_{side}"] for side in SIDES)))
    for title, name in _TOTALS.items():
        figures.append((title, *(int(result[f"total_{name}_{side}"]) for side in SIDES)))
    rows = []
    for title, old, new in figures:
        growth = _change(new - old) if min(old, new) >= 0 else NOT_RECORDED
        if old or new:
            rows.append((title, format_bytes(old), format_bytes(new), growth))
    return text_table(("", "Before", "After", "Growth"), rows)


def _reasons(result: xr.Dataset, most_rows: int) -> Iterator[str]:
    for segment, parts in table(result, "part").groupby("segment_name", sort=False):
        owners, others = parts[parts["owner"] != ""], parts[parts["owner"] == ""]
        rows = owners[["name", "growth"]].values.tolist()
        if len(rows) > most_rows + 1:
            rest = owners["growth"].iloc[most_rows:]
            rows[most_rows:] = [[f"({len(rest):,} more)", rest.sum()]]
        rows += [*others[["name", "growth"]].values.tolist(), ["= heaps", parts["growth"].sum()]]
        yield text_table((f"Growth in {segment}", ""), [(name, _change(n)) for name, n in rows])


def _heaps(result: xr.Dataset) -> str:
    heaps = table(result, "heap").query("kind == 'explicit'")
    changes = [heaps[heaps["change"] == change]["size"] for change in ("created", "freed")]
    created, freed = (f"{len(sizes):,} ({format_bytes(sizes.sum())})" for sizes in changes)
    return f"Explicit heaps created: {created}; freed: {freed}."


def check_text(result: xr.Dataset) -> str:
    lines = [paragraph(each) for each in (result.attrs["verdict"], *remarks(result))]
    for rule, culprits in rules_of(result):
        lines += ["", paragraph(f"[{status_of(rule)}] {rule.name} ({rule.limit})")]
        lines.append(paragraph(rule.message))
        lines += [f"{size:>14}  {printable(name)}" for name, size in culprits]
        if rows := growth_rows(result, rule.Index):
            lines += ["", text_table(COMPARED, rows, left=2)]
    return "\n".join(lines)


def status_of(rule: Any) -> str:
    word = "pass" if rule.passed else rule.level.upper()
    return f"{word}, no answer" if rule.status == "unanswered" else word


def growth_rows(result: xr.Dataset, rule: str) -> list[tuple[str, ...]]:
    """Where a limit on growth was held, worst first, if that was more than once."""
    own = table(result.isel(comparison=result["comparison_rule"].values == rule), "comparison")
    rows = [
        (
            moment_words(row, SIDE_NAMES) or "the two snapshots",
            row.memory,
            *map(format_bytes, (row.bytes_before, row.bytes_after)),
            _change(row.growth),
        )
        for row in own[:_MOST_COMPARISONS].itertuples()
    ]
    if rest := len(own) - len(rows):
        rows.append((f"({rest:,} more, in --json)", "", "", "", ""))
    return rows if len(rows) > 1 else []


def rules_of(result: xr.Dataset) -> Iterator[tuple[Any, list[tuple[str, str]]]]:
    culprits = table(result, "culprit")
    for rule in table(result, "rule").itertuples():
        own = culprits[culprits["rule"] == rule.Index]
        sizes = [format_bytes(size, signed=LIMITS[rule.limit][1]) for size in own["bytes"]]
        yield rule, list(zip(own["name"], sizes, strict=True))
