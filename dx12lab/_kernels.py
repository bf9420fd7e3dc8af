"""How numba kernels are declared, cached and spread over the cores.

Import this only from modules that hold kernels, since numba is slow to import.

No kernel uses `parallel=True`: numba's fallback threading layer aborts the process when two
threads enter it at once. Kernels are serial and release the GIL, and `in_pieces` calls them from
Python threads.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from dx12lab._progress import clock

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# `_nrt` is private to numba. It turns off reference counts, which cost an atomic operation for
# each array passed in each call: with them, the benchmarks of `stream` and `replay` take about
# twice as long.
_NO_ALLOCATION = {"_nrt": False, "error_model": "numpy"}
_PIECES_PER_THREAD = 4


def kernel(function: Function) -> Function:
    """A kernel that makes no arrays. Dividing by zero in it raises nothing."""
    return _compiled(function, **_NO_ALLOCATION)


def allocating_kernel(function: Function) -> Function:
    """A kernel that makes arrays."""
    return _compiled(function)


def inline_kernel(function: Function) -> Function:
    """A part of the kernels that call it. It makes no arrays. Python runs it uncompiled."""
    return register_jitable(forceinline=True, **_NO_ALLOCATION)(function)


def record(*names: str) -> np.dtype[Any]:
    """The dtype of a row of 64-bit integers, whose fields kernels read as attributes."""
    return np.dtype([(name, np.int64) for name in names])


def in_pieces(work: Callable[[int, int], Result], count: int, multiple: int) -> list[Result]:
    """The results of `work(start, stop)` over `range(count)`, cut at multiples of `multiple`."""
    threads = numba.config.NUMBA_NUM_THREADS
    step = multiple * max(1, -(-count // (multiple * threads * _PIECES_PER_THREAD)))
    pieces = [(start, min(start + step, count)) for start in range(0, max(count, 1), step)]
    if threads == 1 or len(pieces) == 1:
        return [work(*piece) for piece in pieces]
    return list(_pool(threads, os.getpid()).map(lambda piece: work(*piece), pieces))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, f"dx12lab-{process}")


def _compiled(function: Function, **options: Any) -> Function:
    """`numba.njit`, cached wherever a cache can be written and is whole."""
    if numba.config.DISABLE_JIT:
        return function
    source, name = Path(function.__code__.co_filename), function.__name__
    # numba watches only the kernel's own file, and would run stale code from any other. It
    # names its files after the function, so another edition of the code gets other files.
    function.__qualname__ = f"v{_edition(source.parent)}.{name}"
    compiled = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # a read-only install and no writable home
        folder = Path(numba.njit(cache=True)(function).stats.cache_path)
        compiled.compile = _Cache(compiled, folder, source.stem, name).compile
    return compiled


class _Cache:
    """numba's files for one kernel, with a checksum: it would run damaged machine code."""

    def __init__(self, compiled: Any, folder: Path, module: str, name: str) -> None:
        self._compiled, self._compile = compiled, compiled.compile
        self._folder, self._pattern = folder, f"{module}.*.{name}-*.nb[ic]"
        self._seal = folder / f"{module}.{name}.sha256"
        self._is_checked, self._checking = False, threading.Lock()

    def compile(self, signature: Any) -> Any:
        # A second thread must wait, or it would compile with no cache. A cache that cannot be
        # read or cleared is not used.
        with self._checking, suppress(OSError, RuntimeError):
            if not self._is_checked:
                self._is_checked = True
                self._clear_unless_whole()
                self._compiled.enable_caching()
        misses = self._compiled.stats.cache_misses.total()
        try:
            result = self._compile(signature)
        except OSError:  # as from a full disk: it is compiled by now, and only not stored
            return self._compile(signature)
        if self._compiled.stats.cache_misses.total() > misses:
            with suppress(OSError):
                self._seal.write_bytes(self._checksum())
        return result

    def _clear_unless_whole(self) -> None:
        if not self._seal.is_file() or self._seal.read_bytes() != self._checksum():
            for path in self._files():
                path.unlink(missing_ok=True)

    def _checksum(self) -> bytes:
        # With the edition in it, the files of older ones are cleared too.
        digest = hashlib.sha256(self._compiled.py_func.__qualname__.encode())
        for path in self._files():
            digest.update(path.read_bytes())
        return digest.digest()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(self._pattern))


class _Compiling(event.Listener):
    """Says so while a kernel of ours compiles, which numba does for one thread at a time."""

    def __init__(self) -> None:
        self._steps: list[ExitStack] = []

    def on_start(self, start: Any) -> None:
        self._steps.append(step := ExitStack())
        module = start.data["dispatcher"].py_func.__module__ or ""
        if len(self._steps) == 1 and module.startswith("dx12lab."):
            step.enter_context(clock("Compiling, for the first use only"))

    def on_end(self, _: Any) -> None:
        if self._steps:  # unless it began before this module was imported
            self._steps.pop().close()


event.register("numba:compile", _Compiling())


@cache
def _edition(folder: Path) -> str:
    """Changes with any file of an installed package; in a checkout, with those of `folder`."""
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join([_installed_files(), *sources])).hexdigest()[:8]


@cache
def _installed_files() -> bytes:
    found = distributions(name="dx12lab", path=[str(Path(__file__).parents[1])])
    return "".join(each.read_text("RECORD") or "" for each in found).encode()
