#include "pcbe/models/families.h"

struct cpuid_leaf machine_cpuid(const struct machine *machine, unsigned cpu, uint32_t leaf, uint32_t subleaf) {
	const struct cpuid_source *cpuid = machine->cpuid;
	uint32_t words[4];
	/* Intel answers a leaf beyond its last with the contents of the last. */
	if (leaf > machine->last_leaves[leaf >= EXTENDED_LEAVES] ||
	    cpuid->read(cpuid->context, cpu, leaf, subleaf, words) < 0)
		return (struct cpuid_leaf){0};
	return (struct cpuid_leaf){words[0], words[1], words[2], words[3]};
}

struct pmu *plan_add_pmu(const struct pmu_plan *plan, const struct cpu_list *cpus, struct pmu_list *pmus) {
	struct pmu *pmu = pmu_list_add(pmus, plan->name, plan->kind);
	struct pmu_model *model = pmu ? malloc(sizeof(*model)) : NULL;
	if (!model)
		return NULL;
	*model = plan->model;
	pmu->model = model;
	pmu->cpus = *cpus;
	pmu->perf_type = PERF_TYPE_RAW;
	pmu->pics = plan->pics;
	pmu->general_width = plan->general_width;
	pmu->fixed_width = plan->fixed_width;
	for (size_t i = 0; i < ARRAY_SIZE(plan->formats); i++) {
		const struct pmu_format *format = &plan->formats[i];
		if (format->mask && pmu_add_format(pmu, format->name, format->word, format->mask) < 0)
			return NULL;
	}
	return pmu;
}
