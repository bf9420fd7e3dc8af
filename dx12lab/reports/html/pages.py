"""The page of a Capture."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._units import format_bytes
from dx12lab.heaps.callers import has_callstacks
from dx12lab.heaps.fragmentation import describe_waste, fragmentation
from dx12lab.heaps.groups import segment_columns, segment_title, verdict_order
from dx12lab.heaps.moments import describe_event
from dx12lab.heaps.owners import BY_DEFAULT, Grouping, with_callers_as_names, with_place
from dx12lab.heaps.padding import most_padded
from dx12lab.heaps.peaks import bytes_by_segment, live_bytes
from dx12lab.heaps.snapshot import Moment, find_event, snapshot
from dx12lab.heaps.summary import summary
from dx12lab.model.rows import Integers, is_list, is_recorded, only_requests, records
from dx12lab.model.stack_text import resource_stacks
from dx12lab.model.tables import table
from dx12lab.plots import map_columns
from dx12lab.plots.map_columns import colouring
from dx12lab.plots.map_layout import MapLayout
from dx12lab.reports.html.map_data import affordable_events
from dx12lab.reports.html.masking import Mask
from dx12lab.reports.html.page import Listing, Map, Page
from dx12lab.reports.list_text import resource_rows
from dx12lab.reports.result_text import describe

ONE_MOMENT = "This is one moment of a history."


def stacks_of(capture: xr.Dataset) -> pd.Series | None:
    if not has_callstacks(capture):
        return None
    return pd.Series(resource_stacks(capture), capture["resource"].values, object)


def curves_by_segment(capture: xr.Dataset, table: str) -> dict[str, Integers]:
    """The bytes of heaps or placements at each event, by segment in use, video memory first."""
    segments, totals = segment_columns(capture)[1], bytes_by_segment(capture, table)
    curves: dict[str, Integers] = {}
    for at in verdict_order(segments["kind"], totals.max(axis=1)):
        title = segment_title(segments["name"][at], segments["kind"][at])
        curves[title] = curves.get(title, 0) + totals[at]
    return {title: curve for title, curve in curves.items() if curve.any()}


def footprint(capture: xr.Dataset) -> dict[str, Integers]:
    if capture.sizes["event"] == 1:
        return {}
    if is_recorded(capture, "map") and only_requests(capture):
        return {"Requested": live_bytes(capture, "resource")}
    curves = {f"{title}: heaps": each for title, each in curves_by_segment(capture, "heap").items()}
    main = list(curves_by_segment(capture, "placement").items())[:1]
    return curves | {f"{title}: allocated": each for title, each in main}


def capture_page(
    capture: xr.Dataset,
    mask: Mask | None,
    at: Moment,
    grouping: Grouping,
    *,
    color_by: str = "kind",
    **options: Any,
) -> Page:
    """`options` are those of `MapLayout`."""
    real, event = capture, find_event(capture, at)
    if mask:
        capture, grouping = mask.with_owners(real, grouping), BY_DEFAULT
        if real.attrs.get("moment"):
            capture.attrs["moment"] = " ".join(one_moment(capture))
    state = snapshot(capture, event)
    totals = summary(state, **grouping._asdict())
    colours = colouring(capture, color_by, grouping)
    capture, state = (with_callers_as_names(each, grouping) for each in (capture, state))
    if is_list(state):
        return _list_page(state, totals)
    verdict = totals.attrs["verdict"]
    waste = describe_waste(fragmentation(state)) if state.sizes["heap"] else ""
    layout = MapLayout(capture, event, **options)
    heaps = np.array(map_columns.heap_labels(layout, np.arange(capture.sizes["heap"])), object)
    resource, heap, placement = (
        each[layout.leads] for each in (layout.resource, layout.heap, layout.placement)
    )
    rows = pd.DataFrame(
        {
            "name": capture["resource_name"].values[resource],
            "kind": capture["resource_kind"].values[resource],
            "heap": heaps[heap],
            "size": capture["placement_size"].values[placement],
            "offset": capture["placement_offset"].values[placement],
        },
        index=pd.Index(capture["resource"].values[resource], name="resource"),
    ).sort_values("size", ascending=False, kind="stable")
    is_history = capture.sizes["event"] > 1
    when = f" at {describe_event(capture, event)}" if is_history else ""
    made = capture.attrs.get("verdict", "") if capture.attrs.get("made_by") else ""
    allocated = "allocation_count allocation_bytes"
    held = f"heap_bytes {allocated} idle_bytes"
    return Page(
        "Where the memory went",
        verdict,
        [made, waste, describe(state, verdict)],
        Listing(f"Allocations{when}", rows, "name kind heap size offset"),
        Map(capture, colours, options),
        {
            each: f"At {describe_event(capture, each)}." if is_history else ""
            for each in affordable_events(capture, 60, event)
        },
        event,
        curves=footprint(capture),
        clock=capture,
        stacks=stacks_of(capture),
        breakdowns=[
            Listing(
                "Segments", table(totals, "segment"), f"name kind budget usage {held}", "Segment"
            ),
            *_owner_listings(table(totals, "owner")),
            Listing("Pools", table(totals, "pool"), f"name segment_name {held}", "Pool"),
        ],
    )


def _list_page(state: xr.Dataset, totals: xr.Dataset) -> Page:
    verdict, fields = totals.attrs["verdict"], "name allocation_count allocation_bytes"
    groups = {name: table(totals, name) for name in ("owner", "kind", "format")}
    return Page(
        "Where the memory went",
        verdict,
        [describe(state, verdict)],
        Listing("Resources", resource_rows(state), "name size kind format texels note"),
        breakdowns=[
            Listing(
                f"By {name}", rows.assign(name=rows.index), fields, name.capitalize(), bars=True
            )
            for name, rows in groups.items()
        ],
    )


def _owner_listings(owners: pd.DataFrame) -> Iterator[Listing]:
    if "place" in owners:
        owners = owners.assign(name=list(map(with_place, owners["name"], owners["place"])))
    yield Listing("Owners", owners, "name segment_name allocation_count allocation_bytes", "Owner")
    padded = [most_padded(rows) for _, rows in owners.groupby("segment", sort=False)]
    fields = "name segment_name small_count small_payload_bytes small_bytes"
    yield Listing("Mostly padding", pd.concat([owners[:0], *padded]), fields, "Owner")


def one_moment(state: xr.Dataset) -> Iterator[str]:
    """In place of the sentences about a snapshot's moment, which may hold names."""
    yield ONE_MOMENT
    for row, now in zip(records(state, "segment"), bytes_by_segment(state, "heap"), strict=False):
        yield from peak_sentences(row, row.get("peak_heap_bytes", -1), now[0])


def peak_sentences(segment: dict[str, Any], peak: int, now: int) -> Iterator[str]:
    title = segment_title(segment["name"], segment["kind"])
    if peak > now:
        yield f"{title} peaks with {format_bytes(peak)} of heaps."
    if (over := segment.get("peak_over_budget", -1)) > 0:
        yield f"{title} is {format_bytes(over)} over budget at its worst."
