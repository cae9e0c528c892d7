#include "daemon/engine/native/core_clocks.h"

#include "pcbe/perf/perf.h"

/* Members that need no PIC go wherever the lead does. */
static bool leaves_out(const struct binding *binding, const struct group *group, const struct pmu *type) {
	if (group->lead->pmu->kind != PMU_CORE || !group_is_attached(binding, group))
		return false;
	while (group->same_as_previous)
		group--;
	do {
		if (group->lead->pmu == type)
			return false;
	} while (++group < binding->groups + binding->n_groups && group->same_as_previous);
	return true;
}

static bool needs_clocks(const struct binding *binding, const struct pmu *type) {
	for (size_t i = 0; type->kind == PMU_CORE && i < binding->n_groups; i++)
		if (leaves_out(binding, &binding->groups[i], type))
			return true;
	return false;
}

bool core_clocks_are_needed(const struct binding *binding) {
	const struct pmu_list *pmus = &binding->engine->pcbe->pmus;
	for (size_t i = 0; i < pmus->n_pmus; i++)
		if (needs_clocks(binding, pmus->pmus[i]))
			return true;
	return false;
}

static int add_clock(struct core_clocks *clocks, const struct binding *binding, const struct pmu *type,
                     const struct native_target *target, struct refusal *refusal) {
	if (array_reserve(&clocks->clocks, &clocks->capacity, clocks->n_clocks + 1, sizeof(*clocks->clocks)) < 0)
		return refuse_no_memory(refusal);
	struct encoding dummy = perf_dummy_encoding(&binding->engine->pcbe->pmus);
	struct group group = {.lead = &dummy, .members = &dummy, .n_members = 1};
	struct core_clock clock = {.type = type};
	int r = native_open(binding->engine, binding->charged_user, &group, target, &clock.native, refusal);
	if (r < 0)
		refusal->request = -1;
	else
		clocks->clocks[clocks->n_clocks++] = clock;
	return r;
}

int core_clocks_add_thread(struct core_clocks *clocks, const struct binding *binding,
                           const struct native_target *thread, struct refusal *refusal) {
	if (!core_clocks_are_needed(binding))
		return 0;
	const struct pmu_list *pmus = &binding->engine->pcbe->pmus;
	struct native_target on_cpu = *thread;
	int r = add_clock(clocks, binding, NULL, thread, refusal);
	for (size_t i = 0; r == 0 && i < pmus->n_pmus; i++) {
		if (!needs_clocks(binding, pmus->pmus[i]))
			continue;
		FOR_EACH_CPU (cpu, &pmus->pmus[i]->cpus) {
			on_cpu.cpu = (int)cpu;
			if ((r = add_clock(clocks, binding, pmus->pmus[i], &on_cpu, refusal)) < 0)
				break;
		}
	}
	return r;
}

void core_clocks_close(struct core_clocks *clocks, const struct binding *binding) {
	for (size_t i = 0; i < clocks->n_clocks; i++)
		native_close(binding->engine, binding->charged_user, &perf_ops, clocks->clocks[i].native);
	free(clocks->clocks);
	*clocks = (struct core_clocks){0};
}

static enum clock_span span_of(const struct core_clock *clock) {
	return clock->type ? CLOCKS_OF_TYPES : CLOCKS_OF_TASK;
}

void core_clocks_set_enabled(const struct core_clocks *clocks, enum clock_span span, bool enabled) {
	for (size_t i = 0; i < clocks->n_clocks; i++)
		if (span_of(&clocks->clocks[i]) == span)
			perf_ops.enable_group(clocks->clocks[i].native, enabled);
}

int core_clocks_read(struct core_clocks *clocks, enum clock_span span) {
	for (struct core_clock *clock = clocks->clocks; clock < clocks->clocks + clocks->n_clocks; clock++) {
		if (span_of(clock) != span)
			continue;
		struct perf_group_values values;
		int r = perf_ops.read_group(clock->native, &values);
		if (r < 0)
			return r;
		clock->run_ns = max_u64(clock->run_ns, values.running_ns);
	}
	return 0;
}

uint64_t core_clocks_task_ns(const struct core_clocks *clocks) {
	uint64_t task_ns = 0;
	for (size_t i = 0; i < clocks->n_clocks; i++)
		task_ns += clocks->clocks[i].type ? 0 : clocks->clocks[i].run_ns;
	return task_ns;
}

uint64_t core_clocks_elsewhere_ns(const struct core_clocks *clocks, const struct binding *binding,
                                  const struct group *group) {
	uint64_t elsewhere_ns = 0;
	for (size_t i = 0; i < clocks->n_clocks; i++)
		if (clocks->clocks[i].type && leaves_out(binding, group, clocks->clocks[i].type))
			elsewhere_ns += clocks->clocks[i].run_ns;
	return elsewhere_ns;
}
