#include "tests/bench/race.h"

#include <stdio.h>

#include "tests/bench/probe.h"

#define TURN_NS NS_PER_MS
#define WARM_UP_NS (20 * NS_PER_MS)

double *new_times(int n_times) {
	double *times_ns = calloc((size_t)n_times, sizeof(*times_ns));
	if (!times_ns)
		err(EXIT_FAILURE, "calloc");
	return times_ns;
}

void print_times(const char *name, const double *times_ns, int n_times) {
	printf("{\"%s\":[", name);
	for (int i = 0; i < n_times; i++)
		printf("%s%.1f", i ? "," : "", times_ns[i]);
	puts("]}");
	fflush(stdout);
}

static uint64_t steps_per_turn(const struct runner *runner) {
	uint64_t n_steps = 0;
	runner->step(runner->context);
	for (uint64_t end_ns = monotonic_ns() + WARM_UP_NS; monotonic_ns() < end_ns; n_steps++)
		runner->step(runner->context);
	return 1 + n_steps * TURN_NS / WARM_UP_NS;
}

void race(const struct runner *runners, size_t n_runners, int n_rounds) {
	uint64_t n_steps[RUNNERS_MAX];
	double *times_ns[RUNNERS_MAX];
	for (size_t i = 0; i < n_runners; i++) {
		n_steps[i] = steps_per_turn(&runners[i]);
		times_ns[i] = new_times(n_rounds);
	}
	for (int round = 0; round < n_rounds; round++) {
		for (size_t turn = 0; turn < n_runners; turn++) {
			size_t i = round % 2 ? turn : n_runners - 1 - turn;
			uint64_t start_ns = monotonic_ns();
			for (uint64_t step = 0; step < n_steps[i]; step++)
				runners[i].step(runners[i].context);
			times_ns[i][round] = (double)(monotonic_ns() - start_ns) / (double)n_steps[i];
		}
	}
	for (size_t i = 0; i < n_runners; i++) {
		print_times(runners[i].name, times_ns[i], n_rounds);
		free(times_ns[i]);
	}
}
