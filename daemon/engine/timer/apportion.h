/* Gives each watch its share of what one PIC counted between two reads, with bounds that always hold. Pure. */
#pragma once

#include "daemon/engine/timer/estimator.h"
#include "daemon/engine/timer/timeline.h"

/* One interval, split among tasks. Starts zeroed, and is used again for the next, since its filter learns. */
struct apportionment {
	uint64_t delta;
	struct estimator estimator;
	struct portion {
		const struct slice *slice;
		size_t share;
		double run_ms;
		double switching_ms; /* what its switches in the interval have cost it */
	} * portions;            /* the slices between the outer stamps that can have counted */
	size_t n_portions;
	size_t portions_capacity;
	struct task_share *shares;
	size_t n_shares;
	size_t shares_capacity;
};

/* Fails if it is not known who ran. With `idle_counts`, idle is a task like any other. */
int apportion_interval(struct apportionment *apportionment, const struct cpu_timeline *line,
                       const struct interval *interval, bool idle_counts);

void apportionment_clear(struct apportionment *apportionment);
