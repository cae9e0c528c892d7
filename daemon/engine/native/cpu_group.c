#include "daemon/engine/native/cpu_group.h"

static void join(struct cpu_group *cpu_group, struct shared_group *shared) {
	cpu_group->shared = shared;
	LIST_INSERT_HEAD(&shared->cpu_groups, cpu_group, link);
	for (size_t i = 0; i < cpu_group->group->n_members; i++)
		cpu_group->members[i].index = shared_group_index(shared, &cpu_group->group->members[i]);
}

static bool holds(const struct cpu_group *cpu_group, unsigned index) {
	return index == PERF_GROUP_MAX || shared_group_mask(cpu_group->shared, cpu_group->group) & BIT(index);
}

static void find_heir(struct shared_group *shared, unsigned index) {
	const struct cpu_group *cpu_group;
	LIST_FOREACH (cpu_group, &shared->cpu_groups, link)
		if (holds(cpu_group, index))
			break;
	shared_group_set_charged_user(shared, index, cpu_group ? cpu_group->charged_user : NULL);
}

/* Nobody stays charged for what only others use. */
static void hand_over(struct shared_group *shared, const struct charged_user *charged_user) {
	FOR_EACH_BIT (i, shared->open)
		if (shared->members[i].charged_user == charged_user)
			find_heir(shared, i);
	if (shared->charged_user == charged_user)
		find_heir(shared, PERF_GROUP_MAX);
}

void cpu_group_set_charged_user(struct cpu_group *cpu_group, struct charged_user *charged_user) {
	const struct charged_user *former = cpu_group->charged_user;
	cpu_group->charged_user = charged_user;
	hand_over(cpu_group->shared, former);
}

static void leave(struct cpu_group *cpu_group) {
	cpu_group_set_enabled(cpu_group, false);
	LIST_REMOVE(cpu_group, link);
	hand_over(cpu_group->shared, cpu_group->charged_user);
	shared_group_put(cpu_group->shared, shared_group_mask(cpu_group->shared, cpu_group->group));
}

int cpu_group_new(struct engine *engine, struct charged_user *charged_user, const struct group *group, unsigned cpu,
                  const struct cgroup *cgroup, struct cpu_group **out, struct refusal *refusal) {
	struct cpu_group *cpu_group = calloc(1, sizeof(*cpu_group) + group->n_members * sizeof(cpu_group->members[0]));
	if (!cpu_group)
		return refuse_no_memory(refusal);
	*cpu_group = (struct cpu_group){.charged_user = charged_user, .group = group, .cgroup = cgroup, .cpu = cpu};
	struct shared_group *shared;
	int r = shared_group_get(engine, charged_user, group, cpu, cgroup, &shared, refusal);
	if (r < 0) {
		free(cpu_group);
		return r;
	}
	join(cpu_group, shared);
	*out = cpu_group;
	return 0;
}

void cpu_group_free(struct cpu_group *cpu_group) {
	if (cpu_group)
		leave(cpu_group);
	free(cpu_group);
}

static void take_totals(struct cpu_group *cpu_group) {
	for (struct cpu_group_member *member = cpu_group->members;
	     member < cpu_group->members + cpu_group->group->n_members; member++) {
		struct tally total = shared_group_total(cpu_group->shared, member->index),
					 fresh = tally_sub(&total, &member->seen);
		if (cpu_group->is_enabled)
			tally_add(&member->raw, &fresh);
		member->seen = total;
	}
}

static void catch_up(struct cpu_group *cpu_group) {
	shared_group_read(cpu_group->shared);
	take_totals(cpu_group);
}

void cpu_groups_set_paused(struct shared_group *shared, bool paused) {
	if (shared->is_paused == paused)
		return;
	shared_group_set_paused(shared, paused);
	struct cpu_group *cpu_group;
	LIST_FOREACH (cpu_group, &shared->cpu_groups, link) {
		take_totals(cpu_group);
		for (size_t i = 0; i < cpu_group->group->n_members; i++)
			meter_advance(&cpu_group->members[i].meter, &cpu_group->members[i].raw);
	}
}

void cpu_group_read(struct cpu_group *cpu_group) {
	if (cpu_group->is_enabled)
		catch_up(cpu_group);
}

void cpu_group_set_enabled(struct cpu_group *cpu_group, bool enabled) {
	if (cpu_group->is_enabled == enabled)
		return;
	uint64_t mask = shared_group_mask(cpu_group->shared, cpu_group->group);
	if (enabled)
		shared_group_set_enabled(cpu_group->shared, mask, true);
	catch_up(cpu_group);
	if (!enabled)
		shared_group_set_enabled(cpu_group->shared, mask, false);
	cpu_group->is_enabled = enabled;
}

int cpu_group_lend(struct cpu_group *cpu_group, size_t member) {
	struct shared_group *shared = cpu_group->shared;
	unsigned index = cpu_group->members[member].index;
	shared->members[index].is_lent = true;
	return shared->native ? shared->native->fds[shared_group_place(shared, index)] : -1;
}

bool cpu_group_gives_way(const struct cpu_group *cpu_group) {
	return cpu_group->shared->gives_way;
}

unsigned cpu_group_n_moves(const struct cpu_group *cpu_group) {
	return cpu_group->n_moves;
}

static void move(struct cpu_group *cpu_group) {
	struct engine *engine = cpu_group->shared->engine;
	struct shared_group *shared;
	if (shared_group_get(engine, cpu_group->charged_user, cpu_group->group, cpu_group->cpu, cpu_group->cgroup, &shared,
	                     &(struct refusal){0}) < 0)
		return;
	bool was_enabled = cpu_group->is_enabled;
	engine->n_reopens += cpu_group->shared->members[cpu_group->members[0].index].is_lent;
	uint64_t left_ns = monotonic_ns();
	leave(cpu_group);
	join(cpu_group, shared);
	cpu_group->n_moves++;
	cpu_group_set_enabled(cpu_group, was_enabled);
	uint64_t gap_ns = monotonic_ns() - left_ns + 1;
	for (size_t i = 0; was_enabled && i < cpu_group->group->n_members; i++) {
		/* How much of the gap was a cgroup's time is not known. */
		if (cpu_group->cgroup)
			tally_lose(&cpu_group->members[i].raw, CPCD__CAUSE__CAUSE_NO_COUNTER);
		else
			cpu_group->members[i].raw.enabled_ns += gap_ns;
	}
}

void cpu_groups_leave(struct shared_group *shared) {
	shared->is_retired = true;
	for (struct cpu_group *cpu_group = LIST_FIRST(&shared->cpu_groups), *next; cpu_group; cpu_group = next) {
		next = LIST_NEXT(cpu_group, link);
		move(cpu_group);
	}
}
