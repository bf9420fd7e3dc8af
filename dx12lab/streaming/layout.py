"""The tiles of many reserved textures, numbered end to end."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab import d3d12
from dx12lab._errors import InputError
from dx12lab._limits import check_limit
from dx12lab.model.rows import Integers, Mask
from dx12lab.model.validation import require

MAX_MIPS = 16


@dataclass(frozen=True)
class TileLayout:
    """Arrays by the position of a texture and, where they have a second axis, by mip.

    The parent of tile (x, y) is (x >> 1, y >> 1) of the next mip, limited to that mip's grid.
    """

    tile_width: Integers
    tile_height: Integers
    map_shapes: Integers  # rows and columns of the residency map: a cell for each tile of mip 0
    columns: Integers  # 0 past the streamed mips, as are `rows`
    rows: Integers
    first: Integers  # the number of each mip's first tile
    streamed_mips: Integers
    tail_tiles: Integers
    packed: Mask  # whether the tail is packed mips, whose size a driver chooses

    @classmethod
    def of(cls, data: xr.Dataset) -> Self:
        """From the `texture` table of a Feedback or a Run."""
        width, height, dxgi, mips = (
            data[f"texture_{name}"].values for name in ("width", "height", "format", "mips")
        )
        tiling = d3d12.tiling(d3d12.ResourceDesc.texture2d(width, height, dxgi, mip_levels=mips))
        grid = np.zeros((len(width), MAX_MIPS, 2), np.int64)
        grid[:, : tiling.grid.shape[1]] = tiling.grid[..., :2]
        # Sampling past the last resident mip gives 0, so without packed mips the coarsest stays.
        packed = tiling.packed_mips > 0
        streamed = tiling.standard_mips - ~packed
        coarsest = np.arange(len(width)), streamed
        tail = np.where(packed, tiling.packed_tiles, grid[coarsest].prod(-1))
        grid[coarsest] = 0
        counts = grid.prod(-1)
        check_limit("tiles", int(counts.sum()), "The number of tiles in these textures")
        first = np.cumsum(counts).reshape(counts.shape) - counts
        sides = tiling.tile_shape[:, 0], tiling.tile_shape[:, 1]
        shapes = np.stack([-(-height // sides[1]), -(-width // sides[0])], -1)
        return cls(*sides, shapes, grid[..., 0], grid[..., 1], first, streamed, tail, packed)

    @property
    def tiles(self) -> Integers:
        """How many streamed tiles each texture has."""
        return self.first[:, -1] - self.first[:, 0]

    def locate(self, tile: Integers) -> tuple[Integers, Integers, Integers, Integers]:
        """The position of each tile's texture, and its mip, x and y."""
        level = np.searchsorted(self.first.ravel(), tile, side="right") - 1
        y, x = np.divmod(tile - self.first.ravel()[level], self.columns.ravel()[level])
        return level // MAX_MIPS, level % MAX_MIPS, x, y

    def numbers(self, texture: Integers, mip: Integers, x: Integers, y: Integers) -> Integers:
        """The tiles at these places, as a flat list, without those outside their mip's grid."""
        columns, rows = self.columns[texture, mip], self.rows[texture, mip]
        inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        return (self.first[texture, mip] + y * columns + x)[inside]

    def parents(self, tile: Integers) -> Integers:
        """The parent of each tile; -1 where that is the tail."""
        texture, mip, x, y = self.locate(tile)
        columns, rows = self.columns[texture, mip + 1], self.rows[texture, mip + 1]
        x, y = np.minimum(x >> 1, columns - 1), np.minimum(y >> 1, rows - 1)
        return np.where(columns > 0, self.first[texture, mip + 1] + y * columns + x, -1)

    def tiles_at(self, texture: int, mip: Any, x: Integers, y: Integers) -> Integers:
        """The tiles of streamed mips that lie under these cells of a residency map."""
        rows, columns = self.rows[texture, mip], self.columns[texture, mip]
        x, y = np.minimum(x >> mip, columns - 1), np.minimum(y >> mip, rows - 1)
        return self.first[texture, mip] + y * columns + x

    def residency_map(self, texture: int, resident: Integers) -> NDArray[np.uint8]:
        """The finest mip that each cell has with all coarser ones, given the sorted tiles."""
        first, end = self.first[texture, [0, -1]]
        present = np.zeros(end - first, np.bool_)
        present[resident[slice(*np.searchsorted(resident, (first, end)))] - first] = True
        (rows, columns), streamed = self.map_shapes[texture], self.streamed_mips[texture]
        mips = np.arange(streamed)[::-1, None, None]
        under = self.tiles_at(texture, mips, np.arange(columns), np.arange(rows)[:, None])
        unbroken = np.logical_and.accumulate(present[under - first])
        return (streamed - unbroken.sum(0)).astype(np.uint8)


def resident_tiles(run: xr.Dataset, frame: int) -> Integers:
    """The numbers of the tiles that can be sampled in the frame with this number, in order."""
    live = (run["mapping_start"].values <= frame) & (frame < run["mapping_stop"].values)
    return np.sort(run["mapping_tile"].values[live])


def run_layout(run: xr.Dataset) -> TileLayout:
    """The layout of a Run. Raises InputError unless `run` is a valid one."""
    layout = TileLayout.of(require(run, "run", thorough=True))
    slots = max(run["texture_tail_tiles"].values.sum(), run["mapping_slot"].values.max(initial=0))
    check_limit("rows", int(slots), "The number of slots", source=run.attrs.get("source", ""))
    if not np.array_equal(
        (layout.first[:, 0], layout.tiles), (run["texture_first_tile"], run["texture_tiles"])
    ):
        raise InputError(
            "This run is damaged: its tiles are not those of its textures",
            source=run.attrs.get("source", ""),
            remedy="To study some of the textures, select them in the feedback and stream again.",
        )
    return layout
