"""The options of a simulation, which its Feedback keeps so that its frames can be drawn again."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Self

import xarray as xr

from dx12lab._errors import InputError, check_choice
from dx12lab.feedback.bindings import MODELS
from dx12lab.io.loading import load
from dx12lab.model.sampler import Sampler
from dx12lab.model.scene import BUILT_IN, Scene

FULL_HD = (1920, 1080)
ANISOTROPIC_4X = Sampler(filter="anisotropic", max_anisotropy=4)


@dataclass(frozen=True)
class Settings:
    """What decides the LOD of a pixel."""

    viewport: tuple[int, int] = FULL_HD
    sampler: Sampler = ANISOTROPIC_4X
    model: str = "spec"

    def as_json(self, **others: object) -> str:
        settings = asdict(self)
        # JSON has no infinity, and no chain has a hundred mips.
        for clamp in ("min_lod", "max_lod"):
            settings["sampler"][clamp] = min(max(settings["sampler"][clamp], -100), 100)
        return json.dumps(settings | others)

    @classmethod
    def of(cls, feedback: xr.Dataset) -> Self:
        """Those that a Feedback was simulated with, or else the defaults."""
        stored = _parameters(feedback)
        try:
            width, height = map(int, stored["viewport"])
            check_choice("model", stored["model"], MODELS)
            return cls(
                (max(width, 1), max(height, 1)), Sampler(**stored["sampler"]), stored["model"]
            )
        except (KeyError, TypeError, ValueError, OverflowError):
            return cls()


def scene_of(feedback: xr.Dataset) -> Scene | None:
    """The built-in scene that a Feedback was simulated from, if it was."""
    name = feedback.attrs.get("scene")
    is_built_in = _parameters(feedback).get("built_in") is True and str(name) in BUILT_IN
    return Scene.builtin(str(name)) if is_built_in else None


def as_scene(scene: object) -> Scene:
    """A Scene, from itself, a built-in one's name, or a model's file."""
    if isinstance(scene, str) and scene in BUILT_IN:
        return Scene.builtin(scene)
    is_file = isinstance(scene, os.PathLike) or (isinstance(scene, str) and "." in scene)
    found = load(scene) if is_file else scene  # type: ignore[arg-type]
    if not isinstance(found, Scene):
        what = repr(found) if isinstance(found, str) else f"a {type(found).__name__}"
        raise InputError(
            f"A scene is needed here, not {what:.60}",
            source=str(scene) if is_file else "",
            remedy=f"Give a Scene, a glTF, GLB or OBJ file, or one of {', '.join(BUILT_IN)}.",
        )
    return found


def _parameters(feedback: xr.Dataset) -> dict:
    try:
        stored = json.loads(feedback.attrs.get("parameters", ""))
    except (TypeError, ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) else {}
