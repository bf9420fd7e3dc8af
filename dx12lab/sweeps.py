"""`sweep`: one function over a grid of settings."""

import inspect
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError, warn
from dx12lab._executors import run_jobs
from dx12lab._limits import check_limit
from dx12lab._progress import progress_bar
from dx12lab.sweeping.figures import Outcome, failed, measure
from dx12lab.sweeping.grid import Axis, axes_of
from dx12lab.sweeping.reading import failure_sentence, sweep_verdict

# What a failed point holds, by the kind of dtype.
_UNKNOWN = {"i": -1, "f": np.nan, "b": False, "O": ""}


def sweep(
    function: Callable[..., Any],
    data: Any,
    *,
    over: Mapping[str, Iterable[Any]],
    executor: Any = None,
    **fixed: Any,
) -> xr.Dataset:
    """The figures of `function(data, **options)` for every combination of options.

    The result has a dimension for each option in `over`, and a variable for each figure. A point
    that fails is an `InputWarning`: its message is in `error`, and its figures are -1 or NaN.

    Args:
        function: `stream`, `replay` or `defragment`; or your own, which returns a Dataset, a
            number or a dict of numbers.
        data: Its first argument.
        over: The values to try for each option. Sizes such as "64 MiB" become coordinates in
            bytes. A dict in place of a list names its values.
        executor: A `concurrent.futures.Executor` or a Dask client. By default, threads.
        fixed: Options that every point gets.

    Raises:
        InputError: The function has no such option, or every point fails.
    """
    axes = axes_of(over)
    _check_options(function, axes, fixed)
    points = math.prod(len(axis.values) for axis in axes.values())
    check_limit("rows", 100 * points, f"A grid of {points:,} points, at 100 rows each,")
    jobs = [
        partial(measure, function, fixed | dict(zip(axes, values, strict=True)))
        for values in product(*(axis.values for axis in axes.values()))
    ]
    outcomes = [Outcome(None)] * points
    with (
        progress_bar("Sweeping", points, "point") as progress,
        closing(run_jobs(jobs, data, executor)) as finished,
    ):
        for index, outcome in finished:
            outcomes[index] = failed(outcome) if isinstance(outcome, Exception) else outcome
            progress.update(1)
    result = _assembled(axes, outcomes)
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    result.attrs |= {"function": name, "parameters": json.dumps(fixed, default=str)}
    if failures := failure_sentence(result):
        warn(failures)
    return result.assign_attrs(verdict=sweep_verdict(result))


def _check_options(function: Any, axes: Mapping[str, Axis], fixed: Mapping[str, Any]) -> None:
    if not callable(function):
        raise InputError(
            f"sweep needs a function first, not a {type(function).__name__}",
            remedy="For example sweep(dx12lab.stream, feedback, over={...}).",
        )
    if both := axes.keys() & fixed.keys():
        raise InputError(f"{min(both)} is both swept and fixed", remedy="Give it only once.")
    if "error" in axes:
        raise InputError("An option named error cannot be swept: that is a variable of the result")
    try:
        signature = inspect.signature(function)
    except ValueError:  # some compiled functions do not say what they take
        return
    try:
        signature.bind(None, **dict.fromkeys(axes), **fixed)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:])
        raise InputError(
            f"The function cannot take these options: {error}", remedy=f"It has: {known}."
        ) from None


def _assembled(axes: Mapping[str, Axis], outcomes: list[Outcome]) -> xr.Dataset:
    done = {at: each.figures for at, each in enumerate(outcomes) if each.figures is not None}
    if not done:
        raise InputError(f"Every point of the sweep failed, the first with: {outcomes[0].error}")
    first, errors = next(iter(done.values())), [outcome.error for outcome in outcomes]
    for at, figures in list(done.items()):
        if not figures.coords.equals(first.coords):
            errors[at] = "Its frames are not those of the first point."
            del done[at]
    shape = tuple(len(axis.values) for axis in axes.values())
    variables = {}
    for name in dict.fromkeys(name for figures in done.values() for name in figures.data_vars):
        if name not in axes:
            found = {at: each.variables[name] for at, each in done.items() if name in each}
            variables[name] = _stacked(found, tuple(axes), shape)
    variables["error"] = xr.Variable(
        tuple(axes),
        np.array(errors, object).reshape(shape),
        {"description": "Why the point failed; empty if it did not", "units": "text"},
        fastpath=True,
    )
    coords = {name: axis.coordinate for name, axis in axes.items()} | {**first.coords.variables}
    attrs = {"dx12lab_kind": "sweep"}
    caveats = (re.split(r"(?<=\.) ", each.attrs.get("simulated", "")) for each in done.values())
    if simulated := " ".join(dict.fromkeys(chain.from_iterable(caveats))).strip():
        attrs["simulated"] = simulated
    return xr.Dataset(variables, coords, attrs)


def _stacked(
    found: Mapping[int, xr.Variable], dims: tuple[str, ...], shape: tuple[int, ...]
) -> xr.Variable:
    """One figure of all the points that have it."""
    first = next(iter(found.values()))
    kinds = {each.dtype.kind for each in found.values()}
    dtype = np.dtype(
        object
        if kinds - set("biuf")
        else float
        if "f" in kinds
        else bool
        if kinds == {"b"}
        else int
    )
    values = np.full((math.prod(shape), *first.shape), _UNKNOWN[dtype.kind], dtype)
    for at, each in found.items():
        values[at] = each.values if each.ndim else each.values.item()
    return xr.Variable(
        (*dims, *first.dims), values.reshape(shape + first.shape), first.attrs, fastpath=True
    )
