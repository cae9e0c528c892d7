/* The short way to a direct sample, on made-up pages. The guests run it on the kernel's. */
#include <criterion/criterion.h>

#include "client/libcpcd/direct_exact.h"
#include "tests/libcpcd/made_up_pics.h"

#define TICK_HZ (2 * NS_PER_S)

static struct direct *direct;
static struct cpcd_buf *buf;
static const struct user_instructions instructions = {can_read, read_pic, read_cycles, 48, false};

static void set_up(void) {
	direct = calloc(1, sizeof(*direct) + 2 * sizeof(direct->requests[0]));
	buf = buf_alloc(2);
	cr_assert(direct && buf);
	direct->end = &direct->requests[2];
	direct->is_all_exact = true;
	for (uint32_t i = 0; i < 2; i++) {
		pages[i] = (struct perf_event_mmap_page){.index = i + 1, .pmc_width = 48, .offset = 1000};
		pages[i].cap_user_rdpmc = pages[i].cap_user_time = true;
		pages[i].time_shift = 31;
		pages[i].time_mult = 1U << 30; /* half a nanosecond */
		pages[i].time_enabled = pages[i].time_running = 500 - 100 * i;
		pics[i] = BIT(48) - 1000 + 7 + i;
		direct->requests[i].page = &pages[i];
	}
	buf->brief = (struct buf_brief){TICK_HZ, CPCD_MODE_USER | CPCD_MODE_ALL << 2};
}

static void tear_down(void) {
	free(direct);
	cpcd_buf_free(buf);
}

TestSuite(short_way, .init = set_up, .fini = tear_down);

static bool by_page_clock(void) {
	return read_exact_by_page_clock(direct, &instructions, buf);
}

static bool by_stopwatch(void) {
	return read_exact_by_stopwatch(direct, &instructions, buf);
}

static void check_exact(size_t index, uint64_t count, uint64_t enabled_ns) {
	cr_assert_eq(cpcd_buf_state(buf, index), CPCD_STATE_EXACT);
	cr_assert_eq(cpcd_buf_count(buf, index), count);
	cr_assert(cpcd_buf_low(buf, index) == count && cpcd_buf_high(buf, index) == count);
	cr_assert_eq(cpcd_buf_enabled_ns(buf, index), enabled_ns);
	cr_assert_eq(cpcd_buf_running_ns(buf, index), enabled_ns);
	cr_assert(!cpcd_buf_cause(buf, index) && cpcd_buf_error(buf, index) == 0);
}

Test(short_way, a_brief_buffer_shows_nothing_of_an_earlier_sample) {
	buf->readings[0] = (struct buf_reading){{.count = 1, .low = 2, .high = 3, .enabled_ns = 4}, 99, CPCD_MODE_KERNEL};
	tally_lose(&buf->readings[0].tally, CPCD__CAUSE__CAUSE_TABLE_FULL);
	buf->ended = CPCD_ENDED_EXITED;
	buf->rows.n_used = 3;
	cycles = 200;
	cr_assert(by_page_clock());
	check_exact(0, 7, 600);
	check_exact(1, 8, 500);
	cr_assert(cpcd_buf_mode(buf, 0) == CPCD_MODE_USER && cpcd_buf_mode(buf, 1) == CPCD_MODE_ALL);
	cr_assert(cpcd_buf_value(buf, 0) == 7 && cpcd_buf_tick(buf) == 1200 && !cpcd_buf_ended(buf));
	cr_assert(!cpcd_buf_rows(buf) && !cpcd_buf_row(buf, 0) && cpcd_buf_state(buf, 2) == CPCD_STATE_WAITING);
	buf->has_offsets = true;
	cr_assert_eq(cpcd_buf_value(buf, 0), 106);
}

Test(short_way, a_brief_buffer_can_be_an_operand_and_the_result) {
	struct cpcd_buf *earlier = buf_alloc(2);
	earlier->readings[0].tally = earlier->readings[1].tally = tally_of_counter(2, 100, 100);
	earlier->tick = 200;
	cr_assert(by_page_clock());
	cr_assert_eq(cpcd_buf_sub(earlier, earlier, buf), -EINVAL);
	cr_assert_eq(cpcd_buf_add(earlier, earlier, buf), 0);
	cr_assert(cpcd_buf_high(earlier, 1) == 10 && cpcd_buf_tick(earlier) == 1200);
	cr_assert_eq(cpcd_buf_sub(buf, earlier, buf), 0);
	check_exact(0, 2, 100);
	check_exact(1, 2, 100);
	cr_assert_eq(cpcd_buf_tick(buf), 200);
	cpcd_buf_free(earlier);
}

Test(short_way, gives_way_once_a_request_has_left_its_pic) {
	pages[1].index = 0;
	cr_assert_not(by_page_clock());
	pages[1].index = 2;
	pages[1].time_enabled++;
	cr_assert_not(by_page_clock());
}

Test(short_way, takes_only_usual_pics) {
	cr_assert(direct_vet_pics(direct, &instructions));
	pages[1].pmc_width = 40;
	cr_assert_not(direct_vet_pics(direct, &instructions));
	pages[1].pmc_width = 48;
	pages[1].index = 3;
	cr_assert_not(direct_vet_pics(direct, &instructions));
}

static void overflow(void) {
	pages[1].lock += 2;
	pages[1].offset = 5000;
	pics[1] = BIT(48) - 10;
}

Test(short_way, reads_a_request_again_after_its_overflow) {
	preempt = overflow;
	cr_assert(by_page_clock());
	check_exact(1, 4990, 400);
}

static void sleep_for_long(void) {
	cycles += TICK_HZ;
	for (size_t i = 0; i < 2; i++) {
		pages[i].lock += 2;
		pages[i].time_offset -= NS_PER_S;
		pics[i] += 10;
	}
}

Test(short_way, reads_all_again_after_a_switch) {
	preempt = sleep_for_long;
	cr_assert(by_page_clock());
	check_exact(0, 17, 500);
	check_exact(1, 18, 400);
}

static void sleep_and_lose_a_pic(void) {
	sleep_for_long();
	pages[0].index = 0;
}

Test(short_way, a_torn_sample_leaves_no_time_behind) {
	preempt = sleep_and_lose_a_pic;
	cr_assert_not(by_page_clock());
	struct tally tally = tally_of_counter(20, 800, 400);
	direct_scale(direct, &direct->requests[1], &tally);
	cr_assert(tally.count == 40 && tally.enabled_ns == 800 && !direct->is_all_exact);
}

Test(short_way, scaling_begins_at_the_latest_sample) {
	pages[0].time_enabled = pages[0].time_running = 3600 * NS_PER_S;
	cr_assert(by_page_clock());
	struct tally tally = tally_of_counter(7 + 5000, 3602 * NS_PER_S, 3601 * NS_PER_S);
	direct_scale(direct, &direct->requests[0], &tally);
	cr_assert_eq(tally.count, 7 + 10000);
}

static void start_stopwatch(uint64_t enabled_ns, uint64_t now_ns) {
	stopwatch_stop(&direct->stopwatch);
	direct->requests[0].read_ns = direct->requests[1].read_ns = enabled_ns;
	buf->time = timespec_of(now_ns);
	direct_start_stopwatch(direct, pages[0].lock, cycles, buf);
}

Test(short_way, the_stopwatch_holds_for_a_short_while_on_one_cpu) {
	direct->stopwatch = stopwatch_for(TICK_HZ, "hpet");
	cr_assert_not(by_stopwatch());
	cycles = 1000;
	start_stopwatch(3000, 9000);
	cycles = 1200;
	cr_assert(by_stopwatch());
	check_exact(0, 7, 3100);
	cr_assert_eq(cpcd_buf_time_ns(buf), 9100);
	cycles = 999;
	cr_assert_not(by_stopwatch());
	cycles = TICK_HZ;
	cr_assert_not(by_stopwatch());
	cycles = 1200;
	pages[0].lock += 2;
	cr_assert_not(by_stopwatch());
}

Test(short_way, the_stopwatch_leaves_a_cheap_clock_alone) {
	cr_assert(stopwatch_for(TICK_HZ, "acpi_pm").tells_time && !stopwatch_for(TICK_HZ, "kvm-clock").tells_time);
	cr_assert_not(stopwatch_for(0, "hpet").span);
}

Test(short_way, a_stopwatch_that_ran_ahead_waits_for_the_kernel) {
	direct->stopwatch = stopwatch_for(TICK_HZ, "hpet");
	start_stopwatch(3000, 9000);
	cycles = 200;
	cr_assert(by_stopwatch());
	start_stopwatch(3100, 9090);
	cr_assert(cpcd_buf_time_ns(buf) == 9100 && !by_stopwatch());
	start_stopwatch(3090, 9100);
	cr_assert_not(by_stopwatch());
	start_stopwatch(3100, 9100);
	cr_assert(by_stopwatch());
}

Test(short_way, a_lead_hides_no_time_off_a_pic) {
	cr_assert(by_page_clock());
	struct tally tally = tally_of_counter(7, 495, 490);
	direct_scale(direct, &direct->requests[0], &tally);
	cr_assert(tally_state(&tally) == CPCD__STATE__ESTIMATED && tally.running_ns == 500);
}
