"""What to call a heap or a resource in a sentence."""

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


def heap_labels(capture: xr.Dataset) -> np.ndarray:
    """For every heap: its name, the source's key for it, or its id."""
    labels = np.where(capture["heap_name"].values != "", capture["heap_name"], capture["heap_key"])
    bare = np.flatnonzero(labels == "")
    labels[bare] = [f"heap {id_}" for id_ in capture["heap"].values[bare].tolist()]
    return labels
