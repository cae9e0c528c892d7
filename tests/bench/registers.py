"""The msr back end, on the register model."""

import statistics
import time

from harness import EVENTS, HOME_CPU, as_number, as_size, cpu_ns, interleave, other_cpu, resident
from rig import CPUS

FOUR_EVENTS = "cycles,instructions,branches,branch-misses"
TWELVE_EVENTS = ",".join(f"r{umask:x}c0" for umask in range(1, 13))
ZEN_COUNTER = 0xC0010201
SLOW_ACCESS_SECONDS = 0.02


def ticks(bench, report):
    """timer accounting of four events, for a thread that spins"""
    model = bench.model()
    daemon = bench.daemon(model=model)
    hot_cpu, cold_cpu = other_cpu(), HOME_CPU
    spinner, client = bench.workload(f"cpu {hot_cpu} serve"), daemon.connect()
    # The kernel then records the model's context switches during the bare reads, as it does during the daemon's.
    client.bind(FOUR_EVENTS, thread=bench.workload().tid)
    reads_per_tick = 8  # Each PIC, and its select register to see that it is still ours.

    def watch():
        bound = client.bind(FOUR_EVENTS, thread=spinner.tid)
        spinner.go("spin 2050")
        time.sleep(1.7)  # Until then a bank expects the thread, and reads often even where it has not come.
        before = cpu_ns(daemon.pid), model.read_count(hot_cpu), model.read_count(cold_cpu)
        time.sleep(0.3)
        after = cpu_ns(daemon.pid), model.read_count(hot_cpu), model.read_count(cold_cpu)
        spinner.settle()
        client.release(bound)
        return [later - earlier for earlier, later in zip(before, after)]

    def read_bare():
        spinner.go("spin 200")
        times = bench.probe("device", 150, reads_per_tick, model.device_root / f"{hot_cpu}/msr", hex(ZEN_COUNTER))
        spinner.settle()
        return {name: statistics.mean(values) for name, values in times.items()}

    watched, floors = interleave(bench.rounds(6), watch, read_bare)
    used = [cpu * reads_per_tick / (hot + cold) for cpu, hot, cold in watched]
    own = [all_work - floor["reads-cpu"] for all_work, floor in zip(used, floors)]
    report.figure("the daemon's CPU time in a tick, outside its reads", own)
    report.versus(f"the time that {reads_per_tick} bare reads take", [floor["reads"] for floor in floors], at_most=0.25)
    report.versus("the CPU time of a bare sleep", [floor["sleep-cpu"] for floor in floors])
    report.figure("reads a second on a CPU without the thread", [cold / 0.3 for _, _, cold in watched], as_number)
    report.versus("on the thread's CPU", [hot / 0.3 for _, hot, _ in watched], at_most=0.05)


def _large_host(bench, n_cpus):
    return bench.daemon(model=bench.model(cpus=range(n_cpus)), prefix=["prlimit", "--nofile=1024:"])


def cpus(bench, report):
    """four events on all of 25 and of 256 modelled CPUs, under a soft limit of 1,024 descriptors"""
    sizes = [256, 25, 1]
    daemons = [_large_host(bench, n) for n in sizes]
    crowds = [(daemon, 1, "all", FOUR_EVENTS) for daemon in daemons[:2]]
    for what, command, n_rounds in [("bind, sample and release", "binds", 10), ("a sample", "samples", 50)]:
        large, small = bench.race(command, n_rounds, *crowds)
        report.figure(f"{what}, for each of 256 CPUs", [cost / 256 for cost in large])
        report.versus("for each of 25", [cost / 25 for cost in small], at_most=1.25)
    for daemon in daemons:
        client = daemon.connect()
        client.sample(client.bind(FOUR_EVENTS, cpus=[]))
    large, small, base = (resident(daemon.pid, field="RssAnon") for daemon in daemons)
    report.figure("daemon memory for each of 256 CPUs", (large - base) / 255, as_size)
    report.versus("for each of 25", (small - base) / 24, at_most=1.25)


def _percentile_99(times):
    return statistics.quantiles(times, n=100)[98]


def latency(bench, report):
    """the 99th percentile of a sample of one CPU, while another client keeps 256 modelled CPUs busy"""
    bench.pin(*CPUS)
    daemon = _large_host(bench, 256)
    client, slow_cpu, sets = daemon.connect(), 255, {"software events": EVENTS, "a PIC": "cycles"}

    def sample():
        times = [bench.probe("paced", 1000, daemon.socket, 1, CPUS[0], events)["cpcd"] for events in sets.values()]
        bare = bench.probe("device", 300, 2, daemon.model.device_root / f"{CPUS[0]}/msr", hex(ZEN_COUNTER))
        return [_percentile_99(each) for each in [*times, bare["reads"]]]

    def sample_while_rotating(rotating_cpus):
        bound = client.bind(TWELVE_EVENTS, cpus=rotating_cpus)
        time.sleep(0.2)
        percentiles = sample()
        client.release(bound)
        return percentiles

    def sample_beside_slow_device():
        bound = client.bind(TWELVE_EVENTS, cpus=[slow_cpu])
        daemon.model.set_delay(SLOW_ACCESS_SECONDS, slow_cpu)
        n_pending = 50
        for _ in range(n_pending):
            client.send(sample={"binding": bound.binding})
        percentiles = sample()
        daemon.model.set_delay(0, slow_cpu)
        for _ in range(n_pending):
            client.receive()
        client.release(bound)
        return percentiles

    others = [cpu for cpu in daemon.model.cpus if cpu != CPUS[0]]
    every, rest, idle, slow = interleave(bench.rounds(5), lambda: sample_while_rotating([]),
                                         lambda: sample_while_rotating(others), sample, sample_beside_slow_device)
    loads = {"all 256 rotate": every, "the other 255 rotate": rest, "one device takes 20 ms an access": slow}
    for index, what in enumerate(sets):
        for load, rounds in loads.items():
            report.figure(f"{what}, while {load}", [each[index] for each in rounds])
            report.versus("on an idle daemon", [each[index] for each in idle], at_most=3)
    report.figure("two bare reads of the model, while all 256 rotate", [each[-1] for each in every])
    report.versus("while it is idle", [each[-1] for each in idle])
