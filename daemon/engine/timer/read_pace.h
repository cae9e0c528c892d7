/* When a bank with watches reads its PICs next. Pure. */
#pragma once

#include "proto/util/support.h"

/* Starts zeroed. The bank keeps it up to date. */
struct pace {
	uint64_t watched_ns; /* when a watched task last ran on the CPU, or a watch was added */
	uint64_t unsure_ns;  /* when a watch was last found young or unsure */
	uint64_t solo_ns;    /* see solo_follow() */
	bool is_in_the_way;  /* the latest read was made on the CPU itself, and so took it from a task */
	bool wants_glimpse;
	bool was_glimpse; /* the same, but it lasts until the next read is booked */
};

/* What the latest interval has shown of some watch. */
struct findings {
	bool is_unsure; /* it is young, or its estimate is poor */
	bool is_choppy; /* a very short interval would help to tell it from its neighbours */
};

static inline void pace_note_read(struct pace *pace, struct findings findings, uint64_t now_ns) {
	pace->unsure_ns = findings.is_unsure ? now_ns : pace->unsure_ns;
	pace->wants_glimpse = findings.is_choppy && !pace->was_glimpse && !pace->is_in_the_way;
	pace->was_glimpse = pace->wants_glimpse;
}

/* `read_ns` is when the latest read began, `is_hot` whether a watched task has run lately, and `chance` 0 to 1. */
uint64_t pace_next_read_ns(const struct pace *pace, uint64_t read_ns, uint64_t now_ns, bool is_hot, double chance);
