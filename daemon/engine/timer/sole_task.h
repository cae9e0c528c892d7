/* Whether one task has a CPU to itself, but for the daemon's own visits. Pure. */
#pragma once

#include "daemon/engine/timer/timeline.h"

/* Starts zeroed. */
struct sole_task {
	pid_t tid;
	uint64_t since_ns;
	uint64_t allowance_ns; /* how long other tasks may yet run without ending it */
	uint64_t seen_ns;      /* slices that start before this have been looked at */
};

/* How long that has lasted, or 0 unless a thread of `daemon` is on that CPU now. Call it before each trim. */
uint64_t sole_task_follow(struct sole_task *sole_task, const struct cpu_timeline *line, pid_t daemon);
