"""Which of a level's places to stand in, and where to look from them."""

import numpy as np

from dx12lab.model.arguments import Reals
from dx12lab.model.rows import Integers
from dx12lab.scene.camera import unit
from dx12lab.scene.standing.floors import SPACING, Places
from dx12lab.scene.standing.level import UP, Level, Points
from dx12lab.scene.standing.person import (
    CLEARANCE,
    EYE_HEIGHT,
    HEAD_ROOM,
    STEP,
    floor_under,
    ring,
    sphere,
    surroundings,
)

_SPREAD = 24  # places that look all round
_LOOKOUTS, _LOOKS = 400, 160  # places that search for materials, and the rays of each
_DISTANCES = (0.6, 0.9, 1.4, 2.5, 5, 12)  # from a surface, at which to look for a place
_SHORTLIST = 48
_CLOSE_UPS, _MOST_EACH = 160, 4  # in all, unless there are more materials; and of one
_APART = 1.5  # between the close-ups of a material
_CORNER = (0.95, 0.52)  # just inside that of a 16:9 view, as tangents

Views = tuple[Reals, Reals]  # eyes and targets


def looks_round(level: Level, places: Places, random: np.random.RandomState) -> Views:
    """Four ways from places that are evenly spread: what a walker mostly sees."""
    if (is_dressed := places.is_covered | ~places.is_bare).any():
        places = places.where(is_dressed)
    places = places.where(_some(places, 20 * _SPREAD, random))
    places = places.where(surroundings(level, places.eyes).is_clear)
    # Spread over the grid, which is finest where the level has most to see.
    eyes, spots = (
        places.eyes,
        np.column_stack([*places.cells, places.feet[:, 2] / SPACING]) * SPACING,
    )
    if not len(eyes):
        return eyes, eyes
    chosen, gaps = [0], np.full(len(eyes), np.inf)
    while len(chosen) < _SPREAD:
        gaps = np.minimum(gaps, np.linalg.norm(spots - spots[chosen[-1]], axis=1))
        if gaps.max() < _APART:
            break
        # Not the farthest of all, which is always in a corner.
        chosen.append(int(np.argsort(gaps, kind="stable")[-1 - (gaps >= _APART).sum() // 8]))
    turns = ring(12).reshape(4, 3, 3)[:, np.arange(len(chosen)) % 3].swapaxes(0, 1)
    eyes = eyes[chosen].repeat(4, 0)
    return eyes, eyes + 4 * turns.reshape(-1, 3) - 0.4 * UP


def close_ups(level: Level, places: Places, points: Points, random: np.random.RandomState) -> Views:
    """For each material that can be seen, the views in which its texels are largest."""
    pairs = _from_surfaces(level, places, points, random), _from_lookouts(level, places, random)
    eyes = np.concatenate([eyes for eyes, _ in pairs])
    points = Points(*map(np.concatenate, zip(*(seen for _, seen in pairs), strict=True)))
    coarseness = _coarseness(level, eyes, points)
    best = _best(points.material, coarseness, 8 * _SHORTLIST)
    # The nearest places may all be too cramped to use, as behind the glass of a showcase.
    distinct, which = np.unique(eyes[best], axis=0, return_inverse=True)
    coarseness[best[~surroundings(level, distinct).is_clear[which.ravel()]]] = np.inf
    best = _best(points.material, coarseness, _SHORTLIST)
    best = _indoors_first(places, eyes, points, best)
    eyes, points = _approached(level, eyes[best], _taken(points, best))
    coarseness = _coarseness(level, eyes, points)
    coarseness[~surroundings(level, eyes).is_clear] = np.inf
    stretch = 1 + _corner(unit(points.position - eyes)[:, 2]) ** 2 + _CORNER[1] ** 2
    aside, chosen = _best(points.material, coarseness / stretch, 1), []
    for _ in range(np.clip(_CLOSE_UPS // level.material_count, 1, _MOST_EACH)):
        best = _best(points.material, coarseness, 1)
        chosen.append(best)
        taken = np.full((level.material_count, 3), np.inf)
        taken[points.material[best]] = eyes[best]
        coarseness[np.linalg.norm(eyes - taken[points.material], axis=1) < _APART] = np.inf
    best = np.concatenate(chosen)
    glances = _glances(eyes[aside], points.position[aside])
    return eyes[np.append(best, aside)], np.concatenate([points.position[best], glances])


def _glances(eyes: Reals, points: Reals) -> Reals:
    """Targets that put each point in a corner of the view.

    Perspective stretches things there, so that they need up to a mip more than in the middle.
    """
    offsets = points - eyes
    distances, rise = np.linalg.norm(offsets, axis=1), unit(offsets)[:, 2]
    x, y, slant = _corner(rise), np.copysign(_CORNER[1], rise), np.hypot(1, _CORNER[1])
    pitch = np.arcsin(np.clip(rise * np.hypot(x, slant) / slant, -1, 1)) - np.arctan(y)
    aside = np.arctan2(x, np.cos(pitch) - y * np.sin(pitch))
    flat = np.cos(pitch) * np.exp(1j * (np.arctan2(offsets[:, 1], offsets[:, 0]) + aside))
    return eyes + np.column_stack([flat.real, flat.imag, np.sin(pitch)]) * distances[:, None]


def _corner(rise: Reals) -> Reals:
    """Without rolling, a camera cannot put what is nearly overhead far to one side."""
    level = np.sqrt(np.maximum(1 - rise**2, 0))
    return np.minimum(_CORNER[0], np.hypot(1, _CORNER[1]) * level / np.maximum(abs(rise), 1e-9))


def _some(places: Places, count: int, random: np.random.RandomState) -> Integers:
    """If a level has an inside, half are there, however wide the ground outside."""
    sides = np.flatnonzero(places.is_covered), np.flatnonzero(~places.is_covered)
    if not 50 <= len(sides[0]) < len(sides[1]):
        return random.permutation(len(places.feet))[:count]
    return np.concatenate([random.permutation(side)[: count // 2] for side in sides])


def _indoors_first(places: Places, eyes: Reals, points: Points, pairs: Integers) -> Integers:
    """A bare floor round a building is used only for what is not seen as well from inside."""
    own = places.where(places.nearest(eyes[pairs] - EYE_HEIGHT * UP))
    is_outside, materials = own.is_bare & ~own.is_covered, points.material[pairs]
    return pairs[~(is_outside & np.isin(materials, materials[~is_outside]))]


def _taken(points: Points, which: Integers) -> Points:
    return Points._make(each[which] for each in points)


def _from_surfaces(
    level: Level, places: Places, points: Points, random: np.random.RandomState
) -> tuple[Reals, Points]:
    """Pairs of a point and a place in front of it. They find what is small."""
    points = _taken(points, np.arange(len(points.position)).repeat(len(_DISTANCES)))
    count = len(points.position)
    sides = np.where(level.two_sided[level.mesh(points)], random.choice((-1, 1), count), 1)
    ways = unit(level.normals(points) * sides[:, None] + 0.4 * random.standard_normal((count, 3)))
    wished = points.position + ways * np.resize(_DISTANCES, count)[:, None] * (1, 1, 0.2)
    # Some look for the floor just below the point, and some for the one below that.
    found = places.nearest(wished - np.outer(random.uniform(0.5, 3, count), UP))
    return places.eyes[found[found >= 0]], _taken(points, np.flatnonzero(found >= 0))


def _from_lookouts(
    level: Level, places: Places, random: np.random.RandomState
) -> tuple[Reals, Points]:
    """Pairs of a place and a point that it sees. They find what is far, or mostly hidden."""
    eyes = places.eyes[_some(places, _LOOKOUTS, random)].repeat(_LOOKS, 0)
    ways = unit(np.resize(sphere(_LOOKS), eyes.shape) + 0.15 * random.standard_normal(eyes.shape))
    hits = level.cast(eyes, ways, through=level.see_through, cull=True)
    material = level.material(hits)
    seen = material >= 0
    position = eyes[seen] + ways[seen] * hits.distance[seen, None]
    return eyes[seen], Points(position, hits.instance[seen], hits.triangle[seen], material[seen])


def _coarseness(level: Level, eyes: Reals, points: Points) -> Reals:
    """How much of its texture a pixel at each point covers; infinite if it cannot be seen."""
    offsets = eyes - points.position
    distances = np.linalg.norm(offsets, axis=1)
    facing = (level.normals(points) * unit(offsets)).sum(1)
    facing = np.where(level.two_sided[level.mesh(points)], abs(facing), facing)
    density = level.uv_per_metre(points)
    # A triangle with one uv for all its corners reads one texel, so any other is a better guide.
    coarseness = np.where(density > 0, density, 1e9) * distances / np.maximum(facing, 1e-9)
    tried = np.flatnonzero((facing > 0.02) & (distances > 0.1))
    sight = eyes[tried], -offsets[tried], 1 - 1e-3 / distances[tried]
    first = level.cast(*sight, through=level.see_through)
    penalty = np.full(len(eyes), np.inf)
    penalty[tried[first.instance < 0]] = 1
    # One may see through leaves or the back of a one-sided wall, but a clear view is best.
    blocked = np.flatnonzero(first.instance >= 0)
    through = level.see_through | level.cut_out
    behind = level.cast(*(each[blocked] for each in sight), through=through, cull=True)
    penalty[tried[blocked[behind.instance < 0]]] = 2
    return np.maximum(coarseness, 1e-30) * penalty


def _best(materials: Integers, coarseness: Reals, count: int) -> Integers:
    """Up to `count` of each material."""
    order = np.lexsort((coarseness, materials))
    rank = np.arange(len(order)) - np.searchsorted(materials[order], materials[order])
    return order[(rank < count) & np.isfinite(coarseness[order])]


def _approached(level: Level, eyes: Reals, points: Points) -> tuple[Reals, Points]:
    """The same pairs, and more from a few steps nearer, since the grid of places may be coarse."""
    normals = level.normals(points)
    normals *= np.sign((normals * (eyes - points.position)).sum(1))[:, None]
    goals = points.position + normals * (CLEARANCE + 0.05)
    all_eyes, pairs = [eyes], [np.arange(len(eyes))]
    for share in (0.5, 0.5, 1):
        stride = (goals[pairs[-1]] - all_eyes[-1]) * (share, share, 0)
        # Glass or a counter may be in the way, and one steps up to that.
        lengths = np.maximum(np.linalg.norm(stride, axis=1), 1e-9)
        for height, gap in ((0, CLEARANCE + 0.02), (EYE_HEIGHT / 2, 0.1)):
            free = level.cast(all_eyes[-1] - height * UP, unit(stride)).distance
            lengths = np.clip(free - gap, 0, lengths)
        moved = all_eyes[-1] + unit(stride) * lengths[:, None]
        floor, is_flat = floor_under(level, moved)
        rise = np.where(is_flat, EYE_HEIGHT - floor.distance, 0)
        is_free = is_flat & (abs(rise) <= STEP)
        moved += np.outer(rise, UP)
        is_free &= level.cast(moved, UP, HEAD_ROOM - EYE_HEIGHT).instance < 0
        all_eyes.append(moved[is_free])
        pairs.append(pairs[-1][is_free])
    return np.concatenate(all_eyes), _taken(points, np.concatenate(pairs))
