"""What the tests of the ways to install share. `run` in this directory installs what they need."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "guests"))
pytest.register_assert_rewrite("guest")

from debs import build_packages  # noqa: E402


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    return build_packages(tmp_path_factory.mktemp("packages"))
