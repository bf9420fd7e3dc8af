"""The box in which a person types a size."""

import re
from typing import Any

import ipywidgets
import traitlets

from dx12lab._errors import InputError
from dx12lab._units import KIB, format_bytes, parse_size

_BARE = re.compile(r"\+?[\d.,'’ _]+")
# Nobody means fewer bytes than one placement's alignment, nor that many MiB.
_LEAST_BARE_BYTES = 64 * KIB


class SizeBox(ipywidgets.Text):
    """A small number without a unit is in MiB, and the box writes that unit after it.

    `size` is None while the box is empty. Text that is no size is passed on, to be refused.
    """

    size = traitlets.Any()

    def __init__(self, label: str, placeholder: str) -> None:
        super().__init__(description=label, placeholder=placeholder, continuous_update=False)

    @traitlets.observe("value")
    def _typed(self, _: Any) -> None:
        if self.value != _as_text(self.size):
            self.size = _with_unit(self.value.strip()) or None
            self._follow(_)

    @traitlets.observe("size")
    def _follow(self, _: Any) -> None:
        self.value = _as_text(self.size)


def _with_unit(text: str) -> str:
    if not _BARE.fullmatch(text):
        return text
    size = _parsed(text)
    return f"{text} {'MiB' if size is None or size < _LEAST_BARE_BYTES else 'B'}"


def _as_text(size: Any) -> str:
    """A bare number from Python is in bytes, as everywhere, and is shown with its unit."""
    text = "" if size is None else str(size)
    if not _BARE.fullmatch(text) or (count := _parsed(size)) is None:
        return text
    return short if _parsed(short := format_bytes(count)) == count else f"{count} B"


def _parsed(size: Any) -> int | None:
    try:
        return parse_size(size)
    except InputError:
        return None
