/*
 * Tells when the kernel has stopped counting some threads and all that inherited from them, because each has exited
 * or run a privileged program. Each thread gets an event that counts nothing, and hangs up when that happens.
 */
#pragma once

#include "pcbe/pcbe.h"
#include "pcbe/perf/ring.h"

/* Starts zeroed. Only an event with a ring can hang up, so all share the first one's. */
struct sentinel {
	struct ring ring;
	int cpu;
	int *fds; /* of the other threads that may still be counted */
	size_t n_fds;
	size_t capacity;
	int *tripwires; /* for each thread that has heirs, an event that an exec enables */
	size_t n_tripwires;
	size_t tripwires_capacity;
};

static inline size_t sentinel_descriptors(const struct native_target *thread) {
	return thread->follow_threads ? 2 : 1;
}

/* A thread without heirs must be the only one. */
int sentinel_add(struct sentinel *sentinel, const struct native_target *thread);
bool sentinel_has_ended(struct sentinel *sentinel);

/* For threads with heirs: whether any of them all may have called exec. */
bool sentinel_saw_exec(const struct sentinel *sentinel);

/* For a thread without, once it has ended: whether a privileged exec was the end. */
bool sentinel_saw_privileged_exec(const struct sentinel *sentinel);

/* How long the kernel takes to go through all who have inherited its events. */
uint64_t sentinel_time_heirs(const struct sentinel *sentinel);

void sentinel_clear(struct sentinel *sentinel);
