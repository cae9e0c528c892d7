/* Which PMUs a name stands for. */
#pragma once

#include "pcbe/pmu.h"

/* The kind of the kernel's PMU of this name. False if the name does not tell. */
bool unit_kind(const char *name, enum pmu_kind *kind);

/* Whether the PMU of this name probes, traces or only samples. */
bool unit_is_never_opened(const char *name);

/* The length of a PMU's name without the number of its box: uncore_imc_3 is of the family uncore_imc. */
size_t unit_family_length(const char *name);
bool units_are_one_family(const char *a, const char *b);

/* Whether `unit` names the PMU or its family, with or without "uncore_". "cpu" names every core PMU. */
bool unit_has_pmu(const char *unit, const struct pmu *pmu);

size_t count_core_pmus(const struct pmu_list *pmus);

/* False for a PMU with a register model, and for one that exists only to encode, which has no perf type. */
static inline bool kernel_drives(const struct pmu *pmu) {
	return !pmu->model && pmu->perf_type;
}
