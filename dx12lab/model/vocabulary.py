"""The words that a Capture uses for Direct3D's enumerations and flags."""

from dx12lab.d3d12.flags import (
    DIMENSIONS,
    HEAP_FLAGS,
    HEAP_TYPES,
    RESOURCE_FLAGS,
    TARGET_FLAGS,
    has_flag,
)

__all__ = [
    "HEAP_FLAGS",
    "HEAP_TYPES",
    "RESOURCE_FLAGS",
    "RESOURCE_KINDS",
    "TARGET_FLAGS",
    "has_flag",
]

# The first five positions are the values of D3D12_RESOURCE_DIMENSION. "texture" is one whose
# dimension is not recorded, and "memory" is a raw allocation that resources are placed over.
RESOURCE_KINDS = (*DIMENSIONS, "texture", "memory", "other")
