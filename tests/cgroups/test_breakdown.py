"""One binding with a row for each thread, process or cgroup."""

import json

import pytest
from cgroup_checks import cgroup_id, child_of, daemon_with, let_rest
from rig import NOBODY, OTHER, Refused, allow, pb

pytestmark = pytest.mark.root

METHODS = pytest.mark.parametrize("method", ["bpf", "timer"])


def rows_by_id(sample):
    return {row.id: row for row in sample.rows if not row.rest}


def assert_holds(reading, least, most):
    """The truth is known to lie between `least` and `most`."""
    assert reading.low <= most and (reading.unbounded or reading.high >= least)
    assert reading.state != pb.EXACT or least <= reading.count <= most


@METHODS
@pytest.mark.parametrize("breakdown", [pb.BY_THREAD, pb.BY_PROCESS, pb.BY_CGROUP])
def test_rows_and_the_rest_add_up_to_the_total(rig, method, breakdown):
    daemon, faults = daemon_with(rig, method)
    client, workload = daemon.connect(), rig.workload()
    bound = client.bind(f"{faults},context-switches", cpus=[], breakdown=breakdown)
    previous = [0, 0]
    for _ in range(3):
        workload.do("forks 20 [ pages 100 ] sleep 10 100")
        sample = client.sample(bound)
        assert [row.rest for row in sample.rows].count(True) == 1
        for i, total in enumerate(sample.readings):
            assert sum(row.readings[i].count for row in sample.rows) == total.count - previous[i]
        assert sample.readings[0].count - previous[0] >= 2000
        previous = [total.count for total in sample.readings]


def test_the_total_is_what_the_cpus_counted(rig):
    client, workload = daemon_with(rig, "bpf")[0].connect(), rig.workload()
    outer = client.bind("page-faults", cpus=[])
    broken_down = client.bind("page-faults", cpus=[], breakdown=pb.BY_THREAD)
    inner = client.bind("page-faults", cpus=[])
    workload.do("forks 50 [ pages 100 ]")
    least, count, most = (client.counts(bound)[0] for bound in (inner, broken_down, outer))
    assert 5000 <= least <= count <= most


@METHODS
def test_tasks_that_came_and_went_between_samples_have_rows(rig, method):
    daemon, faults = daemon_with(rig, method)
    client, workload = daemon.connect(), rig.workload()
    bound = client.bind(faults, cpus=[], breakdown=pb.BY_THREAD)
    workload.do("threads 5 [ name brief pages 2000 ]")
    let_rest(workload)
    threads = [row for row in client.sample(bound).rows if row.pid == workload.pid and row.id != workload.pid]
    assert len(threads) == 5
    for row in threads:
        assert_holds(row.readings[0], 2000, 2050)
        assert row.ended and row.name == (b"brief" if method == "bpf" else b"")
    assert not [row for row in client.sample(bound).rows if row.pid == workload.pid]


def test_a_cgroup_that_came_and_went_between_samples_has_a_row(rig):
    client, top, workload = daemon_with(rig, "bpf")[0].connect(), rig.cgroup(), rig.workload()
    bound = client.bind("page-faults:u", cgroup=cgroup_id(top), breakdown=pb.BY_CGROUP)
    brief = child_of(top, "brief")
    brief_id = cgroup_id(brief)
    workload.move_to(brief)
    workload.do("pages 2000")
    workload.move_to(top)
    brief.rmdir()
    row = rows_by_id(client.sample(bound))[brief_id]
    assert row.ended and row.name.decode() == f"/{top.name}/brief"
    assert row.readings[0].state == pb.EXACT and 2000 <= row.readings[0].count < 2050


@METHODS
def test_a_caller_sees_only_what_it_may_count(rig, method):
    daemon, faults = daemon_with(rig, method, allow("own-tasks apportioned"))
    own, foreign, secretive = rig.workload(), rig.workload(user=OTHER), rig.workload("undumpable serve")
    client = daemon.connect(NOBODY)
    bound = client.bind(faults, cpus=[], breakdown=pb.BY_PROCESS)
    for workload in (own, foreign, secretive):
        workload.do("pages 3000 forks 1 [ pages 100 ]")
    sample = client.sample(bound)
    rows = rows_by_id(sample)
    assert own.pid in rows and foreign.pid not in rows and secretive.pid not in rows
    assert len(rows) == len(sample.rows)
    assert sample.readings[0].low == sum(row.readings[0].low for row in sample.rows)


def test_a_caller_sees_only_its_own_cgroups(rig):
    daemon, faults = daemon_with(rig, "bpf", allow("own-cgroups"))
    own, foreign, workload = rig.cgroup(NOBODY), rig.cgroup(OTHER), rig.workload()
    client = daemon.connect(NOBODY)
    bound = client.bind(faults, cpus=[], breakdown=pb.BY_CGROUP)
    for directory in (own, foreign):
        workload.move_to(directory)
        workload.do("pages 1000")
    rows = rows_by_id(client.sample(bound))
    assert cgroup_id(own) in rows and cgroup_id(foreign) not in rows


@METHODS
def test_a_process_is_broken_down_with_its_later_threads_and_children(rig, method):
    daemon, faults = daemon_with(rig, method, allow("own-tasks apportioned"))
    client, workload, bystander = daemon.connect(NOBODY), rig.workload(), rig.workload()
    with_children = client.bind(faults, process=workload.pid, inherit=True, breakdown=pb.BY_THREAD)
    without = client.bind(faults, process=workload.pid, breakdown=pb.BY_THREAD)
    workload.do("threads 3 [ pages 1000 ] forks 2 [ pages 1000 ]")
    bystander.do("pages 1000")
    for bound, n_later in ((with_children, 5), (without, 3)):
        rows = rows_by_id(client.sample(bound))
        assert workload.pid in rows and len(rows) == 1 + n_later
        for row in (row for row in rows.values() if row.id != workload.pid):
            assert_holds(row.readings[0], 1000, 1400)


def test_per_thread_rows_start_at_the_exec(rig):
    daemon, faults = daemon_with(rig, "bpf", allow("own-tasks"))
    client, workload = daemon.connect(NOBODY), rig.workload()
    bound = client.bind(faults, process=workload.pid, on_exec=True, breakdown=pb.BY_THREAD)
    workload.do(f"pages 20000 exec {rig.program('workload')} pages 1000 serve")
    assert 1000 <= client.counts(bound)[0] < 10000


def test_without_bpf_a_breakdown_is_refused_with_the_reason(rig):
    daemon, faults = daemon_with(rig, "kernel")
    with pytest.raises(Refused, match="takes BPF, but"):
        daemon.connect().bind(faults, cpus=[], breakdown=pb.BY_PROCESS)


def test_a_privileged_child_of_the_target_is_not_counted(rig):
    daemon, faults = daemon_with(rig, "bpf", allow("own-tasks"))
    set_id = rig.set_id_copy("workload")
    client, workload = daemon.connect(NOBODY), rig.workload()
    bound = client.bind(faults, process=workload.pid, inherit=True, breakdown=pb.BY_PROCESS)
    workload.do(f"pages 1000 forks 1 [ exec {set_id} forks 1 [ pages 10000 ] pages 10000 ]")
    assert 1000 <= client.counts(bound)[0] < 5000


def test_threads_that_have_left_a_container_are_still_in_its_total(rig):
    daemon, faults = daemon_with(rig, "bpf", allow("own-tasks"))
    container = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if rig.run(*container, "true").returncode:
        pytest.skip("users cannot make namespaces here")
    stat = [rig.program("cpcctl"), "stat", "--per-thread", "--json", "-e", faults]
    report = daemon.run(*container, *stat, "--", *rig.command("threads 2 [ pages 1000 ]"), check=True).stderr
    assert sum(json.loads(line)["count"] for line in report.splitlines() if line.startswith("{")) >= 2000


def test_rows_are_exact(rig):
    client, workload = daemon_with(rig, "bpf")[0].connect(), rig.workload()
    bound = client.bind("page-faults:u", cpus=[], breakdown=pb.BY_PROCESS)
    workload.do("repeat 100 [ pages 10 sleep 1 1000 ]")
    (reading,) = rows_by_id(client.sample(bound))[workload.pid].readings
    assert reading.state == pb.EXACT and 1000 <= reading.count < 1050
