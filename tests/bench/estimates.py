"""How near a task's estimated share of a PIC is to the kernel's own count of its page faults."""

import statistics

from harness import HOME_CPU, other_cpu
from rig import CPUS, Workload, pb

FOREVER = 10**9
N_RUNS = 20

# The steps of each, and the limit of its mean error.
TASKS = {
    "a task of 3 ms": ("pages 1000", 0.10),
    "a sleeper": ("repeat 100 [ pages 30 sleep 1 900 ]", 0.05),
    "a steady task": ("repeat 20 [ pages 5000 ]", 0.01),
}
NEIGHBOURS = {"alone": None, "beside a spinner": "spin", "beside a task that faults": "fault"}


def _as_percentage(share):
    return f"{share:.1%}"


def _run(bench, client, events, steps):
    """A new task's reading, and the truth."""
    task = bench.workload(f"cpu {HOME_CPU} serve")
    bound = client.bind(events, thread=task.tid)
    task.do(steps)
    reading, truth = client.sample(bound).readings
    client.release(bound)
    task.close()
    assert truth.state == pb.EXACT and reading.low <= truth.count
    assert reading.unbounded or truth.count <= reading.high
    return reading, truth.count


def estimates(bench, report):
    """20 runs of tasks that take page faults on msr, with the daemon on another CPU"""
    bench.pin(other_cpu())
    model = bench.model(cpus=CPUS)
    client, events = bench.daemon(model=model).connect(), f"{model.fault_event}:u,page-faults:u"
    for where, work in NEIGHBOURS.items():
        neighbour = bench.spawn("taskset", "-c", HOME_CPU, bench.program("tests/msr/bursts"), kind=Workload)
        neighbour.settle()
        if work:
            neighbour.go(f"{work} {FOREVER} 0")
        for what, (steps, limit) in TASKS.items():
            runs = [_run(bench, client, events, steps) for _ in range(bench.rounds(N_RUNS))]
            bias = statistics.mean(reading.count / truth - 1 for reading, truth in runs)
            side = "low" if bias < 0 else "high"
            report.figure(f"{what}, {where}, reads {side} by", abs(bias), _as_percentage, limit)
            errors = [reading.variance**0.5 / truth for reading, truth in runs]
            report.figure("  its standard error", errors, _as_percentage, 0.01 if "steady" in what else None)
            misses = [abs(reading.count / truth - 1) > 2 * error for (reading, truth), error in zip(runs, errors)]
            report.figure("  runs that are off by more than two of that", statistics.mean(misses), _as_percentage, 0.15)
        neighbour.close()
