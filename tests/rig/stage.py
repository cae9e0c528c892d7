"""Copies of the built programs in a place that every user can reach."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("CPCD_BUILD_DIR", SOURCE_DIR / "build")).resolve()

SHORT_NAMES = {
    "cpcd": "daemon/cpcd",
    "cpcctl": "client/cpcctl/cpcctl",
    "cpcd-exporter": "client/exporter/cpcd-exporter",
    "workload": "tests/rig/workload",
}

os.umask(0o022)


def public_directory():
    directory = Path(tempfile.mkdtemp(prefix="cpcd-")).resolve()
    directory.chmod(0o755)
    return directory


def _copy(relative, stage):
    copy = stage / relative
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(BUILD_DIR / relative, copy)
        copy.chmod(0o755)
    return copy


@functools.cache
def _stage():
    """It has the build tree's layout, so that run paths and the search for cpcd work as they do there."""
    stage = public_directory()
    atexit.register(shutil.rmtree, stage, ignore_errors=True)
    for needed in [*BUILD_DIR.glob("client/*/*.so*"), *BUILD_DIR.glob("daemon/cpcd")]:
        if needed.is_file():
            _copy(needed.relative_to(BUILD_DIR), stage)
    return stage


def program(name):
    """The path to run for a short name, a path below the build directory, or any other command."""
    name = str(name)
    built = BUILD_DIR / SHORT_NAMES.get(name, name)
    if name in SHORT_NAMES or ("/" in name and built.is_relative_to(BUILD_DIR)):
        return str(_copy(built.relative_to(BUILD_DIR), _stage()))
    return name


def copy_sources(destination):
    """What a release needs to build: no tests, and no build directory."""

    def unwanted(directory, names):
        generated = [name for name in names if (Path(directory, name) / "meson-private").exists()]
        return [".git", "tests", *generated]

    shutil.copytree(SOURCE_DIR, destination, ignore=unwanted)
