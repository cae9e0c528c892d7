/* What CPUID does not say about Intel's cores, and what it would say of one that is not here. */
#pragma once

#include "pcbe/models/families.h"

struct intel_core {
	/* Typical, with both threads of a core in use. */
	uint8_t version;
	uint8_t n_general;
	uint8_t fixed_pics;

	uint16_t offcore_events[2]; /* 0 where there is no such register */
	uint64_t offcore_valid[2];
	uint16_t load_latency_event;
	uint32_t frontend_valid;
	uint16_t frontend_events[EXTRA_EVENTS_MAX];
};

/* The cores of a processor: one kind, or a hybrid's two. */
struct intel_cores {
	const struct intel_core *main;
	const struct intel_core *efficient; /* NULL unless it is hybrid */
};

/* For an unknown processor, a core with no extra registers. */
struct intel_cores intel_cores_of(const struct machine *machine);
