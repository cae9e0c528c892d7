/* The interval of one change. With --verbose, the simulation prints how often it missed. */
#include <criterion/criterion.h>

#include "client/cpcctl/compare/schedule.h"
#include "client/cpcctl/compare/student.h"
#include "tests/compare/noise.h"

static struct summary summary_of(struct source source, bool is_count, size_t n_runs, struct dice *dice) {
	struct summary summary = {.is_count = is_count};
	while (summary.n_runs < n_runs) {
		struct measurement measurement = draw(source, dice);
		summary_add(&summary, &measurement);
	}
	return summary;
}

static struct summary repeated(struct measurement measurement, size_t n_runs, bool is_count) {
	struct summary summary = {.is_count = is_count};
	while (summary.n_runs < n_runs)
		summary_add(&summary, &measurement);
	return summary;
}

Test(student, quantiles_are_those_of_the_tables) {
	const struct {
		size_t degrees;
		double risk, t;
	} cases[] = {{1, 0.05, 12.706}, {1, 0.001, 636.619}, {2, 0.01, 9.925},   {3, 0.001, 12.924}, {7, 0.01, 3.499},
	             {10, 0.05, 2.228}, {29, 0.001, 3.659},  {120, 0.01, 2.617}, {7, 0.05, 2.365},   {7, 0.01, 3.499}};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect_float_eq(student_quantile(cases[i].degrees, cases[i].risk), cases[i].t, 0.002, "case %zu", i);
}

static const struct {
	const char *name;
	struct source baseline, side;
} pairs[] = {
	{"normal", {NORMAL, 1e6, 1e5, 0}, {NORMAL, 1.02e6, 1e5, 0}},
	{"normal, one side steady", {NORMAL, 1e6, 0, 0}, {NORMAL, 2e6, 1e5, 0}},
	{"exponential", {EXPONENTIAL, 1e6, 1e5, 0}, {EXPONENTIAL, 1.1e6, 1.1e5, 0}},
	{"exponential, one side steady", {NORMAL, 1e6, 0, 0}, {EXPONENTIAL, 1e6, 1e5, 0}},
	{"exponential from 0", {EXPONENTIAL, 1e6, 1e6, 0}, {EXPONENTIAL, 3e6, 3e6, 0}},
	{"log-normal", {LOG_NORMAL, 1e6, 1e5, 0}, {LOG_NORMAL, 1.1e6, 1.1e5, 0}},
	{"log-normal, one side steady", {LOG_NORMAL, 1e6, 1e5, 0}, {NORMAL, 1e6, 0, 0}},
	{"log-normal, one side a tenth as noisy", {NORMAL, 1e6, 1e4, 0}, {LOG_NORMAL, 1e6, 1e5, 0}},
	{"log-normal, one side a quarter as noisy", {NORMAL, 1e6, 2.5e4, 0}, {LOG_NORMAL, 1e6, 1e5, 0}},
	{"log-normal, one side half as noisy", {LOG_NORMAL, 1e6, 1e5, 0}, {LOG_NORMAL, 1e6, 5e4, 0}},
	{"spikes, one side without", {NORMAL, 1e6, 4e4, 0}, {SPIKES, 1e6, 1e5, 0}},
	{"spikes", {SPIKES, 1e6, 1e5, 0}, {SPIKES, 1.02e6, 1e5, 0}},
	{"two levels", {TWO_LEVELS, 1e6, 1e5, 0}, {TWO_LEVELS, 1e6, 1e5, 0}},
	{"small counts", {POISSON, 0.3, 0, 0}, {POISSON, 0.6, 0, 0}},
	{"small counts, far apart", {POISSON, 0.05, 0, 0}, {POISSON, 4, 0, 0}},
	{"counts that seldom vary", {RARE_STEP, 70.05, 0, 0}, {RARE_STEP, 70.3, 0, 0}},
	{"biased estimates", {NORMAL, 1e6, 1e3, 0}, {NORMAL, 1e6, 1e3, 0.05}},
	{"biased estimates as the baseline", {EXPONENTIAL, 1e6, 1e4, 0.05}, {NORMAL, 1e6, 1e3, 0}},
	{"negative metrics", {NORMAL, -1000, 100, 0}, {NORMAL, -900, 100, 0}},
	{"a metric that changes sign", {NORMAL, 1000, 100, 0}, {NORMAL, -50, 100, 0}},
};

static void check_pair(size_t pair, size_t baseline_runs, size_t side_runs) {
	struct dice dice = dice_from((unsigned)(1000 * pair + baseline_runs));
	struct source before = pairs[pair].baseline, after = pairs[pair].side;
	bool is_count = before.mean > 0 && after.mean > 0;
	const double risks[] = {INTERVAL_RISK, GATE_RISK};
	double truth = (after.mean - before.mean) / fabs(before.mean), n_misses[2] = {0}, n_trials = trials(500);
	for (unsigned trial = 0; trial < n_trials; trial++) {
		struct summary baseline = summary_of(before, is_count, baseline_runs, &dice);
		struct summary side = summary_of(after, is_count, side_runs, &dice);
		for (size_t i = 0; i < ARRAY_SIZE(risks); i++) {
			struct change change = change_between(&baseline, &side, risks[i]);
			n_misses[i] += !(change.low <= truth && truth <= change.high);
		}
	}
	cr_log_info("%s, %zu and %zu runs: %.3f%% and %.3f%% missed", pairs[pair].name, baseline_runs, side_runs,
	            100 * n_misses[0] / n_trials, 100 * n_misses[1] / n_trials);
	for (size_t i = 0; i < ARRAY_SIZE(risks); i++)
		cr_expect_leq(n_misses[i], most_by_chance(risks[i], n_trials), "%s, %zu and %zu runs", pairs[pair].name,
		              baseline_runs, side_runs);
}

Test(interval, holds_the_truth_as_often_as_it_claims) {
	const size_t runs[][2] = {{8, 8}, {10, 10}, {10, 32}, {32, 32}, {8, 100}, {100, 8}, {100, 100}};
	for (size_t pair = 0; pair < ARRAY_SIZE(pairs); pair++)
		for (size_t i = 0; i < ARRAY_SIZE(runs); i++)
			check_pair(pair, runs[i][0], runs[i][1]);
}

/* An interval that always held the truth could simply be endless. */
Test(interval, is_no_wider_than_it_must_be_for_skew) {
	const struct {
		size_t n_runs;
		double textbook_t, most;
	} cases[] = {{10, 2.101, 2.5}, {100, 1.972, 1.4}, {1000, 1.961, 1.15}};
	struct dice dice = dice_from(1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct source source = {NORMAL, 1e6, 1e4, 0};
		double ratio = 0, textbook = 2 * cases[i].textbook_t * 0.01 * sqrt(2.0 / (double)cases[i].n_runs);
		for (int trial = 0; trial < 200; trial++) {
			struct summary a = summary_of(source, true, cases[i].n_runs, &dice),
						   b = summary_of(source, true, cases[i].n_runs, &dice);
			struct change change = change_between(&a, &b, INTERVAL_RISK);
			ratio += (change.high - change.low) / textbook / 200;
		}
		cr_log_info("%zu runs: %.2f times as wide as Student's", cases[i].n_runs, ratio);
		cr_expect(ratio > 1 && ratio < cases[i].most, "%zu runs: %g", cases[i].n_runs, ratio);
	}
}

static struct summary steady(double count, size_t n_runs) {
	return repeated(exactly(count), n_runs, true);
}

static struct summary estimated(double low, double count, double high) {
	return repeated((struct measurement){.state = CPCD_STATE_ESTIMATED, .low = low, .count = count, .high = high}, 8,
	                true);
}

static enum verdict verdict_of(struct summary baseline, struct summary side, double percent) {
	return change_verdict(&baseline, &side, GATE_RISK, percent / 100);
}

Test(verdict, large_steady_counts_tell_at_once) {
	cr_expect_eq(verdict_of(steady(1e9, 2), steady(1.005e9, 2), 0.2), VERDICT_OVER);
	cr_expect_eq(verdict_of(steady(1e9, 2), steady(1.001e9, 2), 0.2), VERDICT_WITHIN);
	cr_expect_eq(verdict_of(steady(1e9, 2), steady(0.5e9, 2), 0), VERDICT_WITHIN);
}

Test(verdict, small_counts_that_have_not_varied_yet_may_still) {
	cr_expect_eq(verdict_of(steady(70, 3), steady(71, 3), 1), VERDICT_UNDECIDED);
	cr_expect_eq(verdict_of(steady(70, 100), steady(71, 100), 1), VERDICT_OVER);
	cr_expect_eq(verdict_of(steady(70, 3), steady(70, 3), 1), VERDICT_UNDECIDED);
	cr_expect_eq(verdict_of(steady(70, 8), steady(70, 8), 0), VERDICT_WITHIN);
}

Test(verdict, a_baseline_of_zero) {
	struct summary zero = steady(0, 8), many = steady(500, 8);
	cr_expect_eq(verdict_of(zero, zero, 1), VERDICT_WITHIN);
	cr_expect_eq(verdict_of(zero, steady(1, 8), 1), VERDICT_UNDECIDED);
	cr_expect_eq(verdict_of(zero, many, 1), VERDICT_OVER);
	cr_expect_eq(verdict_of(many, zero, 1), VERDICT_WITHIN);
	cr_expect_eq(verdict_of(repeated(exactly(0), 8, false), repeated(exactly(0.1), 8, false), 1), VERDICT_OVER);
	struct change rise = change_between(&zero, &many, GATE_RISK), fall = change_between(&many, &zero, GATE_RISK);
	cr_expect(rise.estimate == INFINITY && rise.high == INFINITY && rise.low > 100 && isfinite(rise.low));
	cr_expect(fall.estimate == -1 && fall.low == -1 && fall.high < -0.99);
}

Test(verdict, a_negative_metric_rises_towards_zero) {
	struct summary before = repeated(exactly(-10), 8, false), after = repeated(exactly(-9), 8, false);
	cr_expect_float_eq(change_between(&before, &after, GATE_RISK).estimate, 0.1, 1e-12);
	cr_expect_eq(verdict_of(before, after, 5), VERDICT_OVER);
	cr_expect_eq(verdict_of(after, before, 5), VERDICT_WITHIN);
}

Test(verdict, bounds_are_taken_in) {
	struct summary exact = steady(1e6, 8), bounded = estimated(0.9e6, 1.05e6, 1.1e6);
	struct change change = change_between(&exact, &bounded, GATE_RISK);
	cr_expect_float_eq(change.estimate, 0.05, 1e-9);
	cr_expect(change.low < -0.1 && change.low > -0.1001 && change.high > 0.1 && change.high < 0.1001);
	cr_expect_eq(verdict_of(exact, bounded, 1), VERDICT_UNDECIDED);
	cr_expect_eq(change_obstacle(&exact, &bounded, 0.01), OBSTACLE_BOUNDS);
	cr_expect_eq(verdict_of(exact, bounded, 11), VERDICT_WITHIN);
	cr_expect_eq(verdict_of(bounded, bounded, 1), VERDICT_UNDECIDED);
}

Test(verdict, a_count_with_no_upper_bound_can_be_over_but_never_within) {
	cr_expect_eq(verdict_of(steady(1e6, 8), estimated(1e3, 2e3, INFINITY), 1000), VERDICT_UNDECIDED);
	cr_expect_eq(verdict_of(steady(1e6, 8), estimated(2e6, 4e6, INFINITY), 1), VERDICT_OVER);
	cr_expect_eq(verdict_of(estimated(1e3, 2e3, INFINITY), steady(1e6, 8), 1), VERDICT_UNDECIDED);
	cr_expect_eq(verdict_of(estimated(2e6, 4e6, INFINITY), steady(1e6, 8), 1), VERDICT_WITHIN);
}

Test(verdict, one_run_that_was_never_counted_spoils_a_pass) {
	struct summary side = steady(1e6, 20);
	summary_add(&side, &NO_MEASUREMENT);
	cr_expect_eq(side.state, CPCD_STATE_ESTIMATED);
	cr_expect_eq(summary_mean(&side), 1e6);
	cr_expect_eq(verdict_of(steady(1e6, 8), side, 50), VERDICT_UNDECIDED);
}

Test(verdict, one_run_says_nothing_of_noise) {
	struct summary once = steady(1e6, 1), often = steady(2e6, 100);
	cr_expect_eq(change_between(&once, &often, GATE_RISK).estimate, 1);
	cr_expect_eq(verdict_of(once, often, 1), VERDICT_UNDECIDED);
	cr_expect_eq(verdict_of(often, once, 1), VERDICT_UNDECIDED);
	cr_expect_eq(change_obstacle(&once, &often, 0.01), OBSTACLE_ONE_RUN);
}

Test(forecast, the_runs_that_it_names_mostly_tell) {
	const double rises[] = {0, 0.02};
	for (size_t i = 0; i < ARRAY_SIZE(rises); i++) {
		struct source before = {NORMAL, 1e6, 1e4, 0}, after = {NORMAL, 1e6 * (1 + rises[i]), 1e4, 0};
		struct dice dice = dice_from(2);
		double n_forecasts = 0, n_told = 0, n_told_by_a_quarter = 0;
		while (n_forecasts < trials(200)) {
			struct summary a = summary_of(before, true, 32, &dice), b = summary_of(after, true, 32, &dice);
			unsigned needed = change_runs_needed(&a, &b, GATE_RISK, 0.01);
			if (verdict_of(a, b, 1) != VERDICT_UNDECIDED || !needed || needed > 10000)
				continue;
			n_forecasts++;
			a = summary_of(before, true, needed, &dice);
			n_told += verdict_of(a, summary_of(after, true, needed, &dice), 1) != VERDICT_UNDECIDED;
			a = summary_of(before, true, needed / 4, &dice);
			n_told_by_a_quarter += verdict_of(a, summary_of(after, true, needed / 4, &dice), 1) != VERDICT_UNDECIDED;
		}
		cr_log_info("a rise of %g%%: %.0f%% told, and %.0f%% with a quarter of the runs", 100 * rises[i],
		            100 * n_told / n_forecasts, 100 * n_told_by_a_quarter / n_forecasts);
		cr_expect_gt(n_told / n_forecasts, 0.6);
		cr_expect_lt(n_told_by_a_quarter / n_forecasts, 0.25);
	}
}
