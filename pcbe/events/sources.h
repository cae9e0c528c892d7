/* Where names come from. Each function adds to a list that is not indexed yet. */
#pragma once

#include "pcbe/events/catalog.h"
#include "pcbe/events/event_list.h"
#include "pcbe/events/processor.h"

/* The kernel's software, hardware and cache events, and the metrics that need no table. */
void generic_add_events(struct event_list *list);

/* Whether cpcd counts this software event, and if so whether it has no mode. */
bool generic_software_event(uint64_t config, bool *modeless);

/* The aliases of the PMUs that the kernel drives. */
void sysfs_add_events(struct event_list *list, const char *sysfs, const struct pmu_list *pmus);

/* The MIDR of the cores of one Arm PMU. */
bool sysfs_core_processor(const char *sysfs, const struct pmu *pmu, struct processor *out);
