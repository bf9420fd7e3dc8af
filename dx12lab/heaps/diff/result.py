"""The result of `diff` and its verdict. It holds both maps, so it is shown without its inputs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from types import SimpleNamespace
from typing import Any

import xarray as xr

from dx12lab._units import counted, format_bytes
from dx12lab.capture.matching import MATCHED_BY
from dx12lab.heaps.comparisons import PAIR_FIELDS, moment_words
from dx12lab.heaps.cutoffs import GROWTH_RANGE, growth_words
from dx12lab.heaps.groups import GROUP_FIELDS, SEGMENT_FIELDS, segments_in_order
from dx12lab.heaps.lists import BY_CATEGORY
from dx12lab.heaps.owners import CALLSTACK, PLACE, from_caller
from dx12lab.heaps.unplaced import ONLY_REQUESTS, is_selection
from dx12lab.model.capture_schema import CAPTURE, LISTED
from dx12lab.model.rows import Columns, column, is_list, is_recorded, records
from dx12lab.model.schema import (
    Field,
    Schema,
    Table,
    address,
    boolean,
    byte_count,
    event_number,
    integer,
    label,
    reference,
    text,
    word,
)

SIDES = ("before", "after")
# A resource that changed in several ways is listed under the first of them.
PLACED_CHANGES = ("unchanged", "added", "removed", "resized", "remapped", "renamed", "moved")
# Of a list that has only some resources, a row may come or go while its resource stays.
_OF_LISTS = {"entered": "entered the list", "left": "left the list"}
CHANGES = (*PLACED_CHANGES, *_OF_LISTS)
TOTALS = {
    "heap_bytes": "Heap bytes",
    "placed_bytes": "Placed bytes",
    "idle_bytes": "Heap bytes under no placement",
    "aliased_bytes": "Placed bytes less occupied bytes",
    "address_space": "Heap bytes plus the sizes of reserved resources",
    "peak_bytes": "The most heap bytes of a history",
}


def _both(make: Callable[..., Field], name: str, *details: Any) -> list[Field]:
    """`<name>_before` and `<name>_after`. The last detail is the description."""
    *first, description = details
    return [make(f"{name}_{side}", *first, f"{description}, {side}") for side in SIDES]


def _growth(name: str, description: str, **options: Any) -> Field:
    return byte_count(name, f"{description}, which may be negative", signed=True, **options)


def _as_in_capture(table: str, *fields: str) -> list[Field]:
    return [CAPTURE.fields[f"{table}_{field}"][1] for field in fields]


_MATCHED_BY = word("matched_by", "The rule that paired it; ambiguous is a guess", MATCHED_BY)
_GROWTH = _growth("growth", "Change in its placed bytes, as far as it is certain"), *GROWTH_RANGE
_IN_SEGMENT = GROUP_FIELDS[1]
_RESOURCE = Table(
    "resource",
    "A resource of either side or a pair of them, with the biggest changes first",
    (
        text("name", "Its name; of a pair, the later one"),
        word("change", "What happened to it", CHANGES),
        *_GROWTH,
        label("owner", "owner", "Its owner, in the segment where it lies; empty with no place"),
        text("owner_name", "The name of its owner, by its later name"),
        *_as_in_capture("resource", "kind"),
        _MATCHED_BY,
        boolean("renamed", "Its name changed, whatever else did"),
        boolean("moved", "Its heap or offset changed, whatever else did"),
        text("name_before", "Its earlier name"),
        CALLSTACK,
        *_both(byte_count, "size", "Its size, or 0 where it does not exist"),
        *_both(reference, "heap", "heap", "Its heap, or -1"),
        *_both(byte_count, "offset", "Its offset, or -1"),
        *_both(address, "address", "Its GPU address"),
        *_both(integer, "id", "id", "Its id in the Capture, or -1"),
    ),
)
_HEAP = Table(
    "heap",
    "A heap of either side, or a pair of them",
    (
        text("name", "Its name, or else its key or id"),
        word("change", "What happened to it", ("kept", "created", "freed")),
        *_as_in_capture("heap", "size", "kind", "type", "pool", "key"),
        _IN_SEGMENT,
        _MATCHED_BY,
        *_both(byte_count, "occupied", "Its occupied bytes, or 0 where it does not exist"),
        *_both(address, "address", "GPU address of its first byte"),
        *_both(integer, "id", "id", "Its id in the Capture, or -1"),
    ),
)
_PLACEMENT = Table(
    "placement",
    "A range that a resource holds on one side",
    (
        word("side", "Which side", SIDES),
        *_as_in_capture("placement", "resource", "heap", "offset", "size"),
    ),
)
_OWNER = Table(
    "owner",
    "Resources of one segment that go together by name or caller, with the biggest changes first",
    (
        *GROUP_FIELDS,
        PLACE,
        *_GROWTH,
        *_both(byte_count, "bytes", "Its placed bytes"),
        *(integer(change, f"Its resources that were {change}") for change in PLACED_CHANGES[1:]),
        *(integer(n, f"Its rows that {did}", optional=True) for n, did in _OF_LISTS.items()),
    ),
    labelled=True,
)
_SEGMENT = Table(
    "segment",
    "A kind of physical memory, paired by name or else by kind",
    (
        *SEGMENT_FIELDS,
        _growth("growth", "Change in its heap bytes, as far as it is certain"),
        *GROWTH_RANGE,
        *_both(byte_count, "heap_bytes", "Its heap bytes"),
        *_both(byte_count, "placed_bytes", "Its placed bytes"),
        *_both(byte_count, "budget", "Its budget"),
        *_both(byte_count, "peak_heap_bytes", "The most heap bytes of its history"),
    ),
    labelled=True,
)
_PART = Table(
    "part",
    "One reason for a segment's growth; the parts of a segment sum to it exactly",
    (
        text("name", "An owner, idle space, aliasing, or allocations that have no map"),
        _growth("growth", "What it adds to heap bytes"),
        _IN_SEGMENT,
        label("owner", "owner", "The owner, if it is one"),
    ),
    labelled=True,
)
_COMPARISON = Table(
    "comparison",
    "One segment at two like moments, worst first; the other tables show the first row's moments",
    (
        *PAIR_FIELDS,
        label("segment", "segment", "Memory that is compared"),
        _growth("heap_growth", "Change in its heap bytes"),
        _growth("placed_growth", "Change in its placed bytes"),
        *_both(byte_count, "heap_bytes", "Its heap bytes"),
        *_both(byte_count, "placed_bytes", "Its placed bytes"),
    ),
    optional=True,
    labelled=True,
)

DIFF = Schema(
    "diff",
    (_RESOURCE, _HEAP, _PLACEMENT, _OWNER, _SEGMENT, _PART, _COMPARISON),
    variables=(
        *(
            field
            for name, what in TOTALS.items()
            for field in (
                *_both(byte_count, f"total_{name}", what),
                _growth(f"total_{name}_growth", f"{what}: the change, if recorded", optional=True),
            )
        ),
        integer("ambiguous_matches", "Pairs that were chosen among resources that look alike"),
        *_both(event_number, "snapshot_of", "If one moment of a history was given, its event"),
        integer("only_requests", "Sides with requests but no heaps, which cannot be compared"),
        *(
            word(
                f"listed_{side}",
                f"Of lists, which resources have rows, {side}",
                LISTED,
                optional=True,
            )
            for side in SIDES
        ),
        integer("complete_sides", "Of lists, those that account for all resources", optional=True),
        boolean("inexact_rows", "Of lists, rows include what is only reserved", optional=True),
    ),
    attributes={
        "before": "Which file and moment the earlier side is",
        "after": "Which file and moment the later side is",
        "not_recorded": '"map" if a side has totals only, so that no resource was compared; '
        '"rest" if it is a selection; "places" if it is a list, so that growth is in placed bytes',
        "ambiguous_matches": "As the variable",
        "simulated": "What was simulated on either side",
        "notices": "What was skipped, cut, guessed or left unplaced on either side",
        "incomplete": "1 if a notice says that memory may be hidden",
        "verdict": "The answer in a sentence",
    },
)


def compared(result: xr.Dataset) -> list[Any]:
    """The rows of the table `comparison`, worst first; none for two single states."""
    if "comparison" not in result.dims:
        return []
    return [
        SimpleNamespace(**row) for row in records(result, "comparison") if row["moment"] != "state"
    ]


def are_defined_differently(old: str, new: str, complete_sides: int) -> bool:
    """Whether two lists, which have rows for these resources, measure them in different ways."""
    return complete_sides == 2 and (old in BY_CATEGORY) != (new in BY_CATEGORY)


def is_growth_known(result: xr.Dataset) -> bool:
    return "segment_least_growth" not in result


def diff_verdict(result: xr.Dataset) -> str:
    """From the variables alone, so that a masked diff can be told too."""
    if result["only_requests"]:
        return f"Nothing can be compared. {ONLY_REQUESTS}"
    if is_list(result):
        return " ".join(_of_lists(result))
    sentences, when = _of_states(result), ""
    if rows := compared(result):
        before, told, after = _of_histories(result, rows)
        sentences = [*before, *told, *after]
        # The counts are of the worst moment, which is named again unless it just has been.
        when = "" if told and not after else f" {moment_words(rows[0])}"
    sentences[:0] = [
        f"{side.capitalize()}: No memory was recorded."
        for side in SIDES
        if max(result[f"total_{name}_bytes_{side}"] for name in ("heap", "peak")) <= 0
    ]
    if is_selection(result):
        sentences.insert(0, "Only what is selected is compared: the rest counts as absent.")
    if tiled := _tiled_growth(result):
        sentences.append(
            f"Reserved resources: {format_bytes(tiled, signed=True)} of address space."
        )
    if not is_recorded(result, "map"):
        return " ".join([*sentences, "A side has totals only, so no resources were compared."])
    if changes := _counts(column(result, "resource_change"), CHANGES[1:]):
        sentences.append(f"Resources{when}: {changes}.")
    else:
        sentences.append(f"No resource changed{when}.")
    of_heaps = column(result, "heap_change")[column(result, "heap_kind") == "explicit"]
    if changes := _counts(of_heaps, ("created", "freed")):
        sentences.append(f"Heaps: {changes}.")
    if guesses := int(result["ambiguous_matches"]):
        sentences.append(
            f"{counted(guesses, 'pair is a guess', 'pairs are guesses')} among look-alikes."
        )
    return " ".join(sentences)


def _of_lists(result: xr.Dataset) -> Iterator[str]:
    old, new = (result[f"listed_{side}"].item() for side in SIDES)
    complete, changes = int(result["complete_sides"]), column(result, "resource_change")
    if complete == 1 or (not complete and old != new):
        yield "The two files do not cover the same resources, so their totals are not alike."
    elif not complete:
        yield "Only what is listed is compared, since the files have no totals."
    if are_defined_differently(old, new, complete):
        was, now = (format_bytes(int(result[f"total_placed_bytes_{side}"])) for side in SIDES)
        yield (
            f"Growth is not known: the totals, {was} and {now}, are defined differently. "
            "Only one is that of rhi.DumpMemory, as in Unreal 4.27."
        )
    else:
        yield from _of_states(result)
    counts = _counts(changes, PLACED_CHANGES[1:])
    if counts or (changes == "unchanged").all():
        yield f"Resources: {counts}." if counts else "No listed resource changed."
    if counts := _counts(changes, tuple(_OF_LISTS)):
        yield f"Rows: {counts}. Since not all resources are listed, these may exist on both sides."
        if {old, new} <= {"all", "largest"}:
            yield "An owner's figure is of its largest resources."
        elif is_growth_known(result):
            yield "Owners count only the rows that both files have, and the rest as unlisted."
    if result["inexact_rows"] and is_growth_known(result):
        yield "An owner's figure may include what is only reserved."


def _counts(changes: Any, words: Sequence[str]) -> str:
    counts = Counter(changes.tolist())
    return ", ".join(f"{counts[word]:,} {word}" for word in words if counts[word])


def _tiled_growth(result: xr.Dataset) -> int:
    if is_list(result):
        return 0
    return int(result["total_address_space_growth"] - result["total_heap_bytes_growth"])


def _changed_segments(result: xr.Dataset) -> list[Columns]:
    changed = set(column(result, "part_segment"))
    return [row for row in segments_in_order(result, "heap_bytes_after") if row["id"] in changed]


def _of_states(result: xr.Dataset) -> list[str]:
    sentences = [_segment_sentence(result, segment) for segment in _changed_segments(result)]
    return sentences or ["No change in heaps." if _tiled_growth(result) else "No growth."]


def _of_histories(result: xr.Dataset, rows: list[Any]) -> tuple[list[str], list[str], list[str]]:
    """What is said of all moments, of the worst, and of others at which something grew more."""
    worst, changed = rows[0], _changed_segments(result)
    # One segment's peak is no fair moment for another, so each is told only where it was compared.
    events = (worst.event_before, worst.event_after)
    here = {row.segment: row for row in rows[::-1] if (row.event_before, row.event_after) == events}
    sentences = [
        _segment_sentence(result, segment, moment_words(here[segment["id"]]))
        for segment in sorted(changed, key=lambda segment: segment["id"] != worst.segment)
        if segment["id"] in here
    ]
    if _tiled_growth(result) and not any(row.heap_growth or row.placed_growth for row in rows):
        return [] if sentences else ["No change in heaps."], sentences, []
    if max(worst.heap_growth, worst.placed_growth) <= 0:
        subject = "No growth in heaps" if _tiled_growth(result) > 0 else "No growth"
        return [f"{subject} {_all_moments(rows)}."], sentences, []
    others = []
    for segment in dict.fromkeys(row.segment for row in rows):
        own = [row for row in rows if row.segment == segment]
        for field, noun in (("heap_growth", "heaps"), ("placed_growth", "allocations")):
            row = max(own, key=lambda row: getattr(row, field))
            if (growth := getattr(row, field)) > max(getattr(here.get(segment), field, 0), 0):
                size, where = format_bytes(growth, signed=True), _in(result, segment)
                others.append(f"Also {size} of {noun}{where} {moment_words(row)}.")
                break
    return [], sentences, others


def _all_moments(rows: list[Any]) -> str:
    """Everything that "No growth" is said of."""
    plain = [row for row in rows if row.moment in ("settled", "peak")]
    words = sorted({moment_words(row) for row in plain})
    markers = list({row.marker: row for row in rows if row.moment.startswith("marker")}.values())
    if len(markers) > 1:
        words.append(f"at the {len(markers):,} markers that they share")
    elif markers:
        is_paired = markers[0].history == "both" and markers[0].moment == "marker"
        words.append(f"at {markers[0].marker!r}" if is_paired else moment_words(markers[0]))
    return " or ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _in(result: xr.Dataset, segment: str) -> str:
    if result.sizes["segment"] == 1:
        return ""
    row = next(row for row in records(result, "segment") if row["id"] == segment)
    return f" in {row['name']}" + ("" if row["kind"] == "unknown" else f" ({row['kind']} memory)")


def _segment_sentence(result: xr.Dataset, segment: Columns, when: str = "") -> str:
    parts = [part for part in records(result, "part") if part["segment"] == segment["id"]]
    owners = records(result, "owner")
    places = {row["id"]: row.get("place", "") for row in owners}
    shown = [(p["name"], p["growth"], places.get(p["owner"], "")) for p in parts if p["owner"]]
    if len(shown) > 4:
        shown[3:] = [(f"{len(shown) - 3:,} more owners", sum(row[1] for row in shown[3:]), "")]
    shown += [(part["name"], part["growth"], "") for part in parts if not part["owner"]]
    total, where = segment["growth"], _in(result, segment["id"])
    old, new = (segment[f"placed_bytes_{side}"] for side in SIDES)
    headline = f"{format_bytes(total, signed=True)} of heaps" if total else "No change in heaps"
    if is_list(result):
        headline = f"{format_bytes(total, signed=True)} of resources" if total else "No growth"
    elif new > old and total <= 0:
        headline += f", but {format_bytes(new - old, signed=True)} of allocations"
    reasons = ("; " if any(place for *_, place in shown) else ", ").join(starmap(_reason, shown))
    own = [row for row in owners if row["segment"] == segment["id"]] if is_list(result) else []
    if any(row["least_growth"] < row["most_growth"] for row in own):  # ranges do not add up
        changed = [f"{row['name']} {growth_words(row)}" for row in own if row["growth"]]
        reasons = ", ".join(changed[:4] + [f"and {len(changed) - 4:,} more"] * (len(changed) > 4))
    return f"{headline}{where} {when}".rstrip() + f": {reasons}."


def _reason(name: str, growth: int, place: str) -> str:
    size = format_bytes(growth, signed=True)
    return f"{size} {from_caller(name, place)}" if place else f"{name} {size}"
