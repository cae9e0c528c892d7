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
};

/* Takes one descriptor. */
int sentinel_add(struct sentinel *sentinel, const struct native_target *thread);
bool sentinel_has_ended(struct sentinel *sentinel);

/* How long the kernel takes to go through all who have inherited its events. */
uint64_t sentinel_time_heirs(const struct sentinel *sentinel);

void sentinel_clear(struct sentinel *sentinel);
