#include "client/cpcctl/compare/schedule.h"

/* Few and fixed, since they share the risk. */
static const unsigned looks[] = {SUFFICIENT_RUNS, 16, 32, 64, RUN_CAP};

unsigned schedule_next_look(struct schedule schedule, unsigned n_runs) {
	if (schedule.runs)
		return n_runs < schedule.runs ? schedule.runs : 0;
	for (size_t i = 0; i < ARRAY_SIZE(looks); i++)
		if (looks[i] > n_runs)
			return looks[i];
	return 0;
}

double schedule_risk(struct schedule schedule, size_t n_limited) {
	size_t n_looks = schedule.runs ? 1 : ARRAY_SIZE(looks);
	return (n_limited ? GATE_RISK / (double)n_limited : INTERVAL_RISK) / (double)n_looks;
}
