/* What the files of the processor families share. */
#pragma once

#include "pcbe/events/processor.h"
#include "pcbe/models/layout.h"

#define EXTENDED_LEAVES UINT32_C(0x80000000)

struct cpuid_leaf {
	uint32_t eax, ebx, ecx, edx;
};

/* The processor whose PMUs are wanted. */
struct machine {
	enum lineage lineage;
	unsigned family;
	unsigned model;
	const struct cpu_list *cpus;
	const struct cpuid_source *cpuid; /* NULL: it is not here, so take what is typical of its kind */
	struct cpu_list known;            /* the CPUs that answer CPUID */
	unsigned first;                   /* the lowest of those */
	uint32_t last_leaves[2];          /* basic and extended */
};

/* All zero for a leaf that the processor does not have. */
struct cpuid_leaf machine_cpuid(const struct machine *machine, unsigned cpu, uint32_t leaf, uint32_t subleaf);

/* Bits `high` down to `low`. */
static inline unsigned bit_range(uint32_t word, unsigned high, unsigned low) {
	return (unsigned)(word >> low & low_bits(high - low + 1));
}

struct pmu_plan {
	const char *name;
	enum pmu_kind kind;
	uint64_t pics;
	unsigned general_width;
	unsigned fixed_width;
	struct pmu_format formats[12]; /* those with an empty mask are left out */
	struct pmu_model model;
};

/* NULL when out of memory. */
struct pmu *plan_add_pmu(const struct pmu_plan *plan, const struct cpu_list *cpus, struct pmu_list *pmus);

int amd_add_pmus(const struct machine *machine, struct pmu_list *pmus);

/* Architectural performance monitoring. */
int intel_add_pmus(const struct machine *machine, struct pmu_list *pmus);

/* P5 and P6. */
int pentium_add_pmus(const struct machine *machine, struct pmu_list *pmus);
