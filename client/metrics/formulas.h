/* The definitions of metrics, which may refer to each other. Knows nothing of the daemon. */
#pragma once

#include "client/metrics/expression.h"

struct formulas;

/* The definitions must outlive it. Each is parsed when it is first needed. */
struct formulas *formulas_new(const Cpcd__Metric *const *definitions, size_t n_definitions);
void formulas_free(struct formulas *formulas);

/*
 * Evaluates one, before its ScaleUnit. `lookup` gets the leaves that are not metrics, and the metrics of the built-in
 * groups, which are counted on their own. Refuses a broken expression, a cycle, and references that go too deep.
 */
int formulas_evaluate(struct formulas *formulas, size_t index, leaf_lookup *lookup, void *context, double *value,
                      struct refusal *refusal);

/* Splits a ScaleUnit such as "100%" or "6.1e-5MiB". */
double scale_of(const char *scale_unit, const char **unit);
