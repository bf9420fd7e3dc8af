"""The frames that StreamingExplorer shows: tile by tile, slot by slot, and as a picture."""

import json
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab.feedback.settings import Settings
from dx12lab.model.feedback_schema import NOT_SAMPLED, region_starts, reports
from dx12lab.model.rows import Integers, Mask
from dx12lab.plots.look_ahead import LookAhead
from dx12lab.scene.mesh import Picture
from dx12lab.scene.scene import Scene
from dx12lab.streaming.layout import TileLayout, resident_tiles

if TYPE_CHECKING:
    from dx12lab.feedback.render import RenderedFrame

Codes = NDArray[np.uint8]

# A prefetched tile is "ahead" until it is wanted, and then "early" where another is "resident".
STATES = (
    *("absent", "resident", "idle", "loading", "waiting", "tail", "retiring", "free"),
    *("ahead", "early"),
)
ABSENT, RESIDENT, IDLE, LOADING, WAITING, TAIL, RETIRING, FREE, AHEAD, EARLY = range(len(STATES))

_PIXELS = 480 * 270
_TINT = np.array([255, 45, 149], np.float32)
# A pixel counts as blurry from this many mips on; less cannot be told from filtering.
_NOTICEABLE = 0.25


class FrameState:
    """The frame with this number. Textures are given by position.

    A Run does not hold which tiles were wanted. Without its `feedback`, no tile is known to be
    idle, and one is known to wait only if it was loaded later.
    """

    def __init__(
        self, run: xr.Dataset, layout: TileLayout, frame: int, feedback: xr.Dataset | None = None
    ) -> None:
        self.run, self.layout, self.frame, self.feedback = run, layout, frame, feedback
        self._resident = resident_tiles(run, frame)

    def resident_map(self, texture: int) -> Codes:
        return self.layout.residency_map(texture, self._resident)

    def wanted_map(self, texture: int) -> Codes:
        """The finest mip wanted in each cell of the residency map, after the bias; else 255."""
        blank = np.full(self.layout.map_shapes[texture], NOT_SAMPLED, np.uint8)
        return self._wanted_maps.get(texture, blank)

    def tile_states(self, texture: int) -> list[Codes]:
        """For each streamed mip, its tiles' positions in STATES, as (y, x)."""
        layout = self.layout
        first, end = layout.first[texture, [0, -1]]
        states = np.full(end - first, ABSENT, np.uint8)
        waiting = self._tiles(self._between("wanted", "requested"))
        rows, held = self._held
        for state, tiles in (
            (AHEAD, self._tiles(rows[held == AHEAD])),
            (WAITING, waiting if self.feedback is None else self.wanted_tiles),
            *((each, self._tiles(rows[held == each])) for each in (LOADING, RESIDENT, EARLY, IDLE)),
        ):
            states[tiles[(first <= tiles) & (tiles < end)] - first] = state
        by_mip = np.split(states, layout.first[texture, 1:] - first)
        return [
            by_mip[mip].reshape(layout.rows[texture, mip], layout.columns[texture, mip])
            for mip in range(layout.streamed_mips[texture])
        ]

    def slot_states(self) -> Codes:
        """Positions in STATES as (heap, slot), for all heaps that the run ever has."""
        run, slot = self.run, self.run["mapping_slot"].values
        per_heap, tails = int(run["tiles_per_heap"]), int(run["texture_tail_tiles"].sum())
        heaps = -(-max(slot.max(initial=0) + 1, tails) // per_heap)
        limit = heaps * per_heap if run["capacity"] < 0 else tails + int(run["capacity"])
        states = np.full((heaps, min(per_heap, limit)), FREE, np.uint8)
        flat, (rows, held) = states.reshape(-1), self._held
        flat[:tails] = TAIL
        flat[slot[rows]] = held
        flat[slot[self._between("stop", "freed")]] = RETIRING
        states[(states == FREE).all(1)] = ABSENT
        flat[limit:] = ABSENT
        return states

    def busiest_texture(self) -> int:
        """The texture with the most wanted tiles or, without feedback, the most resident ones."""
        tiles = self._resident if self.feedback is None else self.wanted_tiles
        return int(np.bincount(self.layout.locate(tiles)[0], minlength=1).argmax())

    @cached_property
    def wanted_tiles(self) -> Integers:
        """The numbers of the wanted tiles, in order."""
        found = [np.zeros(0, np.int64)]
        for texture, cells in self._wanted_maps.items():
            y, x = np.nonzero(cells < self.layout.streamed_mips[texture])
            found.append(self.layout.tiles_at(texture, cells[y, x], x, y))
        tiles = [np.unique(np.concatenate(found))]
        while len(tiles[-1]):
            parents = np.unique(self.layout.parents(tiles[-1]))
            tiles.append(parents[parents >= 0])
        return np.unique(np.concatenate(tiles))

    @cached_property
    def _wanted_maps(self) -> dict[int, Codes]:
        """Of the textures whose last report has any sampled region."""
        feedback, maps = self.feedback, {}
        if feedback is None:
            return {}
        bias = json.loads(self.run.attrs["parameters"])["bias"]
        rows, starts = _last_reports(feedback, self.frame), region_starts(feedback)
        width, height, mips = (
            feedback[f"texture_{name}"].values for name in ("map_width", "map_height", "mips")
        )
        for row in np.unique(rows[rows >= 0]):
            values = feedback.variables["min_mip"][row].values
            for texture in np.flatnonzero(rows == row).tolist():
                cells = values[starts[texture] :][: width[texture] * height[texture]]
                if cells.min() < NOT_SAMPLED:
                    cells = self._by_tile(cells.reshape(height[texture], -1), texture)
                    last = mips[texture] - 1
                    biased = np.clip(np.minimum(cells, last) + bias, 0, last)
                    maps[texture] = np.where(cells == NOT_SAMPLED, cells, biased).astype(np.uint8)
        return maps

    def _by_tile(self, cells: Codes, texture: int) -> Codes:
        """A map of regions as a map of mip 0 tiles, whichever are the larger."""
        tile = self.layout.tile_height[texture], self.layout.tile_width[texture]
        counts = self.layout.map_shapes[texture]
        for axis, side in enumerate(("height", "width")):
            region = self.run.variables[f"texture_region_{side}"].values[texture]
            if region != tile[axis]:
                starts = np.arange(counts[axis]) * tile[axis] // region
                cells = np.minimum.reduceat(cells, starts, axis)
        return cells

    @cached_property
    def _held(self) -> tuple[Integers, Integers]:
        """The mappings that are between their request and their eviction, and their states."""
        rows = np.flatnonzero(self._between("requested", "stop"))
        wanted, start, prefetch = (
            self.run.variables[f"mapping_{name}"].values[rows]
            for name in ("wanted", "start", "prefetch")
        )
        is_idle = ~np.isin(self._tiles(rows), self.wanted_tiles) & (self.feedback is not None)
        cases = [self.frame < wanted, self.frame < start, is_idle, prefetch == "used"]
        return rows, np.select(cases, [AHEAD, LOADING, IDLE, EARLY], RESIDENT)

    def _between(self, first: str, end: str) -> Mask:
        since, until = (self.run.variables[f"mapping_{name}"].values for name in (first, end))
        return (since <= self.frame) & (self.frame < until)

    def _tiles(self, rows: Mask | Integers) -> Integers:
        return self.run.variables["mapping_tile"].values[rows]


def _last_reports(feedback: xr.Dataset, frame: int) -> Integers:
    """For each texture, the position of its last report up to this frame; -1 if there is none."""
    count = int(np.searchsorted(feedback["frame"].values, frame, side="right"))
    reported = reports(feedback, slice(count))
    return np.where(reported.any(0), count - 1 - reported[::-1].argmax(0), -1)


class Pictures:
    """Draws the frames of `feedback`, or of its Run, in the scene that it came from."""

    def __init__(self, scene: Scene, settings: Settings, data: xr.Dataset) -> None:
        from dx12lab.feedback.render import Renderer  # which loads numba

        self._renderer, self.settings = Renderer(scene), settings
        self._ids = data["texture"].values.tolist()
        width, height = settings.viewport
        scale = min(1, (_PIXELS / (width * height)) ** 0.5)
        self.size = max(round(width * scale), 1), max(round(height * scale), 1)
        self._latest: tuple[int, RenderedFrame] | None = None
        self._ahead = LookAhead[int, "RenderedFrame"]()

    def prepare(self, frame: int) -> None:
        """Draw a frame that is likely to be next."""
        self._ahead.prepare(frame, self._drawn)

    def ideal(self, frame: int) -> Picture:
        return self._view(frame).picture

    def streamed(self, state: FrameState, *, tint: bool) -> tuple[Picture, float | None]:
        """The picture, and the share of its textured pixels that are blurrier than the ideal.

        Only the Run's textures count. The share is None if no pixel shows one.
        """
        view = self._view(state.frame)
        clamps = {id_: state.resident_map(at) for at, id_ in enumerate(self._ids)}
        picture, lacking = view.with_residency(clamps)
        blurry = lacking >= _NOTICEABLE
        if tint:
            strength = np.minimum(0.2 + 0.15 * lacking[blurry], 0.8)[:, None]
            picture[blurry] = picture[blurry] + strength * (_TINT - picture[blurry])
        textured = np.isin(view.samples().texture, self._ids, kind="table")
        return picture, float(blurry[textured].mean()) if textured.any() else None

    def _view(self, frame: int) -> "RenderedFrame":
        if self._latest is None or self._latest[0] != frame:
            self._latest = frame, self._ahead.get(frame, self._drawn)
        return self._latest[1]

    def _drawn(self, frame: int) -> "RenderedFrame":
        view = self._renderer.view(self._renderer.scene.camera(frame), self.size, self.settings)
        _ = view.picture, view.samples()  # which are kept
        return view
