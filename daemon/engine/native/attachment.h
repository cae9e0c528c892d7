/* The kernel's counters for a binding's native groups, on each thread of a task target. */
#pragma once

#include "daemon/engine/native/core_clocks.h"
#include "daemon/engine/native/exec_watch.h"
#include "pcbe/perf/clone_witness.h"
#include "pcbe/perf/exit_watch.h"

/* Starts zeroed but for its binding. */
struct attachment {
	const struct binding *binding;
	struct native_group **natives; /* for each thread, one for each of the binding's groups; NULL if not attached */
	size_t n_threads;
	struct core_clocks core_clocks;
	struct exit_watch exit_watch;
	struct exec_watch exec_watch;
	struct clone_witness *witnesses;
	size_t n_witnesses;
	size_t n_charged; /* descriptors, other than the counters' */
	bool may_have_missed;
};

/* Opens disabled counters, so that no thread is counted twice, however fast the process starts them. */
int attachment_open(struct attachment *attachment, struct refusal *refusal);
void attachment_close(struct attachment *attachment);

/* Whether a thread that belongs to the target may have gone uncounted. */
bool attachment_may_have_missed(struct attachment *attachment);

/* About how long it takes to read one event on each of the threads and their heirs. */
uint64_t attachment_walk_ns(const struct attachment *attachment);

struct native_target attachment_target(const struct attachment *attachment, pid_t tid);
