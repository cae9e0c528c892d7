/* The shared groups that count on one PMU and CPU, and whether what tasks want fits beside them. */
#pragma once

#include "daemon/engine/native/shared_group.h"

#define CONTENTION_MAX 32
#define DEMAND_MAX 16

/* The newest first. Groups beyond the limit are left out, and cannot all fit anyway. */
struct contention {
	size_t n_groups;
	struct shared_group *groups[CONTENTION_MAX];
	struct contender contenders[CONTENTION_MAX];
};

/* As many of a task's groups as fit on the PMU alone. A larger set makes several. */
struct task_demand {
	size_t n_groups;
	struct contender contenders[DEMAND_MAX];
};

/* The distinct ones on a PMU. Starts zeroed. */
struct demands {
	size_t n_demands;
	struct task_demand demands[CONTENTION_MAX];
	bool has_more; /* all shared groups then give way */
};

void contention_gather(struct contention *contention, const struct engine *engine, const struct pmu *pmu, unsigned cpu);

/* Adds those of a task's binding on the trial's PMU. */
void demands_add(struct demands *demands, const struct binding *binding, struct trial *trial);

/* Whether those of the contention in `mask` fit at one time, and with them the demand, which may be NULL. */
bool contention_fits(const struct contention *contention, uint64_t mask, struct trial *trial,
                     const struct task_demand *demand);

/* The groups that have to pause, so that each demand fits beside the rest. */
uint64_t contention_find_giving_way(const struct contention *contention, struct trial *trial,
                                    const struct demands *demands);

/*
 * Closes one group that holds a PIC for nothing, if there is one, and the contention must then be gathered again. It
 * costs that group's users their exactness, so it is for when PICs are short.
 */
bool contention_thin(const struct contention *contention);
