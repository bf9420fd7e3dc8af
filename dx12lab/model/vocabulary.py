"""The words that a Capture uses for Direct3D's enumerations and flags."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Positions are the values of D3D12_HEAP_TYPE.
HEAP_TYPES = ("unknown", "DEFAULT", "UPLOAD", "READBACK", "CUSTOM", "GPU_UPLOAD")

# The first five positions are the values of D3D12_RESOURCE_DIMENSION. "texture" is one whose
# dimension is not recorded, and "memory" is a raw allocation that resources are placed over.
RESOURCE_KINDS = (
    *("unknown", "buffer", "texture1d", "texture2d", "texture3d"),
    *("texture", "memory", "other"),
)

HEAP_FLAGS = {
    "shared": 0x1,
    "deny_buffers": 0x4,
    "allow_display": 0x8,
    "shared_cross_adapter": 0x20,
    "deny_rt_ds_textures": 0x40,
    "deny_non_rt_ds_textures": 0x80,
    "hardware_protected": 0x100,
    "allow_write_watch": 0x200,
    "allow_shader_atomics": 0x400,
    "create_not_resident": 0x800,
    "create_not_zeroed": 0x1000,
}

RESOURCE_FLAGS = {
    "render_target": 0x1,
    "depth_stencil": 0x2,
    "unordered_access": 0x4,
    "deny_shader_resource": 0x8,
    "cross_adapter": 0x10,
    "simultaneous_access": 0x20,
    "tight_alignment": 0x400,
}
TARGET_FLAGS = RESOURCE_FLAGS["render_target"] | RESOURCE_FLAGS["depth_stencil"]


def has_flag(flags: Any, mask: int) -> NDArray[np.bool_]:
    """Whether any bit of `mask` is known to be set; unknown flags (-1) have every bit."""
    flags = np.asarray(flags)
    return (flags >= 0) & (flags & mask != 0)
