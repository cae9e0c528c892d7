/* The file that gets a JSON line for each cgroup that has ended. */
#pragma once

#include "client/exporter/lives.h"
#include "client/exporter/text.h"

/* Starts zeroed. */
struct totals {
	struct text pending; /* lines that the file has not taken yet */
	bool is_failing;
	uint64_t n_written, n_pending, n_dropped;
};

/* Makes the file if need be. "-" is standard output. */
int totals_check(const char *path, struct refusal *refusal);

/* Appends the lives that have become final. The file is opened anew each time, so it can be rotated with no notice. */
void totals_write(struct totals *totals, struct lives *lives, const char *path);
void totals_finish(struct totals *totals);
