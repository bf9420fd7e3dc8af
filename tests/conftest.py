import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import unavailable
from tests.windows import machine

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # at Python's 700, collecting takes a tenth of the run


@pytest.fixture(scope="session")
def shared():
    """The folder of recordings and third-party samples, which the repository does not hold."""
    folder = os.environ.get("DX12LAB_SHARED")
    if folder == "none":  # how a CI that cannot have the folder says so
        pytest.skip("DX12LAB_SHARED is none")
    if not folder or not (Path(folder) / "reference").is_dir():
        unavailable("DX12LAB_SHARED does not name the folder of reference recordings")
    return Path(folder)


@pytest.fixture(scope="session")
def windows():
    """Runs Windows programs, and Windows Python with this checkout."""
    with machine.running() as running:
        yield running


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "windows" in item.fixturenames:
            item.add_marker("windows")
            item.add_marker("slow")
