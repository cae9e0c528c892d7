/* Gives each watch its share of what one PIC counted between two reads, with bounds that always hold. Pure. */
#pragma once

#include "daemon/engine/row_table.h"
#include "daemon/engine/timer/estimator.h"
#include "daemon/engine/timer/timeline.h"
#include "proto/tally.h"

/* A PIC was read at some instant between these two. */
struct stamp {
	uint64_t before_ns;
	uint64_t after_ns;
};

static inline uint64_t stamp_middle(struct stamp stamp) {
	return stamp.before_ns + (stamp.after_ns - stamp.before_ns) / 2;
}

struct interval {
	struct stamp start;
	struct stamp end;
	uint64_t delta;
};

/* One interval, split among tasks. Starts zeroed, and can be used again for the next. */
struct apportionment {
	uint64_t delta;
	const struct estimator *estimator;
	struct portion {
		const struct slice *slice;
		size_t share;
		double run_ms;
	} * portions; /* the slices between the outer stamps that can have counted */
	size_t n_portions;
	size_t portions_capacity;
	struct task_share *shares;
	size_t n_shares;
	size_t shares_capacity;
};

/* Fails if it is not known who ran. With `idle_counts`, idle is a task like any other. */
int apportion_interval(struct apportionment *apportionment, const struct cpu_timeline *line,
                       const struct interval *interval, bool idle_counts, struct estimator *estimator);

#define CARRY_TASKS 4

/* What a watch carries from one interval to the next. Starts zeroed. */
struct carry {
	double fraction; /* of an event, left over from rounding */
	struct creditor {
		pid_t tid;
		double owed_at_first;
		double owed;
	} tasks[CARRY_TASKS]; /* its latest */
	size_t n_tasks;       /* that have ever been put there */
	double due;           /* from those that have dropped out, less what revisions have added */
	struct tally revised; /* the totals after the latest revision */
};

/* Adds a watch's count, bounds and variance. Valid until the timeline changes. */
void apportion_to_watch(const struct apportionment *apportionment, const struct watch *watch, struct tally *tally,
                        struct carry *carry);

/* Corrects what a watch has gained since the previous call with hindsight, within the bounds of that gain. */
void apportion_revise(const struct estimator *estimator, struct tally *tally, struct carry *carry);

/* A watch's share, broken down. */
struct row_sink {
	Cpcd__Breakdown breakdown;
	struct row_table *table;
	const size_t *requests; /* the column for each member of the group */
};

void apportion_to_rows(const struct apportionment *apportionment, const struct watch *watch,
                       const struct row_sink *sink, size_t member);
void apportion_time_to_rows(const struct cpu_timeline *line, const struct watch *watch, const struct row_sink *sink,
                            size_t n_members, uint64_t from_ns, uint64_t to_ns, bool was_running, Cpcd__Cause loss);

void apportionment_clear(struct apportionment *apportionment);

/* How long a watch's tasks ran between two times, or may have run, where records were lost. */
uint64_t apportion_run_ns(const struct cpu_timeline *line, const struct watch *watch, uint64_t from_ns, uint64_t to_ns);
