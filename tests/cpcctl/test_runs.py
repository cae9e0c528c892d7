"""The options of stat that say when and how often to count, and what becomes of an event that cannot be counted."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from rig import ALLOW_ALL, CPUS, wait_until

START_UP = 4000
TWELVE = ",".join(f"r{code:x}" for code in range(0xC0, 0xCC))
PERFS_LATER_OPTIONS = ["--per-cache", "--per-cluster", "--record-tpebs", "--no-affinity", "--metric-no-threshold"]


def test_every_option_of_perf_is_taken_or_refused_with_what_to_write(rig):
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    usage = subprocess.run(["perf", "stat", "-h"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    options = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)( <)?", usage, re.M)
    if len(options) < 30:
        pytest.skip("this perf lists no options")
    for letter, name, value in [*options, *(("", name, "") for name in PERFS_LATER_OPTIONS)]:
        for option in filter(None, [letter, name]):
            result = rig.run("cpcctl", "stat", option, *["1"] * bool(value), "--help")
            assert result.returncode == 0 or re.search(f"perf's {option} is not taken: .{{10}}", result.stderr), option
    assert "--save" in rig.run("cpcctl", "stat", "record", "true").stderr


@pytest.mark.parametrize("failure", ["-e no-such-event true", "no-such-program", "--pre false true"])
def test_a_failed_run_leaves_the_output_file_as_it_was(rig, daemon, failure):
    daemon.cpcctl("stat", "-o", "kept", "true", check=True)
    before = (rig.home / "kept").read_text()
    for name in ["kept", "absent"]:
        assert daemon.cpcctl("stat", "-o", name, *failure.split()).returncode in (125, 127)
    assert (rig.home / "kept").read_text() == before != "" and not (rig.home / "absent").exists()


def test_a_run_replaces_all_of_a_longer_file(rig, daemon):
    daemon.cpcctl("stat", "-o", "out", "true", check=True)
    daemon.cpcctl("stat", "-o", "out", "-x", ",", "-e", "faults", "true", check=True)
    assert (rig.home / "out").read_text().count("\n") == 1
    daemon.cpcctl("stat", "-o", "out", "-x", ",", "--null", "true", check=True)
    assert (rig.home / "out").read_text() == ""


def test_rows_have_the_times_and_the_number_of_runs(rig, daemon):
    command = rig.command("spin 30 sleep 1 30000")
    *times, clock = daemon.stat("-r", "2", "-e", "duration_time,user_time,system_time,task-clock", "--", *command)
    assert [row["count"] for row in times] == pytest.approx([clock[f"{k}_ns"] for k in ["elapsed", "user", "system"]])
    assert clock["runs"] == 2 and clock["elapsed_ns"] >= 60e6 and clock["user_ns"] + clock["system_ns"] >= 29e6
    (row,) = daemon.stat("--null", "--", *command)
    assert row.keys() == {"elapsed_ns", "user_ns", "system_ns", "runs"}


def test_an_event_in_two_groups_is_told_apart(daemon):
    arguments = ["-e", "{faults,minor-faults},{faults,task-clock},software/config=2,name=mine/", "true"]
    rows = daemon.stat(*arguments)
    assert [(row.get("group"), row.get("name")) for row in rows] == [(1, None)] * 2 + [(2, None)] * 2 + [(None, "mine")]
    assert re.findall(r"(\S+?)(?::u)? \[group (\d)\]", daemon.cpcctl("stat", *arguments).stderr) == [
        ("faults", "1"), ("faults", "2")]


def test_short_j_has_the_keys_of_perf_too(daemon):
    row = json.loads(daemon.cpcctl("stat", "-j", "-e", "software/config=2,name=mine/", "true", check=True).stderr)
    assert (row["event"], float(row["counter-value"]), row["pcnt-running"]) == ("mine", row["count"], 100)


def test_keep_going_marks_an_event_and_is_offered(daemon):
    arguments = ["-e", "sched:sched_switch,{faults,no-such-event}", "--", "sh", "-c", "exit 3"]
    refused = daemon.cpcctl("stat", *arguments)
    assert refused.returncode == 125 and "--keep-going" in refused.stderr
    result = daemon.cpcctl("stat", "--keep-going", "--json", *arguments)
    rows = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    assert [(row["state"], row["count"] is None) for row in rows] == [
        ("not-supported", True), ("exact", False), ("not-supported", True)]
    assert result.returncode == 3 and "cannot count no-such-event" in result.stderr
    assert "<not supported>" in daemon.cpcctl("stat", "--keep-going", "-e", "no-such-event", "true", check=True).stderr
    assert daemon.cpcctl("stat", "--keep-going", "-e", "faults", "-p", "2147483647", "true").returncode == 125


@pytest.mark.parametrize("options", ["-M ipc", "--topdown"])
def test_keep_going_leaves_out_a_metric(rig, daemon, options):
    rig.require_no_pmu()
    refused = daemon.cpcctl("stat", *options.split(), "echo", "ran")
    assert (refused.returncode, refused.stdout) == (125, "") and "--keep-going" in refused.stderr
    result = daemon.cpcctl("stat", "--keep-going", *options.split(), "echo", "ran", check=True)
    assert result.stdout == "ran\n" and "Left out" in result.stderr


def test_a_delay_leaves_out_the_start(rig, daemon):
    process = daemon.spawn("cpcctl", "stat", "--json", "-D", "1000", "-e", "faults", *rig.command("pages 9000 wait"))
    process.read_line()
    wait_until(lambda: '"enabled":true' in daemon.cpcctl("status", "--json").stdout, "the end of the delay")
    assert 2000 <= json.loads(process.finish("pages 2000\n").stderr)["count"] < 9000


def test_what_was_never_enabled_has_no_count(daemon):
    result = daemon.cpcctl("stat", "--json", "-D", "600000", "-e", "faults", "true", check=True)
    assert json.loads(result.stderr.splitlines()[0])["count"] is None and "nothing was counted" in result.stderr


def test_control_takes_orders_as_programs_end_them_and_acknowledges_each(rig, daemon):
    (orders, to_stat), (from_stat, acks) = os.pipe(), os.pipe()
    for fd in [orders, to_stat, from_stat, acks]:
        rig.callback(os.close, fd)
    target = rig.workload()
    process = daemon.spawn("cpcctl", "stat", "--json", "-e", "faults", "-p", target.pid, "-D", "-1",
                           f"--control=fd:{orders},{acks}", pass_fds=[orders, acks])
    for order, pages in [(b"ping\n", 7000), (b"enable\n\0", 5000), (b"disable", 7000), (b"evlist\0", 7000),
                         (b"enable\r\n", 5000)]:
        os.write(to_stat, order)
        assert os.read(from_stat, 64) == b"ack\n\0"
        target.do(f"pages {pages}")
    target.go("exit 0")
    row, note = process.finish().stderr.splitlines()
    assert 10000 <= json.loads(row)["count"] < 10000 + START_UP and "did nothing for 'evlist'" in note


def test_hooks_run_around_each_run_and_a_failed_one_loses_no_run(rig, daemon):
    result = daemon.cpcctl("stat", "-r", "2", "--pre", "echo pre", "--post", "echo post; exit 4", "echo", "run")
    assert (result.returncode, result.stdout.split()) == (0, ["pre", "run", "post"] * 2) and "status 4" in result.stderr
    result = daemon.cpcctl("stat", "--json", "-e", "faults", "-r", "3", "--pre", "mkdir once 2>&1", "true")
    assert result.returncode == 125 and '"runs":1' in result.stderr and "only 1 of 3" in result.stderr


def test_the_last_interval_ends_the_counting_and_not_the_command(rig, daemon):
    options = ["--json", "-I", "5", "--interval-count", "2", "-e", "faults"]
    process = daemon.spawn("cpcctl", "stat", *options, *rig.command("wait exit 6"))
    assert all("time" in json.loads(process.read_line(process.stderr)) for _ in range(2))
    result = process.finish("\n")
    assert (result.returncode, result.stderr) == (6, "")


def test_repeating_for_ever_reports_each_run(daemon):
    process = daemon.spawn("cpcctl", "stat", "--json", "-r", "0", "-e", "faults", "true")
    assert [json.loads(process.read_line(process.stderr))["runs"] for _ in range(3)] == [1] * 3
    process.send_signal(signal.SIGINT)
    assert process.finish().returncode in (0, 130)


def test_the_table_of_runs_and_plain_numbers(rig, daemon):
    options = ["-r", "3", "--table", "--no-big-num", "-e", "faults"]
    table = daemon.cpcctl("stat", *options, *rig.command("pages 2000")).stderr
    assert len(re.findall(r"^ +\d\.\d{6} \([+-]\d\.\d{6}\)", table, re.M)) == 3
    assert re.search(r"^ +\d{4} +faults", table, re.M)


@pytest.mark.root
def test_domains_sum_their_cpus(rig):
    daemon = rig.daemon(ALLOW_ALL)
    for option in ["--per-core", "--per-die", "--per-socket", "--per-node"]:
        rows = daemon.stat("-a", option, "-e", "cpu-clock,faults", "--", *rig.command("pages 5000 sleep 1 100000"))
        assert sum(row["cpus"] for row in rows[::2]) >= len(CPUS) and sum(row["count"] for row in rows[1::2]) >= 5000
        assert all(row["count"] >= row["cpus"] * 100e6 for row in rows[::2])


@pytest.mark.root
def test_a_cgroup_has_a_line_for_each_cpu(rig):
    daemon, cgroup = rig.daemon(ALLOW_ALL), rig.cgroup()
    steps = f"echo $$ >{cgroup}/cgroup.procs; exec {rig.program('workload')} cpu {CPUS[-1]} pages 5000"
    rows = daemon.stat("-G", cgroup, "-A", "-e", "faults", "sh", "-c", steps, user=0)
    assert [row["cpu"] for row in rows if row["count"] >= 5000] == [CPUS[-1]] and len(rows) >= len(CPUS)


@pytest.mark.root
def test_passes_count_everything_without_turns(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    result = daemon.cpcctl("stat", "--json", "--passes", "-r", "2", "-a", "-e", f"{TWELVE},cs,{{cycles,instructions}}",
                           "--", "sh", "-c", "echo ran; sleep 0.03", check=True)
    rows = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    assert {(row["state"], row["runs"]) for row in rows} == {("exact", 2)} and all(row["count"] for row in rows[-2:])
    assert [row["pass"] for row in rows] == [1] * 6 + [2] * 6 + [1, 3, 3] and result.stdout == "ran\n" * 6
    assert daemon.cpcctl("stat", "--passes", "-a", "-e", "cycles", "echo", "ran").stdout == "ran\n"
