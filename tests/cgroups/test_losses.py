"""What could keep counts from a cgroup or a row: each case gives the true count, or says why it may not."""

import contextlib
import os
import resource
import time
from pathlib import Path

import pytest
from cgroup_checks import cgroup_id, child_of, daemon_with, let_rest
from rig import ALLOW_ALL, NOBODY, OTHER, Refused, allow, pb, wait_until

pytestmark = pytest.mark.root

METHODS = pytest.mark.parametrize("method", ["bpf", "timer"])

# More than one user's share of the program's table, and more than its ring has room to tell of.
MANY_THREADS = 10240 + 128 * os.cpu_count()
MANY_CGROUPS = 2000


def assert_true(reading, pages):
    assert reading.state == pb.EXACT and pages <= reading.count < pages + 100


def assert_bounded(reading, pages):
    assert reading.low < pages + 100 and (reading.unbounded or reading.high >= pages)


def row_of(sample, wanted):
    (row,) = (row for row in sample.rows if row.id == wanted and not row.rest)
    return row


def rest_of(sample):
    (row,) = (row for row in sample.rows if row.rest)
    return row


@contextlib.contextmanager
def without_descriptors(daemon):
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)


@contextlib.contextmanager
def deep_below(top, workload):
    """Moves the workload to a cgroup whose path is too long to open, and gives its id."""
    name = "d" * 250
    with contextlib.ExitStack() as undo:
        directory = top
        for _ in range(20):
            child = child_of(directory, name)
            undo.callback(child.rmdir)
            fd = os.open(child, os.O_RDONLY)
            undo.callback(os.close, fd)
            directory = Path(f"/proc/self/fd/{fd}")
        workload.move_to(directory)
        undo.callback(workload.move_to, top)
        yield cgroup_id(directory)


@METHODS
def test_a_very_deep_cgroup_is_counted(rig, method):
    daemon, faults = daemon_with(rig, method)
    client, top, workload = daemon.connect(), rig.cgroup(), rig.workload()
    with deep_below(top, workload) as deep:
        let_rest(workload)
        bindings = [client.bind(f"{faults},page-faults:u", cgroup=cgroup) for cgroup in (cgroup_id(top), deep)]
        broken_down = client.bind(f"{faults},page-faults:u", cpus=[], breakdown=pb.BY_CGROUP)
        workload.do("pages 5000")
        let_rest(workload)
        row = row_of(client.sample(broken_down), deep)
        assert row.name.startswith(f"/{top.name}/ddd".encode())
        for by_method, by_bpf in (row.readings, *(client.sample(bound).readings for bound in bindings)):
            assert_bounded(by_method, 5000)
            # A row's loss by the timer is also that of its other requests.
            assert 5000 <= by_bpf.count < 5100 and (by_bpf.state == pb.EXACT or method == "timer")


def test_a_rescan_without_descriptors_is_a_loss_and_is_tried_again(rig):
    daemon, faults = daemon_with(rig, "bpf")
    client, top, other, workload = daemon.connect(), rig.cgroup(), rig.cgroup(), rig.workload()
    bound = client.bind(faults, cgroup=cgroup_id(top))
    broken_down = client.bind(faults, cpus=[], breakdown=pb.BY_CGROUP)
    with without_descriptors(daemon):
        with daemon.frozen():
            for _ in range(MANY_CGROUPS):
                child_of(other, "brief").rmdir()
            untold = child_of(top, "untold")
            workload.move_to(untold)
            workload.do("pages 3000")
        (before,), (rest,) = client.sample(bound).readings, rest_of(client.sample(broken_down)).readings
    for reading in (before, rest):
        assert reading.state != pb.EXACT and reading.unbounded and reading.cause == pb.CAUSE_UNKNOWN_CGROUP

    def is_placed():
        workload.do("pages 1")
        return cgroup_id(untold) in (row.id for row in client.sample(broken_down).rows)

    wait_until(is_placed, "another scan")
    (before,) = client.counts(bound)
    workload.do("pages 2000")
    assert 2000 <= client.counts(bound)[0] - before < 2100


def test_the_timer_finds_a_cgroup_that_it_missed_for_want_of_descriptors(rig):
    daemon, faults = daemon_with(rig, "timer")
    client, top, workload = daemon.connect(), rig.cgroup(), rig.workload()
    bound = client.bind(faults, cgroup=cgroup_id(top))
    with without_descriptors(daemon):
        workload.move_to(child_of(top, "missed"))
        workload.do("pages 3000 sleep 5 1000")
        (before,) = client.sample(bound).readings
    assert before.unbounded and before.cause in (pb.CAUSE_UNKNOWN_CGROUP, pb.CAUSE_LOST_RECORDS)

    def is_counted():
        workload.do("pages 1000 sleep 1 1000")
        return client.counts(bound)[0] > before.count + 500

    wait_until(is_counted, "another scan")


def test_a_daemon_in_a_cgroup_namespace_counts_what_it_sees_and_refuses_the_rest(rig):
    container, outside, workload = rig.cgroup(), rig.cgroup(), rig.workload()
    daemon = rig.daemon(ALLOW_ALL, prefix=rig.cgroup_namespace(child_of(container, "root")))
    client, inside = daemon.connect(), child_of(container / "root", "inside")
    assert "--cgroupns=host" in {note.topic: note.fix for note in client.describe().notes}["cgroup-namespace"]
    for fields in ({"cgroup": cgroup_id(outside)}, {"cpus": [], "breakdown": pb.BY_CGROUP}):
        with pytest.raises(Refused, match="--cgroupns=host"):
            client.bind("page-faults:u", **fields)
    workload.move_to(inside)
    let_rest(workload)
    bound = client.bind("page-faults:u", cgroup=cgroup_id(inside))
    workload.do("pages 3000")
    assert_true(client.sample(bound).readings[0], 3000)


def test_one_users_threads_crowd_out_only_that_users_rows(rig):
    daemon, faults = daemon_with(rig, "bpf", allow("own-tasks"))
    hog, victim, directory = rig.workload(), rig.workload(user=OTHER), rig.cgroup()
    victim.move_to(directory)
    let_rest(victim)
    hogs, victims, roots = daemon.connect(NOBODY), daemon.connect(OTHER), daemon.connect()
    hogs_top, victims_top, roots_top = (
        client.bind(faults, cpus=[], breakdown=pb.BY_PROCESS) for client in (hogs, victims, roots))
    hogs_own = hogs.bind(faults, process=hog.pid, breakdown=pb.BY_THREAD)
    victims_own = victims.bind(faults, process=victim.pid, breakdown=pb.BY_THREAD)
    of_cgroup = roots.bind(faults, cgroup=cgroup_id(directory))
    by_cgroup = roots.bind(faults, cpus=[], breakdown=pb.BY_CGROUP)
    with daemon.frozen():
        hog.do(f"threads {MANY_THREADS} [ pages 1 ]")
        victim.do("pages 3000")
    everyones = roots.sample(roots_top)
    for readings in (
        row_of(victims.sample(victims_top), victim.pid).readings,
        victims.sample(victims_own).readings,
        row_of(everyones, victim.pid).readings,
        roots.sample(of_cgroup).readings,
        row_of(roots.sample(by_cgroup), cgroup_id(directory)).readings,
    ):
        assert_true(readings[0], 3000)
    assert rest_of(everyones).readings[0].cause == hogs.sample(hogs_top).readings[0].cause == pb.CAUSE_TABLE_FULL
    for doubted in (row_of(everyones, hog.pid), hogs.sample(hogs_own)):
        assert doubted.readings[0].unbounded and doubted.readings[0].losses
    hog.do("pages 1000")
    assert_true(row_of(hogs.sample(hogs_top), hog.pid).readings[0], 1000)


def test_a_set_id_child_is_a_loss_for_as_long_as_it_runs(rig):
    daemon, faults = daemon_with(rig, "bpf", allow("own-tasks"))
    client, workload, set_id = daemon.connect(NOBODY), rig.workload(), rig.set_id_copy("workload")
    bound = client.bind(faults, process=workload.pid, inherit=True, breakdown=pb.BY_THREAD)
    child = workload.do(f"forks 1 [ exec {set_id} forks 1 [ serve ] ]")
    first = client.sample(bound)
    assert first.readings[0].unbounded and first.readings[0].cause == pb.CAUSE_PRIVILEGED_EXEC
    assert row_of(first, workload.pid).readings[0].state == pb.EXACT
    assert [row.readings[0].cause for row in first.rows if row.id not in (0, workload.pid)] == [
        pb.CAUSE_PRIVILEGED_EXEC]
    workload.do("pages 1000")
    second = client.sample(bound)
    assert second.readings[0].losses > first.readings[0].losses and child not in (row.id for row in second.rows)
    assert workload.do("leave") == workload.pid
    let_rest(workload)
    wait_until(lambda: not rest_of(client.sample(bound)).readings[0].losses, "the losses to end")


def test_per_thread_says_privileged_exec(rig):
    daemon, faults = daemon_with(rig, "bpf", allow("own-tasks"))
    command = rig.command(f"forks 1 [ exec {rig.set_id_copy('workload')} pages 20000 ]")
    rows = daemon.stat("--per-thread", "-e", faults, "--", *command)
    assert {row.get("cause") for row in rows if row["state"] != "exact"} == {"privileged-exec"}


def test_brief_rows_are_made_up_for_when_events_take_turns(rig):
    daemon, _ = daemon_with(rig, "timer")
    client, workload, configs = daemon.connect(), rig.workload(), range(0x80, 0x92)
    bound = client.bind(",".join(f"r{config:x}" for config in configs), cpus=[], breakdown=pb.BY_THREAD)
    rates = [daemon.model.rate(config) for config in configs]
    counted = expected = 0
    deadline = time.monotonic() + 30
    # Two thirds of the time is off a PIC, so no amount of waiting brings unscaled rows near.
    while not expected or counted != pytest.approx(expected, rel=0.15):
        assert time.monotonic() < deadline, f"{counted} for {expected}"
        workload.do("threads 200 [ pages 100 ]")
        for row in (row for row in client.sample(bound).rows if row.pid == workload.pid):
            counted += sum(reading.count for reading in row.readings)
            expected += sum(reading.enabled_ns * rate for reading, rate in zip(row.readings, rates))
