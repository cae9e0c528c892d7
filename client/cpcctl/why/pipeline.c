#include "client/cpcctl/why/pipeline.h"

#include <string.h>

#include "client/cpcctl/output/text.h"

/* About how long a request stays on a PIC when it takes turns. */
#define TURN_NS (4.0 * NS_PER_MS)
/* How much a share is taken to differ from one turn to the next. */
#define TURN_DEVIATION 0.15
/* How far an estimated share is in doubt at the least, however long it was counted. */
#define LEAST_DOUBT 0.02
/* The doubt of a task's share of a CPU's counts, or of a formula's substitute. */
#define APPORTIONED_DOUBT 0.05

const char *const pipeline_groups[] = {
	"topdown",
	"backend-bound-parts",
	"frontend-bound-parts",
	"bad-speculation-parts",
	"retiring-parts",
	"branch",
	"cache",
	"tlb",
	NULL,
};

static const struct branch {
	const char *name;
	const char *parts[2];
	const char *figures[4]; /* that bear on it */
} branches[BRANCHES_MAX] = {
	{"retiring", {"light-operations", "heavy-operations"}, {"branch-pki"}},
	{"bad-speculation", {"branch-mispredicts", "machine-clears"}, {"branch-mpki", "branch-mispredict-rate"}},
	{"frontend-bound", {"fetch-latency", "fetch-bandwidth"}, {"l1i-mpki", "itlb-mpki", "branch-mpki"}},
	{"backend-bound", {"memory-bound", "core-bound"}, {"l1d-mpki", "l2-mpki", "llc-mpki", "dtlb-mpki"}},
	{.name = "smt-contention"},
};

/* The metrics of one core type. */
struct view {
	const struct metric_value *metrics;
	size_t n_metrics;
	const char *pmu;
};

static const struct metric_value *find(const struct view *view, const char *name) {
	for (const struct metric_value *metric = view->metrics; name && metric < view->metrics + view->n_metrics; metric++)
		if (strcmp(metric->name, name) == 0 && strcmp(metric->pmu, view->pmu) == 0)
			return metric;
	return NULL;
}

/* Each turn samples the share, and the doubt is two standard errors of their mean. */
static double doubt_of(const struct metric_value *metric) {
	if (metric->state == CPCD_STATE_EXACT)
		return 0;
	if (metric->cause || !metric->running_ns)
		return 1;
	if (metric->running_ns >= metric->enabled_ns)
		return APPORTIONED_DOUBT;
	double missed = 1 - (double)metric->running_ns / (double)metric->enabled_ns;
	return LEAST_DOUBT + 2 * TURN_DEVIATION * square_root(missed * TURN_NS / (double)metric->running_ns);
}

/* Leaves the level empty unless every one of the metrics that there is has a value. */
static void fill_level(struct level *level, const struct view *view, const char *const *names, size_t n_names) {
	double sum = 0;
	for (size_t i = 0; i < n_names; i++)
		sum += find(view, names[i]) ? find(view, names[i])->value : 0;
	for (size_t i = 0; sum > 0 && i < n_names; i++) {
		const struct metric_value *metric = find(view, names[i]);
		if (!metric)
			continue;
		double share = metric->value / sum, doubt = doubt_of(metric);
		level_add(level, (struct node){names[i], share, share - doubt, share + doubt, metric->state});
	}
}

static void add_figures(struct tree *tree, const struct view *view, const struct branch *branch) {
	for (size_t i = 0; i < ARRAY_SIZE(branch->figures); i++) {
		const struct metric_value *metric = find(view, branch->figures[i]);
		if (metric && isnan(tree_figure(tree, metric->name)))
			tree_add_figure(tree, (struct figure){metric->name, metric->unit, metric->value, .state = metric->state});
	}
}

/* The shares of unlike cores are shares of unlike slots, so they are not mixed. */
static const struct metric_value *of_busiest_core_type(const struct results *results) {
	const struct metric_value *metrics = results->lines[0].metrics, *busiest = metrics;
	for (size_t i = 0; i < results->n_metrics; i++)
		if (strcmp(metrics[i].pmu, busiest->pmu) != 0 && metrics[i].enabled_ns > busiest->enabled_ns)
			busiest = &metrics[i];
	return busiest;
}

void pipeline_fill(const struct results *results, struct tree *tree, struct notes *notes) {
	if (!results->n_lines || !results->n_metrics)
		return;
	const struct metric_value *first = of_busiest_core_type(results);
	struct view view = {results->lines[0].metrics, results->n_metrics, first->pmu};
	const char *names[BRANCHES_MAX];
	for (size_t i = 0; i < BRANCHES_MAX; i++)
		names[i] = branches[i].name;
	fill_level(&tree->branches, &view, names, BRANCHES_MAX);
	const struct node *largest = level_largest(&tree->branches);
	for (const struct branch *branch = branches; branch < branches + BRANCHES_MAX; branch++) {
		if (largest && largest->name == branch->name)
			fill_level(&tree->parts, &view, branch->parts, ARRAY_SIZE(branch->parts));
		if (!largest || largest->name == branch->name)
			add_figures(tree, &view, branch);
	}
	if (!largest && find(&view, branches[0].name))
		notes_add(notes, "the pipeline has no shares, since the target ran too little for their events to be counted");
	snprintf(tree->title, sizeof(tree->title), "%s%s%s%s", largest ? "shares of its slots" : "figures",
	         first->mode == CPCD_MODE_USER ? ", in user mode" : "", *view.pmu ? ", on the busiest core type, " : "",
	         view.pmu);
}
