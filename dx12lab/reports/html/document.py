"""Sections, and the one HTML file that holds them."""

import base64
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from bokeh.embed import json_item
from bokeh.models import Range1d
from bokeh.util.paths import static_path

from dx12lab.heaps.icicle.sources import Source
from dx12lab.heaps.moments import describe_event
from dx12lab.io.tables.export import csv_text
from dx12lab.model.rows import column, is_recorded
from dx12lab.plots import icicle, theme
from dx12lab.plots.data_table import shown
from dx12lab.plots.time_axis import TimeAxis
from dx12lab.reports.html import audit_page
from dx12lab.reports.html.map_data import map_data
from dx12lab.reports.html.page import Marks, Page

_HERE = Path(__file__).parent
_MOST_ROWS = 50_000
_MOST_BREAKDOWN_ROWS = 20
_MOST_CURVE_POINTS = 2000
_MOST_PARTS = 3000


@dataclass
class Block:
    """`kind` names a macro of blocks.html, which is given `content`. A function of that name in
    page.js is given `payload`, if there is one."""

    kind: str
    content: Any = None
    payload: Any = None


@dataclass
class Section:
    title: str = ""
    verdict: str = ""
    settings: Sequence[str] = ()
    blocks: list[Block] = field(default_factory=list)
    notes: Sequence[str] = ()


def document(
    title: str,
    verdict: str,
    sections: Sequence[Section],
    *,
    notes: Iterable[str] = (),
    actions: Sequence[tuple[str, str]] = (),
    is_masked: bool = False,
) -> str:
    blocks = [block for section in sections for block in section.blocks]
    kinds = {block.kind for block in blocks}
    parts = ["bokeh"] * bool(kinds & {"page", "plot"})
    parts += ["bokeh-widgets", "bokeh-tables"] * ("plot" in kinds)
    bokehjs = ((static_path() / "js" / f"{n}.min.js").read_text(encoding="utf-8") for n in parts)
    audit = (
        f"const Audit = (() => {{\n{audit_page.SCRIPT}\nreturn Audit }})()"  # a scope of its own
    )
    scripts = [theme.BYTES_SCRIPT, icicle.SCRIPT, audit * ("audit" in kinds)]
    # The first page's elements have plain ids, and those of other blocks end in a number.
    first = next((block for block in blocks if block.kind == "page"), None)
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE), autoescape=True)
    environment.globals |= {"shown": shown, "most_rows": _MOST_BREAKDOWN_ROWS}
    return environment.get_template("report.html").render(
        title=title,
        verdict=verdict,
        notes=list(dict.fromkeys(filter(None, notes))),
        actions=actions,
        sections=sections,
        is_masked=is_masked,
        suffix={id(each): "" if each is first else f"-{n}" for n, each in enumerate(blocks)},
        id_of=id,
        as_json=_script_json,
        css=icicle.STYLE + audit_page.STYLE * ("audit" in kinds),
        bokehjs=";\n".join(bokehjs),
        script="\n".join([*scripts, (_HERE / "page.js").read_text(encoding="utf-8")]),
    )


def icicle_block(
    source: Source, event: int = 0, by: str = "owner", focus: Sequence[str] = (), **marks: Any
) -> Block:
    """With a picture for each grouping. `marks` are as for `IcicleData.picture`."""
    pictures = icicle.IcicleData(source)
    payload = {
        each: pictures.picture(
            each, event, focus=focus if each == by else (), most=_MOST_PARTS, **marks
        )
        for each in source.choices
    }
    is_history = source.data.sizes.get("event", 1) > 1
    content = {
        "choices": {each: icicle.TITLES[each] for each in payload},
        "by": by,
        "noun": "Growth" if source.is_diff else "Bytes",
        "when": f"at {describe_event(source.data, event)}" if is_history else "",
    }
    return Block("icicle", content, payload)


def page_block(page: Page, marks: Marks) -> Block:
    listing, events = page.listing, list(page.steps)
    rows = listing.rows[[each.field for each in listing.columns]]
    if marks.kept is not None:
        rows = rows[rows.index.isin(marks.kept)]
    # What is selected or found is listed, however many rows are larger.
    urgency = rows.index.isin(marks.selection) * 2
    urgency += rows.index.isin(() if marks.found is None else marks.found)
    listed = rows.iloc[np.sort(np.argsort(-urgency, kind="stable")[:_MOST_ROWS])]
    payload: dict[str, Any] = {
        "table": listed.assign(key=listed.index),
        "columns": [(each.field, each.shows) for each in listing.columns],
        "events": events,
        "captions": list(page.steps.values()),
    }
    keys = listed.index.to_numpy()
    legend: list[theme.LegendEntry] = []
    if page.map and page.map.capture.sizes["heap"] and is_recorded(page.map.capture, "map"):
        payload["map"], legend = map_data(page.map, events)
        keys = np.union1d(keys, payload["map"]["sources"]["blocks"]["key"])
    for name in ("found", "kept", "selection"):
        if (ids := getattr(marks, name)) is not None:
            payload[name] = keys[np.isin(keys, ids)].tolist()
    if page.stacks is not None:
        payload["stacks"] = _shared_lines(page.stacks[page.stacks.index.isin(keys)])
    if page.curves:
        payload["curves"] = json_item(_curves(page))
    lines = (
        theme.LegendEntry(*each, "line") for each in zip(page.curves, theme.PALETTE, strict=False)
    )
    content = {
        "page": page,
        "marks": marks,
        "has_map": "map" in payload,
        "first_step": events.index(page.first_event),
        "unlisted": len(rows) - len(listed),
        "map_legend": theme.legend_html(legend),
        "curve_legend": theme.legend_html(lines),
        "csv": base64.b64encode(csv_text(rows).encode("utf-8-sig", "replace")).decode(),
    }
    return Block("page", content, payload)


def _curves(page: Page) -> Any:
    count = len(next(iter(page.curves.values())))
    # Each point is the highest of the events that it stands for, so that no peak is lost.
    starts = np.arange(0, count, -(-count // _MOST_CURVE_POINTS))
    plot = theme.new_figure("curves", x_label=page.curve_axis, height=190)
    highest = 1.0
    for values, colour in zip(page.curves.values(), theme.PALETTE, strict=False):
        tops = np.maximum.reduceat(values, starts) * 1.0
        plot.step(starts * 1.0, tops, mode="after", color=colour, line_width=2)
        highest = max(highest, tops.max())
    plot.update(x_range=Range1d(0, max(count - 1, 1)), y_range=Range1d(0, 1.05 * highest))
    theme.in_bytes(plot.yaxis[0])
    plot.yaxis[0].ticker.desired_num_ticks = 4
    if page.clock is None:
        plot.xaxis[0].ticker.min_interval = 1
    else:
        in_order = np.argsort(column(page.clock, "marker_event"), kind="stable")
        TimeAxis(plot).show(page.clock.isel(marker=in_order), 0, count)
    theme.add_cursor(plot)
    return plot


def _shared_lines(stacks: pd.Series) -> dict[str, Any]:
    """For `showStack` in page.js. Each stack is stored once, and so is each of their lines."""
    codes, texts = pd.factorize(stacks)
    lines: dict[str, int] = {}
    frames = [[lines.setdefault(each, len(lines)) for each in text.splitlines()] for text in texts]
    of_key = dict(zip(stacks.index.tolist(), codes.tolist(), strict=True))
    return {"lines": list(lines), "frames": frames, "ofKey": of_key}


def _script_json(payload: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(payload, default=_packed, separators=(",", ":")).replace("<", "\\u003c")


def _packed(table: pd.DataFrame) -> dict[str, Any]:
    """Its columns, for `unpacked` in page.js. Values that repeat are stored once."""
    packed = {}
    for name, cells in table.items():
        codes, values = pd.factorize(cells)  # what is not recorded has the code -1
        packed[name] = {"values": values.tolist()}
        if len(values) < len(codes):
            packed[name]["codes"] = codes.tolist()
    return packed
