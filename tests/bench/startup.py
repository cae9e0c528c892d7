"""A short command, an idle daemon, and a daemon with large event tables."""

import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import EVENTS, MIB, as_number, as_size, interleave, require, resident, status_field
from rig import Client

WARMTH_SECONDS = 10


def _time_command(argv, env):
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    start = time.monotonic_ns()
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, env, file_actions=quiet), 0)
    elapsed = time.monotonic_ns() - start
    assert status == 0, f"{argv} ended with status {status}"
    return elapsed


def stat(bench, report):
    """cpcctl stat -- true, and cpcctl why -- true"""
    true, cpcctl = require("true"), bench.program("cpcctl")
    env = {**os.environ, "CPCD_SOCKET": str(bench.daemon().socket)}
    commands = [[cpcctl, "stat", "--", true], [cpcctl, "--standalone", "stat", "--", true],
                [require("perf"), "stat", "--", true], [true], [cpcctl, "why", "--", true]]
    ours, standalone, perf, floor, why = interleave(
        bench.rounds(60), *(lambda argv=argv: _time_command(argv, env) for argv in commands))
    report.figure("with a running daemon", ours)
    report.versus("true alone", floor)
    report.versus("perf stat", perf, at_most=1 / 3)
    report.figure("with --standalone", standalone)
    report.versus("perf stat", perf)
    report.figure("why, with a running daemon", why)
    report.versus("perf stat", perf, at_most=1 / 3)


def _wake_ups(daemon):
    return sum(status_field(status, field) for status in Path(f"/proc/{daemon.pid}/task").glob("*/status")
               for field in ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"])


def idle(bench, report):
    """a daemon that has served a client, and has nothing bound"""
    daemons = [bench.daemon(), bench.daemon(model=bench.model())]
    for daemon, events in zip(daemons, [EVENTS, "cycles,page-faults"]):
        daemon.stat("-e", events, "--", "true")
        daemon.connect()
    time.sleep(WARMTH_SECONDS + 1)
    before, seconds = [_wake_ups(daemon) for daemon in daemons], bench.rounds(10)
    time.sleep(seconds)
    for daemon, earlier in zip(daemons, before):
        report.figure(f"wake-ups in {seconds} s on {daemon.backend}", _wake_ups(daemon) - earlier, as_number, at_most=0)
        report.figure(f"resident on {daemon.backend}", resident(daemon.pid), as_size, at_most=8 * MIB)


def _largest_tables(bench):
    """A tree that gives every processor the largest table of the test data, and that table's name."""
    folders = list(Path(os.environ.get("CPCD_TEST_DATA", bench.home)).resolve().glob("pmu-events/x86/*/"))
    if not folders:
        pytest.skip("$CPCD_TEST_DATA does not name a directory with pmu-events/x86 in it")
    largest = max(folders, key=lambda folder: sum(file.stat().st_size for file in folder.glob("*.json")))
    tree = bench.directory()
    (tree / "x86").mkdir()
    (tree / "x86" / largest.name).symlink_to(largest)
    (tree / "x86/mapfile.csv").write_text(f"Family-model,Version,Filename,EventType\n.*,v1,{largest.name},core\n")
    return tree, largest.name


def _time_start(bench, daemon):
    """Until it has answered a hello."""
    start = time.monotonic_ns()
    process = bench.spawn(*daemon.argv, stderr=subprocess.DEVNULL)
    with socket.socket(socket.AF_UNIX) as connection:
        while connection.connect_ex(str(daemon.socket)):
            assert process.poll() is None, "the daemon did not start"
            time.sleep(0.0005)
        Client(connection).hello()
    elapsed = time.monotonic_ns() - start
    process.terminate()
    process.finish()
    return elapsed


def tables(bench, report):
    """the largest event tables, on a modelled Skylake"""
    tree, name = _largest_tables(bench)
    loaded = bench.daemon(model=bench.model("skylake"), event_tables=tree, start=False)
    bare = bench.daemon(model=bench.model("skylake"), start=False)
    starts = interleave(bench.rounds(15), lambda: _time_start(bench, loaded), lambda: _time_start(bench, bare))
    report.figure(f"ready, with {name}", starts[0], at_most=150e6)
    report.versus("with no tables", starts[1])

    loaded.start()
    bare.start()
    for daemon in (loaded, bare):
        daemon.connect().describe()  # It waits for the tables.
    report.figure("growth in resident size", resident(loaded.pid) - resident(bare.pid), as_size, at_most=5 * MIB)
    events = "task-clock,page-faults,context-switches,cpu-migrations"
    binds = bench.race("binds", 300, (loaded, 1, "thread", events), (bare, 1, "thread", events))
    report.figure("bind, sample and release", binds[0])
    report.versus("with no tables", binds[1], at_most=1.05)
    cpu = min(loaded.model.cpus)
    named, raw = bench.race("binds", 300, (loaded, 1, cpu, "l2_rqsts.all_code_rd"), (bare, 1, cpu, "re424"))
    report.figure("the same for an event of the tables", named)
    report.versus("its raw code, with no tables", raw, at_most=1.05)
