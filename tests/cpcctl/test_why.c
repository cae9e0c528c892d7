#include <criterion/criterion.h>
#include <string.h>

#include "client/cpcctl/why/pipeline.h"
#include "client/cpcctl/why/verdict.h"
#include "tests/cpcctl/capture.h"

static struct metric_value metrics[32];
static struct line line = {.metrics = metrics};
static struct results results = {.lines = &line, .n_lines = 1};
static struct tree pipeline = {.name = "pipeline"};

static void add(const char *name, const char *pmu, double value, uint64_t enabled_ms, uint64_t running_ms) {
	metrics[results.n_metrics++] = (struct metric_value){
		.name = name,
		.unit = "%",
		.pmu = pmu,
		.state = running_ms == enabled_ms ? CPCD_STATE_EXACT : CPCD_STATE_ESTIMATED,
		.value = value,
		.enabled_ns = enabled_ms * NS_PER_MS,
		.running_ns = running_ms * NS_PER_MS,
	};
}

static void add_level_1(const char *pmu, double retiring, uint64_t enabled_ms, uint64_t running_ms) {
	add("retiring", pmu, retiring, enabled_ms, running_ms);
	add("bad-speculation", pmu, 5, enabled_ms, running_ms);
	add("frontend-bound", pmu, 15, enabled_ms, running_ms);
	add("backend-bound", pmu, 80 - retiring, enabled_ms, running_ms);
}

static bool verdict_has(const char *words) {
	struct notes notes = {0};
	struct target target = {.kind = TARGET_COMMAND};
	struct tree time = {.branches = {.nodes = {{"user", 1, 1, 1, CPCD_STATE_EXACT}}, .n_nodes = 1}};
	pipeline_fill(&results, &pipeline, &notes);
	struct verdict verdict =
		verdict_on(&(struct time_watch){.target = &target}, (char *[]){"make", NULL}, &time, &pipeline);
	bool has = strstr(verdict.sentence, words);
	free(verdict.sentence);
	free(verdict.next);
	notes_clear(&notes);
	return has;
}

Test(why, level_2_and_the_figures_are_those_of_the_largest_branch) {
	add_level_1("", 20, 100, 100);
	add("memory-bound", "", 45, 100, 100);
	add("core-bound", "", 15, 100, 100);
	add("fetch-latency", "", 10, 100, 100);
	add("llc-mpki", "", 7, 100, 100);
	add("branch-mpki", "", 3, 100, 100);
	cr_expect(verdict_has("waiting for data from the caches or memory"));
	const char *json = CAPTURE(tree_print_json(file, &pipeline, NULL, NULL));
	cr_expect(strstr(json, "{\"node\":\"memory-bound\",\"parent\":\"backend-bound\",\"share\":0.75,"));
	cr_expect(strstr(json, "llc-mpki") && !strstr(json, "branch-mpki") && !strstr(json, "fetch-latency"));
	cr_expect(strstr(CAPTURE(tree_print(file, &pipeline)), "     memory-bound          45.0% |"));
}

Test(why, a_few_turns_on_the_counters_carry_no_verdict) {
	add_level_1("", 20, 20, 4);
	cr_expect(verdict_has("cannot tell whether backend-bound or retiring"));
	cr_expect(strstr(CAPTURE(tree_print(file, &pipeline)), "~60.0%"));
}

Test(why, many_turns_do) {
	add_level_1("", 20, 2000, 400);
	cr_expect(verdict_has("waiting for data or for its execution units"));
}

Test(why, counts_that_may_be_missing_carry_none) {
	add_level_1("", 20, 2000, 1999);
	metrics[3].cause = "lost-records";
	cr_expect(verdict_has("cannot tell"));
}

Test(why, a_hybrid_is_judged_by_the_core_type_that_had_the_most_time) {
	add_level_1("cpu_atom", 20, 10, 10);
	add_level_1("cpu_core", 70, 90, 90);
	cr_expect(verdict_has("useful work"));
	cr_expect(strstr(pipeline.title, "cpu_core"));
}

Test(why, without_level_1_there_are_only_figures) {
	add("llc-mpki", "", 7, 100, 100);
	add("branch-mpki", "", 3, 100, 100);
	cr_expect(verdict_has("without top-down shares"));
	cr_expect(pipeline.n_figures == 2 && !pipeline.branches.n_nodes);
}
