"""One microsecond of one program, as each vendor's events would tell it. Every processor must give the same metrics."""

CYCLES, INSTRUCTIONS = 3200, 4000

EXPECTED = {
    "retiring": 40, "bad-speculation": 10, "frontend-bound": 20, "backend-bound": 30,
    "light-operations": 30, "heavy-operations": 10, "branch-mispredicts": 7.5, "machine-clears": 2.5,
    "fetch-latency": 15, "fetch-bandwidth": 5, "memory-bound": 22.5, "core-bound": 7.5,
    "branch-pki": 200, "branch-mpki": 6, "branch-mispredict-rate": 3,
    "l1d-mpki": 50, "l2-mpki": 20, "llc-mpki": 8, "l1i-mpki": 12, "dtlb-mpki": 14, "itlb-mpki": 4,
    "gflops": 8, "flops-per-cycle": 2.5, "memory-read-bandwidth": 7.68, "load-pki": 300, "store-pki": 100,
}
# Where the other thread's slots are told apart, they come off the back end's.
EXPECTED_ON_ZEN = EXPECTED | {"smt-contention": 10, "backend-bound": 20, "memory-bound": 15, "core-bound": 5}

COMMON = {"cycles": CYCLES, "instructions": INSTRUCTIONS}
INTEL = COMMON | {
    "cpu_clk_unhalted.thread": CYCLES, "cpu_clk_unhalted.core": CYCLES, "inst_retired.any": INSTRUCTIONS,
    "br_inst_retired.all_branches": 800, "br_misp_retired.all_branches": 24, "machine_clears.count": 8,
    "dtlb_load_misses.walk_completed": 48, "dtlb_store_misses.walk_completed": 8, "itlb_misses.walk_completed": 16,
    "longest_lat_cache.miss": 120,
}


def p_core(width, dropped=0.0, cleared=0.0, widest=512):
    """The counters book `dropped` of the slots to the front end and miss `cleared` of the back end's, by mistake."""
    slots = width * CYCLES
    shares = {"retiring": .4, "bad_speculation": .1 - dropped + cleared, "frontend_bound": .2 + dropped,
              "backend_bound": .3 - cleared, "heavy_operations": .1, "branch_mispredicts": .075,
              "fetch_latency": .15 + dropped, "memory_bound": .225}
    vectors = {"8_flops": 200, "512b_packed_single": 200} if widest == 512 else {"256b_packed_single": 600}
    return INTEL | {f"perf_metrics.{name}": share * slots for name, share in shares.items()} | {
        f"fp_arith_inst_retired.{name}": count
        for name, count in ({"scalar": 800, "128b_packed_double": 400, "4_flops": 400} | vectors).items()
    } | {
        "topdown.slots": slots, "topdown.slots_p": slots, "uops_retired.slots": .4 * slots,
        "uops_retired.heavy": .1 * slots, "topdown.backend_bound_slots": (.3 - cleared) * slots,
        "topdown.br_mispredict_slots": .075 * slots, "topdown.memory_bound_slots": .225 * slots,
        "idq_uops_not_delivered.core": (.2 + dropped) * slots, "idq_bubbles.core": .2 * slots,
        "idq_uops_not_delivered.cycles_0_uops_deliv.core": (.15 + dropped) * CYCLES,
        "idq_bubbles.fetch_latency": .15 * CYCLES,
        "int_misc.uop_dropping": dropped * slots, "int_misc.clears_count": cleared * CYCLES,
        "cycle_activity.stalls_mem_any": 800, "exe_activity.bound_on_stores": 160, "cycle_activity.stalls_total": 880,
        "exe_activity.1_ports_util": 144, "exe_activity.2_ports_util": 240,
        "mem_load_retired.l1_miss": 200, "mem_load_retired.l2_miss": 80, "mem_load_retired.l3_miss": 32,
        "l2_rqsts.all_code_rd": 48, "mem_inst_retired.all_loads": 1200, "mem_inst_retired.all_stores": 400,
    }


def skylake(widest=512):
    """Alone on its core."""
    return p_core(4, widest=widest) | {
        "uops_retired.retire_slots": 5120, "uops_retired.macro_fused": 160, "uops_issued.any": 5760,
        "int_misc.recovery_cycles": 160, "int_misc.recovery_cycles_any": 320,
        "cpu_clk_unhalted.one_thread_active": 96, "cpu_clk_unhalted.ref_xclk": 96,
    }


# With the other thread busy for half of the time, it takes a third more cycles to get as many slots.
SKYLAKE_SHARED = skylake() | {"cycles": CYCLES * 4 / 3, "cpu_clk_unhalted.thread": CYCLES * 4 / 3,
                              "cpu_clk_unhalted.one_thread_active": 48}
ICE_LAKE = p_core(5, dropped=.02, cleared=.01) | {
    "uops_issued.any": 7200, "idq.ms_uops": 720, "idq.mite_uops": 1600, "uops_decoded.dec0": 640,
    "uops_decoded.dec0_cycles": 400,
}


def e_core(width, has_l3=True):
    slots = width * CYCLES
    shares = {"retiring": .4, "bad_speculation": .1, "fe_bound": .2, "be_bound": .3}
    return INTEL | {f"topdown_{name}.{form}": share * slots
                    for name, share in shares.items() for form in ("all", "all_p")} | {
        "topdown_bad_speculation.mispredict": .075 * slots, "topdown_fe_bound.frontend_latency": .15 * slots,
        "topdown_bad_speculation.machine_clears": .025 * slots,
        "mem_load_uops_retired.l1_miss": 200, "mem_load_uops_retired.l2_miss": 80, "icache.misses": 48,
        "mem_uops_retired.all_loads": 1200, "mem_uops_retired.all_stores": 400, "fp_flops_retired.all": 8000,
    } | ({"mem_load_uops_retired.l3_hit": 48, "mem_load_uops_retired.dram_hit": 32} if has_l3 else {})


def zen(width):
    slots = width * CYCLES
    return COMMON | {
        "ls_not_halted_cyc": CYCLES, "ex_ret_brn": 800, "ex_ret_brn_misp": 24, "resyncs_or_nc_redirects": 8,
        "bp_redirects.resync": 8, "ex_ret_ops": .4 * slots, "de_src_op_disp.all": .5 * slots,
        "ex_ret_ucode_ops": .1 * slots, "de_no_dispatch_per_slot.no_ops_from_frontend": .2 * slots,
        "de_no_dispatch_per_slot.no_ops_from_frontend_cycles": .15 * CYCLES,
        "de_no_dispatch_per_slot.backend_stalls": .2 * slots, "de_no_dispatch_per_slot.smt_contention": .1 * slots,
        "ex_no_retire.not_complete": 1280, "ex_no_retire.load_not_complete": 960,
        "ls_dmnd_fills_from_sys.all": 200, "ls_dmnd_fills_from_sys.beyond_l2": 80,
        "ls_dmnd_fills_from_sys.beyond_l3": 32, "l2_cache_req_stat.ic_access_in_l2": 48,
        "ls_l1_d_tlb_miss.all_l2_miss": 56, "bp_l1_tlb_miss_l2_tlb_miss.all": 16,
        "fp_ret_sse_avx_ops.flops": 8000, "ls_dispatch.loads": 1200, "ls_dispatch.stores": 400,
        "ls_sw_pf_dc_fill.beyond_l3": 8, "ls_hw_pf_dc_fill.beyond_l3": 16, "ls_any_fills_from_sys.beyond_l3": 56,
        "l2_pf_miss_l2_l3": 64, "l2_pf_miss_l2_l3.l2_hwpf": 64, "l2_fill_rsp_src.beyond_l3": 120,
    }


def neoverse(width, extra_stalls=0):
    """A misprediction stalls the front end for one cycle and the back end for three, which is bad speculation."""
    slots = width * CYCLES
    frontend, backend = .21 * slots + extra_stalls, .33 * slots
    return COMMON | {
        "cpu_cycles": CYCLES, "br_retired": 800, "br_mis_pred_retired": 24, "br_mis_pred": 32,
        "stall_slot_frontend": frontend, "stall_slot_backend": backend, "stall_slot": frontend + backend,
        "op_retired": .4 * slots, "op_spec": .46 * slots,
        "l1d_cache_refill": 200, "l2d_cache_refill": 80, "ll_cache_miss_rd": 32, "l1i_cache_refill": 48,
        "dtlb_walk": 56, "itlb_walk": 16, "ld_spec": 1200, "st_spec": 400,
        "fp_scale_ops_spec": 6000, "fp_fixed_ops_spec": 2000,
    }


# Arm has one event for both, and an E-core with no L3 has L2 as its last level.
EXPECTED_ON_NEOVERSE = EXPECTED | {"memory-read-bandwidth": 2.048}
EXPECTED_WITHOUT_L3 = EXPECTED | {"llc-mpki": 20}


def story_of(name, pmu):
    """The counts, and the metrics that they come to."""
    family = name.removesuffix("-desktop")
    if family.startswith("zen"):
        return zen(8 if family == "zen5" else 6), EXPECTED_ON_ZEN
    if family.startswith("neoverse"):
        return neoverse(8 if "v2" in name else 5, CYCLES if "r0p0" in name else 0), EXPECTED_ON_NEOVERSE
    if (name, pmu) == ("lunarlake", "cpu_atom"):
        return e_core(8, has_l3=False), EXPECTED_WITHOUT_L3
    e_widths = {"alderlaken": 5, "sierraforest": 6, "grandridge": 6, "clearwaterforest": 8}
    if pmu == "cpu_atom" or name in e_widths:
        return e_core((e_widths | {"alderlake": 5, "raptorlake": 5, "meteorlake": 6}).get(name, 8)), EXPECTED
    if name in ("skylake", "skylakex", "cascadelakex"):
        return skylake(256 if name == "skylake" else 512), EXPECTED
    if name in ("icelake", "icelakex", "tigerlake", "rocketlake"):
        return ICE_LAKE, EXPECTED
    if name in ("sapphirerapids", "emeraldrapids", "graniterapids", "alderlake", "raptorlake", "meteorlake"):
        return p_core(6, dropped=.02, widest=256 if pmu else 512), EXPECTED
    return p_core(8, widest=256), EXPECTED
