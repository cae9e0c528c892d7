/* The events that are counted when the user names none: those of a list that can be counted here. */
#pragma once

#include "client/cpcctl/output/omissions.h"
#include "client/libcpcd/call.h"
#include "proto/util/support.h"

#define NO_HARDWARE_COUNTERS "there are no hardware counters here; 'cpcctl info' says why"

/* After a failed bind: the index of the request that cannot be counted, or SIZE_MAX if the fault lies elsewhere. */
size_t refused_request(void);

struct default_set {
	const char *events[8];
	size_t n_events;
	struct omissions left_out;
};

/* Both lists end with NULL. `hardware` is left out at once where the daemon has no core PMU. */
void default_set_init(struct default_set *defaults, const Cpcd__Description *description, const char *const *software,
                      const char *const *hardware);

/* Accepts a zeroed one. */
void default_set_clear(struct default_set *defaults);

/* Replaces *set with the events that remain. */
int default_set_build(const struct default_set *defaults, struct cpcd_set **set);

/* After a failed bind: leaves out the request at fault, if there is one and others remain. */
bool default_set_drop_refused(struct default_set *defaults);
