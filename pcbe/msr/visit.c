#include "pcbe/msr/visit.h"

#include <errno.h>

static int find_home(struct visit *visit) {
	return sched_getaffinity(0, sizeof(visit->home), visit->home) < 0 ? -errno : 0;
}

bool visit_is_allowed(unsigned cpu) {
	struct visit visit;
	return find_home(&visit) == 0 && CPU_ISSET_S(cpu, sizeof(visit.home), visit.home);
}

int visit_begin(struct visit *visit, unsigned cpu) {
	cpu_set_t away[ARRAY_SIZE(visit->home)];
	CPU_ZERO_S(sizeof(away), away);
	CPU_SET_S(cpu, sizeof(away), away);
	int r = find_home(visit);
	return r == 0 && sched_setaffinity(0, sizeof(away), away) < 0 ? -errno : r;
}

int visit_end(const struct visit *visit) {
	return sched_setaffinity(0, sizeof(visit->home), visit->home) < 0 ? -errno : 0;
}
