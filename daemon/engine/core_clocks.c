#include "daemon/engine/core_clocks.h"

#include "pcbe/perf/perf.h"

/* Members that need no PIC go wherever the lead does. */
static bool leaves_out(const struct binding *binding, const struct group *group, const struct pmu *type) {
	if (type->kind != PMU_CORE || group->lead->pmu->kind != PMU_CORE || !group_is_attached(binding, group))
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

static int add_type(struct core_clocks *clocks, const struct binding *binding, const struct pmu *type,
                    struct native_target target, struct refusal *refusal) {
	struct encoding dummy = perf_dummy_encoding(&binding->engine->pcbe->pmus);
	struct group group = {.lead = &dummy, .members = &dummy, .n_members = 1};
	FOR_EACH_CPU (cpu, &type->cpus) {
		if (array_reserve(&clocks->clocks, &clocks->capacity, clocks->n_clocks + 1, sizeof(*clocks->clocks)) < 0)
			return refuse_no_memory(refusal);
		struct core_clock clock = {.type = type};
		target.cpu = (int)cpu;
		int r = native_open(binding->engine, binding->payer, &group, &target, &clock.native, refusal);
		if (r < 0) {
			refusal->request = -1;
			return r;
		}
		clocks->clocks[clocks->n_clocks++] = clock;
	}
	return 0;
}

int core_clocks_add_thread(struct core_clocks *clocks, const struct binding *binding,
                           const struct native_target *thread, struct refusal *refusal) {
	const struct pmu_list *pmus = &binding->engine->pcbe->pmus;
	int r = 0;
	for (size_t i = 0; r == 0 && i < pmus->n_pmus; i++)
		if (needs_clocks(binding, pmus->pmus[i]))
			r = add_type(clocks, binding, pmus->pmus[i], *thread, refusal);
	return r;
}

void core_clocks_close(struct core_clocks *clocks, const struct binding *binding) {
	for (size_t i = 0; i < clocks->n_clocks; i++)
		native_close(binding->engine, binding->payer, &perf_ops, clocks->clocks[i].native);
	free(clocks->clocks);
	*clocks = (struct core_clocks){0};
}

void core_clocks_set_enabled(const struct core_clocks *clocks, bool enabled) {
	for (size_t i = 0; i < clocks->n_clocks; i++)
		perf_ops.enable_group(clocks->clocks[i].native, enabled);
}

int core_clocks_read(struct core_clocks *clocks) {
	for (struct core_clock *clock = clocks->clocks; clock < clocks->clocks + clocks->n_clocks; clock++) {
		struct perf_group_values values;
		int r = perf_ops.read_group(clock->native, &values);
		if (r < 0)
			return r;
		clock->run_ns = max_u64(clock->run_ns, values.running_ns);
	}
	return 0;
}

uint64_t core_clocks_elsewhere_ns(const struct core_clocks *clocks, const struct binding *binding,
                                  const struct group *group) {
	uint64_t elsewhere_ns = 0;
	for (size_t i = 0; i < clocks->n_clocks; i++)
		if (leaves_out(binding, group, clocks->clocks[i].type))
			elsewhere_ns += clocks->clocks[i].run_ns;
	return elsewhere_ns;
}
