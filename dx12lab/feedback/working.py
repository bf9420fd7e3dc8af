"""A sample's LOD, worked out in words and numbers."""

import math

import numpy as np

from dx12lab._units import counted
from dx12lab.feedback.probe import Probe
from dx12lab.model.sampler import MIP_LINEAR, Sampler, filter_bits

_MAJOR = {
    "spec": "the ellipse's longer axis",
    "simple": "max(|ddx|, |ddy|)",
    "nvidia": "the longest of ddx, ddy and their diagonals, estimated",
}


def verdict(sample: Probe) -> str:
    texels = counted(sum(len(read.texels) for read in sample.reads), "texel")
    mips = " and ".join(str(read.mip) for read in sample.reads)
    long, short = np.linalg.svd(sample.gradients, compute_uv=False)
    return (
        f"The pixel covers {long:.3g} by {short:.3g} texels of mip 0. At LOD {sample.lod:.2f} it "
        f"reads {texels} of {'mips' if len(sample.reads) > 1 else 'mip'} {mips} in "
        f"{counted(len(sample.taps), 'tap')}, and feedback records mip {sample.reads[0].mip}."
    )


def working(sample: Probe, sampler: Sampler, model: str) -> list[tuple[str, str, str]]:
    """Each step's name, its formula, and the formula with this sample's numbers."""
    (ddx, ddy), (major, minor, _, _) = sample.gradients, sample.ellipse
    steps = [
        (
            "ddx, ddy",
            "the change in uv over one pixel × the texture's size",
            f"{_pair(ddx)}, {_pair(ddy)} texels",
        ),
        ("major", _MAJOR[model], f"{major:.2f} texels"),
    ]
    used = "major"
    if sampler.anisotropy > 1:
        used, area = "minor", abs(np.linalg.det(sample.gradients))
        numbers = f"max({area:.2f} / {major:.2f}, {major:.2f} / {sampler.anisotropy})"
        ratio = f"{major:.2f} / {max(minor, 1):.2f} = {sample.ratio:.2f}"
        steps += [
            (
                "minor",
                "max(|ddx × ddy| / major, major / anisotropy)",
                f"{numbers} = {minor:.2f} texels",
            ),
            (
                "ratio",
                "major / max(minor, 1), at least 1",
                f"{ratio}: {counted(len(sample.taps), 'tap')}",
            ),
        ]
    sum_ = f"{math.log2(minor):.2f} {'−' if sampler.bias < 0 else '+'} {abs(sampler.bias):.2f}"
    limited = f", limited to {sample.lod:g}" * (abs(sample.biased_lod - sample.lod) > 0.01)
    if not limited and f"{sample.lod:.2f}" != f"{sample.biased_lod:.2f}":
        limited = f", or {sample.lod:.2f} in steps of 1/256"
    steps.append(("LOD", f"log2({used}) + bias", f"{sum_} = {sample.biased_lod:.2f}{limited}"))
    rule = (
        "floor(LOD) and the next, by the fraction"
        if filter_bits(sampler) & MIP_LINEAR
        else "the nearest"
    )
    return [
        *steps,
        ("mips", rule, " + ".join(f"{r.weight:.0%} of mip {r.mip}" for r in sample.reads)),
    ]


def _pair(vector: np.ndarray) -> str:
    return f"({vector[0]:z.2f}, {vector[1]:z.2f})"
