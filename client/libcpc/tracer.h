/*
 * Follows processes with ptrace, so that each thread can be bound before it runs. It installs no signal handler and
 * reaps no other child. One thread must make all the calls on a tracer.
 */
#pragma once

#include "client/libcpc/fault.h"

enum trace_kind {
	TRACE_THREAD_START,
	TRACE_THREAD_EXIT,
	TRACE_FORK,
	TRACE_EXEC, /* the process's other threads are gone, and the one that is left has the id of the process */
	TRACE_EXIT,
};

struct trace_event {
	enum trace_kind kind;
	pid_t pid;
	pid_t tid;
	pid_t child;     /* TRACE_FORK: it is followed too, unless it is dropped */
	bool is_last;    /* TRACE_THREAD_EXIT: it ends with its process, or at another thread's exec */
	int exit_status; /* TRACE_EXIT: 128 + N for signal N */
};

/* Starts zeroed. */
struct tracer {
	struct tracee *tracees;
	size_t n_tracees;
	size_t capacity;
	pid_t launched; /* our child, until it has been reaped */
};

/* Each gives the id of the process. A launched one is stopped before its first instruction. */
pid_t tracer_launch(struct tracer *tracer, const char *file, char *const *argv);
pid_t tracer_attach(struct tracer *tracer, pid_t pid);

/* The next of a process's live threads, starting with *cursor at 0; or 0 after the last. */
pid_t tracer_next_thread(const struct tracer *tracer, pid_t pid, size_t *cursor);

/*
 * Lets all run until the next event, whose threads then stay stopped until the next call. Gives -ETIMEDOUT at the
 * deadline, -EINTR after a signal handler, and -ECHILD when nothing is left to follow.
 */
int tracer_next(struct tracer *tracer, uint64_t deadline_ns, struct trace_event *event);

/* Stops every thread until the next tracer_next(). */
void tracer_hold(struct tracer *tracer);

/* Stops following a process, which goes on. */
void tracer_drop(struct tracer *tracer, pid_t pid);

/* Drops every process, kills the launched one or waits for its end, and leaves the tracer zeroed. */
void tracer_finish(struct tracer *tracer, bool kill_launched);

/* A process's command line, made printable. */
void read_command(pid_t pid, char *text, size_t size);
