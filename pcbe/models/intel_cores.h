/* What CPUID does not say about Intel's cores, and what it would say of one that is not here. */
#pragma once

#include "pcbe/models/families.h"

#define N_OFFMODULE_REGISTERS 4

/* The off-module registers, which replace the off-core ones. An event's unit mask 1 << n chooses register n. */
struct offmodule {
	uint8_t codes[3];
	uint64_t valid;
	bool tied_to_pics; /* only PIC n can use register n */
};

/* Cores that share their event codes, from Skylake on. */
enum intel_generation {
	GENERATION_EARLIER,
	GENERATION_SKYLAKE,
	GENERATION_ICE_LAKE,
	GENERATION_GOLDEN_COVE,
	GENERATION_LION_COVE,
	GENERATION_GRACEMONT, /* and Crestmont */
	GENERATION_SKYMONT,
	GENERATION_LATER,
};

struct intel_core {
	/* Typical, with both threads of a core in use. */
	uint8_t version;
	uint8_t n_general;
	uint8_t fixed_pics;

	uint16_t offcore_events[2]; /* 0 where there is no such register */
	uint64_t offcore_valid[2];
	uint16_t load_latency_event;

	/* Each may be NULL. */
	const struct extra_register *frontend;
	const uint16_t *topdown; /* as in a pmu_model */
	const struct offmodule *offmodule;

	enum intel_generation generation;
};

/* The cores of a processor: one kind, or a hybrid's two. */
struct intel_cores {
	const struct intel_core *main;
	const struct intel_core *efficient; /* NULL unless it is hybrid */
};

/* For an unknown processor, a core with no extra registers. */
struct intel_cores intel_cores_of(const struct machine *machine);
