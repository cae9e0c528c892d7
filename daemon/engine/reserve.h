/* The general PICs that the msr back end leaves to others. A plain value. */
#pragma once

#include "proto/util/cpu_list.h"

struct reserve {
	unsigned n_pics;
	struct cpu_list cpus; /* empty for every CPU */
};
