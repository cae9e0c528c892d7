/*
 * What a bank's filters knew when their last watch left, for the latest few events. A short task is over before its
 * neighbours can be learned, and they are mostly the same as for the one before. Pure.
 */
#pragma once

#include "daemon/engine/timer/estimator.h"
#include "pcbe/backend.h"

#define REMEMBERED_RATES 8

/* Starts zeroed. */
struct remembered_rates {
	struct event_rates {
		struct encoding encoding;
		size_t n_tasks;
		struct former_task tasks[ESTIMATOR_TASKS];
	} events[REMEMBERED_RATES];
	size_t n_written;
};

void remembered_rates_write(struct remembered_rates *remembered_rates, const struct encoding *encoding,
                            const struct estimator *estimator);

/* For a new estimator. */
void remembered_rates_read(const struct remembered_rates *remembered_rates, const struct encoding *encoding,
                           struct estimator *estimator);
