#include "client/metrics/lacking.h"

#include "client/metrics/sources.h"
#include "proto/util/must.h"

const char *const built_in_groups[] = {
	"topdown",
	"branch",
	"cache",
	"tlb",
	"flops",
	"memory",
	"retiring-parts",
	"bad-speculation-parts",
	"frontend-bound-parts",
	"backend-bound-parts",
	NULL,
};

bool is_built_in_group(const char *name) {
	for (const char *const *group = built_in_groups; *group; group++)
		if (strcasecmp(*group, name) == 0)
			return true;
	return false;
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
		if (has(all, n_all, built_in_groups[i], NULL))
			append_text(&others, ", ", "%s", built_in_groups[i]);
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
