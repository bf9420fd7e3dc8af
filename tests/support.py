"""Helpers that tests of every part share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def unavailable(reason):
    """Skip a test that lacks a tool or data, except in CI, where nothing may be missing."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def texture_map(feedback, frame, texture):
    """One MinMip map as (y, x). `frame` and `texture` are positions, not ids."""
    rows, columns = feedback["texture_map_height"].values, feedback["texture_map_width"].values
    start = (rows * columns)[:texture].sum()
    cells = feedback["min_mip"].values[frame, start : start + rows[texture] * columns[texture]]
    return cells.reshape(rows[texture], columns[texture])
