"""What one user's work costs another."""

import contextlib
import json
import os
import statistics
import time

from harness import EVENTS, as_number, cgroup_path, interleave
from rig import ALLOW_ALL, CPUS, NOBODY, OTHER, ROOT, Refused, pb
from rig.protocol import framed, make_set

N_THREADS = 4900
DESCRIPTORS_PER_THREAD = 3
N_HEIRS = 500
N_CROWDING = 4000
CROWDING_SECONDS_MAX = 60
MANY_EVENTS = ",".join(["page-faults:u"] * 256)
LEAST_SECONDS = 0.5


def _resting_threads(n):
    return f"repeat {n} [ background [ sleep 1 3600000000 ] ] serve"


def _sample_during(bench, daemon, work):
    """The 99th percentile and the longest of root's samples, while `work` is done over and over."""
    probe = bench.spawn(bench.program("tests/bench/probe"), "bystander", daemon.socket, 1, "thread", EVENTS)
    assert probe.read_line(), probe.finish().stderr
    end = time.monotonic() + LEAST_SECONDS
    while time.monotonic() < end:
        work()
    result = probe.finish()
    assert result.returncode == 0, result.stderr
    times = json.loads(result.stdout)["cpcd"]
    return statistics.quantiles(times, n=100, method="inclusive")[98], max(times)


def _use_and_release(client, bound):
    for step in [client.sample, client.disable, client.enable, client.sample, client.release]:
        step(bound)


def _dry_runs(clients, events, **fields):
    """Encoding and decoding in Python would take more of the CPUs than the daemon's work does."""
    bind = pb.Bind(set=make_set(events), dry_run=True, **fields)
    clients[0].send(bind=bind)
    answer = clients[0].receive()
    assert answer.HasField("bound"), answer
    call, expected = framed(pb.Call(id=answer.id, bind=bind)), framed(answer)

    def work():
        for client in clients:
            client.socket.sendall(call)
        for client in clients:
            assert client.read(len(expected)) == expected

    return work


def stalls(bench, report):
    """a sample of a thread, while another user has the daemon do long work"""
    bench.pin(*CPUS)
    daemon = bench.daemon()
    clients = [daemon.connect(NOBODY) for _ in range(4)]
    client = clients[0]
    quota = next(quota.limit for quota in client.describe().quotas if quota.name == "max-descriptors")
    n_threads = min(N_THREADS, (quota - 100) // DESCRIPTORS_PER_THREAD)
    large = bench.workload(_resting_threads(n_threads), user=NOBODY)

    def attach():
        _use_and_release(client, client.bind("page-faults:u", process=large.pid))

    def inherit():
        parent = bench.workload("wait " + _resting_threads(N_HEIRS), user=NOBODY)
        bound = client.bind(MANY_EVENTS, process=parent.pid, inherit=True)
        parent.do()
        _use_and_release(client, bound)
        parent.close()

    loads = {
        f"attaches to {n_threads:,} threads": attach,
        f"has 256 events inherited by {N_HEIRS} threads": inherit,
        f"makes dry runs on {n_threads:,} threads": _dry_runs(clients[:1], "page-faults:u", process=large.pid),
        "makes dry runs of 256 events, four at a time": _dry_runs(clients, MANY_EVENTS, process=client.peer.pid),
        "makes dry runs of a breakdown": _dry_runs(clients[:1], "page-faults:u", cpus={}, breakdown=pb.BY_THREAD),
    }
    works = [lambda: time.sleep(LEAST_SECONDS), *loads.values()]
    idle, *loaded = interleave(bench.rounds(5), *(lambda w=work: _sample_during(bench, daemon, w) for work in works))
    for what, rounds in zip(loads, loaded):
        _report_stall(report, what, rounds, idle)
    _report_stall(report, "is refused, and nobody reads the log", [_sample_with_full_log(bench)], idle)


def _report_stall(report, what, rounds, idle):
    report.figure(f"99th percentile, while it {what}", statistics.median(each for each, _ in rounds))
    report.versus("on an idle daemon", [each for each, _ in idle], at_most=5)
    report.figure("  the longest", max(longest for _, longest in rounds), at_most=50e6)


def _sample_with_full_log(bench):
    daemon, (reader, writer) = bench.daemon(start=False), os.pipe2(os.O_NONBLOCK)
    bench.callback(os.close, reader)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 4096)
    os.set_blocking(writer, True)
    daemon.start(stderr=writer)
    os.close(writer)
    client = daemon.connect(NOBODY)

    def be_refused():
        with contextlib.suppress(Refused):
            client.call()
        time.sleep(0.01)

    return _sample_during(bench, daemon, be_refused)


def _crowd(daemon, event, targets):
    """Gives how many were bound in time."""
    clients = [daemon.connect(user) for user in [ROOT, NOBODY, OTHER]]
    end = time.monotonic() + CROWDING_SECONDS_MAX
    for index, fields in enumerate(targets):
        if time.monotonic() > end:
            return index
        clients[index % len(clients)].bind(event, **fields)
    return len(targets)


@contextlib.contextmanager
def _busy_host(bench):
    steps = "repeat 1000000000 [ forks 1 [ sleep 10 50 ] ]"
    workloads = [bench.spawn("taskset", "-c", cpu, *bench.command(steps)) for cpu in CPUS]
    yield
    for workload in workloads:
        workload.close()


def crowded(bench, report):
    """bind, sample and release one event, beside 4,000 bindings of other threads or cgroups"""
    process = bench.workload(_resting_threads(N_CROWDING))
    own_cgroup, *cgroups = bench.cgroups(N_CROWDING + 1)
    kinds = {
        "thread": ("thread", [{"thread": int(tid)} for tid in os.listdir(f"/proc/{process.pid}/task")[:N_CROWDING]]),
        "cgroup": (cgroup_path(own_cgroup), [{"cgroup": cgroup.stat().st_ino} for cgroup in cgroups]),
    }
    for backend, event in [("perf", "page-faults:u"), ("msr", "cycles:u")]:
        for kind, (target, others) in kinds.items():
            daemons = [bench.daemon(ALLOW_ALL, model=bench.model() if backend == "msr" else None) for _ in range(2)]
            # The other has one, so that neither starts and stops what all bindings share.
            _crowd(daemons[1], event, others[:1])
            if (n_bound := _crowd(daemons[0], event, others)) < len(others):
                what = f"{kind}s on {backend} that were not bound after {CROWDING_SECONDS_MAX} s"
                report.figure(what, len(others) - n_bound, as_number, at_most=0)
            else:
                many, one = bench.race("binds", 100, *((daemon, 1, target, event) for daemon in daemons))
                report.figure(f"a {kind} on {backend}", many)
                report.versus("beside one", one, at_most=1.5)
                with _busy_host(bench):
                    many, one = bench.race("binds", 100, *((daemon, 1, target, event) for daemon in daemons))
                report.figure("  while other tasks start, sleep and end", many)
                report.versus("beside one", one, at_most=1.5)
            for daemon in daemons:
                daemon.stop()
