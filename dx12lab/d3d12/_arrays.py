"""What lets each rule serve one description or a million: everything is computed on arrays."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dx12lab._errors import InputError

Integers = NDArray[np.int64]
# Where a rule is broken, and the rule as a sentence.
Rule = tuple[Any, str]


def integers(values: Any, what: str) -> Integers:
    array = np.asarray(values)
    if array.dtype.kind == "f" and np.all((np.abs(array) < 2**53) & (array == np.round(array))):
        return array.astype(np.int64)
    if array.dtype.kind not in "iu" or (array.dtype == np.uint64 and np.any(array >= 2**63)):
        raise InputError(f"The {what} must be a whole number below 2**63, not {values!r:.80}")
    return array.astype(np.int64, copy=False)


def codes(values: Any, code_of: Callable[[Any], int]) -> Integers:
    """Look up each distinct value once."""
    array = np.asarray(values, object)
    flat = array.ravel().tolist()
    known = {value: code_of(value) for value in set(flat)}
    return np.array([known[value] for value in flat], np.int64).reshape(array.shape)


def plain(values: Any) -> Any:
    """A Python number or string for a single value; an array stays one."""
    array = np.asarray(values)
    return array.item() if array.ndim == 0 else array


def divide_up(values: Any, unit: Any) -> Any:
    return -(-values // unit)


def floor_log2(values: Any) -> Integers:
    return np.frexp(np.maximum(values, 1))[1].astype(np.int64) - 1


def first_broken(rules: Iterable[Rule], shape: tuple[int, ...]) -> NDArray[np.object_]:
    """The first rule that each element breaks, or an empty string."""
    problems = np.full(shape, "", object)
    for broken, sentence in reversed(list(rules)):
        problems[np.broadcast_to(broken, shape)] = sentence
    return problems


def refuse(problems: NDArray[np.object_]) -> None:
    broken = np.flatnonzero(problems != "")
    if broken.size:
        place = f"description {broken[0]}" if problems.ndim else ""
        raise InputError(problems.flat[broken[0]], place=place)
