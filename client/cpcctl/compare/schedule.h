/* How many runs a comparison makes, when it looks at them, and the risk of error that each look may take. */
#pragma once

#include "client/cpcctl/compare/change.h"

/* That an interval without a limit is wrong. */
#define INTERVAL_RISK 0.05
/* That any interval with a limit is wrong, at any look. Half of it is that of a false alarm. */
#define GATE_RISK 0.001

#define DEFAULT_RUNS 10
#define RUN_CAP 100

struct schedule {
	unsigned runs; /* of each command; 0 for as many as it takes to tell, up to RUN_CAP */
};

/* The number of runs at which to look next, after `n_runs`; 0 if that was the last look. */
unsigned schedule_next_look(struct schedule schedule, unsigned n_runs);

/* For one of the `n_limited` intervals that have a limit, or with 0 for one that has none. */
double schedule_risk(struct schedule schedule, size_t n_limited);
