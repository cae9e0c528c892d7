#include "client/cpcctl/stat/metrics.h"

#include <ctype.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/stat/chosen_metric.h"
#include "client/metrics/lacking.h"
#include "client/metrics/own_metrics.h"
#include "client/metrics/sources.h"

static const struct {
	enum substitute substitute;
	const char *opening, *cause;
} substitute_notes[] = {
	{SUBSTITUTE_PER_THREAD, "used the per-thread form of",
     "with SMT on, the full form has any-thread events, which need the 'cpus' grant"},
	{SUBSTITUTE_TYPICAL_LATENCY, "used the event table's typical retirement latencies in",
     "to measure them takes sampling, as perf stat --record-tpebs does"},
};

/* A metric whose inputs have been looked for: one that is shown, the base of such a one, or one that is refused. */
struct candidate {
	struct chosen_metric metric;
	int error;
	struct refusal refusal;
	bool is_shown;
};

struct metrics {
	struct own_metrics own;
	struct listing listing;
	const Cpcd__Metric **definitions; /* the user's own, and then the listing's */
	size_t n_definitions;
	struct candidate **candidates; /* for each definition; NULL until it is needed */
	struct formulas *formulas;
	struct metric_constants metric_constants;
	struct chosen_metric **shown;
	size_t n_shown;
	struct metric_groups groups;
	struct omissions left_out;
	bool keeps_going;
};

/* An item of the argument of -M. */
struct item {
	const char *text;
	size_t first_own, end_own; /* the definitions of a file; equal for a name */
};

/* To be freed. */
static char *label_of(const Cpcd__Metric *definition) {
	char *label = must(strdup(definition->name));
	if (*definition->pmu)
		append_text(&label, " ", "[%s]", definition->pmu);
	return label;
}

/* The built-in groups have no cycles. One that a formula names is there, for its type of core or for all. */
static size_t find_base(const struct metrics *metrics, const char *name, const char *pmu) {
	size_t index = 0;
	for (; index + 1 < metrics->n_definitions; index++) {
		const Cpcd__Metric *definition = metrics->definitions[index];
		if (metric_is_of_built_in_group(definition) && strcasecmp(definition->name, name) == 0 &&
		    (!*definition->pmu || strcmp(definition->pmu, pmu) == 0))
			break;
	}
	return index;
}

static struct candidate *find_inputs(struct metrics *metrics, size_t index) {
	if (metrics->candidates[index])
		return metrics->candidates[index];
	struct candidate *candidate = metrics->candidates[index] = must(calloc(1, sizeof(*candidate)));
	struct chosen_metric *metric = &candidate->metric;
	*metric = (struct chosen_metric){.formulas = metrics->formulas,
	                                 .formula = index,
	                                 .definition = metrics->definitions[index],
	                                 .metric_constants = &metrics->metric_constants};
	candidate->error = metric_find_inputs(metric, &candidate->refusal);
	for (size_t i = 0; !candidate->error && i < metric->n_bases; i++) {
		struct candidate *base =
			find_inputs(metrics, find_base(metrics, metric->bases[i].name, metric->definition->pmu));
		metric->bases[i].metric = &base->metric;
		metric->substitutes |= base->metric.substitutes;
		if ((candidate->error = base->error) < 0)
			candidate->refusal = base->refusal;
	}
	return candidate;
}

static int provide_for(struct metrics *metrics, const struct chosen_metric *metric, struct refusal *refusal) {
	int r = 0;
	for (size_t i = 0; r == 0 && i < metric->n_bases; i++)
		r = provide_for(metrics, metric->bases[i].metric, refusal);
	if (r < 0 || (metric_is_of_built_in_group(metric->definition) &&
	              metric_groups_pack(&metrics->groups, &metrics->metric_constants, &metric->specs)))
		return r;
	return metric_groups_add(&metrics->groups, &metrics->metric_constants, &metric->specs,
	                         metric->definition->constraint, refusal);
}

static int choose(struct metrics *metrics, size_t index, struct refusal *refusal) {
	struct candidate *candidate = find_inputs(metrics, index);
	if (candidate->is_shown)
		return 0;
	struct chosen_metric *metric = &candidate->metric;
	if (candidate->error < 0 || (candidate->error = provide_for(metrics, metric, &candidate->refusal)) < 0) {
		*refusal = candidate->refusal;
		return candidate->error;
	}
	candidate->is_shown = true;
	*APPEND(metrics->shown, metrics->n_shown) = metric;
	char *label = label_of(metric->definition);
	for (size_t i = 0; i < ARRAY_SIZE(substitute_notes); i++)
		if (metric->substitutes & substitute_notes[i].substitute)
			omissions_add_as(&metrics->left_out, substitute_notes[i].opening, label, substitute_notes[i].cause);
	free(label);
	return 0;
}

static void leave_out(struct metrics *metrics, size_t index, const char *cause) {
	char *label = label_of(metrics->definitions[index]);
	omissions_add(&metrics->left_out, label, cause);
	free(label);
}

static bool has_bare_hyphen(const char *expression) {
	for (const char *at = expression; (at = strchr(at, '-')); at++)
		if (at > expression && isalnum((unsigned char)at[-1]) && isalpha((unsigned char)at[1]))
			return true;
	return false;
}

/* For a metric that the user has named, or whose file. */
static int choose_or_fail(struct metrics *metrics, size_t index, const char *name) {
	struct refusal refusal;
	if (choose(metrics, index, &refusal) == 0)
		return 0;
	if (metrics->keeps_going) {
		leave_out(metrics, index, refusal.text);
		return 0;
	}
	if (index >= metrics->own.n_all)
		return fail(METRICS_UNCOUNTABLE, "cannot count the metric %s: %s", name, refusal.text);
	const struct own_metric *own = metrics->own.all[index];
	return fail(METRICS_UNCOUNTABLE, "%s:%u: cannot count the metric %s: %s%s", own->definition.source, own->line, name,
	            refusal.text,
	            has_bare_hyphen(own->definition.expression)
	                ? ". A plain hyphen subtracts; within a name, write it as in page\\\\-faults"
	                : "");
}

/* "Flops" stands for what the tables have under that name, if anything. In lower case, a name is built in as well. */
static bool is_only_of_tables(const struct metrics *metrics, const char *name) {
	bool has_capital = false;
	for (const char *letter = name; *letter; letter++)
		has_capital |= isupper((unsigned char)*letter) != 0;
	for (size_t i = metrics->own.n_all; has_capital && i < metrics->n_definitions; i++) {
		const Cpcd__Metric *definition = metrics->definitions[i];
		if (strcmp(definition->source, BUILT_IN_SOURCE) != 0 &&
		    (strcasecmp(definition->name, name) == 0 || metric_is_in_group(definition, name)))
			return true;
	}
	return false;
}

static void note_lacking_core_types(struct metrics *metrics, const char *name) {
	char *types = core_types_lacking(metrics->definitions, metrics->n_definitions, name), *label = NULL;
	if (types) {
		append_text(&label, "", "%s [%s]", name, types);
		omissions_add(&metrics->left_out, label, CORE_TYPE_LACKS);
	}
	free(label);
	free(types);
}

/* Where they fit, the inputs of a whole built-in group are counted together, for each type of core. */
static void pack_built_in_group(struct metrics *metrics, const char *group) {
	struct spec_list inputs = {0};
	const char *pmu = "";
	for (size_t i = 0; i < metrics->n_definitions; i++) {
		const Cpcd__Metric *definition = metrics->definitions[i];
		if (!metric_is_of_built_in_group(definition) || !metric_is_in_group(definition, group))
			continue;
		if (strcmp(definition->pmu, pmu) != 0) {
			metric_groups_pack(&metrics->groups, &metrics->metric_constants, &inputs);
			free(inputs.specs);
			inputs = (struct spec_list){0};
			pmu = definition->pmu;
		}
		const struct candidate *candidate = find_inputs(metrics, i);
		if (!candidate->error)
			spec_list_add_all(&inputs, &candidate->metric.specs);
	}
	metric_groups_pack(&metrics->groups, &metrics->metric_constants, &inputs);
	free(inputs.specs);
}

static int refuse_unknown(const struct metrics *metrics, const char *name, struct refusal *refusal) {
	const struct metric_constants *asked = &metrics->metric_constants;
	const char *group = built_in_group_of(name);
	if (group) {
		/* The daemon says best why there are no hardware counters. */
		if (!target_accepts(asked->target, asked->client, "cycles"))
			return refuse(refusal, NOT_SUPPORTED, "%s: it takes hardware events, and %s", name, cpcd_last_error());
		int r = check_built_in_group(metrics->definitions, metrics->n_definitions, group, refusal);
		return r < 0 ? r : refuse(refusal, NOT_SUPPORTED, "this processor does not tell %s apart; use %s", name, group);
	}
	for (size_t i = 0; *name && i < metrics->n_definitions; i++)
		if (strcasestr(metrics->definitions[i]->name, name))
			return refuse(refusal, BAD_SPEC,
			              "there is no metric or group '%s'; did you mean '%s'? 'cpcctl list --metrics' shows all",
			              name, metrics->definitions[i]->name);
	return refuse(refusal, BAD_SPEC, "there is no metric or group '%s'; 'cpcctl list --metrics' shows what there is",
	              name);
}

int metrics_add_group(struct metrics *metrics, const char *group, struct refusal *refusal) {
	bool with_built_in = !is_only_of_tables(metrics, group);
	if (with_built_in)
		pack_built_in_group(metrics, group);
	size_t n_found = 0, n_counted = 0;
	for (size_t i = 0; i < metrics->n_definitions; i++) {
		const Cpcd__Metric *definition = metrics->definitions[i];
		if (!metric_is_in_group(definition, group) || (!with_built_in && metric_is_of_built_in_group(definition)))
			continue;
		n_found++;
		if (choose(metrics, i, refusal) == 0)
			n_counted++;
		else
			leave_out(metrics, i, refusal->text);
	}
	if (!n_found) {
		int r = refuse_unknown(metrics, group, refusal);
		if (metrics->keeps_going && refusal->code == CPCD__CODE__NOT_SUPPORTED)
			omissions_add(&metrics->left_out, group, refusal->text);
		return r;
	}
	if (!n_counted)
		return refuse(refusal, NOT_SUPPORTED, "cannot count any metric of the group %s: %s", group, refusal->text);
	if (with_built_in)
		note_lacking_core_types(metrics, group);
	return 0;
}

/* A name stands for its first definition and, on a hybrid processor, for that of each other core type. */
static bool is_shadowed(const struct metrics *metrics, size_t index, bool with_built_in) {
	const Cpcd__Metric *definition = metrics->definitions[index];
	for (size_t i = 0; i < index; i++) {
		const Cpcd__Metric *earlier = metrics->definitions[i];
		if (strcasecmp(earlier->name, definition->name) == 0 &&
		    (with_built_in || !metric_is_of_built_in_group(earlier)) &&
		    (!*earlier->pmu || strcmp(earlier->pmu, definition->pmu) == 0))
			return true;
	}
	return !with_built_in && metric_is_of_built_in_group(definition);
}

static bool is_defined(const Cpcd__Metric *const *definitions, size_t n_definitions, const char *name) {
	for (size_t i = 0; i < n_definitions; i++)
		if (strcasecmp(definitions[i]->name, name) == 0 || metric_is_in_group(definitions[i], name))
			return true;
	return false;
}

/* Where no table has perf's groups of top-down levels 1 and 2, the built-in ones stand in. */
static int choose_group(struct metrics *metrics, const char *name, struct refusal *refusal) {
	bool is_free = !is_defined(metrics->definitions, metrics->n_definitions, name);
	if (!is_free || strcasecmp(name, "TopdownL2") != 0)
		return metrics_add_group(metrics, is_free && strcasecmp(name, "TopdownL1") == 0 ? "topdown" : name, refusal);
	bool has_any = false;
	int r = 0;
	for (const struct built_in_group *parts = &built_in_groups[N_MAIN_GROUPS]; parts->name; parts++) {
		if ((r = metrics_add_group(metrics, parts->name, refusal)) == 0)
			has_any = true;
		else if (!metrics->keeps_going)
			omissions_add(&metrics->left_out, parts->name, refusal->text);
	}
	return has_any ? 0 : r;
}

static int choose_by_name(struct metrics *metrics, const char *name) {
	bool with_built_in = !is_only_of_tables(metrics, name), found = false, found_built_in = false;
	for (size_t i = 0; i < metrics->n_definitions; i++) {
		if (strcasecmp(metrics->definitions[i]->name, name) != 0 || is_shadowed(metrics, i, with_built_in))
			continue;
		if (choose_or_fail(metrics, i, name) < 0)
			return METRICS_UNCOUNTABLE;
		found = true;
		found_built_in |= metric_is_of_built_in_group(metrics->definitions[i]);
	}
	if (found_built_in)
		note_lacking_core_types(metrics, name);
	struct refusal refusal;
	if (found || choose_group(metrics, name, &refusal) == 0)
		return 0;
	if (refusal.code != CPCD__CODE__NOT_SUPPORTED)
		return fail(-ENOENT, "%s", refusal.text);
	return metrics->keeps_going ? 0 : fail(METRICS_UNCOUNTABLE, "%s", refusal.text);
}

static int choose_item(struct metrics *metrics, const struct item *item) {
	int r = item->first_own == item->end_own ? choose_by_name(metrics, item->text) : 0;
	for (size_t i = item->first_own; i < item->end_own; i++)
		if (choose_or_fail(metrics, i, metrics->definitions[i]->name) < 0)
			r = METRICS_UNCOUNTABLE;
	return r;
}

static int fetch(struct cpcd_client *client, const struct target *target, const char *spec, const char *pattern,
                 struct metrics **out) {
	struct metrics *metrics = *out = must(calloc(1, sizeof(*metrics)));
	metrics->metric_constants = (struct metric_constants){.client = client, .target = target};
	int r = count_requests(spec, &metrics->groups.first_request);
	return r < 0 ? r : listing_fetch(&metrics->listing, client, pattern, true);
}

static void gather_definitions(struct metrics *metrics) {
	for (size_t i = 0; i < metrics->own.n_all; i++)
		*APPEND(metrics->definitions, metrics->n_definitions) = &metrics->own.all[i]->definition;
	for (size_t i = 0; i < metrics->listing.n_metrics; i++)
		*APPEND(metrics->definitions, metrics->n_definitions) = metrics->listing.metrics[i];
	metrics->candidates = NEW_ARRAY(struct candidate *, metrics->n_definitions);
	metrics->formulas = formulas_new(metrics->definitions, metrics->n_definitions);
}

int metrics_begin(struct cpcd_client *client, const struct target *target, const char *spec, struct metrics **out) {
	int r = fetch(client, target, spec, BUILT_IN_PATTERN, out);
	gather_definitions(*out);
	return r;
}

void metrics_end(struct metrics *metrics, char **spec) {
	for (size_t i = 0; i < metrics->n_shown; i++)
		metric_locate(metrics->shown[i], &metrics->groups);
	metric_groups_append(&metrics->groups, spec);
	if (!*spec)
		append_text(spec, "", "%s", target_clock(metrics->metric_constants.target));
}

/* Cuts `names` up, and reads the files among them. Those come before the user's directory, whose names they hide. */
static int read_items(struct metrics *metrics, char *names, struct item **items, size_t *n_items) {
	struct refusal refusal;
	int r = 0;
	for (char *name; r == 0 && (name = strsep(&names, ","));) {
		name += strspn(name, " ");
		for (size_t length = strlen(name); length && name[length - 1] == ' ';)
			name[--length] = '\0';
		size_t first_own = metrics->own.n_all;
		if (is_metric_file(name) && !is_defined(metrics->listing.metrics, metrics->listing.n_metrics, name))
			r = own_metrics_read_file(&metrics->own, name, &refusal);
		*APPEND(*items, *n_items) = (struct item){name, first_own, metrics->own.n_all};
	}
	if (r == 0)
		r = own_metrics_read_directory(&metrics->own, &refusal);
	return r < 0 ? fail(r, "%s", refusal.text) : 0;
}

static int plan(struct metrics *metrics, const char *names, char **spec) {
	char *copy = must(strdup(names));
	struct item *items = NULL;
	size_t n_items = 0;
	int r = read_items(metrics, copy, &items, &n_items);
	if (r == 0) {
		gather_definitions(metrics);
		for (size_t i = 0; i < n_items; i++) {
			int outcome = choose_item(metrics, &items[i]);
			r = r < 0 ? r : outcome;
		}
		metrics_end(metrics, spec);
	}
	free(items);
	free(copy);
	return r;
}

int metrics_plan(struct cpcd_client *client, const struct target *target, const char *names, char **spec,
                 struct metrics **out) {
	int r = fetch(client, target, *spec, "", out);
	return r < 0 ? r : plan(*out, names, spec);
}

int metrics_plan_keeping_going(struct cpcd_client *client, const struct target *target, const char *names, char **spec,
                               struct metrics **out) {
	int r = fetch(client, target, *spec, "", out);
	(*out)->keeps_going = true;
	return r < 0 ? r : plan(*out, names, spec);
}

void metrics_free(struct metrics *metrics) {
	if (!metrics)
		return;
	for (size_t i = 0; i < metrics->n_definitions; i++) {
		if (metrics->candidates[i])
			metric_clear(&metrics->candidates[i]->metric);
		free(metrics->candidates[i]);
	}
	free(metrics->candidates);
	free(metrics->shown);
	free(metrics->definitions);
	metric_groups_clear(&metrics->groups);
	omissions_clear(&metrics->left_out);
	metric_constants_clear(&metrics->metric_constants);
	formulas_free(metrics->formulas);
	listing_clear(&metrics->listing);
	own_metrics_clear(&metrics->own);
	free(metrics);
}

const struct omissions *metrics_left_out(const struct metrics *metrics) {
	return &metrics->left_out;
}

size_t metrics_count(const struct metrics *metrics) {
	return metrics ? metrics->n_shown : 0;
}

void metrics_fill(struct metrics *metrics, struct results *results) {
	for (size_t line = 0; line < results->n_lines; line++)
		for (size_t i = 0; i < metrics_count(metrics); i++)
			results->lines[line].metrics[i] = metric_value_on(metrics->shown[i], results, &results->lines[line]);
}
