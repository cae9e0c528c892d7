/* A thread's binding and regions. These calls leave errno as it was. */
#pragma once

#include "client/libcpcd/direct.h"
#include "client/libcpcd/region_process.h"

#define RECENT_BITS 6

struct region {
	const char *name; /* first, so that a pointer to a name stands for a region in the tree */
	uint32_t slot_number;
	struct region_slot *slot;
	struct region_sums *sums[2]; /* the slot's */
	size_t depth;                /* its begins that have not been ended */
	/* Of the open span. */
	uint64_t calls;
	uint64_t start_ns;
	struct cpcd_buf *start;
	char own_name[];
};

struct region_thread {
	uint64_t generation;
	struct cpcd_binding *binding; /* NULL after a failure */
	struct direct *quick;         /* the binding's, while its stopwatch can serve a sample */
	struct cpcd_buf *end;
	struct region **open; /* the outermost first */
	size_t n_open;
	size_t open_capacity;
	void *tree;                              /* all its regions, for tsearch() */
	struct region *recent[1 << RECENT_BITS]; /* by the address of a name, which is only a hint */
	struct region_thread *forked_from;       /* this thread in the parent, as it was at the fork */
};

extern _Thread_local struct region_thread *this_region_thread __attribute__((visibility("hidden")));

/* Makes `this_region_thread` for a new thread or a child of fork(). NULL if the marker is to be ignored. */
struct region_thread *region_thread_start(void);

/* Finds the region or adds it, and makes room to open it. NULL if the marker is to be ignored. */
struct region *region_thread_prepare(struct region_thread *thread, const char *name);

/* NULL unless it is open. */
struct region *region_thread_find_open(const struct region_thread *thread, const char *name);

/* Ends a region that was open when the parent forked, and which is the parent's to count. False if there is none. */
bool region_thread_end_inherited(struct region_thread *thread, const char *name);

/* Samples in any way that it takes. After one failure, all later calls fail. */
bool region_thread_sample(struct region_thread *thread, struct cpcd_buf *buf);

/* Subtracts a region's start from the thread's `end`, with states and bounds. */
bool region_thread_subtract(struct region_thread *thread, const struct region *region);
