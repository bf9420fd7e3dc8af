"""What icicle.js draws, in a widget and in a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dx12lab._units import format_bytes
from dx12lab.heaps.icicle.sources import Source
from dx12lab.heaps.icicle.tree import OTHERS, Part
from dx12lab.model.rows import Mask, column, is_list
from dx12lab.plots import theme

#: Defines `IciclePicture`, after `theme.BYTES_SCRIPT`.
SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
STYLE = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
TITLES = {"owner": "owner", "kind": "kind", "pool": "pool", "stack": "call stack"}
_COLOURS = theme.PALETTE[:-1]  # the last is too dark to write on


class IcicleData:
    """It remembers colours, so that a group keeps its own from one moment to the next."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._colours: dict[str, dict[str, str]] = {}

    def picture(
        self,
        by: str,
        event: int = 0,
        *,
        focus: Sequence[str] = (),
        found: Mask | None = None,
        selection: Sequence[int] = (),
        most: int = 400,
    ) -> dict[str, Any]:
        """`found` is a mask of resources. Sizes are below 2**53, so JSON keeps them."""
        source, ids = self.source, column(self.source.data, "resource")
        tree, pieces = source.weigh(by, event)
        selected = np.isin(ids, selection) if len(selection) else None
        parts = tree.parts(pieces, focus=focus, found=found, selected=selected, most=most)
        paths = {part.path: at for at, part in enumerate(parts) if part.role != "resource"}
        nearest = next(
            path for n in range(len(focus), -1, -1) if (path := tuple(focus[:n])) in paths
        )
        notes = [_found(parts, source.is_diff) if found is not None else ""]
        if not source.is_diff and any(part.role == "aliased" for part in parts):
            notes.append("Each resource is drawn without the bytes that it shares with others.")
        if nearest != tuple(focus) and (name := focus[len(nearest)]) != OTHERS:
            notes.append(f"{name} has nothing to show here.")
        fields = ("parent", "label", "role", "up", "down", "count", "found")
        return {name: [getattr(part, name) for part in parts] for name in fields} | {
            "selected": [at for at, part in enumerate(parts) if part.is_selected],
            "unopened": [at for at, part in enumerate(parts) if part.has_more],
            "id": [int(ids[part.resource]) if part.resource >= 0 else -1 for part in parts],
            "colour": self._coloured(by, parts),
            "focus": paths[nearest],
            "isDiff": source.is_diff,
            "isSearched": found is not None,
            "answer": "" if source.is_diff else _in_words(parts, by, is_list(source.data)),
            "note": " ".join(filter(None, [*notes, *source.limits(event)])),
        }

    def _coloured(self, by: str, parts: list[Part]) -> list[str]:
        known = self._colours.setdefault(by, dict(theme.KIND_COLOURS) if by == "kind" else {})
        colours: list[str] = []
        for part in parts:
            if part.role == "group" and (by == "stack" or len(part.path) == 2):
                colours.append(known.setdefault(part.label, _COLOURS[len(known) % len(_COLOURS)]))
            else:
                colours.append(colours[part.parent] if len(part.path) > 2 else theme.GREY)
        return colours


def _found(parts: list[Part], is_diff: bool) -> str:
    if parts[0].found < 0:
        return "The search finds nothing here."
    segments = [part for part in parts if part.role == "segment" and part.parent == 0]
    sizes = " and ".join(
        f"{format_bytes(part.found)} in {part.label[0].lower()}{part.label[1:]}"
        for part in segments
        if part.found >= 0
    )
    if any(part.role == "aliased" and part.found >= 0 for part in parts):
        sizes += ", besides what aliases share"
    return f"The search finds {'changes of ' * is_diff}{sizes}, underlined in black."


def _in_words(parts: list[Part], by: str, has_no_heaps: bool) -> str:
    """For each segment, its largest group and what belongs to none."""
    sentences, noun = [], "resources" if has_no_heaps else "heaps"
    for at, segment in enumerate(parts):
        if segment.parent == 0:
            own = [part for part in parts if part.parent == at and part.size > 0]
            # Without what it shares, the largest part need not be the largest owner.
            is_ranked = by != "stack" and all(part.role != "aliased" for part in own)
            largest = [part for part in own if part.role == "group"][:is_ranked]
            rest = [part for part in own if part.role in ("idle", "aliased", "rest")]
            told = ", ".join(f"{part.label} {format_bytes(part.size)}" for part in largest + rest)
            total = f"{segment.label}: {format_bytes(segment.size)} of {noun}"
            sentences.append(f"{total}, including {told}." if told else f"{total}.")
            if segment.padding:
                sentences.append(f"Padding takes at least {format_bytes(segment.padding)}.")
    return " ".join(sentences) or "The record shows no memory in use."
