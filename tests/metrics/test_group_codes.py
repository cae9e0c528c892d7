"""Each event of the built-in groups against the vendor's table, from which the test works out the code on its own.

A processor is skipped if CPCD_TEST_DATA lacks its table. Linux 6.12's whole pmu-events tree has all but the newest.
"""

import functools
import operator
import re

import pytest
from group_processors import (PREFIX, PROCESSORS, cpcctl, encodings_of, inputs_of, linux_table, no_tables, objects,
                              read_entries)
from rig import SOURCE_DIR

PERFMON = {
    ("skylakex", ""): "SKX/events/skylakex_core.json",
    ("icelakex", ""): "ICX/events/icelakex_core.json",
    ("alderlake", "cpu_core"): "ADL/events/alderlake_goldencove_core.json",
    ("alderlake", "cpu_atom"): "ADL/events/alderlake_gracemont_core.json",
    ("raptorlake", "cpu_atom"): "ADL/events/alderlake_gracemont_core.json",
    ("alderlaken", ""): "ADL/events/alderlake_gracemont_core.json",
    ("pantherlake", "cpu_core"): "PTL/events/pantherlake_cougarcove_core.json",
    ("pantherlake", "cpu_atom"): "PTL/events/pantherlake_darkmont_core.json",
    ("clearwaterforest", ""): "CWF/events/clearwaterforest_core.json",
}
FAR = r"\w*(dram|mem_io|ext_cache|rmt_cache|near_cache|far_cache|alternate)\w*"
DEMAND = r"ls_(dmnd_fills|refills)_from_sys\."
# Events that have the unit masks of all the vendor's that match.
SUMS = {
    "fp_arith_inst_retired.8_flops": r"fp_arith_inst_retired\.(256b_packed_single|512b_packed_double)",
    "fp_ret_sse_avx_ops.flops": r"fp_ret_sse_avx_ops\.(add_sub|mult|div|mac)_flops",
    "ls_dispatch.loads": r"ls_dispatch\.(ld|ld_st)_dispatch",
    "ls_dispatch.stores": r"ls_dispatch\.(store|ld_st)_dispatch",
    "ls_l1_d_tlb_miss.all_l2_miss": r"ls_l1_d_tlb_miss\.\w+_(l2|page)_miss",
    "bp_l1_tlb_miss_l2_tlb_miss.all": r"bp_l1_tlb_miss_l2_tlb_miss\.\w+",
    "ls_dmnd_fills_from_sys.all": DEMAND + r"\w+",
    "ls_dmnd_fills_from_sys.beyond_l2": DEMAND + r"(?!all$|\w*(lcl_l2|local_l2|local_all))\w+",
    "ls_dmnd_fills_from_sys.beyond_l3": DEMAND + FAR,
    "ls_any_fills_from_sys.beyond_l3": r"ls_any_fills_from_sys\." + FAR,
    "ls_sw_pf_dc_fill.beyond_l3": r"ls_sw_pf_dc_fill\." + FAR,
    "ls_hw_pf_dc_fill.beyond_l3": r"ls_hw_pf_dc_fill\." + FAR,
    "l2_fill_rsp_src.beyond_l3": r"l2_fill_rsp_src\." + FAR,
    "l2_pf_miss_l2_l3.l2_hwpf": r"l2_pf_miss_l2_l3\.l2_\w+",
}
# NAME_cycles counts the cycles in which NAME reaches this: once, or in every dispatch slot.
THRESHOLDS = {"amdzen4": 6, "amdzen5": 8}


def select_of(entry, is_arm):
    def number(key):
        return int(entry.get(key, "0").split(",")[0], 0)

    code = number("EventCode")
    if is_arm:
        return code
    shifts = {"UMask": 8, "EdgeDetect": 18, "AnyThread": 21, "Invert": 23, "CounterMask": 24, "UMaskExt": 40}
    return code & 0xFF | code >> 8 << 32 | sum(number(key) << shift for key, shift in shifts.items())


def vendors_events(test_data, name, pmu):
    """By name, as Linux's table has them, and intel/perfmon's where that has more."""
    folder = PROCESSORS[name][1]
    entries = [entry for entry in (linux_table(test_data, folder) if folder else []) if entry.get("Unit", "") == pmu]
    if (name, pmu) in PERFMON:
        entries = read_entries(test_data / "perfmon" / PERFMON[name, pmu]) + entries
    # Intel has renamed these from Lion Cove on.
    return {entry["EventName"].lower().replace("fp_arith_ops_", "fp_arith_inst_"): entry
            for entry in entries if "EventName" in entry}


CORES = [(name, pmu) for name, (_, folder, cores) in PROCESSORS.items() for pmu in cores
         if folder or (name, pmu) in PERFMON]


@pytest.mark.parametrize("name, pmu", CORES)
def test_codes_and_pics_are_the_vendors(test_data, name, pmu):
    cpuid, folder, _ = PROCESSORS[name]
    table = vendors_events(test_data, name, pmu)
    if not table:
        pytest.skip(f"CPCD_TEST_DATA has no table {folder}")
    ours, theirs, on_wrong_pics = {}, {}, []
    for event, encoding in encodings_of(cpuid, pmu).items():
        has_threshold = event not in table and event.endswith("_cycles")
        pattern = SUMS.get(event, re.escape(event.removesuffix("_cycles") if has_threshold else event))
        entries = [entry for each, entry in table.items() if re.fullmatch(pattern, each)]
        assert entries, f"the vendor has no {event}"
        theirs[event] = functools.reduce(operator.or_, (select_of(entry, cpuid[:2] == "0x") for entry in entries))
        theirs[event] |= THRESHOLDS.get(folder, 1) << 24 if has_threshold else 0
        ours[event] = int(encoding["config"], 16)
        for entry in entries:
            assert not int(entry.get("MSRValue", "0"), 0) and entry.get("PEBS") != "2", event
            if "Counter" in entry and not set(map(str, encoding["pics"])) <= set(entry["Counter"].split(",")):
                on_wrong_pics.append(event)
    assert ours == theirs and on_wrong_pics == []


def test_skylakes_events_keep_to_their_pics_with_smt_off(test_data):
    """`encode` shows a part with SMT on, which has only four."""
    entries = read_entries(test_data / "perfmon" / PERFMON["skylakex", ""])
    table = {entry["EventName"].lower(): entry for entry in entries}
    files = [SOURCE_DIR / f"pcbe/events/groups/{name}.json" for name in ("intel", "p-core", "skylake", "avx512")]
    events = {entry["EventName"].removeprefix(PREFIX): entry for entry in read_entries(*files) if "EventName" in entry}
    limited = {name for name in events if table[name]["CounterHTOff"] == "0,1,2,3"}
    assert limited and {events[name].get("Counter") for name in limited} == {"0,1,2,3"}


def test_the_metrics_register_has_the_kernels_codes():
    """No table has these. In the register, and in Linux's driver, the shares are in this order."""
    order = "retiring bad_speculation frontend_bound backend_bound heavy_operations branch_mispredicts fetch_latency " \
            "memory_bound"
    entries = read_entries(*(SOURCE_DIR / "pcbe/events/groups").glob("*.json"))
    shares = {entry["EventName"]: select_of(entry, False) for entry in entries
              if "perf_metrics." in entry.get("EventName", "")}
    assert shares == {f"{PREFIX}perf_metrics.{name}": 0x8000 + 0x100 * i for i, name in enumerate(order.split())}


def test_the_cores_with_no_table_here_have_the_codes_of_their_relatives():
    def codes(name, pmu):
        return {event: row["config"] for event, row in encodings_of(PROCESSORS[name][0], pmu).items()}

    for name in "lunarlake", "arrowlake":
        for pmu in "cpu_core", "cpu_atom":
            assert codes(name, pmu).items() <= codes("pantherlake", pmu).items()


@pytest.mark.parametrize("name", ["skylakex", "icelakex", "alderlake", "pantherlake", "zen2", "zen5", "neoverse-v2"])
def test_each_input_is_listed_once(name):
    cpuid = PROCESSORS[name][0]
    rows = objects(cpcctl("list", "--events", "--json", *no_tables(cpuid), PREFIX))
    for pmu, inputs in inputs_of(cpuid).items():
        listed = [row["event"].removeprefix(PREFIX) for row in rows if row["pmu"] == (pmu or "cpu")]
        # The daemon adds the slots to a group of their shares.
        assert sorted(listed) == sorted(inputs | ({"topdown.slots"} if "perf_metrics.retiring" in inputs else set()))
