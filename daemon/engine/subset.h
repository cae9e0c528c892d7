/* A subset counts those groups of a binding that are counted in one way. A set can mix programmed and native PMUs. */
#pragma once

#include "daemon/engine/binding.h"
#include "pcbe/perf/trial.h"

/* A step that may take longer than this leaves the event loop. Handing it over and back takes about a tenth of it. */
#define LONG_STEP_NS (300 * NS_PER_US)

/* About what it takes to read one of the kernel's events. */
#define EVENT_READ_NS NS_PER_US

/* A refusal's request is an index into the binding's. Operations that say so may be NULL. */
struct subset_ops {
	bool blocks; /* its operations run on a worker, and may touch nothing that belongs to the event loop */
	/*
	 * Only the last subset may have this. About how long it takes to read one event wherever the subset has it. When a
	 * step is long by that, the subset's operations run on a worker, as if it blocked.
	 */
	uint64_t (*walk_ns)(struct subset *subset);
	int (*open)(struct subset *subset, struct refusal *refusal);
	/* May be NULL. Lowers each request's coverage, which starts at 1. Native groups are left to forecast.h. */
	int (*forecast)(struct subset *subset, struct refusal *refusal);
	/* Called only for a change. Disabling never fails. */
	int (*set_enabled)(struct subset *subset, bool enabled, struct refusal *refusal);
	/* May be NULL if the subset never has an overflow notice. */
	int (*restart)(struct subset *subset, struct refusal *refusal);
	/* Only the last subset may have this. Asked before each sample, so that the readings which follow are final. */
	Cpcd__Ending (*ending)(struct subset *subset);
	/* Adds its requests' totals since the bind, and its rows. */
	int (*sample)(struct subset *subset, struct sample *sample, struct refusal *refusal);
	/* Frees it, however far it got. */
	void (*close)(struct subset *subset);
};

struct subset {
	const struct subset_ops *ops;
	struct binding *binding;
	bool is_enabled;
};

/* Each gives NULL when out of memory. */
struct subset *pics_subset_new(void);
struct subset *native_cpus_subset_new(void);
struct subset *native_task_subset_new(void);
struct subset *bpf_subset_new(void);

/* A zeroed subset of `size` bytes that starts with a struct subset, or NULL. */
static inline struct subset *subset_new(const struct subset_ops *ops, size_t size) {
	struct subset *subset = calloc(1, size);
	if (subset)
		subset->ops = ops;
	return subset;
}

/* Starts to count the CPUs that were offline at a bind of all, and have come since. */
void native_cpus_notice_hotplug(struct engine *engine);

const struct native_group *native_task_group(const struct subset *subset, size_t group);

/* Fills in the binding's groups. */
int binding_make_groups(struct binding *binding, struct refusal *refusal);
void binding_free_groups(struct binding *binding);

/* Makes the rows of `fresh` from those that the subsets have gathered. */
int binding_finish_breakdown(struct binding *binding, struct refusal *refusal);

/* Refuses a native group that the kernel would accept, and then never count. */
int native_check_fit(const struct group *group, struct refusal *refusal);

/* Opens a group, counts its descriptors and charges them. */
int native_open(struct engine *engine, struct charged_user *charged_user, const struct group *group,
                const struct native_target *target, struct native_group **out, struct refusal *refusal);
void native_close(struct engine *engine, struct charged_user *charged_user, const struct pcbe_ops *ops,
                  struct native_group *native);

static inline bool group_is_programmed(const struct group *group) {
	return pmu_is_programmed(group->lead->pmu);
}

static inline bool request_is_programmed(const struct bound_request *request) {
	return pmu_is_programmed(request->resolution.encodings[0].pmu);
}

/* Whether the kernel counts the group for the binding's own target. */
static inline bool group_is_attached(const struct binding *binding, const struct group *group) {
	return !group_is_programmed(group) && !binding->uses_bpf;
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
