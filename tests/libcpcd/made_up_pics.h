/* Two user pages, their PICs and a clock, which a test sets. */
#pragma once

#include "client/libcpcd/user_page.h"

static struct perf_event_mmap_page pages[2];
static uint64_t pics[2], cycles;
static void (*preempt)(void); /* happens once, after the second PIC is read */

static inline bool can_read(uint32_t pic) {
	return pic < ARRAY_SIZE(pics);
}

static inline int64_t read_pic(uint32_t pic, unsigned width) {
	int64_t value = extend_sign(pics[pic], width);
	if (pic == 1 && preempt) {
		preempt();
		preempt = NULL;
	}
	return value;
}

static inline uint64_t read_cycles(void) {
	return cycles;
}
