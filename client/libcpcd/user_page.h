/* Reading a perf_event group with no system call, through the page that the kernel keeps for each member. */
#pragma once

#include <linux/perf_event.h>
#include <stdatomic.h>

#include "proto/tally.h"

typedef const volatile struct perf_event_mmap_page user_page;

/* How a processor reads a PIC by the kernel's number for it, and its clock. */
struct user_instructions {
	bool (*read_pic)(uint32_t pic, uint64_t *value);
	uint64_t (*read_cycles)(void);
};

/* This processor's; NULL where it has none. They give the truth only in the thread that is counted. */
extern const struct user_instructions *const native_instructions;

/* Fails while the group is off its PICs, and wherever the kernel withholds the PICs or its clock. */
bool user_pages_read(user_page *const *pages, size_t n_members, const struct user_instructions *instructions,
                     struct perf_group_values *values);
