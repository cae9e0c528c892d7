"""Each kind of target on the perf back end, for an unprivileged user. Root's perf and known loops are the judges."""

import collections
import contextlib
import re

import pytest
from cgroup_methods import METHODS, cgroups, count_rivals
from machine import GRANTS, RATES, perf_stat, slowed_down

SHORT, LONG = 10_000_000, 30_000_000
EVENTS = [f"{event}:u" for event in RATES]


@pytest.fixture(autouse=True)
def daemon(guest):
    guest.start_daemon(GRANTS)


def stat(guest, arguments):
    return guest.rows(f"cpcctl stat --json {arguments}", "nobody")


def exact_counts(rows):
    assert {row["state"] for row in rows} == {"exact"}
    return [row["count"] for row in rows]


def differences(short, long):
    return [b - a for a, b in zip(short, long, strict=True)]


def events_in(instructions):
    return [instructions * rate for rate in RATES.values()]


def test_two_commands_differ_by_their_loops_as_perf_reads_it(guest, watchdog):
    guest.start_daemon()
    commands = [f"-e {','.join(EVENTS)} -- probe loop {length}" for length in (SHORT, LONG)]
    ours = differences(*(exact_counts(stat(guest, command)) for command in commands))
    perfs = differences(*([counts[event] for event in EVENTS] for counts in [perf_stat(guest, c) for c in commands]))
    assert ours[0] == perfs[0] == LONG - SHORT
    # A PIC keeps the fraction of an event that the previous run left.
    assert ours == pytest.approx(events_in(LONG - SHORT), abs=1) and ours == pytest.approx(perfs, abs=2)


def test_kernel_mode_is_counted_as_perf_counts_it(guest):
    command = "-e instructions:k -- workload pages 5000"
    guest.run("workload pages 5000")
    (ours,) = exact_counts(stat(guest, command))
    assert ours == pytest.approx(perf_stat(guest, command)["instructions:k"], rel=0.05)


def test_a_thread_samples_itself_in_either_way(guest, watchdog):
    for way, slack in ("direct", 0), ("asking", 500):
        (short,), (long,) = guest.count_loops(way, "instructions:u", SHORT, LONG, "nobody")
        assert long - short == pytest.approx(LONG - SHORT, abs=slack)


def test_children_that_run_side_by_side_are_all_counted(guest, watchdog):
    command = "-e '{{instructions:u,branches:u}}' -- sh -c 'probe loop {0} & probe loop {0} & probe loop {0}; wait'"
    short, long = (exact_counts(stat(guest, command.format(length))) for length in (SHORT, LONG))
    # The shell's own work depends on the order in which its children end.
    assert differences(short, long) == pytest.approx(events_in(3 * (LONG - SHORT))[::2], abs=5000)


def test_a_process_that_already_runs_is_counted(guest, watchdog):
    waiter = f"sh -c 'read x </tmp/go; exec probe loop {LONG}' & p=$!"
    count = "cpcctl stat --json -e instructions:u -p $p -- sh -c 'echo >/tmp/go; sleep 1'"
    rows = guest.rows(f"mkfifo /tmp/go; {waiter}; {count}; rm /tmp/go", "nobody")
    assert LONG < exact_counts(rows)[0] < LONG + 500_000


@pytest.mark.parametrize("method", METHODS)
def test_two_cgroups_get_their_own_counts(guest, watchdog, method):
    lengths = {"a": SHORT, "b": LONG}
    with cgroups(guest, GRANTS, method, "nobody", *lengths):
        rows = count_rivals(guest, "nobody", lengths)
    short, long = exact_counts(rows.values())
    assert SHORT < short < SHORT + 500_000 and long - short == pytest.approx(LONG - SHORT, abs=100)


def test_a_cpu_counts_all_that_runs_on_it(guest, watchdog):
    command = f"-a -e {','.join(EVENTS)} -- probe loop"
    short, long = (exact_counts(stat(guest, f"{command} {length}")) for length in (SHORT, LONG))
    assert differences(short, long) == pytest.approx(events_in(LONG - SHORT), rel=0.001)


def top(guest, load, name):
    """The rows that it shows, interval by interval, for the processes of that name."""
    start = "cpcctl top --json -e instructions:u,cycles:u -I 20 >/tmp/top & t=$!"
    first_table = "while kill -0 $t && [ ! -s /tmp/top ]; do sleep 0.02; done"
    end = f"sleep 0.1; kill $t; wait; grep '\"{name}\".*event' /tmp/top; rm /tmp/top"
    return guest.rows(f"{start}; {first_table}; {load}; {end}", "nobody")


def test_top_gives_each_process_its_instructions(guest, watchdog):
    rows = top(guest, f"probe loop {SHORT} & p=$!; probe loop {LONG}; wait $p", "probe")
    totals = collections.Counter()
    for row, count in zip(rows, exact_counts(rows)):
        totals[row["event"], row["pid"]] += count
    for event in "instructions", "cycles":
        short, long = sorted(count / RATES[event] for (name, _), count in totals.items() if name == f"{event}:u")
        assert SHORT < short < SHORT + 500_000 and long - short == pytest.approx(LONG - SHORT, abs=5000)


@pytest.mark.profiles("zen3")
def test_brief_threads_are_made_up_for_when_events_take_turns(guest):
    """Two groups fill the PICs in turn, so most threads are counted by only one of them."""
    groups = ",".join("{instructions:u," + ",".join(f"r{config:x}:u" for config in range(first, first + 4)) + "}"
                      for first in (0x80, 0x90))
    rows = guest.rows(f"cpcctl stat --json --per-thread -e '{groups}' -- workload threads 60 [ loop 100000 ]", "nobody")
    (exact,) = stat(guest, "-e instructions:u -- workload threads 60 [ loop 100000 ]")
    counted = sum(row["count"] or 0 for row in rows if row["event"] == "instructions:u" and row.get("tid"))
    assert counted == pytest.approx(2 * exact["count"], rel=0.15)


@pytest.mark.profiles("zen3")
def test_top_shows_a_process_that_waits_inside_overlayfs(guest):
    """There it acts as root, who mounted /usr."""
    load = "cpcctl stat --json -e instructions:u -- cat /usr/include/linux/a*.h >/dev/null"
    from_exec, *shown = exact_counts([row for row in top(guest, load, "cat") if row["event"] == "instructions:u"])
    assert from_exec <= sum(shown) < 2 * from_exec


def test_overflow_notice_arrives_and_freezes_the_set(guest, watchdog):
    first, second = guest.rows("probe overflow 5000000", "nobody")
    assert (first["notices"], second["notices"]) == (1, 2) and first["exact"] and second["exact"]
    # Each loop is four periods long.
    assert 5_000_000 <= first["count"] < 5_001_000 and 5_000_000 <= second["count"] < 5_001_000


def test_the_self_test_passes(guest, watchdog):
    assert "9 passed, 0 failed, 0 skipped" in guest.run("cpcctl info --self-test", "nobody")


@contextlib.contextmanager
def exporter(guest):
    """It runs on its defaults. Gives a function that scrapes the CPU's count of instructions."""
    scrape = "busybox wget -qO- http://127.0.0.1:19109/metrics | grep 'cpu_events_total.*\"instructions\"'"
    pid = int(guest.run("cpcd-exporter >/tmp/exporter.log 2>&1 & echo $!", "nobody"))
    try:
        guest.wait_for(scrape)
        yield lambda: float(guest.run(f"sleep 1; {scrape}").split()[-1])
    finally:
        guest.run(f"kill {pid}; while [ -e /proc/{pid}/exe ]; do sleep 0.01; done")


def test_a_real_program_is_counted_beside_the_exporter(guest, watchdog):
    command = f"-e {','.join(EVENTS)} -- sh -c 'exec gzip -3 </usr/bin/busybox >/dev/null'"
    alone = perf_stat(guest, command)
    with exporter(guest) as exported:
        before, rows, after = exported(), stat(guest, command), exported()
    for event, row in zip(EVENTS, rows, strict=True):
        # An estimate rests on few turns here, and some of those fall into the kernel's part of the start-up.
        assert row["count"] == pytest.approx(alone[event], rel=0.001 if row["state"] == "exact" else 0.05)
        assert row["low"] <= alone[event] * 1.001
    # The exporter may have given way for half of the time, and estimates that part.
    assert after - before > 0.4 * alone["instructions:u"]


@pytest.mark.profiles("zen3")
def test_the_exporter_makes_up_for_its_pauses_at_the_busy_rate(guest):
    """It gives way only while the task runs, and most of the time between its samples is idle."""
    length, group = 1_000_000_000, ",".join(["instructions:u"] * guest.profile.n_general)
    with exporter(guest) as exported:
        before = exported()
        rows = stat(guest, f"-e '{{{group}}}' -- probe loop {length}")
        guest.run("sleep 2")
        assert rows[0]["state"] == "estimated" and exported() - before == pytest.approx(length, rel=0.1)


def test_a_pmu_that_cannot_leave_guests_out_joins_one_that_does(guest):
    instructions, ticks = exact_counts(stat(guest, f"-e '{{instructions:u,msr/tsc/}}' -- probe loop {LONG}"))
    assert LONG < instructions < ticks


def test_a_pmu_that_hardly_counts_is_refused_until_it_recovers(guest):
    with slowed_down(guest, 10_000):
        for target in "", "-a":
            status, output = guest.attempt(f"cpcctl stat -e instructions {target} -- true", "nobody")
            assert status == 125 and "far too slowly" in output
        assert "far too slowly" in " ".join(guest.run("cpcctl info", "nobody").split())
        defaults = guest.run("cpcctl stat --json -- true", "nobody")
        assert '"page-faults"' in defaults and not re.search('"event":"(instructions|cycles)', defaults)
    guest.run("sleep 1")
    assert exact_counts(stat(guest, f"-e instructions:u -- probe loop {SHORT}"))[0] > SHORT
