"""cputrack and cpustat."""

import os
import signal
from collections import Counter, namedtuple
from pathlib import Path

import pytest
from rig import ALLOW_ALL, wait_until

Row = namedtuple("Row", "who event counts remark")


def parse(output, n_ids=1):
    rows = []
    for line in output.splitlines():
        fields, _, remark = line.partition(" # ")
        _, *words = fields.split()
        rows.append(Row(tuple(words[:n_ids]), words[n_ids], [int(word) for word in words[n_ids + 1:]], remark))
    return rows


def track(daemon, *arguments):
    return parse(daemon.cpcctl("cputrack", "-n", *arguments, check=True).stdout, 2 if "-f" in arguments else 1)


def test_rows_add_up_across_forks_execs_and_threads(rig, daemon):
    program = rig.program("workload")
    steps = f"pages 1000 threads 5 [ pages 200 ] forks 2 [ threads 1 [ pages 500 ] exec {program} pages 2000 ]"
    rows = track(daemon, "-f", "-e", "-v", "-c", "page-faults", *rig.command(steps))
    of_threads, of_processes = Counter(), Counter()
    for row in rows:
        if row.event == "fini_lwp":
            of_threads[row.who[0]] += row.counts[0]
        elif row.event in ("exec", "exit") and row.counts:
            of_processes[row.who[0]] += row.counts[0]
    assert of_threads == of_processes and len(of_processes) == 3
    (whole,) = daemon.stat("-e", "page-faults:u", "--", *rig.command(steps))
    assert 7000 <= sum(of_processes.values()) == pytest.approx(whole["count"], abs=60)
    events = Counter(row.event for row in rows)
    assert (events["lwp_create"], events["lwp_exit"], events["fork"], events["exit"]) == (7, 7, 2, 3)
    assert {row.remark for row in rows if row.event == "fork"} < set(of_processes)


def test_children_and_later_programs_are_left_alone_by_default(rig, daemon):
    steps = f"forks 1 [ pages 3000 ] exec {rig.program('workload')} sleep 1 50000 exec touch done"
    rows = track(daemon, "-c", "page-faults", *rig.command(steps))
    assert [row.event for row in rows if row.event != "tick"] == ["fork", "exec", "exec"]
    assert rows[-2].counts[0] < 1000 and rows[-1].remark.startswith("'")
    assert (rig.home / "done").exists()


def test_an_exec_from_a_thread_ends_the_others(rig, daemon):
    steps = f"background [ sleep 100 100000 ] threads 1 [ pages 700 exec {rig.program('workload')} pages 900 exit 5 ]"
    rows = track(daemon, "-e", "-c", "page-faults", *rig.command(steps))
    totals = [(row.event, row.counts[0] // 100) for row in rows if row.event in ("exec", "exit") and row.counts]
    assert totals in ([("exec", 7), ("exit", 9)], [("exec", 7), ("exit", 10)], [("exec", 8), ("exit", 10)])


def test_columns_and_the_link(rig, daemon):
    link = rig.directory() / "cputrack"
    link.symlink_to(rig.program("cpcctl"))
    daemon.run(link, "-ft", "-o", "rows", "-c", "pic1=faults,minor-faults,nouser2", "true", check=True)
    title, *_, row = (rig.home / "rows").read_text().splitlines()
    assert title == "   time    pid lwp      event       tsc      pic1      pic2 "
    assert "   1       exit " in row and row.endswith("         0 ")


def test_sets_take_turns_on_a_running_process(rig, daemon):
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    if yama.exists() and int(yama.read_text()):
        pytest.skip("Yama forbids tracing another process")
    target = rig.workload("background [ sleep 1000 100000 ] serve")
    rows = track(daemon, "-T", "0.02", "-N", "3", "-c", "faults", "-c", "faults,task-clock", "-p", target.pid)
    assert [(row.who[0], row.remark) for row in rows] == [
        (lwp, spec) for spec in ("faults", "faults,task-clock", "faults") for lwp in "12"
    ]
    target.do("pages 1")


def test_a_signal_goes_to_the_command(rig, daemon):
    tracker = daemon.spawn("cpcctl", "cputrack", "-c", "faults", *rig.command("sleep 1000 100000"))
    tracker.read_line()
    tracker.send_signal(signal.SIGTERM)
    result = tracker.finish()
    assert result.returncode == 0 and parse(result.stdout)[-1].event == "exit"


def test_a_stopped_command_stays_stopped(rig, daemon):
    steps = f"signal {signal.SIGSTOP:d} exit 0"
    tracker = daemon.spawn("cpcctl", "cputrack", "-nfv", "-T0.02", "-c", "faults", *rig.command(steps))
    pid = int(tracker.read_line().split()[1])
    wait_until(lambda: ") t " in Path(f"/proc/{pid}/stat").read_text(), "the stop")
    assert all(" tick " in tracker.read_line() for _ in range(5))
    os.kill(pid, signal.SIGCONT)
    assert " exit " in tracker.finish().stdout


@pytest.mark.parametrize("arguments, status, message", [
    ("cputrack true", 2, "-c"),
    ("cputrack -c cs", 2, "-p PID"),
    ("cputrack -c cs -p 1 true", 2, "-p PID"),
    ("cputrack -T 0 -c cs true", 2, "seconds"),
    ("cputrack -c pic0=minor-faults,pic0=faults true", 2, "two events"),
    ("cputrack -c pic99=minor-faults true", 2, "no pic99"),
    ("cputrack -c pic0=0 true", 2, "not an event"),
    ("cputrack -c minor-faults,sys1 true", 2, "no event"),
    ("cputrack -c minor-faults,picnum=1 true", 2, "not an attribute"),
    ("cputrack -Dc minor-faults /no/such", 1, "pctx_create: cannot run"),
    ("cpustat -c cs 0", 2, "interval"),
    ("cpustat -c cs 1 0", 2, "count"),
    ("cpustat -T x -c cs", 2, "-T takes"),
])
def test_bad_usage(shared_daemon, arguments, status, message):
    result = shared_daemon.cpcctl(*arguments.split())
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


@pytest.fixture(scope="module")
def shared_daemon(module_rig):
    module_rig.require_perf()
    return module_rig.daemon()


@pytest.mark.root
def test_refusals_name_the_grant(shared_daemon):
    for arguments, grant in [("cpustat -c cs", "cpus"), ("cputrack -c faults,sys touch ran", "kernel")]:
        result = shared_daemon.cpcctl(*arguments.split())
        assert result.returncode == 1 and grant in result.stderr
    assert not (shared_daemon.rig.home / "ran").exists()


@pytest.mark.root
def test_a_thread_that_may_not_be_counted_runs_on(shared_daemon):
    command = shared_daemon.rig.command("undumpable threads 1 [ pages 1 ] print done")
    result = shared_daemon.cpcctl("cputrack", "-c", "faults", *command)
    assert result.returncode == 1 and "left out" in result.stderr and "done" in result.stdout


@pytest.mark.root
def test_cpustat_alternates_two_sets(rig):
    model = rig.model("k8")
    daemon = rig.daemon(ALLOW_ALL, model)
    specs = ["pic0=DC_miss,pic2=0xc0,sys2", "BU_cpu_clk_unhalted,cpu-clock,nouser0,sys"]
    title, output = daemon.cpcctl("cpustat", "-ts", "-c", specs[0], "-c", specs[1], "0.05", "4").stdout.split("\n", 1)
    assert title == "   time cpu event       tsc      pic0      pic2 "
    *ticks, first, second = parse(output)
    assert [(row.who[0], row.remark) for row in ticks] == [(str(cpu), spec) for spec in specs * 2 for cpu in model.cpus]
    for total in first, second:
        assert (total.who[0], total.event) == (str(len(model.cpus)), "total")
        assert total.counts == [sum(column) for column in zip(*(r.counts for r in ticks if r.remark == total.remark))]
    assert first.counts[2] / first.counts[1] == pytest.approx(model.rate(0xC0) / model.rate(0x41, "user"), rel=0.3)
    assert second.counts[0] > 0 and model.running() == []

    assert "DC_refill_from_L2" in daemon.cpcctl("cpustat", "-h", check=True).stdout
    assert "not a value" in daemon.cpcctl("cpustat", "-c", "DC_miss,cmask=1z").stderr
    assert "cmask" in daemon.cpcctl("cpustat", "-c", "DC_miss,cmask=1,cmask0=256").stderr


@pytest.mark.root
def test_cpustat_rests_between_rounds_and_ends_with_totals(rig):
    daemon = rig.daemon(ALLOW_ALL)
    arguments = "cpustat -n -s -T u -p 0.3 -c cs,sys,nouser -c faults 0.01 2".split()
    lines = daemon.cpcctl(*arguments, check=True).stdout.splitlines()
    assert all(line.isdigit() for line in lines[::2])
    times = [float(line.split()[0]) for line in lines[1::2] if " 0  tick " in line]
    assert len(times) == 4 and times[2] >= 0.3

    endless = daemon.spawn("cpcctl", "cpustat", "-c", "cs")
    endless.read_line()
    endless.send_signal(signal.SIGINT)
    assert parse(endless.finish().stdout)[-1].event == "total"
