"""Generated games, as requests with frames."""

import io

import numpy as np

import dx12lab
from tests.support import KIB, MIB


def requests(*rows, columns="op,id,size,frame"):
    return dx12lab.load(io.BytesIO("\n".join([columns, *rows]).encode()))


def game(seed, *, count=3000, frames=600, largest=24 * MIB, sizes="any", loads=6):
    """Level loads in bursts, over steady streaming and short-lived resources.

    `sizes` are "any" multiples of 64 KiB, "mips" (powers of two, some with a mip chain) or "few".
    """
    random = np.random.default_rng(seed)
    size = 2 ** random.uniform(16, np.log2(largest), count)
    if sizes == "mips":
        size = 2 ** np.floor(np.log2(size)) * random.choice([1, 4 / 3], count)
    if sizes == "few":
        size = random.choice(largest / 3 * 2 / 4 ** np.arange(3), count, p=[0.1, 0.3, 0.6])
    size = -(-size.astype(int) // (64 * KIB)) * 64 * KIB
    bursts = np.sort(random.integers(0, frames, loads + 2))
    level, is_loaded = random.integers(0, loads, count), random.random(count) < 0.5
    start = np.where(
        is_loaded, bursts[level] + random.integers(0, 20, count), random.integers(0, frames, count)
    )
    life = np.exp(random.uniform(0, np.log(frames), count)).astype(int)
    unloaded = np.maximum(bursts[level + 2] + random.integers(0, 10, count), start + 1)
    stop = np.where(is_loaded & (random.random(count) < 0.85), unloaded, start + life)
    kind = random.choice(["buffer", "texture", "rt_ds_texture"], count, p=[0.3, 0.65, 0.05])
    rows = [(start[i], f"alloc,{i},{size[i]},{start[i]},65536,{kind[i]}") for i in range(count)]
    rows += [(stop[i], f"free,{i},,{stop[i]},,") for i in range(count)]
    rows = [rows[at] for at in random.permutation(len(rows)) if rows[at][0] < frames]
    lines = [line for _, line in sorted(rows, key=lambda row: row[0])]
    return requests(*lines, columns="op,id,size,frame,alignment,resource_class")
