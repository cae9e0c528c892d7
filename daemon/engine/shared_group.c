#include "daemon/engine/shared_group.h"

/* How far the kernel's clock for counters may fall behind ours: a fixed part, and one for the slew of NTP. */
#define CLOCK_SLACK_NS (50 * NS_PER_US)
#define CLOCK_SLACK_RATIO 500

struct shared_group {
	struct engine *engine;
	struct payer *payer;
	const struct pcbe_ops *ops;
	struct native_target target;
	struct native_group *native; /* NULL while the CPU is offline */
	size_t n_users;
	size_t n_enabled;
	uint64_t read_ns;
	size_t n_members;
	struct encoding *members;
	struct tally *totals;
	struct tally *seen; /* the kernel's values at the last read */
	LIST_ENTRY(shared_group) link;
};

static bool serves(const struct shared_group *shared, const struct group *group) {
	if (shared->n_members != group->n_members)
		return false;
	for (size_t i = 0; i < group->n_members; i++)
		if (!encoding_equal(&shared->members[i], &group->members[i]))
			return false;
	return true;
}

static void shared_group_free(struct shared_group *shared) {
	free(shared->members);
	free(shared->totals);
	free(shared->seen);
	free(shared);
}

int shared_group_get(struct engine *engine, struct payer *payer, const struct group *group, unsigned cpu,
                     struct shared_group **out, struct refusal *refusal) {
	struct shared_group *shared;
	LIST_FOREACH (shared, &engine->shared_groups[cpu], link) {
		if (serves(shared, group)) {
			shared->n_users++;
			*out = shared;
			return 0;
		}
	}
	if (!(shared = malloc(sizeof(*shared))))
		return refuse_no_memory(refusal);
	*shared = (struct shared_group){
		.engine = engine,
		.payer = payer,
		.ops = group_ops(group),
		.target = {.tid = -1, .cpu = (int)cpu},
		.n_users = 1,
		.n_members = group->n_members,
		.members = calloc(group->n_members, sizeof(*shared->members)),
		.totals = calloc(group->n_members, sizeof(*shared->totals)),
		.seen = calloc(group->n_members, sizeof(*shared->seen)),
	};
	int r = shared->members && shared->totals && shared->seen
	            ? native_open(engine, payer, group, &shared->target, &shared->native, refusal)
	            : refuse_no_memory(refusal);
	if (r < 0) {
		shared_group_free(shared);
		return r;
	}
	for (size_t i = 0; i < group->n_members; i++)
		shared->members[i] = group->members[i];
	LIST_INSERT_HEAD(&engine->shared_groups[cpu], shared, link);
	*out = shared;
	return 0;
}

void shared_group_put(struct shared_group *shared) {
	if (!shared || --shared->n_users)
		return;
	LIST_REMOVE(shared, link);
	shared->ops->close_group(shared->native);
	shared->engine->n_native_counters -= shared->n_members;
	shared->payer->refund_descriptors(shared->payer, shared->n_members);
	shared_group_free(shared);
}

/* Adds what the kernel has counted since the last read, and gives how long it was enabled for. */
static uint64_t take_values(struct shared_group *shared) {
	struct perf_group_values values;
	if (!shared->native || shared->ops->read_group(shared->native, &values) < 0)
		return 0;
	uint64_t enabled_ns = values.enabled_ns - shared->seen[0].enabled_ns;
	for (size_t i = 0; i < shared->n_members; i++) {
		struct tally now = tally_of_counter(values.counts[i], values.enabled_ns, values.running_ns);
		struct tally fresh = tally_sub(&now, &shared->seen[i]);
		tally_add(&shared->totals[i], &fresh);
		shared->seen[i] = now;
	}
	return enabled_ns;
}

static void reopen(struct shared_group *shared) {
	shared->ops->close_group(shared->native);
	shared->native = NULL;
	if (shared->ops->open_group(shared->members, shared->n_members, &shared->target, &shared->native,
	                            &(struct refusal){0}) == 0)
		shared->ops->enable_group(shared->native, true);
	for (size_t i = 0; i < shared->n_members; i++)
		shared->seen[i] = (struct tally){0};
}

void shared_group_set_enabled(struct shared_group *shared, bool enabled) {
	if (enabled ? shared->n_enabled++ : --shared->n_enabled)
		return;
	if (shared->native)
		shared->ops->enable_group(shared->native, enabled);
	if (!enabled)
		take_values(shared);
	shared->read_ns = monotonic_ns();
}

/* When a CPU goes offline the kernel stops its counters for good, and the only sign is that their time stands still. */
const struct tally *shared_group_read(struct shared_group *shared) {
	if (!shared->n_enabled)
		return shared->totals;
	uint64_t elapsed_ns = monotonic_ns() - shared->read_ns, enabled_ns = take_values(shared);
	if (!shared->native || enabled_ns + CLOCK_SLACK_NS + elapsed_ns / CLOCK_SLACK_RATIO < elapsed_ns) {
		reopen(shared);
		uint64_t gap_ns = monotonic_ns() - shared->read_ns - enabled_ns;
		for (size_t i = 0; i < shared->n_members; i++)
			shared->totals[i].enabled_ns += gap_ns;
	} else if (!enabled_ns) {
		return shared->totals;
	}
	shared->read_ns = monotonic_ns();
	return shared->totals;
}
