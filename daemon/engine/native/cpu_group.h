/* One user's hold on a shared group, and what it has counted there. For the event loop only. */
#pragma once

#include "daemon/engine/native/shared_group.h"

struct cpu_group {
	struct charged_user *charged_user;
	const struct group *group;
	const struct cgroup *cgroup;
	unsigned cpu;
	struct shared_group *shared;
	bool is_enabled;
	unsigned n_moves;
	LIST_ENTRY(cpu_group) link;
	struct cpu_group_member {
		unsigned index;    /* in the shared group */
		struct tally seen; /* the shared totals that have been counted, or passed over while disabled */
		struct tally raw;
		struct meter meter; /* for the CPU group's owner */
	} members[];
};

/* Brings each member's `raw` up to date. */
void cpu_group_read(struct cpu_group *cpu_group);

/* Also advances their meters, so that a pause is made up for at the rate around it, not at that of a whole sample. */
void cpu_groups_set_paused(struct shared_group *shared, bool paused);

/* Finds its CPU groups other shared groups, which closes it. What they count across the move is not exact. */
void cpu_groups_leave(struct shared_group *shared);
