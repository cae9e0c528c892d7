/* The BPF program that books per-CPU counters to cgroups and tasks. One serves every binding. */
#pragma once

#include "pcbe/perf/slices_abi.h"
#include "proto/util/cpu_list.h"

struct slices;

/* A quick guess at whether slices_new() would work: NULL if so, or else why not. */
const char *slices_unavailable(void);

/* Loads the program, which takes a tenth of a second. It costs nothing until it is attached. */
int slices_new(unsigned cpu_limit, struct slices **out);
void slices_free(struct slices *slices);

int slices_attach(struct slices *slices);
void slices_detach(struct slices *slices);

/* Says which perf event a counter is on a CPU; -1 for none. The counter must not be active. */
int slices_set_counter(struct slices *slices, unsigned cpu, unsigned counter, int fd);

struct slices_reader {
	void (*take_news)(void *context, const struct slice_news *news);
	void (*take_losses)(void *context, unsigned flush_flags);
	void (*take_totals)(void *context, const struct slice_key *key, const struct slice_totals *totals);
	void *context;
};

/*
 * Books the running slice on each of `cpus`, applies `settings` (but for the epoch) from that instant, and hands over
 * the news, any losses, and then all that was booked since the last call.
 */
void slices_collect(struct slices *slices, const struct cpu_list *cpus, struct slice_settings settings,
                    const struct slices_reader *reader);
