"""Taking every name out of a Dataset before a report is made from it."""

import re
from collections import defaultdict

import numpy as np
import xarray as xr

from dx12lab.model.rows import distinct

# Text is masked unless it is known to be the allocator's or this package's own.
_OWN_VARIABLES = ("kind_name", "method_name", "resource_format", "texture_format")
_OWN_ATTRIBUTES = ("dx12lab_kind", "source_format", "not_recorded", "formula")
_TYPES = r"(DEFAULT|UPLOAD|READBACK|GPU_UPLOAD|CUSTOM|Type \d+|tiles|Tile heap \d+|\(all heaps\))"
_CLASSES = r"( [-+] (Buffers|Textures|Textures RT/DS|buffer|texture|texture RT or DS))?"
_OWN_WORDS = {
    "segment": r"L0|L1|Heap \d+|[GC]PU|(Non)?Local|CUSTOM|video|system|all|unknown|Video memory",
    "pool": _TYPES + _CLASSES,
    "heap": _TYPES + _CLASSES + r"(/(new )?\d+)?",
    "owner": r"\(unnamed\)|\(other\)|idle space|aliasing|allocations",
}


class Mask:
    """Gives each name a number, the same one in every Dataset that it is applied to."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def apply(self, data: xr.Dataset) -> xr.Dataset:
        masked = data.copy()
        for name, variable in data.data_vars.variables.items():
            is_text = variable.dtype.kind in "OUT" and variable.attrs.get("units") != "word"
            if is_text and name not in _OWN_VARIABLES:
                codes, texts = distinct(np.asarray(variable.values, object).ravel())
                labels = np.array([self._label(_noun(str(name)), each) for each in texts], object)
                masked[name] = variable.copy(data=labels[codes].reshape(variable.shape))
        masked.attrs = {
            key: value
            for key, value in data.attrs.items()
            if key in _OWN_ATTRIBUTES or isinstance(value, int | float)
        }
        if "simulated" in data.attrs:
            masked.attrs["simulated"] = "These figures are simulated, or include estimates."
        return masked

    def _label(self, noun: str, name: str) -> str:
        if not name or re.fullmatch(_OWN_WORDS.get(noun, ""), name):
            return name
        numbers = self._numbers[noun]
        return f"{noun} #{numbers.setdefault(name, len(numbers) + 1)}"


def _noun(variable: str) -> str:
    table, _, field = variable.partition("_")
    if "pool" in (table, field):
        return "pool"
    if field == "key" and table != "heap":
        return "key"
    return {"part": "owner", "rename": "resource"}.get(table, table)
