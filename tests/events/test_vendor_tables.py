"""Every event of the vendors' tables, against encodings that are worked out here from the JSON."""

import collections
import json
import re

import pytest
from machines import *

MODELS = {
    "pmu-events/x86/amdzen1": ZEN1,
    "pmu-events/x86/amdzen2": ZEN2,
    "pmu-events/x86/amdzen3": ZEN3,
    "pmu-events/x86/amdzen4": ZEN4,
    "pmu-events/x86/amdzen5": ZEN5,
    "pmu-events/x86/haswell": HASWELL,
    "pmu-events/x86/skylakex": SKYLAKE_X,
    "pmu-events/x86/icelakex": ICELAKE_X,
    "pmu-events/x86/sapphirerapids": SAPPHIRE_RAPIDS,
    "pmu-events/x86/alderlake": ALDER_LAKE,
    "pmu-events/arm64/arm/cortex-a57-a72": CORTEX_A57,
    "pmu-events/arm64/arm/neoverse-n1": NEOVERSE_N1,
    "pmu-events/arm64/arm/neoverse-n2-v2": NEOVERSE_N2,
    "pmu-events/powerpc/power9": POWER9,
    "perfmon/SKX/events": SKYLAKE_X,
    "perfmon/ICX/events": ICELAKE_X,
    "perfmon/ADL/events": ALDER_LAKE,
    "perfmon/PTL/events": PANTHER_LAKE,
    "perfmon/CWF/events": CLEARWATER_FOREST,
}
FIELDS = {
    "EventCode": "event",
    "UMask": "umask",
    "CounterMask": "cmask",
    "Invert": "inv",
    "EdgeDetect": "edge",
    "AnyThread": "any",
    "Equal": "eq",
    "FCMask": "fc_mask",
    "PortMask": "ch_mask",
    "EnAllCores": "enallcores",
    "EnAllSlices": "enallslices",
    "SliceId": "sliceid",
    "ThreadMask": "threadmask",
    "RdWrMask": "rdwrmask",
}
# A key in neither set fails the test: it might be one that changes the encoding.
OTHER_KEYS = """EventName ArchStdEvent Unit Counter CounterHTOff MSRIndex MSRValue Filter PEBS BriefDescription
    BriefDescript6ion PublicDescription SampleAfterValue ScaleUnit PerPkg Deprecated Experimental Errata Data_LA
    MetricName MetricExpr MetricGroup PEBScounters Precise CollectPEBSRecord TakenAlone L1_Hit_Indication Offcore
    Speculative ELLC PDISTCounter UMaskExt pmu"""
UNITS = {"L3PMC": "amd_l3", "DFPMC": "amd_df", "UMCPMC": "amd_umc", "cpu_core": "cpu_core", "cpu_atom": "cpu_atom"}
ARCHITECTURAL = {"inst_retired.any": 0xC0, "cpu_clk_unhalted.thread": 0x3C, "cpu_clk_unhalted.core": 0x3C}
ARCHITECTURAL["cpu_clk_unhalted.thread_any"] = 0x3C
ARCHITECTURAL |= {"topdown_bad_speculation.all": 0x73, "topdown_fe_bound.all": 0x19C, "topdown_retiring.all": 0x2C2}
CORE_TYPES = {"goldencove": "cpu_core", "cougarcove": "cpu_core", "gracemont": "cpu_atom", "darkmont": "cpu_atom"}
REASONS = {
    "needs PEBS": "PEBS",
    "counts nothing without a filter": "no off-core value",
    "reserved on this processor": "reserved off-core bit",
    "PMU here": "PMU only on perf",
}


def entries_of(folder):
    for path in sorted(folder.glob("*.json")):
        document = json.loads(path.read_text())
        for entry in document.get("Events", []) if isinstance(document, dict) else document:
            unit = entry.get("Unit", CORE_TYPES.get(path.stem.removesuffix("_core").rpartition("_")[2]))
            yield entry | {"pmu": UNITS.get(unit, f"uncore_{unit.lower()}") if unit else "cpu"}


def events_of(test_data, model):
    standard = {e.get("EventName", "").lower(): e for e in entries_of(test_data / "pmu-events/arm64")}
    entries = (standard.get(e.get("ArchStdEvent", "-").lower(), {}) | e for e in entries_of(test_data / model))
    events = {}
    for entry in entries:
        if "EventName" in entry:
            assert set(entry) <= {*FIELDS, *OTHER_KEYS.split()}
            events.setdefault(f"{entry['pmu']}/{entry['EventName']}/".lower(), []).append(entry)
    return events


def formats_of(processor, pmu):
    if processor in (PANTHER_LAKE, CLEARWATER_FOREST):
        return INTEL_V6_CORE
    if pmu.startswith("cpu"):
        by_vendor = {"Ge": INTEL_CORE, "Au": AMD_CORE, "0x": POWER_CORE if processor == POWER9 else ARM_CORE}
        return by_vendor[processor[:2]]
    if pmu == "uncore_cha" and processor == SKYLAKE_X:
        return UNCORE | {"filters": "config1:17-26,32-33,35-37,41-60"}
    return {
        "amd_l3": AMD_L3,
        "amd_df": AMD_DF_V2 if processor in (ZEN4, ZEN5) else AMD_DF,
        "amd_umc": {"event": "config:0-7", "rdwrmask": "config:8-9"},
        "uncore_iio": UNCORE | {"ch_mask": "config:36-47", "fc_mask": "config:48-50"},
    }.get(pmu, UNCORE | {"umask": "config:8-15,32-63"})


def number(entry, key):
    return int(entry.get(key, "0").split(",")[0], 0)


def expected_words(entry, formats):
    values = {field: number(entry, key) for key, field in FIELDS.items()}
    values["umask"] |= number(entry, "UMaskExt") << 8
    if "Fixed" in entry.get("Counter", "") and entry["EventName"].lower() in ARCHITECTURAL:
        values["umask"], values["event"] = divmod(ARCHITECTURAL[entry["EventName"].lower()], 0x100)
    if "thresh" in formats:
        values["thresh"] = values.pop("cmask")
    words = {"config": 0, "config1": number(entry, "MSRValue")}
    if entry["pmu"] == "uncore_iio":
        words["config"], values["umask"] = values["umask"] >> 8 << 32, values["umask"] & 0xFF
    for name, value in re.findall(r"(\w+)=(\w+)", entry.get("Filter", "")):
        (words if name in words else values)[name] = int(value, 0)
    for field, value in ((field, value) for field, value in values.items() if value):
        word, ranges = formats[field].split(":")
        for low, high in re.findall(r"(\d+)-?(\d*)", ranges):
            width = int(high or low) - int(low) + 1
            words[word] |= (value & (1 << width) - 1) << int(low)
            value >>= width
        assert not value, entry
    return words["config"], words["config1"]


def check_on_msr(entry, answer, expected):
    if entry["pmu"] == "amd_l3":
        # The slice and thread fields are filled in where the table leaves them empty.
        assert answer.config >> 56 and answer.config & (-1 if "ThreadMask" in entry else 0xFFFF) == expected[0], entry
    elif "Fixed" in entry.get("Counter", ""):
        assert answer.pics >> FIXED == 1 << int(entry["Counter"][-1]), entry
        assert answer.config == (0xC0 if expected[0] == 0x100 else expected[0]), entry
    else:
        assert (answer.config, answer.config1) == expected, entry
        assert "Counter" not in entry or answer.pics & 0xFFFFFFFF == pic_mask(entry["Counter"]), entry
    assert entry.get("PEBS") != "2"


X86_MODELS = [model for model, processor in MODELS.items() if not processor.startswith("0x")]


@pytest.mark.parametrize("model, backend", [(m, "perf") for m in MODELS] + [(m, "msr") for m in X86_MODELS])
def test_every_event_encodes_whole_or_is_refused_for_cause(test_data, tmp_path, model, backend):
    processor, events, sysfs = MODELS[model], events_of(test_data, model), None
    if backend == "perf":
        sysfs = Sysfs(tmp_path)
        for pmu in {entries[0]["pmu"] for entries in events.values()}:
            sysfs.add(pmu, formats_of(processor, pmu), **{"cpus" if pmu.startswith("cpu") else "cpumask": "0"})
    machine = Machine(processor, sysfs, test_data / model.split("/")[0])
    outcomes = collections.Counter()
    for entries, answer in zip(events.values(), machine.resolve(list(events))):
        entry = entries[0]
        if answer.refusal:
            reasons = [reason for words, reason in REASONS.items() if words in answer.text]
            assert reasons, (entry, answer.text)
            assert reasons != ["PEBS"] or entry.get("PEBS") == "2" or number(entry, "MSRIndex") == 0x3F6, entry
            assert reasons != ["PMU only on perf"] or (not sysfs and entry["pmu"].startswith(("uncore", "amd_umc")))
            outcomes[reasons[0]] += 1
            continue
        expected = expected_words(entry, formats_of(processor, entry["pmu"]))
        if sysfs:
            assert (answer.config, answer.config1) == expected, entry
        else:
            check_on_msr(entry, answer, expected)
        outcomes["encoded"] += 1
    assert outcomes["encoded"] and not machine.problems
    if processor in (PANTHER_LAKE, CLEARWATER_FOREST):
        assert set(outcomes) == {"encoded", "PEBS"}
    print(f"\n{model} on {backend}: {len(events)} events, {dict(outcomes)}")


@pytest.mark.parametrize("processor", [ZEN3, SKYLAKE_X, ICELAKE_X])
def test_independently_confirmed_encodings(test_data, processor):
    rows = [row for row in read_tsv(test_data / "encodings.tsv") if row["cpuid"] == processor]
    outcomes = collections.Counter()
    answers = Machine(processor, tables=test_data / "pmu-events").resolve([row["event"] for row in rows])
    for row, answer in zip(rows, answers):
        reasons = (reason for words, reason in REASONS.items() if words in answer.text)
        outcomes[next(reasons, answer.text or "encoded")] += 1
        if answer.refusal:
            continue
        if row["counters"].startswith("Fixed"):
            assert answer.pics >> FIXED == 1 << int(row["counters"][-1]), row
            assert answer.config == {"0x100": 0xC0}.get(row["evtsel"], int(row["evtsel"], 16)), row
            continue
        assert answer.config == int(row["evtsel"], 16), row
        assert answer.config1 == int(row["extra_msr"].replace("-", "0"), 16), row
        all_amd_pics = "0,2,4" if answer.flags & PAIRED else "0,1,2,3,4,5"
        assert answer.pics & 0xFFFFFFFF == pic_mask(row["counters"].replace("-", all_amd_pics)), row
    assert "encoded" in outcomes and set(outcomes) <= {"encoded", "PEBS", "no off-core value"}
    print(f"\nencodings.tsv on {processor}: {len(rows)} rows, {dict(outcomes)}")


@pytest.mark.parametrize("model", ["haswell", "skylakex", "icelakex", "sapphirerapids"])
def test_libpfm_agrees_with_the_tables_and_keeps_to_their_pics(test_data, model):
    require_libpfm()
    processor = MODELS[f"pmu-events/x86/{model}"]
    names = [spec for spec in events_of(test_data, f"pmu-events/x86/{model}") if spec.startswith("cpu/")]
    from_tables = Machine(processor, tables=test_data / "pmu-events").resolve(names)
    pairs = zip(names, Machine(processor).resolve(names), from_tables)
    comparable = [(name, pfm, table) for name, pfm, table in pairs if not pfm.refusal and not table.refusal]
    assert len(comparable) > 100
    assert [name for name, pfm, table in comparable if pfm.pics & ~table.pics] == []
    differing = [name for name, pfm, table in comparable if (pfm.config, pfm.config1) != (table.config, table.config1)]
    # For these, libpfm4 has the unit masks and thresholds of earlier editions of Intel's tables.
    assert all(re.match(r"cpu/(l2_rqsts\.|uops_retired\.(total|stall)_cycles)", name) for name in differing), differing
