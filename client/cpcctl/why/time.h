/* The tree `time`. It comes from the kernel's own accounts, so it needs no PMU, no grant and no daemon. */
#pragma once

#include "client/cpcctl/stat/runner.h"
#include "client/cpcctl/why/survey.h"
#include "client/cpcctl/why/tree.h"

/* What the kernel has booked to cgroups or to all CPUs. NAN where it does not say. */
struct host_account {
	double user_ns, kernel_ns, idle_ns, wait_ns, throttled_ns, faults, major_faults, switches;
};

struct time_watch {
	const struct target *target;
	pid_t command;
	char *cgroup; /* the directory of the target's only one, or NULL */
	struct survey survey;
	struct host_account first, latest;
	bool has_looked;
	/* From time_watch_fill(): */
	double held_up_ns; /* how much of the time of not running went on waiting for a CPU */
	bool saw_most;     /* of the run time, in the threads that the survey met */
};

/* The target must outlive it. Close it even after a failure. */
int time_watch_open(struct time_watch *watch, const struct target *target);
void time_watch_close(struct time_watch *watch);

/* An observer's `look`, with the watch as its context. */
uint64_t time_watch_look(void *context, pid_t command, bool last);

void time_watch_fill(struct time_watch *watch, const struct run *run, struct tree *tree, struct notes *notes);
