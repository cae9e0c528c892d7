/* A part counts those groups of a binding that are counted in one way. A set can mix programmed and native PMUs. */
#pragma once

#include "daemon/engine/binding.h"
#include "pcbe/perf/trial.h"

/* A step that may take longer than this leaves the event loop. Handing it over and back takes about a tenth of it. */
#define LONG_STEP_NS (300 * NS_PER_US)

/* About what it takes to read one of the kernel's events. */
#define EVENT_READ_NS NS_PER_US

/* A refusal's request is an index into the binding's. Operations that say so may be NULL. */
struct part_ops {
	bool blocks; /* its operations run on a worker, and may touch nothing that belongs to the event loop */
	/*
	 * Only the last part may have this. About how long it takes to read one event wherever the part has it. When a step
	 * is long by that, the part's operations run on a worker, as if it blocked.
	 */
	uint64_t (*walk_ns)(struct part *part);
	int (*open)(struct part *part, struct refusal *refusal);
	/* May be NULL. Lowers each request's coverage, which starts at 1. Native groups are left to forecast.h. */
	int (*forecast)(struct part *part, struct refusal *refusal);
	/* Called only for a change. Disabling never fails. */
	int (*set_enabled)(struct part *part, bool enabled, struct refusal *refusal);
	/* May be NULL if the part never has an overflow notice. */
	int (*restart)(struct part *part, struct refusal *refusal);
	/* Only the last part may have this. Asked before each sample, so that the readings which follow are final. */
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
struct part *sampled_part_new(void);

/* A zeroed part of `size` bytes that starts with a struct part, or NULL. */
static inline struct part *part_new(const struct part_ops *ops, size_t size) {
	struct part *part = calloc(1, size);
	if (part)
		part->ops = ops;
	return part;
}

/* Starts to count the CPUs that were offline at a bind of all, and have come since. */
void native_cpus_notice_hotplug(struct engine *engine);

const struct native_group *native_task_group(const struct part *part, size_t group);

/* Fills in the binding's groups. */
int binding_make_groups(struct binding *binding, struct refusal *refusal);
void binding_free_groups(struct binding *binding);

/* Makes the rows of `fresh` from those that the parts have gathered. */
int binding_finish_breakdown(struct binding *binding, struct refusal *refusal);

/* Refuses a native group that the kernel would accept, and then never count. */
int native_check_fit(const struct group *group, struct refusal *refusal);

/* Opens a group, counts its descriptors and charges them. */
int native_open(struct engine *engine, struct payer *payer, const struct group *group,
                const struct native_target *target, struct native_group **out, struct refusal *refusal);
void native_close(struct engine *engine, struct payer *payer, const struct pcbe_ops *ops, struct native_group *native);

static inline bool group_is_programmed(const struct group *group) {
	return pmu_is_programmed(group->lead->pmu);
}

static inline bool request_is_programmed(const struct bound_request *request) {
	return pmu_is_programmed(request->resolution.encodings[0].pmu);
}

/* Whether the kernel counts the group for the binding's own target. */
static inline bool group_is_attached(const struct binding *binding, const struct group *group) {
	return !group_is_programmed(group) && !binding->is_sampled;
}

static inline const struct pcbe_ops *group_ops(const struct group *group) {
	return group->lead->pmu->ops;
}

static inline bool groups_equal(const struct group *a, const struct group *b) {
	return a->n_members == b->n_members && encodings_equal(a->members, b->members, a->n_members);
}

static inline struct contender group_contender(const struct group *group) {
	return (struct contender){group->members, low_bits((unsigned)group->n_members)};
}

/* The CPUs through which a group sees the work of `cpus`. */
void group_readers(const struct group *group, const struct cpu_list *cpus, struct cpu_list *readers);

/* For a forecast: lowers the coverage of the group's requests to this. */
void group_limit_coverage(const struct group *group, struct binding *binding, double coverage);
