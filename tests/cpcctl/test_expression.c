#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "client/cpcctl/stat/metric_constants.h"
#include "client/metrics/expression.h"
#include "proto/util/must.h"

static char visited[512];

/* Facts are 1, names are not known, and those that start with "any" are withheld. */
static double record_leaf(void *context, enum leaf_kind kind, const char *name) {
	(void)context;
	if (kind == LEAF_IS_WITHHELD)
		return strncmp(name, "any", 3) == 0;
	size_t length = strlen(visited);
	snprintf(visited + length, sizeof(visited) - length, "%s%s%s", length ? " " : "",
	         kind == LEAF_LATENCY ? "latency-of-" : "", name);
	return kind == LEAF_NAME ? NAN : 1;
}

static double value_of(const char *text) {
	struct expression *expression;
	struct refusal refusal;
	cr_assert_eq(expression_parse(text, &expression, &refusal), 0, "%s: %s", text, refusal.text);
	visited[0] = '\0';
	double value = expression_evaluate(expression, record_leaf, NULL);
	expression_free(expression);
	return value;
}

static void expect_refusal(const char *text, const char *words) {
	struct expression *expression;
	struct refusal refusal;
	cr_assert_lt(expression_parse(text, &expression, &refusal), 0, "%.60s", text);
	cr_expect(strstr(refusal.text, words), "%.60s: %s", text, refusal.text);
}

Test(expression, follows_the_precedence_of_perf) {
	static const struct {
		const char *text;
		double value;
	} cases[] = {
		{"1 + 2 * 3", 7},
		{"(1 + 2) * 3", 9},
		{"8 - 3 - 2", 3},
		{"8 / 4 / 2", 1},
		{"7.9 % 4", 3},
		{"-2 * - - 3", -6},
		{"1 - -1", 2},
		{"1 + 1 > 1", 1},
		{"2 & 4", 1},
		{"2 ^ 4", 0},
		{"1 | 1 ^ 1", 1},
		{"1 ^ 1 & 0", 1},
		{"0 & 0 < 1", 0},
		{"1e3 + .5 + 2.", 1002.5},
		{"25e-2", 0.25},
		{"min(3, 2) * max(3, 4)", 8},
		{"d_ratio(1, 0)", 0},
		{"d_ratio(1, 4)", 0.25},
		{"1 + 1 if 0 else 5", 5},
		{"1 if 1 else 2 if 0 else 3", 1},
		{"1 if 0 | 1 else 2", 1},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect_eq(value_of(cases[i].text), cases[i].value, "%s", cases[i].text);
}

Test(expression, gives_no_number_where_there_is_none) {
	static const char *const cases[] = {
		"1 / 0",     "1 % 0.5", "1e30 % 2",      "1e308 * 10", "1 / (1e308 * 10)", "1e999", "NaN", "min(1 / 0, 1)",
		"max(1, a)", "a > 1",   "d_ratio(a, 0)", "0 & a",      "1 if a else 1",
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect(isnan(value_of(cases[i])), "%s", cases[i]);
}

Test(expression, turns_names_into_specs) {
	value_of("cpu@UOPS.MS\\,cmask\\=1\\,edge@k + branch\\-misses-A.B:u * 4k_walks + iffy + minor + 1e3x");
	cr_expect_str_eq(visited, "cpu/UOPS.MS,cmask=1,edge/k branch-misses A.B:u 4k_walks iffy minor 1e3x");
	cr_expect_eq(value_of("#SMT_on + has_event(el\\-start) + source_count(X) + strcmp_cpuid_str(0x410fd493)"), 4);
	cr_expect_str_eq(visited, "SMT_on el-start X 0x410fd493");
}

Test(expression, takes_the_forms_of_later_tables) {
	value_of("A.B:R * cpu_core@A.B@R + A.R + R");
	cr_expect_str_eq(visited, "latency-of-A.B latency-of-cpu_core/A.B/ A.R R");
	value_of("msr@tsc\\,cpu=cpu_core@ / msr@tsc\\,cpu\\=cpu_atom@");
	cr_expect_str_eq(visited, "msr/tsc,cpu=cpu_core/ msr/tsc,cpu=cpu_atom/");
}

Test(expression, goes_round_a_withheld_event_and_no_further) {
	static const char *const cases[][2] = {
		{"(any_a / 2 if #SMT_on else a) + (b / 2 if #SMT_on else c)", "SMT_on a SMT_on b"},
		{"b / (any_a if #SMT_on else a) if #SMT_on else c", "SMT_on b SMT_on a"},
		{"1 - a / any_a if #SMT_on else 0", "SMT_on a any_a"},
		{"any_a if #core_wide else a", "core_wide any_a"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		value_of(cases[i][0]);
		cr_expect_str_eq(visited, cases[i][1], "%s visits %s", cases[i][0], visited);
	}
}

Test(expression, visits_only_the_branches_that_can_be_taken) {
	value_of("a if #smt_on else b");
	cr_expect_str_eq(visited, "smt_on a");
	value_of("a if c > 0 else b");
	cr_expect_str_eq(visited, "c a b");
}

Test(expression, says_what_is_wrong) {
	expect_refusal("", "at the end");
	expect_refusal("(1", "')'");
	expect_refusal("1 2", "an operator at '2'");
	expect_refusal("a if b", "'else'");
	expect_refusal("if", "a name");
	expect_refusal("min(1)", "','");
	expect_refusal("has_event()", "a name");
	expect_refusal("a\\", "an operator");
	expect_refusal("#", "a fact");
}

Test(expression, bounds_its_depth) {
	static const char *const pieces[][2] = {
		{"(", "nests"}, {"1 if 1 else ", "nests"}, {"min(1,", "nests"}, {"1+", "chains"}};
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		size_t length = strlen(pieces[i][0]), times = 100000;
		char *text = NEW_ARRAY(char, length *times);
		while (times--)
			memcpy(text + times * length, pieces[i][0], length);
		expect_refusal(text, pieces[i][1]);
		free(text);
	}
}

Test(metric_constants, a_later_revision_is_the_same_processor) {
	cr_expect(is_processor("0x00000000410fd493", "0x410fd493"));
	cr_expect(is_processor("0x00000000411fd490", "0x410fd493"));
	cr_expect_not(is_processor("0x00000000410fd492", "0x410fd493"));
	cr_expect_not(is_processor("0x00000000410fd4f3", "0x410fd493"));
	cr_expect(is_processor("GenuineIntel-6-55-4", "GenuineIntel-6-55"));
	cr_expect_not(is_processor("GenuineIntel-6-55-4", "GenuineIntel-6-5"));
}
