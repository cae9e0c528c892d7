"""Cgroup targets, by BPF, by the kernel's own events, and by the timer on a register model."""

import os
import time

import pytest
from cgroup_checks import cgroup_id, child_of, daemon_with, let_rest
from kernel_counter import CONTEXT_SWITCHES, PAGE_FAULTS, KernelCounter
from rig import CPUS, NOBODY, OTHER, Refused, allow, pb

pytestmark = pytest.mark.root

EXACT_METHODS = pytest.mark.parametrize("method", ["bpf", "kernel"])
ALL_METHODS = pytest.mark.parametrize("method", ["bpf", "kernel", "timer"])


class Watched:
    """A cgroup that both the daemon and the kernel count."""

    def __init__(self, rig, client, directory):
        self.client = client
        self.bound = client.bind("page-faults,context-switches", cgroup=cgroup_id(directory))
        self.counters = [KernelCounter(rig, directory, event) for event in (PAGE_FAULTS, CONTEXT_SWITCHES)]

    def agreed_counts(self, within=0):
        readings = self.client.sample(self.bound).readings
        assert [reading.state for reading in readings] == [pb.EXACT, pb.EXACT]
        truths = [counter.read() for counter in self.counters]
        assert [reading.count for reading in readings] == pytest.approx(truths, rel=0, abs=within)
        return [reading.count for reading in readings]


def workload_in(rig, directory):
    workload = rig.workload()
    workload.move_to(directory)
    let_rest(workload)
    return workload


@EXACT_METHODS
def test_counts_equal_the_kernels_under_a_storm_of_switches(rig, method):
    client = daemon_with(rig, method)[0].connect()
    directories = [rig.cgroup(), rig.cgroup()]
    workloads = [workload_in(rig, directory) for directory in directories]
    watched = [Watched(rig, client, directory) for directory in directories]
    for workload, pages in zip(workloads, (1, 3)):
        workload.go(f"cpu {CPUS[-1]} repeat 3000 [ pages {pages} sleep 1 1 ]")
    for _ in range(50):
        client.sample(watched[0].bound)
    for workload in workloads:
        workload.settle()
    let_rest(*workloads)
    for cgroup, pages in zip(watched, (3000, 9000)):
        faults, switches = cgroup.agreed_counts()
        assert faults >= pages and switches >= 1000


@EXACT_METHODS
def test_counts_equal_the_kernels_with_short_lived_tasks_in_descendants(rig, method):
    client = daemon_with(rig, method)[0].connect()
    top = rig.cgroup()
    watched = Watched(rig, client, top)
    workload = workload_in(rig, child_of(child_of(top, "made"), "later"))
    workload.do("threads 1000 [ pages 3 ] forks 1000 [ pages 3 ]")
    let_rest(workload)
    assert watched.agreed_counts()[0] >= 6000


@EXACT_METHODS
def test_a_running_task_that_is_moved_is_charged_as_the_kernel_charges_it(rig, method):
    client = daemon_with(rig, method)[0].connect()
    directories = [rig.cgroup(), rig.cgroup()]
    workload = workload_in(rig, directories[0])
    watched = [Watched(rig, client, directory) for directory in directories]
    workload.go(f"cpu {CPUS[-1]} repeat 1000 [ pages 100 ]")
    n_moves = 20
    for turn in range(1, n_moves + 1):
        time.sleep(0.003)
        workload.move_to(directories[turn % 2])
    workload.settle()
    let_rest(workload)
    # A move can interrupt the kernel as it hands one fault to each counter in turn, even to two of its own.
    faults = [cgroup.agreed_counts(within=n_moves)[0] for cgroup in watched]
    assert min(faults) > 0 and sum(faults) >= 100000 - n_moves


def test_the_timer_keeps_the_truth_within_bounds_as_a_task_moves(rig):
    daemon, faults = daemon_with(rig, "timer")
    client, directories = daemon.connect(), [rig.cgroup(), rig.cgroup()]
    workload = workload_in(rig, child_of(directories[0], "below"))
    bindings = [client.bind(f"{faults},page-faults:u", cgroup=cgroup_id(directory)) for directory in directories]
    workload.go(f"cpu {CPUS[-1]} repeat 100 [ pages 500 ] forks 20 [ pages 500 ]")
    for turn in range(1, 7):
        time.sleep(0.02)
        workload.move_to(directories[turn % 2])
    workload.settle()
    let_rest(workload)
    readings = [client.sample(bound).readings for bound in bindings]
    for reading, truth in readings:
        assert truth.count > 0 and reading.low <= truth.count and (reading.unbounded or truth.count <= reading.high)
    assert sum(reading.count for reading, _ in readings) == pytest.approx(60000, rel=0.3)


def test_the_timer_keeps_the_truth_within_bounds_for_a_task_that_leaves_in_its_first_slice(rig):
    daemon, faults = daemon_with(rig, "timer")
    os.sched_setaffinity(daemon.model.pid, CPUS[:1])
    client, directory, elsewhere = daemon.connect(), rig.cgroup(), rig.cgroup()
    workload = workload_in(rig, directory)
    os.sched_setaffinity(workload.pid, CPUS[-1:])
    bound = client.bind(f"{faults},page-faults:u", cgroup=cgroup_id(directory))
    workload.go("repeat 200 [ pages 500 ]")
    time.sleep(0.01)
    workload.move_to(elsewhere)
    workload.settle()
    reading, truth = client.sample(bound).readings
    assert reading.low <= truth.count and (reading.unbounded or truth.count <= reading.high)


@ALL_METHODS
def test_an_idle_cgroup_reads_an_exact_zero(rig, method):
    daemon, faults = daemon_with(rig, method)
    client, busy = daemon.connect(), rig.workload()
    # The timer cannot always tell the cgroup of a stranger that runs meanwhile, and then rightly gives an estimate.
    for _ in range(5 if method == "timer" else 1):
        bound = client.bind(faults, cgroup=cgroup_id(rig.cgroup()))
        busy.do("pages 1000")
        (reading,) = client.sample(bound).readings
        assert reading.count == 0
        if reading.state == pb.EXACT:
            break
    assert reading.state == pb.EXACT


@ALL_METHODS
def test_a_removed_cgroup_ends_with_its_final_counts(rig, method):
    daemon, faults = daemon_with(rig, method)
    client, directory = daemon.connect(), child_of(rig.cgroup(), "brief")
    workload = workload_in(rig, directory)
    bound = client.bind(faults, cgroup=cgroup_id(directory))
    workload.go("pages 5000 exit 0")
    workload.wait()
    assert client.sample(bound).ended == pb.NOT_ENDED
    directory.rmdir()
    final = client.sample(bound)
    assert final.ended == pb.REMOVED and final.readings[0].high >= 5000
    assert client.sample(bound).readings == final.readings
    assert client.health().perf_counters == client.health().pics_in_use == 0


@EXACT_METHODS
def test_nothing_is_counted_while_disabled(rig, method):
    client, directory = daemon_with(rig, method)[0].connect(), rig.cgroup()
    workload = workload_in(rig, directory)
    bound = client.bind("page-faults:u", cgroup=cgroup_id(directory), disabled=True)
    workload.do("pages 4000")
    client.enable(bound)
    workload.do("pages 1000")
    client.disable(bound)
    workload.do("pages 4000")
    assert 1000 <= client.counts(bound)[0] < 1050


def test_two_hundred_cgroups_take_no_more_counters_than_one(rig):
    client, top = daemon_with(rig, "bpf")[0].connect(), rig.cgroup()
    client.bind("page-faults,context-switches", cgroup=cgroup_id(top))
    for_one = client.health().perf_counters
    for n in range(200):
        client.bind("page-faults,context-switches", cgroup=cgroup_id(child_of(top, str(n))))
    assert client.health().perf_counters == for_one == 2 * len(CPUS)


def test_more_events_than_the_program_reads_fall_back_on_the_kernels(rig):
    client, directory = daemon_with(rig, "bpf")[0].connect(), rig.cgroup()
    workload = workload_in(rig, directory)
    sizes = range(1, 12)
    bindings = [client.bind("{" + ",".join(["page-faults:u"] * n) + "}", cgroup=cgroup_id(directory)) for n in sizes]
    workload.do("pages 1000")
    let_rest(workload)
    (count,) = {count for bound in bindings for count in client.counts(bound)}
    assert 1000 <= count < 1050


def test_a_cgroup_takes_its_owner_and_the_grant(rig):
    own, foreign = rig.cgroup(NOBODY), rig.cgroup(OTHER)
    daemon = rig.daemon()
    with pytest.raises(Refused, match="'own-cgroups'"):
        daemon.connect(NOBODY).bind("page-faults", cgroup=cgroup_id(own))
    daemon.reload(allow("own-cgroups"))
    client = daemon.connect(NOBODY)
    assert client.bind("page-faults", cgroup=cgroup_id(own)).binding
    with pytest.raises(Refused, match="'any-task'"):
        client.bind("page-faults", cgroup=cgroup_id(foreign))


@EXACT_METHODS
def test_an_id_that_is_no_cgroups_is_refused(rig, method):
    client, directory = daemon_with(rig, method)[0].connect(), rig.cgroup()
    for wrong in (0, 2**63, os.stat(directory / "cgroup.procs").st_ino):
        with pytest.raises(Refused, match="no cgroup"):
            client.bind("page-faults", cgroup=wrong)


@ALL_METHODS
def test_a_breakdown_by_cpu_shows_where_a_cgroup_counted(rig, method):
    daemon, event = daemon_with(rig, method)
    client, top = daemon.connect(), rig.cgroup()
    workload, neighbour = workload_in(rig, child_of(top, "below")), rig.workload()
    workload.do(f"cpu {CPUS[0]}")
    bound = client.bind(event, cgroup=cgroup_id(top), breakdown=pb.BY_CPU)
    child_of(top, "brief").rmdir()
    total = 0
    for cpu, pages in (CPUS[0], 3000), (CPUS[-1], 5000):
        workload.do(f"cpu {cpu} pages {pages}")
        let_rest(workload)
        neighbour.do(f"cpu {CPUS[0]} pages 2000")
        sample = client.sample(bound)
        rows = {row.id: row.readings[0] for row in sample.rows}
        assert set(CPUS) <= set(rows) and len(rows) <= os.cpu_count()
        for number, reading in rows.items():
            truth = pages if number == cpu else 0
            assert reading.low <= truth + 30 and (reading.unbounded or truth <= reading.high)
            assert method == "timer" or reading.count == pytest.approx(truth, abs=30)
        assert rows[cpu].count > 0
        total += sum(reading.count for reading in rows.values())
        assert sample.readings[0].count == total
