"""What the benchmarks share: a rig that pins and prioritises, the arithmetic of rounds, and the report."""

import collections
import contextlib
import json
import operator
import os
import shutil
import statistics
import time
from pathlib import Path

import pytest

from rig import CPUS, ROOT, Rig

EVENTS = "{cpu-clock,page-faults,context-switches,cpu-migrations}"
HOME_CPU = CPUS[-1]
KIB = 1024
MIB = 1024 * KIB


class Bench(Rig):
    """All that it starts runs as root, and inherits our CPUs and our priority."""

    def __init__(self, quick, soak_seconds):
        super().__init__()
        self.quick, self.soak_seconds = quick, soak_seconds
        self.callback(os.sched_setaffinity, 0, CPUS)
        self.callback(os.setpriority, os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, 0))
        self.pin(HOME_CPU)
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, -20)

    def pin(self, *cpus):
        os.sched_setaffinity(0, cpus)

    def rounds(self, n):
        return max(2, n // 5) if self.quick else n

    def spawn(self, *argv, user=ROOT, **options):
        # A session is a scheduling group, and a switch between groups costs more. The floors' would not pay that.
        return super().spawn(*argv, user=user, start_new_session=False, preexec_fn=os.setpgrp, **options)

    def model(self, *arguments, **options):
        """The model has a session of its own, which gets the priority of ours."""
        model = super().model(*arguments, **options)
        with contextlib.suppress(OSError, IndexError):
            Path(f"/proc/{model.pid}/autogroup").write_text(Path("/proc/self/autogroup").read_text().split()[-1])
        return model

    def probe(self, *arguments, daemon=None, prefix=()):
        """Lists of nanoseconds, by name."""
        result = (daemon or self).run(*prefix, self.program("tests/bench/probe"), *arguments, check=True)
        return {name: times for line in result.stdout.splitlines() for name, times in json.loads(line).items()}

    def probe_afresh(self, command, *arguments, daemon_cpu=HOME_CPU):
        """Rounds from several new probes and daemons, since where a process lies in memory moves a ratio by 5%."""
        times = collections.defaultdict(list)
        for _ in range(self.rounds(15)):
            self.pin(daemon_cpu)
            daemon = self.daemon()
            self.pin(HOME_CPU)
            for name, rounds in self.probe(command, 40, *arguments, daemon=daemon).items():
                times[name] += rounds
            daemon.stop()
        return times

    def race(self, command, n_rounds, *crowds):
        """A list of times for each crowd, which is a daemon, a number of clients, a target and events."""
        arguments = [word for daemon, *rest in crowds for word in (daemon.socket, *rest)]
        return list(self.probe(command, self.rounds(n_rounds), *arguments).values())

    def cgroups(self, n):
        parent = self.cgroup()
        children = [parent / f"tenant-{i}" for i in range(n)]
        for child in children:
            child.mkdir()
        return children


def other_cpu():
    if len(CPUS) < 2:
        pytest.skip("this needs two CPUs")
    return CPUS[0]


def require(command):
    return shutil.which(command) or pytest.skip(f"{command} is not installed")


def cgroup_path(directory):
    """Its path below the cgroup root."""
    root = next(parent for parent in directory.parents if parent.is_mount())
    return f"/{directory.relative_to(root)}"


def cpu_ns(*pids):
    """The CPU time of these processes, with all their threads. The clock ids are those of clock_getcpuclockid()."""
    return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids)


def status_field(status_path, name):
    return next(int(line.split()[1]) for line in status_path.read_text().splitlines() if line.startswith(name + ":"))


def resident(*pids, field="VmRSS"):
    return sum(status_field(Path(f"/proc/{pid}/status"), field) for pid in pids) * KIB


def counter_descriptors(pid):
    n_counters = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            n_counters += "perf_event" in os.readlink(link)
    return n_counters


def interleave(n_rounds, *measures):
    """A list of results for each measure. They take turns, forwards and backwards."""
    results = [[] for _ in measures]
    for round_number in range(n_rounds):
        for measure, own in list(zip(measures, results))[::-1 if round_number % 2 else 1]:
            own.append(measure())
    return results


def middle(rounds):
    return statistics.median(rounds) if isinstance(rounds, list) else rounds


def _with_prefix(value, base, units):
    while abs(value) >= base and len(units) > 1:
        value, units = value / base, units[1:]
    return f"{value:.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f} {units[0]}"


def as_time(ns):
    return _with_prefix(ns, 1000, ["ns", "us", "ms", "s"])


def as_size(n_bytes):
    return _with_prefix(n_bytes, KIB, ["B", "KiB", "MiB"])


def as_number(value):
    return f"{value:,.0f}"


class Report:
    """A figure, then its ratios. A value is a number or a list of rounds, which stands for its median."""

    def __init__(self):
        self.n_met = self.n_missed = 0
        self._value = self._form = None

    def _line(self, text, value=None, limit=None, form=None):
        verdict = ""
        if limit is not None:
            self.n_met += value <= limit
            self.n_missed += value > limit
            verdict = f"at most {form(limit):10}{'met' if value <= limit else 'MISSED'}"
        print(f"  {text:76}{verdict}".rstrip())

    def figure(self, what, value, form=as_time, at_most=None):
        self._value, self._form = value, form
        self._line(f"{what}: {form(middle(value))}", middle(value), at_most, form)

    def versus(self, what, other, at_most=None):
        """Rounds are compared in pairs, and the ratio is the median of theirs."""
        if isinstance(other, list) and isinstance(self._value, list) and min(other) > 0:
            ratio = middle(list(map(operator.truediv, self._value, other)))
        else:
            ratio = middle(self._value) / middle(other) if middle(other) > 0 else float("inf")
        self._line(f"  {ratio:7.3f} x {what} ({self._form(middle(other))})", ratio, at_most, "{:.2f}".format)
