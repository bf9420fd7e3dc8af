"""Fills numba's cache by doing a little of each job. Run it as a module to wait for that."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import dx12lab

_OF_TILES = ("scene", "texture", "audit", "feedback", "run")


@contextmanager
def in_the_background(kind: str) -> Iterator[None]:
    """In a process of low priority, starting with the jobs that suit this kind of data."""
    command = [sys.executable, "-P", "-m", __name__, kind]
    quiet = subprocess.DEVNULL
    priority = getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)
    with subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=quiet, creationflags=priority
    ) as process:
        try:
            yield
        finally:
            process.kill()  # the cache notices a file that was left half written


def _heaps() -> None:
    frame, state = dx12lab.example("deferred_frame"), dx12lab.example("fragmented")
    dx12lab.aliasing(frame)
    dx12lab.advise(dx12lab.example("harbour"))  # a workbench's cards wait for these two
    dx12lab.defragment(state)
    dx12lab.defragment(state, room_for="48 MiB")
    dx12lab.defragment(state, strategy="balanced")
    dx12lab.replay(dx12lab.example("requests"))
    dx12lab.replay(dx12lab.example("level_loads"), defragment="compact")
    dx12lab.pack(dx12lab.example("frame_targets"))


def _tiles() -> None:
    scene = dx12lab.Scene.builtin("interior")
    dx12lab.FeedbackExplorer(scene)
    dx12lab.AuditView(dx12lab.audit_textures(scene, viewport=(160, 90)))
    dx12lab.StreamingExplorer(dx12lab.example("plane"))
    dx12lab.LodExplorer()
    feedback_map = dx12lab.FeedbackMap(dx12lab.Texture(256, 256, "BC7_UNORM"))
    feedback_map.write_level((0.5, 0.5), lod=0)
    feedback_map.lod((0.01, 0), (0, 0.01))


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(5)
    for job in (_tiles, _heaps) if sys.argv[-1] in _OF_TILES else (_heaps, _tiles):
        job()
