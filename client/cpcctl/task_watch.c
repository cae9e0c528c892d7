#include "client/cpcctl/task_watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "client/cpcctl/memory.h"

/* Since Linux 6.9. Before that, threads are watched through /proc. */
#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

#define LOOK_PERIOD_NS (20 * NS_PER_MS)

void task_watch_open(struct task_watch *watch, const pid_t *tasks, size_t n_tasks, bool threads) {
	*watch = (struct task_watch){NEW_ARRAY(struct pollfd, n_tasks), NEW_ARRAY(int, n_tasks), n_tasks, threads};
	for (size_t i = 0; i < n_tasks; i++) {
		int pidfd = (int)syscall(SYS_pidfd_open, tasks[i], threads ? PIDFD_THREAD : 0);
		char path[32];
		snprintf(path, sizeof(path), "/proc/%d", tasks[i]);
		watch->pidfds[i] = (struct pollfd){.fd = pidfd, .events = POLLIN};
		watch->directories[i] = pidfd < 0 ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
	}
}

void task_watch_close(struct task_watch *watch) {
	for (size_t i = 0; i < watch->n_tasks; i++) {
		close_fd(&watch->pidfds[i].fd);
		close_fd(&watch->directories[i]);
	}
	free(watch->pidfds);
	free(watch->directories);
	*watch = (struct task_watch){0};
}

static bool has_ended(int directory, bool thread) {
	char status[16384];
	if (read_text_at(directory, "status", status, sizeof(status)) < 0)
		return faccessat(directory, "status", F_OK, 0) < 0;
	bool dead = strstr(status, "\nState:\tZ") || strstr(status, "\nState:\tX");
	return dead && (thread || strstr(status, "\nThreads:\t1\n"));
}

bool task_watch_all_ended(struct task_watch *watch) {
	bool all = poll(watch->pidfds, watch->n_tasks, 0) >= 0;
	for (size_t i = 0; i < watch->n_tasks; i++) {
		if (watch->pidfds[i].revents)
			close_fd(&watch->pidfds[i].fd);
		if (watch->directories[i] >= 0 && has_ended(watch->directories[i], watch->threads))
			close_fd(&watch->directories[i]);
		all &= watch->pidfds[i].fd < 0 && watch->directories[i] < 0;
	}
	return all;
}

uint64_t task_watch_deadline(const struct task_watch *watch) {
	for (size_t i = 0; i < watch->n_tasks; i++)
		if (watch->directories[i] >= 0)
			return monotonic_ns() + LOOK_PERIOD_NS;
	return NO_DEADLINE;
}
