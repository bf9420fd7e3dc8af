"""What all of a scene's views ask of each texture at one resolution, gathered view by view."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dx12lab._errors import InputError
from dx12lab.feedback.settings import Settings
from dx12lab.model.feedback_schema import NOT_SAMPLED
from dx12lab.model.rows import Integers
from dx12lab.scene.camera import Cameras
from dx12lab.scene.mesh import Mesh
from dx12lab.scene.scene import Scene

RESOLUTIONS = {
    "720p": (1280, 720),
    "1080p": (1920, 1080),
    "1440p": (2560, 1440),
    "2160p": (3840, 2160),
    "4k": (3840, 2160),
    "8k": (7680, 4320),
}
_MOST_PIXELS_OF_MANY_VIEWS = 960 * 540


class Survey:
    """Its arrays are by texture. It keeps the worst view of each, so it does not grow with views.

    With `is_sparse`, only one pixel of each small square is drawn, and stands for them all.
    """

    def __init__(self, geometry: Any, settings: Settings, *, is_sparse: bool) -> None:
        from dx12lab.feedback.pixel_counts import PixelCounter  # which loads numba

        self.counter, self.viewport = PixelCounter(geometry, settings), settings.viewport
        self._settings = settings
        spare = math.prod(self.viewport) / _MOST_PIXELS_OF_MANY_VIEWS
        self.step = math.ceil(math.sqrt(spare)) if is_sparse else 1
        self.pixels: Any = 0  # by mip, in all views
        self.min_mip: Any = np.uint8(NOT_SAMPLED)
        self.finer = _Worst()  # by mip: pixels that want it, or a finer one
        self.magnified = _Worst()  # by n: pixels that want a texture 2 ** (n + 1) times as wide

    def look(self, cameras: Cameras, on_view: Callable[[], Any], masks: Any = None) -> None:
        """Close-ups magnify nearly any texture, so they do not make one too small.

        `masks` is a Geometry of `unseen_masks` to look at instead. Nor are those too small.
        """
        from dx12lab.feedback.pixel_counts import PixelCounter  # which loads numba

        counter = PixelCounter(masks, self._settings) if masks else self.counter
        width, height = (-(-side // self.step) for side in self.viewport)
        is_exempt = cameras.close_ups | bool(masks)
        for number, camera in enumerate(cameras.views):
            counts = counter.view(camera, (width, height))
            pixels, magnified = (each * self.step**2 for each in (counts.pixels, counts.magnified))
            self.pixels = self.pixels + pixels
            self.min_mip = np.minimum(self.min_mip, counts.min_mip)
            self.finer.add(number, pixels.cumsum(1))
            self.magnified.add(number, magnified[:, :0:-1].cumsum(1)[:, ::-1] * ~is_exempt[number])
            on_view()

    def needed_mips(self, ignored: int) -> Integers:
        """The coarsest that leaves no view with more than `ignored` pixels that want a finer one.

        A texture that never covers more than that gets the finest that any pixel wants.
        """
        counted, seen = self.finer.pixels > ignored, self.finer.pixels > 0
        return np.select([counted.any(1), seen.any(1)], [counted.argmax(1), seen.argmax(1)], -1)


def unseen_masks(scene: Scene, survey: Survey) -> Scene | None:
    """A scene that samples only the alpha masks that left no pixel, all over their surfaces.

    One that cuts everything away is still read, and without it the surface would show.
    """
    unseen = set(np.flatnonzero(survey.pixels.sum(1) == 0).tolist())

    def changed(mesh: Mesh) -> Mesh:
        if mesh.alpha_test and mesh.alpha_test.use.texture in unseen:
            return replace(mesh, uses=(mesh.alpha_test.use,), alpha_test=None, see_through=True)
        return replace(mesh, uses=())

    meshes = tuple(map(changed, scene.meshes))
    return replace(scene, meshes=meshes) if any(mesh.uses for mesh in meshes) else None


class _Worst:
    """The highest count of pixels in any one view, and the first view that has it."""

    def __init__(self) -> None:
        self.pixels: Any = 0
        self.camera: Any = -1

    def add(self, camera: int, pixels: Integers) -> None:
        self.camera = np.where(pixels > self.pixels, camera, self.camera)
        self.pixels = np.maximum(self.pixels, pixels)

    def of(self, columns: Integers) -> Integers:
        """(2, texture): the count and the view, in one column for each texture."""
        return np.stack([self.pixels, self.camera])[:, np.arange(len(columns)), columns]


def resolutions_of(viewport: Any) -> dict[str, tuple[int, int]]:
    """Sizes by their labels, smallest first, from one viewport or several."""
    from dx12lab.feedback.raster import checked_viewport  # which loads numba

    is_several = isinstance(viewport, list | tuple) and all(
        isinstance(each, str | list | tuple) for each in viewport
    )
    given = viewport if is_several and viewport else [viewport]
    sizes = {checked_viewport(_size_of(each) if isinstance(each, str) else each) for each in given}
    return {f"{w}x{h}": (w, h) for w, h in sorted(sizes, key=lambda size: (math.prod(size), size))}


def _size_of(text: str) -> tuple[int, int]:
    if sides := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*", text):
        return int(sides[1]), int(sides[2])
    if (name := text.strip().lower()) not in RESOLUTIONS:
        raise InputError(
            f"{text!r:.60} is not a resolution",
            remedy=f"Give a size such as 3440x1440, or one of {', '.join(RESOLUTIONS)}.",
        )
    return RESOLUTIONS[name]
