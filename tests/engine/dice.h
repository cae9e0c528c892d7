/* Random numbers that depend on their seed alone, so that a failure can be repeated on any machine. */
#pragma once

#include "proto/util/support.h"

struct dice {
	unsigned short state[3];
};

static inline struct dice dice_from(unsigned seed) {
	uint64_t mixed = (seed + UINT64_C(1)) * UINT64_C(0x9e3779b97f4a7c15);
	return (struct dice){{(unsigned short)(mixed >> 16), (unsigned short)(mixed >> 32), (unsigned short)(mixed >> 48)}};
}

/* From `lowest` to `highest`, both included. */
static inline unsigned roll(struct dice *dice, unsigned lowest, unsigned highest) {
	return lowest + (unsigned)(erand48(dice->state) * (highest - lowest + 1.0));
}

static inline bool one_in(struct dice *dice, unsigned n) {
	return roll(dice, 1, n) == 1;
}
