/*
 * Finds the execs at which the kernel stopped counting a task, because the program is set-id, has capabilities or is
 * unreadable. The kernel records such an exec as an exit. It differs from a true one in that it follows the task's new
 * name at once, before the program is mapped.
 *
 * Only one CPU may write to a ring, so a thread that hands events down needs a source on each CPU. Any number of
 * sources share the rings.
 */
#pragma once

#include "pcbe/backend.h"
#include "pcbe/perf/ring.h"

struct execs;

/* Takes one descriptor for each CPU. */
int execs_new(const struct cpu_list *cpus, struct execs **out);
void execs_free(struct execs *execs);

/* Of the ring for the CPU with this index in the list. It becomes readable long before the ring is full. */
int execs_fd(const struct execs *execs, size_t ring);

/* Has a thread and its heirs report to a ring until the descriptor that it gives is closed. Any thread may call it. */
int execs_add_source(const struct execs *execs, size_t ring, const struct native_target *thread, uint64_t *source);

/* Tells of the privileged execs up to now, once for each source that saw one. False if some may be missing. */
bool execs_drain(struct execs *execs, void (*take)(void *context, uint64_t source, pid_t pid), void *context);

/* Makes an event write the records that tell. */
void execs_ask_for_records(struct perf_event_attr *attr);

static inline bool record_is_exec(const struct perf_event_header *header) {
	return header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC;
}
