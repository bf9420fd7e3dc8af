"""How numba kernels are compiled. Import this only from modules that hold kernels."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Hold this around every call of a parallel kernel: numba's fallback threading layer
# aborts the process when two threads enter it at once.
PARALLEL_LOCK = threading.RLock()


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, releasing the GIL and cached wherever a cache can be written."""

    def compile_lazily(function: Function) -> Function:
        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # a read-only install and no writable home
            return numba.njit(nogil=True, **options)(function)

    return compile_lazily
