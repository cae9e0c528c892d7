"""A task's share of a CPU's PIC. `pytest -s` shows the errors.

The modelled event follows the CPU's real page faults, so the kernel's own count of the task's faults is the truth.
"""

import contextlib
import os
import time
from pathlib import Path

import pytest
from msr_checks import STEADY, coverage, names, refusal_of, start, start_undisturbed
from rig import APPORTIONED, CPUS, NOBODY, Workload, allow, pb, wait_until

pytestmark = pytest.mark.root

WORK_CPU = CPUS[-1]
FOREVER = 10**9


class Scene:
    def __init__(self, rig, processor="zen3", **options):
        if len(CPUS) < 2:
            pytest.skip("needs one CPU for the daemon and one for the workloads")
        self.rig = rig
        self.model, self.daemon = start_undisturbed(rig, processor, cpus=CPUS, config=APPORTIONED, **options)
        if not self.model.sees_faults(WORK_CPU):
            pytest.skip("the model cannot watch a whole CPU here")
        self.client = self.daemon.connect(NOBODY)

    def _settle_in(self, *argv):
        """At the best priority of the fair class, workloads take turns with each other but with little else."""
        workload = self.rig.spawn(*argv, kind=Workload)
        workload.settle()
        os.sched_setaffinity(workload.pid, [WORK_CPU])
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, workload.pid, -20)
            # Where the kernel groups tasks by session, it is the group that competes; each workload has its own.
            Path(f"/proc/{workload.pid}/autogroup").write_text("-20")
        return workload

    def workload(self):
        return self._settle_in("workload", "serve")

    def bursts(self):
        return self._settle_in("tests/msr/bursts")

    def bind(self, more_events="", **target):
        return self.client.bind(f"{self.model.fault_event}:u,page-faults:u{more_events}", **target)

    def all_faults(self):
        return sum(self.model.truth(self.model.fault_config, "user", cpu) for cpu in CPUS)

    def faults_on_work_cpu(self):
        return self.model.truth(self.model.fault_config, "user", WORK_CPU)

    def reading_and_truth(self, bound):
        """The task must be at rest."""
        reading, truth, *_ = self.client.sample(bound).readings
        assert truth.state == pb.EXACT
        assert reading.low <= truth.count and (reading.unbounded or truth.count <= reading.high)
        assert reading.low <= reading.count and (reading.unbounded or reading.count <= reading.high)
        return reading, truth.count


@pytest.fixture
def scene(rig):
    return Scene(rig)


def keep_others_out(*workloads):
    try:
        for workload in workloads:
            os.sched_setscheduler(workload.pid, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError:
        pytest.skip("needs real-time priority, to have a CPU to itself")


def was_followed(reading):
    """Some kernels leave a few switches unreported. Such an interval counts as not running, and unbounds `high`."""
    return coverage(reading) > 0.9


def share_a_cpu(scene, thread, spinner, pause_us):
    """Gives the larger error of the two, as a part of the CPU's total."""
    bindings = [scene.bind(thread=thread.tid), scene.bind(thread=spinner.tid)]
    total = -scene.faults_on_work_cpu()
    spinner.go(f"spin 1500 {pause_us}")
    thread.do(f"fault 1500 {pause_us}")
    spinner.settle()
    total += scene.faults_on_work_cpu()
    (busy, busy_truth), (idle, idle_truth) = map(scene.reading_and_truth, bindings)
    for bound in bindings:
        scene.client.release(bound)
    assert busy_truth > 1500 and busy.state == pb.ESTIMATED and was_followed(busy)
    errors = [abs(busy.count - busy_truth) / total, abs(idle.count - idle_truth) / total]
    print(f"\nerror of {total} faults: thread {errors[0]:.2%}, spinner {errors[1]:.2%};"
          f" the thread's bounds are {busy.low / busy_truth:.2f} to {busy.high / busy_truth:.2f} of the truth,"
          f" at a coverage of {coverage(busy):.1%}")
    return max(errors)


def median_is_under(limit, measure, n_runs=3):
    """On a busy host, a hypervisor or a third task can spoil a single run."""
    verdicts = []
    while max(verdicts.count(True), verdicts.count(False)) <= n_runs // 2:
        verdicts.append(measure() < limit)
    return verdicts[-1]


def test_a_cpu_bound_thread_beside_a_spinner_is_within_1_percent(scene):
    thread, spinner = scene.bursts(), scene.bursts()
    assert median_is_under(0.01, lambda: share_a_cpu(scene, thread, spinner, pause_us=0))


def test_a_thread_and_a_spinner_that_sleep_every_150_us_are_within_5_percent(scene):
    thread, spinner = scene.bursts(), scene.bursts()
    keep_others_out(thread, spinner)  # Each pause is shorter than the other's burst, so one of them always runs.
    assert median_is_under(0.05, lambda: share_a_cpu(scene, thread, spinner, pause_us=25))


@pytest.mark.slow
def test_the_bounds_hold_when_anything_may_run_in_the_pauses(scene):
    """The error is only shown: it depends on what else the machine runs."""
    share_a_cpu(scene, scene.bursts(), scene.bursts(), pause_us=150)


@pytest.mark.parametrize("steps, fields", [
    (f"repeat 10 [ cpu {CPUS[0]} pages 1000 cpu {WORK_CPU} pages 1000 ]", {}),
    ("threads 20 [ pages 1000 ]", {}),
    ("forks 4 [ pages 1000 forks 4 [ pages 1000 ] ]", {"inherit": True}),
], ids=["cpus", "threads", "forks"])
def test_a_process_is_followed_across(scene, steps, fields):
    target = scene.workload()
    keep_others_out(target)
    bound, total = scene.bind(process=target.pid, **fields), -scene.all_faults()
    target.do(f"repeat 2 [ {steps} ]")
    total += scene.all_faults()
    reading, truth = scene.reading_and_truth(bound)
    print(f"\nerror of {total} faults: {abs(reading.count - truth) / total:.2%}")
    assert truth >= 40000 and was_followed(reading) and abs(reading.count - truth) < 0.1 * total


def test_children_are_left_out_without_inherit(scene):
    target = scene.workload()
    bound = scene.bind(process=target.pid)
    target.do("forks 1 [ pages 20000 ]")
    reading, truth = scene.reading_and_truth(bound)
    assert truth < 1000 and reading.count < 2000


def test_a_task_that_exits_keeps_its_reading(scene):
    target = scene.workload()
    bound = scene.bind(process=target.pid)
    target.finish("pages 20000 exit 0\n")
    wait_until(lambda: scene.client.sample(bound).ended == pb.EXITED, "the ending")
    reading, truth = scene.reading_and_truth(bound)
    assert truth >= 20000 and reading.count == pytest.approx(truth, rel=0.1)
    scene.workload().do("pages 5000")
    assert scene.reading_and_truth(bound) == (reading, truth)
    scene.client.release(bound)
    assert scene.model.running() == []


def test_a_task_that_never_ran_reads_an_exact_zero(scene):
    sleeper, neighbour = scene.workload(), scene.workload()
    wait_until(lambda: Path(f"/proc/{sleeper.pid}/syscall").read_text() != "running\n", "it to sleep")
    for _ in range(5):  # After an unreported switch, the daemon cannot know that it did not run.
        bound = scene.bind(thread=sleeper.tid)
        neighbour.do("pages 5000")
        reading, _ = scene.reading_and_truth(bound)
        if not reading.enabled_ns:
            break
    assert (reading.state, reading.count, reading.high, reading.enabled_ns) == (pb.EXACT, 0, 0, 0)


@pytest.mark.slow
def test_a_task_can_be_multiplexed_too(rig):
    scene = Scene(rig, watchdog=True)
    target, spinner = scene.bursts(), scene.workload()
    spinner.go(f"spin {FOREVER}")
    bound = scene.bind("," + names(STEADY), thread=target.tid)
    target.do("fault 3000 0")
    reading, truth = scene.reading_and_truth(bound)
    print(f"\nthirteen events on five PICs: error {abs(reading.count / truth - 1):.2%} of the thread's own count")
    assert coverage(reading) < 0.5 and reading.count == pytest.approx(truth, rel=0.2)
    for config, steady in zip(STEADY, scene.client.sample(bound).readings[2:]):
        assert steady.count == pytest.approx(scene.model.rate(config, "user") * steady.enabled_ns, rel=0.1)


def test_a_thread_of_a_hybrid_is_counted_on_both_core_types(rig):
    scene = Scene(rig, "alderlake", efficient_cpus=[WORK_CPU])
    target = scene.workload()
    keep_others_out(target)
    bound = scene.bind(thread=target.tid)
    # In kernel mode idle is a task, so the model's clock-driven events have one rate for all.
    root = scene.daemon.connect()
    steady_bound = root.bind("instructions:uk", thread=target.tid)
    target.do(f"pages 10000 spin 50 cpu {CPUS[0]} pages 10000 spin 50")
    reading, truth = scene.reading_and_truth(bound)
    assert was_followed(reading) and reading.count == pytest.approx(truth, rel=0.1)
    (steady,) = root.sample(steady_bound).readings
    slow, fast = (scene.model.rate(0xC0, "all", cpu) for cpu in (WORK_CPU, CPUS[0]))
    assert 1.1 * slow < steady.count / steady.enabled_ns < 0.95 * fast


def test_lost_switch_records_show_in_the_reading(scene):
    target, sleepers = scene.workload(), [scene.workload() for _ in range(8)]
    bound = scene.bind(thread=target.tid)
    for sleeper in sleepers:
        sleeper.go(f"sleep {FOREVER} 1")
    seconds = 0.1
    while not scene.client.health().lost_records:
        assert seconds < 20, "no record was lost"
        with scene.daemon.frozen():
            time.sleep(seconds)
            target.do("pages 5000")
        target.do("pages 100")
        scene.client.sample(bound)
        seconds *= 2
    for sleeper in sleepers:
        sleeper.close()
    reading, _ = scene.reading_and_truth(bound)
    assert reading.state != pb.EXACT and reading.unbounded and reading.cause == pb.CAUSE_LOST_RECORDS


def test_a_childs_set_id_program_is_a_loss(scene):
    program, target = scene.rig.set_id_copy("workload"), scene.workload()
    bound = scene.client.bind(f"{scene.model.fault_event}:u", process=target.pid, inherit=True)
    target.do(f"forks 1 [ exec {program} pages 5000 ]")
    (reading,) = scene.client.sample(bound).readings
    assert reading.unbounded and reading.cause == pb.CAUSE_PRIVILEGED_EXEC


def test_stat_counts_a_command(scene):
    spec = f"{scene.model.fault_event},page-faults"
    row, truth = scene.daemon.stat("-e", spec, "--", *scene.rig.command(f"cpu {WORK_CPU} pages 50000"))
    assert row["mode"] == "user" and row["low"] <= truth["count"]
    assert row["running_ns"] < row["enabled_ns"] if row["high"] is None else truth["count"] <= row["high"]
    assert row["count"] == pytest.approx(truth["count"], rel=0.1)


def test_tasks_need_the_apportioned_grant(rig):
    _, daemon = start(rig, cpus=CPUS, config=allow("own-tasks"))
    client = daemon.connect(NOBODY)
    refusal = refusal_of(client, "page-faults,cycles", process=client.peer.pid)
    assert (refusal.code, refusal.request) == (pb.DENIED, 1) and "apportioned" in refusal.text
    assert client.bind("page-faults", process=client.peer.pid).binding
