#include "daemon/engine/target.h"

#include <errno.h>
#include <stdio.h>

int target_list_threads(const struct target *target, struct tid_list *threads) {
	if (target->kind == TARGET_PROCESS)
		return task_list(target->task.dir_fd, "task", threads);
	threads->n_tids = 0;
	if (array_reserve(&threads->tids, &threads->capacity, 1, sizeof(pid_t)) < 0)
		return -ENOMEM;
	threads->tids[threads->n_tids++] = target->task.tid;
	return 0;
}

void target_describe(const struct target *target, char *text, size_t size) {
	if (target_is_task(target)) {
		snprintf(text, size, "%s %d%s", target->kind == TARGET_THREAD ? "thread" : "process", target->task.tid,
		         target->inherit ? " and children" : "");
		return;
	}
	if (target->kind == TARGET_CGROUP) {
		snprintf(text, size, "cgroup %s", target->cgroup.path);
		make_printable(text);
		return;
	}
	char *cpus = cpu_list_words(&target->cpus);
	snprintf(text, size, "%s", cpus ? cpus : "CPUs");
	free(cpus);
}
