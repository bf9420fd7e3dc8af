"""Whether a scene is a level, in what unit, and its cameras if it is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dx12lab._progress import progress_bar
from dx12lab._units import counted
from dx12lab.model.arguments import Reals
from dx12lab.scene.camera import Camera, Cameras
from dx12lab.scene.mesh import Mesh
from dx12lab.scene.standing.floors import Places, standing_places
from dx12lab.scene.standing.level import UP, Level, Points
from dx12lab.scene.standing.person import EYE_HEIGHT, floor_under, surroundings
from dx12lab.scene.standing.views import close_ups, looks_round

_FOV = 60.0
_POINTS_PER_MATERIAL = 400
_INCHES = 1 / 0.0254
_UNITS = {1: "a metre", _INCHES: "an inch", 100: "a centimetre", 1000: "a millimetre"}


def standing_cameras(
    meshes: Sequence[Mesh], up: str, eye_height: float | None = None, *, only_level: bool = False
) -> Cameras | None:
    """None if there is nowhere to stand, or with `only_level` if the meshes are an object."""
    meshes = [part for mesh in meshes if mesh.triangle_count for part in _by_uv_set(mesh)]
    if not any(mesh.uses for mesh in meshes):
        return None
    random = np.random.RandomState(0)  # NumPy promises this stream for ever
    with progress_bar("Placing cameras", 3, "step") as bar:
        level = Level(meshes, up)
        points = level.points(_POINTS_PER_MATERIAL, random)
        level.metre = eye_height / EYE_HEIGHT if eye_height else _guessed_metre(level, points)
        points = points._replace(position=points.position / level.metre)
        bar.update(1)
        places = standing_places(level, points.position)
        if not len(places.feet) or (only_level and _is_object(level, places)):
            return None
        bar.update(1)
        general, close = (
            looks_round(level, places, random),
            close_ups(level, places, points, random),
        )
    eyes, targets = (
        level.to_scene(np.concatenate(each)) for each in zip(general, close, strict=True)
    )
    if not len(eyes):
        return None
    views = tuple(Camera(eye, target, up, _FOV) for eye, target in zip(eyes, targets, strict=True))
    stands = counted(len(np.unique(eyes, axis=0)), "standing place")
    phrase = f"{counted(len(views), 'automatic view')} from {stands}"
    scale = f"eyes {eye_height:g} units high" if eye_height else f"a unit as {_UNITS[level.metre]}"
    phrase += f" (taking {up} as up, and {scale})"
    return Cameras(views, phrase, is_automatic=True, close_up_count=len(close[0]))


def _by_uv_set(mesh: Mesh) -> Iterator[Mesh]:
    """A lightmap's texels are largest in other places than those of the colour under it."""
    for uv_set in dict.fromkeys(use.uv_set for use in mesh.uses) or [0]:
        yield replace(mesh, uses=tuple(use for use in mesh.uses if use.uv_set == uv_set))


def _guessed_metre(level: Level, points: Points) -> float:
    """1, unless walls stand too high above flat floors. Too high a guess does the more harm."""
    normals, sizes = level.normals(points), level.sizes(points)
    is_solid = ~level.is_sky[level.mesh(points)]
    walls = (abs(normals[:, 2]) < 0.05) & is_solid
    beside = (points.position + normals * (1e-3 * sizes[:, None]))[walls]
    hits, _ = floor_under(level, beside)
    is_on_flat = abs(level.normals(hits)[:, 2]) > 0.999
    if is_on_flat.sum() <= 0.15 * len(beside):  # terrain, of which only the size says anything
        return 100 if is_solid.any() and np.quantile(sizes[is_solid], 0.25) > 70_000 else 1
    heights, sizes = hits.distance[is_on_flat], sizes[walls][is_on_flat]
    # The largest may be a sky that meets the ground, which nothing else comes near in height.
    others = heights[sizes < 0.5 * sizes.max()]
    if len(others) and others.max() < min(30, 0.1 * heights.max()):
        return 1
    rooms = heights + level.cast(beside[is_on_flat], UP).distance
    rooms = rooms[np.isfinite(rooms)]
    if 2 * len(rooms) <= len(heights):  # outdoors, walls of 100 units may be towers
        return 100 if np.quantile(heights, 0.75) > 250 else 1
    if np.quantile(heights, 0.75) <= 55:
        return 1
    low, usual = np.quantile(rooms, (0.25, 0.75))
    return _INCHES if usual < 210 else 1000 if 2100 < low < 4500 else 100


def _is_object(level: Level, places: Places) -> bool:
    """A prop on a bare floor, or something that one could only stand on top of or inside."""
    size, whole = np.ptp(level.box(textured=True), axis=0), np.ptp(level.box(), axis=0)
    if whole[2] < 0.1 and whole.max() < 20:  # a card that lies flat
        return True
    some = places.where(np.linspace(0, len(places.feet) - 1, 64).astype(int))
    hits, _ = floor_under(level, some.eyes)
    is_flat = abs(level.normals(hits)[:, 2]) > 0.999
    is_in_shell = surroundings(level, some.eyes).backs > 0.45
    # A two-sided crate is hollow too, but a room is wider than it is high, or has things in it.
    is_squat = size[:2].min() > 1.3 * size[2] or (len(level.meshes) > 1 and size[2] < 12)
    is_indoors = some.is_covered & is_flat & (is_squat | ~is_in_shell)
    if is_indoors.mean() > 0.15:
        return False
    is_ground = ~some.is_covered & ~(is_in_shell & np.isfinite(some.head_room))
    is_ground &= _thickness(level, some.feet) < 0.15 * size[:2].min() + 0.5
    return bool(size[:2].max() < (8 if some.is_bare.mean() > 0.5 else 5) or is_ground.mean() < 0.5)


def _thickness(level: Level, feet: Reals) -> Reals:
    """From each point down to the lowest surface under it."""
    bottom = level.box()[0, 2] - 1
    lowest = bottom + level.cast(feet * (1, 1, 0) + bottom * UP, UP).distance
    return feet[:, 2] - lowest
