/* Runs the steps in its arguments, with markers among them. tests/regions/marking.py lists the steps. */
#include <cpcd.h>
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "client/libcpcd/region_table.h"

#define THREADS_MAX 64
#define FAILED 99

static char **run(char **steps);

static size_t number(const char *text) {
	return strtoul(text, NULL, 10);
}

static void __attribute__((no_sanitize("address"))) touch_pages(size_t n_pages) {
	size_t page = (size_t)getpagesize();
	volatile char *memory = mmap(NULL, n_pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		err(FAILED, "mmap");
	madvise((void *)memory, n_pages * page, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < n_pages; i++)
		memory[i * page] = 1;
	munmap((void *)memory, n_pages * page);
}

/* On x86-64, 128 instructions a round. */
static void go_round(size_t n_rounds) {
#if defined(__x86_64__)
	__asm__ volatile("1: .fill 126, 1, 0x90; dec %0; jnz 1b" : "+r"(n_rounds) : : "cc");
#else
	for (volatile size_t i = 0; i < n_rounds; i++)
		continue;
#endif
}

static void mark(void (*marker)(const char *), const char *name) {
	errno = EDOM;
	marker(strcmp(name, "NULL") ? name : NULL);
	if (errno != EDOM)
		errx(FAILED, "a marker has changed errno");
}

/* All from one buffer. */
static void mark_many_names(size_t n_names) {
	for (size_t i = 0; i < n_names; i++) {
		char name[32];
		snprintf(name, sizeof(name), "name-%zu", i);
		cpcd_region_begin(name);
		cpcd_region_end(name);
	}
}

static void scribble(size_t offset, size_t size, int byte) {
	char line[512];
	FILE *maps = fopen("/proc/self/maps", "re");
	while (maps && fgets(line, sizeof(line), maps)) {
		void *table;
		if (strstr(line, "cpcd-regions") && sscanf(line, "%p", &table) == 1) {
			memset((char *)table + offset, byte, size);
			_exit(0);
		}
	}
	errx(FAILED, "there is no table");
}

static void *run_thread(void *steps) {
	return run(steps);
}

static void run_threads(size_t n_threads, char **steps) {
	pthread_t threads[THREADS_MAX];
	for (size_t i = 0; i < n_threads; i++)
		if (i == THREADS_MAX || pthread_create(&threads[i], NULL, run_thread, steps))
			errx(FAILED, "cannot start a thread");
	for (size_t i = 0; i < n_threads; i++)
		pthread_join(threads[i], NULL);
}

static void run_child(pid_t child, char **steps) {
	if (child == 0) {
		run(steps);
		_exit(0);
	}
	int status;
	if (waitpid(child, &status, 0) < 0 || (WIFEXITED(status) && WEXITSTATUS(status)))
		errx(FAILED, "a child has failed");
}

static char **after_block(char **steps) {
	for (int depth = 1; depth && *steps; steps++)
		depth += !strcmp(*steps, "[") - !strcmp(*steps, "]");
	return steps;
}

static void run_block(const char *step, size_t n, char **block) {
	if (!strcmp(step, "threads")) {
		run_threads(n, block);
		return;
	}
	for (size_t i = 0; i < n; i++) {
		if (!strcmp(step, "repeat"))
			run(block);
		else if (!strcmp(step, "forks"))
			run_child(fork(), block);
		else if (!strcmp(step, "clones"))
			run_child((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), block);
		else
			errx(FAILED, "there is no step '%s'", step);
	}
}

static void rest(const char *text) {
	puts(text);
	fflush(stdout);
	getchar();
}

static void run_step(const char *step, const char *argument) {
	if (!strcmp(step, "begin"))
		mark(cpcd_region_begin, argument);
	else if (!strcmp(step, "end"))
		mark(cpcd_region_end, argument);
	else if (!strcmp(step, "pages"))
		touch_pages(number(argument));
	else if (!strcmp(step, "rounds"))
		go_round(number(argument));
	else if (!strcmp(step, "sleep"))
		usleep((useconds_t)number(argument) * 1000);
	else if (!strcmp(step, "names"))
		mark_many_names(number(argument));
	else if (!strcmp(step, "rest"))
		rest(argument);
	else if (!strcmp(step, "signal"))
		raise((int)number(argument));
	else if (!strcmp(step, "scribble-head"))
		scribble(0, sizeof(struct region_table), (int)number(argument));
	else if (!strcmp(step, "scribble-slots"))
		scribble(offsetof(struct region_table, slots) + offsetof(struct region_slot, name), 4096,
		         (int)number(argument));
	else if (strcmp(step, "become") != 0 || setuid((uid_t)number(argument)) < 0)
		err(FAILED, "%s", step);
}

static char **run(char **steps) {
	while (*steps && strcmp(*steps, "]") != 0) {
		if (!steps[1])
			errx(FAILED, "'%s' needs an argument", *steps);
		if (steps[2] && !strcmp(steps[2], "[")) {
			run_block(steps[0], number(steps[1]), steps + 3);
			steps = after_block(steps + 3);
		} else {
			run_step(steps[0], steps[1]);
			steps += 2;
		}
	}
	return steps;
}

int main(int argc UNUSED, char **argv) {
	run(argv + 1);
	return 0;
}
