#include "client/metrics/lacking.h"

#include "client/metrics/sources.h"
#include "proto/util/must.h"

const struct built_in_group built_in_groups[] = {
	{"topdown", {"retiring", "bad-speculation", "frontend-bound", "backend-bound", "smt-contention"}},
	{"branch", {"branch-pki", "branch-mpki", "branch-mispredict-rate"}},
	{"cache", {"l1d-mpki", "l2-mpki", "llc-mpki", "l1i-mpki"}},
	{"tlb", {"dtlb-mpki", "itlb-mpki"}},
	{"flops", {"gflops", "flops-per-cycle"}},
	{"memory", {"memory-read-bandwidth", "load-pki", "store-pki"}},
	{"retiring-parts", {"light-operations", "heavy-operations"}},
	{"bad-speculation-parts", {"branch-mispredicts", "machine-clears"}},
	{"frontend-bound-parts", {"fetch-latency", "fetch-bandwidth"}},
	{"backend-bound-parts", {"memory-bound", "core-bound"}},
	{0},
};

const char *built_in_group_of(const char *name) {
	for (const struct built_in_group *group = built_in_groups; group->name; group++)
		for (const char *const *member = group->members; *member; member++)
			if (strcasecmp(group->name, name) == 0 || strcasecmp(*member, name) == 0)
				return group->name;
	return NULL;
}

/* `pmu` is NULL for any type of core. */
static bool has(const Cpcd__Metric *const *all, size_t n_all, const char *name, const char *pmu) {
	for (size_t i = 0; i < n_all; i++)
		if (metric_is_of_built_in_group(all[i]) && (!pmu || strcmp(all[i]->pmu, pmu) == 0) &&
		    (metric_is_in_group(all[i], name) || strcasecmp(all[i]->name, name) == 0))
			return true;
	return false;
}

int check_built_in_group(const Cpcd__Metric *const *all, size_t n_all, const char *group, struct refusal *refusal) {
	if (has(all, n_all, group, NULL))
		return 0;
	char *others = NULL;
	for (size_t i = 0; i < N_MAIN_GROUPS; i++)
		if (has(all, n_all, built_in_groups[i].name, NULL))
			append_text(&others, ", ", "%s", built_in_groups[i].name);
	if (!others)
		return refuse(refusal, NOT_SUPPORTED,
		              "there are no built-in groups here: they take the hardware counters of Skylake, Zen 2, Neoverse "
		              "N1 or a later processor that cpcd knows; see 'cpcctl info'");
	int r = refuse(refusal, NOT_SUPPORTED,
	               "this processor lacks the group %s: cpcd knows no events for it there; it has %s", group, others);
	free(others);
	return r;
}

char *core_types_lacking(const Cpcd__Metric *const *all, size_t n_all, const char *name) {
	char *types = NULL;
	const char *latest = "";
	if (!has(all, n_all, name, NULL))
		return NULL;
	for (size_t i = 0; i < n_all; i++) {
		if (!metric_is_of_built_in_group(all[i]) || strcmp(all[i]->pmu, latest) == 0)
			continue;
		latest = all[i]->pmu;
		if (!has(all, n_all, name, latest))
			append_text(&types, ", ", "%s", latest);
	}
	return types;
}
