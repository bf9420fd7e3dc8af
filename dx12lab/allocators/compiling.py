"""How the allocators' kernels are compiled. They allocate nothing, so they count no references."""

from typing import Any

import numpy as np

from dx12lab._kernels import kernel

#: For a kernel that Python calls.
entry = kernel(_nrt=False)
#: For one that only kernels call. Without wrappers for Python it compiles several times faster.
inner = kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
#: Wrap a constant or a 32-bit index that is passed on, or the callee is compiled once more for it.
wide: Any = np.int64


def record(*names: str) -> Any:
    """The dtype of a row of 64-bit integers, whose fields kernels read as attributes."""
    return np.dtype([(name, "i8") for name in names])
