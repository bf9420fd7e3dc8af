"""`stream` on 1,000 BC7 textures of 16384x16384, for 1,000 frames, with a pool of 1.5 GiB.

The textures tile a plain, 40 by 25, that a camera circles above. It sees a disc that holds 3% of
the regions, with finer mips towards the middle, and moves by one region in each frame.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import dx12lab
from dx12lab.model.feedback_schema import build_feedback
from dx12lab.model.frames import lazy_frames
from dx12lab.streaming import playing
from tests.benchmarks.harness import Result, best_times, peak_in

ACROSS, DOWN, SIDE, FRAMES = 40, 25, 64, 1000
REGIONS = ACROSS * DOWN * SIDE * SIDE
RADIUS = round((0.03 * REGIONS / np.pi) ** 0.5)
ORBIT = 550


def view():
    """The offsets of the regions in view, and their mips: one coarser as the distance doubles."""
    y, x = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    distance = np.hypot(x, y)
    seen = distance <= RADIUS
    mips = np.log2(np.maximum(distance[seen] / 22, 1)).astype(np.uint8)
    return x[seen], y[seen], mips


def flight(frames):
    offset_x, offset_y, mips = view()

    def read_frame(frame):
        x = offset_x + round(ACROSS * SIDE / 2 + ORBIT * np.cos(frame / ORBIT))
        y = offset_y + round(DOWN * SIDE / 2 + ORBIT * np.sin(frame / ORBIT))
        texture = y // SIDE * ACROSS + x // SIDE
        cells = np.full(REGIONS, 255, np.uint8)
        cells[(texture * SIDE + y % SIDE) * SIDE + x % SIDE] = mips
        return cells

    textures = [dx12lab.Texture(16384, 16384, "BC7_UNORM")] * (ACROSS * DOWN)
    maps = lazy_frames(read_frame, (frames, REGIONS))
    return build_feedback(textures, [(256, 256)] * len(textures), maps)


def timed_stream(feedback, **options):
    """The CPU seconds of `stream`, less those that it waits for blocks of feedback."""
    read_blocks, reading = playing.frame_blocks, 0.0

    def timed_blocks(feedback):
        nonlocal reading
        blocks = read_blocks(feedback)
        while True:
            start = time.process_time()
            block = next(blocks, None)
            reading += time.process_time() - start
            if block is None:
                return
            yield block

    playing.frame_blocks = timed_blocks
    try:
        start = time.process_time()
        dx12lab.stream(feedback, **options)
        return time.process_time() - start - reading
    finally:
        playing.frame_blocks = read_blocks


def peak_megabytes():
    dx12lab.stream(flight(FRAMES), pool_bytes="1.5 GiB")
    return peak_in(Path("/proc/self/status").read_text())


def run():
    dx12lab.stream(flight(2))  # compiles
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        peak = process.submit(peak_megabytes).result()
    yield Result("stream 1,000 16k textures for 1,000 frames: memory", peak, "MB", required=2000)

    feedback = flight(FRAMES)
    first, second = feedback["min_mip"][:2].values
    for pool, note in (("1.5 GiB", ""), ("512 MiB", ", which is too small")):
        seconds = min(timed_stream(feedback, pool_bytes=pool) for _ in range(2))
        (compare,) = best_times(lambda: first != second, repeats=200)
        yield Result(
            f"stream a frame of 1,000 16k textures, pool of {pool}{note}",
            1e3 * seconds / FRAMES,
            "ms",
            1e3 * compare,
            "NumPy comparison of two frames",
            required=20,
            goal=2,
        )
