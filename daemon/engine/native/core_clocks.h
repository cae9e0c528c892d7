/*
 * How long a task has run on the core types that cannot count one of its groups. The kernel books that time like time
 * off a PIC, so each thread gets an event that counts nothing on each CPU of those types, and runs only there.
 */
#pragma once

#include "daemon/engine/native/native_group.h"

/* The clocks of a type bracket the counters, and those of the whole task lie within: see task_subset.c. */
enum clock_span {
	CLOCKS_OF_TYPES,
	CLOCKS_OF_TASK,
};

/* Starts zeroed. */
struct core_clocks {
	struct core_clock {
		const struct pmu *type; /* NULL: the thread's time on any CPU */
		struct native_group *native;
		uint64_t run_ns;
	} * clocks;
	size_t n_clocks;
	size_t capacity;
};

/* They start disabled. A failure may leave some open. */
int core_clocks_add_thread(struct core_clocks *clocks, const struct binding *binding,
                           const struct native_target *thread, struct refusal *refusal);
void core_clocks_close(struct core_clocks *clocks, const struct binding *binding);

void core_clocks_set_enabled(const struct core_clocks *clocks, enum clock_span span, bool enabled);
int core_clocks_read(struct core_clocks *clocks, enum clock_span span);

/* At the latest read: the threads' time on all CPUs. */
uint64_t core_clocks_task_ns(const struct core_clocks *clocks);

/* At the latest read: the threads' time on the core types that count none of this group's requests. */
uint64_t core_clocks_elsewhere_ns(const struct core_clocks *clocks, const struct binding *binding,
                                  const struct group *group);
