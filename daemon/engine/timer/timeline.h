/* Which task ran on each CPU and when, and which watches it belonged to then. Pure: it is fed the kernel's records. */
#pragma once

#include <sys/queue.h>

#include "daemon/engine/timer/thread_cgroups.h"
#include "daemon/engine/timer/timer.h"
#include "pcbe/perf/switches.h"

struct watch {
	enum {
		WATCH_TASKS,
		WATCH_CGROUP,
		WATCH_EVERYTHING, /* for a breakdown of CPUs */
	} kind;
	uint64_t cgroup;
	struct cgroup_user user;        /* of its cgroup, or of the timeline's `everything` */
	const struct cgroup_tree *tree; /* NULL unless it needs to know tasks' cgroups */
	pid_t pid;                      /* of its process or thread */
	bool is_of_thread;
	bool follow_threads;
	bool follow_processes;
	bool awaits_exec; /* none of its tasks counts yet */
	Cpcd__Cause loss; /* why a task may belong that is not counted; it stays */
	bool is_dropped;
	LIST_HEAD(, membership_entry) members; /* of its tasks' present memberships */
	unsigned n_references;
	LIST_ENTRY(watch) link;
	uint64_t *run_ns; /* by CPU, in finished slices */
};

/* A task's watches for a stretch of time. They never change: a task gets a new membership. */
struct membership {
	pid_t tid;
	uint64_t since_ns;
	bool awaits_map; /* it is in an exec */
	unsigned n_references;
	struct membership *next_in_bucket;
	size_t n_entries;
	struct membership_entry {
		struct watch *watch;
		bool awaits_exec;
		pid_t tid;
		LIST_ENTRY(membership_entry) link;
	} entries[];
};

void membership_unref(struct membership *membership);

#define TID_EXITING ((pid_t)-1)
#define TID_UNKNOWN ((pid_t)-2)

/* It lasts until the next one starts. */
struct slice {
	uint64_t start_ns;
	pid_t pid;
	pid_t tid;
	bool has_exited;               /* what is left of a watched task, which runs only in the kernel */
	uint64_t cgroup;               /* 0 until it is known */
	uint64_t former_cgroup;        /* 0, or the one that it was moved from at some time in the slice */
	struct membership *membership; /* NULL if it has no watch */
};

struct cpu_timeline {
	struct slice *slices; /* none if the CPU is not followed */
	size_t n_slices;
	size_t capacity;
	uint64_t switch_ns;       /* what a switch costs each of its two tasks; the owner sets it */
	bool is_new;              /* no record has come yet */
	uint64_t keep_from_ns;    /* slices that end before this are not needed */
	uint64_t last_watched_ns; /* the end of the latest slice of a watched task */
};

#define TIMELINE_BUCKETS 1024

struct timeline {
	struct cpu_timeline *cpus;
	unsigned n_cpus;
	bool zero_is_idle; /* in a PID namespace, tid 0 is also every task outside it */
	LIST_HEAD(, watch) watches;
	LIST_HEAD(, cgroup_user) everything;
	struct cgroup_tree *tree; /* set by the owner, while a watch needs it; each record's cgroup must be in it */
	struct thread_cgroups thread_cgroups; /* the owner fills it when it sets the tree, and clears it with the tree */
	struct membership *buckets[TIMELINE_BUCKETS];
};

int timeline_new(unsigned n_cpus, bool zero_is_idle, struct timeline **out);
void timeline_free(struct timeline *timeline);

/* Starts to follow a CPU. What runs there is unknown until its first record. */
int timeline_follow(struct timeline *timeline, unsigned cpu, uint64_t now_ns);
void timeline_take(struct timeline *timeline, const struct switch_record *record);
void timeline_trim(struct timeline *timeline, unsigned cpu);

/* Whether a watched task has run on a CPU since `since_ns`, or may have. */
bool timeline_was_watched(const struct timeline *timeline, unsigned cpu, uint64_t since_ns);

/* Visits each watch that has a slice of `line`, perhaps more than once. False if any other could have one too. */
bool timeline_visit_watches(const struct timeline *timeline, const struct cpu_timeline *line,
                            void (*visit)(void *context, const struct watch *watch), void *context);

/* A watch with no tasks, or NULL. */
struct watch *timeline_add_watch(struct timeline *timeline);

/* Makes a new watch one of a cgroup, or of everything if `node` is NULL. */
void timeline_widen_watch(struct timeline *timeline, struct watch *watch, struct cgroup_node *node);
void timeline_drop_watch(struct timeline *timeline, struct watch *watch, uint64_t now_ns);
void timeline_add_task(struct timeline *timeline, struct watch *watch, pid_t tid, bool awaits_exec, uint64_t now_ns);

/* How long a watch's tasks have run on a CPU, up to the time of the latest records. */
uint64_t timeline_run_ns(const struct timeline *timeline, const struct watch *watch, unsigned cpu, uint64_t now_ns);

static inline bool watch_has_cgroup(const struct watch *watch, uint64_t cgroup) {
	return cgroup_node_is_within(cgroup_tree_find(watch->tree, cgroup), watch->cgroup);
}

/* Whether the slice ran in a cgroup that the tree cannot place, and that matters to the watch. */
bool slice_is_stray(const struct slice *slice, const struct watch *watch);

/* Whether slice_belongs_to() may be wrong for some or all of the slice. */
bool slice_is_unsure(const struct slice *slice, const struct watch *watch);

static inline bool slice_belongs_to(const struct slice *slice, const struct watch *watch) {
	if (watch->kind != WATCH_TASKS)
		return watch->kind == WATCH_EVERYTHING || watch_has_cgroup(watch, slice->cgroup);
	for (size_t i = 0; slice->membership && i < slice->membership->n_entries; i++)
		if (slice->membership->entries[i].watch == watch)
			return !slice->membership->entries[i].awaits_exec;
	return false;
}
