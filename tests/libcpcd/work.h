/* Work of a known size, for the tests of both libraries. */
#pragma once

#include <criterion/criterion.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The page faults that a test's own code, a new thread or a sanitizer may add. */
#define SLACK 95

#define assert_about(actual, least)                                                                                    \
	do {                                                                                                               \
		uint64_t actual_ = (actual), least_ = (least);                                                                 \
		cr_assert(actual_ - least_ <= SLACK, "%s is %" PRIu64 ", not %" PRIu64 " or a little more", #actual, actual_,  \
		          least_);                                                                                             \
	} while (0)

static inline char *fresh_pages(size_t n_pages) {
	size_t size = n_pages * (size_t)getpagesize();
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		abort();
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

/* One fault in user mode for each. */
static inline __attribute__((no_sanitize("address"))) void touch_pages(size_t n_pages) {
	size_t page = (size_t)getpagesize();
	volatile char *memory = fresh_pages(n_pages);
	for (size_t i = 0; i < n_pages; i++)
		memory[i * page] = 1;
	munmap((void *)memory, n_pages * page);
}

static inline void in_thread(void *(*work)(void *), void *arg) {
	pthread_t thread;
	cr_assert_eq(pthread_create(&thread, NULL, work, arg), 0);
	cr_assert_eq(pthread_join(thread, NULL), 0);
}

static inline void assert_in_child(bool (*holds)(void)) {
	pid_t child = fork();
	if (child == 0)
		_exit(!holds());
	int status;
	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_assert_eq(status, 0, "the child's check failed, with status %#x", (unsigned)status);
}
