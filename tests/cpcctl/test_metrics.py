"""stat -M, with metrics that the test defines on software events, and with real ones on the register model."""

import json
import os
import re

import pytest
from rig import ALLOW_ALL, CPUS, NOBODY, ROOT, allow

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
    "six": (" + ".join(f"r{code:x}" for code in range(0xC0, 0xC6)), "", ""),
    "wider": ("page\\-faults + minor\\-faults + major\\-faults", "", ""),
    "each_chip": ("nest@reads\\,chip\\=?@", "", ""),
    "stalls": ("branches * LOADS.TIMED:R + cpu@LOADS.TIMED@R", "", ""),
    "unknown_stalls": ("branches * LOADS.UNTIMED:R", "", ""),
    "capped": ("min(LOADS.TIMED:R, 20) + min(LOADS.TIMED:R, 3) + min(cpu@LOADS.UNTIMED@R, 7)", "", ""),
    "guarded": ("(LOADS.TIMED:R if 0 < LOADS.TIMED:R else 3) + "
                "(LOADS.UNTIMED:R if 0 < LOADS.UNTIMED:R else 7)", "", ""),
    "core_seconds": ("msr@tsc\\,cpu=cpu_core@ / #system_tsc_freq", "", ""),
    "atom_seconds": ("msr@tsc\\,cpu\\=cpu_atom@ / #system_tsc_freq", "", ""),
    "any_thread": ("1 if has_event(cpu@event\\=0x3c\\,any@) else 0", "", ""),
}
CONSTRAINTS = ["NO_GROUP_EVENTS", "NO_GROUP_EVENTS_NMI", "NO_NMI_WATCHDOG", "NO_GROUP_EVENTS_SMT",
               "NO_THRESHOLD_AND_NMI", "NOT_YET_INVENTED"]
EVENTS = [
    {"EventName": "LOADS.TIMED", "EventCode": "0xd0", "RetirementLatencyMean": 12.5},
    {"EventName": "LOADS.UNTIMED", "EventCode": "0xd1"},
]


@pytest.fixture(scope="module", name="tables")
def write_tables(module_rig):
    tables = module_rig.directory()
    entries = [
        {"MetricName": name, "MetricExpr": expression, "MetricGroup": groups, "ScaleUnit": unit}
        for name, (expression, groups, unit) in METRICS.items()
    ]
    entries += EVENTS + [
        {"MetricName": name, "MetricExpr": f"r{0x80 + i:x} / r{0x90 + i:x}", "MetricConstraint": name}
        for i, name in enumerate(CONSTRAINTS)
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


def stat_where(daemon, *arguments, smt=False, watchdog=False, user=NOBODY):
    """Runs stat in a mount namespace whose files say that these are on or off. The kernel's own settings stay."""
    script = ""
    for path, value in {"/sys/devices/system/cpu/smt/active": smt, "/proc/sys/kernel/nmi_watchdog": watchdog}.items():
        stand_in = daemon.directory / os.path.basename(path)
        stand_in.write_text(f"{value:d}\n")
        script += f"mount --bind {stand_in} {path} && "
    if daemon.run("unshare", "-m", "sh", "-c", script + "true", user=ROOT).returncode:
        pytest.skip("this machine has no settings for SMT and the watchdog, or they cannot be covered")
    script += f'exec setpriv --reuid={user.uid} --regid={user.gid} --clear-groups "$@"'
    command = [daemon.rig.program("cpcctl"), "stat", *arguments]
    return daemon.run("unshare", "-m", "sh", "-c", script, "sh", *command, user=ROOT)


def rows_of(result):
    assert result.returncode == 0, result.stderr
    return by_name(json.loads(line) for line in result.stderr.splitlines() if line.startswith("{"))


def test_a_group_shares_its_inputs_with_its_members(daemon):
    lines = daemon.stat("-e", "cpu-clock", "-M", "paging, TWICE", "true")
    rows = by_name(lines)
    assert list(rows) == ["cpu-clock", "minor-faults", "page-faults", "minor_share", "twice"] and len(lines) == 5
    share = rows["minor-faults"]["count"] / rows["page-faults"]["count"]
    assert (rows["minor_share"]["value"], rows["minor_share"]["unit"]) == (pytest.approx(100 * share), "%")
    assert (rows["twice"]["value"], rows["twice"]["state"]) == (pytest.approx(2 * share), "exact")


@pytest.mark.parametrize("names", ["minor_share,wider,fault_rate", "fault_rate,wider,minor_share"])
def test_inputs_are_shared_in_any_order(daemon, names):
    lines = daemon.stat("-M", names, "true")
    rows = by_name(lines)
    events = [line["event"] for line in lines if "event" in line]
    assert sorted(events) == ["major-faults", "minor-faults", "page-faults", "page-faults:u"]
    assert rows["wider"]["value"] == sum(rows[f"{kind}-faults"]["count"] for kind in ("page", "minor", "major"))
    assert rows["minor_share"]["value"] == pytest.approx(
        100 * rows["minor-faults"]["count"] / rows["page-faults"]["count"])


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
        ("each_chip", "a value for each chip or core"),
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


def test_each_metric_that_cannot_be_counted_is_named(daemon):
    result = daemon.cpcctl("stat", "-M", "broken,twice,curious", "true")
    assert result.returncode == 125
    assert re.findall(r"cannot count the metric (\w+)", result.stderr) == ["broken", "curious"]


def test_a_set_is_filled_to_its_limit_and_no_further(daemon):
    def stat(n_own):
        return daemon.cpcctl("stat", "--dry-run", "-e", ",".join(["major-faults"] * n_own), "-M", "minor_share,wider")

    assert stat(253).returncode == 0
    assert "the metric wider: a set holds at most 256 requests" in stat(254).stderr


@pytest.mark.root
@pytest.mark.parametrize(
    "settings, grouped",
    [
        ({}, {"NO_GROUP_EVENTS_NMI", "NO_NMI_WATCHDOG", "NO_GROUP_EVENTS_SMT"}),
        ({"watchdog": True}, {"NO_GROUP_EVENTS_SMT"}),
        ({"smt": True}, {"NO_GROUP_EVENTS_NMI", "NO_NMI_WATCHDOG"}),
    ],
)
def test_a_constraint_forbids_the_group(rig, tables, settings, grouped):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"), event_tables=tables)
    grouped = grouped | {"NO_THRESHOLD_AND_NMI"}
    table = stat_where(daemon, "-a", "-M", ",".join(CONSTRAINTS), "--timeout", "400", **settings).stderr
    assert set(re.findall(r"(\w+) +\(estimated: inputs counted together", table)) == grouped, table
    assert set(re.findall(r"(\w+) +\(estimated: inputs counted at diff", table)) == set(CONSTRAINTS) - grouped, table


@pytest.mark.root
@pytest.mark.parametrize("watchdog, state", [(False, "exact"), (True, "estimated")])
def test_a_group_that_the_watchdog_leaves_no_room_for_is_split(rig, tables, watchdog, state):
    model = rig.model("zen3", watchdog=watchdog)
    daemon = rig.daemon(ALLOW_ALL, model=model, event_tables=tables)
    rows = by_name(daemon.stat("-a", "-M", "six", "--timeout", "400"))
    due = sum(model.rate(code) * rows[f"r{code:x}"]["enabled_ns"] for code in range(0xC0, 0xC6))
    assert (rows["six"]["state"], rows["six"]["value"]) == (state, pytest.approx(due, rel=0.05))


@pytest.mark.root
def test_a_retirement_latency_is_the_tables_or_a_failure(rig, tables):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("skylake"), event_tables=tables)
    result = daemon.cpcctl("stat", "--json", "-a", "-M", "stalls", "--timeout", "50")
    rows = rows_of(result)
    assert list(rows) == ["branches", "stalls"] and "typical retirement latencies in stalls" in result.stderr
    assert rows["stalls"]["value"] == pytest.approx(12.5 * (rows["branches"]["count"] + 1), rel=1e-11)
    assert (rows["branches"]["state"], rows["stalls"]["state"]) == ("exact", "estimated")
    rows = by_name(daemon.stat("-M", "guarded,capped", "true"))
    assert (rows["guarded"]["value"], rows["guarded"]["state"]) == (12.5 + 7, "estimated")
    assert (rows["capped"]["value"], rows["capped"]["state"]) == (12.5 + 3 + 7, "estimated")
    result = daemon.cpcctl("stat", "-a", "-M", "unknown_stalls", "--timeout", "50")
    assert result.returncode == 125 and "the retirement latency of LOADS.UNTIMED" in result.stderr


@pytest.mark.root
def test_the_tsc_of_a_core_type_runs_on_its_cpus_alone(rig, tables):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("alderlake", cpus=range(4), efficient_cpus=[3]), event_tables=tables)
    rows = by_name(daemon.stat("-a", "-M", "core_seconds,atom_seconds", "-I", "60000", "--timeout", "500"))
    seconds = rows["atom_seconds"]["time"]
    assert rows["core_seconds"]["value"] == pytest.approx(3 * seconds, rel=0.1)
    assert rows["atom_seconds"]["value"] == pytest.approx(seconds, rel=0.1)


@pytest.mark.root
def test_the_tsc_of_a_core_type_runs_while_a_task_is_there(rig, tables):
    if len(CPUS) < 2:
        pytest.skip("it takes two CPUs")
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("alderlake", efficient_cpus=CPUS[1:]), event_tables=tables)
    command = rig.command(f"cpu {CPUS[0]} spin 100 cpu {CPUS[1]} spin 300")
    rows = by_name(daemon.stat("-M", "core_seconds,atom_seconds", "--", *command))
    assert [rows[name]["value"] for name in ("core_seconds", "atom_seconds")] == pytest.approx([0.1, 0.3], abs=0.06)


@pytest.mark.root
def test_a_withheld_event_is_there_all_the_same(rig, tables):
    daemon = rig.daemon(allow("own-tasks apportioned"), model=rig.model("skylake"), event_tables=tables)
    assert by_name(daemon.stat("-M", "any_thread", "true"))["any_thread"]["value"] == 1


@pytest.mark.root
@pytest.mark.parametrize("smt, grants", [(True, "cpus"), (True, ""), (False, "")])
def test_skylake_has_any_thread_events_or_a_per_thread_form(rig, test_data, smt, grants):
    config = allow(f"own-tasks apportioned {grants}")
    daemon = rig.daemon(config, model=rig.model("skylake"), event_tables=test_data / "pmu-events")
    result = stat_where(daemon, "--json", "-M", "TopdownL1", "--", *rig.command("spin 300"), smt=smt)
    rows, per_thread = rows_of(result), smt and not grants
    count = {name: row.get("count") for name, row in rows.items()}
    recovery = count["INT_MISC.RECOVERY_CYCLES_ANY"] / 2 if grants else count["INT_MISC.RECOVERY_CYCLES"]
    clocks = count["CPU_CLK_UNHALTED.THREAD"] / 2
    clocks *= 1 + count["CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE"] / count["CPU_CLK_UNHALTED.REF_XCLK"]
    wasted = count["UOPS_ISSUED.ANY"] - count["UOPS_RETIRED.RETIRE_SLOTS"] + 4 * recovery
    assert rows["tma_bad_speculation"]["value"] == pytest.approx(100 * wasted / (4 * clocks), rel=0.1)
    assert ("per-thread form of tma_backend_bound, tma_bad_speculation: " in result.stderr) == per_thread

    # Its form for SMT off is the constant 0, which would be wrong.
    result = stat_where(daemon, "--dry-run", "-M", "tma_info_system_smt_2t_utilization", smt=smt)
    assert (result.returncode, "'cpus' grant" in result.stderr) == ((125, True) if per_thread else (0, False))
