"""`stream`: play feedback through a tile streamer."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._limits import check_limit
from dx12lab._units import Size, counted, format_bytes
from dx12lab.d3d12 import TILE_BYTES
from dx12lab.feedback.settings import stored_options
from dx12lab.feedback.simulate import simulate_feedback
from dx12lab.model.arguments import as_array
from dx12lab.model.rows import Integers, column
from dx12lab.model.validation import require
from dx12lab.scene.scene import Scene
from dx12lab.streaming.guesses import NEEDS_SCENE, Guesser, checked_policies
from dx12lab.streaming.layout import TileLayout
from dx12lab.streaming.playing import play_all, play_prefetching
from dx12lab.streaming.results import build_run
from dx12lab.streaming.settings import StreamSettings
from dx12lab.streaming.state import initial_state
from dx12lab.streaming.view_ahead import maps_ahead, scene_behind

MAX_TAIL_TILES = 4096


def stream(
    feedback: xr.Dataset | Scene,
    *,
    pool_bytes: Size | None = None,
    latency: int | None = None,
    max_loads_per_frame: int | None = None,
    evict_after: int | None = 60,
    bias: int = 0,
    storage: str | None = None,
    bandwidth: Size | None = None,
    staging_bytes: Size | None = None,
    compression: float = 1.0,
    frame_rate: float = 60.0,
    frames_in_flight: int = 2,
    heap_size: Size = "16 MiB",
    tail_tiles: int | Sequence[int] | None = None,
    prefetch: bool | str | Sequence[str] | None = False,
    scene: Scene | str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """Simulate streaming the tiles that the feedback asks for, through a tile pool. Gives a Run.

    Missing tiles are requested with their coarser parents, coarse first. A texture that gives no
    report, and a frame number that the feedback skips, leave the last report in force. The parent
    of tile (x, y) is (x >> 1, y >> 1), limited to the next mip's grid.

    While a frame wants more than the tile pool holds, the oldest tile of the finest mip gives way
    to a coarser one even if it is wanted, and a tile that was wanted in the last 8 frames gives way
    only to a coarser one. So the picture degrades evenly, and flickering feedback causes no loads.

    Prefetches use only the slots and reads that wanted tiles leave, and give them back at once.
    The Run then also has the `baseline_` figures of no prefetching, and the `oracle_` figures of
    a streamer that knows the future. Separate views have no pop-in, and nothing is prefetched.

    Args:
        feedback: Recorded or simulated; it may be larger than memory. A Scene is simulated first.
        pool_bytes: The most that the tile heaps may take, tails included. No limit by default.
        latency: Frames from a request to a usable tile, readback included. 3, or the preset's.
        max_loads_per_frame: Tiles that one frame may request. No limit by default.
        evict_after: Frames that a tile stays without being wanted. With None it stays until its
            slot is needed.
        bias: Whole mips added to the feedback; +1 asks for about a quarter of the tiles.
        storage: Round figures, not measurements, for `latency`, `bandwidth` and `staging_bytes`
            where those are not given: "hdd" (6 frames, 16 MiB/s), "sata_ssd" (4, 400 MiB/s) or
            "nvme" (3, 3 GiB/s), each with DirectStorage's 32 MiB of staging.
        bandwidth: Bytes read in a second, such as "400 MiB/s". No limit by default. What a
            frame leaves unused is lost.
        staging_bytes: Uncompressed bytes that can be on their way at once. No limit by default.
            A load holds them for `latency - frames_in_flight` frames, and at least one.
        compression: A tile's size over its size on disk.
        frame_rate: Frames in a second, to share out `bandwidth`.
        frames_in_flight: Frames until the slot of an evicted tile can be used again.
        heap_size: Size of one tile heap.
        tail_tiles: Tiles in a packed tail, as `GetResourceTiling` reports: one number, or one for
            each texture. By default it is estimated.
        prefetch: Load tiles before they are wanted: the "neighbours" of wanted tiles, the next
            mip where the wanted one is getting "finer", or the view from where the "camera" is
            heading. Join several with "+". True is "neighbours+camera", or without a scene
            "neighbours".
        scene: The one that the feedback was simulated from, for the policy "camera". A built-in
            one is found by itself.

    Raises:
        InputError: An option is out of range, a texture cannot be reserved, or the tails alone
            do not fit the pool.

    >>> texture = dx12lab.Texture(1024, 1024, "BC7_UNORM")  # mip 0 is 4x4 tiles
    >>> feedback = dx12lab.feedback_from_maps(texture, np.zeros((5, 4, 4), int))
    >>> dx12lab.stream(feedback, latency=1, max_loads_per_frame=8)["frame_missing"].values
    array([21, 13,  5,  0,  0])
    >>> run = dx12lab.stream(dx12lab.example("plane"), prefetch="neighbours")
    >>> int(run["baseline_pop_in_between_cuts"]), int(run["pop_in_between_cuts"])
    (62, 4)
    """
    settings = StreamSettings.checked(
        pool_bytes=pool_bytes,
        latency=latency,
        max_loads_per_frame=max_loads_per_frame,
        evict_after=evict_after,
        bias=bias,
        storage=storage,
        bandwidth=bandwidth,
        staging_bytes=staging_bytes,
        compression=compression,
        frame_rate=frame_rate,
        frames_in_flight=frames_in_flight,
        heap_size=heap_size,
    )
    policies = checked_policies(prefetch)
    if isinstance(feedback, Scene):
        scene, feedback = feedback, simulate_feedback(feedback)
    frames = _frame_offsets(require(feedback, "feedback", thorough=True))
    layout = TileLayout.of(feedback)
    tails = _tails(layout, tail_tiles)
    _check_tails_fit(int(tails.sum()), settings)
    span = int(frames[-1]) + 1
    new_state = partial(initial_state, feedback, layout, settings, int(tails.sum()), span)
    result = partial(build_run, feedback, layout, settings, tails, tail_tiles is not None)
    if not policies or stored_options(feedback).get("separate_views"):
        return result(play_all(new_state(), feedback, frames), policies)
    maps = None
    if "camera" in policies:
        if found := _scene_for_camera(feedback, scene, prefetch):
            maps = maps_ahead(found, feedback, settings.latency)
        else:
            policies = ("neighbours",)
    state, comparison = play_prefetching(new_state, feedback, Guesser(layout, policies), maps)
    return result(state, policies, comparison)


def _scene_for_camera(feedback: xr.Dataset, scene: Any, prefetch: Any) -> Scene | None:
    """None if there is no scene, and the policies were left to be chosen."""
    found = scene_behind(feedback, scene)
    if found is None and not isinstance(prefetch, bool | np.bool_):
        raise InputError(
            NEEDS_SCENE,
            source=feedback.attrs.get("source", ""),
            remedy='Give the scene, or choose "neighbours" or "finer".',
        )
    return found


def _frame_offsets(feedback: xr.Dataset) -> Integers:
    source = feedback.attrs.get("source", "")
    if not feedback.sizes["frame"] or not feedback.sizes["texture"]:
        raise InputError("Streaming needs at least one frame and one texture", source=source)
    numbers = column(feedback, "frame")
    span = int(numbers[-1]) - int(numbers[0]) + 1
    what = f"The span of the frame numbers ({span:,}, at 10 rows a frame)"
    check_limit("rows", 10 * span, what, source=source)
    return numbers - numbers[0]


def _tails(layout: TileLayout, given: int | Sequence[int] | None) -> Integers:
    if given is None:
        return layout.tail_tiles
    remedy = f"Give one number, or one for each of {counted(len(layout.packed), 'texture')}."
    tiles = as_array("tail_tiles", given)
    try:
        tiles = np.broadcast_to(tiles, layout.packed.shape)
    except ValueError:
        raise InputError("tail_tiles has the wrong length", remedy=remedy) from None
    if tiles.dtype.kind not in "iu" or ((tiles < layout.packed) | (tiles > MAX_TAIL_TILES)).any():
        problem = f"tail_tiles must be whole numbers from 1 to {MAX_TAIL_TILES:,}"
        raise InputError(problem, remedy=remedy)
    return np.where(layout.packed, tiles.astype(np.int64), layout.tail_tiles)


def _check_tails_fit(tails: int, settings: StreamSettings) -> None:
    check_limit("rows", tails, "The number of tiles in the tails")
    if settings.pool_bytes is not None and settings.pool_bytes < tails * TILE_BYTES:
        raise InputError(
            f"A tile pool of {format_bytes(settings.pool_bytes)} cannot hold the packed tails, "
            f"which take {format_bytes(tails * TILE_BYTES)} and are always resident",
            remedy='Give a larger pool_bytes, such as "256 MiB".',
        )
