/* The arithmetic of reading PICs from user mode, on made-up pages. */
#include <criterion/criterion.h>

#include "tests/libcpcd/made_up_pics.h"

static struct perf_group_values values;
static const struct user_instructions instructions = {can_read, read_pic, read_cycles, 0, true};

static void set_up(void) {
	for (uint32_t i = 0; i < 2; i++) {
		pages[i].cap_user_rdpmc = pages[i].cap_user_time = true;
		pages[i].index = i + 1;
		pages[i].pmc_width = 48;
		pages[i].time_shift = 31;
		pages[i].time_mult = 1U << 30; /* half a nanosecond */
	}
}

static bool read_both(void) {
	return user_pages_read((user_page *[]){&pages[0], &pages[1]}, 2, &instructions, &values);
}

TestSuite(user_page, .init = set_up);

Test(user_page, extends_the_sign) {
	/* The kernel starts a PIC at minus its period, and puts the period in the offset. */
	pages[0].offset = pages[1].offset = 1000;
	pics[0] = BIT(48) - 1000 + 7;
	pics[1] = BIT(50) | 5;
	cr_assert(read_both());
	cr_assert(values.n_members == 2 && values.counts[0] == 7 && values.counts[1] == 1005);
	pages[0].pmc_width = 64;
	pics[0] = UINT64_MAX;
	cr_assert(read_both() && values.counts[0] == 999);
}

Test(user_page, brings_the_times_up_to_date) {
	cycles = BIT(60) + 500;
	pages[0].time_offset = -BIT(59);
	pages[0].time_enabled = 3000;
	pages[0].time_running = 1000;
	cr_assert(read_both());
	cr_assert(values.enabled_ns == 3250 && values.running_ns == 1250);
}

Test(user_page, follows_a_short_clock_across_its_wrap) {
	pages[0].cap_user_time_short = true;
	pages[0].time_mask = low_bits(56);
	pages[0].time_cycles = BIT(56) - 100;
	pages[0].time_offset = -(BIT(55) - 50);
	cycles = 300;
	cr_assert(read_both());
	cr_assert_eq(values.enabled_ns, 200);
}

static void move_the_group(void) {
	for (size_t i = 0; i < 2; i++) {
		pages[i].lock += 2;
		pages[i].offset = 100;
		pics[i] = 1;
	}
}

Test(user_page, reads_the_whole_group_again_after_a_switch) {
	pics[0] = pics[1] = 50;
	preempt = move_the_group;
	cr_assert(read_both());
	cr_assert(values.counts[0] == 101 && values.counts[1] == 101);
}

Test(user_page, gives_way_to_read) {
	cr_assert(read_both());
	pages[1].index = 0;
	cr_assert_not(read_both());
	pages[1].index = 40;
	cr_assert_not(read_both());
	set_up();
	pages[1].cap_user_rdpmc = false;
	cr_assert_not(read_both());
	set_up();
	pages[0].cap_user_time = false;
	cr_assert_not(read_both());
}
