"""The rules of Direct3D that a recorded program broke, for people who do not open the table."""

from collections.abc import Collection

import numpy as np
import xarray as xr

from dx12lab._units import counted


def describe_findings(capture: xr.Dataset, *, but: Collection[str] = ()) -> str:
    """A sentence about the `finding` table, without the rules in `but`; empty if there is none."""
    rules = capture["finding_rule"].values if "finding" in capture.dims else np.array([], object)
    rows = np.flatnonzero(~np.isin(rules, list(but)))
    if not len(rows):
        return ""
    event, message = (capture[f"finding_{name}"].values[rows[0]] for name in ("event", "message"))
    return (
        f"The table 'finding' lists {counted(len(rows), 'broken rule')}"
        f"{', the first' * (len(rows) > 1)} at event {event:,}: {message}"
    )
