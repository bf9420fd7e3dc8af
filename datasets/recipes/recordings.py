"""Examples that are output of the real allocator, copied unchanged."""

import os
import shutil
from pathlib import Path


def copy_recording(recording: str, path: Path) -> None:
    shutil.copyfile(Path(os.environ["DX12LAB_SHARED"], "reference", "d3d12ma", recording), path)


def dump(path: Path) -> None:
    copy_recording("allocator/tier2_default/dump_frame0620.json.gz", path)
