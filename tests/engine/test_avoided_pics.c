#include <criterion/criterion.h>

#include "daemon/engine/pics/avoided_pics.h"
#include "pcbe/pmu.h"

#define START_NS (100 * NS_PER_S)

/* The first whole millisecond at which no PIC is avoided. */
static uint64_t end_ns(const struct avoided_pics *avoided, uint64_t now_ns) {
	while (avoided_pics_at(avoided, now_ns))
		now_ns += NS_PER_MS;
	return now_ns;
}

Test(avoided_pics, one_loss_costs_that_pic_for_a_moment) {
	struct avoided_pics avoided = {0};
	cr_assert_eq(avoided_pics_at(&avoided, START_NS), 0);
	avoided_pics_add(&avoided, 0x4, START_NS);
	cr_assert_eq(avoided_pics_at(&avoided, START_NS), 0x4);
	cr_assert_leq(end_ns(&avoided, START_NS), START_NS + 20 * NS_PER_MS);
}

Test(avoided_pics, the_fixed_pics_go_together) {
	struct avoided_pics avoided = {0};
	avoided_pics_add(&avoided, BIT(FIXED_PIC_BASE + 1), START_NS);
	cr_assert_eq(avoided_pics_at(&avoided, START_NS), ~GENERAL_PICS);
}

Test(avoided_pics, a_user_that_stays_is_met_about_once_a_second_and_then_forgotten) {
	struct avoided_pics avoided = {0};
	uint64_t now_ns = START_NS;
	unsigned n_losses = 0;
	for (; now_ns < START_NS + 60 * NS_PER_S; now_ns = end_ns(&avoided, now_ns))
		avoided_pics_add(&avoided, BIT(n_losses++ % 2), now_ns);
	cr_assert(n_losses >= 60 && n_losses <= 70, "%u", n_losses);
	cr_assert_eq(avoided_pics_at(&avoided, now_ns - NS_PER_MS), 0x3);

	now_ns += 2 * NS_PER_S;
	avoided_pics_add(&avoided, 0x8, now_ns);
	cr_assert_eq(avoided_pics_at(&avoided, now_ns), 0x8);
	cr_assert_leq(end_ns(&avoided, now_ns), now_ns + 20 * NS_PER_MS);
}
