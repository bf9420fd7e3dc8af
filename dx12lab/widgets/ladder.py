"""A slider over a few round values, for options that span many orders of magnitude."""

from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets
import traitlets


class Ladder(ipywidgets.SelectionSlider):
    """Its `amount` is a number, or None at the top. One that is not a rung becomes one."""

    amount = traitlets.Int(None, allow_none=True)

    def __init__(
        self, label: str, rungs: Iterable[int], spell: Callable[[int], str], unlimited: str
    ) -> None:
        self._rungs, self._spell, self._unlimited = sorted(set(rungs)), spell, unlimited
        self._is_growing = False
        super().__init__(options=self._labels(), index=len(self._rungs), description=label)
        self.style.description_width = "initial"

    def _labels(self) -> list[tuple[str, int]]:
        return [*((self._spell(rung), rung) for rung in self._rungs), (self._unlimited, -1)]

    @traitlets.observe("index")
    def _moved(self, _: Any) -> None:
        if not self._is_growing:
            self.amount = [*self._rungs, None][self.index]

    @traitlets.observe("amount")
    def _follow(self, _: Any) -> None:
        if self.amount is not None and self.amount not in self._rungs:
            self._rungs, self._is_growing = sorted([*self._rungs, self.amount]), True
            self.options = self._labels()  # which moves the handle to the first rung
            self._is_growing = False
        self.index = [*self._rungs, None].index(self.amount)
