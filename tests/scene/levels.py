"""Small levels made of boxes, in which it is plain where a person can stand."""

from dataclasses import replace

import numpy as np

from dx12lab import Scene, Texture
from dx12lab.scene.mesh import Mesh, TextureUse

FACES = ("-x", "+x", "-y", "+y", "-z", "+z")
WALLS = ("-x", "+x", "-z", "+z")


class Builder:
    """Metres, with y up. Each name is a texture, and None is a surface with none."""

    def __init__(self, two_sided=False):
        self.two_sided, self.names, self.meshes = two_sided, [], []

    def mesh(self, name, quads, **options):
        quads = np.asarray(quads, float)
        if name and name not in self.names:
            self.names.append(name)
        sides = np.linalg.norm(quads[:, [1, 3]] - quads[:, :1], axis=2)
        uvs = sides[:, None] * [(0, 0), (1, 0), (1, 1), (0, 1)]
        indices = (4 * np.arange(len(quads))[:, None] + [0, 1, 2, 0, 2, 3]).astype(np.int32)
        uses = (TextureUse(self.names.index(name)),) if name else ()
        arrays = quads.reshape(-1, 3), uvs.reshape(-1, 2), indices.reshape(-1, 3)
        self.meshes.append(Mesh(*arrays, uses, two_sided=self.two_sided, **options))
        return self

    def box(self, name, low, high, faces=FACES, *, inward=False, **options):
        quads = []
        for face in faces:
            axis, is_high = "xyz".index(face[1]), face[0] == "+"
            shares = np.roll([(is_high, *at) for at in ((0, 0), (1, 0), (1, 1), (0, 1))], axis, 1)
            quads.append(np.where(shares, high, low)[:: 1 if is_high != inward else -1])
        return self.mesh(name, quads, **options)

    def room(self, name, low, high, faces=FACES):
        return self.box(name, low, high, faces, inward=True)

    def tiled(self, times):
        """The last mesh's texture repeats so many times in a metre."""
        self.meshes[-1] = replace(self.meshes[-1], uvs=self.meshes[-1].uvs * times)
        return self

    def ground(self, name, half, height=0):
        return self.box(name, (-half, height, -half), (half, height, half), ["+y"])

    def scene(self, scale=1, up="y"):
        turn = np.eye(4)
        turn[:3, :3] = np.roll(np.eye(3), "xyz".index(up) - 1, 0) * scale
        meshes = [replace(mesh, instances=turn @ mesh.transforms) for mesh in self.meshes]
        textures = [Texture(2048, 2048, "BC7_UNORM", name=name) for name in self.names]
        return Scene(up=up, textures=textures, meshes=meshes)


def moved(places):
    transforms = np.tile(np.eye(4), (len(places), 1, 1))
    transforms[:, :3, 3] = places
    return transforms


def house(two_sided=False):
    """Three storeys of two closed rooms, in a shell that leaves a cavity, under a flat roof."""
    level = Builder(two_sided)
    for storey in range(3):
        for left in (0, 6.2):
            low, high = (left, 3.2 * storey, 0), (left + 6, 3.2 * storey + 3, 5)
            level.room(f"room {storey} {left}", low, high)
    level.box("sign", (8, 7.9, 0), (8.15, 8.05, 0.02))
    level.box("table", (2, 0, 2), (4, 0.75, 3))
    level.box("cavity floor", (-2, -0.01, -2), (14.2, -0.01, 7), ["+y"])
    level.box("shell", (-2, -0.01, -2), (14.2, 9.6, 7), WALLS)
    return level.box("roof", (-2, 0, -2), (14.2, 9.6, 7), ["+y"])


def town(half=40):
    """Solid houses with flat roofs, and a terrace that a flight of steps leads to."""
    level = Builder().ground("street", half)
    lots = [(x, 0, z) for x in (-25, -5, 15) for z in (-25, -5)]
    level.box("houses", (0, 0, 0), (12, 6, 12), WALLS, instances=moved(lots))
    level.box("roofs", (0, 0, 0), (12, 6, 12), ["+y"], instances=moved(lots))
    level.box("terrace", (0, 0, 15), (10, 3, 25))
    for step in range(15):
        level.box("steps", (10, 0, 18), (10.3 + 0.3 * step, 3 - 0.2 * step, 21))
    return level.box("plaque", (4, 3, 19), (4.4, 3.02, 19.4))


def hills(two_sided=False, side=200, cells=24):
    x, z = np.indices((cells + 1, cells + 1)) * (side / cells)
    points = np.stack([x, 4 * np.sin(x / 30) * np.cos(z / 20), z], -1)
    quads = np.stack([points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]], 2)
    level = Builder(two_sided).mesh("grass", quads[: cells // 2].reshape(-1, 4, 3))
    level.mesh("sand", quads[cells // 2 :].reshape(-1, 4, 3))
    return level.box("sea", (0, -20, 0), (side, -20, side), ["+y"])
