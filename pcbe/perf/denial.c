#include "pcbe/perf/denial.h"

#include <sched.h>

#include "pcbe/perf/perf.h"

static int probe(bool whole_cpu, bool kernel_mode) {
	/* A CPU's event first, which takes more privilege, since the first task's costs milliseconds. */
	int r = perf_probe(-1, sched_getcpu(), kernel_mode);
	if (r < 0 && !whole_cpu)
		r = perf_probe(0, -1, kernel_mode);
	return r == -EACCES || r == -EPERM || r == -ENOSYS ? r : 0;
}

int perf_denial(struct perf_denials *denials, bool whole_cpu, bool kernel_mode) {
	if (!denials->asked[whole_cpu][kernel_mode])
		denials->errors[whole_cpu][kernel_mode] = probe(whole_cpu, kernel_mode);
	denials->asked[whole_cpu][kernel_mode] = true;
	return denials->errors[whole_cpu][kernel_mode];
}

int perf_denial_of(struct perf_denials *denials, const struct encoding *encoding) {
	struct perf_event_attr attr;
	perf_fill_attr(encoding, &(struct native_target){.cpu = -1}, true, &attr);
	/* The kernel asks as much for an any-thread event of a task as for a whole CPU. */
	return perf_denial(denials, encoding->flags & ENCODING_WIDE, !attr.exclude_kernel);
}
