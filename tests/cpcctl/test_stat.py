"""The counts of stat, for each kind of target and each way of dividing them."""

import json
import os
import re
import signal
import statistics

import pytest
from rig import ALLOW_ALL, CPUS, NOBODY, allow, wait_until

# More page faults than any program here needs to start, even under a sanitizer.
START_UP = 4000
TWELVE = ",".join(f"r{code:x}" for code in range(0xC0, 0xCC))


def attach(daemon, *options):
    """Returns when it is counting."""
    process = daemon.spawn("cpcctl", "stat", "--json", "-e", "page-faults:u", *options)
    wait_until(lambda: '"enabled":true' in daemon.cpcctl("status", "--json").stdout or process.poll(), "the binding")
    return process


def rows_of(process):
    result = process.finish()
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]


def test_a_command_is_counted_with_its_threads_and_children(rig, daemon):
    command = rig.command("threads 2 [ pages 5000 ] forks 2 [ pages 5000 ]")
    (row,) = daemon.stat("-e", "Page-Faults", "--", *command)
    assert list(row)[:8] == ["event", "mode", "state", "count", "low", "high", "enabled_ns", "running_ns"]
    assert (row["event"], row["state"]) == ("Page-Faults", "exact")
    assert 20000 <= row["low"] == row["count"] == row["high"] < 20000 + START_UP
    assert 10000 <= daemon.stat("-e", "faults", "--no-inherit", "--", *command)[0]["count"] < 10000 + START_UP


@pytest.mark.root
def test_the_default_table(rig):
    daemon = rig.daemon(allow("own-tasks"))
    table = daemon.cpcctl("stat", "-r", "2", "--", *rig.command("pages 2000"), check=True).stderr
    assert re.search(r"^ +[\d.]+ msec task-clock +# +[\d.]+ CPUs utilized +\( \+- +[\d.]+% \)$", table, re.M)
    assert re.search(r"^ +\d,\d{3} +page-faults:u +# +[\d.]+ [KM]?/sec", table, re.M)
    assert re.findall(r"seconds (time elapsed|user|sys)", table) == ["time elapsed", "user", "sys"]
    assert table.count("insn per cycle") + table.count("Left out cycles, instructions") == 1


@pytest.mark.root
def test_the_default_set_leaves_out_what_is_not_granted_and_says_so_once(rig):
    daemon = rig.daemon(allow("own-tasks"), model=rig.model())
    result = daemon.cpcctl("stat", "-r", "2", "--json", "--", "true", check=True)
    assert '"page-faults"' in result.stderr and '"cycles"' not in result.stderr
    assert result.stderr.count("left out") == 1 and "apportioned" in result.stderr
    assert daemon.cpcctl("stat", "-e", "cycles", "--", "true").returncode == 125


def test_each_event_that_is_left_out_has_its_own_cause(rig):
    rig.require_perf()
    rig.require_paranoia(2)
    result = rig.run("cpcctl", "--standalone", "stat", "--json", "--", "true")
    assert result.returncode == 0
    assert re.search("left out context-switches, cpu-migrations: .*perf_event_paranoid", result.stderr)


def test_repeated_runs_give_the_mean_and_the_standard_deviation(rig, daemon):
    script = f"read pages; exec {rig.program('workload')} pages $pages"
    pages = [2000, 4000, 12000]
    (row,) = daemon.stat("-r", "3", "-e", "faults", "sh", "-c", script, input="".join(f"{n}\n" for n in pages))
    assert 0 < row["count"] - statistics.mean(pages) < START_UP
    assert row["stddev"] == pytest.approx(statistics.stdev(pages), rel=0.03)


def test_intervals_add_up_and_have_no_total_among_them(rig, daemon):
    rows = daemon.stat("-I", "10", "-e", "faults", "--", *rig.command("repeat 4 [ pages 2000 sleep 1 20000 ]"))
    times = [row["time"] for row in rows]
    assert times == sorted(set(times)) and len(times) > 1
    assert 8000 <= sum(row["count"] for row in rows) < 8000 + START_UP


def test_processes_are_summed_until_the_last_has_ended_although_a_child_lives_on(rig, daemon):
    first, second = rig.workload(), rig.workload()
    process = attach(daemon, "-p", f"{first.pid},{second.pid},{first.pid}", "-I", "5")
    process.read_line(process.stderr)
    first.go("pages 5000 exit 0")
    first.wait()
    second.go("orphan [ sleep 1 600000000 ] pages 5000 exit 0")
    assert 10000 <= sum(row["count"] for row in rows_of(process)) < 10000 + START_UP


def test_a_thread_is_counted_until_it_ends(rig, daemon):
    target = rig.workload("threads 1 [ wait pages 5000 ] pages 20000 serve")
    process = attach(daemon, "-t", target.tid)
    target.do()
    assert 5000 <= rows_of(process)[0]["count"] < 5000 + START_UP


def test_ctrl_c_ends_a_count_that_has_no_command(rig, daemon):
    target = rig.workload()
    process = attach(daemon, "-p", target.pid)
    target.do("pages 1000")
    process.send_signal(signal.SIGINT)
    assert rows_of(process)[0]["count"] >= 1000


@pytest.mark.root
def test_a_line_for_each_cpu_covers_the_whole_run(rig):
    daemon = rig.daemon(ALLOW_ALL)
    command = rig.command(f"cpu {CPUS[-1]} pages 5000 sleep 1 30000")
    for options in [[], ["-r", "2"], ["-I", "10"]]:
        rows = daemon.stat("-a", "-A", "-e", "faults", *options, "--", *command)
        assert {row["cpu"] for row in rows} >= set(CPUS)
        assert sum(row["count"] for row in rows if row["cpu"] == CPUS[-1]) >= 5000
    assert [row["cpu"] for row in daemon.stat("-C", CPUS[-1], "-A", "-e", "faults", "true")] == [CPUS[-1]]


@pytest.mark.root
def test_a_dry_run_says_whether_the_set_fits_and_runs_nothing(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))

    def dry_run(events):
        return daemon.cpcctl("stat", "--dry-run", "-a", "-e", events, "--", "echo", "ran")

    result = dry_run("cycles,instructions")
    assert (result.returncode, result.stdout) == (0, "") and "The set fits" in result.stderr
    assert "does not fit" in dry_run(TWELVE).stderr
    assert [row["coverage"] for row in daemon.stat("--dry-run", "-a", "-e", TWELVE)] == [0.5] * 12
    result = dry_run("{" + TWELVE + "}")
    assert result.returncode == 125 and "group" in result.stderr


@pytest.mark.root
def test_multiplexed_counts_are_marked_in_the_table(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    table = daemon.cpcctl("stat", "-a", "-e", TWELVE, "--timeout", "100", check=True).stderr
    assert len(re.findall(r"^ +(~[\d,]+ .*% coverage\)|<waiting> .*)$", table, re.M)) == 12


@pytest.mark.root
def test_threads_that_start_later_get_their_own_rows(rig, daemon):
    steps = "name main threads 1 [ name first pages 5000 ] threads 1 [ name second pages 10000 ]"
    rows = daemon.stat("--per-thread", "-e", "faults", "--", *rig.command(steps))
    counts = {row["command"]: row["count"] for row in rows if "tid" in row}
    assert counts["main"] < START_UP
    assert 5000 <= counts["first"] < 5000 + START_UP and 10000 <= counts["second"] < 10000 + START_UP


@pytest.mark.root
def test_each_cgroup_gets_its_own_rows(rig):
    daemon, parent = rig.daemon(ALLOW_ALL), rig.cgroup(NOBODY)
    pages, targets = {"a": 5000, "b": 10000, "with,comma": 0}, {}
    for name in pages:
        (parent / name).mkdir()
        targets[name] = rig.workload()
        targets[name].move_to(parent / name)
    command = rig.command("wait")
    process = attach(daemon, "-G", f"{parent}/a,/{parent.name}/b", "-G", parent / "with,comma", "--", *command)
    process.read_line()
    targets["a"].do("pages 5000")
    targets["b"].do("pages 10000")
    process.stdin.write("\n")
    rows = rows_of(process)
    assert [os.path.basename(row["cgroup"]) for row in rows] == list(pages)
    assert all(n <= row["count"] < n + START_UP for row, n in zip(rows, pages.values()))


@pytest.mark.root
def test_counting_a_cgroup_ends_when_it_is_removed(rig):
    cgroup = rig.cgroup() / "brief"
    cgroup.mkdir()
    process = attach(rig.daemon(ALLOW_ALL), "-G", cgroup, "-I", "10")
    cgroup.rmdir()
    assert rows_of(process)[-1]["ended"] == "removed"


@pytest.mark.parametrize(
    "options, words",
    [
        ("-p 1 -a", "different targets"),
        ("-p 1x", "not '1x'"),
        ("-I 0 true", "-I takes"),
        ("-A true", "needs -a or -C"),
        ("-r 2 -a", "give one after --"),
        ("--json --csv true", "only one"),
        ("--all-user --all-kernel true", "not both"),
        ("-a -A --per-core", "only one of"),
        ("--interval-count 2 -a", "give that too"),
        ("--passes -I 10 true", "without -I"),
        ("--log-fd 1 -o out true", "not both"),
        ("--log-fd 77 true", "cannot write to the descriptor"),
        ("-D -2 true", "unless it is -1"),
        ("--regions -a true", "what a command marks"),
        ("--bogus", "--bogus is not an option"),
        ("-aZ", "-Z is not an option"),
        ("-e", "-e needs a value"),
    ],
)
def test_bad_options_are_named(rig, options, words):
    result = rig.run("cpcctl", "stat", *options.split())
    assert result.returncode == 125 and words in result.stderr
