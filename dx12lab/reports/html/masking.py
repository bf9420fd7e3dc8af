"""A Dataset with numbers and dx12lab's own words alone, so that no page made of it has a name.

Nothing is kept unless it is known to be ours. What is added to a schema later is masked, or left
out, until it is listed here.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from dx12lab.d3d12.formats import FORMATS
from dx12lab.defrag.verdict import ENDINGS, TITLES
from dx12lab.heaps.diff.result import DIFF
from dx12lab.heaps.owners import Grouping
from dx12lab.io.formats import READERS
from dx12lab.model.capture_schema import CALLSTACK_TABLES, CAPTURE
from dx12lab.model.notices import Notice, notice_attrs, notices_of
from dx12lab.model.rows import column, distinct, positions
from dx12lab.model.run_schema import RUN

_SCHEMAS = {schema.kind: schema for schema in (CAPTURE, DIFF, RUN)}
_TYPES = r"(DEFAULT|UPLOAD|READBACK|GPU_UPLOAD|CUSTOM|Type \d+|tiles|Tile heap \d+|\(all heaps\))"
_CLASSES = r"( [-+] (Buffers|Textures|Textures RT/DS|buffer|texture|texture RT or DS))?"
_OWN_NAMES = {
    "segment": r"L[01]|Heap \d+|[GC]PU|(Non)?Local|Invisible|Host|CUSTOM|video|system|all|unknown"
    r"|Video memory|virtual block",
    "pool": _TYPES + _CLASSES + "|driver|shared|virtual block",
    "heap": _TYPES + _CLASSES + r"(/(new )?\d+)?",
    "owner": r"\((unnamed|other|no caller|unlisted|reserved)\)"
    r"|idle space|idle or not selected|aliasing|allocations",
    "format": "|".join(FORMATS),
}
_WRITERS = r"(D3D12MA|VMA)( [23]| before 2\.0)? dump|virtual block dump"
_LACKS = {
    "skipped": "Part of the input was skipped",
    "cut": "The input is cut short",
    "guessed": "Something that the input does not give was guessed",
    "unplaced": "Something was left with no place",
    "note": "The input has a note",
    "window": "Only some frames were read",
}
_WINDOW = re.compile(r"((Before|After|Baseline): )?Only frames? \d[\d, to]* (was|were) read\.")
_OWN_WORDS = {*TITLES, *ENDINGS, "replay", "pack", "defragment"}
_NOT_RECORDED = (
    "map",
    "aliasing",
    "lifetimes",
    "idle",
    "rest",
    "units",
    "uses",
    "places",
    "before",
    "after",
)
_NUMBER = int | float | np.integer | np.floating


class Mask:
    """Gives each name a number, the same one wherever it stands."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def apply(self, data: xr.Dataset) -> xr.Dataset:
        """A Capture, diff or Run with no sentences: those must be made again from what is left."""
        schema = _SCHEMAS[data.attrs["dx12lab_kind"]]
        # Even its lines and offsets would tell of the code, so nothing of a call stack is kept.
        of_code = [name for name in data.variables if str(name).endswith(("_callstack", "_place"))]
        data = data.drop_vars(of_code).drop_dims(CALLSTACK_TABLES, errors="ignore")
        # Labels hold names, so each is replaced by its position.
        labelled = [table.name for table in schema.tables if table.labelled]
        tables = {
            table.name: {"id": np.arange(data.sizes[table.name]).astype(str).tolist()}
            if table.labelled
            else {"id": column(data, table.name)}
            for table in schema.tables
            if table.name in data.dims
        }
        variables = {}
        for name, (_, field) in schema.fields.items():
            if name not in data.variables:
                continue
            values = column(data, name)
            if field.refers_to in labelled:
                at = positions(data, field.refers_to, values)
                values = np.where(at < 0, "", at.astype(str))
            elif values.dtype.kind not in "biuf":
                labels = self.labels(_noun(name), values.astype(object).ravel(), field.words)
                values = labels.reshape(values.shape)
            variables[name] = values
        return schema.build(tables, variables=variables, attrs=_attributes(data))

    def with_owners(self, capture: xr.Dataset, grouping: Grouping) -> xr.Dataset:
        """A masked Capture that states each resource's owner, as a list does."""
        codes, groups, _ = grouping.of(capture)
        folders = (self.labels("owner", groups) + "/")[codes]
        return self.apply(capture).assign(
            resource_owner=CAPTURE.variable("resource_owner", folders)
        )

    def notices(self, result: xr.Dataset) -> xr.Dataset:
        """Of any result, only what it lacks and whether it is simulated."""
        return xr.Dataset(attrs=_attributes(result))

    def labels(self, noun: str, names: Any, words: Iterable[str] = ()) -> Any:
        is_ours = re.compile("|".join(["", *words, _OWN_NAMES.get(noun, "")])).fullmatch
        # An owner is a name without the number at its end, so its own is in brackets.
        form = "owner ({1})" if noun == "owner" else "{0} #{1}"
        numbers = self._numbers[noun]
        codes, texts = distinct(names)
        labels = [
            text if is_ours(text) else form.format(noun, numbers.setdefault(text, len(numbers) + 1))
            for text in map(str, texts)
        ]
        return np.array(labels, object)[codes]


def _noun(variable: str) -> str:
    table, _, field = variable.partition("_")
    if field == "owner_name":
        return "owner"
    if field in ("pool", "format", "marker") or (field == "key" and table != "heap"):
        return field
    return {"part": "owner", "rename": "resource"}.get(table, table)


def _attributes(data: xr.Dataset) -> dict[str, Any]:
    given = data.attrs
    kept = _own_values(given) | notice_attrs(_without_text(notices_of(data)))
    lacking = given.get("not_recorded", "").split()
    kept["not_recorded"] = " ".join(word for word in lacking if word in _NOT_RECORDED)
    # What follows the format's own title may be a program's name.
    titles = [_WRITERS, "dx12lab event log", *(re.escape(r.title) for r in READERS.values())]
    if title := re.match("|".join(titles), given.get("source_format", "")):
        kept["source_format"] = title[0]
    if given.get("simulated"):
        kept["simulated"] = "Figures are simulated or include estimates."
    for name in ("parameters", "feedback_parameters"):
        try:
            kept[name] = json.dumps(_own_values(json.loads(given[name])))
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError):  # none, or edited
            continue
    return kept


def _own_values(values: dict[Any, Any]) -> dict[str, Any]:
    """Their keys are only ever looked up, never shown."""
    return {
        key: value
        for key, value in values.items()
        if isinstance(value, _NUMBER | None) or (isinstance(value, str) and value in _OWN_WORDS)
    }


def _without_text(notices: list[Notice]) -> list[Notice]:
    def side(notice: Notice) -> str:
        return next((each for each in ("Before: ", "After: ") if notice.text.startswith(each)), "")

    masked = [each for each in notices if each.kind == "window" and _WINDOW.fullmatch(each.text)]
    others = Counter((side(n), n.kind, n.hides) for n in notices if n not in masked)
    for (which, kind, hides), count in others.items():
        risk = f", which may hide {hides}" if hides else ""
        number = f" ({count:,} notices)" if count > 1 else ""
        masked.append(Notice(f"{which}{_LACKS[kind]}{risk}{number}.", kind, hides))
    return masked
