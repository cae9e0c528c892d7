#include "pcbe/perf/keepalive.h"

#include "pcbe/perf/perf.h"

void warmth_keep(struct warmth *warmth, const struct encoding *encoding) {
	struct perf_event_attr attr = perf_dummy_attr();
	if (encoding->pmu->kind == PMU_SOFTWARE && encoding->config[0] < PERF_COUNT_SW_MAX)
		attr.config = encoding->config[0];
	if (!(warmth->held & BIT(attr.config)) && (warmth->fds[attr.config] = perf_open(&attr, 0, -1, -1)) >= 0)
		warmth->held |= BIT(attr.config);
}

void warmth_drop(struct warmth *warmth) {
	FOR_EACH_BIT (event, warmth->held)
		close(warmth->fds[event]);
	warmth->held = 0;
}
