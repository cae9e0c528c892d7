/* One group on one CPU, counted by whichever shared group has its members. For the event loop only. */
#pragma once

#include "daemon/engine/native/shared_group.h"

struct lane {
	struct payer *payer;
	const struct group *group;
	const struct cgroup *cgroup;
	unsigned cpu;
	struct shared_group *shared;
	bool is_enabled;
	LIST_ENTRY(lane) link;
	struct lane_member {
		unsigned index;    /* in the shared group */
		struct tally seen; /* the shared totals that have been counted, or passed over while disabled */
		struct tally raw;
		struct meter meter; /* for the lane's owner */
	} members[];
};

/* It starts disabled. The group and the cgroup, which may be NULL, must outlive it. */
int lane_new(struct engine *engine, struct payer *payer, const struct group *group, unsigned cpu,
             const struct cgroup *cgroup, struct lane **out, struct refusal *refusal);
void lane_free(struct lane *lane);

/* Whatever it was paying for goes to the new payer. */
void lane_set_payer(struct lane *lane, struct payer *payer);

void lane_set_enabled(struct lane *lane, bool enabled);

/* Brings each member's `raw` up to date. */
void lane_read(struct lane *lane);

/* A member's descriptor, for BPF; -1 while the CPU is offline. It changes only when the engine's `n_reopens` does. */
int lane_lend(struct lane *lane, size_t member);

/* Also advances their meters, so that a pause is made up for at the rate around it, not at that of a whole sample. */
void lanes_set_paused(struct shared_group *shared, bool paused);

/* Finds its lanes other shared groups, which closes it. What they count across the move is not exact. */
void lanes_leave(struct shared_group *shared);
