"""What the tests of the msr back end share: a daemon on a model, and readings held against the model's truth."""

import os
import time

import pytest
from rig import ALLOW_ALL, CPUS, Refused, pb

# Raw codes that any PIC of a Zen or a Skylake can count, each at a rate of its own.
STEADY = list(range(0x80, 0x8C))


def names(configs):
    return ",".join(f"r{config:x}" for config in configs)


def request(event="", pmu="", mode=pb.MODE_DEFAULT, group=0, **attributes):
    """With a number for `event`, it is an attribute, as in cpu/event=0xc2/."""
    if isinstance(event, int):
        event, attributes = "", {"event": event, **attributes}
    attributes = [pb.Attribute(name=name, value=value) for name, value in attributes.items()]
    return pb.Request(event=event, pmu=pmu, mode=mode, group=group, attributes=attributes)


def start(rig, processor="zen3", cpus=(0,), config=ALLOW_ALL, flags=None, **model_options):
    """Gives the model and the daemon."""
    model = rig.model(processor, cpus=cpus, **model_options)
    return model, rig.daemon(config, model=model, **(flags or {}))


def start_undisturbed(rig, *arguments, flags=None, **options):
    """Like start(), with both on the first CPU and, where that is allowed, ahead of all ordinary work."""
    real_time = rig.run("chrt", "--fifo", "10", "true", user=0).returncode == 0
    prefix = ["taskset", "--cpu-list", CPUS[0], *(["chrt", "--fifo", "10"] if real_time else [])]
    model, daemon = start(rig, *arguments, flags={"prefix": prefix, **(flags or {})}, **options)
    os.sched_setaffinity(model.pid, CPUS[:1])
    if real_time:
        os.sched_setscheduler(model.pid, os.SCHED_FIFO, os.sched_param(11))
    return model, daemon


def refusal_of(client, events, **fields):
    with pytest.raises(Refused) as raised:
        client.bind(events, **fields)
    return raised.value


def coverage(reading):
    return reading.running_ns / reading.enabled_ns


class Counting:
    """A binding on CPUs, timed from outside: counting began during the bind, and is read during the sample.

    The checks hold however long the machine keeps anyone waiting. To keep them sharp, sample() waits until the time
    counted is long beside those two calls. A rate is in events per nanosecond, summed over the CPUs.
    """

    def __init__(self, client, events, cpus=(0,), **fields):
        self.client = client
        self._before_bind = time.monotonic_ns()
        self.bound = client.bind(events, cpus=cpus, **fields)
        self.began_ns = time.monotonic_ns()
        self.readings = self.rows = self.shortest_ns = self.longest_ns = None

    def sample(self, seconds=0.0, slack=0.05):
        wanted_ns = max(seconds * 1e9, (self.began_ns - self._before_bind) / slack)
        while True:
            time.sleep(max(0, self.began_ns + wanted_ns - time.monotonic_ns()) / 1e9)
            self.shortest_ns = time.monotonic_ns() - self.began_ns
            sample = self.client.sample(self.bound)
            self.longest_ns = time.monotonic_ns() - self._before_bind
            self.readings, self.rows = sample.readings, sample.rows
            if self.longest_ns - self.shortest_ns <= slack * self.shortest_ns:
                return self.readings
            wanted_ns = self.shortest_ns * 1.3

    def check_exact(self, rates, **options):
        for reading, rate in zip(self.sample(**options), rates, strict=True):
            assert reading.state == pb.EXACT and reading.low == reading.count == reading.high
            assert reading.running_ns == reading.enabled_ns
            assert rate * self.shortest_ns - 1 <= reading.count <= rate * self.longest_ns + 1

    def check_bounds(self, rates, **options):
        """The truth is within each reading's bounds, and a reading that missed some time says so."""
        for reading, rate in zip(self.sample(**options), rates, strict=True):
            assert reading.low <= reading.count and reading.low <= rate * self.longest_ns + 1
            assert reading.unbounded or rate * self.shortest_ns - 1 <= reading.high >= reading.count
            if reading.running_ns < reading.enabled_ns:
                assert reading.state != pb.EXACT and reading.unbounded

    def check_estimates(self, rates, tolerance=0.1, timeout=30, slack=0.05):
        """Waits until every count is this near the truth: a wrong event or a wrong scale never gets there."""
        deadline = time.monotonic() + timeout
        seconds = 0.05
        while True:
            self.check_bounds(rates, seconds=seconds, slack=slack)
            errors = [abs(reading.count / (rate * self.shortest_ns) - 1) for reading, rate in zip(self.readings, rates)]
            if max(errors) <= tolerance:
                return
            assert time.monotonic() < deadline, f"errors of {errors} in {self.readings}"
            seconds *= 1.5

    def release(self):
        self.client.release(self.bound)
