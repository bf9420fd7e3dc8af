"""What a sweep keeps of each result. Workers send back only this."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab.model.capture_schema import CAPTURE
from dx12lab.model.rows import positions, running_total
from dx12lab.model.schema import Schema, byte_count, integer

CAPTURE_FIGURES = Schema(
    "figures",
    (),
    variables=(
        byte_count("peak_heap_bytes", "The most heap bytes at one event"),
        byte_count("final_heap_bytes", "Heap bytes at the last event"),
        integer("peak_heap_count", "The most heaps at one event"),
        integer("heaps_created", "Heaps that ever existed, committed ones included"),
        integer("moves", "Placements that were copied from another"),
        byte_count("bytes_moved", "Size of those placements"),
    ),
)
_CURVES = ("wanted", "resident", "missing", "loaded", "evicted", "heap_bytes")


class Outcome(NamedTuple):
    figures: xr.Dataset | None
    error: str = ""


def measure(function: Callable[..., Any], options: Mapping[str, Any], data: Any) -> Outcome:
    """Run one point. An exception is kept as text, since not all of them can be pickled."""
    try:
        return Outcome(_figures_of(function(data, **options)))
    except Exception as error:
        return failed(error)


def failed(error: Exception) -> Outcome:
    is_ours = isinstance(error, InputError)
    return Outcome(None, str(error) if is_ours else f"{type(error).__name__}: {error}")


def _figures_of(result: Any) -> xr.Dataset:
    if not isinstance(result, xr.Dataset):
        named = result if isinstance(result, Mapping) else {"value": result}
        return xr.Dataset({str(name): _single(str(name), each) for name, each in named.items()})
    kind = result.attrs.get("dx12lab_kind")
    figures = {name: each for name, each in result.data_vars.variables.items() if not each.ndim}
    if kind == "run":
        figures |= {name: result.variables[name] for name in (f"frame_{n}" for n in _CURVES)}
        figures["frame"] = result.variables["frame"]
    elif kind == "capture":
        figures = _capture_figures(result) | figures
    if "verdict" in result.attrs:
        figures["verdict"] = _single("verdict", result.attrs["verdict"])
    return xr.Dataset(figures, attrs={"simulated": result.attrs.get("simulated", "")})


def _capture_figures(capture: xr.Dataset) -> dict[Any, xr.Variable]:
    start, stop, size = (capture[f"heap_{name}"].values for name in ("start", "stop", "size"))
    heap_bytes = running_total(start, stop, size, capture.sizes["event"])
    is_copy = positions(capture, "placement", capture["placement_source"]) >= 0
    values = {
        "peak_heap_bytes": heap_bytes.max(),
        "final_heap_bytes": heap_bytes[-1],
        "peak_heap_count": running_total(start, stop, 1, capture.sizes["event"]).max(),
        "heaps_created": len(size),
        "moves": np.count_nonzero(is_copy),
        "bytes_moved": capture["placement_size"].values[is_copy].sum(),
    }
    # `replay` and `defragment` state figures of their own as attributes.
    stated = {
        name: _single(name, value)
        for name, value in capture.attrs.items()
        if isinstance(value, numbers.Real)
        and name not in (*values, *CAPTURE.attributes, "dx12lab_schema")
    }
    return {name: CAPTURE_FIGURES.variable(name, each) for name, each in values.items()} | stated


def _single(name: str, value: Any) -> xr.Variable:
    array = np.asarray(value, object if isinstance(value, str) else None)
    if array.ndim or not (isinstance(value, str) or array.dtype.kind in "biuf"):
        raise InputError(
            f"The function gave a {type(value).__name__} for {name}",
            remedy="It must return a Dataset, a number, or a dict of numbers and text.",
        )
    units = {"O": "text", "b": "boolean", "f": "number"}.get(array.dtype.kind, "count")
    attrs = {
        "description": f"The result's {name.replace('_', ' ')}",
        "units": "bytes" if "bytes" in name.split("_") else units,
    }
    return xr.Variable((), array, attrs, fastpath=True)
