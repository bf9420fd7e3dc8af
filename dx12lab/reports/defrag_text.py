"""What `dx12lab defrag` prints."""

import json
from collections.abc import Mapping
from typing import Any

import xarray as xr

from dx12lab._units import counted, format_bytes
from dx12lab.defrag.verdict import ENDINGS, REASONS, TITLES
from dx12lab.model.allocator_schema import DEFRAGMENT_FIGURES
from dx12lab.model.tables import table
from dx12lab.reports.text import paragraph, text_table

_MOST_BLOCKERS = 12
_COMPARED = {
    "Released": "released_bytes",
    "Copied": "copied_bytes",
    "Moves": "move_count",
    "Passes": "passes",
    "Peak": "peak_heap_bytes",
    "At the end": "final_heap_bytes",
    "Lower bound": "lower_bound_bytes",
}


def defrag_text(plan: xr.Dataset, compared: Mapping[str, xr.Dataset]) -> str:
    """The verdict on `plan`, its figures among those `compared`, and what holds the rest."""
    rows = [
        [TITLES[strategy], *(_figure(each, name) for name in _COMPARED.values())]
        for strategy, each in compared.items()
    ]
    rebinds = counted(plan.sizes["rebind"], "resource needs", "resources need")
    ending = f"It ended because {ENDINGS[plan.attrs['ended']]}. {rebinds} new descriptors."
    parts = [paragraph(plan.attrs["verdict"]), text_table(["Strategy", *_COMPARED], rows)]
    if len(blockers := table(plan, "blocker").nlargest(_MOST_BLOCKERS, "bytes")):
        left = [
            (row.pool or "(all)", REASONS[row.reason].removeprefix("is "), format_bytes(row.bytes))
            for row in blockers.itertuples()
        ]
        parts.append(text_table(["Pool", "Still idle", ""], left, left=2))
    notes = [ending, plan.attrs["simulated"]]
    if rough := [TITLES[name] for name, each in compared.items() if each.attrs.get("exact") == 0]:
        notes += [f"Approximate: {', '.join(rough)}."] * (len(compared) > 1)
    return "\n\n".join([*parts, paragraph(" ".join(notes))])


def defrag_json(plan: xr.Dataset) -> dict[str, Any]:
    """The figures, the resources to rebind, and what holds the rest."""
    names = [figure.name for figure in DEFRAGMENT_FIGURES]
    names += ["ended", "exact", "room_heap", "room_offset", "verdict", "simulated"]
    result = json.loads(plan.attrs["parameters"])
    result |= {name: plan.attrs[name] for name in names if name in plan.attrs}
    for name in ("blocker", "obstacle", "rebind"):
        result[name] = table(plan, name).drop(columns="event", errors="ignore").to_dict("records")
    return result


def _figure(plan: xr.Dataset, name: str) -> str:
    return format_bytes(plan.attrs[name]) if name.endswith("bytes") else f"{plan.attrs[name]:,}"
