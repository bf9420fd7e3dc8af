"""The pages of a defragmentation, a diff, a Run and advice."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._units import counted, format_bytes
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.defrag.moves import moves
from dx12lab.defrag.verdict import REASONS, plan_verdict
from dx12lab.heaps.cutoffs import growth_notes
from dx12lab.heaps.diff.by_caller import with_callers_shown
from dx12lab.heaps.diff.result import SIDES, diff_verdict
from dx12lab.heaps.names import heap_labels
from dx12lab.model.feedback_schema import texture_labels
from dx12lab.model.notices import remarks, result_attrs
from dx12lab.model.rows import is_list, positions, records
from dx12lab.model.run_schema import finest_in_words
from dx12lab.model.tables import table
from dx12lab.plots import theme
from dx12lab.plots.diff import change_colours, side_capture, side_titles
from dx12lab.plots.map_columns import Colouring, by_size
from dx12lab.plots.theme import LegendEntry
from dx12lab.reports.advice_text import action_sentences, unpriced_sentences
from dx12lab.reports.growth_text import comparison_rows, known_growth
from dx12lab.reports.html.map_data import affordable_events
from dx12lab.reports.html.masking import Mask
from dx12lab.reports.html.page import Listing, Map, Page
from dx12lab.reports.html.pages import (
    ONE_MOMENT,
    curves_by_segment,
    footprint,
    one_moment,
    peak_sentences,
    stacks_of,
)
from dx12lab.reports.result_text import describe, prefetch_rows
from dx12lab.streaming.exports import tile_heaps
from dx12lab.streaming.verdict import frame_verdict, is_compared, run_verdict


def _verdict(result: xr.Dataset, *sentences: str) -> str:
    return result_attrs(" ".join(sentences), result)["verdict"]


def _plan_verdict(plan: xr.Dataset) -> str:
    if "segment_targeted" in plan:
        return plan_verdict(plan)
    # The first release stored no figures by segment.
    released, copied = (format_bytes(plan[f"{each}_bytes"]) for each in ("released", "copied"))
    return f"Counting video and system memory, it frees {released} by copying {copied}."


def defragmentation_page(plan: xr.Dataset, mask: Mask | None, event: int = 0) -> Page:
    is_moment = json.loads(plan.attrs.get("parameters", "{}")).get("event") is not None
    plan = mask.apply(plan) if mask else plan
    verdict = plan.attrs.get("verdict") or _verdict(
        plan, _plan_verdict(plan), *(one_moment(plan) if is_moment else ())
    )
    rows = table(moves(plan), "move").set_index("resource")
    labels = heap_labels(plan)
    for end in ("source", "destination"):
        rows[f"{end}_heap"] = labels[positions(plan, "heap", rows[f"{end}_heap"])]
    fields = "pass name size source_heap source_offset destination_heap destination_offset"
    ids, source = plan["placement"].values, plan["placement_source"].values
    stuck = plan["obstacle_resource"].values
    states = [np.isin(plan["placement_resource"].values, stuck), np.isin(ids, source), source >= 0]
    legend = [
        LegendEntry("stays", theme.GREY),
        LegendEntry("cannot move", theme.WINE),
        LegendEntry("to be copied away", theme.ORANGE),
        LegendEntry("copied here", theme.BLUE),
    ]
    heaps, by_pass = (
        curves_by_segment(plan, "heap"),
        rows.groupby("pass")["size"].agg(["count", "sum"]),
    )

    def caption(event: int) -> str:
        number = (event + 1) // 2
        held = " ".join(
            f"{name}: {format_bytes(each[event])} of heaps." for name, each in heaps.items()
        )
        if not event:
            return f"Before the first move. {held}"
        if event % 2 and number in by_pass.index:
            count, size = by_pass.loc[number]
            copies = f"{counted(count, 'copy', 'copies')} of {format_bytes(size)}"
            return f"Pass {number}: {copies}; both places are held. {held}"
        gone = {name: each[event - 1] - each[event] for name, each in heaps.items()}
        released = "".join(
            f" {format_bytes(size)} of heaps are released in {name[0].lower()}{name[1:]}."
            for name, size in gone.items()
            if size > 0
        )
        done = (
            "descriptors are updated, and the sources are freed"
            if number in by_pass.index
            else "nothing is copied"
        )
        return f"Pass {number}: {done}.{released} {held}"

    events = affordable_events(plan, 401, 0, event, plan.sizes["event"] - 1)
    blockers = table(plan, "blocker")
    blockers["reason"] = blockers["reason"].map(REASONS)
    return Page(
        "What defragmentation would recover",
        verdict,
        [describe(plan, verdict)],
        Listing("Moves", rows, fields),
        Map(plan, Colouring(np.select(states, [1, 2, 3], 0), legend), {"keep_rows": True}),
        {each: caption(each) for each in events},
        event,
        curves=footprint(plan),
        stacks=stacks_of(plan),
        curve_axis="Step (two for each pass)",
        breakdowns=[Listing("Still idle", blockers, "pool segment_name bytes reason")],
    )


def _moments(result: xr.Dataset) -> Iterator[str]:
    """As `one_moment`, for each side of a diff that is a snapshot."""
    for side in SIDES:
        if result[f"snapshot_of_{side}"] >= 0:
            yield f"{side.capitalize()}: {ONE_MOMENT}"
            for row in records(result, "segment"):
                yield from peak_sentences(
                    row, row[f"peak_heap_bytes_{side}"], row[f"heap_bytes_{side}"]
                )


def diff_page(result: xr.Dataset, mask: Mask | None) -> Page:
    result = mask.apply(result) if mask else result
    verdict = result.attrs.get("verdict") or _verdict(
        result, diff_verdict(result), *_moments(result)
    )
    change, legend = change_colours(result)
    rows = with_callers_shown(table(result, "resource")).query("change != 'unchanged'")
    fields = "name change growth size_before size_after heap_before_name heap_after_name matched_by"
    heaps = "heap_bytes_before heap_bytes_after"
    compared = f"moment segment_name {heaps} heap_growth placed_growth"
    titles = side_titles(result)
    notes = [*(title for title in titles if ":" in title), *remarks(result, verdict)]
    if is_list(result):
        rows = rows.assign(growth=known_growth(rows).astype("Int64"))
        owners, sizes = table(result, "owner").query("growth != 0"), "bytes_before bytes_after"
        return Page(
            "What changed",
            verdict,
            [*notes, *growth_notes(result)],
            Listing("Changes", rows, "name change growth size_before size_after"),
            breakdowns=[Listing("By owner", owners, f"name {sizes} growth", "Owner", bars=True)],
        )
    colours = Colouring(change[result["placement_resource"].values], legend)
    return Page(
        "What changed",
        verdict,
        notes,
        Listing("Changes", rows, fields),
        Map(side_capture(result, "after"), colours, {"keep_rows": True}),
        dict(enumerate(titles)),
        first_event=1,
        stacks=table(result, "resource").get("callstack"),
        breakdowns=[
            Listing("Compared", comparison_rows(result), compared),
            Listing("Segments", table(result, "segment"), f"name kind {heaps} growth", "Segment"),
            Listing(
                "Parts of the growth", table(result, "part"), "name segment_name growth", "Part"
            ),
        ],
    )


def run_page(run: xr.Dataset, mask: Mask | None, frame: int | None = None) -> Page:
    run = mask.apply(run) if mask else run
    verdict = run_verdict(run)
    capture, frames = tile_heaps(run), run["frame"].values
    rows = table(run, "texture")
    rows["peak_wanted_bytes"] = rows["peak_wanted"] * TILE_BYTES
    rows["name"], rows["finest_mip"] = texture_labels(run), finest_in_words(run)
    rows = rows.sort_values("peak_wanted", ascending=False, kind="stable")
    fields = "name format width height loads peak_wanted_bytes finest_mip"
    texture = positions(run, "texture", capture["placement_resource"])
    first = int(
        run["frame_wanted"].values.argmax() if frame is None else abs(frames - frame).argmin()
    )
    tiles = {name: name for name in ("wanted", "resident", "missing")}
    breakdowns = []
    if is_compared(run):
        tiles |= {
            "prefetched, not used yet": "ahead",
            "missing without prefetching": "baseline_missing",
        }
        figures = pd.DataFrame(prefetch_rows(run), columns=["name", "without", "with", "oracle"])
        breakdowns.append(Listing("Prefetching", figures, " ".join(figures), "Figure"))
    return Page(
        "What streaming needs",
        verdict,
        remarks(run, verdict),
        Listing("Textures", rows, fields, "Texture"),
        Map(capture, by_size(capture, texture, np.array(texture_labels(run), object))),
        {
            each: f"Frame {frames[each]:,}. {frame_verdict(run, each)}"
            for each in affordable_events(capture, 240, first)
        },
        first,
        curves={title: run[f"frame_{name}"].values * TILE_BYTES for title, name in tiles.items()}
        | {"tile heaps": run["frame_heap_bytes"].values},
        curve_axis="Frames from the start",
        breakdowns=breakdowns,
    )


def advice_page(advice: xr.Dataset, mask: Mask | None) -> Page:
    """Its sentences name resources and code, so a masked page has only its figures."""
    actions = table(advice, "action").dropna(subset="saved_bytes")
    actions = actions.assign(
        name=actions["kind"], quality=np.where(actions["lossless"], "none", "some")
    )
    rows = table(advice, "change").set_index("resource")
    fields = "name saved_bytes after_bytes quality accuracy"
    if mask:
        rows["name"] = mask.labels("resource", rows["name"].to_numpy(object))
        today, saved = (format_bytes(advice[f"{each}_bytes"]) for each in ("video", "saved"))
        verdict = f"Video memory peaks at {today}, and these actions are priced to save {saved}."
        verdict, notes, words = _verdict(mask.notices(advice), verdict), [], {}
    else:
        verdict = advice.attrs["verdict"]
        words = {row["kind"]: action_sentences(row) for row in actions.to_dict("records")}
        notes = [*unpriced_sentences(advice), *remarks(advice)]
    return Page(
        "What can be saved",
        verdict,
        notes,
        Listing("Resources that they touch", rows, "name action size new_size"),
        lead=Listing("Actions, each priced after those above it", actions, fields, "Action"),
        paragraphs=words,
    )
