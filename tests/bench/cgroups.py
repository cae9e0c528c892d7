"""What counting cgroups adds to a context switch."""

import os

from harness import EVENTS, as_number, cgroup_path, counter_descriptors, interleave, middle, require
from rig import wait_until

N_CGROUPS = 200


def switches(bench, report):
    """two processes in two cgroups take turns on one CPU, with four events counted"""
    perf, daemon, cgroups = require("perf"), bench.daemon(), bench.cgroups(N_CGROUPS)
    method, descriptors = daemon.connect().describe().cgroup_method, {}

    def switch(prefix=()):
        return middle(bench.probe("switches", 100, cgroups[0], cgroups[1], prefix=prefix)["switch"])

    def switch_under_cpcd(n):
        client = daemon.connect()
        bindings = [client.bind(EVENTS, cgroup=cgroup.stat().st_ino) for cgroup in cgroups[:n]]
        descriptors[n] = counter_descriptors(daemon.pid)
        cost = switch()
        assert client.counts(bindings[0])[2] >= 10000, "the switches were not counted"
        client.close()
        wait_until(lambda: not counter_descriptors(daemon.pid), "the daemon to close its counters")
        return cost

    names = ",".join(cgroup_path(cgroup)[1:] for cgroup in cgroups)
    under_perf = [perf, "stat", "-a", "-o", os.devnull, "-e", EVENTS, "--for-each-cgroup", names, "--"]
    one, alone, many, kernels = interleave(bench.rounds(15), lambda: switch_under_cpcd(1), switch,
                                           lambda: switch_under_cpcd(N_CGROUPS), lambda: switch(under_perf))

    def added(costs):
        return [cost - base for cost, base in zip(costs, alone)]

    report.figure(f"added to a switch, with {N_CGROUPS} cgroups watched by the method '{method}'", added(many))
    report.versus("a switch with nothing counted", alone)
    report.versus("with one cgroup watched", added(one), at_most=1.15)
    report.versus("perf stat --for-each-cgroup", added(kernels), at_most=0.5)
    report.figure(f"counter descriptors for {N_CGROUPS} cgroups", descriptors[N_CGROUPS], as_number)
    report.versus("for one", descriptors[1], at_most=1)
