"""The instructions of a sample of hardware events, in the guests whose PMU counts."""

import contextlib
import io
import os
import tempfile
from pathlib import Path

import costs
from harness import as_number, require
from machine import GRANTS, PROFILES, boot
from rig import CPUS

N_SAMPLES = 50_000
WAYS = {"grouped": "a group", "ungrouped": "ungrouped", "fetched": "a group, and its counts"}


def _measure(profile, arguments):
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        with boot(Path(directory), profile, arguments) as guest:
            guest.start_daemon(GRANTS)
            counts = {rival: costs.instructions(guest, rival) for rival in WAYS}
            counts |= {rival: costs.instructions_without_cpcd(guest, rival) for rival in ["papi", "floor"]}
            return counts, max(costs.system_calls(guest, rival, N_SAMPLES) for rival in ["grouped", "ungrouped"])


def rdpmc(bench, report):
    """instructions for a direct sample of four hardware events, in guests"""
    for command in ["apt-get", "cpio", "perf"]:
        require(command)
    # Nothing is timed here.
    bench.pin(*CPUS)
    os.setpriority(os.PRIO_PROCESS, 0, 0)
    for profile in list(PROFILES.values())[:1 if bench.quick else None]:
        for arguments in ["", "tsc=unstable"]:
            counts, n_calls = _measure(profile, arguments)
            machine = f"{profile.name} {arguments}".strip()
            for rival, what in WAYS.items():
                report.figure(f"{machine}, {what}", counts[rival], as_number)
                report.versus("PAPI_read", counts["papi"], at_most=None if rival == "fetched" else 0.6)
                report.versus("a bare loop", counts["floor"])
            report.figure(f"{machine}, system calls in {N_SAMPLES:,} samples", n_calls, as_number, at_most=0)
