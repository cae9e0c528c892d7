"""The files in etc/prometheus and etc/grafana, against a real Prometheus on loopback."""

import contextlib
import json
import re
import socket
import subprocess
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from rig import ALLOW_ALL, wait_until
from rig.stage import SOURCE_DIR
from scraping import Authority, Exporter, energy_meter, http, make_children, require_program, touch_pages

FLEET = SOURCE_DIR / "etc/prometheus"
WINDOW_S = 12
POD_UID = "2ca4a15{}-3599-498d-bb9d-4446693fa3ea"


@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules cpcd.rules.test.yml"])
def test_promtool(command):
    require_program("promtool")
    subprocess.run(["promtool", *command.split()], cwd=FLEET, check=True)


class KubeStateMetrics(BaseHTTPRequestHandler):
    """A stand-in that knows the first two pods."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        for n in range(2):
            self.wfile.write(f'kube_pod_info{{namespace="shop",pod="web-{n}",uid="{POD_UID.format(n)}"}} 1\n'.encode())

    def log_message(self, *arguments):
        pass

    @classmethod
    def serve(cls, rig):
        server = rig.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), cls))
        threading.Thread(target=server.serve_forever).start()
        rig.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}"


class Prometheus:
    """It has the shipped configuration, with these targets, a short interval, and a past that is seconds ago."""

    def __init__(self, rig, addresses, interval="2s", tls=None):
        require_program("prometheus")
        directory, self._n_targets = rig.directory(), len(addresses)
        config = (FLEET / "prometheus.yml").read_text().replace("15s", interval)
        config = config.replace("- 127.0.0.1:19109", json.dumps(addresses))
        if tls:
            files = {"ca_file": str(tls.ca), "cert_file": str(tls.cert), "key_file": str(tls.key)}
            config += f"    scheme: https\n    tls_config: {json.dumps(files)}\n"
        (directory / "prometheus.yml").write_text(config)
        rules = (FLEET / "cpcd.rules.yml").read_text().replace("interval: 1m", f"interval: {interval}")
        (directory / "cpcd.rules.yml").write_text(re.sub(r"offset \d+m", "offset 4s", rules))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={self.address}"]
        rig.spawn("prometheus", *flags, "--log.level=warn", cwd=directory, stderr=None)

    def await_scrapes(self):
        wait_until(lambda: self._targets_up() == self._n_targets, "Prometheus to scrape")

    def _targets_up(self):
        time.sleep(0.2)
        with contextlib.suppress(OSError):
            return len(self.query("up == 1"))

    def query(self, expression):
        form = urllib.parse.urlencode({"query": expression}).encode()
        with http.open(f"http://{self.address}/api/v1/query", form) as reply:
            return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]


@pytest.mark.slow
@pytest.mark.root
def test_work_in_a_cgroups_first_second_reaches_both_servers(rig):
    rig.require_bpf()
    top, tls, pages = rig.cgroup(), Authority(rig, "fleet"), 20000
    flags = ["-e", "page-faults:u", "--cgroups", f"/{top.name}/*", *tls.flags(), f"--tls-client-ca={tls.ca}"]
    exporter = Exporter(rig.daemon(ALLOW_ALL), *flags, tls=tls.client(tls))
    servers = [Prometheus(rig, [exporter.address], interval, tls) for interval in ("500ms", "1s")]
    for server in servers:
        server.await_scrapes()
    stays, goes = make_children(top, "stays", "goes")
    touch_pages(rig, stays, pages)
    touch_pages(rig, goes, pages)
    goes.rmdir()

    for server in servers:
        def least(expression):
            time.sleep(0.2)
            return len(values := server.query(expression)) == 2 and min(values)

        wait_until(lambda: least("count_over_time(cpcd_cgroup_events_total[1m])") >= 12, "a dozen scrapes")
        assert server.query("min_over_time(cpcd_cgroup_events_total[1m])") == [0, 0]
        assert server.query("cpcd_cgroup_events_total") == pytest.approx([pages] * 2, abs=30)
        assert server.query("resets(cpcd_cgroup_events_total[1m])") == [0, 0]
        # Prometheus extrapolates by up to one interval, to the end of the range.
        increases = server.query("increase(cpcd_cgroup_events_total[1m])")
        print(f"increase() of {pages} faults: {increases}")
        assert len(increases) == 2 and all(pages <= increase <= 1.2 * pages for increase in increases)


@pytest.fixture(scope="module")
def fleet(module_rig):
    """Three hosts, each a daemon with an exporter and a loaded pod. Gives Prometheus and the true load."""
    rig, addresses, workloads = module_rig, [], []
    for n, model in enumerate([None, None, rig.model("zen3")]):
        cgroup = rig.cgroup()
        (container,) = make_children(cgroup, f"kubepods/pod{POD_UID.format(n)}/{'c' * 64}")
        workloads.append(rig.workload())
        workloads[-1].move_to(container)
        daemon = rig.daemon(ALLOW_ALL, model=model, prefix=energy_meter(rig))
        events = "{cycles,instructions},cache-misses,cpu-clock,page-faults,power/energy-pkg/"
        globs = f"/{cgroup.name}/kubepods{{,/*,/*/*}}"
        addresses.append(Exporter(daemon, "-e", events, "--cgroups", globs).address)
    prometheus = Prometheus(rig, [*addresses, KubeStateMetrics.serve(rig)])
    prometheus.await_scrapes()
    assert daemon.cpcctl("stat", "-e", "nonesuch", "--", "true").returncode == 125  # A refusal for the dashboard.

    # Paced by the clock, so that a stall of the machine is made up for. The hosts get 1, 2 and 3 parts.
    pages_per_part, steps_per_s, start = 100, 20, time.monotonic()
    for step in range((WINDOW_S + 3) * steps_per_s):
        time.sleep(max(0, start + step / steps_per_s - time.monotonic()))
        for parts, workload in enumerate(workloads, 1):
            workload.do(f"pages {parts * pages_per_part}")
    return prometheus, time.time(), 6 * pages_per_part * steps_per_s


@pytest.mark.slow
@pytest.mark.root
def test_the_sum_over_three_daemons_is_the_known_load(fleet):
    prometheus, end, faults_per_s = fleet
    rates = f'rate(cpcd_cgroup_events_total{{event="page-faults"}}[{WINDOW_S}s] @ {end:.3f})'
    rates += " unless on (instance, cgroup) cpcd_cgroup_overlap"
    assert len(prometheus.query(rates)) == 3
    assert prometheus.query(f"sum({rates})") == [pytest.approx(faults_per_s, rel=0.03)]


@pytest.mark.slow
@pytest.mark.root
def test_pods_rank_by_their_load_under_their_names(fleet):
    names = ['namespace="shop",pod="web-0"', 'workload="shop/web-1"', f'workload="pod {POD_UID.format(2)}"']
    rates = [fleet[0].query(f'workload:cpcd_events:rate5m{{event="page-faults",{name}}}') for name in names]
    assert [len(found) for found in rates] == [1, 1, 1] and rates == sorted(rates)
    assert fleet[0].query('count(workload:cpcd_events:rate5m{event="page-faults"})') == [3]


@pytest.mark.slow
@pytest.mark.root
def test_every_recording_rule_has_data(fleet):
    # There is a likeliest neighbour only where one stands out, as in the rules' own tests.
    names = re.findall(r"record: (?!\S+neighbour)(\S+)", (FLEET / "cpcd.rules.yml").read_text())
    assert names and [name for name in names if not fleet[0].query(name)] == []
    assert pytest.approx(1.5, rel=0.02) in fleet[0].query("instance:cpcd_instructions_per_cycle:ratio_rate5m")


@pytest.mark.slow
@pytest.mark.root
def test_every_query_of_the_dashboard_has_data(fleet):
    dashboard = json.loads((SOURCE_DIR / "etc/grafana/cpcd.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
            queries.append(f'{metric}{{{label}!=""}}')
    values = {"instance": ".+", "event": "page-faults", "__rate_interval": "5m"}
    empty = [query for query in queries if not fleet[0].query(re.sub(r"\$(\w+)", lambda name: values[name[1]], query))]
    assert queries and empty == []
