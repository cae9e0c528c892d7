/* The rows of a breakdown whose event takes turns on a PIC. */
#include <criterion/criterion.h>

#include "daemon/engine/breakdown.h"

#define BURST_NS (200 * NS_PER_US)

static struct binding *binding;
static struct tally raw;
static struct meter meter;

// NOLINTBEGIN(readability-non-const-parameter): the judge's signature
static bool show_all(const void *context, const struct binding *judged, struct gathered_row *row, uint64_t *id,
                     pid_t *pid) {
	(void)context, (void)judged, (void)row, (void)id, (void)pid;
	return true;
}
// NOLINTEND(readability-non-const-parameter)

static void start(void) {
	binding = binding_new(NULL, 1);
	cr_assert_not_null(binding);
	binding->breakdown = CPCD__BREAKDOWN__BY_THREAD;
	binding->row_judge.judge = show_all;
}

static void finish(void) {
	binding_free(binding);
}

TestSuite(breakdown, .init = start, .fini = finish);

/* Thread 0 is idle, which has no row. */
static void run(pid_t pid, uint64_t tid, uint64_t run_ns, uint64_t count, bool is_on_pic) {
	struct tally slice = tally_of_counter(is_on_pic ? count : 0, run_ns, is_on_pic ? run_ns : 0);
	tally_add(&raw, &slice);
	struct gathered_row *row = tid ? row_table_get(&binding->fresh.gathered, tid) : NULL;
	if (row) {
		row->pid = pid;
		tally_add(row->tallies, &slice);
	}
}

/* Adds each row's count to that of its process, and requires that they add up to the total. */
static void sample(uint64_t *by_pid) {
	struct sample *fresh = &binding->fresh;
	fresh->totals[0] = meter_total(&meter, &raw, CPCD__CAUSE__NO_CAUSE);
	cr_assert_eq(binding_finish_breakdown(binding, &(struct refusal){0}), 0);
	uint64_t sum = 0;
	for (const struct row *row = fresh->rows; row < fresh->rows + fresh->n_rows; row++) {
		by_pid[row->pid] += tally_count(row->tallies);
		sum += tally_count(row->tallies);
	}
	cr_assert_eq(sum, fresh->totals[0].count - binding->sample.totals[0].count);
	binding->sample.totals[0] = fresh->totals[0];
	sample_drop_rows(fresh);
}

Test(breakdown, a_thread_that_was_never_on_a_pic_gets_the_rate_of_its_kin) {
	uint64_t by_pid[3] = {0};
	for (uint64_t i = 0; i < 100; i++) {
		run(1, 1000 + i, BURST_NS, 100, i % 2);
		run(2, 2000 + i, BURST_NS, 7000, i % 4 == 0);
	}
	sample(by_pid);
	cr_assert_eq(by_pid[1], 10000);
	cr_assert_eq(by_pid[2], 700000);
}

Test(breakdown, a_sleeper_keeps_its_own_rate_however_often_it_is_sampled) {
	uint64_t by_pid[3] = {0};
	for (uint64_t i = 0; i < 1000; i++) {
		run(1, 1, BURST_NS, 100, i % 2 == 0);
		run(2, 2, BURST_NS, 7000, i % 2 == 0);
		run(0, 0, 20 * BURST_NS, 0, i % 2);
		sample(by_pid);
	}
	/* Until each has run for a millisecond, the other's rate has a part in its own. */
	cr_assert_float_eq((double)by_pid[1], 100000, 10000);
	cr_assert_float_eq((double)by_pid[2], 7000000, 10000);
}

Test(breakdown, with_no_rate_at_all_a_row_is_waiting) {
	run(1, 1, BURST_NS, 100, false);
	binding->fresh.totals[0] = meter_total(&meter, &raw, CPCD__CAUSE__NO_CAUSE);
	cr_assert_eq(binding_finish_breakdown(binding, &(struct refusal){0}), 0);
	cr_assert_eq(tally_state(binding->fresh.rows[0].tallies), CPCD__STATE__WAITING);
}
