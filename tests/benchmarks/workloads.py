"""Inputs of any size, for the benchmarks of scaling."""

import numpy as np
import pandas as pd
import xarray as xr

import dx12lab
from dx12lab.model.capture_schema import build_capture
from dx12lab.model.deriving import derived_capture
from dx12lab.model.feedback_schema import build_feedback
from tests.benchmarks.bench_timeline import history
from tests.captures import crowded


def state(allocations: int, seed: int = 0) -> xr.Dataset:
    """One event, with a heap for every hundred allocations."""
    return crowded(allocations // 100, allocations, seed)


def play(resources: int, *, live: int | None = None, aliased: bool = False) -> xr.Dataset:
    """A history with names, frames, markers and uses.

    Unless `live` is given, the heaps, markers and live resources all grow with the events, so
    that a cost of one for each of another shows.
    """
    capture = history(resources, live or resources // 10, aliased=aliased)
    ids, events = np.arange(resources), np.arange(capture.sizes["event"])
    start, stop = capture["resource_start"].values, capture["resource_stop"].values
    used = np.concatenate([start, start, stop - 1])
    order = np.argsort(used, kind="stable")
    kinds = np.array(["barrier", "initialise", "read"], object)
    folders = ("Terrain", "Props", "Characters", "UI")
    tables = {
        "event": {"frame": events // 100},
        "marker": {"event": events[::1000], "name": "menu"},
        "resource": {
            "name": [f"{folders[id_ % 4]}/asset_{id_}" for id_ in range(resources)],
            "kind": "texture2d",
            "alignment": 4096,
        },
        "access": {
            "event": used[order],
            "resource": np.tile(ids, 3)[order],
            "kind": kinds.repeat(resources)[order],
        },
    }
    keep = ("event", "segment", "heap", "resource", "placement")
    return derived_capture(capture, tables, keep=keep, attrs={})


def one_heap(resources: int) -> xr.Dataset:
    """The same history in a single heap, where no cost can hide behind the size of a heap."""
    return dx12lab.replay(play(resources), allocator="tlsf")


def lifetimes(count: int) -> xr.Dataset:
    """Resources that come and go, about 500 of them live."""
    random = np.random.default_rng(0)
    start, size = np.arange(count), random.integers(1, 64, count) << 16
    stop = np.minimum(start + random.integers(1, 1000, count), count)
    return build_capture({"resource": {"size": size, "start": start, "stop": stop}}, events=count)


def placements_csv(rows: int) -> str:
    table = dx12lab.table(state(rows), "placement").rename(columns={"resource_name": "name"})
    return table[["heap", "offset", "size", "name"]].to_csv(index=False)


def requests_csv(rows: int) -> str:
    resources = dx12lab.table(play(rows // 2), "resource").reset_index(names="id")
    allocs = resources.assign(op="alloc").set_index("start")
    frees = resources.assign(op="free", name="").set_index("stop")
    table = pd.concat([allocs, frees]).sort_index()
    return table[["op", "id", "size", "alignment", "name"]].to_csv(index=False)


def hills(triangles: int, frames: int) -> dx12lab.Scene:
    """One square of ground with one texture, cut into this many triangles, and an orbit of it."""
    side = round((triangles / 2) ** 0.5)
    v, u = np.mgrid[: side + 1, : side + 1].reshape(2, -1) / side
    positions = np.column_stack([u, 0.03 * np.sin(20 * u) * np.cos(20 * v), v])
    corner = np.arange((side + 1) ** 2).reshape(side + 1, -1)[:-1, :-1].reshape(-1, 1)
    indices = (corner + np.array([0, side + 1, 1, 1, side + 1, side + 2])).reshape(-1, 3)
    texture = dx12lab.Texture(4096, 4096, "BC7_UNORM")
    scene = dx12lab.Scene().with_mesh(positions, np.column_stack([u, v]), indices, texture)
    return scene.with_orbit(frames=frames)


def drifting(textures: int, frames: int) -> xr.Dataset:
    """Feedback in which a spot of fine mips crosses every texture, so that tiles come and go."""
    y, x = np.mgrid[:16, :16]
    distance = np.hypot(x - 8, y - 8)
    spot = np.where(distance < 6, distance // 2, 255).astype(np.uint8)
    phases = np.stack([np.roll(spot, shift, axis=1).ravel() for shift in range(16)])
    phase = np.add.outer(np.arange(frames), np.arange(textures)) // 4 % 16
    described = [dx12lab.Texture(4096, 4096, "BC7_UNORM")] * textures
    return build_feedback(described, [(256, 256)] * textures, phases[phase].reshape(frames, -1))
