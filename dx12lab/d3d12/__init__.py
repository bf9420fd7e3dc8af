"""Direct3D 12's rules for formats, sizes, copy layouts, tiles and heaps.

Every function takes one description, and gives plain numbers, or arrays of them, and gives
arrays. A figure that only a driver knows comes with `estimated` set.

>>> from dx12lab import d3d12
>>> d3d12.allocation_info(d3d12.ResourceDesc.buffer(100))
AllocationInfo(size=65536, alignment=65536, payload=100, estimated=False)
>>> d3d12.tiling(d3d12.ResourceDesc.texture2d(4096, 4096, "BC7_UNORM", mip_levels=0)).total_tiles
342
"""

from dx12lab.d3d12.allocation import allocation_info, combine, resource_problem
from dx12lab.d3d12.description import ResourceDesc
from dx12lab.d3d12.flags import HEAP_FLAGS, HEAP_TYPES, RESOURCE_FLAGS
from dx12lab.d3d12.footprints import copyable_footprints
from dx12lab.d3d12.formats import FORMATS, format_info
from dx12lab.d3d12.heaps import heap_admits, heap_category, heap_memory, heap_problem
from dx12lab.d3d12.tiles import TILE_BYTES, tile_shape, tiling

__all__ = [
    "FORMATS",
    "HEAP_FLAGS",
    "HEAP_TYPES",
    "RESOURCE_FLAGS",
    "TILE_BYTES",
    "ResourceDesc",
    "allocation_info",
    "combine",
    "copyable_footprints",
    "format_info",
    "heap_admits",
    "heap_category",
    "heap_memory",
    "heap_problem",
    "resource_problem",
    "tile_shape",
    "tiling",
]
