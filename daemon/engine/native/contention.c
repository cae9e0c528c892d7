#include "daemon/engine/native/contention.h"

#include "daemon/engine/native/cpu_group.h"

void contention_gather(struct contention *contention, const struct engine *engine, const struct pmu *pmu,
                       unsigned cpu) {
	struct shared_group *shared;
	contention->n_groups = 0;
	if (cpu >= engine->cpu_limit)
		return;
	LIST_FOREACH (shared, &engine->shared_groups[cpu], link) {
		if (shared->pmu == pmu && shared->n_enabled && contention->n_groups < CONTENTION_MAX) {
			contention->groups[contention->n_groups] = shared;
			contention->contenders[contention->n_groups++] = shared_group_contender(shared);
		}
	}
}

static bool demands_equal(const struct task_demand *a, const struct task_demand *b) {
	bool is_equal = a->n_groups == b->n_groups;
	for (size_t i = 0; is_equal && i < a->n_groups; i++) {
		const struct contender *left = &a->contenders[i], *right = &b->contenders[i];
		is_equal = left->mask == right->mask && encodings_equal(left->members, right->members, count_bits(left->mask));
	}
	return is_equal;
}

static void add_demand(struct demands *demands, const struct task_demand *demand) {
	for (size_t i = 0; i < demands->n_demands; i++)
		if (demands_equal(&demands->demands[i], demand))
			return;
	if (demands->n_demands < CONTENTION_MAX)
		demands->demands[demands->n_demands++] = *demand;
	else
		demands->has_more = true;
}

void demands_add(struct demands *demands, const struct binding *binding, struct trial *trial) {
	for (size_t next = 0; next < binding->n_groups && !demands->has_more;) {
		struct task_demand demand = {0};
		size_t indices[DEMAND_MAX];
		for (size_t i = next; i < binding->n_groups && demand.n_groups < DEMAND_MAX; i++) {
			if (binding->groups[i].lead->pmu == trial->pmu && group_is_attached(binding, &binding->groups[i])) {
				indices[demand.n_groups] = i;
				demand.contenders[demand.n_groups++] = group_contender(&binding->groups[i]);
			}
		}
		if (!demand.n_groups)
			return;
		int n_fitting = trial_count_fitting(trial, demand.contenders, demand.n_groups);
		demands->has_more |= n_fitting < 0;
		/* No pause helps a group that cannot run at all, as when the watchdog was turned on after its bind. */
		demand.n_groups = n_fitting > 0 ? min_u64((size_t)n_fitting, demand.n_groups) : 0;
		if (demand.n_groups)
			add_demand(demands, &demand);
		next = indices[demand.n_groups ? demand.n_groups - 1 : 0] + 1;
	}
}

bool contention_fits(const struct contention *contention, uint64_t mask, struct trial *trial,
                     const struct task_demand *demand) {
	struct contender contenders[CONTENTION_MAX + DEMAND_MAX];
	size_t n_contenders = 0;
	FOR_EACH_BIT (i, mask & low_bits((unsigned)contention->n_groups))
		contenders[n_contenders++] = contention->contenders[i];
	for (size_t i = 0; demand && i < demand->n_groups; i++)
		contenders[n_contenders++] = demand->contenders[i];
	return trial_count_fitting(trial, contenders, n_contenders) == (int)n_contenders;
}

static bool leaves_room(const struct contention *contention, uint64_t mask, struct trial *trial,
                        const struct demands *demands) {
	bool has_room = !demands->has_more;
	for (size_t i = 0; has_room && i < demands->n_demands; i++)
		has_room = contention_fits(contention, mask, trial, &demands->demands[i]);
	return has_room;
}

uint64_t contention_find_giving_way(const struct contention *contention, struct trial *trial,
                                    const struct demands *demands) {
	uint64_t all = low_bits((unsigned)contention->n_groups), staying = 0;
	if (leaves_room(contention, all, trial, demands))
		return 0;
	FOR_EACH_BIT (i, all)
		staying |= leaves_room(contention, staying | BIT(i), trial, demands) ? BIT(i) : 0;
	return all & ~staying;
}

static bool is_counted_by(const struct shared_group *shared, const struct shared_group *other) {
	if (other == shared || other->cgroup_id != shared->cgroup_id || other->is_retired)
		return false;
	uint64_t held = shared_group_held(shared);
	FOR_EACH_BIT (i, held)
		if (shared_group_index(other, &shared->encodings[i]) == PERF_GROUP_MAX)
			return false;
	return true;
}

bool contention_thin(const struct contention *contention) {
	for (size_t i = 0; i < contention->n_groups; i++) {
		struct shared_group *shared = contention->groups[i];
		bool is_waste = !shared->members[0].n_users && !pmu_needs_no_pic(shared->encodings[0].pmu);
		for (size_t j = 0; !is_waste && j < contention->n_groups; j++)
			is_waste = is_counted_by(shared, contention->groups[j]);
		if (is_waste && !shared->is_retired) {
			cpu_groups_leave(shared);
			return true;
		}
	}
	return false;
}
