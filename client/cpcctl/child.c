#include "client/cpcctl/child.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/cpcctl/message.h"

bool is_on_path(const char *program) {
	const char *path = getenv("PATH");
	for (size_t length; path; path = path[length] ? path + length + 1 : NULL) {
		char file[PATH_MAX];
		length = strcspn(path, ":");
		snprintf(file, sizeof(file), "%.*s%s%s", (int)length, path, length ? "/" : "", program);
		if (access(file, F_OK) == 0)
			return true;
	}
	return false;
}

/* The gate carries one byte to the child, and back comes either an errno or the end of file that the exec causes. */
static _Noreturn void run_when_told(const struct child *child, int gate, char *const *command) {
	char go;
	if (read(gate, &go, 1) != 1)
		_exit(EXIT_OWN_FAILURE);
	signals_restore();
	if (child->prepare)
		child->prepare(child->context);
	execvp(command[0], command);
	int error = errno;
	/* execvp() gives EACCES too for a program that is nowhere, if some directory of the path cannot be searched. */
	if (error == EACCES && !strchr(command[0], '/') && !is_on_path(command[0]))
		error = ENOENT;
	send(gate, &error, sizeof(error), MSG_NOSIGNAL);
	_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int child_hold(struct child *child, char *const *command) {
	*child = (struct child){.prepare = child->prepare, .context = child->context, .gate = -1, .program = command[0]};
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(-EIO, "cannot start %s: %s", command[0], strerror(errno));
	pid_t pid = fork();
	if (pid == 0) {
		close(ends[0]);
		run_when_told(child, ends[1], command);
	}
	if (pid < 0)
		complain("cannot start %s: %s", command[0], strerror(errno));
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return -EAGAIN;
	}
	child->pid = pid;
	child->gate = ends[0];
	return 0;
}

int child_let_go(struct child *child) {
	int error = 0;
	bool failed = send(child->gate, "", 1, MSG_NOSIGNAL) == 1 &&
	              recv(child->gate, &error, sizeof(error), MSG_WAITALL) == sizeof(error);
	close_fd(&child->gate);
	if (!failed)
		return 0;
	child_reap(child, NO_DEADLINE);
	bool searched = error == ENOENT && !strchr(child->program, '/');
	return fail(-ENOEXEC, "cannot run '%s': %s", child->program, searched ? "command not found" : strerror(error));
}

bool child_has_exited(const struct child *child) {
	siginfo_t info = {0};
	return waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

void child_pass_on(const struct child *child, struct caught_signal caught) {
	if (child->pid && signal_ends(caught.number) && !(caught.from_terminal && getpgid(child->pid) == getpgrp()))
		kill(child->pid, caught.number);
}

void child_dismiss(struct child *child) {
	if (child->pid)
		close_fd(&child->gate);
}

int child_reap(struct child *child, uint64_t deadline_ns) {
	if (!child->pid)
		return 0;
	child_dismiss(child);
	int passed_on = 0;
	while (!child_has_exited(child)) {
		if (monotonic_ns() >= deadline_ns)
			return passed_on;
		struct caught_signal caught = signals_wait(NULL, 0, deadline_ns);
		child_pass_on(child, caught);
		if (signal_ends(caught.number))
			passed_on = caught.number;
	}
	int status = W_EXITCODE(EXIT_OWN_FAILURE, 0);
	wait4(child->pid, &status, 0, &child->usage);
	child->pid = 0;
	child->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	child->exit_status = child->fatal_signal ? 128 + child->fatal_signal : WEXITSTATUS(status);
	return passed_on;
}
