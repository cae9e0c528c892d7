#include <criterion/criterion.h>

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
