#include "client/libcpc/tracer.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define OPTIONS                                                                                                        \
	(PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)

/* SIGCHLD may be ignored, or go to another thread, so the wait for it is short. */
#define NAP_NS (20 * NS_PER_MS)

/* A thread in vfork() or exec() cannot stop while another is held. */
#define STOP_PATIENCE_NS NS_PER_S

struct tracee {
	pid_t pid;
	pid_t tid;
	enum {
		TRACEE_RUNNING,
		TRACEE_UNREAD, /* `status` has come, and nothing has been made of it yet */
		TRACEE_STOPPED,
	} state;
	int status;
	bool exiting;
	bool dropped;
};

static long trace(enum __ptrace_request request, pid_t tid, uintptr_t data) {
	return ptrace(request, tid, NULL, data);
}

static unsigned long event_message(pid_t tid) {
	unsigned long message = 0;
	trace(PTRACE_GETEVENTMSG, tid, (uintptr_t)&message);
	return message;
}

static struct tracee *find(const struct tracer *tracer, pid_t tid) {
	for (size_t i = 0; i < tracer->n_tracees; i++)
		if (tracer->tracees[i].tid == tid)
			return &tracer->tracees[i];
	return NULL;
}

static int make_room(struct tracer *tracer) {
	int r = array_reserve(&tracer->tracees, &tracer->capacity, tracer->n_tracees + 1, sizeof(*tracer->tracees));
	return r < 0 ? fault_no_memory() : 0;
}

static struct tracee *add(struct tracer *tracer, pid_t pid, pid_t tid) {
	tracer->tracees[tracer->n_tracees] = (struct tracee){.pid = pid, .tid = tid};
	return &tracer->tracees[tracer->n_tracees++];
}

static void forget(struct tracer *tracer, struct tracee *tracee) {
	struct tracee *end = tracer->tracees + --tracer->n_tracees;
	memmove(tracee, tracee + 1, (size_t)(end - tracee) * sizeof(*tracee));
}

static bool collect(struct tracee *tracee, int options) {
	pid_t got;
	do
		got = waitpid(tracee->tid, &tracee->status, __WALL | options);
	while (got < 0 && errno == EINTR);
	if (got > 0)
		tracee->state = TRACEE_UNREAD;
	return got > 0;
}

/* Looks before it reaps, since the program may have children of its own. */
static struct tracee *find_news(struct tracer *tracer) {
	for (size_t i = 0; i < tracer->n_tracees; i++)
		if (tracer->tracees[i].state == TRACEE_UNREAD)
			return &tracer->tracees[i];
	siginfo_t first = {0};
	if (waitid(P_ALL, 0, &first, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0) {
		tracer->n_tracees = 0; /* A handler of the program's has reaped them. */
		return NULL;
	}
	struct tracee *tracee = find(tracer, first.si_pid);
	if (tracee && collect(tracee, WNOHANG))
		return tracee;
	for (size_t i = 0; first.si_pid && i < tracer->n_tracees; i++)
		if (collect(&tracer->tracees[i], WNOHANG))
			return &tracer->tracees[i];
	return NULL;
}

static void resume_stopped(struct tracer *tracer) {
	for (size_t i = tracer->n_tracees; i--;) {
		struct tracee *tracee = &tracer->tracees[i];
		if (tracee->state != TRACEE_STOPPED)
			continue;
		int stop = tracee->status >> 16, signal_number = WSTOPSIG(tracee->status);
		bool job_control = stop == PTRACE_EVENT_STOP && signal_number != SIGTRAP;
		uintptr_t deliver = stop ? 0 : (uintptr_t)signal_number;
		tracee->state = TRACEE_RUNNING;
		if (!tracee->dropped)
			trace(job_control ? PTRACE_LISTEN : PTRACE_CONT, tracee->tid, deliver);
		else if (trace(PTRACE_DETACH, tracee->tid, deliver) == 0)
			forget(tracer, tracee);
	}
}

/* Whether a thread at its exit stop called exit(2), which ends only itself. */
static bool exits_alone(const struct tracee *tracee) {
	char path[64], call[256];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/syscall", tracee->pid, tracee->tid);
	return read_text_at(AT_FDCWD, path, call, sizeof(call)) == 0 && strtol(call, NULL, 10) == SYS_exit;
}

static bool read_death(struct tracer *tracer, struct tracee *tracee, struct trace_event *event) {
	bool dropped = tracee->dropped;
	if (!tracee->exiting) {
		/* It was killed before it could stop. Its status is read again at the next call. */
		tracee->exiting = event->is_last = true;
		event->kind = TRACE_THREAD_EXIT;
		return !dropped;
	}
	int status = tracee->status;
	forget(tracer, tracee);
	if (event->tid == tracer->launched)
		tracer->launched = 0;
	event->kind = TRACE_EXIT;
	event->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	return !dropped && event->tid == event->pid;
}

static bool read_clone(struct tracer *tracer, const struct tracee *parent, struct trace_event *event) {
	pid_t tid = (pid_t)event_message(parent->tid);
	if (tid <= 0)
		return false;
	bool is_thread = tgkill(parent->pid, tid, 0) == 0;
	struct tracee *child = add(tracer, is_thread ? parent->pid : tid, tid);
	child->dropped = parent->dropped;
	if (!collect(child, 0)) {
		forget(tracer, child);
		return false;
	}
	if (child->status >> 16 == PTRACE_EVENT_STOP)
		child->state = TRACEE_STOPPED;
	event->kind = is_thread ? TRACE_THREAD_START : TRACE_FORK;
	*(is_thread ? &event->tid : &event->child) = tid;
	return !parent->dropped;
}

static bool read_exec(struct tracer *tracer, struct tracee *leader, struct trace_event *event) {
	bool dropped = leader->dropped;
	leader->exiting = false;
	for (size_t i = tracer->n_tracees; i--;)
		if (tracer->tracees[i].pid == event->pid && tracer->tracees[i].tid != event->pid)
			forget(tracer, &tracer->tracees[i]);
	event->kind = TRACE_EXEC;
	return !dropped;
}

/* Whether the tracee's status is an event. There must be room for one more tracee. */
static bool read_status(struct tracer *tracer, struct tracee *tracee, struct trace_event *event) {
	*event = (struct trace_event){.pid = tracee->pid, .tid = tracee->tid};
	if (!WIFSTOPPED(tracee->status))
		return read_death(tracer, tracee, event);
	tracee->state = TRACEE_STOPPED;
	switch (tracee->status >> 16) {
	case PTRACE_EVENT_CLONE:
	case PTRACE_EVENT_FORK:
	case PTRACE_EVENT_VFORK:
		return read_clone(tracer, tracee, event);
	case PTRACE_EVENT_EXEC:
		return read_exec(tracer, tracee, event);
	case PTRACE_EVENT_EXIT:
		tracee->exiting = true;
		event->kind = TRACE_THREAD_EXIT;
		event->is_last = !exits_alone(tracee);
		return !tracee->dropped;
	default:
		return false;
	}
}

static int await_event(struct tracer *tracer, const sigset_t *child_signal, uint64_t deadline_ns,
                       struct trace_event *event, bool *owes_signal) {
	for (;;) {
		int r = make_room(tracer);
		if (r < 0)
			return r;
		resume_stopped(tracer);
		uint64_t now = monotonic_ns();
		if (!tracer->n_tracees)
			return -ECHILD;
		if (now >= deadline_ns)
			return -ETIMEDOUT;
		struct tracee *tracee = find_news(tracer);
		if (tracee && read_status(tracer, tracee, event))
			return 0;
		if (tracee)
			continue;
		siginfo_t from;
		struct timespec nap = {.tv_nsec = (long)min_u64(deadline_ns - now, NAP_NS)};
		if (sigtimedwait(child_signal, &from, &nap) > 0)
			*owes_signal |= from.si_code != CLD_TRAPPED && !find(tracer, from.si_pid);
		else if (errno == EINTR)
			return -EINTR;
	}
}

int tracer_next(struct tracer *tracer, uint64_t deadline_ns, struct trace_event *event) {
	sigset_t child_signal, earlier;
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &child_signal, &earlier);
	bool owes_signal = false;
	int r = await_event(tracer, &child_signal, deadline_ns, event, &owes_signal);
	if (owes_signal)
		kill(getpid(), SIGCHLD); /* It was about another child of the program's. */
	pthread_sigmask(SIG_SETMASK, &earlier, NULL);
	return r;
}

void tracer_hold(struct tracer *tracer) {
	for (size_t i = 0; i < tracer->n_tracees; i++)
		if (tracer->tracees[i].state == TRACEE_RUNNING)
			trace(PTRACE_INTERRUPT, tracer->tracees[i].tid, 0);
	uint64_t deadline_ns = monotonic_ns() + STOP_PATIENCE_NS;
	for (size_t i = 0; i < tracer->n_tracees; i++) {
		struct tracee *tracee = &tracer->tracees[i];
		while (tracee->state == TRACEE_RUNNING && !tracee->exiting && !collect(tracee, WNOHANG) &&
		       monotonic_ns() < deadline_ns)
			nanosleep(&(struct timespec){.tv_nsec = 100 * NS_PER_US}, NULL);
	}
}

pid_t tracer_next_thread(const struct tracer *tracer, pid_t pid, size_t *cursor) {
	while (*cursor < tracer->n_tracees) {
		const struct tracee *tracee = &tracer->tracees[(*cursor)++];
		if (tracee->pid == pid && !tracee->exiting && !tracee->dropped)
			return tracee->tid;
	}
	return 0;
}

void tracer_drop(struct tracer *tracer, pid_t pid) {
	for (size_t i = tracer->n_tracees; i--;) {
		struct tracee *tracee = &tracer->tracees[i];
		if (pid && tracee->pid != pid)
			continue;
		tracee->dropped = true;
		if (tracee->state == TRACEE_RUNNING)
			trace(PTRACE_INTERRUPT, tracee->tid, 0);
		else if (tracee->state == TRACEE_STOPPED && tracee->status >> 16 && trace(PTRACE_DETACH, tracee->tid, 0) == 0)
			forget(tracer, tracee);
	}
}

void tracer_finish(struct tracer *tracer, bool kill_launched) {
	if (tracer->launched && kill_launched)
		kill(tracer->launched, SIGKILL);
	tracer_drop(tracer, 0);
	uint64_t deadline_ns = monotonic_ns() + STOP_PATIENCE_NS;
	struct trace_event event;
	while (tracer_next(tracer, deadline_ns, &event) == -EINTR)
		continue;
	while (tracer->launched && waitpid(tracer->launched, NULL, 0) < 0 && errno == EINTR && kill_launched)
		continue;
	free(tracer->tracees);
	*tracer = (struct tracer){0};
}

static int fault_seize(pid_t pid, int error) {
	if (error == ESRCH || error == ENOENT)
		return fault(ESRCH, 0, "there is no process %d", pid);
	return fault(error, 0,
	             "cannot trace process %d (%s): it must be this user's, have no other tracer, and be allowed by "
	             "kernel.yama.ptrace_scope; 'cpcctl stat' needs no tracing",
	             pid, strerror(error));
}

/* The child waits to be seized, and exits with the errno of an exec that fails. */
static pid_t fork_seized(const char *file, char *const *argv) {
	int gate[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
		return fault(EMFILE, 0, "out of descriptors; raise the limit on open files");
	char go = 0;
	pid_t pid = fork();
	if (pid == 0) {
		close(gate[0]);
		if (TEMP_FAILURE_RETRY(read(gate[1], &go, 1)) == 1)
			execvp(file, argv);
		_exit(errno);
	}
	int r = pid < 0 || trace(PTRACE_SEIZE, pid, OPTIONS) < 0 ? errno : 0;
	if (!r)
		send(gate[0], &go, 1, MSG_NOSIGNAL);
	close(gate[0]);
	close(gate[1]);
	if (pid < 0)
		return fault(r, 0, "cannot start a process (%s)", strerror(r));
	if (r)
		waitpid(pid, NULL, 0);
	return r ? fault_seize(pid, r) : pid;
}

pid_t tracer_launch(struct tracer *tracer, const char *file, char *const *argv) {
	int r = make_room(tracer);
	pid_t pid = r < 0 ? r : fork_seized(file, argv);
	if (pid < 0)
		return pid;
	tracer->launched = add(tracer, pid, pid)->pid;
	struct trace_event event;
	do
		r = tracer_next(tracer, NO_DEADLINE, &event);
	while (r == -EINTR || (r == 0 && event.kind != TRACE_EXEC && event.kind != TRACE_EXIT));
	if (r == 0 && event.kind == TRACE_EXEC)
		return pid;
	int error = r < 0 ? -r : event.exit_status < 128 ? event.exit_status : EINTR;
	return fault(error, 0, "cannot run '%.200s': %s", file, strerror(error));
}

/* Gives how many were new. A thread that a seized one starts is seized by the kernel, and announced later. */
static int seize_threads(struct tracer *tracer, pid_t pid) {
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *threads = opendir(path);
	if (!threads)
		return fault_seize(pid, errno);
	int n_seized = 0, r = 0;
	for (const struct dirent *entry; (entry = readdir(threads)) && (r = make_room(tracer)) == 0;) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (tid > 0 && !find(tracer, tid) && trace(PTRACE_SEIZE, tid, OPTIONS) == 0) {
			add(tracer, pid, tid);
			n_seized++;
		}
	}
	closedir(threads);
	return r < 0 ? r : n_seized;
}

pid_t tracer_attach(struct tracer *tracer, pid_t pid) {
	int r = make_room(tracer);
	if (r < 0)
		return r;
	if (pid <= 0 || (tgkill(pid, pid, 0) < 0 && errno == ESRCH))
		return fault_seize(pid, ESRCH);
	if (trace(PTRACE_SEIZE, pid, OPTIONS) < 0)
		return fault_seize(pid, errno);
	add(tracer, pid, pid);
	while ((r = seize_threads(tracer, pid)) > 0)
		continue;
	return r < 0 ? r : pid;
}

void read_command(pid_t pid, char *text, size_t size) {
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);
	close_fd(&fd);
	size_t length = got > 0 ? (size_t)got : 0;
	for (size_t i = 0; i + 1 < length; i++)
		if (!text[i])
			text[i] = ' ';
	text[length] = '\0';
	make_printable(text);
}
