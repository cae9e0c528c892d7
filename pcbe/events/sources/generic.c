/* The names that mean the same on every processor. */
#include <linux/perf_event.h>

#include "pcbe/events/sources/sources.h"

/* Newer than some kernel headers. */
#define SOFTWARE_CGROUP_SWITCHES 11

static const struct {
	const char *name, *synonyms;
	unsigned config;
	bool modeless;
	const char *scale_unit, *brief;
} software_events[] = {
	{"task-clock", NULL, PERF_COUNT_SW_TASK_CLOCK, true, "1ns", "Time that the target spent on a CPU"},
	{"cpu-clock", NULL, PERF_COUNT_SW_CPU_CLOCK, true, "1ns", "Time on a CPU, by that CPU's timer"},
	{"context-switches", "cs", PERF_COUNT_SW_CONTEXT_SWITCHES, true, NULL, "Times that a task left a CPU"},
	{"cpu-migrations", "migrations", PERF_COUNT_SW_CPU_MIGRATIONS, true, NULL, "Moves of a task to another CPU"},
	{"cgroup-switches", NULL, SOFTWARE_CGROUP_SWITCHES, true, NULL, "Context switches to a task of another cgroup"},
	{"page-faults", "faults", PERF_COUNT_SW_PAGE_FAULTS, false, NULL, "Page faults of every kind"},
	{"minor-faults", NULL, PERF_COUNT_SW_PAGE_FAULTS_MIN, false, NULL, "Page faults served without I/O"},
	{"major-faults", NULL, PERF_COUNT_SW_PAGE_FAULTS_MAJ, false, NULL, "Page faults that waited for I/O"},
	{"alignment-faults", NULL, PERF_COUNT_SW_ALIGNMENT_FAULTS, false, NULL,
     "Unaligned accesses that the kernel mended"},
	{"emulation-faults", NULL, PERF_COUNT_SW_EMULATION_FAULTS, false, NULL, "Instructions that the kernel emulated"},
};

static const struct {
	const char *name, *synonyms;
	enum perf_hw_id config;
	const char *brief;
} hardware_events[] = {
	{"cycles", "cpu-cycles", PERF_COUNT_HW_CPU_CYCLES, "Core clock cycles while not halted"},
	{"instructions", NULL, PERF_COUNT_HW_INSTRUCTIONS, "Instructions retired"},
	{"branches", "branch-instructions", PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "Branch instructions retired"},
	{"branch-misses", NULL, PERF_COUNT_HW_BRANCH_MISSES, "Mispredicted branches"},
	{"cache-references", NULL, PERF_COUNT_HW_CACHE_REFERENCES,
     "Cache accesses: last level on Intel, L2 on AMD, L1 on Arm"},
	{"cache-misses", NULL, PERF_COUNT_HW_CACHE_MISSES, "Cache misses: last level on Intel, L2 on AMD, L1 on Arm"},
	{"ref-cycles", NULL, PERF_COUNT_HW_REF_CPU_CYCLES, "Cycles at a constant rate while not halted"},
	{"bus-cycles", NULL, PERF_COUNT_HW_BUS_CYCLES, "Cycles of the bus or crystal clock while not halted"},
	{"stalled-cycles-frontend", "idle-cycles-frontend", PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
     "Cycles in which the front end delivered nothing"},
	{"stalled-cycles-backend", "idle-cycles-backend", PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
     "Cycles in which the back end accepted nothing"},
};

#define LOADS (1U << PERF_COUNT_HW_CACHE_OP_READ)
#define STORES (1U << PERF_COUNT_HW_CACHE_OP_WRITE)
#define PREFETCHES (1U << PERF_COUNT_HW_CACHE_OP_PREFETCH)

static const struct {
	const char *name, *words;
	unsigned operations;
} caches[] = {
	[PERF_COUNT_HW_CACHE_L1D] = {"L1-dcache", "the level 1 data cache", LOADS | STORES | PREFETCHES},
	[PERF_COUNT_HW_CACHE_L1I] = {"L1-icache", "the level 1 instruction cache", LOADS | PREFETCHES},
	[PERF_COUNT_HW_CACHE_LL] = {"LLC", "the last-level cache", LOADS | STORES | PREFETCHES},
	[PERF_COUNT_HW_CACHE_DTLB] = {"dTLB", "the data TLB", LOADS | STORES | PREFETCHES},
	[PERF_COUNT_HW_CACHE_ITLB] = {"iTLB", "the instruction TLB", LOADS},
	[PERF_COUNT_HW_CACHE_BPU] = {"branch", "the branch predictor", LOADS},
	[PERF_COUNT_HW_CACHE_NODE] = {"node", "the local memory node", LOADS | STORES | PREFETCHES},
};

static const struct {
	const char *one, *many, *title;
} operations[] = {
	[PERF_COUNT_HW_CACHE_OP_READ] = {"load", "loads", "Loads"},
	[PERF_COUNT_HW_CACHE_OP_WRITE] = {"store", "stores", "Stores"},
	[PERF_COUNT_HW_CACHE_OP_PREFETCH] = {"prefetch", "prefetches", "Prefetches"},
};

static const struct metric metrics[] = {
	{.name = "ipc", .expression = "instructions / cycles", .brief = "Instructions per cycle"},
	{.name = "branch-miss-rate",
     .expression = "branch\\-misses / branches",
     .scale_unit = "100%",
     .brief = "The share of branches that were mispredicted"},
	{.name = "cache-miss-rate",
     .expression = "cache\\-misses / cache\\-references",
     .scale_unit = "100%",
     .brief = "The share of cache references that missed"},
	{.name = "ghz",
     .expression = "cycles / task\\-clock",
     .scale_unit = "1GHz",
     .brief = "Cycles per nanosecond on a CPU"},
};

static void add_cache_events(struct event_list *list, unsigned cache, unsigned operation) {
	struct event event = {
		.name = event_list_print(list, "%s-%s", caches[cache].name, operations[operation].many),
		.unit = CORE_UNIT,
		.topic = "generic cache",
		.brief = event_list_print(list, "%s that reached %s", operations[operation].title, caches[cache].words),
		.form = EVENT_GENERIC,
		.generic_type = PERF_TYPE_HW_CACHE,
		.generic_config = cache | operation << 8,
	};
	event_list_add(list, &event);
	event.name = event_list_print(list, "%s-%s-misses", caches[cache].name, operations[operation].one);
	event.brief = event_list_print(list, "%s that missed %s", operations[operation].title, caches[cache].words);
	event.generic_config |= PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
	event_list_add(list, &event);
}

void generic_add_events(struct event_list *list) {
	for (size_t i = 0; i < ARRAY_SIZE(software_events); i++) {
		struct event event = {
			.name = software_events[i].name,
			.unit = "software",
			.synonyms = software_events[i].synonyms,
			.terms = event_list_print(list, "config=%u", software_events[i].config),
			.topic = "software",
			.brief = software_events[i].brief,
			.scale_unit = software_events[i].scale_unit,
		};
		event_list_add(list, &event);
	}
	for (size_t i = 0; i < ARRAY_SIZE(hardware_events); i++) {
		struct event event = {
			.name = hardware_events[i].name,
			.unit = CORE_UNIT,
			.synonyms = hardware_events[i].synonyms,
			.topic = "generic hardware",
			.brief = hardware_events[i].brief,
			.form = EVENT_GENERIC,
			.generic_type = PERF_TYPE_HARDWARE,
			.generic_config = hardware_events[i].config,
		};
		event_list_add(list, &event);
	}
	for (unsigned cache = 0; cache < ARRAY_SIZE(caches); cache++)
		FOR_EACH_BIT (operation, caches[cache].operations)
			add_cache_events(list, cache, operation);
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		event_list_add_metric(list, &metrics[i]);
}

bool generic_software_event(uint64_t config, bool *modeless) {
	for (size_t i = 0; i < ARRAY_SIZE(software_events); i++)
		if (software_events[i].config == config) {
			*modeless = software_events[i].modeless;
			return true;
		}
	return false;
}
