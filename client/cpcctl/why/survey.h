/*
 * Looks now and then at the threads of some processes and their descendants, or of a cgroup, through /proc. It
 * misses what a thread does after the last look that finds it, so its sums are lower bounds.
 */
#pragma once

#include "proto/util/support.h"

/* What the kernel has booked to processes, with the children that they have waited for. */
struct process_account {
	uint64_t user_ns, kernel_ns, faults, major_faults;
};

struct process;

/* Starts zeroed but for the first four members. */
struct survey {
	const pid_t *roots;
	size_t n_roots;
	char *cgroup;       /* a directory, or NULL */
	bool is_from_birth; /* the roots have only just begun, so all that they have done counts */

	uint64_t run_ns, wait_ns, switches, faults, major_faults; /* sums over the threads, since the first look */
	uint64_t busiest_ns;                                      /* the run time of one thread */
	uint64_t overlap_ns;                                      /* run time beyond one CPU's, from look to look */
	uint64_t held_up_ns;           /* the time short of one CPU's that waiting for a CPU explains, likewise */
	struct process_account booked; /* to the roots' families, since the first look */

	void *threads, *processes; /* by id */
	struct process **family;
	size_t n_family;
	struct process_account first, departed;
	uint64_t start_ticks, looked_ns;
	uint64_t period_run_ns, period_busiest_ns;
};

/* To look for new descendants takes a walk through all processes. */
void survey_look(struct survey *survey, bool for_descendants);
void survey_clear(struct survey *survey);
