"""Small Feedback for the streaming tests."""

import numpy as np

from dx12lab import Texture, table, tile_requests
from dx12lab.model.feedback_schema import build_feedback

TILE = 65536
NONE = 255
# 256 + 64 + 16 + 4 + 1 = 341 tiles in mips 0 to 4, and a tail of one.
BC7_4K = Texture(4096, 4096, "BC7_UNORM")


def feedback_of(*frames, textures=None, region=(256, 256), **options):
    """Each frame is a list with, for each texture, a map or one mip for all of its regions."""
    textures = textures or [BC7_4K] * len(frames[0])
    rows = [
        np.concatenate(
            [
                np.broadcast_to(np.asarray(cells, np.uint8), texture.map_shape(region)).ravel()
                for cells, texture in zip(frame, textures, strict=True)
            ]
        )
        for frame in frames
    ]
    return build_feedback(textures, [region] * len(textures), np.stack(rows), **options)


def steady(*mips_and_lengths, **options):
    """One texture that is wanted whole: `steady((0, 5), (NONE, 3))` is 8 frames long."""
    frames = [[mip] for mip, length in mips_and_lengths for _ in range(length)]
    return feedback_of(*frames, **options)


def spot(x, y, mip):
    """A map of BC7_4K with one region sampled."""
    cells = np.full((16, 16), NONE, np.uint8)
    cells[y, x] = mip
    return cells


def panning():
    """Two tiles of the top row of mip 2, which is 4x4, are wanted; every 10 frames, one further on.

    Mip 2 begins to want two more tiles after the start, and mip 3 one.
    """
    cells = np.full((30, 16, 16), NONE, np.uint8)
    for frame, each in enumerate(cells):
        each[0, 4 * (frame // 10) :][:8] = 2
    return feedback_of(*([each] for each in cells))


def wandering(frames=40, textures=3):
    """A window of fine mips that moves across the textures, so that tiles come and go."""
    y, x = np.mgrid[:16, : 16 * textures]
    maps = []
    for frame in range(frames):
        distance = np.hypot(x - frame * 16 * textures / frames, y - 8)
        cells = np.where(distance < 9, distance // 3, NONE)
        maps.append(np.hsplit(cells, textures))
    return feedback_of(*maps)


def assert_same_past(run, other, frame):
    """The same loads and evictions, and the same totals, up to and with this frame."""
    names = ("frame", "kind", "tile", "slot")
    requests = [table(tile_requests(each), "request")[list(names)] for each in (run, other)]
    first, second = (each[each["frame"] <= frame].values.tolist() for each in requests)
    assert first == second
    for name in ("missing", "pop_in", "ahead", "heap_bytes"):
        first, second = (each[f"frame_{name}"].sel(frame=slice(frame)) for each in (run, other))
        assert first.values.tolist() == second.values.tolist()
