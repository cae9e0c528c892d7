/* The means of several runs. */
#pragma once

#include "client/cpcctl/output/results.h"

struct line_totals;

/* Starts zeroed. */
struct totals {
	struct results means; /* its lines are those of any run; filled by totals_find_means() */
	struct line_totals *lines;
	size_t n_lines;
	struct series elapsed, user, system;
	double *elapsed_ns; /* of each run */
	size_t n_runs;
};

/* Every run has the same columns. A line that a run lacks counted nothing in it. */
void totals_add(struct totals *totals, const struct results *run);

/* After the last run. It leaves the metrics to be filled in. */
void totals_find_means(struct totals *totals);

void totals_clear(struct totals *totals);
