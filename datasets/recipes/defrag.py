"""States to defragment."""

import random
from pathlib import Path

from recipes.recordings import copy_recording

MIB = 1 << 20
_ASSETS = {
    "terrain": ("texture2d", (8, 12, 16)),
    "hero": ("texture2d", (6, 8, 11)),
    "props": ("texture2d", (4, 5, 6)),
    "mesh": ("buffer", (3, 4, 7)),
}


def fragmented(path: Path) -> None:
    """Fill eight heaps, and free about half of what is in them."""
    draw = random.Random(11)
    rows = ["pool,heap,heap_size,offset,size,alignment,kind,name"]
    for heap in range(8):
        offset, survival = 0, draw.uniform(0.3, 0.75)
        while True:
            owner = draw.choice(list(_ASSETS))
            kind, sizes = _ASSETS[owner]
            if offset + (size := draw.choice(sizes)) > 64:
                break
            if draw.random() < survival:
                place = f"{heap},{64 * MIB},{offset * MIB},{size * MIB},65536"
                rows.append(f"DEFAULT,{place},{kind},{owner} {len(rows)}")
            offset += size
    path.write_text("\n".join(rows) + "\n", encoding="utf-8", newline="\n")


def long_play(path: Path) -> None:
    copy_recording("defrag/07_game/before.json.gz", path)


def requests(path: Path) -> None:
    copy_recording("defrag/07_game/history.csv.gz", path)


def open_world(path: Path) -> None:
    copy_recording("allocator/tier2_default/trace.csv.gz", path)
