"""Other tools' ways to write an event: perf's modifiers, raw select values, libpfm4's names and PAPI's presets."""

import ctypes
import glob
import os
import random
import re

import pytest
from machines import *

IN_GUESTS, IN_HOST = 1 << 6, 1 << 7
CONTROL_BITS = 0x530000
MODES = {0x10000: "user", 0x20000: "kernel", 0x30000: "all"}


@pytest.fixture
def on_perf(tmp_path):
    sysfs = Sysfs(tmp_path).add("cpu", INTEL_CORE, TOPDOWN).add("msr", {"event": "config:0-63"}, {"tsc": "event=0"})
    sysfs.add("uncore_cha_0", UNCORE | {"umask": "config:8-15,32-57"}, cpumask="0,1")
    return Machine(ICELAKE_X, sysfs)


def test_lines_of_a_vendor_tools_event_file(on_perf):
    expected = {
        "cpu/event=0x51,umask=0x01,period=100003,name='L1D.REPLACEMENT'/": 0x151,
        "cpu/event=0x0d,umask=0x01,cmask=0x01,edge=0x01,period=500009,name='RECOVERY_CYCLES:c1:e1'/": 0x104010D,
        "cpu/event=0x00,umask=0x81,period=10000003,name='PERF_METRICS.BAD_SPECULATION'/": 0x8100,
        "cpu/event=0x3c,name='cycles:k'/k": 0x3C,
        "cha/event=0x35,umask=0xC8177E01,name='UNC_CHA_TOR_INSERTS.IA_MISS_DRD_REMOTE'/": 0xC8177E00000135,
        "page-faults/name=faults,period=1/": 2,
    }
    assert on_perf.configs(expected) == expected
    assert Machine(ZEN4).encode("l3/event=0x4,umask=0xff,name='l3_lookup_state.all'/").pmu == "amd_l3"


@pytest.mark.parametrize(
    "spec, event, mode, sides",
    [
        ("cycles:D", "cycles", "user", 0),
        ("cycles:kSpppW", "cycles", "kernel", 0),
        ("cycles:P:k:u", "cycles", "all", 0),
        ("cycles:Gk", "cycles:G", "kernel", IN_GUESTS),
        ("cycles:H", "cycles:H", "user", IN_HOST),
        ("{cycles:G}:Hk", "cycles:GH", "kernel", IN_GUESTS | IN_HOST),
        ("cpu/event=0x3c/Gu", "cpu/event=0x3c/G", "user", IN_GUESTS),
        ("r3c:mg=1", "r3c:G", "user", IN_GUESTS),
        ("page-faults:Hk", "page-faults", "kernel", 0),
        ("msr/tsc/GH", "msr/tsc/", "all", 0),
    ],
)
def test_modifiers(on_perf, spec, event, mode, sides):
    for found in on_perf.encode(spec), on_perf.encode(event):
        assert (found.event, found.flags & (IN_GUESTS | IN_HOST)) == (event, sides)
    assert on_perf.encode(spec).mode == mode


def test_guests_are_counted_only_where_they_can_be_told_from_the_host(on_perf, tmp_path):
    for spec in "page-faults:G", "task-clock:uG", "msr/tsc/G", "msr/tsc/H", "cha/event=1/G":
        on_perf.refuses(spec, "not-supported", "cannot tell guests from their host")
    for spec in "cycles:G", "cycles:H":
        Machine(ZEN3).refuses(spec, "not-supported", "msr back end")
    Machine(POWER9, Sysfs(tmp_path / "power").add("cpu", POWER_CORE)).refuses("cycles:G", "not-supported", "guests")


@pytest.mark.parametrize(
    "spec, code, words",
    [
        ("cycles:h", "bad-spec", "modifier h"),
        ("cycles:uI", "bad-spec", "modifier I"),
        ("cycles:e", "bad-spec", "--passes"),
        ("cycles:b", "bad-spec", "modifier b"),
        ("cycles:z", "invalid-event", "':z' is not a mode"),
        ("sched:sched_switch", "not-supported", "tracepoints"),
        ("syscalls:sys_enter_*:u", "not-supported", "tracepoints"),
        ("mem:0x1000:rw", "not-supported", "breakpoints"),
        ("cycles:c", "invalid-attribute", "needs a number"),
        ("cycles:c=256", "attribute-out-of-range", "cmask"),
        ("cycles:c=1/cmask=2/", "invalid-attribute", "twice"),
        ("cycles:cpu=1", "invalid-attribute", "':cpu=1'"),
        ("cycles:excl=1", "not-supported", "--passes"),
        ("cycles:k=0", "req-invalid-flags", "no mode"),
        ("zen9::cycles", "invalid-event", "leave out 'zen9::'"),
    ],
)
def test_refusals(spec, code, words):
    Machine(SKYLAKE_X).refuses(spec, code, words)


@pytest.mark.parametrize(
    "spec, mode", [("r5300c0", "user"), ("r5300c0:k", "kernel"), ("r5200c0", "kernel"), ("r5200c0:u", "user")]
)
def test_raw_codes_lose_their_control_bits(on_perf, spec, mode):
    for machine in on_perf, Machine(ZEN3), Machine(P6):
        found = machine.encode(spec)
        assert (found.config, found.mode) == (0xC0, mode)


def test_control_bits_are_only_those_of_x86_cores(on_perf, tmp_path):
    assert on_perf.encode("cpu/config=0x73003c/").flags & WIDE
    on_perf.refuses("cha/config=0x400035/", "attribute-out-of-range", "0x400000")
    arm = Machine(NEOVERSE_N1, Sysfs(tmp_path / "arm").add("armv8_pmuv3_0", ARM_CORE, cpus="0-7"))
    arm.refuses("r530011", "attribute-out-of-range", "0x530000")


class Libpfm:
    """The real library, as its own programs call it."""

    class Encoding(ctypes.Structure):
        _fields_ = [(name, ctypes.c_void_p) for name in ("codes", "full_name", "size")]
        _fields_ += [("count", ctypes.c_int), ("index", ctypes.c_int)]

    class Event(ctypes.Structure):
        _fields_ = [(name, ctypes.c_char_p) for name in ("name", "description", "equivalent")]
        _fields_ += [("size", ctypes.c_size_t), ("code", ctypes.c_uint64)]
        _fields_ += [(name, ctypes.c_int) for name in ("pmu", "type", "index", "n_attributes", "reserved", "flags")]

    class Attribute(ctypes.Structure):
        _fields_ = [(name, ctypes.c_char_p) for name in ("name", "description", "equivalent")]
        _fields_ += [("size", ctypes.c_size_t), ("code", ctypes.c_uint64), ("type", ctypes.c_int)]
        _fields_ += [("rest", ctypes.c_int * 7)]

    def __init__(self):
        os.environ["LIBPFM_ENCODE_INACTIVE"] = "1"
        self.library = ctypes.CDLL("libpfm.so.4")
        assert self.library.pfm_initialize() == 0

    def encode(self, name):
        """The select value, the extra register and the full name; or None. The default mode is user mode."""
        codes, full_name = (ctypes.c_uint64 * 4)(), ctypes.c_char_p()
        found = self.Encoding(ctypes.addressof(codes), ctypes.addressof(full_name), ctypes.sizeof(self.Encoding), 4)
        if self.library.pfm_get_os_event_encoding(name.encode(), 8, 0, ctypes.byref(found)) != 0:
            return None
        return codes[0], codes[1], full_name.value.decode()

    def events(self, pmu, first):
        """Each event from `first` on, with its unit masks."""
        index = self.library.pfm_find_event(f"{pmu}::{first}".encode())
        assert index >= 0
        while index != -1:
            event = self.Event(size=ctypes.sizeof(self.Event))
            assert self.library.pfm_get_event_info(index, 0, ctypes.byref(event)) == 0
            attributes = [self.Attribute(size=ctypes.sizeof(self.Attribute)) for _ in range(event.n_attributes)]
            for i, attribute in enumerate(attributes):
                assert self.library.pfm_get_event_attr_info(index, i, 0, ctypes.byref(attribute)) == 0
            yield event.name.decode(), [attribute.name.decode() for attribute in attributes if attribute.type == 1]
            index = self.library.pfm_get_event_next(index)


@pytest.fixture(scope="module")
def libpfm():
    require_libpfm()
    return Libpfm()


SETTINGS = ["", ":c=1", ":c=2:i", ":c=0x3:e=1", ":e:c=1", ":i=y:c=010", ":u", ":k", ":u=1:k=1", ":k=1:u=0:c=1", ":e=1"]
KERNELS_ALIASES = {"cpu-cycles": "event=0x3c", "cache-misses": "event=0x2e,umask=0x41"}
SANDY_BRIDGE = "GenuineIntel-6-2A-7"


@pytest.mark.parametrize(
    "pmu, first, processor",
    [
        ("snb", "AGU_BYPASS_CANCEL", SANDY_BRIDGE),
        ("skx", "UNHALTED_CORE_CYCLES", SKYLAKE_X),
        ("amd64_fam19h_zen3", "RETIRED_SSE_AVX_FLOPS", ZEN3),
    ],
)
def test_libpfm_forms_against_libpfm(libpfm, tmp_path, pmu, first, processor):
    """Every unit mask with some setting, pairs of unit masks, and the full names that libpfm4 prints."""
    choose, specs = random.Random(1), []
    for event, umasks in libpfm.events(pmu, first):
        specs += [f"{event}{umask}{choose.choice(SETTINGS)}" for umask in ["", *(f":{umask}" for umask in umasks)]]
        specs += [f"{event}:{':'.join(choose.sample(umasks, 2))}"] if len(umasks) > 1 else []
    truths = {spec: libpfm.encode(f"{pmu}::{spec}") for spec in specs}
    truths |= {truth[2]: libpfm.encode(truth[2]) for truth in list(truths.values())[::10] if truth}
    formats = AMD_CORE if processor == ZEN3 else INTEL_CORE
    machine = Machine(processor, Sysfs(tmp_path).add("cpu", formats, KERNELS_ALIASES))
    wrong, n_alike = {}, 0
    for (spec, truth), answer in zip(truths.items(), machine.resolve(list(truths))):
        if not truth:
            # libpfm4 keeps fixed-counter events and some unit masks from settings that the hardware has.
            if not answer.refusal and not re.search("=|:[ie]$", spec):
                wrong[spec] = "libpfm4 refuses it"
        elif answer.refusal:
            if not re.search("PEBS|perf mem|latency_ge_N|without a filter|cmask=1 already", answer.text):
                wrong[spec] = answer.text
        elif answer.type == 4:
            n_alike += 1
            select, extra, _ = truth
            if (answer.config, answer.config1, answer.mode) != (select & ~CONTROL_BITS, extra, MODES[select & 0x30000]):
                wrong[spec] = f"{answer.config:#x} {answer.config1:#x} {answer.mode}, not {select:#x} {extra:#x}"
    print(f"{pmu}: {n_alike} of {len(truths)} names are encoded")
    assert wrong == {}
    assert n_alike > len(truths) / 2


def test_libpfm_forms(libpfm):
    skylake = Machine(SKYLAKE_X)
    expected = {
        "UOPS_ISSUED:ANY:c=1:i": 0x180010E,
        "skx::uops_issued.any:c=1": 0x100010E,
        "L2_RQSTS:0x24": 0x2424,
        "ix86arch::UNHALTED_CORE_CYCLES:t": 0x20003C,
        "perf::PERF_COUNT_SW_PAGE_FAULTS:u=1:k=0": 2,
        "perf::INSTRUCTIONS:period=3:pinned=1": 0xC0,
    }
    assert skylake.configs(expected) == expected
    both = skylake.encode("FP_ARITH:SCALAR_DOUBLE:SCALAR_SINGLE:c=2")
    assert skylake.encode(both.event).config == both.config == 0x20003C7
    skylake.refuses("L2_RQSTS:CODE_RD_HIT:RFO_HIT", "invalid-event", "which unit masks go together")
    skylake.refuses("L2_RQSTS:MIS", "invalid-event", "did you mean 'l2_rqsts.miss'")
    skylake.refuses("UOPS_ISSUED:STALL_CYCLES:c=2", "invalid-attribute", "cmask=1 already")
    skylake.refuses("UOPS_ISSUED:ANY:e", "invalid-attribute", "add :c=1")
    skylake.refuses("icx::UOPS_ISSUED:ANY", "invalid-event", "leave out 'icx::'")


def test_a_unit_mask_that_looks_like_a_modifier(libpfm):
    expected = {"L2_LINES_IN:S": 0x2F1, "L2_LINES_IN:I": 0x1F1, "L2_LINES_IN:e": 0x4F1, "L2_LINES_IN.ANY:S": 0x7F1}
    assert Machine(SANDY_BRIDGE).configs(expected) == expected


def test_libpfm_forms_of_table_names(test_data):
    expected = {"UOPS_ISSUED:ANY:c=1": 0x10001AE, "ocr:demand_data_rd:l3_miss": 0x12A}
    assert Machine(ALDER_LAKE, tables=test_data / "pmu-events").configs(expected) == expected


# libpfm4 has these only where it runs on such a processor.
ARCHITECTURAL = {"LLC_REFERENCES": "LONGEST_LAT_CACHE:0x4f", "LLC_MISSES": "LONGEST_LAT_CACHE:MISS"}


@pytest.mark.parametrize("pmu, processor", [("skx", SKYLAKE_X), ("icx", ICELAKE_X)])
def test_papi_presets_against_papis_own_file(libpfm, pmu, processor):
    paths = glob.glob("/usr/share/papi/**/papi_events.csv", recursive=True)
    if not paths:
        pytest.skip("PAPI is not installed")
    presets, pmus, in_heading = {}, set(), False
    for kind, *fields in (line.strip().split(",") for line in open(paths[0])):
        if kind == "CPU":
            pmus, in_heading = (pmus if in_heading else set()) | {fields[0]}, True
        elif kind == "PRESET":
            in_heading = False
            presets |= {fields[0]: fields[1:]} if pmu in pmus else {}
    differing, n_alike = set(), 0
    for (name, (kind, *events)), answer in zip(presets.items(), Machine(processor).resolve(list(presets))):
        if name.startswith("PAPI_VEC"):
            select = 0
            for event in events[1:]:
                select |= libpfm.encode(f"{pmu}::{event}")[0]
        elif kind == "NOT_DERIVED":
            select = libpfm.encode(f"{pmu}::{ARCHITECTURAL.get(events[0], events[0])}")[0]
        else:
            assert answer.refusal, name
            continue
        if answer.refusal or answer.config != select & ~CONTROL_BITS:
            differing.add(name[5:])
        else:
            n_alike += 1
    print(f"{pmu}: {n_alike} of {len(presets)} presets are alike")
    # docs/events.md says why.
    assert differing == {"BR_MSP"} | ({"STL_CCY", "FUL_CCY", "CA_SNP", "CA_ITV"} if pmu == "skx" else set())


PRESETS = """ref_cyc ld_ins sr_ins l1_dcm l1_icm l2_dca l2_dcr l1_stm l2_ica l2_ich l2_icm l2_ldm l2_stm l2_tcm l3_tcm
    l3_dcr l3_ldm prf_dm ca_shr ca_cln tlb_im br_cn br_tkn br_ntk res_stl mem_wcy stl_icy stl_ccy vec_dp vec_sp"""


@pytest.mark.parametrize(
    "processor, tables, pmu",
    [
        (SKYLAKE_X, "pmu-events", "cpu"),
        (ICELAKE_X, "pmu-events", "cpu"),
        (SAPPHIRE_RAPIDS, "pmu-events", "cpu"),
        (ALDER_LAKE, "pmu-events", "cpu_core"),
        (ALDER_LAKE, "pmu-events", "cpu_atom"),
        (PANTHER_LAKE, "perfmon", "cpu_core"),
        (PANTHER_LAKE, "perfmon", "cpu_atom"),
        (CLEARWATER_FOREST, "perfmon", "cpu"),
    ],
)
def test_papi_presets_have_the_vendors_codes_without_tables(test_data, processor, tables, pmu):
    specs = [f"{pmu}/PAPI_{preset}/" for preset in PRESETS.split()]
    truths = Machine(processor, tables=test_data / tables).resolve(specs)
    pairs = zip(specs, Machine(processor).resolve(specs), truths)
    counted = [(spec, bare, truth) for spec, bare, truth in pairs if not bare.refusal]
    assert len(counted) >= 6
    for spec, bare, truth in counted:
        assert bare.config == truth.config and not bare.pics & ~truth.pics, spec


def test_papi_presets_that_are_not_one_counter_everywhere():
    assert [encoding.config for encoding in Machine(ALDER_LAKE).encode("PAPI_BR_CN").encodings] == [0x11C4, 0x7EC4]
    Machine(ALDER_LAKE).refuses("PAPI_L1_DCM", "not-supported", "cpu_atom")
    Machine(SAPPHIRE_RAPIDS).refuses("PAPI_L1_TCM", "not-supported", "add PAPI_l1_dcm and PAPI_l1_icm")
    Machine(ZEN3).refuses("PAPI_L3_LDM", "invalid-event", "stands for no event")
