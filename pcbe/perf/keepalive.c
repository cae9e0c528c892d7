#include "pcbe/perf/keepalive.h"

#include "pcbe/perf/perf.h"

void keepalive_hold(struct keepalive *keepalive, const struct encoding *encoding) {
	struct perf_event_attr attr = perf_dummy_attr();
	if (encoding->pmu->kind == PMU_SOFTWARE && encoding->config[0] < PERF_COUNT_SW_MAX)
		attr.config = encoding->config[0];
	if (!(keepalive->held & BIT(attr.config)) && (keepalive->fds[attr.config] = perf_open(&attr, 0, -1, -1)) >= 0)
		keepalive->held |= BIT(attr.config);
}

void keepalive_drop(struct keepalive *keepalive) {
	FOR_EACH_BIT (event, keepalive->held)
		close(keepalive->fds[event]);
	keepalive->held = 0;
}
