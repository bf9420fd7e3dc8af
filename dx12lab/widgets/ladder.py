"""A slider over chosen values, such as the powers of two."""

from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets
import traitlets


class Ladder(ipywidgets.SelectionSlider):
    """An `amount` that is not a rung becomes one, where a plain slider would round or clamp it.

    With `unlimited`, the top rung has that label and stands for None.
    """

    amount = traitlets.Any()

    def __init__(
        self, label: str, rungs: Iterable[float], spell: Callable[[Any], str], unlimited: str = ""
    ) -> None:
        self._rungs: list[Any] = [*sorted(set(rungs)), *([None] if unlimited else [])]
        self._spell, self._unlimited, self._is_growing = spell, unlimited, False
        super().__init__(options=self._labels(), index=len(self._rungs) - 1, description=label)
        self.amount = self._rungs[-1]

    def _labels(self) -> list[tuple[str, int]]:
        labels = (self._unlimited if rung is None else self._spell(rung) for rung in self._rungs)
        return [(label, at) for at, label in enumerate(labels)]

    @traitlets.observe("index")
    def _moved(self, _: Any) -> None:
        if not self._is_growing:
            self.amount = self._rungs[self.index]

    @traitlets.observe("amount")
    def _follow(self, _: Any) -> None:
        if self.amount not in self._rungs:
            below = sum(rung is not None and rung < self.amount for rung in self._rungs)
            self._rungs.insert(below, self.amount)
            self._is_growing = True
            self.options = self._labels()  # which moves the handle to the first rung
            self._is_growing = False
        self.index = self._rungs.index(self.amount)
