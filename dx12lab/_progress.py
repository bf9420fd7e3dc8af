"""Progress for long work."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from tqdm.std import TqdmDefaultWriteLock, tqdm


class _Bar(tqdm):
    """Without tqdm's lock between processes, of which Python warns when a kernel restarts."""


_Bar.set_lock(TqdmDefaultWriteLock.th_lock)


def progress_bar(description: str, total: int | None, unit: str) -> Any:
    """A context manager with `update(n)`. It appears after a second, for a person only.

    The bar is plain text, so it leaves no dead widget in a saved notebook. Work on another thread
    is part of something that has a bar of its own.
    """
    stream = _watched_stream()
    return _Bar(
        desc=description,
        file=stream,
        total=total,
        unit=unit,
        unit_scale=unit == "B" or (total is not None and not 0 < total < 100_000),
        delay=1,
        leave=False,
        disable=stream is None or threading.current_thread() is not threading.main_thread(),
    )


@contextmanager
def clock(description: str) -> Iterator[None]:
    """A line with the time so far, at once and from any thread, over any bar that is showing."""
    stream, layout = _watched_stream(), "{desc}: {elapsed}"
    bar = _Bar(
        desc=description,
        file=stream,
        bar_format=layout,
        position=0,
        leave=False,
        disable=not stream,
    )
    with bar, ticking(bar):
        yield


@contextmanager
def ticking(bar: Any) -> Iterator[None]:
    """Lets a bar appear, and its clock run, during one long step such as compiling a kernel."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(bar.mininterval * 2):
            bar.update(0)

    if bar.disable:
        yield
        return
    bar.miniters, bar.dynamic_miniters = 0, False  # or it would wait for the next whole step
    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


def _watched_stream() -> TextIO | None:
    if _is_in_notebook():
        return sys.stdout  # Jupyter shows standard error in red
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None


def _is_in_notebook() -> bool:
    """A script may import ipykernel too, and its standard output must stay clean."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")
