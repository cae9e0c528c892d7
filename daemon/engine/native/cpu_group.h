/* One group on one CPU, counted by whichever shared group has its members. For the event loop only. */
#pragma once

#include "daemon/engine/native/shared_group.h"

struct cpu_group {
	struct charged_user *charged_user;
	const struct group *group;
	const struct cgroup *cgroup;
	unsigned cpu;
	struct shared_group *shared;
	bool is_enabled;
	LIST_ENTRY(cpu_group) link;
	struct cpu_group_member {
		unsigned index;    /* in the shared group */
		struct tally seen; /* the shared totals that have been counted, or passed over while disabled */
		struct tally raw;
		struct meter meter; /* for the CPU group's owner */
	} members[];
};

/* It starts disabled. The group and the cgroup, which may be NULL, must outlive it. */
int cpu_group_new(struct engine *engine, struct charged_user *charged_user, const struct group *group, unsigned cpu,
                  const struct cgroup *cgroup, struct cpu_group **out, struct refusal *refusal);
void cpu_group_free(struct cpu_group *cpu_group);

/* Whatever it was paying for goes to the new charged user. */
void cpu_group_set_charged_user(struct cpu_group *cpu_group, struct charged_user *charged_user);

void cpu_group_set_enabled(struct cpu_group *cpu_group, bool enabled);

/* Brings each member's `raw` up to date. */
void cpu_group_read(struct cpu_group *cpu_group);

/* A member's descriptor, for BPF; -1 while the CPU is offline. It changes only when the engine's `n_reopens` does. */
int cpu_group_lend(struct cpu_group *cpu_group, size_t member);

/* Also advances their meters, so that a pause is made up for at the rate around it, not at that of a whole sample. */
void cpu_groups_set_paused(struct shared_group *shared, bool paused);

/* Finds its CPU groups other shared groups, which closes it. What they count across the move is not exact. */
void cpu_groups_leave(struct shared_group *shared);
