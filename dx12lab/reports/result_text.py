"""What `summary`, `aliasing`, `defrag` and `stream` print."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from dx12lab._units import NOT_RECORDED, counted, format_bytes, percent
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.defrag.verdict import ENDINGS, REASONS, TITLES, is_approximate, used_segments
from dx12lab.heaps.aliasing.outcome import describe_group
from dx12lab.heaps.fragmentation import describe_waste
from dx12lab.heaps.groups import segment_title
from dx12lab.heaps.lists import UNLISTED
from dx12lab.heaps.moments import describe_event
from dx12lab.heaps.names import UNNAMED
from dx12lab.heaps.owners import with_place
from dx12lab.heaps.padding import most_padded
from dx12lab.heaps.summary import NOMINAL, has_small_committed
from dx12lab.model.feedback_schema import texture_labels
from dx12lab.model.notices import remarks
from dx12lab.model.rows import is_list, is_recorded
from dx12lab.model.run_schema import CAUSES, finest_in_words
from dx12lab.model.tables import table
from dx12lab.reports.list_text import largest_text, totals_text
from dx12lab.reports.text import paragraph, text_table, unlisted
from dx12lab.streaming.verdict import is_compared, is_of_separate_views
from dx12lab.sweeps.verdict import spelled

_SEGMENT = {
    "Budget": "budget",
    "Usage": "usage",
    "Outside": "outside_bytes",
    "Heap bytes": "heap_bytes",
    "Allocated": "allocation_bytes",
    "Idle": "idle_bytes",
}
_RESOURCES = {"Allocations": "allocation_count", "Allocated": "allocation_bytes"}
_SMALL = {
    "Allocations": "small_count",
    "Asked for": "small_payload_bytes",
    "Allocated": "small_bytes",
}
_HEAPS = {"Heaps": "heap_count", "Heap bytes": "heap_bytes", **_RESOURCES, "Idle": "idle_bytes"}
_WASTE = {
    "Padding": "padding_bytes",
    "In gaps": "gap_bytes",
    "Gaps": "gap_count",
    "Largest hole": "largest_hole",
    "Fragmentation": "fragmentation",
    "Empty heaps": "empty_heap_bytes",
}
_NOT_IN_A_LOG = (
    "Heap bytes leave out what the program did not create as a heap or resource, such as back "
    "buffers, descriptor heaps and pipelines."
)
_CANNOT_SHOW = {
    "places": "heaps and places",
    "aliasing": "aliasing",
    "lifetimes": "exact lifetimes",
    "idle": "idle bytes",
}
_MOST_BLOCKERS = 12
_PLAN = {
    "Released": "released_bytes",
    "Copied": "copied_bytes",
    "Moves": "move_count",
    "Passes": "passes",
    "Peak": "peak_bytes",
    "At the end": "final_bytes",
    "Lower bound": "lower_bound_bytes",
}
_MEMORY = {
    "Tile heaps at their peak": "peak_heap_bytes",
    "Most held, in tiles": "peak_used_bytes",
    "Most held, in whole mips instead": "peak_whole_mip_bytes",
    "Most wanted, in tiles": "needed_bytes",
    "Most wanted, in whole mips instead": "whole_mip_bytes",
    "Whole chains instead": "full_chain_bytes",
    "Packed tails, in all of those": "tail_bytes",
}
_SHARPNESS = {
    "Wanted tiles missing": "missing_share",
    "Frames with none missing": "sharp_share",
    "Longest wait for a tile": "time_to_sharp",
    "Mean wait for a tile": "mean_delay",
    "Popped in": "pop_in",
}
_TRAFFIC = {"Loaded": "loads", "Of those, loaded again": "reloads", "Read": "read_bytes"}
_PREFETCHING = {
    "Popped in, between cuts": "pop_in_between_cuts",
    "Popped in, in all": "pop_in",
    "Wanted tiles missing": "missing_share",
    "Tile heaps at their peak": "peak_heap_bytes",
    "Most held, in tiles": "peak_used_bytes",
    "Read": "read_bytes",
}
_PREFETCHES = {
    "Issued": "prefetched",
    "Used": "prefetches_used",
    "Wasted": "prefetches_wasted",
    "Read for the wasted": "wasted_read_bytes",
    "Most held before use": "peak_ahead_bytes",
}


def summary_text(
    state: xr.Dataset, totals: xr.Dataset, waste: xr.Dataset, *, most_rows: int
) -> str:
    """The verdict, then the tables of each segment that holds anything."""
    verdict = totals.attrs["verdict"]
    parts = [paragraph(verdict), paragraph(describe(state, verdict))]
    if is_list(state):
        return "\n\n".join([*parts, *_list_tables(state, totals, most_rows)])
    segments = table(totals, "segment")
    titles = [segment_title(row.name, row.kind) for row in segments.itertuples()]
    if len(segments):
        parts.append(_figures(segments.assign(name=titles), "Segment", _SEGMENT))
    if not state.sizes["heap"]:
        return "\n\n".join(parts)
    used = segments.assign(title=titles).query("heap_count > 0")
    for row in sorted(used.itertuples(), key=lambda row: row.kind != "video"):
        parts.append(paragraph(f"== {row.title} =="))
        parts += _segment_tables(totals, waste, row.Index, most_rows)
    parts.append(paragraph(describe_waste(waste)))
    parts.append(
        paragraph(
            f"Fragmentation is {waste.attrs['formula']}. Holes are measured at an alignment of "
            f"{format_bytes(waste['alignment'])}."
        )
    )
    return "\n\n".join(parts)


def _list_tables(state: xr.Dataset, totals: xr.Dataset, most_rows: int) -> Iterator[str]:
    yield from totals_text(totals)
    for name in ("owner", "kind", "format"):
        rows = table(totals, name)
        if len(rows):
            yield _figures(
                _with_rest(rows.assign(name=rows.index), most_rows), name.capitalize(), _RESOURCES
            )
    yield from largest_text(state, most_rows)


def describe(state: xr.Dataset, verdict: str = "") -> str:
    """Where the figures come from, what that source cannot show, and what `verdict` leaves out."""
    origin = [state.attrs.get(name) for name in ("source", "source_format", "gpu")]
    missing = [words for name, words in _CANNOT_SHOW.items() if not is_recorded(state, name)]
    if not (state["resource_payload"].values >= 0).any():
        missing.insert(0, "padding")
    sentences = [f"From {', '.join(filter(None, origin))}."] if any(origin) else []
    sentences += filter(None, [state.attrs.get("unlisted"), *remarks(state, verdict)])
    if missing:
        sentences.append(f"{NOT_RECORDED.capitalize()}: {', '.join(missing)}.")
    if state.attrs.get("source_format", "").startswith("dx12lab event log"):
        sentences.append(_NOT_IN_A_LOG)
    if has_small_committed(state):
        sentences.append(f"{NOMINAL}.")
    count = int(state["resource_estimated"].sum()) if "resource_estimated" in state else 0
    if count and "simulated" not in state.attrs:
        sentences.append(f"The sizes of {count:,} of the resources are estimates.")
    if not is_recorded(state, "units"):
        sentences.append("Its units are the program's own, and are shown as bytes.")
    return " ".join(sentences)


def _segment_tables(
    totals: xr.Dataset, waste: xr.Dataset, segment: str, most_rows: int
) -> Iterator[str]:
    for data, name, columns in (
        (totals, "owner", _RESOURCES),
        (totals, "kind", _RESOURCES),
        (totals, "method", _HEAPS),
        (totals, "pool", _HEAPS),
        (waste, "pool", _WASTE),
    ):
        rows = table(data, name)
        rows = rows[rows["segment"] == segment]
        if name == "owner" and len(rows):
            yield from _owner_tables(rows, most_rows)
        elif len(rows):
            yield _figures(rows, name.capitalize(), columns)


def _owner_tables(owners: pd.DataFrame, most_rows: int) -> Iterator[str]:
    """The largest, and then those with much padding, however small they are."""
    if "place" in owners:
        owners = owners.assign(name=list(map(with_place, owners["name"], owners["place"])))
    yield _figures(_with_rest(owners, most_rows), "Owner", _RESOURCES)
    if len(padded := most_padded(owners)):
        yield _figures(padded[:most_rows], "Mostly padding", _SMALL)


def _with_rest(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """The first rows and any that are unnamed or unlisted, then one for all the others."""
    is_kept = (rows.reset_index().index < most) | rows["name"].isin([UNNAMED, UNLISTED])
    rest = rows[~is_kept]
    if len(rest) < 2:
        return rows
    total = rest[list(_RESOURCES.values())].sum().to_dict() | {"name": f"({len(rest):,} more)"}
    return pd.concat([rows.loc[is_kept, list(total)], pd.DataFrame([total])])


def _figures(rows: pd.DataFrame, title: str, columns: dict[str, str]) -> str:
    cells = [[_cell(name, value) for value in rows[name]] for name in columns.values()]
    return text_table([title, *columns], zip(rows["name"], *cells, strict=True))


def _cell(name: str, value: Any) -> str:
    if pd.isna(value):
        return NOT_RECORDED
    if name == "fragmentation":
        return f"{value:.0%}"
    return f"{value:,}" if name.endswith(("_count", "passes")) else format_bytes(value)


def aliasing_text(result: xr.Dataset, *, most_rows: int) -> str:
    """The verdict, each fault once however many frames repeat it, and the top groups."""
    parts = [paragraph(text) for text in (result.attrs["verdict"], *remarks(result))]
    faults = table(result, "hazard").groupby(
        ["resource", "kind", "other"], sort=False, dropna=False
    )
    firsts = faults.head(1).assign(times=faults.size().to_numpy())
    for row in firsts.head(most_rows).itertuples():
        again = f" ({row.times:,} times in all)" if row.times > 1 else ""
        heading = paragraph(f"At {describe_event(result, row.event)}: {row.kind}{again}")
        parts.append(f"{heading}\n{paragraph(row.message)}")
    parts += unlisted(len(firsts) - most_rows, "more fault")
    findings = table(result, "finding")
    for row in findings.head(most_rows).itertuples():
        heading = paragraph(f"At {describe_event(result, row.event)}: {row.rule}")
        parts.append(f"{heading}\n{paragraph(row.message)}")
    parts += unlisted(len(findings) - most_rows, "more broken rule")
    if result.sizes["group"]:
        groups = table(result, "group").nlargest(most_rows, "saved_bytes")
        rows = [
            (
                row.heap_name,
                describe_group(result, row.Index),
                f"{row.offset:#x}",
                *map(format_bytes, (row.size, row.saved_bytes)),
            )
            for row in groups.itertuples()
        ]
        parts.append(text_table(("Heap", "Overlapping", "Offset", "Size", "Saved"), rows, left=2))
    return "\n\n".join(parts)


def defrag_text(plan: xr.Dataset, compared: Mapping[str, xr.Dataset]) -> str:
    """The verdict on `plan`, and for each segment its figures among those `compared`."""
    parts = [paragraph(plan.attrs["verdict"])]
    segments, blockers = used_segments(plan), table(plan, "blocker")
    for row in [each for each in segments if each["idle_bytes"] or each["targeted"]]:
        rows = [
            table(each, "segment").loc[[row["id"]]].assign(name=TITLES[strategy])
            for strategy, each in compared.items()
        ]
        title = segment_title(row["name"], row["kind"]) if len(segments) > 1 else "Strategy"
        parts.append(_figures(pd.concat(rows), title, _PLAN))
        here = blockers[blockers["segment"] == row["id"]].nlargest(_MOST_BLOCKERS, "bytes")
        if left := [
            (pool or "(all)", REASONS[reason].removeprefix("is "), format_bytes(size))
            for pool, reason, size in here[["pool", "reason", "bytes"]].to_numpy()
        ]:
            parts.append(text_table(["Pool", "Still idle", ""], left, left=2))
    rebinds = counted(plan.sizes["rebind"], "resource needs", "resources need")
    notes = [f"It ended because {ENDINGS[plan['ended'].item()]}. {rebinds} new descriptors."]
    notes += remarks(plan)
    rough = [TITLES[name] for name, each in compared.items() if is_approximate(each)]
    if rough and len(compared) > 1:
        notes.append(f"Approximate: {', '.join(rough)}.")
    return "\n\n".join([*parts, paragraph(" ".join(notes))])


def stream_text(run: xr.Dataset, *, most_rows: int) -> str:
    """The verdict, then tables of the figures and of the hungriest textures."""
    about = f"{counted(run.sizes['texture'], 'texture')}, {counted(run.sizes['frame'], 'frame')}."
    parts = [paragraph(run.attrs["verdict"]), paragraph(" ".join([about, *remarks(run)]))]
    tables = {"Memory": _MEMORY, "Sharpness": _SHARPNESS, "Storage": _TRAFFIC}
    if is_compared(run):
        parts.append(text_table(["Prefetching", "Without", "With", "Oracle"], prefetch_rows(run)))
        tables = {"Prefetches": _PREFETCHES, **tables}
    if is_of_separate_views(run):
        tables = {"Memory": {k: name for k, name in _MEMORY.items() if "peak" not in name}}
    for title, names in tables.items():
        rows = [(label, _run_figure(run, name)) for label, name in names.items()]
        parts.append(text_table([title, ""], rows))
    if "Sharpness" in tables and (missing := int(run["frame_missing"].sum())):
        late = {cause.capitalize(): int(run[f"frame_late_{cause}"].sum()) for cause in CAUSES}
        rows = [(cause, percent(count / missing)) for cause, count in late.items()]
        parts.append(text_table(["Missing because of", ""], rows))
    return "\n\n".join([*parts, _textures(run, most_rows)])


def prefetch_rows(run: xr.Dataset) -> list[tuple[str, ...]]:
    """Each figure without prefetching, with it, and with an oracle where that is a bound."""

    def cell(name: str) -> str:
        return _run_figure(run, name) if name in run else ""

    return [
        (label, cell(f"baseline_{name}"), cell(name), cell(f"oracle_{name}"))
        for label, name in _PREFETCHING.items()
    ]


def _run_figure(run: xr.Dataset, name: str) -> str:
    value = run[name].item()
    return "past the end" if name == "time_to_sharp" and value < 0 else spelled(run[name], value)


def _textures(run: xr.Dataset, most_rows: int) -> str:
    shown = {"name": texture_labels(run), "finest_mip": finest_in_words(run)}
    textures = table(run, "texture").assign(**shown).nlargest(most_rows, "peak_wanted")
    rows = [
        (
            each.name,
            f"{each.width}x{each.height}",
            each.finest_mip,
            format_bytes(each.peak_wanted * TILE_BYTES),
            f"{each.loads:,}",
        )
        for each in textures.itertuples()
    ]
    text = text_table(["Texture", "Size", "Finest mip", "Most wanted", "Loads"], rows)
    others = run.sizes["texture"] - len(rows)
    return f"{text}\n({others:,} more)" if others else text
