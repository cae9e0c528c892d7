#include "daemon/rpc/peer.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

static int read_groups(int socket_fd, struct caller *caller) {
	socklen_t size = 0;
	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
		return 0;
	if (!(caller->groups = malloc(size)) || getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, caller->groups, &size) < 0)
		return -ENOMEM;
	caller->n_groups = size / sizeof(gid_t);
	return 0;
}

/* Whether the process that connected still has its pid, as far as this kernel can tell. */
static bool is_still_there(int socket_fd) {
	struct pollfd process = {.events = POLLIN};
	socklen_t size = sizeof(process.fd);
	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERPIDFD, &process.fd, &size) < 0)
		return errno == ENOPROTOOPT;
	bool is_there = poll(&process, 1, 0) == 0;
	close(process.fd);
	return is_there;
}

static int describe_process(const struct task *process, struct caller *caller, struct refusal *refusal) {
	static struct task self = {.dir_fd = -1};
	if (!self.pid && task_open(getpid(), &self) == 0)
		task_close(&self);
	const struct task_status *status = &process->status;
	memcpy(caller->command, status->name, sizeof(caller->command));
	/* It may have gained capabilities by an exec since it connected, and would then not be dumpable. */
	caller->caps = status->is_dumpable ? status->effective_caps : 0;
	caller->user_namespace = process->user_namespace;
	caller->pid_level = status->n_levels - 1;
	caller->own_pid = status->pids[caller->pid_level];
	caller->pid_namespace = caller->pid_level ? task_namespace(process->dir_fd, "ns/pid") : 0;
	bool in_our_namespace = caller->user_namespace == self.user_namespace;
	caller->is_root = !caller->uid && in_our_namespace && !caller->pid_level;
	if (in_our_namespace || user_namespace_owner(process->dir_fd, self.user_namespace, &caller->charged_uid) == 0)
		return 0;
	return refuse(refusal, DENIED,
	              "cpcd (uid %u) cannot see which user namespace you are in; it serves other users only as root with "
	              "CAP_SYS_PTRACE, and only from a namespace at or above theirs",
	              geteuid());
}

int peer_identify(int socket_fd, struct caller *caller, struct refusal *refusal) {
	struct ucred credentials = {.uid = (uid_t)-1};
	socklen_t size = sizeof(credentials);
	int r = getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
	*caller = (struct caller){
		.pid = credentials.pid, .uid = credentials.uid, .gid = credentials.gid, .charged_uid = credentials.uid};
	if (r < 0 || !caller->pid)
		return refuse(refusal, DENIED, "cpcd cannot see your process from its PID namespace; run cpcd on the host");
	if (read_groups(socket_fd, caller) < 0)
		return refuse_no_memory(refusal);
	struct task process;
	r = task_open(caller->pid, &process);
	if (r == 0)
		r = describe_process(&process, caller, refusal);
	else if (r != -ESRCH)
		r = refuse(refusal, OUT_OF_RESOURCES, "cpcd could not look at your process (%s); try again", strerror(-r));
	if (r == -ESRCH || (r == 0 && (process.status.uids[1] != caller->uid || !is_still_there(socket_fd))))
		r = refuse(refusal, DENIED, "the process that connected has exited or changed its uid; connect again");
	task_close(&process);
	return r;
}
