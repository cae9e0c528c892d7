/* In place of slices.c, in a build without BPF. Only the first two calls can be reached. */
#include <errno.h>

#include "pcbe/perf/slices.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

const char *slices_unavailable(void) {
	return "this cpcd was built without BPF (it takes clang and libbpf 1.0)";
}

void slices_free(struct slices *slices) {
}

int slices_new(unsigned cpu_limit, struct slices **out) {
	return -ENOTSUP;
}

int slices_attach(struct slices *slices) {
	return -ENOTSUP;
}

void slices_detach(struct slices *slices) {
}

int slices_set_counter(struct slices *slices, unsigned cpu, unsigned counter, int fd) {
	return -ENOTSUP;
}

void slices_collect(struct slices *slices, const struct cpu_list *cpus, struct slice_settings settings,
                    const struct slices_reader *reader) {
}
