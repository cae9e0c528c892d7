/* A part counts those groups of a binding that are counted in one way. A set can mix programmed and native PMUs. */
#pragma once

#include "daemon/engine/binding.h"

/* A refusal's request is an index into the binding's. Operations that say so may be NULL. */
struct part_ops {
	bool blocks; /* its operations run on a worker, and may touch nothing that belongs to the event loop */
	int (*open)(struct part *part, struct refusal *refusal);
	/* May be NULL. Lowers each request's coverage, which starts at 1. */
	int (*forecast)(struct part *part, struct refusal *refusal);
	/* Called only for a change. Disabling never fails. */
	int (*set_enabled)(struct part *part, bool enabled, struct refusal *refusal);
	/* May be NULL if the part never has an overflow notice. */
	int (*restart)(struct part *part, struct refusal *refusal);
	/* May be NULL. Asked on the event loop before each sample, so that the readings which follow are final. */
	Cpcd__Ending (*ending)(struct part *part);
	/* Adds its requests' totals since the bind, and its rows. */
	int (*sample)(struct part *part, struct sample *sample, struct refusal *refusal);
	/* Frees it, however far it got. */
	void (*close)(struct part *part);
};

struct part {
	const struct part_ops *ops;
	struct binding *binding;
	bool is_enabled;
};

/* Each gives NULL when out of memory. */
struct part *programmed_part_new(void);
struct part *native_cpus_part_new(void);
struct part *native_task_part_new(void);

const struct native_group *native_task_group(const struct part *part, size_t group);

/* Fills in the binding's groups. */
int binding_make_groups(struct binding *binding, struct refusal *refusal);
void binding_free_groups(struct binding *binding);

/* The forecast of every native part. */
int native_forecast(struct part *part, struct refusal *refusal);

/* Opens a group, counts its descriptors and charges them. */
int native_open(struct engine *engine, struct payer *payer, const struct group *group,
                const struct native_target *target, struct native_group **out, struct refusal *refusal);
void native_close(struct engine *engine, struct payer *payer, const struct pcbe_ops *ops, struct native_group *native);

static inline bool group_is_programmed(const struct group *group) {
	return pmu_is_programmed(group->lead->pmu);
}

static inline const struct pcbe_ops *group_ops(const struct group *group) {
	return group->lead->pmu->ops;
}

/* The CPUs through which a group sees the work of `cpus`. */
void group_readers(const struct group *group, const struct cpu_list *cpus, struct cpu_list *readers);
