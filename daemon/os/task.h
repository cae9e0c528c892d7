/* What /proc says of a task. */
#pragma once

#include "proto/util/support.h"

#define PID_LEVELS_MAX 33

struct task_status {
	char name[64];
	char state;
	pid_t pid;
	uid_t uids[4]; /* real, effective, saved and file-system */
	gid_t gids[4];
	uint64_t permitted_caps;
	uint64_t effective_caps;
	bool is_dumpable;
	size_t n_threads;
	size_t n_levels;
	pid_t tids[PID_LEVELS_MAX]; /* in our PID namespace, and in each below it down to the task's own */
	pid_t pids[PID_LEVELS_MAX];
};

/* A task, held by its /proc directory so that its id cannot come to mean another. */
struct task {
	int dir_fd; /* -1 when closed */
	pid_t pid;
	pid_t tid;
	struct task_status status; /* when it was opened */
	ino_t user_namespace;
};

struct tid_list {
	pid_t *tids; /* in ascending order, after task_list() */
	size_t n_tids;
	size_t capacity;
};

/* All of these give -ESRCH for a task that is gone. */
int task_open(pid_t tid, struct task *task);
void task_close(struct task *task);
int task_read_status(int dir_fd, struct task_status *status);

/* The directory of one of its process's threads. */
int task_open_thread(const struct task *task, pid_t tid);

/* Replaces the list with the entries of a /proc directory, such as "task". */
int task_list(int dir_fd, const char *path, struct tid_list *list);
int tid_list_add(struct tid_list *list, pid_t tid); /* at the end */
bool tid_list_has(const struct tid_list *list, pid_t tid);

/* The inode of a namespace such as "ns/user"; 0 if that cannot be read. */
ino_t task_namespace(int dir_fd, const char *name);

/* Whether a task is on a CPU or in the kernel, rather than asleep. */
bool task_is_busy(int dir_fd);

/* Whether a task is gone, or on its way. */
bool task_has_exited(int dir_fd);

/* For a task that the kernel has stopped counting: whether it ran a privileged program, rather than exited. */
bool task_ran_privileged(const struct task *task);
