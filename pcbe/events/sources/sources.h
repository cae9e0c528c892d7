/* Where names come from. Each function adds to a list that is not indexed yet. */
#pragma once

#include "pcbe/events/event_list.h"
#include "pcbe/events/processor.h"

/* The kernel's software, hardware and cache events, and the metrics that need no table. */
void generic_add_events(struct event_list *list);

/* Whether cpcd counts this software event, and if so whether it has no mode. */
bool generic_software_event(uint64_t config, bool *modeless);

/* The aliases of the PMUs that the kernel drives. */
void sysfs_add_events(struct event_list *list, const char *sysfs, const struct pmu_list *pmus);

/* The built-in table of a K8, a family 10h, a P5 or a P6. */
void legacy_add_events(struct event_list *list, const struct processor *processor);

/* Whether only relatives of the processor have this event in their built-in tables; `words` then says which. */
bool legacy_other_revisions(const struct processor *processor, const char *name, char *words, size_t size);

/* `slots` and the `topdown-*` events of the PMUs that have a register model. */
void topdown_add_events(struct event_list *list, const struct pmu_list *pmus);

/* Whether it is such a name on any of Intel's cores. */
bool topdown_knows(const char *name);

void aliases_add_events(struct event_list *list, const struct processor *processor);

/* Whether it is an alias on any processor. */
bool aliases_know(const char *name);

/* The built-in groups of metrics of each core PMU, and the events that they count. */
void groups_add_events(struct event_list *list, const struct processor *processor, const struct pmu_list *pmus);

struct catalog_config;

/* From config->event_tables. `core_unit` is for the events that name no unit, and must outlive the list. */
void tables_add_events(struct event_list *list, const struct catalog_config *config, const struct processor *processor,
                       const char *core_unit);

/* Sets the environment that libpfm4 reads, and so comes before the program has threads. */
void pfm_prepare(void);

/* With `may_detect`, the processor is the one that we run on. Adds nothing if the library is not installed. */
void pfm_add_events(struct event_list *list, const struct processor *processor, bool may_detect);
