/* Turns a set's requests into groups, each of which one PMU counts at one time. */
#pragma once

#include "daemon/engine/binding.h"
#include "pcbe/perf/trial.h"

/* Also refuses a request that the target cannot have. */
int binding_make_groups(struct binding *binding, struct refusal *refusal);

/* If a refusal is of a weak group that does not fit, parts its members. Gives whether to open the binding again. */
bool binding_part_weak_group(struct binding *binding, const struct refusal *refusal);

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
