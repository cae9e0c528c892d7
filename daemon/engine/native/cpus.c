/* Counts CPUs through the kernel, and cgroups where BPF cannot. */
#include "daemon/engine/native/cpu_group.h"
#include "daemon/os/host.h"

struct native_cpus {
	struct part part;
	struct lane **lanes;
	size_t n_lanes;
	/* The target's CPUs that have been offline since the bind. While there are any, it is in the engine's list. */
	struct cpu_list absent;
	bool awaits_cpus;
	struct tally losses;
	LIST_ENTRY(native_cpus) link;
};

static struct native_cpus *native_cpus_of(struct part *part) {
	return CONTAINER_OF(part, struct native_cpus, part);
}

static bool has_lane(const struct native_cpus *self, const struct group *group, unsigned cpu) {
	for (size_t i = 0; i < self->n_lanes; i++)
		if (self->lanes[i]->group == group && self->lanes[i]->cpu == cpu)
			return true;
	return false;
}

static int add_lanes(struct native_cpus *self, const struct group *group, const struct cpu_list *cpus,
                     struct refusal *refusal) {
	const struct binding *binding = self->part.binding;
	const struct cgroup *cgroup = binding->target.kind == TARGET_CGROUP ? &binding->target.cgroup : NULL;
	struct cpu_list readers;
	group_readers(group, cpus, &readers);
	FOR_EACH_CPU (cpu, &readers) {
		if (self->awaits_cpus && has_lane(self, group, cpu))
			continue;
		struct lane **lane = ARRAY_APPEND(self->lanes, self->n_lanes);
		if (!lane)
			return refuse_no_memory(refusal);
		int r = lane_new(binding->engine, binding->payer, group, cpu, cgroup, lane, refusal);
		if (r < 0) {
			self->n_lanes--;
			return r;
		}
	}
	return 0;
}

/* The largest group first, so that the others find their members there. */
static int add_cpus(struct native_cpus *self, const struct cpu_list *cpus, struct refusal *refusal) {
	const struct binding *binding = self->part.binding;
	int r = 0;
	for (size_t size = PERF_GROUP_MAX; size; size--)
		for (size_t i = 0; r == 0 && i < binding->n_groups; i++)
			if (binding->groups[i].n_members == size && !group_is_programmed(&binding->groups[i]))
				r = add_lanes(self, &binding->groups[i], cpus, refusal);
	return r;
}

/* A CPU runs for a while before anyone hears of it. One that cannot be counted stays absent, and is a loss each time.
 */
static void welcome_cpus(struct native_cpus *self, bool counts) {
	struct cpu_list online, arrived = {0}, absent = {0};
	bool is_known = host_online_cpus(&online) == 0;
	FOR_EACH_CPU (cpu, &self->absent)
		cpu_list_add(is_known && cpu_list_has(&online, cpu) ? &arrived : &absent, cpu);
	if (counts && (!is_known || cpu_list_count(&arrived)))
		tally_lose(&self->losses, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
	size_t n_lanes = self->n_lanes;
	if (cpu_list_count(&arrived) && add_cpus(self, &arrived, &(struct refusal){0}) == 0)
		self->absent = absent;
	for (; counts && n_lanes < self->n_lanes; n_lanes++) {
		struct lane *lane = self->lanes[n_lanes];
		lane_set_enabled(lane, true);
		for (size_t i = 0; i < lane->group->n_members; i++)
			tally_lose(&lane->members[i].raw, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
	}
}

void native_cpus_notice_hotplug(struct engine *engine) {
	struct native_cpus *self;
	LIST_FOREACH (self, &engine->awaiting_cpus, link) {
		/* The CPU may have gone again already. */
		if (self->part.is_enabled && cpu_list_count(&self->absent))
			tally_lose(&self->losses, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
		welcome_cpus(self, self->part.is_enabled);
	}
}

static int open_cpus(struct part *part, struct refusal *refusal) {
	struct native_cpus *self = native_cpus_of(part);
	const struct binding *binding = part->binding;
	struct cpu_list online, cpus = {0};
	if (host_online_cpus(&online) < 0)
		online = binding->target.cpus;
	FOR_EACH_CPU (cpu, &binding->target.cpus) {
		if (cpu < binding->engine->cpu_limit && cpu_list_has(&online, cpu))
			cpu_list_add(&cpus, cpu);
		else if (!binding->target.all_cpus)
			return refuse(refusal, NO_SUCH_TARGET, "CPU %u is offline; bring it online, or leave it out", cpu);
		else if (cpu < binding->engine->cpu_limit)
			cpu_list_add(&self->absent, cpu);
	}
	if (!cpu_list_count(&cpus))
		return refuse(refusal, NO_SUCH_TARGET, "the kernel has none of these CPUs online");
	int r = add_cpus(self, &cpus, refusal);
	if ((self->awaits_cpus = cpu_list_count(&self->absent)))
		LIST_INSERT_HEAD(&binding->engine->awaiting_cpus, self, link);
	return r;
}

/*
 * Before Linux 6.2, software events and counters switch cgroups one after the other, on one clock. The kind that was
 * enabled later seems to wait at each switch, which can be ignored only for software events.
 */
static int set_cpus_enabled(struct part *part, bool enabled, struct refusal *refusal) {
	(void)refusal;
	struct native_cpus *self = native_cpus_of(part);
	if (self->awaits_cpus)
		welcome_cpus(self, !enabled);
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
	if (self->awaits_cpus && part->is_enabled)
		welcome_cpus(self, true);
	for (size_t i = 0; self->losses.n_losses && i < part->binding->n_requests; i++)
		if (!request_is_programmed(&part->binding->requests[i]))
			tally_add(&sample->totals[i], &self->losses);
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
	if (self->awaits_cpus)
		LIST_REMOVE(self, link);
	free(self->lanes);
	free(self);
}

struct part *native_cpus_part_new(void) {
	static const struct part_ops ops = {
		.open = open_cpus,
		.set_enabled = set_cpus_enabled,
		.sample = sample_cpus,
		.close = close_cpus,
	};
	return part_new(&ops, sizeof(struct native_cpus));
}
