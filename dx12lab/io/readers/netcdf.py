"""Datasets that `save` wrote."""

import io
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from dx12lab._errors import InputError
from dx12lab._limits import check_limit
from dx12lab._units import MIB
from dx12lab.io.netcdf import FIXED_WIDTH, JSON_ATTRS
from dx12lab.io.source import Reader, Source
from dx12lab.model.validation import stored_schema, validate

# HDF5 reports damage in many ways.
_DAMAGE = (OSError, LookupError, ValueError, RuntimeError, TypeError, AttributeError, OverflowError)


class _Store:
    """Opens the file for each read, so that no handle blocks its replacement on Windows.

    A small file is kept in memory, still compressed, and so outlives the one on disk.
    """

    def __init__(self, file: Source) -> None:
        self.name = file.name
        self._content: Path | bytes
        if file.path and file.path.is_file() and _is_large_and_plain(file.path):
            self._content = file.path.resolve()
            self._stamp = _stamp(self._content)
        else:
            self._content = file.data

    @contextmanager
    def opened(self, opener: Any) -> Iterator[Any]:
        content = self._content
        try:
            if isinstance(content, Path) and _stamp(content) != self._stamp:
                raise InputError(
                    "It changed after it was loaded", source=self.name, remedy="Load it again."
                )
            with opener(content if isinstance(content, Path) else io.BytesIO(content), "r") as file:
                yield file
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"The netCDF file is damaged or cut short ({str(error)[:200]})",
                source=self.name,
                remedy="Copy or save it again.",
            ) from None


class _StoredFrames(BackendArray):
    def __init__(self, store: _Store, name: str, shape: tuple[int, ...], dtype: Any) -> None:
        self.store, self.name, self.shape, self.dtype = store, name, shape, np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> NDArray[Any]:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> NDArray[Any]:
        import h5py

        with self.store.opened(h5py.File) as file:
            return np.asarray(file[self.name][key])


def read(file: Source) -> xr.Dataset:
    import h5netcdf
    import h5py

    store = _Store(file)
    with store.opened(h5py.File) as stored:
        _check_contents(file, stored)
    with store.opened(h5netcdf.File) as stored:
        attrs = _attributes(stored.attrs)
        _check_version(file, attrs)
        coordinates = attrs.pop("coordinates", "").split()
        variables = {name: _variable(store, name, each) for name, each in stored.variables.items()}
        data = xr.Dataset(variables, attrs=attrs).set_coords(coordinates)
    if stored_schema(attrs["dx12lab_kind"]) and (problems := validate(data)):
        raise file.error(
            f"The stored {attrs['dx12lab_kind']} is damaged: {problems[0]}",
            remedy="Save it again with dx12lab.save.",
        )
    return data


def _check_contents(file: Source, stored: Any) -> None:
    """Before any values are read: the file is ours, stands alone, and fits in memory."""
    import h5py

    if "dx12lab_kind" not in stored.attrs:
        raise file.error(
            "This netCDF or HDF5 file was not written by dx12lab",
            remedy="Open it with xarray.open_dataset.",
        )
    whole = []
    for name in stored:
        is_link = not isinstance(stored.get(name, getlink=True), h5py.HardLink)
        array = None if is_link else stored[name]
        if not isinstance(array, h5py.Dataset) or array.external or array.is_virtual:
            raise file.error(f"{name} is not stored in the file itself", remedy="Save it again.")
        check_limit("rows", max(array.shape, default=0), f"The length of {name}", source=file.name)
        if not (array.ndim == 2 and name in ("min_mip", "region_used")):
            whole.append(array)
        elif array.compression and array.id.get_num_chunks() < _chunk_count(array):
            raise OSError(f"part of {name} is missing")
    total = sum(array.nbytes for array in whole)
    check_limit("decompressed_size", total, "Its content", source=file.name)
    # The index of chunks has no checksum, and a chunk that it has lost would read as zeros.
    for array in whole:
        for chunk in array.iter_chunks() if array.compression and array.size else ():
            array.id.read_direct_chunk(tuple(side.start for side in chunk))


def _chunk_count(array: Any) -> int:
    return math.prod(-(-side // step) for side, step in zip(array.shape, array.chunks, strict=True))


def _check_version(file: Source, attrs: Mapping[str, Any]) -> None:
    schema, version = stored_schema(attrs["dx12lab_kind"]), attrs.get("dx12lab_schema")
    newest = (schema.version or 0) if schema else 0
    if isinstance(version, int) and version > newest:
        raise file.error(
            f"A newer dx12lab wrote it ({attrs['dx12lab_kind']} format {version})",
            remedy="Upgrade dx12lab.",
        )


def _variable(store: _Store, name: str, stored: Any) -> xr.Variable:
    attrs, dims = _attributes(stored.attrs), stored.dimensions
    attrs.pop("_FillValue", None)
    if dims == ("frame", "region") and name in ("min_mip", "region_used"):
        lazy = indexing.LazilyIndexedArray(_StoredFrames(store, name, stored.shape, stored.dtype))
        return xr.Variable(dims, lazy, attrs)
    values = np.asarray(stored[...])
    if attrs.pop("_Encoding", None) and values.dtype == "S1":
        texts = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")
        values, dims = _decoded(texts.reshape(values.shape[:-1])), dims[:-1]
    elif values.dtype.kind == "O":  # netCDF's own strings, as `to_netcdf` writes them
        values = _decoded(values)
    elif attrs.get("units") == "word" and attrs.pop("flag_values", None) is not None:
        values = np.array(np.array(attrs["flag_meanings"].split(), object)[values], object)
    elif attrs.get("dtype") == "bool":
        values = values.astype(attrs.pop("dtype"))
    if attrs.pop(FIXED_WIDTH, None):
        values = values.astype(str)
    return xr.Variable(dims, values, attrs, fastpath=True)


def _decoded(values: NDArray[Any]) -> NDArray[Any]:
    texts = [
        text if isinstance(text, str) else text.decode(errors="surrogatepass")
        for text in values.ravel().tolist()
    ]
    return np.fromiter(texts, object, math.prod(values.shape)).reshape(values.shape)


def _attributes(stored: Mapping[str, Any]) -> dict[str, Any]:
    attrs = {}
    for name, value in stored.items():
        if name == JSON_ATTRS:
            attrs.update(json.loads(value))
        elif name == "flag_masks":
            attrs[name] = np.atleast_1d(value)
        else:
            attrs[name] = value.item() if isinstance(value, np.generic) else value
    return attrs


def _is_large_and_plain(path: Path) -> bool:
    with path.open("rb") as file:
        return _has_signature(file.read(8)) and path.stat().st_size > 32 * MIB


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _has_signature(start: bytes) -> bool:
    return start.startswith(b"\x89HDF\r\n\x1a\n")


READER = Reader("netcdf", "netCDF from dx12lab", 10, lambda file: _has_signature(file.head), read)
