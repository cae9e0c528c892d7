"""What cpcctl exec costs a program."""

import json
import time

import pytest

from harness import as_number, interleave, require
from rig import BUILD_DIR


def unmodified(bench, report):
    """PAPI and perf stat under cpcctl exec"""
    if not (BUILD_DIR / "tests/preload/papi-loop").exists():
        pytest.skip("PAPI and libpfm4 were not installed at meson setup")
    daemon, under_exec = bench.daemon(), [bench.program("cpcctl"), "exec", "--"]
    papi = [bench.program("tests/preload/papi-loop"), "0", "0", "perf::PAGE-FAULTS", "perf::TASK-CLOCK"]
    software_core = {"LD_PRELOAD": bench.program("tests/preload/libsoftware-core.so")}
    perf = [require("perf"), "stat", "-x,", "-e", "page-faults", "--"]

    def read_ns(*prefix):
        return json.loads(daemon.run(*prefix, *papi, env=software_core, check=True).stdout)["read_ns"]

    def perf_ns(*prefix):
        start = time.monotonic_ns()
        daemon.run(*prefix, *perf, "true", check=True)
        return time.monotonic_ns() - start

    def faults(**env):
        command = [*perf, "env", *(f"{name}={value}" for name, value in env.items()), "true"]
        return int(daemon.run(*command, check=True).stderr.split(",")[0])

    ours, bare = interleave(bench.rounds(30), lambda: read_ns(*under_exec), read_ns)
    report.figure("PAPI_read of two software events", ours)
    report.versus("without exec", bare, at_most=1.03)
    ours, bare = interleave(bench.rounds(30), lambda: perf_ns(*under_exec), perf_ns)
    report.figure("perf stat -- true", ours)
    report.versus("without exec", bare)
    library = bench.program("client/preload/libcpcd-preload.so")
    ours, bare = interleave(bench.rounds(30), lambda: faults(LD_PRELOAD=library), faults)
    report.figure("page faults to load the library", [a - b for a, b in zip(ours, bare)], as_number)
