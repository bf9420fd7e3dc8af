"""The one error and the one warning that input can cause."""

import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent)
_KEPT: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class InputError(ValueError):
    """A file, Dataset or argument cannot be used.

    The message names the file, the place in it and the remedy, where there are any. They are
    also the attributes `source`, `place` and `remedy`.

    >>> try:
    ...     dx12lab.load("no_such_dump.json")
    ... except dx12lab.InputError as error:
    ...     print(error.source)
    no_such_dump.json
    """

    __module__ = "dx12lab"

    def __init__(
        self, problem: str, *, source: str = "", place: str = "", remedy: str = ""
    ) -> None:
        self.problem, self.source, self.place, self.remedy = problem, source, place, remedy
        where = ", ".join(part for part in (source, place) if part)
        sentence = problem if problem.endswith((".", "?")) else f"{problem}."
        super().__init__(f"{where}: {sentence} {remedy}".removeprefix(": ").rstrip())


class InputWarning(UserWarning):
    """Input was usable, but was repaired, disagrees with itself or shows less than expected."""

    __module__ = "dx12lab"


def located(error: InputError, source: str, place: str = "") -> InputError:
    """The same error in this file and at this place, unless it names its own."""
    source, place = error.source or source, error.place or place
    return InputError(error.problem, source=source, place=place, remedy=error.remedy)


def warn(message: str) -> None:
    """Issue an `InputWarning` that points at the user's call, not at this package."""
    if (kept := _KEPT.get()) is not None:
        kept.append(message)
        return
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, InputWarning, stacklevel=level)


@contextmanager
def warnings_into(kept: list[str]) -> Iterator[None]:
    """For this thread alone. Two threads in `catch_warnings` can silence a process for good."""
    token = _KEPT.set(kept)
    try:
        yield
    finally:
        _KEPT.reset(token)


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of `choices`, listing them."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, list(choices)[:30])) + (", ..." if len(choices) > 30 else "")
        raise InputError(
            f"There is no {what} {value!r}",
            remedy=f"Choose from {listed}." if choices else "There is none to choose from.",
        )
