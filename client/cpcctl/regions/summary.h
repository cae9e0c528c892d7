/* Turns the table of regions into totals and problems. The programs that wrote it may have written anything. */
#pragma once

#include "client/cpcctl/output/measurement.h"

struct region_table;

/*
 * A region's ended calls, summed over threads and processes. If other calls of it went uncounted, its measurements are
 * estimates with no upper bound and a cause; if all did, `calls` is 0 and they are waiting.
 */
struct region_total {
	const char *name; /* any bytes but NUL */
	uint64_t calls;
	uint64_t elapsed_ns;              /* the wall time inside it */
	struct measurement *measurements; /* one for each request of the spec */
};

/* Starts zeroed, and must be cleared even after a failure. */
struct region_summary {
	struct region_total *totals;
	size_t n_totals;
	char **problems;
	size_t n_problems;
};

int region_summary_fill(struct region_summary *summary, struct region_table *table, size_t n_requests);
void region_summary_clear(struct region_summary *summary);
