/*
 * Portable names: FreeBSD's, the PAPI_* names of illumos, and perf's generic names where no kernel encodes them.
 * The first row of a name that fits the processor holds, and its first candidate that can be counted.
 */
#include <string.h>

#include "pcbe/events/sources/papi_intel.h"

struct alias {
	const char *names; /* between blanks; the first is the canonical one */
	unsigned lineages;
	const char *candidates;
};

#define CYCLES "unhalted-cycles UNHALTED_CORE_CYCLES UNHALTED-CORE-CYCLES"
#define BRANCHES "BRANCH_INSTRUCTION_RETIRED BRANCH-INSTRUCTION-RETIRED"
#define MISPREDICTS "branch-mispredicts BRANCH_MISSES_RETIRED BRANCH-MISSES-RETIRED"
#define LLC_REFERENCES "LLC_REFERENCE LLC-REFERENCE LLC_REFERENCES"
#define LLC_MISSES "LLC_MISSES LLC-MISSES"
#define STALLS "RESOURCE_STALL RESOURCE_STALLS_ANY"

static const struct alias freebsd_aliases[] = {
	{CYCLES, LINEAGE_INTEL, "cpu_clk_unhalted.thread cycles"},
	{CYCLES, ANY_ZEN, "ls_not_halted_cyc cycles"},
	{CYCLES, LINEAGE_ARM, "cpu_cycles event=0x11"},
	{CYCLES, ANY_LINEAGE, "cycles"},
	{BRANCHES, LINEAGE_INTEL, "br_inst_retired.all_branches branches"},
	{BRANCHES, ANY_ZEN, "ex_ret_brn branches"},
	{BRANCHES, LINEAGE_ARM, "br_retired event=0x21"},
	{BRANCHES, ANY_LINEAGE, "branches"},
	{MISPREDICTS, LINEAGE_INTEL, "br_misp_retired.all_branches branch-misses"},
	{MISPREDICTS, ANY_ZEN, "ex_ret_brn_misp branch-misses"},
	{MISPREDICTS, LINEAGE_ARM, "br_mis_pred_retired event=0x22"},
	{MISPREDICTS, ANY_LINEAGE, "branch-misses"},
	{LLC_REFERENCES, LINEAGE_INTEL, "longest_lat_cache.reference cache-references"},
	{LLC_REFERENCES, LINEAGE_10H, "L3_read_req"},
	{LLC_REFERENCES, LINEAGE_ARM, "ll_cache_rd event=0x36"},
	{LLC_MISSES, LINEAGE_INTEL, "longest_lat_cache.miss cache-misses"},
	{LLC_MISSES, LINEAGE_10H, "L3_miss"},
	{LLC_MISSES, LINEAGE_ARM, "ll_cache_miss_rd event=0x37"},
	{"interrupts", LINEAGE_INTEL, "hw_interrupts.received"},
	{"interrupts", ANY_P5, "hw_intrs"},
	{"interrupts", ANY_P6, "hw_int_rx"},
	{"interrupts", K8_AND_10H, "FR_taken_hardware_intrs"},
	{"interrupts", ANY_ZEN & ~LINEAGE_ZEN1, "ls_int_taken event=0x2c"},
	{"interrupts", LINEAGE_ARM, "exc_irq event=0x86"},
	{"LLC_MISS_RHITM LLC-MISS-RHITM", LINEAGE_INTEL,
     "mem_load_l3_miss_retired.remote_hitm mem_load_uops_l3_miss_retired.remote_hitm"},
	{STALLS, LINEAGE_INTEL, "resource_stalls.any"},
	{STALLS, ANY_P6, "resource_stalls"},
	{"ic-misses", LINEAGE_INTEL, "frontend_retired.l1i_miss icache.misses"},
};

/* On Zen the last-level cache has a PMU of its own. */
static const struct alias l3_aliases[] = {
	{LLC_REFERENCES, LINEAGE_ZEN1 | LINEAGE_ZEN2_3, "l3_request_g1.caching_l3_cache_accesses event=0x01,umask=0x80"},
	{LLC_REFERENCES, ANY_ZEN, "l3_lookup_state.all_coherent_accesses_to_l3 event=0x04,umask=0xff"},
	{LLC_MISSES, LINEAGE_ZEN1 | LINEAGE_ZEN2_3, "l3_comb_clstr_state.request_miss event=0x06,umask=0x01"},
	{LLC_MISSES, ANY_ZEN, "l3_lookup_state.l3_miss event=0x04,umask=0x01"},
};

/* Asked only where neither the kernel nor a register model encodes the generic event of the same name. */
static const struct alias generic_aliases[] = {
	{"cycles", LINEAGE_ARM, "cpu_cycles event=0x11"},
	{"cycles", LINEAGE_POWER, "pm_run_cyc event=0x600f4"},
	{"cycles", LINEAGE_P5_MMX, "clks_not_HLT"},
	{"instructions", LINEAGE_ARM, "inst_retired event=0x08"},
	{"instructions", LINEAGE_POWER, "pm_run_inst_cmpl event=0x500fa"},
	{"instructions", ANY_P5, "instr_exec"},
	{"branches", LINEAGE_ARM, "br_retired event=0x21"},
	{"branches", LINEAGE_POWER, "pm_br_cmpl"},
	{"branches", ANY_P5, "event=0x12"},
	{"branch-misses", LINEAGE_ARM, "br_mis_pred_retired event=0x22"},
	{"branch-misses", LINEAGE_POWER, "pm_br_mpred_cmpl"},
	{"cache-references", LINEAGE_ARM, "l1d_cache event=0x04"},
	{"cache-misses", LINEAGE_ARM, "l1d_cache_refill event=0x03"},
	{"branch-loads", ANY_INTEL | ANY_AMD, "branches"},
	{"branch-load-misses", ANY_INTEL | ANY_AMD, "branch-misses"},
	{"L1-dcache-loads", LINEAGE_INTEL, "mem_inst_retired.all_loads mem_uops_retired.all_loads"},
	{"L1-dcache-loads", ANY_AMD & ~(LINEAGE_ZEN4 | LINEAGE_ZEN5), "event=0x40"},
	{"L1-dcache-stores", LINEAGE_INTEL, "mem_inst_retired.all_stores mem_uops_retired.all_stores"},
	{"L1-dcache-load-misses", LINEAGE_INTEL, "l1d.replacement"},
	{"L1-dcache-load-misses", K8_AND_10H, "DC_miss"},
	{"L1-dcache-load-misses", ANY_ZEN, "event=0x60,umask=0xc8"},
	{"L1-icache-load-misses", LINEAGE_INTEL, "icache_64b.iftag_miss icache.misses"},
	{"L1-icache-load-misses", K8_AND_10H, "IC_miss"},
	{"dTLB-load-misses", LINEAGE_INTEL, "dtlb_load_misses.walk_completed"},
	{"dTLB-load-misses", K8_AND_10H, "DC_dtlb_L1_miss_L2_miss"},
	{"dTLB-load-misses", ANY_ZEN, "event=0x45,umask=0xf0"},
	{"dTLB-store-misses", LINEAGE_INTEL, "dtlb_store_misses.walk_completed"},
	{"iTLB-load-misses", LINEAGE_INTEL, "itlb_misses.walk_completed"},
	{"iTLB-load-misses", K8_AND_10H, "IC_itlb_L1_miss_L2_miss"},
};

static const struct alias papi_aliases[] = {
	{"PAPI_tot_cyc", K8_AND_10H, "BU_cpu_clk_unhalted"},
	{"PAPI_tot_cyc", ANY_P6, "cpu_clk_unhalted"},
	{"PAPI_tot_cyc", ANY_LINEAGE, "cycles"},
	{"PAPI_tot_ins", K8_AND_10H, "FR_retired_x86_instr_w_excp_intr"},
	{"PAPI_tot_ins", ANY_P6, "inst_retired"},
	{"PAPI_tot_ins", ANY_LINEAGE, "instructions"},
	{"PAPI_tot_iis", ANY_P6, "inst_decoder"},
	{"PAPI_hw_int", K8_AND_10H, "FR_taken_hardware_intrs"},
	{"PAPI_hw_int", ANY_P6, "hw_int_rx"},
	{"PAPI_hw_int", ANY_ZEN & ~LINEAGE_ZEN1, "ls_int_taken event=0x2c"},

	{"PAPI_br_ins", K8_AND_10H, "FR_retired_branches_w_excp_intr"},
	{"PAPI_br_ins", ANY_P6, "br_inst_retired"},
	{"PAPI_br_ins", ANY_LINEAGE, "branches"},
	{"PAPI_br_cn", ANY_P6, "br_inst_retired"},
	{"PAPI_br_cn", ANY_ZEN, "ex_ret_cond event=0xd1"},
	{"PAPI_br_ucn", LINEAGE_ZEN5, "ex_ret_uncond_brnch_instr event=0x1c9"},
	{"PAPI_br_msp", K8_AND_10H, "FR_retired_branches_mispred"},
	{"PAPI_br_msp", ANY_P6, "br_miss_pred_taken_ret"},
	{"PAPI_br_msp", ANY_LINEAGE & ~ANY_P5, "branch-misses"},
	{"PAPI_br_tkn", K8_AND_10H, "FR_retired_taken_branches"},
	{"PAPI_br_tkn", ANY_P6, "br_taken_retired"},
	{"PAPI_btac_m", ANY_P6, "btb_misses"},

	{"PAPI_fp_ops", K8_AND_10H, "FP_dispatched_fpu_ops,umask=0x3"},
	{"PAPI_fp_ops", ANY_P6, "flops"},
	{"PAPI_fp_ins", ANY_K8, "FR_retired_fpu_instr,umask=0xd"},
	{"PAPI_fp_ins", ANY_P6, "flops"},
	{"PAPI_vec_ins", ANY_K8, "FR_retired_fpu_instr,umask=0x4"},
	{"PAPI_fad_ins", K8_AND_10H, "FP_dispatched_fpu_ops,umask=0x1"},
	{"PAPI_fml_ins", K8_AND_10H, "FP_dispatched_fpu_ops,umask=0x2"},
	{"PAPI_fml_ins", ANY_P6, "mul"},
	{"PAPI_fdv_ins", ANY_P6, "div"},

	{"PAPI_l1_dca", K8_AND_10H, "DC_access"},
	{"PAPI_l1_dca", ANY_P6, "data_mem_refs"},
	{"PAPI_l1_dcm", K8_AND_10H, "DC_miss"},
	{"PAPI_l1_dcm", ANY_P6, "dcu_lines_in"},
	{"PAPI_l1_ldm PAPI_l2_dcr", K8_AND_10H, "DC_refill_from_L2,umask=0xe"},
	{"PAPI_l1_ldm PAPI_l2_dcr", ANY_P6, "l2_ld,umask=0xf"},
	{"PAPI_l1_stm PAPI_l2_dcw", K8_AND_10H, "DC_refill_from_L2,umask=0x10"},
	{"PAPI_l1_stm PAPI_l2_dcw PAPI_l2_tcw", ANY_P6, "l2_st,umask=0xf"},
	{"PAPI_l1_ica PAPI_l1_icr", K8_AND_10H, "IC_fetch"},
	{"PAPI_l1_icm", K8_AND_10H, "IC_miss"},
	{"PAPI_l1_icm PAPI_ca_shr", ANY_P6, "l2_ifetch,umask=0xf"},
	{"PAPI_l1_tcm PAPI_l2_tca", ANY_P6, "l2_rqsts,umask=0xf"},
	{"PAPI_l2_dch", K8_AND_10H, "DC_refill_from_L2,umask=0x1e"},
	{"PAPI_l2_dcm", K8_AND_10H, "DC_refill_from_system,umask=0x1e"},
	{"PAPI_l2_ldm", K8_AND_10H, "DC_refill_from_system,umask=0xe"},
	{"PAPI_l2_stm", K8_AND_10H, "DC_refill_from_system,umask=0x10"},
	{"PAPI_l2_stm", ANY_P6, "l2_m_lines_inm"},
	{"PAPI_l2_ich", K8_AND_10H, "IC_refill_from_L2"},
	{"PAPI_l2_icm", K8_AND_10H, "IC_refill_from_system"},
	{"PAPI_l2_icm", ANY_P6, "bus_tran_ifetch"},
	{"PAPI_l2_tcm", ANY_P6, "l2_lines_in"},
	{"PAPI_l3_dcr", LINEAGE_10H, "L3_read_req,umask=0xf1"},
	{"PAPI_l3_icr", LINEAGE_10H, "L3_read_req,umask=0xf2"},
	{"PAPI_l3_tcr", LINEAGE_10H, "L3_read_req,umask=0xf7"},
	{"PAPI_l3_ldm", LINEAGE_10H, "L3_miss,umask=0xf3"},
	{"PAPI_l3_stm", LINEAGE_10H, "L3_miss,umask=0xf4"},
	{"PAPI_l3_tcm", LINEAGE_10H, "L3_miss,umask=0xf7"},
	{"PAPI_ca_cln", ANY_P6, "bus_tran_rfo"},
	{"PAPI_ca_itv", ANY_P6, "bus_tran_inval"},

	{"PAPI_tlb_dm", K8_AND_10H, "DC_dtlb_L1_miss_L2_miss"},
	{"PAPI_tlb_dm", ANY_ZEN, "ls_l1_d_tlb_miss.all event=0x45,umask=0xff"},
	{"PAPI_tlb_im", K8_AND_10H, "IC_itlb_L1_miss_L2_miss"},
	{"PAPI_tlb_im", ANY_P6, "itlb_miss"},
	{"PAPI_tlb_im", LINEAGE_ZEN1, "bp_l1_tlb_miss_l2_miss event=0x85"},
	{"PAPI_tlb_im", LINEAGE_ZEN2_3, "bp_l1_tlb_miss_l2_tlb_miss event=0x85,umask=0xff"},
	{"PAPI_tlb_im", ANY_ZEN, "bp_l1_tlb_miss_l2_tlb_miss.all event=0x85,umask=0x0f"},
	{"PAPI_tlb_sd", LINEAGE_ZEN5, "ls_tlb_flush.all event=0x78,umask=0xff"},

	{"PAPI_res_stl", K8_AND_10H, "FR_dispatch_stalls"},
	{"PAPI_res_stl", ANY_P6, "resource_stalls"},
	{"PAPI_stl_icy", K8_AND_10H, "FR_nothing_to_dispatch"},
	{"PAPI_fpu_idl", K8_AND_10H, "FP_cycles_no_fpu_ops_retired"},
	{"PAPI_fpu_idl", LINEAGE_ZEN1, "fp_sched_empty event=0x01"},
};

static const struct {
	const struct alias *rows;
	size_t n_rows;
	const char *unit, *topic;
} tables[] = {
	{freebsd_aliases, ARRAY_SIZE(freebsd_aliases), CORE_UNIT, "alias"},
	{l3_aliases, ARRAY_SIZE(l3_aliases), "amd_l3", "alias"},
	{generic_aliases, ARRAY_SIZE(generic_aliases), CORE_UNIT, "alias"},
	{papi_aliases, ARRAY_SIZE(papi_aliases), CORE_UNIT, "papi"},
};

static void add_alias(struct event_list *list, const struct alias *row, struct event event) {
	size_t name_length = strcspn(row->names, " "), first_length = strcspn(row->candidates, " ");
	event.name = event_list_keep_part(list, row->names, name_length);
	event.synonyms = row->names + name_length;
	event.terms = row->candidates;
	event.brief = event_list_print(list, "Stands for %.*s", (int)first_length, row->candidates);
	if (row->candidates[first_length])
		event.details = event_list_print(list, "The first that this processor has of: %s", row->candidates);
	event_list_add(list, &event);
}

void aliases_add_events(struct event_list *list, const struct processor *processor) {
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct event event = {.unit = tables[i].unit, .topic = tables[i].topic, .form = EVENT_ALIAS};
		/* As in libcpc. */
		if (tables[i].rows == papi_aliases && processor->lineage & ANY_AMD)
			event.flags = EVENT_TAKES_NO_FIELDS;
		for (size_t j = 0; j < tables[i].n_rows; j++)
			if (tables[i].rows[j].lineages & processor->lineage)
				add_alias(list, &tables[i].rows[j], event);
	}
	papi_intel_add_events(list, processor);
}

bool aliases_know(const char *name) {
	char known[64];
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (size_t j = 0; j < tables[i].n_rows; j++)
			for (const char *rest = tables[i].rows[j].names; next_word(&rest, " ", known, sizeof(known));)
				if (!strcasecmp(known, name))
					return true;
	return papi_intel_knows(name);
}
