/*
 * A task's or cgroup's share of what a CPU's PICs count: they are read on a timer, and each interval is apportioned
 * along the timeline of switches, within bounds that always hold.
 */
#pragma once

#include <semaphore.h>

#include "daemon/engine/row_table.h"
#include "daemon/engine/target.h"
#include "pcbe/pmu.h"

struct watch;        /* the tasks that one binding counts */
struct timeline;     /* which task ran on each CPU, and when */
struct cpu_timeline; /* the same for one CPU */
struct carry;
struct apportionment; /* one PIC's latest interval, split among tasks, with the filter that split it */

/* Whether it is for a breakdown of CPUs. */
bool watch_has_everything(const struct watch *watch);

/* Whether apportioning to it takes the tracker's lock. */
bool watch_needs_tree(const struct watch *watch);

/* Keeps the timeline up to date while anything is watched. For any thread, and for free(). NULL when out of memory. */
struct tracker *tracker_new(void);

/* Watches a target from now on. Blocks for the first watch. Drop `*out` even after a failure; it may be NULL. */
int tracker_add_watch(struct tracker *tracker, const struct target *target, bool by_cgroup, struct watch **out,
                      struct refusal *refusal);
void tracker_drop_watch(struct tracker *tracker, struct watch *watch);

/* For holders of a watch. The timeline then has all records up to `*now_ns`, and stays as it is until the unlock. */
struct timeline *tracker_lock(struct tracker *tracker, uint64_t *now_ns);
void tracker_unlock(struct tracker *tracker);

/* Gives its run time on each CPU, and why it may have missed a task. A CPU that has come online is such a loss. */
Cpcd__Cause tracker_read_watch(struct tracker *tracker, const struct watch *watch, uint64_t *run_ns);

uint64_t tracker_lost_records(const struct tracker *tracker);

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

/* One bank's copy of its CPU's slices, and the pace of its reads. `alarm` is posted when a watched task comes. */
struct cpu_timer *cpu_timer_new(struct tracker *tracker, unsigned cpu, sem_t *alarm);
void cpu_timer_free(struct cpu_timer *timer);

/* For a bank's first watch, before the read that it counts from. */
void cpu_timer_keep_slices(struct cpu_timer *timer);

/*
 * These two hold the tracker's lock between them. `read_ns` is when the latest read began; once that `is_booked`,
 * earlier slices are let go. Unlocking gives whether a watched task has run on the CPU lately.
 */
const struct timeline *cpu_timer_lock(struct cpu_timer *timer);
bool cpu_timer_unlock(struct cpu_timer *timer, bool has_watches, uint64_t read_ns, bool is_booked);

/* Copies the slices, and visits each watch that ran in them, perhaps twice. False if any other may have too. */
bool cpu_timer_take_slices(struct cpu_timer *timer, const struct timeline *timeline,
                           void (*visit)(void *context, const struct watch *watch), void *context);
const struct cpu_timeline *cpu_timer_slices(const struct cpu_timer *timer);

/* A watch of tasks, or of a cgroup, that has none of those slices for sure. All such watches fare alike. */
const struct watch *cpu_timer_absent_watch(const struct cpu_timer *timer, bool of_cgroup);

/* Splits an interval along those slices, or fails if it is not known who ran. `*place` starts as NULL. */
int cpu_timer_apportion(struct cpu_timer *timer, struct apportionment **place, const struct encoding *encoding,
                        const struct interval *interval);

/* Frees an apportionment, which may be NULL, and remembers its rates for the event's next one. */
void cpu_timer_retire(struct cpu_timer *timer, struct apportionment *apportionment, const struct encoding *encoding);

/* What the pace goes by: a new tap, a tick that begins, each share of a read, and then the end of that read. */
void cpu_timer_note_tap(struct cpu_timer *timer, bool has_watch, uint64_t read_ns);
void cpu_timer_note_tick(struct cpu_timer *timer);
void cpu_timer_note_share(struct cpu_timer *timer, const struct apportionment *apportionment, const struct carry *carry,
                          const struct tally *before, const struct tally *after);
void cpu_timer_note_read(struct cpu_timer *timer, uint64_t now_ns);

/* `is_hot` is what cpu_timer_unlock() gave, and `chance` is from 0 to 1. */
uint64_t cpu_timer_next_read_ns(const struct cpu_timer *timer, uint64_t read_ns, uint64_t now_ns, bool is_hot,
                                double chance);

#define CARRY_TASKS 4

/* What a watch carries from one interval to the next. Starts zeroed. */
struct carry {
	double fraction; /* of an event, left over from rounding */
	double drift;    /* the standard error that all its neighbours' switches add up to */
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
void apportion_revise(const struct apportionment *apportionment, struct tally *tally, struct carry *carry);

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

/* How long a watch's tasks ran between two times, or may have run, where records were lost. */
uint64_t apportion_run_ns(const struct cpu_timeline *line, const struct watch *watch, uint64_t from_ns, uint64_t to_ns);
