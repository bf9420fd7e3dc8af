"""The floors of a level: a grid of places, joined where one can walk, less roofs and voids."""

from typing import NamedTuple

import numpy as np

from dx12lab.model.arguments import Reals
from dx12lab.model.rows import Integers, Mask
from dx12lab.scene.standing.level import UP, Level
from dx12lab.scene.standing.person import (
    CLEARANCE,
    EYE_HEIGHT,
    HEAD_ROOM,
    STEP,
    floor_under,
    surroundings,
)

SPACING = 0.4  # of the grid, at its finest
_MARGIN = 3.0  # round what has textures
_MOST_LAYERS = 200
_HIGHEST_CEILING = 40.0  # anything higher is sky
_WAIST = 0.8
_SMALLEST_LAND = 500.0  # square metres
_PROBES_PER_AREA = 16
_NEIGHBOURS = ((1, 0), (0, 1), (-1, 0), (0, -1))


class Places(NamedTuple):
    """Points on floors where the lines of a grid cross, by column and then from the lowest."""

    lines: tuple[Reals, Reals]
    column: Integers
    feet: Reals
    head_room: Reals
    is_bare: Mask  # its floor has no texture

    def where(self, kept: Mask | Integers) -> "Places":
        lines, column, feet, head_room, is_bare = self
        return Places(lines, column[kept], feet[kept], head_room[kept], is_bare[kept])

    @property
    def eyes(self) -> Reals:
        return self.feet + EYE_HEIGHT * UP

    @property
    def is_covered(self) -> Mask:
        return self.head_room < _HIGHEST_CEILING

    @property
    def cells(self) -> tuple[Integers, Integers]:
        return np.divmod(self.column, len(self.lines[1]))

    @property
    def areas(self) -> Reals:
        (x, y), (across, along) = self.cells, map(np.gradient, self.lines)
        return across[x] * along[y]

    def nearest(self, points: Reals) -> Integers:
        """The place in each point's column whose height is nearest to its own, or -1."""
        x, y = (
            np.searchsorted((lines[1:] + lines[:-1]) / 2, values)
            for lines, values in zip(self.lines, points.T, strict=False)
        )
        column, heights = x * len(self.lines[1]) + y, self.feet[:, 2]
        # Complex numbers sort by their real part first.
        above = np.searchsorted(self.column + 1j * heights, column + 1j * points[:, 2])
        pair = np.clip([above - 1, above], 0, len(heights) - 1)
        gaps = np.where(self.column[pair] == column, abs(heights[pair] - points[:, 2]), np.inf)
        return np.where(np.isfinite(gaps.min(0)), np.choose(gaps.argmin(0), pair), -1)


class _Sides(NamedTuple):
    """(neighbour, place)."""

    link: Integers  # the place that a step leads to, or -1
    is_wall: Mask
    is_drop: Mask
    is_tight: Mask


def standing_places(level: Level, detail: Reals) -> Places:
    """Those that a walker could use. The grid is finest near the points of `detail`."""
    places = _grid(level, detail)
    if not len(places.feet):
        return places
    sides = _sides(level, places)
    is_roomy = np.asarray(~sides.is_tight.any(0))
    return places.where(is_roomy & _is_walked(level, places, sides, is_roomy))


def _grid(level: Level, detail: Reals) -> Places:
    triangles = sum(mesh.triangle_count for mesh in level.meshes)
    columns = np.clip(triangles / 16, 200**2, 600**2)
    low, high = level.box(textured=True) + np.array([[-_MARGIN], [_MARGIN]])
    # Cells are square, so that a long level has lines enough to meet its small rooms.
    size = (high - low)[:2]
    counts = np.sqrt(columns * np.clip(size / size[::-1], 1 / 64, 64)).astype(int)
    lines = (
        _lines(low[0], high[0], detail[:, 0], counts[0]),
        _lines(low[1], high[1], detail[:, 1], counts[1]),
    )
    top = level.box()[1, 2] + 1
    points = np.stack(np.meshgrid(*lines, [top], indexing="ij"), -1).reshape(-1, 3)
    column, found = np.arange(len(points)), []
    for _ in range(_MOST_LAYERS):
        hits, is_flat = floor_under(level, points)
        is_hit = hits.instance >= 0
        points[is_hit, 2] -= hits.distance[is_hit]
        found.append((column[is_flat], points[is_flat], level.material(hits)[is_flat] < 0))
        # There is no room to stand just under a surface.
        points, column = points[is_hit] - HEAD_ROOM / 2 * UP, column[is_hit]
        if not len(points):
            break
    column, feet, is_bare = map(np.concatenate, zip(*found, strict=True))
    head_room = level.cast(feet + 0.01 * UP, UP).distance
    order = np.lexsort((feet[:, 2], column))
    return Places(lines, column, feet, head_room, is_bare).where(
        order[head_room[order] >= HEAD_ROOM]
    )


def _lines(low: float, high: float, detail: Reals, count: int) -> Reals:
    """Half are spread evenly and half follow the detail, so a town on a vast plain is not lost."""
    even = np.linspace(low, high, count)
    if even[1] - even[0] > SPACING:
        even = np.append(even[::2], np.quantile(detail, np.linspace(0, 1, count // 2)))
    # The offset keeps them off walls, which tend to be at round numbers.
    return (np.unique(np.round(np.append(even, high) / SPACING)) + 0.318) * SPACING


def _sides(level: Level, places: Places) -> _Sides:
    return _Sides(
        *map(np.stack, zip(*(_side(level, places, *way) for way in _NEIGHBOURS), strict=True))
    )


def _side(level: Level, places: Places, *way: int) -> tuple[Integers, Mask, Mask, Mask]:
    feet, beside = places.feet, places.feet.copy()
    for axis, (lines, cell) in enumerate(zip(places.lines, places.cells, strict=True)):
        beside[:, axis] = lines[np.clip(cell + way[axis], 0, len(lines) - 1)]
    span = np.linalg.norm(beside - feet, axis=1)
    link = places.nearest(beside)
    stride = feet[link] - feet
    rise = abs(stride[:, 2])
    is_linked = (link >= 0) & (span > 0) & (rise <= STEP + 0.8 * span)
    is_linked &= level.cast(feet + _WAIST * UP, stride, 1, through=level.cut_out).instance < 0
    # Halfway up a slope or a stair, the floor is halfway. At a ledge it is not.
    steep = np.flatnonzero(is_linked & (rise > 2 * STEP))
    halfway = floor_under(level, feet[steep] + stride[steep] / 2 + np.outer(rise[steep], UP))[0]
    is_linked[steep] = abs(halfway.distance - rise[steep]) < 0.4 * rise[steep]
    ahead = level.cast(places.eyes, (*way, 0), np.maximum(span, CLEARANCE)).distance
    ends = np.flatnonzero(~is_linked & (ahead > span))
    fall = np.zeros(len(feet))
    fall[ends] = floor_under(level, beside[ends] + EYE_HEIGHT * UP)[0].distance - EYE_HEIGHT
    is_wall = ~is_linked & ((ahead <= span) | (fall < -STEP))
    is_drop = np.isfinite(fall) & (fall > STEP)
    return np.where(is_linked, link, -1), is_wall, is_drop, ahead < CLEARANCE


def _joined(links: Integers) -> Integers:
    """For each place, the number of the area that one can walk about in from there."""
    starts, ends = np.nonzero(links >= 0)[1], links[links >= 0]
    roots = np.arange(links.shape[1])
    while (roots[starts] != roots[ends]).any():
        pairs = roots[starts], roots[ends]
        np.minimum.at(roots, np.maximum(*pairs), np.minimum(*pairs))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1]


def _is_walked(level: Level, places: Places, sides: _Sides, is_roomy: Mask) -> Mask:
    """Areas need not be joined to each other, since doors open and lifts move."""
    area = _joined(sides.link)

    def total(values: np.ndarray) -> Reals:
        return np.bincount(area, values).astype(np.float64)

    size, count = total(places.areas), np.bincount(area)
    border = np.maximum(total((sides.link < 0).sum(0)), 1)
    walls, drops = (total(each.sum(0)) / border for each in (sides.is_wall, sides.is_drop))
    is_perch = (size < 1) | ((size < 12) & ((walls < 0.4) | (drops > 0.4)))  # a table, or a ledge
    is_space, is_cavity = _probed(level, places, area, is_roomy & ~is_perch[area], size)
    is_open = total(places.is_covered) < 0.3 * count
    upstairs = total(_is_above(places, is_space[area])) / count
    on_walls = total(_is_above(places, is_space[area] & sides.is_wall.any(0))) / border
    # A quay or an island has a drop all round too, but it is wide, built on, and over no room.
    is_land = (size > _SMALLEST_LAND) & (walls > 0) & (on_walls < 0.1)
    is_roof = is_open & (walls < 0.5) & (drops + upstairs > 0.25) & ~is_land
    return (is_space & ~is_cavity & ~is_roof)[area]


def _is_above(places: Places, marked: Mask) -> Mask:
    """Whether a marked place is lower in the same column."""
    before: Integers = np.cumsum(marked) - marked
    return before > before[np.searchsorted(places.column, places.column)]


def _probed(
    level: Level, places: Places, area: Integers, usable: Mask, size: Reals
) -> tuple[Mask, Mask]:
    """For each area, that it is not inside something solid, and that it is between walls."""
    order = np.flatnonzero(usable)[np.argsort(area[usable], kind="stable")]
    probed, starts, counts = np.unique(area[order], return_index=True, return_counts=True)
    spread = (np.arange(_PROBES_PER_AREA) * 0.618034 + 0.3) % 1
    chosen = order[starts[:, None] + (counts[:, None] * spread).astype(int)]
    round_about = surroundings(level, places.eyes[chosen.ravel()])
    _, width, undrawn, backs, is_buried = (each.reshape(chosen.shape) for each in round_about)
    is_fit = (np.median(undrawn, axis=1) < 0.3) & ((width > 1.05).mean(1) > 0.25)
    is_fit &= is_buried.mean(1) < 0.5
    # Two-sided faces may be wound either way. If the main room's all face in, trust the rest too.
    backs, is_covered = np.median(backs, axis=1), places.is_covered[chosen].mean(1) > 0.3
    rooms = size[probed] * is_fit * is_covered
    if 2 * rooms[backs < 0.03].sum() > rooms[backs > 0.45].sum():
        is_fit &= backs <= 0.45
    is_cavity = _is_cavity(places, area, probed, np.sort(width)[:, -4], size[probed])
    is_cavity &= (is_fit & is_covered & ~is_cavity).any()
    areas = np.arange(len(size))
    return np.isin(areas, probed[is_fit]), np.isin(areas, probed[is_cavity])


def _is_cavity(places: Places, area: Integers, which: Integers, width: Reals, size: Reals) -> Mask:
    """A long, shut slot that is far higher than it is wide, or a narrow one right round a room."""
    count = np.bincount(area)
    spots = places.feet[:, 0] + 1j * places.feet[:, 1]
    spots -= ((np.bincount(area, spots.real) + 1j * np.bincount(area, spots.imag)) / count)[area]
    has_sector, hole = np.zeros((len(count), 12), bool), np.full(len(count), np.inf)
    has_sector[area, (np.angle(spots) // (np.pi / 6)).astype(int) % 12] = True
    np.minimum.at(hole, area, abs(spots))
    is_ring = has_sector[which].all(1) & (hole[which] > width)
    height = (np.bincount(area, np.where(places.is_covered, places.head_room, 0)) / count)[which]
    return (size > 4 * width**2) & (height > np.where(is_ring, 1.8, 4) * width)
