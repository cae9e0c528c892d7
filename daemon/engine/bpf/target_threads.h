/* The threads that belong to a task target, followed through the forks and execs that the BPF program tells of. */
#pragma once

#include "daemon/engine/target.h"
#include "pcbe/perf/slices_abi.h"

/* Starts zeroed but for its target. */
struct target_threads {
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
int target_threads_add_present(struct target_threads *threads);

/* Gives whether a member is barred from now on. */
bool target_threads_take_news(struct target_threads *threads, const struct slice_news *news);
enum standing target_threads_place(struct target_threads *threads, const struct slice_key *key,
                                   const struct slice_totals *totals);

/* Forgets threads that have gone, once all their slices have been taken. */
void target_threads_prune(struct target_threads *threads);
void target_threads_clear(struct target_threads *threads);
