/* Has the calling thread run on one CPU for a while. */
#pragma once

#include <sched.h>

#include "proto/util/cpu_list.h"

struct visit {
	cpu_set_t home[CPU_LIMIT / CPU_SETSIZE];
};

/* Whether the thread may run there anyway. Elsewhere it could disturb isolated work, or wait behind it. */
bool visit_is_allowed(unsigned cpu);

int visit_begin(struct visit *visit, unsigned cpu);
int visit_end(const struct visit *visit);
