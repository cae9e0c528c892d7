#include "client/cpcctl/stat/chosen_metric.h"

#include <string.h>

#include "client/metrics/sources.h"
#include "proto/util/must.h"

#define TSC_OF_CORE_TYPE "msr/tsc,cpu="

struct metric_input {
	char *name;   /* as in the expression */
	char *spec;   /* as it is bound */
	size_t index; /* in the metric's `specs` */
};

/* One evaluation: on a line of results or, while the inputs are being found, on none. */
struct scope {
	struct chosen_metric *metric;
	const struct results *results;
	const struct line *line;
	int error; /* of a leaf that has no value here */
	struct refusal refusal;
};

/* A metric of one core type means that type's share of each event that it has. To be freed. */
static char *spec_of(const struct chosen_metric *metric, const char *name) {
	const char *pmu = metric->definition->pmu;
	char *spec = NULL;
	if (*pmu && !strchr(name, '/')) {
		const char *mode = strchrnul(name, ':');
		append_text(&spec, "", "%s/%.*s/%s", pmu, (int)(mode - name), name, mode + (*mode != '\0'));
		if (metric_is_of_built_in_group(metric->definition) ||
		    metric_constants_find(metric->metric_constants, LEAF_HAS_EVENT, spec) == 1)
			return spec;
		free(spec);
	}
	return must(strdup(name));
}

/* NULL while the inputs are being found; the event is then one of them. */
static const struct measurement *input_measurement(struct scope *scope, const char *name) {
	struct chosen_metric *metric = scope->metric;
	for (size_t i = 0; i < metric->n_inputs; i++)
		if (strcasecmp(metric->inputs[i].name, name) == 0)
			return scope->line ? &scope->line->measurements[metric->requests[metric->inputs[i].index]] : NULL;
	if (!scope->line) {
		struct metric_input input = {.name = must(strdup(name)), .spec = spec_of(metric, name)};
		input.index = spec_list_add(&metric->specs, input.spec);
		*APPEND(metric->inputs, metric->n_inputs) = input;
	}
	return NULL;
}

/* Expressions are written for raw counts, without the event's own scale. */
static double input_count(struct scope *scope, const char *name) {
	const struct measurement *measurement = input_measurement(scope, name);
	return measurement ? (double)measurement->count : NAN;
}

static int refuse_unknown(struct scope *scope, enum leaf_kind kind, const char *name) {
	const struct metric_constants *metric_constants = scope->metric->metric_constants;
	if (kind == LEAF_LATENCY)
		return refuse(&scope->refusal, NOT_SUPPORTED,
		              "it needs the retirement latency of %s, which takes sampling with PEBS, and the event table has "
		              "no typical value; use perf stat --record-tpebs",
		              name);
	if (kind == LEAF_SOURCE_COUNT && !target_accepts(metric_constants->target, metric_constants->client, name))
		return refuse(&scope->refusal, NOT_SUPPORTED, "%s", cpcd_last_error());
	return refuse(&scope->refusal, NOT_SUPPORTED,
	              "it needs a fact about '%s' that this machine does not give; count its events with -e", name);
}

static double metric_constant(struct scope *scope, enum leaf_kind kind, const char *name) {
	double value = metric_constants_find(scope->metric->metric_constants, kind, name);
	if (isnan(value) && !scope->error)
		scope->error = refuse_unknown(scope, kind, name);
	return value;
}

static double typical_latency(struct scope *scope, enum leaf_kind kind, const char *name) {
	char *spec = spec_of(scope->metric, name);
	double value = metric_constant(scope, kind, spec);
	free(spec);
	scope->metric->substitutes |= SUBSTITUTE_TYPICAL_LATENCY;
	return value;
}

/* An event of one core type is enabled for just the time that the target spends on such cores. */
static double time_on_core_type(struct scope *scope, const char *pmu) {
	char *name = NULL;
	append_text(&name, "", "%.*s/instructions/", (int)strcspn(pmu, "/"), pmu);
	const struct measurement *measurement = input_measurement(scope, name);
	free(name);
	return measurement ? (double)measurement->enabled_ns : NAN;
}

static double ticks(struct scope *scope, double ns) {
	return ns / 1e9 * metric_constant(scope, LEAF_METRIC_CONSTANT, "system_tsc_freq");
}

static double look_up_name(struct scope *scope, const char *name) {
	if (strcasecmp(name, "duration_time") == 0)
		return scope->results ? results_elapsed_ns(scope->results, scope->line) / 1e9 : NAN;
	if (strcasecmp(name, "TSC") == 0)
		return ticks(scope, input_count(scope, target_clock(scope->metric->metric_constants->target)));
	if (strncasecmp(name, TSC_OF_CORE_TYPE, strlen(TSC_OF_CORE_TYPE)) == 0)
		return ticks(scope, time_on_core_type(scope, name + strlen(TSC_OF_CORE_TYPE)));
	if (strchr(name, '?') && !scope->error)
		scope->error = refuse(&scope->refusal, NOT_SUPPORTED,
		                      "it has a value for each chip or core, which the '?' in %s stands for; count that "
		                      "event with -e, and put a number there",
		                      name);
	return input_count(scope, name);
}

static double base_value(struct scope *scope, const char *name) {
	struct chosen_metric *metric = scope->metric;
	for (size_t i = 0; i < metric->n_bases; i++)
		if (strcasecmp(metric->bases[i].name, name) == 0)
			return metric->bases[i].value;
	if (!scope->line)
		*APPEND(metric->bases, metric->n_bases) = (struct metric_base){.name = must(strdup(name)), .value = NAN};
	return NAN;
}

static double look_up(void *context, enum leaf_kind kind, const char *name) {
	struct scope *scope = context;
	if (kind == LEAF_NAME)
		return look_up_name(scope, name);
	if (kind == LEAF_GROUP_METRIC)
		return base_value(scope, name);
	if (kind == LEAF_LATENCY || kind == LEAF_HAS_LATENCY)
		return typical_latency(scope, kind, name);
	double value = metric_constant(scope, kind, name);
	if (kind == LEAF_IS_WITHHELD && value == 1)
		scope->metric->substitutes |= SUBSTITUTE_PER_THREAD;
	return value;
}

int metric_find_inputs(struct chosen_metric *metric, struct refusal *refusal) {
	struct scope scope = {.metric = metric};
	double value;
	int r = formulas_evaluate(metric->formulas, metric->formula, look_up, &scope, &value, refusal);
	if (r == 0 && (r = scope.error) < 0)
		*refusal = scope.refusal;
	return r;
}

/* Widens a range of indexes to hold all the requests that it rests on. */
static void locate(struct chosen_metric *metric, const struct metric_groups *groups, size_t *low, size_t *high) {
	if (!metric->requests) {
		metric->requests = NEW_ARRAY(size_t, metric->specs.n_specs);
		metric_groups_locate(groups, &metric->specs, metric->requests);
	}
	for (size_t i = 0; i < metric->specs.n_specs; i++) {
		*low = min_u64(*low, metric->requests[i]);
		*high = max_u64(*high, metric->requests[i]);
	}
	for (size_t i = 0; i < metric->n_bases; i++)
		locate(metric->bases[i].metric, groups, low, high);
}

void metric_locate(struct chosen_metric *metric, const struct metric_groups *groups) {
	size_t low = SIZE_MAX, high = 0;
	locate(metric, groups, &low, &high);
	metric->together = low > high || metric_groups_are_one(groups, low, high);
}

/* What the inputs of a metric, and those of its bases, say of its value. */
struct evidence {
	struct metric_value *out;
	const struct measurement *least_covered;
	unsigned pass;
};

static void take_input(struct evidence *evidence, const struct column *column, const struct measurement *measurement) {
	struct metric_value *out = evidence->out;
	out->state = worse_state(out->state, measurement->state);
	out->cause = either_cause(out->cause, measurement->cause);
	if (column_has_chosen_mode(column))
		out->mode = column->mode;
	if (!evidence->least_covered || measurement_coverage(measurement) < measurement_coverage(evidence->least_covered)) {
		evidence->least_covered = measurement;
		out->enabled_ns = measurement->enabled_ns;
		out->running_ns = measurement->running_ns;
	}
	if (evidence->pass && column->pass && column->pass != evidence->pass) {
		out->state = worse_state(out->state, CPCD_STATE_ESTIMATED);
		out->basis = "inputs counted in different runs";
	}
	evidence->pass = column->pass ? column->pass : evidence->pass;
}

/* Before its ScaleUnit. */
static double evaluate_on(struct chosen_metric *metric, const struct results *results, const struct line *line,
                          struct evidence *evidence) {
	for (size_t i = 0; i < metric->n_bases; i++)
		metric->bases[i].value = evaluate_on(metric->bases[i].metric, results, line, evidence);
	for (size_t i = 0; i < metric->specs.n_specs; i++)
		take_input(evidence, &results->columns[metric->requests[i]], &line->measurements[metric->requests[i]]);
	struct scope scope = {.metric = metric, .results = results, .line = line};
	struct refusal refusal;
	double value;
	return formulas_evaluate(metric->formulas, metric->formula, look_up, &scope, &value, &refusal) == 0 ? value : NAN;
}

/* Exact inputs were all counted all the time, so they need no group to make an exact result. */
struct metric_value metric_value_on(struct chosen_metric *metric, const struct results *results,
                                    const struct line *line) {
	const Cpcd__Metric *definition = metric->definition;
	struct metric_value out = {
		.name = definition->name,
		.pmu = definition->pmu,
		.state = metric->substitutes ? CPCD_STATE_ESTIMATED : CPCD_STATE_EXACT,
		.mode = CPCD_MODE_ALL,
		.basis = metric->substitutes & SUBSTITUTE_PER_THREAD        ? "per-thread form"
	             : metric->substitutes & SUBSTITUTE_TYPICAL_LATENCY ? "typical latencies"
	             : metric->together                                 ? "inputs counted together"
	                                                                : "inputs counted at different times",
	};
	double value = evaluate_on(metric, results, line, &(struct evidence){.out = &out});
	/* Adding 0 turns -0 into 0. */
	value = value * scale_of(definition->scale_unit, &out.unit) + 0;
	out.value = out.state != CPCD_STATE_WAITING && isfinite(value) ? value : NAN;
	return out;
}

void metric_clear(struct chosen_metric *metric) {
	for (size_t i = 0; i < metric->n_inputs; i++) {
		free(metric->inputs[i].name);
		free(metric->inputs[i].spec);
	}
	free(metric->inputs);
	for (size_t i = 0; i < metric->n_bases; i++)
		free(metric->bases[i].name);
	free(metric->bases);
	free(metric->specs.specs);
	free(metric->requests);
	*metric = (struct chosen_metric){0};
}
