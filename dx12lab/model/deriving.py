"""Making one Capture from another, as a simulation does, and the figures that it then has."""

from collections.abc import Collection, Mapping
from typing import Any

import xarray as xr

from dx12lab._errors import InputError
from dx12lab.model import printing
from dx12lab.model.allocator_schema import SEGMENT_RESULTS
from dx12lab.model.capture_schema import CALLSTACK_TABLES, CAPTURE, SNAPSHOT_FIGURES
from dx12lab.model.rows import column, is_list, is_recorded
from dx12lab.model.schema import Schema

A_LIST = "This is a list of resources, which records no heaps, places or lifetimes"
RECORD_PLACES = "For those, run the program with `dx12lab record`, or save a D3D12MA dump."


def require_map(capture: xr.Dataset) -> None:
    """Raise InputError unless the Capture lists its allocations, as more than names and sizes."""
    if is_list(capture):
        raise InputError(A_LIST, source=capture.attrs.get("source", ""), remedy=RECORD_PLACES)
    if not is_recorded(capture, "map"):
        raise InputError(
            "This dump has totals only, and no list of allocations",
            source=capture.attrs.get("source", ""),
            remedy="Write it with the detailed map: BuildStatsString(&json, TRUE).",
        )


def derived_capture(
    capture: xr.Dataset,
    tables: Mapping[str, Mapping[str, Any]],
    *,
    keep: Collection[str],
    attrs: Mapping[str, Any],
) -> xr.Dataset:
    """A Capture with the tables in `keep` carried over. Columns in `tables` replace or add."""
    capture = without_figures(capture)
    keep = (*keep, *CALLSTACK_TABLES)
    merged = {name: {"id": column(capture, name)} for name in keep if name in capture.dims}
    for name, (dims, field) in CAPTURE.fields.items():
        if name in capture and dims[0] in merged and field not in SNAPSHOT_FIGURES:
            if name == "placement_address":  # a simulation gives other places
                continue
            merged[dims[0]][field.name] = column(capture, name)
    for name, columns in tables.items():
        merged[name] = merged.get(name, {}) | dict(columns)
    not_a_snapshot = {"snapshot_of": None, "moment": None}
    return CAPTURE.build(merged, attrs=capture.attrs | not_a_snapshot | dict(attrs))


def with_figures(
    result: xr.Dataset, figures: Mapping[str, Any], schema: Schema = CAPTURE
) -> xr.Dataset:
    """The result with these variables in front. A single value is repeated as an attribute."""
    single = [each.name for each in schema.variables if each.name in figures]
    variables = {name: schema.variable(name, figures[name]) for name in [*single, *figures]}
    values = {name: variables[name].values.item() for name in single}
    # netCDF has no boolean attributes.
    attrs = {name: int(each) if isinstance(each, bool) else each for name, each in values.items()}
    rest = {name: each for name, each in result.data_vars.variables.items() if name not in figures}
    return printing.Dataset(variables | rest, result.coords, result.attrs | attrs)


def without_figures(capture: xr.Dataset) -> xr.Dataset:
    """Without what a function said of its whole result, which is not true of a part or moment."""
    names = [each.name for each in CAPTURE.variables]
    names += [f"segment_{each.name}" for each in SEGMENT_RESULTS]
    bare = capture.drop_vars(names, errors="ignore")
    if "frame" in bare.dims:
        bare = bare.drop_dims("frame")
    stale = {*names, "made_by", "verdict"}
    bare.attrs = {name: value for name, value in capture.attrs.items() if name not in stale}
    return bare
