#include <errno.h>

#include "daemon/engine/timer/apportion.h"
#include "tests/engine/records.h"

enum {
	IDLE,
	WATCHED,
	OTHER
};

static struct timeline *timeline;
static struct watch *watch;
static struct apportionment apportionment;

static void start(void) {
	timeline = idle_timeline(1);
	watch = watch_thread(timeline, WATCHED, false, 0);
}

static void finish(void) {
	apportionment_clear(&apportionment);
	discard_timeline(timeline);
}

TestSuite(apportion, .init = start, .fini = finish);

/* 900 events between a read at about time 100 and one at about 200. */
static const struct interval interval = {{95, 105}, {195, 205}, 900};

static int split(bool idle_counts) {
	return apportion_interval(&apportionment, &timeline->cpus[0], &interval, idle_counts);
}

static void expect_share(bool idle_counts, uint64_t low, uint64_t count, uint64_t high) {
	struct tally tally = {0};
	struct carry carry = {.fraction = 0.5};
	cr_assert_eq(split(idle_counts), 0);
	apportion_to_watch(&apportionment, watch, &tally, &carry);
	cr_expect(tally.low == low && tally.count == count && tally.high == high, "got %ju <= %ju <= %ju",
	          (uintmax_t)tally.low, (uintmax_t)tally.count, (uintmax_t)tally.high);
}

Test(apportion, a_task_that_ran_alone_gets_all_exactly) {
	record_switch(timeline, 0, 95, OTHER, WATCHED);
	record_switch(timeline, 0, 205, WATCHED, OTHER);
	expect_share(true, 900, 900, 900);
}

Test(apportion, a_task_that_did_not_run_gets_an_exact_zero) {
	record_switch(timeline, 0, 10, IDLE, WATCHED);
	record_switch(timeline, 0, 95, WATCHED, OTHER);
	expect_share(true, 0, 0, 0);
}

Test(apportion, two_new_tasks_share_by_run_time) {
	record_switch(timeline, 0, 10, IDLE, WATCHED);
	record_switch(timeline, 0, 130, WATCHED, OTHER);
	expect_share(true, 0, 270, 900);
}

Test(apportion, two_tasks_of_one_watch_are_exact_together) {
	timeline_add_task(timeline, watch, OTHER, false, 0);
	record_switch(timeline, 0, 10, IDLE, WATCHED);
	record_switch(timeline, 0, 130, WATCHED, OTHER);
	expect_share(true, 900, 900, 900);
}

Test(apportion, idle_is_a_task_only_in_kernel_mode) {
	record_switch(timeline, 0, 150, IDLE, WATCHED);
	expect_share(true, 0, 450, 900);
	expect_share(false, 900, 900, 900);
}

Test(apportion, what_switches_cost_a_neighbour_is_not_taken_from_the_watch) {
	struct tally tally = {0};
	struct carry carry = {0};
	/* Of each 1,000 us the neighbour has 900, and counts once a microsecond but for 10 us at either switch. */
	timeline->cpus[0].switch_ns = 10 * NS_PER_US;
	record_switch(timeline, 0, 1, IDLE, OTHER);
	for (uint64_t ns = NS_PER_MS; ns <= 200 * NS_PER_MS; ns += NS_PER_MS) {
		bool wakes = ns > 100 * NS_PER_MS && ns / NS_PER_MS % 2;
		if (wakes) {
			record_switch(timeline, 0, ns + 400 * NS_PER_US, OTHER, WATCHED);
			record_switch(timeline, 0, ns + 500 * NS_PER_US, WATCHED, OTHER);
		}
		struct interval next = {{ns, ns}, {ns + NS_PER_MS, ns + NS_PER_MS}, wakes ? 880 + 100 : 1000};
		cr_assert_eq(apportion_interval(&apportionment, &timeline->cpus[0], &next, false), 0);
		apportion_to_watch(&apportionment, watch, &tally, &carry);
	}
	apportion_revise(&apportionment, &tally, &carry);
	cr_expect(tally.count > 4850 && tally.count < 5150, "%ju", (uintmax_t)tally.count);
	cr_expect_geq(tally.variance, 950.0 * 950, "the 1,000 events that switches cost are in doubt");
}

Test(apportion, another_task_during_a_read_undoes_the_low_bound) {
	record_switch(timeline, 0, 10, IDLE, WATCHED);
	record_switch(timeline, 0, 203, WATCHED, OTHER);
	expect_share(true, 0, 898, 900);
}

Test(apportion, running_during_a_read_is_enough_for_the_high_bound) {
	record_switch(timeline, 0, 10, IDLE, WATCHED);
	record_switch(timeline, 0, 97, WATCHED, OTHER);
	expect_share(true, 0, 2, 900);
}

Test(apportion, lost_records_give_no_count_but_may_be_run_time) {
	record_switch(timeline, 0, 10, IDLE, OTHER);
	record_loss(timeline, 0, 140);
	record_switch(timeline, 0, 160, IDLE, OTHER);
	cr_expect_eq(split(true), -ENODATA);
	cr_expect_eq(apportion_run_ns(&timeline->cpus[0], watch, 100, 200), 20);
}

Test(apportion, an_interval_older_than_the_timeline_gives_no_count) {
	record_switch(timeline, 0, 96, OTHER, WATCHED);
	timeline_trim(timeline, 0);
	cr_expect_eq(split(true), -ENODATA);
}

Test(apportion, rounding_loses_no_rare_events) {
	struct tally tally = {0};
	struct carry carry = {0};
	record_switch(timeline, 0, 10, IDLE, WATCHED);
	record_switch(timeline, 0, 125, WATCHED, OTHER);
	struct interval one_event = {interval.start, interval.end, 1};
	cr_assert_eq(apportion_interval(&apportionment, &timeline->cpus[0], &one_event, true), 0);
	for (int i = 0; i < 402; i++)
		apportion_to_watch(&apportionment, watch, &tally, &carry);
	cr_expect_eq(tally.count, 100);
}
