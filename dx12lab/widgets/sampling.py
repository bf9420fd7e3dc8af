"""The controls of a sampler and a camera, which the widgets about sampling share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ipywidgets
import traitlets

from dx12lab.model.sampler import FILTERS, MAX_ANISOTROPY, MAX_BIAS, MIN_BIAS, Sampler
from dx12lab.widgets.base import View

_SHORT = "250px"


class SamplingView(View):
    """A widget with the traits `filter`, `anisotropy` and `bias`."""

    filter = traitlets.Unicode("trilinear")
    anisotropy = traitlets.Int(MAX_ANISOTROPY, min=1, max=MAX_ANISOTROPY)
    bias = traitlets.Float(0, min=MIN_BIAS, max=MAX_BIAS)

    def _take(self, sampler: Sampler) -> None:
        self._given_sampler = sampler
        self.filter, self.bias = sampler.filter, sampler.bias
        self.anisotropy = max(sampler.max_anisotropy, 1)

    def _sampler(self) -> Sampler:
        given = self._given_sampler
        return replace(given, filter=self.filter, max_anisotropy=self.anisotropy, bias=self.bias)

    def _sampler_controls(self) -> list[Any]:
        filters = self._dropdown("filter", "Filter", list(dict.fromkeys([*FILTERS, self.filter])))
        anisotropy = self._stepper("anisotropy", "Anisotropy", (1, 2, 4, 8, 16), "{}×".format)
        unused = (self, "filter"), (anisotropy, "disabled"), lambda name: "anisotropic" not in name
        self._links.append(traitlets.dlink(*unused))
        biases = [step / 4 for step in range(-16, 17)]
        return [filters, anisotropy, self._stepper("bias", "Bias", biases, "{:g}".format)]

    def _angle(self, trait: str, label: str, least: int, most: int) -> Any:
        return self._stepper(trait, label, range(least, most + 1), "{:g}°".format)

    def _stepper(
        self, trait: str, label: str, values: Sequence[float], spell: Callable[[Any], str]
    ) -> Any:
        """A slider over these values, and any other that the trait is given from Python.

        A slider of numbers would round or clamp such a value, and so change the trait.
        """

        def options(value: float) -> list[tuple[str, float]]:
            return [(spell(each), each) for each in sorted({*values, value})]

        slider = ipywidgets.SelectionSlider(
            options=options(getattr(self, trait)), description=label
        )
        slider.add_class(f"dx12lab-{trait}")
        slider.layout.width, slider.style.description_width = _SHORT, "initial"

        def to_slider(value: float) -> float:
            if all(value != each for _, each in slider.options):
                slider.options = options(value)
            return value

        self._links.append(
            traitlets.link((self, trait), (slider, "value"), (to_slider, lambda v: v))
        )
        return slider
