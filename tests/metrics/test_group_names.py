"""Which processor has which built-in group, what it says of the others, and how the names sit beside a table's."""

import json

import pytest
from group_processors import GROUPS, PROCESSORS, cpcctl, metrics_of, no_tables
from rig import ALLOW_ALL

TABLE = [
    {"MetricName": "vendor_flops", "MetricExpr": "r1 / cycles", "MetricGroup": "Flops"},
    {"MetricName": "GFLOPs", "MetricExpr": "7"},
    {"MetricName": "retiring", "MetricExpr": "5", "MetricGroup": "TopdownL2"},
    {"MetricName": "vendor_misses", "MetricExpr": "branch\\-mispredicts"},
    {"MetricName": "instructions", "MetricExpr": "0"},
]


def names(rows):
    return [row["metric"] for row in rows if "metric" in row]


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_processor_has_every_group_that_it_can_count(name):
    cpuid, _, cores = PROCESSORS[name]
    listed = {}
    for row in metrics_of(cpuid):
        (group,) = row["groups"]
        listed.setdefault(row["pmu"], {}).setdefault(group, []).append(row["metric"])
    members = GROUPS | {"topdown": GROUPS["topdown"] + ["smt-contention"] * name.startswith("zen")}
    assert listed == {pmu: {group: members[group] for group in groups} for pmu, groups in cores.items()}


@pytest.mark.parametrize("name", ["graniterapids", "alderlake", "neoverse-v2"])
def test_topdown_lists_just_level_1(name):
    result = cpcctl("list", "--metrics", "--names", *no_tables(PROCESSORS[name][0]), "topdown")
    assert (result.stdout.split(), result.stderr) == (GROUPS["topdown"], "")


@pytest.mark.parametrize("cpuid, pattern, words", [
    (PROCESSORS["zen3"][0], "topdown", "lacks the group topdown"),
    (PROCESSORS["neoverse-n1"][0], "", "lacks the group flops"),
    (PROCESSORS["alderlake"][0], "", "cpu_atom lacks the group flops"),
    ("GenuineIntel-6-3C-3", "", "no built-in groups here"),
    ("AuthenticAMD-23-1-2", "cache", "no built-in groups here"),
    ("AuthenticAMD-26-50-0", "tlb", "no built-in groups here"),
])
def test_list_says_what_is_lacking(cpuid, pattern, words):
    result = cpcctl("list", "--metrics", *no_tables(cpuid), pattern)
    assert result.returncode == 0 and result.stderr.count(words) == 1 and "nothing matches" not in result.stderr


def test_without_a_pmu_stat_says_so(rig):
    rig.require_no_pmu()
    known = [*GROUPS, *(row["metric"] for row in metrics_of(PROCESSORS["zen5"][0]))]
    result = rig.run("cpcctl", "--standalone", "stat", "-M", ",".join(known), "true")
    assert result.returncode == 125 and result.stderr.count("no hardware counters") == len(known)


@pytest.mark.root
def test_stat_says_what_is_lacking(rig):
    result = rig.daemon(ALLOW_ALL, model=rig.model("zen3")).cpcctl("stat", "-M", "topdown", "true")
    assert result.returncode == 125 and "lacks the group topdown" in result.stderr and "it has branch," in result.stderr
    hybrid = rig.daemon(ALLOW_ALL, model=rig.model("alderlake", cpus=range(2)))
    for name in "flops", "gflops":
        result = hybrid.cpcctl("stat", "-a", "-M", name, "true", check=True)
        assert "gflops [cpu_core]" in result.stderr and f"Left out {name} [cpu_atom]" in result.stderr
    result = hybrid.cpcctl("stat", "-C", "1", "-M", "TopdownL2", "true", check=True)
    assert "fetch-latency [cpu_atom]" in result.stderr and "Left out" in result.stderr


@pytest.mark.root
@pytest.mark.parametrize("name", ["icelake", "graniterapids", "zen4", "alderlake"])
def test_a_group_takes_no_turns_even_beside_the_watchdog(rig, name):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model(name, cpus=range(2), watchdog=True))
    for groups in "topdown", "cache", "branch,tlb", "flops", "memory":
        rows = daemon.stat("-a", "--dry-run", "-M", groups)
        events = [row["event"] for row in rows]
        assert {row["coverage"] for row in rows} == {1} and len(events) == len(set(events)), rows


@pytest.mark.root
def test_a_table_keeps_its_names_and_changes_no_group(rig):
    tables = rig.directory()
    (tables / "x86/any").mkdir(parents=True)
    (tables / "x86/mapfile.csv").write_text("Family-model,Version,Filename,EventType\n.*,v1,any,core\n")
    (tables / "x86/any/metrics.json").write_text(json.dumps(TABLE))
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen4", cpus=[0]), event_tables=tables)

    def stat(metrics):
        return daemon.stat("-a", "-M", metrics, "--timeout", "20")

    assert names(stat("Flops")) == names(stat("FLOPS")) == ["vendor_flops"]
    assert names(stat("flops")) == [*GROUPS["flops"], "vendor_flops"]
    assert names(stat("TLB")) == GROUPS["tlb"]
    assert (names(stat("GFLOPs")), names(stat("gflops"))) == (["GFLOPs"], ["gflops"])
    assert [row["value"] for row in stat("TopdownL2") if "metric" in row] == [5]
    assert names(stat("TopdownL1")) == [*GROUPS["topdown"], "smt-contention"]
    assert "branch-mispredicts" in [row.get("event") for row in stat("vendor_misses")]
    assert "cpcd.ex_ret_ops" in [row.get("event") for row in stat("frontend-bound")]
    assert "instructions" in [row.get("event") for row in stat("branch")]

    listing = daemon.connect().call(list={"metrics": True, "pattern": "[built-in]"})
    assert {metric.source for metric in listing.metrics} == {"built-in"} and not listing.next
