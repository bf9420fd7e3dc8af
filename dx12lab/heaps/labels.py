"""What to call a heap or a resource in a sentence."""

from typing import Any

import numpy as np
import xarray as xr

from dx12lab.model.rows import Integers, take


def resource_labels(capture: xr.Dataset, at: Integers) -> list[str]:
    """For positions in the table: the quoted name or key, or else the id; "" for -1."""
    names, keys = (take(capture[f"resource_{field}"].values, at, "") for field in ("name", "key"))
    return [
        repr(name or key) if name or key else f"resource {id_}" if id_ >= 0 else ""
        for name, key, id_ in zip(names, keys, take(capture["resource"].values, at), strict=True)
    ]


def heap_labels(capture: xr.Dataset, at: Any = slice(None)) -> np.ndarray:
    """For positions in the table, or every heap: its name, the source's key for it, or its id."""
    columns = (capture[f"heap{field}"].values[at] for field in ("", "_name", "_key", "_pool"))
    # Names may restart in each pool, where a key that starts with the pool tells them apart.
    labels = [
        key if key.startswith(f"{pool}/") else name or key or f"heap {id_}"
        for id_, name, key, pool in zip(*(column.tolist() for column in columns), strict=True)
    ]
    return np.array(labels, object)
