/* Signals as events to wait for. No handler is ever installed. */
#pragma once

#include <poll.h>

#include "proto/util/support.h"

/*
 * From now on SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGCHLD and `also` (a list that ends with 0, or NULL) come through
 * signals_wait(), and a broken pipe is a failed write.
 */
int signals_catch(const int *also);

/* For a child: puts back the mask and the dispositions that cpcctl started with. */
void signals_restore(void);

struct caught_signal {
	int number;         /* 0: none came */
	bool from_terminal; /* so our whole process group has had it */
};

/* Waits for a signal, for one of `fds`, or until monotonic_ns() reaches the deadline. */
struct caught_signal signals_wait(struct pollfd *fds, size_t n_fds, uint64_t deadline_ns);

/* The first deadline after now, in steps from an earlier one. So a late interval takes in those that were missed. */
static inline uint64_t next_on_grid(uint64_t passed_ns, uint64_t step_ns) {
	return passed_ns + ((monotonic_ns() - passed_ns) / step_ns + 1) * step_ns;
}

/* Whether a signal asks the program to finish. */
bool signal_ends(int number);

bool signals_are_caught(void);

/* Whether such a signal has ever come. One that signals_wait() has yet to give is left for it. */
bool signals_asked_to_end(void);
