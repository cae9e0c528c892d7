"""What an ordinary user gets from `cpcctl stat`. Under root, that is uid 65534 and the daemon is root."""

import signal

import pytest
from checks import fault_event
from rig import ALLOW_ALL, CPUS, IS_ROOT, OTHER, ROOT, allow

OWN_FAILURE = 125


@pytest.mark.parametrize(
    "steps", ["pages 20000", "threads 200 [ pages 100 ]", "forks 2 [ threads 10 [ pages 1000 ] ]"]
)
def test_20000_pages_are_20000_faults_plus_start_up(rig, start_daemon, steps):
    daemon = start_daemon()
    (row,) = daemon.stat("-e", fault_event(daemon), "--", *rig.command(steps))
    assert row["mode"] == "user"
    assert row["low"] <= 20500
    assert row["high"] is None or row["high"] >= 20000
    assert row["count"] > 0
    if daemon.backend == "perf":
        assert (row["state"], row["low"], row["high"]) == ("exact", row["count"], row["count"])


@pytest.mark.root
def test_fifty_sleeps_are_at_least_fifty_context_switches(rig, start_daemon):
    (row,) = start_daemon().stat("-e", "context-switches", "--", *rig.command("sleep 50 2000"))
    assert row["state"] == "exact"
    assert row["count"] >= 50


def test_repeated_runs_give_the_mean_and_the_spread(rig, daemon):
    script = 'echo >> runs; exec "$0" pages $(($(wc -l < runs) * 10000))'
    (row,) = daemon.stat("-r", 3, "-e", "page-faults", "--", "sh", "-c", script, rig.program("workload"))
    assert (rig.home / "runs").read_text() == "\n" * 3
    assert 20000 <= row["count"] <= 21000
    assert row["stddev"] == pytest.approx(10000, rel=0.02)


@pytest.mark.parametrize(
    "mode", ["", "--json", "--csv", "-x ,", "-r 2", "-I 50", "-o out", "--timeout 60000", "standalone", "-p", "-a"]
)
def test_the_status_and_the_fatal_signal_come_through(rig, mode):
    if mode == "-a" and not IS_ROOT:
        pytest.skip("needs root")
    daemon = rig.daemon(ALLOW_ALL if mode == "-a" else "")
    arguments = {"standalone": ["--standalone", "stat"], "-p": ["stat", "-p", rig.workload().pid]}
    arguments = [*arguments.get(mode, ["stat", *mode.split()]), "-e", "page-faults", "--"]
    # On a kernel that denies perf_event_open to ordinary users, only root can stand alone.
    options = {"user": ROOT} if mode == "standalone" else {}
    for steps, status in [("exit 0", 0), ("exit 42", 42), (f"signal {signal.SIGSEGV:d}", 128 + signal.SIGSEGV)]:
        result = daemon.cpcctl(*arguments, *rig.command(steps), **options)
        assert result.returncode == status, result.stderr


@pytest.mark.root
@pytest.mark.parametrize("grant", ["any-task", "cpus", "kernel"])
def test_a_refusal_names_the_missing_grant(rig, start_daemon, grant):
    arguments = {
        "any-task": ["-e", "page-faults", "-p", rig.workload(user=OTHER).pid],
        "cpus": ["-e", "page-faults", "-C", CPUS[0]],
        "kernel": ["-e", "page-faults:k"],
    }[grant]
    daemon = start_daemon()
    result = daemon.cpcctl("stat", *arguments, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (OWN_FAILURE, "")
    assert grant in result.stderr

    daemon.reload(allow(f"own-tasks {grant}"))
    assert daemon.cpcctl("stat", *arguments, "--", "echo", "ran", check=True).stdout == "ran\n"


@pytest.mark.root
def test_the_grant_decides_the_default_mode(rig):
    for grants, mode in [("own-tasks", "user"), ("own-tasks kernel", "all")]:
        (row,) = rig.daemon(allow(grants)).stat("-e", "page-faults", "--", "true")
        assert row["mode"] == mode
