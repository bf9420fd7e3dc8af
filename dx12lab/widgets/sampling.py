"""The controls of a sampler and a camera, which the widgets about sampling share."""

from dataclasses import replace
from typing import Any

import traitlets

from dx12lab.model.sampler import FILTERS, MAX_ANISOTROPY, MAX_BIAS, MIN_BIAS, Sampler
from dx12lab.widgets.base import View

SAMPLER = ("filter", "max_anisotropy", "bias")


class SamplingView(View):
    """A widget with the traits `filter`, `max_anisotropy` and `bias`."""

    filter = traitlets.Unicode("trilinear")
    max_anisotropy = traitlets.Int(MAX_ANISOTROPY, min=1, max=MAX_ANISOTROPY)
    bias = traitlets.Float(0, min=MIN_BIAS, max=MAX_BIAS)

    def _take(self, sampler: Sampler) -> None:
        self._given_sampler = sampler
        self.filter, self.bias = sampler.filter, sampler.bias
        self.max_anisotropy = max(sampler.max_anisotropy, 1)

    def _sampler(self) -> Sampler:
        return replace(self._given_sampler, **{name: getattr(self, name) for name in SAMPLER})

    def _sampler_controls(self) -> list[Any]:
        filters = self._dropdown("filter", "Filter", list(dict.fromkeys([*FILTERS, self.filter])))
        anisotropy = self._ladder("max_anisotropy", "Anisotropy", (1, 2, 4, 8, 16), "{}×".format)
        unused = (self, "filter"), (anisotropy, "disabled"), lambda name: "anisotropic" not in name
        self._links.append(traitlets.dlink(*unused))
        biases = [step / 4 for step in range(-16, 17)]
        return [filters, anisotropy, self._ladder("bias", "Bias", biases, "{:g}".format)]

    def _angle(self, trait: str, label: str, least: int, most: int) -> Any:
        return self._ladder(trait, label, range(least, most + 1), "{:g}°".format)
