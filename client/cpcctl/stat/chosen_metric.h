/* One metric on this machine and target: the requests that its formula needs, and its value from their readings. */
#pragma once

#include "client/cpcctl/output/results.h"
#include "client/cpcctl/stat/metric_groups.h"
#include "client/metrics/formulas.h"

/* What stands in for a part of a formula that cannot be counted. Either makes the value an estimate. */
enum substitute {
	SUBSTITUTE_PER_THREAD = 1 << 0,     /* the formula's form for SMT off, in place of any-thread events */
	SUBSTITUTE_TYPICAL_LATENCY = 1 << 1 /* the table's retirement latency, in place of a measured one */
};

struct metric_input;

/* Starts with only the first four members set. They must outlive it. */
struct chosen_metric {
	struct formulas *formulas;
	size_t formula;
	const Cpcd__Metric *definition;
	struct metric_constants *metric_constants;
	struct metric_input *inputs;
	size_t n_inputs;
	struct spec_list specs; /* of the inputs */
	unsigned substitutes;
	size_t *requests; /* the index in the set of each of `specs` */
	bool together;
};

/* Finds the inputs and substitutes. Clear the metric even after a failure. */
int metric_find_inputs(struct chosen_metric *metric, struct refusal *refusal);

/* Finds the inputs in the set, once every metric has been added to the groups. */
void metric_locate(struct chosen_metric *metric, const struct metric_groups *groups);

struct metric_value metric_value_on(struct chosen_metric *metric, const struct results *results,
                                    const struct line *line);

void metric_clear(struct chosen_metric *metric);
