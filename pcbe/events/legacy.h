/* Built-in tables for the processors that are older than pmu-events. */
#pragma once

#include "pcbe/events/processor.h"

struct legacy_event {
	const char *name;
	enum lineage lineages;
	uint16_t code;
	uint8_t umask; /* the default; on AMD also all the bits that are not reserved */
	uint8_t pics;  /* 0 for any */
};

/* Each ends with a row that has no name. */
extern const struct legacy_event legacy_amd_events[];
extern const struct legacy_event legacy_intel_events[];
