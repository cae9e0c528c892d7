"""What systemd's own tools make of the units. tests/guests runs them."""

import re
import shutil
import subprocess

import pytest
from rig.stage import BUILD_DIR, SOURCE_DIR, program

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")


@pytest.fixture(name="units")
def units_that_name_built_programs(tmp_path):
    shutil.copy(SOURCE_DIR / "systemd/cpcd.socket", tmp_path)
    for unit in (BUILD_DIR / "systemd").glob("*.service"):
        text = re.sub(r"=/\S+/(cpcd\S*)", lambda name: "=" + program(name[1]), unit.read_text())
        (tmp_path / unit.name).write_text(text)
    return tmp_path


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def test_verify_is_clean(units):
    assert len(list(units.iterdir())) == 4
    result = analyze("verify", "--recursive-errors=no", "--man=no", *units.iterdir())
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize("unit, limit", [("cpcd.service", 3.5), ("cpcd-exporter.service", 2.0)])
def test_exposure(units, unit, limit):
    report = analyze("security", "--offline=true", units / unit).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= limit, report
