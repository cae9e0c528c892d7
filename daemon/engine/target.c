#include "daemon/engine/target.h"

#include <stdio.h>

int target_list_threads(const struct target *target, struct tid_list *threads) {
	if (target->kind == TARGET_PROCESS)
		return task_list(target->task.dir_fd, "task", threads);
	threads->n_tids = 0;
	return tid_list_add(threads, target->task.tid);
}

int target_visit_threads(const struct target *target, void (*visit)(void *context, pid_t tid), void *context) {
	struct tid_list threads = {0};
	int r = 0;
	for (int pass = 0; pass < 2 && r == 0; pass++) {
		r = target_list_threads(target, &threads);
		for (size_t i = 0; r == 0 && i < threads.n_tids; i++)
			visit(context, threads.tids[i]);
	}
	free(threads.tids);
	return r;
}

void target_describe(const struct target *target, pid_t id, char *text, size_t size) {
	if (target_is_task(target)) {
		const char *noun = target->kind == TARGET_THREAD ? "thread" : "process";
		const char *heirs = target->inherit ? " and children" : "";
		if (id)
			snprintf(text, size, "%s %d%s", noun, id, heirs);
		else
			snprintf(text, size, "a %s of another PID namespace%s", noun, heirs);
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
