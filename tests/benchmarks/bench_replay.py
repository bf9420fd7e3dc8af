"""`replay` of a million TLSF operations, beside VMA's virtual block in optimised C++.

VMA's header is looked for under DX12LAB_VMA and CONDA_PREFIX. Get it with
`micromamba create -p DIR -c conda-forge vulkan-memory-allocator`. It needs Vulkan's own headers,
which are libvulkan-dev on Debian.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dx12lab
from dx12lab.model.capture_schema import build_capture
from tests.benchmarks.harness import Result, best_times
from tests.support import GIB

OPERATIONS, LIVE, BLOCK = 1_000_000, 20_000, 4 * GIB
WORK = "`replay` of a million TLSF operations"


def workload():
    """Sizes log-uniform from 64 B to 1 MiB, alignments from 4 B to 4 KiB, and random frees."""
    random = np.random.default_rng(0)
    ids, live, count = [], [], 0
    for chance, which in random.random((OPERATIONS, 2)).tolist():
        if not live or chance < (0.75 if len(live) < LIVE else 0.25):
            ids.append(count)
            live.append(count)
            count += 1
        else:
            at = int(which * len(live))
            ids.append(~live[at])
            live[at] = live[-1]
            live.pop()
    ids = np.array(ids)
    size = (2 ** random.uniform(6, 20, count)).astype(np.int64)
    alignment = 1 << random.integers(2, 13, count)
    stop = np.full(count, len(ids))
    stop[~ids[ids < 0]] = np.flatnonzero(ids < 0)
    resource = {
        "size": size,
        "alignment": alignment,
        "start": np.flatnonzero(ids >= 0),
        "stop": stop,
    }
    resource["key"] = np.arange(count).astype(str).astype(object)
    request = np.where(ids < 0, ~ids, ids)
    operations = np.column_stack([request, size[request] * (ids >= 0), alignment[request]])
    return build_capture({"resource": resource}, events=len(ids)), operations


def compile_baseline(folder):
    roots = [
        Path(os.environ[name]) for name in ("DX12LAB_VMA", "CONDA_PREFIX") if name in os.environ
    ]
    places = [root / part for root in roots for part in ("include/vma", "include", "")]
    header = next((place for place in places if (place / "vk_mem_alloc.h").is_file()), None)
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    if header is None or compiler is None:
        return None
    source, program = Path(__file__).with_name("virtual_block.cpp"), folder / "virtual_block"
    flags = ["-std=c++17", "-O2", "-DNDEBUG", "-w", f"-I{header}", f"-I{header.parent}"]
    subprocess.run([compiler, *flags, source, "-o", program], check=True)
    return program


def run():
    capture, operations = workload()

    def ours():
        return dx12lab.replay(capture, allocator="tlsf", block_size=BLOCK)

    offsets = ours()["placement_offset"].values
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if (program := compile_baseline(folder)) is None:
            print(__doc__, file=sys.stderr)
            yield Result(f"{WORK} (VMA or a C++ compiler is missing)", best_times(ours)[0])
            return
        operations.tofile(folder / "in")
        command = [program, folder / "in", folder / "out", str(BLOCK)]
        times = [
            (
                best_times(ours, repeats=1, clock=time.process_time)[0],
                float(subprocess.check_output(command)),
            )
            for _ in range(7)
        ]
        assert np.array_equal(np.fromfile(folder / "out", np.int64), offsets), "VMA disagrees"
    measured, baseline = np.min(times, axis=0)
    yield Result(WORK, measured, "s", baseline, "VMA's virtual block", required=2, goal=1)
