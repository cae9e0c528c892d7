/* Finds PICs and extra registers for requests that are to be counted at one time. Pure. */
#pragma once

#include "pcbe/pmu.h"

struct resources {
	uint64_t pics;
	unsigned extras;
	uint64_t avoided; /* PICs that a rotation is to use only if some group cannot do without them */
};

struct place {
	int pic; /* -1: none */
	unsigned extra;
};

/* One distinct encoding that wants a PIC. */
struct need {
	struct encoding encoding;
	struct place place; /* where it is now, and would rather stay */
};

/* Succeeds whenever a fit exists, and only then fills `places`. */
bool placement_find(struct need *const *needs, size_t n_needs, struct resources available, struct place *places);
