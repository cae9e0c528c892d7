#include <criterion/criterion.h>
#include <math.h>

#include "daemon/engine/timer/estimator.h"
#include "tests/engine/simulated_cpu.h"

struct scenario {
	unsigned first_task;
	unsigned last_task;
	unsigned mean_slice_us;
	bool swaps_rates; /* every quarter of a second */
};

/* Task 1 counts 50 times as fast as the rest, so that splitting by run time would be far out. */
static double error_in_percent_of_cpu(unsigned seed, struct scenario scenario) {
	struct simulated_cpu *cpu = simulated_cpu_new(seed, 2, 48);
	cpu->first_task = scenario.first_task;
	cpu->last_task = scenario.last_task;
	cpu->mean_slice_us = scenario.mean_slice_us;
	cpu->longest_read_us = 20;
	struct simulated_binding *task = simulate_bind(cpu, 0, 1, 0x1), *whole = simulate_bind(cpu, 0, 0, 0x1);
	for (unsigned tick = 0; tick < 2000; tick++) {
		unsigned fast_task = scenario.swaps_rates ? 1 + tick / 250 % 2 : 1;
		for (unsigned i = 1; i <= scenario.last_task; i++)
			cpu->rates[0][i] = (i == fast_task ? 50 : 1) * roll(&cpu->dice, 54, 66);
		simulate_time(cpu, roll(&cpu->dice, 500, 1500));
		simulate_read(cpu);
	}
	uint64_t truth = true_count(cpu, task, 0);
	cr_expect(task->totals[0].low <= truth && truth <= task->totals[0].high);
	double error = fabs((double)task->totals[0].count - (double)truth) / (double)true_count(cpu, whole, 0);
	simulate_release(cpu, task);
	simulate_release(cpu, whole);
	simulated_cpu_free(cpu);
	return 100 * error;
}

static void expect_error_under(double percent, struct scenario scenario) {
	for (unsigned seed = 0; seed < 5; seed++) {
		double error = error_in_percent_of_cpu(seed, scenario);
		cr_expect_lt(error, percent, "seed %u: the error is %.2f%% of the CPU's total", seed, error);
	}
}

Test(estimator, two_cpu_bound_tasks) {
	expect_error_under(1, (struct scenario){.first_task = 1, .last_task = 2, .mean_slice_us = 3000});
}

Test(estimator, two_tasks_that_sleep_every_150_us) {
	expect_error_under(5, (struct scenario){.last_task = 2, .mean_slice_us = 150});
}

Test(estimator, tasks_whose_rates_change) {
	expect_error_under(5, (struct scenario){.last_task = 2, .mean_slice_us = 150, .swaps_rates = true});
}

Test(estimator, more_tasks_than_it_tracks) {
	expect_error_under(5, (struct scenario){.last_task = SIMULATED_TASKS - 1, .mean_slice_us = 500});
}

Test(estimator, a_glimpse_of_a_task_that_counted_nothing_is_not_held_against_it) {
	static struct estimator estimator;
	struct task_share shares[] = {{.tid = 1, .run_ms = 0.001}, {.tid = 2, .run_ms = 3}};
	estimator_split(&estimator, shares, 1, 0);
	shares[0].run_ms = 3;
	estimator_split(&estimator, shares, 2, 1000);
	cr_expect_gt(shares[0].count, 250);
}

Test(estimator, a_neighbour_is_known_from_an_earlier_binding) {
	struct simulated_cpu *cpu = simulated_cpu_new(1, 2, 48);
	cpu->rates[0][2] = 100;
	cpu->mean_slice_us = 100;
	for (pid_t tid = 1; tid <= 2; tid++) {
		struct simulated_binding *binding = simulate_bind(cpu, 0, tid, 0x1);
		cpu->last_task = (unsigned)tid;
		simulate_time(cpu, 3000);
		simulate_read(cpu);
		double truth = (double)true_count(cpu, binding, 0);
		cr_expect_float_eq((double)binding->totals[0].count, truth, truth / 100 + 1);
		simulate_release(cpu, binding);
	}
	simulated_cpu_free(cpu);
}

Test(estimator, shares_add_up_whatever_the_input) {
	static struct estimator estimator;
	struct dice dice = dice_from(1);
	for (int interval = 0; interval < 20000; interval++) {
		struct task_share shares[2 * ESTIMATOR_TASKS];
		size_t n_shares = roll(&dice, 1, one_in(&dice, 10) ? ARRAY_SIZE(shares) : 3);
		pid_t first_tid = (pid_t)roll(&dice, 0, one_in(&dice, 10) ? 2 * ESTIMATOR_MEMORY : 4) - 1;
		for (size_t i = 0; i < n_shares; i++)
			shares[i] =
				(struct task_share){.tid = first_tid + (pid_t)i, .run_ms = ldexp(1e-6, (int)roll(&dice, 0, 30))};
		double delta = one_in(&dice, 4) ? 0 : ldexp(1, (int)roll(&dice, 0, 47)), sum = 0;
		estimator_split(&estimator, shares, n_shares, delta);
		for (size_t i = 0; i < n_shares; i++)
			sum += shares[i].count >= 0 && isfinite(shares[i].variance) ? shares[i].count : NAN;
		if (!(fabs(sum - delta) <= delta * 1e-9))
			cr_assert_fail("interval %d: the shares of %g add up to %g", interval, delta, sum);
	}
	cr_expect_eq(estimator.n_tasks, ESTIMATOR_TASKS);
}
