/* Notices the end of tasks that are not our children. A binding with inheritance outlives them, so it cannot tell. */
#pragma once

#include <poll.h>

#include "proto/util/support.h"

struct task_watch {
	struct pollfd *pidfds; /* to wait on; negative for a task that has ended or has none */
	struct watched_task {
		int directory; /* in /proc, for a task that has no pidfd */
		pid_t leader;  /* of a thread that is not the leader itself; else 0 */
		int maps;      /* the leader's, which are empty once that program has gone */
	} * tasks;
	size_t n_tasks;
	bool threads;
	bool needs_sample; /* a thread has lost its id, and only its binding can tell whether it goes on */
};

void task_watch_open(struct task_watch *watch, const pid_t *tasks, size_t n_tasks, bool threads);

/* Accepts a zeroed one. */
void task_watch_close(struct task_watch *watch);

bool task_watch_all_ended(struct task_watch *watch);

/* When to ask again even if no pidfd is ready; NO_DEADLINE if there is no need. */
uint64_t task_watch_deadline(const struct task_watch *watch);
