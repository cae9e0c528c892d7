/* The built-in table of AMD's processors that are older than pmu-events. */
#pragma once

#include "pcbe/events/processor.h"

/* It ends with a row that has no name. */
extern const struct legacy_event legacy_amd_events[];
