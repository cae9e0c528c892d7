/* A copy of one CPU's slices, so that a bank can do its accounts without the tracker's lock. Pure. */
#pragma once

#include "daemon/engine/timer/timeline.h"

/* Starts zeroed. It shares memberships with the timeline, so taking and clearing it need that lock. */
struct slice_copy {
	struct cpu_timeline line;
	bool zero_is_idle;
	struct slice *room;
	size_t capacity;
	struct slice unknown; /* stands for all of them when there is no memory */
};

void slice_copy_take(struct slice_copy *slice_copy, const struct timeline *timeline, unsigned cpu);
void slice_copy_clear(struct slice_copy *slice_copy);
