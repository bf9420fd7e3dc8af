"""A texture, a sampler and a model of the hardware, as one record for kernels."""

from collections.abc import Iterable

import numpy as np

from dx12lab._errors import check_choice
from dx12lab.model.rows import Records
from dx12lab.model.sampler import Sampler, address_modes, checked_sampler, filter_bits
from dx12lab.model.texture import Texture

MODELS = ("spec", "nvidia", "conservative", "simple")
SPEC, NVIDIA, CONSERVATIVE, SIMPLE = range(len(MODELS))

_INTEGERS = ("texture", "mips", "filter", "address_u", "address_v", "model")
_REALS = ("width", "height", "anisotropy", "bias", "stretch", "min_lod", "max_lod")
BINDING = np.dtype([(n, np.int64) for n in _INTEGERS] + [(n, np.float64) for n in _REALS])


def bind(uses: Iterable[tuple[int, Texture, Sampler]], model: str) -> Records:
    """A record for each texture, given with its number and the sampler that reads it."""
    check_choice("model", model, MODELS)
    return np.array([_record(*use, MODELS.index(model)) for use in uses], BINDING)


def _record(number: int, texture: Texture, sampler: Sampler, model: int) -> tuple[float, ...]:
    sampler = checked_sampler(sampler)
    return (
        *(number, texture.mips, filter_bits(sampler), *address_modes(sampler), model),
        *(texture.width, texture.height, sampler.anisotropy, sampler.bias, 2.0**sampler.bias),
        *(sampler.min_lod, sampler.max_lod),
    )
