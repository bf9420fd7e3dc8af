"""Understand Direct3D 12 video memory: heaps, sampler feedback and tile streaming.

A file becomes an xarray Dataset (`load`), plain functions turn Datasets into Datasets, and
widgets show them. Only the names in `__all__` and in `dx12lab.d3d12.__all__` are public.
"""

import lazy_loader as _lazy

# The public names are listed once, in `__init__.pyi`, and imported on first use.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)

__version__ = "0.1.0"
