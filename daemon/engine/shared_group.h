/* The kernel's counters for one group on one CPU, which all bindings of an equal group use. For the event loop only. */
#pragma once

#include "daemon/engine/part.h"

struct shared_group;

/* The user who opens it pays for its descriptors, for as long as it is open. `cgroup` may be NULL. */
int shared_group_get(struct engine *engine, struct payer *payer, const struct group *group, unsigned cpu,
                     const struct cgroup *cgroup, struct shared_group **out, struct refusal *refusal);
void shared_group_put(struct shared_group *shared);

/* NULL while the CPU is offline. It changes only when the engine's `n_reopens` does. */
const struct native_group *shared_group_native(const struct shared_group *shared);

/* It counts while any of its users has it enabled. */
void shared_group_set_enabled(struct shared_group *shared, bool enabled);

/* Reads every one, and so opens anew those whose CPU has come back. */
void shared_groups_read_all(struct engine *engine);

/* Fresh totals for each member, not scaled. Time that the CPU spent offline is enabled, but not running. */
const struct tally *shared_group_read(struct shared_group *shared);
