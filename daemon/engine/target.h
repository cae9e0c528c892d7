/* What a binding counts. */
#pragma once

#include "daemon/os/cgroup.h"
#include "daemon/os/task.h"
#include "proto/util/cpu_list.h"

enum target_kind {
	TARGET_THREAD,
	TARGET_PROCESS,
	TARGET_CPUS,
	TARGET_CGROUP,
};

struct target {
	enum target_kind kind;

	struct task task;
	bool inherit;
	bool on_exec;
	pid_t waiting_tid; /* a thread that is known to be waiting for the bind; 0 if none */

	struct cpu_list cpus; /* for a cgroup, all */
	bool all_cpus;        /* none was named, so one that is offline is no error */

	struct cgroup cgroup;
};

static inline bool target_is_task(const struct target *target) {
	return target->kind == TARGET_THREAD || target->kind == TARGET_PROCESS;
}

static inline bool target_follows_threads(const struct target *target) {
	return target->kind == TARGET_PROCESS || target->inherit;
}

/* Replaces the list with the threads of a task target, as they are now. */
int target_list_threads(const struct target *target, struct tid_list *threads);

/* Visits each of them at least once. It lists twice, since a listing can stop short at a thread that exits under it. */
int target_visit_threads(const struct target *target, void (*visit)(void *context, pid_t tid), void *context);

/* In words, such as "process 1234". `id` is what the reader knows a task by; 0 if it has no id there. */
void target_describe(const struct target *target, pid_t id, char *text, size_t size);
