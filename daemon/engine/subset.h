/* A subset counts those groups of a binding that are counted in one way. A set can mix programmed and native PMUs. */
#pragma once

#include "daemon/engine/grouping.h"

/* A step that may take longer than this leaves the event loop. Handing it over and back takes about a tenth of it. */
#define LONG_STEP_NS (300 * NS_PER_US)

/* About what it takes to read one of the kernel's events. */
#define EVENT_READ_NS NS_PER_US

/* A refusal's request is an index into the binding's. Operations that say so may be NULL. */
struct subset_ops {
	size_t size; /* of the subset, which starts zeroed, with a struct subset as its first member */
	bool blocks; /* its operations run on a worker, and may touch nothing that belongs to the event loop */
	/*
	 * Only the last subset may have this. About how long it takes to read one event wherever the subset has it. When a
	 * step is long by that, the subset's operations run on a worker, as if it blocked.
	 */
	uint64_t (*walk_ns)(struct subset *subset);
	int (*open)(struct subset *subset, struct refusal *refusal);
	/* May be NULL. Lowers each request's coverage, which starts at 1. Native groups are left to forecast_play(). */
	int (*forecast)(struct subset *subset, struct refusal *refusal);
	/* Called only for a change. Disabling never fails. */
	int (*set_enabled)(struct subset *subset, bool enabled, struct refusal *refusal);
	/* May be NULL if the subset never has an overflow notice. */
	int (*restart)(struct subset *subset, struct refusal *refusal);
	/* Only the last subset may have this. Asked before each sample, so that the readings which follow are final. */
	Cpcd__Ending (*ending)(struct subset *subset);
	/* Adds its requests' totals since the bind, and its rows. */
	int (*sample)(struct subset *subset, struct sample *sample, struct refusal *refusal);
	/* Gives up what it holds, however far it got. */
	void (*close)(struct subset *subset);
};

struct subset {
	const struct subset_ops *ops;
	struct binding *binding;
	bool is_enabled;
};
