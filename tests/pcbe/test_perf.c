/* The perf back end on PMU drivers that no guest has. The linker sends its perf_event_open here. */
#include <criterion/criterion.h>
#include <stdarg.h>
#include <string.h>

#include "pcbe/perf/perf.h"

static struct {
	enum {
		TAKES_EITHER,
		CANNOT_EXCLUDE, /* PERF_PMU_CAP_NO_EXCLUDE */
		MUST_EXCLUDE,   /* Apple's */
	} guests;
	size_t n_pics;
	uint64_t count; /* of any event */
	bool is_full;
	bool lacks_cycles;
	size_t group_size;
	unsigned n_test_counts;
	struct perf_event_attr opened; /* the latest */
} driver = {.n_pics = 4, .count = 100000};

static int find_fault(const struct perf_event_attr *attr, int group_fd) {
	if (attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES && driver.lacks_cycles)
		return ENOENT;
	if (attr->exclude_guest ? driver.guests == CANNOT_EXCLUDE : driver.guests == MUST_EXCLUDE)
		return attr->exclude_guest ? EINVAL : EOPNOTSUPP;
	return group_fd >= 0 && driver.group_size == driver.n_pics ? EINVAL : 0;
}

long __wrap_syscall(long number, ...);
long __wrap_syscall(long number, ...) {
	va_list arguments;
	va_start(arguments, number);
	const struct perf_event_attr *attr = va_arg(arguments, struct perf_event_attr *);
	(void)va_arg(arguments, int);
	(void)va_arg(arguments, int);
	int group_fd = va_arg(arguments, int), ends[2];
	va_end(arguments);
	if ((errno = find_fault(attr, group_fd)))
		return -1;
	driver.group_size = group_fd < 0 ? 1 : driver.group_size + 1;
	driver.n_test_counts += attr->type == PERF_TYPE_HARDWARE;
	driver.opened = *attr;
	struct perf_group_values values = {1, 1000, driver.is_full ? 0 : 1000, {driver.is_full ? 0 : driver.count}};
	cr_assert_eq(pipe(ends), 0);
	cr_assert_gt(write(ends[1], &values, sizeof(values)), 0);
	close(ends[1]);
	return ends[0];
}

static const struct native_target thread = {.tid = 1, .cpu = -1}, cpu = {.tid = -1, .cpu = 0};
static struct refusal refusal;

static int try_group(enum pmu_kind kind, size_t n_members, const struct native_target *target) {
	struct pmu pmu = {.kind = kind, .perf_type = PERF_TYPE_RAW, .ops = &perf_ops};
	memset(&pmu.cpus, 0xff, sizeof(pmu.cpus));
	struct encoding members[8];
	for (size_t i = 0; i < n_members; i++)
		members[i] = (struct encoding){.pmu = &pmu, .perf_type = PERF_TYPE_RAW, .mode = CPCD__MODE__MODE_ALL};
	struct native_group *group = NULL;
	int r = perf_ops.open_group(members, n_members, target, &group, &refusal);
	perf_ops.close_group(group);
	return r;
}

Test(guests, are_left_out_of_a_task_but_not_of_a_cpu) {
	cr_assert_eq(try_group(PMU_CORE, 2, &thread), 0);
	cr_assert(driver.opened.exclude_guest);
	cr_assert_eq(try_group(PMU_CORE, 2, &cpu), 0);
	cr_assert_not(driver.opened.exclude_guest);
}

Test(guests, are_counted_where_the_pmu_cannot_leave_them_out) {
	driver.guests = CANNOT_EXCLUDE;
	cr_assert_eq(try_group(PMU_CORE, 4, &thread), 0);
	cr_assert_eq(try_group(PMU_THREAD, 1, &thread), 0);
}

Test(guests, are_left_out_of_a_cpu_where_the_pmu_insists) {
	driver.guests = MUST_EXCLUDE;
	cr_assert_eq(try_group(PMU_CORE, 4, &cpu), 0);
	cr_assert_eq(try_group(PMU_CORE, 4, &thread), 0);
}

Test(guests, do_not_hide_that_a_group_is_too_large) {
	for (driver.guests = TAKES_EITHER; driver.guests <= MUST_EXCLUDE; driver.guests++) {
		for (int i = 0; i < 2; i++) {
			cr_assert_lt(try_group(PMU_CORE, 6, i ? &thread : &cpu), 0);
			cr_assert_eq(refusal.code, CPCD__CODE__CONFLICTING_REQS);
			cr_assert_eq(refusal.request, 4);
		}
	}
}

static void expect_too_slow(const char *words) {
	cr_assert_lt(try_group(PMU_CORE, 1, &cpu), 0);
	cr_assert_eq(refusal.code, CPCD__CODE__DEVICE_FAULT);
	cr_assert_not_null(strstr(refusal.text, words), "%s", refusal.text);
}

Test(test_count, refuses_the_core_events_of_a_slow_pmu) {
	driver.count /= 10000;
	expect_too_slow("read 10 cycles");
	cr_assert_eq(try_group(PMU_SOFTWARE, 1, &thread), 0);
	cr_assert_eq(try_group(PMU_UNCORE, 1, &cpu), 0);
}

Test(test_count, takes_instructions_where_there_are_no_cycles) {
	driver.count = 0;
	driver.lacks_cycles = true;
	expect_too_slow("read 0 instructions");
}

Test(test_count, does_not_take_a_full_pmu_for_a_slow_one) {
	driver.is_full = true;
	cr_assert_eq(try_group(PMU_CORE, 1, &thread), 0);
}

Test(test_count, is_made_at_most_once_a_second) {
	uint64_t start_ns = monotonic_ns();
	for (int i = 0; i < 100; i++)
		cr_assert_eq(try_group(PMU_CORE, 1, &thread), 0);
	cr_assert_geq(driver.n_test_counts, 1);
	cr_assert_leq(driver.n_test_counts, 1 + (monotonic_ns() - start_ns) / NS_PER_S);
}
