#include "proto/tally.h"

#include <math.h>

/* The least running time that gives a fair rate: the moments just after a rotation are not typical. */
#define TURN_NS (10 * NS_PER_MS)

/* A window closes at this running time, which is a whole turn even where turns are long. */
#define WINDOW_NS (100 * NS_PER_MS)

/* A rate stands in for at most this many times the time that it rests on, until its window closes. */
#define REACH 64

static bool is_full(const struct scaler_window *window) {
	return window->running_ns >= WINDOW_NS;
}

/* What is due for the open window. Until that has run for a turn, the previous window supplies the rest of one. */
static uint64_t due_for_window(const struct scaler *scaler) {
	const struct scaler_window *window = &scaler->window;
	uint64_t basis_ns = min_u64(max_u64(window->running_ns, TURN_NS), scaler->total.running_ns);
	uint64_t waited_ns = is_full(window) ? window->waited_ns : min_u64(window->waited_ns, REACH * basis_ns);
	uint64_t off_ns = window->missed_ns + waited_ns;
	if (!off_ns || !basis_ns)
		return 0;
	double count = (double)window->count + scaler->earlier_rate * (double)(basis_ns - window->running_ns);
	double due = count * (double)off_ns / (double)basis_ns + 0.5;
	return due < 0x1p62 ? (uint64_t)due : BIT(62);
}

void scaler_add(struct scaler *scaler, const struct tally *interval) {
	struct scaler_window *window = &scaler->window;
	bool is_first_turn = scaler->total.running_ns < TURN_NS;
	struct tally counted = *interval;
	/* Core types are read one after another, so their running times can add up to a little too much. */
	counted.running_ns = min_u64(counted.running_ns, counted.enabled_ns);
	uint64_t off_ns = counted.enabled_ns - min_u64(counted.running_ns + counted.offline_ns, counted.enabled_ns);
	tally_add(&scaler->total, &counted);
	window->count += counted.count;
	window->running_ns += counted.running_ns;
	*(counted.running_ns ? &window->missed_ns : &window->waited_ns) += off_ns;

	/*
	 * The bounds of an exact interval would hide a correction from whoever adds up intervals. So it waits for the next
	 * time off a PIC, unless the rate so far was a poor one, or the turns have ended.
	 */
	uint64_t due = scaler->settled + due_for_window(scaler);
	bool turns_have_ended = is_full(window) && !window->missed_ns && !window->waited_ns;
	if (due > scaler->made_up && (off_ns || is_first_turn || turns_have_ended)) {
		scaler->total.count += due - scaler->made_up;
		scaler->made_up = due;
	}
	if (is_full(window)) {
		scaler->settled = due;
		scaler->earlier_rate = (double)window->count / (double)window->running_ns;
		*window = (struct scaler_window){0};
	}
}

double tally_error(const struct tally *tally) {
	Cpcd__State state = tally_state(tally);
	if (state == CPCD__STATE__EXACT)
		return 0;
	if (state == CPCD__STATE__WAITING || tally->n_losses || !(tally->variance > 0) || isinf(tally->variance))
		return NAN;
	double error = square_root(tally->variance);
	if (!tally_is_bounded(tally))
		return error;
	uint64_t count = tally_count(tally);
	double farthest = (double)max_u64(count - tally->low, tally->high - count);
	return error < farthest ? error : farthest;
}

void tally_to_reading(const struct tally *tally, Cpcd__Reading *reading) {
	*reading = (Cpcd__Reading)CPCD__READING__INIT;
	reading->state = tally_state(tally);
	reading->count = tally_count(tally);
	reading->low = tally->low;
	reading->high = tally->high;
	reading->unbounded = !tally_is_bounded(tally);
	reading->enabled_ns = tally->enabled_ns;
	reading->running_ns = tally->running_ns;
	reading->losses = tally->n_losses;
	reading->variance = tally->variance;
	reading->cause = tally->cause;
}
