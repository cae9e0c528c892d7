/* How far a count that takes turns on a PIC may be off, judging by how its turns differ. Pure. */
#pragma once

#include "proto/tally.h"

/* Sums over turns, each of which counted n in a running time t. Those of several CPUs add up. */
struct turn_sums {
	double n_turns;
	double count;
	double run_ns;
	double squares; /* of n^2 / t */
	double steps;   /* of half the squared change of n / t from the turn before, times both their t */
};

/* Starts zeroed. */
struct turns {
	struct turn_sums closed;
	struct turn_count {
		uint64_t number;
		double count;
		double run_ns;
	} open, previous;
};

/* Adds to the turn with this number. A new number closes the turn before. */
void turns_take(struct turns *turns, uint64_t number, uint64_t count, uint64_t run_ns);

/* With the open turn as it stands. */
struct turn_sums turns_sum(const struct turns *turns);

/* Adds `term` times `sign`, which is 1 or -1. */
void turn_sums_add(struct turn_sums *sum, const struct turn_sums *term, double sign);

/* Follows one request from sample to sample. Starts zeroed. */
struct turn_judge {
	struct tally judged;
	struct turn_sums judged_sums;
	double variance;
};

/* The variance of the scaled count, given the unscaled totals. It stands still until there are enough new turns. */
double turn_judge_variance(struct turn_judge *judge, const struct tally *raw, const struct turn_sums *sums);
