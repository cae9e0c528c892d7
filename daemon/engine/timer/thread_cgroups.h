/* Each thread's last known cgroup. The kernel tells of no move, so only a change shows one. Pure. */
#pragma once

#include "proto/util/support.h"

/* A thread's last slice ends after the record of its exit, so it is forgotten only this many exits later. */
#define THREAD_CGROUPS_EXITS_KEPT 1024

/* Starts zeroed. */
struct thread_cgroups {
	void *by_tid;
	pid_t exited[THREAD_CGROUPS_EXITS_KEPT];
	size_t n_exits;
};

/* 0 if it is not known. */
uint64_t thread_cgroups_find(const struct thread_cgroups *thread_cgroups, pid_t tid);

void thread_cgroups_set(struct thread_cgroups *thread_cgroups, pid_t tid, uint64_t cgroup);

/* A child starts in its parent's cgroup. */
void thread_cgroups_take_fork(struct thread_cgroups *thread_cgroups, pid_t parent_tid, pid_t tid);
void thread_cgroups_take_exit(struct thread_cgroups *thread_cgroups, pid_t tid);

void thread_cgroups_clear(struct thread_cgroups *thread_cgroups);
