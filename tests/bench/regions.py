"""What a begin and an end of a region cost: on this machine, and in instructions in a guest whose PMU counts."""

import collections
import contextlib
import io
import json
import os
import tempfile
from pathlib import Path

from harness import EVENTS, as_number, require
from machine import GRANTS, PROFILES, boot
from rig import CPUS

PROGRAM = "tests/regions/costs"
PAIRS_IN_A_STEP = 100
HARDWARE = ["instructions", "cycles", "branches", "branch-misses"]


def _times_of_a_pair(output):
    rounds = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    return {name: [time / PAIRS_IN_A_STEP for time in times] for line in rounds for name, times in line.items()}


def regions(bench, report):
    """a begin and an end of a region, idle and with four software events"""
    daemon, costs, times = bench.daemon(), bench.program(PROGRAM), collections.defaultdict(list)
    # New programs, since where a process lies in memory moves a ratio by 5%.
    for _ in range(bench.rounds(15)):
        times["idle"] += _times_of_a_pair(bench.run(costs, 40, EVENTS, "regions", check=True).stdout)["regions"]
        command = [costs, 40, EVENTS, "regions", "samples"]
        result = daemon.cpcctl("stat", "--regions", "--json", "-e", EVENTS, "--", *command, check=True)
        assert any(json.loads(row).get("calls") for row in result.stderr.splitlines()), result.stderr
        for name, rounds in _times_of_a_pair(result.stdout).items():
            times[name] += rounds
    report.figure("idle", times["idle"], at_most=5)
    report.figure("counting", times["regions"])
    report.versus("two direct samples", times["samples"], at_most=1.15)


def _count_instructions(guest, events):
    """Rivals would take each other's PICs, so each has a run to itself. The least of some rounds has no interrupt."""
    spec = ",".join(f"{event}:u" for event in events)

    def least(rival, prefix=""):
        output = guest.run(f"cd /tmp; {prefix} /build/{PROGRAM} 9 {spec} {rival}", "nobody")
        return min(_times_of_a_pair(output)[rival])

    counts = {"idle": least("regions"), "samples": least("samples")}
    counts["regions"] = least("regions", f"cpcctl stat --regions --json -o /tmp/rows -e {spec} --")
    rows = [row for row in guest.rows("cat /tmp/rows") if "region" in row]
    assert [row["state"] for row in rows] == ["exact"] * len(events), rows
    guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    counts["papi"] = least("papi", "PAPI_EVENTS=" + ",".join(f"perf::{event.upper()}" for event in events))
    guest.run("echo 3 >/proc/sys/kernel/perf_event_paranoid")
    return counts


def regions_rdpmc(bench, report):
    """instructions for a begin and an end of a region, with hardware events, in a guest"""
    for command in ["apt-get", "cpio"]:
        require(command)
    # Nothing is timed here.
    bench.pin(*CPUS)
    os.setpriority(os.PRIO_PROCESS, 0, 0)
    for arguments in ["", "tsc=unstable"]:
        with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
            with boot(Path(directory), PROFILES["icelake"], arguments) as guest:
                guest.start_daemon(GRANTS)
                results = {n: _count_instructions(guest, HARDWARE[:n]) for n in [1, 4]}
        machine = f"icelake {arguments}".strip()
        report.figure(f"{machine}, idle", results[1]["idle"], as_number)
        for n_events, counts in results.items():
            report.figure(f"{machine}, counting {n_events}", counts["regions"], as_number)
            report.versus("two direct samples", counts["samples"], at_most=1.15)
            report.versus("PAPI_hl_region_begin and _end", counts["papi"], at_most=1)
