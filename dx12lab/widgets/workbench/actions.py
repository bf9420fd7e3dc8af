"""The best next actions for a workbench's data. Each leads to the tab that shows it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import dx12lab
from dx12lab._units import counted, format_bytes
from dx12lab.heaps.comparisons import moment_words
from dx12lab.heaps.diff.result import compared
from dx12lab.heaps.findings import broken_rules
from dx12lab.heaps.groups import segment_columns, segment_title, segments_in_order
from dx12lab.heaps.lists import RESERVED, UNLISTED, holdings
from dx12lab.heaps.moments import describe_event
from dx12lab.heaps.names import UNNAMED
from dx12lab.heaps.snapshot import find_event
from dx12lab.heaps.unplaced import unplaced_requests
from dx12lab.model.notices import hiding
from dx12lab.model.rows import column, is_list, is_recorded, positions, records
from dx12lab.widgets.workbench.subject import Subject

FAULT, GROWTH, SAVING, LOOK = range(4)
_LEAST_SHARE = 0.01  # of video memory; a smaller saving is nobody's next action
# Pricing more than this takes long enough to make the sliders lag meanwhile.
_MOST_PRICED = 100_000


class Action(NamedTuple):
    """`settings` are traits of the workbench where it has them, and otherwise of the view.

    A masked report keeps the `title`, which so must have no names.
    """

    rank: int
    title: str
    text: str
    tab: str
    settings: dict[str, Any]


class Search(NamedTuple):
    """An analysis that may take long, and the tab that shows its result."""

    doing: str
    tab: str
    find: Callable[[], Iterator[Action]]


def quick_actions(subject: Subject) -> list[Action]:
    """Those that compile nothing."""
    actions = [] if subject.diff is None else [*_growth(subject.diff, subject.sides)]
    if subject.kind == "capture":
        actions += [*_refused(subject.capture), *_broken_rules(subject.capture)]
        if subject.capture.attrs.get("made_by") != "defragment":  # which peaks amid its copies
            actions += [*_idle(subject), *_largest(subject)]
        if subject.capture.sizes["resource"] > _MOST_PRICED:
            text = "With this many resources, pricing the ways to save memory takes a while."
            actions.append(Action(SAVING, "See what can be saved", text, "Advice", {}))
    elif subject.kind == "advice":
        actions += _savings(subject.data)
    elif subject.kind == "aliasing":
        actions += _hazards(subject.data)
    elif subject.kind == "trend" and subject.data.sizes["rise"]:
        rise = records(subject.data, "rise")[0]
        growth = format_bytes(rise["growth"], signed=True)
        text = f"{rise['name']}: {growth} from {rise['since']} to {rise['until']}."
        settings = {"owner": rise["name"], "build": rise["build"]}
        actions.append(Action(GROWTH, "See the first rise", text, "Trend", settings))
    elif subject.kind == "feedback" or (subject.kind == "scene" and subject.data.path):
        text = "Stream these frames, and set the pool's size, the bandwidth and the latency."
        actions.append(Action(LOOK, "Size the tile pool", text, "Streaming", {}))
    return actions


def searches(subject: Subject, tabs: list[str]) -> list[Search]:
    """For the `tabs` that fit."""
    if subject.kind == "scene":
        return [Search("Auditing the textures", "Textures", partial(_oversized, subject))]
    # A simulation's own moves and overlaps are no faults of the program.
    if subject.kind != "capture" or subject.capture.attrs.get("made_by") in ("defragment", "pack"):
        return []
    capture = subject.capture
    found = [
        Search("Looking for leaks", "History", partial(_leaks, subject)),
        Search("Checking the aliasing", "Aliasing", lambda: _hazards(dx12lab.aliasing(capture))),
    ]
    if 0 < capture.sizes["resource"] <= _MOST_PRICED:
        advise = partial(dx12lab.advise, capture, budget=subject.budget)
        found.append(Search("Pricing ways to save memory", "Advice", lambda: _savings(advise())))
    return [each for each in found if each.tab in tabs]


def _doubted(text: str, data: xr.Dataset) -> str:
    """A card is pasted without the answer, and that says nothing of a second file."""
    return text + " The record is incomplete." * bool(hiding(data))


def _refused(capture: xr.Dataset) -> Iterator[Action]:
    if "resource_refusal" not in capture or not is_recorded(capture, "map"):
        return
    rows = np.flatnonzero(
        unplaced_requests(capture) & (column(capture, "resource_refusal") != "none")
    )
    if len(rows):
        first = rows[column(capture, "resource_start")[rows].argmin()]
        name, size, event = (
            column(capture, f"resource_{f}")[first] for f in ("name", "size", "start")
        )
        text = f"{name or UNNAMED!r} ({format_bytes(size)}) was refused"
        text += f" at {describe_event(capture, event)}. See what held the memory then."
        title = f"Look into {counted(len(rows), 'failed allocation')}"
        yield Action(FAULT, title, text, "Heap map", {"event": int(event)})


def _broken_rules(capture: xr.Dataset) -> Iterator[Action]:
    broken = broken_rules(capture)
    if count := len(broken["id"]):
        text = f"At {describe_event(capture, broken['event'][0])}: {broken['message'][0]}"
        title = f"Fix {counted(count, 'broken rule')}"
        yield Action(FAULT, title, text, "Tables", {"table": "finding"})


def _hazards(result: xr.Dataset) -> Iterator[Action]:
    if count := result.sizes["hazard"]:
        title, text = counted(count, "aliasing hazard"), column(result, "hazard_message")[0]
        settings = {"model": result.attrs["model"], "hazard": 0}
        yield Action(FAULT, f"Fix {title}", text, "Aliasing", settings)


def _leaks(subject: Subject) -> Iterator[Action]:
    found = dx12lab.lifetimes(subject.capture, **subject.by)
    if found["leaked_bytes"] > 0:
        text = found.attrs["verdict"].partition(" The checkpoints are")[0]
        leaked = column(found, "survivor")[column(found, "survivor_leaked")]
        settings = {"selection": leaked.tolist(), "event": int(column(found, "cycle_event")[-1])}
        title = "Stop a leak" if is_recorded(subject.capture, "after") else "Check a possible leak"
        yield Action(FAULT, title, text, "History", settings)


def _savings(advice: xr.Dataset) -> Iterator[Action]:
    """The largest that costs no quality, and the largest of the rest."""
    least = max(int(advice["video_bytes"]) * _LEAST_SHARE, 1)
    rows = records(advice, "action")
    worthy = [row for row in rows if row["saved_bytes"] >= least]
    worthy.sort(key=lambda row: -row["saved_bytes"])
    lossless = [row for row in worthy if row["lossless"]][:1]
    for row in [*lossless, *(row for row in worthy if row not in lossless)][:2]:
        about = "" if row["accuracy"] == "exact" else "about "
        title = f"Save {about}{format_bytes(row['saved_bytes'])}"
        title += "" if row["lossless"] else " at a cost in quality"
        above = rows.index(row)
        text = row["advice"] + f" Priced after {counted(above, 'other action')}." * (above > 0)
        yield Action(SAVING, title, _doubted(text, advice), "Advice", {"action": row["kind"]})


def _growth(diff: xr.Dataset, sides: tuple[str, ...]) -> Iterator[Action]:
    # What a list leaves out is no owner, and differs with how much was listed.
    growth = column(diff, "owner_growth") * ~np.isin(
        column(diff, "owner_name"), (UNLISTED, RESERVED)
    )
    if growth.max(initial=0) <= 0:
        return
    name, segment = (column(diff, f"owner_{n}")[growth.argmax()] for n in ("name", "segment"))
    where = next(row for row in records(diff, "segment") if row["id"] == segment)
    text = f"{segment_title(where['name'], where['kind'])}: {'of those listed, ' * is_list(diff)}"
    between = " between the two files" * (len(sides) == 1)
    text += f"{name} grew the most{between}, by {format_bytes(growth.max())}"
    if len(sides) == 2:
        text += " from the first dump to the last"
    elif moments := compared(diff):
        text += f" {moment_words(moments[0])}"
    settings = {"owner": name, "change": ""}
    yield Action(GROWTH, "See what grew", _doubted(f"{text}.", diff), "Diff", settings)


def _idle(subject: Subject) -> Iterator[Action]:
    capture = subject.capture
    if is_list(capture) or not is_recorded(capture, "map"):
        return
    rows = segments_in_order(subject.totals, "idle_bytes")
    if row := next((row for row in rows if row["idle_bytes"] > row["heap_bytes"] / 10), None):
        idle, heaps = row["idle_bytes"], row["heap_bytes"]
        text = f"{segment_title(row['name'], row['kind'])}: resources fill "
        text += f"{format_bytes(heaps - idle)} of {format_bytes(heaps)} of heaps"
        text = _doubted(f"{text}{_at_the_peak(capture)}.", capture)
        settings = {"event": find_event(capture, "peak"), "sort_by": "free"}
        yield Action(LOOK, f"Find {format_bytes(idle)} of idle space", text, "Heap map", settings)


def _largest(subject: Subject) -> Iterator[Action]:
    """In video memory, if anything is."""
    capture, state = subject.capture, subject.peak
    of_heap, segments = segment_columns(state)
    if is_list(capture):
        resource, _, size, segment = holdings(state)
    else:
        resource = positions(state, "resource", column(state, "placement_resource"))
        segment = of_heap[positions(state, "heap", column(state, "placement_heap"))]
        size = (column(state, "resource_size") * ~column(state, "resource_reserved"))[resource]
    rows = np.flatnonzero((resource >= 0) & (size > 0))
    in_video = rows[(segments["kind"] == "video")[segment[rows]]]
    if not len(rows := in_video if len(in_video) else rows):
        return
    row = rows[size[rows].argmax()]
    where = segment_title(*(segments[field][segment[row]] for field in ("name", "kind")))
    name = column(state, "resource_name")[resource[row]] or "an unnamed resource"
    text = f"{where}: {name} takes {format_bytes(size[row])}{_at_the_peak(capture)}."
    chosen = [int(column(state, "resource")[resource[row]])]
    settings = {"event": find_event(capture, "peak"), "selection": chosen}
    which, tab = ("listed ", "Resources") if is_list(capture) else ("", "Heap map")
    yield Action(LOOK, f"See the largest {which}resource", _doubted(text, capture), tab, settings)


def _at_the_peak(capture: xr.Dataset) -> str:
    return " at the peak" if capture.sizes["event"] > 1 else ""


def _oversized(subject: Subject) -> Iterator[Action]:
    audit = subject.audit()
    saved = column(audit, "texture_saved_bytes").clip(0)
    title = "Shrink oversized textures" if saved.any() else "See what each texture needs"
    settings = {"texture": int(column(audit, "texture")[saved.argmax()])} if saved.any() else {}
    yield Action(SAVING, title, audit.attrs["verdict"], "Textures", settings)
