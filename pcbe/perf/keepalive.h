/*
 * The kernel patches its own code for the first per-task event, and for the first of each software event, and again
 * when the last is closed. That takes milliseconds, so idle events of our own keep those hooks in place between binds.
 */
#pragma once

#include <linux/perf_event.h>

#include "pcbe/pmu.h"

/* Starts zeroed. */
struct warmth {
	uint64_t held; /* bit n: fds[n] is open */
	int fds[PERF_COUNT_SW_MAX];
};

void warmth_keep(struct warmth *warmth, const struct encoding *encoding);
void warmth_drop(struct warmth *warmth);
