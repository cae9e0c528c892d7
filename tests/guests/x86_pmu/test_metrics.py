"""The built-in groups and the metrics of Linux's tables, through its Intel and AMD drivers."""

import json
import re
from pathlib import Path

import pytest
from machine import GRANTS, RATES

MANUAL = Path(__file__).parents[3] / "docs/metrics.md"
TABLES = "[daemon]\nevent-tables = /data/pmu-events\n"
ROTATION_MS = "/sys/bus/event_source/devices/cpu/perf_event_mux_interval_ms"
SMT = "/sys/devices/system/cpu/smt/active"
SHARES = {"tma_retiring": 40, "tma_bad_speculation": 10, "tma_frontend_bound": 20, "tma_backend_bound": 30}
# The guest has only its core PMU and the TSC.
BEYOND_THE_CORE = re.compile(r"\bUNC_|\b(cha|cstate|power|uncore)\w*@|msr@(aperf|smi)|\b(l3|xi|dram|remote_outbound)_")

NO_TABLES = "[daemon]\nevent-tables = /nonexistent\n"
LEVEL_2 = [f"{name}-parts" for name in ("retiring", "bad-speculation", "frontend-bound", "backend-bound")]
needs_tables = pytest.mark.usefixtures("test_data")


def stat(guest, names, length, options=""):
    """Gives the rows, and the cause for each metric that is refused."""
    status, output = guest.attempt(f"cpcctl stat --json {options} -M {','.join(names)} probe loop {length}", "nobody")
    refused = dict(re.findall(r"cannot count the metric (\S+): (.*)", output))
    assert status == (125 if refused else 0), output
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")], refused


def perfs_shares(guest, names, length):
    output = guest.run(f"perf stat -x, -M {names} probe loop {length}")
    return {name: float(share) for share, name in re.findall(r"([\d.]+),% +(tma_\w+)", output)}


def values_of(rows):
    """By the names that perf has for shares of the slots."""
    return {"tma_" + row["metric"].replace("-", "_"): row["value"] for row in rows if "metric" in row}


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


@needs_tables
def test_every_metric_on_perf(guest, watchdog, fast_rotation):
    """With default grants beside the watchdog, and with all that it takes otherwise."""
    guest.start_daemon(TABLES + ("" if watchdog else GRANTS))
    refused = check_every_metric(guest, lambda plan: (len(plan) + 4) * 1_000_000)
    assert {name: cause for name, cause in refused.items() if not (watchdog and "'kernel' grant" in cause)} == {}


@needs_tables
@pytest.mark.profiles("icelake", "zen3")
def test_every_metric_on_msr(guest):
    """For whole CPUs, where some formulas take another branch. A frame lasts 4 ms on average."""
    guest.start_daemon(TABLES + "backend = msr\n" + GRANTS)
    refused = check_every_metric(guest, lambda plan: int(2 * 4e6 / min(row["coverage"] for row in plan)), "-a")
    assert {name: cause for name, cause in refused.items() if "top-down metrics register" not in cause} == {}


@needs_tables
@pytest.mark.profiles("icelake")
def test_topdown_gives_perfs_shares(guest):
    guest.start_daemon(TABLES)
    rows, _ = stat(guest, ["TopdownL1"], 50_000_000)
    ours = {row["metric"]: row["value"] for row in rows if "metric" in row}
    perfs = perfs_shares(guest, "TopdownL1", 50_000_000)
    assert ours == pytest.approx(perfs, abs=1) and ours == pytest.approx(SHARES, abs=1)
    assert {row["state"] for row in rows} == {"exact"}


@pytest.mark.profiles("icelake")
def test_built_in_topdown_gives_perfs_shares(guest, watchdog):
    guest.start_daemon(NO_TABLES)
    rows, _ = stat(guest, ["topdown"], 10_000_000)
    assert values_of(rows) == pytest.approx(perfs_shares(guest, "TopdownL1", 10_000_000), abs=0.5)
    assert values_of(rows) == pytest.approx(SHARES, abs=0.5) and {row["state"] for row in rows} == {"exact"}
    assert values_of(stat(guest, ["retiring"], 1_000_000)[0]) == pytest.approx({"tma_retiring": 40}, abs=0.5)


@pytest.mark.profiles("icelake")
def test_built_in_level_2_gives_perfs_shares(guest, fast_rotation):
    """perf lets a part exceed its whole, which the emulated rates bring about."""
    guest.start_daemon(NO_TABLES)
    ours = values_of(stat(guest, ["topdown", *LEVEL_2], 20_000_000)[0])
    for part, rest, whole in [("branch_mispredicts", "machine_clears", "bad_speculation"),
                              ("fetch_latency", "fetch_bandwidth", "frontend_bound"),
                              ("memory_bound", "core_bound", "backend_bound"),
                              ("heavy_operations", "light_operations", "retiring")]:
        perfs = perfs_shares(guest, f"tma_{part}", 20_000_000)[f"tma_{part}"]
        assert ours[f"tma_{part}"] == pytest.approx(min(perfs, SHARES[f"tma_{whole}"]), abs=1), part
        assert ours[f"tma_{part}"] + ours[f"tma_{rest}"] == pytest.approx(ours[f"tma_{whole}"])


def test_every_built_in_group_counts_with_no_tables_and_no_grants(guest, watchdog, fast_rotation):
    guest.start_daemon(NO_TABLES)
    listed = [row for row in guest.rows("cpcctl list --metrics --json") if row["groups"]]
    rows, _ = stat(guest, dict.fromkeys(row["groups"][0] for row in listed), 30_000_000)
    values = {row["metric"]: row["value"] for row in rows if "metric" in row}
    assert list(values) == [row["metric"] for row in listed] and None not in values.values()
    assert values["branch-pki"] == pytest.approx(1000 * RATES["branches"], rel=0.02)
    assert values["branch-mpki"] == pytest.approx(1000 * RATES["branch-misses"], rel=0.02)


@pytest.mark.profiles("icelake")
def test_a_standalone_daemon_has_the_groups(guest):
    rows = guest.rows("cpcctl --standalone stat --json -M topdown probe loop 2000000")
    assert values_of(rows) == pytest.approx(SHARES, abs=0.5)


@pytest.fixture(name="smt")
def claim_smt(guest):
    """The guest has one thread, so only cpcctl is told otherwise. The driver takes any-thread events all the same."""
    guest.run(f"echo 1 >/run/smt && chmod a+r /run/smt && mount --bind /run/smt {SMT}")
    yield
    guest.run(f"umount {SMT}")


@needs_tables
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


@pytest.mark.profiles("skylake")
def test_with_smt_built_in_topdown_says_what_stands_in(guest, smt, fast_rotation):
    guest.start_daemon(NO_TABLES)
    output = guest.run("cpcctl stat --json -M topdown probe loop 10000000", "nobody")
    assert "used the per-thread form of bad-speculation, backend-bound" in output
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert sum(values_of(rows).values()) == pytest.approx(100)
