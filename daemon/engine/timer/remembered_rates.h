/*
 * What a bank's filters knew when their last watch left, for the latest few events. A short task is over before its
 * neighbours can be learned, and they are mostly the same as for the one before. Pure.
 */
#pragma once

#include "daemon/engine/timer/estimator.h"
#include "pcbe/pcbe.h"

#define MEMOIRS 8

/* Starts zeroed. */
struct memoirs {
	struct memoir {
		struct encoding encoding;
		size_t n_tasks;
		struct former_task tasks[ESTIMATOR_TASKS];
	} events[MEMOIRS];
	size_t n_written;
};

void memoirs_write(struct memoirs *memoirs, const struct encoding *encoding, const struct estimator *estimator);

/* For a new estimator. */
void memoirs_read(const struct memoirs *memoirs, const struct encoding *encoding, struct estimator *estimator);
