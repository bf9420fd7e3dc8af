import pytest

from tests.logger import programs


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    """The program that drives the logger with stand-ins for Direct3D's objects."""
    return programs.build_calls(tmp_path_factory.mktemp("calls"))
