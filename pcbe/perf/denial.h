/* What the kernel denies to this process, found by opening events that count nothing. */
#pragma once

#include "pcbe/pmu.h"

/* Starts zeroed. It remembers each answer, so it must not outlive a call: the kernel's settings can change. */
struct perf_denials {
	bool asked[2][2]; /* by `whole_cpu`, then `kernel_mode` */
	int errors[2][2];
};

/* 0, or the negative errno with which the kernel denies events of a whole CPU, or of a task. */
int perf_denial(struct perf_denials *denials, bool whole_cpu, bool kernel_mode);

/* The same for an encoding of a PMU that the kernel drives, on the target that takes the least privilege. */
int perf_denial_of(struct perf_denials *denials, const struct encoding *encoding);
