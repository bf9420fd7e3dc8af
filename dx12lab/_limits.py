"""Ceilings on input, so that a damaged or foreign file is refused before it fills memory."""

import os

from dx12lab._errors import InputError
from dx12lab._units import GIB, format_bytes, parse_size

# Each is raised by the environment variable DX12LAB_MAX_<NAME>.
LIMITS = {
    "file_size": 2 * GIB,
    "decompressed_size": 2 * GIB,
    "nesting": 64,
    "rows": 50_000_000,
    "tiles": 100_000_000,
    "name_length": 1024,
    "texture_side": 65_536,
    "viewport_side": 16_384,
}


def limit(name: str) -> int:
    """The limit in force."""
    return parse_size(os.environ.get(_variable(name), LIMITS[name]), _variable(name))


def check_limit(name: str, value: int, what: str, *, source: str = "") -> None:
    """Refuse `value` if it is past the limit. `what` starts the message: "The file"."""
    ceiling = limit(name)
    if value > ceiling:
        shown = format_bytes(ceiling) if name.endswith("_size") else f"{ceiling:,}"
        raise InputError(
            f"{what} is past the limit of {shown}",
            source=source,
            remedy=f"If that is intended, raise the environment variable {_variable(name)}.",
        )


def _variable(name: str) -> str:
    return f"DX12LAB_MAX_{name.upper()}"
