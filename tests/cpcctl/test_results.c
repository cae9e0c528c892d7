#include <criterion/criterion.h>
#include <string.h>

#include "client/cpcctl/output/results.h"
#include "tests/cpcctl/capture.h"

static const struct column columns[] = {
	{.typed = "cycles", .event = "cycles", .unit = "", .scale = 1, .mode = CPCD_MODE_USER},
	{.typed = "instructions", .event = "instructions", .unit = "", .scale = 1, .mode = CPCD_MODE_USER},
	{.typed = "branches", .event = "branches", .unit = "", .scale = 1, .mode = CPCD_MODE_USER},
	{.typed = "power/energy-pkg/",
     .event = "power/energy-pkg/",
     .unit = "Joules",
     .scale = 0.25,
     .mode = CPCD_MODE_ALL},
};

static const struct measurement multiplexed = {2000, 1000, INFINITY, 20, 10, NAN, CPCD_STATE_ESTIMATED, NULL, NAN};
static const struct measurement apportioned = {3000, 2500, 3500, 20, 20, NAN, CPCD_STATE_ESTIMATED, NULL, NAN};
static const struct measurement waiting = {0, 0, INFINITY, 20, 0, NAN, CPCD_STATE_WAITING, NULL, NAN};
static const struct measurement exact = {40, 40, 40, 20, 20, NAN, CPCD_STATE_EXACT, NULL, 0};

static const char *printed(enum format format) {
	struct results results = {.columns = columns, .n_columns = ARRAY_SIZE(columns), .elapsed_ns = 2e9};
	const struct measurement measurements[] = {multiplexed, apportioned, waiting, exact};
	memcpy(results_add_line(&results, &(struct subject){0})->measurements, measurements, sizeof(measurements));
	struct printer printer = {.format = format, .separator = ";"};
	const char *text = CAPTURE(printer.file = file; results_print(&results, &printer));
	results_clear(&results);
	return text;
}

Test(results, the_table_marks_every_estimate_and_all_that_comes_from_one) {
	cr_expect_str_eq(
		printed(FORMAT_TABLE),
		"             ~2,000        cycles:u           #   ~1.000 K/sec elapsed   (estimated: 50.0% coverage)\n"
		"             ~3,000        instructions:u     #   ~1.500 insn per cycle  (estimated: 2,500 to 3,500)\n"
		"          <waiting>        branches:u                                    (never on a counter)\n"
		"              10.00 Joules power/energy-pkg/  #    5.000 Watts\n");
}

Test(results, json_has_null_for_no_count_and_no_bound) {
	const char *text = printed(FORMAT_JSON);
	cr_expect(strstr(text,
	                 "{\"event\":\"cycles\",\"mode\":\"user\",\"state\":\"estimated\",\"count\":2000,\"low\":1000,"
	                 "\"high\":null,\"enabled_ns\":20,\"running_ns\":10,\"error\":null,\"elapsed_ns\":2000000000}\n"));
	cr_expect(strstr(text, "\"state\":\"waiting\",\"count\":null,\"low\":0,\"high\":null,"));
	cr_expect(strstr(text, "\"value\":10,\"unit\":\"Joules\","));
}

Test(results, csv_and_separated_values_never_show_waiting_as_zero) {
	cr_expect(strstr(printed(FORMAT_CSV), ",branches,,,user,waiting,,0,,20,0,"));
	cr_expect_str_eq(printed(FORMAT_SEPARATED), "2000;;cycles:u;10;50.00;1.000;K/sec elapsed\n"
	                                            "3000;;instructions:u;20;100.00;1.500;insn per cycle\n"
	                                            "<not counted>;;branches:u;0;0.00;;\n"
	                                            "10.00;Joules;power/energy-pkg/;20;100.00;5.000;Watts\n");
}

Test(series, gives_the_mean_and_the_standard_deviation) {
	struct series series = {0};
	for (int i = 0; i < 3; i++) {
		long double count = 1e15L + 30 * i;
		series_add(&series, &(struct measurement){.count = count, .low = count, .high = count});
	}
	struct measurement mean = series_mean(&series);
	cr_expect(mean.state == CPCD_STATE_EXACT && mean.count == 1e15L + 30 && mean.low == mean.count);
	cr_expect_float_eq(mean.stddev, 30, 1e-6);
}

Test(series, a_waiting_run_does_not_pull_the_mean_down) {
	struct series series = {0};
	series_add(&series, &waiting);
	cr_expect_eq(series_mean(&series).state, CPCD_STATE_WAITING);
	series_add(&series, &exact);
	struct measurement mean = series_mean(&series);
	cr_expect(mean.state == CPCD_STATE_ESTIMATED && mean.count == 40 && mean.low == 20 && isinf(mean.high));
	cr_expect(isnan(mean.stddev) && isnan(mean.error));
}

Test(series, a_loss_in_one_run_stays_in_the_mean) {
	struct series series = {0};
	series_add(&series, &(struct measurement){40, 40, INFINITY, 21, 20, NAN, CPCD_STATE_ESTIMATED, "table-full", NAN});
	series_add(&series, &exact);
	struct measurement mean = series_mean(&series);
	cr_expect_str_eq(mean.cause, "table-full");
	cr_expect(measurement_coverage(&mean) < 1 && isnan(mean.error));
}
