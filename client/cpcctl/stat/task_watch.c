#include "client/cpcctl/stat/task_watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "proto/util/must.h"

/* Since Linux 6.9. Before that, threads are watched through /proc. */
#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

#define LOOK_PERIOD_NS (20 * NS_PER_MS)

static int open_in_proc(pid_t task, const char *name) {
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/%s", task, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* A number in a task's status, or 0. */
static long read_status(pid_t task, const char *key) {
	char path[32], status[16384];
	snprintf(path, sizeof(path), "/proc/%d/status", task);
	const char *line = read_text_at(AT_FDCWD, path, status, sizeof(status)) == 0 ? strstr(status, key) : NULL;
	return line ? strtol(line + strlen(key), NULL, 10) : 0;
}

static void aim(struct task_watch *watch, size_t index, pid_t task) {
	int pidfd = (int)syscall(SYS_pidfd_open, task, watch->threads ? PIDFD_THREAD : 0);
	pid_t leader = watch->threads ? (pid_t)read_status(task, "\nTgid:") : task;
	watch->pidfds[index] = (struct pollfd){.fd = pidfd, .events = POLLIN};
	watch->tasks[index] = (struct watched_task){
		.directory = pidfd < 0 ? open_in_proc(task, ".") : -1,
		.leader = leader == task ? 0 : leader,
		.maps = leader == task ? -1 : open_in_proc(leader, "maps"),
	};
}

void task_watch_open(struct task_watch *watch, const pid_t *tasks, size_t n_tasks, bool threads) {
	*watch = (struct task_watch){
		.pidfds = NEW_ARRAY(struct pollfd, n_tasks),
		.tasks = NEW_ARRAY(struct watched_task, n_tasks),
		.n_tasks = n_tasks,
		.threads = threads,
	};
	for (size_t i = 0; i < n_tasks; i++)
		aim(watch, i, tasks[i]);
}

void task_watch_close(struct task_watch *watch) {
	for (size_t i = 0; i < watch->n_tasks; i++) {
		close_fd(&watch->pidfds[i].fd);
		close_fd(&watch->tasks[i].directory);
		close_fd(&watch->tasks[i].maps);
	}
	free(watch->pidfds);
	free(watch->tasks);
	*watch = (struct task_watch){0};
}

static bool has_ended(int directory, bool thread) {
	char status[16384];
	if (read_text_at(directory, "status", status, sizeof(status)) < 0)
		return faccessat(directory, "status", F_OK, 0) < 0;
	bool dead = strstr(status, "\nState:\tZ") || strstr(status, "\nState:\tX");
	return dead && (thread || strstr(status, "\nThreads:\t1\n"));
}

/* A thread that execs ends all the others, takes the leader's id, and then leaves the old program. */
static bool may_have_execed(const struct watched_task *thread) {
	long n_threads = read_status(thread->leader, "\nThreads:");
	char first;
	/* The former leader is among the threads for a moment longer. */
	return n_threads && (n_threads <= 2 || read(thread->maps, &first, 1) != 1);
}

static bool is_open(const struct task_watch *watch, size_t index) {
	return watch->pidfds[index].fd >= 0 || watch->tasks[index].directory >= 0;
}

bool task_watch_all_ended(struct task_watch *watch) {
	bool all = poll(watch->pidfds, watch->n_tasks, 0) >= 0;
	for (size_t i = 0; i < watch->n_tasks; i++) {
		struct watched_task *task = &watch->tasks[i];
		if (watch->pidfds[i].revents)
			close_fd(&watch->pidfds[i].fd);
		if (task->directory >= 0 && has_ended(task->directory, watch->threads))
			close_fd(&task->directory);
		if (!is_open(watch, i) && task->leader) {
			pid_t heir = may_have_execed(task) ? task->leader : 0;
			close_fd(&task->maps);
			task->leader = 0;
			if (heir)
				aim(watch, i, heir);
			watch->needs_sample |= heir != 0;
		}
		all &= !is_open(watch, i);
	}
	return all;
}

uint64_t task_watch_deadline(const struct task_watch *watch) {
	for (size_t i = 0; i < watch->n_tasks; i++)
		if (watch->tasks[i].directory >= 0)
			return monotonic_ns() + LOOK_PERIOD_NS;
	return NO_DEADLINE;
}
