"""Feedback simulated from the built-in scenes."""

from pathlib import Path

import dx12lab


def simulated(path: Path) -> None:
    """The scene that the file is named after, with every option at its default."""
    dx12lab.save(dx12lab.simulate_feedback(path.stem), path)
