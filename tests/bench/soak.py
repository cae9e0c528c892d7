"""Mixed clients for a long time, on both back ends. Memory and descriptors are noted whenever all have left."""

import concurrent.futures
import contextlib
import os
import random
import socket
import time

from harness import EVENTS, KIB, as_number, as_size, middle, resident
from registers import FOUR_EVENTS, TWELVE_EVENTS
from rig import ALLOW_ALL, CPUS, NOBODY, Client, Refused, pb, wait_until

N_STRETCHES = 20
CLIENTS_PER_DAEMON = 3


@contextlib.contextmanager
def _connected(daemon):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(daemon.socket))
    with contextlib.closing(Client(connection)) as client:
        client.hello("direct")
        yield client


class Visitor:
    """Each visit is one connection, which often hangs up on its bindings."""

    def __init__(self, daemon, workload, cgroup, seed):
        self.daemon, self.workload, self.cgroup, self.random = daemon, workload, cgroup, random.Random(seed)
        self.sets = [EVENTS, "page-faults:u,task-clock", *([FOUR_EVENTS, TWELVE_EVENTS] if daemon.model else [])]

    def count(self, client):
        target = self.random.choice([
            {"thread": self.workload.pid, "direct": True},
            {"process": self.workload.pid, "inherit": True},
            {"cpus": []},
            {"cpus": [], "breakdown": self.random.choice([pb.BY_CPU, pb.BY_THREAD, pb.BY_PROCESS, pb.BY_CGROUP])},
            {"cgroup": self.cgroup.stat().st_ino},
        ])
        bound = client.bind(self.random.choice(self.sets), **target)
        self.workload.do("threads 2 [ pages 20 ] forks 2 [ sleep 2 100 ]")
        earlier = client.counts(bound)
        client.disable(bound)
        client.enable(bound)
        assert all(a <= b for a, b in zip(earlier, client.counts(bound))), "a count has decreased"
        if self.random.random() < 0.5:
            client.release(bound)

    def ask(self, client):
        client.describe()
        client.status()
        client.events("fault")

    def mistype(self, client):
        with contextlib.suppress(Refused):
            client.bind("page-fualts", cpus=[])

    def leave_in_mid_call(self, client):
        client.send(sample={"binding": client.bind(self.sets[-1], cpus=[]).binding})
        client.socket.sendall(b"\0\0\1\0" + self.random.randbytes(self.random.randrange(256)))

    def visit_until(self, deadline):
        n_visits = 0
        while time.monotonic() < deadline:
            with _connected(self.daemon) as client:
                self.random.choice([self.count] * 5 + [self.ask, self.mistype, self.leave_in_mid_call])(client)
            n_visits += 1
        return n_visits


def _at_rest(daemon):
    with _connected(daemon) as client:
        wait_until(lambda: client.health().clients == 1, "the daemon to see that all have left")
        return resident(daemon.pid, field="RssAnon"), daemon.process.descriptors()


def soak(bench, report):
    """mixed clients for SECONDS, by default 600"""
    bench.pin(*CPUS)
    os.setpriority(os.PRIO_PROCESS, 0, 0)
    daemons, cgroup = [bench.daemon(ALLOW_ALL), bench.daemon(ALLOW_ALL, model=bench.model())], bench.cgroup()
    visitors = [Visitor(daemon, bench.workload(), cgroup, seed)
                for seed, daemon in enumerate(daemons * CLIENTS_PER_DAEMON)]
    for visitor in visitors:
        visitor.workload.move_to(cgroup)
    n_visits, rests = 0, []
    with concurrent.futures.ThreadPoolExecutor(len(visitors)) as threads:
        for _ in range(N_STRETCHES):
            deadline = time.monotonic() + bench.soak_seconds / N_STRETCHES
            n_visits += sum(threads.map(Visitor.visit_until, visitors, [deadline] * len(visitors)))
            for daemon in daemons:
                daemon.stat("--", *bench.command("forks 3 [ pages 10 ]"), user=NOBODY)
            rests.append([_at_rest(daemon) for daemon in daemons])
    report.figure(f"connections in {bench.soak_seconds} s", n_visits, as_number)
    for index, daemon in enumerate(daemons):
        print(f"  KiB on {daemon.backend}:", *(rest[index][0] // KIB for rest in rests))
    quarter = N_STRETCHES // 4
    for index, daemon in enumerate(daemons):
        memory, descriptors = ([rest[index][field] for rest in rests] for field in range(2))
        for what, values, form, limit in [("memory", memory, as_size, 1.1), ("descriptors", descriptors, as_number, 1)]:
            report.figure(f"{what} on {daemon.backend}, in the last quarter", middle(values[-quarter:]), form)
            report.versus("in the second", middle(values[quarter:2 * quarter]), at_most=limit)
