"""One table of a Dataset as a DataFrame."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._errors import InputError, check_choice
from dx12lab._units import NOT_RECORDED
from dx12lab.model.rows import distinct, positions, take


def table_names(data: xr.Dataset) -> list[str]:
    return [str(name) for name in data.dims if name in data.coords]


def table(data: xr.Dataset, name: str) -> pd.DataFrame:
    """One table as a DataFrame, indexed by id.

    Columns lose the table's prefix, so `heap_size` becomes `size`. A column that refers to a
    row with a name is followed by that name (`resource`, then `resource_name`), and flags read
    as words. An unknown integer stays -1.
    """
    if not isinstance(data, xr.Dataset):
        raise InputError(f"A Dataset is needed here, not a {type(data).__name__}")
    check_choice("table", name, table_names(data))
    columns: dict[str, Any] = {}
    for full_name, variable in data.data_vars.variables.items():
        if variable.dims != (name,):
            continue
        column = str(full_name).removeprefix(f"{name}_")
        columns[column] = (
            _flag_words(variable) if "flag_masks" in variable.attrs else variable.values
        )
        target = variable.attrs.get("refers_to", "")
        if target != name and f"{target}_name" in data and f"{name}_{column}_name" not in data:
            at = positions(data, target, variable.values)
            columns[f"{column}_name"] = take(data[f"{target}_name"].values, at, "")
    return pd.DataFrame(columns, index=pd.Index(data[name].values, name=name))


def _flag_words(variable: xr.Variable) -> Any:
    meanings = variable.attrs["flag_meanings"].split()
    masks = dict(zip(meanings, np.atleast_1d(variable.attrs["flag_masks"]).tolist(), strict=True))

    def spell(flags: int) -> str:
        if flags < 0:
            return NOT_RECORDED
        rest = flags & ~sum(masks.values())
        return " ".join(
            [word for word, mask in masks.items() if flags & mask] + [hex(rest)] * (rest > 0)
        )

    codes, values = distinct(variable.values)
    return np.array([spell(flags) for flags in values.tolist()], object)[codes]
