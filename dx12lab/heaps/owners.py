"""Who owns a resource, judged by its name."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dx12lab._errors import InputError
from dx12lab.model.rows import Integers, Mask, distinct

Patterns = str | Sequence[str]
Owners = Mapping[str, Patterns]

UNNAMED, OTHER = "(unnamed)", "(other)"
# A folder if the name has one, or else its first word; either way without a number at its end.
_FIRST_PART = r"\0{}[/\\:|\s]*+(?:([^\0/\\:|]++)[/\\:|]|([^\0\s_.#(\[-]*+))"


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
    match = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE).match
    return np.fromiter((match(name) is not None for name in names.tolist()), bool, len(names))


def _by_first_part(names: NDArray[Any]) -> tuple[Integers, NDArray[Any]]:
    named = names != ""
    listed = names[named].tolist()
    # One search of all the names joined is several times faster than a search of each.
    joined = "\0" + "\0".join(listed)
    if joined.count("\0") > max(len(listed), 1):
        joined = "\0" + "\0".join(name.replace("\0", " ") for name in listed)
    pattern = _FIRST_PART.format(re.escape(_common_folder(listed, joined)))
    parts = np.fromiter(map("".join, re.findall(pattern, joined)), object, len(listed))
    part_codes, unique = distinct(parts)
    labels = [part.rstrip("0123456789 _#.-") or OTHER for part in unique.tolist()]
    label_codes, owners = distinct(np.array([*labels, UNNAMED], object))
    codes = np.full(len(names), label_codes[-1])
    codes[named] = label_codes[part_codes]
    return codes, owners


def _common_folder(names: list[str], joined: str) -> str:
    """The folders that every name starts with, short of the last, which is worth naming."""
    common = ""
    for folder in re.finditer(r"[^/\\]+[/\\]+", names[0] if names else ""):
        prefix = names[0][: folder.end()]
        if joined.count(f"\0{prefix}") < len(names):
            break
        if not re.search(rf"\0{re.escape(prefix)}[^\0/\\]*+[/\\]", joined):
            break
        common = prefix
    return common
