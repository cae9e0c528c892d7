/* Each thread's last known cgroup. The kernel tells of no move, so only a change shows one. Pure. */
#pragma once

#include "proto/util/support.h"

/* A thread's last slice ends after the record of its exit, so it is forgotten only this many exits later. */
#define HOMES_EXITS_KEPT 1024

/* Starts zeroed. */
struct homes {
	void *by_tid;
	pid_t exited[HOMES_EXITS_KEPT];
	size_t n_exits;
};

/* 0 if it is not known. */
uint64_t homes_find(const struct homes *homes, pid_t tid);

void homes_set(struct homes *homes, pid_t tid, uint64_t cgroup);

/* A child starts in its parent's cgroup. */
void homes_take_fork(struct homes *homes, pid_t parent_tid, pid_t tid);
void homes_take_exit(struct homes *homes, pid_t tid);

void homes_clear(struct homes *homes);
