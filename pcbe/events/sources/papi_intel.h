/* PAPI's presets on Intel's cores from Skylake on. */
#pragma once

#include "pcbe/events/sources/sources.h"

void papi_intel_add_events(struct event_list *list, const struct processor *processor);

/* Whether it is such a preset on any of them. */
bool papi_intel_knows(const char *name);
