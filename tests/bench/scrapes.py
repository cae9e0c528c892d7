"""What a Prometheus scrape costs the exporter and the daemon together."""

import gzip
import http.client
import signal
import socket
import subprocess
import time

from harness import EVENTS, Bench, as_number, as_size, cgroup_path, cpu_ns, interleave, middle, require, resident
from rig import CPUS, wait_until

# The exporter samples at most once a second, and any scrape in between costs it next to nothing.
SCRAPE_INTERVAL = 1.05

N_PODS = 500
PODS_PER_S = 10
FLEET_INTERVAL = 15


class Target:
    """An exporter on loopback, scraped as Prometheus does: over one connection, and offering to take gzip."""

    def __init__(self, bench, argv, listen_flag, daemon=None, encoding="gzip"):
        self.argv, self._encoding = argv, encoding
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            address = placeholder.getsockname()
        exporter = (daemon or bench).spawn(*argv, f"{listen_flag}=127.0.0.1:{address[1]}", stderr=subprocess.DEVNULL)
        self.pids = [exporter.pid, *([daemon.pid] if daemon else [])]
        self._connection, self._due, self._cpu_ns = http.client.HTTPConnection(*address, timeout=60), 0, 0
        bench.callback(self._connection.close)

        def listens():
            assert exporter.poll() is None, f"{argv[0]} ended with status {exporter.returncode}"
            with socket.socket() as attempt:
                return not attempt.connect_ex(address)

        wait_until(listens, f"{argv[0]} to listen")
        self.scrape()

    def scrape(self):
        """Gives the CPU time since the previous scrape, so that work put off or done ahead counts. Keeps the page."""
        time.sleep(max(0, self._due - time.monotonic()))
        headers = {"Accept-Encoding": self._encoding, "X-Prometheus-Scrape-Timeout-Seconds": "10"}
        self._connection.request("GET", "/metrics", headers=headers)
        response = self._connection.getresponse()
        body = response.read()
        self.n_bytes = len(body)
        self._due = time.monotonic() + SCRAPE_INTERVAL
        time.sleep(0.002)
        before, self._cpu_ns = self._cpu_ns, cpu_ns(*self.pids)
        self.page = (gzip.decompress(body) if response.getheader("Content-Encoding") == "gzip" else body).decode()
        return self._cpu_ns - before

    def expect_series(self, prefix, n):
        found = sum(line.startswith(prefix) for line in self.page.splitlines())
        assert found == n, f"the page has {found} series of {prefix}, not {n}"


def _scrape_in_turn(bench, *targets):
    """Each scrape follows a rest, so that none finds the CPU warmed by another."""
    costs = [[] for _ in targets]
    for _ in range(bench.rounds(15)):
        for own, target in zip(costs, targets):
            time.sleep(SCRAPE_INTERVAL / len(targets))
            own.append(target.scrape())
    return costs


def _cgroup_target(bench, n):
    cgroups = bench.cgroups(n)
    tenants = bench.spawn("tests/bench/probe", "tenants", *cgroups)
    assert tenants.read_line(), tenants.stderr.read()
    argv = ["cpcd-exporter", "--config=/dev/null", "-e", EVENTS, f"--cgroups={cgroup_path(cgroups[0].parent)}/*"]
    return Target(bench, argv, "--listen", bench.daemon())


def _counters_opened(bench, target):
    tracer = bench.spawn(require("strace"), "-f", "-e", "trace=perf_event_open", *(f"-p{pid}" for pid in target.pids))
    for _ in target.pids:
        assert "attached" in (line := tracer.read_line(tracer.stderr)), line
    target.scrape()
    tracer.send_signal(signal.SIGINT)
    return tracer.finish().stderr.count("perf_event_open(")


def _scrape_cgroups(bench, n):
    """A daemon sees every cgroup of the machine, so those of one size are gone before the next are made."""
    with Bench(bench.quick, bench.soak_seconds) as alone:
        target = _cgroup_target(alone, n)
        costs = [target.scrape() for _ in range(1 + bench.rounds(5))]
        target.expect_series("cpcd_cgroup_events_total{", n * 3)
        return middle(costs[1:])


def cgroup_scrape(bench, report):
    """a scrape each second, of four events in cgroups that have all run since the last"""
    few, many = interleave(2, lambda: _scrape_cgroups(bench, 200), lambda: _scrape_cgroups(bench, 2000))
    report.figure("CPU time for 200 cgroups, daemon included", few)
    report.figure("CPU time for each of 2,000", [cost / 2000 for cost in many])
    report.versus("for each of 200", [cost / 200 for cost in few], at_most=1.25)
    n_opened = _counters_opened(bench, _cgroup_target(bench, 200))
    report.figure("counters opened by a scrape", n_opened, as_number, at_most=0)


def _as_share(share):
    return f"{share:.2%}"


def pods(bench, report):
    """500 pods that wake every 100 ms, 10 new each second, with totals and a scrape every 15 s; takes 5 minutes"""
    bench.pin(*CPUS)
    qos = bench.cgroup() / "kubepods.slice/kubepods-burstable.slice"
    qos.mkdir(parents=True)
    # As many events as a host with a PMU has by default.
    events = f"{EVENTS},minor-faults,major-faults,task-clock,alignment-faults"
    totals = bench.directory() / "totals.jsonl"
    argv = ["cpcd-exporter", "--config=/dev/null", "-e", events, "--discover=kubernetes", f"--totals={totals}"]
    target = Target(bench, argv, "--listen", bench.daemon())

    # It takes a pod's life for all to be there, and then `keep-removed` and two scrapes for the first to be dropped.
    life_s, n_warm_up, n_rounds = N_PODS // PODS_PER_S, 10, bench.rounds(10)
    n_pods = PODS_PER_S * (n_warm_up + n_rounds) * FLEET_INTERVAL
    pod = qos / "kubepods-burstable-pod@@@@@@@@_3599_498d_bb9d_4446693fa3ea.slice"
    containers = [pod / f"cri-containerd-@@@@@@@@{digit * 56}.scope" for digit in "01"]
    bench.spawn("tests/exporter/jobs", n_pods, 1000 // PODS_PER_S, 1000 * life_s, 100, pod, *containers,
                stdout=subprocess.DEVNULL)
    start, costs, sizes = time.monotonic(), [], []
    for n in range(1, n_warm_up + n_rounds + 1):
        time.sleep(max(0, start + n * FLEET_INTERVAL - time.monotonic()))
        costs.append(target.scrape() / 1e9 / FLEET_INTERVAL)
        sizes.append(resident(*target.pids))
    n_ended = n_pods - N_PODS
    assert n_ended - 30 * PODS_PER_S < len(totals.read_text().splitlines()), "totals are missing"
    assert target.page.count('kind="pod"') > N_PODS, "pods are missing"

    report.figure("share of one CPU, daemon included", sum(costs[n_warm_up:]) / n_rounds, _as_share, at_most=0.01)
    half = n_warm_up + n_rounds // 2
    report.figure("resident, daemon included, in the second half", sizes[half:], as_size)
    report.versus("in the first", middle(sizes[n_warm_up:half]), at_most=1.05)
    report.figure("a page in gzip", target.n_bytes, as_size)
    report.versus("plain", len(target.page))


def cpu_scrape(bench, report):
    """a scrape of five software events on every CPU"""
    only_perf = ["--collector.disable-defaults", "--collector.perf", "--web.disable-exporter-metrics"]
    bench.pin(*CPUS)  # node_exporter counts on the CPUs that it may run on.
    peer = Target(bench, [require("prometheus-node-exporter"), *only_perf], "--web.listen-address")
    events = "page-faults,minor-faults,major-faults,context-switches,cpu-migrations"
    ours = Target(bench, ["cpcd-exporter", "--config=/dev/null", "-e", events], "--listen", bench.daemon())
    plain_peer = Target(bench, peer.argv, "--web.listen-address", encoding="identity")
    our_costs, peer_costs, plain_costs = _scrape_in_turn(bench, ours, peer, plain_peer)
    ours.expect_series('cpcd_cpu_events_total{cpu="0"', 5)
    peer.expect_series('node_perf_page_faults_total{cpu="0"', 1)
    report.figure("CPU time, daemon included", our_costs)
    report.versus("node_exporter's perf collector", peer_costs, at_most=0.5)
    report.versus("the same when it may not compress", plain_costs, at_most=0.5)
    report.figure("resident, daemon included", resident(*ours.pids), as_size)
    report.versus("node_exporter's perf collector", resident(*peer.pids), at_most=0.5)
