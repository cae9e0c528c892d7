#include "daemon/engine/native/cpu_group.h"

static void join(struct lane *lane, struct shared_group *shared) {
	lane->shared = shared;
	LIST_INSERT_HEAD(&shared->lanes, lane, link);
	for (size_t i = 0; i < lane->group->n_members; i++)
		lane->members[i].index = shared_group_index(shared, &lane->group->members[i]);
}

static bool holds(const struct lane *lane, unsigned index) {
	return index == PERF_GROUP_MAX || shared_group_mask(lane->shared, lane->group) & BIT(index);
}

static void find_heir(struct shared_group *shared, unsigned index) {
	const struct lane *lane;
	LIST_FOREACH (lane, &shared->lanes, link)
		if (holds(lane, index))
			break;
	shared_group_set_payer(shared, index, lane ? lane->payer : NULL);
}

/* Nobody stays charged for what only others use. */
static void hand_over(struct shared_group *shared, const struct payer *payer) {
	FOR_EACH_BIT (i, shared->open)
		if (shared->members[i].payer == payer)
			find_heir(shared, i);
	if (shared->payer == payer)
		find_heir(shared, PERF_GROUP_MAX);
}

void lane_set_payer(struct lane *lane, struct payer *payer) {
	const struct payer *former = lane->payer;
	lane->payer = payer;
	hand_over(lane->shared, former);
}

static void leave(struct lane *lane) {
	lane_set_enabled(lane, false);
	LIST_REMOVE(lane, link);
	hand_over(lane->shared, lane->payer);
	shared_group_put(lane->shared, shared_group_mask(lane->shared, lane->group));
}

int lane_new(struct engine *engine, struct payer *payer, const struct group *group, unsigned cpu,
             const struct cgroup *cgroup, struct lane **out, struct refusal *refusal) {
	struct lane *lane = calloc(1, sizeof(*lane) + group->n_members * sizeof(lane->members[0]));
	if (!lane)
		return refuse_no_memory(refusal);
	*lane = (struct lane){.payer = payer, .group = group, .cgroup = cgroup, .cpu = cpu};
	struct shared_group *shared;
	int r = shared_group_get(engine, payer, group, cpu, cgroup, &shared, refusal);
	if (r < 0) {
		free(lane);
		return r;
	}
	join(lane, shared);
	*out = lane;
	return 0;
}

void lane_free(struct lane *lane) {
	if (lane)
		leave(lane);
	free(lane);
}

static void take_totals(struct lane *lane) {
	for (struct lane_member *member = lane->members; member < lane->members + lane->group->n_members; member++) {
		struct tally total = shared_group_total(lane->shared, member->index), fresh = tally_sub(&total, &member->seen);
		if (lane->is_enabled)
			tally_add(&member->raw, &fresh);
		member->seen = total;
	}
}

static void catch_up(struct lane *lane) {
	shared_group_read(lane->shared);
	take_totals(lane);
}

void lanes_set_paused(struct shared_group *shared, bool paused) {
	if (shared->is_paused == paused)
		return;
	shared_group_set_paused(shared, paused);
	struct lane *lane;
	LIST_FOREACH (lane, &shared->lanes, link) {
		take_totals(lane);
		for (size_t i = 0; i < lane->group->n_members; i++)
			meter_advance(&lane->members[i].meter, &lane->members[i].raw);
	}
}

void lane_read(struct lane *lane) {
	if (lane->is_enabled)
		catch_up(lane);
}

void lane_set_enabled(struct lane *lane, bool enabled) {
	if (lane->is_enabled == enabled)
		return;
	uint64_t mask = shared_group_mask(lane->shared, lane->group);
	if (enabled)
		shared_group_set_enabled(lane->shared, mask, true);
	catch_up(lane);
	if (!enabled)
		shared_group_set_enabled(lane->shared, mask, false);
	lane->is_enabled = enabled;
}

int lane_lend(struct lane *lane, size_t member) {
	struct shared_group *shared = lane->shared;
	unsigned index = lane->members[member].index;
	shared->members[index].is_lent = true;
	return shared->native ? shared->native->fds[shared_group_place(shared, index)] : -1;
}

static void move(struct lane *lane) {
	struct engine *engine = lane->shared->engine;
	struct shared_group *shared;
	if (shared_group_get(engine, lane->payer, lane->group, lane->cpu, lane->cgroup, &shared, &(struct refusal){0}) < 0)
		return;
	bool was_enabled = lane->is_enabled;
	engine->n_reopens += lane->shared->members[lane->members[0].index].is_lent;
	uint64_t left_ns = monotonic_ns();
	leave(lane);
	join(lane, shared);
	lane_set_enabled(lane, was_enabled);
	uint64_t gap_ns = monotonic_ns() - left_ns + 1;
	for (size_t i = 0; was_enabled && i < lane->group->n_members; i++) {
		/* How much of the gap was a cgroup's time is not known. */
		if (lane->cgroup)
			tally_lose(&lane->members[i].raw, CPCD__CAUSE__CAUSE_NO_COUNTER);
		else
			lane->members[i].raw.enabled_ns += gap_ns;
	}
}

void lanes_leave(struct shared_group *shared) {
	shared->is_retired = true;
	for (struct lane *lane = LIST_FIRST(&shared->lanes), *next; lane; lane = next) {
		next = LIST_NEXT(lane, link);
		move(lane);
	}
}
