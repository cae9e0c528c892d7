/* A command that is forked, held until its counters are bound, and then let go. Needs signals_catch(). */
#pragma once

#include <sys/resource.h>

#include "client/cpcctl/signals.h"

/* Starts zeroed, but perhaps for the first two members. */
struct child {
	void (*prepare)(void *context); /* runs in the child, just before the exec */
	void *context;
	pid_t pid; /* 0 once it has been reaped */
	int gate;
	const char *program;
	/* Once it has been reaped: */
	int exit_status; /* its own, 128+N for signal N, or 126 or 127 if it could not be run */
	int fatal_signal;
	struct rusage usage;
};

static inline uint64_t timeval_ns(struct timeval time) {
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * NS_PER_US;
}

bool is_on_path(const char *program);

int child_hold(struct child *child, char *const *command);

/* Returns once the exec has happened. A child that could not exec has been reaped. */
int child_let_go(struct child *child);

/* Makes one that is still held exit without running the command. */
void child_dismiss(struct child *child);

/* Leaves it a zombie, whose credentials the daemon can still see. */
bool child_has_exited(const struct child *child);

/* Sends it a signal that asks us to finish, unless it has had that signal too. */
void child_pass_on(const struct child *child, struct caught_signal caught);

/* Dismisses it, waits for it until the deadline, and passes signals on meanwhile; gives the last of those, or 0. */
int child_reap(struct child *child, uint64_t deadline_ns);
