"""The metrics of Linux's tables, through its Intel and AMD drivers."""

import json
import re
from pathlib import Path

import pytest
from machine import GRANTS

MANUAL = Path(__file__).parents[3] / "docs/metrics.md"
TABLES = "[daemon]\nevent-tables = /data/pmu-events\n"
ROTATION_MS = "/sys/bus/event_source/devices/cpu/perf_event_mux_interval_ms"
SMT = "/sys/devices/system/cpu/smt/active"
SHARES = {"tma_retiring": 40, "tma_bad_speculation": 10, "tma_frontend_bound": 20, "tma_backend_bound": 30}
# The guest has only its core PMU and the TSC.
BEYOND_THE_CORE = re.compile(r"\bUNC_|\b(cha|cstate|power|uncore)\w*@|msr@(aperf|smi)|\b(l3|xi|dram|remote_outbound)_")

pytestmark = pytest.mark.usefixtures("test_data")


def stat(guest, names, length, options=""):
    """Gives the rows, and the cause for each metric that is refused."""
    status, output = guest.attempt(f"cpcctl stat --json {options} -M {','.join(names)} probe loop {length}", "nobody")
    refused = dict(re.findall(r"cannot count the metric (\S+): (.*)", output))
    assert status == (125 if refused else 0), output
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")], refused


def count_all(guest, names, length_for, target):
    """Gives each metric's row, or else its cause. `length_for` gives a loop in which all rows of a plan get a turn."""
    counted, refused = {}, {}
    while batch := [name for name in names if name not in counted and name not in refused][:40]:
        plan, causes = stat(guest, batch, 2, f"--dry-run {target}")
        refused |= {name: cause for name, cause in causes.items() if "a set holds at most" not in cause}
        if causes and (batch := [name for name in batch if name not in causes]):
            plan, _ = stat(guest, batch, 2, f"--dry-run {target}")
        if batch:
            rows, _ = stat(guest, batch, length_for(plan), target)
            counted |= {row["metric"]: row for row in rows if "metric" in row}
            assert counted.keys() >= set(batch)
    return counted, refused


def find_core_metrics(definitions):
    def is_of_core(name):
        others = set(re.findall(r"[\w.]+", definitions[name])) & definitions.keys()
        return not BEYOND_THE_CORE.search(definitions[name]) and all(map(is_of_core, others))

    return set(filter(is_of_core, definitions))


def check_every_metric(guest, length_for, target=""):
    """Gives the causes for which core metrics are refused."""
    listing = guest.rows("cpcctl list --metrics --json")
    assert sum(row["source"] == "table" for row in listing) > 10
    definitions = {row["metric"]: row["expression"] for row in listing}
    counted, refused = count_all(guest, definitions, length_for, target)
    assert [name for name, row in counted.items() if row["state"] == "waiting"] == []
    # The emulated PMU ignores cmask, so a few formulas may divide by the difference of two equal counts.
    assert sum(row["value"] is None for row in counted.values()) < len(counted) / 20
    listed = re.findall(r"^\| `(.*?)`", MANUAL.read_text().partition("## Refusals")[2], re.MULTILINE)
    patterns = [".+".join(map(re.escape, words.split("..."))) for words in listed]
    assert {name: cause for name, cause in refused.items() if not any(re.search(p, cause) for p in patterns)} == {}
    return {name: refused[name] for name in find_core_metrics(definitions) & refused.keys()}


@pytest.fixture(name="fast_rotation")
def rotate_each_millisecond(guest):
    usual = guest.run(f"cat {ROTATION_MS}; echo 1 >{ROTATION_MS}").strip()
    yield
    guest.run(f"echo {usual} >{ROTATION_MS}")


def test_every_metric_on_perf(guest, watchdog, fast_rotation):
    """With default grants beside the watchdog, and with all that it takes otherwise."""
    guest.start_daemon(TABLES + ("" if watchdog else GRANTS))
    refused = check_every_metric(guest, lambda plan: (len(plan) + 4) * 1_000_000)
    assert {name: cause for name, cause in refused.items() if not (watchdog and "'kernel' grant" in cause)} == {}


@pytest.mark.profiles("icelake", "zen3")
def test_every_metric_on_msr(guest):
    """For whole CPUs, where some formulas take another branch. A frame lasts 4 ms on average."""
    guest.start_daemon(TABLES + "backend = msr\n" + GRANTS)
    refused = check_every_metric(guest, lambda plan: int(2 * 4e6 / min(row["coverage"] for row in plan)), "-a")
    assert {name: cause for name, cause in refused.items() if "top-down metrics register" not in cause} == {}


@pytest.mark.profiles("icelake")
def test_topdown_gives_perfs_shares(guest):
    guest.start_daemon(TABLES)
    rows, _ = stat(guest, ["TopdownL1"], 50_000_000)
    ours = {row["metric"]: row["value"] for row in rows if "metric" in row}
    output = guest.run("perf stat -x, -M TopdownL1 probe loop 50000000")
    perfs = {name: float(share) for share, name in re.findall(r"([\d.]+),% +(tma_\w+)", output)}
    assert ours == pytest.approx(perfs, abs=1) and ours == pytest.approx(SHARES, abs=1)
    assert {row["state"] for row in rows} == {"exact"}


@pytest.fixture(name="smt")
def claim_smt(guest):
    """The guest has one thread, so only cpcctl is told otherwise. The driver takes any-thread events all the same."""
    guest.run(f"echo 1 >/run/smt && chmod a+r /run/smt && mount --bind /run/smt {SMT}")
    yield
    guest.run(f"umount {SMT}")


@pytest.mark.profiles("skylake")
@pytest.mark.parametrize("grants", [GRANTS, ""], ids=["cpus", "default"])
def test_with_smt_only_cpus_gives_any_thread_events(guest, smt, grants):
    guest.start_daemon(TABLES + grants)
    output = guest.run("cpcctl stat --json -M TopdownL1 probe loop 60000000", "nobody")
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    recovery = {row["event"] for row in rows if "RECOVERY" in row.get("event", "")}
    assert recovery == {"INT_MISC.RECOVERY_CYCLES_ANY" if grants else "INT_MISC.RECOVERY_CYCLES"}
    assert ("used the per-thread form of tma_backend_bound, tma_bad_speculation" in output) == (not grants)
    assert sum(row["value"] for row in rows if "metric" in row) == pytest.approx(100, abs=1)
