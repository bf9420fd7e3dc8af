"""GPU addresses as text. As numbers, JSON readers and spreadsheets would round them."""

import numpy as np
import xarray as xr

from dx12lab.model.schema import UNKNOWN_ADDRESS


def with_hex_addresses(data: xr.Dataset) -> xr.Dataset:
    """Every address in hexadecimal, and an empty text for one that is not recorded."""
    unknown = int(UNKNOWN_ADDRESS)

    def spelt(variable: xr.Variable) -> xr.Variable:
        texts = ["" if each == unknown else f"{each:#x}" for each in variable.values.tolist()]
        return xr.Variable(variable.dims, np.array(texts, object), variable.attrs, fastpath=True)

    return data.assign(
        {
            name: spelt(variable)
            for name, variable in data.data_vars.variables.items()
            if variable.attrs.get("units") == "address" and variable.dtype == np.uint64
        }
    )
