"""Map files and JSON that are odd or broken, in trees that the tests write."""

import json

import pytest
from machines import *


def write_tree(root, rows, files):
    files = files | {"x86/mapfile.csv": "\n".join(["Family-model,Version,Filename,EventType", *rows])}
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def machine_with(root, entries, processor=SKYLAKE_X, sysfs=None):
    return Machine(processor, sysfs, write_tree(root, [f"{processor},v1,m,core"], {"x86/m/events.json": entries}))


LINUX_ROWS = {
    1: "GenuineIntel-6-55-[56789ABCDEF]",
    2: "GenuineIntel-6-55-[01234]",
    3: "GenuineIntel-6-(4E|5E)",
    4: "AuthenticAMD-23-([12][0-9A-F]|[0-9A-F])",
    5: "AuthenticAMD-23-[[:xdigit:]]+",
}
PADDED_ROWS = {4: "AuthenticAMD-23-[012][0-9A-F]", 5: "AuthenticAMD-23-[[:xdigit:]]+"}


@pytest.mark.parametrize(
    "rows, processor, chosen",
    [
        (LINUX_ROWS, "GenuineIntel-6-55-4", 2),
        (LINUX_ROWS, "genuineintel-6-55-b", 1),
        (LINUX_ROWS, "GenuineIntel-6-55", None),
        (LINUX_ROWS, "GenuineIntel-6-5-1", None),
        (LINUX_ROWS, "GenuineIntel-6-5E-3", 3),
        (LINUX_ROWS, "AuthenticAMD-23-1-2", 4),
        (LINUX_ROWS, "AuthenticAMD-23-01-2", 4),
        (LINUX_ROWS, "AuthenticAMD-23-31-0", 5),
        (LINUX_ROWS, "HygonGenuine-24-0-1", 4),
        (PADDED_ROWS, "AuthenticAMD-23-1-2", 4),
    ],
)
def test_the_first_matching_row_chooses_the_table(tmp_path, rows, processor, chosen):
    files = {f"x86/{code}/t.json": [{"EventName": "which", "EventCode": str(code + 0x40)}] for code in rows}
    tree = write_tree(tmp_path, [f"{pattern},v1,{code},core" for code, pattern in rows.items()], files)
    (answer,) = Machine(processor, tables=tree).resolve(["which"])
    assert (None if answer.refusal else answer.config - 0x40) == chosen


def test_broken_files_are_reported_and_the_rest_loads(tmp_path):
    files = {
        "x86/m/a.json": '[\n  {"EventName": "lost",\n   "EventCode" "0x1"}\n]',
        "x86/m/b.json": [
            {"EventName": "good", "EventCode": "0X2e", "UMask": "0x41", "Mispelled": "1"},
            {"EventName": "junk", "EventCode": "0x2ejunk"},
            7,
            {"ArchStdEvent": "nowhere"},
            {"Unit": "core", "CountersNumGeneric": 4},
        ],
        "x86/m/c.json/inside": "",
        "x86/m/metricgroups.json": {"Mem": "a group"},
    }
    rows = ["GenuineIntel-(6,v1,x,core", f"{SKYLAKE_X},v1,m,core"]
    machine = Machine(SKYLAKE_X, tables=write_tree(tmp_path, rows, files))
    machine.refuses("junk", "not-supported", "EventCode", "malformed")
    assert machine.encode("good").config == 0x412E
    places = ["mapfile.csv:2: ", "m/a.json:3:", *(f"m/b.json: entry {n}: " for n in (2, 3, 4)), "m/c.json: "]
    assert len(machine.problems) == len(places)
    assert all(problem.startswith(f"{tmp_path}/x86/{place}") for problem, place in zip(machine.problems, places))


@pytest.mark.parametrize("pattern", ["G" + "+" * 40, "G{9}{9}{9}{9}", "G{9999}", "(G*)\\1", "G.*" + "x" * 300])
def test_a_pattern_that_would_exhaust_the_compiler_is_a_broken_row(tmp_path, pattern):
    machine = Machine(SKYLAKE_X, tables=write_tree(tmp_path, [f"{pattern},v1,m,core"], {}))
    assert machine.encode("cycles")
    assert [problem.split(": ")[0] for problem in machine.problems] == [f"{tmp_path}/x86/mapfile.csv:2"]


def test_an_absent_tree_is_no_problem_but_an_absent_model_is(tmp_path):
    machine = Machine(SKYLAKE_X, tables=tmp_path / "absent")
    assert machine.encode("cycles") and not machine.problems
    machine = Machine(SKYLAKE_X, tables=write_tree(tmp_path, [f"{SKYLAKE_X},v1,m,core"], {}))
    assert machine.encode("cycles") and machine.problems == [f"{tmp_path}/x86/m: No such file or directory"]


def test_cmask_is_decimal_and_reaches_amd(tmp_path):
    entry = {"EventName": "e", "EventCode": "0xc1", "CounterMask": "16", "Invert": "1"}
    assert machine_with(tmp_path, [entry], ZEN3).encode("e").config == 0x108000C1


def test_the_unit_chooses_the_pmu_whatever_the_name(tmp_path):
    entries = [
        {"EventName": "MEM_UNCORE_RETIRED.X", "EventCode": "0x0f", "UMask": "2"},
        {"EventName": "LLC_MISSES.X", "EventCode": "0x04", "Unit": "iMPH-U"},
        {"EventName": "EXTENDED", "EventCode": "0x04", "ExtSel": "1", "Unit": "QPI LL"},
        {"EventName": "TICKS", "EventCode": "0", "UMask": "1", "Counter": "FIXED", "Unit": "iMPH-U"},
    ]
    sysfs = Sysfs(tmp_path / "sys").add("cpu", INTEL_CORE).add("uncore_arb", UNCORE, cpumask="0")
    sysfs.add("uncore_qpi_0", UNCORE | {"event": "config:0-7,21"}, cpumask="0")
    answers = machine_with(tmp_path, entries, sysfs=sysfs).resolve([entry["EventName"] for entry in entries])
    expected = [("cpu", 0x20F), ("uncore_arb", 4), ("uncore_qpi_0", 0x200004), ("uncore_arb", 0xFF)]
    assert [(answer.pmu, answer.config) for answer in answers] == expected


@pytest.mark.parametrize(
    "name, fields, config, fixed",
    [
        ("INST_RETIRED.ANY", {"Counter": "Fixed counter 1", "EventCode": "0xA"}, 0xC0, 0),
        ("CPU_CLK_UNHALTED.REF", {"Counter": "Fixed counter 3"}, 0x300, 2),
        ("CPU_CLK_UNHALTED.CORE", {"Counter": "Fixed counter 2", "UMask": "0x2"}, 0x3C, 1),
        ("TOPDOWN_FE_BOUND.ALL", {"Counter": "37", "UMask": "0x6", "Unit": "cpu_atom"}, 0x19C, 5),
    ],
)
def test_each_way_of_writing_a_fixed_event(tmp_path, name, fields, config, fixed):
    found = machine_with(tmp_path, [{"EventName": name} | fields], "GenuineIntel-6-BD-1").encode(name)
    assert (found.config, found.pics >> FIXED) == (config, 1 << fixed)


def test_off_core_values_keep_bit_63_and_their_register(tmp_path):
    entry = {"EventCode": "0XB7", "UMask": "0x01,0x02", "MSRValue": "0x8000000000000001"}
    entries = [
        entry | {"EventName": "latency", "MSRIndex": "0x1a6,0x1a7"},
        entry | {"EventName": "either", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "1"},
        entry | {"EventName": "first", "MSRIndex": "0x1a6", "MSRValue": "1"},
    ]
    machine = machine_with(tmp_path, entries, "GenuineIntel-6-86-4")
    latency, either, first = machine.resolve(["latency", "either", "first"])
    assert (latency.config, latency.config1, either.extras, first.extras) == (0x1B7, 1 << 63 | 1, 3, 1)


@pytest.mark.parametrize(
    "fields, code, words",
    [
        ({"UMask": "0x1ff"}, "attribute-out-of-range", "umask=0x1ff"),
        ({"UMaskExt": "0x1"}, "attribute-out-of-range", "umask=0x100"),
        ({"FCMask": "0x7"}, "invalid-attribute", "fc_mask"),
        ({"Filter": "config1=junk"}, "invalid-event", "not a number"),
        ({"Filter": "CBoFilter[22:18]"}, "not-supported", "filter"),
        ({"MSRIndex": "0x1328", "MSRValue": "1"}, "not-supported", "0x1328"),
        ({"MSRIndex": "0x3E0", "MSRValue": "1"}, "invalid-attribute", "reads no extra register"),
        ({"PEBS": "2"}, "not-supported", "PEBS"),
        ({"Counter": "6,7"}, "pic-not-capable", "PICs"),
    ],
)
def test_a_field_that_cannot_be_honoured_refuses_the_event(tmp_path, fields, code, words):
    machine_with(tmp_path, [{"EventName": "e", "EventCode": "0x2e"} | fields]).refuses("e", code, words)


@pytest.mark.parametrize("backend", ["msr", "offmodule_rsp", "offcore_rsp"])
def test_off_module_values_and_the_second_unit_mask(tmp_path, backend):
    offmodule = {"EventCode": "0xD6", "UMask": "1,2,4,8", "MSRIndex": "0x3E0,0x3E1,0x3E2,0x3E3", "Counter": "0,1,2,3"}
    entries = [
        offmodule | {"EventName": "loads", "MSRValue": "0xF0000F00000001", "Unit": "cpu_core"},
        {"EventName": "as_linux", "EventCode": "0xC3", "UMask": "0x8002", "Unit": "cpu_atom"},
        {"EventName": "as_intel", "EventCode": "0xC3", "UMask": "0x02", "UMaskExt": "0x80", "Unit": "cpu_atom"},
    ]
    formats = SELECT | {"umask": INTEL_V6_CORE["umask"], backend: "config1:0-63"}
    sysfs = Sysfs(tmp_path / "sys").add("cpu_core", formats, cpus="0-3").add("cpu_atom", formats, cpus="4-7")
    machine = machine_with(tmp_path, entries, NOVA_LAKE, None if backend == "msr" else sysfs)
    loads, *others = machine.resolve(["loads", "as_linux", "as_intel"])
    assert (loads.config, loads.config1, loads.extras) == (0x1D6, 0xF0000F00000001, 0xF if backend == "msr" else 0)
    assert [other.config for other in others] == [0x8000000002C3] * 2


INTELS_NAME = "OFFCORE_RESPONSE:request=DEMAND_RFO:response=L3_HIT.SNOOP_MISS"
LINUXS_NAME = "OFFCORE_RESPONSE.DEMAND_RFO.L3_HIT.SNOOP_MISS"


@pytest.mark.parametrize("name", [INTELS_NAME, LINUXS_NAME])
def test_either_spelling_of_an_off_core_name_works_with_either_table(rig, tmp_path, name):
    entry = {"EventName": name, "EventCode": "0xB7, 0xBB", "UMask": "1", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "2"}
    machine = machine_with(tmp_path, [entry], CASCADE_LAKE)
    specs = [INTELS_NAME, LINUXS_NAME, f"{INTELS_NAME.lower()}:k", f"cpu/{INTELS_NAME}/k", f"{{{INTELS_NAME}}}:k"]
    answers = machine.resolve(specs)
    assert {(found.event, found.config, found.config1) for found in answers} == {(LINUXS_NAME.lower(), 0x1B7, 2)}
    assert [found.mode for found in answers] == ["user"] * 2 + ["kernel"] * 3
    machine.refuses("OFFCORE_RESPONSE:request=NOTHING:response=AT_ALL", "invalid-event")
    machine.refuses("cycles:cmask=1", "invalid-attribute", "/cmask=1/")
    where = ["--cpuid", CASCADE_LAKE, "--event-tables", tmp_path]
    assert name.lower() in rig.run("cpcctl", "list", "--names", "--available", *where, name, user=0).stdout.split()


def test_a_table_comes_before_the_kernel_and_libpfm(tmp_path):
    sysfs = Sysfs(tmp_path / "sys").add("cpu", INTEL_CORE, {"baclears": "event=2", "ild_stall": "event=3"})
    machine = machine_with(tmp_path, [{"EventName": "BACLEARS", "EventCode": "1"}], sysfs=sysfs)
    assert machine.configs(["baclears", "ild_stall"]) == {"baclears": 1, "ild_stall": 3}


def test_a_standard_event_gives_the_encoding(tmp_path):
    files = {
        "arm64/mapfile.csv": "# A comment\n0x00000000410fd0c2,v1,later,core\n0x00000000410fd0c0,v1,arm/m,core\n",
        "arm64/common.json": [{"EventName": "STANDARD", "EventCode": "0x4005"}],
        "arm64/arm/m/t.json": [{"ArchStdEvent": "standard", "EventCode": "0x1"}],
    }
    sysfs = Sysfs(tmp_path / "sys").add("armv8_pmuv3", ARM_CORE, cpus="0-7")
    machine = Machine("0x00000000410fd0c1", sysfs, write_tree(tmp_path, [], files))
    assert machine.encode("standard").config == 0x4005
