/* Whole comparisons of made-up commands, which run until they can tell. With --verbose, it prints the verdicts. */
#include <criterion/criterion.h>
#include <string.h>

#include "client/cpcctl/compare/comparison.h"
#include "proto/util/must.h"
#include "tests/compare/noise.h"

#define MOST_SIDES 4

struct scenario {
	const char *name;
	struct source baseline, side;
	size_t n_sides, n_events;
	size_t n_saved_runs; /* of the baseline; 0 if it is a command */
};

struct outcomes {
	double n_trials, n_verdicts[VERDICT_OVER + 1], n_runs;
};

static struct saved_run *new_runs(size_t n_events) {
	static const char *const names[] = {"a", "b", "c", "d", "e"};
	struct saved_run *runs = must(calloc(1, sizeof(*runs)));
	runs->kernel = runs->backend = runs->request.events = "";
	for (size_t i = 0; i < n_events; i++)
		*APPEND(runs->quantities, runs->n_quantities) = (struct quantity){
			.name = names[i], .label = names[i], .canonical = names[i], .pmu = "", .scale = 1, .mode = CPCD_MODE_ALL};
	return runs;
}

static void run_until(struct saved_run *runs, size_t n_runs, struct source source, struct dice *dice) {
	while (runs->n_runs < n_runs) {
		APPEND(runs->runs, runs->n_runs)->exit_status = 0;
		struct saved_part *part = saved_run_add_part(runs, NULL);
		for (size_t i = 0; i < runs->n_quantities; i++)
			part->measurements[i] = draw(source, dice);
	}
}

static void run_sides(const struct scenario *scenario, struct side *sides, size_t n_runs, struct dice *dice) {
	run_until(sides[0].runs, scenario->n_saved_runs ? scenario->n_saved_runs : n_runs, scenario->baseline, dice);
	for (size_t i = 1; i < scenario->n_sides; i++)
		run_until(sides[i].runs, n_runs, scenario->side, dice);
}

/* With a limit of 1% on every event. */
static void compare_once(const struct scenario *scenario, struct dice *dice, struct outcomes *outcomes) {
	struct compare_options options = {
		.events = "all", .limits = &(struct limit){.share = 0.01}, .n_limits = 1, .n_sides = scenario->n_sides};
	struct side sides[MOST_SIDES] = {0};
	for (size_t i = 0; i < MOST_SIDES; i++)
		sides[i] = (struct side){"command", new_runs(scenario->n_events)};
	struct selection selection;
	struct comparison comparison = {0};
	struct notes notes = {0};
	run_sides(scenario, sides, 1, dice);
	int r = selection_make(&selection, &options, sides, &notes);
	for (unsigned look = 0; r == 0 && (look = schedule_next_look((struct schedule){0}, look));) {
		run_sides(scenario, sides, look, dice);
		comparison_clear(&comparison);
		r = comparison_make(&comparison, &selection, (struct schedule){0});
		if (comparison_is_final(&comparison))
			break;
	}
	if (r < 0 || comparison.n_limited != scenario->n_events * (scenario->n_sides - 1))
		cr_assert_fail("%s: not every event has been compared", scenario->name);
	outcomes->n_verdicts[comparison.verdict]++;
	outcomes->n_runs += (double)sides[1].runs->n_runs;
	comparison_clear(&comparison);
	selection_clear(&selection);
	notes_clear(&notes);
	for (size_t i = 0; i < MOST_SIDES; i++)
		saved_run_free(sides[i].runs);
}

static struct outcomes simulate(const struct scenario *scenario, unsigned n_trials) {
	struct dice dice = dice_from((unsigned)strlen(scenario->name));
	struct outcomes outcomes = {.n_trials = n_trials};
	for (unsigned trial = 0; trial < n_trials; trial++)
		compare_once(scenario, &dice, &outcomes);
	cr_log_info("%s: of %u, %.0f within, %.0f undecided and %.0f over, after %.1f runs in the mean", scenario->name,
	            n_trials, outcomes.n_verdicts[VERDICT_WITHIN], outcomes.n_verdicts[VERDICT_UNDECIDED],
	            outcomes.n_verdicts[VERDICT_OVER], outcomes.n_runs / n_trials);
	return outcomes;
}

/* That is the worst case for both errors: a hair less would be within, and a hair more over. */
Test(gate, seldom_errs_on_a_change_right_at_the_limit) {
	const struct scenario scenarios[] = {
		{"normal", {NORMAL, 1e6, 1e5, 0}, {NORMAL, 1.01e6, 1e5, 0}, 2, 1, 0},
		{"five events on four sides", {NORMAL, 1e6, 0, 0}, {NORMAL, 1.01e6, 1e5, 0}, 4, 5, 0},
		{"log-normal", {LOG_NORMAL, 1e6, 1e5, 0}, {LOG_NORMAL, 1.01e6, 1e5, 0}, 2, 1, 0},
		{"a log-normal baseline", {LOG_NORMAL, 1e6, 1e5, 0}, {NORMAL, 1.01e6, 1e4, 0}, 2, 1, 0},
		{"a log-normal side", {NORMAL, 1e6, 1e4, 0}, {LOG_NORMAL, 1.01e6, 1e5, 0}, 2, 1, 0},
		{"spikes", {SPIKES, 1e6, 1e5, 0}, {SPIKES, 1.01e6, 1e5, 0}, 2, 1, 0},
		{"two levels", {TWO_LEVELS, 1e6, 1e5, 0}, {TWO_LEVELS, 1.01e6, 1e5, 0}, 2, 1, 0},
		{"two levels, saved", {TWO_LEVELS, 1e6, 1e5, 0}, {TWO_LEVELS, 1.01e6, 1e5, 0}, 2, 1, 10},
		{"exponential, saved", {EXPONENTIAL, 1e6, 1e5, 0}, {EXPONENTIAL, 1.01e6, 1e5, 0}, 2, 1, 10},
		{"small counts", {POISSON, 3, 0, 0}, {POISSON, 3.03, 0, 0}, 2, 1, 0},
		{"counts that seldom vary", {RARE_STEP, 100.1, 0, 0}, {RARE_STEP, 101.101, 0, 0}, 2, 1, 0},
		{"biased estimates", {NORMAL, 1e6, 1e3, 0}, {NORMAL, 1.01e6, 1e3, 0.05}, 2, 1, 0},
	};
	for (const struct scenario *scenario = scenarios; scenario < scenarios + ARRAY_SIZE(scenarios); scenario++) {
		struct outcomes outcomes = simulate(scenario, trials(500));
		double most = most_by_chance(GATE_RISK / 2, outcomes.n_trials);
		cr_expect_leq(outcomes.n_verdicts[VERDICT_OVER], most, "%s", scenario->name);
		cr_expect_leq(outcomes.n_verdicts[VERDICT_WITHIN], most, "%s", scenario->name);
	}
}

Test(gate, tells_early_where_the_noise_is_small) {
	const struct source quiet = {EXPONENTIAL, 1e6, 300, 0};
	struct outcomes over = simulate(&(struct scenario){"2% more", quiet, {EXPONENTIAL, 1.02e6, 300, 0}, 2, 1, 0}, 200);
	struct outcomes within = simulate(&(struct scenario){"no more", quiet, quiet, 3, 2, 0}, 200);
	cr_expect(over.n_verdicts[VERDICT_OVER] == 200 && over.n_runs < 200 * 9);
	cr_expect(within.n_verdicts[VERDICT_WITHIN] == 200 && within.n_runs < 200 * 9);
}

Test(gate, goes_on_where_more_runs_help) {
	struct outcomes outcomes = simulate(
		&(struct scenario){"3% more, with 1% of noise", {NORMAL, 1e6, 1e4, 0}, {NORMAL, 1.03e6, 1e4, 0}, 2, 1, 0}, 200);
	cr_expect(outcomes.n_verdicts[VERDICT_OVER] == 200 && outcomes.n_runs > 200 * 16 && outcomes.n_runs < 200 * 70);
}

Test(gate, gives_up_at_once_where_they_do_not) {
	const struct source exact = {NORMAL, 1e6, 1e2, 0}, loose = {NORMAL, 1e6, 1e2, 0.05};
	const struct scenario scenarios[] = {{"wide bounds", exact, loose, 2, 1, 0},
	                                     {"one saved run", exact, exact, 2, 1, 1}};
	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		struct outcomes outcomes = simulate(&scenarios[i], 20);
		cr_expect(outcomes.n_verdicts[VERDICT_UNDECIDED] == 20 && outcomes.n_runs == 20 * SUFFICIENT_RUNS);
	}
}

Test(gate, the_looks_and_the_limits_share_the_risk) {
	double spent = 0;
	unsigned last = 0;
	for (unsigned look = 0; (look = schedule_next_look((struct schedule){0}, look)); last = look)
		spent += 6 * schedule_risk((struct schedule){0}, 6);
	cr_expect_float_eq(spent, GATE_RISK, 1e-12);
	cr_expect_eq(last, RUN_CAP);
}
