/* Small helpers that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n) (UINT64_C(1) << (n))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Declares `bit`, and gives it the number of each set bit of `mask`, lowest first. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_BIT(bit, mask) for (unsigned bit = next_bit(mask, 0); bit < 64; bit = next_bit(mask, bit + 1))
// NOLINTEND(bugprone-macro-parentheses)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define NO_DEADLINE UINT64_MAX

#define EXIT_USAGE 2

/* The lowest set bit at or above `from`, or 64. */
static inline unsigned next_bit(uint64_t mask, unsigned from) {
	return from < 64 && mask >> from ? from + (unsigned)__builtin_ctzll(mask >> from) : 64;
}

static inline unsigned count_bits(uint64_t mask) {
	return (unsigned)__builtin_popcountll(mask);
}

/* The mask must not be 0. */
static inline unsigned highest_bit(uint64_t mask) {
	return 63 - (unsigned)__builtin_clzll(mask);
}

static inline uint64_t low_bits(unsigned width) {
	return width >= 64 ? UINT64_MAX : BIT(width) - 1;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
	return a > b ? a : b;
}

/* By how much `a` exceeds `b`; 0 if it does not. */
static inline uint64_t excess(uint64_t a, uint64_t b) {
	return a > b ? a - b : 0;
}

static inline uint64_t ns_of(struct timespec time) {
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t read_clock_ns(clockid_t clock) {
	struct timespec now = {0};
	clock_gettime(clock, &now);
	return ns_of(now);
}

static inline uint64_t monotonic_ns(void) {
	return read_clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t thread_cpu_ns(void) {
	return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static inline struct timespec timespec_of(uint64_t ns) {
	return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

/* Closes *fd unless it is negative, and sets it to -1. */
static inline void close_fd(int *fd) {
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Parses all of `text` as a decimal number, or a hexadecimal one after 0x. Gives -EINVAL or -ERANGE. */
int parse_u64(const char *text, uint64_t *out);

/* Without libm, whose loading would add a tenth to the time that `stat -- true` takes. */
double square_root(double square);

/* Reads a small file as a string, without trailing white space. Gives -EFBIG if it does not fit. */
int read_text_at(int dir_fd, const char *path, char *text, size_t size);

/* Makes room for `needed` elements in the malloc'ed array at `array_pointer`. New room is not cleared. */
int array_reserve(void *array_pointer, size_t *capacity, size_t needed, size_t element_size);

/*
 * Adds a zeroed element to a malloc'ed array that nothing else grows, and gives it; or NULL when out of memory. For an
 * array that is emptied and filled again, array_reserve() saves the allocations.
 */
void *array_append(void *array_pointer, size_t *count, size_t element_size);
#define ARRAY_APPEND(array, count) ((__typeof__(array))array_append(&(array), &(count), sizeof(*(array))))

/* The length of the valid UTF-8 character that starts `text`, or 0 if there is none within `size` bytes. */
size_t utf8_length(const char *text, size_t size);

/* Whether a character of this utf8_length() is one that a terminal acts on. */
static inline bool is_control_character(const char *text, size_t length) {
	const unsigned char *bytes = (const unsigned char *)text;
	return length == 1 ? bytes[0] < 0x20 || bytes[0] == 0x7f : length == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0;
}

/* Replaces control characters and bytes that are not UTF-8 with '?', so that a terminal shows the text as text. */
void make_printable(char *text);

/* Whether standard error is systemd's journal. */
bool writes_to_journal(void);
