"""How per-pixel kernels are compiled, and spread over the cores.

The kernels are serial and release the GIL, and Python threads share out the work. Unlike numba's
own threading layers, that is safe to enter from two threads at once and after a fork.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

from dx12lab._kernels import kernel

Result = TypeVar("Result")

# These kernels allocate nothing, so they can do without numba's reference counts, which cost an
# atomic operation for each array passed in each call.
pixel_kernel = kernel(_nrt=False, error_model="numpy")
pixel_step = kernel(_nrt=False, error_model="numpy", forceinline=True)

_PIECES_PER_THREAD = 4


def thread_count() -> int:
    """All the cores that this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_pieces(work: Callable[[int, int], Result], count: int, multiple: int) -> list[Result]:
    """The results of `work(start, stop)` over `range(count)`, cut at multiples of `multiple`."""
    threads = thread_count()
    step = multiple * max(1, -(-count // (multiple * threads * _PIECES_PER_THREAD)))
    pieces = [(start, min(start + step, count)) for start in range(0, max(count, 1), step)]
    if threads == 1 or len(pieces) == 1:
        return [work(*piece) for piece in pieces]
    return list(_pool(threads, os.getpid()).map(lambda piece: work(*piece), pieces))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, f"dx12lab-{process}")
