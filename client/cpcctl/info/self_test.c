#include "client/cpcctl/info/self_test.h"

#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>

#include "build_config.h"
#include "client/cpcctl/connection.h"
#include "client/cpcctl/info/known_work.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/measurement.h"
#include "client/cpcctl/output/text.h"
#include "proto/util/must.h"

#define PAGES 2000UL
#define NAPS 50UL
#define SPIN_MS 50UL
#define LOOP_TURNS 10000000UL
#define MULTIPLEXED_MS 500
/* More than any core has PICs. */
#define MULTIPLEXED_REQUESTS 24
/* Interrupts add a few events even to an exact count. */
#define EXACT_TOLERANCE 0.001L
#define ESTIMATE_TOLERANCE 0.05L

enum verdict {
	PASSED,
	FAILED,
	SKIPPED,
	N_VERDICTS
};

struct tester {
	struct cpcd_client *client;
	const Cpcd__Description *description;
	const char *check;
	unsigned n_verdicts[N_VERDICTS];
};

/* A set that is bound to this thread. */
struct probe {
	struct cpcd_set *set;
	struct cpcd_binding *binding;
	struct cpcd_buf *before, *counted;
};

typedef bool work_function(unsigned long amount);

/* Gives false, so that a step of a check can end the check with it. */
PRINTF_LIKE(3) static bool conclude(struct tester *tester, enum verdict verdict, const char *format, ...) {
	static const char *const words[] = {"passed", "FAILED", "skipped"};
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	int column = printf("  %-8s %-22s ", words[verdict], tester->check);
	put_wrapped(stdout, text, column, column, prose_width(stdout));
	fflush(stdout);
	tester->n_verdicts[verdict]++;
	return false;
}

/* What this machine or this caller cannot count is skipped. Any other error is a failure. */
static bool probe_open(struct tester *tester, struct probe *probe, const char *spec, unsigned flags) {
	if (cpcd_set_new(spec, &probe->set) == 0 && cpcd_buf_new(probe->set, &probe->before) == 0 &&
	    cpcd_buf_new(probe->set, &probe->counted) == 0 &&
	    cpcd_bind_this_thread(tester->client, probe->set, flags, &probe->binding) == 0)
		return true;
	int code = cpcd_last_error_code();
	bool unavailable = code == CPCD__CODE__NOT_SUPPORTED || code == CPCD__CODE__DENIED ||
	                   code == CPCD__CODE__INVALID_EVENT || code == CPCD__CODE__RESOURCE_UNAVAIL;
	return conclude(tester, unavailable ? SKIPPED : FAILED, "%s", cpcd_last_error());
}

static void probe_close(struct probe *probe) {
	cpcd_release(probe->binding);
	cpcd_buf_free(probe->before);
	cpcd_buf_free(probe->counted);
	cpcd_set_free(probe->set);
}

static bool measure(struct tester *tester, struct probe *probe, work_function *work, unsigned long amount) {
	int r = cpcd_sample(probe->binding, probe->before);
	if (r == 0 && !work(amount))
		return conclude(tester, SKIPPED, "this process could not do the work that was to be counted");
	if (r < 0 || cpcd_sample(probe->binding, probe->counted) < 0 ||
	    cpcd_buf_sub(probe->counted, probe->counted, probe->before) < 0)
		return conclude(tester, FAILED, "%s", cpcd_last_error());
	return true;
}

/* The difference of a long and a short piece of work, from which the cost of sampling cancels out. */
static bool measure_difference(struct tester *tester, struct probe *probe, work_function *work, unsigned long amount,
                               struct measurement *out) {
	if (!measure(tester, probe, work, 1) || !measure(tester, probe, work, amount))
		return false;
	struct measurement shorter = measurement_of(probe->counted, 0);
	if (!measure(tester, probe, work, 2 * amount))
		return false;
	struct measurement longer = measurement_of(probe->counted, 0);
	*out = (struct measurement){
		.state = worse_state(shorter.state, longer.state),
		.count = longer.count - shorter.count,
		.low = longer.low - shorter.high,
		.high = longer.high - shorter.low,
	};
	return out->state != CPCD_STATE_WAITING || conclude(tester, SKIPPED, "others held the PICs all the time");
}

static long double error_of(const struct measurement *measurement, long double truth) {
	return (measurement->count > truth ? measurement->count - truth : truth - measurement->count) / truth;
}

static bool agrees(const struct measurement *measurement, long double truth) {
	long double slack = truth * EXACT_TOLERANCE;
	return measurement->state != CPCD_STATE_WAITING && measurement->low <= truth + slack &&
	       measurement->high >= truth - slack && error_of(measurement, truth) <= ESTIMATE_TOLERANCE;
}

static void check_difference(struct tester *tester, const char *spec, work_function *work, unsigned long amount,
                             unsigned per_unit) {
	struct probe probe = {0};
	struct measurement measurement;
	long double truth = (long double)amount * per_unit;
	if (probe_open(tester, &probe, spec, CPCD_BIND_NO_DIRECT) &&
	    measure_difference(tester, &probe, work, amount, &measurement))
		conclude(tester, agrees(&measurement, truth) ? PASSED : FAILED, "expected %s, counted %s (%s)",
		         grouped(truth, 0).text, grouped(measurement.count, 0).text, state_name(measurement.state));
	probe_close(&probe);
}

static void check_page_faults(struct tester *tester) {
	check_difference(tester, "page-faults:u", touch_pages, PAGES, 1);
}

static void check_context_switches(struct tester *tester) {
	struct probe probe = {0};
	if (probe_open(tester, &probe, "context-switches", CPCD_BIND_NO_DIRECT) && measure(tester, &probe, take_naps, NAPS))
		conclude(tester, cpcd_buf_count(probe.counted, 0) >= NAPS ? PASSED : FAILED,
		         "expected at least %lu, counted %s", NAPS, grouped(cpcd_buf_count(probe.counted, 0), 0).text);
	probe_close(&probe);
}

/* In a virtual machine the clock also counts stolen time, which the scheduler's account of the thread leaves out. */
static void check_clock(struct tester *tester, const char *clock) {
	struct probe probe = {0};
	bool opened = probe_open(tester, &probe, clock, CPCD_BIND_NO_DIRECT);
	uint64_t start_ns = monotonic_ns();
	if (opened && measure(tester, &probe, spin_for_ms, SPIN_MS)) {
		long double elapsed_ms = (long double)(monotonic_ns() - start_ns) / NS_PER_MS;
		long double counted_ms = (long double)cpcd_buf_count(probe.counted, 0) / NS_PER_MS;
		bool within =
			counted_ms >= SPIN_MS * (1 - ESTIMATE_TOLERANCE) && counted_ms <= elapsed_ms * (1 + ESTIMATE_TOLERANCE);
		conclude(tester, within ? PASSED : FAILED, "expected %lu to %.2Lf ms, counted %.2Lf", SPIN_MS, elapsed_ms,
		         counted_ms);
	}
	probe_close(&probe);
}

static void check_task_clock(struct tester *tester) {
	check_clock(tester, "task-clock");
}

static void check_cpu_clock(struct tester *tester) {
	check_clock(tester, "cpu-clock");
}

static void check_instructions(struct tester *tester) {
	check_difference(tester, "instructions:u", run_loop, LOOP_TURNS, LOOP_INSTRUCTIONS);
}

static void check_branches(struct tester *tester) {
	check_difference(tester, "branches:u", run_loop, LOOP_TURNS, LOOP_BRANCHES);
}

/* The msr back end counts equal requests once, so there two different ones are sent to the same PIC. */
static char *crowded_spec(const Cpcd__Description *description) {
	char *spec = NULL;
	for (size_t i = 0; !spec && i < description->n_pmus; i++) {
		const Cpcd__Pmu *pmu = description->pmus[i];
		if (strcmp(pmu->kind, "core") == 0 && strcmp(pmu->backend, "msr") == 0)
			append_text(&spec, "", "instructions/picnum=1/u,branches/picnum=1/u");
	}
	for (int i = spec ? MULTIPLEXED_REQUESTS : 0; i < MULTIPLEXED_REQUESTS; i++)
		append_text(&spec, ",", "instructions:u");
	return spec;
}

static void judge_multiplexing(struct tester *tester, const struct probe *probe, unsigned long turns) {
	size_t n_requests = cpcd_set_size(probe->set);
	long double worst_error = 0;
	double least_coverage = 1;
	bool all_agree = true;
	for (size_t i = 0; i < n_requests; i++) {
		struct measurement measurement = measurement_of(probe->counted, i);
		bool branches = strstr(cpcd_set_request(probe->set, i), "branches") != NULL;
		long double truth = (long double)turns * (branches ? LOOP_BRANCHES : LOOP_INSTRUCTIONS);
		all_agree &= agrees(&measurement, truth);
		worst_error = error_of(&measurement, truth) > worst_error ? error_of(&measurement, truth) : worst_error;
		least_coverage =
			measurement_coverage(&measurement) < least_coverage ? measurement_coverage(&measurement) : least_coverage;
	}
	if (least_coverage == 1)
		conclude(tester, SKIPPED, "all %zu requests fitted on the PICs at one time", n_requests);
	else
		conclude(tester, all_agree ? PASSED : FAILED, "%zu requests with %s%% coverage or more were within %.2Lf%%",
		         n_requests, percentage(least_coverage, 1).text, 100 * worst_error);
}

static void check_multiplexing(struct tester *tester) {
	uint64_t start_ns = thread_cpu_ns();
	run_loop(LOOP_TURNS);
	uint64_t loops = MULTIPLEXED_MS * NS_PER_MS / max_u64(thread_cpu_ns() - start_ns, 1) + 1;
	unsigned long turns = LOOP_TURNS * (unsigned long)min_u64(loops, UINT32_MAX / LOOP_TURNS);
	char *spec = crowded_spec(tester->description);
	struct probe probe = {0};
	if (probe_open(tester, &probe, spec, CPCD_BIND_NO_DIRECT) && measure(tester, &probe, run_loop, turns))
		judge_multiplexing(tester, &probe, turns);
	probe_close(&probe);
	free(spec);
}

static void compare_ways(struct tester *tester, const char *spec, work_function *work, unsigned long amount) {
	struct probe direct = {0}, requested = {0};
	struct measurement directly, by_request;
	if (probe_open(tester, &direct, spec, 0) &&
	    (cpcd_binding_is_direct(direct.binding) ||
	     conclude(tester, SKIPPED, "it needs the perf back end and the direct grant")) &&
	    probe_open(tester, &requested, spec, CPCD_BIND_NO_DIRECT) &&
	    measure_difference(tester, &direct, work, amount, &directly) &&
	    measure_difference(tester, &requested, work, amount, &by_request))
		conclude(tester, by_request.count > 0 && agrees(&directly, by_request.count) ? PASSED : FAILED,
		         "counted %s directly, and %s by request", grouped(directly.count, 0).text,
		         grouped(by_request.count, 0).text);
	probe_close(&direct);
	probe_close(&requested);
}

static void check_direct_page_faults(struct tester *tester) {
	compare_ways(tester, "page-faults:u", touch_pages, PAGES);
}

static void check_direct_instructions(struct tester *tester) {
	compare_ways(tester, "instructions:u", run_loop, LOOP_TURNS);
}

static const struct {
	const char *name;
	void (*run)(struct tester *tester);
	bool needs_pmu;
} checks[] = {
	{"page faults", check_page_faults, false},
	{"context switches", check_context_switches, false},
	{"task clock", check_task_clock, false},
	{"CPU clock", check_cpu_clock, false},
	{"direct page faults", check_direct_page_faults, false},
	{"instructions", check_instructions, true},
	{"branches", check_branches, true},
	{"multiplexing", check_multiplexing, true},
	{"direct instructions", check_direct_instructions, true},
};

int self_test(struct cpcd_client *client, const Cpcd__Description *description) {
	struct tester tester = {.client = client, .description = description};
	struct utsname system = {0};
	uname(&system);
	printf("\nSelf-test of cpcctl %s on %s %s, %s:\n", CPCD_VERSION, system.sysname, system.release, system.machine);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		tester.check = checks[i].name;
		if (checks[i].needs_pmu && !has_core_pmu(description))
			conclude(&tester, SKIPPED, "there are no hardware counters here");
		else if (checks[i].needs_pmu && !HAVE_KNOWN_LOOP)
			conclude(&tester, SKIPPED, "cpcctl has no loop of known length for %s", system.machine);
		else
			checks[i].run(&tester);
	}
	const unsigned *n = tester.n_verdicts;
	printf("\n%u passed, %u failed, %u skipped.\n", n[PASSED], n[FAILED], n[SKIPPED]);
	if (n[FAILED])
		puts("Do not trust the counts of the kinds that failed. Please send all of this report to cpcd's maintainers.");
	else if (!n[PASSED])
		puts("Nothing could be checked.");
	return n[FAILED] || !n[PASSED] ? -EIO : 0;
}
