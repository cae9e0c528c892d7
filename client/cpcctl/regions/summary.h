/* Turns the table of regions into totals and problems. The programs that wrote it may have written anything. */
#pragma once

#include "client/cpcctl/regions/collector.h"
#include "client/libcpcd/region_table.h"

/* Starts zeroed, and must be cleared even after a failure. */
struct region_summary {
	struct region_total *totals;
	size_t n_totals;
	char **problems;
	size_t n_problems;
};

int region_summary_fill(struct region_summary *summary, struct region_table *table, size_t n_requests);
void region_summary_clear(struct region_summary *summary);
