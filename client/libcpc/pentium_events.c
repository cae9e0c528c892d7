/* The names that version 1 gives the events of the P5 and the P6, by code. It knows them without a daemon. */
#include "client/libcpc/pentium.h"

// clang-format off
static const char *const p5[] = {
	[0x00] = "data_read", [0x01] = "data_write", [0x02] = "data_tlb_miss", [0x03] = "data_read_miss",
	[0x04] = "data_write_miss", [0x05] = "write_hit_to_M_or_E", [0x06] = "dcache_lines_wrback",
	[0x07] = "external_snoops", [0x08] = "external_dcache_snoop_hits", [0x09] = "memory_access_in_both_pipes",
	[0x0a] = "bank_conflicts", [0x0b] = "misaligned_ref", [0x0c] = "code_read", [0x0d] = "code_tlb_miss",
	[0x0e] = "code_cache_miss", [0x0f] = "any_segreg_loaded", [0x12] = "branches", [0x13] = "btb_hits",
	[0x14] = "taken_or_btb_hit", [0x15] = "pipeline_flushes", [0x16] = "instr_exec", [0x17] = "instr_exec_V_pipe",
	[0x18] = "clks_bus_cycle", [0x19] = "clks_full_wbufs", [0x1a] = "pipe_stall_read", [0x1b] = "stall_on_write_ME",
	[0x1c] = "locked_bus_cycle", [0x1d] = "io_rw_cycles", [0x1e] = "reads_noncache_mem",
	[0x1f] = "pipeline_agi_stalls", [0x22] = "flops", [0x23] = "bp_match_dr0", [0x24] = "bp_match_dr1",
	[0x25] = "bp_match_dr2", [0x26] = "bp_match_dr3", [0x27] = "hw_intrs", [0x28] = "data_rw", [0x29] = "data_rw_miss",
};

static const char *const p5_mmx_pic0[] = {
	[0x2a] = "bus_ownership_latency", [0x2b] = "mmx_instr_upipe", [0x2c] = "cache_M_line_sharing",
	[0x2d] = "emms_instr", [0x2e] = "bus_util_processor", [0x2f] = "sat_mmx_instr", [0x30] = "clks_not_HLT",
	[0x31] = "mmx_data_read", [0x32] = "clks_fp_stall", [0x33] = "d1_starv_fifo_0", [0x34] = "mmx_data_write",
	[0x35] = "pipe_flush_wbp", [0x36] = "mmx_misalign_data_refs", [0x37] = "rets_pred_incorrect",
	[0x38] = "mmx_multiply_unit_interlock", [0x39] = "rets", [0x3a] = "btb_false_entries",
	[0x3b] = "clocks_stall_full_wb",
};

static const char *const p5_mmx_pic1[] = {
	[0x2a] = "bus_ownership_transfers", [0x2b] = "mmx_instr_vpipe", [0x2c] = "cache_lint_sharing",
	[0x2d] = "mmx_fp_transitions", [0x2e] = "writes_noncache_mem", [0x2f] = "sats_performed",
	[0x30] = "clks_dcache_tlb_miss", [0x31] = "mmx_data_read_miss", [0x32] = "taken_br", [0x33] = "d1_starv_fifo_1",
	[0x34] = "mmx_data_write_miss", [0x35] = "pipe_flush_wbp_wb", [0x36] = "mmx_pipe_stall_data_read",
	[0x37] = "rets_pred", [0x38] = "movd_movq_stall", [0x39] = "rsb_overflow", [0x3a] = "btb_mispred_nt",
	[0x3b] = "mmx_stall_write_ME",
};

static const char *const p6[] = {
	[0x03] = "ld_blocks", [0x04] = "sb_drains", [0x05] = "misalign_mem_ref", [0x06] = "segment_reg_loads",
	[0x21] = "l2_ads", [0x22] = "l2_dbus_busy", [0x23] = "l2_dbus_busy_rd", [0x24] = "l2_lines_in",
	[0x25] = "l2_m_lines_inm", [0x26] = "l2_lines_out", [0x27] = "l2_m_lines_outm", [0x28] = "l2_ifetch",
	[0x29] = "l2_ld", [0x2a] = "l2_st", [0x2e] = "l2_rqsts", [0x43] = "data_mem_refs", [0x45] = "dcu_lines_in",
	[0x46] = "dcu_m_lines_in", [0x47] = "dcu_m_lines_out", [0x48] = "dcu_miss_outstanding",
	[0x60] = "bus_req_outstanding", [0x61] = "bus_bnr_drv", [0x62] = "bus_drdy_clocks", [0x63] = "bus_lock_clocks",
	[0x64] = "bus_data_rcv", [0x65] = "bus_tran_brd", [0x66] = "bus_tran_rfo", [0x67] = "bus_trans_wb",
	[0x68] = "bus_tran_ifetch", [0x69] = "bus_tran_inval", [0x6a] = "bus_tran_pwr", [0x6b] = "bus_trans_p",
	[0x6c] = "bus_trans_io", [0x6d] = "bus_tran_def", [0x6e] = "bus_tran_burst", [0x6f] = "bus_tran_mem",
	[0x70] = "bus_tran_any", [0x79] = "cpu_clk_unhalted", [0x7a] = "bus_hit_drv", [0x7b] = "bus_hitm_drv",
	[0x7e] = "bus_snoop_stall", [0x80] = "ifu_ifetch", [0x81] = "ifu_ifetch_miss", [0x85] = "itlb_miss",
	[0x86] = "ifu_mem_stall", [0x87] = "ild_stall", [0xa2] = "resource_stalls", [0xc0] = "inst_retired",
	[0xc2] = "uops_retired", [0xc4] = "br_inst_retired", [0xc5] = "br_miss_pred_retired", [0xc6] = "cycles_int_masked",
	[0xc7] = "cycles_int_pending_and_masked", [0xc8] = "hw_int_rx", [0xc9] = "br_taken_retired",
	[0xca] = "br_miss_pred_taken_ret", [0xd0] = "inst_decoder", [0xd2] = "partial_rat_stalls",
	[0xe0] = "br_inst_decoded", [0xe2] = "btb_misses", [0xe4] = "br_bogus", [0xe6] = "baclears",
};

static const char *const p6_pic0[] = {
	[0x10] = "fp_comp_ops_exe", [0x14] = "cycles_div_busy", [0xc1] = "flops",
};

static const char *const p6_pic1[] = {
	[0x11] = "fp_assist", [0x12] = "mul", [0x13] = "div",
};

static const char *const p6_mmx[] = {
	[0xb0] = "mmx_instr_exec", [0xb1] = "mmx_sat_instr_exec", [0xb2] = "mmx_uops_exec", [0xb3] = "mmx_instr_type_exec",
	[0xcc] = "fp_mmx_trans", [0xcd] = "mmx_assists", [0xce] = "mmx_instr_ret", [0xd4] = "seg_rename_stalls",
	[0xd5] = "seg_reg_renames", [0xd6] = "ret_seg_renames",
};
// clang-format on

static const struct {
	const char *const *names;
	size_t n_codes;
	bool p6;
	bool needs_mmx;
	unsigned pics;
} tables[] = {
	{p5, ARRAY_SIZE(p5), false, false, 0x3},
	{p5_mmx_pic0, ARRAY_SIZE(p5_mmx_pic0), false, true, 0x1},
	{p5_mmx_pic1, ARRAY_SIZE(p5_mmx_pic1), false, true, 0x2},
	{p6, ARRAY_SIZE(p6), true, false, 0x3},
	{p6_pic0, ARRAY_SIZE(p6_pic0), true, false, 0x1},
	{p6_pic1, ARRAY_SIZE(p6_pic1), true, false, 0x2},
	{p6_mmx, ARRAY_SIZE(p6_mmx), true, true, 0x3},
};

const char *pentium_event_name(int cpuver, unsigned pic, unsigned code) {
	bool has_mmx = cpuver == CPC_PENTIUM_MMX || cpuver == CPC_PENTIUM_PRO_MMX;
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		if (tables[i].p6 == is_p6(cpuver) && (has_mmx || !tables[i].needs_mmx) && tables[i].pics & BIT(pic) &&
		    code < tables[i].n_codes && tables[i].names[code])
			return tables[i].names[code];
	return NULL;
}
