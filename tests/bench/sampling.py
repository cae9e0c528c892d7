"""The ways to sample on the perf back end."""

from harness import EVENTS, HOME_CPU, KIB, as_number, as_size, counter_descriptors, other_cpu, resident


def direct(bench, report):
    """a thread samples four of its own counters"""
    times = bench.probe_afresh("direct")
    report.figure("cpcd_sample", times["cpcd"])
    report.versus("a bare read", times["floor"], at_most=1.1)
    if "papi" in times:
        report.versus("PAPI_read", times["papi"], at_most=1)
    else:
        print("  skipped: PAPI is not installed, or cannot count here")


def _reply(bench, report, what, daemon_cpu, counted_cpu):
    times = bench.probe_afresh("replies", daemon_cpu, counted_cpu, daemon_cpu=daemon_cpu)
    report.figure(what, times["cpcd"])
    report.versus("a bare epoll round trip and read", times["floor"], at_most=1.3)


def reply(bench, report):
    """a sample of four events by request and reply"""
    _reply(bench, report, "a thread's counters, all on one CPU", HOME_CPU, -1)
    _reply(bench, report, "a CPU's counters, all on that CPU", HOME_CPU, HOME_CPU)
    _reply(bench, report, "another CPU's counters", HOME_CPU, other_cpu())
    _reply(bench, report, "a thread's counters, with the daemon on another CPU", other_cpu(), -1)


def bind(bench, report):
    """bind, sample and release four events of a thread"""
    times = bench.probe_afresh("lifetimes", HOME_CPU)
    for name, what in [("cpcd", "sampled by request and reply"), ("direct", "sampled directly")]:
        report.figure(what, times[name])
        report.versus("three bare round trips, open and close", times["floor"], at_most=2)


def _add_clients(daemon, n):
    clients = [daemon.connect() for _ in range(n)]
    for client in clients:
        client.sample(client.bind(EVENTS, cpus=[HOME_CPU]))
    return counter_descriptors(daemon.pid), resident(daemon.pid, field="RssAnon")


def clients(bench, report):
    """many clients on the same four events of one CPU"""
    daemon = bench.daemon()
    (counters_1, memory_1), (_, memory_100), (counters, memory) = (_add_clients(daemon, n) for n in [1, 99, 900])
    report.figure("counters for 1,000 clients", counters, as_number)
    report.versus("for one", counters_1, at_most=1)
    report.figure("daemon memory for each of 1,000", (memory - memory_1) / 999, as_size, at_most=16 * KIB)
    report.versus("for each of 100", (memory_100 - memory_1) / 99, at_most=1.25)
    many, few = bench.race("samples", 500, *((bench.daemon(), n, HOME_CPU, EVENTS) for n in [1000, 100]))
    report.figure("one sample, as 1,000 clients take turns", many)
    report.versus("as 100 do", few, at_most=1.2)
