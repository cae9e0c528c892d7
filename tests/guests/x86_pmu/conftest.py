"""One guest for each profile, which all the files here share. A test leaves it as it found it, but for the daemon."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1]))

from machine import PROFILES, boot, set_watchdog  # noqa: E402


def pytest_collection_modifyitems(items):
    def is_wanted(item):
        marker = item.get_closest_marker("profiles")
        return not marker or item.callspec.params["guest"] in marker.args

    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session", name="guest", params=list(PROFILES))
def pmu_guest(request, tmp_path_factory):
    with boot(tmp_path_factory.mktemp(request.param), PROFILES[request.param]) as guest:
        yield guest


@pytest.fixture(params=[False, True], ids=["no_watchdog", "watchdog"])
def watchdog(request, guest):
    """Runs the test with the NMI watchdog off, and on."""
    set_watchdog(guest, request.param)
    yield request.param
    set_watchdog(guest, False)
