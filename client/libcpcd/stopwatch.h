/*
 * Times for direct samples where the kernel leaves its clock out of the user pages, as under KVM or with an unstable
 * TSC. The TSC is trusted only for a short while after a read(), and only while the thread keeps its CPU.
 */
#pragma once

#include "proto/util/support.h"

#define STOPWATCH_SHIFT 32

/* Zeroed, it never runs. */
struct stopwatch {
	uint64_t multiplier; /* from cycles to ns */
	uint64_t span;       /* the cycles for which it runs */
	bool tells_time;     /* CLOCK_MONOTONIC takes a system call here, so it stands in for that too */

	uint32_t sequence; /* of the user page at the start, which a switch changes */
	uint64_t started_cycles;
	uint64_t started_ns;
	uint64_t limit;     /* the span, or 0 while it is stopped */
	uint64_t latest_ns; /* the latest time that it told */
};

/* For this machine. */
struct stopwatch stopwatch_new(uint64_t tick_hz);

/* For a TSC of this rate, and the kernel's clock source of this name. */
struct stopwatch stopwatch_for(uint64_t tick_hz, const char *clock_source);

static inline void stopwatch_start(struct stopwatch *watch, uint32_t sequence, uint64_t now_ns, uint64_t cycles) {
	watch->sequence = sequence;
	watch->started_cycles = cycles;
	watch->started_ns = now_ns;
	watch->limit = watch->span;
}

static inline void stopwatch_stop(struct stopwatch *watch) {
	watch->limit = 0;
}

static inline bool stopwatch_read(const struct stopwatch *watch, uint32_t sequence, uint64_t cycles,
                                  uint64_t *elapsed_ns) {
	cycles -= watch->started_cycles;
	*elapsed_ns = cycles * watch->multiplier >> STOPWATCH_SHIFT;
	return sequence == watch->sequence && cycles < watch->limit;
}
