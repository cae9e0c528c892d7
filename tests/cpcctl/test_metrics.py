"""stat -M, with metrics that the test defines on software events, and with real ones on the register model."""

import json
import os
import re

import pytest
from rig import ALLOW_ALL

METRICS = {
    "minor_share": ("minor\\-faults / page\\-faults", "Paging;Mixed", "100%"),
    "twice": ("2 * minor_share", "Paging", ""),
    "fault_rate": ("page\\-faults:u / duration_time", "", "1e-3k/s"),
    "cpus": ("#num_cpus_online if has_event(faults) else no_such_event", "", ""),
    "seconds_by_tsc": ("TSC / #system_tsc_freq", "", ""),
    "undefined": ("page\\-faults / emulation\\-faults", "", ""),
    "too_large": ("1e308 + 0 * page\\-faults", "", "100%"),
    "uncountable": ("no_such_event", "Mixed;Hopeless", ""),
    "circular": ("1 + circular", "", ""),
    "broken": ("1 +", "", ""),
    "curious": ("#no_such_fact", "", ""),
    "crowded": (" + ".join(f"r{code:x}" for code in range(0xC0, 0xC8)), "", ""),
}


@pytest.fixture(scope="module", name="tables")
def write_tables(module_rig):
    tables = module_rig.directory()
    entries = [
        {"MetricName": name, "MetricExpr": expression, "MetricGroup": groups, "ScaleUnit": unit}
        for name, (expression, groups, unit) in METRICS.items()
    ]
    (tables / "x86/any").mkdir(parents=True)
    (tables / "x86/mapfile.csv").write_text("Family-model,Version,Filename,EventType\n.*,v1,any,core\n")
    (tables / "x86/any/metrics.json").write_text(json.dumps(entries))
    return tables


@pytest.fixture(scope="module", name="daemon")
def daemon_with_tables(module_rig, tables):
    if os.uname().machine != "x86_64":
        pytest.skip("the test's tables are for x86")
    return module_rig.daemon(event_tables=tables)


def by_name(rows):
    return {row.get("metric") or row["event"]: row for row in rows}


def test_a_group_shares_its_inputs_with_its_members(daemon):
    lines = daemon.stat("-e", "cpu-clock", "-M", "paging, TWICE", "true")
    rows = by_name(lines)
    assert list(rows) == ["cpu-clock", "minor-faults", "page-faults", "minor_share", "twice"] and len(lines) == 5
    share = rows["minor-faults"]["count"] / rows["page-faults"]["count"]
    assert (rows["minor_share"]["value"], rows["minor_share"]["unit"]) == (pytest.approx(100 * share), "%")
    assert (rows["twice"]["value"], rows["twice"]["state"]) == (pytest.approx(2 * share), "exact")


def test_facts_and_times(daemon):
    rows = by_name(daemon.stat("-M", "cpus,fault_rate,seconds_by_tsc", "-I", "60000", "true"))
    assert rows["cpus"]["value"] == os.sysconf("SC_NPROCESSORS_ONLN")
    faults = rows["page-faults:u"]
    assert rows["fault_rate"]["value"] == pytest.approx(faults["count"] / faults["time"] / 1000)
    assert rows["seconds_by_tsc"]["value"] == pytest.approx(rows["task-clock"]["count"] / 1e9)


@pytest.mark.parametrize("options", ["", "--json", "--csv", "-x ,"])
def test_no_nan_or_infinity_is_printed(daemon, options):
    output = daemon.cpcctl("stat", "-M", "undefined,too_large", *options.split(), "true", check=True).stderr
    assert "too_large" in output and not re.search(r"\b(nan|inf)", output, re.I)
    assert output.count('"value":null') == (2 if options == "--json" else 0)


def test_a_group_leaves_out_what_cannot_be_counted(daemon):
    result = daemon.cpcctl("stat", "-M", "Mixed", "true", check=True)
    assert "minor_share" in result.stderr and "Left out uncountable" in result.stderr


@pytest.mark.parametrize(
    "name, words",
    [
        ("uncountable", "no_such_event"),
        ("Hopeless", "any metric of the group"),
        ("circular", "in terms of itself"),
        ("broken", "is broken"),
        ("curious", "no_such_fact"),
        ("minor", "did you mean 'minor_share'"),
    ],
)
def test_a_metric_that_cannot_be_counted_is_a_failure(daemon, name, words):
    result = daemon.cpcctl("stat", "-M", name, "true")
    assert result.returncode == 125 and words in result.stderr


@pytest.mark.root
def test_inputs_are_one_group_where_they_fit(rig, tables):
    model = rig.model("zen3")
    daemon = rig.daemon(ALLOW_ALL, model=model, event_tables=tables)
    rows = by_name(daemon.stat("-a", "-M", "ipc", "--timeout", "200"))
    assert rows["ipc"]["state"] == "exact"
    assert rows["ipc"]["value"] == pytest.approx(rows["instructions"]["count"] / rows["cycles"]["count"])
    table = daemon.cpcctl("stat", "-a", "-M", "crowded,ipc", "--timeout", "400", check=True).stderr
    assert re.search(r"~[\d,.]+ +crowded .*at different times", table), table
    assert re.search(r"~[\d.]+ +ipc .*counted together", table), table
