/* Counts CPUs through the kernel, and cgroups where BPF cannot. */
#include "daemon/engine/native/cpu_group.h"
#include "daemon/os/host.h"

struct native_cpus {
	struct subset subset;
	struct cpu_group **cpu_groups;
	size_t n_cpu_groups;
	/* The target's CPUs that have been offline since the bind. While there are any, it is in the engine's list. */
	struct cpu_list absent;
	bool awaits_cpus;
	struct tally losses;
	LIST_ENTRY(native_cpus) link;
};

static struct native_cpus *native_cpus_of(struct subset *subset) {
	return CONTAINER_OF(subset, struct native_cpus, subset);
}

static bool has_cpu_group(const struct native_cpus *self, const struct group *group, unsigned cpu) {
	for (size_t i = 0; i < self->n_cpu_groups; i++)
		if (self->cpu_groups[i]->group == group && self->cpu_groups[i]->cpu == cpu)
			return true;
	return false;
}

static int add_cpu_groups(struct native_cpus *self, const struct group *group, const struct cpu_list *cpus,
                          struct refusal *refusal) {
	const struct binding *binding = self->subset.binding;
	const struct cgroup *cgroup = binding->target.kind == TARGET_CGROUP ? &binding->target.cgroup : NULL;
	struct cpu_list readers;
	group_readers(group, cpus, &readers);
	FOR_EACH_CPU (cpu, &readers) {
		if (self->awaits_cpus && has_cpu_group(self, group, cpu))
			continue;
		struct cpu_group **cpu_group = ARRAY_APPEND(self->cpu_groups, self->n_cpu_groups);
		if (!cpu_group)
			return refuse_no_memory(refusal);
		int r = cpu_group_new(binding->engine, binding->charged_user, group, cpu, cgroup, cpu_group, refusal);
		if (r < 0) {
			self->n_cpu_groups--;
			return r;
		}
	}
	return 0;
}

/* The largest group first, so that the others find their members there. */
static int add_cpus(struct native_cpus *self, const struct cpu_list *cpus, struct refusal *refusal) {
	const struct binding *binding = self->subset.binding;
	int r = 0;
	for (size_t size = PERF_GROUP_MAX; size; size--)
		for (size_t i = 0; r == 0 && i < binding->n_groups; i++)
			if (binding->groups[i].n_members == size && !group_is_programmed(&binding->groups[i]))
				r = add_cpu_groups(self, &binding->groups[i], cpus, refusal);
	return r;
}

/* A CPU runs for a while before anyone hears of it. One that cannot be counted stays absent, a loss each time. */
static void welcome_cpus(struct native_cpus *self, bool counts) {
	struct cpu_list online, arrived = {0}, absent = {0};
	bool is_known = host_online_cpus(&online) == 0;
	FOR_EACH_CPU (cpu, &self->absent)
		cpu_list_add(is_known && cpu_list_has(&online, cpu) ? &arrived : &absent, cpu);
	if (counts && (!is_known || cpu_list_count(&arrived)))
		tally_lose(&self->losses, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
	size_t n_cpu_groups = self->n_cpu_groups;
	if (cpu_list_count(&arrived) && add_cpus(self, &arrived, &(struct refusal){0}) == 0)
		self->absent = absent;
	for (; counts && n_cpu_groups < self->n_cpu_groups; n_cpu_groups++) {
		struct cpu_group *cpu_group = self->cpu_groups[n_cpu_groups];
		cpu_group_set_enabled(cpu_group, true);
		for (size_t i = 0; i < cpu_group->group->n_members; i++)
			tally_lose(&cpu_group->members[i].raw, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
	}
}

void native_cpus_notice_hotplug(struct engine *engine) {
	struct native_cpus *self;
	LIST_FOREACH (self, &engine->awaiting_cpus, link) {
		/* The CPU may have gone again already. */
		if (self->subset.is_enabled && cpu_list_count(&self->absent))
			tally_lose(&self->losses, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
		welcome_cpus(self, self->subset.is_enabled);
	}
}

static int open_cpus(struct subset *subset, struct refusal *refusal) {
	struct native_cpus *self = native_cpus_of(subset);
	const struct binding *binding = subset->binding;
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
static int set_cpus_enabled(struct subset *subset, bool enabled, struct refusal *refusal UNUSED) {
	struct native_cpus *self = native_cpus_of(subset);
	if (self->awaits_cpus)
		welcome_cpus(self, !enabled);
	for (size_t i = 0; i < self->n_cpu_groups; i++)
		if (self->cpu_groups[i]->group->lead->pmu->kind == PMU_CORE)
			cpu_group_set_enabled(self->cpu_groups[i], enabled);
	for (size_t i = 0; i < self->n_cpu_groups; i++)
		cpu_group_set_enabled(self->cpu_groups[i], enabled);
	return 0;
}

static int sample_cpus(struct subset *subset, struct sample *sample, struct refusal *refusal) {
	struct native_cpus *self = native_cpus_of(subset);
	bool by_cpu = subset->binding->breakdown == CPCD__BREAKDOWN__BY_CPU;
	if (self->awaits_cpus && subset->is_enabled)
		welcome_cpus(self, true);
	for (size_t i = 0; self->losses.n_losses && i < subset->binding->n_requests; i++)
		if (!request_is_programmed(&subset->binding->requests[i]))
			tally_add(&sample->totals[i], &self->losses);
	for (size_t n = 0; n < self->n_cpu_groups; n++) {
		struct cpu_group *cpu_group = self->cpu_groups[n];
		cpu_group_read(cpu_group);
		for (size_t i = 0; i < cpu_group->group->n_members; i++) {
			struct cpu_group_member *member = &cpu_group->members[i];
			if (sample_add_cpu(sample, by_cpu, cpu_group->cpu, cpu_group->group->requests[i], &member->meter,
			                   &member->raw) < 0)
				return refuse_no_memory(refusal);
		}
	}
	return 0;
}

static void close_cpus(struct subset *subset) {
	struct native_cpus *self = native_cpus_of(subset);
	for (size_t i = 0; i < self->n_cpu_groups; i++)
		cpu_group_free(self->cpu_groups[i]);
	if (self->awaits_cpus)
		LIST_REMOVE(self, link);
	free(self->cpu_groups);
}

const struct subset_ops native_cpus_subset_ops = {
	.size = sizeof(struct native_cpus),
	.open = open_cpus,
	.set_enabled = set_cpus_enabled,
	.sample = sample_cpus,
	.close = close_cpus,
};
