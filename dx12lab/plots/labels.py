"""Names, cut to the room that a plot has for them."""

import re

#: Of a plot of the usual width, in the font of labels.
CHARACTERS_ACROSS = 160


def fitted(name: str, most: int) -> str:
    """On one line of `most` characters. It keeps the end, since names tend to start alike."""
    name = " ".join(name.split())
    if not name.isascii():
        most = max(2, int(most * len(name) / sum(1 + (each > "\u2e7f") for each in name)))
    return name if len(name) <= most else f"…{name[1 - most :]}"


def fitted_leaf(name: str, most: int) -> str:
    """The whole name if it fits, or else the last part of its path, or that without its middle."""
    if fitted(name, most) != name:
        name = re.split(r"[/\\](?=.)", name)[-1]
    end = fitted(name, most)
    if end == " ".join(name.split()):
        return end
    return fitted(name[::-1], most - (kept := min(3, len(end) // 2)))[::-1] + end[len(end) - kept :]
