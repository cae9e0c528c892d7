"""Seeded loads with a known number of page faults, under all that can make cpcd lose counts.

CPCD_TEST_SEED chooses another load. Hotplug takes a guest, and is in guests/test_x86_drivers.py.
"""

import contextlib
import os
import random
import resource
from dataclasses import dataclass

import pytest
from cgroup_checks import cgroup_id, child_of, daemon_with, let_rest
from rig import NOBODY, Refused, pb

pytestmark = pytest.mark.root

# A step faults this much more than its pages at most, for its own code and stack. Any step has more pages than that.
SLACK = 500

# More than BPF's table has entries.
FLOOD_THREADS = 9000

FIELDS = ("low", "high", "enabled_ns", "running_ns", "losses")


@dataclass
class Watcher:
    """A binding, and what its target is known to have done since the previous sample."""

    bound: object
    cgroup: object = None
    least: int = 0
    most: int = 0
    previous: tuple = (0,) * len(FIELDS)


class Run:
    def __init__(self, rig, method, seed):
        self.rig, self.dice = rig, random.Random(seed)
        self.daemon, self.faults = daemon_with(rig, method)
        self.client, self.workload = self.daemon.connect(), rig.workload()
        self.set_id = rig.set_id_copy("workload")
        top = rig.cgroup(NOBODY)
        self.homes = [child_of(top, name) for name in "ab"]
        self.home = self.homes[0]
        self.workload.move_to(self.home)
        self.workload.do("pages 100")
        let_rest(self.workload)
        self.watchers = [Watcher(self.bind(cgroup=cgroup_id(each)), each) for each in (top, *self.homes)]
        self.watch_task()
        # Someone's top, whose table all cgroups share.
        self.top = self.bind(cpus=[], breakdown=pb.BY_THREAD) if method != "kernel" else None
        self.n_exact = self.n_judged = 0

    def bind(self, **target):
        return self.client.bind(self.faults, **target)

    def watch_task(self):
        self.watchers.append(Watcher(self.bind(process=self.workload.pid, inherit=True)))

    def fault(self, template, slack=SLACK):
        pages = self.dice.randrange(2 * SLACK, 4 * SLACK)
        self.workload.do(template.format(f"pages {pages}"))
        for watcher in self.watchers:
            if not watcher.cgroup or self.home.is_relative_to(watcher.cgroup):
                watcher.least += pages
                watcher.most += pages + slack

    def move(self):
        self.home = self.dice.choice(self.homes)
        if self.dice.random() < 0.5:
            self.home = child_of(self.home, f"c{len(self.homes)}")
            self.homes.append(self.home)
        self.workload.move_to(self.home)

    def work(self):
        program = self.rig.program("workload")
        shapes = ["{}", "forks 1 [ {} ]", "threads 1 [ {} ]", "forks 1 [ threads 1 [ {} ] ]"]
        shapes += [f"forks 1 [ exec {program} {{}} ]", f"forks 1 [ threads 1 [ exec {program} {{}} ] ]"]
        for _ in range(self.dice.randint(1, 3)):
            if self.dice.random() < 0.4:
                self.move()
            self.fault(self.dice.choice(shapes))

    def run_set_id(self):
        self.fault(f"forks 1 [ exec {self.set_id} {{}} ]")

    def run_short_of_descriptors(self):
        limits = resource.prlimit(self.daemon.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(self.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            self.work()
            self.judge()
        finally:
            resource.prlimit(self.daemon.pid, resource.RLIMIT_NOFILE, limits)

    def fill_tables(self):
        with self.daemon.frozen():
            self.fault(f"threads {FLOOD_THREADS} [ pages 1 ] {{}}", slack=SLACK + 4 * FLOOD_THREADS)
            self.work()

    def judge(self):
        """A refused sample is no wrong number, and its interval goes on."""
        let_rest(self.workload)
        for watcher in self.watchers:
            with contextlib.suppress(Refused):
                (reading,) = self.client.sample(watcher.bound).readings
                now = tuple(getattr(reading, field) for field in FIELDS)
                low, high, enabled_ns, running_ns, losses = (a - b for a, b in zip(now, watcher.previous))
                is_bounded = running_ns >= enabled_ns
                assert low <= watcher.most and (high >= watcher.least or not is_bounded), (watcher, reading)
                assert not losses or (reading.cause and not is_bounded)
                self.n_judged += 1
                self.n_exact += is_bounded and low == high
                watcher.previous, watcher.least, watcher.most = now, 0, 0
        with contextlib.suppress(Refused):
            if self.top:
                self.client.sample(self.top)


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("method", ["bpf", "kernel", "timer"])
def test_no_exact_reading_is_wrong_and_no_bound_is_broken(rig, method, seed):
    run = Run(rig, method, int(os.environ.get("CPCD_TEST_SEED", seed)))
    steps = [run.work] * 10 + [run.run_set_id, run.run_short_of_descriptors, run.watch_task] * 2 + [run.fill_tables]
    run.dice.shuffle(steps)
    for step in steps:
        step()
        run.judge()
    print(f"{run.n_exact} of {run.n_judged} intervals were exact")
    assert run.n_judged > 3 * len(steps) and run.n_exact >= run.n_judged * (0.1 if method == "timer" else 0.3)
