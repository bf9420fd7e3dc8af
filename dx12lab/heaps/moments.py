"""Events as a person knows them: by dump, frame, second and marker."""

import re
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from dx12lab.model.capture_schema import CAPTURE
from dx12lab.model.rows import Integers, column, distinct, is_recorded
from dx12lab.model.schema import Table, event_number

MARKER_TABLE = Table(
    "marker",
    "A named moment; rows are in order of time",
    (event_number("event", "The moment"), CAPTURE.fields["marker_name"][1]),
)
# In a `moment_sentence`: up to the first comma or full stop that is not in a name or a number.
_WHEN = re.compile(r"""at ((?:'(?:\\.|[^'])*'|"[^"]*"|[,.](?=\d)|[^,.])+)""")


def marker_columns(data: xr.Dataset) -> dict[str, Any]:
    """The columns of `MARKER_TABLE`."""
    order = np.argsort(column(data, "marker_event"), kind="stable")
    return {
        "id": column(data, "marker")[order],
        "event": column(data, "marker_event")[order],
        "name": column(data, "marker_name")[order],
    }


def marker_before(markers: dict[str, Any], events: Any) -> Integers:
    """The position in `marker_columns` of the last marker at or before each event, or -1."""
    return np.searchsorted(markers["event"], events, side="right") - 1


def describe_event(data: xr.Dataset, event: int) -> str:
    """Words to follow "at", such as "frame 3 in 'menu'". A number is the last resort."""
    return describe_events(data, [event])[0]


def describe_events(data: xr.Dataset, events: Any) -> list[str]:
    """`describe_event` for many, reading the markers and clocks once."""
    events = np.fromiter(events, np.int64)
    markers, first = marker_columns(data), data.attrs.get("snapshot_of", 0)
    names, starts = markers["name"].tolist(), markers["event"].tolist()

    @cache
    def visits() -> tuple[Integers, Integers]:
        """For each marker: which of those with its name it is, and of how many."""
        codes = distinct(markers["name"])[0]
        order, nth = np.argsort(codes, kind="stable"), np.empty_like(codes)
        nth[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
        return nth + 1, np.bincount(codes)[codes]

    def title(at: int) -> str:
        nth, count = (each[at] for each in visits())
        return repr(names[at]) + (f" ({nth} of {count})" if count > 1 else "")

    def describe(event: int, at: int, clock: str) -> str:
        if at < 0:
            return clock or f"event {first + event:,}"
        since = event - starts[at]
        if clock:
            return f"{clock} in {names[at]!r}" if since else f"{names[at]!r} ({clock})"
        return f"step {since:,} of {title(at)}" if since else title(at)

    rows = marker_before(markers, events).tolist()
    return list(map(describe, events.tolist(), rows, _clocks(data, events)))


def never(data: xr.Dataset, what: str) -> str:
    """Such as "never released", unless later frames were not read."""
    return f"never {what}" if is_recorded(data, "after") else f"not {what} in these frames"


def moment_sentence(state: xr.Dataset) -> str:
    """For a `snapshot` of a history: which moment it is, and the peak. Empty for a dump."""
    return state.attrs.get("moment", "")


def describe_snapshot(state: xr.Dataset) -> str:
    """As `describe_event` would have, of the history whose markers the `snapshot` lacks."""
    found = _WHEN.search(moment_sentence(state))
    return found[1] if found else describe_event(state, 0)


def _clocks(data: xr.Dataset, events: Integers) -> list[str]:
    """The frame of each, or else the seconds since the first event that has a time."""
    clocks = [""] * len(events)
    frames = column(data, "event_frame") if "event_frame" in data else None
    # In a record of one frame, its number tells no two moments apart.
    is_part = not (is_recorded(data, "before") and is_recorded(data, "after"))
    if frames is not None and (is_part or len(frames) == 1 or frames[0] != frames[-1]):
        clocks = [f"frame {frame:,}" if frame >= 0 else "" for frame in frames[events].tolist()]
    if all(clocks) or "event_ns" not in data:
        return clocks
    times = np.maximum.accumulate(column(data, "event_ns"))
    first = int(times[(times >= 0).argmax()])
    if times[-1] - first < 10**8:  # every moment would be "0 s"
        return clocks
    for at, now in enumerate(times[events].tolist()):
        if now >= 0 and not clocks[at]:
            clocks[at] = f"{(now - first) / 1e9:,.3f}".rstrip("0").rstrip(".") + " s"
    return clocks
