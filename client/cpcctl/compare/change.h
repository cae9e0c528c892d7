/* How far one mean lies from another, how sure that is, and whether it is over a limit. Pure arithmetic. */
#pragma once

#include "client/cpcctl/output/measurement.h"

/* A command may have two typical counts, and each side may by chance show only one. In this many runs, that is rare. */
#define SUFFICIENT_RUNS 8

/* The mean and the spread of some finite numbers. */
struct moments {
	size_t n;
	double mean, squares;
};

/* One side's runs of one event or metric. Starts zeroed, but for `is_count`. */
struct summary {
	bool is_count; /* so whole, and never negative */
	size_t n_runs;
	struct moments counts, lows, highs; /* a run without a count or a bound is missing from these */
	enum cpcd_state state;              /* waiting if every run was */
	const char *cause;
};

void summary_add(struct summary *summary, const struct measurement *measurement);

/* NAN where there are too few counts. */
double summary_mean(const struct summary *summary);
double summary_stddev(const struct summary *summary);

/* As shares of the size of the baseline's mean. An end that is not known is infinite. */
struct change {
	double estimate; /* NAN if a side has no count; infinite for a change from 0 */
	double low, high;
};

/* The interval misses the true change with a probability of at most `risk`, half of it on each side. */
struct change change_between(const struct summary *baseline, const struct summary *side, double risk);

/* The worst comes last. */
enum verdict {
	VERDICT_NONE, /* there is no limit */
	VERDICT_WITHIN,
	VERDICT_UNDECIDED,
	VERDICT_OVER
};

enum verdict change_verdict(const struct summary *baseline, const struct summary *side, double risk, double limit);

/* What stands in the way of a verdict. More runs of a command help only with noise. */
enum obstacle {
	OBSTACLE_NOISE,
	OBSTACLE_BOUNDS,  /* the limit lies within the bounds of the readings themselves */
	OBSTACLE_ONE_RUN, /* of a side, so its spread is not known */
	OBSTACLE_ABSENT   /* a side has no run of it */
};

enum obstacle change_obstacle(const struct summary *baseline, const struct summary *side, double limit);

#define MOST_RUNS 1000000

/* About how many runs of each side would give a verdict, if they are like those so far. 0: not even MOST_RUNS. */
unsigned change_runs_needed(const struct summary *baseline, const struct summary *side, double risk, double limit);
