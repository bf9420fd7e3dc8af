"""Arrays of frames that may be larger than memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr
import zstandard
from numpy.typing import DTypeLike, NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from dx12lab._units import MIB

BLOCK_BYTES = 64 * MIB


def block_slices(frames: int, frame_bytes: int, block_frames: int | None = None) -> Iterator[slice]:
    """Consecutive blocks of `block_frames` frames; by default, as many as fit in 64 MiB."""
    step = block_frames or max(1, BLOCK_BYTES // max(frame_bytes, 1))
    return (slice(start, min(start + step, frames)) for start in range(0, frames, step))


def lazy_frames(
    read_frame: Callable[[int], NDArray[Any]], shape: tuple[int, int], dtype: DTypeLike = np.uint8
) -> xr.Variable:
    """A (frame, region) variable that calls `read_frame(position)` for the frames asked for."""
    array = _Frames(read_frame, shape, np.dtype(dtype))
    return xr.Variable(("frame", "region"), indexing.LazilyIndexedArray(array))


class FrameStore:
    """Collects frames one by one. Past 64 MiB it keeps them compressed, and reads them lazily."""

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike = np.uint8) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        small = shape[0] * shape[1] * self._dtype.itemsize <= BLOCK_BYTES
        self._whole = np.empty(shape, dtype) if small else None
        self._packed: list[bytes] = []
        self._count = 0

    def extend(self, frames: Iterable[NDArray[Any]]) -> None:
        for frame in frames:
            if self._whole is None:
                packed = zstandard.compress(np.ascontiguousarray(frame, self._dtype).data, 1)
                # The copy lets go of the worst-case buffer that the compressor reserved.
                self._packed.append(bytes(memoryview(packed)))
            else:
                self._whole[self._count] = frame
            self._count += 1

    def variable(self) -> xr.Variable:
        if self._whole is None:
            return lazy_frames(self._read, self._shape, self._dtype)
        return xr.Variable(("frame", "region"), self._whole)

    def _read(self, position: int) -> NDArray[Any]:
        return np.frombuffer(zstandard.decompress(self._packed[position]), self._dtype)


class _Frames(BackendArray):
    def __init__(
        self,
        read_frame: Callable[[int], NDArray[Any]],
        shape: tuple[int, int],
        dtype: np.dtype[Any],
    ) -> None:
        self.read_frame, self.shape, self.dtype = read_frame, shape, dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> NDArray[Any]:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, Any]) -> NDArray[Any]:
        frames = np.arange(self.shape[0])[key[0]]
        row_shape = np.broadcast_to(0, self.shape[1])[key[1]].shape
        values = np.empty((frames.size, *row_shape), self.dtype)
        for row, frame in enumerate(frames.ravel().tolist()):
            values[row] = self.read_frame(frame)[key[1]]
        return values.reshape(frames.shape + row_shape)
