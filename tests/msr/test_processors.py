"""Each line of processors counts through the daemon, within the rules of its registers."""

import pytest
from msr_checks import STEADY, Counting, coverage, names, refusal_of, request, start
from register_model import FIRST_FIXED
from rig import CPUS, allow, pb

ENABLE = 1 << 22
USER = pb.MODE_USER


def selects(model, bank="core"):
    return sorted(pic.select for pic in model.running(model.cpus[0]) if pic.bank == bank)


@pytest.mark.parametrize("processor, identity, n_pics, width", [
    ("k8", "AuthenticAMD-15-5-1", {"cpu": 4}, 48),
    ("fam10h", "AuthenticAMD-16-2-3", {"cpu": 4}, 48),
    ("fam15h", "AuthenticAMD-21-2-0", {"cpu": 6, "amd_nb": 4}, 48),
    ("zen3", "AuthenticAMD-25-1-1", {"cpu": 6, "amd_l3": 6, "amd_df": 4}, 48),
    ("zen4", "AuthenticAMD-25-11-1", {"cpu": 6, "amd_l3": 6, "amd_df": 4}, 48),
    ("p5", "GenuineIntel-5-2-5", {"cpu": 2}, 40),
    ("p6", "GenuineIntel-6-8-3", {"cpu": 2}, 40),
    ("skylake", "GenuineIntel-6-55-4", {"cpu": 4}, 48),
    ("meteorlake", "GenuineIntel-6-AA-4", {"cpu_core": 8, "cpu_atom": 8}, 48),
    ("pantherlake", "GenuineIntel-6-CC-2", {"cpu_core": 10, "cpu_atom": 8}, 48),
    ("novalake", "GenuineIntel-18-1-0", {"cpu_core": 8, "cpu_atom": 8}, 48),
])
def test_the_daemon_describes_it(rig, processor, identity, n_pics, width):
    description = start(rig, processor, cpus=[0, 1])[1].connect().describe()
    programmed = [pmu for pmu in description.pmus if pmu.backend == "msr"]
    assert (description.backend, description.processor, description.cpus) == ("msr", identity, "0-1")
    assert {pmu.name: pmu.general_pics for pmu in programmed} == n_pics
    assert {pmu.width for pmu in programmed} == {width}


@pytest.mark.parametrize("processor, event, select", [
    ("k8", request("DC_miss", mode=USER), 0x10041),
    ("k8", request("DC_miss", mode=USER, edge=1), 0x50041),
    ("k8", request("DC_refill_from_L2", umask=0x1E), 0x31E42),
    ("k8", request("FR_retired_uops", mode=USER, cmask=2, inv=1), 0x28100C1),
    ("fam10h", request("L3_miss", umask=0xF7), 0x40003F7E1),
    ("fam10h", request("NB_ht_bus3_bandwidth", umask=0x3F), 0x100033FF9),
])
def test_opteron_events_by_name(rig, processor, event, select):
    model, daemon = start(rig, processor)
    mode = "user" if event.mode == USER else "all"
    Counting(daemon.connect(), [event]).check_exact([model.rate(select & ~0x30000, mode)])
    assert selects(model) == [select | ENABLE]


@pytest.mark.parametrize("processor, known", [("k8", False), ("k8-revD", True), ("k8-revE", True), ("fam10h", False)])
def test_an_event_of_another_revision_is_refused(rig, processor, known):
    model, daemon = start(rig, processor)
    if known:
        daemon.connect().bind("NB_sized_blocks", cpus=[0])
        assert [select & 0xFF for select in selects(model)] == [0xE5]
    else:
        refusal = refusal_of(daemon.connect(), "NB_sized_blocks", cpus=[0])
        assert refusal.code == pb.INVALID_EVENT and "NB_sized_blocks" in refusal.text


@pytest.mark.parametrize("processor", ["k8", "fam10h"])
def test_northbridge_events_are_counted_once_for_each_package(rig, processor):
    model, daemon = start(rig, processor, cpus=range(4), cpus_per_package=2)
    client = daemon.connect()
    Counting(client, "r7e0,cycles", cpus=[]).check_exact([2 * model.rate(0x7E0), 4 * model.rate(0x76)])
    # The model objects if these meet the first on the same PIC of another core.
    Counting(client, "r1e1", cpus=[1]).check_exact([model.rate(0x1E1)])
    Counting(client, names(range(0x1E2, 0x1E5)), cpus=[0, 1]).check_estimates(
        [model.rate(config) for config in range(0x1E2, 0x1E5)])


@pytest.mark.root
def test_a_northbridge_event_is_not_for_a_task(rig):
    client = start(rig, "fam10h", config=allow("own-tasks apportioned"))[1].connect(65534)
    assert "cpus" in refusal_of(client, "r7e0", process=client.peer.pid).text.lower()


def test_family_15h_places_events_where_they_can_count(rig):
    model, daemon = start(rig, "fam15h")
    client = daemon.connect()
    tight = [0xC0, 0x76, 0x2E, 0x8F, 0x01, 0x2D]  # PIC masks 3F, 07, 09, 01, 38, 08: 2E has no room beside 8F and 2D.
    assert refusal_of(client, "{%s}" % names(tight), cpus=[0]).code == pb.CONFLICTING_REQS
    fitting = [0xC0, 0x76, 0x2E, 0x7D, 0x01, 0x2D]
    counting = Counting(client, "{%s}" % names(fitting))
    counting.check_exact([model.rate(config) for config in fitting])
    counting.release()
    Counting(client, names(tight)).check_estimates([model.rate(config) for config in tight])
    Counting(client, [request(0xE0, "amd_nb", umask=1)]).check_exact([model.rate(0x1E0, bank="fabric")])


@pytest.mark.parametrize("processor", ["zen2", "zen4"])
def test_the_paired_event_takes_two_pics(rig, processor):
    model, daemon = start(rig, processor, watchdog=True)
    client = daemon.connect()
    counting = Counting(client, "rff03,r0103,cycles")
    counting.check_exact([model.rate(0xFF03), model.rate(0x0103), model.rate(0x76)])
    assert [pic.index for pic in model.running() if pic.select == 0xF004000FF] == [3, 5]
    crowd = [0x0203, *STEADY[:4]]
    Counting(client, names(crowd)).check_estimates([model.rate(config) for config in crowd])
    assert refusal_of(client, "{r0103,r0203,r0403}", cpus=[0]).code == pb.RESOURCE_UNAVAIL


@pytest.mark.parametrize("processor, fabric_config", [("zen2", 0x0800000100003807), ("zen3", 0x0800000100003807),
                                                      ("zen4", 0x1100003807)])
def test_l3_and_fabric_are_counted_once_for_each_domain(rig, processor, fabric_config):
    model, daemon = start(rig, processor, cpus=range(8), cpus_per_l3=2, cpus_per_package=4)
    client = daemon.connect()
    events = [request(0x04, "amd_l3", umask=0xFF), request(0x1107, "amd_df", umask=0x38)]
    l3, fabric = model.rate(0xFF04, bank="l3"), model.rate(fabric_config, bank="fabric")
    Counting(client, events, cpus=[]).check_exact([4 * l3, 2 * fabric])
    Counting(client, events, cpus=[1, 2, 3]).check_exact([2 * l3, fabric])
    crowd = [request(code, "amd_df") for code in range(0x10, 0x16)]
    Counting(client, crowd, cpus=[7]).check_estimates([model.rate(code, bank="fabric") for code in range(0x10, 0x16)])


# Each setting of likwid's, and the request that means the same.
LIKWID = {
    "RETIRED_INSTRUCTIONS:PMC0": request("instructions", mode=USER, picnum=0),
    "CPU_CLOCKS_UNHALTED:PMC1": request("cycles", mode=USER, picnum=1),
    "RETIRED_BRANCH_INSTR:PMC2": request("branches", mode=USER, picnum=2),
    "RETIRED_MISP_BRANCH_INSTR:PMC3": request("branch-misses", mode=USER, picnum=3),
    "RETIRED_UOPS:PMC4": request("ex_ret_ops", mode=USER, picnum=4),
    "LS_DISPATCH_LOADS:PMC5": request("ls_dispatch.ld_dispatch", mode=USER, picnum=5),
    "L1_DTLB_MISS_4K_L2_MISS:PMC0": request("ls_l1_d_tlb_miss.tlb_reload_4k_l2_miss", mode=USER, picnum=0),
    "RETIRED_SSE_AVX_FLOPS_ALL:PMC0": request(0x03, "cpu", mode=USER, umask=0x0F, picnum=0),
    "IC_TAG_MISS:PMC0": request("ic_tag_hit_miss.instruction_cache_miss", mode=USER, picnum=0),
    "RETIRED_FUSED_BRANCH_INSTR:PMC0": request("ex_ret_fused_instr", mode=USER, picnum=0),
    "RETIRED_INSTRUCTIONS:PMC0:KERNEL": request("instructions", picnum=0),
    "RETIRED_UOPS:PMC0:EDGEDETECT": request("ex_ret_ops", mode=USER, edge=1, cmask=1, picnum=0),  # likwid adds cmask=1
    "RETIRED_UOPS:PMC0:THRESHOLD=0x2:INVERT": request("ex_ret_ops", mode=USER, cmask=2, inv=1, picnum=0),
    "L3_CACHE_REQ:CPMC0": request(0x04, "amd_l3", umask=0xFF, picnum=0),
    "DRAM_CHANNEL_4:DFC0": request(0x107, "amd_df", umask=0x38, picnum=0),
}
ZEN2_ALL_SLICES, ZEN3_ALL_SLICES = 0xFF0F000000000000, 0x0300C00000000000


def test_zen3_registers_agree_with_likwid(rig, test_data):
    model, daemon = start(rig, flags={"event_tables": test_data / "pmu-events"})
    client = daemon.connect()
    lines = [line.split() for line in (test_data / "likwid-zen3-writes.txt").read_text().splitlines()]
    assert [setting for setting, *_ in lines] == list(LIKWID)
    for setting, *writes in lines:
        pairs = [[int(number, 16) for number in write.removeprefix("0:").split("=")] for write in writes]
        ((address, value),) = [pair for pair in pairs if pair[1] & ENABLE]
        if "CPMC" in setting:  # likwid keeps the filter of family 17h; cpcd writes that of 19h, as Linux does.
            value = value & ~ZEN2_ALL_SLICES | ZEN3_ALL_SLICES
        bound = client.bind([LIKWID[setting]], cpus=[0])
        assert hex(model.register(0, address)) == hex(value), setting
        client.release(bound)


@pytest.mark.parametrize("processor, first, second", [("p5", 0x16, 0x12), ("p5-mmx", 0x16, 0x12), ("p6", 0xC0, 0xC4)])
def test_either_pic_of_a_pentium_counts_on_as_the_other_comes_and_goes(rig, processor, first, second):
    model, daemon = start(rig, processor)
    client = daemon.connect()
    for pic in (0, 1):
        staying = Counting(client, [request("instructions", mode=USER, picnum=pic)])
        passing = Counting(client, "branches:k")
        passing.check_exact([model.rate(second, "kernel")])
        passing.release()
        staying.check_exact([model.rate(first, "user")])
        staying.release()
        assert model.running() == []
    codes = range(0x20, 0x25)
    Counting(client, names(codes)).check_estimates([model.rate(code) for code in codes])


@pytest.mark.parametrize("processor, config", [("p5", 0x16), ("p6", 0xC0)])
@pytest.mark.parametrize("watchdog", [0, 1])
def test_a_pentium_counts_beside_a_foreign_pic(rig, processor, config, watchdog):
    model, daemon = start(rig, processor, watchdog=watchdog)
    counting = Counting(daemon.connect(), "instructions")
    counting.check_exact([model.rate(config)])
    counting.release()
    assert [pic.index for pic in model.pics() if pic.counting] == [watchdog]


def test_p6_events_that_have_one_pic(rig):
    model, daemon = start(rig, "p6")
    client = daemon.connect()
    Counting(client, "{mul,flops}").check_exact([model.rate(0x12), model.rate(0xC1)])
    assert refusal_of(client, "{mul,div}", cpus=[0]).code == pb.CONFLICTING_REQS


def test_fixed_pics_leave_the_general_ones_free(rig):
    model, daemon = start(rig, "skylake")
    counting = Counting(daemon.connect(), "{instructions:u,cycles:k,ref-cycles,%s}" % names(STEADY[:4]))
    counting.check_exact([model.rate(0xC0, "user"), model.rate(0x3C, "kernel"), model.rate(0x300),
                          *(model.rate(config) for config in STEADY[:4])])
    assert model.register(0, 0x38D) == 0x312


def offcore(response, group=0):
    return request(0xB7, "cpu", group=group, umask=1, offcore_rsp=response)


def test_extra_registers_are_shared_resources(rig):
    model, daemon = start(rig, "skylake")
    client = daemon.connect()
    responses = [0x10001, 0x3FBC000002, 0x10004]
    rates = [model.rate(0x1B7, extra=response) for response in responses]
    two = Counting(client, [offcore(responses[0]), offcore(responses[1]), request(0xC6, "cpu", umask=1, frontend=0x11)])
    two.check_exact([*rates[:2], model.rate(0x1C6, extra=0x11)])
    # The same value needs no third register; another value must take turns although a PIC is free.
    same = offcore(responses[0])
    same.mode = USER
    sharing = Counting(client, [same])
    sharing.check_exact([model.rate(0x1B7, "user", extra=responses[0])])
    sharing.release()
    two.release()
    three = Counting(client, [offcore(response) for response in responses])
    three.check_estimates(rates)
    assert sum(map(coverage, three.readings)) <= 2.01
    assert refusal_of(client, [offcore(each, group=1) for each in responses], cpus=[0]).code == pb.CONFLICTING_REQS
    assert refusal_of(client, [offcore(1 << 14)], cpus=[0]).code == pb.ATTRIBUTE_OUT_OF_RANGE
    assert "PEBS" in refusal_of(client, "r1cd", cpus=[0]).text


@pytest.mark.parametrize("processor", ["alderlake", "meteorlake", "pantherlake", "novalake"])
def test_a_hybrid_counts_on_both_core_types(rig, processor):
    model, daemon = start(rig, processor, cpus=range(4), efficient_cpus=[1, 3])
    client = daemon.connect()
    both = Counting(client, "instructions,branches", cpus=[])
    both.check_exact([sum(model.rate(config, cpu=cpu) for cpu in model.cpus) for config in (0xC0, 0xC4)])
    both.release()
    atoms = Counting(client, [request(0xC4, "cpu_atom")], cpus=[])
    atoms.check_exact([2 * model.rate(0xC4, cpu=1)])
    atoms.release()
    eight = Counting(client, "{%s}" % names(STEADY[:8]), cpus=[0])
    eight.check_exact([model.rate(config, cpu=0) for config in STEADY[:8]])
    eight.release()
    Counting(client, names(STEADY), cpus=[]).check_estimates(
        [sum(model.rate(config, cpu=cpu) for cpu in model.cpus) for config in STEADY])


def test_one_name_has_an_encoding_for_each_core_type(rig, test_data):
    model, daemon = start(rig, "alderlake", cpus=[0, 1], flags={"event_tables": test_data / "perfmon"})
    counting = Counting(daemon.connect(), "BACLEARS.ANY", cpus=[])
    counting.check_exact([model.rate(0x160, cpu=0) + model.rate(0x1E6, cpu=1)])
    general = [(pic.cpu, pic.select & 0xFF) for pic in model.running() if pic.index < FIRST_FIXED]
    assert general == [(0, 0x60), (1, 0xE6)]


def test_slots_is_counted_and_its_shares_are_refused(rig):
    model, daemon = start(rig, "alderlake", cpus=[0, 1])
    client = daemon.connect()
    Counting(client, "slots:u").check_exact([model.rate(0x400, "user", cpu=0)])
    assert model.register(0, 0x38D) == 0x2000
    for spec in "topdown-retiring", "cpu_core/topdown-mem-bound/", [request(0, "cpu_core", umask=0x81)]:
        refusal = refusal_of(client, spec, cpus=[0])
        assert refusal.code == pb.NOT_SUPPORTED and "metrics register" in refusal.text and "perf" in refusal.text
    Counting(client, [request("topdown-fe-bound", "cpu_atom")], cpus=[1]).check_exact([model.rate(0x71, cpu=1)])


def test_panther_lake_by_the_names_in_its_table(rig, test_data):
    model, daemon = start(rig, "pantherlake", cpus=[0, 1], flags={"event_tables": test_data / "perfmon"})
    client = daemon.connect()
    events = ["itlb_misses.stlb_hit", "frontend_retired.dsb_miss", "ocr.demand_data_rd.any_response"]
    rates = [model.rate(1 << 40 | 0x2011), model.rate(0x3C6, extra=0x11), model.rate(0x12A, extra=0x10001)]
    together = [request(event, "cpu_core", group=1) for event in events]
    together += [request(code, "cpu_core", group=1) for code in STEADY[:7]]
    Counting(client, together).check_exact(rates + [model.rate(code) for code in STEADY[:7]])
    # The three shares have fixed PICs on an E-core, and leave all eight general ones free.
    shares = {"topdown_bad_speculation.all": 0x73, "topdown_fe_bound.all": 0x19C, "topdown_retiring.all": 0x2C2}
    together = [request(event, "cpu_atom", group=1) for event in [*shares, *STEADY[:8]]]
    Counting(client, together, cpus=[1]).check_exact([model.rate(c, cpu=1) for c in [*shares.values(), *STEADY[:8]]])
    assert model.register(1, 0x38D) == 0x3330000


def test_off_module_registers(rig):
    def offmodule(pmu, code, response, umask=1):
        return request(code, pmu, group=1, umask=umask, offmodule_rsp=response)

    model, daemon = start(rig, "novalake", cpus=[0, 1])
    client = daemon.connect()
    codes, responses = [0x2A, 0xD6, 0x4F, 0xD6, 0x2A], [0xFF03F000000000 | kind for kind in range(1, 6)]
    five = [offmodule("cpu_core", code, response) for code, response in zip(codes, responses)]
    Counting(client, five[:4]).check_exact([model.rate(0x12A, extra=response) for response in responses[:4]])
    # Each keeps its code, whichever register its unit mask chooses.
    values = {1 << index: model.register(0, 0x3E0 + index) for index in range(4)}
    running = {(select & 0xFF, values[select >> 8 & 0xFF]) for select in selects(model)}
    assert running == set(zip(codes, responses[:4]))
    assert refusal_of(client, five, cpus=[0]).code == pb.CONFLICTING_REQS
    assert refusal_of(client, [offmodule("cpu_core", 0x2A, 1 << 16)], cpus=[0]).code == pb.ATTRIBUTE_OUT_OF_RANGE

    two = [offmodule("cpu_atom", 0xB7, responses[0], umask=8), offmodule("cpu_atom", 0xB7, responses[1])]
    Counting(client, two, cpus=[1]).check_exact([model.rate(0x1B7, extra=value, cpu=1) for value in responses[:2]])
    assert [pic.index for pic in model.running(1)] == [0, 3]


@pytest.mark.root
def test_a_task_counts_both_threads_of_its_core_with_the_grants(rig):
    daemon = start(rig, "skylake", cpus=CPUS)[1]
    for grants, missing in [("apportioned", "'cpus'"), ("cpus", "'apportioned'")]:
        daemon.reload(allow(f"own-tasks {grants}"))
        assert missing in daemon.cpcctl("stat", "-e", "cycles/any/", "--", "true").stderr
    daemon.reload(allow("own-tasks apportioned cpus"))
    (row,) = daemon.stat("-e", "cycles/any/", "--", *rig.command("spin 100"))
    assert row["count"] > 0
