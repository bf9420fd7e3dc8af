"""Sizes and counts as people write and read them."""

import numbers
import re
from fractions import Fraction
from typing import SupportsInt

from dx12lab._errors import InputError

KIB, MIB, GIB, TIB = 1 << 10, 1 << 20, 1 << 30, 1 << 40
# Leaves room to add an offset to a size without overflowing int64.
MAX_BYTES = (1 << 62) - 1
NOT_RECORDED = "not recorded"

Size = int | str

# Graphics tools mean 2**20 by "MB", so the two spellings are the same unit here.
UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: factor
    for prefix, factor in zip("kmgt", (KIB, MIB, GIB, TIB), strict=True)
    for suffix in ("", "b", "ib")
}
_SIZE = re.compile(r"(\d{1,3}(?:[, _]\d{3})+|\d{1,30})(\.\d{1,30})?\s*([a-z]*)")


def parse_size(size: Size, what: str = "size") -> int:
    """Bytes from an integer or from text such as "256 MiB", "1.5GB" or "0x10000"."""
    value = _size_value(size)
    if value is None:
        raise InputError(
            f"The {what} {size!r} is not a number of bytes",
            remedy='Give a whole number of bytes, or text such as "256 MiB".',
        )
    if not 0 <= value <= MAX_BYTES:
        raise InputError(f"The {what} {size!r} is out of range", remedy="Give 0 to 2**62 bytes.")
    return value


def _size_value(size: object) -> int | None:
    if isinstance(size, bool):
        return None
    if isinstance(size, str):
        text = size.strip().lower()
        if re.fullmatch(r"0x[0-9a-f]+", text):
            return int(text, 16)
        match = _SIZE.fullmatch(text)
        if not match or match[3] not in UNITS or (match[2] and UNITS[match[3]] == 1):
            return None
        return round(Fraction(re.sub(r"[, _]", "", match[1]) + (match[2] or "")) * UNITS[match[3]])
    if getattr(size, "shape", None) == ():  # NumPy scalars and single values of a Dataset
        size = size.item()  # type: ignore[attr-defined]
    if isinstance(size, numbers.Integral) or (isinstance(size, float) and size.is_integer()):
        return int(size)
    return None


def format_bytes(size: SupportsInt, *, signed: bool = False) -> str:
    """A size such as "1.5 MiB". Without `signed`, a negative size is one that was not recorded.

    MiB is used up to 100 GiB, so that the figures in one sentence can be added by eye.
    """
    value = int(size)
    if value < 0 and not signed:
        return NOT_RECORDED
    sign = "-" if value < 0 else "+" if signed and value else ""
    value = abs(value)
    for least, factor, unit in ((100 * GIB, GIB, "GiB"), (MIB, MIB, "MiB"), (KIB, KIB, "KiB")):
        if value >= least:
            digits = 2 if value < 10 * factor else 1
            return f"{sign}{f'{value / factor:,.{digits}f}'.rstrip('0').rstrip('.')} {unit}"
    return f"{sign}{value:,} B"


def counted(count: SupportsInt, noun: str, plural: str = "") -> str:
    """A count with its noun: "1 heap", "1,200 heaps"."""
    return f"{int(count):,} {noun if int(count) == 1 else plural or noun + 's'}"
