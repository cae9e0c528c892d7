/* The events of Intel's P5 and P6. The daemon encodes them, and version 1 of libcpc knows them without a daemon. */
#pragma once

#include "proto/util/support.h"

enum pentium_model {
	PENTIUM_P5 = 1 << 1,
	PENTIUM_P5_MMX = 1 << 2,
	PENTIUM_P6 = 1 << 3,
	PENTIUM_P6_MMX = 1 << 4,

	ANY_P5 = PENTIUM_P5 | PENTIUM_P5_MMX,
	ANY_P6 = PENTIUM_P6 | PENTIUM_P6_MMX,
};

/* An event of a processor that is older than pmu-events. */
struct legacy_event {
	const char *name;  /* as in libcpc */
	unsigned lineages; /* the processors that have it */
	uint16_t code;
	uint8_t umask; /* the default; on AMD also all the bits that are not reserved */
	uint8_t pics;  /* 0 for any */
};

/* It ends with a row that has no name. */
extern const struct legacy_event pentium_events[];
