/* The arithmetic of readings, which the daemon and a client that samples directly must do alike. */
#pragma once

#include "proto/cpcd.pb-c.h"
#include "proto/util/support.h"

/* Running totals for one request. Every field only grows, so the difference of two tallies is a tally. */
struct tally {
	uint64_t count;
	uint64_t low;
	uint64_t high; /* bounds only the time spent running; see tally_is_bounded() */
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t offline_ns; /* of the time not running: nothing happened then, so no count is made up for it */
	uint64_t n_losses;   /* see tally_lose() */
	double variance;     /* see tally_error() */
	Cpcd__Cause cause;   /* of the latest loss */
};

/*
 * The one way to say that counts may be missing, by an amount that nothing tells. The tally is then unbounded, and so
 * is each sum and difference that has the loss. Does nothing for NO_CAUSE.
 */
static inline void tally_lose(struct tally *tally, Cpcd__Cause cause) {
	if (!cause)
		return;
	tally->enabled_ns++;
	tally->offline_ns++;
	tally->n_losses++;
	tally->cause = cause;
}

/* The first of two causes, either of which may be NO_CAUSE. */
static inline Cpcd__Cause cause_or(Cpcd__Cause first, Cpcd__Cause second) {
	return first ? first : second;
}

/* What a counter that belongs to one target alone has seen. */
static inline struct tally tally_of_counter(uint64_t count, uint64_t enabled_ns, uint64_t running_ns) {
	return (struct tally){
		.count = count, .low = count, .high = count, .enabled_ns = enabled_ns, .running_ns = running_ns};
}

/* A counter's totals as they are `now`, but never behind those that were seen before. */
static inline struct tally tally_steadied(const struct tally *now, const struct tally *seen) {
	return tally_of_counter(max_u64(now->count, seen->count), max_u64(now->enabled_ns, seen->enabled_ns),
	                        max_u64(now->running_ns, seen->running_ns));
}

static inline void tally_add(struct tally *sum, const struct tally *term) {
	sum->count += term->count;
	sum->low += term->low;
	sum->high += term->high;
	sum->enabled_ns += term->enabled_ns;
	sum->running_ns += term->running_ns;
	sum->offline_ns += term->offline_ns;
	sum->n_losses += term->n_losses;
	sum->variance += term->variance;
	sum->cause = cause_or(term->cause, sum->cause);
}

static inline struct tally tally_sub(const struct tally *later, const struct tally *earlier) {
	return (struct tally){
		.count = later->count - earlier->count,
		.low = later->low - earlier->low,
		.high = later->high - earlier->high,
		.enabled_ns = later->enabled_ns - earlier->enabled_ns,
		.running_ns = later->running_ns - earlier->running_ns,
		.offline_ns = later->offline_ns - earlier->offline_ns,
		.n_losses = later->n_losses - earlier->n_losses,
		.variance = later->variance - earlier->variance,
		.cause = later->n_losses != earlier->n_losses ? later->cause : CPCD__CAUSE__NO_CAUSE,
	};
}

/*
 * Adds the same request's counter on another core type. Each was enabled all along, and ran for its own share. They
 * are read one after another, so the times are those of the span that all have in common.
 */
static inline void tally_add_core_type(struct tally *sum, const struct tally *term) {
	uint64_t enabled_ns = min_u64(sum->enabled_ns, term->enabled_ns);
	tally_add(sum, term);
	sum->enabled_ns = enabled_ns;
	sum->running_ns = min_u64(sum->running_ns, enabled_ns);
}

static inline bool tally_is_bounded(const struct tally *tally) {
	return tally->running_ns >= tally->enabled_ns;
}

static inline double tally_coverage(const struct tally *tally, double if_never_enabled) {
	return tally->enabled_ns ? (double)tally->running_ns / (double)tally->enabled_ns : if_never_enabled;
}

/* A difference that was off a PIC throughout is an estimate if a count was made up for it. */
static inline Cpcd__State tally_state(const struct tally *tally) {
	if (tally_is_bounded(tally))
		return tally->low == tally->high ? CPCD__STATE__EXACT : CPCD__STATE__ESTIMATED;
	return tally->running_ns || tally->count ? CPCD__STATE__ESTIMATED : CPCD__STATE__WAITING;
}

/* The best estimate. A difference may hold a count that was made up for time before it, which the bounds undo. */
static inline uint64_t tally_count(const struct tally *tally) {
	return max_u64(tally->low, tally_is_bounded(tally) ? min_u64(tally->count, tally->high) : tally->count);
}

/*
 * The standard error of tally_count(), in events: 0 if that is exact, and NAN if it is not known. It is not after a
 * loss, where the kernel rotates, before enough turns have been seen, or from a daemon that gives no variance.
 */
double tally_error(const struct tally *tally);

/*
 * Makes up for time off a PIC. It pools intervals into windows of many turns and scales each window as a whole, so the
 * estimate does not depend on how often it is read. The count never decreases: what was made up in excess is held back
 * from what falls due later. Starts zeroed.
 */
struct scaler {
	struct tally total;
	struct scaler_window {
		uint64_t count;
		uint64_t running_ns;
		uint64_t missed_ns; /* off a PIC, in intervals that also ran */
		uint64_t waited_ns; /* in those that did not */
	} window;
	double earlier_rate; /* of the previous window, per ns */
	uint64_t settled;    /* what is due for all previous windows */
	uint64_t made_up;    /* what the total holds beyond what was counted */
};

void scaler_add(struct scaler *scaler, const struct tally *interval);

void tally_to_reading(const struct tally *tally, Cpcd__Reading *reading);

static inline struct tally tally_of_reading(const Cpcd__Reading *reading) {
	return (struct tally){
		.count = reading->count,
		.low = reading->low,
		.high = reading->high,
		.enabled_ns = reading->enabled_ns,
		.running_ns = reading->running_ns,
		.n_losses = reading->losses,
		.variance = reading->variance,
		.cause = reading->cause,
	};
}

/* The virtual tick of a target that has run for `run_ns`. */
static inline uint64_t ticks_in(uint64_t run_ns, uint64_t tick_hz) {
	return run_ns / NS_PER_S * tick_hz + run_ns % NS_PER_S * tick_hz / NS_PER_S;
}

/* What read() gives for a perf_event group that the daemon opened. */
#define PERF_GROUP_MAX 64
struct perf_group_values {
	uint64_t n_members;
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t counts[PERF_GROUP_MAX];
};
