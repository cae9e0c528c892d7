/* The threads that belong to a task target, followed through the forks and execs that the BPF program tells of. */
#pragma once

#include "daemon/engine/target.h"
#include "pcbe/perf/slices_abi.h"

/* Starts zeroed but for its target. */
struct roster {
	const struct target *target;
	void *members;
	struct tid_list exited;
	uint64_t users;   /* the SLICE_USER_BIT() of each uid that a member may have */
	Cpcd__Cause loss; /* why it may lack a member */
};

enum standing {
	STANDING_OUTSIDE,
	STANDING_COUNTED,
	STANDING_BARRED, /* it belongs to the target, but comes after a privileged exec */
};

/* Call it once forks are being told of, and before the next news is taken. */
int roster_add_present_threads(struct roster *roster);

/* Gives whether a member is barred from now on. */
bool roster_take_news(struct roster *roster, const struct slice_news *news);
enum standing roster_place(struct roster *roster, const struct slice_key *key, const struct slice_totals *totals);

/* Forgets threads that have gone, once all their slices have been taken. */
void roster_prune(struct roster *roster);
void roster_clear(struct roster *roster);
