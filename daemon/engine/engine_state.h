/* What all bindings share: the back end, the banks of programmed PMUs, and the kernel's per-CPU counters. */
#pragma once

#include "daemon/engine/workers.h"
#include "daemon/os/hotplug.h"
#include "pcbe/pcbe.h"
#include "pcbe/perf/keepalive.h"

struct engine {
	const struct pcbe *pcbe;
	struct workers *workers;
	uint64_t tick_hz;
	_Atomic size_t n_native_counters;
	struct banks *banks;
	unsigned cpu_limit;

	/* For the event loop only. */
	LIST_HEAD(shared_groups, shared_group) * shared_groups; /* by CPU */
	LIST_HEAD(, native_cpus) awaiting_cpus;
	uint64_t n_reopens;     /* of shared groups: after their CPU was offline, or to free PICs */
	struct hotplug hotplug; /* used by each shared group while it counts */
	struct collector *collector;
	struct arbiter *arbiter;
	struct keepalive keepalive;
	struct event *keepalive_timer;
};

static inline bool pmu_is_programmed(const struct pmu *pmu) {
	return pmu->ops->program;
}
