/* Whether any task of a target has run a privileged program, and so has left the counting. For any thread. */
#pragma once

#include "daemon/engine/charged_user.h"
#include "daemon/engine/target.h"
#include "pcbe/backend.h"

/* Starts zeroed, and sees nothing until it is opened. */
struct exec_watch {
	struct charged_user *charged_user; /* NULL unless it is open */
	pid_t pid;
	struct exec_source **sources;
	size_t n_sources;
	size_t n_charged;
	uint64_t n_earlier_gaps;
	struct exec_findings {
		bool is_whole;       /* it has seen every exec */
		bool in_any_task;    /* a privileged one */
		bool in_own_process; /* in the target's, not a child's */
	} findings;
};

/*
 * It takes a descriptor for each thread and CPU. Where that is too many, or anything fails, its findings are not whole.
 * That never refuses a bind.
 */
void exec_watch_open(struct exec_watch *watch, struct charged_user *charged_user, const struct target *target,
                     size_t n_threads);

static inline bool exec_watch_is_open(const struct exec_watch *watch) {
	return watch->charged_user;
}

/* Before the thread gets counters, so that no heir has those without this. */
void exec_watch_add_thread(struct exec_watch *watch, const struct native_target *thread);

struct exec_findings exec_watch_look(struct exec_watch *watch);
void exec_watch_close(struct exec_watch *watch);
