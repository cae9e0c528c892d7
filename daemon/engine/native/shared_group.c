/* Who shares what: finding, opening, growing and closing shared groups. */
#include "daemon/engine/native/shared_group.h"

#include <fcntl.h>

#include "pcbe/perf/group.h"
#include "pcbe/perf/perf.h"

#define LEADER BIT(0)

static int charge_nobody(struct charged_user *charged_user UNUSED, size_t n UNUSED, struct refusal *refusal UNUSED) {
	return 0;
}

static void move_nothing(struct charged_user *charged_user UNUSED, size_t n UNUSED) {
}

/* For what no one user holds. All of it is closed with some group that a user does pay for. */
static struct charged_user daemon_charged_user = {
	.charge_descriptors = charge_nobody,
	.inherit_descriptors = move_nothing,
	.refund_descriptors = move_nothing,
};

void shared_group_set_charged_user(struct shared_group *shared, unsigned index, struct charged_user *charged_user) {
	struct charged_user **present =
		index == PERF_GROUP_MAX ? &shared->charged_user : &shared->members[index].charged_user;
	size_t n_descriptors = index < PERF_GROUP_MAX || shared->cgroup_fd >= 0;
	charged_user = charged_user ? charged_user : &daemon_charged_user;
	charged_user->inherit_descriptors(charged_user, n_descriptors);
	(*present)->refund_descriptors(*present, n_descriptors);
	*present = charged_user;
}

unsigned shared_group_index(const struct shared_group *shared, const struct encoding *encoding) {
	FOR_EACH_BIT (i, shared->open)
		if (encoding_equal(&shared->encodings[i], encoding))
			return i;
	return PERF_GROUP_MAX;
}

uint64_t shared_group_mask(const struct shared_group *shared, const struct group *group) {
	uint64_t mask = perf_find_share(group->members, group->n_members) ? LEADER : 0;
	for (size_t i = 0; i < group->n_members; i++)
		mask |= BIT(shared_group_index(shared, &group->members[i]) % PERF_GROUP_MAX);
	return mask;
}

uint64_t shared_group_dummy_mask(const struct shared_group *shared) {
	if (!shared)
		return 0;
	struct encoding dummy = perf_dummy_encoding(&shared->engine->pcbe->pmus);
	return shared_group_mask(shared, &(struct group){.members = &dummy, .n_members = 1});
}

uint64_t shared_group_held(const struct shared_group *shared) {
	uint64_t held = 0;
	FOR_EACH_BIT (i, shared->open)
		held |= shared->members[i].n_users ? BIT(i) : 0;
	return held;
}

struct contender shared_group_contender(const struct shared_group *shared) {
	return (struct contender){shared->encodings, shared->open & ~shared->switched_off};
}

/* A request that needs no PIC must not wait for one, so the PMUs have to be the same. */
static bool may_serve(const struct shared_group *shared, const struct group *group, uint64_t cgroup_id) {
	return shared->cgroup_id == cgroup_id && shared->pmu == group->lead->pmu && !shared->is_retired;
}

/* The group's members that it lacks. */
static uint64_t find_missing(const struct shared_group *shared, const struct group *group) {
	uint64_t missing = 0;
	for (size_t i = 0; i < group->n_members; i++)
		missing |= shared_group_index(shared, &group->members[i]) == PERF_GROUP_MAX ? BIT(i) : 0;
	return missing;
}

struct shared_group *shared_group_find(const struct engine *engine, const struct group *group, unsigned cpu,
                                       uint64_t cgroup_id) {
	struct shared_group *shared;
	LIST_FOREACH (shared, &engine->shared_groups[cpu], link)
		if (may_serve(shared, group, cgroup_id) && !find_missing(shared, group))
			break;
	return shared;
}

static void forget_member(struct shared_group *shared, unsigned index) {
	shared->members[index].charged_user->refund_descriptors(shared->members[index].charged_user, 1);
	shared->engine->n_native_counters--;
	shared->open &= ~BIT(index);
	shared->switched_off &= ~BIT(index);
}

static void close_idle_members(struct shared_group *shared) {
	FOR_EACH_BIT (i, shared->open & ~LEADER) {
		if (shared->members[i].n_users || shared->members[i].is_lent)
			continue;
		if (shared->native)
			perf_close_member(shared->native, shared_group_place(shared, i));
		forget_member(shared, i);
	}
}

static void shared_group_free(struct shared_group *shared) {
	shared->pmu->ops->close_group(shared->native);
	shared_group_put(shared->canary, shared_group_dummy_mask(shared->canary));
	shared_group_put(shared->clock, shared_group_dummy_mask(shared->clock));
	if (shared->cgroup_fd >= 0)
		shared->charged_user->refund_descriptors(shared->charged_user, 1);
	close_fd(&shared->cgroup_fd);
	FOR_EACH_BIT (i, shared->open)
		forget_member(shared, i);
	free(shared->encodings);
	free(shared->members);
	free(shared);
}

void shared_group_put(struct shared_group *shared, uint64_t mask) {
	if (!shared)
		return;
	FOR_EACH_BIT (i, mask)
		shared->members[i].n_users--;
	if (shared_group_held(shared)) {
		close_idle_members(shared);
		return;
	}
	LIST_REMOVE(shared, link);
	shared_group_free(shared);
}

/* A running group does not start a member of another of the kernel's PMUs, and each clock is one of its own. */
static bool can_join(const struct shared_group *shared, const struct encoding *member) {
	const struct encoding *leader = &shared->encodings[0];
	return member->pmu == leader->pmu && !perf_is_clock(member) && !perf_is_clock(leader) &&
	       !((member->flags | leader->flags) & (ENCODING_SLOTS | ENCODING_NEEDS_SLOTS));
}

static bool can_grow(const struct shared_group *shared, const struct group *group, uint64_t missing) {
	if (!shared->native || highest_bit(shared->open) + count_bits(missing) >= PERF_GROUP_MAX)
		return false;
	FOR_EACH_BIT (i, missing)
		if (!can_join(shared, &group->members[i]))
			return false;
	if (pmu_needs_no_pic(shared->pmu))
		return true;
	struct trial trial = trial_of(shared->pmu);
	struct contender both[] = {{shared->encodings, shared->open}, {group->members, missing}};
	return trial_count_fitting(&trial, both, ARRAY_SIZE(both)) == ARRAY_SIZE(both);
}

static int add_member(struct shared_group *shared, struct charged_user *charged_user, const struct encoding *encoding) {
	unsigned index = highest_bit(shared->open) + 1;
	struct encoding *encodings = reallocarray(shared->encodings, index + 1, sizeof(*encodings));
	shared->encodings = encodings ? encodings : shared->encodings;
	struct shared_member *members = reallocarray(shared->members, index + 1, sizeof(*members));
	shared->members = members ? members : shared->members;
	struct refusal refusal;
	int r = encodings && members ? charged_user->charge_descriptors(charged_user, 1, &refusal) : -ENOMEM;
	if (r < 0)
		return r;
	bool takes_pic = !pmu_needs_no_pic(shared->pmu);
	if ((r = perf_add_member(&shared->native, encoding, &shared->target, !takes_pic, &refusal)) < 0) {
		charged_user->refund_descriptors(charged_user, 1);
		return r;
	}
	encodings[index] = *encoding;
	members[index] = (struct shared_member){.charged_user = charged_user};
	shared->open |= BIT(index);
	shared->switched_off |= takes_pic ? BIT(index) : 0;
	shared->engine->n_native_counters++;
	return 0;
}

/* Adds the rest to whichever has the most of the group. A failure is left for a group of its own to report. */
static struct shared_group *grow(struct engine *engine, struct charged_user *charged_user, const struct group *group,
                                 unsigned cpu, uint64_t cgroup_id) {
	struct shared_group *shared, *best = NULL;
	size_t fewest = group->n_members;
	LIST_FOREACH (shared, &engine->shared_groups[cpu], link) {
		uint64_t missing = may_serve(shared, group, cgroup_id) ? find_missing(shared, group) : UINT64_MAX;
		if (count_bits(missing) < fewest && can_grow(shared, group, missing)) {
			best = shared;
			fewest = count_bits(missing);
		}
	}
	for (size_t i = 0; best && i < group->n_members; i++) {
		if (shared_group_index(best, &group->members[i]) == PERF_GROUP_MAX &&
		    add_member(best, charged_user, &group->members[i]) < 0) {
			close_idle_members(best);
			return NULL;
		}
	}
	return best;
}

static int narrow_to_cgroup(struct shared_group *shared, const struct cgroup *cgroup, struct refusal *refusal) {
	int r = shared->charged_user->charge_descriptors(shared->charged_user, 1, refusal);
	if (r < 0)
		return r;
	if ((shared->cgroup_fd = fcntl(cgroup->dir_fd, F_DUPFD_CLOEXEC, 0)) < 0) {
		shared->charged_user->refund_descriptors(shared->charged_user, 1);
		return perf_refuse(refusal, -EMFILE);
	}
	shared->cgroup_id = cgroup->id;
	shared->target.cgroup_fd = &shared->cgroup_fd;
	struct encoding dummy = perf_dummy_encoding(&shared->engine->pcbe->pmus);
	struct group group = {.lead = &dummy, .members = &dummy, .n_members = 1};
	unsigned cpu = (unsigned)shared->target.cpu;
	if ((r = shared_group_get(shared->engine, &daemon_charged_user, &group, cpu, NULL, &shared->canary, refusal)) < 0)
		return r;
	shared->gap_ns = shared->canary->gap_ns;
	if (shared->pmu->kind != PMU_CORE)
		return 0;
	return shared_group_get(shared->engine, &daemon_charged_user, &group, cpu, cgroup, &shared->clock, refusal);
}

/* Each encoding once, with slots first if there are shares of it. `origins` gives the member that asked for each. */
static size_t list_distinct(const struct group *group, struct encoding *distinct, size_t *origins) {
	const struct encoding *share = perf_find_share(group->members, group->n_members);
	size_t n_distinct = 0;
	if (share) {
		origins[n_distinct] = (size_t)(share - group->members);
		distinct[n_distinct++] = perf_slots_encoding(share);
	}
	for (size_t i = 0; i < group->n_members; i++) {
		const struct encoding *member = &group->members[i];
		size_t at = 0;
		while (at < n_distinct && !encoding_equal(&distinct[at], member))
			at++;
		at = share && member->flags & ENCODING_SLOTS && member->mode == share->mode ? 0 : at;
		origins[at] = i;
		distinct[at] = *member;
		n_distinct += at == n_distinct;
	}
	return n_distinct;
}

static int open_members(struct shared_group *shared, const struct group *group, struct refusal *refusal) {
	size_t origins[PERF_GROUP_MAX + 1];
	struct group distinct = {.lead = group->lead, .members = shared->encodings};
	distinct.n_members = list_distinct(group, shared->encodings, origins);
	int r = native_open(shared->engine, shared->charged_user, &distinct, &shared->target, &shared->native, refusal);
	if (r < 0 && refusal->request >= 0)
		refusal->request =
			(int)(group->requests ? group->requests[origins[refusal->request]] : origins[refusal->request]);
	for (size_t i = 0; r == 0 && i < distinct.n_members; i++) {
		shared->members[i].charged_user = shared->charged_user;
		shared->open |= BIT(i);
	}
	return r;
}

static int open_new(struct engine *engine, struct charged_user *charged_user, const struct group *group, unsigned cpu,
                    const struct cgroup *cgroup, struct shared_group **out, struct refusal *refusal) {
	struct shared_group *shared = malloc(sizeof(*shared));
	if (!shared)
		return refuse_no_memory(refusal);
	*shared = (struct shared_group){
		.engine = engine,
		.charged_user = charged_user,
		.pmu = group->lead->pmu,
		.target = {.tid = -1, .cpu = (int)cpu},
		.cgroup_fd = -1,
		.encodings = calloc(group->n_members + 1, sizeof(*shared->encodings)),
		.members = calloc(group->n_members + 1, sizeof(*shared->members)),
	};
	int r = shared->encodings && shared->members ? 0 : refuse_no_memory(refusal);
	if (r == 0 && cgroup)
		r = narrow_to_cgroup(shared, cgroup, refusal);
	if (r < 0 || (r = open_members(shared, group, refusal)) < 0) {
		shared_group_free(shared);
		return r;
	}
	LIST_INSERT_HEAD(&engine->shared_groups[cpu], shared, link);
	*out = shared;
	return 0;
}

int shared_group_get(struct engine *engine, struct charged_user *charged_user, const struct group *group, unsigned cpu,
                     const struct cgroup *cgroup, struct shared_group **out, struct refusal *refusal) {
	uint64_t cgroup_id = cgroup ? cgroup->id : 0;
	struct shared_group *shared = shared_group_find(engine, group, cpu, cgroup_id);
	if (!shared && !(shared = grow(engine, charged_user, group, cpu, cgroup_id))) {
		int r = open_new(engine, charged_user, group, cpu, cgroup, &shared, refusal);
		if (r < 0)
			return r;
	}
	uint64_t mask = shared_group_mask(shared, group);
	FOR_EACH_BIT (i, mask)
		shared->members[i].n_users++;
	*out = shared;
	return 0;
}
