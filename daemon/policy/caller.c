#include "daemon/policy/caller.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#ifndef NS_GET_PID_FROM_PIDNS
#define NS_GET_PID_FROM_PIDNS _IOR(NSIO, 0x6, int)
#endif

static ino_t inode_of(int fd) {
	struct stat file;
	return fd >= 0 && fstat(fd, &file) == 0 ? file.st_ino : 0;
}

int user_namespace_owner(int dir_fd, ino_t ancestor, uid_t *owner) {
	int fd = openat(dir_fd, "ns/user", O_RDONLY | O_CLOEXEC), r = -ENOENT;
	while (fd >= 0 && r < 0) {
		int parent = ioctl(fd, NS_GET_PARENT);
		if (parent >= 0 && inode_of(parent) == ancestor && ioctl(fd, NS_GET_OWNER_UID, owner) == 0)
			r = 0;
		close(fd);
		fd = parent;
	}
	close_fd(&fd);
	return r;
}

const char *caller_disowns(const struct caller *caller, int dir_fd, const struct task_status *status) {
	for (size_t i = 0; i < ARRAY_SIZE(status->uids); i++) {
		if (status->uids[i] != caller->uid)
			return status->uids[0] == caller->uid ? "runs a set-id program" : "belongs to another user";
		if (status->gids[i] != caller->gid)
			return "runs with another group id";
	}
	if (!status->is_dumpable)
		return "has made itself undumpable, or runs a privileged program";
	uid_t owner;
	if (task_namespace(dir_fd, "ns/user") == caller->user_namespace)
		return status->permitted_caps & ~caller->caps ? "has capabilities that you lack" : NULL;
	/* Whoever owns a user namespace has every capability in it. */
	bool is_owner = user_namespace_owner(dir_fd, caller->user_namespace, &owner) == 0 && owner == caller->uid;
	return is_owner ? NULL : "is in a user namespace that is not yours";
}

/* The caller's PID namespace, if the task is in it or below it. */
static int open_callers_namespace(const struct caller *caller, const struct task *task) {
	int fd = task->status.n_levels > caller->pid_level ? openat(task->dir_fd, "ns/pid", O_RDONLY | O_CLOEXEC) : -1;
	for (size_t level = task->status.n_levels - 1; fd >= 0 && level > caller->pid_level; level--) {
		int parent = ioctl(fd, NS_GET_PARENT);
		close(fd);
		fd = parent;
	}
	if (inode_of(fd) != caller->pid_namespace)
		close_fd(&fd);
	return fd;
}

bool caller_sees_task(const struct caller *caller, const struct task *task) {
	int namespace = caller->pid_level ? open_callers_namespace(caller, task) : -1;
	bool sees = !caller->pid_level || namespace >= 0;
	close_fd(&namespace);
	return sees;
}

static bool shares_ids(const struct caller *a, const struct caller *b) {
	return a->pid_level == b->pid_level && a->pid_namespace == b->pid_namespace;
}

pid_t caller_id_of_task(const struct caller *viewer, const struct caller *namer, const struct task *task) {
	if (!viewer->pid_level)
		return task->tid;
	return shares_ids(viewer, namer) || caller_sees_task(viewer, task) ? task->status.tids[viewer->pid_level] : 0;
}

pid_t caller_id_of_caller(const struct caller *viewer, const struct caller *other) {
	if (!viewer->pid_level)
		return other->pid;
	if (other->pid_level <= viewer->pid_level)
		return shares_ids(viewer, other) ? other->own_pid : 0;
	struct task process;
	if (task_open(other->pid, &process) < 0)
		return 0;
	/* Its pid may have gone to another process since it connected. */
	bool is_same = task_namespace(process.dir_fd, "ns/pid") == other->pid_namespace &&
	               process.status.pids[other->pid_level] == other->own_pid;
	pid_t id = is_same ? caller_id_of_task(viewer, other, &process) : 0;
	task_close(&process);
	return id;
}

static pid_t search_threads(const struct caller *caller, const struct task *process, pid_t id) {
	struct tid_list threads = {0};
	pid_t found = 0;
	task_list(process->dir_fd, "task", &threads);
	for (size_t i = 0; !found && i < threads.n_tids; i++) {
		struct task_status status;
		int dir_fd = task_open_thread(process, threads.tids[i]);
		if (dir_fd >= 0 && task_read_status(dir_fd, &status) == 0 && status.tids[caller->pid_level] == id)
			found = threads.tids[i];
		close_fd(&dir_fd);
	}
	free(threads.tids);
	return found;
}

/* Gives the task, 0 if this process does not lead to it, or -1 if there is none. */
static pid_t search_from(const struct caller *caller, pid_t pid, pid_t id) {
	struct task process;
	if (task_open(pid, &process) < 0)
		return 0;
	pid_t found = 0;
	int namespace = open_callers_namespace(caller, &process);
	/* Linux 6.11 and later can simply be asked. */
	if (namespace >= 0 && (found = ioctl(namespace, NS_GET_PID_FROM_PIDNS, id)) < 0 && errno != ESRCH)
		found = search_threads(caller, &process, id);
	close_fd(&namespace);
	task_close(&process);
	return found;
}

int caller_find_task(const struct caller *caller, pid_t id, pid_t *tid) {
	if (id <= 0)
		return -ESRCH;
	*tid = caller->pid_level ? search_from(caller, caller->pid, id) : id;
	struct tid_list processes = {0};
	if (!*tid)
		task_list(AT_FDCWD, "/proc", &processes);
	/* The newest first: what people count, they have usually just started. */
	for (size_t i = processes.n_tids; !*tid && i--;)
		*tid = search_from(caller, processes.tids[i], id);
	free(processes.tids);
	return *tid > 0 ? 0 : -ESRCH;
}
