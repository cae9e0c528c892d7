/*
 * One of the kernel's groups on one CPU, whose members serve every equal request. It grows and shrinks while it counts.
 * A user holds some of its members, given as a mask. For the event loop only.
 */
#pragma once

#include "daemon/engine/native/native_group.h"

struct shared_member {
	struct charged_user *charged_user; /* one of its users; the daemon itself if it has none */
	size_t n_users;
	size_t n_enabled;
	bool is_lent; /* the kernel keeps it in the group for a while after BPF has let go, so it is never closed alone */
	uint64_t count;
	uint64_t seen_count; /* the kernel's value at the last read, like the other `seen` */
};

struct shared_group {
	struct engine *engine;
	struct charged_user *charged_user; /* for the cgroup's descriptor */
	const struct pmu *pmu;
	struct native_target target;
	struct native_group *native; /* NULL while the CPU is offline */
	uint64_t cgroup_id;          /* 0: the whole CPU */
	int cgroup_fd;

	/* A member keeps its index. The first is the leader. */
	struct encoding *encodings;
	struct shared_member *members;
	uint64_t open;
	uint64_t switched_off;

	size_t n_enabled;
	bool gives_way;  /* the arbiter pauses it for the tasks' turns */
	bool is_paused;  /* time then passes as enabled, but not running */
	bool is_retired; /* it takes no new users */
	LIST_HEAD(, cpu_group) cpu_groups;
	LIST_ENTRY(shared_group) link;

	struct shared_group *canary; /* a cgroup's time says nothing of its CPU, so a dummy on the whole CPU does */
	struct shared_group *clock;  /* a dummy on the cgroup, which is enabled only to time a pause */
	uint64_t enabled_ns, running_ns, seen_enabled_ns, seen_running_ns;
	uint64_t gap_ns; /* all the time that the CPU is known to have been offline */
	uint64_t n_gaps;
	uint64_t read_ns;   /* when the kernel's time was last seen to advance */
	uint64_t paused_ns; /* up to when the pause has been booked */
};

/* One that has all the group's members, or NULL. */
struct shared_group *shared_group_find(const struct engine *engine, const struct group *group, unsigned cpu,
                                       uint64_t cgroup_id);

/* Finds, grows or opens one. `cgroup` may be NULL. Until shared_group_put(), the user holds shared_group_mask(). */
int shared_group_get(struct engine *engine, struct charged_user *charged_user, const struct group *group, unsigned cpu,
                     const struct cgroup *cgroup, struct shared_group **out, struct refusal *refusal);
void shared_group_put(struct shared_group *shared, uint64_t mask);

/* Moves the charge for a member, or with PERF_GROUP_MAX for the cgroup's descriptor. NULL is the daemon itself. */
void shared_group_set_charged_user(struct shared_group *shared, unsigned index, struct charged_user *charged_user);

/* The member that counts an encoding; PERF_GROUP_MAX if there is none. */
unsigned shared_group_index(const struct shared_group *shared, const struct encoding *encoding);
uint64_t shared_group_mask(const struct shared_group *shared, const struct group *group);

/* What is held of a canary or a clock, which may be NULL. */
uint64_t shared_group_dummy_mask(const struct shared_group *shared);

/* The members that somebody holds, and those that are on PICs while it counts. */
uint64_t shared_group_held(const struct shared_group *shared);
struct contender shared_group_contender(const struct shared_group *shared);

/* A member's place in `native`. */
static inline size_t shared_group_place(const struct shared_group *shared, unsigned index) {
	return count_bits(shared->open & low_bits(index));
}

/* shared_counting.c */

/* A member counts while any of its users has it enabled. */
void shared_group_set_enabled(struct shared_group *shared, uint64_t mask, bool enabled);
void shared_group_set_paused(struct shared_group *shared, bool paused);

/* Brings the totals up to date, and opens the group anew if its CPU has come back. */
void shared_group_read(struct shared_group *shared);

/* Not scaled. Only a difference over a time in which the member was enabled means anything. */
struct tally shared_group_total(const struct shared_group *shared, unsigned index);
