#include "daemon/engine/shared_group.h"

#include <fcntl.h>

#include "pcbe/perf/perf.h"

/* If the kernel's time for a counter falls this far behind ours, a second read tells whether it has stopped. */
#define CLOCK_SLACK_NS (50 * NS_PER_US)

struct shared_group {
	struct engine *engine;
	struct payer *payer;
	const struct pcbe_ops *ops;
	struct native_target target;
	struct native_group *native; /* NULL while the CPU is offline */
	bool is_software;
	uint64_t cgroup_id;
	int cgroup_fd;
	struct shared_group *canary; /* a cgroup's time says nothing of its CPU, so a dummy on the whole CPU does */
	uint64_t gap_ns;             /* all the time that the CPU is known to have been offline */
	size_t n_users;
	size_t n_enabled;
	uint64_t read_ns;
	size_t n_members;
	struct encoding *members;
	struct tally *totals;
	struct tally *seen; /* the kernel's values at the last read */
	LIST_ENTRY(shared_group) link;
};

static void shared_group_free(struct shared_group *shared) {
	shared_group_put(shared->canary);
	if (shared->cgroup_fd >= 0)
		shared->payer->refund_descriptors(shared->payer, 1);
	close_fd(&shared->cgroup_fd);
	free(shared->members);
	free(shared->totals);
	free(shared->seen);
	free(shared);
}

static int narrow_to_cgroup(struct shared_group *shared, const struct cgroup *cgroup, struct refusal *refusal) {
	int r = shared->payer->charge_descriptors(shared->payer, 1, refusal);
	if (r < 0)
		return r;
	if ((shared->cgroup_fd = fcntl(cgroup->dir_fd, F_DUPFD_CLOEXEC, 0)) < 0) {
		shared->payer->refund_descriptors(shared->payer, 1);
		return perf_refuse(refusal, -EMFILE);
	}
	shared->cgroup_id = cgroup->id;
	shared->target.cgroup_fd = &shared->cgroup_fd;
	struct pmu *const *software = shared->engine->pcbe->pmus.pmus;
	while ((*software)->kind != PMU_SOFTWARE)
		software++;
	struct encoding dummy = {.pmu = *software,
	                         .perf_type = PERF_TYPE_SOFTWARE,
	                         .config = {PERF_COUNT_SW_DUMMY},
	                         .mode = CPCD__MODE__MODE_USER};
	struct group group = {.lead = &dummy, .members = &dummy, .n_members = 1};
	r = shared_group_get(shared->engine, shared->payer, &group, (unsigned)shared->target.cpu, NULL, &shared->canary,
	                     refusal);
	shared->gap_ns = r == 0 ? shared->canary->gap_ns : 0;
	return r;
}

int shared_group_get(struct engine *engine, struct payer *payer, const struct group *group, unsigned cpu,
                     const struct cgroup *cgroup, struct shared_group **out, struct refusal *refusal) {
	struct shared_group *shared;
	LIST_FOREACH (shared, &engine->shared_groups[cpu], link) {
		if (shared->cgroup_id == (cgroup ? cgroup->id : 0) && shared->n_members == group->n_members &&
		    encodings_equal(shared->members, group->members, group->n_members)) {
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
		.is_software = group->lead->pmu->kind == PMU_SOFTWARE,
		.cgroup_fd = -1,
		.n_users = 1,
		.n_members = group->n_members,
		.members = calloc(group->n_members, sizeof(*shared->members)),
		.totals = calloc(group->n_members, sizeof(*shared->totals)),
		.seen = calloc(group->n_members, sizeof(*shared->seen)),
	};
	int r = shared->members && shared->totals && shared->seen ? 0 : refuse_no_memory(refusal);
	if (r == 0 && cgroup)
		r = narrow_to_cgroup(shared, cgroup, refusal);
	if (r < 0 || (r = native_open(engine, payer, group, &shared->target, &shared->native, refusal)) < 0) {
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

const struct native_group *shared_group_native(const struct shared_group *shared) {
	return shared->native;
}

/* Adds what the kernel has counted since the last read, and gives how long it was enabled for. */
static uint64_t take_values(struct shared_group *shared) {
	struct perf_group_values values;
	if (!shared->native || shared->ops->read_group(shared->native, &values) < 0)
		return 0;
	/* A cgroup's two times drift apart in the kernel, even for events that never wait for a PIC. */
	if (shared->is_software)
		values.enabled_ns = values.running_ns;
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
	bool was_open = shared->native;
	shared->ops->close_group(shared->native);
	shared->native = NULL;
	if (shared->ops->open_group(shared->members, shared->n_members, &shared->target, &shared->native,
	                            &(struct refusal){0}) == 0)
		shared->ops->enable_group(shared->native, true);
	shared->engine->n_reopens += was_open || shared->native;
	for (size_t i = 0; i < shared->n_members; i++)
		shared->seen[i] = (struct tally){0};
}

void shared_group_set_enabled(struct shared_group *shared, bool enabled) {
	if (enabled ? shared->n_enabled++ : --shared->n_enabled)
		return;
	if (enabled)
		hotplug_get(&shared->engine->hotplug);
	else
		hotplug_put(&shared->engine->hotplug);
	if (shared->canary) {
		shared_group_set_enabled(shared->canary, enabled);
		shared_group_read(shared->canary);
	}
	if (shared->native)
		shared->ops->enable_group(shared->native, enabled);
	if (!enabled)
		take_values(shared);
	shared->read_ns = monotonic_ns();
}

static void add_gap(struct shared_group *shared, uint64_t gap_ns) {
	shared->gap_ns += gap_ns;
	for (size_t i = 0; i < shared->n_members; i++) {
		shared->totals[i].enabled_ns += gap_ns;
		shared->totals[i].offline_ns += encoding_stops_with_cpu(&shared->members[i]) ? gap_ns : 0;
	}
}

/* When a CPU goes offline the kernel stops its counters for good, and the only sign is that their time stands still. */
const struct tally *shared_group_read(struct shared_group *shared) {
	if (!shared->n_enabled)
		return shared->totals;
	uint64_t elapsed_ns = monotonic_ns() - shared->read_ns, enabled_ns = take_values(shared);
	if (shared->canary) {
		shared_group_read(shared->canary);
		if (shared->canary->gap_ns != shared->gap_ns) {
			reopen(shared);
			add_gap(shared, shared->canary->gap_ns - shared->gap_ns);
		}
	} else if (!shared->native || (enabled_ns + CLOCK_SLACK_NS < elapsed_ns && !take_values(shared))) {
		reopen(shared);
		add_gap(shared, max_u64(monotonic_ns() - shared->read_ns, enabled_ns + 1) - enabled_ns);
		shared->read_ns = monotonic_ns();
	} else if (enabled_ns || elapsed_ns > CLOCK_SLACK_NS) {
		shared->read_ns = monotonic_ns();
	}
	return shared->totals;
}

void shared_groups_read_all(struct engine *engine) {
	struct shared_group *shared;
	for (unsigned cpu = 0; cpu < engine->cpu_limit; cpu++)
		LIST_FOREACH (shared, &engine->shared_groups[cpu], link)
			shared_group_read(shared);
}
