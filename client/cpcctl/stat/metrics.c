#include "client/cpcctl/stat/metrics.h"

#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/stat/chosen_metric.h"

static const struct {
	enum substitute substitute;
	const char *opening, *cause;
} substitute_notes[] = {
	{SUBSTITUTE_PER_THREAD, "used the per-thread form of",
     "with SMT on, the full form has any-thread events, which need the 'cpus' grant"},
	{SUBSTITUTE_TYPICAL_LATENCY, "used the event table's typical retirement latencies in",
     "to measure them takes sampling, as perf stat --record-tpebs does"},
};

struct metrics {
	struct listing listing;
	struct formulas *formulas;
	struct metric_constants metric_constants;
	struct chosen_metric *chosen;
	size_t n_chosen;
	struct metric_groups groups;
	struct omissions left_out;
};

/* To be freed. */
static char *label_of(const Cpcd__Metric *definition) {
	char *label = must(strdup(definition->name));
	if (*definition->pmu)
		append_text(&label, " ", "[%s]", definition->pmu);
	return label;
}

static int choose(struct metrics *metrics, size_t index, struct refusal *refusal) {
	for (size_t i = 0; i < metrics->n_chosen; i++)
		if (metrics->chosen[i].formula == index)
			return 0;
	const Cpcd__Metric *definition = metrics->listing.metrics[index];
	struct chosen_metric metric = {.formulas = metrics->formulas,
	                               .formula = index,
	                               .definition = definition,
	                               .metric_constants = &metrics->metric_constants};
	int r = metric_find_inputs(&metric, refusal);
	if (r == 0)
		r = metric_groups_add(&metrics->groups, &metrics->metric_constants, &metric.specs, definition->constraint,
		                      refusal);
	if (r < 0) {
		metric_clear(&metric);
		return r;
	}
	*APPEND(metrics->chosen, metrics->n_chosen) = metric;
	char *label = label_of(definition);
	for (size_t i = 0; i < ARRAY_SIZE(substitute_notes); i++)
		if (metric.substitutes & substitute_notes[i].substitute)
			omissions_add_as(&metrics->left_out, substitute_notes[i].opening, label, substitute_notes[i].cause);
	free(label);
	return 0;
}

static bool is_in_group(const Cpcd__Metric *definition, const char *group) {
	for (size_t i = 0; i < definition->n_groups; i++)
		if (strcasecmp(definition->groups[i], group) == 0)
			return true;
	return false;
}

/* A name stands for its first definition and, on a hybrid processor, for that of each other core type. */
static bool is_shadowed(const struct listing *listing, size_t index) {
	const Cpcd__Metric *definition = listing->metrics[index];
	for (size_t i = 0; i < index; i++)
		if (strcasecmp(listing->metrics[i]->name, definition->name) == 0 &&
		    (!*listing->metrics[i]->pmu || strcmp(listing->metrics[i]->pmu, definition->pmu) == 0))
			return true;
	return false;
}

static int fail_unknown(const struct listing *listing, const char *name) {
	for (size_t i = 0; *name && i < listing->n_metrics; i++)
		if (strcasestr(listing->metrics[i]->name, name))
			return fail(-ENOENT,
			            "there is no metric or group '%s'; did you mean '%s'? 'cpcctl list --metrics' shows all", name,
			            listing->metrics[i]->name);
	return fail(-ENOENT, "there is no metric or group '%s'; 'cpcctl list --metrics' shows what there is", name);
}

static int choose_by_name(struct metrics *metrics, const char *name) {
	const struct listing *listing = &metrics->listing;
	struct refusal refusal;
	size_t n_found = 0, n_counted = 0;
	for (size_t i = 0; i < listing->n_metrics; i++) {
		if (strcasecmp(listing->metrics[i]->name, name) != 0 || is_shadowed(listing, i))
			continue;
		if (choose(metrics, i, &refusal) < 0)
			return fail(-EINVAL, "cannot count the metric %s: %s", name, refusal.text);
		n_found++;
	}
	if (n_found)
		return 0;
	for (size_t i = 0; i < listing->n_metrics; i++) {
		if (!is_in_group(listing->metrics[i], name))
			continue;
		n_found++;
		if (choose(metrics, i, &refusal) == 0) {
			n_counted++;
			continue;
		}
		char *label = label_of(listing->metrics[i]);
		omissions_add(&metrics->left_out, label, refusal.text);
		free(label);
	}
	if (!n_found)
		return fail_unknown(listing, name);
	return n_counted ? 0 : fail(-EINVAL, "cannot count any metric of the group %s: %s", name, refusal.text);
}

static int count_requests(const char *spec, size_t *count) {
	struct cpcd_set *set = NULL;
	int r = spec ? checked(cpcd_set_new(spec, &set)) : 0;
	*count = set ? cpcd_set_size(set) : 0;
	cpcd_set_free(set);
	return r;
}

int metrics_plan(struct cpcd_client *client, const struct target *target, const char *names, char **spec,
                 struct metrics **out) {
	struct metrics *metrics = *out = must(calloc(1, sizeof(*metrics)));
	metrics->metric_constants = (struct metric_constants){.client = client, .target = target};
	int r = count_requests(*spec, &metrics->groups.first_request);
	if (r < 0 || (r = listing_fetch(&metrics->listing, client, "", true)) < 0)
		return r;
	metrics->formulas = formulas_new(metrics->listing.metrics, metrics->listing.n_metrics);
	char *copy = must(strdup(names)), *rest = copy;
	for (char *name; (name = strsep(&rest, ","));) {
		name += strspn(name, " ");
		for (size_t length = strlen(name); length && name[length - 1] == ' ';)
			name[--length] = '\0';
		int outcome = choose_by_name(metrics, name);
		r = r < 0 ? r : outcome;
	}
	free(copy);
	for (size_t i = 0; i < metrics->n_chosen; i++)
		metric_locate(&metrics->chosen[i], &metrics->groups);
	metric_groups_append(&metrics->groups, spec);
	if (!*spec)
		append_text(spec, "", "%s", target_clock(target));
	return r;
}

void metrics_free(struct metrics *metrics) {
	if (!metrics)
		return;
	for (size_t i = 0; i < metrics->n_chosen; i++)
		metric_clear(&metrics->chosen[i]);
	free(metrics->chosen);
	metric_groups_clear(&metrics->groups);
	omissions_clear(&metrics->left_out);
	metric_constants_clear(&metrics->metric_constants);
	formulas_free(metrics->formulas);
	listing_clear(&metrics->listing);
	free(metrics);
}

const struct omissions *metrics_left_out(const struct metrics *metrics) {
	return &metrics->left_out;
}

size_t metrics_count(const struct metrics *metrics) {
	return metrics ? metrics->n_chosen : 0;
}

void metrics_fill(struct metrics *metrics, struct results *results) {
	for (size_t line = 0; line < results->n_lines; line++)
		for (size_t i = 0; i < metrics_count(metrics); i++)
			results->lines[line].metrics[i] = metric_value_on(&metrics->chosen[i], results, &results->lines[line]);
}
