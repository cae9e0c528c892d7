"""Fixtures and markers for every pytest file. tests/rig/README.md explains them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent / "model"))
pytest.register_assert_rewrite("rig")

from rig import APPORTIONED, IS_ROOT, Rig, outcomes


@pytest.fixture(name="rig")
def function_rig():
    with Rig() as rig:
        yield rig


@pytest.fixture(scope="module")
def module_rig():
    with Rig() as rig:
        yield rig


@pytest.fixture
def daemon(rig):
    """A daemon on perf with the default grants."""
    return rig.daemon()


@pytest.fixture(params=["perf", "msr"])
def start_daemon(request, rig):
    """Runs the test once for each back end. Takes the arguments of Rig.daemon()."""

    def start(config=APPORTIONED, **flags):
        return rig.daemon(config, model=rig.model("zen3") if request.param == "msr" else None, **flags)

    return start


@pytest.fixture(scope="session")
def test_data():
    directory = os.environ.get("CPCD_TEST_DATA")
    if not directory:
        pytest.skip("CPCD_TEST_DATA is not set")
    return Path(directory)


@pytest.fixture(name="german")
def german_locale(rig):
    """Only the numbers are German, because compiling a whole locale takes seconds."""
    if not shutil.which("localedef"):
        pytest.skip("localedef is not installed")
    directory = rig.directory()
    source = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3;3\nEND LC_NUMERIC\n'
    subprocess.run(["localedef", "-c", directory / "de_DE"], input=source, text=True, capture_output=True, check=False)
    env = {"LOCPATH": directory, "LC_ALL": "de_DE", "LANG": "de_DE"}
    if rig.run("/usr/bin/printf", "%.1f", "1", env=env).stdout != "1,0":
        pytest.skip("localedef cannot make a locale here")
    return env


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("root") and not IS_ROOT:
            item.add_marker(pytest.mark.skip(reason="needs root"))
        elif item.get_closest_marker("slow") and not os.environ.get("CPCD_TEST_SLOW"):
            item.add_marker(pytest.mark.skip(reason="slow: use tests/run --slow"))


def pytest_runtest_logreport(report):
    if report.failed:
        outcomes.record(report.nodeid, "failed")
    elif report.skipped:
        reason = report.wasxfail if hasattr(report, "wasxfail") else report.longrepr[2].removeprefix("Skipped: ")
        outcomes.record(report.nodeid, "skipped", reason)
    elif report.when == "call":
        outcomes.record(report.nodeid, "passed")


def pytest_collectreport(report):
    if not report.passed:
        pytest_runtest_logreport(report)


def pytest_terminal_summary(terminalreporter):
    for line in outcomes.recorded_as_tap():
        if "CPCD_TEST_TAP" in os.environ or "# SKIP" in line:
            terminalreporter.write_line(line)


def pytest_sessionfinish(session, exitstatus):
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and outcomes.recorded_as_tap():
        session.exitstatus = pytest.ExitCode.OK  # The whole file skipped itself, aloud.
