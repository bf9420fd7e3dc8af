"""Who owns a resource, judged by its name."""

import fnmatch
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dx12lab._errors import InputError
from dx12lab.model.rows import Integers, Mask, distinct, texts

Patterns = str | Sequence[str]
Owners = Mapping[str, Patterns]

UNNAMED, OTHER = "(unnamed)", "(other)"
# A folder if the name has one, or else its first word; either way without a number at its end.
_FIRST_PART = r"(?:[A-Z]:(?=\\))?+/*+[\\:|\s]*+([^/\\:|\0]++(?=[/\\:|])|[^\s/_.#(\[\0-]*+)"
_SEPARATOR = re.compile(r"[/\\]")


def owners_of(names: NDArray[Any], owners: Owners | None = None) -> tuple[Integers, NDArray[Any]]:
    """For each name, a position in the list of owners; and that list.

    `owners` maps each owner to one or more patterns such as "*terrain*", and the first match
    wins. Without it, the owner is the first folder or word in which the names differ.
    """
    if owners is None:
        return _by_first_part(names)
    if not isinstance(owners, Mapping):
        raise InputError("owners must be a dict", remedy='Write {"Terrain": "*terrain*"}.')
    codes, unique = distinct(names)
    owner = np.full(len(unique), len(owners))
    owner[unique == ""] += 1
    for position, patterns in enumerate(owners.values()):
        undecided = np.flatnonzero(owner == len(owners))
        owner[undecided[matches(unique[undecided], patterns)]] = position
    return owner[codes], np.array([*map(str, owners), OTHER, UNNAMED], object)


def matches(names: NDArray[Any], patterns: Patterns) -> Mask:
    """Which names match a pattern as a whole, in any letter case, with *, ? and [abc]."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not isinstance(patterns, Sequence) or not all(isinstance(each, str) for each in patterns):
        raise InputError(f"{patterns!r} is not a name pattern", remedy='Write one like "*rock*".')
    spelt = (fnmatch.translate(unicodedata.normalize("NFC", each)) for each in patterns)
    match = re.compile("|".join(spelt) or "(?!)", re.IGNORECASE).match
    return np.fromiter((match(name) is not None for name in names.tolist()), bool, len(names))


def _by_first_part(names: NDArray[Any]) -> tuple[Integers, NDArray[Any]]:
    listed = names.tolist()
    # One search through all the names, each after a NUL, is several times faster than one for each.
    pattern = f"\0(?:{re.escape(_common_folder(listed))})?+{_FIRST_PART}"
    found = re.findall(pattern, "\0".join(["", *listed]))
    if len(found) > len(listed):  # a name has a NUL of its own
        return _by_first_part(texts([name.replace("\0", " ") for name in listed]))
    parts = texts(found)
    parts[names == ""] = UNNAMED
    codes, unique = distinct(parts)
    labels = [part.rstrip("0123456789 _#.-") or OTHER for part in unique.tolist()]
    label_codes, owners = distinct(texts(labels))
    return label_codes[codes], owners


def _common_folder(names: list[str]) -> str:
    """The folders that every name starts with, short of the last, which is worth naming."""
    common, first = "", next(filter(None, names), "")
    for folder in re.finditer(r"[^/\\]+[/\\]+", first):
        prefix = first[: folder.end()]
        if not all(name.startswith(prefix) for name in filter(None, names)):
            break
        if not any(_SEPARATOR.search(name, len(prefix)) for name in names):
            break
        common = prefix
    return common
