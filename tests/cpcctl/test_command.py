"""What stat does to the command that it runs, and what comes back from it."""

import json
import os
import signal
import time

import pytest
from rig import ALLOW_ALL, IS_ROOT, wait_until
from rig.processes import PATIENCE

MODES = ["", "-r 2", "-I 10", "-a", "-a -A", "--timeout 60000", "-o counts", "--json", "--csv", "-x ,"]


@pytest.fixture(scope="module", name="daemon")
def shared_daemon(module_rig):
    return module_rig.daemon(ALLOW_ALL)


def start_stat(daemon, *options, command=None):
    """Returns when the command is running."""
    command = command or daemon.rig.command("pages 1000 wait")
    process = daemon.spawn("cpcctl", "stat", "-e", "page-faults:u", *options, "--", *command)
    assert process.read_line()
    return process


@pytest.mark.parametrize("mode", MODES)
def test_exit_status_and_fatal_signal_come_through(daemon, mode):
    if "-a" in mode and not IS_ROOT:
        daemon.rig.require_paranoia(-1, 0)
    for steps, status in [("exit 7", 7), ("signal 9", 137)]:
        assert daemon.cpcctl("stat", *mode.split(), "--", *daemon.rig.command(steps)).returncode == status


def test_a_command_that_cannot_run_has_the_shells_statuses_and_no_counts(daemon):
    for program, status in [("no-such-program", 127), ("/dev/null", 126)]:
        result = daemon.cpcctl("stat", "--", program)
        assert (result.returncode, result.stderr.count("\n")) == (status, 1)
        assert program in result.stderr


def test_a_run_that_failed_is_not_hidden_by_a_later_one(daemon):
    result = daemon.cpcctl("stat", "-r", "3", "--", "sh", "-c", "test -e once || { : > once; exit 3; }")
    assert result.returncode == 3 and "failed in 1 of 3 runs" in result.stderr


@pytest.mark.parametrize("options", ["-e no-such-event", "-e {cs", "-o /dev/full", "-o no/such/file", "-M nothing"])
def test_our_own_failure_comes_before_the_command(daemon, options):
    result = daemon.cpcctl("stat", *options.split(), "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.startswith("cpcctl: ")


def test_a_write_that_fails_later_is_a_failure(daemon):
    result = daemon.run("prlimit", "--fsize=10", daemon.rig.program("cpcctl"), "stat", "-o", "small", "--", "true")
    assert result.returncode == 125 and "cannot write to small" in result.stderr


def odd_signals():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])


@pytest.mark.parametrize("prepare", [None, odd_signals, lambda: os.close(0)], ids=["plain", "signals", "no-stdin"])
@pytest.mark.parametrize("command", ["grep -E ^Sig(Blk|Ign) /proc/self/status", "ls /proc/self/fd"])
def test_the_command_inherits_what_it_would_without_us(rig, prepare, command):
    rig.require_perf()
    options = {"preexec_fn": prepare, "check": True}
    counted = rig.run("cpcctl", "--standalone", "stat", "-e", "task-clock", "-o", "counts", *command.split(), **options)
    assert counted.stdout == rig.run(*command.split(), **options).stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_prints_the_totals_so_far(daemon, number, send):
    process = start_stat(daemon, "--json")
    send(process.pid, number)
    assert json.loads(process.read_line(process.stderr))["count"] >= 1000
    assert process.wait() == 128 + number


def test_a_private_daemon_outlives_a_signal_to_the_whole_group(rig):
    rig.require_perf()
    process = rig.spawn("cpcctl", "--standalone", "stat", "--json", "-e", "faults", *rig.command("pages 1000 wait"))
    process.read_line()
    os.killpg(process.pid, signal.SIGTERM)
    assert json.loads(process.read_line(process.stderr))["count"] >= 1000


@pytest.mark.parametrize("options", [[], ["-I", "1"]], ids=["at-the-last-sample", "at-an-interval"])
def test_a_signal_ends_the_wait_for_a_frozen_daemon(rig, options):
    daemon = rig.daemon()
    process = start_stat(daemon, "-o", "counts", *options)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        assert "interrupted while cpcd did not answer" in process.read_line(process.stderr)
        assert process.wait(PATIENCE) == 125  # So the command has had the signal too.
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_the_totals_do_not_wait_for_a_command_that_ignores_ctrl_c(daemon):
    process = start_stat(daemon, "--json", command=["sh", "-c", "trap '' INT; echo; read line; exit 4"])
    os.killpg(process.pid, signal.SIGINT)
    assert json.loads(process.read_line(process.stderr))["count"] > 0
    assert process.finish("\n").returncode == 4


def test_an_interrupted_run_stays_out_of_the_mean(daemon):
    workload = daemon.rig.program("workload")
    script = f"test -e first && exec {workload} wait; : > first; exec {workload} pages 5000"
    process = start_stat(daemon, "--json", "-r", "5", command=["sh", "-c", script])
    os.killpg(process.pid, signal.SIGINT)
    assert json.loads(process.read_line(process.stderr))["count"] >= 5000
    result = process.finish()
    assert result.returncode == 130 and "run 2 was interrupted" in result.stderr


def test_the_timeout_ends_the_command(daemon):
    result = daemon.cpcctl("stat", "--timeout", "20", "--", "sleep", "600")
    assert result.returncode == 128 + signal.SIGTERM and "at the timeout" in result.stderr


def test_losing_the_daemon_is_a_failure_that_lets_the_command_finish(rig):
    daemon = rig.daemon()
    process = start_stat(daemon, "-I", "10", "-o", "counts", command=rig.command("wait print finished"))
    wait_until(lambda: (rig.home / "counts").read_text(), "an interval")
    daemon.kill()
    assert process.read_line(process.stderr).startswith("cpcctl: ")
    result = process.finish("\n")
    assert (result.returncode, result.stdout.strip()) == (125, "finished")


@pytest.mark.root
def test_a_privileged_exec_is_said_to_end_the_counting(rig):
    program, daemon = rig.set_id_copy("id"), rig.daemon()
    assert "ended early" in daemon.cpcctl("stat", "--", "env", program).stderr
    assert daemon.stat("-e", "faults", "--", "env", program)[0]["ended"] == "privileged-exec"
    table = daemon.cpcctl("stat", "-e", "faults", "--", "sh", "-c", f"{program}; true").stderr
    assert "(incomplete: privileged-exec)" in table and "may be missing" in table
