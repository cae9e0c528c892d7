#include "proto/tally.h"

void scaler_add_partial(struct scaler *scaler, const struct tally *interval) {
	struct tally scaled = *interval;
	/* Core types are read one after another, so their running times can add up to a little too much. */
	scaled.running_ns = min_u64(scaled.running_ns, scaled.enabled_ns);
	scaler->carried_ns += scaled.enabled_ns - min_u64(scaled.running_ns + scaled.offline_ns, scaled.enabled_ns);
	if (scaled.running_ns) {
		double missed = (double)scaled.count * (double)scaler->carried_ns / (double)scaled.running_ns + 0.5;
		scaled.count += missed < 0x1p62 ? (uint64_t)missed : BIT(62);
		scaler->carried_ns = 0;
	}
	tally_add(&scaler->total, &scaled);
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
}
