/*
 * Asks the kernel what fits on a PMU at one time. It does not say how many PICs there are, or which can count what, but
 * it refuses the first member of a group that is too many. Thread-safe.
 */
#pragma once

#include "pcbe/pmu.h"

/* Encodings that are on PICs together or not at all. */
struct contender {
	const struct encoding *members;
	uint64_t mask; /* which of them */
};

struct trial {
	const struct pmu *pmu;
	bool beside_watchdog;
	unsigned n_left; /* questions that may still go to the kernel; answers are remembered, and then cost none */
};

/* A trial of the PMU as it is now, with the NMI watchdog if that holds one of its PICs. */
struct trial trial_of(const struct pmu *pmu);

/* How many of the contenders, from the first on, fit at one time. A negative errno if the kernel could not be asked. */
int trial_count_fitting(struct trial *trial, const struct contender *contenders, size_t n_contenders);

/*
 * Whether the contenders get PICs right now on this thread's CPU, where all of that CPU's own events come first. It
 * disturbs nobody. A negative errno if that cannot be told, as on another core type.
 */
int trial_runs(const struct pmu *pmu, const struct contender *contenders, size_t n_contenders);

/*
 * Some kernels run their watchdog without a PIC, under the same sysctl. For a contender that fits only in that case,
 * this tells by a run, and later trials leave the watchdog out.
 */
bool trial_clears_watchdog(const struct pmu *pmu, const struct contender *contender);
