"""What counting cgroups adds to a context switch."""

import os

from harness import EVENTS, as_number, cgroup_path, counter_descriptors, interleave, middle, require
from rig import wait_until

N_CGROUPS = 200


def switches(bench, report):
    """two processes in two cgroups take turns on one CPU, with four events counted"""
    perf, daemon, cgroups = require("perf"), bench.daemon(), bench.cgroups(N_CGROUPS)
    method, descriptors, paces = daemon.connect().describe().cgroup_method, {}, []

    def switch(prefix=()):
        """In units of the CPU's pace, which can change between two rounds by more than counting adds."""
        times = bench.probe("switches", 50, cgroups[0], cgroups[1], prefix=prefix)
        paces.extend(times["pace"])
        return middle([cost / pace for cost, pace in zip(times["switch"], times["pace"])])

    def under_cpcd(n, events=EVENTS):
        client = daemon.connect()
        bindings = [client.bind(events, cgroup=cgroup.stat().st_ino) for cgroup in cgroups[:n]]
        descriptors[n, events] = counter_descriptors(daemon.pid)
        cost = switch()
        assert client.counts(bindings[0])[0], "the cgroup was not counted"
        client.close()
        wait_until(lambda: not counter_descriptors(daemon.pid), "the daemon to close its counters")
        return cost

    def under_perf(events):
        names = ",".join(cgroup_path(cgroup)[1:] for cgroup in cgroups)
        return switch([perf, "stat", "-a", "-o", os.devnull, "-e", events, "--for-each-cgroup", names, "--"])

    rounds = interleave(
        bench.rounds(25), switch, lambda: under_cpcd(N_CGROUPS), lambda: under_cpcd(1),
        lambda: under_cpcd(1, "context-switches"), lambda: under_perf(EVENTS.strip("{}")), lambda: under_perf(EVENTS))
    alone, *counted = (middle(costs) * middle(paces) for costs in rounds)
    many, one, one_event, perf_apart, perf_grouped = (cost - alone for cost in counted)
    report.figure(f"added to a switch, with {N_CGROUPS} cgroups watched by the method '{method}'", many)
    report.versus("a switch with nothing counted", alone)
    report.versus("with one cgroup watched", one, at_most=1.15)
    report.versus("with one cgroup and one event", one_event)
    report.versus("perf stat --for-each-cgroup", perf_apart, at_most=0.5)
    report.versus("the same with the events in one group", perf_grouped, at_most=0.5)
    report.figure(f"counter descriptors for {N_CGROUPS} cgroups", descriptors[N_CGROUPS, EVENTS], as_number)
    report.versus("for one", descriptors[1, EVENTS], at_most=1)
