"""A button that plays a slider."""

import ipywidgets
import traitlets

from dx12lab.widgets.bridge import Scripted, script


class Player(Scripted):
    """It steps every `interval` milliseconds, until the slider ends or is disabled.

    ipywidgets' own has a value, which would go to the kernel ahead of each of the slider's.
    """

    _esm = script("player.js")
    slider = traitlets.Unicode().tag(sync=True)
    interval = traitlets.Int().tag(sync=True)

    def __init__(self, slider: ipywidgets.IntSlider, interval: int) -> None:
        super().__init__(slider=slider.model_id, interval=interval)
