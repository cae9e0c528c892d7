#include "pcbe/events/sources/papi_intel.h"

#include <string.h>

#include "pcbe/models/intel_cores.h"

/* Every core allows these for every code below. */
#define FIRST_FOUR_PICS 0xf
#define ARROW_LAKE_H 0xc5

struct preset {
	const char *names;  /* between blanks; the first is the canonical one */
	const char *events; /* Intel's names, which hold where a table has them */
	/* Skylake, Ice Lake, Golden Cove, Lion Cove, Gracemont, Skymont. 0: it has none, or its models differ. */
	uint32_t codes[GENERATION_LATER - GENERATION_SKYLAKE];
};

// clang-format off
static const struct preset presets[] = {
	{"PAPI_ref_cyc", "ref-cycles", {0}},
	{"PAPI_ld_ins", "mem_inst_retired.all_loads mem_uops_retired.all_loads",
	                                                  {0x81d0, 0x81d0, 0x81d0, 0x81d0, 0x81d0, 0x81d0}},
	{"PAPI_sr_ins", "mem_inst_retired.all_stores mem_uops_retired.all_stores",
	                                                  {0x82d0, 0x82d0, 0x82d0, 0x82d0, 0x82d0, 0x82d0}},

	{"PAPI_l1_dcm", "l1d.replacement",                {0x0151, 0x0151, 0x0151}},
	{"PAPI_l1_icm", "l2_rqsts.all_code_rd icache.misses",
	                                                  {0xe424, 0xe424, 0xe424, 0,      0x0280, 0x0280}},
	{"PAPI_l2_dca", "l2_rqsts.all_demand_references", {0xe724, 0xe724, 0xe724}},
	{"PAPI_l2_dcr PAPI_l1_ldm", "l2_rqsts.all_demand_data_rd",
	                                                  {0xe124, 0xe124, 0xe124}},
	{"PAPI_l1_stm", "l2_rqsts.all_rfo",               {0xe224, 0xe224, 0xe224}},
	{"PAPI_l2_ica PAPI_l2_icr", "l2_rqsts.all_code_rd",
	                                                  {0xe424, 0xe424, 0xe424}},
	{"PAPI_l2_ich", "l2_rqsts.code_rd_hit",           {0xc424, 0xc424, 0xc424}},
	{"PAPI_l2_icm PAPI_l3_ica PAPI_l3_icr", "l2_rqsts.code_rd_miss",
	                                                  {0x2424, 0x2424, 0x2424}},
	{"PAPI_l2_ldm", "l2_rqsts.demand_data_rd_miss",   {0x2124, 0x2124, 0x2124}},
	{"PAPI_l2_stm PAPI_l3_dcw PAPI_l3_tcw", "l2_rqsts.rfo_miss",
	                                                  {0x2224, 0x2224, 0x2224}},
	{"PAPI_l2_tcm PAPI_l3_tca", "longest_lat_cache.reference",
	                                                  {0x4f2e, 0x4f2e, 0x4f2e, 0x4f2e, 0x4f2e, 0x4f2e}},
	{"PAPI_l3_tcm", "longest_lat_cache.miss",         {0x412e, 0x412e, 0x412e, 0x412e, 0x412e, 0x412e}},
	{"PAPI_l3_dcr", "offcore_requests.demand_data_rd",{0x01b0, 0x01b0, 0x0121}},
	{"PAPI_l3_ldm", "mem_load_retired.l3_miss",       {0x20d1, 0x20d1, 0x20d1}},
	{"PAPI_prf_dm", "l2_rqsts.pf_miss",               {0x3824}},
	{"PAPI_ca_shr", "offcore_requests.data_rd offcore_requests.all_data_rd",
	                                                  {0x08b0, 0x08b0, 0x0821}},
	{"PAPI_ca_cln", "offcore_requests.demand_rfo",    {0x04b0, 0x04b0, 0x0421}},
	{"PAPI_tlb_im", "itlb_misses.miss_causes_a_walk itlb_misses.walk_completed",
	                                                  {0x0185, 0x0e85, 0x0e11, 0x0e11, 0x0e85, 0x0e85}},

	{"PAPI_br_cn", "br_inst_retired.cond",            {0x01c4, 0x11c4, 0x11c4, 0,      0x7ec4}},
	{"PAPI_br_tkn", "br_inst_retired.cond_taken",     {0,      0x01c4, 0x01c4, 0,      0xfec4}},
	{"PAPI_br_ntk", "br_inst_retired.cond_ntaken",    {0x10c4, 0x10c4, 0x10c4}},

	{"PAPI_res_stl", "resource_stalls.any",           {0x01a2}},
	{"PAPI_mem_wcy", "resource_stalls.sb",            {0x08a2, 0x08a2}},
	{"PAPI_stl_icy", "idq_uops_not_delivered.cycles_0_uops_deliv.core",
	                                                  {0x400019c, 0x500019c, 0x600019c}},
	{"PAPI_stl_ccy", "uops_retired.stalls uops_retired.stall_cycles",
	                                                  {0x18002c2, 0x18002c2, 0x18002c2}},

	/* PAPI adds up the scalar and the three packed widths, which are bits of one unit mask. */
	{"PAPI_vec_dp", "fp_arith_inst_retired.scalar_double,umask=0x55", {0x55c7, 0x55c7, 0x55c7}},
	{"PAPI_vec_sp", "fp_arith_inst_retired.scalar_single,umask=0xaa", {0xaac7, 0xaac7, 0xaac7}},
};
// clang-format on

/* A request is one counter, and these are made of several. */
static const struct {
	const char *names, *remedy;
} derived[] = {
	{"PAPI_lst_ins", "add PAPI_ld_ins and PAPI_sr_ins"},
	{"PAPI_l1_tcm", "add PAPI_l1_dcm and PAPI_l1_icm"},
	{"PAPI_l2_dcm PAPI_l3_dca", "take PAPI_l2_icm from PAPI_l2_tcm"},
	{"PAPI_l2_tca", "add PAPI_l2_dca and PAPI_l2_ica"},
	{"PAPI_l2_tcr", "add PAPI_l2_dcr and PAPI_l2_icr"},
	{"PAPI_l3_tcr", "take PAPI_l3_tcw from PAPI_l3_tca"},
	{"PAPI_br_ucn", "take PAPI_br_cn from PAPI_br_ins"},
	{"PAPI_br_prc", "use 'cpcctl stat -M branch'"},
	{"PAPI_tlb_dm", "use 'cpcctl stat -M tlb'"},
	{"PAPI_dp_ops PAPI_sp_ops", "use 'cpcctl stat -M flops'"},
};

static void add_event(struct event_list *list, const char *names, struct event event) {
	size_t length = strcspn(names, " ");
	event.name = event_list_keep_part(list, names, length);
	event.synonyms = names + length;
	event.topic = "papi";
	event_list_add(list, &event);
}

/* A core type that lacks a preset has it too, so that it is refused rather than counted on the other type alone. */
static void add_presets(struct event_list *list, const char *unit, enum intel_generation generation) {
	for (const struct preset *preset = presets; preset < presets + ARRAY_SIZE(presets); preset++) {
		uint32_t code = generation < GENERATION_LATER ? preset->codes[generation - GENERATION_SKYLAKE] : 0;
		struct event event = {
			.unit = unit,
			.form = EVENT_ALIAS,
			.terms = code ? event_list_print(list, "%s config=%#x", preset->events, code) : preset->events,
			.brief = event_list_print(list, "Stands for %.*s", (int)strcspn(preset->events, " "), preset->events),
			.pics = code ? FIRST_FOUR_PICS : 0,
		};
		event.details = event_list_print(list, "The first that this processor has of: %s", event.terms);
		add_event(list, preset->names, event);
	}
}

void papi_intel_add_events(struct event_list *list, const struct processor *processor) {
	struct intel_cores cores = intel_cores_of(
		&(struct machine){.lineage = processor->lineage, .family = processor->family, .model = processor->model});
	if (cores.main->generation == GENERATION_EARLIER)
		return;
	add_presets(list, cores.efficient ? "cpu_core" : CORE_UNIT, cores.main->generation);
	if (cores.efficient)
		add_presets(list, "cpu_atom", cores.efficient->generation);
	if (processor->family == 6 && processor->model == ARROW_LAKE_H)
		add_presets(list, "cpu_lowpower", GENERATION_GRACEMONT);
	for (size_t i = 0; i < ARRAY_SIZE(derived); i++) {
		const char *obstacle = event_list_print(list, "PAPI works it out from several counters; %s", derived[i].remedy);
		add_event(list, derived[i].names,
		          (struct event){.unit = CORE_UNIT, .brief = "Derived from other events", .obstacle = obstacle});
	}
}

static bool has_name(const char *names, const char *name) {
	char known[32];
	while (next_word(&names, " ", known, sizeof(known)))
		if (!strcasecmp(known, name))
			return true;
	return false;
}

bool papi_intel_knows(const char *name) {
	bool knows = false;
	for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
		knows |= has_name(presets[i].names, name);
	for (size_t i = 0; i < ARRAY_SIZE(derived); i++)
		knows |= has_name(derived[i].names, name);
	return knows;
}
