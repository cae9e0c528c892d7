/* Register layouts of x86 processors: tables and pure functions. */
#pragma once

#include "pcbe/models/layout.h"

/* Such as "AuthenticAMD-25-1-1": the family in decimal, the model and stepping in hexadecimal, none padded. */
int models_processor_id(const struct cpuid_source *cpuid, unsigned cpu, char *id, size_t size);

/*
 * Appends the PMUs that CPUID shows on `cpus`, with their formats, named as perf names them. There may be none.
 * A CPU that does not answer is taken to be like the others, but is left out of a PMU for which its core type or its
 * domain matters. Fails if no CPU answers.
 */
int models_find_pmus(const struct cpuid_source *cpuid, const struct cpu_list *cpus, struct pmu_list *pmus);

/* Appends the PMUs that such a processor has, on CPU 0, to encode for one that is not here. -ENOENT: not x86. */
int models_typical_pmus(const char *processor, struct pmu_list *pmus);

/* The layout in words, such as "AMD PerfMonV2". */
const char *model_name(const struct pmu *pmu);

/* The select value of one of the kernel's generic events on a core PMU. False if the PMU has no such event. */
bool model_generic_event(const struct pmu *pmu, enum perf_hw_id event, uint64_t *config);

/*
 * Completes an encoding whose `config` and `mode` are set, and whose `pics` is 0 or the limit that a table gives.
 * Narrows `pics` to those that can count it, adds the fixed PIC that counts the same, sets `extras` and `flags`, and
 * fills in fields that must not stay empty. Refuses a bit that the layout lacks, and an event that no PIC can count.
 * A fixed-only event is written as in Intel's tables: code 0, and the PIC's index plus one as the unit mask.
 * For an event that a general PIC can count too, such as cycles, that becomes the general PIC's code.
 */
int model_complete(struct encoding *encoding, struct refusal *refusal);
