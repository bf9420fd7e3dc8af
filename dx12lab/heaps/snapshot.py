"""One moment of a Capture."""

import numbers
import operator
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError, check_choice, warn
from dx12lab.model.allocator_schema import HEADLINES
from dx12lab.model.capture_schema import CAPTURE, SEGMENT_FIGURES
from dx12lab.model.rows import Mask, is_recorded, live_at, positions, running_total, sum_by
from dx12lab.model.validation import require

Moment = int | str


def snapshot(
    capture: xr.Dataset, at: Moment | None = None, *, frame: int | None = None
) -> xr.Dataset:
    """A one-event Capture of what is live at one moment. Rows keep their ids.

    Args:
        capture: Any Capture.
        at: An event number (negative counts from the end), the name of a marker (its last
            occurrence), "peak" or "last", which is the default.
        frame: Instead of `at`, the last event of this frame.
    """
    _require_every_event(capture)
    event = find_event(capture, at, frame=frame)
    state = capture.isel(_rows_at(capture, event))
    changes = _names_then(capture, state, event) | _segment_figures_at(capture, event)
    for name, (dims, field) in CAPTURE.fields.items():
        if name not in state:
            continue
        values = state.variables[name].values
        if field.name in ("start", "stop"):
            changes[name] = np.full_like(values, field.name == "stop")
        elif field.refers_to == "event" or field.unit == "event":  # the future is forgotten
            changes[name] = np.where((values >= 0) & (values <= event), 0, -1)
        elif field.refers_to in state.dims and dims:
            changes[name] = np.where(positions(state, field.refers_to, values) < 0, -1, values)
    state = state.assign({name: CAPTURE.variable(name, values) for name, values in changes.items()})
    state = state.assign_coords(event=("event", np.zeros(1, np.int64), capture["event"].attrs))
    state = state.drop_dims(["reading", "rename"], errors="ignore")
    if capture.sizes["event"] > 1:
        # What a function said of the whole history does not describe one moment of it.
        state.attrs = {k: v for k, v in capture.attrs.items() if k not in HEADLINES}
        state.attrs["snapshot_of"] = event
    return state


def last_state(capture: xr.Dataset) -> xr.Dataset:
    """The state that a function about one moment reads, with a warning if nothing is left."""
    state = snapshot(capture)
    if capture.sizes["placement"] and not state.sizes["placement"]:
        warn(
            "Nothing is allocated at the last event, as after a shutdown. "
            'Use snapshot(capture, "peak") for the busiest moment.'
        )
    return state


def find_event(capture: xr.Dataset, at: Moment | None = None, *, frame: int | None = None) -> int:
    """The event number that `snapshot`'s arguments name."""
    events = capture.sizes["event"]
    if frame is not None:
        if at is not None:
            raise InputError("Both a moment and a frame were given", remedy="Give one of them.")
        return _last_event_of_frame(capture, frame)
    if at is None or isinstance(at, str):
        if at == "peak":
            return peak_event(capture)
        if at in (None, "last"):
            return events - 1
        names, moments = capture["marker_name"].values, capture["marker_event"].values
        check_choice("marker", at, dict.fromkeys(["peak", "last", *names]))
        return int(moments[names == at].max())
    try:
        event = operator.index(at.item() if isinstance(at, xr.DataArray) else at)
    except TypeError:
        event = None
    if event is None or not -events <= event < events:
        raise InputError(
            f"There is no event {at!r}",
            source=capture.attrs.get("source", ""),
            remedy=f'Give 0 to {events - 1:,}, a marker, "peak" or "last".',
        )
    return event % events


def peak_event(capture: xr.Dataset) -> int:
    """Of the events with the most heap bytes, the first with the most placed bytes."""
    heap_bytes, placed_bytes = live_bytes(capture, "heap"), live_bytes(capture, "placement")
    return int(np.argmax(np.where(heap_bytes == heap_bytes.max(), placed_bytes, -1)))


def live_bytes(capture: xr.Dataset, table: str) -> Any:
    """Heap or placement bytes at each event; what the source states, if it has no map."""
    events = capture.sizes["event"]
    if not is_recorded(capture, "map"):
        figure = "stated_heap_bytes" if table == "heap" else "stated_allocation_bytes"
        if "reading" not in capture.dims:
            return np.full(events, capture[f"segment_{figure}"].values.clip(0).sum())
        stated = capture[f"reading_{figure}"].values.clip(0)
        return sum_by(capture["reading_event"].values, stated, events)
    start, stop, size = (capture[f"{table}_{field}"].values for field in ("start", "stop", "size"))
    return running_total(start, stop, size, events)


def _require_every_event(capture: xr.Dataset) -> None:
    """Lifetimes count events, so a Capture that has lost some would give the wrong moment."""
    events = require(capture, "capture").indexes["event"]
    stop = max(capture[f"{table}_stop"].values.max(initial=1) for table in ("heap", "resource"))
    if stop > len(events) or events[-1] != len(events) - 1:
        raise InputError(
            "This capture lacks some of its events",
            source=capture.attrs.get("source", ""),
            remedy="Select a moment with snapshot(capture, at), not with isel or sel.",
        )


def _last_event_of_frame(capture: xr.Dataset, frame: Any) -> int:
    if not isinstance(frame, numbers.Real | xr.DataArray):
        raise InputError(f"The frame {frame!r} is not a number", remedy="Give a marker as `at`.")
    frames = capture["event_frame"].values if "event_frame" in capture else np.array([-1])
    known = frames[frames >= 0]
    # A frame in which nothing happened has the state of the last one in which something did.
    if not len(known) or not known[0] <= frame <= known[-1]:
        raise InputError(
            f"There is no frame {frame}" if len(known) else "Frames are not recorded",
            source=capture.attrs.get("source", ""),
            remedy=f"Give {known[0]:,} to {known[-1]:,}." if len(known) else "Give an event.",
        )
    return int(np.flatnonzero((frames >= 0) & (frames <= frame))[-1])


def _rows_at(capture: xr.Dataset, event: int) -> dict[str, Any]:
    """For each table, the rows that exist at `event`. Tables that lose no row are left out."""
    keep: dict[str, Mask] = {"event": capture["event"].values == event}
    for table in CAPTURE.tables:
        name = table.name
        if f"{name}_start" in capture:
            keep[name] = live_at(capture, name, event)
        elif f"{name}_event" in capture:
            keep[name] = capture[f"{name}_event"].values == event
        elif f"{name}_resource" in capture:  # more about a resource, so it goes with it
            at = positions(capture, "resource", capture[f"{name}_resource"])
            keep[name] = keep["resource"][at]
    for table_name in ("heap", "resource"):  # either may have been filtered with isel
        at = positions(capture, table_name, capture[f"placement_{table_name}"])
        keep["placement"] &= np.append(keep[table_name], False)[at]
    if "finding" in keep:  # a fault stands for as long as its resource does
        at = positions(capture, "resource", capture["finding_resource"])
        earlier = capture["finding_event"].values <= event
        keep["finding"] |= earlier & np.append(keep["resource"], False)[at]
    return {name: np.flatnonzero(mask) for name, mask in keep.items() if not mask.all()}


def _segment_figures_at(capture: xr.Dataset, event: int) -> dict[str, Any]:
    if "reading" not in capture.dims:
        return {}
    order = np.argsort(capture["reading_event"].values, kind="stable")
    order = order[capture["reading_event"].values[order] <= event]
    segment = positions(capture, "segment", capture["reading_segment"].values[order])
    latest = np.full(capture.sizes["segment"] + 1, -1)
    np.maximum.at(latest, segment, np.arange(len(order)))
    return {
        f"segment_{field.name}": np.append(capture[f"reading_{field.name}"].values[order], -1)[
            latest[:-1]
        ]
        for field in SEGMENT_FIGURES
    }


def _names_then(capture: xr.Dataset, state: xr.Dataset, event: int) -> dict[str, Any]:
    if "rename" not in capture.dims:
        return {}
    order = np.argsort(capture["rename_event"].values, kind="stable")
    later = order[capture["rename_event"].values[order] > event]
    at, first = np.unique(
        positions(state, "resource", capture["rename_resource"].values[later]), return_index=True
    )
    names = state["resource_name"].values.copy()
    names[at[at >= 0]] = capture["rename_before"].values[later[first[at >= 0]]]
    return {"resource_name_then": names}
