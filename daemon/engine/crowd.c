#include "daemon/engine/crowd.h"

#include "daemon/engine/lane.h"

void crowd_gather(struct crowd *crowd, const struct engine *engine, const struct pmu *pmu, unsigned cpu) {
	struct shared_group *shared;
	crowd->n_groups = 0;
	if (cpu >= engine->cpu_limit)
		return;
	LIST_FOREACH (shared, &engine->shared_groups[cpu], link) {
		if (shared->pmu == pmu && shared->n_enabled && crowd->n_groups < CROWD_MAX) {
			crowd->groups[crowd->n_groups] = shared;
			crowd->contenders[crowd->n_groups++] = shared_group_contender(shared);
		}
	}
}

void demands_add(struct demands *demands, const struct binding *binding, const struct pmu *pmu) {
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++) {
		bool is_new = group->lead->pmu == pmu && group_is_attached(binding, group);
		for (size_t i = 0; is_new && i < demands->n_groups; i++)
			is_new = !groups_equal(demands->groups[i], group);
		if (is_new && demands->n_groups < CROWD_MAX)
			demands->groups[demands->n_groups++] = group;
		else
			demands->has_more |= is_new;
	}
}

bool crowd_fits(const struct crowd *crowd, uint64_t mask, struct trial *trial, const struct group *group) {
	struct contender contenders[CROWD_MAX + 1];
	size_t n_contenders = 0;
	FOR_EACH_BIT (i, mask & low_bits((unsigned)crowd->n_groups))
		contenders[n_contenders++] = crowd->contenders[i];
	if (group)
		contenders[n_contenders++] = group_contender(group);
	return trial_count_fitting(trial, contenders, n_contenders) == (int)n_contenders;
}

static bool leaves_room(const struct crowd *crowd, uint64_t mask, struct trial *trial, const struct demands *demands) {
	for (size_t i = 0; i < demands->n_groups; i++) {
		/* No pause helps a group that cannot run at all, as when the watchdog was turned on after its bind. */
		struct contender alone = group_contender(demands->groups[i]);
		if (!crowd_fits(crowd, mask, trial, demands->groups[i]) && trial_count_fitting(trial, &alone, 1) != 0)
			return false;
	}
	return !demands->has_more;
}

uint64_t crowd_find_giving_way(const struct crowd *crowd, struct trial *trial, const struct demands *demands) {
	uint64_t all = low_bits((unsigned)crowd->n_groups), staying = 0;
	if (leaves_room(crowd, all, trial, demands))
		return 0;
	FOR_EACH_BIT (i, all)
		staying |= leaves_room(crowd, staying | BIT(i), trial, demands) ? BIT(i) : 0;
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

bool crowd_thin(const struct crowd *crowd) {
	for (size_t i = 0; i < crowd->n_groups; i++) {
		struct shared_group *shared = crowd->groups[i];
		bool is_waste = !shared->members[0].n_users && !pmu_needs_no_pic(shared->encodings[0].pmu);
		for (size_t j = 0; !is_waste && j < crowd->n_groups; j++)
			is_waste = is_counted_by(shared, crowd->groups[j]);
		if (is_waste && !shared->is_retired) {
			lanes_leave(shared);
			return true;
		}
	}
	return false;
}
