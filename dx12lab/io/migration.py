"""Bringing a Dataset that an earlier release stored up to today's format."""

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab.model.capture_schema import CAPTURE
from dx12lab.model.deriving import with_figures
from dx12lab.model.notices import Hidden, Kind, Notice, notice_attrs, notices_of
from dx12lab.model.run_schema import from_format_1, from_format_2, from_format_3
from dx12lab.model.schema import variable
from dx12lab.model.validation import stored_schema

# Version 1 of the Capture kept only the text of a notice. These are its words for each doubt.
_DOUBTS: dict[str, tuple[Kind, Hidden]] = {
    "is cut short": ("cut", "memory"),
    "ends in the middle of a token": ("cut", "memory"),
    "but no events": ("cut", "memory"),
    "runs of the program": ("skipped", "memory"),
    "Ignored the events before": ("skipped", "memory"),
    "frees of ids that are not live": ("skipped", "memory"),
    "Skipped": ("skipped", "memory"),
    "of its allocations or resources": ("skipped", "memory"),
    "leaves custom pools out": ("skipped", "memory"),
    "is not in the trace": ("unplaced", "memory"),
    "had no effect": ("skipped", "uses"),
}
# Version 1 kept figures as attributes, and only these tell which function made them.
_MADE_BY = {"passes": "defragment", "failures": "replay"}


def migrated(data: xr.Dataset) -> xr.Dataset:
    """The same data in the newest format of its kind."""
    kind, version = data.attrs["dx12lab_kind"], data.attrs.get("dx12lab_schema")
    schema = stored_schema(kind)
    if isinstance(version, int) and version > ((schema and schema.version) or 0):
        raise InputError(
            f"A newer dx12lab wrote it ({kind} format {version})", remedy="Upgrade dx12lab."
        )
    data = _with_words(data)
    if (kind, version) == ("run", 1):
        data = from_format_1(data)
    if kind == "run" and version in (1, 2):
        data = from_format_2(data)
    if kind == "run" and version in (1, 2, 3):
        data = from_format_3(data)
    if (kind, version) == ("capture", 1):
        data = data.assign_attrs(**notice_attrs(_doubts(data)))
        tables = (table for table in CAPTURE.tables if table.name in data.dims)
        data = data.assign_coords({t.name: t.coordinate(data[t.name].values) for t in tables})
        if data.attrs.get("source_format") == "Radeon Memory Visualizer trace":
            data["heap_driver"] = CAPTURE.variable(
                "heap_driver", data["heap_pool"].values == "driver"
            )
        if data.attrs.get("source_format") == "virtual block dump":
            data.attrs["not_recorded"] += " units"
        if figures := {name: v for name, v in data.attrs.items() if name in CAPTURE.fields}:
            makers = (maker for figure, maker in _MADE_BY.items() if figure in figures)
            data = with_figures(data, figures).assign_attrs(made_by=next(makers, "pack"))
    if kind == "capture" and version in (1, 2):  # version 3 only adds to it
        data = data.assign_attrs(dx12lab_schema=3)
    return data


def _with_words(data: xr.Dataset) -> xr.Dataset:
    """The first release stored words as codes, and marked text that was of a fixed width."""
    changed = {}
    for name, each in data.variables.items():
        attrs = dict(each.attrs)
        if attrs.get("units") == "word" and attrs.pop("flag_values", None) is not None:
            words = np.array(attrs["flag_meanings"].split(), object)
            changed[name] = variable(each.dims, np.array(words[each.values], object), attrs)
        if attrs.pop("dx12lab_fixed_width", None):
            changed[name] = variable(each.dims, changed.get(name, each).values.astype(str), attrs)
    return data.assign(changed)


def _doubts(capture: xr.Dataset) -> list[Notice]:
    """Its notices, classified, and the doubts that version 1 showed only in its tables."""
    notices = [_classified(notice, capture) for notice in notices_of(capture)]
    if capture.get("heap_estimated", np.False_).any():
        notices.append(Notice("The sizes of heaps are not recorded.", "guessed", "heap bytes"))
    if "finding_rule" in capture and (capture["finding_rule"] == "id_reused").any():
        text = "An id was used again while it was live, so a release was assumed."
        notices.append(Notice(text, "guessed", "memory"))
    return notices


def _classified(notice: Notice, capture: xr.Dataset) -> Notice:
    if capture.attrs.get("incomplete") and "Left out" in notice.text:
        return Notice(notice.text, "skipped", "memory")
    labels = (label for words, label in _DOUBTS.items() if words in notice.text)
    return Notice(notice.text, *next(labels, ("note", "")))
