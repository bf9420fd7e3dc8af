"""The tiles of many reserved textures, numbered end to end."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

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
        return cls(*sides, grid[..., 0], grid[..., 1], first, streamed, tail, packed)

    @property
    def tiles(self) -> Integers:
        """How many streamed tiles each texture has."""
        return self.first[:, -1] - self.first[:, 0]

    def locate(self, tile: Integers) -> tuple[Integers, Integers, Integers, Integers]:
        """The position of each tile's texture, and its mip, x and y."""
        level = np.searchsorted(self.first.ravel(), tile, side="right") - 1
        y, x = np.divmod(tile - self.first.ravel()[level], self.columns.ravel()[level])
        return level // MAX_MIPS, level % MAX_MIPS, x, y


def run_layout(run: xr.Dataset) -> TileLayout:
    """The check at the door of a function that reads a Run, and that Run's layout."""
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
