"""The line in which a widget says that it is busy."""

import html
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import ipywidgets

from dx12lab.widgets.controls import NOTE, set_visible

_PATIENCE = 0.4  # seconds; a quicker step sends nothing, so sliders pay nothing


class Waiting(ipywidgets.HTML):
    """A moving bar, what is being done and for how long. It takes no room between steps."""

    def __init__(self) -> None:
        self._steps: list[str] = []
        super().__init__(layout={"display": "none"})
        self.add_class("dx12lab-waiting")

    @contextmanager
    def during(self, doing: str) -> Iterator[None]:
        """Steps may nest, and the innermost is named."""
        done = threading.Event()
        clock = threading.Thread(target=self._tick, args=[done], daemon=True)
        self._steps.append(doing)
        if is_outermost := len(self._steps) == 1:
            clock.start()
        try:
            yield
        finally:
            if is_outermost:
                done.set()
                clock.join()
                set_visible(self, False)
            self._steps.pop()

    def _tick(self, done: threading.Event) -> None:
        start = time.monotonic()
        while not done.wait(_PATIENCE):
            seconds = int(time.monotonic() - start)
            text = html.escape(self._steps[-1]) + "…" + (f" {seconds} s" if seconds else "")
            self.value = f'<span style="{NOTE}" role="status"><progress></progress> {text}</span>'
            set_visible(self, True)
