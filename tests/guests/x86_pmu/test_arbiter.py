"""Who gets the PICs on the perf back end, when there are too few for everyone."""

import contextlib
import json
import re

import pytest
from machine import GRANTS, RATES, perf_stat

LOOP = 300_000_000
SCRAPE = "busybox wget -qO- http://127.0.0.1:19109/metrics"
EXPORTED = ("cycles", "instructions", "cache-misses", "branch-misses")


@pytest.fixture(autouse=True)
def daemon(guest):
    guest.start_daemon(GRANTS)


@contextlib.contextmanager
def background(guest, command, is_ready):
    pid = guest.run(f"{command} >/tmp/background 2>&1 & echo $!").strip()
    try:
        guest.wait_for(is_ready)
        yield
    finally:
        guest.run(f"kill -TERM {pid}; while [ -e /proc/{pid}/exe ]; do sleep 0.01; done")


def exporter(guest, arguments=""):
    return background(guest, f"cpcd-exporter {arguments}", f"{SCRAPE} | grep '^cpcd_up 1'")


def holder(guest, arguments, n_bindings=1):
    """Root's cpcctl, counting until the block ends."""
    is_ready = f"cpcctl status | grep 'Bindings: {n_bindings} '"
    return background(guest, f"cpcctl stat --json {arguments}", is_ready)


def raw(n, first=1):
    """Different events, which only the general PICs can count."""
    return ",".join(f"r{umask:x}c4" for umask in range(first, first + n))


def group(n, first=1):
    return f"{{{raw(n, first)}}}"


def n_free(guest, watchdog):
    """Intel's watchdog is on a fixed PIC."""
    return guest.profile.n_general - (watchdog and not guest.profile.n_fixed)


def stat(guest, arguments, command=f"probe loop {LOOP}", user="nobody"):
    return guest.rows(f"cpcctl stat --json {arguments} -- {command}", user)


def coverage(row):
    return row["running_ns"] / row["enabled_ns"]


def n_counters(guest):
    return int(re.search(r"perf counters: (\d+)", guest.run("cpcctl status"))[1])


def exporters_lost_ns(guest):
    """For how long each of its events has been off the PICs. It answers from the same sample for a second."""
    lost = {}
    for line in guest.run(f"sleep 1; {SCRAPE} | grep ^cpcd_cpu_event_").splitlines():
        series, event, seconds = re.fullmatch(r'\w+_(enabled|running)_.*event="([^"]+)".* (\S+)', line).groups()
        lost[event] = lost.get(event, 0) + round(float(seconds) * 1e9) * (1 if series == "enabled" else -1)
    assert lost.keys() > set(EXPORTED)
    return lost


def test_a_group_that_needs_every_free_pic_takes_turns_with_the_exporter(guest, watchdog):
    arguments = f"-e '{group(n_free(guest, watchdog))}:u'"
    alone = stat(guest, arguments)
    assert {row["state"] for row in alone} == {"exact"}
    with exporter(guest):
        rows, lost = stat(guest, arguments), exporters_lost_ns(guest)
        for row, truth in zip(rows, alone, strict=True):
            assert row["state"] == "estimated" and coverage(row) >= 0.3
            assert row["count"] == pytest.approx(truth["count"], rel=0.02)
        least = 1 - max(lost.values()) / rows[0]["enabled_ns"]
        print(f"coverage: {coverage(rows[0]):.2f}, and the exporter's: {least:.2f}")
        assert 0.3 <= least < 0.7 and lost["page-faults"] == 0
        assert exporters_lost_ns(guest) == lost


def test_short_commands_are_counted_whole_beside_the_exporter(guest):
    with exporter(guest):
        now = "cut -d' ' -f1 /proc/uptime"
        runs = f"cpcctl stat --json -r 30 -e '{group(guest.profile.n_general)}' true 2>/tmp/rows"
        start, end = guest.run(f"{now}; {runs}; {now}", "nobody").split()
        assert 0 < max(exporters_lost_ns(guest).values()) <= 0.7e9 * (float(end) - float(start))
    assert {row["state"] for row in guest.rows("cat /tmp/rows; rm /tmp/rows")} == {"exact"}


def test_the_default_set_counts_a_real_program_beside_the_exporter(guest, watchdog):
    with exporter(guest):
        rows = stat(guest, "", "true")
    assert {row["state"] for row in rows} == {"exact"}
    assert {row["event"] for row in rows if row["count"]} > set(RATES)


def test_a_short_count_of_cpus_gets_its_turn_beside_a_task(guest):
    with holder(guest, f"-p 1 -e '{group(guest.profile.n_general)}'"):
        rows = stat(guest, "-a -r 10 -e branch-misses", "true")
    assert rows[0]["state"] != "waiting" and coverage(rows[0]) >= 0.3


def test_nothing_gives_way_to_a_group_that_fits(guest):
    with exporter(guest):
        rows = stat(guest, f"-e '{group(2)}'", "probe loop 50000000")
        assert [row["state"] for row in rows] == ["exact"] * 2 and not any(exporters_lost_ns(guest).values())


@pytest.mark.profiles("zen3")
def test_brief_threads_are_made_up_for_when_their_breakdown_gives_way(guest):
    load = "workload threads 100 [ loop 300000 ]"
    (exact,) = stat(guest, "-e instructions:u", load)
    inner = f"cpcctl stat -o /dev/null -e '{group(guest.profile.n_general)}' {load}"
    rows = [row for row in stat(guest, "--per-thread -e instructions:u", inner) if row.get("command") == "workload"]
    assert any(row["running_ns"] == 0 for row in rows)
    assert sum(row["count"] or 0 for row in rows) == pytest.approx(exact["count"], rel=0.15)


@pytest.mark.parametrize("method", ["bpf", "kernel"])
def test_a_cgroup_that_gives_way_is_estimated(guest, method):
    guest.run("mkdir /sys/fs/cgroup/turns")
    try:
        if method == "kernel":
            guest.run("mount -t tmpfs none /sys/kernel/btf")
            guest.start_daemon(GRANTS)
        assert re.search(rf"\b{method}\b", guest.run("cpcctl info | grep -i cgroups:"), re.IGNORECASE)
        inner = f"cpcctl stat -o /dev/null -e '{group(guest.profile.n_general)}' probe loop {LOOP}"
        guest.write("/tmp/inner", f"echo $$ >/sys/fs/cgroup/turns/cgroup.procs\nexec {inner}")
        (row,) = stat(guest, "-G turns -e branch-misses:u", "sh /tmp/inner", user=None)
    finally:
        guest.run("rmdir /sys/fs/cgroup/turns; umount /sys/kernel/btf || true")
    assert row["state"] == "estimated" and 0.3 <= coverage(row) < 0.7
    assert row["count"] == pytest.approx(LOOP * RATES["branch-misses"], rel=0.02)


@pytest.mark.parametrize("with_exporter", [False, True], ids=["alone", "exporter"])
def test_a_dry_run_says_what_the_run_does(guest, watchdog, with_exporter):
    n = guest.profile.n_general
    tasks = [group(2), group(n), f"{{cycles,{raw(n)}}}", raw(n), f"{group(n - 1)},{raw(2, n)}"]
    cases = [f"-e '{events}'" for events in tasks] + [f"-a -e '{events}'" for events in (group(n - 1), "cycles")]
    with exporter(guest) if with_exporter else contextlib.nullcontext():
        for arguments in cases:
            status, plan = guest.attempt(f"cpcctl stat --json --dry-run {arguments} true", "nobody")
            planned = [] if status else [json.loads(line)["coverage"] for line in plan.splitlines()]
            length = 200_000_000 if min(planned, default=1) < 1 else 10_000_000
            outcome = guest.attempt(f"cpcctl stat --json {arguments} probe loop {length}", "nobody")
            if status:
                assert outcome == (125, plan) and ("watchdog" in plan or "does not fit" in plan)
                continue
            for share, row in zip(planned, map(json.loads, outcome[1].splitlines()), strict=True):
                assert (share == 1) == (row["state"] == "exact")
                assert row["state"] != "waiting" and coverage(row) == pytest.approx(share, abs=0.15)


def test_a_group_that_needs_the_watchdogs_pic_is_refused(guest, watchdog):
    events = f"{{{'cycles,' * bool(guest.profile.n_fixed)}{raw(guest.profile.n_general)}}}"
    status, output = guest.attempt(f"cpcctl stat -e '{events}' true", "nobody")
    assert (status, "nmi_watchdog=0" in output) == ((125, True) if watchdog else (0, False))
    assert "waiting" not in output
    assert bool(perf_stat(guest, f"-e '{events}' probe loop 20000000")) != watchdog


def test_a_run_that_waits_for_another_program_says_so(guest):
    outside = f"perf stat -o /dev/null -a -e '{group(guest.profile.n_general)}'"
    inner = "busybox su nobody -c 'PATH=/usr/local/bin:$PATH; cpcctl stat {} -e branch-misses probe loop 50000000'"
    plan = guest.run(f"{outside} {inner.format('--dry-run')}")
    assert "never be" in plan and " 0.0%" in plan
    output = " ".join(guest.run(f"{outside} {inner.format('')}").split())
    assert "<waiting>" in output and "No count for branch-misses: no PIC was free" in output
    assert "a program outside cpcd" in output and "watchdog" not in output


def test_a_run_that_ends_before_its_turn_names_the_holders(guest, watchdog):
    command = f"cpcctl stat -x, -e {raw(24)} true"
    with exporter(guest):
        for user, others in ((None, "cpcd-exporter[,;]"), ("nobody", "other users of cpcd")):
            output = guest.run(command, user)
            assert re.search(f"no count for r.* held by the set's other events, {others}", output)
            assert ("NMI watchdog" in output) == watchdog


@pytest.mark.parametrize(
    "first, second, expected",
    [
        ("{cycles,instructions}", "cycles", 2),
        ("instructions", "{cycles,instructions}", 2),
        ("{cycles,instructions}", "{branches,instructions}", 3),
    ],
)
def test_equal_requests_on_a_cpu_share_a_counter(guest, first, second, expected):
    def in_user_mode(events):
        return re.sub(r"(\w+)", r"\1:u", events)

    with holder(guest, f"-a -e '{in_user_mode(first)}'"):
        before = n_counters(guest)
        output = guest.run(f"cpcctl stat -a -e '{in_user_mode(second)}' cpcctl status", "nobody")
        assert f"perf counters: {expected} " in output and n_counters(guest) == before
        for row in stat(guest, f"-a -e '{in_user_mode(second)}'", "probe loop 50000000"):
            assert row["state"] == "exact"
            assert row["count"] == pytest.approx(50_000_000 * RATES[row["event"].split(":")[0]], rel=0.01)
    assert {row["state"] for row in guest.rows("cat /tmp/background")} == {"exact"}


def test_a_pic_that_counts_twice_is_freed_when_pics_are_short(guest):
    n = guest.profile.n_general
    with holder(guest, f"-a -e {raw(2)}"):
        rows = stat(guest, f"-a -e '{group(n)}'", "probe loop 100000000")
    # The kernel hands out a freed PIC at its next rotation.
    assert min(map(coverage, rows + guest.rows("cat /tmp/background"))) > 0.95


@pytest.mark.profiles("icelake")
@pytest.mark.parametrize("target", ["", "-a"])
@pytest.mark.parametrize(
    "events", ["topdown-retiring", "topdown-be-bound,slots,topdown-retiring", "{cycles,topdown-retiring,slots}"]
)
def test_shares_of_the_slots_get_their_leader(guest, target, events):
    in_user_mode = re.sub(r"([\w-]+)", r"\1:u", events)
    truths = {"slots": 10, "topdown-retiring": 4, "topdown-be-bound": 3, "cycles": 2}
    for row in stat(guest, f"{target} -e '{in_user_mode}'", "probe loop 50000000"):
        assert row["state"] == "exact"
        assert row["count"] == pytest.approx(50_000_000 * truths[row["event"].split(":")[0]], rel=0.02)
