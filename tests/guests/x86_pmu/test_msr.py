"""The msr back end through Linux's msr driver, while the kernel's own driver runs the same PMU."""

import contextlib
import re

import pytest
from machine import GRANTS, RATES, perf_stat, slowed_down

LENGTH = 1_000_000_000
LOOP = f"probe loop {LENGTH}"
# More than a shell and the probe take to start.
START_UP = 1_000_000
CONFIG = "[daemon]\nbackend = msr\n" + GRANTS

# On Intel, that is: there the kernel wants the same PICs for them.
ON_FIXED_PICS = ["instructions", "cycles"]

# Raw events that any general PIC can count, at the rates that pmu.c gives them.
RAW_RATES = {f"r{code:x}": (1 + code * 7 % 31) / 64 for code in [*range(0x80, 0x86), *range(0x87, 0x8D)]}


@pytest.fixture(scope="module", autouse=True)
def daemon(guest):
    guest.start_daemon(CONFIG)
    # Or their first runs would wait for the build machine's files.
    guest.run("probe loop 2; perf stat -e cycles true")


@pytest.fixture
def fifos(guest):
    guest.run("mkfifo -m 666 /tmp/ready /tmp/go /tmp/done")
    yield
    guest.run("rm -f /tmp/ready /tmp/go /tmp/done /tmp/out")


@pytest.fixture
def busy(guest):
    """The CPU never halts, so it runs one instruction in each nanosecond."""
    pid = guest.run("probe loop 1000000000000 >/dev/null & sleep 0.02; chrt --idle -p 0 $!; echo $!").strip()
    yield
    guest.run(f"kill {pid}")


def spec(events):
    return ",".join(f"{event}:u" for event in events)


def group(events):
    return f"'{{{spec(events)}}}'"


def stat(guest, arguments):
    return guest.rows(f"cpcctl stat --json {arguments}", "nobody")


def coverage(row):
    return row["running_ns"] / row["enabled_ns"]


def assert_counts_loop(rows, events, tolerance=0.01, length=LENGTH):
    assert [row["event"] for row in rows] == spec(events).split(",")
    for row, event in zip(rows, events):
        rate = {**RATES, **RAW_RATES}[event]
        assert row["low"] <= rate * (length + START_UP)
        assert row["high"] is None or row["high"] >= rate * length
        assert row["count"] == pytest.approx(rate * length, rel=tolerance)


def assert_counts_busy_cpu(rows, tolerance):
    for row in rows:
        truth = RATES[row["event"]] * row["enabled_ns"]
        assert row["low"] <= 1.001 * truth and row["count"] == pytest.approx(truth, rel=tolerance)


def full_group(guest, watchdog):
    """On Intel the watchdog takes a fixed PIC."""
    return list(RAW_RATES)[:guest.profile.n_general - (watchdog and not guest.profile.n_fixed)]


@contextlib.contextmanager
def exporter(guest):
    pid = guest.run("cpcd-exporter >/dev/null 2>&1 & echo $!").strip()
    try:
        guest.wait_for("cpcctl status | grep branch-misses")
        yield
    finally:
        guest.run(f"kill {pid}")
        guest.wait_for("cpcctl status | grep 'Bindings: 0'")


def seconds_off_pics(guest):
    """By event of the exporter, which samples at most once a second."""
    page = guest.run("sleep 1; busybox wget -qO- http://127.0.0.1:19109/metrics")
    enabled, running = (dict(re.findall(rf'cpu_event_{kind}_seconds_total.*event="(.*?)".* (.*)', page))
                        for kind in ("enabled", "running"))
    return {event: float(enabled[event]) - float(running[event]) for event in enabled}


def assert_run_follows_dry_run(guest, events, command=LOOP):
    forecast, rows = stat(guest, f"--dry-run -e {events} -- true"), stat(guest, f"-e {events} -- {command}")
    assert [coverage(row) for row in rows] == pytest.approx([row["coverage"] for row in forecast], abs=0.1)
    return rows


def assert_both_refuse(guest, events):
    dry, real = (guest.attempt(f"cpcctl stat {flag} -e {events} -- true", "nobody") for flag in ("--dry-run", ""))
    assert dry == real and real[0] == 125
    return real[1]


def test_a_task_alone(guest, watchdog):
    rows = assert_run_follows_dry_run(guest, spec(ON_FIXED_PICS))
    assert_counts_loop(rows, ON_FIXED_PICS)
    assert all(row["high"] is not None for row in rows)


def test_a_task_that_perf_counts_too(guest, watchdog, fifos):
    # With the watchdog, perf leaves one PIC, and events that take turns need a longer run.
    length = LENGTH * (4 if watchdog else 1)
    task = f"sh -c 'echo $$ >/tmp/ready; read x </tmp/go; exec probe loop {length}'"
    guest.run(f"(cpcctl stat --json -o /tmp/out -e {spec(ON_FIXED_PICS)} -- {task}; echo >/tmp/done) &", "nobody")
    by_perf = perf_stat(guest, f"-e {spec(RATES)} -p $(cat /tmp/ready) -- sh -c 'echo >/tmp/go; cat /tmp/done'")
    assert_counts_loop(guest.rows("cat /tmp/out"), ON_FIXED_PICS, length=length)
    for event, rate in RATES.items():
        assert length <= by_perf[f"{event}:u"] / rate <= length + START_UP


def test_a_cpu_is_exact(guest, watchdog, busy):
    rows = stat(guest, f"-a -e {','.join(RATES)} -- probe loop 20000000")
    assert [row["state"] for row in rows] == ["exact"] * len(RATES)
    assert_counts_busy_cpu(rows, tolerance=0.001)


@pytest.mark.parametrize("target", ["", "-a"], ids=["task", "cpu"])
def test_a_cpu_beside_perf(guest, watchdog, busy, target):
    perf = f"perf stat -x, {target} -e instructions,cycles,branches,branch-misses probe loop 100000000"
    output = guest.run(f"cpcctl stat --json -o /tmp/out -a -e {','.join(ON_FIXED_PICS)} -- {perf}")
    rows = guest.rows("cat /tmp/out; rm /tmp/out")
    assert_counts_busy_cpu(rows, tolerance=0.01)
    assert min(map(coverage, rows)) > 0.4
    by_perf = re.findall(r"^(\d+),,([\w-]+),(\d+),100.00", output, re.MULTILINE)
    assert [event for _, event, _ in by_perf] == list(RATES)
    for count, event, running_ns in by_perf:
        assert int(count) == pytest.approx(RATES[event] * int(running_ns), rel=0.005)


@pytest.mark.profiles("skylake", "icelake")
def test_a_perf_at_the_end_of_a_run_costs_only_a_short_interval(guest):
    script = f"{LOOP}; perf stat -o /dev/null -e cycles,instructions true"
    (row,) = guest.rows(f"cpcctl stat --json -a -e instructions:u -- sh -c '{script}'")
    assert row["state"] == "estimated" and row["low"] > LENGTH and coverage(row) > 0.95


def test_twelve_events(guest, watchdog):
    rows = assert_run_follows_dry_run(guest, spec(RAW_RATES))
    assert_counts_loop(rows, RAW_RATES, tolerance=0.02)
    assert all(row["state"] == "estimated" for row in rows)


def test_twelve_events_of_a_cpu_do_not_depend_on_how_often_they_are_read(guest, busy):
    rows = stat(guest, f"-a -I 10 --timeout 300 -e {','.join(RAW_RATES)}")
    for event, rate in RAW_RATES.items():
        own = [row for row in rows if row["event"] == event]
        truth = rate * sum(row["enabled_ns"] for row in own)
        assert len(own) > 20 and sum(row["count"] or 0 for row in own) == pytest.approx(truth, rel=0.02)


def test_a_group_of_every_free_pic_shares_them_with_the_exporter(guest, watchdog):
    events = full_group(guest, watchdog)
    assert [coverage(row) for row in assert_run_follows_dry_run(guest, group(events), "true")] == [1] * len(events)
    with exporter(guest):
        rows = assert_run_follows_dry_run(guest, group(events))
        assert_counts_loop(rows, events, tolerance=0.03)
        assert min(map(coverage, rows)) >= 0.3
        assert 0 < max(seconds_off_pics(guest).values()) <= 0.7 * rows[0]["enabled_ns"] / 1e9
        # A newcomer gets the first frame, though one may be over before the exec.
        assert all(row["state"] != "waiting" for row in stat(guest, f"-r 5 -e {group(events)} -- true"))


def test_a_refusal_blames_the_watchdog_only_where_it_runs(guest, watchdog):
    events = [*full_group(guest, watchdog), "cycles"]
    if watchdog:
        kind = "fixed" if guest.profile.n_fixed else "general"
        assert f"the NMI watchdog holds 1 {kind};" in assert_both_refuse(guest, group(events))
    else:
        assert "watchdog" not in assert_both_refuse(guest, group([*events, "branches"]))


def test_a_cgroup_beside_other_work(guest, watchdog, fifos):
    guest.run("mkdir /sys/fs/cgroup/msr; chown nobody /sys/fs/cgroup/msr")
    try:
        task = f"sh -c 'read x </tmp/go; {LOOP}; echo >/tmp/done'"
        guest.run(f"{task} >/dev/null & echo $! >/sys/fs/cgroup/msr/cgroup.procs")
        load = f"sh -c 'echo >/tmp/go; probe loop {LENGTH // 8}; cat /tmp/done'"
        rows = stat(guest, f"-G msr -e instructions:u,cycles:u -- {load}")
        assert_counts_loop(rows, ["instructions", "cycles"], tolerance=0.03)
    finally:
        guest.wait_for("rmdir /sys/fs/cgroup/msr")


def test_top(guest, watchdog):
    endless = f"probe loop {1000 * LENGTH}"
    rows = guest.rows(f"{endless} & cpcctl top --json -n 1 -I 100 -e instructions:u; kill $!", "nobody")
    (row,) = (row for row in rows if row.get("command") == "probe")
    assert row["enabled_ns"] > 90e6 and row["count"] == pytest.approx(row["enabled_ns"], rel=0.03)


def test_overflow_notice_is_refused(guest):
    status, refusal = guest.attempt("probe overflow 5000000", "nobody")
    assert status == 1 and "needs the perf back end" in refusal


def test_the_self_test_passes(guest, watchdog):
    report = guest.run("cpcctl info --self-test", "nobody")
    assert re.search(r"passed +instructions", report) and re.search(r"passed +multiplexing", report)


def test_a_pmu_that_is_far_too_slow_is_not_exact(guest):
    """A verdict on the PMU lasts for a second."""
    command = "sleep 1; cpcctl stat --json -a -e instructions -- probe loop 2000000"
    try:
        with slowed_down(guest, 10_000):
            output = guest.run(command, "nobody")
            assert '"state":"waiting"' in output and "too slowly" in output
            status, refusal = guest.attempt(command, "nobody")
            assert status == 125 and "too slowly" in refusal
            guest.start_daemon("[daemon]\nbackend = perf\n")
            status, complaint = guest.attempt("timeout 20 cpcd --backend msr --socket /run/b.sock --state-dir /run/b")
            assert status == 1 and "too slowly" in complaint
    finally:
        guest.start_daemon(CONFIG)
