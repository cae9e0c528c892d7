#include "client/cpcctl/metrics.h"

#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/facts.h"
#include "client/cpcctl/formulas.h"
#include "client/cpcctl/memory.h"
#include "client/cpcctl/message.h"
#include "proto/spec.h"

struct input {
	char *name;     /* as in the expression */
	char *spec;     /* as it is bound */
	size_t request; /* its index in the set */
};

struct metric {
	size_t definition;
	struct input *inputs;
	size_t n_inputs;
	bool together;
};

struct request {
	const char *spec;
	size_t group; /* 0 for none */
};

struct metrics {
	struct listing listing;
	struct formulas *formulas;
	struct facts facts;
	struct metric *chosen;
	size_t n_chosen;
	size_t first_request; /* those before it are the user's own */
	struct request *requests;
	size_t n_requests;
	struct omissions left_out;
};

/* One metric being evaluated: on a line of a sheet or, while its inputs are being found, on none. */
struct scope {
	struct metrics *metrics;
	struct metric *metric;
	const struct sheet *sheet;
	const struct line *line;
	const char *unknown_fact;
};

static const Cpcd__Metric *definition_of(const struct metrics *metrics, const struct metric *metric) {
	return metrics->listing.metrics[metric->definition];
}

/* A metric of one core type means that type's share of each event that it has. */
static char *input_spec(struct scope *scope, const char *name) {
	const char *pmu = definition_of(scope->metrics, scope->metric)->pmu;
	char *spec = NULL;
	if (*pmu && !strchr(name, '/')) {
		const char *mode = strchrnul(name, ':');
		append_text(&spec, "", "%s/%.*s/%s", pmu, (int)(mode - name), name, mode + (*mode != '\0'));
		if (facts_find(&scope->metrics->facts, LEAF_HAS_EVENT, spec) == 1)
			return spec;
		free(spec);
	}
	return must(strdup(name));
}

/* Expressions are written for raw counts, without the event's own scale. */
static double input_count(struct scope *scope, const char *name) {
	struct metric *metric = scope->metric;
	for (size_t i = 0; i < metric->n_inputs; i++)
		if (strcasecmp(metric->inputs[i].name, name) == 0)
			return scope->line ? (double)scope->line->figures[metric->inputs[i].request].count : NAN;
	if (!scope->line) {
		struct input input = {.name = must(strdup(name)), .spec = input_spec(scope, name)};
		*APPEND(metric->inputs, metric->n_inputs) = input;
	}
	return NAN;
}

static double fact(struct scope *scope, enum leaf_kind kind, const char *name) {
	double value = facts_find(&scope->metrics->facts, kind, name);
	if (isnan(value))
		scope->unknown_fact = name;
	return value;
}

static double look_up(void *context, enum leaf_kind kind, const char *name) {
	struct scope *scope = context;
	if (kind != LEAF_NAME)
		return fact(scope, kind, name);
	if (strcasecmp(name, "duration_time") == 0)
		return scope->sheet ? scope->sheet->elapsed_ns / 1e9 : NAN;
	if (strcasecmp(name, "TSC") == 0)
		return input_count(scope, target_clock(scope->metrics->facts.target)) / 1e9 *
		       fact(scope, LEAF_FACT, "system_tsc_freq");
	return input_count(scope, name);
}

static void clear_metric(struct metric *metric) {
	for (size_t i = 0; i < metric->n_inputs; i++) {
		free(metric->inputs[i].name);
		free(metric->inputs[i].spec);
	}
	free(metric->inputs);
}

static bool dry_run(const struct metrics *metrics, const struct metric *metric, bool as_group) {
	char *spec = NULL;
	for (size_t i = 0; i < metric->n_inputs; i++)
		append_text(&spec, ",", "%s%s%s", as_group && !i ? "{" : "", metric->inputs[i].spec,
		            as_group && i + 1 == metric->n_inputs ? "}" : "");
	bool accepted = !spec || target_accepts(metrics->facts.target, metrics->facts.client, spec);
	free(spec);
	return accepted;
}

#define ANY_GROUP SIZE_MAX

/* Points each input at a request of the group, if it has one; and gives the number of those that have none. */
static size_t share_requests(const struct metrics *metrics, struct metric *metric, size_t group) {
	size_t n_missing = 0;
	for (size_t i = 0; i < metric->n_inputs; i++) {
		size_t found = 0;
		while (found < metrics->n_requests && ((group != ANY_GROUP && metrics->requests[found].group != group) ||
		                                       strcasecmp(metrics->requests[found].spec, metric->inputs[i].spec) != 0))
			found++;
		metric->inputs[i].request = found < metrics->n_requests ? metrics->first_request + found : SIZE_MAX;
		n_missing += found == metrics->n_requests;
	}
	return n_missing;
}

static void add_requests(struct metrics *metrics, struct metric *metric, size_t group) {
	for (size_t i = 0; i < metric->n_inputs; i++)
		if (group || metric->inputs[i].request == SIZE_MAX) {
			metric->inputs[i].request = metrics->first_request + metrics->n_requests;
			*APPEND(metrics->requests, metrics->n_requests) = (struct request){metric->inputs[i].spec, group};
		}
}

/* Prefers an earlier metric's group that has all the inputs, then a group of its own, then any requests at all. */
static int place_inputs(struct metrics *metrics, struct metric *metric, struct refusal *refusal) {
	size_t room = SET_REQUESTS_MAX - metrics->first_request - metrics->n_requests;
	metric->together = true;
	for (size_t group = 1; group <= metrics->n_chosen; group++)
		if (share_requests(metrics, metric, group) == 0)
			return 0;
	if (metric->n_inputs > 1 && metric->n_inputs <= room && dry_run(metrics, metric, true)) {
		add_requests(metrics, metric, metrics->n_chosen + 1);
		return 0;
	}
	metric->together = metric->n_inputs <= 1;
	if (!dry_run(metrics, metric, false))
		return refuse(refusal, NOT_SUPPORTED, "%s", cpcd_last_error());
	if (share_requests(metrics, metric, ANY_GROUP) > room)
		return refuse(refusal, BAD_SPEC, "a set holds at most %d requests; count fewer metrics at one time",
		              SET_REQUESTS_MAX);
	add_requests(metrics, metric, 0);
	return 0;
}

static int choose(struct metrics *metrics, size_t definition, struct refusal *refusal) {
	for (size_t i = 0; i < metrics->n_chosen; i++)
		if (metrics->chosen[i].definition == definition)
			return 0;
	struct metric metric = {.definition = definition};
	struct scope scope = {.metrics = metrics, .metric = &metric};
	double value;
	int r = formulas_evaluate(metrics->formulas, definition, look_up, &scope, &value, refusal);
	if (r == 0 && scope.unknown_fact)
		r = refuse(refusal, NOT_SUPPORTED, "it needs a fact about '%s' that this machine does not give",
		           scope.unknown_fact);
	if (r == 0 && (r = place_inputs(metrics, &metric, refusal)) == 0)
		*APPEND(metrics->chosen, metrics->n_chosen) = metric;
	else
		clear_metric(&metric);
	return r;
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
		char *label = must(strdup(listing->metrics[i]->name));
		if (*listing->metrics[i]->pmu)
			append_text(&label, " ", "[%s]", listing->metrics[i]->pmu);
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
	metrics->facts = (struct facts){.client = client, .target = target};
	int r = count_requests(*spec, &metrics->first_request);
	if (r < 0 || (r = listing_fetch(&metrics->listing, client, "", true)) < 0)
		return r;
	metrics->formulas = formulas_new(metrics->listing.metrics, metrics->listing.n_metrics);
	char *copy = must(strdup(names)), *rest = copy;
	for (char *name; r == 0 && (name = strsep(&rest, ","));) {
		name += strspn(name, " ");
		for (size_t length = strlen(name); length && name[length - 1] == ' ';)
			name[--length] = '\0';
		r = choose_by_name(metrics, name);
	}
	free(copy);
	for (size_t i = 0; i < metrics->n_requests; i++) {
		size_t group = metrics->requests[i].group;
		bool opens = group && (i == 0 || metrics->requests[i - 1].group != group);
		bool closes = group && (i + 1 == metrics->n_requests || metrics->requests[i + 1].group != group);
		append_text(spec, ",", "%s%s%s", opens ? "{" : "", metrics->requests[i].spec, closes ? "}" : "");
	}
	if (!*spec)
		append_text(spec, "", "%s", target_clock(target));
	return r;
}

void metrics_free(struct metrics *metrics) {
	if (!metrics)
		return;
	for (size_t i = 0; i < metrics->n_chosen; i++)
		clear_metric(&metrics->chosen[i]);
	free(metrics->chosen);
	free(metrics->requests);
	omissions_clear(&metrics->left_out);
	facts_clear(&metrics->facts);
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

/* Exact inputs were all counted all the time, so they need no group to make an exact result. */
static struct metric_value value_on(struct scope *scope) {
	const struct metric *metric = scope->metric;
	const Cpcd__Metric *definition = definition_of(scope->metrics, metric);
	struct metric_value out = {
		.name = definition->name, .pmu = definition->pmu, .mode = CPCD_MODE_ALL, .together = metric->together};
	for (size_t i = 0; i < metric->n_inputs; i++) {
		const struct column *column = &scope->sheet->columns[metric->inputs[i].request];
		out.state = worse_state(out.state, scope->line->figures[metric->inputs[i].request].state);
		if (column_has_chosen_mode(column))
			out.mode = column->mode;
	}
	struct refusal refusal;
	double value;
	int r = formulas_evaluate(scope->metrics->formulas, metric->definition, look_up, scope, &value, &refusal);
	/* Adding 0 turns -0 into 0. */
	value = value * scale_of(definition->scale_unit, &out.unit) + 0;
	out.value = r == 0 && out.state != CPCD_STATE_WAITING && isfinite(value) ? value : NAN;
	return out;
}

void metrics_fill(struct metrics *metrics, struct sheet *sheet) {
	for (size_t line = 0; line < sheet->n_lines; line++)
		for (size_t i = 0; i < metrics_count(metrics); i++) {
			struct scope scope = {metrics, &metrics->chosen[i], sheet, &sheet->lines[line], NULL};
			sheet->lines[line].metrics[i] = value_on(&scope);
		}
}
