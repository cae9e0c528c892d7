/*
 * The kernel patches its own code for the first per-task event, and for the first of each software event, and again
 * when the last is closed. That takes milliseconds, so idle events of our own keep those hooks in place between binds.
 */
#pragma once

#include <linux/perf_event.h>

#include "pcbe/pmu.h"

/* Starts zeroed. */
struct keepalive {
	uint64_t held; /* bit n: fds[n] is open */
	int fds[PERF_COUNT_SW_MAX];
};

void keepalive_hold(struct keepalive *keepalive, const struct encoding *encoding);
void keepalive_drop(struct keepalive *keepalive);
