"""Which widgets fit a Dataset."""

import xarray as xr


def views_for(data: xr.Dataset) -> list[str]:
    """Their public names, the most telling first."""
    kind = data.attrs.get("dx12lab_kind", "")
    if kind != "capture":
        others = {
            "feedback": ["FeedbackExplorer", "StreamingExplorer"],
            "run": ["StreamingExplorer"],
        }
        return (others | {"sweep": ["SweepView"]}).get(kind, [])
    is_history = data.sizes["event"] > 1
    fitting = {
        "HeapMap": True,
        "HistoryView": is_history,
        "AliasingView": (data["access_kind"].values == "barrier").any(),
        "DefragStepper": (data["heap_kind"].values == "explicit").any(),
    }
    return [name for name, fits in fitting.items() if fits]
