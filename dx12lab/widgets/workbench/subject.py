"""What a workbench is about: its data, the answer, and the results that several tabs share."""

import io
import os
import re
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import dx12lab
from dx12lab._errors import InputError, warnings_into
from dx12lab._units import Size, counted, format_bytes
from dx12lab.heaps.diff.diff import diff_moments
from dx12lab.heaps.owners import Grouping
from dx12lab.heaps.snapshot import Moment, find_event, snapshot
from dx12lab.heaps.summary import summary_of_state
from dx12lab.heaps.target import with_budget
from dx12lab.model.checking import checked_capture
from dx12lab.model.notices import remarks, result_attrs
from dx12lab.model.rows import Integers, column, only_requests, running_total
from dx12lab.model.texture import Texture
from dx12lab.model.validation import kind_of
from dx12lab.scene.scene import Scene

_PLACED = {
    "pack": "The file has lifetimes but no places, so this layout is simulated, by pack.",
    "replay": "The file has requests but no places, so these heaps are simulated, by replay with "
    "D3D12MA's default settings.",
}


class Subject:
    """`data` is as it was given. Nothing compiles until `capture` or `audit` is asked for."""

    def __init__(self, given: Any, budget: Size | None = None, **by: Any) -> None:
        #: Those that a notebook would print, and the app would lose.
        self.warnings: list[str] = []
        with warnings_into(self.warnings):
            self.data = _opened(given)
        self.kind = "scene" if isinstance(self.data, Scene) else kind_of(self.data)
        self.by, self.grouping, self.budget = by, Grouping(**by), budget
        self.attrs: dict[str, Any] = getattr(self.data, "attrs", {})
        file = Path(given).name if isinstance(given, str) else getattr(given, "name", "")
        self.name: str = self.attrs.get("source") or (file if isinstance(file, str) else "")
        self.diff: xr.Dataset | None = self.data if self.kind == "diff" else None
        #: The sides of `diff` on which this Capture stands.
        self.sides: tuple[str, ...] = ()
        self.is_unplaced = self.kind == "capture" and _lacks_places(checked_capture(self.data))
        self._audit: xr.Dataset | None = None
        self._auditing = threading.Lock()

    @cached_property
    def capture(self) -> xr.Dataset:
        """With a place for each request, and the budget that was asked for."""
        capture = checked_capture(self.data)
        if self.is_unplaced:
            is_packed = _placer(capture) == "pack"
            # A search for the last few bytes could take half a minute.
            capture = dx12lab.pack(capture, effort=0.05) if is_packed else dx12lab.replay(capture)
            self.is_unplaced = False
            verdict = f"{capture.attrs['verdict']} {_PLACED[_placer(self.data)]}"
            capture = capture.assign_attrs(verdict=verdict)
        return with_budget(capture, self.budget)

    @cached_property
    def peak(self) -> xr.Dataset:
        return snapshot(self.capture, "peak")

    @cached_property
    def totals(self) -> xr.Dataset:
        return summary_of_state(self.peak, self.grouping)

    @cached_property
    def scene(self) -> Scene:
        if isinstance(self.data, Texture):
            return Scene.builtin("plane").with_textures([self.data])
        return self.data

    def audit(self) -> xr.Dataset:
        """Made once, by the tab or the search for actions, whichever is first."""
        with self._auditing:
            if self._audit is None:
                is_made = self.kind == "audit"
                self._audit = self.data if is_made else dx12lab.audit_textures(self.scene)
            return self._audit

    def compare(self, other: Any, side: str) -> None:
        """`other` is on this side of the diff. If that fails, the diff stays as it was."""
        if self.kind != "capture":
            raise InputError(
                f"A {self.kind} cannot be compared", remedy="Open a dump, a log or a list."
            )
        second = Subject(other, **self.by)
        with warnings_into(second.warnings):
            checked_capture(second.data)
            before, after = [second.capture, self.capture][:: 1 if side == "before" else -1]
            self.diff = diff_moments(before, after, grouping=self.grouping)
        self.sides = ("after" if side == "before" else "before",)

    def compare_ends(self) -> None:
        """The first dump of a series against its last."""
        self.diff = diff_moments(self.capture, self.capture, (0, "last"), grouping=self.grouping)
        self.sides = ("after", "before")

    def rows_in_diff(self, ids: list[int]) -> list[int]:
        """The diff's own ids for these resources of the Capture."""
        if self.diff is None or not self.sides:
            return ids
        is_chosen = np.isin(self._ids_of_rows(self.diff), ids).any(axis=0)
        return column(self.diff, "resource")[is_chosen].tolist()

    def ids_in_capture(self, rows: list[int]) -> list[int]:
        """The reverse. What only the other file has is left out."""
        if self.diff is None or not self.sides:
            return rows
        ids = self._ids_of_rows(self.diff)[:, np.isin(column(self.diff, "resource"), rows)]
        return np.unique(ids[ids >= 0]).tolist()

    def _ids_of_rows(self, diff: xr.Dataset) -> Integers:
        return np.stack([column(diff, f"resource_id_{side}") for side in self.sides])

    def answer(self) -> str:
        if self.is_unplaced:
            return _requests_in_words(self.data)
        if self.kind == "capture":
            made = self.capture.attrs.get("made_by") and self.capture.attrs.get("verdict")
            return made or self.totals.attrs["verdict"]
        if self.kind in ("scene", "texture"):
            return _textures_in_words(self.data)
        return self.attrs.get("verdict", "")

    def find_event(self, at: Moment) -> int:
        """Heaps may peak later than the requests that are placed in them."""
        if self.kind != "capture":
            return 0
        return find_event(self.data if self.is_unplaced else self.capture, at)

    def busiest_frame(self) -> int | None:
        """The one that the answer about a Feedback names, if it is among the frames."""
        named = self.kind == "feedback" and re.search(r"at frame (\d+)", self.answer())
        return int(named[1]) if named and int(named[1]) in self.data["frame"] else None

    def notices(self) -> list[str]:
        """What was simulated, skipped or guessed, any other warning, and what an example is."""
        if isinstance(self.data, Texture):
            own = ["Any view is of a stand-in of this size and format, on a plane."]
        elif isinstance(self.data, xr.Dataset):
            is_placed = self.kind == "capture" and not self.is_unplaced
            own = remarks(self.capture if is_placed else self.data, "")
        else:
            own = [notice.text for notice in self.data.notices]
        others = [each for each in self.warnings if not each.endswith(tuple(own))]
        return list(filter(None, dict.fromkeys([*own, *others, self.attrs.get("description")])))


def _opened(given: Any) -> Any:
    if isinstance(given, str | os.PathLike | list | tuple | io.IOBase):
        return dx12lab.load(given)  # type: ignore[arg-type]
    is_ours = isinstance(given, xr.Dataset) and "dx12lab_kind" in given.attrs
    if not is_ours and not isinstance(given, Scene | Texture):
        raise InputError(
            f"A workbench cannot show this {type(given).__name__}",
            remedy="Give a path, or what load, example or an analysis returns.",
        )
    return given


def _lacks_places(capture: xr.Dataset) -> bool:
    return only_requests(capture) and bool((column(capture, "resource_size") > 0).any())


def _placer(capture: xr.Dataset) -> str:
    return "pack" if capture.attrs.get("source_format", "").startswith("lifetimes") else "replay"


def _requests_in_words(capture: xr.Dataset) -> str:
    start, stop, size = (column(capture, f"resource_{f}") for f in ("start", "stop", "size"))
    most = running_total(start, stop, size.clip(0), capture.sizes["event"]).max()
    told = f"{counted(len(size), 'resource')}, with at most {format_bytes(most)} live at once."
    return result_attrs(f"{told} {_PLACED[_placer(capture)]}", capture)["verdict"]


def _textures_in_words(data: Scene | Texture) -> str:
    if isinstance(data, Texture):
        size = f"{data.width}x{data.height}" + f"x{data.depth}" * (data.depth > 1)
        slices = f" and {data.array_size} slices" * (data.array_size > 1)
        return f"A texture of {size} in {data.format}, with {counted(data.mips, 'mip')}{slices}."
    return (
        f"A scene of {counted(len(data.meshes), 'mesh', 'meshes')} and "
        f"{counted(len(data.textures), 'texture')}, seen from {data.cameras.phrase}. "
        "What it samples is simulated on the CPU."
    )
