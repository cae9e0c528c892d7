/* One pass of one run: start the command or the counting, wait for the end, and report intervals meanwhile. */
#pragma once

#include "client/cpcctl/child.h"
#include "client/cpcctl/stat/control.h"
#include "client/cpcctl/stat/plan.h"
#include "client/cpcctl/stat/task_watch.h"

/* What goes on beside the counting. Either function may be NULL. */
struct observer {
	void *context;
	int (*take_interval)(void *context, const struct results *results);
	/*
	 * Called as counting starts, at each time that it asks for, and with `last` at the end. A command that has exited
	 * is then still a zombie. `command` is 0 if there is none.
	 */
	uint64_t (*look)(void *context, pid_t command, bool last);
};

/* Starts zeroed but for the first five members, which must outlive it. */
struct execution {
	struct plan *plan;
	size_t pass;
	struct target *target;
	struct control *control;
	const struct observer *observer;
	struct child child; /* its `prepare` may be set too */
	struct counting *counting;
	struct task_watch watch;
	bool is_enabled, was_enabled;
	uint64_t start_ns, enabled_at_ns;
	uint64_t counted_ns, reported_ns; /* time while enabled: up to enabled_at_ns, and up to the latest interval */
	uint64_t clock_offset_ns;         /* the daemon's time less ours, modulo 2^64 */
	unsigned n_intervals;
	int ending_signal; /* that asked us to finish */
	bool was_stopped;  /* by a signal or the timeout */
	uint64_t elapsed_ns;
};

/* Adds its counts to `results`, which the first pass makes. The command may outlive the call. */
int execution_run(struct execution *execution, struct results *results);

/* Waits for the command, even after a failure: that is no reason to cut the user's work short. May be repeated. */
void execution_finish(struct execution *execution);
