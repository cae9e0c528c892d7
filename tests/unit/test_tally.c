#include <criterion/criterion.h>
#include <math.h>

#include "proto/tally.h"

static void add(struct scaler *scaler, uint64_t count, uint64_t enabled_ns, uint64_t running_ns) {
	struct tally interval = tally_of_counter(count, enabled_ns, running_ns);
	scaler_add(scaler, &interval);
}

Test(tally, a_target_that_never_ran_is_an_exact_zero) {
	cr_expect_eq(tally_state(&(struct tally){0}), CPCD__STATE__EXACT);
}

Test(tally, time_off_a_pic_is_carried_to_the_next_rate) {
	struct scaler scaler = {0};
	add(&scaler, 0, 30, 0);
	cr_expect_eq(tally_state(&scaler.total), CPCD__STATE__WAITING);
	add(&scaler, 100, 10, 10);
	cr_expect_eq(tally_state(&scaler.total), CPCD__STATE__ESTIMATED);
	cr_expect_eq(tally_count(&scaler.total), 400);
	cr_expect_eq(scaler.total.low, 100);
	cr_expect_not(tally_is_bounded(&scaler.total));
}

Test(tally, a_falling_rate_does_not_lower_the_count) {
	struct scaler scaler = {0};
	add(&scaler, 1000, 100, 1);
	add(&scaler, 0, 100, 100);
	cr_expect_eq(tally_count(&scaler.total), 100000);
}

Test(tally, a_difference_has_its_own_state) {
	struct scaler scaler = {0};
	add(&scaler, 0, 30, 0);
	struct tally earlier = scaler.total;
	add(&scaler, 100, 10, 10);
	struct tally difference = tally_sub(&scaler.total, &earlier);
	cr_expect_eq(tally_state(&difference), CPCD__STATE__EXACT);
	cr_expect_eq(tally_count(&difference), 100);
}

Test(tally, core_types_are_summed_before_scaling) {
	struct tally sum = tally_of_counter(900, 100, 30), other = tally_of_counter(70, 100, 70);
	tally_add_core_type(&sum, &other);
	cr_expect_eq(tally_state(&sum), CPCD__STATE__EXACT);
	cr_expect_eq(tally_count(&sum), 970);
}

Test(tally, time_offline_is_a_gap_that_is_not_made_up_for) {
	struct scaler scaler = {0};
	scaler_add(&scaler, &(struct tally){.enabled_ns = 1010, .offline_ns = 1000});
	add(&scaler, 100, 10, 10);
	cr_expect_eq(tally_state(&scaler.total), CPCD__STATE__ESTIMATED);
	cr_expect_eq(tally_count(&scaler.total), 200);
}

/* A request that takes turns. As on a real PMU, it counts nothing in the first moments of each. */
struct rota {
	uint64_t on_us, off_us;
	uint64_t (*rate)(uint64_t at_us); /* per microsecond */
};

struct outcome {
	double total, sum_of_intervals, scaled_once;
};

#define DEAD_US 30

static struct outcome follow(struct rota rota, uint64_t length_us, uint64_t interval_us) {
	struct scaler scaler = {0};
	struct tally raw = {0}, seen = {0};
	uint64_t sum = 0;
	for (uint64_t at_us = 0; at_us < length_us;) {
		uint64_t phase_us = at_us % (rota.on_us + rota.off_us);
		struct tally step = tally_of_counter(phase_us >= rota.off_us + DEAD_US ? rota.rate(at_us) : 0, NS_PER_US,
		                                     phase_us >= rota.off_us ? NS_PER_US : 0);
		tally_add(&raw, &step);
		if (++at_us % interval_us && at_us < length_us)
			continue;
		struct tally earlier = scaler.total, interval = tally_sub(&raw, &seen);
		seen = raw;
		scaler_add(&scaler, &interval);
		if (scaler.total.count < earlier.count + interval.count)
			cr_assert_fail("the count gained less than was counted, at %ju us", (uintmax_t)at_us);
		struct tally difference = tally_sub(&scaler.total, &earlier);
		sum += tally_state(&difference) == CPCD__STATE__WAITING ? 0 : tally_count(&difference);
	}
	return (struct outcome){(double)tally_count(&scaler.total), (double)sum,
	                        (double)raw.count * (double)raw.enabled_ns / (double)raw.running_ns};
}

static uint64_t steady(uint64_t at_us) {
	(void)at_us;
	return 1000;
}

static uint64_t in_bursts(uint64_t at_us) {
	return at_us / 7919 % 3 ? 100 : 3000;
}

static const uint64_t intervals_us[] = {7, 20, 100, 1000, 4001, 50000, 1000000};

Test(tally, an_estimate_does_not_depend_on_how_often_it_is_read) {
	static const struct rota rotas[] = {
		{1000, 2000, steady},  {4000, 8000, steady},     {16000, 32000, steady},
		{4000, 92000, steady}, {100000, 100000, steady}, {4000, 8000, in_bursts},
	};
	for (const struct rota *rota = rotas; rota < rotas + ARRAY_SIZE(rotas); rota++) {
		for (size_t i = 0; i < ARRAY_SIZE(intervals_us); i++) {
			struct outcome outcome = follow(*rota, 1299000, intervals_us[i]);
			cr_expect_float_eq(outcome.total / outcome.scaled_once, 1, 0.005, "rota %td, every %ju us: %f",
			                   rota - rotas, (uintmax_t)intervals_us[i], outcome.total / outcome.scaled_once);
		}
	}
}

Test(tally, a_run_may_end_in_its_first_turn_or_just_after) {
	for (uint64_t length_us = 9000; length_us < 20000; length_us += 1000) {
		struct outcome outcome = follow((struct rota){4000, 8000, steady}, length_us, 20);
		cr_expect_float_eq(outcome.total / outcome.scaled_once, 1, 0.001);
	}
}

Test(tally, intervals_add_up_to_the_total) {
	for (size_t i = 0; i < ARRAY_SIZE(intervals_us); i++) {
		struct outcome outcome = follow((struct rota){4000, 8000, in_bursts}, 3000000, intervals_us[i]);
		cr_expect_float_eq(outcome.sum_of_intervals / outcome.total, 1, 0.015, "every %ju us: %f",
		                   (uintmax_t)intervals_us[i], outcome.sum_of_intervals / outcome.total);
	}
}

Test(tally, a_burst_in_the_first_moment_does_not_stand_for_a_long_wait) {
	struct scaler scaler = {0};
	add(&scaler, 0, 100 * NS_PER_MS, 0);
	add(&scaler, 1000, NS_PER_US, NS_PER_US);
	add(&scaler, 99000, 10 * NS_PER_MS - NS_PER_US, 10 * NS_PER_MS - NS_PER_US);
	cr_expect_eq(tally_count(&scaler.total), 1100000);
}

Test(tally, a_long_interval_has_its_own_rate) {
	struct scaler scaler = {0};
	add(&scaler, 7000000, 3600 * NS_PER_S, 3600 * NS_PER_S);
	add(&scaler, 5, NS_PER_S, NS_PER_S / 2);
	cr_expect_eq(tally_count(&scaler.total), 7000010);
}

Test(tally, a_rate_goes_stale_and_the_rest_is_made_up_after_the_wait) {
	struct scaler scaler = {0};
	add(&scaler, 1000, NS_PER_S, NS_PER_S);
	for (int second = 0; second < 10; second++) {
		struct tally earlier = scaler.total;
		add(&scaler, 0, NS_PER_S, 0);
		struct tally difference = tally_sub(&scaler.total, &earlier);
		cr_expect_eq(tally_state(&difference), second ? CPCD__STATE__WAITING : CPCD__STATE__ESTIMATED);
	}
	add(&scaler, 1000, NS_PER_S, NS_PER_S);
	add(&scaler, 1000, NS_PER_S, NS_PER_S);
	cr_expect_eq(tally_count(&scaler.total), 13000);
}

Test(tally, errors_add_in_squares_and_a_difference_has_its_own) {
	struct tally first = {.count = 500, .low = 100, .high = 100, .enabled_ns = 5, .running_ns = 1, .variance = 9};
	struct tally second = first, sum = first;
	second.variance = 16;
	tally_add(&sum, &second);
	struct tally difference = tally_sub(&sum, &first);
	cr_expect_float_eq(tally_error(&sum), 5, 1e-9);
	cr_expect_float_eq(tally_error(&difference), 4, 1e-9);
}

Test(tally, an_error_stays_within_the_bounds_or_is_not_known) {
	struct tally tally = tally_of_counter(100, 10, 10);
	cr_expect_eq(tally_error(&tally), 0);
	tally.low = 70;
	cr_expect(isnan(tally_error(&tally)));
	tally.variance = 1e6;
	cr_expect_eq(tally_error(&tally), 30);
	tally_lose(&tally, CPCD__CAUSE__CAUSE_LOST_RECORDS);
	cr_expect(isnan(tally_error(&tally)));
}
