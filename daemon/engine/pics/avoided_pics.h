/*
 * The PICs that a bank stays off, because it has lost them lately. Pure.
 *
 * The kernel gives a task's counters their PICs only while that task runs, so they look free whenever we look. Only
 * our losses tell which they are. One loss costs those PICs for a moment, and each that follows for twice as long.
 */
#pragma once

#include "proto/util/support.h"

/* Starts zeroed. */
struct avoided_pics {
	uint64_t pics;
	uint64_t lost_ns; /* when the latest was lost; 0 if none ever was */
	uint64_t length_ns;
};

void avoided_pics_add(struct avoided_pics *avoided, uint64_t lost_pics, uint64_t now_ns);

static inline uint64_t avoided_pics_at(const struct avoided_pics *avoided, uint64_t now_ns) {
	return now_ns - avoided->lost_ns < avoided->length_ns ? avoided->pics : 0;
}
