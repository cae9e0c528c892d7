#include "pcbe/models/models.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/models/families.h"

int models_processor_id(const struct cpuid_source *cpuid, unsigned cpu, char *id, size_t size) {
	uint32_t names[4], versions[4];
	int r;
	if ((r = cpuid->read(cpuid->context, cpu, 0, 0, names)) < 0 ||
	    (r = cpuid->read(cpuid->context, cpu, 1, 0, versions)) < 0)
		return r;
	char vendor[13] = "";
	memcpy(vendor, (uint32_t[]){names[1], names[3], names[2]}, 12);
	make_printable(vendor);

	uint32_t signature = versions[0];
	unsigned family = bit_range(signature, 11, 8), model = bit_range(signature, 7, 4);
	if (family == 0xf)
		family += bit_range(signature, 27, 20);
	if (family >= 6)
		model |= bit_range(signature, 19, 16) << 4;
	snprintf(id, size, "%s-%u-%X-%X", vendor, family, model, bit_range(signature, 3, 0));
	return 0;
}

static int add_pmus(struct machine *machine, const struct processor *processor, struct pmu_list *pmus) {
	machine->lineage = processor->lineage;
	machine->family = processor->family;
	machine->model = processor->model;
	if (machine->lineage & ANY_AMD)
		return amd_add_pmus(machine, pmus);
	size_t n_before = pmus->n_pmus;
	int r = intel_add_pmus(machine, pmus);
	return r < 0 || pmus->n_pmus > n_before ? r : pentium_add_pmus(machine, pmus);
}

int models_find_pmus(const struct cpuid_source *cpuid, const struct cpu_list *cpus, struct pmu_list *pmus) {
	struct machine machine = {.cpus = cpus, .cpuid = cpuid};
	int r = -ENXIO;
	FOR_EACH_CPU (cpu, cpus) {
		uint32_t words[4];
		if ((r = cpuid->read(cpuid->context, cpu, 0, 0, words)) == 0)
			cpu_list_add(&machine.known, cpu);
	}
	machine.first = cpu_list_next(&machine.known, 0);
	char id[64];
	if (machine.first == CPU_LIMIT || (r = models_processor_id(cpuid, machine.first, id, sizeof(id))) < 0)
		return r;
	machine.last_leaves[1] = EXTENDED_LEAVES;
	machine.last_leaves[0] = machine_cpuid(&machine, machine.first, 0, 0).eax;
	machine.last_leaves[1] = machine_cpuid(&machine, machine.first, EXTENDED_LEAVES, 0).eax;
	struct processor processor;
	processor_parse(id, &processor);
	return add_pmus(&machine, &processor, pmus);
}

int models_typical_pmus(const char *processor, struct pmu_list *pmus) {
	struct processor parsed;
	if (!processor_parse(processor, &parsed) || !parsed.vendor[0])
		return -ENOENT;
	struct machine machine = {0};
	cpu_list_add(&machine.known, 0);
	machine.cpus = &machine.known;
	return add_pmus(&machine, &parsed, pmus);
}

const char *model_name(const struct pmu *pmu) {
	return pmu->model->name;
}

bool model_generic_event(const struct pmu *pmu, enum perf_hw_id event, uint64_t *config) {
	if ((unsigned)event >= PERF_COUNT_HW_MAX || !pmu->model->generic[event])
		return false;
	*config = pmu->model->generic[event];
	return true;
}

int model_complete(struct encoding *encoding, struct refusal *refusal) {
	const struct pmu *pmu = encoding->pmu;
	for (unsigned word = 0; word < ARRAY_SIZE(encoding->config); word++) {
		uint64_t stray = encoding->config[word] & ~pmu_format_bits(pmu, word);
		if (stray)
			return refuse(refusal, ATTRIBUTE_OUT_OF_RANGE,
			              "the %s layout has no field at bits %#" PRIx64 " of %#" PRIx64 "; leave them out",
			              model_name(pmu), stray, encoding->config[word]);
	}
	encoding->pics = pmu->pics & GENERAL_PICS & (encoding->pics ? encoding->pics : GENERAL_PICS);
	encoding->extras = 0;
	if (pmu->kind != PMU_CORE)
		encoding->flags |= ENCODING_MODELESS | ENCODING_WIDE | ENCODING_PER_DOMAIN;
	int r = pmu->model->complete ? pmu->model->complete(encoding, refusal) : 0;
	if (r < 0)
		return r;
	if (!encoding->pics)
		return refuse(refusal, PIC_NOT_CAPABLE,
		              "none of the PICs that the %s PMU has here can count event %#" PRIx64 "; choose another event",
		              pmu->name, encoding->config[0]);
	if (encoding->flags & ENCODING_MODELESS)
		encoding->mode = CPCD__MODE__MODE_ALL;
	return 0;
}
