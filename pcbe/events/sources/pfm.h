/* Names that only libpfm4 can put together. */
#pragma once

#include "pcbe/events/sources/sources.h"

/* PMU::EVENT:UMASK:UMASK */
struct pfm_name {
	const char *pmu; /* may be NULL */
	const char *event;
	const char *umasks[16]; /* names, or numbers */
	size_t n_umasks;
};

/*
 * Adds the event for each of the processor's PMUs on which libpfm4 takes it. Gives false if the name has a PMU that is
 * not among them, or the library is not installed.
 */
bool pfm_add_named(struct event_list *list, const struct processor *processor, bool may_detect,
                   const struct pfm_name *name);
