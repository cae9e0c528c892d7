/* Counts CPUs through the kernel, and cgroups where BPF cannot. Equal groups on a CPU are opened once, whoever asks. */
#include "daemon/engine/host.h"
#include "daemon/engine/part.h"
#include "daemon/engine/shared_group.h"

/* One binding's use of one shared group. */
struct lane {
	const struct group *group;
	unsigned cpu;
	struct shared_group *shared;
	struct lane_member {
		struct tally seen; /* the shared totals that have been counted, or passed over while disabled */
		struct tally raw;
		struct meter meter;
	} * members;
};

struct native_cpus {
	struct part part;
	struct lane *lanes;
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
		struct lane *lane = ARRAY_APPEND(self->lanes, self->n_lanes);
		if (!lane || !(lane->members = calloc(group->n_members, sizeof(*lane->members))))
			return refuse_no_memory(refusal);
		lane->group = group;
		lane->cpu = cpu;
		int r = shared_group_get(binding->engine, binding->payer, group, cpu, cgroup, &lane->shared, refusal);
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
	for (size_t i = 0; i < binding->n_groups; i++) {
		const struct group *group = &binding->groups[i];
		int r = group_is_programmed(group) ? 0 : add_lanes(native_cpus_of(part), group, &cpus, refusal);
		if (r < 0)
			return r;
	}
	return 0;
}

static void catch_up(struct lane *lane, bool counts) {
	const struct tally *totals = shared_group_read(lane->shared);
	for (size_t i = 0; i < lane->group->n_members; i++) {
		struct lane_member *member = &lane->members[i];
		struct tally fresh = tally_sub(&totals[i], &member->seen);
		if (counts)
			tally_add(&member->raw, &fresh);
		member->seen = totals[i];
	}
}

static int set_cpus_enabled(struct part *part, bool enabled, struct refusal *refusal) {
	(void)refusal;
	struct native_cpus *self = native_cpus_of(part);
	for (size_t i = 0; i < self->n_lanes; i++) {
		catch_up(&self->lanes[i], !enabled);
		shared_group_set_enabled(self->lanes[i].shared, enabled);
	}
	return 0;
}

static int sample_cpus(struct part *part, struct sample *sample, struct refusal *refusal) {
	struct native_cpus *self = native_cpus_of(part);
	bool by_cpu = part->binding->breakdown == CPCD__BREAKDOWN__BY_CPU;
	for (struct lane *lane = self->lanes; lane < self->lanes + self->n_lanes; lane++) {
		if (part->is_enabled)
			catch_up(lane, true);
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
	for (size_t i = 0; i < self->n_lanes; i++) {
		if (part->is_enabled)
			shared_group_set_enabled(self->lanes[i].shared, false);
		shared_group_put(self->lanes[i].shared);
		free(self->lanes[i].members);
	}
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
