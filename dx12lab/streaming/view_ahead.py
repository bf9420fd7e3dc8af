"""The policy "camera": the feedback of a small picture from where the camera is heading."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._progress import progress_bar
from dx12lab.feedback.settings import Settings, WriteMask, stored_options
from dx12lab.feedback.simulate import as_scene, scene_of, scene_regions
from dx12lab.model.feedback_schema import region_counts, region_starts, regions_of, textures_of
from dx12lab.model.frames import FrameStore
from dx12lab.model.sampler import MIN_BIAS
from dx12lab.scene.camera import Camera, unit
from dx12lab.scene.scene import Scene

_HEIGHT = 180  # of the picture, in pixels
# Margins for a wrong guess: the picture is this much wider, and asks for this much of a mip more.
_WIDER, _SHARPER = 1.1, 0.15
_CUT = 4  # a step this many times the last is a jump, which says nothing of the next

# Drawing takes far longer than streaming, and no pool or bandwidth changes what is drawn.
_drawn: WeakKeyDictionary[Scene, dict[Any, xr.Variable]] = WeakKeyDictionary()
_drawing = threading.Lock()
_MOST_KEPT = 4


def scene_behind(feedback: xr.Dataset, scene: Any) -> Scene | None:
    """The scene that was given, checked against the feedback; else its built-in one, if any."""
    scene = scene_of(feedback) if scene is None else as_scene(scene)
    if scene is None:
        return None
    if (cameras := stored_options(feedback).get("cameras")) not in (None, scene.cameras.phrase):
        raise InputError(
            f"This feedback was seen from {cameras}, but the scene has {scene.cameras.phrase}",
            remedy="Give the scene that it was simulated from, as dx12lab.with_cameras makes it.",
        )
    sizes = {id_: each.mip_size(0) for id_, each in enumerate(scene.textures)}
    found = [sizes.get(id_) for id_ in feedback["texture"].values.tolist()]
    frames = feedback["frame"].values
    has_frames = frames[0] >= 0 and frames[-1] < scene.frames
    if not has_frames or found != [each.mip_size(0) for each in textures_of(feedback)]:
        raise InputError(
            "The scene does not have the textures and frames of this feedback",
            remedy="Give the scene that it was simulated from, or none.",
        )
    return scene


def extrapolated(past: Sequence[Camera], frames: int) -> Camera:
    """The last of these cameras, after it has moved and turned as it does now for more frames."""
    camera = past[-1]
    steps = np.diff([[each.position, each.axes()[2]] for each in past[-3:]], axis=0)
    if len(steps) < 2:
        return camera
    lengths = np.linalg.norm(steps, axis=-1)
    move, turn = steps[1] * (lengths[1] <= _CUT * lengths[0])[:, None]
    forward, position = camera.axes()[2], camera.position + frames * move
    angle = frames * 2 * math.asin(min(np.linalg.norm(turn) / 2, 1))
    forward = forward * math.cos(angle) + unit(turn - forward * (turn @ forward)) * math.sin(angle)
    return replace(camera, position=position, target=position + forward)


def maps_ahead(scene: Scene, feedback: xr.Dataset, latency: int) -> xr.Variable:
    """For each frame from its first to its last, the `min_mip` of the view that is expected."""
    first, last = feedback["frame"].values[[0, -1]].tolist()
    layout = feedback["texture"].values.tolist(), regions_of(feedback), region_starts(feedback)
    options = feedback.attrs.get("parameters"), first, last, latency, feedback.sizes["region"]
    key = *options, *map(tuple, layout)
    with _drawing:
        kept = _drawn.setdefault(scene, {})
        if key not in kept:
            kept[key] = _draw(scene, feedback, range(first, last + 1), latency + 1)
        if len(kept) > _MOST_KEPT:
            del kept[next(iter(kept))]
        return kept[key]


def _draw(scene: Scene, feedback: xr.Dataset, frames: range, lead: int) -> xr.Variable:
    from dx12lab.feedback.geometry import Geometry, Simulator  # which loads numba

    ids, regions = feedback["texture"].values.tolist(), scene_regions(scene, None)
    for id_, region in zip(ids, regions_of(feedback), strict=True):
        regions[id_] = region
    counts = region_counts(scene.textures, regions)
    starts = np.cumsum(counts) - counts
    drawn, placed = (
        np.concatenate([first + np.arange(n) for first, n in zip(each, counts[ids], strict=True)])
        for each in (starts[ids], region_starts(feedback))
    )
    style = stored_options(feedback).get("style", "texels")
    simulator = Simulator(Geometry(scene), regions, _small(Settings.of(feedback)), style)
    maps, views = FrameStore((len(frames), feedback.sizes["region"])), scene.cameras.views
    with progress_bar("Looking ahead of the camera", len(frames), "frame") as progress:
        for frame in frames:
            camera = extrapolated(views[max(frame - 2, 0) : frame + 1], lead)
            fov = 2 * math.degrees(math.atan(_WIDER * math.tan(math.radians(camera.fov) / 2)))
            cells = np.zeros(feedback.sizes["region"], np.uint8)
            cells[placed] = simulator.frame(replace(camera, fov=fov), WriteMask(1, 0))[0][drawn]
            maps.extend([cells])
            progress.update(1)
    return maps.variable()


def _small(settings: Settings) -> Settings:
    """Fewer pixels, with the bias that makes them ask for the mips of the full frame."""
    width, height = settings.viewport
    scale = min(_HEIGHT / height, 1)
    bias = max(settings.sampler.bias + math.log2(scale / _WIDER) - _SHARPER, MIN_BIAS)
    viewport = max(round(width * scale), 1), round(height * scale)
    return replace(settings, viewport=viewport, sampler=replace(settings.sampler, bias=bias))
