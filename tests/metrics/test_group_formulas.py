"""Each formula of the built-in groups: counted on the register model, and worked out beside the vendor's own."""

import itertools
import json
import re

import pytest
from group_processors import GROUPS, PREFIX, PROCESSORS, encodings_of, linux_table, metrics_of
from rig import ALLOW_ALL
from story import CYCLES, EXPECTED, INSTRUCTIONS, SKYLAKE_SHARED, story_of

CORES = [(name, pmu) for name, (_, _, cores) in PROCESSORS.items() if "desktop" not in name for pmu in cores]
MODELS = {"skylakex": "skylake", "icelakex": "icelake"}
KERNELS_NAMES = {
    "topdown-retiring": "retiring", "topdown-bad-spec": "bad_speculation", "topdown-fe-bound": "frontend_bound",
    "topdown-be-bound": "backend_bound", "topdown-heavy-ops": "heavy_operations", "topdown-fetch-lat": "fetch_latency",
    "topdown-br-mispredict": "branch_mispredicts", "topdown-mem-bound": "memory_bound",
}
# The vendors' names for our metrics.
VENDORS_NAMES = {name: [f"tma_{name.replace('-', '_')}", name.replace("-", "_")]
                 for name in [*EXPECTED, "smt-contention"]}
for ours, theirs in {
    "fetch-latency": "tma_ifetch_latency frontend_bound_latency frontend_bound_by_latency",
    "branch-mispredicts": "bad_speculation_mispredicts bad_speculation_from_mispredicts",
    "memory-bound": "backend_bound_memory backend_bound_by_memory",
    "heavy-operations": "retiring_microcode retiring_from_microcode",
}.items():
    VENDORS_NAMES[ours] += theirs.split()


@pytest.fixture(scope="module", name="daemon")
def shared_daemon(module_rig):
    return module_rig.daemon()


def work_out(daemon, expressions, wanted, values):
    """Has cpcctl evaluate the expressions, with `values` in place of the events and facts that they name."""
    def put_number(match):
        name = re.sub(r"^\w+@|@$|\\|" + re.escape(PREFIX), "", match[0]).lower()
        name = re.sub(r",cmask=\w+$", "_cycles", name)
        name = f"perf_metrics.{KERNELS_NAMES[name]}" if name in KERNELS_NAMES else name
        return repr(values[name]) if name in values else match[0]

    token = r"(?:has_event|strcmp_cpuid_str)\([\w.]+\)|#?[a-zA-Z](?:[\w.@]|\\[-,=])*"
    entries = [{"MetricName": name, "MetricExpr": re.sub(token, put_number, expression), "ScaleUnit": unit}
               for name, (expression, unit) in expressions.items()]
    config = daemon.rig.directory()
    (config / "cpcd/metrics").mkdir(parents=True)
    (config / "cpcd/metrics/paper.json").write_text(json.dumps(entries))
    result = daemon.cpcctl("stat", "--json", "-M", ",".join(wanted), "true", check=True,
                           env={"XDG_CONFIG_HOME": str(config)})
    rows = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    return {row["metric"]: row["value"] for row in rows if "metric" in row}


def work_out_ours(daemon, cpuid, pmu, counts, register=True, smt=False):
    expressions = {row["metric"]: (row["expression"], row["scale_unit"])
                   for row in metrics_of(cpuid) if row["pmu"] == pmu}
    if not register:
        counts = {name: count for name, count in counts.items() if not re.match(r"perf_metrics|topdown.slots$", name)}
    facts = {"duration_time": 1e-6, "#smt_on": int(smt), "has_event(perf_metrics.retiring)": int(register)}
    return work_out(daemon, expressions, list(expressions), counts | facts)


@pytest.mark.parametrize("name, pmu", CORES)
def test_every_processor_tells_the_same_story(daemon, name, pmu):
    counts, expected = story_of(name, pmu)
    cpuid = PROCESSORS[name][0]
    for register in {True, not any("has_event" in row["expression"] for row in metrics_of(cpuid))}:
        values = work_out_ours(daemon, cpuid, pmu, counts, register)
        assert values == pytest.approx({metric: expected[metric] for metric in values})


def test_skylake_shares_its_slots_with_the_other_thread(daemon):
    values = work_out_ours(daemon, PROCESSORS["skylakex"][0], "", SKYLAKE_SHARED, smt=True)
    assert values == pytest.approx(EXPECTED | {"flops-per-cycle": 2.5 * 3 / 4})


@pytest.mark.parametrize("name, pmu", [(name, pmu) for name, pmu in CORES
                                       if PROCESSORS[name][1] and "topdown" in PROCESSORS[name][2][pmu]])
def test_the_vendors_formulas_give_the_same_shares(daemon, test_data, name, pmu):
    cpuid, folder, _ = PROCESSORS[name]
    entries = [entry for entry in linux_table(test_data, folder)
               if "MetricExpr" in entry and entry.get("Unit", "") == pmu]
    if not entries:
        pytest.skip(f"CPCD_TEST_DATA has no metrics of {folder}")
    expressions = {entry["MetricName"]: (entry["MetricExpr"], entry.get("ScaleUnit", "")) for entry in entries}
    shares = [row["metric"] for row in metrics_of(cpuid)
              if row["pmu"] == pmu and re.search("topdown|parts", row["groups"][0])]
    ours_by_theirs = {theirs: ours for ours in shares for theirs in VENDORS_NAMES[ours] if theirs in expressions}
    assert set(GROUPS["topdown"]) <= set(ours_by_theirs.values())
    counts, expected = story_of(name, pmu)
    for smt in {False, name == "skylakex"}:
        facts = {"#smt_on": int(smt), "#core_wide": 0, "#slots": 8 if "v2" in name else 5,
                 "strcmp_cpuid_str(0x410fd490)": int("n2" in name),
                 "strcmp_cpuid_str(0x410fd493)": int(name == "neoverse-n2")}
        values = work_out(daemon, expressions, list(ours_by_theirs), (SKYLAKE_SHARED if smt else counts) | facts)
        assert values == pytest.approx({theirs: expected[ours] for theirs, ours in ours_by_theirs.items()})


def count_all_groups(daemon, groups, milliseconds):
    rows = daemon.stat("-a", "-M", ",".join(sorted(groups)), "--timeout", str(milliseconds))
    return {row["metric"]: row["value"] for row in rows if "metric" in row}


@pytest.mark.root
@pytest.mark.parametrize("name, pmu", [
    *((name, "") for name in ("skylakex", "icelakex", "graniterapids", "zen2", "zen3", "zen4", "zen5")),
    *itertools.product(("alderlake", "meteorlake", "pantherlake", "novalake"), ("cpu_core", "cpu_atom")),
])
def test_the_register_model_tells_it_too(rig, name, pmu):
    """On one CPU. All the groups take turns, so a busy machine may need a longer run."""
    cpuid, _, cores = PROCESSORS[name]
    counts, expected = story_of(name, pmu)
    model = rig.model(MODELS.get(name, name), cpus=[0], efficient_cpus=[0] if pmu == "cpu_atom" else [1])
    rates = {int(row["config"], 16): counts[event] for event, row in encodings_of(cpuid, pmu).items()}
    rates |= {0x76 if "zen" in name else 0x3C: CYCLES, 0xC0: INSTRUCTIONS}
    for config, rate in rates.items():
        model.set_rate(config, round(rate * (2 if pmu == "cpu_atom" else 1)))
    daemon = rig.daemon(ALLOW_ALL, model=model)
    due = {row["metric"]: pytest.approx(expected[row["metric"]], rel=0.03)
           for row in metrics_of(cpuid) if row["pmu"] == pmu}
    # It is what four larger estimates leave, so it has their error in points of all slots.
    if "machine-clears" in due:
        due["machine-clears"] = pytest.approx(expected["machine-clears"], abs=0.5)
    for milliseconds in 200, 1000, 5000, 20000:
        if (values := count_all_groups(daemon, cores[pmu], milliseconds)) == due:
            break
    assert values == due


@pytest.mark.root
@pytest.mark.parametrize("name", ["skylake", "icelake", "zen4"])
def test_shares_add_up_whatever_is_counted(rig, name):
    """The model's own rates make no sense together, and the watchdog leaves too few PICs."""
    daemon = rig.daemon(ALLOW_ALL, model=rig.model(name, cpus=[0], watchdog=True))
    groups = [group for group in GROUPS if re.search("topdown|parts", group)]
    for milliseconds in 200, 1000, 5000, 20000:
        if None not in (values := count_all_groups(daemon, groups, milliseconds)).values():
            break
    assert all(0 <= value <= 100 for value in values.values())
    assert sum(values[each] for each in GROUPS["topdown"]) + values.get("smt-contention", 0) == pytest.approx(100)
    for parent in GROUPS["topdown"]:
        assert sum(values[each] for each in GROUPS[f"{parent}-parts"]) == pytest.approx(values[parent])
