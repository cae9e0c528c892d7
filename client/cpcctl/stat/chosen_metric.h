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

/* A metric of a built-in group that a formula refers to. It has inputs of its own, so all who use it get one value. */
struct metric_base {
	char *name;
	struct chosen_metric *metric; /* for the caller to fill in */
	double value;                 /* on the line at hand, before its ScaleUnit */
};

/* Starts with only the first four members set. They must outlive it. */
struct chosen_metric {
	struct formulas *formulas;
	size_t formula;
	const Cpcd__Metric *definition;
	struct metric_constants *metric_constants;
	struct metric_input *inputs;
	size_t n_inputs;
	struct spec_list specs; /* of the inputs */
	struct metric_base *bases;
	size_t n_bases;
	unsigned substitutes;
	size_t *requests; /* the index in the set of each of `specs` */
	bool together;
};

/* Finds the inputs, bases and substitutes. Clear the metric even after a failure. */
int metric_find_inputs(struct chosen_metric *metric, struct refusal *refusal);

/* Finds its inputs and those of its bases in the set, once every metric has been added to the groups. */
void metric_locate(struct chosen_metric *metric, const struct metric_groups *groups);

struct metric_value metric_value_on(struct chosen_metric *metric, const struct results *results,
                                    const struct line *line);

void metric_clear(struct chosen_metric *metric);
