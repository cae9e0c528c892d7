/*
 * The counters that this process has from the daemon, and its link. Every call is safe across threads, in a signal
 * handler and in a child of fork() or vfork(), and only counters_open() changes errno.
 */
#pragma once

#include "client/preload/arguments.h"

/* Call it once, at the start. */
void counters_init(void);

/* perf_event_open: a descriptor, or -1 and errno. */
int counters_open(const struct arguments *arguments);

/*
 * Around a call that may close the descriptors from `first` to `last`. The first gives the link's socket if that is
 * among them, and else -1. The second releases the counters that have gone, of which the daemon has copies.
 */
int counters_before_close(unsigned first, unsigned last);
void counters_after_close(unsigned first, unsigned last);

/* For a program that wants the number of the link's socket. */
void counters_move_link(void);

/* What prctl() does to the counters that the calling thread has opened; the kernel takes these for the daemon's. */
void counters_switch_own(bool enabled);

/* The kernel.perf_event_paranoid that the caller's grants amount to, or -1 if the daemon would give it no counter. */
int counters_paranoia(void);

/* Says what the user should know, now that the program is exiting. */
void counters_finish(void);
