/* Intel before architectural performance monitoring: P5 and P6. */
#include "pcbe/models/families.h"

static int complete_p6(struct encoding *encoding, struct refusal *refusal UNUSED) {
	uint64_t code = encoding->config[0] & SELECT_EVENT;
	if (code == 0xc1 || code == 0x10 || code == 0x14)
		encoding->pics &= BIT(0);
	else if (code >= 0x11 && code <= 0x13)
		encoding->pics &= BIT(1);
	return 0;
}

static const struct pmu_plan p6 = {
	.name = "cpu",
	.kind = PMU_CORE,
	.pics = 0x3,
	.general_width = 40,
	.formats = {{"event", 0, SELECT_EVENT},
                {"umask", 0, SELECT_UMASK},
                {"edge", 0, SELECT_EDGE},
                {"pc", 0, SELECT_PIN},
                {"inv", 0, SELECT_INVERT},
                {"cmask", 0, SELECT_CMASK}},
	.model.name = "Intel P6",
	.model.style = CONTROL_P6,
	.model.selects = {0x186, 1},
	.model.counters = {0xc1, 1},
	.model.generic =
		{
			[PERF_COUNT_HW_CPU_CYCLES] = 0x79,
			[PERF_COUNT_HW_INSTRUCTIONS] = 0xc0,
			[PERF_COUNT_HW_CACHE_REFERENCES] = 0x0f2e,
			[PERF_COUNT_HW_CACHE_MISSES] = 0x24,
			[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = 0xc4,
			[PERF_COUNT_HW_BRANCH_MISSES] = 0xc5,
		},
	.model.complete = complete_p6,
};

static const struct pmu_plan p5 = {
	.name = "cpu",
	.kind = PMU_CORE,
	.pics = 0x3,
	.general_width = 40,
	.formats = {{"event", 0, 0x3f}, {"noedge", 0, BIT(8)}, {"pc", 0, BIT(9)}},
	.model.name = "Intel P5",
	.model.style = CONTROL_P5,
	.model.selects = {0x11, 0},
	.model.counters = {0x12, 1},
	.model.generic = {[PERF_COUNT_HW_INSTRUCTIONS] = 0x16, [PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = 0x12},
};

int pentium_add_pmus(const struct machine *machine, struct pmu_list *pmus) {
	if (!(machine->lineage & (ANY_P5 | ANY_P6)))
		return 0;
	return plan_add_pmu(machine->lineage & ANY_P5 ? &p5 : &p6, machine->cpus, pmus) ? 0 : -ENOMEM;
}
