"""`save`: a Dataset as netCDF-4. `readers/netcdf.py` undoes each encoding made here."""

import errno
import io
import json
import math
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import InputError
from dx12lab._progress import progress_bar
from dx12lab._units import MIB
from dx12lab.io.atomic import replacing
from dx12lab.model.frames import block_slices
from dx12lab.model.validation import require, stored_schema

# Attributes that netCDF cannot hold as they are, such as None or a list, as one JSON object.
JSON_ATTRS = "dx12lab_attrs"
# Marks text that was a NumPy string array rather than an array of objects.
FIXED_WIDTH = "dx12lab_fixed_width"

_MOST_IN_MEMORY = 256 * MIB  # before compression
_BLOCK_BYTES = 64 * MIB


def save(data: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a Dataset as netCDF-4, from which `load` gives it back exactly.

    An older file at `path` is replaced only once the new one is complete. Frames that are lazy
    are written a block at a time.
    """
    if not isinstance(data, xr.Dataset) or "dx12lab_kind" not in data.attrs:
        raise InputError(
            "Only a Dataset that dx12lab made can be saved",
            remedy="The order is save(data, path). For any other Dataset, use its to_netcdf.",
        )
    if stored_schema(kind := data.attrs["dx12lab_kind"]):
        require(data, kind, thorough=True)
    total = sum(variable.size for variable in data.variables.values())
    with (
        replacing(path) as draft,
        _created(draft, data.nbytes) as (file, check_room),
        progress_bar("Saving", total, " values") as progress,
    ):

        def advance(count: int) -> None:
            check_room()
            progress.update(count)

        file.dimensions = {str(name): size for name, size in data.sizes.items()}
        file.attrs.update(_storable(data.attrs))
        if others := [str(name) for name in data.coords if name not in data.dims]:
            file.attrs["coordinates"] = " ".join(others)
        for name, variable in data.variables.items():
            _write(file, str(name), variable, advance)


@contextmanager
def _created(path: Path, size: int) -> Iterator[tuple[Any, Callable[[], None]]]:
    """A new file, and a check to call between blocks.

    HDF5 crashes the process when a write fails, so it must never meet a full disk.
    """
    import h5netcdf  # slow to import, and the reader's constants live here

    def check_room() -> None:
        if shutil.disk_usage(path.parent).free < 2 * _BLOCK_BYTES:
            raise OSError(errno.ENOSPC, "The disk is nearly full")

    if size > _MOST_IN_MEMORY:
        check_room()
        with h5netcdf.File(path, "w") as file:
            yield file, check_room
    else:
        with h5netcdf.File(content := io.BytesIO(), "w") as file:
            yield file, lambda: None
        path.write_bytes(content.getbuffer())


def _write(file: Any, name: str, variable: xr.Variable, advance: Callable[[int], None]) -> None:
    attrs = _storable(variable.attrs)
    if variable.dtype.kind in "OUT":
        values = np.asarray(variable.values, object)
        if values.size and pd.api.types.infer_dtype(values.ravel(), skipna=False) != "string":
            raise InputError(
                f"{name} holds objects that are not text", remedy="Drop or convert it."
            )
        if variable.dtype.kind == "U":
            attrs[FIXED_WIDTH] = 1
        words = attrs.get("flag_meanings", "").split() if attrs.get("units") == "word" else []
        codes = pd.Index(words, object).get_indexer(values.ravel())
        if not 0 < len(words) < 256 or (codes < 0).any():
            _write_text(file, name, variable.dims, values, attrs)
            advance(values.size)
            return
        attrs["flag_values"] = np.arange(len(words), dtype=np.uint8)
        variable = xr.Variable(variable.dims, codes.astype(np.uint8).reshape(values.shape))
    elif variable.dtype.kind == "b":
        attrs["dtype"] = "bool"  # as xarray marks it
    elif variable.dtype.kind not in "iuf":
        raise InputError(f"{name} is {variable.dtype}, which is not stored", remedy="Convert it.")
    dtype = np.dtype(np.int8) if variable.dtype.kind == "b" else variable.dtype
    stored = _create(file, name, variable.dims, variable.shape, dtype, attrs)
    if not variable.ndim:
        stored[...] = variable.values.astype(dtype)
    elif variable.size:
        # Whole chunks at a time, or each would be compressed again and again.
        chunk = stored.chunks[0]
        rows = chunk * max(
            1, _BLOCK_BYTES // (chunk * variable.size // len(variable) * dtype.itemsize)
        )
        for block in block_slices(len(variable), 0, rows):
            values = variable[block].values
            stored[block] = values.astype(dtype, copy=False)
            advance(values.size)


def _write_text(
    file: Any, name: str, dims: tuple[Any, ...], values: NDArray[Any], attrs: dict[str, Any]
) -> None:
    """As compressed UTF-8 characters: netCDF's own strings cannot be compressed."""
    texts = [text.encode(errors="surrogatepass") for text in values.ravel().tolist()]
    if any(text.endswith(b"\0") for text in texts):
        raise InputError(f"{name} has text that ends in a NUL character", remedy="Remove it.")
    width = max(1, max(map(len, texts), default=1))
    file.dimensions[f"{name}_characters"] = width
    shape = (*values.shape, width)
    attrs = attrs | {"_Encoding": "utf-8"}
    stored = _create(file, name, (*dims, f"{name}_characters"), shape, np.dtype("S1"), attrs)
    encoded = np.array(texts, object).reshape(values.shape)
    if not values.ndim:
        stored[...] = np.array(texts, f"S{width}").view("S1")
    elif values.size:
        for block in block_slices(len(values), math.prod(shape[1:])):
            stored[block] = encoded[block].astype(f"S{width}")[..., None].view("S1")


def _create(
    file: Any,
    name: str,
    dims: tuple[Any, ...],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    attrs: Mapping[str, Any],
) -> Any:
    options: dict[str, Any] = {}
    if shape and 0 not in shape:
        # Half a MiB a chunk: one frame, or one region's history, is then quick to read.
        inner = [min(size, 65_536) for size in shape[1:]]
        rows = max(1, min(shape[0], MIB // 2 // (math.prod(inner) * dtype.itemsize)))
        options = {"chunks": (rows, *inner), "compression": "gzip", "compression_opts": 2}
        options["shuffle"] = dtype.itemsize > 1
    stored = file.create_variable(name, tuple(map(str, dims)), dtype, **options)
    stored.attrs.update(attrs)
    return stored


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    native = {name: value for name, value in attrs.items() if _is_native(name, value)}
    if others := {name: value for name, value in attrs.items() if name not in native}:
        native[JSON_ATTRS] = json.dumps(others, default=_plain)
    return native


def _is_native(name: object, value: object) -> bool:
    if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
        return False
    if isinstance(value, str):
        return bool(value) and value.replace("\n", "").isprintable()
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.kind in "iuf" and (value.size > 1 or "flag" in name)
    if isinstance(value, int):
        return not isinstance(value, bool) and abs(value) < 2**63
    return isinstance(value, float | np.integer | np.floating)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise InputError(
        f"An attribute of type {type(value).__name__} is not stored", remedy="Drop it."
    )
