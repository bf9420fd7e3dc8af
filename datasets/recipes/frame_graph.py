"""The transient targets of an invented frame at 3840x2160, as a lifetimes CSV."""

from pathlib import Path

from dx12lab import d3d12

RGBA8, RGBA16, R11 = "R8G8B8A8_UNORM", "R16G16B16A16_FLOAT", "R11G11B10_FLOAT"
FULL, HALF, QUARTER = (3840, 2160), (1920, 1080), (960, 540)
# Name: size, format, the pass that writes it, and the last that reads it.
TARGETS = {
    "depth": (FULL, "D32_FLOAT", 0, 14),
    "depth pyramid": (HALF, "R32_FLOAT", 1, 9),
    "albedo": (FULL, RGBA8, 2, 8),
    "normals": (FULL, "R10G10B10A2_UNORM", 2, 9),
    "material": (FULL, RGBA8, 2, 9),
    "velocity": (FULL, "R16G16_FLOAT", 2, 16),
    "shadow map": ((4096, 4096), "D32_FLOAT", 3, 5),
    "shadow mask": (FULL, "R8_UNORM", 4, 8),
    "fog": (QUARTER, RGBA16, 5, 12),
    "occlusion raw": (FULL, "R8_UNORM", 6, 7),
    "occlusion": (FULL, "R8_UNORM", 7, 8),
    "lit": (FULL, RGBA16, 8, 12),
    "reflections raw": (HALF, RGBA16, 9, 10),
    "reflections": (FULL, R11, 10, 12),
    "particles": (HALF, RGBA16, 11, 12),
    "scene": (FULL, RGBA16, 12, 13),
    "anti-aliased": (FULL, RGBA16, 13, 15),
    "focus": (FULL, "R16_FLOAT", 14, 15),
    "near blur": (HALF, RGBA16, 14, 15),
    "far blur": (HALF, RGBA16, 14, 15),
    "focused": (FULL, RGBA16, 15, 16),
    "motion blurred": (FULL, RGBA16, 16, 19),
    "bloom down": (HALF, R11, 17, 18),
    "bloom": (HALF, R11, 18, 19),
    "tone mapped": (FULL, RGBA8, 19, 21),
    "interface": (FULL, RGBA8, 20, 21),
}


def frame_targets(path: Path) -> None:
    lines = ["id,lower,upper,size,alignment"]
    for name, (size, texel, first, last) in TARGETS.items():
        info = d3d12.allocation_info(d3d12.ResourceDesc.texture2d(*size, texel))
        lines.append(f"{name},{first},{last + 1},{info.size},{info.alignment}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
