/*
 * usage: [INHERIT=1] papi-loop PAGES ROUNDS EVENT...
 * A program that knows nothing of cpcd. It prints the counts of that work, and what a read costs.
 */
#include <err.h>
#include <papi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EVENTS_MAX 8
#define READ_BATCHES 10
#define READS 1000

static void check(int result) {
	if (result < 0)
		errx(EXIT_FAILURE, "PAPI: %s", PAPI_strerror(result));
}

static void work(size_t n_pages, long n_rounds) {
	size_t page = (size_t)getpagesize();
	volatile char *memory = mmap(NULL, (n_pages + 1) * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise((void *)memory, n_pages * page, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < n_pages; i++)
		memory[i * page] = 1;
	for (long i = 0; i < n_rounds; i++)
		__asm__ volatile("");
}

static double least_read_ns(int set) {
	long long values[EVENTS_MAX], least = -1;
	for (int batch = 0; batch < READ_BATCHES; batch++) {
		long long start = PAPI_get_real_nsec();
		for (int i = 0; i < READS; i++)
			check(PAPI_read(set, values));
		long long taken = PAPI_get_real_nsec() - start;
		least = least < 0 || taken < least ? taken : least;
	}
	return (double)least / READS;
}

int main(int argc, char **argv) {
	int set = PAPI_NULL, n_events = argc - 3;
	long long before[EVENTS_MAX], after[EVENTS_MAX];
	if (n_events < 1 || n_events > EVENTS_MAX)
		errx(EXIT_FAILURE, "usage: papi-loop PAGES ROUNDS EVENT...");
	size_t n_pages = strtoul(argv[1], NULL, 10);
	long n_rounds = strtol(argv[2], NULL, 10);
	check(PAPI_library_init(PAPI_VER_CURRENT));
	check(PAPI_create_eventset(&set));
	if (getenv("INHERIT")) {
		check(PAPI_assign_eventset_component(set, 0));
		check(PAPI_set_opt(PAPI_INHERIT, &(PAPI_option_t){.inherit = {set, PAPI_INHERIT_ALL}}));
	}
	for (int i = 0; i < n_events; i++)
		check(PAPI_add_named_event(set, argv[3 + i]));
	check(PAPI_start(set));
	work(0, 0);
	double read_ns = least_read_ns(set);
	check(PAPI_read(set, before));
	work(n_pages, n_rounds);
	check(PAPI_read(set, after));
	printf("{\"read_ns\":%.1f,\"counts\":[", read_ns);
	for (int i = 0; i < n_events; i++)
		printf("%s%lld", i ? "," : "", after[i] - before[i]);
	puts("]}");
	check(PAPI_stop(set, after));
	return EXIT_SUCCESS;
}
