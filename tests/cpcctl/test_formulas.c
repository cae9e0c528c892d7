#include <criterion/criterion.h>
#include <ftw.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "client/metrics/formulas.h"
#include "proto/spec.h"
#include "proto/util/must.h"

static Cpcd__Metric **definitions;
static size_t n_definitions;
static struct refusal refusal;

static void define(const char *name, const char *expression, const char *pmu) {
	Cpcd__Metric *metric = *APPEND(definitions, n_definitions) = must(malloc(sizeof(*metric)));
	cpcd__metric__init(metric);
	metric->name = must(strdup(name));
	metric->expression = must(strdup(expression));
	metric->pmu = must(strdup(pmu));
}

static void forget_definitions(void) {
	while (n_definitions)
		cpcd__metric__free_unpacked(definitions[--n_definitions], NULL);
	free(definitions);
	definitions = NULL;
}

TestSuite(formulas, .fini = forget_definitions);

static double always_two(void *context, enum leaf_kind kind, const char *name) {
	(void)context, (void)kind, (void)name;
	return 2;
}

static int evaluate(size_t index, leaf_lookup *lookup, double *value) {
	struct formulas *formulas = formulas_new((const Cpcd__Metric *const *)definitions, n_definitions);
	int r = formulas_evaluate(formulas, index, lookup, NULL, value, &refusal);
	formulas_free(formulas);
	return r;
}

Test(formulas, refer_to_metrics_of_their_own_core_type) {
	define("width", "6", "cpu_core");
	define("width", "5", "cpu_atom");
	define("slots", "WIDTH * cycles", "cpu_atom");
	double value;
	cr_assert_eq(evaluate(2, always_two, &value), 0);
	cr_expect_eq(value, 10);
}

Test(formulas, refuse_a_cycle_and_name_a_broken_reference) {
	define("a", "1 + b", "");
	define("b", "2 * a", "");
	define("c", "d", "");
	define("d", "1 +", "");
	double value;
	cr_expect_lt(evaluate(0, always_two, &value), 0);
	cr_expect(strstr(refusal.text, "a is defined in terms of itself"));
	cr_expect_lt(evaluate(2, always_two, &value), 0);
	cr_expect(strstr(refusal.text, "of d is broken"));
}

/* Evaluated as a tree, the shorter chain would take 4^30 steps. */
Test(formulas, evaluate_each_reference_once_and_not_too_deep) {
	define("m0", "1", "");
	for (int i = 1; i < 100; i++) {
		char name[16], expression[64];
		snprintf(name, sizeof(name), "m%d", i);
		snprintf(expression, sizeof(expression), "m%1$d + m%1$d + m%1$d + m%1$d", i - 1);
		define(name, expression, "");
	}
	double value;
	cr_assert_eq(evaluate(30, always_two, &value), 0);
	cr_expect_eq(value, 0x1p60);
	cr_expect_lt(evaluate(99, always_two, &value), 0);
	cr_expect(strstr(refusal.text, "deep"));
}

Test(formulas, split_a_scale_from_its_unit) {
	const char *unit;
	cr_expect_eq(scale_of("100%", &unit), 100);
	cr_expect_str_eq(unit, "%");
	cr_expect_eq(scale_of("1e3per_1k_instr", &unit), 1000);
	cr_expect_str_eq(unit, "per_1k_instr");
	cr_expect_eq(scale_of("nanoseconds", &unit), 1);
	cr_expect_str_eq(unit, "nanoseconds");
}

/* With nothing known, every branch is visited. A '?' stands for an index that only POWER's hypervisor gives. */
static double require_spec(void *context, enum leaf_kind kind, const char *name) {
	(void)context;
	Cpcd__Set *set = NULL;
	struct refusal why;
	if ((kind == LEAF_NAME || kind == LEAF_LATENCY) && !strchr(name, '?') && spec_parse(name, &set, &why) < 0)
		cr_expect_fail("%s", why.text);
	set_free(set);
	return NAN;
}

static size_t n_evaluated;

static int check_file(const char *path, const struct stat *status, int type, struct FTW *position) {
	(void)status, (void)position;
	json_t *entries = type == FTW_F && strstr(path, ".json") ? json_load_file(path, 0, NULL) : NULL, *entry;
	size_t index;
	json_array_foreach (entries, index, entry) {
		const char *name = "", *expression, *unit = "";
		if (json_unpack(entry, "{s?s s:s s?s}", "MetricName", &name, "MetricExpr", &expression, "Unit", &unit) == 0)
			define(name, expression, unit);
	}
	for (size_t i = 0; i < n_definitions; i++, n_evaluated++) {
		double value;
		if (evaluate(i, require_spec, &value) < 0)
			cr_expect_fail("%s: %s", path, refusal.text);
	}
	forget_definitions();
	json_decref(entries);
	return 0;
}

Test(formulas, of_every_table_evaluate_and_name_only_specs) {
	const char *data = getenv("CPCD_TEST_DATA");
	if (!data)
		cr_skip_test("CPCD_TEST_DATA is not set");
	cr_assert_eq(nftw(data, check_file, 16, 0), 0);
	cr_expect_gt(n_evaluated, 1000);
}
