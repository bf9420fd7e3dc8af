"""What shares memory, what that saves, and whether it is done correctly."""

import numpy as np
import xarray as xr

from dx12lab._errors import check_choice
from dx12lab.heaps.aliasing.hazards import HAZARD_KINDS, describe_reliance, find_hazards
from dx12lab.heaps.aliasing.judging import judge_steps, streamed_users
from dx12lab.heaps.aliasing.outcome import EXIT_STATUS, conclude, open_questions
from dx12lab.heaps.aliasing.overlaps import NEVER, Overlaps, find_overlaps, peak_by
from dx12lab.heaps.aliasing.state import UNBARRIERED, Verdicts
from dx12lab.heaps.aliasing.steps import (
    ACTIVATE,
    DEFINE,
    DISCARD,
    READ,
    WRITE,
    Steps,
    access_is,
    list_steps,
    moved_at,
)
from dx12lab.heaps.findings import broken_rules
from dx12lab.heaps.groups import SEGMENT_FIELDS, segment_columns, segment_labels
from dx12lab.heaps.moments import MARKER_TABLE, marker_before, marker_columns
from dx12lab.heaps.names import heap_labels
from dx12lab.model.capture_schema import CAPTURE
from dx12lab.model.checking import checked_capture
from dx12lab.model.notices import result_attrs
from dx12lab.model.rows import (
    Columns,
    Integers,
    Mask,
    column,
    is_recorded,
    only_requests,
    stable_order,
    sum_by,
    take,
)
from dx12lab.model.schema import (
    Schema,
    Table,
    boolean,
    byte_count,
    event_number,
    integer,
    reference,
    text,
    word,
)

MODELS = ("both", "simple", "advanced")
_MOST_REPEATS = 8  # of a reserved resource's spans, over its runs of tiles
_ALSO_ATTRIBUTES = ("status", "saved_bytes", "unbarriered")
_AMONG_HAZARDS = ("does_not_fit", "use_after_release")  # findings that are listed as hazards

# Fields that are copied from the Capture.
_COPIED = {
    "heap": ("size",),
    "resource": ("name", "key", "kind"),
    "placement": ("resource", "heap", "offset", "size", "start", "stop"),
}
_CLOCKS = tuple(CAPTURE.fields[f"event_{field}"][1] for field in ("frame", "ns"))
_OF = {
    table: tuple(CAPTURE.fields[f"{table}_{field}"][1] for field in fields)
    for table, fields in _COPIED.items()
}
_SAVED = byte_count("saved_bytes", "The most that its placed bytes exceed its occupied bytes")

_HAZARD = Table(
    "hazard",
    "A breach of the aliasing rules, in order of time",
    (
        event_number("event", "The offending use; for what does not fit, its creation"),
        reference("resource", "resource", "Resource that is misused"),
        word("kind", "Which rule is broken", HAZARD_KINDS),
        reference("other", "resource", "Resource that it conflicts with"),
        reference("marker", "marker", "The last marker by then, which usually names the pass"),
        event_number("since", "The barrier, use or discard that the message refers to"),
        byte_count("size", "Bytes that the two have in common, or that do not fit"),
        reference("placement", "placement", "Where the resource lies"),
        reference("other_placement", "placement", "Where the other lies"),
        text("message", "What is wrong, and what to change"),
    ),
)
_FINDING = Table(
    "finding",
    "Another of Direct3D's rules that the program broke",
    (
        event_number("event", "When"),
        *(CAPTURE.fields[f"finding_{field}"][1] for field in ("rule", "message")),
    ),
)
_GROUP = Table(
    "group",
    "Placements linked by sharing bytes while they are live, in order of time",
    (
        reference("heap", "heap", "Heap that they lie in"),
        byte_count("offset", "Their first byte"),
        byte_count("size", "From their first byte to their last"),
        event_number("start", "When two of them first overlap"),
        event_number("stop", "When the last of them is gone"),
        integer("placements", "How many they are"),
        byte_count("saved_bytes", "The most that their sizes exceed the bytes they occupy"),
        boolean("judged", "Uses of all of them are recorded, and not only clears"),
        reference("stale_source", "placement", "One that had been moved away, but not released"),
        event_number("moved", "When that one was moved"),
    ),
)
_HEAP = Table(
    "heap",
    "A heap of the Capture",
    (
        text("name", "Its name, or else its key or id"),
        *_OF["heap"],
        _SAVED,
        byte_count(
            "peak_live_bytes", "The most that its spans hold at once: the least it could be"
        ),
    ),
)
_SEGMENT = Table(
    "segment",
    "A kind of physical memory",
    (*SEGMENT_FIELDS, _SAVED),
    labelled=True,
)
_SPAN = Table(
    "span",
    "A time for which a placement's content is needed: from a barrier or clear to the last use",
    (
        reference("placement", "placement", "Where"),
        event_number("start", "Its first event"),
        event_number("stop", "Its last event plus 1"),
        boolean("used", "It comes from recorded uses; otherwise it is the placement's whole life"),
    ),
)
_STEP = Table(
    "access",
    "A barrier or use of the Capture that concerns one placement",
    (
        event_number("event", "When"),
        reference("placement", "placement", "Placement that is activated or used"),
        CAPTURE.fields["access_kind"][1],
    ),
)
ALIASING = Schema(
    "aliasing",
    (
        *(_HAZARD, _FINDING, _GROUP, _HEAP, _SEGMENT, _SPAN, _STEP, MARKER_TABLE),
        Table("event", "One step of the Capture", _CLOCKS),
        Table("resource", "A resource of the Capture", _OF["resource"]),
        Table(
            "placement",
            "A placement of the Capture",
            (
                *_OF["placement"],
                reference("group", "group", "Its group; -1 if it overlaps nothing"),
            ),
        ),
    ),
    variables=(
        word("status", "Only sound is an all-clear", EXIT_STATUS),
        integer("exit_status", "0 if sound; 1 for a hazard or a broken rule; else 2", "code"),
        byte_count(
            "saved_bytes", "The most that placed bytes exceed occupied ones, in all segments"
        ),
        integer("unbarriered", "Resources first used with no barrier while they overlap nothing"),
        integer("advanced_uses", "Uses that only the advanced model allows; -1 if one was chosen"),
    ),
    attributes={
        "model": "Whose rules a hazard breaks: both, simple or advanced",
        **dict.fromkeys(_ALSO_ATTRIBUTES, "The same as the variable"),
        "verdict": "The answer in a sentence",
    },
)


def aliasing(capture: xr.Dataset, *, model: str = "both") -> xr.Dataset:
    """Overlap groups, the bytes they save, and a `hazard` table that is empty if there are none.

    An empty table does not mean safe. `exit_status` is 0 only if all was judged and is sound, or
    if no memory is shared; 1 for a hazard or a broken rule; and 2 if the record cannot tell.

    These are no hazards: the first use, with no barrier, of a resource that overlaps nothing; reuse
    of memory whose owner was released; and reading inherited data, after a barrier, between buffers
    and simultaneous-access or cross-adapter textures, between identical textures at one offset of a
    shared heap, or between reserved textures of one format. A read or write that names no
    subresource is taken to use the right ones, but a target must have them all initialised before
    it next loses its memory. A committed target needs initialising only with CREATE_NOT_ZEROED.
    Where uses are partial, nothing is sound, and what lacks only a write or an initialisation is
    no hazard.
    Once a reserved resource with hundreds of shared runs of tiles has a hazard, only its newest
    runs are followed, so later hazards may go unlisted.

    Args:
        capture: Any Capture. Hazards of use need barriers and uses, as in an event log.
        model: "both": a hazard is what both of Direct3D's models forbid. "simple": a resource
            must be activated by a barrier that names it. "advanced": any barrier, or the end of a
            submission, may separate two users of the same memory.

    >>> found = dx12lab.aliasing(dx12lab.example("deferred_frame"))
    >>> found["status"].item(), found.sizes["hazard"]
    ('hazards', 1)
    """
    check_choice("model", model, MODELS)
    capture = checked_capture(capture)
    overlaps = find_overlaps(capture)
    steps = list_steps(capture, overlaps)
    # A snapshot keeps the accesses of its own event, which cannot be judged without the rest.
    if "snapshot_of" in capture.attrs or not (steps.action <= DISCARD).any():
        steps = steps.select(slice(0))
    judgement = judge_steps(capture, overlaps, steps, model)
    spans = _spans(capture, overlaps, steps, judgement.verdicts)
    unused = _lacking_uses(capture, overlaps, steps)
    tables: dict[str, Columns] = {
        table: {"id": column(capture, table)}
        | {field: column(capture, f"{table}_{field}") for field in fields}
        for table, fields in _COPIED.items()
    }
    tables["heap"] |= _heap_figures(capture, overlaps, spans)
    tables["segment"] = _segments(capture, overlaps)
    tables["placement"]["group"] = overlaps.group
    tables["marker"] = marker_columns(capture)
    tables["group"] = _groups(capture, overlaps, unused | (not is_recorded(capture, "uses")))
    tables["span"] = spans | {"placement": column(capture, "placement")[spans["placement"]]}
    tables["access"] = _accesses(capture, steps)
    tables["hazard"] = _with_ids(capture, find_hazards(capture, overlaps, steps, judgement))
    tables["finding"] = broken_rules(capture, but=_AMONG_HAZARDS)
    tables["event"] = {"id": column(capture, "event")} | {
        field.name: column(capture, name)
        for field in _CLOCKS
        if (name := f"event_{field.name}") in capture
    }
    saved = int(_saved_by(overlaps, np.zeros(capture.sizes["heap"], np.int64), 1)[0])
    if (overlaps.group < 0).all() and (
        only_requests(capture) or not is_recorded(capture, "aliasing")
    ):
        saved = tables["segment"]["saved_bytes"] = tables["heap"]["saved_bytes"] = -1
    result = ALIASING.build(
        tables,
        variables={
            "saved_bytes": saved,
            "unbarriered": np.count_nonzero(judgement.verdicts.kind == UNBARRIERED),
            "advanced_uses": judgement.simple_only.faulty.sum() if model == "both" else -1,
        },
        attrs={name: capture.attrs.get(name) for name in ("source", "simulated")}
        | {"model": model},
    )
    doubts = open_questions(capture, steps, judgement, overlaps.resource[unused])
    reliance = describe_reliance(capture, overlaps, steps, judgement)
    status, verdict = conclude(capture, result, doubts, reliance)
    column(result, "status")[()], column(result, "exit_status")[()] = status, EXIT_STATUS[status]
    result.attrs |= {name: column(result, name).item() for name in _ALSO_ATTRIBUTES}
    result.attrs |= result_attrs(verdict, capture)
    return result


def _saved_by(overlaps: Overlaps, of_heap: Integers, count: int) -> Integers:
    """The most that is saved at once in each of `count` sets of heaps."""
    shapes = overlaps.shapes.select(rows := overlaps.group >= 0)
    changes = (overlaps.appearing[rows], overlaps.going[rows])
    return peak_by(of_heap[shapes.heap], shapes.start, shapes.stop, *changes, count)


def _segments(capture: xr.Dataset, overlaps: Overlaps) -> Columns:
    segment, columns = segment_columns(capture)
    saved = _saved_by(overlaps, segment, len(columns["id"]))
    return segment_labels(columns) | {"saved_bytes": saved}


def _lacking_uses(capture: xr.Dataset, overlaps: Overlaps, steps: Steps) -> Mask:
    """The placements that overlap another user's, and whose uses are missing from the record.

    Where nothing in a group is ever read or drawn to, only its barriers and clears were logged.
    """
    incidental = access_is(capture, "clear") | access_is(capture, "copy")
    drawn = (steps.action == WRITE) & ~take(incidental, steps.access, False)
    group, owner = overlaps.group, overlaps.resource
    worked = np.isin(owner, steps.resource[drawn | (steps.action == READ)])
    used = np.isin(owner, steps.resource[steps.action <= DISCARD])
    return np.isin(group, group[overlaps.partner >= 0]) & ~(used & np.isin(group, group[worked]))


def _groups(capture: xr.Dataset, overlaps: Overlaps, unused: Mask) -> Columns:
    rows = np.flatnonzero(overlaps.group >= 0)
    group, shapes = overlaps.group[rows], overlaps.shapes.select(rows)
    count = int(group.max(initial=-1)) + 1

    def extreme(which: np.ufunc, values: Integers) -> Integers:
        found = np.full(count, NEVER if which is np.minimum else -1)
        which.at(found, group, values)
        return found

    # A source is stale for whatever is placed over it later, other than its own destination.
    moved, met = moved_at(capture), overlaps.shared_from[rows]
    owner = overlaps.resource
    foreign = take(owner, overlaps.partner[rows]) != owner[rows]
    left = (moved[rows] >= 0) & (moved[rows] <= met) & (met < NEVER) & foreign
    stale = extreme(np.maximum, np.where(left, rows, -1))
    changes = (overlaps.appearing[rows], overlaps.going[rows])
    last_arrival = extreme(np.maximum, shapes.start)
    return {
        "heap": column(capture, "heap")[extreme(np.maximum, shapes.heap)],
        "offset": extreme(np.minimum, column(capture, "placement_offset")[rows]),
        "size": extreme(np.maximum, shapes.high) - extreme(np.minimum, shapes.low),
        "start": np.minimum(extreme(np.minimum, met), last_arrival),
        "stop": extreme(np.maximum, shapes.stop),
        "placements": np.bincount(group, minlength=count),
        "saved_bytes": peak_by(group, shapes.start, shapes.stop, *changes, count),
        "judged": sum_by(group, unused[rows], count) == 0,
        "stale_source": take(column(capture, "placement"), stale),
        "moved": take(moved, stale),
    }


def _spans(capture: xr.Dataset, overlaps: Overlaps, steps: Steps, verdicts: Verdicts) -> Columns:
    """Each placement's share of its user's spans, or its whole life if the user has none."""
    user, start, stop = _user_spans(steps, verdicts)
    rows = np.flatnonzero(overlaps.shapes.solid)
    shapes, owner, events = (
        overlaps.shapes.select(rows),
        overlaps.user[rows],
        capture.sizes["event"],
    )
    origin, origins = owner * (events + 1), user * (events + 1)
    first = np.searchsorted(origins + stop, origin + shapes.start, side="right")
    count = np.searchsorted(origins + start, origin + shapes.stop) - first
    # Every run of a reserved resource would repeat its spans. Only those that overlap do, and
    # only if they are few. A streamed texture needs its tiles for as long as they are mapped.
    wanted = (owner < capture.sizes["placement"]) | (overlaps.group[rows] >= 0)
    users = capture.sizes["placement"] + capture.sizes["resource"]
    spans, runs = sum_by(user, 1, users), sum_by(owner, wanted, users)
    few = sum_by(owner, count * wanted, users) <= _MOST_REPEATS * (spans + runs)
    used = wanted & ((spans > 0) & few & ~streamed_users(capture, steps)[:users])[owner]
    count = np.where(used, count, 1)
    at = np.repeat(np.arange(len(rows)), count)
    span = np.where(used[at], np.arange(len(at)) + (first + count - np.cumsum(count))[at], -1)
    return {
        "placement": rows[at],
        "start": np.maximum(take(start, span), shapes.start[at]),
        "stop": np.minimum(take(stop, span, NEVER), shapes.stop[at]),
        "used": used[at],
    }


def _user_spans(steps: Steps, verdicts: Verdicts) -> tuple[Integers, Integers, Integers]:
    """A barrier starts a span, and so does new content that follows a use."""
    at = np.flatnonzero(steps.action <= ACTIVATE)
    at = at[stable_order(steps.user[at])]
    user, action, event, subresource = (
        values[at] for values in (steps.user, steps.action, steps.event, steps.subresource)
    )
    previous, is_first = np.roll(action, 1), np.diff(user, prepend=-1) != 0
    takes_over = (action == WRITE) & (verdicts.cause[at] >= 0) & ~verdicts.faulty[at]
    renews = np.isin(action, (DEFINE, DISCARD)) | takes_over
    opens = ((action == ACTIVATE) & (previous != ACTIVATE)) | (renews & (previous < DEFINE))
    # An enhanced barrier before a read of the user's own content only changes its layout.
    own = verdicts.cause[at] < 0
    opens &= ~(steps.enhanced[at] & own & np.roll(own & (action == READ), -1))
    # A mip chain is one span, from the mip that it begins with.
    leads = (subresource < 0) | (subresource == subresource[is_first][np.cumsum(is_first) - 1])
    first = np.flatnonzero(is_first | (opens & leads))
    last = np.append(first[1:], len(at))[: len(first)] - 1
    return user[first], event[first], event[last] + 1


def _heap_figures(capture: xr.Dataset, overlaps: Overlaps, spans: Columns) -> Columns:
    count, live = capture.sizes["heap"], overlaps.shapes.select(spans["placement"])
    size = live.high - live.low
    peak = peak_by(live.heap, spans["start"], spans["stop"], size, size, count)
    return {
        "name": heap_labels(capture),
        "saved_bytes": _saved_by(overlaps, np.arange(count), count),
        "peak_live_bytes": peak if is_recorded(capture, "uses") else -1,
    }


def _accesses(capture: xr.Dataset, steps: Steps) -> Columns:
    placed = (steps.action <= ACTIVATE) & (steps.user < capture.sizes["placement"])
    steps = steps.select(placed)
    return {
        "event": steps.event,
        "placement": column(capture, "placement")[steps.user],
        "kind": column(capture, "access_kind")[steps.access],
    }


def _with_ids(capture: xr.Dataset, hazards: Columns) -> Columns:
    markers = marker_columns(capture)
    tables = {"resource": "resource", "other": "resource"}
    tables |= {"placement": "placement", "other_placement": "placement"}
    ids = {name: take(column(capture, table), hazards[name]) for name, table in tables.items()}
    return hazards | ids | {"marker": take(markers["id"], marker_before(markers, hazards["event"]))}
