"""A timer that runs in the browser, so that the kernel works only while someone is looking."""

import time
from collections.abc import Callable
from typing import Any

import traitlets

from dx12lab.widgets.scripted import Scripted, module


class Pulse(Scripted):
    """Calls `on_beat` every `interval` seconds while it is on a visible page. It shows nothing.

    Slow work lengthens the pause, so the kernel stays free for cells at least half of the time.
    """

    _esm = module("pulse.js")
    running = traitlets.Bool(True).tag(sync=True)

    def __init__(self, on_beat: Callable[[], None], interval: float) -> None:
        super().__init__(layout={"display": "none"})
        self._on_beat, self._interval = on_beat, interval
        self.on_msg(self._beat)

    def _beat(self, *_: Any) -> None:
        start = time.monotonic()
        try:
            if self.running:
                self._on_beat()
        finally:
            self.send({"wait": max(self._interval, time.monotonic() - start)})
