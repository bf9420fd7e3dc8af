"""Resources as users name them: by id, name, pattern or mask."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError, warn
from dx12lab.heaps.owners import matches
from dx12lab.model.rows import Mask, distinct


def chosen_resources(keyword: str, given: Any, capture: xr.Dataset, state: xr.Dataset) -> Mask:
    """Which resources of `state`, which is `capture` or a snapshot of it, `given` names."""
    entries, ids = _entries(given), capture["resource"].values
    if len(entries) == len(ids) and all(isinstance(each, bool) for each in entries):
        entries = ids[np.array(entries, bool)].tolist()
    known = set(ids.tolist()) if entries else set()
    for each in entries:
        if not isinstance(each, str) and (type(each) is not int or each not in known):
            raise InputError(
                f"{keyword} holds {each!r:.60}, which is not the id of a resource",
                remedy='Give ids, names, patterns such as "*shadow*", or a mask of resources.',
            )
    chosen = np.isin(state["resource"].values, [e for e in entries if not isinstance(e, str)])
    if patterns := [each for each in entries if isinstance(each, str)]:
        chosen |= _named(keyword, patterns, state)
    return chosen


def _entries(given: Any) -> list[Any]:
    given = given if isinstance(given, dict) else getattr(given, "values", given)
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        given = [] if given is None else [given]
    return [
        each.item() if isinstance(each, np.generic | np.ndarray) and each.size == 1 else each
        for each in given
    ]


def _named(keyword: str, patterns: list[str], state: xr.Dataset) -> Mask:
    """An exact name wins, since names often hold brackets. The source's id stands in for none."""
    name, key = state["resource_name"].values, state["resource_key"].values
    codes, names = distinct(np.where(name == "", key, name))
    exact = {name: code for code, name in enumerate(names)}
    chosen = np.zeros(len(names), bool)
    for pattern in patterns:
        if pattern in exact:
            chosen[exact[pattern]] = True
            continue
        found = matches(names, pattern)
        if not found.any():
            warn(f"No live resource is named {pattern!r}, so it adds nothing to {keyword}=.")
        chosen |= found
    return chosen[codes]
