/*
 * Tells when the kernel has stopped counting some threads and all that inherited from them, because each has exited
 * or run a privileged program. Each thread gets an event that counts nothing, and hangs up when that happens.
 */
#pragma once

#include "pcbe/backend.h"
#include "pcbe/perf/ring.h"

/* Starts zeroed. Only an event with a ring can hang up, so all share the first one's. */
struct exit_watch {
	struct ring ring;
	int cpu;
	int *fds; /* of the other threads that may still be counted */
	size_t n_fds;
	size_t capacity;
	int *tripwires; /* for each thread that has heirs, an event that an exec enables */
	size_t n_tripwires;
	size_t tripwires_capacity;
};

static inline size_t exit_watch_descriptors(const struct native_target *thread) {
	return thread->follow_threads ? 2 : 1;
}

/* A thread without heirs must be the only one. */
int exit_watch_add(struct exit_watch *exit_watch, const struct native_target *thread);
bool exit_watch_has_ended(struct exit_watch *exit_watch);

/* For threads with heirs: whether any of them all may have called exec. */
bool exit_watch_saw_exec(const struct exit_watch *exit_watch);

/* For a thread without, once it has ended: whether a privileged exec was the end. */
bool exit_watch_saw_privileged_exec(const struct exit_watch *exit_watch);

/* How long the kernel takes to go through all who have inherited its events. */
uint64_t exit_watch_time_heirs(const struct exit_watch *exit_watch);

void exit_watch_clear(struct exit_watch *exit_watch);
