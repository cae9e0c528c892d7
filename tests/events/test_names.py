"""The names that need no installed table: software, generic, raw, built-in, aliases and libpfm4's."""

import pytest
from machines import *


@pytest.mark.parametrize(
    "spec, event, config, mode, unit",
    [
        ("Faults", "page-faults", 2, "user", ""),
        ("page-faults:k", "page-faults", 2, "kernel", ""),
        ("cs:u", "context-switches", 3, "all", ""),
        ("migrations", "cpu-migrations", 4, "all", ""),
        ("task-clock", "task-clock", 1, "all", "ns"),
        ("cpu-clock:k", "cpu-clock", 0, "all", "ns"),
        ("software/config=3/u", "software/config=3/", 3, "all", ""),
    ],
)
def test_software_events(spec, event, config, mode, unit):
    found = Machine(ZEN3).encode(spec)
    assert (found.type, found.event, found.config, found.mode, found.unit) == (1, event, config, mode, unit)
    assert found.scale == 1 and bool(found.flags & MODELESS) == (mode == "all")


def test_generic_and_raw_codes():
    expected = {
        "CYCLES": 0x76,
        "branch-instructions": 0xC2,
        "r1c2": 0x1C2,
        "cpu/r0x1c2/": 0x1C2,
        "0x18e/umask=0x18/": 0x10000188E,
        "cpu/event=0xc1,cmask=2,inv/": 0x28000C1,
        "cpu/event=0xc1,cmask=0x10/": 0x100000C1,
        "cpu/event=0xc1,umask/": 0x1C1,
        "cycles/cmask=2,edge/": 0x2040076,
        "cpu/Instructions,INV=1,cmask=1/": 0x18000C0,
        "L1-dcache-loads": 0x40,
    }
    assert Machine(ZEN3).configs(expected) == expected


@pytest.mark.parametrize(
    "processor, spec, code, words",
    [
        (ZEN3, "instrcutions", "invalid-event", "did you mean 'instructions'"),
        (ZEN3, "page_faults", "invalid-event", "did you mean 'page-faults'"),
        (ZEN3, "zzzzzzzz", "invalid-event", "no event 'zzzzzzzz'"),
        (ZEN3, "r76junk", "invalid-event", "'r76junk' is neither an event nor a raw code"),
        (ZEN3, "0x76junk", "invalid-event", "'0x76junk' is neither"),
        (ZEN3, "r10000000000000076", "invalid-event", "16 hexadecimal digits"),
        (ZEN3, "cpu/event=0x76junk/", "bad-spec", "0x76junk"),
        (ZEN3, "cpu/event=-1/", "bad-spec", "-1"),
        (ZEN3, "cpu//", "invalid-event", "names no event"),
        (ZEN3, "cpu/event=0x1000/", "attribute-out-of-range", "event=0x1000"),
        (ZEN3, "r7300c0", "attribute-out-of-range", "0x200000"),
        (ZEN3, "r100000000c0", "attribute-out-of-range", "0x10000000000"),
        (ZEN3, "cpu/event=0xc0,int/", "invalid-event", "'int'"),
        (ZEN3, "cycles/int/", "invalid-attribute", "'int'"),
        (ZEN3, "cycles/cmask=1,CMASK=2/", "invalid-attribute", "twice"),
        (ZEN3, "page-faults/cmask=1/", "invalid-attribute", "'cmask'"),
        (ZEN3, "software/config=10/", "invalid-event", "software event"),
        (ZEN3, "amd_l3/cycles/", "invalid-event", "not of amd_l3"),
        (ZEN3, "node-stores", "not-supported", "'node-stores'"),
        (ZEN3, "cycles/picnum=6/", "invalid-picnum", "no PIC 6"),
        (ZEN3, "cycles/picnum=64/", "invalid-picnum", "no PIC 64"),
        (ZEN3, "r0f03/picnum=1/", "pic-not-capable", "0,2,4"),
        (ZEN3, "PAPI_l3_dcr", "invalid-event", "stands for no event"),
        (ZEN3, "ic-misses", "invalid-event", "stands for no event"),
        (ZEN1, "interrupts", "invalid-event", "stands for no event"),
        (K8, "0x1F9", "attribute-out-of-range", "event=0x1f9"),
        (K8, "0x10076", "attribute-out-of-range", "event=0x10076"),
        (K8, "DC_miss/umask=1/", "attribute-out-of-range", "'DC_miss'"),
        (K8, "DC_miss/cmask=256/", "attribute-out-of-range", "cmask"),
        (K8, "DC_miss/any=1/", "invalid-attribute", "'any'"),
        (K8, "DC_refill_from_L2/umask=0/", "attribute-out-of-range", "counts nothing"),
        (K8, "NB_sized_blocks", "invalid-event", "another revision (K8 revision D"),
        (K8, "PAPI_l1_dcm/edge/", "attribute-out-of-range", "'PAPI_l1_dcm'"),
        (FAMILY_10H, "NB_sized_blocks", "invalid-event", "another revision"),
        (FAMILY_10H, "L3_miss/umask=0x8/", "attribute-out-of-range", "reserved bit of 'L3_miss'"),
        (FAMILY_10H, "PAPI_fp_ins", "invalid-event", "stands for no event"),
        (P6, "mmx_instr_exec", "invalid-event", "Pentium II"),
        (P6, "mul/picnum=0/", "pic-not-capable", "use 1"),
        (P5, "cpu/event=0x40/", "attribute-out-of-range", "0x3f"),
    ],
)
def test_refusals(processor, spec, code, words):
    Machine(processor).refuses(spec, code, words)


def test_picnum_narrows_the_pics():
    general, fixed = Machine(SKYLAKE_X).resolve(["cycles/picnum=2/", "cycles/picnum=33/"])
    assert (general.pics, general.event) == (1 << 2, "cycles/picnum=2/")
    assert fixed.pics == 1 << FIXED + 1


@pytest.mark.parametrize("processor, cycles", [("GenuineIntel-6-FE-0", 0x3C), ("AuthenticAMD-31-0-0", 0x76)])
def test_an_unknown_processor_has_generic_raw_and_software_events(processor, cycles):
    expected = {"cycles": cycles, "unhalted-cycles": cycles, "PAPI_tot_ins": 0xC0, "r1c2": 0x1C2, "page-faults": 2}
    assert Machine(processor).configs(expected) == expected


def test_k8_and_10h_vectors():
    k8 = {"DC_miss/edge/": 0x40041, "cpu/DC_refill_from_L2,umask=0x1e/": 0x1E42}
    k8 |= {"FR_retired_uops/cmask=2,inv/": 0x28000C1}
    assert Machine(K8).configs(k8) == k8
    later = {"L3_miss/umask=0xF7/": 0x40000F7E1, "NB_ht_bus3_bandwidth/umask=0x3F/": 0x100003FF9}
    assert Machine(FAMILY_10H).configs(later) == later
    assert Machine(FAMILY_10H).encode("l3_miss").flags == WIDE | PER_DOMAIN


@pytest.mark.parametrize("model, processor", [("k8", K8), ("k8-revD", K8_D), ("k8-revE", K8_E), ("fam10h", FAMILY_10H)])
def test_every_amd_event_and_unit_mask_bit(test_data, model, processor):
    rows = read_tsv(test_data / "amd-k8-10h-events.tsv")
    expected = {row["name"]: "invalid-event" for row in rows}
    for row in (row for row in rows if row["model"] == model):
        code, valid = int(row["code"], 16), int(row["valid_umask"], 16)
        select = code & 0xFF | code >> 8 << 32
        expected[row["name"]] = select | valid << 8
        for bit in (1 << n for n in range(8)):
            expected[f"{row['name']}/umask={bit}/"] = select | bit << 8 if valid & bit else "attribute-out-of-range"
    answers = Machine(processor).resolve(list(expected))
    assert {spec: answer.refusal or answer.config for spec, answer in zip(expected, answers)} == expected


@pytest.mark.parametrize("family, mmx, processor", [("p5", 0, P5), ("p5", 1, P5_MMX), ("p6", 0, P6), ("p6", 1, P6_MMX)])
def test_every_pentium_event(test_data, family, mmx, processor):
    rows = [row for row in read_tsv(test_data / "p5-p6-events.tsv") if row["family"] == family]
    for row, answer in zip(rows, Machine(processor).resolve([row["name"] for row in rows])):
        if int(row["needs_mmx"]) > mmx:
            assert "another revision" in answer.text, row
        else:
            assert (answer.config & 0xFF, answer.pics) == (int(row["code"], 16), pic_mask(row["counters"])), row


def with_hyphens(aliases):
    return aliases | {name.replace("_", "-"): config for name, config in aliases.items()}


def freebsd_aliases(cycles, instructions, branches, mispredicts, llc_references, llc_misses):
    starred = {
        "UNHALTED_CORE_CYCLES": cycles,
        "BRANCH_INSTRUCTION_RETIRED": branches,
        "BRANCH_MISSES_RETIRED": mispredicts,
        "LLC_REFERENCE": llc_references,
        "LLC_MISSES": llc_misses,
    }
    plain = {"unhalted-cycles": cycles, "instructions": instructions, "branches": branches}
    return with_hyphens(starred) | plain | {"branch-mispredicts": mispredicts}


ALL_OF_THE_L3 = 0x0300C00000000000
INTERRUPTS = {"interrupts": 0x2C}
ZEN_ALIASES = {
    ZEN3: freebsd_aliases(0x76, 0xC0, 0xC2, 0xC3, ALL_OF_THE_L3 | 0x8001, ALL_OF_THE_L3 | 0x0106) | INTERRUPTS,
    ZEN4: freebsd_aliases(0x76, 0xC0, 0xC2, 0xC3, ALL_OF_THE_L3 | 0xFF04, ALL_OF_THE_L3 | 0x0104) | INTERRUPTS,
}
INTEL_ALIASES = freebsd_aliases(0x3C, 0xC0, 0xC4, 0xC5, 0x4F2E, 0x412E)


@pytest.mark.parametrize("processor, expected", [*ZEN_ALIASES.items(), (SKYLAKE_X, INTEL_ALIASES)])
def test_aliases_end_in_a_code(processor, expected):
    assert Machine(processor).configs(expected) == expected


def test_aliases_through_tables(test_data):
    tables = test_data / "pmu-events"
    for processor, expected in ZEN_ALIASES.items():
        assert Machine(processor, tables=tables).configs(expected) == expected
    intel = INTEL_ALIASES | with_hyphens({"LLC_MISS_RHITM": 0x4D3})
    intel |= {"interrupts": 0x1CB, "RESOURCE_STALL": 0x1A2, "RESOURCE_STALLS_ANY": 0x1A2, "ic-misses": 0x1C6}
    assert Machine(SKYLAKE_X, tables=tables).configs(intel) == intel
    assert Machine(SKYLAKE_X, tables=tables).encode("ic-misses").config1 == 0x12
    assert Machine(ZEN3, tables=tables).encode("LLC_MISSES").pmu == "amd_l3"


def test_top_down_names_on_msr():
    for processor in ICELAKE_X, SAPPHIRE_RAPIDS, ALDER_LAKE, PANTHER_LAKE, NOVA_LAKE:
        slots = Machine(processor).encode("SLOTS")
        assert (slots.config, slots.pics, slots.flags, len(slots.encodings)) == (0x400, 8 << FIXED, SLOTS, 1)
        for spec in *METRICS, "r8000":
            Machine(processor).refuses(spec, "not-supported", "metrics register", "perf back end")
    assert Machine(CLEARWATER_FOREST).configs(METRICS) == dict(zip(METRICS, [0x2C2, 0x73, 0x19C, 0x2A4]))
    for spec in "slots", "topdown-retiring", "topdown-total-slots":
        Machine(SKYLAKE_X).refuses(spec, "invalid-event", "before Ice Lake", "perf back end")
    Machine(ZEN3).refuses("slots", "invalid-event", "Intel")


def test_arm_aliases_end_in_a_code(tmp_path):
    machine = Machine(NEOVERSE_N1, Sysfs(tmp_path).add("armv8_pmuv3_0", ARM_CORE, cpus="0-7"))
    expected = freebsd_aliases(0x11, None, 0x21, 0x22, 0x36, 0x37) | {"interrupts": 0x86}
    # These two are the kernel's generic events.
    expected |= {"instructions": 1, "branches": 4}
    assert machine.configs(expected) == expected


K8_AND_10H_PAPI = """tot_cyc=76 tot_ins=c0 br_ins=c2 br_msp=c3 br_tkn=c4 hw_int=cf res_stl=d1 fp_ops=300 fml_ins=200
    fad_ins=100 l1_dca=40 l1_dcm=41 l1_ldm=e42 l2_dcr=e42 l1_stm=1042 l2_dcw=1042 l1_icm=81 l2_icm=83 l2_stm=1043
    fpu_idl=1 stl_icy=d0 l1_ica=80 l1_icr=80 l2_ich=82 l2_dch=1e42 l2_dcm=1e43 l2_ldm=e43 """
ZEN_PAPI = "tot_cyc=76 tot_ins=c0 br_ins=c2 br_cn=d1 tlb_dm=ff45 "
PAPI = {
    K8: K8_AND_10H_PAPI + "fp_ins=dcb vec_ins=4cb tlb_im=85 tlb_dm=46",
    FAMILY_10H: K8_AND_10H_PAPI
    + """tlb_im=385 tlb_dm=746 l3_dcr=40000f1e0 l3_icr=40000f2e0 l3_tcr=40000f7e0 l3_ldm=40000f3e1 l3_stm=40000f4e1
    l3_tcm=40000f7e1""",
    P6: """tot_cyc=79 tot_ins=c0 br_ins=c4 br_cn=c4 br_msp=ca br_tkn=c9 hw_int=c8 res_stl=a2 fp_ops=c1 fml_ins=12
    fdv_ins=13 fp_ins=c1 l1_dca=43 l1_dcm=45 l1_ldm=f29 l2_dcr=f29 l1_stm=f2a l2_dcw=f2a l2_tcw=f2a l1_icm=f28
    ca_shr=f28 l2_icm=68 l2_stm=25 tlb_im=85 tot_iis=d0 btac_m=e2 ca_cln=66 ca_itv=69
    l1_tcm=f2e l2_tca=f2e l2_tcm=24""",
    SKYLAKE_X: "tot_cyc=3c tot_ins=c0 br_ins=c4",
    ZEN1: ZEN_PAPI + "tlb_im=85 fpu_idl=1",
    ZEN3: ZEN_PAPI + "tlb_im=ff85",
    ZEN5: ZEN_PAPI + "br_msp=c3 br_ucn=1000000c9 hw_int=2c tlb_sd=ff78",
}


@pytest.mark.parametrize("processor", PAPI)
def test_papi_names(processor):
    pairs = (pair.split("=") for pair in PAPI[processor].split())
    expected = {f"PAPI_{suffix}": int(config, 16) for suffix, config in pairs}
    assert Machine(processor).configs(expected) == expected


def test_libpfm_names_events_without_tables():
    require_libpfm()
    specs = ["L2_RQSTS.MISS", "frontend_retired.l1i_miss", "uops_issued.any.u"]
    miss, frontend, modified = Machine(SKYLAKE_X).resolve(specs)
    assert (miss.event, miss.config, miss.pics) == ("l2_rqsts.miss", 0x3F24, 0xF)
    assert (frontend.config, frontend.config1) == (0x1C6, 0x12)
    assert modified.refusal == "invalid-event", "libpfm4's own modifiers would be lost"
    assert Machine(ZEN3).encode("retired_instructions").config == 0xC0
    Machine(SKYLAKE_X).refuses("mem_trans_retired.load_latency", "not-supported", "PEBS")
    Machine("GenuineIntel-6-FE-0").refuses("retired_instructions", "invalid-event")
