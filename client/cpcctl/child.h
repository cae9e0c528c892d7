/* A command that is forked, held until its counters are bound, and then let go. Needs signals_catch(). */
#pragma once

#include "client/cpcctl/signals.h"

struct child {
	pid_t pid; /* 0 once it has been reaped */
	int gate;
	const char *program;
	/* Once it has been reaped: */
	int exit_status; /* its own, 128+N for signal N, or 126 or 127 if it could not be run */
	int fatal_signal;
	uint64_t user_ns, system_ns;
};

int child_hold(struct child *child, char *const *command);

/* Returns once the exec has happened. A child that could not exec has been reaped. */
int child_let_go(struct child *child);

/* Leaves it a zombie, whose credentials the daemon can still see. */
bool child_has_exited(const struct child *child);

/* Sends it a signal that asks us to finish, unless it has had that signal too. */
void child_pass_on(const struct child *child, struct caught_signal caught);

/*
 * Waits for it until the deadline, and passes signals on meanwhile; gives the last of those, or 0. A child that is
 * still held exits without running the command.
 */
int child_reap(struct child *child, uint64_t deadline_ns);
