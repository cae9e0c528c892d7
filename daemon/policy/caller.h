/* Who is on the other end of a connection, as the kernel tells it. */
#pragma once

#include "daemon/os/task.h"
#include "proto/refusal.h"

struct caller {
	pid_t pid;
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t n_groups;
	uint64_t caps; /* in its own user namespace */
	char command[64];
	ino_t user_namespace;
	ino_t pid_namespace;
	pid_t own_pid;     /* in that namespace */
	size_t pid_level;  /* how far its PID namespace is below ours */
	bool is_root;      /* uid 0, in our own PID and user namespaces */
	uid_t charged_uid; /* its own, or the owner of its user namespace */
};

/* The task that the caller knows by `id`, in our PID namespace. -ESRCH if there is none. */
int caller_find_task(const struct caller *caller, pid_t id, pid_t *tid);

/* Every cgroup that nobody was given is root's, so uid 0 in a container owns none. */
static inline bool caller_may_own_cgroups(const struct caller *caller) {
	return caller->uid || caller->is_root;
}

/* Whether a task has an id in the caller's PID namespace. */
bool caller_sees_task(const struct caller *caller, const struct task *task);

/* The id by which `viewer` knows another caller, or a task that this one has named; 0 if it has none there. */
pid_t caller_id_of_caller(const struct caller *viewer, const struct caller *other);
pid_t caller_id_of_task(const struct caller *viewer, const struct caller *namer, const struct task *task);

/* Why the thread with this /proc directory is not the caller's own, or NULL if it is. */
const char *caller_disowns(const struct caller *caller, int dir_fd, const struct task_status *status);

/* The owner of the user namespace that is directly below `ancestor`, on the way to a task's. -ENOENT: there is none. */
int user_namespace_owner(int dir_fd, ino_t ancestor, uid_t *owner);
