"""The processors that have built-in groups, and what cpcctl lists for them with no tables."""

import functools
import json
import re
import subprocess

from rig import BUILD_DIR

PREFIX = "cpcd."
GROUPS = {
    "topdown": ["retiring", "bad-speculation", "frontend-bound", "backend-bound"],
    "retiring-parts": ["light-operations", "heavy-operations"],
    "bad-speculation-parts": ["branch-mispredicts", "machine-clears"],
    "frontend-bound-parts": ["fetch-latency", "fetch-bandwidth"],
    "backend-bound-parts": ["memory-bound", "core-bound"],
    "branch": ["branch-pki", "branch-mpki", "branch-mispredict-rate"],
    "cache": ["l1d-mpki", "l2-mpki", "llc-mpki", "l1i-mpki"],
    "tlb": ["dtlb-mpki", "itlb-mpki"],
    "flops": ["gflops", "flops-per-cycle"],
    "memory": ["memory-read-bandwidth", "load-pki", "store-pki"],
}
ALL = set(GROUPS)
LEVEL_1 = {group for group in GROUPS if not group.endswith("-parts")}
E_CORE = ALL - {"retiring-parts", "backend-bound-parts"}
GRACEMONT = E_CORE - {"flops"}
ARCHITECTURAL = {"topdown", "branch"}

# Each has its id, its folder in Linux's tables, and its groups on each type of core.
PROCESSORS = {
    "skylake": ("GenuineIntel-6-5E-3", "skylake", {"": ALL}),
    "skylakex": ("GenuineIntel-6-55-4", "skylakex", {"": ALL}),
    "cascadelakex": ("GenuineIntel-6-55-7", "cascadelakex", {"": ALL}),
    "icelake": ("GenuineIntel-6-7E-5", "icelake", {"": ALL}),
    "tigerlake": ("GenuineIntel-6-8C-1", "tigerlake", {"": ALL}),
    "rocketlake": ("GenuineIntel-6-A7-1", "rocketlake", {"": ALL}),
    "icelakex": ("GenuineIntel-6-6A-6", "icelakex", {"": ALL}),
    "sapphirerapids": ("GenuineIntel-6-8F-8", "sapphirerapids", {"": ALL}),
    "emeraldrapids": ("GenuineIntel-6-CF-2", "emeraldrapids", {"": ALL}),
    "graniterapids": ("GenuineIntel-6-AD-1", "graniterapids", {"": ALL}),
    "alderlake": ("GenuineIntel-6-97-2", "alderlake", {"cpu_core": ALL, "cpu_atom": GRACEMONT}),
    "raptorlake": ("GenuineIntel-6-B7-1", "alderlake", {"cpu_core": ALL, "cpu_atom": GRACEMONT}),
    "meteorlake": ("GenuineIntel-6-AA-4", "meteorlake", {"cpu_core": ALL, "cpu_atom": E_CORE}),
    "lunarlake": ("GenuineIntel-6-BD-1", None, {"cpu_core": ALL, "cpu_atom": E_CORE}),
    "arrowlake": ("GenuineIntel-6-C6-2", None, {"cpu_core": ALL, "cpu_atom": E_CORE}),
    "pantherlake": ("GenuineIntel-6-CC-2", None, {"cpu_core": ALL, "cpu_atom": E_CORE}),
    "novalake": ("GenuineIntel-18-1-0", None, {"cpu_core": ARCHITECTURAL, "cpu_atom": ARCHITECTURAL}),
    "diamondrapids": ("GenuineIntel-19-1-0", None, {"": ARCHITECTURAL}),
    "alderlaken": ("GenuineIntel-6-BE-0", None, {"": GRACEMONT}),
    "sierraforest": ("GenuineIntel-6-AF-3", "sierraforest", {"": E_CORE}),
    "grandridge": ("GenuineIntel-6-B6-4", "grandridge", {"": E_CORE}),
    "clearwaterforest": ("GenuineIntel-6-DD-1", None, {"": E_CORE}),
    "zen2": ("AuthenticAMD-23-31-0", "amdzen2", {"": LEVEL_1 - {"topdown"}}),
    "zen3": ("AuthenticAMD-25-1-1", "amdzen3", {"": LEVEL_1 - {"topdown"}}),
    "zen3-desktop": ("AuthenticAMD-25-21-0", "amdzen3", {"": LEVEL_1 - {"topdown"}}),
    "zen4": ("AuthenticAMD-25-11-1", "amdzen4", {"": ALL}),
    "zen4-desktop": ("AuthenticAMD-25-61-2", "amdzen4", {"": ALL}),
    "zen5": ("AuthenticAMD-26-2-1", "amdzen5", {"": ALL}),
    "zen5-desktop": ("AuthenticAMD-26-44-0", "amdzen5", {"": ALL}),
    "neoverse-n1": ("0x00000000413fd0c1", "neoverse-n1", {"": LEVEL_1 - {"topdown", "flops"}}),
    "neoverse-n2-r0p0": ("0x00000000410fd490", "neoverse-n2-v2", {"": LEVEL_1}),
    "neoverse-n2": ("0x00000000410fd493", "neoverse-n2-v2", {"": LEVEL_1}),
    "neoverse-v2": ("0x00000000410fd4f1", "neoverse-n2-v2", {"": LEVEL_1}),
}


def cpcctl(*arguments):
    """For what needs no daemon. No files of the user's are read."""
    return subprocess.run([BUILD_DIR / "client/cpcctl/cpcctl", *arguments], capture_output=True, text=True,
                          env={"XDG_CONFIG_HOME": "/nonexistent"})


def objects(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def no_tables(cpuid):
    return "--cpuid", cpuid, "--event-tables", str(BUILD_DIR / "tests/model")


@functools.cache
def metrics_of(cpuid):
    rows = objects(cpcctl("list", "--metrics", "--json", *no_tables(cpuid)))
    return [row | {"pmu": row["pmu"] or ""} for row in rows if row["groups"]]


@functools.cache
def inputs_of(cpuid):
    """The events that the formulas of each type of core name, without the prefix."""
    inputs = {}
    for row in metrics_of(cpuid):
        inputs.setdefault(row["pmu"], set()).update(re.findall(re.escape(PREFIX) + r"([\w.]+)", row["expression"]))
    return inputs


def encodings_of(cpuid, pmu):
    """Of the inputs but those in the metrics register, which encode refuses."""
    names = sorted(name for name in inputs_of(cpuid)[pmu] if not name.startswith("perf_metrics."))
    specs = [f"{pmu}/{PREFIX}{name}/" if pmu else PREFIX + name for name in names]
    return dict(zip(names, objects(cpcctl("encode", "--json", *no_tables(cpuid), *specs)), strict=True))


def read_entries(*paths):
    documents = [json.loads(path.read_text()) for path in paths]
    return [entry for each in documents for entry in (each if isinstance(each, list) else each.get("Events", []))]


@functools.cache
def linux_table(test_data, folder):
    """A folder's entries about the core. Empty if the data lack it."""
    for directory in test_data / "pmu-events/x86" / folder, test_data / "pmu-events/arm64/arm" / folder:
        entries = read_entries(*(path for path in directory.glob("*.json") if "uncore" not in path.name))
        if entries:
            standard = read_entries(*(test_data / "pmu-events/arm64").glob("*.json"))
            by_name = {entry.get("EventName", entry.get("MetricName")): entry for entry in standard}
            return [by_name.get(entry.get("ArchStdEvent"), {}) | entry for entry in entries]
    return []
