"""What the perf back end would open, on sysfs trees of machines that are not here."""

import pytest
from machines import *

HARDWARE, HW_CACHE = 0, 3
BY_PACKAGE, BY_L3 = [0, 1] * 4, [0, 1, 2, 3] * 2
ENERGY_SCALE = "2.3283064365386962890625e-10"


@pytest.fixture
def sysfs(tmp_path):
    return Sysfs(tmp_path)


def filters(encoding):
    return encoding.exclude_user, encoding.exclude_kernel, encoding.exclude_hv


def test_no_core_pmu(sysfs):
    machine = Machine(ZEN3, sysfs.add("msr", {"event": "config:0-63"}, {"tsc": "event=0x00", "aperf": "event=0x01"}))
    for spec in "cycles", "L1-dcache-loads", "r1c2", "cpu/event=0xc0/", "PAPI_tot_ins":
        machine.refuses(spec, "not-supported", "no hardware counters")
    machine.refuses("power/energy-pkg/", "not-supported", "no power PMU")
    for found in machine.resolve(["msr/aperf/", "APERF:u"]):
        assert (found.event, found.type, found.config, found.flags) == ("msr/aperf/", sysfs.types["msr"], 1, MODELESS)
        assert filters(found) == (False, False, False)


NEVER_OPENED = """kprobe uprobe breakpoint tracepoint intel_pt intel_bts ibs_op ibs_fetch arm_spe_0 cs_etm hisi_ptt0_2
    trace_imc cpum_sf cpum_cf_diag vpa_dtl""".split()


@pytest.mark.parametrize("name", NEVER_OPENED)
def test_pmus_that_probe_trace_or_sample_are_never_opened(sysfs, name):
    machine = Machine(ZEN3, sysfs.add(name, {"event": "config:0-63"}, {"hit": "event=1"}, cpumask="0", cpus="0-7"))
    for spec in f"{name}/event=1/", f"{name}/hit/", f"{name.upper()}/config=1/":
        machine.refuses(spec, "not-supported", "never opens")
    machine.refuses("hit", "invalid-event")


@pytest.mark.parametrize("path, text", [("type", 2), ("type", 5), ("nr_addr_filters", 2), ("format/retprobe", "")])
def test_nor_is_one_that_does_so_under_another_name(sysfs, path, text):
    sysfs.add("novel", {"event": "config:0-63"}, {"hit": "event=1"})
    assert Machine(ZEN3, sysfs).encode("novel/hit/").config == 1
    sysfs.write(f"bus/event_source/devices/novel/{path}", text)
    Machine(ZEN3, sysfs).refuses("novel/hit/", "invalid-event", "no novel PMU")


@pytest.mark.parametrize("name, formats, terms, files, config, readers", [
    ("hisi_sccl1_l3c0", {"event": "config:0-7"}, "config=0x20", {"cpumask": 0}, 0x20, [0] * 8),
    ("hisi_sccl3_ddrc1", {}, "config=1", {"cpumask": 1, "associated_cpus": "1,3"}, 1, [-1, 1, -1, 1] + [-1] * 4),
    ("amd_iommu_0", {"csource": "config:0-7"}, "csource=0x05", {"cpumask": 0}, 5, [0] * 8),
    ("hv_24x7", {"domain": "config:0-3", "offset": "config:32-63"}, "domain=1,offset=8", {"cpumask": 0}, 8 << 32 | 1,
     [0] * 8),
    ("i915", {"i915_eventid": "config:0-20"}, "config=0x1000000000100002", {"cpumask": 0}, 1 << 60 | 0x100002, [0] * 8),
    ("amdgpu_0", {"event": "config:0-7"}, "event=7", {}, 7, [0] * 8),
    ("cpum_cf", {"event": "config:0-63"}, "event=0x0001", {}, 1, list(range(8))),
])
def test_any_pmu_that_counts_is_taken_as_wide(sysfs, name, formats, terms, files, config, readers):
    machine = Machine(ZEN3, sysfs.add(name, formats, {"read": terms}, **files))
    for found in machine.resolve([f"{name}/read/", "read:u"]):
        assert (found.event, found.type, found.config) == (f"{name}/read/", sysfs.types[name], config)
        assert (found.readers, found.mode, filters(found)) == (readers, "all", (False,) * 3)
        assert found.flags == MODELESS | WIDE | (0 if name == "cpum_cf" else PER_DOMAIN)


def test_boxes_that_are_numbered_by_address_are_one_unit(sysfs):
    for name in "smmuv3_pmcg_100020", "smmuv3_pmcg_ff88840":
        sysfs.add(name, {"event": "config:0-15"}, {"cycles": "event=0", "tlb_miss": "event=2"}, cpumask=0)
    machine = Machine(NEOVERSE_N1, sysfs.add("armv8_pmuv3_0", ARM_CORE, cpus="0-7"))
    for found in machine.resolve(["smmuv3_pmcg/tlb_miss/", "tlb_miss"]):
        assert (found.event, len(found.encodings)) == ("smmuv3_pmcg/tlb_miss/", 2)
    assert machine.encode("cycles").pmu == "armv8_pmuv3_0"


def test_each_memory_controller_of_amd_belongs_to_one_socket(sysfs, test_data):
    for box in range(4):
        sysfs.add(f"amd_umc_{box}", {"event": "config:0-7", "rdwrmask": "config:8-9"}, cpumask=box // 2)
    found = Machine(ZEN4, sysfs.add("cpu", AMD_CORE), test_data / "pmu-events").encode("umc_cas_cmd.rd")
    assert [box.readers for box in found.encodings] == [[0, -1] * 4] * 2 + [[-1, 1] * 4] * 2


def test_generic_events_are_left_to_the_kernel(sysfs):
    machine = Machine(SKYLAKE_X, sysfs.add("cpu", INTEL_CORE, {"cpu-cycles": "event=0x3c"}))
    branches, stores, cycles = machine.resolve(["branch-misses:k", "dTLB-store-misses", "cycles/cmask=1,inv/:uk"])
    assert (branches.type, branches.config, filters(branches)) == (HARDWARE, 5, (True, False, True))
    assert (stores.type, stores.config, filters(stores)) == (HW_CACHE, 0x10103, (False, True, True))
    assert (cycles.type, cycles.config, filters(cycles)) == (4, 0x180003C, (False, False, False))
    machine.refuses("node-loads/cmask=1/", "invalid-attribute", "only the kernel knows")
    machine.refuses("cycles/picnum=0/", "invalid-attribute", "msr back end")


def test_the_final_bits_are_judged(sysfs):
    machine = Machine(SKYLAKE_X, sysfs.add("cpu", INTEL_CORE))
    specs = ["r20003c", "cpu/event=0x3c,any/", "cpu/config=0x20003c/", "r20003c/any=0/"]
    assert [answer.flags for answer in machine.resolve(specs)] == [WIDE, WIDE, WIDE, 0]
    for spec in "r100000003c", "r8000000053003c", "cpu/event=0x3c,config2=1/":
        machine.refuses(spec, "attribute-out-of-range", "lie in no field")


def test_slots_and_its_shares_are_marked_whatever_their_name(sysfs, test_data):
    machine = Machine(ICELAKE_X, sysfs.add("cpu", INTEL_CORE, TOPDOWN), test_data / "pmu-events")
    for found in machine.resolve(["slots", "TOPDOWN.SLOTS", "r400", "cpu/event=0,umask=4/", "cpu/slots/"]):
        assert (found.config, found.flags) == (0x400, SLOTS)
    for found in machine.resolve([*METRICS, "r8000", "cpu/event=0,umask=0x83/"]):
        assert found.flags == NEEDS_SLOTS
    assert [found.flags for found in machine.resolve(["topdown.slots_p", "r8001", "ref-cycles"])] == [0, 0, 0]


def test_only_performance_cores_have_slots(sysfs):
    sysfs.add("cpu_core", INTEL_CORE, TOPDOWN, cpus="0-3")
    sysfs.add("cpu_atom", INTEL_CORE, {"topdown-retiring": "event=0xc2,umask=0x0"}, cpus="4-7")
    slots, retiring = Machine(ALDER_LAKE, sysfs).resolve(["slots", "topdown-retiring"])
    assert [(e.pmu, e.flags) for e in slots.encodings] == [("cpu_core", SLOTS)]
    assert [(e.pmu, e.flags) for e in retiring.encodings] == [("cpu_atom", 0), ("cpu_core", NEEDS_SLOTS)]


def test_northbridge_events_are_read_once_for_each_package(sysfs):
    machine = Machine(FAMILY_10H, sysfs.add("cpu", AMD_CORE))
    for found in machine.resolve(["L3_miss", "r40000f7e1"]):
        assert (found.config, found.flags, found.readers) == (0x40000F7E1, WIDE | PER_DOMAIN, BY_PACKAGE)
    assert machine.encode("DC_miss").readers == list(range(8))


def test_amd_l3_and_fabric(sysfs, test_data):
    sysfs.add("cpu", AMD_CORE).add("amd_l3", AMD_L3, cpumask="0-3").add("amd_df", AMD_DF, cpumask="0-1")
    machine = Machine(ZEN3, sysfs, test_data / "pmu-events")
    l3, fabric = machine.resolve(["l3_lookup_state.all_l3_req_typs:u", "dram_channel_data_controller_4"])
    assert (l3.type, l3.config, l3.readers) == (sysfs.types["amd_l3"], 0xFF04, BY_L3)
    assert (fabric.type, fabric.config, fabric.readers) == (sysfs.types["amd_df"], 0x100003807, BY_PACKAGE)
    for found in l3, fabric:
        assert (found.mode, found.flags, filters(found)) == ("all", MODELESS | WIDE | PER_DOMAIN, (False,) * 3)
    assert machine.encode("amd_df/event=0x3fff/").config == 0x1800000F000000FF


def test_a_shared_pmu_without_readers_is_left_out(sysfs):
    Machine(ZEN3, sysfs.add("amd_l3", AMD_L3)).refuses("amd_l3/event=4/", "not-supported", "no amd_l3 PMU")


def test_energy(sysfs):
    events = {"energy-pkg": "event=0x02", "energy-pkg.scale": ENERGY_SCALE, "energy-pkg.unit": "Joules"}
    sysfs.add("power", {"event": "config:0-7"}, events, cpumask="0-1")
    found = Machine(ZEN3, sysfs).encode("power/energy-pkg/")
    assert (found.type, found.config, found.readers) == (sysfs.types["power"], 2, BY_PACKAGE)
    assert (found.unit, found.scale, filters(found)) == ("Joules", 2**-32, (False,) * 3)
    assert found.flags & WIDE


def test_uncore_boxes(sysfs, test_data):
    events = {"cas_count_read": "event=0x04,umask=0x03", "cas_count_read.scale": 2**-14, "cas_count_read.unit": "MiB"}
    for box in 0, 1, 10:
        sysfs.add(f"uncore_imc_{box}", UNCORE, events | {"clockticks": "event=0"}, cpumask="0,1")
    sysfs.add("uncore_imc_free_running_0", UNCORE, {"clockticks": "event=0xff,umask=0x10"}, cpumask="0,1")
    machine = Machine(SKYLAKE_X, sysfs.add("cpu", INTEL_CORE), test_data / "pmu-events")
    boxes = [sysfs.types[f"uncore_imc_{box}"] for box in (0, 1, 10)]
    for spec in "UNC_M_CAS_COUNT.RD", "cas_count_read", "imc/cas_count_read/", "uncore_imc/event=4,umask=3/":
        found = machine.encode(spec)
        opened = [(box.type, box.config, box.readers) for box in found.encodings]
        assert opened == [(t, 0x304, BY_PACKAGE) for t in boxes]
    one = machine.encode("uncore_imc_1/cas_count_read/")
    assert (one.event, len(one.encodings), one.unit, one.scale) == ("uncore_imc_1/cas_count_read/", 1, "MiB", 2**-14)
    assert machine.encode("cas_count_read").event == "uncore_imc/cas_count_read/"
    machine.refuses("clockticks", "invalid-event", "choose", "uncore_imc/clockticks/")
    machine.refuses("unc_cha_clockticks", "not-supported", "no uncore_cha PMU")


def test_aliases_that_are_no_plain_count(sysfs):
    events = {"margin": "event=7", "margin.snapshot": 1, "link": "event=1,umask=?"}
    machine = Machine(SKYLAKE_X, sysfs.add("uncore_x", UNCORE, events, cpumask="0"))
    machine.refuses("margin", "not-supported", "gauge")
    machine.refuses("link", "invalid-attribute", "umask=N")
    assert machine.encode("link/umask=2/").config == 0x201


@pytest.mark.parametrize("tree", ["pmu-events", "perfmon"])
def test_hybrid(sysfs, test_data, tree):
    sysfs.add("cpu_core", INTEL_CORE, cpus="0-3").add("cpu_atom", INTEL_CORE, cpus="4-7")
    atom, core = sysfs.types["cpu_atom"], sysfs.types["cpu_core"]
    machine = Machine(ALDER_LAKE, sysfs, test_data / tree)
    specs = ["BACLEARS.ANY", "instructions", "cpu_atom/baclears.any/", "topdown.slots"]
    both, generic, chosen, only_one = machine.resolve(specs)
    assert [(e.type, e.config) for e in both.encodings] == [(atom, 0x1E6), (core, 0x160)]
    assert [e.readers for e in both.encodings] == [[-1] * 4 + [4, 5, 6, 7], [0, 1, 2, 3] + [-1] * 4]
    assert [(e.type, e.config) for e in generic.encodings] == [(HARDWARE, atom << 32 | 1), (HARDWARE, core << 32 | 1)]
    assert (chosen.event, len(chosen.encodings), chosen.config) == ("cpu_atom/baclears.any/", 1, 0x1E6)
    assert (only_one.event, len(only_one.encodings)) == ("cpu_core/topdown.slots/", 1)
    on_msr = Machine(ALDER_LAKE, tables=test_data / tree).encode("baclears.any").encodings
    assert [(e.pmu, e.config, e.pics) for e in on_msr] == [("cpu_core", 0x160, 0xF), ("cpu_atom", 0x1E6, 0x3F)]


def test_two_kinds_of_core_in_one_pmu_have_only_the_architectural_inputs(sysfs):
    sysfs.add("cpu_core", INTEL_V6_CORE, cpus="0-3").add("cpu_atom", INTEL_V6_CORE, cpus="4-7")
    specs = ["cpu_atom/cpcd.br_inst_retired.all_branches/", "cpu_atom/cpcd.topdown_be_bound.all_p/"]

    def known(model):
        return [not answer.refusal for answer in Machine(f"GenuineIntel-6-{model}-2", sysfs).resolve(specs)]

    assert (known("C6"), known("C5")) == ([True, True], [True, False])
    sysfs.add("cpu_lowpower", INTEL_CORE, cpus="7")
    assert known("C5") == [True, True]


def test_a_hybrid_model_with_performance_cores_alone(sysfs, test_data):
    machine = Machine(ALDER_LAKE, sysfs.add("cpu", INTEL_CORE), test_data / "pmu-events")
    assert [e.config for e in machine.encode("baclears.any").encodings] == [0x160]


def test_armv8(sysfs, test_data):
    listed = {"cpu_cycles": 0x11, "kernels_own": 0x4005, "l1d_cache_refill": 3, "inst_retired": 8}
    sysfs.add("armv8_pmuv3_0", ARM_CORE, {name: f"event={code:#06x}" for name, code in listed.items()}, cpus="0-7")
    machine = Machine(NEOVERSE_N1, sysfs, test_data / "pmu-events")
    specs = ["L1D_CACHE_REFILL", "kernels_own", "r8", "cpu/event=0x11/", "cycles/long/"]
    pmu = sysfs.types["armv8_pmuv3_0"]
    found = [(e.type, e.config, e.config1) for e in machine.resolve(specs)]
    assert found == [(pmu, 3, 0), (pmu, 0x4005, 0), (pmu, 8, 0), (pmu, 0x11, 0), (pmu, 0x11, 1)]
    machine.refuses("r10011", "attribute-out-of-range")


def test_a_common_event_that_an_arm_pmu_does_not_list_is_refused(sysfs, test_data):
    sysfs.add("armv8_cortex_a53", ARM_CORE, {"cpu_cycles": "event=0x0011"}, cpus="0-3")
    sysfs.add("armv8_cortex_a57", ARM_CORE, {"cpu_cycles": "event=0x0011", "l1d_cache": "event=0x0004"}, cpus="4-7")
    machine = Machine(CORTEX_A57, sysfs, test_data / "pmu-events")
    for spec in "r3", "cpu/event=0x4004/", "LLC_MISSES", "armv8_cortex_a57/event=3,long/", "r4":
        machine.refuses(spec, "not-supported", "does not implement", "would read 0")
    # Nothing tells of the events that a maker adds.
    assert [found.config for found in machine.resolve(["r11", "r40", "armv8_cortex_a57/r4/"])] == [0x11, 0x40, 4]


def test_top_down_codes_are_refused_where_the_kernel_lists_none(sysfs, test_data):
    machine = Machine(ICELAKE_X, sysfs.add("cpu", INTEL_CORE, {"cpu-cycles": "event=0x3c"}), test_data / "pmu-events")
    for spec in "topdown.slots", "r400", "r8000":
        machine.refuses(spec, "not-supported", "does not implement", "hypervisor")
    for spec in "slots", "topdown-retiring":
        machine.refuses(spec, "invalid-event", "hypervisor")


def test_each_arm_core_type_has_its_own_table(sysfs, test_data):
    sysfs.add("armv8_cortex_a57", ARM_CORE, cpus="0-3").add("armv9_neoverse_n2", ARM_CORE, cpus="4-7")
    for cpu in range(8):
        sysfs.write(f"devices/system/cpu/cpu{cpu}/regs/identification/midr_el1", CORTEX_A57 if cpu < 4 else NEOVERSE_N2)
    both, newer = Machine(CORTEX_A57, sysfs, test_data / "pmu-events").resolve(["l1d_cache", "sve_inst_spec"])
    assert [e.config for e in both.encodings] == [4, 4]
    assert [(e.pmu, e.config) for e in newer.encodings] == [("armv9_neoverse_n2", 0x8006)]


def test_generic_names_are_spelled_out_for_each_arm_core_type(sysfs):
    sysfs.add("armv8_cortex_a53", ARM_CORE, {"pc_write_retired": "event=0x000c"}, cpus="0-3")
    events = {"pc_write_retired": "event=0x000c", "br_retired": "event=0x0021"}
    sysfs.add("armv8_cortex_a76", ARM_CORE, events, cpus="4-7")
    little, big = sysfs.types["armv8_cortex_a53"], sysfs.types["armv8_cortex_a76"]
    branches, loads = Machine(CORTEX_A57, sysfs).resolve(["branches", "L1-dcache-loads"])
    assert [(e.type, e.config) for e in branches.encodings] == [(little, 0x0C), (big, 0x21)]
    assert [(e.type, e.config) for e in loads.encodings] == [(HW_CACHE, little << 32), (HW_CACHE, big << 32)]


def test_power(sysfs, test_data):
    machine = Machine(POWER9, sysfs.add("cpu", POWER_CORE), test_data / "pmu-events")
    found = machine.encode("PM_RUN_INST_CMPL")
    assert (found.type, found.config) == (4, 0x400FA)
    machine.refuses("r80000000000400fa", "attribute-out-of-range")
