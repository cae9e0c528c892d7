#include "pcbe/perf/test_count.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "pcbe/perf/perf.h"

/*
 * A turn takes several instructions, and about a cycle on the fastest core. Work is the measure, not time, which passes
 * also while a hypervisor has taken the CPU away.
 */
#define TURNS 16000
#define FEWEST_EVENTS (TURNS / 16)

#define VERDICT_LASTS_NS NS_PER_S

/* It is the hypervisor that slows a PMU, so one verdict serves all core types. */
static struct {
	uint64_t tried_ns; /* 0: never */
	bool is_slow;
	const char *event;
	uint64_t count;
} verdict;

static pthread_mutex_t verdict_lock = PTHREAD_MUTEX_INITIALIZER;

/* False if the event cannot be had, or was not on a PIC throughout. */
static bool count_loop(const struct pmu *pmu, uint64_t config, uint64_t *count) {
	struct encoding encoding = {
		.pmu = pmu, .perf_type = PERF_TYPE_HARDWARE, .config = {config}, .mode = CPCD__MODE__MODE_USER};
	struct native_target thread = {.tid = 0, .cpu = -1};
	struct perf_event_attr attr;
	perf_fill_attr(&encoding, &thread, true, &attr);
	int fd = perf_open_member(&attr, &thread, -1);
	if (fd < 0)
		return false;
	ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	for (volatile unsigned turns = TURNS; turns; turns--)
		continue;
	struct perf_group_values values;
	bool ran = read(fd, &values, sizeof(values)) > 0 && values.running_ns && values.running_ns == values.enabled_ns;
	close(fd);
	if (ran)
		*count = values.counts[0];
	return ran;
}

/* A kernel that cannot be told the core type takes the first. */
static bool count_loop_on(const struct pmu *pmu, uint64_t config, uint64_t *count) {
	return count_loop(pmu, (uint64_t)pmu->perf_type << PERF_PMU_TYPE_SHIFT | config, count) ||
	       count_loop(pmu, config, count);
}

static void judge(const struct pmu *pmu) {
	if (count_loop_on(pmu, PERF_COUNT_HW_CPU_CYCLES, &verdict.count))
		verdict.event = "cycles";
	else if (count_loop_on(pmu, PERF_COUNT_HW_INSTRUCTIONS, &verdict.count))
		verdict.event = "instructions";
	verdict.is_slow = verdict.event && verdict.count < FEWEST_EVENTS;
	verdict.tried_ns = monotonic_ns();
}

bool perf_finds_not_counting(const struct pmu *pmu, struct pcbe_note *note) {
	if (pmu->kind != PMU_CORE || !pmu->ops->open_group)
		return false;
	pthread_mutex_lock(&verdict_lock);
	bool is_due = !verdict.tried_ns || monotonic_ns() - verdict.tried_ns >= VERDICT_LASTS_NS;
	if (is_due && cpu_list_has(&pmu->cpus, (unsigned)sched_getcpu()))
		judge(pmu);
	if (verdict.is_slow)
		note_fill(note, "not-counting", NO_PMU_FIX,
		          "the PMU counts far too slowly, or not at all: a test count read %" PRIu64
		          " %s for a loop of %d turns",
		          verdict.count, verdict.event, TURNS);
	bool is_slow = verdict.is_slow;
	pthread_mutex_unlock(&verdict_lock);
	return is_slow;
}
