"""The files in etc/prometheus and etc/grafana, against a real Prometheus on loopback."""

import contextlib
import json
import re
import socket
import subprocess
import time
import urllib.parse

import pytest
from rig import ALLOW_ALL, wait_until
from rig.stage import SOURCE_DIR
from scraping import Exporter, energy_meter, http, require_program

FLEET = SOURCE_DIR / "etc/prometheus"
WINDOW_S = 12


@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules cpcd.rules.test.yml"])
def test_promtool(command):
    require_program("promtool")
    subprocess.run(["promtool", *command.split()], cwd=FLEET, check=True)


class Prometheus:
    """It has the shipped configuration, with these targets and a short interval."""

    def __init__(self, rig, exporters):
        require_program("prometheus")
        directory = rig.directory()
        config = (FLEET / "prometheus.yml").read_text().replace("15s", "2s")
        config = config.replace("- 127.0.0.1:19109", json.dumps([exporter.address for exporter in exporters]))
        (directory / "prometheus.yml").write_text(config)
        (directory / "cpcd.rules.yml").write_text((FLEET / "cpcd.rules.yml").read_text())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={self.address}"]
        rig.spawn("prometheus", *flags, "--log.level=warn", cwd=directory, stderr=None)
        wait_until(lambda: self._targets_up() == len(exporters), "Prometheus to scrape")

    def _targets_up(self):
        time.sleep(0.2)
        with contextlib.suppress(OSError):
            return len(self.query("up == 1"))

    def query(self, expression):
        form = urllib.parse.urlencode({"query": expression}).encode()
        with http.open(f"http://{self.address}/api/v1/query", form) as reply:
            return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]


@pytest.fixture(scope="module")
def fleet(module_rig):
    """Three hosts, each a daemon with an exporter and a loaded cgroup. Gives Prometheus and the true load."""
    rig, exporters, workloads = module_rig, [], []
    for model in [None, None, rig.model("zen3")]:
        cgroup = rig.cgroup()
        workloads.append(rig.workload())
        workloads[-1].move_to(cgroup)
        daemon = rig.daemon(ALLOW_ALL, model=model, prefix=energy_meter(rig))
        events = "{cycles,instructions},branch-misses,cpu-clock,page-faults,power/energy-pkg/"
        exporters.append(Exporter(daemon, "-e", events, "--cgroups", f"/{cgroup.name}"))
    prometheus = Prometheus(rig, exporters)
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
    assert len(prometheus.query(rates)) == 3
    assert prometheus.query(f"sum({rates})") == [pytest.approx(faults_per_s, rel=0.03)]


@pytest.mark.slow
@pytest.mark.root
def test_every_recording_rule_has_data(fleet):
    names = re.findall(r"record: (\S+)", (FLEET / "cpcd.rules.yml").read_text())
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
