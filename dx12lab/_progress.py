"""Progress for long work."""

import sys
import threading
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, total: int | None, unit: str) -> Any:
    """A context manager with `update(n)`. It appears after a second, for a person only.

    The bar is plain text, so it leaves no dead widget in a saved notebook. Work on another thread
    is part of something that has a bar of its own.
    """
    in_notebook = _is_in_notebook()
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        desc=description,
        file=sys.stdout if in_notebook else sys.stderr,  # Jupyter shows standard error in red
        total=total,
        unit=unit,
        unit_scale=unit == "B" or (total is not None and not 0 < total < 100_000),
        delay=1,
        leave=False,
        disable=not watched or threading.current_thread() is not threading.main_thread(),
    )


def _is_in_notebook() -> bool:
    """A script may import ipykernel too, and its standard output must stay clean."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")
