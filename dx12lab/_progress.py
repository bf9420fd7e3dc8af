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
    in_notebook = "ipykernel" in sys.modules
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        desc=description,
        file=sys.stdout if in_notebook else sys.stderr,  # Jupyter shows standard error in red
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=1,
        leave=False,
        disable=not watched or threading.current_thread() is not threading.main_thread(),
    )
