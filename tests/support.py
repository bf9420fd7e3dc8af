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
