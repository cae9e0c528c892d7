#include "pcbe/pmu.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

struct pmu *pmu_list_add(struct pmu_list *list, const char *name, enum pmu_kind kind) {
	struct pmu *pmu = calloc(1, sizeof(*pmu));
	struct pmu **place = pmu ? ARRAY_APPEND(list->pmus, list->n_pmus) : NULL;
	if (!place) {
		free(pmu);
		return NULL;
	}
	snprintf(pmu->name, sizeof(pmu->name), "%s", name);
	pmu->kind = kind;
	return *place = pmu;
}

int pmu_list_retire(struct pmu_list *list, size_t index) {
	struct pmu **place = ARRAY_APPEND(list->retired, list->n_retired);
	if (!place)
		return -ENOMEM;
	*place = list->pmus[index];
	for (list->n_pmus--; index < list->n_pmus; index++)
		list->pmus[index] = list->pmus[index + 1];
	return 0;
}

static void free_pmus(struct pmu **pmus, size_t n_pmus) {
	for (size_t i = 0; i < n_pmus; i++) {
		free(pmus[i]->domain_cpu);
		free(pmus[i]->formats);
		free((void *)pmus[i]->model);
		free(pmus[i]);
	}
	free(pmus);
}

void pmu_list_clear(struct pmu_list *list) {
	free_pmus(list->pmus, list->n_pmus);
	free_pmus(list->retired, list->n_retired);
	*list = (struct pmu_list){0};
}

int pmu_add_format(struct pmu *pmu, const char *name, unsigned word, uint64_t mask) {
	struct pmu_format *format = ARRAY_APPEND(pmu->formats, pmu->n_formats);
	if (!format)
		return -ENOMEM;
	*format = (struct pmu_format){.word = word, .mask = mask};
	snprintf(format->name, sizeof(format->name), "%s", name);
	return 0;
}

const struct pmu_format *pmu_find_format(const struct pmu *pmu, const char *name) {
	for (size_t i = 0; i < pmu->n_formats; i++)
		if (!strcasecmp(pmu->formats[i].name, name))
			return &pmu->formats[i];
	return NULL;
}

uint64_t pmu_format_bits(const struct pmu *pmu, unsigned word) {
	uint64_t bits = 0;
	for (size_t i = 0; i < pmu->n_formats; i++)
		if (pmu->formats[i].word == word)
			bits |= pmu->formats[i].mask;
	return bits;
}

const char *pmu_kind_name(enum pmu_kind kind) {
	static const char *const names[] = {
		[PMU_SOFTWARE] = "software", [PMU_CORE] = "core",     [PMU_THREAD] = "thread", [PMU_L3] = "l3",
		[PMU_FABRIC] = "fabric",     [PMU_UNCORE] = "uncore", [PMU_ENERGY] = "energy", [PMU_OTHER] = "other",
	};
	return names[kind];
}

bool encoding_equal(const struct encoding *a, const struct encoding *b) {
	return a->pmu == b->pmu && a->perf_type == b->perf_type && !memcmp(a->config, b->config, sizeof(a->config)) &&
	       a->mode == b->mode && a->pics == b->pics && a->extras == b->extras &&
	       !((a->flags ^ b->flags) & ENCODING_SIDES);
}

bool encodings_equal(const struct encoding *a, const struct encoding *b, size_t n) {
	for (size_t i = 0; i < n; i++)
		if (!encoding_equal(&a[i], &b[i]))
			return false;
	return true;
}

int encoding_reader(const struct encoding *encoding, unsigned cpu) {
	const struct pmu *pmu = encoding->pmu;
	if (!cpu_list_has(&pmu->cpus, cpu))
		return -1;
	return encoding->flags & ENCODING_PER_DOMAIN && pmu->domain_cpu ? pmu->domain_cpu[cpu] : (int)cpu;
}
