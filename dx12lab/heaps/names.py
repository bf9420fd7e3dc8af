"""Names: what to call a resource or heap, who owns it, and which ones a user means."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import InputError, warn
from dx12lab.model.rows import Integers, Mask, column, distinct, take, texts

Patterns = str | Sequence[str]
Owners = Mapping[str, Patterns]

UNNAMED, OTHER = "(unnamed)", "(other)"
_ENGINE_ROOT = "(?:res|user)://|/Game/"  # of Godot and Unreal
# A folder if the name has one, or else its first word.
_FIRST_PART = r"(?:[A-Z]:(?=\\))?+/*+[\\:|\s]*+([^/\\:|\0]++(?=[/\\:|])|{}[^\s/_.#(\[\0-]*+)"
# A number at the end of an owner is a serial number and is dropped, unless it is short and follows
# one of these. Counting the numbers in use would give one name different owners in two builds.
_NUMBERED = (
    "(?i:level|lvl|stage|mission|chapter|episode|act|campaign|world|scene|biome|zone|area|arena"
    "|dungeon|floor|track|dlc|lod|mip|cascade|player|team|eye|gpu)"
)
_FEW = r"[ _-]?[0-9]{1,2}"
_IS_NUMBERED = re.compile(
    rf"(?:(?<![^\W_])|(?<=[a-z])(?=[A-Z])){_NUMBERED}{_FEW}$|^(?i:map){_FEW}$"
).search
_POINTER = re.compile(r"0[xX][0-9a-fA-F]{6,}|[0-9a-fA-F]{12,16}").fullmatch
# For a name that starts with no word, such as "(wgpu internal) Staging" or "01_rock".
_ANY_WORDS = re.compile(r"[(\[]([^\W\d_][^)\]]*?)[\d\s_]*[)\]]|([^\W\d_]{2,})")
_SEPARATOR = re.compile(r"[/\\]")


def resource_labels(capture: xr.Dataset, at: Integers) -> list[str]:
    """For positions in the table: the quoted name or key, or else the id; "" for -1."""
    names, keys = (take(capture[f"resource_{field}"].values, at, "") for field in ("name", "key"))
    return [
        repr(name or key) if name or key else f"resource {id_}" if id_ >= 0 else ""
        for name, key, id_ in zip(names, keys, take(capture["resource"].values, at), strict=True)
    ]


def heap_labels(capture: xr.Dataset, at: Any = slice(None)) -> np.ndarray:
    """For positions in the table, or every heap: its name, the source's key for it, or its id.

    A key that is a pointer tells a reader nothing, so such a heap is "UPLOAD heap 3".
    """

    def label(id_: int, name: str, key: str, pool: str, heap_type: str) -> str:
        # Names may restart in each pool, where a key that starts with the pool tells them apart.
        if key.startswith(f"{pool}/"):
            return key
        if _POINTER(name or key):
            return f"{heap_type} heap {id_}".removeprefix("unknown ")
        return name or key or f"heap {id_}"

    fields = ("", "_name", "_key", "_pool", "_type")
    columns = (column(capture, f"heap{field}")[at].tolist() for field in fields)
    return np.array(list(map(label, *columns)), object)


def owners_of(
    names: NDArray[Any], owners: Owners | None = None, among: Mask | None = None
) -> tuple[Integers, NDArray[Any]]:
    """For each name, a position in the list of owners; and that list.

    `owners` maps each owner to one or more patterns such as "*terrain*", and the first match
    wins. Without it, the owner is the first folder or word in which the names differ,
    without a serial number: "rock12" belongs to "rock", but "Level3/rock" to "Level3". With
    `among`, only those names are asked where they differ.
    """
    if owners is None:
        return _by_first_part(names, among)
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
    spelt = (fnmatch.translate(unicodedata.normalize("NFC", e)) for e in pattern_list(patterns))
    match = re.compile("|".join(spelt) or "(?!)", re.IGNORECASE).match
    return np.fromiter((match(name) is not None for name in names.tolist()), bool, len(names))


def pattern_list(patterns: Patterns) -> Sequence[str]:
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not isinstance(patterns, Sequence) or not all(isinstance(each, str) for each in patterns):
        raise InputError(f"{patterns!r} is not a name pattern", remedy='Write one like "*rock*".')
    return patterns


def _by_first_part(names: NDArray[Any], among: Mask | None) -> tuple[Integers, NDArray[Any]]:
    listed = names.tolist()
    # One search through all the names, each after a NUL, is several times faster than one for each.
    common = _common_folder(listed if among is None else names[among].tolist())
    part = _FIRST_PART.format(rf"(?=[A-Za-z]++[ _-][0-9]){_NUMBERED}{_FEW}(?![^\W_])|")
    pattern = f"\0(?:{re.escape(common)})?+(?:{_ENGINE_ROOT})?+{part}"
    found = re.findall(pattern, "\0".join(["", *listed]))
    if len(found) > len(listed):  # a name has a NUL of its own
        return _by_first_part(texts([name.replace("\0", " ") for name in listed]), among)
    parts = texts(found)
    parts[names == ""] = UNNAMED
    codes, unique = distinct(parts)
    labels = _without_serial_numbers(unique.tolist())
    rest = np.flatnonzero((texts(labels) == "")[codes])
    codes[rest] = len(labels) + np.arange(len(rest))
    later = (_ANY_WORDS.search(name.removeprefix(common)) for name in names[rest].tolist())
    labels += [words[1] or words[2] if words else OTHER for words in later]
    label_codes, owners = distinct(texts([label or OTHER for label in labels]))
    return label_codes[codes], owners


def _without_serial_numbers(parts: list[str]) -> list[str]:
    stems = (part.rstrip("0123456789 _#.-") for part in parts)
    return [
        part if 0 < len(part) - len(stem) <= 3 and _IS_NUMBERED(part) else stem
        for part, stem in zip(parts, stems, strict=True)
    ]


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


def chosen_resources(keyword: str, given: Any, capture: xr.Dataset, state: xr.Dataset) -> Mask:
    """Which resources of `state`, which is `capture` or a snapshot of it, `given` names."""
    entries, ids = _entries(given), capture["resource"].values
    if len(entries) == len(ids) and all(isinstance(each, bool) for each in entries):
        entries = ids[np.array(entries, bool)].tolist()
    known = set(ids.tolist()) if entries else set()
    for each in entries:
        if not isinstance(each, str) and (type(each) is not int or each not in known):
            raise InputError(
                f"{keyword} holds {each!r:.60}, which is not the id of a resource",
                remedy='Give ids, names, patterns such as "*shadow*", or a mask of resources.',
            )
    chosen = np.isin(state["resource"].values, [e for e in entries if not isinstance(e, str)])
    if patterns := [each for each in entries if isinstance(each, str)]:
        chosen |= _named(keyword, patterns, state)
    return chosen


def _entries(given: Any) -> list[Any]:
    given = given if isinstance(given, dict) else getattr(given, "values", given)
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        given = [] if given is None else [given]
    return [
        each.item() if isinstance(each, np.generic | np.ndarray) and each.size == 1 else each
        for each in given
    ]


def _named(keyword: str, patterns: list[str], state: xr.Dataset) -> Mask:
    """An exact name wins, since names often hold brackets. The source's id stands in for none."""
    name, key = state["resource_name"].values, state["resource_key"].values
    codes, names = distinct(np.where(name == "", key, name))
    exact = {name: code for code, name in enumerate(names)}
    chosen = np.zeros(len(names), bool)
    for pattern in patterns:
        if pattern in exact:
            chosen[exact[pattern]] = True
            continue
        found = matches(names, pattern)
        if not found.any():
            warn(f"No live resource is named {pattern!r}, so it adds nothing to {keyword}=.")
        chosen |= found
    return chosen[codes]
