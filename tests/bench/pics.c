/* Samples of four hardware events. Rivals would take each other's PICs, so each has a run to itself. */
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#if HAVE_PAPI
#include <papi.h>
#endif

#include "client/libcpcd/cpcd.h"
#include "tests/bench/probe.h"
#include "tests/bench/race.h"

#define N_EVENTS 4
#define EVENTS "instructions:u,cycles:u,branches:u,branch-misses:u"

static struct cpcd_binding *binding;
static struct cpcd_buf *buf;
static const volatile struct perf_event_mmap_page *pages[N_EVENTS];
static volatile uint64_t counts[N_EVENTS];

static void do_nothing(void) {
}

static void sample(void) {
	if (cpcd_sample(binding, buf) < 0)
		errx(EXIT_FAILURE, "%s", cpcd_last_error());
}

static void sample_and_fetch(void) {
	sample();
	for (size_t i = 0; i < N_EVENTS; i++)
		counts[i] = cpcd_buf_count(buf, i);
}

static void bind_events(const char *spec) {
	struct cpcd_client *client;
	struct cpcd_set *set;
	if (cpcd_connect(NULL, &client) < 0 || cpcd_set_new(spec, &set) < 0 || cpcd_buf_new(set, &buf) < 0 ||
	    cpcd_bind_this_thread(client, set, 0, &binding) < 0)
		errx(EXIT_FAILURE, "%s", cpcd_last_error());
	if (!cpcd_binding_is_direct(binding))
		errx(EXIT_FAILURE, "the daemon passed no counters");
}

static void bind_grouped(void) {
	bind_events("{" EVENTS "}");
}

static void bind_ungrouped(void) {
	bind_events(EVENTS);
}

static void open_bare(void) {
	static const unsigned configs[N_EVENTS] = {PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES,
	                                           PERF_COUNT_HW_BRANCH_INSTRUCTIONS, PERF_COUNT_HW_BRANCH_MISSES};
	for (size_t i = 0; i < N_EVENTS; i++) {
		struct perf_event_attr attr = {.size = sizeof(attr), .config = configs[i], .exclude_kernel = true};
		int fd = (int)must(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0), "perf_event_open");
		if ((pages[i] = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0)) == MAP_FAILED)
			err(EXIT_FAILURE, "mmap");
	}
}

/* The counts alone, with no times and no states. */
static void read_bare(void) {
#if defined(__x86_64__)
	for (size_t i = 0; i < N_EVENTS; i++) {
		const volatile struct perf_event_mmap_page *page = pages[i];
		uint32_t sequence;
		do {
			sequence = page->lock;
			uint32_t index = page->index;
			unsigned spare_bits = 64U - page->pmc_width;
			uint64_t raw = index ? __builtin_ia32_rdpmc((int)index - 1) : 0;
			counts[i] = (uint64_t)(page->offset + ((int64_t)(raw << spare_bits) >> spare_bits));
		} while (page->lock != sequence);
	}
#else
	errx(EXIT_FAILURE, "the bare loop is written only for x86-64");
#endif
}

#if HAVE_PAPI
static int event_set = PAPI_NULL;

static void check_papi(int result) {
	if (result < 0)
		errx(EXIT_FAILURE, "PAPI: %s", PAPI_strerror(result));
}

static void start_papi(void) {
	static const char *const names[N_EVENTS] = {"perf::INSTRUCTIONS", "perf::CYCLES", "perf::BRANCHES",
	                                            "perf::BRANCH-MISSES"};
	check_papi(PAPI_library_init(PAPI_VER_CURRENT));
	check_papi(PAPI_create_eventset(&event_set));
	for (size_t i = 0; i < N_EVENTS; i++)
		check_papi(PAPI_add_named_event(event_set, names[i]));
	check_papi(PAPI_start(event_set));
}

static void read_papi(void) {
	long long values[N_EVENTS];
	check_papi(PAPI_read(event_set, values));
}
#endif

static const struct rival {
	const char *name;
	void (*start)(void);
	void (*step)(void);
} rivals[] = {
	{"nothing", do_nothing, do_nothing},   {"grouped", bind_grouped, sample},
	{"ungrouped", bind_ungrouped, sample}, {"fetched", bind_grouped, sample_and_fetch},
	{"floor", open_bare, read_bare},
#if HAVE_PAPI
	{"papi", start_papi, read_papi},
#endif
};

void time_pic_reads(char **arguments) {
	int n_rounds = number(arguments[0]), n_steps = number(arguments[1]);
	const struct rival *rival = rivals;
	while (strcmp(rival->name, arguments[2]) != 0)
		if (++rival == rivals + ARRAY_SIZE(rivals))
			errx(EXIT_FAILURE, "this build has no rival '%s'; PAPI must be installed before meson setup", arguments[2]);
	double *times_ns = new_times(n_rounds);
	void (*step)(void) = rival->step;
	rival->start();
	for (int round = 0; round < n_rounds; round++) {
		uint64_t start_ns = monotonic_ns();
		for (int i = 0; i < n_steps; i++)
			step();
		times_ns[round] = (double)(monotonic_ns() - start_ns) / n_steps;
	}
	print_times(rival->name, times_ns, n_rounds);
	free(times_ns);
}
