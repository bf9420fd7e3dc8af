"""The options of `stream`, checked, and the storage presets."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dx12lab._errors import InputError, check_choice
from dx12lab._units import GIB, MIB, counted, format_bytes
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.model.arguments import check_number, check_rate, check_size, check_whole, optional
from dx12lab.model.rows import Integers
from dx12lab.model.run_schema import MAX_HEAP_TILES

# Stands for "no limit" wherever a kernel counts tiles or frames in 32 bits.
UNLIMITED = 1 << 30
MAX_LATENCY = 100_000
MAX_FRAMES_IN_FLIGHT = 16  # DXGI's highest frame latency
MAX_BIAS = 15
_FACTORS = 1e-3, 1e6


class Storage(NamedTuple):
    label: str
    latency: int
    bandwidth: int | None
    staging_bytes: int | None


_PRESET_OPTIONS = ("latency", "bandwidth", "staging_bytes")
# Round figures for scattered 64 KiB reads at 60 frames a second, not measurements of any drive.
# 32 MiB is DirectStorage's default staging buffer.
PRESETS = {
    "hdd": Storage("hard disk", 6, 16 * MIB, 32 * MIB),
    "sata_ssd": Storage("SATA SSD", 4, 400 * MIB, 32 * MIB),
    "nvme": Storage("NVMe SSD", 3, 3 * GIB, 32 * MIB),
}
_NOT_MEASURED = "A preset holds round figures, not measurements."
_IDEAL = Storage("", 3, None, None)


@dataclass(frozen=True)
class StreamSettings:
    """The keywords of `stream` as plain numbers, with the preset filled in."""

    pool_bytes: int | None
    latency: int
    max_loads_per_frame: int | None
    evict_after: int | None
    bias: int
    storage: str | None
    bandwidth: int | None
    staging_bytes: int | None
    compression: float
    frame_rate: float
    frames_in_flight: int
    heap_size: int

    @classmethod
    def checked(cls, **given: Any) -> "StreamSettings":
        if given["storage"] is not None:
            check_choice("storage preset", given["storage"], PRESETS)
        preset = PRESETS.get(given["storage"], _IDEAL)
        for name in _PRESET_OPTIONS:
            if given[name] is None:
                given[name] = getattr(preset, name)

        return cls(
            pool_bytes=optional(check_size, "pool_bytes", given["pool_bytes"], 0),
            latency=check_whole("latency", given["latency"], 0, MAX_LATENCY),
            max_loads_per_frame=optional(
                check_whole, "max_loads_per_frame", given["max_loads_per_frame"], 1
            ),
            evict_after=optional(check_whole, "evict_after", given["evict_after"], 0),
            bias=check_whole("bias", given["bias"], -MAX_BIAS, MAX_BIAS),
            storage=given["storage"],
            bandwidth=optional(check_rate, "bandwidth", given["bandwidth"], 1),
            staging_bytes=optional(check_size, "staging_bytes", given["staging_bytes"], TILE_BYTES),
            compression=check_number("compression", given["compression"], *_FACTORS),
            frame_rate=check_number("frame_rate", given["frame_rate"], *_FACTORS),
            frames_in_flight=check_whole(
                "frames_in_flight", given["frames_in_flight"], 0, MAX_FRAMES_IN_FLIGHT
            ),
            heap_size=_heap_size(given["heap_size"]),
        )

    @property
    def storage_sentence(self) -> str:
        """A preset is named only while none of its figures is overridden."""
        preset = PRESETS.get(self.storage or "")
        if preset and all(getattr(self, name) == getattr(preset, name) for name in _PRESET_OPTIONS):
            return f"Storage is a typical {preset.label}. {_NOT_MEASURED}"
        rate = f"{format_bytes(self.bandwidth)}/s" if self.bandwidth else "without limit"
        text = f"Storage reads {rate}, with a latency of {counted(self.latency, 'frame')}"
        if self.staging_bytes:
            text += f" and a staging buffer of {format_bytes(self.staging_bytes)}"
        return f"{text}."

    @property
    def staging_tiles(self) -> int:
        return or_unlimited(self.staging_bytes and self.staging_bytes // TILE_BYTES)

    @property
    def staging_frames(self) -> int:
        """How long a load holds staging memory: the part of the latency that is not readback."""
        return max(1, self.latency - self.frames_in_flight)

    @property
    def keep_guesses(self) -> int:
        """Frames that a prefetch stays after it was last guessed: 8 with the default latency."""
        return self.latency + 5

    def allowances(self, frames: int) -> Integers:
        """The loads that each frame may issue. Part of a tile carries over; idle time does not."""
        most = min(or_unlimited(self.max_loads_per_frame), self.staging_tiles)
        if self.bandwidth is None:
            return np.full(frames, most)
        rate = min(self.bandwidth * self.compression / (self.frame_rate * TILE_BYTES), most)
        # The margin keeps 3 * (1 / 3) from rounding down to no tile.
        return np.diff(np.floor(np.arange(frames + 1) * rate + 1e-6)).astype(np.int64)


def or_unlimited(count: int | None) -> int:
    return UNLIMITED if count is None else min(count, UNLIMITED)


def _heap_size(value: Any) -> int:
    size = check_size("heap_size", value, TILE_BYTES)
    if size % TILE_BYTES or size > MAX_HEAP_TILES * TILE_BYTES:
        raise InputError(
            f"heap_size must be a whole number of 64 KiB tiles, up to 64 GiB, not {value!r}"
        )
    return size
