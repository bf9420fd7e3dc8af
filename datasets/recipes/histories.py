"""Invented programs, written with a Recorder, for the tutorials on aliasing, leaks and growth."""

import gzip
import random
from pathlib import Path

import dx12lab
from dx12lab.d3d12 import ResourceDesc

KIB, MIB = 1 << 10, 1 << 20
BLOCK = 64 * MIB

# Name: format, the divisor of 1920x1080, flag, and offset in MiB.
TARGETS = {
    "depth": ("D32_FLOAT", 1, "depth_stencil", 0),
    "albedo": ("R8G8B8A8_UNORM", 1, "render_target", 9),
    "normals": ("R10G10B10A2_UNORM", 1, "render_target", 18),
    "material": ("R8G8B8A8_UNORM", 1, "render_target", 27),
    "shadow_mask": ("R8G8B8A8_UNORM", 1, "render_target", 36),
    "occlusion_raw": ("R16G16_FLOAT", 1, "unordered_access", 54),
    "occlusion": ("R16G16_FLOAT", 1, "render_target", 45),
    "hdr": ("R16G16B16A16_FLOAT", 1, "render_target", 54),
    "reflections": ("R11G11B10_FLOAT", 1, "unordered_access", 36),
    "bloom_down": ("R16G16B16A16_FLOAT", 2, "render_target", 9),
    "bloom": ("R11G11B10_FLOAT", 1, "render_target", 45),
    "composite": ("R16G16B16A16_FLOAT", 1, "render_target", 18),
    "ldr": ("R8G8B8A8_UNORM", 1, "render_target", 0),
}
# Pass: what it reads, and what it writes. Composite reads occlusion, whose memory bloom has.
PASSES = {
    "Depth": ("", "depth"),
    "G-buffer": ("depth", "albedo normals material"),
    "Shadows": ("depth", "shadow_mask"),
    "SSAO": ("depth normals", "occlusion_raw"),
    "SSAO blur": ("occlusion_raw", "occlusion"),
    "Lighting": ("depth albedo normals material shadow_mask occlusion", "hdr"),
    "Reflections": ("depth normals material hdr", "reflections"),
    "Bloom down": ("hdr", "bloom_down"),
    "Bloom up": ("bloom_down", "bloom"),
    "Composite": ("hdr reflections occlusion bloom", "composite"),
    "Tone map": ("composite", "ldr"),
    "UI": ("ldr", ""),
}


def deferred_frame(path: Path) -> None:
    recorder = dx12lab.Recorder()
    heap = recorder.create_heap("72 MiB", name="transient")
    for name, (texel, divisor, flag, offset) in TARGETS.items():
        desc = ResourceDesc.texture2d(1920 // divisor, 1080 // divisor, texel, flags=[flag])
        recorder.create_placed_resource(heap, offset * MIB, desc, name=name)
    for title, (reads, writes) in PASSES.items():
        recorder.set_marker(title)
        for name in writes.split():
            recorder.aliasing_barrier(after=name)
            if TARGETS[name][2] == "depth_stencil":
                recorder.clear(name)
            elif TARGETS[name][2] == "render_target":
                recorder.discard_resource(name)
        for name in reads.split():
            recorder.read(name)
        for name in writes.split():
            recorder.write(name)
    recorder.execute_command_lists()
    recorder.present()
    _write_log(recorder, path)


class _Engine:
    """Places each resource in the first 64 MiB heap with room, and releases heaps that empty."""

    def __init__(self, seed: int) -> None:
        self.recorder, self.random = dx12lab.Recorder(), random.Random(seed)
        self._heaps: dict[str, dict[str, tuple[int, int]]] = {}
        self._made = 0

    def create(self, name: str, desc: ResourceDesc) -> str:
        size = int(dx12lab.d3d12.allocation_info(desc).size)
        for heap, tenants in self._heaps.items():
            offset = 0
            for start, end in [*sorted(tenants.values()), (BLOCK, BLOCK)]:
                if start - offset >= size:
                    id_ = self.recorder.create_placed_resource(heap, offset, desc, name=name)
                    tenants[id_] = (offset, offset + size)
                    return id_
                offset = end
        self._heaps[self.recorder.create_heap(BLOCK, name=f"block {self._made}")] = {}
        self._made += 1
        return self.create(name, desc)

    def release(self, id_: str) -> None:
        heap = next(heap for heap, tenants in self._heaps.items() if id_ in tenants)
        self.recorder.release(id_)
        del self._heaps[heap][id_]
        if not self._heaps[heap]:
            self.recorder.release(heap)
            del self._heaps[heap]

    def target(self, name: str, side: tuple[int, int], texel: str, flag: str) -> None:
        desc = ResourceDesc.texture2d(*side, texel, flags=[flag])
        self.recorder.create_committed_resource(desc, name=name)

    def assets(self, owner: str, count: int) -> list[tuple[str, ResourceDesc]]:
        """Textures, with a mesh among every four."""
        pick = self.random.choice
        return [
            (f"{owner}/texture_{number}", _texture(pick([512, 1024, 1024, 2048, 2048])))
            if number % 4
            else (f"{owner}/mesh_{number}", ResourceDesc.buffer(pick(range(4, 64)) * 64 * KIB))
            for number in range(count)
        ]


def level_loads(path: Path) -> None:
    """Each level leaks two decals. The first also creates four small buffers that stay."""
    engine = _Engine(seed=4)
    recorder = engine.recorder
    recorder.set_budget("768 MiB")
    engine.target("Frame/colour", (2560, 1440), "R16G16B16A16_FLOAT", "render_target")
    engine.target("Frame/depth", (2560, 1440), "D32_FLOAT", "depth_stencil")
    for name, desc in engine.assets("UI", 12):
        engine.create(name, desc)
    recorder.set_marker("menu")
    levels = {"Harbour": 210, "Forest": 160, "Citadel": 290, "Desert": 140, "Glacier": 200}
    for level, count in levels.items():
        recorder.set_marker(level)
        loaded = []
        for number, (name, desc) in enumerate(engine.assets(level, count)):
            loaded.append(engine.create(name, desc))
            if level == "Harbour" and number in (80, 120, 160, 200):
                engine.create(f"Particles/pool_{number // 40 - 2}", ResourceDesc.buffer(MIB))
            if number in (4, 8):
                engine.create(f"Decals/{level}_{number // 4}", _texture(2048, mips=1))
            if number % 10 == 0:
                recorder.present()
        for _ in range(120):
            recorder.present()
        engine.random.shuffle(loaded)
        for id_ in loaded:
            engine.release(id_)
        recorder.present()
        recorder.set_marker("menu")
        for _ in range(40):
            recorder.present()
    _write_log(recorder, path)


def build(path: Path) -> None:
    """One scene in two builds, loaded in another order each time."""
    later = "after" in path.name
    engine = _Engine(seed=5)
    assets = [*engine.assets("Terrain", 60), *engine.assets("Characters", 40)]
    assets += engine.assets("Props", 50)[: 42 if later else 50]
    assets += [(f"Decals/scorch_{n}", _texture(1024, mips=1)) for n in range(40 * later)]
    assets.append(("Characters/hero_skin", _texture(4096 if later else 2048)))
    assets += [("", ResourceDesc.buffer(MIB))] * 6
    random.Random(int(later)).shuffle(assets)
    engine.recorder.set_budget("768 MiB")
    engine.target("Frame/colour", (2560, 1440), "R16G16B16A16_FLOAT", "render_target")
    engine.target("Frame/depth", (2560, 1440), "D32_FLOAT", "depth_stencil")
    for cascade in range(3):
        side = 4096 if later else 2048
        engine.target(f"Shadows/cascade_{cascade}", (side, side), "D32_FLOAT", "depth_stencil")
    for name, desc in assets:
        engine.create(name, desc)
    _write_log(engine.recorder, path)


def _texture(side: int, mips: int = 0) -> ResourceDesc:
    return ResourceDesc.texture2d(side, side, "BC7_UNORM", mip_levels=mips)


def _write_log(recorder: dx12lab.Recorder, path: Path) -> None:
    text = recorder.log().encode()
    path.write_bytes(gzip.compress(text, mtime=0) if path.suffix == ".gz" else text)
