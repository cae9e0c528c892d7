/* The general PICs that the msr back end leaves to others. A plain value. */
#pragma once

#include "proto/util/cpu_list.h"

struct reserve {
	unsigned n_pics;
	struct cpu_list cpus; /* empty for every CPU */
};

static inline unsigned reserve_on(const struct reserve *reserve, unsigned cpu) {
	return cpu_list_has(&reserve->cpus, cpu) || !cpu_list_count(&reserve->cpus) ? reserve->n_pics : 0;
}
