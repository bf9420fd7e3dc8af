"""A scene's meshes as something to cast rays at, and to pick points on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dx12lab._kernels import in_pieces
from dx12lab.model.arguments import Reals
from dx12lab.model.rows import Integers, Mask
from dx12lab.scene.camera import ground_axes, unit
from dx12lab.scene.mesh import Mesh
from dx12lab.scene.standing.tracing import STACK_SIZE, Forest, Tree, build_tree, joined, trace

UP = np.array([0.0, 0, 1])

_MOST_SKIES = 4  # such as stars, clouds and far mountains
_MOST_ANISOTROPY = 16


class Hits(NamedTuple):
    """Where rays end. One that meets nothing has an infinite distance, and -1 for the rest."""

    distance: Reals
    instance: Integers
    triangle: Integers


class Points(NamedTuple):
    """Points on textured surfaces."""

    position: Reals
    instance: Integers
    triangle: Integers
    material: Integers


class Level:
    """Meshes that sample the same textures are one material. Instances are not copied out.

    Attributes:
        metre: In the scene's units.
        two_sided, see_through, cut_out, is_sky: For each mesh.
    """

    def __init__(self, meshes: Sequence[Mesh], up: str) -> None:
        self.meshes, self.metre, self._axes = meshes, 1.0, ground_axes(up)
        self.two_sided = np.array([mesh.two_sided for mesh in meshes])
        self.see_through = np.array([mesh.see_through for mesh in meshes])
        self.cut_out = np.array([mesh.alpha_test is not None for mesh in meshes])
        keys = [frozenset(use.texture for use in mesh.uses) for mesh in meshes]
        numbers = {key: n for n, key in enumerate(dict.fromkeys(filter(None, keys)))}
        self.material_count = len(numbers)
        self._materials = np.array([numbers.get(key, -1) for key in keys])
        self._transforms = np.concatenate([mesh.transforms[:, :3] for mesh in meshes])
        self._first_instance = np.cumsum([0, *(len(mesh.transforms) for mesh in meshes)])
        self._first_triangle = np.cumsum([0, *(len(mesh.indices) for mesh in meshes)])
        self._uvs = np.concatenate([_main_uvs(mesh) for mesh in meshes])
        self._boxes = np.concatenate([mesh.boxes for mesh in meshes])
        self._forest = self._planted()
        self.is_sky = _skies([mesh.boxes @ self._axes.T for mesh in meshes])

    def _planted(self) -> Forest:
        meshes = self.meshes
        trees = [build_tree(self._boxes[:, 0], self._boxes[:, 1], 1)]
        trees += map(_tree_of, meshes, self._first_triangle)
        tree, roots = joined(trees)
        starts = np.cumsum([0, *(len(mesh.positions) for mesh in meshes)]).tolist()
        indices = [mesh.indices + start for mesh, start in zip(meshes, starts, strict=False)]
        return Forest(
            *tree,
            roots[1:],
            np.arange(len(meshes), dtype=np.int64).repeat(np.diff(self._first_instance)),
            _inverses(self._transforms),
            np.concatenate([mesh.positions for mesh in meshes], dtype=np.float64),
            np.concatenate(indices).astype(np.int32, order="C"),
        )

    def to_scene(self, points: Reals) -> Reals:
        return points @ self._axes * self.metre

    def box(self, *, textured: bool = False) -> Reals:
        """The low and the high corner, without the sky."""
        wanted = ~self.is_sky & (self._materials >= 0) & textured
        boxes = self._boxes[(wanted if wanted.any() else ~self.is_sky)[self._forest.meshes]]
        return np.stack([boxes[:, 0].min(0), boxes[:, 1].max(0)]) @ self._axes.T / self.metre

    def cast(
        self,
        origins: Reals,
        directions: ArrayLike,
        reach: ArrayLike = np.inf,
        *,
        through: Mask | None = None,
        cull: bool = False,
    ) -> Hits:
        """Rays pass `through` those meshes, or else the sky, and with `cull` undrawn faces.

        The arguments broadcast, and distances are in lengths of `directions`.
        """
        origins, directions = np.broadcast_arrays(origins, directions)
        shape = origins.shape[:-1]
        rays = np.hstack([self.to_scene(each.reshape(-1, 3)) for each in (origins, directions)])
        distances = np.full(shape, reach, np.float64).ravel()
        hits = np.full((len(rays), 2), -1, np.int64)
        ignored = self.is_sky if through is None else through
        scene = self._forest, ignored, ~self.two_sided & cull

        def work(start: int, stop: int) -> None:
            part, stack = slice(start, stop), np.empty(STACK_SIZE, np.int64)
            trace(*scene, rays[part], distances[part], hits[part], stack)

        in_pieces(work, len(rays), 4096)
        distances[hits[:, 0] < 0] = np.inf
        return Hits(distances.reshape(shape), *hits.T.reshape(2, *shape))

    def mesh(self, at: Hits | Points) -> Integers:
        return np.where(at.instance < 0, -1, self._forest.meshes[at.instance])

    def material(self, at: Hits) -> Integers:
        return np.where(at.instance < 0, -1, self._materials[self.mesh(at)])

    def normals(self, at: Hits | Points) -> Reals:
        """Of the front faces, and zero for no hit."""
        a, b, c = np.moveaxis(self._forest.positions[self._forest.indices[at.triangle]], -2, 0)
        to_local = self._forest.to_local[at.instance, :, :3]
        normals = np.einsum("...i,...ij->...j", np.cross(b - a, c - a), to_local)
        return unit(normals) @ self._axes.T * (at.instance >= 0)[..., None]

    def uv_per_metre(self, at: Points) -> Reals:
        uvs = self._uvs[self._forest.indices[at.triangle]]
        return _density(self._corners(at.instance, at.triangle), uvs)

    def sizes(self, at: Points) -> Reals:
        """The diagonal of the box round each point's instance."""
        return np.linalg.norm(np.ptp(self._boxes[at.instance], axis=1), axis=1) / self.metre

    def points(self, each: int, random: np.random.RandomState) -> Points:
        """About `each` for every material.

        Small meshes get more than their share by area, and so do triangles with large texels.
        """
        textured = np.flatnonzero(self._materials >= 0)
        sizes = np.linalg.norm(self._boxes[:, 1] - self._boxes[:, 0], axis=1) + 1e-30
        weights = np.add.reduceat(sizes, self._first_instance[:-1])[textured]
        materials = self._materials[textured]
        chances, densities = zip(*(_chances(m) for m in self.meshes if m.uses), strict=True)
        shares = sum(
            part / np.bincount(materials, part)[materials]
            for part in (weights, weights / np.square(densities))
        )
        counts = np.ceil(each / 2 * shares).astype(int)
        instances, triangles = [], []
        for mesh, count, chance in zip(textured.tolist(), counts, chances, strict=True):
            first, last = self._first_instance[mesh : mesh + 2]
            instances.append(first + _drawn(sizes[first:last], count, random))
            triangles.append(self._first_triangle[mesh] + _drawn(chance, count, random))
        instance, triangle = np.concatenate(instances), np.concatenate(triangles)
        shares = random.dirichlet((1, 1, 1), len(instance))
        position = np.einsum("nc,nca->na", shares, self._corners(instance, triangle))
        return Points(position, instance, triangle, materials.repeat(counts))

    def _corners(self, instance: Integers, triangle: Integers) -> Reals:
        local = self._forest.positions[self._forest.indices[triangle]]
        transforms = self._transforms[instance]
        world = np.einsum("nij,ncj->nci", transforms[..., :3], local) + transforms[:, None, :, 3]
        return world @ self._axes.T / self.metre


def _tree_of(mesh: Mesh, first_triangle: int) -> Tree:
    a, b, c = (mesh.positions[corner] for corner in mesh.indices.T)
    tree = build_tree(np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c), 4)
    return tree._replace(items=tree.items + first_triangle)


def _density(corners: Reals, uvs: Reals) -> Reals:
    """Each triangle's uv for a unit of length, in the direction in which texels are longest.

    That is the one by which an anisotropic filter picks its mip.
    """
    (a, b), (p, q) = (np.moveaxis(each[:, 1:] - each[:, :1], 1, 0) for each in (corners, uvs))
    area = np.maximum(np.linalg.norm(np.cross(a, b), axis=1), 1e-100)
    # The product of the map's two singular values, and the sum of their squares.
    product = abs(p[:, 0] * q[:, 1] - p[:, 1] * q[:, 0]) / area
    squares = sum(np.square(a * q[:, [n]] - b * p[:, [n]]).sum(1) for n in (0, 1)) / area**2
    spread = np.sqrt(np.maximum(squares - 2 * product, 0))
    most = (np.sqrt(squares + 2 * product) + spread) / 2
    return np.maximum(most - spread, most / _MOST_ANISOTROPY)


def _chances(mesh: Mesh) -> tuple[Reals, float]:
    """How likely each triangle is to get a point, and the mesh's usual uv for a unit of length."""
    areas = np.linalg.norm(mesh.face_normals(), axis=1) + 1e-60
    density = _density(mesh.positions[mesh.indices], _main_uvs(mesh)[mesh.indices])
    if not (is_mapped := (density > 0) & (areas > 1e-60)).any():
        return areas, 1e30
    # A few triangles whose uv is all but collapsed must not draw every point.
    weights = is_mapped * areas / np.maximum(density, np.median(density[is_mapped]) / 16) ** 2
    scale = np.linalg.norm(mesh.transforms[:, :3, :3], axis=1).max() + 1e-30
    usual = np.sqrt(areas.sum() / weights.sum()) / scale
    return areas / areas.sum() + weights / weights.sum(), usual


def _skies(boxes: list[Reals]) -> Mask:
    """Boxes or domes far out from the rest of a wide level are no room to stand in."""
    lows = np.array([each[:, 0].min(0) for each in boxes])
    highs = np.array([each[:, 1].max(0) for each in boxes])
    largest = np.argsort(-(highs - lows).min(1), kind="stable")
    for count in range(min(_MOST_SKIES, len(boxes) - 1), 0, -1):
        skies, rest = largest[:count], largest[count:]
        inner = lows[rest].min(0), highs[rest].max(0)
        if all(len(boxes[sky]) == 1 and _is_sky(lows[sky], highs[sky], *inner) for sky in skies):
            return np.isin(np.arange(len(boxes)), skies)
    return np.zeros(len(boxes), bool)


def _is_sky(own_low: Reals, own_high: Reals, low: Reals, high: Reals) -> bool:
    below, above, size = low - own_low, own_high - high, (own_high - own_low).max()
    width = (high - low)[:2].min()
    is_far = min(*below[:2], *above[:2]) > 0 and above[2] > 0.15 * size > 30
    # What stands on the floor of a room is level with the room's lowest point.
    is_apart = abs(below[2]) > 0.01 * size or width > 0.5 * size
    return bool(is_far and is_apart and width > 50)


def _main_uvs(mesh: Mesh) -> Reals:
    if not mesh.uses:
        return np.zeros((len(mesh.positions), 2))
    use = mesh.uses[0]
    return mesh.uv_sets[use.uv_set] @ np.reshape(use.transform, (2, 3))[:, :2].T


def _inverses(transforms: Reals) -> Reals:
    """An instance that is scaled flat is given a little thickness."""
    left, scales, right = np.linalg.svd(transforms[..., :3])
    scales = np.maximum(scales, 1e-7 * scales[:, :1] + 1e-30)
    turns = np.einsum("nki,nk,njk->nij", right, 1 / scales, left)
    return np.ascontiguousarray(np.concatenate([turns, -turns @ transforms[..., 3:]], 2))


def _drawn(weights: Reals, count: int, random: np.random.RandomState) -> Integers:
    sums = np.cumsum(weights)
    return np.searchsorted(sums, random.random_sample(count) * sums[-1])
