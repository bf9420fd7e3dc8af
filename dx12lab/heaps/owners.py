"""Who owns each resource, by its name or by the code that created it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import InputError, check_choice
from dx12lab.heaps.callers import Callers, callers_of, has_callstacks
from dx12lab.heaps.lists import list_owners
from dx12lab.heaps.names import OTHER, Owners, Patterns, owners_of
from dx12lab.heaps.snapshot import find_event
from dx12lab.model.capture_schema import CAPTURE
from dx12lab.model.rows import Integers, Mask, column, distinct, live_at, texts
from dx12lab.model.schema import text

GROUP_BY = ("auto", "name", "caller")
NO_CALLER = "(no caller)"
PLACE = text("place", "If it is a caller, the lines of code behind these figures", optional=True)
CALLSTACK = text("callstack", "The stack that created it, innermost frame first", optional=True)


class Grouping(NamedTuple):
    """The arguments `owners`, `group_by` and `skip` of `summary`."""

    owners: Owners | None = None
    group_by: str = "auto"
    skip: Patterns = ()

    def callers(self, *captures: xr.Dataset) -> Sequence[Callers | None]:
        """Those of each Capture, unless one lacks call stacks or only names count."""
        check_choice("grouping", self.group_by, GROUP_BY)
        lacking = [each for each in captures if not has_callstacks(each)]
        if lacking and self.group_by == "caller":
            raise InputError(
                "Call stacks are not recorded, so there are no callers to group by",
                source=lacking[0].attrs.get("source", ""),
                remedy="Group by name, or record the program with dx12lab record.",
            )
        if lacking or self.group_by == "name":
            return [None] * len(captures)
        return callers_of(captures, self.skip)

    def assign(
        self, names: NDArray[Any], callers: Callers | None, among: Mask | None = None
    ) -> "Owned":
        """Of the resources that have these names and callers."""
        if callers is None:
            return Owned(*owners_of(names, self.owners, among), None)
        codes, labels = owners_of(names, self.owners, among)
        rows = np.flatnonzero((self.group_by == "caller") | ((names == "") & (callers.name != "")))
        caller, functions = distinct(callers.name[rows])
        own = np.where(functions == "", NO_CALLER, functions)
        if self.owners is not None:
            at, groups = owners_of(own, self.owners)
            own = np.where(groups[at] == OTHER, own, groups[at])
        codes[rows] = len(labels) + caller
        merged, labels = distinct(np.concatenate([labels, own]))
        place = np.full(len(names), "", object)
        place[rows] = np.where((own == functions)[caller], callers.place[rows], "")
        return Owned(merged[codes], labels, place)

    def of(self, capture: xr.Dataset) -> "Owned":
        """The owners of a history are those that its summary names at the peak."""
        names, callers = column(capture, "resource_name"), self.callers(capture)[0]
        if "resource_owner" in capture:
            return Owned(*list_owners(names, column(capture, "resource_owner"), self.owners), None)
        if capture.sizes["event"] == 1:
            return self.assign(names, callers)
        return self.assign(
            names, callers, live_at(capture, "resource", find_event(capture, "peak"))
        )


BY_DEFAULT = Grouping()


class Owned(NamedTuple):
    codes: Integers  # for each resource, a position in `names`
    names: NDArray[Any]
    place: NDArray[Any] | None  # for each resource whose owner is its caller, the line of code


def places_by_group(group: Integers, place: NDArray[Any], size: Integers, count: int) -> Any:
    """For each group, its rows' places in words, largest first; "" unless all of them have one."""
    sums = pd.Series(size).groupby([group, place]).sum().sort_values(ascending=False, kind="stable")
    places: list[list[str]] = [[] for _ in range(count)]
    for at, each in sums.index:
        places[at].append(each)
    return texts(["" if "" in each else _in_words(each) for each in places])


def with_callers_as_names(capture: xr.Dataset, grouping: Grouping) -> xr.Dataset:
    """For drawing and searching: a resource that has no name shows its caller instead."""
    (callers,) = grouping.callers(capture)
    if callers is None:
        return capture
    names = column(capture, "resource_name").copy()
    rows = np.flatnonzero((names == "") & (callers.name != ""))
    names[rows] = unnamed_from(callers.name[rows])
    return capture.assign(resource_name=CAPTURE.variable("resource_name", names))


def unnamed_from(callers: Any) -> Any:
    return "(from " + callers + ")"


def from_caller(name: str, place: str) -> str:
    """Words to follow a size."""
    return f"from `{name}`" + with_place(name, place).removeprefix(name)


def with_place(name: str, place: str) -> str:
    return name if place in ("", name) else f"{name}, {place}"


def _in_words(places: list[str]) -> str:
    if len(places) > 2:
        return f"{places[0]} and {len(places) - 1:,} other places"
    return " and ".join(places)
