/* Counts CPUs through the kernel, and cgroups where BPF cannot. */
#include "daemon/engine/host.h"
#include "daemon/engine/lane.h"

struct native_cpus {
	struct part part;
	struct lane **lanes;
	size_t n_lanes;
};

static struct native_cpus *native_cpus_of(struct part *part) {
	return CONTAINER_OF(part, struct native_cpus, part);
}

static int add_lanes(struct native_cpus *self, const struct group *group, const struct cpu_list *cpus,
                     struct refusal *refusal) {
	const struct binding *binding = self->part.binding;
	const struct cgroup *cgroup = binding->target.kind == TARGET_CGROUP ? &binding->target.cgroup : NULL;
	struct cpu_list readers;
	group_readers(group, cpus, &readers);
	FOR_EACH_CPU (cpu, &readers) {
		struct lane **lane = ARRAY_APPEND(self->lanes, self->n_lanes);
		int r = lane ? lane_new(binding->engine, binding->payer, group, cpu, cgroup, lane, refusal)
		             : refuse_no_memory(refusal);
		if (r < 0)
			return r;
	}
	return 0;
}

static int open_cpus(struct part *part, struct refusal *refusal) {
	const struct binding *binding = part->binding;
	struct cpu_list online, cpus = {0};
	if (host_online_cpus(&online) < 0)
		online = binding->target.cpus;
	FOR_EACH_CPU (cpu, &binding->target.cpus) {
		if (cpu < binding->engine->cpu_limit && cpu_list_has(&online, cpu))
			cpu_list_add(&cpus, cpu);
		else if (!binding->target.all_cpus)
			return refuse(refusal, NO_SUCH_TARGET, "CPU %u is offline; bring it online, or leave it out", cpu);
	}
	if (!cpu_list_count(&cpus))
		return refuse(refusal, NO_SUCH_TARGET, "the kernel has none of these CPUs online");
	/* The largest first, so that the others find their members there. */
	int r = 0;
	for (size_t size = PERF_GROUP_MAX; size; size--)
		for (const struct group *group = binding->groups; r == 0 && group < binding->groups + binding->n_groups;
		     group++)
			if (group->n_members == size && !group_is_programmed(group))
				r = add_lanes(native_cpus_of(part), group, &cpus, refusal);
	return r;
}

/*
 * Before Linux 6.2, software events and counters switch cgroups one after the other, on one clock. The kind that was
 * enabled later seems to wait at each switch, which can be ignored only for software events.
 */
static int set_cpus_enabled(struct part *part, bool enabled, struct refusal *refusal) {
	(void)refusal;
	struct native_cpus *self = native_cpus_of(part);
	for (size_t i = 0; i < self->n_lanes; i++)
		if (self->lanes[i]->group->lead->pmu->kind == PMU_CORE)
			lane_set_enabled(self->lanes[i], enabled);
	for (size_t i = 0; i < self->n_lanes; i++)
		lane_set_enabled(self->lanes[i], enabled);
	return 0;
}

static int sample_cpus(struct part *part, struct sample *sample, struct refusal *refusal) {
	struct native_cpus *self = native_cpus_of(part);
	bool by_cpu = part->binding->breakdown == CPCD__BREAKDOWN__BY_CPU;
	for (size_t n = 0; n < self->n_lanes; n++) {
		struct lane *lane = self->lanes[n];
		lane_read(lane);
		for (size_t i = 0; i < lane->group->n_members; i++) {
			struct lane_member *member = &lane->members[i];
			if (sample_add_cpu(sample, by_cpu, lane->cpu, lane->group->requests[i], &member->meter, &member->raw) < 0)
				return refuse_no_memory(refusal);
		}
	}
	return 0;
}

static void close_cpus(struct part *part) {
	struct native_cpus *self = native_cpus_of(part);
	for (size_t i = 0; i < self->n_lanes; i++)
		lane_free(self->lanes[i]);
	free(self->lanes);
	free(self);
}

struct part *native_cpus_part_new(void) {
	static const struct part_ops ops = {
		.open = open_cpus,
		.forecast = native_forecast,
		.set_enabled = set_cpus_enabled,
		.sample = sample_cpus,
		.close = close_cpus,
	};
	return part_new(&ops, sizeof(struct native_cpus));
}
