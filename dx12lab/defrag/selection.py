"""Which resources and pools the keywords of `defragment` name."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError, check_choice, warn
from dx12lab.defrag.spaces import Space
from dx12lab.heaps.owners import matches
from dx12lab.model.rows import Mask, distinct


def pinned_resources(capture: xr.Dataset, state: xr.Dataset, pinned: Any) -> Mask:
    """For each resource of `state`: whether it is marked pinned, or `pinned` names it."""
    given = getattr(pinned, "values", pinned) if not isinstance(pinned, dict) else pinned
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        given = [] if given is None else [given]
    entries = [
        each.item() if isinstance(each, np.generic | np.ndarray) and each.size == 1 else each
        for each in given
    ]
    ids = capture["resource"].values
    if len(entries) == len(ids) and all(isinstance(each, bool) for each in entries):
        entries = ids[np.array(entries, bool)].tolist()
    known = set(ids.tolist()) if entries else set()
    for each in entries:
        if not isinstance(each, str) and (type(each) is not int or each not in known):
            raise InputError(
                f"pinned holds {each!r:.60}, which is not the id of a resource",
                remedy='Give ids, names, patterns such as "*shadow*", or a mask of resources.',
            )
    chosen = np.isin(state["resource"].values, [e for e in entries if not isinstance(e, str)])
    if patterns := [each for each in entries if isinstance(each, str)]:
        chosen |= _named(state, patterns)
    return chosen | state["resource_pinned"].values


def _named(state: xr.Dataset, patterns: list[str]) -> Mask:
    codes, names = distinct(state["resource_name"].values)
    exact = {name: code for code, name in enumerate(names)}
    chosen = np.zeros(len(names), bool)
    for pattern in patterns:
        if pattern in exact:
            chosen[exact[pattern]] = True
            continue
        found = matches(names, pattern)
        if not found.any():
            warn(f"No live resource is named {pattern!r}, so it pins nothing.")
        chosen |= found
    return chosen[codes]


def chosen_spaces(spaces: list[Space], pool: str | None, *, for_one_request: bool) -> list[Space]:
    if pool is not None:
        check_choice("pool with live heaps named", pool, dict.fromkeys(s.pool.name for s in spaces))
        spaces = [space for space in spaces if space.pool.name == pool]
    if not for_one_request or len(spaces) < 2:
        return spaces
    video = [space for space in spaces if space.pool.heap_type in ("DEFAULT", "unknown")]
    if len(video) != 1:
        names = list(dict.fromkeys(repr(space.pool.name) for space in spaces))
        raise InputError(
            "Room is made in one pool, and there are several",
            remedy=f"Give pool= one of {', '.join(names[:30])}."
            if len(names) > 1
            else "These heaps differ in type or flags; select one kind with isel(heap=mask).",
        )
    return video
