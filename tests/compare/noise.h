/* Made-up commands, whose true mean is known. */
#pragma once

#include <math.h>

#include "client/cpcctl/output/measurement.h"
#include "tests/engine/dice.h"

enum shape {
	NORMAL,
	EXPONENTIAL,
	LOG_NORMAL, /* of a standard normal: its skewness is 6 */
	SPIKES,     /* one run in ten is far above the rest */
	TWO_LEVELS, /* equally likely, and nothing between */
	POISSON,    /* which has no spread to choose */
	RARE_STEP   /* the whole part of the mean, and sometimes 1 more */
};

struct source {
	enum shape shape;
	double mean, stddev;
	double slack; /* above 0, readings are estimates that err upwards, within bounds this share of the mean wide */
};

static inline double normal(struct dice *dice) {
	double radius = sqrt(-2 * log(1 - erand48(dice->state)));
	return radius * cos(2 * M_PI * erand48(dice->state));
}

static inline double true_count(struct source source, struct dice *dice) {
	double uniform = erand48(dice->state), count = 0;
	switch (source.shape) {
	case NORMAL:
		return source.mean + source.stddev * normal(dice);
	case EXPONENTIAL:
		return source.mean + source.stddev * (-log(1 - uniform) - 1);
	case LOG_NORMAL:
		return source.mean + source.stddev * (exp(normal(dice) - 0.5) - 1) / sqrt(M_E - 1);
	case SPIKES:
		return source.mean + source.stddev * ((uniform < 0.1 ? 2.7 : -0.3) + sqrt(0.19) * normal(dice));
	case TWO_LEVELS:
		return source.mean + (uniform < 0.5 ? -source.stddev : source.stddev);
	case POISSON:
		while (uniform > exp(-source.mean)) {
			uniform *= erand48(dice->state);
			count++;
		}
		return count;
	default:
		return floor(source.mean) + (uniform < source.mean - floor(source.mean));
	}
}

static inline struct measurement exactly(double count) {
	return (struct measurement){.count = count, .low = count, .high = count};
}

static inline struct measurement draw(struct source source, struct dice *dice) {
	double count = true_count(source, dice), width = source.slack * source.mean;
	if (width == 0)
		return exactly(count);
	double low = count - 0.1 * width * erand48(dice->state);
	return (struct measurement){
		.state = CPCD_STATE_ESTIMATED, .count = low + 0.8 * width, .low = low, .high = low + width};
}

/* $CPCD_TRIALS_FACTOR makes a simulation that many times as long. */
static inline unsigned trials(unsigned usual) {
	const char *factor = getenv("CPCD_TRIALS_FACTOR");
	return usual * (factor ? (unsigned)strtoul(factor, NULL, 10) : 1);
}

/* How often something of this probability may be seen, to within three standard deviations. */
static inline double most_by_chance(double probability, double n_trials) {
	return probability * n_trials + 3 * sqrt(probability * n_trials);
}
