/* A set of CPU numbers, and the kernel's notation for one: "0-3,8". */
#pragma once

#include "proto/util/support.h"

#define CPU_LIMIT 8192

struct cpu_list {
	uint64_t words[CPU_LIMIT / 64];
};

static inline bool cpu_list_has(const struct cpu_list *list, unsigned cpu) {
	return cpu < CPU_LIMIT && list->words[cpu / 64] & BIT(cpu % 64);
}

/* `cpu` must be below CPU_LIMIT. */
static inline void cpu_list_add(struct cpu_list *list, unsigned cpu) {
	list->words[cpu / 64] |= BIT(cpu % 64);
}

/* The lowest member at or above `from`, or CPU_LIMIT. */
unsigned cpu_list_next(const struct cpu_list *list, unsigned from);
unsigned cpu_list_count(const struct cpu_list *list);

/* One more than the highest member, or 0. */
unsigned cpu_list_limit(const struct cpu_list *list);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_CPU(cpu, list)                                                                                        \
	for (unsigned cpu = cpu_list_next(list, 0); cpu < CPU_LIMIT; cpu = cpu_list_next(list, cpu + 1))
// NOLINTEND(bugprone-macro-parentheses)

/* An empty text is an empty list. Gives -EINVAL. */
int cpu_list_parse(const char *text, struct cpu_list *out);
int cpu_list_read(int dir_fd, const char *path, struct cpu_list *out);

/* This machine's CPUs that are "online", "present" or "possible". */
int cpu_list_of_host(const char *state, struct cpu_list *out);

/* Each gives a malloc'ed text, or NULL: "0-3,8", and "CPUs 0-3,8" or "CPU 8". */
char *cpu_list_format(const struct cpu_list *list);
char *cpu_list_words(const struct cpu_list *list);
