"""Events as a person knows them: by marker and frame."""

from typing import Any

import numpy as np
import xarray as xr

from dx12lab.model.capture_schema import CAPTURE
from dx12lab.model.rows import Integers
from dx12lab.model.schema import Table, event_number

MARKER_TABLE = Table(
    "marker",
    "A named moment; rows are in order of time",
    (event_number("event", "The moment"), CAPTURE.fields["marker_name"][1]),
)


def marker_columns(data: xr.Dataset) -> dict[str, Any]:
    """The columns of `MARKER_TABLE`."""
    order = np.argsort(data["marker_event"].values, kind="stable")
    return {
        "id": data["marker"].values[order],
        "event": data["marker_event"].values[order],
        "name": data["marker_name"].values[order],
    }


def marker_before(markers: dict[str, Any], events: Any) -> Integers:
    """The position in `marker_columns` of the last marker at or before each event, or -1."""
    return np.searchsorted(markers["event"], events, side="right") - 1


def describe_event(data: xr.Dataset, event: int) -> str:
    """Such as "event 120 (frame 3, in 'menu')"."""
    details = []
    if "event_frame" in data and (frame := data["event_frame"].values[event]) >= 0:
        details.append(f"frame {frame:,}")
    markers = marker_columns(data)
    if (at := marker_before(markers, event)) >= 0:
        details.append(f"{'in ' * int(markers['event'][at] < event)}{markers['name'][at]!r}")
    return f"event {event:,}" + (f" ({', '.join(details)})" if details else "")
