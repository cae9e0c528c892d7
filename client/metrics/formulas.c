#include "client/metrics/formulas.h"

#include <math.h>
#include <string.h>

#include "client/metrics/sources.h"
#include "proto/util/must.h"

#define REFERENCE_DEPTH_MAX 32

struct formula {
	const Cpcd__Metric *definition;
	struct expression *expression;
	bool in_progress;
	/* Each is evaluated once in a pass, however often it is referred to. */
	uint64_t pass;
	double value;
};

struct formulas {
	struct formula *all;
	size_t n_all;
	uint64_t pass;
};

struct evaluation {
	struct formulas *formulas;
	const struct formula *current;
	unsigned depth;
	leaf_lookup *lookup;
	void *context;
	int error;
	struct refusal *refusal;
};

struct formulas *formulas_new(const Cpcd__Metric *const *definitions, size_t n_definitions) {
	struct formulas *formulas = must(malloc(sizeof(*formulas)));
	*formulas = (struct formulas){.all = NEW_ARRAY(struct formula, n_definitions), .n_all = n_definitions};
	for (size_t i = 0; i < n_definitions; i++)
		formulas->all[i].definition = definitions[i];
	return formulas;
}

void formulas_free(struct formulas *formulas) {
	if (!formulas)
		return;
	for (size_t i = 0; i < formulas->n_all; i++)
		expression_free(formulas->all[i].expression);
	free(formulas->all);
	free(formulas);
}

/* Neither tables nor a user's files can change what a built-in group means, nor the files what a table means. */
static bool may_refer(const Cpcd__Metric *from, const Cpcd__Metric *to) {
	return metric_is_of_built_in_group(from) ? metric_is_of_built_in_group(to)
	                                         : metric_is_own(from) || !metric_is_own(to);
}

/* A table means its own metric of that name, for the same core type, before a built-in one. */
static struct formula *find_reference(const struct evaluation *evaluation, const char *name) {
	const Cpcd__Metric *from = evaluation->current->definition;
	struct formula *best = NULL;
	int best_rank = -1;
	for (size_t i = 0; i < evaluation->formulas->n_all; i++) {
		const Cpcd__Metric *candidate = evaluation->formulas->all[i].definition;
		if (strcasecmp(candidate->name, name) != 0 || !may_refer(from, candidate))
			continue;
		bool same_type = strcmp(candidate->pmu, from->pmu) == 0;
		int rank = 2 * (strcmp(candidate->source, from->source) == 0) + same_type;
		if ((same_type || !*candidate->pmu || !*from->pmu) && rank > best_rank) {
			best = &evaluation->formulas->all[i];
			best_rank = rank;
		}
	}
	return best;
}

static double evaluate(struct evaluation *evaluation, struct formula *formula);

static const char *what_to_mend(const Cpcd__Metric *definition) {
	return metric_is_own(definition) ? definition->source : "the event tables";
}

/* A name from elsewhere does not hide an event: branch-mispredicts is both. */
static bool means_event(const struct evaluation *evaluation, const Cpcd__Metric *to) {
	const Cpcd__Metric *from = evaluation->current->definition;
	return strcmp(from->source, to->source) != 0 && (metric_is_own(from) || metric_is_of_built_in_group(to)) &&
	       evaluation->lookup(evaluation->context, LEAF_HAS_EVENT, to->name) == 1;
}

static double look_up(void *context, enum leaf_kind kind, const char *name) {
	struct evaluation *evaluation = context;
	if (evaluation->error)
		return NAN;
	struct formula *formula = kind == LEAF_NAME || kind == LEAF_IS_WITHHELD ? find_reference(evaluation, name) : NULL;
	if (!formula || means_event(evaluation, formula->definition))
		return evaluation->lookup(evaluation->context, kind, name);
	if (kind == LEAF_IS_WITHHELD)
		return 0;
	const Cpcd__Metric *from = evaluation->current->definition, *to = formula->definition;
	if (*to->pmu && !*from->pmu && (metric_is_own(from) || metric_is_of_built_in_group(to))) {
		evaluation->error = refuse(evaluation->refusal, BAD_SPEC,
		                           "%s has a value for each type of core; give %s a \"Unit\" such as \"%s\"", name,
		                           from->name, to->pmu);
		return NAN;
	}
	return metric_is_of_built_in_group(to) ? evaluation->lookup(evaluation->context, LEAF_GROUP_METRIC, name)
	                                       : evaluate(evaluation, formula);
}

static int check_usable(const struct evaluation *evaluation, struct formula *formula) {
	struct refusal *refusal = evaluation->refusal;
	const char *name = formula->definition->name, *origin = what_to_mend(formula->definition);
	if (formula->in_progress)
		return refuse(refusal, BAD_SPEC, "%s is defined in terms of itself; mend %s", name, origin);
	if (evaluation->depth == REFERENCE_DEPTH_MAX)
		return refuse(refusal, BAD_SPEC, "metrics refer to each other more than %d deep, at %s; mend %s",
		              REFERENCE_DEPTH_MAX, name, origin);
	if (!formula->expression && expression_parse(formula->definition->expression, &formula->expression, refusal) < 0)
		return refuse(refusal, BAD_SPEC, "the expression of %s is broken: %s; mend %s", name, refusal->text, origin);
	return 0;
}

static double evaluate(struct evaluation *evaluation, struct formula *formula) {
	if (formula->pass == evaluation->formulas->pass)
		return formula->value;
	if ((evaluation->error = check_usable(evaluation, formula)) < 0)
		return NAN;
	const struct formula *caller = evaluation->current;
	evaluation->current = formula;
	evaluation->depth++;
	formula->in_progress = true;
	formula->value = expression_evaluate(formula->expression, look_up, evaluation);
	formula->pass = evaluation->formulas->pass;
	formula->in_progress = false;
	evaluation->depth--;
	evaluation->current = caller;
	return formula->value;
}

int formulas_evaluate(struct formulas *formulas, size_t index, leaf_lookup *lookup, void *context, double *value,
                      struct refusal *refusal) {
	struct evaluation evaluation = {.formulas = formulas, .lookup = lookup, .context = context, .refusal = refusal};
	formulas->pass++;
	*value = evaluate(&evaluation, &formulas->all[index]);
	return evaluation.error;
}

double scale_of(const char *scale_unit, const char **unit) {
	char *end = (char *)scale_unit;
	double scale = *scale_unit && strchr("0123456789.", *scale_unit) ? strtod(scale_unit, &end) : 1;
	*unit = end + strspn(end, " ");
	return scale;
}
