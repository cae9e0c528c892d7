/*
 * Works in bursts of 150 us by the clock. It rests as the rig's workload does: prints its id, and reads a line.
 * A line is "fault|spin BURSTS PAUSE_US"; each pause is drawn from 0 to twice PAUSE_US, and 0 means none.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "proto/util/support.h"

#define BURST_NS (150 * NS_PER_US)

static void burst(char *page) {
	for (uint64_t end_ns = monotonic_ns() + BURST_NS; monotonic_ns() < end_ns;) {
		if (page) {
			*(volatile char *)page = 1;
			madvise(page, 1, MADV_DONTNEED);
		}
	}
}

int main(void) {
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	unsigned seed = (unsigned)getpid();
	for (;;) {
		char kind[16], bursts_text[16], pause_text[16];
		uint64_t n_bursts, pause_us;
		dprintf(STDOUT_FILENO, "%d\n", getpid());
		if (scanf("%15s %15s %15s", kind, bursts_text, pause_text) != 3)
			return EXIT_SUCCESS;
		if (parse_u64(bursts_text, &n_bursts) < 0 || parse_u64(pause_text, &pause_us) < 0)
			errx(EXIT_FAILURE, "expected 'fault|spin BURSTS PAUSE_US'");
		while (n_bursts--) {
			burst(strcmp(kind, "fault") == 0 ? page : NULL);
			if (pause_us)
				usleep(1 + (useconds_t)((uint64_t)rand_r(&seed) % (2 * pause_us)));
		}
	}
}
