/* What all bindings share: the back end, the banks of programmed PMUs, and the kernel's per-CPU counters. */
#pragma once

#include "daemon/engine/pics/bank.h"
#include "daemon/engine/workers.h"
#include "daemon/os/hotplug.h"
#include "pcbe/pcbe.h"
#include "pcbe/perf/keepalive.h"

struct engine {
	const struct pcbe *pcbe;
	struct workers *workers;
	uint64_t tick_hz;
	_Atomic size_t n_native_counters;

	/* Fixed after engine_new(), and so for any thread. */
	struct bank_setting bank_setting;
	struct engine_bank {
		const struct pmu *pmu;
		unsigned cpu;
		struct bank *bank;
	} * banks; /* by PMU, then CPU */
	size_t n_banks;
	unsigned cpu_limit;

	/* For the event loop only. */
	LIST_HEAD(shared_groups, shared_group) * shared_groups; /* by CPU */
	LIST_HEAD(, native_cpus) awaiting_cpus;
	uint64_t n_reopens;     /* of shared groups: after their CPU was offline, or to free PICs */
	struct hotplug hotplug; /* used by each shared group while it counts */
	struct collector *collector;
	struct arbiter *arbiter;
	struct keepalive keepalive;
	struct event *cool_down;
};

int engine_new(const struct pcbe *pcbe, struct event_base *loop, const struct reserve *reserve, struct engine **out);

/* It must have no bindings. */
void engine_free(struct engine *engine);

/* Makes the next binds of this task's events quick, for a while. */
struct binding;
void engine_keep_alive(struct engine *engine, const struct binding *binding);

/* As in Description.cgroup_method. Also gives why BPF cannot be used, or NULL. */
const char *engine_cgroup_method(struct engine *engine, const char **why_not_bpf);

static inline bool pmu_is_programmed(const struct pmu *pmu) {
	return pmu->ops->program;
}
