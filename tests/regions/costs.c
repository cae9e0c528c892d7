/* Times a begin and an end beside their rivals, for tests/bench/regions.py. */
#include <cpcd.h>
#include <string.h>
#if HAVE_PAPI
#include <papi.h>
#endif

#include "tests/bench/probe.h"
#include "tests/bench/race.h"

#define NAME "parse"

/* A step is this many pairs, beside which the call of the step costs nothing. */
#define PAIRS 100

static struct cpcd_binding *binding;
static struct cpcd_buf *before, *after;

static void bind_events(const char *spec) {
	struct cpcd_client *client;
	struct cpcd_set *set;
	if (cpcd_connect(NULL, &client) < 0 || cpcd_set_new(spec, &set) < 0 || cpcd_buf_new(set, &before) < 0 ||
	    cpcd_buf_new(set, &after) < 0 || cpcd_bind_this_thread(client, set, 0, &binding) < 0)
		errx(EXIT_FAILURE, "%s", cpcd_last_error());
	if (!cpcd_binding_is_direct(binding))
		errx(EXIT_FAILURE, "the daemon passed no counters");
	cpcd_set_free(set);
}

static void sample_twice(void *context UNUSED) {
	for (int i = 0; i < PAIRS; i++)
		if (cpcd_sample(binding, before) < 0 || cpcd_sample(binding, after) < 0)
			errx(EXIT_FAILURE, "%s", cpcd_last_error());
}

static void mark(void *context UNUSED) {
	for (int i = 0; i < PAIRS; i++) {
		cpcd_region_begin(NAME);
		cpcd_region_end(NAME);
	}
}

#if HAVE_PAPI
/* $PAPI_EVENTS names the events. */
static void mark_for_papi(void *context UNUSED) {
	for (int i = 0; i < PAIRS; i++)
		if (PAPI_hl_region_begin(NAME) != PAPI_OK || PAPI_hl_region_end(NAME) != PAPI_OK)
			errx(EXIT_FAILURE, "PAPI cannot count a region");
}
#endif

static const struct runner rivals[] = {
	{"regions", mark, NULL},
	{"samples", sample_twice, NULL},
#if HAVE_PAPI
	{"papi", mark_for_papi, NULL},
#endif
};

static struct runner find_rival(const char *name) {
	for (size_t i = 0; i < ARRAY_SIZE(rivals); i++)
		if (!strcmp(rivals[i].name, name))
			return rivals[i];
	errx(EXIT_FAILURE, "this build has no rival '%s'; PAPI must be installed before meson setup", name);
}

int main(int argc, char **argv) {
	struct runner runners[RUNNERS_MAX];
	if (argc < 4 || argc - 3 > RUNNERS_MAX)
		errx(EXIT_USAGE, "usage: costs ROUNDS EVENTS RIVAL...; prints the times of %d pairs", PAIRS);
	for (int i = 3; i < argc; i++) {
		runners[i - 3] = find_rival(argv[i]);
		if (runners[i - 3].step == sample_twice)
			bind_events(argv[2]);
	}
	race(runners, (size_t)argc - 3, (int)strtol(argv[1], NULL, 10));
	return 0;
}
