"""Lines as people write them by hand: other words for keys and operations, sizes with units."""

import difflib
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

import msgspec

from dx12lab._errors import InputError
from dx12lab._units import parse_size
from dx12lab.model.log.events import EVENTS, TILE_BYTES, Event
from dx12lab.model.log.words import plain

_OP_KEYS = ("op", "operation", "event", "call")
_OTHER_OPS = {
    "heap": "create_heap",
    "placed": "create_placed_resource create_placed placed_resource place",
    "alias": "create_aliasing_resource",
    "committed": "create_committed_resource create_committed committed_resource commit",
    "reserved": "create_reserved_resource create_reserved reserved_resource reserve tiled",
    "map": "update_tile_mappings map_tiles tile_map tile_mapping tile_mappings tiles",
    "unmap": "unmap_tiles",
    "copy_map": "copy_tile_mappings",
    "barrier": "aliasing_barrier alias_barrier enhanced_barrier activate acquire",
    "retire": "deactivate",
    "clear": "clear_render_target_view clear_depth_stencil_view initialise initialize init",
    "discard": "discard_resource",
    "copy": "copy_resource",
    "descriptors": "update_descriptors descriptor descriptor_update",
    "release": "free destroy delete release_heap destroy_heap release_resource destroy_resource",
    "name": "set_name rename",
    "make_resident": "resident",
    "marker": "mark set_marker pass",
    "frame": "present end_frame next_frame",
    "submit": "submission execute execute_command_lists",
    "budget": "set_budget query_video_memory_info",
}
# A spelling counts only where the operation has no key of that name itself.
_OTHER_KEYS = {
    "id": "resource handle object key src source from",
    "heap": "heap_id to_heap dst_heap new_heap",
    "size": "bytes size_in_bytes heap_size",
    "offset": "heap_offset to_offset dst_offset new_offset",
    "type": "heap_type",
    "kind": "dimension",
    "flags": "flag heap_flags resource_flags",
    "alignment": "align",
    "payload": "requested",
    "address": "gpu_address gpu_virtual_address va",
    "name": "label text",
    "segment": "memory_pool memory group",
    "depth_or_array_size": "depth array_size slices",
    "mip_levels": "mips",
    "samples": "sample_count",
    "tile": "start_tile first_tile start first",
    "tiles": "count tile_count num_tiles",
    "heap_tile": "heap_start_tile",
    "after": "id resource resource_after to",
    "before": "resource_before from",
    "dst": "id to dest destination resource",
    "src": "from source",
    "to": "dst dest destination new_id",
    "budget": "bytes size",
    "usage": "current_usage",
    "frame": "frame_index frame_number",
    "ns": "time_ns timestamp_ns",
}
_SIZES = frozenset({"size", "offset", "alignment", "payload", "budget", "usage"})
_IDS = frozenset({"id", "heap", "host", "src", "dst", "to", "before", "after"})
_SWITCHES = frozenset({"partial", "pinned", "estimated", "enhanced", "discard", "reuse", "cpu"})
_SCIENTIFIC = re.compile(r"[0-9]+(\.[0-9]+)?[eE]\+?[0-9]{1,2}")
_YES_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


_OPS = {plain(word): op for op in EVENTS for word in (op, *_OTHER_OPS.get(op, "").split())}


def spell_out(line: Mapping[str, Any], notice: Callable[[str], None]) -> Event:
    """The event that a line means, or an InputError that says what is wrong with it."""
    op, line = _operation(line)
    keys, doubts = _known_keys(op, tuple(line))
    for doubt in doubts:
        notice(doubt)
    fields = {key: line[written] for written, key in keys if line[written] is not None}
    try:
        return msgspec.convert(fields, EVENTS[op])
    except msgspec.ValidationError:
        fields = {key: _exact(key, value) for key, value in fields.items()}
    try:
        return msgspec.convert({k: v for k, v in fields.items() if v is not None}, EVENTS[op])
    except msgspec.ValidationError as error:
        raise _explain(op, fields, str(error)) from None


def foreign_keys(line: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The keys of a sound line that mean nothing here, each with its operation if that is exact."""
    op = line.get("op")
    if not isinstance(op, str) or op not in EVENTS:
        return []
    meant, rest = _operation(line)
    return [(op, key) for key in rest if meant == op and plain(key) not in _spellings(op)]


def _operation(line: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The operation and the other keys, where those settle which operation is meant."""
    key = "op" if "op" in line else next((key for key in line if plain(key) in _OP_KEYS), None)
    if key is None:
        raise InputError('The line has no "op"', remedy='Start it like {"op": "heap", ...}.')
    rest = dict(line)
    written = plain(str(word := rest.pop(key)))
    op = _OPS.get(written)
    if op is None:
        close = difflib.get_close_matches(written, _OPS, 1)
        remedy = f"Is {_OPS[close[0]]!r} meant?" if close else f"Choose from {', '.join(EVENTS)}."
        raise InputError(f"There is no operation {str(word)[:60]!r}", remedy=remedy)
    if written == "enhancedbarrier":
        rest["enhanced"] = True
    elif written in ("releaseheap", "destroyheap") and "id" in rest:
        rest["heap"] = rest.pop("id")
    elif op == "placed" and "host" in rest:
        op = "alias"
    elif op == "map" and rest.get("heap", "") is None:
        op = "unmap"
    if op in ("map", "unmap"):
        _bytes_to_tiles(rest)
    return op, rest


def _bytes_to_tiles(line: dict[str, Any]) -> None:
    for written, key in (("size", "tiles"), ("offset", "heap_tile"), ("heap_offset", "heap_tile")):
        if written in line:
            line[key], rest = divmod(parse_size(line.pop(written), written), TILE_BYTES)
            if rest:
                raise InputError(
                    f'The "{written}" of a mapping is in bytes, and is no multiple of 64 KiB',
                    remedy=f'To count in tiles, write "{key}".',
                )


@cache
def _spellings(op: str) -> dict[str, str]:
    own = EVENTS[op].__struct_fields__
    others = {plain(word): key for key in own for word in _OTHER_KEYS.get(key, "").split()}
    return others | {plain(key): key for key in own}


@lru_cache(4096)
def _known_keys(op: str, written: tuple[str, ...]) -> tuple[list[tuple[str, str]], list[str]]:
    """Pairs of a written key and its exact name, and notices of keys that look misspelt."""
    spellings = _spellings(op)
    # Exact names first, so that they win over another spelling on the same line.
    ordered = sorted(written, key=lambda key: spellings.get(plain(key)) != key)
    found: dict[str, str] = {}
    for key in ordered:
        if plain(key) in spellings:
            found.setdefault(spellings[plain(key)], key)
    absent = [key for key in EVENTS[op].__struct_fields__ if key not in found]
    doubts = [
        f'Ignored the key "{key[:60]}" of "{op}" lines. Is "{close[0]}" meant?'
        for key in written
        if plain(key) not in spellings
        and (close := difflib.get_close_matches(plain(key)[:60], absent, 1, cutoff=0.8))
    ]
    return [(key, exact) for exact, key in found.items()], doubts


def _exact(key: str, value: Any) -> Any:
    """A value of the type that `key` needs, where `value` can only mean one."""
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        value = value.item()
    if key in _SWITCHES:
        return _YES_NO.get(str(value).strip().lower(), value)
    if key in ("name", "pool") or key in _IDS:
        return str(value) if isinstance(value, int | float) and type(value) is not bool else value
    if value == -1 and key in ("payload", "alignment", "budget", "usage", "frame", "ns"):
        return None  # as the Capture itself spells "unknown"
    if key in _SIZES:
        return parse_size(value, key)
    if isinstance(value, str) and key != "address" and _SCIENTIFIC.fullmatch(value):
        value = float(value)  # a rounded time does no harm, and counts are too small to be rounded
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and key != "address" and re.fullmatch(r"\s*[0-9]{1,19}\s*", value):
        return int(value)
    return value


def _explain(op: str, fields: Mapping[str, Any], message: str) -> InputError:
    if missing := re.search(r"missing required field `(\w+)`", message):
        return InputError(f'"{op}" needs "{missing[1]}"', remedy="Add it.")
    problem, _, path = message.partition(" - at `$.")
    key = re.split(r"\W", path)[0]
    return InputError(
        f'The "{key}" of "{op}" cannot be {repr(fields.get(key))[:60]}',
        remedy=f"{problem.replace('`', '')}.",
    )
